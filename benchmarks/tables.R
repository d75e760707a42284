# A default fit. Arguments: a file of doubles by column, its rows, and the job with its settings.
arguments <- commandArgs(TRUE)
x <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]))
set.seed(1)
if (arguments[3] == "mclust") {
  suppressMessages(library(mclust))
  seconds <- system.time(bic <- mclustBIC(x, G = 1:9, verbose = FALSE))[["elapsed"]]
  cat(seconds, sprintf("%.17g", -bic))
} else {
  suppressMessages(library(flexmix))
  family <- arguments[4]
  y <- if (family == "binomial") x[, 1:2] else x[, 1]
  predictors <- x[, -(1:2), drop = FALSE]
  fit <- function(rows) flexmix(
    as.matrix(y)[rows, ] ~ predictors[rows, ],
    k = as.integer(arguments[5]), model = FLXMRglm(family = family)
  )
  invisible(fit(1:200))
  seconds <- system.time(fitted <- fit(seq_len(nrow(x))))[["elapsed"]]
  cat(seconds, sprintf("%.17g", logLik(fitted)))
}
