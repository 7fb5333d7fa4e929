"""This module reads VCF and BCF through cyvcf2, and writes VCF.

Parsing text costs a hundred times what reading binary calls does, and a study makes many passes. So a file is parsed
once, into a .pgen that keeps its dosages or its phase, and every later read goes to that. The writers need no library.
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

from analysis.formats.genotypes.opening import damaged, derived_folder
from analysis.formats.genotypes.pgen import PGEN_MISSING, PgenFile, open_pgen
from analysis.formats.genotypes.probabilities import unphased_dosage
from analysis.formats.genotypes.sidecars import QUALITY_KEYS, people_table
from analysis.formats.libraries import optional_library
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.progress import track

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_ANY_OTHER_ALLELE = ("<NON_REF>", "<*>")
_NO_SECOND_ALLELE = -2
_FEWEST_RECORDS = 20  # of one person, from which the lack of any 0/0 call is no chance


@dataclass(frozen=True)
class DosageVcf(PgenFile):
    """The .pgen holds the dosages; haplotypes are decoded into another when first asked for."""

    source: Path = field(compare=False)
    scratch: Path = field(compare=False)

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return _decoded(self.source, self.scratch, dosages=False).haplotypes(variants, people)


def open_vcf(path: Path, scratch: Path | None) -> PgenFile:
    with closing(_reader(path)) as reader:
        dosages = bool(re.search(r"^##FORMAT=<ID=(DS|HDS|GP),", reader.raw_header, re.MULTILINE))
    decoded = _decoded(path, scratch, dosages=dosages)
    return DosageVcf(**vars(decoded), source=path, scratch=decoded.path.parents[2]) if dosages else decoded


def vcf_people(path: Path) -> pd.DataFrame:
    """Read the people from the header alone."""
    with closing(_reader(path)) as reader:
        return people_table(path, pd.DataFrame({"IID": reader.samples}))


def _reader(path: Path) -> Any:
    cyvcf2 = optional_library("cyvcf2", path)
    _check_ending(path)
    try:
        reader = cyvcf2.VCF(str(path))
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
    folder = derived_folder([path], scratch, "dosages" if dosages else "calls", partial(_decode, path, dosages))
    return open_pgen(folder / path.name, folder / "variants.pvar", folder / "people.psam")


def _decode(path: Path, dosages: bool, folder: Path) -> None:
    """The .pgen takes the VCF's own name, which is what a later message should quote."""
    pgenlib = optional_library("pgenlib", path)
    ids = vcf_people(path)["id"]
    (folder / "people.psam").write_text("#IID\tSEX\n" + "".join(ids + "\tNA\n"), encoding="utf-8")
    n_variants = _list_variants(path, folder / "variants.pvar")
    tracks = {"dosage_present": True} if dosages else {"hardcall_phase_present": True}
    writer = pgenlib.PgenWriter(bytes(folder / path.name), len(ids), n_variants, nonref_flags=False, **tracks)
    reference_calls = 0
    for record, allele, alt in track(_split_records(path, genotypes=True), f"Decoding {path.name}", n_variants):
        failed = _failed_calls(record, reference_only=alt == ".")
        if dosages:
            values = _dosages(path, record, allele)
            writer.append_dosages(values if failed is None else np.where(failed, np.float32(PGEN_MISSING), values))
        else:
            carried, phased = _alleles(path, record, allele)
            if failed is not None:
                carried.reshape(-1, 2)[failed] = PGEN_MISSING
            writer.append_partially_phased(carried, phased)
            reference_calls += len(ids) == 1 and record.FILTER != "RefCall" and not any(record.genotypes[0][:-1])
    writer.close()
    if len(ids) == 1 and not dosages and n_variants >= _FEWEST_RECORDS and not reference_calls:
        raise InputError(
            f"{path.name} has no reference calls: it lists only the sites at which this person differs from the "
            "reference, so any other site could be 0/0 or not sequenced. Give the gVCF, or call the scores' sites too."
        )


def _failed_calls(record: Any, *, reference_only: bool) -> np.ndarray | None:
    """Mark who fails the call filter FT, or is 0/0 in a gVCF only for want of reads. None means nobody."""
    fields, failed = record.FORMAT, []
    if "FT" in fields:
        failed.append(~np.isin(record.format("FT"), ("PASS", ".", "")))
    if reference_only:
        failed += [record.format(key)[:, 0] == 0 for key in ("GQ", "DP", "MIN_DP") if key in fields]
    return np.any(failed, axis=0) if failed else None


def _list_variants(path: Path, pvar: Path) -> int:
    """Make a quick first pass, as a .pgen must know its number of variants in advance."""
    n_variants, site, last = 0, -1, None
    with pvar.open("w", encoding="utf-8") as sites:
        sites.write("#CHROM\tPOS\tID\tREF\tALT\tFILTER\tINFO\tSITE\tEND\n")
        for record, allele, alt in _split_records(path, genotypes=False):
            site, last = site + (record is not last), record
            end = record.end if alt == "." and record.end > record.POS else 0
            sites.write(
                f"{record.CHROM}\t{record.POS}\t{record.ID or '.'}\t{record.REF}\t{alt}\t{record.FILTER or '.'}\t"
                f"{_quality(record, allele)}\t{site}\t{end}\n"
            )
            n_variants += 1
    if not n_variants:
        raise InputError(f"{path.name} has no variants. Export it again.")
    return n_variants


def _split_records(path: Path, *, genotypes: bool) -> Iterator[tuple[Any, int, str]]:
    """Yield each record with the number and text of each ALT allele. A reference-only site has the ALT allele `.`."""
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
    """Return which haplotypes carry the allele, and who is phased. A haploid call counts twice, as in PLINK."""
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
    """Take DS, or else HDS or GP. People who have none, as at the typed variants of a merged file, get their GT."""
    fields, n_alleles = record.FORMAT, len(record.ALT) + 1
    if "DS" in fields and (given := _floats(record, "DS")).shape[1] >= allele:
        dosages = given[:, allele - 1].astype(np.float32)
        if "GT" in fields and not record.CHROM.removeprefix("chr").isdigit():
            calls = record.genotype.array()
            dosages[(calls[:, -2] == _NO_SECOND_ALLELE) | (calls.shape[1] == 2)] *= 2
    elif "HDS" in fields and n_alleles == 2:
        first, second = (given := _floats(record, "HDS"))[:, 0], given[:, -1]
        dosages = first + np.where(np.isnan(second), first, second)
    elif "GP" in fields and n_alleles > 1 and not ((given := _floats(record, "GP")) > 1).any():  # not Phred
        dosages = unphased_dosage(given, n_alleles, allele)
        dosages[np.nansum(given, axis=1) == 0] = np.nan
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
