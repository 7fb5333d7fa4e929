"""Reading each GWAS of a trait and turning it to one shared list of variants."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from analysis.evaluation.sample import EVERYONE
from analysis.formats.p_values import absolute_z
from analysis.formats.sumstats import missing_n, read_sumstats
from analysis.genetics.harmonise import SITE_COLUMNS, Harmonised, harmonise
from analysis.genetics.meta.fixed_effects import STUDY_COLUMNS, typical_n
from analysis.genetics.meta.scale import implied_sd
from analysis.genetics.meta_variants import NEW_VARIANT, add_variants, annotate_rsids, sites_of
from analysis.genetics.variant_filters import in_list
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.tasks import Tasks
from analysis.study.model import Gwas, Study
from analysis.study.steps.builds import may_be_chance, on_build

_REVERSED_FREQUENCIES = -0.5
# Every study is matched to the same variants, so their few distinct strings are coded once.
_CODED, _TEXT = (dict.fromkeys(["chrom", "ref", "alt"], kind) for kind in ("category", "str"))


@dataclass(frozen=True)
class Source:
    """One GWAS of one ancestry: an outside file, or one that this study ran."""

    trait: str
    entry: Gwas
    ancestry: str
    file: Path

    @property
    def name(self) -> str:
        return self.entry.label if self.ancestry == EVERYONE else f"{self.entry.label} ({self.ancestry})"

    @property
    def title(self) -> str:
        return str(self.entry.file or f"The GWAS of cohort {self.entry.cohort}")

    @property
    def ld(self) -> str:
        return self.entry.ld or self.ancestry


@dataclass(frozen=True)
class Aligned:
    """A GWAS whose statistics are in `file`, by row number of its trait's variants, and what has been decided of it."""

    source: Source
    file: Path
    variants_file: Path
    reading: dict  # the reader's account: mapping, convention, n_kind
    dropped: Counter
    rows: int
    chromosomes: int
    matched: int = 0
    n_eff: float = np.nan
    implied_sd: float = np.nan
    frequencies_reversed: bool = False
    effect_factor: float = 1.0
    n_factor: float = 1.0
    used: bool = True
    notes: tuple[str, ...] = ()

    def noting(self, note: str, **changes: object) -> "Aligned":
        return replace(self, notes=(*self.notes, note) if note else self.notes, **changes)  # type: ignore[arg-type]

    def left_out(self, why: str) -> "Aligned":
        return self.noting(f"left out: {why}", used=False)

    def load(self, *columns: str) -> pd.DataFrame:
        table = load_columns(self.file, *columns)
        factors = {"beta": self.effect_factor, "se": self.effect_factor, "n": self.n_factor}
        factors["eaf"] = np.nan if self.frequencies_reversed else 1
        return table.assign(**{name: table[name] * by for name, by in factors.items() if by != 1 and name in table})


@dataclass(frozen=True)
class Target:
    """What the files are aligned to, and the folder for the results."""

    folder: Path
    build: str | None
    study: Study
    rsids: pd.DataFrame | None
    wanted: pd.DataFrame | None  # the study's variant list, where no cohort's variants have been cut to it

    @property
    def variants_file(self) -> Path:
        return self.folder / "variants.arrow"


def align_to_cohort(sources: list[Source], variants: pd.DataFrame, target: Target, tasks: Tasks) -> list[Aligned]:
    """`variants` are the cohort's; rows of a GWAS that are not among them are dropped."""
    sites = variants[[*SITE_COLUMNS, "alt_freq"]].reset_index(drop=True).astype(_CODED)
    _store(variants[["variant", *SITE_COLUMNS]], target.variants_file)
    return tasks.local().map(partial(_align, target, sites), enumerate(sources), "Reading GWAS")


def align_to_union(sources: list[Source], target: Target, tasks: Tasks) -> list[Aligned]:
    """Without genotypes, every variant of any study is kept, with the effect allele of the first study that has it."""
    first, table = _read(target, 0, sources[0])
    sites = sites_of(table).astype(_CODED)
    first = _stored(first, _match(table, sites, target, sources[0]), sites)
    del table
    others = tasks.local().map(partial(_align, target, sites), list(enumerate(sources))[1:], "Reading GWAS")
    extra = sites.iloc[:0].astype(_TEXT)
    for position, study in enumerate(others):
        if _unmatched_file(study).exists():
            table = load_columns(_unmatched_file(study))
            match, extra = add_variants(table, extra, same_strand=target.study.variants.same_strand)
            added = _statistics(match.kept.assign(variant=match.kept["variant"] + len(sites)))
            dropped = Counter({why: count for why, count in study.dropped.items() if why not in NEW_VARIANT})
            study = replace(study, dropped=dropped + Counter(match.reasons()))
            others[position] = _described(study, pd.concat([study.load(), added], ignore_index=True))
            _unmatched_file(study).unlink()
    _store(pd.concat([sites.astype(_TEXT), extra], ignore_index=True), target.variants_file)
    return [first, *others]


def _align(target: Target, sites: pd.DataFrame, numbered: tuple[int, Source]) -> Aligned:
    study, table = _read(target, *numbered)
    match = _match(table, sites, target, study.source)
    if may_be_chance(table, sites, len(match.kept)):
        study = _with_build_in_doubt(study, target, len(match.kept))
    del table
    new = match.dropped["reason"].isin(NEW_VARIANT)
    if "alt_freq" not in sites and new.any():
        _store(match.dropped[new].drop(columns="reason"), _unmatched_file(study))
    return _stored(study, match, sites)


