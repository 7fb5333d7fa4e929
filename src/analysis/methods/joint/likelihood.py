"""What each ancestry's GWAS says about the joint effects, allowing for an LD reference that is only a sample.

In a block, z = R u + e, where u holds the joint effects on the scale of z and e has covariance R + D. The diagonal D is
noise that LD does not share: the reference's sampling error, which grows with the signal, and the people that a variant
lacks. So u has precision R (R + D)⁻¹ R, which cannot be negative whatever the reference, and no chain can diverge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from analysis.genetics.ld.store import LdStore
from analysis.methods.base import Gwas, runs

TYPICAL_HETEROZYGOSITY = 0.3
_LEAST_NOISE = 0.005
_NOISE_PER_SIGNAL = 0.5  # times a block's largest chi-square, over the size of the reference
_CHANCE_CHI2 = 4
_FLIP_LOG_ODDS = 6
_STRETCH = (2000, 8000)  # variants


@dataclass(frozen=True)
class Stretch:
    """Neighbouring variants that are sampled together. Each ancestry's table has those of them that its LD holds.

    The tables have `place` (among `variants`), `row` and `block` (of the LD), `sd` (of the genotypes), and `marginal`
    and `n`, which are NaN where the GWAS lacks the variant.
    """

    variants: np.ndarray
    heterozygosity: np.ndarray
    tables: tuple[pd.DataFrame, ...]
    ld: tuple[LdStore, ...]

    @property
    def entries(self) -> int:
        """The number of values in its precision matrices."""
        return sum(int((table["block"].value_counts() ** 2).sum()) for table in self.tables)


class Likelihood(NamedTuple):
    """The log likelihood of effects b per allele, in SDs of the trait, is b·evidence - b·P·b / 2.

    For variant j and ancestry k, `places[j, k]` holds where its row of P starts in `rows`, the row's length, and where
    its block starts and where it stands itself in `evidence`. Entry 0 of `evidence` serves variants that k lacks.
    """

    rows: np.ndarray
    places: np.ndarray
    diagonal: np.ndarray
    evidence: np.ndarray
    flipped: int  # statistics left out, since their neighbours imply the opposite sign


def trait_sd(gwas: Gwas) -> float:
    """Return the SD of the trait, in the unit of the effects, that the standard errors imply."""
    frequency = gwas.table["alt_freq"].to_numpy(float)
    return float(np.median(gwas.scale * np.sqrt(2 * frequency * (1 - frequency))))


def stretches(ancestries: Sequence[Gwas]) -> list[Stretch]:
    """Cut the variants that any GWAS has into stretches, as near as can be to where all the ancestries' blocks end."""
    sites = pd.concat(each.table[["variant", "chrom", "pos"]].astype({"chrom": str}) for each in ancestries)
    sites = sites.drop_duplicates("variant").sort_values(["chrom", "pos", "variant"], ignore_index=True)
    tables = [_on_sites(each, pd.Index(sites["variant"])) for each in ancestries]
    frequencies = pd.concat(tables).groupby("place")["alt_freq"].mean().to_numpy()
    severed = np.zeros(len(sites) + 1)  # by a cut before each variant
    for gwas, table in zip(ancestries, tables, strict=True):
        for first, last in table.groupby("block")["place"].agg(["min", "max"]).to_numpy():
            steps = np.arange(1, last - first + 1)
            severed[first + 1 : last + 1] += gwas.median_n * np.minimum(steps, steps[::-1])
    edges, (fewest, most) = [0], _STRETCH
    while edges[-1] + fewest < len(sites):
        edges.append(edges[-1] + fewest + int(severed[edges[-1] + fewest : edges[-1] + most].argmin()))
    edges += [len(sites)] * (edges[-1] < len(sites))

    def part(table: pd.DataFrame, start: int, stop: int) -> pd.DataFrame:
        rows = table.iloc[slice(*table["place"].searchsorted([start, stop]))]
        return rows.assign(place=rows["place"] - start).sort_values("row", ignore_index=True)

    variants, heterozygosity = sites["variant"].to_numpy(np.int64), 2 * frequencies * (1 - frequencies)
    ld = tuple(each.ld for each in ancestries)
    return [
        Stretch(variants[start:stop], heterozygosity[start:stop], tuple(part(each, start, stop) for each in tables), ld)
        for start, stop in zip(edges, edges[1:], strict=False)
    ]


