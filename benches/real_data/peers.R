# Fits each case of a folder with glmmTMB if it has groups, and with mgcv if not. It writes every
# row's linear predictor and its standard error. A regression is then the maximum of the likelihood.
suppressMessages({library(mgcv); library(glmmTMB)})

for (file in commandArgs(trailingOnly = TRUE)) {
  case <- jsonlite::fromJSON(file)
  data <- as.data.frame(case$data, check.names = FALSE)
  formula <- as.formula(case$formula)
  if (case$family == "lognormal") formula[[2]] <- call("log", formula[[2]])
  grouped <- grepl("|", case$formula, fixed = TRUE)
  # glmmTMB starts every sd at 1, and stops short on a response in the hundreds.
  unit <- if (grouped && case$family == "gaussian") sd(eval(formula[[2]], data)) else 1
  if (unit != 1) formula[[2]] <- bquote(I(.(formula[[2]]) / .(unit)))
  family <- switch(case$family,
    gaussian = , lognormal = gaussian(), poisson = poisson(), binomial = binomial(),
    gamma = Gamma("log"),
    negative_binomial = if (grouped) nbinom2() else nb(),
    student_t = if (grouped) t_family() else scat(min.df = 1.5))
  result <- tryCatch({
    seen <- data[!data$held_out, ]
    if (grouped) {
      fit <- glmmTMB(formula, seen, family, REML = case$family %in% c("gaussian", "lognormal"))
    } else {
      fit <- gam(formula, family, seen, method = "REML")
    }
    found <- predict(fit, data, se.fit = TRUE)
    list(eta = unit * as.vector(found$fit), se = unit * as.vector(found$se.fit))
  }, error = function(error) list(error = conditionMessage(error)))
  jsonlite::write_json(result, sub("case.json$", "peer.json", file), digits = NA, na = "null")
}