def _with_build_in_doubt(study: Aligned, target: Target, matched: int) -> Aligned:
    doubt = f"only {matched:,} of its variants match, as few as would on another build, and no shared rsID can tell"
    if None in (_build(target, study.source.entry, study.reading), target.build):
        other = "the development cohort" if target.study.cohorts else "the trait's other GWAS"
        raise InputError(f"{study.source.title}: {doubt}. Give `build:` for it and for {other}.")
    return study.noting(f"{doubt}: check `build`")


def _build(target: Target, entry: Gwas, reading: dict) -> str | None:
    return target.study.cohorts[entry.cohort].build if entry.cohort else entry.build or reading["build"]


def _read(target: Target, number: int, source: Source) -> tuple[Aligned, pd.DataFrame]:
    entry = source.entry
    given = entry.model_dump(include={"columns", "n", "cases", "controls", "ancestry"}) if entry.file else {}
    table = read_sumstats(source.file, **given)
    reading, table.attrs = table.attrs, {}  # pandas copies attrs at every step
    if reading["n_kind"] is None:
        raise InputError(missing_n(source.file))
    dropped = Counter(reading["dropped"])
    rows, chromosomes = len(table) + dropped.total(), table["chrom"].nunique()
    if target.study.variants.min_info and "info" in table:
        poor = table["info"] < target.study.variants.min_info
        table, dropped["poorly imputed"] = table[~poor], int(poor.sum())
    if (build := _build(target, entry, reading)) != target.build:
        table = on_build(target.study, table, build, target.build, source.title)
    if target.rsids is not None:
        table = annotate_rsids(table, target.rsids)
    if target.wanted is not None:
        listed = in_list(table, target.wanted, by_position=True)
        table, dropped["not in the variant list"] = table[listed], int((~listed).sum())
    file = target.folder / f"{number}.arrow"
    notes = tuple(reading["warnings"])
    return Aligned(source, file, target.variants_file, reading, +dropped, rows, chromosomes, notes=notes), table


def _match(table: pd.DataFrame, sites: pd.DataFrame, target: Target, source: Source) -> Harmonised:
    same_strand = target.study.variants.same_strand
    return harmonise(table, sites, same_strand=same_strand, autosomes_only="alt_freq" in sites, name=source.title)


def _stored(study: Aligned, match: Harmonised, sites: pd.DataFrame) -> Aligned:
    kept = match.kept
    cohort_frequency = sites["alt_freq"].to_numpy(float)[kept["variant"]] if "alt_freq" in sites else None
    statistics = _statistics(kept, cohort_frequency)
    study = replace(study, dropped=study.dropped + Counter(match.reasons()))
    if len(statistics) < len(kept):
        study = replace(study, dropped=study.dropped + Counter({"z without a frequency": len(kept) - len(statistics)}))
    if cohort_frequency is not None and _anticorrelated(kept["eaf"], cohort_frequency):
        note = "its frequencies fit the other allele and are not used: check which column is the effect allele"
        study = study.noting(note, frequencies_reversed=True)
    return _described(study, statistics)


def _anticorrelated(theirs: pd.Series, ours: np.ndarray) -> bool:
    pairs = pd.DataFrame({"theirs": theirs.to_numpy(), "ours": ours})
    return bool(pairs.corr(min_periods=20).iat[0, 1] < _REVERSED_FREQUENCIES)


def _statistics(kept: pd.DataFrame, cohort_frequency: np.ndarray | None = None) -> pd.DataFrame:
    """A file of z scores alone gets the effects that they imply, in standard deviations of the trait."""
    if "z" in kept:
        frequency = kept["eaf"].fillna(kept["maf"]) if "maf" in kept else kept["eaf"]
        if cohort_frequency is not None:
            frequency = frequency.where(frequency.notna(), cohort_frequency)
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * (kept["n"] + kept["z"] ** 2))
        kept = kept.assign(beta=kept["z"] * se, se=se)[np.isfinite(se)]
    else:
        kept = kept.assign(z=np.copysign(absolute_z(kept["neg_log10_p"].to_numpy()), kept["beta"]))
    return kept[STUDY_COLUMNS].astype(dict.fromkeys(STUDY_COLUMNS, np.float32) | {"variant": np.int32})


def _described(study: Aligned, statistics: pd.DataFrame) -> Aligned:
    _store(pa.table({name: statistics[name].to_numpy() for name in STUDY_COLUMNS}), study.file)
    if statistics.empty:
        return study
    beta, se, n, eaf = (statistics[name].to_numpy() for name in ("beta", "se", "n", "eaf"))
    return replace(study, matched=len(statistics), n_eff=typical_n(n), implied_sd=implied_sd(beta, se, n, eaf))


def _unmatched_file(study: Aligned) -> Path:
    return study.file.with_suffix(".unmatched.arrow")


def _store(table: pd.DataFrame | pa.Table, file: Path) -> None:
    with atomic(file) as partial_file:
        cells = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
        feather.write_feather(cells, partial_file, compression="uncompressed", chunksize=max(len(table), 1))


def load_columns(file: Path, *columns: str) -> pd.DataFrame:
    """Arrow's own format needs no decoding, which matters when ten large files are each read twice."""
    return feather.read_table(file, list(columns) or None, memory_map=False).to_pandas(split_blocks=True)
