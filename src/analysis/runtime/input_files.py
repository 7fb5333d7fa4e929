"""This module finds the files behind a path. It needs only the standard library, as the runner calls it first."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PLACEHOLDER = "{chrom}"
_LETTERED = ("X", "XY", "Y", "M", "MT")
_FORMATS = {".bed": "bed", ".pgen": "pgen", ".bgen": "bgen", ".bcf": "vcf", ".vcf": "vcf", ".gvcf": "vcf"}
_FORMATS |= dict.fromkeys((".txt", ".csv", ".tsv"), "array")


@dataclass(frozen=True)
class GenotypeFiles:
    """One path cannot name these genotypes: a list of files, or BGEN files with a sample file of another name."""

    paths: tuple[Path, ...]
    sample_file: Path | None = None

    @property
    def name(self) -> str:
        return self.paths[0].name + (f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else "")

    def __str__(self) -> str:
        return str(self.paths[0].parent / self.name)


GenotypeSource = Path | GenotypeFiles


def genotype_source(paths: Path | Sequence[Path] | None, sample_file: Path | None = None) -> GenotypeSource | None:
    """Combine a cohort's `genotypes` and `sample_file`. One path alone stays a path."""
    listed = [paths] if isinstance(paths, Path) else list(paths or ())
    if not listed:
        return None
    return listed[0] if len(listed) == 1 and sample_file is None else GenotypeFiles(tuple(listed), sample_file)


def as_genotype_files(source: GenotypeSource) -> GenotypeFiles:
    return source if isinstance(source, GenotypeFiles) else GenotypeFiles((source,))


def genotype_format(path: Path) -> str | None:
    """Return `bed`, `pgen`, `bgen`, `vcf` (which covers BCF) or `array` (a consumer's export), by the file's name."""
    name = re.sub(r"(vcf|txt|csv|tsv)\.b?gz$", r"\1", path.name.lower())
    return _FORMATS.get(Path(name).suffix)


def chromosome_files(path: Path) -> list[Path]:
    """List the files for `{chrom}`, in chromosome order. A path without it, or with no such file, is itself."""
    first, *rest = str(path).split(PLACEHOLDER)
    if not rest:
        return [path]
    pattern = re.compile(re.escape(first) + r"(\d+|X|Y|XY|MT?)" + r"(?:\1)".join(map(re.escape, rest)))
    names = glob.glob("*".join(map(glob.escape, [first, *rest])))  # noqa: PTH207  (the wildcard may be in a folder)
    found = {match[1]: Path(name) for name in names if (match := pattern.fullmatch(name))}
    order = sorted(found, key=lambda chrom: int(chrom) if chrom.isdigit() else 1000 + _LETTERED.index(chrom))
    return [found[chrom] for chrom in order] or [path]


def companions(file: Path) -> list[Path]:
    """List what must lie beside a genotype file, its variants and its people, whether or not they exist."""

    def first_present(*suffixes: str) -> Path:
        candidates = [file.with_suffix(suffix) for suffix in suffixes]
        return next((candidate for candidate in candidates if candidate.exists()), candidates[0])

    match genotype_format(file):
        case "bed":
            return [first_present(".bim"), first_present(".fam")]
        case "pgen":
            return [first_present(".pvar", ".pvar.zst", ".pvar.gz", ".bim"), first_present(".psam", ".fam")]
        case "bgen" if file.with_suffix(".sample").exists():
            return [file.with_suffix(".sample")]
    return []


def genotype_files(source: GenotypeSource) -> list[Path]:
    """List every file that is read for these genotypes."""
    named = as_genotype_files(source)
    files = [each for path in named.paths for file in chromosome_files(path) for each in (file, *companions(file))]
    return [*files, named.sample_file] if named.sample_file else files
