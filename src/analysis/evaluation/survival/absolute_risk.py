"""A person's risk of a diagnosis within some years, given that they may die first, and its calibration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from analysis.evaluation.sample import EVERYONE, SAMPLING_WEIGHT, UNASSIGNED, Sample, pc_columns
from analysis.evaluation.sampling import z_at
from analysis.evaluation.survival.follow_up import DIAGNOSED, DIED, at_risk
from analysis.stats import Estimate
from analysis.stats.design import Design
from analysis.stats.hazard import age_basis, competing_risk, fit_hazard, yearly_hazards
from analysis.stats.results import Z_95
from analysis.stats.weighted import shown_spread

RISK_COLUMNS = ["horizon", "horizon_risk", "horizon_risk_low", "horizon_risk_high", "horizon_note"]
_SCORE, _SEX, _LABEL = "score", "sex", "ancestry: "
_EVENTS_PER_TERM = 10
_EVENTS_PER_KNOT, _MOST_KNOTS = 100, 6
_FEWEST_AT_ENDS = 10  # people followed at the youngest and at the oldest age for which a risk is given
_WEAK_PRIOR_SD = 2.0  # of a log hazard ratio, over a term's whole range

type _Fit = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Hazard:
    """The hazard of one cause has a spline in age at the `knots`, and `terms` that are centred and scaled."""

    knots: list[float]
    terms: list[str]
    centres: list[float]
    scales: list[float]

    @property
    def size(self) -> int:
        return age_basis(self.knots).shape[1] + len(self.terms)

    def design(self, people: pd.DataFrame, z: np.ndarray) -> np.ndarray:
        return (_features(people, z, self.terms) - self.centres) / self.scales


@dataclass(frozen=True)
class HorizonModel:
    """This holds the hazards of the disease and, if anyone died, of death, with all their coefficients end to end."""

    score: str
    horizon: float
    ages: list[float]  # the youngest and the oldest at which people were followed
    sex: float | None  # the one sex that the people had, if they had only one
    hazards: list[Hazard]
    coefficients: list[float]
    covariance: list[list[float]]
    n: int
    cases: int

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> HorizonModel:
        built: dict[str, Any] = {"hazards": [Hazard(**each) for each in stored["hazards"]]}
        return cls(**stored | built)

    @property
    def basis(self) -> str:
        return (
            "death competes" if len(self.hazards) > 1 else "no death is recorded, so it is the risk of those who live"
        )

    def predict(self, people: pd.DataFrame, z: np.ndarray, *, interval: bool = True) -> pd.DataFrame:
        """Return the `RISK_COLUMNS` for people who are free of the disease at their `entry_age`, or else their `age`.

        No row depends on another. Someone who lacks a predictor, or whose next years lie outside the ages that were
        followed, gets a note instead of a risk.
        """
        entry, age, sex = people.reindex(columns=["entry_age", "age", _SEX]).to_numpy(float, na_value=np.nan).T
        age, designs = np.where(np.isnan(entry), age, entry), [each.design(people, z) for each in self.hazards]
        reasons = {"age is missing": np.isnan(age)}
        for hazard, x in zip(self.hazards, designs, strict=True):
            reasons |= {f"{term} is missing": np.isnan(x[:, k]) for k, term in enumerate(hazard.terms)}
        reasons["the model is for one sex only"] = np.full(len(age), self.sex is not None) & (sex != self.sex)
        reasons["nobody was followed at some of the ages to come"] = (age < self.ages[0]) | (
            age + self.horizon > self.ages[1]
        )
        note = np.select(list(reasons.values()), list(reasons), "")
        rows, risks = note == "", np.full((3, len(age)), np.nan)

        def log_hazard(coefficients: np.ndarray) -> np.ndarray:
            """Return the risk as log(-log(1 - risk)), on which scale its error is nearly normal."""
            parts = zip(self.hazards, designs, np.split(coefficients, [self.hazards[0].size]), strict=False)
            own, *other = (yearly_hazards(age[rows], self.horizon, x[rows], h.knots, b) for h, x, b in parts)
            return np.log(-np.log1p(-competing_risk(own, sum(other, 0 * own)).clip(1e-300, 1 - 1e-12)))

        fitted = np.array(self.coefficients)
        centre = log_hazard(fitted)
        reach = np.full(len(centre), np.nan)
        if interval:
            slopes = np.column_stack([log_hazard(fitted + step) - centre for step in 1e-6 * np.eye(len(fitted))]) / 1e-6
            reach = Z_95 * np.sqrt(np.einsum("pi,ij,pj->p", slopes, self.covariance, slopes))
        risks[:, rows] = -np.expm1(-np.exp(np.minimum([centre, centre - reach, centre + reach], 50)))
        return pd.DataFrame(dict(zip(RISK_COLUMNS, [self.horizon, *risks, note], strict=True)), people.index)


def fit_horizon_model(training: Sample, horizon: float, *, pcs: int, min_cases: int) -> HorizonModel | None:
    """Fit the hazards of the disease and of death to a sample with one score; None if too few were diagnosed.

    The disease's hazard takes age and the score, and then sex and ancestry as far as it has ten diagnoses for each
    term. Ancestry's effects are shrunk, so that a small group does not get the risk of its few cases. Death's hazard
    takes age, sex and the score, on the same condition.
    """
    training = training.beyond_covariates()
    candidates = training.people.assign(**{_SCORE: training.z.iloc[:, 0], SAMPLING_WEIGHT: training.weights})
    people = at_risk(candidates).people
    people = people[(people[SAMPLING_WEIGHT] > 0) & people[[_SCORE, *pc_columns(people, pcs)]].notna().all(axis=1)]
    sexes = people.reindex(columns=[_SEX])[_SEX]
    sex = [_SEX] if sexes.nunique() > 1 and 2 * sexes.count() > len(sexes) else []
    people = people.dropna(subset=sex)
    diagnosed = people[people["status"] == DIAGNOSED]
    if len(diagnosed) < max(min_cases, _FEWEST_AT_ENDS) or people[_SCORE].nunique() < 2:
        return None
    sizes = diagnosed["ancestry"].value_counts().iloc[1:]
    ancestry = pc_columns(people, pcs) or [f"{_LABEL}{label}" for label in sizes.index[sizes >= _EVENTS_PER_TERM]]
    entry, exits, weights, z = people[["entry", "exit", SAMPLING_WEIGHT, _SCORE]].to_numpy(float).T
    hazards, fits = [], []
    for status, wanted, fewest in ((DIAGNOSED, [_SCORE, *sex, *ancestry], 2), (DIED, [*sex, _SCORE], 0)):
        if events := (event := (people["status"] == status).to_numpy(float)).sum():
            room = max(int(events // _EVENTS_PER_TERM), fewest)
            count = min(1 + int(events // _EVENTS_PER_KNOT), _MOST_KNOTS) if room else 0
            knots = np.unique(np.quantile(exits[event == 1], np.arange(count) / max(count, 1)).round()).tolist()
            wanted = wanted[: max(room - 1, 0)]
            x = _features(people, z, wanted)
            kept = Design.of(x).kept[1:]
            terms = [term for term, used in zip(wanted, kept, strict=True) if used]
            hazards.append(Hazard(knots, terms, x[:, kept].mean(axis=0).tolist(), x[:, kept].std(axis=0).tolist()))
            design = hazards[-1].design(people, z)
            fit = partial(fit_hazard, entry, exits, event, design, weights / weights[event == 1].mean(), knots)
            fits.append(_with_ancestry_shrunk(fit, np.isin(terms, ancestry), np.ptp(design, axis=0)))
    coefficients, influence = (np.hstack([fit[part] for fit in fits]) for part in (0, 1))
    covariance = influence.T @ influence + block_diag(*(fit[2] for fit in fits))
    ages = [np.floor(np.sort(entry)[_FEWEST_AT_ENDS - 1]), np.ceil(np.sort(exits)[-_FEWEST_AT_ENDS])]
    only = float(sexes.dropna().iloc[0]) if sexes.nunique() == 1 else None
    numbers = coefficients.tolist(), covariance.tolist(), len(people), len(diagnosed)
    return HorizonModel(training.z.columns[0], horizon, [float(age) for age in ages], only, hazards, *numbers)


def _with_ancestry_shrunk(fit: Callable[..., _Fit], ancestry: np.ndarray, spans: np.ndarray) -> _Fit:
    """Fit with a weak prior on the terms of ancestry, and again with one as narrow as their effects turn out to be."""
    coefficients, influence, from_prior = first = fit(ancestry * (spans / _WEAK_PRIOR_SD) ** 2)
    if not ancestry.any():
        return first
    terms = np.flatnonzero(ancestry) - len(ancestry)
    spread = shown_spread(coefficients, influence.T @ influence + from_prior, terms, spans[ancestry])
    return fit(ancestry * (spans / spread) ** 2)


def risk_table(
    model: HorizonModel, training: Sample, percentiles: Sequence[float], ages: Sequence[float]
) -> pd.DataFrame:
    """Return the risk by sex, age and percentile of the score, for someone of the people's mean ancestry."""
    terms = {term for hazard in model.hazards for term in hazard.terms}
    sexes = {"female": 0.0, "male": 1.0} if _SEX in terms else {"any": model.sex}
    grid = pd.MultiIndex.from_product([sexes, ages, percentiles], names=[_SEX, "age", "percentile"]).to_frame(
        index=False
    )
    z = z_at(grid["percentile"], training.z.iloc[:, 0].to_numpy(), training.weights)
    means = {term: centre for each in model.hazards for term, centre in zip(each.terms, each.centres, strict=True)}
    people = grid[["age"]].assign(**means | {_SEX: grid[_SEX].map(sexes).astype(float)})
    risks = model.predict(people, z).set_axis(["horizon", "estimate", "ci_low", "ci_high", "note"], axis=1)
    table = grid.join(risks).assign(n=model.n, cases=model.cases, note=model.basis)
    return table.dropna(subset="estimate")


