"""How a study file describes a trait's GWAS and discovery sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from analysis.runtime.errors import suggestion
from analysis.runtime.settings import Build, InputPath, Name, Names, Positive, Settings


class Gwas(Settings):
    """Summary statistics in a file, or a GWAS that the study runs on one of its cohorts."""

    file: InputPath | None = None
    cohort: Name | None = None
    name: Name | None = None
    ancestry: Name | None = None  # of a file; for a cohort, keeps that ancestry alone
    build: Build | None = None
    ld: Name | None = None  # a key of `ld_references`; by default, the one named as the ancestry
    n: Positive | None = None
    cases: Positive | None = None
    controls: Positive | None = None
    format: Name | None = None  # a layout's name; by default, it is recognised
    columns: dict[str, str | None] = {}
    includes_cohorts: Names | None = None  # None: overlap was not declared either way
    overlaps: Names = []  # other GWAS of this trait that share people with it
    superseded_by: Name | None = None

    @property
    def label(self) -> str:
        return self.name or self.cohort or (self.file.name.split(".")[0] if self.file else "")


class DiscoverySet(Settings):
    """The GWAS of a trait that meet both conditions; an empty list is no condition."""

    studies: Names = []
    ancestries: Names = []


def naming_problems(entries: Sequence[Gwas], sets: Mapping[str, DiscoverySet]) -> Iterator[tuple[str, str]]:
    """Yield the key and the fault of each name that a trait's GWAS and sets repeat or get wrong."""
    labels = [entry.label for entry in entries]

    def unknown(key: str, names: list[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            if name not in labels:
                yield key, f"this trait has no GWAS named {name!r}. {suggestion(name, labels)}"

    for (label, _), times in Counter((entry.label, entry.ancestry) for entry in entries).items():
        if times > 1:
            yield "gwas", f"{times} entries of one ancestry are named {label!r}. Give each its own `name`."
    files = Counter((entry.file, entry.ancestry, str(entry.columns)) for entry in entries if entry.file)
    for file in (file for (file, _, _), times in files.items() if times > 1):
        yield "gwas", f"{file} is listed twice, so its people would count twice. Remove one entry."
    successor = {entry.label: entry.superseded_by for entry in entries}
    for number, entry in enumerate(entries):
        yield from unknown(f"gwas.{number}.overlaps", entry.overlaps)
        yield from unknown(f"gwas.{number}.superseded_by", [entry.superseded_by] if entry.superseded_by else [])
        newer = entry.superseded_by
        for _ in labels:
            newer = successor.get(newer or "")
        if newer:
            yield f"gwas.{number}.superseded_by", "these GWAS supersede one another in a circle. Keep it on the older."
    for name, rule in sets.items():
        key = f"discovery_sets.{name}"
        yield from unknown(f"{key}.studies", rule.studies)
        if name.casefold() == "all" or [other.casefold() for other in sets].count(name.casefold()) > 1:
            yield key, "`all` always holds every GWAS, and names must differ by more than case. Choose another name."
        chosen = [entry.ancestry for entry in entries if entry.label in (rule.studies or labels)]
        for ancestry in (each for each in rule.ancestries if None not in chosen and each not in chosen):
            yield f"{key}.ancestries", f"none of its GWAS has the ancestry {ancestry!r}. Correct or remove it."
