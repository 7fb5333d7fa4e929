"""From raw scores to z-scores and percentiles that mean the same in every ancestry. Fitting is apart from applying."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from analysis.genetics.ancestry.columns import pc_columns
from analysis.genetics.score_shape import Shape, fit_shapes, on_normal_curve
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import Jobs, as_tasks

FEWEST_PEOPLE = 10
FEWEST_FOR_PCS = 100
FEWEST_FOR_OWN_SD = 30
FEWEST_FOR_OWN_MEAN = 3
_WIDEST_SD_RATIO = 20  # beyond it the variance model is chasing a group in which the score hardly varies
_MOST_STEPS = 100
_NOT_NORMAL = "the normal curve does not fit, so percentiles are ranks among these people"


@dataclass(frozen=True, repr=False)
class Normalisation:
    """z = (score - mean) / SD. For a person with PCs, the mean and log variance are linear in them (intercept first).

    Anyone else gets the mean and SD of their ancestry in `groups`, or failing that `overall`. With `sexes`,
    z is then standardised again by the mean and SD of the person's sex. Percentiles are read off the normal
    curve, unless the score has other `shapes`.
    """

    method: str
    overall: Sequence[float] = ()
    groups: dict[str, Sequence[float]] = field(default_factory=dict)
    pcs: Sequence[str] = ()
    mean: Sequence[float] = ()
    log_variance: Sequence[float] = ()
    note: str = ""
    sexes: Sequence[Sequence[float]] = ()  # of women, then of men
    shapes: dict[str, Shape] = field(default_factory=dict)  # by ancestry
    furthest_z: float = field(default=0.0, compare=False)  # among a study's people, whose tails may be heavy

    @property
    def sd(self) -> float:
        """Return a typical SD of the score within an ancestry, which is 1 for a score that was given as z."""
        return float(np.median([sd for _, sd in self.groups.values()] or self.overall[1:] or [1]))

    def __repr__(self) -> str:
        return f"Normalisation: {'; '.join(filter(None, [self.method, ', '.join(self.pcs), self.note]))}"

    def percentiles(self, scores: Any, people: pd.DataFrame | None = None) -> Any:
        """Return percentiles, from 0 to 100, for anyone. The arguments are those of `z`."""
        found = self.percentiles_of(self.z(np.asarray(scores, float), people := _described(scores, people)), people)
        return pd.Series(found, scores.index, name=scores.name) if isinstance(scores, pd.Series) else found

    def percentiles_of(self, z: np.ndarray, people: pd.DataFrame) -> np.ndarray:
        """Return the percentiles of these people's z-scores."""
        return percentile_of(on_normal_curve(z, _described(z, people)["ancestry"], self.shapes))

    def z(self, scores: Any, people: pd.DataFrame | None = None) -> Any:
        """Return z-scores, for anyone. `scores` and `people` are as in `normalise`, and nothing is fitted to them."""
        z = self._z(np.asarray(scores, float), _described(scores, people))
        return pd.Series(z, scores.index, name=scores.name) if isinstance(scores, pd.Series) else z

    def _z(self, raw: np.ndarray, people: pd.DataFrame) -> np.ndarray:
        z = np.full(len(raw), np.nan)
        if self.pcs:
            design = _design(people, self.pcs)
            z = (raw - np.asarray(self.mean) @ design) * np.exp(-0.5 * (np.asarray(self.log_variance) @ design))
        if self.overall and len(rest := np.flatnonzero(np.isnan(z))):
            codes, labels = pd.factorize(people["ancestry"].iloc[rest])
            mean, sd = np.array([*(self.groups.get(label, self.overall) for label in labels), self.overall])[codes].T
            z[rest] = (raw[rest] - mean) / sd
        if self.sexes and "sex" in people:
            for code, (shift, spread) in enumerate(self.sexes):
                z = np.where(people["sex"].to_numpy(float) == code, (z - shift) / spread, z)
        return z


