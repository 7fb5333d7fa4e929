"""The tuning people, who are the only people that a method ever sees."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.qc import alt_frequencies
from analysis.genetics.scoring.sums import weighted_sums
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.stats.discrimination import area_under_curve
from analysis.stats.r2 import incremental_r2_columns
from analysis.stats.regression import residualise

FEWEST_PEOPLE, FEWEST_CASES = 30, 10


class TooFewToTune(InputError):
    """Too few people have the outcome for a choice among models to mean anything."""


@dataclass(frozen=True)
class Tuning:
    genotypes: Genotypes
    people: np.ndarray  # their rows in the genotypes, ascending
    y: np.ndarray  # 0/1 if `binary`; for a trait made by thresholding a measurement, the measurement
    binary: bool
    covariates: np.ndarray  # people x PCs or ancestry indicators, without an intercept; may have no column
    frequencies: np.ndarray  # ALT frequency of every variant of the genotypes, which fills missing calls
    ancestry: np.ndarray | None = None  # each person's label as text, which is empty where there is none

    def where(self, chosen: np.ndarray) -> Tuning:
        """Return the people at these positions, or in this mask."""
        labels = None if self.ancestry is None else self.ancestry[chosen]
        return replace(
            self, people=self.people[chosen], y=self.y[chosen], covariates=self.covariates[chosen], ancestry=labels
        )

    def groups(self, fewest: int) -> dict[str, np.ndarray]:
        """Return the mask of each ancestry with an effective size of at least `fewest`, unless it is everyone."""
        labels = np.array([], str) if self.ancestry is None else self.ancestry
        masks = {str(label): labels == label for label in np.unique(labels) if label}
        sizes = {label: mask.sum() * (4 * self.y[mask].var() if self.binary else 1) for label, mask in masks.items()}
        return {label: mask for label, mask in masks.items() if sizes[label] >= fewest and not mask.all()}

    @property
    def metric(self) -> str:
        return "auc" if self.binary else "r2"

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """Return what ancestry does not explain of each column."""
        return residualise(values, self.covariates)

    def scores(self, variants: np.ndarray, weights: np.ndarray, tasks: Tasks = SERIAL) -> np.ndarray:
        """Return people x models, from variants x models of weights per allele."""
        return weighted_sums(self.genotypes, variants, weights, self.frequencies[variants], self.people, tasks)

    def accuracy(self, scores: np.ndarray) -> np.ndarray:
        """Return each column's ancestry-adjusted AUC or incremental R², or NaN where ancestry leaves nothing of it.

        R² takes the sign of the association, so that a score that points the wrong way cannot win.
        """
        accuracy = incremental_r2_columns(self.y, scores, self.covariates, signed=True)
        accuracy[accuracy == 0] = np.nan
        if self.binary:
            for columns in np.array_split(np.flatnonzero(np.isfinite(accuracy)), len(accuracy) // 64 + 1):
                accuracy[columns] = [area_under_curve(self.y, each) for each in self.adjusted(scores[:, columns]).T]
        return accuracy


def tuning_outcome(outcomes: pd.DataFrame, *, binary: bool, cases_below: bool = False) -> pd.Series:
    """Return `y`, or the `measurement` behind a disease, which is turned to rise with it as the weights do."""
    if binary and outcomes["measurement"].notna().any():
        return outcomes["measurement"] * (-1 if cases_below else 1)
    return outcomes["y"]


def tuning_people(
    genotypes: Genotypes,
    outcome: pd.Series,
    covariates: pd.DataFrame | None = None,
    frequencies: np.ndarray | None = None,
    tasks: Tasks = SERIAL,
    ancestry: pd.Series | None = None,
) -> Tuning:
    """Gather the genotyped people who have the `outcome` and every covariate, both of which are indexed by ID.

    An outcome of 0 and 1 is a disease. By default, `frequencies` are those among these people. `ancestry` has
    labels by ID, and may lack some.
    """
    table = pd.concat([pd.DataFrame({"": outcome}), covariates], axis=1) if outcome.index.is_unique else None
    if table is None or not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        raise InputError("`outcome` and `covariates` must hold numbers, with one row for each ID in their index.")
    values = table.set_axis(table.index.astype(str)).reindex(genotypes.people["id"]).to_numpy(float, na_value=np.nan)
    people = np.flatnonzero(np.isfinite(values).all(axis=1))
    y, covariate_values = values[people, 0], values[people, 1:]
    binary = bool(np.isin(y, (0, 1)).all())
    if len(y) < (fewest := FEWEST_PEOPLE + covariate_values.shape[1]):
        raise TooFewToTune(
            f"Tuning needs {fewest} people, and {len(y)} of the genotyped people have the outcome and every "
            "covariate. Check that both are indexed by the genotypes' IDs."
        )
    if min(y.sum(), (1 - y).sum()) < FEWEST_CASES if binary else not np.ptp(y):
        raise TooFewToTune(f"Tuning needs an outcome that varies, with {FEWEST_CASES} cases and as many controls.")
    if frequencies is None:
        frequencies = alt_frequencies(genotypes, np.arange(genotypes.n_variants), people, tasks)
    labels = None
    if ancestry is not None:
        by_id = ancestry.set_axis(ancestry.index.astype(str)).astype("str")
        labels = np.array(by_id.reindex(genotypes.people["id"].iloc[people]).fillna("").tolist(), str)
    return Tuning(genotypes, people, y, binary, covariate_values, np.nan_to_num(frequencies), labels)


def mixing_weights(tuning: Tuning, scores: np.ndarray, *, non_negative: bool = False) -> np.ndarray:
    """Regress the outcome on a few scores, given ancestry. For a disease this gives the discriminant's direction."""
    from scipy.optimize import nnls

    adjusted, y = tuning.adjusted(scores.astype(float)), tuning.adjusted(tuning.y.astype(float))
    return nnls(adjusted, y)[0] if non_negative else np.linalg.lstsq(adjusted, y)[0]