def calibration(model: HorizonModel, held_out: Sample, *, bins: int, min_cases: int) -> pd.DataFrame:
    """Set the observed risk beside the predicted: in each ancestry, and among everyone in `bins` of predicted risk.

    `estimate` is the observed risk, which allows for censoring, and `ratio` is that over the prediction.
    """
    candidates = held_out.people.assign(**{_SCORE: held_out.z[model.score], SAMPLING_WEIGHT: held_out.weights})
    predicted = model.predict(candidates, candidates[_SCORE].to_numpy(), interval=False)["horizon_risk"]
    followed = at_risk(candidates.assign(predicted=predicted)[predicted.notna() & (candidates[SAMPLING_WEIGHT] > 0)])
    people = followed.people
    weights, predicted = people[[SAMPLING_WEIGHT, "predicted"]].to_numpy(float).T
    known, rows = followed.at_horizon(model.horizon, weights), []
    for keys, inside in _parts(people["ancestry"], predicted, bins) if len(people) else ():
        cases, expected = int(known.y[inside].sum()), np.average(predicted[inside], weights=weights[inside])
        too_few = keys["risk"] == EVERYONE and cases < min_cases
        seen = Estimate.not_estimable("too few diagnoses") if too_few else known.risk(inside)
        rows.append(keys | {"n": inside.sum(), "cases": cases, "predicted": expected} | seen.row())
    table = pd.DataFrame(
        rows, columns=["group", "risk", "n", "cases", "predicted", "estimate", "ci_low", "ci_high", "note"]
    )
    return table.drop(columns="note").assign(**observed_over_predicted(table), note=table["note"])


