"""This module opens genotypes in any format, in one file or one for each chromosome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import open_bed
from analysis.formats.genotypes.bgen import bgen_people, open_bgen
from analysis.formats.genotypes.part import GenotypeFile
from analysis.formats.genotypes.pgen import open_pgen
from analysis.formats.genotypes.sidecars import people_table, read_sample_file
from analysis.formats.genotypes.single_people import export_people, merge_people, open_array_exports
from analysis.formats.genotypes.vcf import open_vcf, vcf_people
from analysis.formats.genotypes.views import passing_sites, reference_sites, with_people_of
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import (
    PLACEHOLDER,
    GenotypeFiles,
    GenotypeSource,
    as_genotype_files,
    chromosome_files,
    companions,
    genotype_files,
    genotype_format,
)


@dataclass(frozen=True)
class Genotypes:
    """A cohort's genotypes are read on demand, so this is cheap to send to a worker and safe across threads.

    `variants` and `people` arguments are integer index arrays, in any order. Results are variants x people and count
    the ALT allele. A record with several ALT alleles appears as one variant for each.
    """

    parts: tuple[GenotypeFile, ...]
    n_filtered: int = 0  # variants that were left out because their site fails its FILTER

    def __repr__(self) -> str:
        others = f" and {len(self.parts) - 1} more files" if len(self.parts) > 1 else ""
        left_out = f"; {self.n_filtered:,} more fail their FILTER" if self.n_filtered else ""
        kind = "dosages" if self.has_dosages else "calls"
        size = f"{self.n_people:,} people at {self.n_variants:,} variants"
        return f"Genotypes: {kind} of {size}, from {self.parts[0].path.name}{others}{left_out}"

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts, "n_filtered": self.n_filtered}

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
        """The table has id, sex (1 male, 0 female) and the sample file's other columns as text."""
        return self.parts[0].read_people().copy(deep=False)

    @property
    def variants(self) -> pd.DataFrame:
        """The table has chrom, pos, rsid, ref, alt, cm (NaN if the file has none) and any imputation `info`."""
        return self._variants.copy(deep=False)

    @cached_property
    def _variants(self) -> pd.DataFrame:
        table = pd.concat([part.read_variants() for part in self.parts], ignore_index=True)
        return table.drop(columns=["record", "allele", "site", "passed", "end"], errors="ignore")

    def other_alts(self, variants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return places in `variants`, and for each the index of another ALT allele of the same multi-allelic site.

        The copies of REF at such a site are two less the dosages of all its ALT alleles.
        """
        variants, starts = checked_indices(variants, self.n_variants), self._site_starts
        site = np.searchsorted(starts, variants, "right") - 1
        sizes = starts[site + 1] - starts[site]
        places = np.repeat(np.arange(len(variants)), sizes)
        others = np.repeat(starts[site] - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(places))
        return places[others != variants[places]], others[others != variants[places]]

    @cached_property
    def _site_starts(self) -> np.ndarray:
        changes = [np.diff(part.read_variants()["site"].to_numpy(), prepend=-1) != 0 for part in self.parts]
        return np.flatnonzero(np.concatenate([*changes, [True]]))

    def with_reference_sites(self, sites: pd.DataFrame) -> Genotypes:
        """Add, after the other variants, those of `sites` that lie in a gVCF's reference blocks.

        `sites` has chrom, pos, ref and alt, and may have rsid. Its alleles may be the wrong way round, if they all
        are: the sites that have records of their own must show which is REF.
        """
        found = reference_sites(self.parts, self._variants, sites)
        return replace(self, parts=(*self.parts, found)) if found else self

    def dosages(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """Read dosages as float32, with NaN for missing."""
        return self._read("dosages", variants, people)

    def calls(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """Read calls as int8, with -1 for missing. A dosage gives the nearest call."""
        return self._read("calls", variants, people)

    def packed(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """Read uint8 rows in .bed coding, four calls to a byte. Unused bits are zero."""
        return self._read("packed", variants, people)

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
        """Read phased alleles as int8, with -1 for missing. Person i has the columns 2i and 2i + 1."""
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


def open_genotypes(
    path: GenotypeSource | str | Sequence[Path | str],
    scratch: Path | str | None = None,
    *,
    sample_file: Path | str | None = None,
) -> Genotypes:
    """Open a .bed, .pgen, VCF, gVCF, BCF or BGEN file, or a consumer's raw data; or one file for each `{chrom}`.

    A list of files may hold different people, such as one VCF each, or different variants of the same people.
    `sample_file` is one .sample for all BGEN files. Sites that fail their FILTER are left out.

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
    if not isinstance(path, GenotypeFiles):
        paths = [path] if isinstance(path, Path | str) else path
        path = GenotypeFiles(tuple(map(Path, paths)), Path(sample_file) if sample_file else None)
    files, folder = existing_files(path), Path(scratch) if scratch else None
    if genotype_format(files[0]) == "array":
        return Genotypes((open_array_exports(files, folder),))
    whole = [_open_file(file, folder, path.sample_file) for file in files]
    parts = [passing_sites(file) for file in whole]
    n_filtered = sum(file.n_variants for file in whole) - sum(part.n_variants for part in parts)
    if _people_differ(path):
        genotyped_people(path)
        return Genotypes((merge_people(parts, genotype_files(path), folder),), n_filtered)
    genotypes = Genotypes((parts[0], *(with_people_of(parts[0], part) for part in parts[1:])), n_filtered)
    if len(path.paths) > 1 and genotypes.variants.duplicated(["chrom", "pos", "ref", "alt"]).mean() > 0.1:
        raise InputError(
            f"{path.name}: the files have the same IDs and the same variants. Give each person their own ID, with "
            "`bcftools reheader --samples`, or list each file once."
        )
    return genotypes


def existing_files(source: GenotypeSource) -> list[Path]:
    """List the genotype files themselves, once they and their companions are known to be there."""
    named = as_genotype_files(source)
    if not named.paths:
        raise InputError("The list of genotype files is empty.")
    for path in named.paths:
        if genotype_format(path) is None:
            raise InputError(
                f"{path.name}: name the .bed, .pgen, .vcf, .vcf.gz, .bcf or .bgen file, with its extension; or a "
                "consumer's raw data, unzipped, as .txt or .csv."
            )
        if any(PLACEHOLDER in str(file) for file in chromosome_files(path)):
            raise InputError(f"{path}: no file matches, with 1, 2, ... in place of {PLACEHOLDER}. Check the path.")
    formats = {genotype_format(path) for path in named.paths}
    if "array" in formats and len(formats) > 1:
        raise InputError(f"{named.name}: a consumer's raw data cannot be listed with other formats. Use two cohorts.")
    if named.sample_file and formats != {"bgen"}:
        raise InputError(f"{named.name} is not BGEN, so `sample_file` would not be used. Remove it.")
    if absent := [file for file in genotype_files(source) if not file.is_file()]:
        raise InputError(*(f"{file} does not exist, and the genotypes need it. Check the path." for file in absent))
    return [file for path in named.paths for file in chromosome_files(path)]


def genotyped_people(source: GenotypeSource) -> pd.DataFrame:
    """Return `open_genotypes(source).people`, without the cost of listing variants or decoding a VCF."""
    named, files = as_genotype_files(source), existing_files(source)
    if genotype_format(files[0]) == "array":
        return export_people(files)
    if not _people_differ(named):
        return _file_people(files[0], named.sample_file)
    ids = pd.concat([_file_people(file, named.sample_file)["id"] for file in files], ignore_index=True)
    return people_table(Path(named.name), ids.to_frame("IID"))


def _people_differ(named: GenotypeFiles) -> bool:
    """Tell whether a list is of different people's files, and not of different variants of the same people."""
    if len(named.paths) == 1:
        return False
    first, second = (_file_people(chromosome_files(path)[0], named.sample_file)["id"] for path in named.paths[:2])
    return not first.isin(second).any()


def _file_people(file: Path, sample_file: Path | None) -> pd.DataFrame:
    match genotype_format(file):
        case "vcf":
            return vcf_people(file)
        case "bgen":
            return bgen_people(file, sample_file)
        case _:
            return read_sample_file(companions(file)[1])


def _open_file(file: Path, scratch: Path | None, sample_file: Path | None) -> GenotypeFile:
    match genotype_format(file):
        case "bed":
            return open_bed(file, *companions(file))
        case "pgen":
            return open_pgen(file, *companions(file))
        case "bgen":
            return open_bgen(file, scratch, sample_file)
        case _:
            return open_vcf(file, scratch)
