"""BGEN, through the bgen library. The first allele is taken as REF; the harmoniser turns weights either way."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import nearest_calls
from analysis.formats.genotypes.part import GenotypeFile, damaged, kept_open, of_people, read_once
from analysis.formats.genotypes.probabilities import phased_dosage, unphased_dosage
from analysis.formats.genotypes.scratch import PVAR_HEADER, derived_folder
from analysis.formats.genotypes.sidecars import people_table, read_sample_file, read_variant_file
from analysis.runtime.errors import InputError


@dataclass(frozen=True)
class BgenFile(GenotypeFile):
    def read_people(self) -> pd.DataFrame:
        return bgen_people(self.path)

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return nearest_calls(self.dosages(variants, people))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        dosages = np.empty((len(variants), self.n_people if people is None else len(people)), np.float32)
        sites = read_variant_file(self.variant_file)[["record", "allele"]].take(variants)
        with _reader(self.path) as reader:
            for i, (record, allele) in enumerate(sites.to_numpy()):
                dosages[i] = of_people(_dosage(reader[record], allele)[None], people)
        return dosages


def open_bgen(path: Path, scratch: Path | None) -> BgenFile:
    n_people = len(bgen_people(path))
    variant_file = derived_folder(path, scratch, "variants", partial(_list_variants, path)) / "variants.pvar"
    bgen = BgenFile(path, n_people, len(read_variant_file(variant_file)), True, variant_file)
    bgen.dosages(np.array([bgen.n_variants - 1]), None)  # a truncated file fails here
    return bgen


def bgen_people(path: Path) -> pd.DataFrame:
    """From the .sample file of the same name, or else from the IDs inside the file."""
    sample_file = path.with_suffix(".sample")
    if not sample_file.exists():
        return _embedded_people(path)
    people = read_sample_file(sample_file)
    with _reader(path) as reader:
        held = reader.header.nsamples
    if len(people) != held:
        raise InputError(f"{sample_file.name} lists {len(people):,} people, but {path.name} has {held:,}. Use its own.")
    return people


@read_once
def _embedded_people(path: Path) -> pd.DataFrame:
    with _reader(path) as reader:
        ids = reader.samples if reader.header.has_sample_ids else None
    if ids is None:
        raise InputError(f"{path.name} holds no IDs. Put its sample file beside it, as {path.stem}.sample.")
    return people_table(path, pd.DataFrame({"IID": ids}))


@contextmanager
def _reader(path: Path) -> Iterator[Any]:
    from bgen import BgenReader

    try:
        yield kept_open(path, lambda: BgenReader(path, delay_parsing=True))
    except (ValueError, RuntimeError, IndexError) as error:
        raise damaged(path, error) from None


def _list_variants(path: Path, folder: Path) -> None:
    """Walking the file is slow, so the list is kept. The walk also shows whether the .bgi index is this file's."""
    from bgen import BgenReader

    with _reader(path) as indexed, (folder / "variants.pvar").open("w", encoding="utf-8") as sites:
        sites.write(PVAR_HEADER)
        with BgenReader(path, delay_parsing=True) as reader:
            for each in reader:
                ref, *alts = each.alleles
                sites.write(f"{each.chrom or 0}\t{each.pos}\t{each.rsid or '.'}\t{ref}\t{','.join(alts) or '.'}\t.\n")
        if len(indexed) != indexed.header.nvariants or indexed[-1].fileoffset != each.fileoffset:
            raise ValueError("its .bgi index belongs to another file")


def _dosage(variant: Any, allele: int) -> np.ndarray:
    n_alleles = len(variant.alleles)
    if n_alleles == 2 and (variant.ploidy == 2).all() and not variant.is_phased:
        return variant.alt_dosage
    probabilities = variant.probabilities
    return (phased_dosage if variant.is_phased else unphased_dosage)(probabilities, n_alleles, allele)
