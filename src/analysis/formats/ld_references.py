"""This module reads LD reference folders made for PRS-CS, PRS-CSx, SBayesRC and LDpred2."""

import re
import threading
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.columns import listing
from analysis.formats.libraries import optional_library
from analysis.formats.tables import read_table
from analysis.runtime.errors import InputError

PRSCSX_ANCESTRIES = ("AFR", "AMR", "EAS", "EUR", "SAS")
# These folders do not record their panel's size, which matters only to the small bias correction of LD scores.
_NOMINAL_PEOPLE = {"1kg": 500, "ukbb": 10_000}
_COLUMNS = ["chrom", "pos", "rsid", "effect_allele", "other_allele", "eaf"]
_PRSCS_COLUMNS = ["chrom", "rsid", "pos", "effect_allele", "other_allele"]
_SBAYESRC_COLUMNS = dict(zip(["Chrom", "PhysPos", "ID", "A1", "A2", "A1Freq"], _COLUMNS, strict=True))
_ROUNDING = 1e-4
_LARGEST_BLOCK = 4000  # variants, where a banded matrix has to be cut
_one_chromosome = threading.Lock()
_Within = np.ndarray | slice
_Reader = Callable[[_Within], np.ndarray]


@dataclass(frozen=True)
class LdFolder:
    """This is another program's LD reference.

    `variants` has chrom, pos, rsid, effect_allele, other_allele, eaf and `block` (0, 1, ..., ascending). Variants
    that do not vary in the panel are left out.
    """

    layout: str
    variants: pd.DataFrame
    n_people: int
    readers: list[_Reader]
    low_rank: bool = False  # the folder holds eigenvectors, and `readers` give roots in place of matrices

    def matrix(self, block: int, within: _Within = slice(None)) -> np.ndarray:
        """Return these effect alleles' correlations as float32, positive semi-definite and with a unit diagonal."""
        stored = self.readers[block](within)
        return correlations_of(stored) if self.low_rank else stored


def correlations_of(root: np.ndarray) -> np.ndarray:
    """Multiply out variants x components. The variance that the components leave out goes back on the diagonal."""
    matrix = root @ root.T
    np.fill_diagonal(matrix, 1)
    return matrix


def read_ld_reference(folder: Path, ancestry: str | None = None) -> LdFolder:
    """`ancestry` picks the population of a PRS-CSx folder. Matrices are read only when asked for."""
    if (folder / "snp.info").is_file():
        return _sbayesrc(folder)
    for tag in _NOMINAL_PEOPLE:
        if (info := folder / f"snpinfo_{tag}_hm3").is_file():
            variants = _prscs_info(info, ["eaf"]).assign(sign=1)
            return _prscs("PRS-CS", folder, tag, variants)
        if (info := folder / f"snpinfo_mult_{tag}_hm3").is_file():
            return _prscsx(info, tag, (ancestry or "").upper())
    if maps := sorted(folder.glob("map*.rds")):
        return _bigsnpr(folder, maps)
    raise InputError(
        f"{folder} is not an LD reference: it holds no snpinfo_1kg_hm3 or snpinfo_ukbb_hm3 (PRS-CS), "
        "snpinfo_mult_*_hm3 (PRS-CSx), snp.info (SBayesRC) or map*.rds (LDpred2). "
        "Name the unpacked folder that holds one."
    )


def _prscs_info(path: Path, extra: list[str]) -> pd.DataFrame:
    """The programs read this file's columns by position."""
    table, names = read_table(path), [*_PRSCS_COLUMNS, *extra]
    if table.shape[1] < len(names):
        raise InputError(f"{path} has {table.shape[1]} columns, and should have {len(names)}. Download it again.")
    return _typed(table.iloc[:, : len(names)].set_axis(names, axis=1), path, ["pos", *extra])


