"""The ladder of risk models is fitted on training people, frozen, and then asked about anyone.

Features go by name, so that a stored model can ask for the same ones again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from analysis.evaluation.ensemble import EnsembleSettings, development_samples, training_people
from analysis.evaluation.performance import EvaluationSettings
from analysis.evaluation.risk.population import PopulationModel, fit_population
from analysis.evaluation.sample import EVERYONE, UNASSIGNED, Prevalence, Sample, pc_columns
from analysis.evaluation.sampling import sampling_weights
from analysis.evaluation.survival.follow_up import BEING_A_CASE, at_risk
from analysis.evaluation.tuned_model import Grid, TunedModel, fit_tuned, share_threads, training_problem
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats.weighted import shown_spread

SCORE, PCS, LABELS, PROPORTIONS, AGE, SEX, FACTORS = (
    "score", "PCs", "ancestry labels", "ancestry proportions", "age", "sex", "risk factors",
)  # fmt: skip
ANCESTRY = "ancestry"
LABEL_PREFIX, FACTOR_PREFIX = "ancestry: ", "factor: "
_PREFIXES = {LABEL_PREFIX: LABELS, FACTOR_PREFIX: FACTORS, "prop_": PROPORTIONS, "pc": PCS}
FULL, COVARIATES = "full", "covariates only"
_RUNGS = {
    SCORE: [SCORE],
    "plus PCs": [PCS],
    "plus ancestry labels": [LABELS],
    "plus proportions": [PROPORTIONS],
    "plus age and sex": [AGE, SEX],
    "plus risk factors": [FACTORS],
}
LADDER_ORDER = [*_RUNGS, COVARIATES]
AGE_AND_SEX = "plus age and sex"
Moments = dict[str, list[float]]
Horizons = Mapping[tuple[str, str], float]  # by trait and cohort, for those that are prospective
_PRIOR_SD = 2.0  # of a log odds ratio per SD, in the population model
RISK_INTERVAL = ["risk_low", "risk_high"]
POPULATION_RISK = ["population_risk", "population_risk_low", "population_risk_high"]
_INDEPENDENT_OF_PLACE = (SCORE, AGE, SEX, FACTORS, PROPORTIONS)


def kind_of(feature: str) -> str:
    return next((kind for prefix, kind in _PREFIXES.items() if feature.startswith(prefix)), feature)


def group_of(feature: str) -> str:
    """Return the kind of a feature, with the three descriptions of ancestry taken as one."""
    return ANCESTRY if (kind := kind_of(feature)) in (PCS, LABELS, PROPORTIONS) else kind


def candidate_features(people: pd.DataFrame, *, pcs: int, min_cases: int) -> list[str]:
    """Name the features in the ladder's order. Without PCs, ancestry is described by `label_features`."""
    others = [name for prefix in ("prop_", AGE, SEX, FACTOR_PREFIX) for name in _named(people, prefix)]
    return [SCORE, *(pc_columns(people, pcs) or label_features(people, min_cases)), *others]


def label_features(people: pd.DataFrame, min_cases: int) -> list[str]:
    """Name an indicator for each ancestry that is large enough to expect `min_cases` cases, and as many controls.

    The largest is the baseline. Smaller groups and people without a label share its risk, as theirs cannot be measured.
    """
    sizes, share = people["ancestry"].value_counts(), people["y"].mean()
    large = sizes.index[sizes * min(share, 1 - share) >= min_cases][1:]
    return [LABEL_PREFIX + label for label in sorted(large) if label != UNASSIGNED]


def _named(people: pd.DataFrame, prefix: str) -> Iterable[str]:
    return (name for name in people if (name == prefix if prefix in (AGE, SEX) else name.startswith(prefix)))


