"""One score from many: the ensemble, and the best single score that stands in where there can be none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from analysis.evaluation.performance import EvaluationSettings, Evaluator, headline_metric
from analysis.evaluation.sample import EVERYONE, Sample, ancestry_covariates, mostly_lacking, pc_columns, sample_of
from analysis.evaluation.shrunk_weights import around_model, fit_shrunk, large_groups
from analysis.evaluation.tuned_model import Grid, TunedModel, fit_tuned, optimism, training_problem
from analysis.genetics.normalisation import Normalisation
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.settings import Kind
from analysis.runtime.tasks import Jobs, as_tasks

if TYPE_CHECKING:
    from analysis.genetics.scoring.model import ScoreModel

ENSEMBLE = "ensemble"
CONSTANT = "no weighting of the scores did better than chance in cross-validation"
UNTUNED = ("joint", "sbayesrc", "ldpred2_auto", "prscs")  # methods that need no people, the most accurate first
_PATCHY = "too many people lack it"


@dataclass(frozen=True)
class EnsembleSettings:
    """These are the ensemble's parameters, for the stages that tune their models in the same way."""

    methods: Sequence[str] | None  # the fitted scores that may enter; by default, all
    min_coverage: float  # the share of the training people who must have a score for it to enter
    grid: Grid
    recalibrate: bool

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> EnsembleSettings:
        """Take them from the parameters of the ensemble's notebook."""
        grid = Grid.spanning(*(parameters[name] for name in ("n_alphas", "n_penalties", "penalty_range", "folds")))
        return cls(parameters["methods"], parameters["min_coverage"], grid, parameters["recalibrate"])


@dataclass(frozen=True, repr=False)
class Ensemble:
    """A weighted sum of scores has been fitted, or else `model` is None and `problem` says why.

    `dropped` gives the reason for each score that did not enter, and `counts` the people and cases who trained it.
    `optimism` says, for each of them, how far their own outcome moved their sum, in standard deviations.
    """

    model: TunedModel | None = None
    problem: str = ""
    dropped: dict[str, str] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    optimism: pd.Series | None = field(default=None, compare=False)
    by_group: dict[str, TunedModel] = field(default_factory=dict)  # of groups whose weights differ from `model`'s
    shrinkage: dict[str, Any] = field(default_factory=dict)  # the starting score, and how freely the weights left it

    @property
    def used(self) -> list[str]:
        """The scores that have a weight in any group."""
        models = [self.model, *self.by_group.values()] if self.model else []
        return list(dict.fromkeys(name for model in models for name in model.used))

    def same_as(self, scores: pd.DataFrame) -> str:
        """Name the one score that it keeps, whole or as its parts for each ancestry. `scores` has their `part_of`."""
        models = [self.model, *self.by_group.values()] if self.model else []
        wholes = scores.reindex(index=self.used, columns=["part_of"])["part_of"].dropna().to_dict()
        kept = {wholes.get(name, name) for name in self.used}
        return str(kept.pop()) if len(kept) == 1 and all(len(model.used) == 1 for model in models) else ""

    @property
    def note(self) -> str:
        left_out = [f"left out, as {why}: {label}" for label, why in self.dropped.items() if why == _PATCHY]
        return "; ".join(filter(None, [self.problem, *left_out]))

    @property
    def weights(self) -> pd.DataFrame:
        """Each score's `coefficient`, the same `per_sd`, and its signed `share` of the total."""
        return self._fitted.shares()

    def apply(self, scores: pd.DataFrame, group: str = EVERYONE) -> pd.Series:
        """Return the weighted sum of scores that are on their training scale; NaN for someone who lacks one.

        `group` picks one group's weights. Sums of different groups are on different scales, so normalise each.
        """
        model = self.by_group.get(group, self._fitted)
        if absent := [name for name in model.used if name not in scores]:
            raise InputError(f"The ensemble uses the score {absent[0]!r}, which is not a column of scores.")
        return pd.Series(model.weighted_sum(scores), scores.index, name=ENSEMBLE)

    @property
    def _fitted(self) -> TunedModel:
        if self.model is None:
            raise InputError(f"There is no ensemble: {self.problem}.")
        return self.model

    def __repr__(self) -> str:
        left_out = [f"Left out {label}: {why}" for label, why in self.dropped.items()]
        if self.model is None:
            return "\n".join([f"No ensemble: {self.problem}", *left_out])
        title = f"Ensemble of {len(self.model.used)} scores, fitted on {self.counts['n']:,} people"
        title += f", with weights of their own for {', '.join(self.by_group)}" * bool(self.by_group)
        return "\n".join([title, *left_out, self.weights.round(4).to_string(max_rows=20)])


