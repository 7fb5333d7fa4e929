"""One score from many: the ensemble, and the best single score that stands in where there can be none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.evaluation.performance import EvaluationSettings, Evaluator
from analysis.evaluation.sample import EVERYONE, Sample, ancestry_covariates, mostly_lacking
from analysis.evaluation.tuned_model import Grid, TunedModel, fit_tuned, optimism, share_threads, training_problem
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks

ENSEMBLE = "ensemble"
CONSTANT = "no weighting of the scores did better than chance in cross-validation"


@dataclass(frozen=True)
class EnsembleSettings:
    methods: Sequence[str]  # the fitted scores that may enter
    min_coverage: float  # the share of the training people who must have a score for it to enter
    grid: Grid
    recalibrate: bool

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "EnsembleSettings":
        """From the parameters of the ensemble's notebook, for the stages that tune their models in the same way."""
        grid = Grid.spanning(*(parameters[name] for name in ("n_alphas", "n_penalties", "penalty_range", "folds")))
        return cls(parameters["methods"], parameters["min_coverage"], grid, parameters["recalibrate"])


@dataclass(frozen=True)
class Ensemble:
    """A trait's weighted sum of raw scores, or of z-scores if any came as a table. Without one, `note` says why."""

    trait: str
    model: TunedModel | None = None
    scale: Literal["raw", "z"] = "z"
    counts: dict[str, float] = field(default_factory=dict)
    note: str = ""
    optimism: pd.Series | None = field(
        default=None, compare=False
    )  # by ID: how far a person's own outcome moved their z


