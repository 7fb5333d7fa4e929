"""This package holds statistics for judging polygenic scores: arrays in, estimates with 95% intervals out.

Incomplete rows are left out. Data that cannot support an estimate give NaN, with the reason in `note`; arguments that
make no sense raise `ValueError`.
"""

from analysis.stats.agreement import icc, light_kappa
from analysis.stats.clustering import cluster_correlations
from analysis.stats.cross_validation import CrossValidation, Resamples, assign_folds
from analysis.stats.discrimination import (
    adjusted_auc,
    area_under_curve,
    auc,
    bootstrap_auc,
    delong_test,
    delong_test_unpaired,
)
from analysis.stats.equivalence import Contrasts, bayesian_anova
from analysis.stats.incidence import aalen_johansen, kaplan_meier, proportion_diagnosed
from analysis.stats.odds import diagnostic_odds_ratio, odds_ratio_per_sd, odds_ratio_top
from analysis.stats.predicted_risk import Calibration, brier, calibration, scaled_brier
from analysis.stats.r2 import (
    incremental_r2,
    incremental_r2_columns,
    liability_factor,
    liability_r2,
    nagelkerke_r2,
    on_liability_scale,
    r2_difference,
)
from analysis.stats.ranks import rank_inverse_normal
from analysis.stats.regression import Fit, fit_linear, fit_logistic, residualise
from analysis.stats.results import Estimate, Test
from analysis.stats.significance import cohens_d, fdr, power_from_auc, proportion, sign_test, signed_rank_test

__all__ = [
    "Calibration",
    "Contrasts",
    "CrossValidation",
    "Estimate",
    "Fit",
    "Resamples",
    "Test",
    "aalen_johansen",
    "adjusted_auc",
    "area_under_curve",
    "assign_folds",
    "auc",
    "bayesian_anova",
    "bootstrap_auc",
    "brier",
    "calibration",
    "cluster_correlations",
    "cohens_d",
    "delong_test",
    "delong_test_unpaired",
    "diagnostic_odds_ratio",
    "fdr",
    "fit_linear",
    "fit_logistic",
    "icc",
    "incremental_r2",
    "incremental_r2_columns",
    "kaplan_meier",
    "liability_factor",
    "liability_r2",
    "light_kappa",
    "nagelkerke_r2",
    "odds_ratio_per_sd",
    "odds_ratio_top",
    "on_liability_scale",
    "power_from_auc",
    "proportion",
    "proportion_diagnosed",
    "r2_difference",
    "rank_inverse_normal",
    "residualise",
    "scaled_brier",
    "sign_test",
    "signed_rank_test",
]
