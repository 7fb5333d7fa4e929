"""This module checks genotype files before a run, without the wait for a large one to be decoded."""

from pathlib import Path

from analysis.formats.genotypes.source import existing_files, genotyped_people, open_genotypes
from analysis.runtime.input_files import GenotypeSource, genotype_format

_LARGEST_DECODED = 200 << 20  # bytes of VCF or BGEN that are worth reading through, to list its variants


def check_genotypes(source: GenotypeSource) -> None:
    """Raise what opening the files would, as far as that can be told without a pass over all the calls."""
    if _is_listed(source):
        open_genotypes(source)
    else:
        genotyped_people(source)
        for file in existing_files(source) if isinstance(source, Path) else ():
            genotyped_people(file)


def _is_listed(source: GenotypeSource) -> bool:
    """Say whether the variants are known without a pass over all the calls, which a VCF or a BGEN needs."""
    return genotype_format(existing_files(source)[0]) in ("bed", "pgen")


def is_quick_to_open(source: GenotypeSource) -> bool:
    """Say whether the variants are listed, or the files are small enough to read through."""
    return _is_listed(source) or sum(file.stat().st_size for file in existing_files(source)) <= _LARGEST_DECODED
