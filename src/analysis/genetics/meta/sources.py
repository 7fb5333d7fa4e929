"""From a study file's entry to a GWAS that can be read, and the checks of a file's header."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from analysis.formats.sumstats import SumstatsHeader, missing_n, read_sumstats, read_sumstats_header, sumstats_summary
from analysis.genetics.ancestry.columns import UNASSIGNED
from analysis.genetics.locate import build_problems
from analysis.genetics.meta.alignment import EVERYONE, GwasSource
from analysis.genetics.meta.entries import Gwas
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile, Kind

_ONE_GROUP = 0.95


def file_source(entry: Gwas, ancestry: str) -> GwasSource:
    assert entry.file
    given = entry.model_dump(include={"format", "columns", "n", "cases", "controls", "ancestry"})
    read = partial(read_sumstats, entry.file, **given)
    return _source(entry)(
        read, str(entry.file), ancestry, build=stated_build(entry), includes_cohorts=entry.includes_cohorts
    )


def cohort_sources(
    entry: Gwas, index: pd.DataFrame, folder: Path, build: str | None, *, development: bool
) -> list[GwasSource]:
    """Return a source for each wanted ancestry among the `index` of the GWAS that the study ran for this entry.

    The development cohort's GWAS uses its discovery split alone, so it includes nobody who is tuned on or evaluated.
    """
    includes, title = [] if development else [entry.cohort], f"The GWAS of cohort {entry.cohort}"
    own = partial(_source(entry), build=build, cohort=entry.cohort, includes_cohorts=includes, same_strand=development)
    return [
        own(partial(read_sumstats, folder / row.file), title, row.ancestry, people=row.n)
        for row in index.dropna(subset="file").drop_duplicates("ancestry").itertuples()
        if entry.ancestry in (None, row.ancestry)
    ]


def stated_build(entry: Gwas) -> str | None:
    """Return the build that a file's entry or header states."""
    return (entry.build or _header(entry).build) if entry.file else None


def only_ancestry(entry: Gwas, labels: pd.Series) -> str:
    """A file without `ancestry` is taken to be of the cohort's one group, a few stray labels aside."""
    shares = labels[labels != UNASSIGNED].value_counts(normalize=True)
    if len(shares) and shares.iloc[0] < _ONE_GROUP:
        raise InputError(
            f"{entry.file}: its LD must match its people, and the cohort has several ancestries. Add `ancestry:` to "
            "its entry (for a mixed GWAS, that of its largest group), or name a panel with `ld:`."
        )
    return str(shares.index[0]) if len(shares) else EVERYONE


def file_summary(entry: Gwas) -> str:
    """Say how a file is read, and what is declared of its overlap with the cohorts."""
    assert entry.file
    read = sumstats_summary(entry.file, format=entry.format, columns=entry.columns, ancestry=entry.ancestry)
    if entry.includes_cohorts is None:
        return f"{read}. Overlap with the cohorts is not declared either way."
    return f"{read}. It includes {', '.join(entry.includes_cohorts) or 'none of the cohorts'}."


def file_problems(entry: Gwas, kind: Kind, target: str | None, chains: Sequence[ChainFile]) -> Iterator[str]:
    """Yield what a file's header shows to be wrong, for a trait of this kind on the `target` build."""
    assert entry.file
    header = _header(entry)
    if not (header.has_n or entry.n or (entry.cases and entry.controls)):
        yield missing_n(entry.file)
    if kind == "quantitative" and (entry.cases or entry.controls or "odds_ratio" in header.mapping):
        yield f"{entry.file}: it has odds ratios or case counts, but its trait is quantitative; correct `kind`."
    if entry.build and header.build and entry.build != header.build:
        yield f"{entry.file}: its header says {header.build}, but its `build` is {entry.build}; correct `build`."
    has = {"pos": "pos" in header.mapping, "rsid": bool({"rsid", "marker"} & set(header.mapping))}
    first_row = pd.DataFrame({column: [1] for column, present in has.items() if present})
    yield from build_problems(first_row, entry.build or header.build, target, chains, str(entry.file))


def _source(entry: Gwas) -> partial[GwasSource]:
    return partial(GwasSource, entry.label, ld=entry.ld, overlaps=entry.overlaps, superseded_by=entry.superseded_by)


def _header(entry: Gwas) -> SumstatsHeader:
    assert entry.file
    return read_sumstats_header(entry.file, format=entry.format, columns=entry.columns, ancestry=entry.ancestry)
