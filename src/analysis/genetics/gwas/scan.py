"""The tests of each variant in one group of people, with every trait in one pass over the genotypes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from analysis.formats.genotypes.source import Genotypes
from analysis.formats.p_values import neg_log10_p
from analysis.genetics.centred import Centred, blocks_of
from analysis.genetics.gwas.linear import Effects, LinearModel, covariate_basis, residuals_on
from analysis.genetics.gwas.logistic import LogisticModel, fit_covariates
from analysis.genetics.gwas.ridge import leave_one_chromosome_out
from analysis.genetics.pruning import spread_evenly
from analysis.runtime.tasks import SERIAL, Tasks

STATISTICS = ("beta", "se", "neg_log10_p", "eaf", "n")
_VARIANTS_PER_TASK = 8192


@dataclass(frozen=True)
class GwasGroup:
    """People who are analysed together. `traits` has a row for each of `rows`, with NaN where a trait is unknown."""

    genotypes: Genotypes
    variants: pd.DataFrame  # variant, chrom, pos, rsid, ref, alt
    rows: np.ndarray  # in the genotypes
    covariates: np.ndarray  # people x covariates, without an intercept
    traits: pd.DataFrame
    binary: Collection[str]
    relatives: pd.DataFrame | None = None  # first, second (positions in `rows`), kinship
    calibrate: bool = False  # whether a disease's variances are scaled by the dispersion of its residuals

    @property
    def is_binary(self) -> list[bool]:
        return [trait in self.binary for trait in self.traits]


def by_chromosome(variants: pd.DataFrame) -> dict[str, np.ndarray]:
    return {str(chrom): index.to_numpy() for chrom, index in variants.groupby("chrom", sort=False)["variant"]}


def whole_genome_predictions(
    group: GwasGroup, *, max_variants: int, rng: np.random.Generator, tasks: Tasks = SERIAL
) -> dict[str, np.ndarray]:
    """Predict each person's traits from all the chromosomes but each one. With one chromosome there is nothing."""
    chosen = by_chromosome(group.variants.iloc[spread_evenly(len(group.variants), max_variants)])
    if len(chosen) < 2:
        return {}
    traits = group.traits.to_numpy(float)
    return leave_one_chromosome_out(
        group.genotypes, chosen, group.rows, group.covariates, traits, group.is_binary, rng, tasks
    )


def associate(
    group: GwasGroup, predictions: dict[str, np.ndarray], *, firth_below: float | None, tasks: Tasks = SERIAL
) -> dict[str, pd.DataFrame]:
    """Return summary statistics by trait, per ALT allele, for the variants that can be tested.

    A disease gets the score test, with Firth's correction where p < `firth_below`; with None, a full logistic fit.
    `n` is the size of a study of unrelated people, without covariates or predictions (and with as many cases as
    controls), that would give the same standard errors.
    """
    parts = by_chromosome(group.variants) if predictions else {"": group.variants["variant"].to_numpy()}
    pieces = [
        (piece, predictions.get(chrom))
        for chrom, part in parts.items()
        for piece in blocks_of(part, _VARIANTS_PER_TASK)
    ]
    firth_above = None if firth_below is None else -special.ndtri(firth_below / 2)
    scan = partial(_scan, replace(group, variants=pd.DataFrame(), binary=sorted(group.binary)), firth_above)
    results = tasks.map(scan, pieces, "Testing variants", cached=True)
    sites = group.variants.set_index("variant").loc[np.concatenate([piece for piece, _ in pieces])]
    sites = sites[["chrom", "pos", "rsid", "alt", "ref"]].reset_index(drop=True)
    sites = sites.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    tables = {}
    for t, trait in enumerate(group.traits):
        table = sites.assign(**dict(zip(STATISTICS, np.hstack([result[t] for result in results]), strict=True)))
        tables[trait] = table[(table["se"] > 0) & np.isfinite(table["neg_log10_p"])].reset_index(drop=True)
    return tables


