"""The meta-analysis of one trait, from its GWAS to their combined statistics."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import pandas as pd

from analysis.formats.p_values import neg_log10_p
from analysis.formats.sumstats import Sumstats
from analysis.genetics.gwas.signals import GENOME_WIDE, ComputedReading, check_kind, inflation
from analysis.genetics.meta import selection
from analysis.genetics.meta.alignment import AlignedGwas, Alignment, GwasSource
from analysis.genetics.meta.fixed_effects import fixed_effects, heterogeneity_p, i_squared, typical_n
from analysis.genetics.meta.sets import Members, members_of
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.settings import ChainFile, Kind
from analysis.runtime.tasks import Jobs, as_tasks

Scheme = Literal["samplesize", "stderr"]
SITES = ["chrom", "pos", "rsid", "effect_allele", "other_allele"]
STATISTICS = ["beta", "se", "neg_log10_p", "n", "eaf"]
ORIGIN = ["ld", "n_eff", "studies", "includes_cohorts", "overlap_declared"]
SUMMARY = [*ORIGIN, "variants", "low_n", "significant", "lambda", "heterogeneous", "note"]


@dataclass(frozen=True, repr=False)
class Combination:
    """Some GWAS and their combined `table`, which has every variant of any of them.

    A variant's `row` is its place among the shared variants, and `covered` marks those that most of the people have.
    """

    members: Members
    gwas: list[AlignedGwas]
    table: pd.DataFrame
    n_eff: float
    covered: np.ndarray

    def __repr__(self) -> str:
        return f"<{len(self.table):,} variants of {', '.join(each.source.name for each in self.gwas)}>"

    def summary(self) -> dict[str, object]:
        """Describe the combination by the keys in `SUMMARY`."""
        sources, table = [each.source for each in self.gwas], self.table
        sizes: dict[str, float] = defaultdict(float)
        for each in self.gwas:
            sizes[each.source.ld or each.source.ancestry] += each.n_eff
        sample = table.iloc[:: len(table) // 200_000 + 1]
        compared = sample[sample["studies"] > 1]
        return {
            "ld": max(sizes, key=sizes.__getitem__),
            "n_eff": self.n_eff,
            "studies": [source.name for source in sources],
            "includes_cohorts": sorted({name for source in sources for name in source.includes_cohorts or ()}),
            "overlap_declared": all(source.includes_cohorts is not None for source in sources),
            "variants": int(self.covered.sum()),
            "low_n": int((~self.covered).sum()),
            "significant": int((table["neg_log10_p"].to_numpy()[self.covered] > GENOME_WIDE).sum()),
            "lambda": inflation(sample["z"].to_numpy()),
            "heterogeneous": (heterogeneity_p(compared["q"], compared["studies"]) < 0.05).mean(),
            "note": "several ancestries: LD is that of the largest" if len(sizes) > 1 else "",
        }

    def statistics(self, dtype: type = np.float64) -> pd.DataFrame:
        """Return every variant's statistics, with the number of `studies` that have it and their I² in percent."""
        table = self.table
        heterogeneity: np.ndarray = i_squared(table["q"], table["studies"]).round(1).astype(dtype)
        values = table[STATISTICS].astype(dict.fromkeys(STATISTICS, dtype) | {"n": float})
        return table[SITES].assign(**values, studies=table["studies"], het_i2=heterogeneity)

    def shareable(self, passed: Callable[[pd.DataFrame, Sequence[str]], pd.DataFrame]) -> pd.DataFrame:
        """Return the `statistics` that may be published, given what is `passed` of a GWAS of some cohorts.

        A variant must also pass in each GWAS that holds a cohort's people, which subtracting the others would recover.
        """
        table = self.statistics(np.float32)
        cohorts: list[str] = []
        for each in self.gwas:
            if included := [each.source.cohort] if each.source.cohort else each.source.includes_cohorts:
                part = each.load("variant", "n", "eaf")
                kept = passed(part.assign(n=part["n"].clip(upper=each.source.people)), included)
                table = table[~self.table["row"][table.index].isin(part["variant"].drop(kept.index))]
                cohorts += list(included)
        return passed(table, cohorts)

    def lead_estimates(self, among: pd.DataFrame) -> pd.DataFrame:
        """Return the effect in each GWAS and in all, with 95% intervals, at the strongest of these rows of `table`."""
        if among.empty:
            return pd.DataFrame()
        variant, rows = self.table.loc[among["neg_log10_p"].idxmax()], []
        for each in self.gwas:
            own = each.load("variant", "beta", "se", "n")
            rows.append((each.source.name, *own.loc[own["variant"] == variant["row"], ["beta", "se", "n"]].mean()))
        rows.append(("meta-analysis", *variant[["beta", "se", "n"]]))
        table = pd.DataFrame(rows, columns=["study", "estimate", "se", "n"]).dropna()
        margin = 1.96 * table.pop("se")
        name = variant["rsid"] if pd.notna(variant["rsid"]) else f"{variant['chrom']}:{variant['pos']}"
        return table.assign(ci_low=table["estimate"] - margin, ci_high=table["estimate"] + margin, variant=name)


