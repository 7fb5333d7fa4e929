"""VCF and BCF, through cyvcf2.

Parsing text costs a hundred times what reading binary calls does, and a study makes many passes. So a file is parsed
once, into a .pgen that keeps its dosages or its phase, and every later read goes to that.
"""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.part import damaged
from analysis.formats.genotypes.pgen import PGEN_MISSING, PgenFile, open_pgen
from analysis.formats.genotypes.probabilities import unphased_dosage
from analysis.formats.genotypes.scratch import PVAR_HEADER, derived_folder
from analysis.formats.genotypes.sidecars import QUALITY_KEYS, people_table
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.progress import track

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_ANY_OTHER_ALLELE = ("<NON_REF>", "<*>")
_NO_SECOND_ALLELE = -2


@dataclass(frozen=True)
class DosageVcf(PgenFile):
    """The .pgen holds the dosages; haplotypes are decoded into another when first asked for."""

    source: Path = field(compare=False)
    scratch: Path = field(compare=False)

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return _decoded(self.source, self.scratch, dosages=False).haplotypes(variants, people)


def open_vcf(path: Path, scratch: Path | None) -> PgenFile:
    with closing(_reader(path)) as reader:
        dosages = bool(re.search(r"^##FORMAT=<ID=(DS|GP),", reader.raw_header, re.MULTILINE))
    decoded = _decoded(path, scratch, dosages=dosages)
    return DosageVcf(**vars(decoded), source=path, scratch=decoded.path.parents[2]) if dosages else decoded


def vcf_people(path: Path) -> pd.DataFrame:
    """From the header alone."""
    with closing(_reader(path)) as reader:
        return people_table(path, pd.DataFrame({"IID": reader.samples}))


def _reader(path: Path) -> Any:
    from cyvcf2 import VCF

    _check_ending(path)
    try:
        reader = VCF(str(path))
    except Exception as error:  # cyvcf2 raises the base class
        raise InputError(f"{path.name} cannot be read as VCF or BCF ({error}). Check it with bcftools view.") from None
    if not reader.samples:
        raise InputError(f"{path.name} lists sites but no people. Give a file with genotype columns.")
    return reader


def _check_ending(path: Path) -> None:
    """htslib takes a file that was cut between two blocks, or within the last field, for a shorter one."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
        end = file.read()
    if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC" and end != _BGZF_END:
        raise damaged(path, "it lacks bgzip's end-of-file marker")
    if start.startswith(b"##") and not end.endswith(b"\n"):
        raise damaged(path, "its last line is unfinished")


def _decoded(path: Path, scratch: Path | None, *, dosages: bool) -> PgenFile:
    folder = derived_folder(path, scratch, "dosages" if dosages else "calls", partial(_decode, path, dosages))
    return open_pgen(folder / path.name, folder / "variants.pvar", folder / "people.psam")


def _decode(path: Path, dosages: bool, folder: Path) -> None:
    """The .pgen takes the VCF's own name, which is what a later message should quote."""
    from pgenlib import PgenWriter

    ids = vcf_people(path)["id"]
    (folder / "people.psam").write_text("#IID\tSEX\n" + "".join(ids + "\tNA\n"), encoding="utf-8")
    n_variants = _list_variants(path, folder / "variants.pvar")
    tracks = {"dosage_present": True} if dosages else {"hardcall_phase_present": True}
    writer = PgenWriter(bytes(folder / path.name), len(ids), n_variants, nonref_flags=False, **tracks)
    for record, allele, _ in track(_split_records(path, genotypes=True), f"Decoding {path.name}", n_variants):
        if dosages:
            writer.append_dosages(_dosages(path, record, allele))
        else:
            writer.append_partially_phased(*_alleles(path, record, allele))
    writer.close()


def _list_variants(path: Path, pvar: Path) -> int:
    """A quick first pass, as a .pgen must know its number of variants in advance."""
    n_variants = 0
    with pvar.open("w", encoding="utf-8") as sites:
        sites.write(PVAR_HEADER)
        for record, allele, alt in _split_records(path, genotypes=False):
            quality = _quality(record, allele)
            sites.write(f"{record.CHROM}\t{record.POS}\t{record.ID or '.'}\t{record.REF}\t{alt}\t{quality}\n")
            n_variants += 1
    if not n_variants:
        raise InputError(f"{path.name} has no variants. Export it again.")
    return n_variants


def _split_records(path: Path, *, genotypes: bool) -> Iterator[tuple[Any, int, str]]:
    """Each record with the number and text of each ALT allele. A reference-only site has the ALT allele `.`."""
    with closing(_reader(path)) as reader:
        if not genotypes:
            reader.set_samples([])
        try:
            for record in reader:
                named = [(number, alt) for number, alt in enumerate(record.ALT, 1) if alt not in _ANY_OTHER_ALLELE]
                for number, alt in named or [(1, ".")]:
                    yield record, number, alt
        except Exception as error:  # cyvcf2 raises the base class
            raise damaged(path, error) from None


