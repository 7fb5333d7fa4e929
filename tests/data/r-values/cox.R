# Rscript cox.R, in this folder, writes cox.csv and cox.json.
library(survival)
set.seed(1)
n <- 600
d <- data.frame(entry = round(runif(n, 40, 70)), z = round(rnorm(n), 1), sex = rbinom(n, 1, 0.5), w = round(runif(n, 0.2, 3), 1))
d$other <- round(d$z + rnorm(n), 2)
onset <- rexp(n, 0.03 * exp(0.5 * d$z + 0.3 * d$sex + 0.04 * (d$entry - 55)))
death <- rexp(n, 0.02 * exp(0.08 * (d$entry - 55)))
last <- runif(n, 1, 15)
d$exit <- d$entry + ceiling(2 * pmin(onset, death, last)) / 2
d$status <- ifelse(onset < pmin(death, last), 1, ifelse(death < last, 2, 0))
write.csv(d, "cox.csv", row.names = FALSE)

values <- list()
years <- survSplit(Surv(entry, exit, event) ~ ., transform(d, event = status == 1), cut = 40:90, id = "id")
years$age <- floor(years$entry) + 0.5
for (kind in c("plain", "weighted")) {
  d$weight <- if (kind == "plain") 1 else d$w
  cox <- function(formula) coxph(formula, d, weights = weight, id = seq_len(n), robust = kind == "weighted")
  fit <- cox(Surv(entry, exit, status == 1) ~ sex + z)
  harrell <- function(score) with(d, concordancefit(Surv(entry, exit, status == 1), score, weights = weight, reverse = TRUE, influence = 1))
  first <- harrell(d$z)
  second <- harrell(d$other)
  rates <- glm(event ~ I((age - 45) / 10) + pmax((age - 60) / 10, 0) + z + offset(log(exit - entry)), quasipoisson, years,
               weights = d$weight[years$id], control = list(epsilon = 1e-12))
  influence <- rowsum(model.matrix(rates) * rates$prior.weights * (years$event - fitted(rates)), years$id) %*%
    summary(rates)$cov.unscaled
  values[paste(kind, c("cox", "concordance", "poisson"), sep = "_")] <- list(
    c(coef(fit)[["z"]], sqrt(vcov(fit)[2, 2])),
    c(first$concordance, sqrt(first$var), first$concordance - second$concordance, sqrt(sum((first$dfbeta - second$dfbeta)^2))),
    c(coef(rates), sqrt(colSums(influence^2))))
  if (kind == "plain") values$zph <- cox.zph(fit, transform = "identity")$table["z", "chisq"]
}
values$incidence <- summary(survfit(Surv(exit - entry, factor(status, 0:2)) ~ 1, d, weights = w), times = 8)$pstate[2]
lines <- sprintf('"%s": [%s]', names(values), sapply(values, function(x) paste(sprintf("%.10g", x), collapse = ", ")))
version <- sprintf('"versions": "%s, survival %s"', R.version.string, packageVersion("survival"))
writeLines(paste0("{\n", paste(c(version, lines), collapse = ",\n"), "\n}"), "cox.json")