@dataclass(frozen=True)
class _Fitted:
    """A model for some traits, with each one's effective size per person and the factor for its variances."""

    model: LinearModel | LogisticModel
    traits: list[int]
    worth: np.ndarray
    inflation: np.ndarray

    def statistics(self, k: int, effects: Effects) -> np.ndarray:
        spread = np.sqrt(self.inflation[k])
        n = effects.called * self.worth[k] / self.inflation[k]
        return np.array([effects.beta, effects.se * spread, neg_log10_p(effects.z / spread), effects.eaf, n])


def _scan(group: GwasGroup, firth_above: float | None, piece: tuple[np.ndarray, np.ndarray | None]) -> np.ndarray:
    """Return an array of traits x STATISTICS x variants."""
    variants, offsets = piece
    fitted = _fit_without_variants(group, np.zeros(group.traits.shape) if offsets is None else offsets, firth_above)
    result = np.full((group.traits.shape[1], len(STATISTICS), len(variants)), np.nan)
    if not fitted:
        return result
    columns = np.hstack([each.model.columns for each in fitted])
    edges = np.cumsum([each.model.columns.shape[1] for each in fitted])[:-1]
    weights = [each.model.weights for each in fitted if each.model.weights is not None]
    stacked = np.column_stack(weights) if weights else None
    for places in blocks_of(np.arange(len(variants))):
        block = Centred.read(group.genotypes, variants[places], group.rows)
        products, squares = block.products(columns, stacked)
        weighted = iter(squares.T.copy())
        for each, own in zip(fitted, np.split(products, edges, axis=1), strict=True):
            tested = each.model.test(block, own, block.sum_squares if each.model.weights is None else next(weighted))
            for k, effects in enumerate(tested):
                result[each.traits[k], :, places[0] : places[-1] + 1] = each.statistics(k, effects)
    return result


def _fit_without_variants(group: GwasGroup, offsets: np.ndarray, firth_above: float | None) -> list[_Fitted]:
    values, binary, fitted = group.traits.to_numpy(float), group.is_binary, []
    same_people: dict[bytes, list[int]] = {}
    for t, y in enumerate(values.T):
        same_people.setdefault(np.isnan(y).tobytes(), []).append(t)
    for traits in same_people.values():
        known = ~np.isnan(values[:, traits[0]])
        basis = covariate_basis(group.covariates, known)
        if measured := [t for t in traits if not binary[t]]:
            linear = LinearModel(basis, values[:, measured] - offsets[:, measured])
            before = np.square(residuals_on(basis, values[:, measured])).sum(axis=0)
            worth = before / np.square(linear.residuals).sum(axis=0)
            fitted.append(_Fitted(linear, measured, worth, _inflation(linear.residuals, group.relatives)))
        for t in traits:
            if binary[t] and (null := fit_covariates(basis[known], values[known, t], offsets[known, t])):
                logistic = LogisticModel(basis, values[:, t], offsets[:, t], null, firth_above)
                worth = np.array([4 * logistic.weights.sum(dtype=float) / known.sum()])
                inflation = _inflation(logistic.residuals, group.relatives) * (
                    logistic.dispersion if group.calibrate else 1
                )
                fitted.append(_Fitted(logistic, [t], worth, inflation))
    return fitted


def _inflation(residuals: np.ndarray, relatives: pd.DataFrame | None) -> np.ndarray:
    """Return the variance of g'r for a null variant, over what it would be without relatives.

    Two people's genotypes have a correlation of twice their kinship, so this is r'(2K)r / r'r.
    """
    if relatives is None:
        return np.ones(residuals.shape[1])
    alike = residuals[relatives["first"].to_numpy()] * residuals[relatives["second"].to_numpy()]
    return np.maximum(1 + 4 * relatives["kinship"].to_numpy() @ alike / np.square(residuals).sum(axis=0), 0.5)
