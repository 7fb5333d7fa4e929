"""This module reads and writes PLINK 2 binary files, through pgenlib."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.opening import damaged, kept_open, read_once
from analysis.formats.genotypes.packing import MISSING, nearest_calls
from analysis.formats.genotypes.part import GenotypeFile, of_people
from analysis.formats.genotypes.sidecars import read_sample_file, read_variant_file
from analysis.formats.libraries import optional_library
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic, write_text

PGEN_MISSING = -9
_BLOCK = 1 << 16  # variants to a block of the header
_DOSAGE_BITS = 0x60


@dataclass(frozen=True)
class PgenFile(GenotypeFile):
    sample_file: Path
    multiallelic: bool

    def read_people(self) -> pd.DataFrame:
        return read_sample_file(self.sample_file)

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        if self.has_dosages:
            return nearest_calls(self.dosages(variants, people))
        calls = np.empty((len(variants), self.n_people), np.int8)
        records, alleles = self._records(variants)
        with self._reader() as reader:
            if self.multiallelic:
                for record, allele, row in zip(records, alleles, calls, strict=True):
                    reader.read(record, row, allele)
            else:
                reader.read_list(records, calls)
        return np.maximum(of_people(calls, people), np.int8(MISSING))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        if not self.has_dosages:
            return super().dosages(variants, people)
        row = np.empty(self.n_people, np.float32)
        dosages = np.empty((len(variants), self.n_people if people is None else len(people)), np.float32)
        with self._reader() as reader:
            for i, (record, allele) in enumerate(zip(*self._records(variants), strict=True)):
                reader.read_dosages(record, row, allele)
                dosages[i] = row if people is None else row.take(people)
        dosages[dosages < 0] = np.nan
        return dosages

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        chosen = slice(None) if people is None else people
        pairs, phased = np.empty((self.n_people, 2), np.int32), np.empty(self.n_people, np.uint8)
        haplotypes = np.empty((len(variants), *pairs[chosen].shape), np.int8)
        with self._reader() as reader:
            for i, (record, allele) in enumerate(zip(*self._records(variants), strict=True)):
                reader.read_alleles_and_phasepresent(record, pairs.reshape(-1), phased)
                codes = pairs[chosen]
                if ((codes[:, 0] != codes[:, 1]) & (phased[chosen] == 0)).any():
                    site = read_variant_file(self.variant_file).iloc[variants[i]]
                    raise InputError(
                        f"{self.path.name} has an unphased call at {site['chrom']}:{site['pos']}, and haplotypes "
                        "are needed. Phase the file first."
                    )
                haplotypes[i] = np.where(codes < 0, MISSING, codes == allele)
        return haplotypes.reshape(len(variants), 2 * haplotypes.shape[1])

    def _records(self, variants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.multiallelic:
            return variants.astype(np.uint32), np.ones(len(variants), np.uint32)
        first_variant = _first_variants(self.variant_file)
        records = np.searchsorted(first_variant, variants, "right") - 1
        return records.astype(np.uint32), (variants - first_variant[records] + 1).astype(np.uint32)

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            yield kept_open(self.path, self._open_reader)
        except RuntimeError as error:
            raise damaged(self.path, error) from None

    def _open_reader(self) -> Any:
        pgenlib = optional_library("pgenlib", self.path)
        offsets = None
        if self.multiallelic:
            first_variant = np.append(_first_variants(self.variant_file), self.n_variants)
            offsets = (first_variant + np.arange(len(first_variant))).astype(np.uintp)
        return pgenlib.PgenReader(bytes(self.path), self.n_people, allele_idx_offsets=offsets)


@read_once
def _first_variants(variant_file: Path) -> np.ndarray:
    """Return, for each record, the index of the variant that stands for its first ALT allele."""
    return np.flatnonzero(read_variant_file(variant_file)["allele"] == 1)


def open_pgen(path: Path, variant_file: Path, sample_file: Path) -> PgenFile:
    n_people, n_variants = len(read_sample_file(sample_file)), len(read_variant_file(variant_file))
    n_records = len(_first_variants(variant_file))
    try:
        records_held, people_held, has_dosages = _header(path)
    except struct.error:
        raise damaged(path, "its header is incomplete") from None
    if (records_held, people_held) != (n_records, n_people):
        raise InputError(
            f"{path.name} holds {records_held:,} variants of {people_held:,} people, but {variant_file.name} lists "
            f"{n_records:,} and {sample_file.name} {n_people:,}. Use the three files that were written together."
        )
    pgen = PgenFile(path, n_people, n_variants, has_dosages, variant_file, sample_file, n_records < n_variants)
    pgen.calls(np.array([n_variants - 1]), None)  # a truncated file fails here
    return pgen


def _header(path: Path) -> tuple[int, int, bool]:
    """Read the numbers of records and people, and whether any record has dosages, which pgenlib does not tell."""
    with path.open("rb") as file:
        magic, mode, n_records, n_people, control = struct.unpack("<2sBIIB", file.read(12))
        if magic != b"\x6c\x1b" or mode not in (0x02, 0x03, 0x04, 0x10, 0x11):
            raise InputError(f"{path.name} is not a self-contained .pgen file. Rewrite it with plink2 --make-pgen.")
        if mode < 0x10 or not 4 <= control & 0xF < 8:  # fixed-width records, or record types too short for dosages
            return n_records, n_people, mode in (0x03, 0x04)
        file.seek(8 * -(-n_records // _BLOCK), 1)
        other_bytes = (control & 3) + 1 + (control >> 4 & 3)
        for start in range(0, n_records, _BLOCK):
            size = min(_BLOCK, n_records - start)
            if (np.frombuffer(file.read(size), np.uint8) & _DOSAGE_BITS).any():
                return n_records, n_people, True
            file.seek(size * other_bytes + (_BLOCK // 8 if control >> 6 == 3 else 0), 1)
    return n_records, n_people, False


def write_pgen(path: Path, n_variants: int, n_people: int, chunks: Iterable[np.ndarray]) -> None:
    """Each chunk holds everyone's ALT dosages at the next variants; NaN is missing."""
    pgenlib = optional_library("pgenlib", path)
    with atomic(path) as partial:
        writer = pgenlib.PgenWriter(bytes(partial), n_people, n_variants, nonref_flags=False, dosage_present=True)
        for chunk in chunks:
            writer.append_dosages_batch(np.nan_to_num(chunk, nan=PGEN_MISSING).astype(np.float32, order="C"))
        writer.close()


