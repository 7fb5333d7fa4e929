"""Which scores perform as well as the best one?

Each score is added to the same covariates in the same people, cross-validated, and set against the best.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from analysis.evaluation.sample import EVERYONE, MOST_LACK_IT, Sample, ancestry_covariates, demographics, mostly_lacking
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats import CrossValidation, Estimate, Test, assign_folds, bayesian_anova, fit_linear
from analysis.stats.added_score import AddedScore, Baseline
from analysis.stats.design import combine
from analysis.stats.equivalence import AnovaDesign
from analysis.stats.inputs import class_problem
from analysis.stats.newton import probabilities
from analysis.stats.odds import odds_ratio_of
from analysis.stats.results import not_estimable_note

PRIMARY, IMPORTED = "primary", "imported"
KEYS = ["trait", "cohort", "split", "group", "model"]
COVARIATES_ALONE = "(covariates alone)"
_BAND_YEARS = 10
NEGATIVE, INSIGNIFICANT = "excluded: negative association", "excluded: no significant association"
_SCORES_PER_TASK = 8
_RISK_BINS = 10, 25  # the fewest and the most
_CASES_PER_BIN = 100
_FEWEST_PER_POINT = 21  # cases, and controls

Metrics = dict[str, np.ndarray]
ASSOCIATED, STATISTICAL = "associated", "statistical"
VERDICTS = EQUIVALENT, UNDECIDED, WORSE = "equivalent", "undecided", "worse"
_INTERVAL = ["estimate", "ci_low", "ci_high"]


def unusable_scores(z: pd.DataFrame) -> dict[str, str]:
    """Name the scores that would spoil the comparison of the others, each with the reason."""
    rare = z.columns[mostly_lacking(z.count())]
    constant = z.columns[~(z.max() > z.min())]
    return dict.fromkeys(rare, MOST_LACK_IT) | dict.fromkeys(constant, "it does not vary")


def left_out_table(samples: Iterable[Sample]) -> pd.DataFrame:
    rows = [
        sample.keys | {"score": label, "note": reason}
        for sample in samples
        for label, reason in unusable_scores(sample.held_out().z).items()
    ]
    return pd.DataFrame(rows, columns=["trait", "cohort", "score", "note"])


def comparable(sample: Sample) -> Sample:
    """Keep the usable scores, in the people who had no part in making any of them and who have them all."""
    if unusable := unusable_scores(sample.held_out().z):
        sample = sample.with_scores(sample.scores.index.drop(list(unusable)))
    held_out = sample.held_out()
    return held_out.where(held_out.z.notna().all(axis=1))


def all_imported(sample: Sample) -> bool:
    return bool((sample.scores["origin"] != "fitted").all())


def imported_on_everyone(sample: Sample) -> Sample | None:
    """Return the imported scores alone, if there are fitted ones too, which confine a comparison to the test split."""
    imported = sample.scores.index[sample.scores["origin"] != "fitted"]
    if len(imported) < 2 or all_imported(sample):
        return None
    return comparable(sample.with_scores(imported))


@dataclass(frozen=True)
class Comparison:
    """Scores are compared in these people, given `covariates` (people x terms). A `problem` stops the fitting."""

    sample: Sample
    group: str
    model: str
    covariates: np.ndarray
    problem: str

    @property
    def binary(self) -> bool:
        return self.sample.kind == "binary"

    @property
    def keys(self) -> dict[str, str]:
        return self.sample.keys | {"split": self.sample.held_out_split, "group": self.group, "model": self.model}

    @property
    def counts(self) -> dict[str, float]:
        y = self.sample.y
        return {"n": len(y), "cases": int(y.sum()) if self.binary else np.nan}


def plan_comparisons(
    samples: Iterable[Sample], *, sensitivity: Sequence[str], by_ancestry: bool, pcs: int, min_cases: int
) -> list[Comparison]:
    """Plan the primary model for each trait and cohort that has an outcome, then whatever else was asked for."""
    comparisons = []
    for sample in samples:
        if sample.people["y"].isna().all():
            continue
        for people, group, model in _variations(sample.with_outcome().beyond_covariates(), sensitivity, by_ancestry):
            covariates, lacking = model_covariates(people.people, model, pcs)
            problem = lacking or _size_problem(people, min_cases)
            comparisons.append(Comparison(people, group, model, covariates.to_numpy(float), problem))
    return comparisons


def model_covariates(people: pd.DataFrame, model: str, pcs: int) -> tuple[pd.DataFrame, str]:
    """Return a model's terms, and what the cohort lacks for it. A missing value takes the mean."""
    known = _filled(demographics(people))
    match model:
        case "no_covariates":
            return known[[]], ""
        case "pcs":
            ancestry = _filled(ancestry_covariates(people, pcs))
            return known.join(ancestry), "" if ancestry.shape[1] else "the model needs PCs or ancestry labels"
        case "age_by_sex":
            if known.shape[1] < 2:
                return known, "the model needs age and sex"
            return known.assign(age_by_sex=known["age"] * known["sex"]), ""
        case "age_bands":
            if "age" not in known:
                return known, "the model needs age"
            bands = pd.get_dummies(known["age"] // _BAND_YEARS, prefix="decade", drop_first=True, dtype=float)
            return known.drop(columns="age").join(bands), ""
    return known, ""


def _filled(columns: pd.DataFrame) -> pd.DataFrame:
    return columns.astype(float).fillna(columns.astype(float).mean())


def _variations(sample: Sample, sensitivity: Sequence[str], by_ancestry: bool) -> Iterator[tuple[Sample, str, str]]:
    shared = comparable(sample)
    for model in (PRIMARY, *dict.fromkeys(sensitivity)):
        yield shared, EVERYONE, model
    if by_ancestry:
        yield from ((part, group, PRIMARY) for group, part in shared.groups() if group != EVERYONE)
    if imported := imported_on_everyone(sample):
        yield imported, EVERYONE, IMPORTED


def _size_problem(sample: Sample, min_cases: int) -> str:
    if sample.kind == "binary":
        return class_problem(sample.y, min_cases)
    return "too few people" if len(sample.people) < 2 * min_cases else ""


@dataclass(frozen=True)
class ScoreFit:
    """`metrics` are repeats x folds, and empty for an excluded score; `note` then says why."""

    association: Test  # odds ratio per SD, or SDs of a measurement per SD
    note: str = ""
    metrics: Metrics = field(default_factory=dict)
    risk_bins: np.ndarray | None = None


@dataclass(frozen=True)
class CrossValidated:
    """This holds the fit of each score of one comparison, by label."""

    comparison: Comparison
    fits: dict[str, ScoreFit]


@dataclass(frozen=True)
class _Batch:
    y: np.ndarray
    covariates: np.ndarray
    scores: list[np.ndarray]
    binary: bool
    seed_labels: tuple[str, ...]


def cross_validate(
    comparisons: Sequence[Comparison], *, folds: int, repeats: int, alpha: float, seed: int, tasks: Tasks = SERIAL
) -> list[CrossValidated]:
    """Scores whose association is not positive at level `alpha` are excluded, and get no metrics."""
    batches = [batch for comparison in comparisons if not comparison.problem for batch in _batches(comparison)]
    work = partial(_fit_batch, folds, repeats, alpha, seed)
    results = (fit for fits in tasks.local().map(work, batches, "Cross-validation", cached=True) for fit in fits)
    fitted = []
    for comparison in comparisons:
        absent = Test.not_estimable(comparison.problem)
        fits = {
            label: ScoreFit(absent, absent.note) if comparison.problem else next(results)
            for label in comparison.sample.z
        }
        fitted.append(CrossValidated(comparison, fits))
    return fitted


def risk_bins(y: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Return cases, controls and summed predicted risk (3 x bins), from the lowest risks up. Ties share a bin."""
    count = int(np.clip(y.sum() // _CASES_PER_BIN, *_RISK_BINS))
    edges = np.unique(np.quantile(log_odds, np.arange(1, count) / count))
    bins = np.searchsorted(edges, log_odds)
    totals = np.array([np.bincount(bins, weights) for weights in (y, 1 - y, probabilities(log_odds))])
    return totals[:, totals[:2].any(axis=0)]


def covariate_risk_bins(comparison: Comparison) -> np.ndarray:
    baseline = Baseline(comparison.sample.y, comparison.covariates)
    return risk_bins(baseline.y, combine(baseline.logistic.coefficients, baseline.design.rows))


def held_out_r2(y: np.ndarray, rows: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the held-out R² (repeats x folds) of least squares on `rows`, which is terms x people."""
    terms = np.vstack([rows, y - y.mean()])
    result = np.empty((len(folds), folds.max() + 1))
    for repeat, labels in enumerate(folds):
        blocks = [terms[:, labels == fold] for fold in range(result.shape[1])]
        products = np.array([block @ block.T for block in blocks])
        training = products.sum(axis=0) - products
        fits = np.linalg.pinv(training[:, :-1, :-1], hermitian=True) @ training[:, :-1, -1:]
        for fold, (block, fit) in enumerate(zip(blocks, fits[:, :, 0], strict=True)):
            spread = block[-1].var() if block.size else 0
            result[repeat, fold] = 1 - np.square(block[-1] - fit @ block[:-1]).mean() / spread if spread else np.nan
    return result


def _batches(comparison: Comparison) -> list[_Batch]:
    sample, y = comparison.sample, comparison.sample.y
    scores = [sample.z[label].to_numpy(float) for label in sample.z]
    labels = (sample.trait, sample.cohort, comparison.group)  # without the model: all models share their folds
    return [
        _Batch(y, comparison.covariates, scores[start : start + _SCORES_PER_TASK], comparison.binary, labels)
        for start in range(0, len(scores), _SCORES_PER_TASK)
    ]


def _fit_batch(folds: int, repeats: int, alpha: float, seed: int, batch: _Batch) -> list[ScoreFit]:
    assigned = assign_folds(batch.y, folds=folds, repeats=repeats, rng=stream(seed, "folds", *batch.seed_labels))
    baseline = Baseline(batch.y, batch.covariates)
    fit: Callable[[AddedScore], ScoreFit] = partial(_fit_measurement, assigned, alpha)
    if batch.binary:
        fit = partial(_fit_disease, CrossValidation(batch.y, assigned, batch.covariates), alpha)
    return [fit(AddedScore(baseline, score)) for score in batch.scores]


def _fit_disease(validate: CrossValidation, alpha: float, added: AddedScore) -> ScoreFit:
    association = odds_ratio_of(added)
    if reason := _exclusion(association, alpha):
        return ScoreFit(association, reason)
    resamples = validate(added.score)
    if resamples.note:
        return ScoreFit(association, resamples.note)
    metrics = {"auc": resamples.auc, "brier": resamples.brier, "scaled_brier": resamples.scaled_brier}
    return ScoreFit(association, "", metrics, risk_bins(added.baseline.y, added.logistic.coefficients @ added.rows))


def _fit_measurement(folds: np.ndarray, alpha: float, added: AddedScore) -> ScoreFit:
    y = added.baseline.y
    if added.linear_problem:
        association = Test.not_estimable(added.linear_problem)
    else:
        association = fit_linear(y / y.std(ddof=1), added.rows[1:].T).test(-1)
    if reason := _exclusion(association, alpha):
        return ScoreFit(association, reason)
    r2 = held_out_r2(y, added.rows, folds)
    if np.isnan(r2).any():
        return ScoreFit(association, not_estimable_note("the outcome is constant in some fold"))
    return ScoreFit(association, "", {"r2": r2})


def _exclusion(association: Test, alpha: float) -> str:
    if not association.estimable:
        return association.note
    if association.p_value >= alpha:
        return INSIGNIFICANT
    return "" if association.statistic > 0 else NEGATIVE


@dataclass(frozen=True)
class Criteria:
    """These settings decide when two scores count as equivalent."""

    margins: Sequence[float]  # half-widths of the regions of practical equivalence
    certainty: float  # the posterior probability that settles a question
    design: AnovaDesign
    scale_brier: bool

    @property
    def ropes(self) -> dict[str, float]:
        """Return each margin by the name of its set, from the widest to the narrowest."""
        return {f"rope_{margin:g}": margin for margin in sorted(set(self.margins), reverse=True)}

    @property
    def set_names(self) -> list[str]:
        return [ASSOCIATED, *self.ropes, STATISTICAL]

    def metrics(self, binary: bool) -> list[str]:
        return ["auc", "scaled_brier" if self.scale_brier else "brier"] if binary else ["r2"]


def is_primary(table: pd.DataFrame) -> pd.Series:
    return (table["model"] == PRIMARY) & (table["group"] == EVERYONE)


def main_rows(table: pd.DataFrame, development: str) -> pd.DataFrame:
    """Keep the rows of the primary model in the development cohort."""
    return table[is_primary(table) & (table["cohort"] == development)]


def judged_rows(sets: pd.DataFrame, samples: Iterable[Sample], cohort: str) -> pd.DataFrame:
    """Keep the verdicts that test the paper's claim: those among imported scores, if some trait has several."""
    imported = [each.trait for each in samples if each.cohort == cohort and all_imported(each)]
    published = (sets["model"] == IMPORTED) | (is_primary(sets) & sets["trait"].isin(imported))
    rows = sets[published & (sets["cohort"] == cohort)]
    return rows if share_equivalent(rows).estimable else main_rows(sets, cohort)


def association_table(fitted: Iterable[CrossValidated]) -> pd.DataFrame:
    """Return each score's odds ratio per SD, or its effect on a measurement in SDs. `note` explains exclusions."""
    rows = [
        each.comparison.keys
        | each.comparison.counts
        | {"score": label, "metric": "or_per_sd" if each.comparison.binary else "beta_per_sd"}
        | fit.association.row()
        | {"note": fit.note}
        for each in fitted
        for label, fit in each.fits.items()
    ]
    table = pd.DataFrame(rows, columns=[*KEYS, "score", "metric", *_INTERVAL, "p_value", "n", "cases", "note"])
    return table.astype({"cases": "Int64"})


def curve_table(fitted: Iterable[CrossValidated], merge: Callable[..., np.ndarray]) -> pd.DataFrame:
    """Return calibration and ROC points of the primary models, from the highest risks down.

    Thin bins are joined, for a smooth curve, and `merge(cases, controls, cohort=)` may join them further. A curve of
    one bin is left out.
    """
    rows = []
    for each in fitted:
        comparison = each.comparison
        curves = {label: fit.risk_bins for label, fit in each.fits.items() if fit.risk_bins is not None}
        if not curves or (comparison.model, comparison.group) != (PRIMARY, EVERYONE):
            continue
        for label, bins in {COVARIATES_ALONE: covariate_risk_bins(comparison), **curves}.items():
            joined = _joined(bins[:2, ::-1])
            merged = merge(*(np.bincount(joined, each) for each in bins[:2, ::-1]), cohort=comparison.sample.cohort)[
                joined
            ]
            cases, controls, risks = (np.bincount(merged, totals) for totals in bins[:, ::-1])
            points = enumerate(zip(cases, controls, risks / (cases + controls), strict=True), 1)
            rows += [[*comparison.sample.keys.values(), label, at, *point] for at, point in points if len(cases) > 1]
    table = pd.DataFrame(rows, columns=["trait", "cohort", "score", "bin", "cases", "controls", "predicted"])
    table = table.astype({"cases": int, "controls": int})
    return table.assign(**curve_rates(table)).round(4)


def _joined(counts: np.ndarray) -> np.ndarray:
    joined, start = np.zeros(counts.shape[1], int), 0
    for end in range(1, len(joined)):
        if min(*counts[:, start:end].sum(axis=1), *counts[:, end:].sum(axis=1)) >= _FEWEST_PER_POINT:
            joined[end:], start = joined[start] + 1, end
    return joined


def curve_rates(bins: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the rates that follow from the cases and controls in the bins of a `curve_table`."""
    curves = bins.groupby(["trait", "cohort", "score"], sort=False)
    return {
        "observed": bins["cases"] / (bins["cases"] + bins["controls"]),
        "false_positive_rate": curves["controls"].cumsum() / curves["controls"].transform("sum"),
        "true_positive_rate": curves["cases"].cumsum() / curves["cases"].transform("sum"),
    }


def exclusions(associations: pd.DataFrame) -> pd.DataFrame:
    """List the scores that went no further, by trait and reason, from the exact `association_table`."""
    reasons = associations.assign(reason=associations["note"].str.removeprefix("excluded: ")).query("reason != ''")
    return reasons.groupby(["trait", "reason"], sort=False)["score"].agg(list).reset_index()


def contrast_table(fitted: Iterable[CrossValidated], criteria: Criteria) -> pd.DataFrame:
    """For each metric, `estimate` is how much worse a score is than the best one, the `reference`."""
    rows = [row for each in fitted for row in _contrasts(each, criteria)]
    probabilities = [
        "probability_worse",
        "probability_beyond_margin",
        *(f"probability_{name}" for name in criteria.ropes),
    ]
    columns = [*KEYS, "score", "metric", "mean", "reference", *_INTERVAL, *probabilities, "n", "cases"]
    return pd.DataFrame(rows, columns=columns).astype({"cases": "Int64"})


def _contrasts(fitted: CrossValidated, criteria: Criteria) -> Iterator[dict[str, Any]]:
    comparison = fitted.comparison
    labels = [label for label, fit in fitted.fits.items() if fit.metrics]
    shared = comparison.keys | comparison.counts
    for metric in criteria.metrics(comparison.binary) if labels else []:
        values = np.stack([fitted.fits[label].metrics[metric] for label in labels], axis=2)
        merit = -values if metric == "brier" else values
        best = int(merit.mean(axis=(0, 1)).argmax())
        contrasts = bayesian_anova(merit, best, criteria.design)
        columns = {
            "score": labels,
            "mean": values.mean(axis=(0, 1)),
            "estimate": contrasts.estimate,
            "ci_low": contrasts.ci_low,
            "ci_high": contrasts.ci_high,
            "probability_worse": contrasts.probability_positive,
            "probability_beyond_margin": contrasts.probability_above(max(criteria.margins, default=0)),
        } | {f"probability_{name}": contrasts.probability_within(margin) for name, margin in criteria.ropes.items()}
        for row in zip(*columns.values(), strict=True):
            yield shared | {"metric": metric, "reference": labels[best]} | dict(zip(columns, row, strict=True))


def equivalent_sets(associations: pd.DataFrame, contrasts: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """Return a row per score and a true/false column per set. To belong, a score must pass on every metric.

    `accuracy` is its cross-validated AUC, or R² for a measurement; `note` says why it is in no set.
    """
    keys = [*KEYS, "score"]
    passes = contrasts[keys].assign(
        **{ASSOCIATED: True},
        **{name: contrasts[f"probability_{name}"] > criteria.certainty for name in criteria.ropes},
        **{STATISTICAL: contrasts["probability_worse"] < criteria.certainty},
    )
    accuracy = contrasts.loc[contrasts["metric"].isin(["auc", "r2"]), [*keys, "mean"]]
    table = associations[[*keys, "note"]].merge(accuracy.rename(columns={"mean": "accuracy"}), how="left")
    table = table.merge(passes.groupby(keys, sort=False).all().reset_index(), how="left", on=keys)
    return table.assign(**{name: table[name].isin([True]) for name in criteria.set_names})


def with_verdicts(
    sets: pd.DataFrame, fitted: Iterable[CrossValidated], contrasts: pd.DataFrame, criteria: Criteria, alpha: float
) -> pd.DataFrame:
    """Add to `equivalent_sets` each score's `verdict`: equivalent to the best, worse than it, or undecided.

    A score is equivalent if it is shown to lie within the widest margin, and worse if it is shown to lie beyond it. One
    without a significant association is worse if its association is shown to be weaker than the strongest. The best
    was picked from many on the same people, so the doubt allowed for "worse" is divided among the scores it could have
    been. There is no verdict unless some score predicts, at the level `alpha` divided among them all.
    """
    beyond = contrasts.groupby([*KEYS, "score"])["probability_beyond_margin"].max().to_dict()
    widest = next(iter(criteria.ropes), None)
    within = set(sets.loc[sets[widest], [*KEYS, "score"]].itertuples(index=False, name=None)) if widest else set()
    verdicts: dict[tuple[str, ...], str] = {}
    for each in fitted:
        tests = {label: fit.association for label, fit in each.fits.items() if fit.association.estimable}
        best = max(tests, key=lambda label: tests[label].statistic, default="")
        if not (best and each.fits[best].metrics and tests[best].p_value * len(tests) < alpha):
            continue
        needed, z = 1 - (1 - criteria.certainty) / max(1, len(tests) - 1), each.comparison.sample.z
        for label, test in tests.items():
            key, note = (*(each.comparison.keys[name] for name in KEYS), label), each.fits[label].note
            worse = 1.0 if note == NEGATIVE else beyond.get(key, 0.0)
            if note == INSIGNIFICANT:
                worse = ndtr((tests[best].statistic - test.statistic) / np.sqrt(2 - 2 * z[label].corr(z[best])))
            verdicts[key] = EQUIVALENT if key in within else WORSE if worse > needed else UNDECIDED
    keys = sets[[*KEYS, "score"]].itertuples(index=False, name=None)
    return sets.assign(verdict=pd.Series([verdicts.get(key, "") for key in keys], sets.index, "str"))


def set_sizes(sets: pd.DataFrame, contrasts: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """Count each comparison's scores by verdict and by set, and name its reference scores."""
    by_comparison = sets.assign(**{name: sets["verdict"] == name for name in VERDICTS}).groupby(KEYS, sort=False)
    sizes = by_comparison[[*VERDICTS, *criteria.set_names]].sum()
    sizes.insert(0, "n_scores", by_comparison.size())
    references = contrasts.groupby(KEYS, sort=False)["reference"].unique().map(", ".join)
    return sizes.assign(reference=references.reindex(sizes.index).fillna("")).reset_index()


def share_equivalent(sets: pd.DataFrame) -> Estimate:
    """Return the share of associated scores that are shown to be equivalent; the interval adds the undecided ones.

    It is taken over the traits that have verdicts for two such scores or more.
    """
    judged = sets[sets[ASSOCIATED] & (sets["verdict"] != "")]
    verdicts = judged.loc[judged.groupby("trait")["score"].transform("size") > 1, "verdict"]
    if verdicts.empty:
        return Estimate(note="no trait has two scores that are shown to predict it")
    equivalent, undecided, worse = (int((verdicts == name).sum()) for name in VERDICTS)
    note = f"{equivalent} equivalent, {undecided} undecided and {worse} worse; the range is for the undecided"
    share = equivalent / len(verdicts)
    return Estimate(share, share, share + undecided / len(verdicts), note=note)


def replication(sets: pd.DataFrame, development: str, criteria: Criteria) -> pd.DataFrame:
    """Compare each set of every other comparison with that of the primary model in the development cohort."""
    is_main = is_primary(sets) & (sets["cohort"] == development)
    rows = []
    for keys, other in sets[~is_main].groupby(KEYS, sort=False):
        main = sets[is_main & (sets["trait"] == keys[0]) & sets["score"].isin(other["score"])]
        other = other[other["score"].isin(main["score"])]
        for name in criteria.set_names if other[ASSOCIATED].any() and main[ASSOCIATED].any() else []:
            first, second = (set(table.loc[table[name], "score"]) for table in (main, other))
            rows.append([*keys, name, len(first), len(second), len(first & second), first == second])
    return pd.DataFrame(rows, columns=[*KEYS, "score_set", "in_primary", "here", "in_both", "same"])


def replication_overview(repeated: pd.DataFrame) -> pd.DataFrame:
    """Return a row per comparison and a column per set, with cells such as `4/5 +2`."""
    cells = [
        f"{both}/{first}" + (f" +{here - both}" if here > both else "")
        for first, here, both in repeated[["in_primary", "here", "in_both"]].to_numpy()
    ]
    keys = ["trait", "cohort", "group", "model", "score_set"]
    return repeated.assign(cell=cells).set_index(keys)["cell"].unstack(sort=False).reset_index()
