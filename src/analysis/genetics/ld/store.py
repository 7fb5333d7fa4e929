"""Linkage disequilibrium (LD) as independent blocks of correlations, kept on disk and read one block at a time."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.formats.ld_references import correlations_of
from analysis.genetics.chunks import standardised
from analysis.genetics.eigen import positive_eigen
from analysis.genetics.ld.low_rank import MOST_ENTRIES, LowRank, from_matrix, from_rows, needs_low_rank
from analysis.genetics.ld.packed import STEPS
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.memory import GB, available_bytes
from analysis.runtime.model_store import load_part, save_model
from analysis.runtime.tasks import SERIAL, Tasks

_COLUMNS = ["variant", "chrom", "pos", "rsid", "ref", "alt", "cm", "alt_freq", "block"]
_FLOAT, _STEP = np.dtype("<f4"), np.dtype("<i2")
_MATRICES, _ROOTS = "correlations.f32", "roots.i16"
_LARGEST_MATRIX = 16_000  # variants, or 1 GB, that a low-rank block is multiplied out for


class _Scratch:
    """A temporary folder lasts as long as any store that refers to this."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="prsbook-ld-"))
        weakref.finalize(self, rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True, repr=False)
class LdStore:
    """A store holds correlations between ALT-allele counts, and takes different blocks to be uncorrelated.

    `variants` has a row per variant, sorted by `block` (0, 1, ...); a block lies on one chromosome. Its column
    `variant` numbers the variants that the LD was put on, such as a cohort's, and need not be ascending.
    A `low_rank` store, as at sequence density, keeps each block's leading eigenvectors in place of its matrix.
    """

    folder: Path
    eigen_folder: Path | None = field(default=None, compare=False)  # where decompositions are kept for reuse
    scratch: _Scratch | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        dropped = "".join(f"\n  dropped {count:,}: {reason}" for reason, count in self.dropped.items())
        axes = self.description.get("ancestry_axes")
        mixed = f"\n  the panel is mixed, so it was adjusted for ancestry (axes: {axes})" if axes else ""
        size = f"{self.bounds[-1]:,} variants in {len(self.blocks):,} blocks"
        return f"LD of {size}, from {self.n_people:,} people{dropped}{mixed}"

    @cached_property
    def variants(self) -> pd.DataFrame:
        return load_part(self.folder, "variants.parquet")

    @cached_property
    def description(self) -> dict:
        """The description has `n_people`, and whatever the maker of the store said of where it came from."""
        return load_part(self.folder, "description.json")

    @property
    def n_people(self) -> int:
        return self.description["n_people"]

    @property
    def effective_people(self) -> int:
        """The correlations are as precise as those of this many people, since each covariate takes up one."""
        return self.n_people - self.description.get("covariates", 0)

    @property
    def dropped(self) -> dict[str, int]:
        """These many variants were left out of the store, for each reason."""
        return self.description.get("dropped", {})

    @property
    def same_strand(self) -> bool:
        """If true, A/T and C/G variants are matched to the store's with their alleles taken at face value."""
        return self.description.get("same_strand", False)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Block `b` holds rows `bounds[b]` to `bounds[b + 1]` of `variants`."""
        return load_part(self.folder, "bounds.npy")

    @property
    def blocks(self) -> range:
        return range(len(self.bounds) - 1)

    def rows(self, block: int) -> slice:
        return slice(int(self.bounds[block]), int(self.bounds[block + 1]))

    @property
    def low_rank(self) -> bool:
        return self.description.get("low_rank", False)

    @cached_property
    def ranks(self) -> np.ndarray:
        """A low-rank store keeps this many components of each block."""
        return load_part(self.folder, "ranks.npy")

    @cached_property
    def _eigenvalues(self) -> list[np.ndarray]:
        return np.split(load_part(self.folder, "eigenvalues.npy"), np.cumsum(self.ranks)[:-1])

    def matrix(self, block: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return a fresh float32 matrix of the whole block, or of its part for some ascending `rows` of `variants`."""
        if self.low_rank:
            return correlations_of(self.root(block, rows))
        whole = self._mapped(_MATRICES, _FLOAT, block, np.diff(self.bounds))
        if rows is None or len(rows) == len(whole):
            return whole.copy()
        within = rows - self.bounds[block]
        return whole.take(within, 0).take(within, 1)

    def root(self, block: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return float32 variants x components, whose product with its transpose is the block, or its `rows`."""
        within = slice(None) if rows is None else rows - self.bounds[block]
        if self.low_rank:
            return self.root_steps(block)[within] * np.float32(1 / STEPS)
        values, vectors = self.eigen(block)
        return vectors.T[within] * np.sqrt(values)

    def root_steps(self, block: int) -> np.ndarray:
        """Return a low-rank block's root times STEPS, as int16. Only the rows that are used are read from disk."""
        return self._mapped(_ROOTS, _STEP, block, self.ranks)

    def eigen(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the block's positive eigenvalues, descending, and their vectors as rows, in float32."""
        if self.low_rank:
            values = self._eigenvalues[block]
            return values, (self.root_steps(block) * (np.float32(1 / STEPS) / np.sqrt(values))).T
        if self.eigen_folder is None:
            return positive_eigen(self.matrix(block))
        written = (self.folder / _MATRICES).stat()
        key = f"{self.folder.resolve()} {written.st_ino} {written.st_mtime_ns} {block}"
        path = self.eigen_folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        if path.exists():
            with path.open("rb") as file:
                return np.load(file), np.load(file)
        values, vectors = positive_eigen(self.matrix(block))
        with atomic(path) as partial_file, partial_file.open("wb") as file:
            np.save(file, values)
            np.save(file, vectors)
        return values, vectors

    def too_dense(self, rows: np.ndarray, *, one_block: bool = False) -> str:
        """Say why the matrices among these `rows` cannot all be held, or not even `one_block` at a time; else ''."""
        if not self.low_rank:
            return ""
        sizes = np.diff(np.searchsorted(rows, self.bounds))
        entries = np.sum(sizes.astype(float) ** 2)
        if sizes.max() > _LARGEST_MATRIX:
            return f"it needs whole LD matrices, and a block has {sizes.max():,} variants (at most {_LARGEST_MATRIX:,})"
        if not one_block and entries > min(MOST_ENTRIES, available_bytes() / 3):
            return f"it needs whole LD matrices, which take {2 * entries / GB:,.1f} GB for these {len(rows):,} variants"
        return ""

    def _mapped(self, name: str, kind: np.dtype, block: int, widths: np.ndarray) -> np.ndarray:
        sizes, file = np.diff(self.bounds), self.folder / name
        if not file.is_file() or file.stat().st_size != int(sizes @ widths) * kind.itemsize:
            raise InputError(f"{file} is missing or damaged. Compute the LD again.")
        offset = int(sizes[:block] @ widths[:block]) * kind.itemsize
        return np.asarray(np.memmap(file, kind, "r", offset, (sizes[block], widths[block])))

    def __getstate__(self) -> dict:
        return {"folder": self.folder, "eigen_folder": self.eigen_folder}


def open_store(folder: Path) -> LdStore:
    """Open a stored folder, which is only read: its decompositions go to a temporary one."""
    scratch = _Scratch()
    return LdStore(folder, scratch.path, scratch)


def write_ld_store(
    folder: Path | None,
    variants: pd.DataFrame,
    blocks: Iterable[np.ndarray | LowRank],
    n_people: int,
    covariates: int = 0,
    low_rank: bool = False,
    **description: object,
) -> LdStore:
    """`variants` is sorted by its `block` column, whose labels may be any; `blocks` yields their matrices in order.

    For a `low_rank` store, it may yield them decomposed.
    LD scores are added here: each variant's sum of r² over its block, less the part expected from sampling.
    Without a `folder`, the files last as long as the store.
    """
    scratch = _Scratch()
    folder = folder or scratch.path / "store"
    variants = (
        variants.reindex(columns=_COLUMNS)
        .reset_index(drop=True)
        .assign(block=lambda table: pd.factorize(table["block"])[0])
    )
    sizes, scores, values = np.bincount(variants["block"]), [], []
    with atomic(folder / (_ROOTS if low_rank else _MATRICES)) as partial_file, partial_file.open("wb") as file:
        for size, block in zip(sizes, blocks, strict=True):
            if low_rank:
                own, stored, squares = block if isinstance(block, LowRank) else from_matrix(block)
                values.append(own)
            else:
                stored = np.ascontiguousarray(block, _FLOAT).reshape(size, size)
                squares = np.einsum("ij,ij->i", stored, stored)
            file.write(stored.data)
            scores.append(squares - (size - squares.astype(float)) / (n_people - covariates - 2))
    (folder / (_MATRICES if low_rank else _ROOTS)).unlink(missing_ok=True)
    parts = {
        "bounds.npy": np.concatenate([[0], np.cumsum(sizes)]),
        "ranks.npy": np.array(list(map(len, values))) if low_rank else None,
        "eigenvalues.npy": np.concatenate(values) if low_rank else None,
        "variants.parquet": variants.assign(ld_score=np.concatenate(scores)),
        "description.json": {"n_people": int(n_people), "covariates": covariates, "low_rank": low_rank, **description},
    }
    save_model(folder, parts)
    return LdStore(folder, scratch.path / "eigen", scratch)


def compute_ld(
    folder: Path | None,
    genotypes: Genotypes,
    variants: pd.DataFrame,
    people: np.ndarray,
    tasks: Tasks = SERIAL,
    basis: np.ndarray | None = None,
    low_rank: bool | None = None,
    **description: object,
) -> LdStore:
    """Correlate these people's genotypes within each block of `variants` (see `find_blocks`).

    If `variant` does not number the rows of these genotypes, `variants` also has `index`, which does, and `sign`,
    which is -1 where they count the other allele. The store is `low_rank` if its blocks call for that.
    """
    index = variants.get("index", variants["variant"]).to_numpy()
    sign = variants["sign"].to_numpy(np.float32) if "sign" in variants else np.ones(len(variants), np.float32)
    edges = np.flatnonzero(np.diff(pd.factorize(variants["block"])[0])) + 1
    sizes = np.diff([0, *edges, len(variants)])
    low_rank = needs_low_rank(sizes) if low_rank is None else low_rank
    if low_rank:
        tasks = within_memory(tasks, sizes.max(), len(people))
    blocks = zip(np.split(index, edges), np.split(sign, edges), strict=True)
    computed = tasks.stream(partial(_block, genotypes, people, basis, low_rank), blocks, "LD blocks")
    covariates = 0 if basis is None else basis.shape[1]
    return write_ld_store(folder, variants, computed, len(people), covariates, low_rank, **description)


def within_memory(tasks: Tasks, variants: int, columns: int) -> Tasks:
    """Keep as many threads as have room to decompose a block of this shape, with the results that wait."""
    needed = 5 * _FLOAT.itemsize * int(variants) * int(columns)
    return replace(tasks, jobs=max(1, min(tasks.jobs, available_bytes() // needed)))


def _block(
    genotypes: Genotypes,
    people: np.ndarray,
    basis: np.ndarray | None,
    low_rank: bool,
    block: tuple[np.ndarray, np.ndarray],
) -> np.ndarray | LowRank:
    index, sign = block
    rows = unit_rows(genotypes, index, people, basis)
    rows[sign < 0] *= -1
    return from_rows(rows) if low_rank else correlations_of(rows)


def unit_rows(
    genotypes: Genotypes, variants: np.ndarray, people: np.ndarray, basis: np.ndarray | None = None
) -> np.ndarray:
    """Return centred dosages of length one, whose products are correlations.

    `basis` has orthonormal columns for the people's centred covariates, and the correlations are then partial ones.
    A missing call takes the mean. Unlike pairwise deletion, this keeps every block positive semi-definite.
    """
    rows = standardised(genotypes, variants, people)
    if basis is not None:
        rows -= rows @ basis @ basis.T
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows /= np.where(lengths > 1e-3, lengths, np.inf)[:, None]
    return rows