def development_samples(samples: Iterable[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.role == "development"]


def training_people(sample: Sample) -> Sample:
    """The ensemble split or, where the user's splits have none, the tuning split. Never a test person."""
    return sample.split("ensemble" if (sample.people["split"] == "ensemble").any() else "tuning").with_outcome()


def fit_ensembles(
    samples: Iterable[Sample], recipe: EnsembleSettings, settings: EvaluationSettings, tasks: Tasks = SERIAL
) -> list[Ensemble]:
    with_outcomes = [sample for sample in development_samples(samples) if sample.people["y"].notna().any()]
    outer, inner = share_threads(tasks, len(with_outcomes))
    return outer.map(partial(fit_ensemble, recipe=recipe, settings=settings, tasks=inner), with_outcomes, "Ensembles")


def fit_ensemble(
    sample: Sample, recipe: EnsembleSettings, settings: EvaluationSettings, tasks: Tasks = SERIAL
) -> Ensemble:
    """Only the ensemble split is looked at. Ancestry is an unpenalised covariate, and no part of the result."""
    training = sample.main_scores().split("ensemble").with_outcome()
    if training.people.empty:
        return Ensemble(sample.trait, note="nobody with an outcome is in the ensemble split")
    scores = training.scores
    eligible = ~scores["comparator"] & (scores["origin"].isin(["weights", "table"]) | scores.index.isin(recipe.methods))
    patchy = eligible & (training.z.notna().mean() < recipe.min_coverage)
    notes = [f"left out, as too many people lack it: {label}" for label in scores.index[patchy]]
    labels = scores.index[eligible & ~patchy & (training.z.max() > training.z.min())]
    if len(labels) < 2:
        return Ensemble(sample.trait, note="; ".join(["fewer than two scores can enter it", *notes]))

    scale: Literal["raw", "z"] = "z" if (scores.loc[labels, "origin"] == "table").any() else "raw"
    features, ancestry = getattr(training, scale)[labels], ancestry_covariates(training.people, settings.pcs)
    complete = (features.notna().all(axis=1) & ancestry.notna().all(axis=1)).to_numpy()
    y, binary = training.y[complete], sample.kind == "binary"
    if problem := training_problem(y, recipe.grid, binary=binary, min_cases=settings.min_cases):
        return Ensemble(sample.trait, note=f"in the ensemble split: {problem}")
    rng, covariates = stream(settings.seed, ENSEMBLE, sample.trait), ancestry[complete].to_numpy(float)
    model = fit_tuned(
        features[complete],
        y,
        recipe.grid,
        rng,
        binary=binary,
        recalibrate=recipe.recalibrate,
        covariates=covariates,
        tasks=tasks,
    )
    if not model.used:
        return Ensemble(sample.trait, note=CONSTANT)
    moved = None
    if binary and recipe.recalibrate:
        values = optimism(model, features[complete], y, recipe.grid, rng, covariates=covariates, tasks=tasks)
        moved = pd.Series(values, training.people["id"][complete], name="optimism")
    counts = {"n": len(y), "cases": y.sum() if binary else np.nan}
    return Ensemble(sample.trait, model, scale, counts, "; ".join(notes), moved)


def as_if_unseen(sample: Sample, moved: pd.Series) -> Sample:
    """With the ensemble's training people scored as new people are, so that a model built on it is not too sure."""
    shift = moved.reindex(sample.people["id"], fill_value=0.0).to_numpy()
    return replace(sample, z=sample.z.assign(**{ENSEMBLE: sample.z[ENSEMBLE] - shift}))


def best_single(sample: Sample, settings: EvaluationSettings, among: Sequence[str] | None = None) -> str:
    """The score that does best on the training people, of those that most of them have; the first, if they cannot tell.

    By default it is chosen from the main scores, and is a comparator only if they all are.
    """
    if among is None:
        singles = sample.main_scores().scores.drop(ENSEMBLE, errors="ignore")
        among = list(singles.index[~singles["comparator"]]) or list(singles.index) or list(sample.scores.index)
    if len(among) == 1:
        return among[0]
    training = training_people(sample.with_scores(list(among)))
    among = list(training.z.columns[~mostly_lacking(training.z.count())])
    evaluator = Evaluator(training, replace(settings, interval="delong"))
    metric = "auc" if sample.kind == "binary" else "r"  # signed, so that a reversed score does not win
    accuracy = [evaluator.measure(label, [metric])[metric].estimate for label in among]
    return among[int(np.nan_to_num(accuracy, nan=-np.inf).argmax())]


def with_leading_score(samples: Sequence[Sample], settings: EvaluationSettings) -> list[Sample]:
    """Each sample with the one score that later stages use: its trait's ensemble, or else the best single score.

    The choice is made once for a trait, in the development cohort. A cohort that lacks that score is left out.
    """
    leading: dict[str, str] = {}
    for sample in sorted(samples, key=lambda sample: sample.role != "development"):
        if sample.trait not in leading:
            leading[sample.trait] = ENSEMBLE if ENSEMBLE in sample.z else best_single(sample, settings)
    chosen = [sample.with_scores([leading[sample.trait]]) for sample in samples if leading[sample.trait] in sample.z]
    return [sample.where(sample.z.iloc[:, 0].notna()) for sample in chosen]


def fit_table(ensembles: Iterable[Ensemble], cohort: str) -> pd.DataFrame:
    rows = []
    for each in ensembles:
        row = {"trait": each.trait, "cohort": cohort, "split": "ensemble", **each.counts, "note": each.note}
        if model := each.model:
            row |= {"scale": each.scale, "scores": len(model.coefficients), "scores_used": len(model.used)}
            row |= {name: getattr(model, name) for name in ("alpha", "penalty", "cv_accuracy", "slope")}
        rows.append(row)
    counts = dict.fromkeys(["n", "cases", "scores", "scores_used"], "Int64")
    columns = ["trait", "cohort", "split", *counts, "scale", "alpha", "penalty", "cv_accuracy", "slope", "note"]
    return pd.DataFrame(rows, columns=columns).astype(counts)


def share_table(ensembles: Iterable[Ensemble]) -> pd.DataFrame:
    shares = {each.trait: each.model.shares() for each in ensembles if each.model}
    if not shares:
        return pd.DataFrame(columns=["trait", "score", "coefficient", "per_sd", "share"])
    return pd.concat(shares, names=["trait", "score"]).reset_index()


def unmeasured(samples: Iterable[Sample], ensembles: Iterable[Ensemble]) -> pd.DataFrame:
    """Rows for the table of performance that say why a trait has no ensemble in a cohort."""
    fitted, rows = {each.trait: each for each in ensembles}, []
    for sample in samples:
        if ENSEMBLE not in sample.z and sample.people["y"].notna().any():
            ensemble = fitted.get(sample.trait, Ensemble(sample.trait, note="the development cohort cannot fit one"))
            absent = [label for label in ensemble.model.used if label not in sample.z] if ensemble.model else []
            why = f"{absent[0]} is absent here, or was made from these people" if absent else ensemble.note
            keys = {"split": "test", "group": EVERYONE, "discovery": EVERYONE, "score": ENSEMBLE}
            metric = "auc" if sample.kind == "binary" else "r2"
            rows.append(sample.keys | keys | {"metric": metric, "n": 0, "note": f"no ensemble: {why}"})
    return pd.DataFrame(rows)


Recipe = EnsembleSettings