def _on_sites(gwas: Gwas, sites: pd.Index) -> pd.DataFrame:
    reference, rows = gwas.ld.variants, gwas.table["row"].to_numpy()
    table = reference[["block", "alt_freq"]].assign(place=sites.get_indexer(reference["variant"]))
    tested = pd.DataFrame({"marginal": gwas.marginal, "n": gwas.n, "sd": trait_sd(gwas) / gwas.scale}, rows)
    table = table.join(tested).rename_axis("row").reset_index()
    table["sd"] = table["sd"].fillna(np.sqrt(2 * table["alt_freq"] * (1 - table["alt_freq"])))
    return table[table["place"] >= 0].sort_values("place")


def likelihood_of(stretch: Stretch) -> Likelihood:
    """Work out the precision matrix and the evidence of each block of each ancestry."""
    shape = len(stretch.variants), len(stretch.tables)
    places, diagonal = np.zeros((*shape, 4), np.int64), np.zeros(shape, np.float32)
    rows, evidence = np.zeros(stretch.entries, np.float32), [np.zeros(1)]
    filled, first, flipped = 0, 1, 0
    for k, (table, ld) in enumerate(zip(stretch.tables, stretch.ld, strict=True)):
        block, row, place, marginal, n, sd = (
            table[name].to_numpy() for name in ["block", "row", "place", "marginal", "n", "sd"]
        )
        for part in runs(block):
            if np.isnan(n[part]).all():
                continue
            most, size = np.nanmax(n[part]), part.stop - part.start
            correlations = ld.matrix(int(block[part.start]), row[part]).astype(float)
            precision, score, flips = _block(correlations, marginal[part] * most**0.5, most / n[part] - 1, ld.n_people)
            unit, steps = sd[part] * most**0.5, np.arange(size)
            precision *= np.outer(unit, unit)
            rows[filled : filled + size**2], diagonal[place[part], k] = precision.ravel(), precision.diagonal()
            places[place[part], k] = np.column_stack(
                np.broadcast_arrays(filled + size * steps, size, first, first + steps)
            )
            evidence.append(score * unit)
            filled, first, flipped = filled + size**2, first + size, flipped + flips
    return Likelihood(rows, places, diagonal, np.concatenate(evidence).astype(np.float32), flipped)


def _block(ld: np.ndarray, z: np.ndarray, lacking: np.ndarray, people: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return R (R + D)⁻¹ R, R (R + D)⁻¹ z and the number of flips. A variant with no z is known from its neighbours."""
    seen = np.flatnonzero(np.isfinite(z))
    signal = max(0, np.max(z[seen] ** 2 / (1 + lacking[seen])) - _CHANCE_CHI2)
    inverse, noise = _inverse(
        ld[np.ix_(seen, seen)], lacking[seen] + _LEAST_NOISE + _NOISE_PER_SIGNAL * signal / people
    )
    kept = _without_flips(inverse, z[seen])
    if not kept.all():
        seen, inverse, noise = seen[kept], inverse[np.ix_(kept, kept)], noise[kept]
    unseen = np.setdiff1d(np.arange(len(z)), seen)
    across = ld[np.ix_(unseen, seen)]
    imputing, score = across @ inverse, ld[:, seen] @ (inverse @ z[seen])
    # Among the variants seen, R = (R + D) - D, which saves two products of whole matrices.
    inverse *= np.outer(noise, noise)
    inverse[np.diag_indices(len(seen))] -= noise
    if len(unseen):
        ld[np.ix_(seen, seen)] += inverse
        ld[np.ix_(unseen, unseen)] = imputing @ across.T
        ld[np.ix_(unseen, seen)] = across = across - imputing * noise
        ld[np.ix_(seen, unseen)] = across.T
    else:
        ld += inverse
    return ld, score, int((~kept).sum())


def _inverse(ld: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (R + D)⁻¹ and D. Rounded or pairwise correlations can have negative eigenvalues, and then D grows."""
    factor, failed = lapack.dpotrf((ld + np.diag(noise)).T, overwrite_a=True)
    if failed:
        return _inverse(ld, noise - 2 * min(np.linalg.eigvalsh(ld)[0], -_LEAST_NOISE))
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = upper + upper.T
    inverse[np.diag_indices(len(ld))] /= 2
    return inverse, noise


def _without_flips(inverse: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return which statistics to keep, taking the others out of `inverse`, the worst first.

    Each z has a normal distribution given the rest, and is a flip if -z fits that far better.
    """
    kept = np.full(len(z), True)
    while True:
        precision = np.where(kept, inverse.diagonal(), 1)
        surprise = inverse @ z
        inflation = max(1, np.median(surprise[kept] ** 2 / precision[kept]) / 0.455)
        log_odds = np.where(kept, 2 * z * (surprise - precision * z), 0) / inflation
        worst = int(log_odds.argmax())
        if log_odds[worst] < _FLIP_LOG_ODDS:
            return kept
        inverse -= np.outer(inverse[worst], inverse[worst] / inverse[worst, worst])
        kept[worst] = False
