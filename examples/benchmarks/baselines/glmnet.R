# The server for glmnet. worker.py describes the protocol.
suppressMessages(library(glmnet))
setwd(commandArgs(trailingOnly = TRUE)[1])
read_doubles <- function(name) if (file.exists(name)) readBin(name, "double", file.size(name) / 8)

header <- read_doubles("header")
shape <- header[1:2]
n_classes <- header[3]
l1_ratio <- header[4]
X <- if (file.exists("p")) {
  sparseMatrix(i = read_doubles("i"), p = read_doubles("p"), x = read_doubles("x"), dims = shape, index1 = FALSE)
} else {
  matrix(read_doubles("x"), shape[1])
}
y <- read_doubles("y")
alphas <- read_doubles("alphas")
sample_weight <- read_doubles("sample_weight")
fold_ids <- read_doubles("fold_ids") + 1
family <- if (n_classes == 0) "gaussian" else if (n_classes == 2) "binomial" else "multinomial"
update_type <- if (shape[1] > shape[2]) "covariance" else "naive"
glmnet.control(fdev = 0, devmax = 1)  # disable early termination of the path

fit_model <- function(fit_function, tol, ...) {
  fit_function(X, y, family = family, weights = sample_weight, alpha = l1_ratio, lambda = alphas, standardize = FALSE,
               thresh = tol, maxit = 1e8, type.gaussian = update_type, ...)
}

# For each lambda and then for each class: the intercept, followed by the coefficients.
flatten_parameters <- function(fit) {
  coefs <- coef(fit)
  as.vector(as.matrix(if (is.list(coefs)) do.call(rbind, coefs) else coefs))
}

get_time <- function() as.numeric(Sys.time())
invisible(glmnet(matrix(sin(1:200), 100), rep(0:1, 50), family = family))  # warm-up
requests <- file("stdin", "r")
cat("ready\n")
while (length(line <- readLines(requests, 1))) {
  request <- scan(text = line, what = list(operation = "", tol = 0, repeats = 0, min_duration = 0), quiet = TRUE)
  is_cv <- request$operation == "cross_validate"
  durations <- c()
  deadline <- get_time() + request$min_duration
  while (length(durations) < request$repeats || get_time() < deadline) {
    start <- get_time()
    fit <- if (is_cv) fit_model(cv.glmnet, request$tol, foldid = fold_ids) else fit_model(glmnet, request$tol)
    durations <- c(durations, get_time() - start)
  }
  # A classifier's deviance is twice the log loss.
  writeBin(if (is_cv) as.vector(fit$cvm) / (1 + (n_classes > 0)) else flatten_parameters(fit), "output")
  cat(median(durations), "\n")
  flush(stdout())
}