def _typed(variants: pd.DataFrame, path: Path, numbers: list[str]) -> pd.DataFrame:
    if not all(map(pd.api.types.is_numeric_dtype, variants[numbers].dtypes)):
        raise InputError(f"{path} has text where positions and frequencies belong. Check the order of its columns.")
    return variants.assign(chrom=normalise_chromosomes(variants["chrom"]), rsid=variants["rsid"].astype(str))


def _varies(frequency: pd.Series) -> np.ndarray:
    return frequency.between(0, 1, inclusive="neither").to_numpy()


def _prscsx(info: Path, tag: str, ancestry: str) -> LdFolder:
    if ancestry not in PRSCSX_ANCESTRIES:
        raise InputError(
            f"{info.parent} is a PRS-CSx folder, which holds {', '.join(PRSCSX_ANCESTRIES)} but not {ancestry!r}. "
            "Name the LD reference as one of these, or name one population's folder."
        )
    table = _prscs_info(info, [f"{kind}_{each}" for kind in ("eaf", "sign") for each in PRSCSX_ANCESTRIES])
    table = table.rename(columns={f"eaf_{ancestry}": "eaf", f"sign_{ancestry}": "sign"})
    if not _varies(table["eaf"]).any():
        raise InputError(f"{info} has no variant of {ancestry}. Name the LD reference as another of its populations.")
    return _prscs("PRS-CSx", info.parent / f"ldblk_{tag}_{ancestry.lower()}", tag, table)


def _prscs(layout: str, folder: Path, tag: str, info: pd.DataFrame) -> LdFolder:
    info = info[_varies(info["eaf"])].drop_duplicates("rsid", keep=False).set_index("rsid", drop=False)
    paths = [folder / f"ldblk_{tag}_chr{chrom}.hdf5" for chrom in info["chrom"].unique()]
    blocks: list[np.ndarray] = []
    readers: list[_Reader] = []
    for path in paths:
        for name, rsids in _prscs_blocks(path).items():
            rows = info.index.get_indexer(rsids)
            listed = np.flatnonzero(rows >= 0)
            if len(listed):
                blocks.append(rows[listed])
                readers.append(partial(_prscs_matrix, path, name, listed, info["sign"].to_numpy()[rows[listed]]))
    if not blocks:
        raise InputError(f"{folder}: no variant of its blocks is in the snpinfo file. Use files of one download.")
    variants = info.iloc[np.concatenate(blocks)][_COLUMNS].reset_index(drop=True)
    block = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    return LdFolder(layout, variants.assign(block=block), _NOMINAL_PEOPLE[tag], readers)


def _prscs_blocks(path: Path) -> dict[str, np.ndarray]:
    """Read each block's rsIDs. The file lists its groups alphabetically, which puts blk_10 before blk_2."""
    h5py = optional_library("h5py", path)
    try:
        with h5py.File(path) as file:
            names = [f"blk_{number}" for number in range(1, len(file) + 1)]
            return {name: np.asarray(file[name]["snplist"][()], bytes).astype(str) for name in names}
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is absent or is not a PRS-CS LD file ({error}). Unpack it again.") from error


def _prscs_matrix(path: Path, name: str, listed: np.ndarray, sign: np.ndarray, within: _Within) -> np.ndarray:
    h5py = optional_library("h5py", path)
    listed, sign = listed[within], sign[within]
    with h5py.File(path) as file:
        matrix = file[name]["ldblk"][()][np.ix_(listed, listed)]
    if not np.isfinite(matrix).all():
        raise InputError(f"{path}: {name} holds correlations that are not numbers. Download it again.")
    return (_positive_semi_definite(matrix) * np.outer(sign, sign)).astype(np.float32)


def _positive_semi_definite(matrix: np.ndarray) -> np.ndarray:
    """Correlations taken pair by pair, or thresholded, can have negative eigenvalues; samplers then run away."""
    try:
        np.linalg.cholesky(matrix + _ROUNDING * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 0)) @ vectors.T
        sd = np.sqrt(np.diag(matrix))
        return matrix / np.outer(sd, sd)
    np.fill_diagonal(matrix, 1)
    return matrix