@dataclass(frozen=True)
class FrozenEnsemble:
    """This holds all that turns a person's scores into the ensemble's raw value and z-score."""

    model: TunedModel
    scale: str
    offset: float  # taken off the weighted sum, so that the raw value is the scoring file's sum
    normalisation: Normalisation
    by_group: Mapping[str, FrozenEnsemble] = field(default_factory=dict)
    correlation: Sequence[Sequence[float]] = ()  # of the z-scores of `parts`

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> FrozenEnsemble:
        """Rebuild one from its stored fields."""
        by_group = {group: cls.of(each) for group, each in stored.get("by_group", {}).items()}
        model, normalisation = TunedModel(**stored["model"]), Normalisation(**stored["normalisation"])
        return cls(model, stored["scale"], stored["offset"], normalisation, by_group, stored.get("correlation", ()))

    @property
    def parts(self) -> dict[str, FrozenEnsemble]:
        """The pooled ensemble under `all`, and each group's own. A person's score blends them by ancestry."""
        return {EVERYONE: self, **self.by_group}

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts.values() for name in part.model.used))

    def raw(self, scores: pd.DataFrame) -> np.ndarray:
        """Return the raw value, given a column for each input, on `scale`."""
        return self.model.weighted_sum(scores) - self.offset


def ensemble(
    scores: pd.DataFrame,
    outcome: pd.Series,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    *,
    kind: Kind | None = None,
    start: str | Mapping[str, str] | None = None,
    by_ancestry: bool = True,
    min_cases: int = 10,
    min_coverage: float = 0.8,
    n_alphas: int = 11,
    n_penalties: int = 50,
    penalty_range: Sequence[float] = (1e-4, 10),
    folds: int = 5,
    recalibrate: bool = True,
    seed: int | np.random.Generator = 1,
    jobs: Jobs = None,
) -> Ensemble:
    """Fit a weighted sum of scores by a cross-validated elastic net, to be applied to other people.

    All the tables are indexed by ID, and `scores` has a column for each score. Everyone who has an outcome trains the
    model, so pass only the outcomes of people who are set aside for it, and judge the result on others.

    Covariates are adjusted for without a penalty, and are no part of the sum. Without any named pc1, pc2 and so on,
    `groups` is adjusted for too. A score that under `min_coverage` of the training people have is left out, and so is a
    person who lacks any other. The search tries `n_alphas` mixtures from ridge to lasso with `n_penalties` penalties,
    and `recalibrate` then puts the sum on the scale of the outcome, or of its log odds.

    `start` names a score that you trust, or one for each group and for `all`. It replaces the elastic net with
    non-negative weights, which leave that score only as far as cross-validation supports. With `by_ancestry`, each of
    `groups` may leave the pooled weights in the same way, and is then in the result's `by_group`.

    >>> genetic, error, other, environment = np.random.default_rng(1).normal(size=(4, 1000))
    >>> scores = pd.DataFrame({"a": genetic + error, "b": genetic + other})
    >>> outcome = pd.Series(genetic + environment)
    >>> fitted = ensemble(scores, outcome[:500], n_alphas=2, n_penalties=5)
    >>> bool(fitted.apply(scores[500:]).corr(outcome) > scores[500:].corrwith(outcome).max())
    True
    """
    if folds < 2 or min(n_alphas, n_penalties) < 1 or min(penalty_range) <= 0 or not 0 <= min_coverage <= 1:
        raise InputError("An ensemble needs 2 folds, 1 alpha, 1 positive penalty, and a min_coverage from 0 to 1.")
    training = sample_of(scores, outcome, covariates, groups, kind).with_outcome().beyond_covariates()
    if training.people.empty:
        return Ensemble(problem="nobody with an outcome is there to train it")
    dropped = _unusable(training.z, min_coverage)
    features = training.z.drop(columns=list(dropped))
    if features.shape[1] < 2:
        return Ensemble(problem="fewer than two scores can enter it", dropped=dropped)

    ancestry = ancestry_covariates(training.people, len(pc_columns(training.people)))
    adjusted = ancestry.join(training.people[list(training.other_covariates)].dropna(axis=1, how="all"))
    complete = (features.notna().all(axis=1) & adjusted.notna().all(axis=1)).to_numpy()
    features, y, binary = features[complete], training.y[complete], training.kind == "binary"
    grid = Grid.spanning(n_alphas, n_penalties, penalty_range, folds)
    if problem := training_problem(y, grid, binary=binary, min_cases=min_cases):
        return Ensemble(problem=f"among the training people: {problem}", dropped=dropped)
    rng, tasks, terms = np.random.default_rng(seed), as_tasks(jobs).local(), adjusted[complete].to_numpy(float)
    start = {EVERYONE: start} if isinstance(start, str) else dict(start or {})
    if unknown := [name for name in start.values() if name not in training.z]:
        raise InputError(f"start: no score is named {unknown[0]!r}. {suggestion(unknown[0], training.z)}")
    if start and EVERYONE not in start:
        raise InputError(f"start needs a score under {EVERYONE!r}, for the people of other groups.")
    start = {group: name for group, name in start.items() if name in features and (by_ancestry or group == EVERYONE)}
    labels = training.ancestry[complete] if by_ancestry else pd.Series(EVERYONE, features.index)
    counts = {"n": len(y), "cases": y.sum() if binary else np.nan}
    if EVERYONE in start:
        shrunk = fit_shrunk(features, y, labels, start, terms, folds, rng)
        models, moved = dict(shrunk.models), shrunk.optimism
        freedom = {"start": start[EVERYONE], "pooled_freedom": shrunk.pooled_freedom}
        freedom["group_freedom"] = shrunk.group_freedom
    else:
        net = fit_tuned(features, y, grid, rng, binary=binary, recalibrate=recalibrate, covariates=terms, tasks=tasks)
        if not net.used:
            return Ensemble(problem=CONSTANT, dropped=dropped)
        models, freedom = {EVERYONE: net}, {}
        moved = optimism(net, features, y, grid, rng, binary=binary, covariates=terms, tasks=tasks)
        if large_groups(labels):
            shrunk = around_model(net, moved, features, y, labels, terms, folds, rng)
            models, moved, freedom = dict(shrunk.models), shrunk.optimism, {"group_freedom": shrunk.group_freedom}
    kept = pd.Series(moved, features.index, name="optimism") if binary and recalibrate else None
    return Ensemble(models.pop(EVERYONE), "", dropped, counts, kept, models, freedom)


