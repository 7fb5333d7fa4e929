# Rscript horizon.R, in this folder, writes horizon.csv and horizon.json.
for (name in c("survival", "cmprsk", "riskRegression", "prodlim", "survey", "nricens", "survIDINRI", "dcurves"))
  suppressMessages(library(name, character.only = TRUE))
set.seed(1)
n <- 550
d <- data.frame(entry_age = round(runif(n, 40, 70), 1), z = round(rnorm(n), 3), clinical = round(rnorm(n), 3),
                sex = rbinom(n, 1, 0.5), site = sample(c("a", "b", "c"), n, TRUE), w = round(runif(n, 0.2, 3), 1))
d$z <- d$z + (d$site == "b")
onset <- rexp(n, 0.03 * exp(0.5 * d$z + 0.5 * d$clinical + 0.3 * d$sex + 0.4 * (d$site == "b")))
death <- rexp(n, 0.02)
last <- runif(n, 1, 20)
d$time <- round(pmin(onset, death, last), 5)
d$status <- ifelse(onset < pmin(death, last), 1, ifelse(death < last, 2, 0))
d$ldl <- round(d$z + d$sex + rnorm(n), 2)
write.csv(d, "horizon.csv", row.names = FALSE)
d$ill <- d$status == 1
before <- plogis(-1.2 + 0.6 * d$clinical)
after <- plogis(-1.5 + 0.6 * d$clinical + 0.61371 * d$z)
values <- list()

areas <- Score(list(before = before, after = after), Hist(time, status) ~ 1, d, times = 8, cause = 1, metrics = "auc",
               null.model = FALSE)$AUC
values$auc <- c(areas$score$AUC, areas$contrasts$delta.AUC)
values$auc_se <- c(areas$score$se, areas$contrasts$se)
harrell <- lapply(list(before, after), function(risk) concordancefit(Surv(d$time, d$ill), risk, reverse = TRUE, influence = 1))
values$c <- c(sapply(harrell, `[[`, "concordance"), sqrt(sum((harrell[[2]]$dfbeta - harrell[[1]]$dfbeta)^2)))
incidence <- timepoints(cuminc(d$time, d$status), 8)
values$incidence <- c(incidence$est[1], sqrt(incidence$var[1]))

# nricens and survIDINRI know of no competing event, so for them a death is censoring.
invisible(capture.output(suppressMessages(nri <- nricens(d$time, 1 * d$ill, p.std = before, p.new = after, t0 = 8,
  cut = c(0.15, 0.3), point.method = "ipw", niter = 0, msg = FALSE))))
values$nri <- nri$nri[c("NRI", "Pr(Up|Case)", "Pr(Down|Case)", "Pr(Up|Ctrl)", "Pr(Down|Ctrl)"), "Estimate"]
values$idi <- survIDINRI:::IDI.FUN(cbind(d$time, d$ill), 8, after, before)$IDI

curves <- function(outcome, ...) {
  table <- dca(as.formula(paste(outcome, "~ before + after")), cbind(d, before, after), thresholds = c(0.15, 0.3), ...)$dca
  c(sapply(c("before", "after"), function(model) table$net_benefit[table$variable == model]))
}
values$net_benefit <- curves("ill")
values$net_benefit_at_horizon <- suppressMessages(curves("Surv(time, factor(status, 0:2))", time = 8))

cuts <- function(weights) sapply(c(1:4, 6:9) / 10, function(p) sort(d$z)[which(cumsum(weights[order(d$z)]) >= (p - 1e-9) * sum(weights))[1]])
slope <- function(fit, term) c(coef(fit)[[term]], sqrt(vcov(fit)[term, term]))
for (kind in c("plain", "weighted")) {
  d$weight <- if (kind == "plain") 1 else d$w
  d$decile <- relevel(factor(findInterval(d$z, cuts(d$weight), left.open = TRUE)), "4")
  cox <- function(terms, rows) {
    part <- transform(d, id = seq_len(n))[rows, ]
    coxph(reformulate(terms, "Surv(entry_age, entry_age + time, ill)"), part, weights = weight, id = id, robust = kind == "weighted")
  }
  values[[paste0(kind, "_subgroups")]] <- c(sapply(0:1, function(k) slope(cox("z + site", d$sex == k), "z")))
  values[[paste0(kind, "_top_decile")]] <- slope(cox("decile + site", d$sex >= 0), "decile8")
}
women <- transform(subset(d, sex == 0), within_class = w / ave(w, ill))
values$survey_logistic <- slope(svyglm(ill ~ z + site, svydesign(~1, weights = ~within_class, data = women), family = quasibinomial), "z")
values$survey_linear <- slope(svyglm(ldl ~ z + site, svydesign(~1, weights = ~w, data = women)), "z")

# Cause-specific Cox models have a step where ours have a smooth hazard, so this agrees only roughly.
causes <- CSC(list(Hist(time, status) ~ z + sex, Hist(time, status) ~ z + sex), d)
values$absolute_risk <- c(predictRisk(causes, data.frame(z = c(-1, 0, 1), sex = 1), times = 8, cause = 1))

lines <- sprintf('"%s": [%s]', names(values), sapply(values, function(x) paste(sprintf("%.10g", x), collapse = ", ")))
used <- c("survival", "cmprsk", "riskRegression", "survey", "nricens", "survIDINRI", "dcurves")
version <- sprintf('"versions": "%s, %s"', R.version.string, paste(used, sapply(used, function(p) format(packageVersion(p))), collapse = ", "))
writeLines(paste0("{\n", paste(c(version, lines), collapse = ",\n"), "\n}"), "horizon.json")
