"""What each ancestry's GWAS says about the joint effects, allowing for an LD reference that is only a sample.

In a block, z = R u + e, where u holds the joint effects on the scale of z and e has covariance R + D. The diagonal D is
noise that LD does not share: the reference's sampling error, which grows with the signal, and the people that a variant
lacks. So u has precision R (R + D)⁻¹ R, which cannot be negative whatever the reference, and no chain can diverge.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import blas, cho_solve, lapack

from analysis.genetics.ld.packed import STEPS
from analysis.genetics.ld.store import LdStore
from analysis.methods.base import Gwas, runs
from analysis.methods.joint.lanes import LANES

TYPICAL_HETEROZYGOSITY = 0.3
_LEAST_NOISE = 0.005
_NOISE_PER_SIGNAL = 0.5  # times a block's largest chi-square, over the size of the reference
_CHANCE_CHI2 = 4
_FLIP_LOG_ODDS = 6
_LEAST_EIGENVALUE = 1e-7  # lets a singular matrix have a Cholesky factor
_STRETCH = (4000, 10_000)  # variants; more where a block is longer
TILE = 1024  # neighbouring variants of a low-rank block that are sampled together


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
    def bytes(self) -> int:
        """The memory that its likelihood takes."""
        needed = 0
        for table, ld in zip(self.tables, self.ld, strict=True):
            blocks, sizes = np.unique(table["block"], return_counts=True)
            widths = np.where(sizes > TILE, TILE + 2 * ld.ranks[blocks], sizes) if ld.low_rank else sizes
            needed += 2 * int(sizes @ widths)
        return needed


class Likelihood(NamedTuple):
    """Effects per allele, in SDs of the trait, times `units` are u. The log likelihood is u·evidence - u·P·u / 2.

    For variant j and ancestry k, `places[j, k]` holds where its row of P times STEPS starts in `rows`, the row's length
    and where its block starts in `evidence`, all counted in LANES, and last where it stands itself in `evidence`.
    `diagonal` is P's, on the scale of the effects. A variant that k lacks has zeros.
    """

    rows: np.ndarray
    places: np.ndarray
    units: np.ndarray
    diagonal: np.ndarray
    evidence: np.ndarray


@dataclass(frozen=True)
class LargeBlock:
    """P = root @ root.T is too large to hold, so `Likelihood` has only its diagonal tiles, each as if it were a block.

    By the number of a tile, `tiles` gives its rows of `root`, and its variants' places in the stretch.
    """

    ancestry: int
    root: np.ndarray
    tiles: dict[int, tuple[slice, np.ndarray]]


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
    severed, (fewest, most) = np.zeros(len(sites) + 1), _STRETCH  # by a cut before each variant
    for gwas, table in zip(ancestries, tables, strict=True):
        for first, last in table.groupby("block")["place"].agg(["min", "max"]).to_numpy():
            steps = np.arange(1, last - first + 1)
            severed[first + 1 : last + 1] += gwas.median_n * np.minimum(steps, steps[::-1])
            most = max(most, fewest + len(steps) + 2)
    edges = [0]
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


def likelihood_of(stretch: Stretch) -> tuple[Likelihood, list[LargeBlock], int]:
    """Work out each ancestry's precision and evidence. Also count the statistics that are left out as flipped."""
    shape = len(stretch.variants), len(stretch.tables)
    places, units, diagonal = np.zeros((*shape, 4), np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    rows, evidence, large, flipped = [np.zeros(0, np.int16)], [np.zeros(LANES, np.float32)], list[LargeBlock](), 0
    filled, first = 0, 1

    def add(k: int, place: np.ndarray, precision: np.ndarray, score: np.ndarray) -> None:
        nonlocal filled, first
        steps, width = np.arange(len(place)), -(-len(place) // LANES)
        packed = np.zeros((len(place), width * LANES), np.int16)
        precision *= np.float32(STEPS)
        packed[:, : len(place)] = np.rint(precision.clip(-STEPS, STEPS, out=precision), out=precision)
        diagonal[place, k] = packed.diagonal() / STEPS * units[place, k] ** 2
        where = filled + width * steps, width, first, first * LANES + steps
        places[place, k] = np.column_stack(np.broadcast_arrays(*where))
        rows.append(packed.ravel())
        evidence.extend([score, np.zeros(width * LANES - len(place))])
        filled, first = filled + len(place) * width, first + width

    for k, (table, ld) in enumerate(zip(stretch.tables, stretch.ld, strict=True)):
        block, row, place, marginal, n, sd = (
            table[name].to_numpy() for name in ["block", "row", "place", "marginal", "n", "sd"]
        )
        for part in runs(block):
            if np.isnan(n[part]).all():
                continue
            most, number = np.nanmax(n[part]), int(block[part.start])
            z, lacking = marginal[part] * most**0.5, most / n[part] - 1
            signal = max(0, np.nanmax(z**2 / (1 + lacking)) - _CHANCE_CHI2)
            noise = lacking + _LEAST_NOISE + _NOISE_PER_SIGNAL * signal / ld.n_people
            units[place[part], k] = sd[part] * most**0.5
            if ld.low_rank and len(z) > TILE:
                order = np.argsort(place[part])
                root, score, flips = _large_block(ld.root(number, row[part])[order], z[order], noise[order])
                ordered = place[part][order]
                tiles = {int(ordered[own.start]) // TILE: (own, ordered[own]) for own in runs(ordered // TILE)}
                for own, there in tiles.values():
                    add(k, there, root[own] @ root[own].T, score[own])
                large.append(LargeBlock(k, root, tiles))
            else:
                order, precision, score, flips = _block(ld.matrix(number, row[part]), z, noise)
                add(k, place[part][order], precision, score)
            flipped += flips
    everything = np.concatenate(rows), places, units, diagonal, np.concatenate(evidence, dtype=np.float32)
    return Likelihood(*everything), large, flipped


def _block(
    ld: np.ndarray, z: np.ndarray, noise: np.ndarray, check: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return an order of the variants, R (R + D)⁻¹ R and R (R + D)⁻¹ z in that order, and the number of flips.

    A variant with no z is known from its neighbours, and comes last.
    """
    order, count = np.argsort(np.isnan(z), stable=True), int(np.isfinite(z).sum())
    if count < len(z):
        ld, z, noise = ld.take(order, 0).take(order, 1), z[order], noise[order]
    seen, unseen = slice(count), slice(count, None)
    factor, own = _cholesky(ld[seen, seen], noise[seen].astype(np.float32))
    upper = lapack.spotri(factor)[0]
    inverse = upper + upper.T
    np.fill_diagonal(inverse, upper.diagonal())

    def solve(values: np.ndarray) -> np.ndarray:
        return lapack.spotrs(factor, values)[0]

    if check and (flips := _flips(z[seen], inverse.diagonal(), solve)):
        again, precision, score, _ = _block(ld, _without(z, flips), noise, check=False)
        return order[again], precision, score, len(flips)
    solved = solve(z[seen])
    score = np.concatenate([z[seen] - own * solved, ld[unseen, seen] @ solved])
    if count < len(z):
        halfway = lapack.strtrs(factor, ld[seen, unseen], trans=1)[0]
        ld[unseen, unseen] = halfway.T @ halfway
        ld[seen, unseen] -= own[:, None] * lapack.strtrs(factor, halfway)[0]
        ld[unseen, seen] = ld[seen, unseen].T
    # Among the variants seen, R = (R + D) - D, which saves two products of whole matrices.
    inverse *= own
    inverse *= own[:, None]
    inverse[np.diag_indices(count)] -= own
    ld[seen, seen] += inverse
    return order, ld, score, 0


def _cholesky(ld: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the upper factor of R + D, and D. It grows if R has negative eigenvalues, as rounded ones can."""
    together = ld.copy()
    together[np.diag_indices(len(ld))] += noise
    factor, failed = lapack.spotrf(together.T, overwrite_a=True)
    return _cholesky(ld, noise - 2 * min(np.linalg.eigvalsh(ld)[0], -_LEAST_NOISE)) if failed else (factor, noise)


def _large_block(
    root: np.ndarray, z: np.ndarray, noise: np.ndarray, check: bool = True
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return a root of R (R + D)⁻¹ R, with R (R + D)⁻¹ z and the number of flips, for R = F F', where F is `root`.

    By Woodbury's identity they are F (I - G⁻¹) F' and F G⁻¹ F' D⁻¹ z, for G = I + F' D⁻¹ F. What F lacks of a variant's
    variance counts as noise.
    """
    held, identity = np.einsum("ij,ij->i", root, root), np.eye(root.shape[1])
    weights = np.where(np.isnan(z), 0, 1 / (noise + np.maximum(1 - held, 0))).astype(np.float32)
    known = np.nan_to_num(z)
    factor = lapack.dpotrf(identity + blas.ssyrk(1, (root * np.sqrt(weights)[:, None]).T))[0]
    rest = lapack.dpotrf((1 + _LEAST_EIGENVALUE) * identity - lapack.dpotri(factor)[0])[0]
    shrunk = blas.strmm(1, rest, root.T).T

    def fitted(values: np.ndarray) -> np.ndarray:
        solved = cho_solve((factor, False), (weights * values).astype(np.float32) @ root, check_finite=False)
        return root @ solved.astype(np.float32)

    diagonal = weights - weights**2 * (held - np.einsum("ij,ij->i", shrunk, shrunk) / (1 + _LEAST_EIGENVALUE))
    if check and (flips := _flips(known, diagonal, lambda values: weights * (values - fitted(values)))):
        del shrunk
        return *_large_block(root, _without(z, flips), noise, check=False)[:2], len(flips)
    return shrunk, fitted(known), 0


def _flips(z: np.ndarray, diagonal: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> list[int]:
    """List the statistics to leave out, the worst first, given the `diagonal` of (R + D)⁻¹ and a product with it.

    Each z has a normal distribution given the rest, and is a flip if -z fits that far better.
    """
    precision, surprise = diagonal.astype(float), solve(z).astype(float)
    kept, flips, removed = precision > 0, list[int](), list[np.ndarray]()
    while kept.sum() > 1:
        inflation = max(1, np.median(surprise[kept] ** 2 / precision[kept]) / 0.455)
        log_odds = np.where(kept, 2 * z * (surprise - precision * z), 0) / inflation
        if log_odds[worst := int(log_odds.argmax())] < _FLIP_LOG_ODDS:
            break
        column = solve(1.0 * (np.arange(len(z)) == worst)) - sum(each * each[worst] for each in removed)
        surprise -= column * surprise[worst] / column[worst]
        removed.append(column / np.sqrt(column[worst]))
        precision -= removed[-1] ** 2
        flips.append(worst)
        kept &= (precision > 0) & (np.arange(len(z)) != worst)
    return flips


def _without(z: np.ndarray, flips: list[int]) -> np.ndarray:
    return np.where(np.isin(np.arange(len(z)), flips), np.nan, z)
