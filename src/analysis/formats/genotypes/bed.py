"""This module reads and writes PLINK 1 binary files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.opening import damaged
from analysis.formats.genotypes.packing import pack, row_bytes, unpack
from analysis.formats.genotypes.part import GenotypeFile
from analysis.formats.genotypes.sidecars import read_sample_file, read_variant_file
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic

MAGIC = b"\x6c\x1b\x01"
_FEWEST_CHECKED = 200  # variants, from which the number of people is checked


@dataclass(frozen=True)
class BedFile(GenotypeFile):
    sample_file: Path

    def read_people(self) -> pd.DataFrame:
        return read_sample_file(self.sample_file)

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return unpack(self._rows(variants), self.n_people, people)

    def packed(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return self._rows(variants) if people is None else super().packed(variants, people)

    def check_size(self) -> None:
        expected, size = len(MAGIC) + self.n_variants * row_bytes(self.n_people), self.path.stat().st_size
        if size != expected:
            raise damaged(
                self.path,
                f"it has {size:,} bytes, but the variants of {self.variant_file.name} and the people of "
                f"{self.sample_file.name} need {expected:,}",
            )

    def check_last_byte(self) -> None:
        """A byte holds four people, so the size cannot show that the sample file is out by up to three."""
        if self.n_variants < _FEWEST_CHECKED:
            return
        mapped = np.memmap(self.path, np.uint8, "r", len(MAGIC), (self.n_variants, row_bytes(self.n_people)))
        last_bytes = np.array(mapped[:: max(self.n_variants // _FEWEST_CHECKED, 1), -1])
        last_person = last_bytes >> 2 * ((self.n_people - 1) % 4)
        # Unused bits are constant, and zero as PLINK writes them: two ALT alleles at every variant.
        too_few = np.ptp(last_person >> 2) > 0
        too_many = not last_person.any() and np.count_nonzero(last_bytes) > len(last_bytes) / 4
        if too_few or too_many:
            raise InputError(
                f"{self.sample_file.name} lists {self.n_people:,} people, but {self.path.name} holds the calls of "
                f"{'more' if too_few else 'fewer'}. Use the files that were written together, without editing rows."
            )

    def _rows(self, variants: np.ndarray) -> np.ndarray:
        self.check_size()
        width = row_bytes(self.n_people)
        if len(variants) and (np.diff(variants) == 1).all():
            flat = np.fromfile(self.path, np.uint8, len(variants) * width, offset=len(MAGIC) + int(variants[0]) * width)
            rows = flat.reshape(len(variants), width)
        else:  # mapped afresh each time, so that pages already read do not stay in this process's memory
            mapped = np.memmap(self.path, np.uint8, "r", len(MAGIC), (self.n_variants, width))
            rows = np.asarray(mapped).take(variants, axis=0)
        rows[:, -1] &= 0xFF >> 2 * (-self.n_people % 4)
        return rows


def open_bed(path: Path, variant_file: Path, sample_file: Path) -> BedFile:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{path.name} is not a variant-major PLINK .bed file. Rewrite it with plink --make-bed.")
    counts = len(read_sample_file(sample_file)), len(read_variant_file(variant_file))
    bed = BedFile(path, *counts, False, variant_file, sample_file)
    bed.check_size()
    bed.check_last_byte()
    return bed


def write_bed(prefix: Path, variants: pd.DataFrame, people: pd.DataFrame, chunks: Iterable[np.ndarray]) -> Path:
    """Write PREFIX.bed, .bim and .fam, and return the .bed's path.

    `variants` has chrom, pos, rsid, ref, alt and optionally cm; `people` has id and optionally sex. Each chunk holds
    the next variants for everyone: int8 calls (-1 missing), or uint8 rows that are already packed.
    """
    bed, bim, fam = (prefix.with_name(prefix.name + suffix) for suffix in (".bed", ".bim", ".fam"))
    with atomic(bed) as partial, partial.open("wb") as file:
        file.write(MAGIC)
        for chunk in chunks:
            file.write((chunk if chunk.dtype == np.uint8 else pack(chunk)).tobytes())
        if file.tell() != len(MAGIC) + len(variants) * row_bytes(len(people)):
            raise ValueError(f"The chunks do not hold {len(variants)} variants of {len(people)} people.")
    sites = variants.reindex(columns=["chrom", "rsid", "cm", "pos", "alt", "ref"]).fillna({"rsid": ".", "cm": 0})
    sex = people["sex"].map({1: 1, 0: 2}).fillna(0).astype(int) if "sex" in people else 0
    pedigree = pd.DataFrame({"FID": people["id"], "IID": people["id"], "PAT": 0, "MAT": 0, "SEX": sex, "PHENO": -9})
    for path, table in ((bim, sites), (fam, pedigree)):
        with atomic(path) as partial:
            table.to_csv(partial, sep="\t", header=False, index=False, lineterminator="\n")
    return bed