@dataclass(frozen=True, repr=False)
class MetaAnalysis:
    """A trait's GWAS, aligned and checked. `sumstats` combines all that are used, and `combine` any of them."""

    gwas: list[AlignedGwas]
    pairs: pd.DataFrame  # whether each two GWAS agree in direction, and their overlap
    alignment: Alignment
    p_from: Scheme
    genomic_control: bool
    min_n_share: float
    _scratch: TemporaryDirectory = field(compare=False)  # It holds the aligned GWAS for as long as this result lives.

    def __repr__(self) -> str:
        lines = [f"Meta-analysis of {len(members_of(self.gwas))} of {len(self.gwas)} GWAS"]
        for each in self.gwas:
            lines.append(
                f"{each.source.name}: {each.matched:,} of {each.rows:,} variants, effective N {each.n_eff:,.0f}"
            )
            lines += [f"  dropped {count:,}: {reason}" for reason, count in each.dropped.items()]
            lines += [f"  {note}" for note in each.notes]
        return "\n".join(lines)

    @cached_property
    def sumstats(self) -> Sumstats:
        """The combined statistics of the variants that most of the people have, as `read_sumstats` would give them."""
        combined = self.combine(members_of(self.gwas))
        title = f"Meta-analysis of {', '.join(each.source.name for each in combined.gwas)}"
        dropped = {f"its N is below {self.min_n_share:.0%} of the usual": int((~combined.covered).sum())}
        n_kind = "effective" if any(each.n_is_effective for each in combined.gwas) else "total"
        reading = ComputedReading.of(title, dropped, n_kind=n_kind, build=self.alignment.build)
        return Sumstats.of(combined.statistics()[combined.covered].reset_index(drop=True), reading)

    @property
    def files(self) -> pd.DataFrame:
        """This table says how each outside file was read. A file that holds a cohort's people shows no row."""
        rows = []
        for source, reading in ((each.source, each.reading) for each in self.gwas):
            if reading and not source.cohort:
                columns = "; ".join(f"{role}: {column}" for role, column in reading.mapping.items())
                first_row = "" if source.includes_cohorts else reading.first_row
                rows.append((source.name, reading.layout, reading.convention, reading.n_kind, columns, first_row))
        return pd.DataFrame(rows, columns=["gwas", "layout", "effect allele", "sample size", "columns", "first row"])

    @property
    def variant_flow(self) -> pd.DataFrame:
        """This table counts each GWAS's rows, those dropped for each reason, and those kept."""
        rows = [{"gwas": each.source.name, "rows": each.rows, **each.dropped} for each in self.gwas]
        return pd.DataFrame(rows).fillna(0).assign(kept=[each.matched for each in self.gwas]).convert_dtypes()

    @property
    def studies(self) -> pd.DataFrame:
        """This table says what was decided of each GWAS, and why."""
        rows = []
        for each in self.gwas:
            newer = each.source.superseded_by
            notes = [*each.notes, *([f"superseded: left out of any set that holds {newer}"] if newer else [])]
            rows.append((each.source.name, np.round(each.n_eff), each.implied_sd, each.used, "; ".join(notes)))
        return pd.DataFrame(rows, columns=["gwas", "n_eff", "implied_sd", "used", "note"]).astype({"n_eff": "Int64"})

    def combine(self, members: Members) -> Combination:
        """Combine the GWAS at these positions in `gwas`, allowing for any people whom they share."""
        if not members:
            raise InputError(f"No GWAS is left to combine.\n{self!r}")
        sites, gwas = self.alignment.sites(), [self.gwas[index] for index in members]
        declared = dict(self.pairs["overlap"].dropna().items())
        places = combinations(enumerate(members), 2)
        overlaps = {(a, b): declared[i, j] for (a, i), (b, j) in places if (i, j) in declared}
        tables = (each.load() for each in gwas)
        result = fixed_effects(tables, len(sites), overlaps=overlaps, genomic_control=self.genomic_control)
        z = result["z"] if self.p_from == "samplesize" else result["beta"] / result["se"]
        result = result.rename(columns={"variant": "row"}).assign(neg_log10_p=neg_log10_p(z.to_numpy()))
        sites = sites.take(result["row"]).reset_index(drop=True)
        table = pd.concat([sites.rename(columns={"alt": "effect_allele", "ref": "other_allele"}), result], axis=1)
        n_eff = typical_n(result["n"].to_numpy())
        return Combination(members, gwas, table, n_eff, (result["n"] >= self.min_n_share * n_eff).to_numpy())


