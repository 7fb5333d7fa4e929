"""This module reads BGEN. The first allele is taken as REF; the harmoniser turns weights either way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.opening import damaged, derived_folder, kept_open, read_once
from analysis.formats.genotypes.packing import nearest_calls
from analysis.formats.genotypes.part import GenotypeFile, of_people
from analysis.formats.genotypes.probabilities import phased_dosage, unphased_dosage
from analysis.formats.genotypes.sidecars import people_table, read_sample_file, read_variant_file
from analysis.formats.libraries import optional_library
from analysis.runtime.errors import InputError


@dataclass(frozen=True)
class BgenFile(GenotypeFile):
    sample_file: Path | None

    def read_people(self) -> pd.DataFrame:
        return bgen_people(self.path, self.sample_file)

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return nearest_calls(self.dosages(variants, people))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        dosages = np.empty((len(variants), self.n_people if people is None else len(people)), np.float32)
        sites = read_variant_file(self.variant_file)[["record", "allele"]].take(variants)
        with _reader(self.path) as reader:
            for i, (record, allele) in enumerate(sites.to_numpy()):
                dosages[i] = of_people(_dosage(reader[record], allele)[None], people)
        return dosages


def open_bgen(path: Path, scratch: Path | None, sample_file: Path | None = None) -> BgenFile:
    n_people = len(bgen_people(path, sample_file))
    variant_file = derived_folder([path], scratch, "variants", partial(_list_variants, path)) / "variants.pvar"
    bgen = BgenFile(path, n_people, len(read_variant_file(variant_file)), True, variant_file, sample_file)
    bgen.dosages(np.array([bgen.n_variants - 1]), None)  # a truncated file fails here
    return bgen


def bgen_people(path: Path, sample_file: Path | None = None) -> pd.DataFrame:
    """Take the people from `sample_file`, or else from the .sample of the same name, or else from inside the file.

    A file of other people than `sample_file` lists, as that of chromosome X often is, needs its own .sample.
    """
    own = path.with_suffix(".sample")
    candidates = [*([sample_file] if sample_file else []), *([own] if own.exists() else [])]
    if not candidates:
        return _embedded_people(path)
    with _reader(path) as reader:
        held = reader.header.nsamples
    for candidate in candidates:
        if len(people := read_sample_file(candidate)) == held:
            return people
    raise InputError(
        f"{candidate.name} lists {len(people):,} people, but {path.name} has {held:,}. Use its own sample file, and "
        f"put it beside it as {own.name}."
    )


@read_once
def _embedded_people(path: Path) -> pd.DataFrame:
    with _reader(path) as reader:
        ids = reader.samples if reader.header.has_sample_ids else None
    if ids is None:
        raise InputError(f"{path.name} holds no IDs. Name its .sample file in the cohort's `sample_file`.")
    return people_table(path, pd.DataFrame({"IID": ids}))


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    bgen = optional_library("bgen", path)
    try:
        yield kept_open(path, lambda: bgen.BgenReader(path, delay_parsing=True))
    except (ValueError, RuntimeError, IndexError) as error:
        raise damaged(path, error) from None


def _list_variants(path: Path, folder: Path) -> None:
    """Walking the file is slow, so the list is kept. The walk also shows whether the .bgi index is this file's."""
    with _reader(path) as indexed, (folder / "variants.pvar").open("w", encoding="utf-8") as sites:
        sites.write("#CHROM\tPOS\tID\tREF\tALT\n")
        with optional_library("bgen", path).BgenReader(path, delay_parsing=True) as reader:
            for each in reader:
                ref, *alts = each.alleles
                sites.write(f"{each.chrom or 0}\t{each.pos}\t{each.rsid or '.'}\t{ref}\t{','.join(alts) or '.'}\n")
        if len(indexed) != indexed.header.nvariants or indexed[-1].fileoffset != each.fileoffset:
            raise ValueError("its .bgi index belongs to another file")


def _dosage(variant: Any, allele: int) -> np.ndarray:
    n_alleles = len(variant.alleles)
    if n_alleles == 2 and (variant.ploidy == 2).all() and not variant.is_phased:
        return variant.alt_dosage
    probabilities = variant.probabilities
    return (phased_dosage if variant.is_phased else unphased_dosage)(probabilities, n_alleles, allele)
