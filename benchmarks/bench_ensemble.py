"""The ensemble's search (11 alphas x 50 penalties x 5 folds) beside caret with glmnet, on the same people and folds."""

import tempfile
from pathlib import Path

import harness
import numpy as np

from analysis.stats import assign_folds
from analysis.stats.elastic_net import search_elastic_net

PEOPLE, FOLDS = 30_000, 5
GRID = {"alphas": np.linspace(0, 1, 11), "penalties": np.geomspace(1e-4, 10, 50)}

CARET = """
suppressMessages({library(caret); library(glmnet); library(pROC)})
d <- read.csv(commandArgs(TRUE)[1])
folds <- lapply(split(seq_len(nrow(d)), d$fold), function(out) seq_len(nrow(d))[-out])
control <- trainControl("cv", index = folds, classProbs = TRUE, summaryFunction = twoClassSummary)
grid <- expand.grid(alpha = seq(0, 1, length.out = 11), lambda = 10^seq(-4, 1, length.out = 50))
y <- factor(d$y, 0:1, c("control", "case"))
seconds <- system.time(m <- train(d[-(1:2)], y, "glmnet", metric = "ROC", tuneGrid = grid, trControl = control))
cat(sum(seconds[1:2]), max(m$results$ROC))
"""


def methods_scores(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Scores that correlate at about 0.8, and a disease of one person in ten."""
    genetic, shared_error, environment = rng.normal(size=(3, PEOPLE))
    own_errors = rng.normal(size=(PEOPLE, count)) * np.linspace(0.4, 0.8, count)
    return (genetic + 0.6 * shared_error)[:, None] + own_errors, 0.5 * genetic + 0.87 * environment > 1.28


def main(long: bool) -> None:
    rscript, rng = harness.peer("Rscript", "PRSBOOK_RSCRIPT"), np.random.default_rng(1)
    for count in (5, 20) if long else (5,):
        x, y = methods_scores(count, rng)
        (folds,) = assign_folds(y, folds=FOLDS, repeats=1, rng=rng)
        search_elastic_net(x[:500], y[:500], folds[:500], alphas=[1], penalties=[0.01], logistic=True)
        ours = harness.timed(lambda x=x, y=y, folds=folds: search_elastic_net(x, y, folds, logistic=True, **GRID))
        seconds, note = None, f"best AUC {ours.result.accuracy.max():.5f}"
        if rscript:
            with tempfile.TemporaryDirectory() as folder:
                table, program = Path(folder, "people.csv"), Path(folder, "search.R")
                header = ",".join(["y", "fold", *(f"score{k}" for k in range(count))])
                np.savetxt(table, np.column_stack([y, folds, x]), "%.17g", ",", header=header, comments="")
                program.write_text(CARET)
                seconds, theirs = map(float, harness.timed_command([rscript, program, table]).result.split())
            note += f"; caret's {theirs:.5f}"
        harness.report(f"Elastic-net search, {PEOPLE:,} people x {count} scores", ours, "caret + glmnet", seconds, note)


if __name__ == "__main__":
    harness.run(main)