def _alleles(path: Path, record: Any, allele: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each haplotype carries the allele, and who is phased. A haploid call counts twice, as in PLINK."""
    if "GT" not in record.FORMAT or (calls := record.genotype.array()).shape[1] > 3:
        raise InputError(
            f"{path.name} has no haploid or diploid GT at {record.CHROM}:{record.POS}. Remove that record."
        )
    first, second = calls[:, 0], calls[:, -2]
    second = np.where(second == _NO_SECOND_ALLELE, first, second)
    carried = np.empty((len(calls), 2), np.int32)
    carried[:, 0], carried[:, 1] = first == allele, second == allele
    carried[np.flatnonzero((first | second) < 0)] = PGEN_MISSING
    return carried.reshape(-1), calls[:, -1].astype(np.uint8)


def _dosages(path: Path, record: Any, allele: int) -> np.ndarray:
    """From DS, else GP; people who have neither, as at the typed variants of a merged file, get their GT."""
    fields, n_alleles = record.FORMAT, len(record.ALT) + 1
    if "DS" in fields and (given := _floats(record, "DS")).shape[1] >= allele:
        dosages = given[:, allele - 1].astype(np.float32)
        if "GT" in fields and not record.CHROM.removeprefix("chr").isdigit():
            calls = record.genotype.array()
            dosages[(calls[:, -2] == _NO_SECOND_ALLELE) | (calls.shape[1] == 2)] *= 2
    elif "GP" in fields and n_alleles > 1 and not ((given := _floats(record, "GP")) > 1).any():  # not Phred
        dosages = unphased_dosage(given, n_alleles, allele)
    else:
        dosages = np.full(len(_alleles(path, record, allele)[1]), np.nan, np.float32)
    absent = np.isnan(dosages)
    if (dosages < 0).any() or (dosages > 2.01).any():
        raise InputError(
            f"{path.name} has a dosage outside 0 to 2 at {record.CHROM}:{record.POS}. Write a missing one as `.`."
        )
    if absent.any() and "GT" in fields:
        dosages[absent] = _alleles(path, record, allele)[0].reshape(-1, 2)[absent].sum(axis=1)
    return np.where(dosages >= 0, np.minimum(dosages, 2), np.float32(PGEN_MISSING))


def _floats(record: Any, key: str) -> np.ndarray:
    """htslib marks missing values with signalling NaNs, which NumPy does not treat as it does its own."""
    values = record.format(key)
    return np.where(np.isnan(values), np.float32(np.nan), values)


def _quality(record: Any, allele: int) -> str:
    for key in QUALITY_KEYS:
        if (value := record.INFO.get(key)) is not None:
            value = value[min(allele, len(value)) - 1] if isinstance(value, tuple) else value
            return f"R2={value:.6g}" if isinstance(value, float) else f"R2={value}"
    return "."


def write_phased_vcf(path: Path, variants: pd.DataFrame, ids: list[str], chunks: Iterable[np.ndarray]) -> None:
    """`chunks` hold ALT alleles as 0 or 1, shaped (variants, 2, people), in the order of `variants`."""
    _write_vcf(path, variants, ids, (alleles.T + ord("0") for alleles in chain.from_iterable(chunks)), b"\t0|0")


def write_unphased_vcf(path: Path, variants: pd.DataFrame, ids: list[str], chunks: Iterable[np.ndarray]) -> None:
    """`chunks` hold calls, shaped (variants, people); -1 is missing."""
    spellings = np.frombuffer(b"000111..", np.uint8).reshape(4, 2)
    _write_vcf(path, variants, ids, (spellings[calls] for calls in chain.from_iterable(chunks)), b"\t0/0")


def _write_vcf(path: Path, variants: pd.DataFrame, ids: list[str], rows: Iterable[np.ndarray], form: bytes) -> None:
    """Each row has the two characters of each person's call."""
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={chrom}>" for chrom in variants["chrom"].unique()),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]),
    ]
    sites = variants[["chrom", "pos", "rsid", "ref", "alt"]].astype(str).itertuples(index=False)
    fields = np.tile(np.frombuffer(form, np.uint8), (len(ids), 1))
    with atomic(path) as partial, partial.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
        file.write("\n".join(header).encode() + b"\n")
        for site, alleles in zip(sites, rows, strict=True):
            fields[:, 1::2] = alleles
            file.write("\t".join([*site, ".", "PASS", ".", "GT"]).encode() + fields.tobytes() + b"\n")
