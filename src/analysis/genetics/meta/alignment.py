"""Turning each GWAS of a trait to one shared list of variants, on one build and for the same alleles."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

from analysis.formats.p_values import absolute_z
from analysis.formats.sumstats import Sumstats, SumstatsReading
from analysis.genetics.harmonise import SITE_COLUMNS, Harmonised, harmonise
from analysis.genetics.locate import ABSENT, annotate_rsids, join_variants, may_be_chance, on_build
from analysis.genetics.meta.fixed_effects import STUDY_COLUMNS, typical_n
from analysis.genetics.meta.scale import implied_sd
from analysis.genetics.variant_matching import REASONS, MatchStatus
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile
from analysis.runtime.tasks import Tasks

EVERYONE = "all"
_NEW_VARIANT = [REASONS[MatchStatus.ABSENT], REASONS[MatchStatus.OTHER_ALLELES]]
_REVERSED_FREQUENCIES = -0.5
# Every study is matched to the same variants, so their few distinct strings are coded once.
_CODED, _TEXT = (dict.fromkeys(["chrom", "ref", "alt"], kind) for kind in ("category", "str"))


@dataclass(frozen=True)
class GwasSource:
    """What is known of a GWAS before it is read. `read` is called once, so that few are in memory at a time."""

    label: str
    read: Callable[[], pd.DataFrame]
    title: str  # how an error names it
    ancestry: str = EVERYONE
    ld: str | None = None  # the LD panel, if it is not that of the ancestry
    build: str | None = None
    cohort: str | None = None  # the cohort, for a GWAS that the study ran itself
    people: float | None = None  # how many of that cohort it analysed
    same_strand: bool = False  # whether it was run on the very variants that it is aligned to
    includes_cohorts: Sequence[str] | None = None  # None if overlap was not declared either way
    overlaps: Sequence[str] = ()  # the labels of other GWAS that share people with it
    superseded_by: str | None = None

    @property
    def name(self) -> str:
        return self.label if self.ancestry == EVERYONE else f"{self.label} ({self.ancestry})"


@dataclass(frozen=True)
class AlignedGwas:
    """A GWAS whose statistics are in `file`, by row number of the shared variants, and what was decided of it."""

    source: GwasSource
    file: Path
    reading: SumstatsReading | None
    rows: int
    chromosomes: int
    dropped: Counter = field(default_factory=Counter)
    matched: int = 0
    n_eff: float = np.nan
    implied_sd: float = np.nan
    frequencies_reversed: bool = False
    effect_factor: float = 1.0
    n_factor: float = 1.0
    used: bool = True
    notes: tuple[str, ...] = ()

    @property
    def n_is_effective(self) -> bool:
        return self.reading is not None and self.reading.n_kind == "effective"

    def noting(self, note: str, **changes: object) -> AlignedGwas:
        return replace(self, notes=(*self.notes, note) if note else self.notes, **changes)  # type: ignore[arg-type]

    def left_out(self, why: str) -> AlignedGwas:
        return self.noting(f"left out: {why}", used=False)

    def load(self, *columns: str) -> pd.DataFrame:
        """Return these columns of its statistics, or all of them, after any rescaling."""
        table = _load(self.file, *columns)
        factors = {"beta": self.effect_factor, "se": self.effect_factor, "n": self.n_factor}
        factors["eaf"] = np.nan if self.frequencies_reversed else 1
        return table.assign(**{name: table[name] * by for name, by in factors.items() if by != 1 and name in table})


@dataclass(frozen=True)
class Alignment:
    """How GWAS are aligned, and the folder that holds them afterwards. `meta_analyse` describes the settings."""

    folder: Path
    build: str | None
    chains: Sequence[ChainFile]
    rsids: pd.DataFrame | None
    keep: pd.DataFrame | None
    min_info: float | None
    same_strand: bool

    def sites(self, *columns: str) -> pd.DataFrame:
        """Return the shared variants."""
        return _load(self.folder / "variants.arrow", *columns)

    def to_variants(self, sources: list[GwasSource], variants: pd.DataFrame, tasks: Tasks) -> list[AlignedGwas]:
        """Turn each GWAS to the ALT alleles of a cohort's variants, and drop its other rows."""
        if self.rsids is not None:
            variants = annotate_rsids(variants, self.rsids)
        if "variant" not in variants:
            variants = variants.assign(variant=np.arange(len(variants)))
        sites = variants.reindex(columns=[*SITE_COLUMNS, "alt_freq"]).reset_index(drop=True).astype(_CODED)
        _store(variants[["variant", *SITE_COLUMNS]], self.folder / "variants.arrow")
        return tasks.map(partial(self._align, sites), enumerate(sources), "Reading GWAS")

    def to_union(self, sources: list[GwasSource], tasks: Tasks) -> list[AlignedGwas]:
        """Keep every variant of any GWAS, with the effect allele of the first that has it."""
        if not sources:
            return []
        first, table = self._read(0, sources[0])
        sites = _sites_of(table).astype(_CODED)
        first = _stored(first, self._match(table, sites, sources[0]), sites)
        del table
        others = tasks.map(partial(self._align, sites), list(enumerate(sources))[1:], "Reading GWAS")
        extra = sites.iloc[:0].astype(_TEXT)
        for position, gwas in enumerate(others):
            if _unmatched_file(gwas).exists():
                match, extra = add_variants(_load(_unmatched_file(gwas)), extra, same_strand=self.same_strand)
                added = _statistics(match.kept.assign(variant=match.kept["variant"] + len(sites)))
                dropped = Counter({why: count for why, count in gwas.dropped.items() if why not in _NEW_VARIANT})
                gwas = replace(gwas, dropped=dropped + Counter(match.reasons()))
                others[position] = _described(gwas, pd.concat([gwas.load(), added], ignore_index=True))
                _unmatched_file(gwas).unlink()
        _store(pd.concat([sites.astype(_TEXT), extra], ignore_index=True), self.folder / "variants.arrow")
        return [first, *others]

    def _align(self, sites: pd.DataFrame, numbered: tuple[int, GwasSource]) -> AlignedGwas:
        gwas, table = self._read(*numbered)
        match = self._match(table, sites, gwas.source)
        if may_be_chance(table, sites, len(match.kept)):
            doubt = (
                f"only {len(match.kept):,} of its variants match, as few as would on another build, and no shared "
                "rsID can tell"
            )
            if None in (gwas.source.build, self.build):
                other = "the development cohort" if _is_cohort(sites) else "the trait's other GWAS"
                raise InputError(f"{gwas.source.title}: {doubt}. Give `build:` for it and for {other}.")
            gwas = gwas.noting(f"{doubt}: check `build`")
        del table
        new = match.dropped["reason"].isin(_NEW_VARIANT)
        if not _is_cohort(sites) and new.any():
            _store(match.dropped[new].drop(columns="reason"), _unmatched_file(gwas))
        return _stored(gwas, match, sites)

    def _read(self, number: int, source: GwasSource) -> tuple[AlignedGwas, pd.DataFrame]:
        table = source.read()
        reading = table.reading if isinstance(table, Sumstats) else None
        table = _checked(pd.DataFrame(table), source.title)
        dropped = Counter(reading.dropped if reading else {})
        rows, chromosomes = len(table) + dropped.total(), table["chrom"].nunique()
        notes = reading.warnings if reading else ()
        if self.min_info and "info" not in table and not source.cohort:
            notes += ("not filtered by min_info: the file has no imputation quality",)
        elif self.min_info and "info" in table:
            poor = table["info"] < self.min_info
            table, dropped["poorly imputed"] = table[~poor], int(poor.sum())
        if source.build != self.build:
            table = on_build(table, source.build, self.build, self.chains, source.title)
        if self.rsids is not None:
            table = annotate_rsids(table, self.rsids)
        if self.keep is not None:
            listed = join_variants(table, self.keep) != ABSENT
            table, dropped["not in the variant list"] = table[listed], int((~listed).sum())
        file = self.folder / f"{number}.arrow"
        return AlignedGwas(source, file, reading, rows, chromosomes, +dropped, notes=notes), table

    def _match(self, table: pd.DataFrame, sites: pd.DataFrame, source: GwasSource) -> Harmonised:
        same_strand = self.same_strand or source.same_strand
        return harmonise(table, sites, same_strand=same_strand, autosomes_only=_is_cohort(sites), name=source.title)


