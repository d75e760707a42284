# Plain EM from a given start. Arguments: a file of doubles, n, d, k, iterations.
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
sizes <- as.integer(arguments[-1])
n <- sizes[1]; d <- sizes[2]; k <- sizes[3]
source <- file(arguments[1], "rb")
x <- matrix(readBin(source, "double", n * d), n, d)
shares <- readBin(source, "double", k)
means <- matrix(readBin(source, "double", d * k), d, k)
sigma <- array(readBin(source, "double", d * d * k), c(d, d, k))
close(source)

model <- if (d == 1) "V" else "VVV"
variance <- list(modelName = model, d = d, G = k)
if (d == 1) {
  x <- drop(x); means <- drop(means); variance$sigmasq <- drop(sigma)
} else {
  variance$sigma <- sigma
  variance$cholsigma <- array(apply(sigma, 3, chol), dim(sigma))
}
start <- list(pro = shares, mean = means, variance = variance)
# From given parameters, mclust 6.1 takes one step before it starts to count.
control <- emControl(tol = 0, itmax = max(sizes[4] - 1, 1))
before <- sum(gc(reset = TRUE)[, 2])
seconds <- system.time(
  fit <- suppressWarnings(em(data = x, modelName = model, parameters = start, control = control))
)[["elapsed"]]
cat(sprintf("%.17g", c(seconds, sum(gc()[, 6]) - before, fit$parameters$mean)))
