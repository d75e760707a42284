# SQUAREM, with its default settings, on the two-Poisson model. Arguments: share, rate, rate, ...
# It is charged only for the EM steps until it is first within 0.001 nats of the maximum.
library(SQUAREM)
days <- c(162, 267, 271, 185, 111, 61, 27, 8, 3, 1)
notices <- 0:9
joint <- function(p) rbind(p[1] * dpois(notices, p[2]), (1 - p[1]) * dpois(notices, p[3]))
loss <- function(p) -sum(days * log(colSums(joint(p))))
em_step <- function(p) {
  if (!near) steps <<- steps + 1
  near <<- near || isTRUE(loss(p) < 1989.94586 + 0.001)
  members <- sweep(joint(p), 2, days / colSums(joint(p)), "*")
  c(sum(members[1, ]) / sum(days), drop(members %*% notices) / rowSums(members))
}
starts <- matrix(as.numeric(commandArgs(TRUE)), nrow = 3)
for (start in asplit(starts, 2)) {
  steps <- 0
  near <- FALSE
  fit <- suppressWarnings(squarem(c(start), em_step, loss))
  cat(steps, sprintf("%.8f", -fit$value.objfn), "\n")
}
