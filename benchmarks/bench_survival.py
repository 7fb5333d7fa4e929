"""Hazard ratios and Harrell's C with delayed entry, beside R's survival package and statsmodels."""

import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd

import prsbook as prs

SURVIVAL = """
library(survival)
d <- read.csv("people.csv")
scores <- matrix(readBin("scores.bin", "double", nrow(d) * {scores}), nrow(d))
y <- Surv(d$entry_age, pmin(d$exit_age, d$onset_age, na.rm = TRUE), !is.na(d$onset_age))
pcs <- as.matrix(d[paste0("pc", 1:4)])
ancestry <- qr(cbind(1, pcs))
seconds <- system.time(found <- apply(scores, 2, function(z) c(
  exp(coef(coxph(y ~ scale(z) + d$sex + pcs))[1]),
  concordancefit(y, qr.resid(ancestry, z), reverse = TRUE)$concordance)))
cat(seconds[[1]] + seconds[[2]], found)
"""
COVARIATES = ["sex", "pc1", "pc2", "pc3", "pc4"]


def cohort(n_people: int, n_scores: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(n_people, 5)), columns=COVARIATES).assign(sex=rng.integers(0, 2, n_people))
    genetic, entry = rng.normal(size=n_people), rng.uniform(40, 70, n_people).round(2)
    years = rng.exponential(size=n_people) / (0.005 * np.exp(0.5 * genetic + 0.05 * (entry - 55)))
    onset, exits = (entry + 0.01 + years).round(2), (entry + rng.uniform(2, 15, n_people)).round(2)
    scores = pd.DataFrame(genetic[:, None] + rng.normal(size=(n_people, n_scores))).add_prefix("score")
    return people.assign(entry_age=entry, exit_age=exits, onset_age=np.where(onset <= exits, onset, np.nan)), scores


def ours(people: pd.DataFrame, scores: pd.DataFrame) -> np.ndarray:
    """Each score's hazard ratio and C, in turn. The time includes the AUC at the horizon, which R is not asked for."""
    table = prs.survival(scores, people, people[COVARIATES], jobs=1).table
    return table.query("metric != 'auc_at_horizon'")["estimate"].to_numpy()


def beside_statsmodels(n_people: int) -> None:
    from statsmodels.duration.hazard_regression import PHReg

    people, scores = cohort(n_people, 1)
    times, terms = people[["exit_age", "onset_age"]].min(axis=1), scores.join(people[COVARIATES])
    theirs = harness.timed(
        lambda: PHReg(times, terms, people["onset_age"].notna(), people["entry_age"], ties="efron").fit()
    )
    work = f"One hazard ratio, {n_people:,} people"
    harness.report(work, harness.timed(lambda: ours(people, scores)), "statsmodels", theirs.cpu)


def main(long: bool, people: int | None = None) -> None:
    ours(*cohort(1000, 1))
    n_people, n_scores = (people, 2) if people else (500_000, 50) if long else (100_000, 5)
    beside_statsmodels(min(n_people, 20_000))
    table, scores = cohort(n_people, n_scores)
    timing, work = harness.timed(lambda: ours(table, scores)), f"Hazard ratios and C, {n_people:,} x {n_scores} scores"
    if not (rscript := harness.peer("Rscript", "PRSBOOK_RSCRIPT")):
        return harness.report(work, timing)
    with tempfile.TemporaryDirectory() as name:
        table.to_csv(Path(name, "people.csv"), index=False)
        scores.to_numpy().T.tofile(Path(name, "scores.bin"))
        printed = harness.timed_command([rscript, "-e", SURVIVAL.format(scores=n_scores)], cwd=Path(name)).result
    seconds, *values = map(float, printed.split())
    return harness.report(work, timing, "R survival", seconds, f"within {np.abs(timing.result - values).max():.0e}")


if __name__ == "__main__":
    harness.run(main, people="time two scores in this many people")
