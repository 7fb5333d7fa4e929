"""Linkage disequilibrium (LD) as independent blocks of correlations, kept on disk and read one block at a time."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from shutil import rmtree

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.chunks import standardised
from analysis.genetics.eigen import positive_eigen
from analysis.runtime.files import atomic
from analysis.runtime.model_store import load_part, save_model
from analysis.runtime.tasks import SERIAL, Tasks

_COLUMNS = ["variant", "chrom", "pos", "rsid", "ref", "alt", "cm", "alt_freq", "block"]
_FLOAT = np.dtype("<f4")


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
    """

    folder: Path
    eigen_folder: Path | None = field(default=None, compare=False)  # where decompositions are kept for reuse
    scratch: _Scratch | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        dropped = "".join(f"\n  dropped {count:,}: {reason}" for reason, count in self.dropped.items())
        return (
            f"LD of {self.bounds[-1]:,} variants in {len(self.blocks):,} blocks, from {self.n_people:,} people{dropped}"
        )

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

    def matrix(self, block: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return a fresh float32 matrix of the whole block, or of its part for some ascending `rows` of `variants`."""
        sizes = np.diff(self.bounds[: block + 2])
        size, offset = int(sizes[-1]), int(np.sum(sizes[:-1] ** 2)) * _FLOAT.itemsize
        whole = np.fromfile(self.folder / "correlations.f32", _FLOAT, size * size, offset=offset).reshape(size, size)
        if rows is None or len(rows) == size:
            return whole
        within = rows - self.bounds[block]
        return whole.take(within, 0).take(within, 1)

    def eigen(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the block's positive eigenvalues, descending, and their vectors as rows, in float32."""
        matrix = self.matrix(block)
        if self.eigen_folder is None:
            return positive_eigen(matrix)
        path = self.eigen_folder / f"{hashlib.sha256(matrix.data).hexdigest()[:32]}.npz"
        if path.exists():
            with np.load(path) as stored:
                return stored["values"], stored["vectors"]
        values, vectors = positive_eigen(matrix)
        with atomic(path) as partial_file:
            np.savez(partial_file, values=values, vectors=vectors)
        return values, vectors

    def __getstate__(self) -> dict:
        return {"folder": self.folder, "eigen_folder": self.eigen_folder}


def open_store(folder: Path) -> LdStore:
    """Open a stored folder, which is only read: its decompositions go to a temporary one."""
    scratch = _Scratch()
    return LdStore(folder, scratch.path, scratch)


def write_ld_store(
    folder: Path | None,
    variants: pd.DataFrame,
    blocks: Iterable[np.ndarray],
    n_people: int,
    covariates: int = 0,
    **description: object,
) -> LdStore:
    """`variants` is sorted by its `block` column, whose labels may be any; `blocks` yields their matrices in order.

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
    sizes, scores = np.bincount(variants["block"]), []
    with atomic(folder / "correlations.f32") as partial_file, partial_file.open("wb") as file:
        for size, matrix in zip(sizes, blocks, strict=True):
            matrix = np.ascontiguousarray(matrix, _FLOAT).reshape(size, size)
            file.write(matrix.data)
            squares = np.einsum("ij,ij->i", matrix, matrix).astype(float)
            scores.append(squares - (size - squares) / (n_people - covariates - 2))
    parts = {
        "bounds.npy": np.concatenate([[0], np.cumsum(sizes)]),
        "variants.parquet": variants.assign(ld_score=np.concatenate(scores)),
        "description.json": {"n_people": int(n_people), "covariates": covariates, **description},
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
    **description: object,
) -> LdStore:
    """Correlate these people's genotypes within each block of `variants` (see `find_blocks`).

    If `variant` does not number the rows of these genotypes, `variants` also has `index`, which does, and `sign`,
    which is -1 where they count the other allele.
    """
    index = variants.get("index", variants["variant"]).to_numpy()
    sign = variants["sign"].to_numpy(np.float32) if "sign" in variants else np.ones(len(variants), np.float32)
    edges = np.flatnonzero(np.diff(pd.factorize(variants["block"])[0])) + 1
    blocks = zip(np.split(index, edges), np.split(sign, edges), strict=True)
    matrices = tasks.stream(partial(_correlations, genotypes, people, basis), blocks, "LD blocks")
    return write_ld_store(
        folder, variants, matrices, len(people), 0 if basis is None else basis.shape[1], **description
    )


def _correlations(
    genotypes: Genotypes, people: np.ndarray, basis: np.ndarray | None, block: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    index, sign = block
    rows = unit_rows(genotypes, index, people, basis)
    rows[sign < 0] *= -1
    matrix = rows @ rows.T
    np.fill_diagonal(matrix, 1)
    return matrix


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
