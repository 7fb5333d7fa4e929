"""The one interface of the PRS methods: a `Problem` goes in, and a `Fit` comes out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from analysis.genetics.ld.store import LdStore
from analysis.methods.tuning import Tuning
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks

_NO_H2 = 1e-4
_NO_CHI2_GAIN = 10  # N times h2, of which one genome-wide significant variant gives 30
# An option that lists values to try. One number stands for a list of one.
type Values[Value] = Annotated[Sequence[Value], BeforeValidator(lambda values: np.atleast_1d(values).tolist())]
type SomeValues[Value] = Annotated[Values[Value], Field(min_length=1)]


@dataclass(frozen=True)
class Gwas:
    """Summary statistics that passed the check against their LD, in the order of `ld.variants`.

    `table` has `row` (of `ld.variants`, ascending), `variant`, `chrom`, `pos`, `block`, `alt_freq` (the LD
    reference's), and `beta` (per ALT allele), `se`, `neg_log10_p`, `n` (effective) and `eaf` (may be NaN).
    Reference variants without statistics are absent from it, and present in `ld.variants`.
    """

    table: pd.DataFrame
    ld: LdStore
    ancestry: str = "all"

    @property
    def n(self) -> np.ndarray:
        return self.table["n"].to_numpy(float)

    @property
    def median_n(self) -> float:
        """This is the sample size given to a method that takes only one."""
        return float(np.median(self.n))

    @property
    def scale(self) -> np.ndarray:
        """A standardised effect times this, which is about sd(trait) / sd(genotype), is a weight per allele."""
        return np.sqrt(self.n * self.table["se"].to_numpy(float) ** 2 + self.table["beta"].to_numpy(float) ** 2)

    @property
    def marginal(self) -> np.ndarray:
        """The standardised marginal effect is each variant's correlation with the trait."""
        return self.table["beta"].to_numpy(float) / self.scale

    @property
    def divergence_limit(self) -> float:
        """A sum of squared joint effects above this shows that the statistics and the LD contradict each other."""
        return 2 * float(np.sum(self.marginal**2))

    @property
    def least_h2(self) -> float:
        """The heritability is at least this: the excess of chi-square, less three of its SDs by chance, implies it."""
        ld_score = np.maximum(self.ld.variants["ld_score"].to_numpy()[self.table["row"]], 1)
        excess = np.sum(self.n * self.marginal**2 - 1) - 3 * np.sqrt(2 * ld_score.sum())
        return float(np.clip(excess / np.mean(self.n * ld_score), 0, 1))

    @property
    def variants(self) -> np.ndarray:
        return self.table["variant"].to_numpy(np.int64)

    def where(self, keep: np.ndarray | pd.Series | slice) -> Gwas:
        return replace(self, table=self.table[keep].reset_index(drop=True))

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block's part of `table` and the LD among those variants, which is read when it is reached."""
        blocks, rows = self.table["block"].to_numpy(), self.table["row"].to_numpy()
        for part in runs(blocks):
            yield part, self.ld.matrix(int(blocks[part.start]), rows[part])

    def chromosomes(self) -> list[Gwas]:
        """Split the GWAS by chromosome, into small, picklable items for `tasks.map`."""
        return [self.where(part) for part in runs(pd.factorize(self.table["chrom"])[0])]

    def pieces(self, size: int = 2500) -> list[Gwas]:
        """Split the GWAS into at most 100 runs of whole blocks, each with about `size` variants."""
        blocks = self.table["block"].to_numpy()
        first_of_block = np.searchsorted(blocks, blocks)
        return [self.where(part) for part in runs(first_of_block // max(size, len(blocks) // 100 + 1))]


def runs(labels: np.ndarray) -> list[slice]:
    """Return the stretches of equal labels."""
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False) if stop > start]


@dataclass(frozen=True)
class Fit:
    """A method returns weights per ALT allele for `variants`, which are numbered as in the LD, in any order."""

    variants: np.ndarray
    weights: np.ndarray
    parameters: dict[str, Any] = field(default_factory=dict)  # tuned or learnt; numbers and text
    candidates: pd.DataFrame | None = None  # a row per model tried: its parameters, `accuracy`, `diverged`, `chosen`
    trace: pd.DataFrame | None = None  # `chain`, `iteration`, and a column per quantity followed, such as `h2`
    draws: np.ndarray | None = None  # float32, variants x posterior draws, on the scale of `weights`
    note: str = ""
    by_ancestry: Mapping[str, Fit] = field(default_factory=dict)  # of a method with weights for each ancestry


class NotFitted(Exception):
    """A method has no weights to offer, and the message says why. The study goes on without it."""

    def __init__(self, reason: str, candidates: pd.DataFrame | None = None) -> None:
        super().__init__(reason)
        self.candidates = candidates


@dataclass(frozen=True)
class Problem:
    """A method is given one trait's GWAS with its LD, and whatever else there is to learn from.

    Give tasks only the parts that they need, so that their cached results outlast a change to the rest.
    """

    gwas: Gwas  # of the whole set, with the LD of its largest group
    h2: float  # LD score regression's, on the scale of the statistics; may be negative or NaN
    seed: int  # particular to this trait and set
    by_ancestry: tuple[Gwas, ...] = ()  # where the set has several ancestries, each with its own LD
    tuning: Tuning | None = None
    annotations: pd.DataFrame | None = None  # numbers, indexed by `variant`; a variant may be absent
    tasks: Tasks = SERIAL

    def rng(self, *labels: object) -> np.random.Generator:
        return stream(self.seed, *labels)

    @property
    def starting_h2(self) -> float:
        """A prior can start from this heritability even when the estimate is negative or missing."""
        return float(np.clip(self.h2, 0.01, 1.0)) if np.isfinite(self.h2) else 0.1


def refuse_collapsed(h2: float, gwas: Gwas, candidates: pd.DataFrame | None = None) -> None:
    """Raise `NotFitted` if a sampler found no genetic variance, or under a tenth of what the GWAS clearly shows."""
    if h2 < max(_NO_H2, _NO_CHI2_GAIN / gwas.median_n):
        raise NotFitted(
            "its genetic variance fell to zero: the GWAS has too little signal, or too few variants", candidates
        )
    if h2 < gwas.least_h2 / 10:
        raise NotFitted("it collapsed: it found under a tenth of the genetic variance that the GWAS shows", candidates)


def annotation_matrix(annotations: pd.DataFrame | None, variants: np.ndarray) -> np.ndarray:
    """Return variants x annotations, with 0 where unknown. A constant column, being an intercept, is left out."""
    if annotations is None:
        return np.empty((len(variants), 0), np.float32)
    matrix = np.nan_to_num(
        annotations.reindex(variants).to_numpy(np.float32, copy=True), copy=False, posinf=0, neginf=0
    )
    return matrix[:, np.ptp(matrix, axis=0) > 0]


@dataclass(frozen=True)
class _Threads:
    count: int = field(compare=False)  # which keeps it out of the cache's key


def as_one_task(work: Callable[[Tasks], Fit], tasks: Tasks) -> Fit:
    """Cache a fit that cannot be cut into independent tasks. It gets this machine's threads, or one on a cluster."""
    return tasks.map(partial(_on_threads, work), [_Threads(1 if tasks.scheduler else tasks.jobs)], cached=True)[0]


def _on_threads(work: Callable[[Tasks], Fit], threads: _Threads) -> Fit:
    return work(Tasks(threads.count))