def feature_table(people: pd.DataFrame, z: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """Return people x features, with NaN for what is unknown. `people` holds risk factors under their feature names."""
    table = people.reindex(columns=list(names)).astype(float)
    for name in names:
        if name == SCORE:
            table[name] = z
        elif kind_of(name) == LABELS:
            table[name] = (people["ancestry"] == name.removeprefix(LABEL_PREFIX)).astype(float)
    return table


def with_imputed_factors(features: pd.DataFrame, moments: Moments) -> pd.DataFrame:
    """Give each missing risk factor its expected value, given the features that the person has.

    `moments` hold each feature's mean in the training people, and then its covariances. The outcome plays no part.
    """
    names = list(moments)
    wanted = np.array([kind_of(name) == FACTORS for name in names], bool)
    values = features[names].to_numpy(float, copy=True)
    rows = np.flatnonzero(np.isnan(values[:, wanted]).any(axis=1))
    if not len(rows):
        return features
    means, covariance = np.array([own[0] for own in moments.values()]), np.array([own[1:] for own in moments.values()])
    patterns, which = np.unique(np.isnan(values[rows]), axis=0, return_inverse=True)
    for number, absent in enumerate(patterns):
        own, known, filled = rows[which == number], ~absent, absent & wanted
        slopes = np.linalg.pinv(covariance[np.ix_(known, known)], 1e-10, True) @ covariance[np.ix_(known, filled)]
        gaps = (values[np.ix_(own, known)] - means[known]).T  # added one by one, so a batch changes no digit
        values[np.ix_(own, filled)] = sum(map(np.outer, gaps, slopes, strict=True), means[filled])
    return features.assign(**dict(zip(names, values.T, strict=True)))


def _moments(features: pd.DataFrame) -> Moments:
    complete = features.dropna()
    enough = len(complete) > 2 * features.shape[1]
    means, covariance = (complete.mean(), complete.cov()) if enough else (features.mean(), 0 * features.cov())
    return {str(name): np.nan_to_num([means[name], *covariance[name]]).tolist() for name in features}


@dataclass(frozen=True)
class Ladder:
    """These models serve one cohort. All were fitted on the same training people of the development cohort."""

    trait: str
    cohort: str
    score: str
    rungs: dict[str, TunedModel]  # each adds features to the one before
    without: dict[str, TunedModel]  # the last rung, refitted without one group of features
    training_share: float  # of cases
    prevalence: Prevalence
    population: PopulationModel | None = None  # a ladder of format 1 has none
    moments: Moments = field(default_factory=dict)  # of the training people, for `with_imputed_factors`

    @property
    def full(self) -> TunedModel:
        return list(self.rungs.values())[-1]

    @property
    def features(self) -> list[str]:
        return list(self.full.coefficients)

    @property
    def all_features(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *(self.population.features if self.population else [])]))

    @property
    def contenders(self) -> dict[str, TunedModel]:
        """Return the full model and, if it has covariates, its two halves."""
        halves = {COVARIATES: self.without[SCORE], SCORE: self.rungs[SCORE]} if self.without else {}
        return {FULL: self.full} | halves

    @property
    def inputs(self) -> list[str]:
        """Name the features that a new person's risks are computed from."""
        return self.population.features if self.population and self.population.weighted else self.full.used

    def risk_interval(self, features: pd.DataFrame, risk: np.ndarray) -> pd.DataFrame:
        """Return the 95% interval of a risk in a cohort that stands for itself, and NaN where people were weighted.

        It is the population model's, widened if need be to hold the tuned model's `risk`.
        """
        ends = np.full((len(features), 2), np.nan)
        if self.population and not self.population.weighted:
            _, low, high = self.population.risks(features).T
            ends = np.column_stack([np.minimum(low, risk), np.maximum(high, risk)])
        return pd.DataFrame(ends, features.index, RISK_INTERVAL)

    def population_risks(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return each person's risk in the population and its 95% interval, which are NaN if it is unknown."""
        risks = np.full((len(features), 3), np.nan)
        if self.population and self.population.weighted:
            risks = self.population.risks(features)
        elif self.prevalence:
            risks[:, 0] = expit(self.full.predict(features) + logit(self.prevalence) - logit(self.training_share))
        return pd.DataFrame(risks, features.index, POPULATION_RISK)


@dataclass(frozen=True)
class RiskSample:
    """This pairs a ladder with people who have an outcome and its features. A missing risk factor is imputed."""

    ladder: Ladder
    sample: Sample
    split: str
    risk_of: str = BEING_A_CASE

    @classmethod
    def of(cls, ladder: Ladder, sample: Sample, split: str = "test") -> RiskSample:
        known = sample.split(split).with_outcome()
        return cls(ladder, known.where(_features(known, ladder.features, ladder.moments).notna().all(axis=1)), split)

    def within(self, horizons: Horizons) -> RiskSample:
        """If this trait and cohort have a horizon, make the outcome a diagnosis within it, of those well at entry.

        People whose outcome is known by then are weighted to stand for the censored too. If follow-up does not reach
        the horizon, nobody is left, and `risk_of` says why.
        """
        if (years := horizons.get((self.sample.trait, self.sample.cohort))) is None:
            return self
        followed = at_risk(self.sample.people.assign(weight=self.weights))
        at = followed.at_horizon(years, followed.people["weight"].to_numpy())
        people = followed.people.assign(y=at.y, weight=at.weights)[(at.weights > 0) & (not at.problem)]
        sample = replace(self.sample.where(self.sample.people.index.isin(people.index)), people=people)
        return replace(self, sample=sample, risk_of=f"{at.outcome}, but {at.problem}" if at.problem else at.outcome)

    @cached_property
    def features(self) -> pd.DataFrame:
        return _features(self.sample, self.ladder.all_features, self.ladder.moments)

    @cached_property
    def weights(self) -> np.ndarray:
        """Return the sampling weights with which these people stand for the population."""
        return sampling_weights(self.sample.people, self.y, self.ladder.prevalence)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y

    @property
    def keys(self) -> dict[str, str]:
        return self.sample.keys | {"split": self.split}

    @property
    def counts(self) -> dict[str, int]:
        return {"n": len(self.y), "cases": int(self.y.sum())}

    def log_odds(self, model: TunedModel) -> np.ndarray:
        return model.predict(self.features)

    def risk(self, model: TunedModel, *, in_population: bool = False) -> np.ndarray:
        """Return each person's chance of being a case among people sampled like these, or in the population."""
        shifts = self.ladder.population.shifts if in_population and self.ladder.population else {EVERYONE: 0.0}
        shift = self.sample.people["ancestry"].astype(object).map(shifts).fillna(shifts[EVERYONE]).to_numpy(float)
        return expit(self.log_odds(model) + shift)


def held_out_samples(ladders: Iterable[Ladder], samples: Iterable[Sample]) -> list[RiskSample]:
    """Return the test people of the cohort that each ladder serves."""
    by_name = {(sample.trait, sample.cohort): sample for sample in samples}
    return [RiskSample.of(ladder, by_name[ladder.trait, ladder.cohort]) for ladder in ladders]


def training_samples(ladders: Iterable[Ladder], samples: Iterable[Sample]) -> list[RiskSample]:
    """Return the people whom each ladder was fitted on, whichever cohort it serves."""
    training = {sample.trait: training_people(sample) for sample in development_samples(samples)}
    return [RiskSample.of(each, training[each.trait], training[each.trait].people["split"].iloc[0]) for each in ladders]


def fit_ladders(
    samples: Sequence[Sample],
    tuning: EnsembleSettings,
    settings: EvaluationSettings,
    *,
    pcs: int,
    tasks: Tasks = SERIAL,
) -> tuple[list[Ladder], pd.DataFrame]:
    """Fit a ladder to each sample of one score. A table lists the features used, or the reason for having no model.

    An outside cohort that lacks some features is served by a ladder fitted without them, on the same training people.
    """
    traits = list(dict.fromkeys(sample.trait for sample in samples))
    outer, inner = share_threads(tasks, len(traits))
    fit = partial(_fit_trait, samples, tuning, settings, pcs, inner)
    fitted = [each for trait in outer.map(fit, traits, "Risk models") for each in trait]
    rows = [
        sample.keys
        | {"score": sample.z.columns[0], "note": note}
        | {"features": ", ".join(dict.fromkeys(map(kind_of, ladder.features))) if ladder else ""}
        for sample, ladder, note in fitted
    ]
    table = pd.DataFrame(rows, columns=["trait", "cohort", "score", "features", "note"])
    return [ladder for _, ladder, _ in fitted if ladder], table


def _fit_trait(
    samples: Sequence[Sample],
    tuning: EnsembleSettings,
    settings: EvaluationSettings,
    pcs: int,
    tasks: Tasks,
    trait: str,
) -> list[tuple[Sample, Ladder | None, str]]:
    own = [sample for sample in samples if sample.trait == trait]
    if not (at_home := development_samples(own)):
        return [(sample, None, "the development cohort lacks this score or outcome") for sample in own]
    training = training_people(at_home[0])
    names = candidate_features(training.people, pcs=pcs, min_cases=settings.min_cases)
    table = _features(training, names)
    patchy = table.notna().any() & (table.notna().mean() < tuning.min_coverage)
    table = table.loc[:, (~patchy & (table.max() > table.min())) | (table.columns == SCORE)]
    known, table = table, with_imputed_factors(table, _moments(table)).dropna()
    y = training.people.loc[table.index, "y"].to_numpy(float)
    if problem := training_problem(y, tuning.grid, binary=True, min_cases=settings.min_cases):
        return [(sample, None, f"among the training people: {problem}") for sample in own]

    models: dict[tuple[str, ...], TunedModel] = {}

    def model_of(chosen: Iterable[str]) -> TunedModel:
        if (key := tuple(chosen)) not in models:
            rng = stream(settings.seed, "risk", trait)  # every model gets the same folds
            grid = _grid_for(len(key), tuning.grid, next(iter(models.values()), None))
            models[key] = fit_tuned(
                table[list(key)], y, grid, rng, binary=True, recalibrate=tuning.recalibrate, tasks=tasks
            )
        return models[key]

    model_of(list(_rungs(list(table)).values())[-1])
    results: list[tuple[Sample, Ladder | None, str]] = []
    for sample in own:
        lacking = [] if sample is at_home[0] else _not_shared(list(table), sample, training, tuning.min_coverage)
        kept = [name for name in table if name not in lacking]
        rungs = {rung: model_of(chosen) for rung, chosen in _rungs(kept).items()}
        groups = list(dict.fromkeys(map(group_of, kept)))
        wanted = [] if len(groups) == 1 else groups if sample is at_home[0] else [SCORE]
        without = {group: model_of(name for name in kept if group_of(name) != group) for group in wanted}
        moments = _moments(known[kept])
        population = _population_model(training.where(training.people.index.isin(table.index)), kept, moments, settings)
        score, share = sample.z.columns[0], float(y.mean())
        ladder = Ladder(trait, sample.cohort, score, rungs, without, share, sample.prevalence, population, moments)
        left_out = {"too many training people lack": patchy.index[patchy], "this cohort does not share": lacking}
        incomplete = _features(sample.with_outcome(), kept).isna().any()
        results.append((sample, ladder, _note(left_out, incomplete.index[incomplete])))
    return results


def _grid_for(features: int, grid: Grid, full: TunedModel | None) -> Grid:
    """The full model gets the whole search, and the others keep its mixture. One feature is either used or not."""
    if features == 1:
        return replace(grid, alphas=[max(grid.alphas)], penalties=sorted({min(grid.penalties), max(grid.penalties)}))
    return replace(grid, alphas=[full.alpha]) if full else grid


def _population_model(
    training: Sample, names: Sequence[str], moments: Moments, settings: EvaluationSettings
) -> PopulationModel:
    """Groups with a prevalence of their own get indicators, even beside PCs."""
    by_group = isinstance(training.prevalence, Mapping)
    labels = label_features(training.people, settings.min_cases) if by_group else []
    return fit_weakly(_features(training, list(dict.fromkeys([*names, *labels])), moments), training)


def fit_weakly(table: pd.DataFrame, training: Sample) -> PopulationModel:
    """Fit the population's risk to these features of the training people, with a weak prior.

    A PC's prior is on its whole range, since a few distant people can lie many SDs out on it. It is then narrowed to
    the differences between ancestries that the data show, so that a small group does not get the risk of its few cases.
    """
    table = table.loc[:, (table.max() > table.min()) | (table.columns == SCORE)]
    ancestry = table.columns.map(kind_of).isin([PCS, PROPORTIONS])
    spans = np.where(ancestry, np.ptp(table.to_numpy(), axis=0), table.std())
    spans = np.where(spans > 0, spans, 1)
    model = fit_population(table, _PRIOR_SD / spans, training.people, training.prevalence)
    if not ancestry.any():
        return model
    terms = np.flatnonzero(ancestry) + 1
    spread = shown_spread(np.array(model.coefficients), np.array(model.covariance), terms, spans[ancestry])
    return fit_population(table, np.where(ancestry, spread, _PRIOR_SD) / spans, training.people, training.prevalence)


def _features(sample: Sample, names: Sequence[str], moments: Moments | None = None) -> pd.DataFrame:
    return with_imputed_factors(feature_table(sample.people, sample.z.iloc[:, 0].to_numpy(float), names), moments or {})


def _rungs(names: Sequence[str]) -> dict[str, list[str]]:
    rungs: dict[str, list[str]] = {}
    so_far: list[str] = []
    for rung, kinds in _RUNGS.items():
        if added := [name for name in names if kind_of(name) in kinds]:
            rungs[rung] = so_far = [*so_far, *added]
    return rungs


def _not_shared(names: Sequence[str], outside: Sample, training: Sample, min_coverage: float) -> list[str]:
    """PCs carry over only if one model placed both cohorts, and labels only if the cohorts have some in common."""
    both = outside.people, training.people
    labels = [set(people["ancestry"]) - {UNASSIGNED} for people in both]
    shared = dict.fromkeys(_INDEPENDENT_OF_PLACE, True) | {
        PCS: all("pcs_from" in people and (people["pcs_from"] == "model").any() for people in both),
        LABELS: bool(labels[0] & labels[1]),
    }
    covered = _features(outside.with_outcome(), names).notna().mean() >= min_coverage
    return [name for name in names if not (shared[kind_of(name)] and covered[name])]


def _note(left_out: Mapping[str, Iterable[str]], incomplete: Iterable[str]) -> str:
    def word(name: str) -> str:
        return name.removeprefix(FACTOR_PREFIX) if kind_of(name) == FACTORS else kind_of(name)

    def words(names: Iterable[str]) -> str:
        return ", ".join(dict.fromkeys(map(word, names)))

    notes = [f"without {what}: {why} them" for why, names in left_out.items() if (what := words(names))]
    if what := words(name for name in incomplete if kind_of(name) == FACTORS):
        notes.append(f"imputed from the other features where missing: {what}")
    if what := words(name for name in incomplete if kind_of(name) != FACTORS):
        notes.append(f"people who lack any of these are left out: {what}")
    return "; ".join(notes)