def _sbayesrc(folder: Path) -> LdFolder:
    info = read_table(folder / "snp.info", text_columns=["Chrom", "ID"]).rename(columns={"blk": "Block"})
    if absent := [name for name in [*_SBAYESRC_COLUMNS, "N", "Block"] if name not in info]:
        raise InputError(f"{folder / 'snp.info'} lacks the columns {', '.join(absent)}. Download it again.")
    info = info.sort_values("Block", kind="stable", ignore_index=True)
    # The older files are named for their cut-off, and do not repeat it in the header.
    older = sorted(re.sub(r"block\d+", "block{}", path.name) for path in folder.glob("eig_block*_var*.bin3"))
    name, header_fields = (older[-1], 3) if older else ("block{}.eigen.bin", 4)
    info = _typed(info.rename(columns=_SBAYESRC_COLUMNS), folder / "snp.info", ["pos", "eaf"])
    used, frequencies = info[_varies(info["eaf"])], info.groupby("Block")["eaf"]
    numbers = _file_numbers(folder / "ldm.info", info["Block"].unique())
    readers: list[_Reader] = []
    for block in used["Block"].unique():
        if not (path := folder / name.format(numbers[block])).is_file():
            raise InputError(f"{path} does not exist, though snp.info lists its block. Unpack the reference again.")
        readers.append(partial(_sbayesrc_root, path, header_fields, _varies(frequencies.get_group(block))))
    variants = used[_COLUMNS].assign(block=pd.factorize(used["Block"])[0])
    return LdFolder("SBayesRC", variants.reset_index(drop=True), int(info["N"].median()), readers, low_rank=True)


def _file_numbers(path: Path, blocks: np.ndarray) -> dict[int, int]:
    """SBayesRC numbers the blocks of snp.info in a row, but names their files as ldm.info does, which may skip some."""
    listed = read_table(path).iloc[:, 0].tolist() if path.is_file() else blocks
    return dict(zip(blocks, listed if len(listed) == len(blocks) else blocks, strict=True))


def _sbayesrc_root(path: Path, header_fields: int, used: np.ndarray, within: _Within) -> np.ndarray:
    """Return variants x components: each stored eigenvector times the root of its eigenvalue."""
    fields, size = np.fromfile(path, "<f4"), len(used)
    stored_size, rank = fields[:2].view("<i4").tolist() if len(fields) >= header_fields else (0, 0)
    if stored_size != size or len(fields) != header_fields + rank * (1 + size):
        raise InputError(f"{path} is truncated, or is not for the {size} variants in snp.info. Download it again.")
    values, vectors = np.split(fields[header_fields:], [rank])
    root = vectors.reshape(rank, size).take(np.flatnonzero(used)[within], axis=1)
    root *= np.sqrt(np.maximum(values, 0))[:, None]
    if not np.isfinite(root).all():
        raise InputError(f"{path} holds values that are not numbers. Download it again.")
    return root.T