def meta_analyse(
    studies: Mapping[str, pd.DataFrame] | Sequence[pd.DataFrame | GwasSource],
    *,
    kind: Kind | None = None,
    overlaps: Sequence[tuple[str, str]] = (),
    development: str | None = None,
    variants: pd.DataFrame | None = None,
    build: str | None = None,
    chains: Sequence[ChainFile] = (),
    rsids: pd.DataFrame | None = None,
    keep: pd.DataFrame | None = None,
    min_info: float | None = None,
    same_strand: bool = False,
    min_variants: int = 100_000,
    size_rules: selection.SizeRules = "if_others_pass",
    rescale: bool = True,
    scale_tolerance: float = 0.35,
    on_conflict: selection.OnConflict = "exclude",
    p_from: Scheme = "samplesize",
    genomic_control: bool = False,
    min_n_share: float = 0.5,
    scratch: Path | None = None,
    jobs: Jobs = None,
) -> MetaAnalysis:
    """Align several GWAS of one trait, check them, and combine them by METAL's fixed-effect method.

    `studies` are tables from `read_sumstats` or `gwas`, in a list or by name. The result's `sumstats` is a table like
    them, which `fit` accepts. Its `studies`, `variant_flow` and `pairs` say what was left out, and why.

    The GWAS are turned to the ALT alleles of `variants` (such as `genotypes.variants`), or else to the first study's
    effect alleles, on `build` or the first that one states. `chains` lead there from other builds, and `rsids` is a
    table that names or places variants. Rows off the list `keep`, or below `min_info`, are dropped. So are A/T and
    C/G variants, unless `same_strand` vouches for them.

    A GWAS is left out if it includes the `development` cohort, or has fewer than `min_variants` or one chromosome (by
    default, only if another passes), or conflicts with the others in direction. With `rescale`, effects and sample
    sizes are put on one scale, for which `kind` says whether the trait is "binary" or "quantitative". `overlaps`
    lists the pairs of names that share people, whose standard errors and N then allow for it.

    Effects are weighted by inverse variance, and p values follow the scheme `p_from`. `sumstats` leaves out the
    variants with less than `min_n_share` of the usual N. The aligned GWAS are held in a temporary folder in `scratch`.

    >>> first = pd.DataFrame({"chrom": "1", "pos": [100], "rsid": "rs1", "effect_allele": "G", "other_allele": "A"})
    >>> first = first.assign(beta=0.1, se=0.05, neg_log10_p=1.34, n=1000, eaf=0.3)
    >>> second = first.assign(effect_allele="A", other_allele="G", beta=-0.2, neg_log10_p=4.2, eaf=0.7)
    >>> meta = meta_analyse({"first": first, "second": second})
    >>> meta.sumstats[["rsid", "effect_allele", "beta", "se", "n"]].round(3)
      rsid effect_allele  beta     se       n
    0  rs1             G  0.15  0.035  2000.0
    """
    check_kind(kind)
    sources, tasks = _sources(studies, overlaps), as_tasks(jobs).local()
    folder = TemporaryDirectory(prefix="aligned-", dir=scratch)
    if variants is None:
        build = build or next((source.build for source in sources if source.build), None)
    alignment = Alignment(Path(folder.name), build, chains, rsids, keep, min_info, same_strand)
    gwas = alignment.to_union(sources, tasks) if variants is None else alignment.to_variants(sources, variants, tasks)
    gwas = selection.exclude_overlap(gwas, development)
    gwas = selection.exclude_small(gwas, min_variants=min_variants, size_rules=size_rules)
    if rescale:
        gwas = selection.put_on_one_scale(gwas, kind, development, tolerance=1 + scale_tolerance)
    pairs = selection.compare_pairs(gwas, alignment)
    gwas = selection.exclude_mislabelled(gwas, pairs, development, on_conflict=on_conflict)
    return MetaAnalysis(gwas, pairs, alignment, p_from, genomic_control, min_n_share, folder)


def _sources(
    studies: Mapping[str, pd.DataFrame] | Sequence[pd.DataFrame | GwasSource], overlaps: Sequence[tuple[str, str]]
) -> list[GwasSource]:
    if isinstance(studies, pd.DataFrame):
        raise InputError("Give a list of GWAS tables, or a dict of them by name.")
    named = studies.items() if isinstance(studies, Mapping) else ((f"GWAS {i}", t) for i, t in enumerate(studies, 1))
    sources = []
    for name, each in named:
        if isinstance(each, pd.DataFrame):
            build = each.reading.build if isinstance(each, Sumstats) else None
            shared = [second for first, second in overlaps if first == name]
            each = GwasSource(name, partial(lambda table: table, each), name, build=build, overlaps=shared)
        elif not isinstance(each, GwasSource):
            raise InputError(f"{name} is not a table; read a file with `read_sumstats` first.")
        sources.append(each)
    labels = [source.label for source in sources]
    if unknown := [name for pair in overlaps for name in pair if name not in labels]:
        raise InputError(f"overlaps: no GWAS is named {unknown[0]!r}. {suggestion(unknown[0], labels)}")
    return sources
