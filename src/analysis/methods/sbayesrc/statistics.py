"""SBayesRC's preparation of a GWAS: its own quality rules, then a statistic for every variant of the LD reference."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.genetics.ld.low_rank import KEPT_VARIANCE, leading_rank
from analysis.genetics.ld.store import LdStore
from analysis.methods.base import Gwas, runs
from analysis.runtime.tasks import SERIAL, Tasks

_MAX_FREQUENCY_GAP = 0.2
_MAX_N_DEVIATIONS = 3
_MAX_SD_ERROR = 0.5
_IMPUTATION_RIDGE = 0.1


def leading_eigen(ld: LdStore, block: int, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the fewest eigenvalues that hold this share of the block's variance, and their vectors as rows."""
    values, vectors = ld.eigen(block)
    rank = leading_rank(values, cutoff * vectors.shape[1])
    return values[:rank], vectors[:rank]


def eigen_blocks(gwas: Gwas, cutoff: float) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield each block's part of the table, and its leading eigenvalues and vectors."""
    blocks = gwas.table["block"].to_numpy()
    for part in runs(blocks):
        yield part, *leading_eigen(gwas.ld, int(blocks[part.start]), cutoff)


def passing_qc(gwas: Gwas) -> Gwas:
    """Drop variants whose frequency, sample size or implied trait variance stands out."""
    gwas = gwas.where(~((gwas.table["eaf"] - gwas.table["alt_freq"]).abs() > _MAX_FREQUENCY_GAP))
    if gwas.table.empty:
        return gwas
    gwas = gwas.where(np.abs(gwas.n - gwas.n.mean()) <= _MAX_N_DEVIATIONS * gwas.n.std() + 0.5)
    variances = _implied_trait_variances(gwas)
    return gwas.where(np.abs(np.sqrt(variances / np.median(variances)) - 1) < _MAX_SD_ERROR)


def imputed(gwas: Gwas, tasks: Tasks = SERIAL) -> Gwas:
    """Add the other reference variants of the blocks that have any statistic, marked by the column `imputed`.

    A missing z is its ridge prediction from the observed ones, and is not rescaled, so a poorly tagged one is near 0.
    """
    reference = gwas.ld.variants[["variant", "chrom", "pos", "block", "alt_freq"]].rename_axis("row").reset_index()
    table = reference[reference["block"].isin(gwas.table["block"])].merge(
        gwas.table[["row", "beta", "se", "n"]], on="row", how="left"
    )
    z, blocks = np.array(table["beta"] / table["se"], float), table["block"].to_numpy()
    missing = np.isnan(z)

    def fill(part: slice) -> None:
        _impute_block(z[part], *leading_eigen(gwas.ld, int(blocks[part.start]), KEPT_VARIANCE))

    tasks.local().map(fill, [part for part in runs(blocks) if missing[part].any()], "Imputing statistics")
    variance = heterozygosity(table["alt_freq"])
    se = np.sqrt(np.median(_implied_trait_variances(gwas)) / (variance * (gwas.median_n + z**2)))
    return replace(
        gwas,
        table=table.fillna({"beta": pd.Series(z * se), "se": pd.Series(se), "n": gwas.median_n}).assign(
            imputed=missing
        ),
    )


def _impute_block(z: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> None:
    """Solve R_uo (R_oo + ridge)^-1 z_o among the components of R = Q'Q, which are fewer than the variants."""
    missing = np.isnan(z)
    root = np.sqrt(values)[:, None] * vectors
    unknown = root[:, missing]
    if 2 * missing.sum() < len(z):  # Q Q' is the eigenvalues, so the smaller side will do
        gram = np.diag(values) - unknown @ unknown.T
    else:
        observed = root[:, ~missing]
        gram = observed @ observed.T
    gram = gram + _IMPUTATION_RIDGE * np.eye(len(values))
    z[missing] = np.linalg.solve(gram, root @ np.where(missing, 0, z).astype(np.float32)).astype(np.float32) @ unknown


def heterozygosity(frequency: pd.Series) -> np.ndarray:
    return np.array(2 * frequency * (1 - frequency), float)


def _implied_trait_variances(gwas: Gwas) -> np.ndarray:
    return heterozygosity(gwas.table["eaf"].fillna(gwas.table["alt_freq"])) * gwas.scale**2