def _bigsnpr(folder: Path, maps: list[Path]) -> LdFolder:
    """Read a map and one sparse matrix for each chromosome, as LDpred2's references have them."""
    if len(maps) > 1:
        raise InputError(
            f"{folder} holds {len(maps)} maps ({listing(each.name for each in maps)}). Keep only one there."
        )
    table = _read_rds(maps[0])
    frequency = next((name for name in getattr(table, "columns", ()) if re.fullmatch(r"af(_.*)?|freq", name)), None)
    if frequency is None or not {"chr", "pos", "a0", "a1"} <= set(table.columns):
        raise InputError(f"{maps[0]} needs the columns chr, pos, a0, a1 and `af`, the frequency of a1. Add them in R.")
    table = table.reset_index(drop=True)
    variants = table.reindex(columns=["chr", "pos", "rsid", "a1", "a0", frequency]).set_axis(_COLUMNS, axis=1)
    texts = dict.fromkeys(("rsid", "effect_allele", "other_allele"), "str")
    variants = variants.astype({"pos": np.int64, "eaf": float} | texts)
    variants["chrom"] = normalise_chromosomes(variants["chrom"])
    labels = next((table[name] for name in ("block_id", "group_id") if name in table), None)
    blocks: list[np.ndarray] = []
    readers: list[_Reader] = []
    for chrom, rows in variants.groupby("chrom", sort=False).indices.items():
        files = [*folder.glob(f"LD*chr{chrom}.rds"), *folder.glob(f"*/LD*chr{chrom}.rds")]
        if len(files) != 1:
            raise InputError(
                f"{folder} needs one LD_with_blocks_chr{chrom}.rds or LD_chr{chrom}.rds, and has {len(files)}."
            )
        if labels is None:
            cuts = _weakest_cuts(_sparse_matrix(files[0], len(rows)))
        else:
            cuts = np.flatnonzero(np.diff(pd.factorize(labels.iloc[rows])[0])) + 1
        for members in np.split(np.arange(len(rows)), cuts):
            if len(used := members[_varies(variants["eaf"].iloc[rows[members]])]):
                blocks.append(rows[used])
                readers.append(partial(_bigsnpr_matrix, files[0], len(rows), used))
    block = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    kept = variants.iloc[np.concatenate(blocks)].reset_index(drop=True).assign(block=block)
    return LdFolder("bigsnpr", kept, _NOMINAL_PEOPLE["ukbb"], readers)


def _read_rds(path: Path) -> Any:
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of each R class that it returns as plain fields.
            return rdata.read_rds(path)
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an .rds file ({error}). Download it again.") from None


def _sparse_matrix(path: Path, size: int) -> sparse.csc_array:
    with _one_chromosome:
        upper = _upper_triangle(path, path.stat().st_mtime_ns)
    if upper.shape != (size, size):
        raise InputError(f"{path} has {upper.shape[0]:,} variants, and the map {size:,}. Use files of one download.")
    return upper


@lru_cache(maxsize=1)
def _upper_triangle(path: Path, _modified: int) -> sparse.csc_array:
    stored = _read_rds(path)
    if not all(hasattr(stored, slot) for slot in ("x", "i", "p", "Dim")):
        raise InputError(f"{path} is not a sparse matrix, as `snp_cor` returns. Save that with saveRDS.")
    matrix = sparse.csc_array((np.asarray(stored.x, np.float32), stored.i, stored.p), tuple(stored.Dim))
    side = getattr(stored, "uplo", [None])[0]
    return matrix if side == "U" else sparse.triu(matrix.T if side == "L" else matrix, format="csc")


def _weakest_cuts(upper: sparse.csc_array) -> np.ndarray:
    """Cut a chromosome wherever no correlation crosses, and cut a block that is too large where the least does."""
    squares = upper.astype(np.float64).power(2)
    crossing = np.cumsum(squares.sum(axis=1) - squares.sum(axis=0))  # between each variant and the next
    cuts = [0, *(np.flatnonzero(crossing[:-1] < _ROUNDING**2) + 1), len(crossing)]
    while (sizes := np.diff(cuts)).max() > _LARGEST_BLOCK:
        largest = int(sizes.argmax())
        start, stop = cuts[largest] + sizes[largest] // 4, cuts[largest + 1] - sizes[largest] // 4
        cuts.insert(largest + 1, start + int(crossing[start:stop].argmin()) + 1)
    return np.array(cuts[1:-1], np.int64)


def _bigsnpr_matrix(path: Path, size: int, members: np.ndarray, within: _Within) -> np.ndarray:
    rows = members[within]
    upper = _sparse_matrix(path, size)[:, rows][rows].toarray().astype(float)
    if not np.isfinite(upper).all():
        raise InputError(f"{path} holds correlations that are not numbers. Leave out the variants that do not vary.")
    matrix = upper + upper.T
    np.fill_diagonal(matrix, 1)
    return _positive_semi_definite(matrix).astype(np.float32)