class Normalisations(dict[str, Normalisation]):
    """Each score of a table has its own normalisation."""

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {each}" for name, each in self.items())

    def z(self, scores: pd.DataFrame, people: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return a table of z-scores like `scores`, for anyone. Nothing is fitted to these people."""
        return self._each(Normalisation.z, scores, people)

    def percentiles(self, scores: pd.DataFrame, people: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return a table of percentiles, from 0 to 100, like `scores`."""
        return self._each(Normalisation.percentiles, scores, people)

    def _each(self, scale: Callable[..., Any], scores: pd.DataFrame, people: pd.DataFrame | None) -> pd.DataFrame:
        if unknown := [name for name in scores if name not in self]:
            raise InputError(f"The score {unknown[0]!r} was not among those normalised: {', '.join(map(str, self))}.")
        people = _described(scores, people)
        return pd.DataFrame({name: scale(self[name], scores[name].to_numpy(), people) for name in scores}, scores.index)


@overload
def normalise(scores: pd.DataFrame, people: pd.DataFrame | None = None, **options: Any) -> Normalisations: ...
@overload
def normalise(  # type: ignore[overload-cannot-match]  # without stubs, a DataFrame is Any
    scores: pd.Series | np.ndarray, people: pd.DataFrame | None = None, **options: Any
) -> Normalisation: ...
def normalise(  # type: ignore[misc]
    scores: Any,
    people: pd.DataFrame | None = None,
    *,
    pcs: int = 4,
    variance: bool = True,
    weights: Any = None,
    within_sex: bool = False,
    jobs: Jobs = None,
) -> Normalisation | Normalisations:
    """Fit the scale on which a score means the same in every ancestry. The result's `z` and `percentiles` apply it.

    `scores` is one score, or a table of them, of the people with whom others are to be compared. `people` has their
    PCs (pc1, pc2, ...), their `ancestry`, or both. It is joined by ID if the scores are indexed by `id`, as those of
    `score` are, and is otherwise in the same order.

    The mean, and with `variance` the log variance, are linear in the first `pcs` PCs: these are the models of
    pgsc_calc's Z_norm1 and Z_norm2. Without PCs, each ancestry has its own mean and SD. A score with variants on X
    should be normalised `within_sex`, for which `people` has `sex`: 1 for men and 0 for women.

    Give sampling `weights`, one for each score, if these people are not a fair sample, as when cases were sought out.
    The percentiles are then the population's. They are read off the normal curve, except in an ancestry where that
    does not fit, as when one variant dominates the score: there they are ranks among these people.

    >>> people = pd.DataFrame({"ancestry": ["AFR", "EUR"] * 40})
    >>> fitted = normalise(np.tile([1.0, 11.0, 3.0, 13.0], 20), people)
    >>> fitted
    Normalisation: within ancestry
    >>> fitted.percentiles(np.array([3.0, 12.0]), people[:2]).round().tolist()
    [84.0, 50.0]
    """
    people = _described(scores, people)
    names = pc_columns(people, pcs)
    weights = _checked_weights(weights, scores)

    def fit(raw: np.ndarray) -> Normalisation:
        known = np.isfinite(raw) & (weights > 0)
        raw, own, shares = (raw, people, weights) if known.all() else (raw[known], people[known], weights[known])
        fitted = _fit(raw, own, shares, names, variance)
        if fitted.method == "none":
            return fitted
        fitted = _within_sex(fitted, raw, own, shares) if within_sex else fitted
        if shapes := fit_shapes(fitted.z(raw, own), own["ancestry"], shares):
            return replace(fitted, shapes=shapes, note="; ".join(filter(None, [fitted.note, _NOT_NORMAL])))
        return fitted

    if not isinstance(scores, pd.DataFrame):
        return fit(np.asarray(scores, float))
    fitted = as_tasks(jobs).local().map(fit, [scores[name].to_numpy(float) for name in scores], "Normalising")
    return Normalisations(zip(scores, fitted, strict=True))


def _described(scores: Any, people: pd.DataFrame | None) -> pd.DataFrame:
    """Return a row of `people` for each score, with an `ancestry` that is missing if they have none."""
    people = pd.DataFrame(index=range(len(scores))) if people is None else people
    if (
        isinstance(scores, pd.Series | pd.DataFrame)
        and scores.index.name == "id"
        and "id" in (*people, people.index.name)
    ):
        people = people.set_index("id") if "id" in people else people
        people = people.set_axis(people.index.astype("str"))
        if not people.index.is_unique or not people.index.isin(scores.index.astype("str")).any():
            raise InputError("`people` must have one row for each ID, and share some IDs with the scores.")
        people = people.reindex(scores.index.astype("str"))
    if len(people) != len(scores):
        raise InputError(f"There are {len(scores):,} scores but {len(people):,} people. Give both an `id`.")
    people = people.rename(columns=str.lower) if "PC1" in people and "pc1" not in people else people
    return people if "ancestry" in people else people.assign(ancestry=None)


def _checked_weights(weights: Any, scores: Any) -> np.ndarray:
    if isinstance(weights, pd.Series) and isinstance(scores, pd.Series | pd.DataFrame):
        weights = weights.reindex(scores.index)
    weights = np.ones(len(scores)) if weights is None else np.asarray(weights, float)
    if weights.shape != (len(scores),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"`weights` needs a number of 0 or more for each of the {len(scores):,} people.")
    return weights


def weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean and SD."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def _within_sex(fitted: Normalisation, raw: np.ndarray, people: pd.DataFrame, weights: np.ndarray) -> Normalisation:
    """Add each sex's mean and SD of z. A sex that few of these people have keeps the z of everyone."""
    z, sex = fitted.z(raw, people), people.reindex(columns=["sex"])["sex"].to_numpy(float)
    members = [sex == code for code in (0, 1)]
    own = [each.sum() >= FEWEST_FOR_OWN_SD and np.ptp(raw[each]) > 0 for each in members]
    if not any(own):
        return replace(
            fitted, note="; ".join(filter(None, [fitted.note, "too few of known sex to normalise within it"]))
        )
    sexes = [
        weighted_moments(z[each], weights[each]) if enough else (0.0, 1.0)
        for each, enough in zip(members, own, strict=True)
    ]
    return replace(fitted, method=f"{fitted.method}, within sex", sexes=sexes)


def _fit(
    raw: np.ndarray, people: pd.DataFrame, weights: np.ndarray, pcs: Sequence[str], variance: bool
) -> Normalisation:
    if len(raw) < FEWEST_PEOPLE:
        return Normalisation("none", note="too few people to normalise on: add a `reference` panel")
    if np.ptp(raw) == 0:
        return Normalisation("none", (float(raw[0]), 1.0), note="the score does not vary")
    by_label = _within_ancestry(raw, people["ancestry"], weights)
    design = _design(people, pcs)
    if not (complete := np.isfinite(design).all(axis=0)).all():
        raw, design, weights = raw[complete], design[:, complete], weights[complete]
    if not pcs or len(raw) < FEWEST_FOR_PCS or np.ptp(raw) == 0:
        return by_label

    centre, scale = design.mean(axis=1), design.std(axis=1)
    centre[0], scale[scale == 0] = 0, 1
    design = (design - centre[:, None]) / scale[:, None]

    def on_given_pcs(coefficients: np.ndarray) -> list[float]:
        slopes = coefficients / scale
        return [float(slopes[0] - slopes @ centre), *slopes[1:].tolist()]

    mean = _solve((design * weights) @ design.T, design @ (weights * raw))
    log_variance = np.append(np.log(np.average((raw - mean @ design) ** 2, weights=weights)), np.zeros(len(pcs)))
    joint = _maximum_likelihood(raw, design, weights, mean, log_variance) if variance else None
    mean, log_variance = joint or (mean, log_variance)
    return replace(
        by_label,
        method="mean and variance on PCs" if joint else "mean on PCs",
        pcs=list(pcs),
        mean=on_given_pcs(mean),
        log_variance=on_given_pcs(log_variance),
        note="the score hardly varies in some ancestry, so one variance serves all" if variance and not joint else "",
    )


def percentile_of(z: Any) -> Any:
    """Return the percentile, from 0 to 100, of each z-score on the normal curve."""
    return 100 * ndtr(z)


def z_of(percentile: np.ndarray) -> np.ndarray:
    """Invert `percentile_of`. A 0 or 100 was rounded, so it is put halfway to the nearest value, and within 0.5."""
    inner = percentile[(percentile > 0) & (percentile < 100)]
    return ndtri(np.clip(percentile, inner.min(initial=1) / 2, (100 + inner.max(initial=99)) / 2) / 100)


def _design(people: pd.DataFrame, pcs: Sequence[str]) -> np.ndarray:
    """Return terms x people. A PC that these people lack is missing."""
    columns = [people[name].to_numpy(float) if name in people else np.full(len(people), np.nan) for name in pcs]
    return np.array([np.ones(len(people)), *columns])


def _within_ancestry(raw: np.ndarray, ancestry: pd.Series, weights: np.ndarray) -> Normalisation:
    codes, labels = pd.factorize(ancestry, use_na_sentinel=False)
    sizes, totals, overall = np.bincount(codes), np.bincount(codes, weights), weighted_moments(raw, weights)
    means = np.bincount(codes, weights * raw) / totals
    squares = np.bincount(codes, weights * (raw - means[codes]) ** 2)
    pooled = np.sqrt(squares.sum() / totals.sum()) or overall[1]
    own = (sizes >= FEWEST_FOR_OWN_SD) & (squares > 1e-12 * squares.sum())
    sds = np.where(own, np.sqrt(squares / totals), pooled)
    groups: dict[str, Sequence[float]] = {
        str(labels[i]): (float(means[i]), float(sds[i])) for i in np.flatnonzero(sizes >= FEWEST_FOR_OWN_MEAN)
    }
    if len(labels) == 1:
        return Normalisation("one mean and SD", overall, groups, note="not adjusted for ancestry")
    return Normalisation("within ancestry", overall, groups, note="" if own.all() else "small groups share one SD")


def _solve(information: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(information, gradient, rcond=1e-12)[0]  # PCs may be constant or collinear


def _maximum_likelihood(
    raw: np.ndarray, design: np.ndarray, weights: np.ndarray, mean: np.ndarray, log_variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Take a Newton step for the log variance, then weighted least squares for the mean, until they settle."""
    precision = np.exp(-(log_variance @ design))
    for _ in range(_MOST_STEPS):
        squares = (raw - mean @ design) ** 2 * precision * weights
        step = _solve((design * squares) @ design.T, design @ (squares - weights))
        change = np.abs(step @ design).max()
        log_variance = log_variance + step / max(change, 1)
        precision = np.exp(-(log_variance @ design))
        weighted = design * (precision * weights)
        mean = _solve(weighted @ design.T, weighted @ raw)
        if change < 1e-5:
            return (mean, log_variance) if precision.max() < _WIDEST_SD_RATIO**2 * precision.min() else None
    return None