def add_variants(table: pd.DataFrame, variants: pd.DataFrame, *, same_strand: bool) -> tuple[Harmonised, pd.DataFrame]:
    """Match `table` to `variants`, extended by the rows that they lack. Return the match and the longer list."""
    known = harmonise(table, variants, same_strand=same_strand, autosomes_only=False)
    is_new = known.dropped["reason"].isin(_NEW_VARIANT)
    new = known.dropped[is_new].drop(columns="reason")
    sites = _sites_of(new).assign(variant=len(variants) + np.arange(len(new)))
    added = harmonise(new, sites, same_strand=same_strand, autosomes_only=False)
    match = Harmonised(pd.concat([known.kept, added.kept]), pd.concat([known.dropped[~is_new], added.dropped]))
    return match, pd.concat([variants, sites[SITE_COLUMNS]], ignore_index=True)


def _checked(table: pd.DataFrame, title: str) -> pd.DataFrame:
    needed = ["chrom", "pos", "rsid", "effect_allele", "other_allele", "beta", "se", "neg_log10_p", "n", "eaf"]
    if absent := [name for name in needed if name not in table]:
        raise InputError(f"{title} has no column {absent[0]!r}; give tables as `read_sumstats` returns them.")
    if table["n"].isna().all():
        raise InputError(f"{title}: no column gives the sample size; give it `n`, or `cases` and `controls`.")
    return table


