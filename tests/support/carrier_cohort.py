"""A cohort whose hazards are known: each SD of the score doubles the hazard, and a variant multiplies it by 2.5."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from analysis.evaluation import rare_variants
from analysis.evaluation.incidence import follow_up

HAZARD, DEATH = 0.004, 0.01  # a year, from age 40


def cohort(seed, n=60_000, effect=2.5, incidence="aalen_johansen", **changes):
    rng = np.random.default_rng(seed)
    z, carrier = rng.normal(size=n), rng.random(n) < 0.02
    onset = 40 + rng.exponential(size=n) / (HAZARD * 2**z * effect**carrier)
    death, entry = 40 + rng.exponential(1 / DEATH, n), rng.uniform(30, 60, n)
    last_seen = np.minimum(death, entry + rng.uniform(10, 30, n))
    ill = onset <= last_seen
    people = pd.DataFrame(
        {
            "y": ill.astype(float),
            "onset_age": np.where(ill, onset, np.nan),
            "entry_age": entry,
            "exit_age": last_seen,
            "died": (death == last_seen).astype(float),
            "age": entry,
            "ancestry": "EUR",
            "carrier": carrier.astype(float),
            "percentile": np.where(rng.random(n) < 0.5, 100 * ndtr(z), np.nan),
        }
    )
    people, keys = people[death > entry].assign(**changes), {"trait": "chd", "cohort": "biobank", "group": "all"}
    return rare_variants.CarrierCohort(keys, people, follow_up(people, incidence=incidence, start_age=40))


def true_risk(top=100, effect=1.0):
    """By 70, of the top percent of scores."""
    hazard = HAZARD * effect * 2 ** ndtri(1 - top / 100 * (np.arange(2000) + 0.5) / 2000)
    return np.mean(hazard / (hazard + DEATH) * -np.expm1(-30 * (hazard + DEATH)))


TRUE_TOP = min(np.arange(1, 100, 0.25), key=lambda top: abs(true_risk(top) - true_risk(effect=2.5)))


def match(cohort):
    by_top = {percent: cohort.follow_up.risk(cohort.top(percent), 70) for percent in range(1, 101)}
    return rare_variants.match_risk(cohort, cohort.follow_up.risk(cohort.carriers, 70), by_top, age=70, min_cases=5)
