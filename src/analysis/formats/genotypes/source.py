"""Genotypes in any format, in one file or one for each chromosome."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import open_bed
from analysis.formats.genotypes.bgen import bgen_people, open_bgen
from analysis.formats.genotypes.part import GenotypeFile
from analysis.formats.genotypes.pgen import open_pgen
from analysis.formats.genotypes.sidecars import read_sample_file, read_variant_file
from analysis.formats.genotypes.vcf import open_vcf, vcf_people
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import PLACEHOLDER, chromosome_files, companions, genotype_files, genotype_format


@dataclass(frozen=True)
class Genotypes:
    """Paths and sizes only, so it is cheap to send to a worker and safe to read from several threads.

    `variants` and `people` arguments are integer index arrays, in any order. Results are variants x people and count
    the ALT allele. A record with several ALT alleles appears as one variant for each.
    """

    parts: tuple[GenotypeFile, ...]

    def __repr__(self) -> str:
        others = f" and {len(self.parts) - 1} more files" if len(self.parts) > 1 else ""
        kind = "dosages" if self.has_dosages else "calls"
        size = f"{self.n_people:,} people at {self.n_variants:,} variants"
        return f"Genotypes: {kind} of {size}, from {self.parts[0].path.name}{others}"

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts}

    @property
    def n_people(self) -> int:
        return self.parts[0].n_people

    @property
    def n_variants(self) -> int:
        return sum(part.n_variants for part in self.parts)

    @property
    def has_dosages(self) -> bool:
        return any(part.has_dosages for part in self.parts)

    @property
    def people(self) -> pd.DataFrame:
        """id, sex (1 male, 0 female) and the sample file's other columns as text."""
        return self.parts[0].read_people().copy(deep=False)

    @property
    def variants(self) -> pd.DataFrame:
        """chrom, pos, rsid, ref, alt, cm (NaN if the file has none) and, where the file has it, info."""
        return self._variants.copy(deep=False)

    @cached_property
    def _variants(self) -> pd.DataFrame:
        tables = [read_variant_file(part.variant_file) for part in self.parts]
        return pd.concat(tables, ignore_index=True).drop(columns=["record", "allele"])

    def dosages(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """float32; NaN is missing."""
        return self._read("dosages", variants, people)

    def calls(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """int8; -1 is missing. A dosage gives the nearest call."""
        return self._read("calls", variants, people)

    def packed(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """uint8 rows in .bed coding, four calls to a byte; unused bits are zero."""
        return self._read("packed", variants, people)

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """int8, variants x (2 x people): person i has columns 2i and 2i + 1. -1 is missing; phase is required."""
        return self._read("haplotypes", variants, people)

    def _read(self, form: str, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        variants = checked_indices(variants, self.n_variants)
        if people is not None:
            people = checked_indices(people, self.n_people)
            if len(people) == self.n_people and (people[1:] > people[:-1]).all():
                people = None
        starts = np.cumsum([0, *(part.n_variants for part in self.parts)])
        owners = np.searchsorted(starts, variants, "right") - 1
        used = np.unique(owners) if len(variants) else [0]
        pieces = [getattr(self.parts[i], form)(variants[owners == i] - starts[i], people) for i in used]
        if len(pieces) == 1:
            return pieces[0]
        result = np.empty((len(variants), pieces[0].shape[1]), pieces[0].dtype)
        for i, piece in zip(used, pieces, strict=True):
            result[owners == i] = piece
        return result


def checked_indices(indices: np.ndarray, size: int) -> np.ndarray:
    """The kernels do not check bounds, and a row of -1 means "not genotyped", never "the last person"."""
    indices = np.asarray(indices)
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
        raise IndexError(f"Indices must be integers from 0 to {size - 1}.")
    return indices.astype(np.int64, copy=False)


def open_genotypes(path: Path | str, scratch: Path | str | None = None) -> Genotypes:
    """Open a .bed, .pgen, VCF, BCF or BGEN file, or one for each `{chrom}`.

    A VCF is decoded once, into the folder `scratch`; without one, into a folder that lasts as long as this process.
    Other formats are read in place, as their variants are asked for.

    >>> import tempfile
    >>> from analysis.formats.genotypes.bed import write_bed
    >>> variants = pd.DataFrame({"chrom": ["1"], "pos": 100, "rsid": "rs1", "ref": "G", "alt": "A"})
    >>> people, calls = pd.DataFrame({"id": ["ann", "bo"]}), np.array([[0, 2]], np.int8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     open_genotypes(write_bed(Path(folder, "cohort"), variants, people, [calls]))
    Genotypes: calls of 2 people at 1 variants, from cohort.bed
    """
    parts = [_open_part(file, Path(scratch) if scratch else None) for file in existing_files(Path(path))]
    ids = parts[0].read_people()["id"]
    for part in parts[1:]:
        if not part.read_people()["id"].equals(ids):
            raise InputError(
                f"{part.path.name} and {parts[0].path.name} do not list the same people in the same order. "
                "Export every chromosome for the same people, or move this file away."
            )
    return Genotypes(tuple(parts))


def existing_files(path: Path) -> list[Path]:
    """The genotype files themselves, once they and their companions are known to be there."""
    if genotype_format(path) is None:
        raise InputError(f"{path.name}: name the .bed, .pgen, .vcf, .vcf.gz, .bcf or .bgen file, with its extension.")
    if any(PLACEHOLDER in str(file) for file in chromosome_files(path)):
        raise InputError(f"{path}: no file matches, with 1, 2, ... in place of {PLACEHOLDER}. Check the path.")
    if absent := [file for file in genotype_files(path) if not file.is_file()]:
        raise InputError(*(f"{file} does not exist, and the genotypes need it. Check the path." for file in absent))
    return chromosome_files(path)


def genotyped_people(path: Path) -> pd.DataFrame:
    """As `open_genotypes(path).people`, without the cost of listing variants or decoding a VCF."""
    file = existing_files(path)[0]
    match genotype_format(file):
        case "vcf":
            return vcf_people(file)
        case "bgen":
            return bgen_people(file)
        case _:
            return read_sample_file(companions(file)[1])


def _open_part(file: Path, scratch: Path | None) -> GenotypeFile:
    match genotype_format(file):
        case "bed":
            return open_bed(file, *companions(file))
        case "pgen":
            return open_pgen(file, *companions(file))
        case "bgen":
            return open_bgen(file, scratch)
        case _:
            return open_vcf(file, scratch)