def observed_over_predicted(table: pd.DataFrame) -> dict[str, pd.Series]:
    names = {"ratio": "estimate", "ratio_low": "ci_low", "ratio_high": "ci_high"}
    return {name: table[observed] / table["predicted"] for name, observed in names.items()}


def _parts(labels: pd.Series, predicted: np.ndarray, bins: int) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    yield {"group": EVERYONE, "risk": EVERYONE}, np.ones(len(labels), bool)
    for label in sorted(set(labels) - {UNASSIGNED}) if labels.nunique() > 1 else ():
        yield {"group": label, "risk": EVERYONE}, (labels == label).to_numpy(bool)
    part = np.searchsorted(np.quantile(predicted, np.arange(1, bins) / bins), predicted)
    for k in np.unique(part):
        yield {"group": EVERYONE, "risk": f"{k + 1} of {bins}"}, part == k


def _features(people: pd.DataFrame, z: np.ndarray, terms: Sequence[str]) -> np.ndarray:
    table = people.reindex(columns=list(terms)).assign(**{_SCORE: z})
    for term in terms:
        if term.startswith(_LABEL) and term not in people and "ancestry" in people:
            table[term] = (people["ancestry"] == term.removeprefix(_LABEL)).astype(float)
    return table[list(terms)].to_numpy(float, na_value=np.nan)
