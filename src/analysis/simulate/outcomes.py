"""Ages, follow-up, measurements and diseases, given genetic values."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr

from analysis.runtime.seeds import stream
from analysis.simulate.files import SMOKING
from analysis.simulate.settings import ANCESTRIES, SimulatedCohort, SimulatedTrait, Simulation

_SMOKERS = 0.2
_PIVOT_AGE = 60
_DEATHS_AT_PIVOT, _DEATH_SLOPE = 0.008, 0.09  # Gompertz: the yearly hazard, and the rise of its log per year
_CLINICAL_YEARS = 10


def draw_lives(cohort: SimulatedCohort, rng: np.random.Generator) -> pd.DataFrame:
    """Draw age at entry, sex, smoking, and follow-up until death or censoring."""
    n = cohort.people
    age = rng.uniform(*cohort.age, n).round(2)
    hazard = _DEATHS_AT_PIVOT * np.exp(_DEATH_SLOPE * (age - _PIVOT_AGE))
    years_left = np.log1p(rng.exponential(size=n) * _DEATH_SLOPE / hazard) / _DEATH_SLOPE
    followed = rng.uniform(*cohort.follow_up, n)
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["female", "male"], n),
            "entry_age": age,
            "exit_age": (age + np.minimum(years_left, followed) + 0.005).round(2),
            "died": (years_left < followed).astype(int),
            SMOKING: (rng.random(n) < _SMOKERS).astype(int),
        }
    )


def draw_sites_and_batches(cohort: SimulatedCohort, rng: np.random.Generator) -> pd.DataFrame:
    """Draw the columns `site` and `batch`, each only if there are several. A batch holds people of nearby sites."""
    site = rng.integers(cohort.sites, size=cohort.people)
    turn = (site + rng.normal(0, 0.5, cohort.people)).argsort().argsort()
    names = [f"site_{number}" for number in range(1, cohort.sites + 1)]
    table = pd.DataFrame(
        {"site": pd.Categorical.from_codes(site, pd.Index(names)), "batch": 1 + turn * cohort.batches // cohort.people}
    )
    return table.loc[:, [cohort.sites > 1, cohort.batches > 1]]


def _liability_by_age(age: np.ndarray, age_effect: float) -> np.ndarray:
    return age_effect * _PIVOT_AGE / 10 * np.log(age / _PIVOT_AGE)


def _threshold(at_exit: np.ndarray, prevalence: float) -> float:
    return brentq(lambda t: ndtr(at_exit - t).mean() - prevalence, at_exit.min() - 40, at_exit.max() + 40)


def onset_ages(
    expected: np.ndarray, noise: np.ndarray, exit_age: np.ndarray, prevalence: float, age_effect: float
) -> np.ndarray:
    """Return the age at which liability, rising with log age, passes the threshold, or NaN if after `exit_age`.

    Liability is `expected` (set by sex, ancestry, site and carrier status) plus `noise` (genes and environment, of
    variance 1). The threshold is the one at which `prevalence` of these people are expected to be cases.
    """
    slope = age_effect * _PIVOT_AGE / 10
    at_exit = expected + _liability_by_age(exit_age, age_effect)
    margin = at_exit + noise - _threshold(at_exit, prevalence)
    return np.where(margin > 0, exit_age * np.exp(-np.maximum(margin, 0) / slope), np.nan)


def draw_outcomes(
    simulation: Simulation,
    cohort: str,
    lives: pd.DataFrame,
    shares: np.ndarray,
    genetic: pd.DataFrame,
    carriers: dict[str, np.ndarray],
    seed: int,
) -> pd.DataFrame:
    """Draw each measurement, and each disease's status and TRAIT_onset. `genetic` has a column per trait.

    `shares` (people x ancestry) says how much of each group's environment a person has.
    """
    extra = simulation.cohorts[cohort].extra_noise
    environment = {SMOKING: (lives[SMOKING].to_numpy() - _SMOKERS) / np.sqrt(_SMOKERS * (1 - _SMOKERS))}
    sites = simulation.cohorts[cohort].sites
    by_site = (lives["site"].cat.codes.to_numpy() - (sites - 1) / 2) / np.arange(sites).std() if sites > 1 else 0
    columns = {}
    for name, trait in simulation.traits.items():
        if trait.threshold_of:
            continue
        own, added = stream(seed, "environment", cohort, name).normal(size=(2, len(lives)))
        environment[name] = np.sqrt(simulation.own_variances(name)[1]) * own
        environment[name] += sum(weight * environment[factor] for factor, weight in trait.risk_factors.items())
        noise = genetic[name].to_numpy() + environment[name] + np.sqrt(extra) * added
        expected = trait.male_effect * np.where(lives["sex"] == "male", 0.5, -0.5)
        expected += shares @ [trait.ancestry_effects.get(label, 0) for label in ANCESTRIES]
        expected += trait.site_effect * by_site
        if trait.rare_variants:
            expected += trait.rare_variants.effect * carriers[name]
        eligible = (lives["sex"] == trait.sex).to_numpy() if trait.sex else np.ones(len(lives), bool)
        if trait.kind == "quantitative":
            with_age = expected + noise + trait.age_effect * (lives["age"] - lives["age"].mean()) / 10
            columns[name] = (trait.mean + trait.sd * with_age).where(eligible)
        else:
            onset = _disease(trait, expected, noise / np.sqrt(1 + extra), lives["exit_age"].to_numpy(), eligible)
            columns |= {name: onset.notna().astype("Int8").where(eligible), f"{name}_onset": onset}
    return pd.DataFrame(columns)


def _disease(
    trait: SimulatedTrait, expected: np.ndarray, noise: np.ndarray, exit_age: np.ndarray, eligible: np.ndarray
) -> pd.Series:
    onset = np.full(len(noise), np.nan)
    if trait.prevalence and eligible.any():
        at_risk = expected[eligible], noise[eligible], exit_age[eligible]
        onset[eligible] = onset_ages(*at_risk, trait.prevalence, trait.age_effect)
    return pd.Series(onset).round(2)


def as_recorded(simulation: Simulation, cohort: str, people: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Add the clinical scores, and blank what the cohort has `missing`. A clinical score needs all its factors."""
    settings = simulation.cohorts[cohort]

    def with_blanks(table: pd.DataFrame) -> pd.DataFrame:
        blank = {
            name: stream(seed, "missing", cohort, name).random(len(table)) < share
            for name, share in settings.missing.items()
            if name in table
        }
        return table.assign(**{name: table[name].mask(rows) for name, rows in blank.items()})

    recorded = with_blanks(people.astype({SMOKING: "Int8"}))
    scores = {
        trait.clinical_score: _clinical_score(trait, recorded[people[name].notna()], settings.extra_noise)
        for name, trait in simulation.traits.items()
        if trait.clinical_score
    }
    return recorded.join(with_blanks(pd.DataFrame(scores, people.index)))


def _clinical_score(trait: SimulatedTrait, people: pd.DataFrame, extra_noise: float) -> pd.Series:
    """Return the chance of an onset within ten years of entry, given age, sex and the risk factors as measured."""
    factors = people[list(trait.risk_factors)].astype(float)
    weights = pd.Series(trait.risk_factors, dtype=float) / np.sqrt(1 + extra_noise)
    known = ((factors - factors.mean()) / factors.std()) @ weights + trait.male_effect * (people["sex"] == "male")
    unknown_sd = np.sqrt(1 - weights @ weights)
    at_exit, now, later = (
        (known + _liability_by_age(age.to_numpy(), trait.age_effect)) / unknown_sd
        for age in (people["exit_age"], people["age"], people["age"] + _CLINICAL_YEARS)
    )
    if trait.prevalence is None or known.isna().all():
        return known
    threshold = _threshold(at_exit.dropna().to_numpy(), trait.prevalence)
    return -np.expm1(log_ndtr(threshold - later) - log_ndtr(threshold - now))
