"""The meta-analysis of each discovery set, and of each ancestry within it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE
from analysis.formats.gwas_ssf import write_gwas_ssf
from analysis.formats.p_values import neg_log10_p
from analysis.genetics.meta.fixed_effects import heterogeneity_p, i_squared, inflation, meta_analyse, typical_n
from analysis.report.ledger import LARGEST_SMALL_COUNT
from analysis.runtime.files import atomic, file_name
from analysis.study.model import DiscoverySet, Study
from analysis.study.run import Run
from analysis.study.steps.meta_reading import Aligned, load_columns
from analysis.study.steps.meta_selection import included_cohorts

Scheme = Literal["samplesize", "stderr"]
GENOME_WIDE = -np.log10(5e-8)
_PRIVATE_N_STEP = 100
_STATISTICS = ["beta", "se", "neg_log10_p", "n", "eaf"]
_SHARED_COLUMNS = ["trait", "ancestry", "ld", "n_eff", "studies", "includes_cohorts", "overlap_declared", "file"]


@dataclass(frozen=True)
class Combiner:
    """Meta-analyses any of `gwas`, given by position, and stores what the methods will read."""

    run: Run
    gwas: list[Aligned]
    pairs: pd.DataFrame
    p_from: Scheme
    genomic_control: bool
    min_n_share: float

    def combine(self, members: tuple[int, ...]) -> pd.DataFrame:
        """Every variant that a member has, with its site; `row` is its place among the trait's variants."""
        sites = load_columns(self.gwas[members[0]].variants_file)
        declared = dict(self.pairs["overlap"].dropna().items())
        places = combinations(enumerate(members), 2)
        overlaps = {(a, b): declared[i, j] for (a, i), (b, j) in places if (i, j) in declared}
        studies = (self.gwas[index].load() for index in members)
        result = meta_analyse(studies, len(sites), overlaps=overlaps, genomic_control=self.genomic_control)
        z = result["z"] if self.p_from == "samplesize" else result["beta"] / result["se"]
        result = result.rename(columns={"variant": "row"}).assign(neg_log10_p=neg_log10_p(z.to_numpy()))
        sites = sites.take(result["row"]).reset_index(drop=True)
        return pd.concat([sites.rename(columns={"alt": "effect_allele", "ref": "other_allele"}), result], axis=1)

    def store(self, members: tuple[int, ...], result: pd.DataFrame) -> dict:
        """Drop the variants that few of the people cover, write the rest for the methods, and describe them."""
        gwas, n_eff = [self.gwas[index] for index in members], typical_n(result["n"].to_numpy())
        covered = (result["n"] >= self.min_n_share * n_eff).to_numpy()
        file = None
        if "variant" in result:
            file = f"{file_name(gwas[0].source.trait)}/{file_name('+'.join(map(str, members)))}.parquet"
            columns = ["variant", "chrom", "pos", "rsid", "effect_allele", "other_allele", *_STATISTICS]
            with atomic(self.run.folder("discovery_stats") / file) as partial:
                result.loc[covered, columns].to_parquet(partial, index=False)
        sizes: dict[str, float] = defaultdict(float)
        for each in gwas:
            sizes[each.source.ld] += each.n_eff
        sample = result.iloc[:: len(result) // 200_000 + 1]
        compared = sample[sample["studies"] > 1]
        return {
            "ld": max(sizes, key=sizes.__getitem__),
            "n_eff": n_eff,
            "studies": [each.source.name for each in gwas],
            "includes_cohorts": sorted(
                {c for each in gwas for c in included_cohorts(self.run.study, each.source.entry)}
            ),
            "overlap_declared": all(g.source.entry.cohort or g.source.entry.includes_cohorts is not None for g in gwas),
            "file": file,
            "variants": int(covered.sum()),
            "low_n": int((~covered).sum()),
            "significant": int((result["neg_log10_p"].to_numpy()[covered] > GENOME_WIDE).sum()),
            "lambda": inflation(sample["z"].to_numpy()),
            "heterogeneous": (heterogeneity_p(compared["q"], compared["studies"]) < 0.05).mean(),
            "note": "several ancestries: LD is that of the largest" if len(sizes) > 1 else "",
        }

    def shareable(self, members: tuple[int, ...], result: pd.DataFrame) -> pd.DataFrame:
        """Where a private cohort contributes: no variant that 20 or fewer of its people could carry, no exact N."""
        private = [self.gwas[index] for index in members if is_private(self.run.study, self.gwas[index])]
        if not private:
            return result
        rare = np.zeros(0, int)
        for each in private:
            table = each.load("variant", "n", "eaf")
            minor_alleles = 2 * table["n"] * np.minimum(table["eaf"], 1 - table["eaf"])
            rare = np.append(rare, table["variant"][~(minor_alleles > 2 * LARGEST_SMALL_COUNT + 0.5)])
        result = result[~result["row"].isin(rare)]
        return result.assign(n=coarse_n(result["n"]), eaf=result["eaf"].round(3))

    def export(self, relative: str, result: pd.DataFrame) -> None:
        table = result[["chrom", "pos", "effect_allele", "other_allele", "rsid"]].assign(
            **result[_STATISTICS].astype(np.float32).assign(n=result["n"].round().astype(np.int64)),
            studies=result["studies"],
            het_i2=i_squared(result["q"], result["studies"]).round(1).astype(np.float32),
        )
        write_gwas_ssf(self.run.export(relative), table, self.run.tasks)


def is_private(study: Study, gwas: Aligned) -> bool:
    cohort = gwas.source.entry.cohort
    return cohort is not None and not study.cohorts[cohort].public


def coarse_n(n: pd.Series) -> pd.Series:
    return (n / _PRIVATE_N_STEP).round().clip(lower=1) * _PRIVATE_N_STEP


def listed_once(sets: pd.DataFrame) -> pd.DataFrame:
    """Without the row that repeats a set of one ancestry."""
    rows = sets.groupby(["trait", "discovery"])["ancestry"].transform("size")
    return sets[(sets["ancestry"] == EVERYONE) | (rows > 2)]


def discovery_sets(study: Study, gwas: list[Aligned]) -> pd.DataFrame:
    """A row for each set and each ancestry within it; `members` are positions in `gwas`."""
    rows = []
    for name, trait in study.traits.items():
        for discovery, rule in ({"all": DiscoverySet()} | trait.discovery_sets).items() if trait.gwas else ():
            members = _members(study, gwas, name, rule)
            rows.append((name, discovery, EVERYONE, members))
            for ancestry in sorted({gwas[index].source.ancestry for index in members} - {EVERYONE}):
                rows.append(
                    (name, discovery, ancestry, tuple(i for i in members if gwas[i].source.ancestry == ancestry))
                )
    return pd.DataFrame(rows, columns=["trait", "discovery", "ancestry", "members"])


def _members(study: Study, gwas: list[Aligned], trait: str, rule: DiscoverySet) -> tuple[int, ...]:
    chosen = {
        index: each.source
        for index, each in enumerate(gwas)
        if each.used
        and each.source.trait == trait
        and (not rule.studies or each.source.entry.label in rule.studies)
        and (not rule.ancestries or each.source.ancestry in rule.ancestries)
    }
    labels = {source.entry.label for source in chosen.values()}
    successor = {entry.label: entry.superseded_by for entry in study.traits[trait].gwas}
    once: dict[tuple[str | int, str], int] = {}  # two entries can name the same people of one cohort
    for index, source in chosen.items():
        newer = source.entry.superseded_by
        while newer and newer not in labels:
            newer = successor[newer]
        if not newer:
            once.setdefault((source.entry.cohort or index, source.ancestry), index)
    return tuple(once.values())


@dataclass(frozen=True)
class Combined:
    sets: pd.DataFrame  # a row per set and ancestry, including sets with no GWAS left
    singles: pd.DataFrame
    peaks: pd.DataFrame  # variants of each trait's set `all`, thinned for plotting
    leads: pd.DataFrame  # each study's estimate at the strongest of them

    @property
    def discovery(self) -> pd.DataFrame:
        return self.sets.loc[self.sets["n_eff"].notna(), ["trait", "discovery", *_SHARED_COLUMNS[1:]]]

    @property
    def gwas_studies(self) -> pd.DataFrame:
        return self.singles[["trait", "study", "cohort", *_SHARED_COLUMNS[1:]]]


def combine_sets(combiner: Combiner) -> Combined:
    """Each distinct group of GWAS is combined once. Whole sets are also exported, as GWAS-SSF files."""
    gwas, sets = combiner.gwas, discovery_sets(combiner.run.study, combiner.gwas)
    whole = sets[(sets["ancestry"] == EVERYONE) & (sets["members"].map(len) > 0)]
    sets["export"] = pd.Series(
        [
            f"tables/meta_analysis/{file_name(row.trait)}/{file_name(row.discovery)}.tsv.gz"
            for row in whole.itertuples()
        ],
        whole.index,
        "str",
    )
    genotyped = any(cohort.genotypes for cohort in combiner.run.study.cohorts.values())
    used = [index for index, each in enumerate(gwas) if each.used and genotyped]
    described: dict[tuple[int, ...], dict] = {(): {"note": "no GWAS is left in this set"}}
    peaks, leads = [], []
    for members in dict.fromkeys([*filter(None, sets["members"]), *((index,) for index in used)]):
        result = combiner.combine(members)
        described[members] = combiner.store(members, result)
        for row in sets.dropna().itertuples():
            if row.members == members:
                shareable = combiner.shareable(members, result)
                combiner.export(row.export, shareable)
                if row.discovery == "all" and len(shareable):
                    peaks.append(_peaks(shareable).assign(trait=row.trait))
                    leads.append(_lead_estimates([gwas[index] for index in members], shareable).assign(trait=row.trait))
    sources = [gwas[index].source for index in used]
    singles = pd.DataFrame(
        [(each.trait, each.entry.label, each.entry.cohort, each.ancestry) for each in sources],
        columns=["trait", "study", "cohort", "ancestry"],
    )
    columns = [*_SHARED_COLUMNS[2:], "variants", "low_n", "significant", "lambda", "heterogeneous", "note"]
    return Combined(
        sets.drop(columns="members").join(pd.DataFrame([described[each] for each in sets["members"]], columns=columns)),
        singles.join(pd.DataFrame([described[index,] for index in used], columns=columns)),
        *(
            pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["trait"])
            for parts in (peaks, leads)
        ),
    )