def _unusable(scores: pd.DataFrame, min_coverage: float) -> dict[str, str]:
    patchy, flat = scores.notna().mean() < min_coverage, ~(scores.max() > scores.min())
    return {label: _PATCHY if patchy[label] else "it does not vary" for label in scores.columns[patchy | flat]}


def starting_scores(scores: pd.DataFrame) -> dict[str, str]:
    """Return the best untuned method among these rows of `score`, `part_of` and `for_ancestry`, by ancestry.

    A fit to one ancestry's GWAS alone may be far weaker than the pooled one, so only `joint` starts from its parts.
    """
    scores = scores.reindex(columns=["score", "part_of", "for_ancestry"])
    for method in UNTUNED:
        parts = scores[scores["part_of"] == method]
        named = dict(zip(parts["for_ancestry"], parts["score"], strict=True))
        pooled = named.get(EVERYONE, method)
        if (scores["score"] == pooled).any():
            return (named if method == UNTUNED[0] else {}) | {EVERYONE: pooled}
    return {}


def ensemble_inputs(
    training: Sample, methods: Sequence[str] | None, min_coverage: float, *, by_ancestry: bool = False
) -> pd.DataFrame:
    """Return the scores that may enter: these methods on all the discovery data, and imported ones but comparators.

    A method with weights for each ancestry enters as those parts, or without `by_ancestry` as its pooled weights.
    """
    scores = training.main_scores().scores.reindex(columns=["origin", "comparator", "part_of", "for_ancestry"])
    method = scores["part_of"].astype(object).fillna(scores.index.to_series())
    fitted = (scores["origin"] == "fitted") & (True if methods is None else method.isin(methods))
    fitted &= ~scores.index.isin(scores["part_of"]) & (
        by_ancestry | scores["for_ancestry"].astype(object).fillna(EVERYONE).eq(EVERYONE)
    )
    eligible = ~scores["comparator"] & (scores["origin"].isin(["weights", "table"]) | fitted)
    z = training.z[scores.index[eligible]]
    scale = input_scale(training, z.columns.difference(list(_unusable(z, min_coverage))))
    return getattr(training, scale)[z.columns]