def _is_cohort(sites: pd.DataFrame) -> bool:
    return "alt_freq" in sites


def _sites_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"effect_allele": "alt", "other_allele": "ref"})[SITE_COLUMNS].reset_index(drop=True)


def _stored(gwas: AlignedGwas, match: Harmonised, sites: pd.DataFrame) -> AlignedGwas:
    kept = match.kept
    cohort_frequency = sites["alt_freq"].to_numpy(float)[kept["variant"]] if _is_cohort(sites) else None
    statistics = _statistics(kept, cohort_frequency)
    dropped = Counter(match.reasons() | {"z without a frequency": len(kept) - len(statistics)})
    gwas = replace(gwas, dropped=gwas.dropped + dropped)
    if cohort_frequency is not None and _anticorrelated(kept["eaf"], cohort_frequency):
        note = "its frequencies fit the other allele and are not used: check which column is the effect allele"
        gwas = gwas.noting(note, frequencies_reversed=True)
    return _described(gwas, statistics)


def _anticorrelated(theirs: pd.Series, ours: np.ndarray) -> bool:
    pairs = pd.DataFrame({"theirs": theirs.to_numpy(), "ours": ours})
    return bool(pairs.corr(min_periods=20).iat[0, 1] < _REVERSED_FREQUENCIES)


def _statistics(kept: pd.DataFrame, cohort_frequency: np.ndarray | None = None) -> pd.DataFrame:
    """A file of z scores alone gets the effects that they imply, in standard deviations of the trait."""
    if "z" in kept and kept["beta"].isna().all():
        frequency = kept["eaf"].fillna(kept["maf"]) if "maf" in kept else kept["eaf"]
        if cohort_frequency is not None:
            frequency = frequency.where(frequency.notna(), cohort_frequency)
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * (kept["n"] + kept["z"] ** 2))
        kept = kept.assign(beta=kept["z"] * se, se=se)[np.isfinite(se)]
    else:
        kept = kept.assign(z=np.copysign(absolute_z(kept["neg_log10_p"].to_numpy()), kept["beta"]))
    return kept[STUDY_COLUMNS].astype(dict.fromkeys(STUDY_COLUMNS, np.float32) | {"variant": np.int32})


def _described(gwas: AlignedGwas, statistics: pd.DataFrame) -> AlignedGwas:
    _store(pa.table({name: statistics[name].to_numpy() for name in STUDY_COLUMNS}), gwas.file)
    if statistics.empty:
        return gwas
    beta, se, n, eaf = (statistics[name].to_numpy() for name in ("beta", "se", "n", "eaf"))
    return replace(gwas, matched=len(statistics), n_eff=typical_n(n), implied_sd=implied_sd(beta, se, n, eaf))


def _unmatched_file(gwas: AlignedGwas) -> Path:
    return gwas.file.with_suffix(".unmatched.arrow")


def _store(table: pd.DataFrame | pa.Table, file: Path) -> None:
    cells = table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    feather.write_feather(cells, file, compression="uncompressed", chunksize=max(len(table), 1))


def _load(file: Path, *columns: str) -> pd.DataFrame:
    """Arrow's own format needs no decoding, which matters when ten large files are each read twice."""
    return feather.read_table(file, list(columns) or None, memory_map=False).to_pandas(split_blocks=True)