def _peaks(result: pd.DataFrame) -> pd.DataFrame:
    """An even sample of the variants, and all the strong ones, which take no room of their own."""
    step, stands_for = len(result) // 20_000 + 1, np.zeros(len(result), np.int32)
    stands_for[::step] = step
    drawn = (result["neg_log10_p"].to_numpy() > 2) | (stands_for > 0)
    return result.loc[drawn, ["chrom", "pos", "neg_log10_p"]].assign(stands_for=stands_for[drawn]).dropna()


def _lead_estimates(members: list[Aligned], result: pd.DataFrame) -> pd.DataFrame:
    lead = result.iloc[result["neg_log10_p"].argmax()]
    tables = {each.source.name: each.load("variant", "beta", "se") for each in members}
    rows = [
        (name, *table.loc[table["variant"] == lead["row"], ["beta", "se"]].mean()) for name, table in tables.items()
    ]
    table = pd.DataFrame([*rows, ("meta-analysis", lead["beta"], lead["se"])], columns=["study", "estimate", "se"])
    margin = 1.96 * table.pop("se")
    site = lead["rsid"] if pd.notna(lead["rsid"]) else f"{lead['chrom']}:{lead['pos']}"
    return table.assign(ci_low=table["estimate"] - margin, ci_high=table["estimate"] + margin, variant=site).dropna()