def input_scale(sample: Sample, labels: Iterable[str]) -> Literal["raw", "z"]:
    """Return `raw` if all these scores have weights, so that their sum has weights too, and otherwise `z`."""
    return "z" if (sample.scores.loc[list(labels), "origin"] == "table").any() else "raw"


def ensemble_weights(scores: ScoreModel, mix: np.ndarray) -> pd.DataFrame | None:
    """Return each variant's weight in this mix of a model's scores, or None if one of them is not additive."""
    if mix[scores.by_genotype["column"].to_numpy(int)].any():
        return None
    sites = scores.variants.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    return sites.assign(weight=scores.weights @ mix).query("weight != 0").dropna(subset="effect_allele")


def development_samples(samples: Iterable[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.role == "development"]


def training_people(sample: Sample) -> Sample:
    """Keep the ensemble split or, where the user's splits have none, the tuning split. No test person is kept."""
    return sample.split("ensemble" if (sample.people["split"] == "ensemble").any() else "tuning").with_outcome()


def as_if_unseen(sample: Sample, moved: pd.Series) -> Sample:
    """Score the ensemble's training people as new people are, so that a model built on it is not too sure."""
    shift = moved.reindex(sample.people["id"], fill_value=0.0).to_numpy()
    return replace(sample, z=sample.z.assign(**{ENSEMBLE: sample.z[ENSEMBLE] - shift}))


def best_single(sample: Sample, settings: EvaluationSettings, among: Sequence[str] | None = None) -> str:
    """Return the score that does best on the training people, of those that most have; the first if none does.

    By default it is chosen from the main scores, and is a comparator only if they all are.
    """
    if among is None:
        singles = sample.main_scores().scores.drop(ENSEMBLE, errors="ignore")
        among = list(singles.index[~singles["comparator"]]) or list(singles.index) or list(sample.scores.index)
    among = sorted(among, key=lambda name: [*UNTUNED, name].index(name))  # the first wins if nobody can tell
    if len(among) == 1:
        return among[0]
    training = training_people(sample.with_scores(list(among)))
    among = list(training.z.columns[~mostly_lacking(training.z.count())])
    evaluator = Evaluator(training, replace(settings, interval="delong"))
    metric = "auc" if sample.kind == "binary" else "r"  # signed, so that a reversed score does not win
    accuracy = [evaluator.measure(label, [metric])[metric].estimate for label in among]
    return among[int(np.nan_to_num(accuracy, nan=-np.inf).argmax())]


def with_leading_score(samples: Sequence[Sample], settings: EvaluationSettings) -> list[Sample]:
    """Give each sample the one score that later stages use: its trait's ensemble, or else the best single score.

    The choice is made once for a trait, in the development cohort. A cohort that lacks that score is left out.
    """
    leading: dict[str, str] = {}
    for sample in sorted(samples, key=lambda sample: sample.role != "development"):
        if sample.trait not in leading:
            leading[sample.trait] = ENSEMBLE if ENSEMBLE in sample.z else best_single(sample, settings)
    chosen = [sample.with_scores([leading[sample.trait]]) for sample in samples if leading[sample.trait] in sample.z]
    return [sample.where(sample.z.iloc[:, 0].notna()) for sample in chosen]


def leading_rows(performance: pd.DataFrame, samples: Sequence[Sample], settings: EvaluationSettings) -> pd.DataFrame:
    """Return the rows of each trait's leading score, on people who had no part in choosing it.

    Those are the test people, or everyone where a single imported score left nothing to choose.
    """
    choices = {each.trait: len(each.main_scores().scores) for each in development_samples(samples)}
    keys = ["trait", "cohort", "discovery", "score", "split"]
    wanted = [
        (each.trait, each.cohort, *each.scores.iloc[0][keys[2:4]])
        + ("test" if choices.get(each.trait) != 1 and each.people["split"].notna().any() else each.held_out_split,)
        for each in with_leading_score(samples, settings)
    ]
    return performance[pd.MultiIndex.from_frame(performance[keys]).isin(wanted)]


def fit_table(ensembles: Mapping[str, Ensemble], samples: Iterable[Sample]) -> pd.DataFrame:
    """Describe the search for each trait's ensemble, or say why there is none."""
    rows = []
    for sample in development_samples(samples):
        if each := ensembles.get(sample.trait):
            row = sample.keys | {"split": "ensemble", **each.counts, "note": each.note}
            if model := each.model:
                row |= {
                    "scores": len(model.coefficients),
                    "scores_used": len(each.used),
                    "cv_accuracy": model.cv_accuracy,
                }
                searched = () if "start" in each.shrinkage else ("alpha", "penalty", "slope")
                row |= each.shrinkage | {name: getattr(model, name) for name in searched}
                row["scale"] = input_scale(sample, model.coefficients)
            rows.append(row)
    counts = dict.fromkeys(["n", "cases", "scores", "scores_used"], "Int64")
    columns = ["trait", "cohort", "split", *counts, "scale", "alpha", "penalty", "cv_accuracy", "slope"]
    columns += [*dict.fromkeys(name for each in ensembles.values() for name in each.shrinkage), "note"]
    return pd.DataFrame(rows, columns=columns).astype(counts)


def share_table(ensembles: Mapping[str, Ensemble]) -> pd.DataFrame:
    """Return the weights of every ensemble, with the numbers of people and cases who trained it."""
    shares = {
        (trait, group): model.shares().assign(**each.counts)
        for trait, each in ensembles.items()
        for group, model in {EVERYONE: each.model, **each.by_group}.items()
        if model
    }
    if not shares:
        return pd.DataFrame(columns=["trait", "group", "score", "coefficient", "per_sd", "share", "n", "cases"])
    return pd.concat(shares, names=["trait", "group", "score"]).reset_index()


def with_unmeasured(
    performance: pd.DataFrame, samples: Iterable[Sample], ensembles: Mapping[str, Ensemble]
) -> pd.DataFrame:
    """Add a row to the table of performance for each trait and cohort that has no ensemble, which says why."""
    rows = []
    for sample in samples:
        if ENSEMBLE not in sample.z and sample.people["y"].notna().any():
            fitted = ensembles.get(sample.trait, Ensemble(problem="the development cohort cannot fit one"))
            absent = [label for label in fitted.used if label not in sample.z]
            why = f"{absent[0]} is absent here, or was made from these people" if absent else fitted.note
            keys = {"split": "test", "group": EVERYONE, "discovery": EVERYONE, "score": ENSEMBLE}
            metric = headline_metric(sample.kind)
            rows.append(sample.keys | keys | {"metric": metric, "n": 0, "note": f"no ensemble: {why}"})
    return pd.concat([performance, pd.DataFrame(rows)], ignore_index=True).astype(performance.dtypes)