def write_pvar(path: Path, variants: pd.DataFrame) -> None:
    """Write chrom, pos, rsid, ref, alt and info, with cm if every variant has it."""
    table = variants[["chrom", "pos", "rsid", "ref", "alt"]].set_axis(["#CHROM", "POS", "ID", "REF", "ALT"], axis=1)
    table["INFO"] = "R2=" + variants["info"].round(4).astype("str")
    if variants["cm"].notna().all():
        table["CM"] = variants["cm"].round(6)
    _write_fields(path, table, missing=".")


def write_psam(path: Path, people: pd.DataFrame) -> None:
    """`people` is a `Genotypes.people`, and reads back as the same table."""
    first = [name for name in ("FID", "IID") if name in people]
    table = people[first].assign(SEX=people["sex"].map({1: "1", 0: "2"}))
    table = table.join(people.drop(columns=["id", "sex", *first]))
    _write_fields(path, table.rename(columns={first[0]: f"#{first[0]}"}), missing="NA")


def _write_fields(path: Path, table: pd.DataFrame, missing: str) -> None:
    """PLINK's files know no quoting."""
    first, *rest = (table[name].astype("str").fillna(missing) for name in table)
    write_text(path, "\n".join(["\t".join(table.columns), *first.str.cat(rest, sep="\t"), ""]))
