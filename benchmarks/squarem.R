# SQUAREM, with its default settings, on the two-Poisson model. Arguments: share, rate, rate, ...
library(SQUAREM)
days <- c(162, 267, 271, 185, 111, 61, 27, 8, 3, 1)
notices <- 0:9
joint <- function(p) rbind(p[1] * dpois(notices, p[2]), (1 - p[1]) * dpois(notices, p[3]))
loss <- function(p) -sum(days * log(colSums(joint(p))))
em_step <- function(p) {
  members <- sweep(joint(p), 2, days / colSums(joint(p)), "*")
  c(sum(members[1, ]) / sum(days), drop(members %*% notices) / rowSums(members))
}
starts <- matrix(as.numeric(commandArgs(TRUE)), nrow = 3)
for (start in asplit(starts, 2)) {
  fit <- suppressWarnings(squarem(c(start), em_step, loss))
  cat(fit$fpevals, sprintf("%.8f", -fit$value.objfn), "\n")
}
