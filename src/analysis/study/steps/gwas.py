"""The GWAS that a study runs on its own cohorts: one for each cohort and ancestry, with all its traits together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from analysis.evaluation.sample import pc_columns
from analysis.genetics.gwas.association import GwasGroup
from analysis.genetics.meta.fixed_effects import inflation
from analysis.genetics.qc import alt_frequencies
from analysis.genetics.splits import pairs_among
from analysis.runtime.files import atomic, file_name
from analysis.stats.ranks import rank_inverse_normal
from analysis.study.run import Run
from analysis.study.steps.ancestry import ancestry_groups
from analysis.study.steps.meta_sets import GENOME_WIDE, coarse_n

Key = tuple[str, str]  # cohort, ancestry
_TERMS = {
    "age": lambda age, sex: age,
    "sex": lambda age, sex: sex,
    "age2": lambda age, sex: age**2,
    "age_sex": lambda age, sex: age * sex,
    "age2_sex": lambda age, sex: age**2 * sex,
}
_PEOPLE_PER_TERM = 5
_INDEX = ["trait", "study", "cohort", "ancestry", "n", "cases", "note"]


def discovery_groups(run: Run, *, covariates: Sequence[str], pcs: int) -> dict[Key, pd.DataFrame]:
    """The covariates of each group's genotyped discovery people, indexed by id and row, in ID order."""
    cohorts = dict.fromkeys(gwas.cohort for trait in run.study.traits.values() for gwas in trait.gwas if gwas.cohort)
    groups = {}
    for cohort in cohorts:
        people = run.load("people", cohort=cohort).query("split == 'discovery' and row >= 0").sort_values("id")
        for ancestry, members in ancestry_groups(people).items():
            groups[cohort, ancestry] = covariate_table(members.set_index(["id", "row"]), covariates, pcs)
    return groups


def covariate_table(people: pd.DataFrame, terms: Sequence[str], pcs: int) -> pd.DataFrame:
    """The terms that are known for most of these people and vary among them; whoever lacks one of those is left out."""
    table = pd.DataFrame(
        {name: _TERMS[name](people["age"], people["sex"]) for name in terms}, people.index, dtype=float
    )
    table = table.join(people[pc_columns(people, pcs)])
    return table.loc[:, (table.notna().mean() > 0.5) & (table.nunique() > 1)].dropna()


def plan_studies(run: Run, groups: dict[Key, pd.DataFrame], *, min_people: int, min_cases: int) -> pd.DataFrame:
    """A row for each GWAS asked for and ancestry; `note` says why one is not run."""
    rows: list[tuple] = []
    for trait, settings in run.study.traits.items():
        for gwas in (each for each in settings.gwas if each.cohort):
            keys = [key for key in groups if key[0] == gwas.cohort and gwas.ancestry in (None, key[1])]
            if not keys:
                nobody = "not run: the cohort has no such genotyped discovery people"
                rows.append((trait, gwas.label, gwas.cohort, gwas.ancestry or "all", 0, np.nan, nobody))
            for key in keys:
                y = _outcome(run, trait, key[0], groups[key]).dropna()
                cases = y.sum() if settings.kind == "binary" else np.nan
                note = _why_not(y, cases, groups[key].shape[1] + 2, min_people, min_cases)
                rows.append((trait, gwas.label, *key, len(y), cases, note))
    return pd.DataFrame(rows, columns=_INDEX).astype({"note": "str"})


def _why_not(y: pd.Series, cases: float, terms: int, min_people: int, min_cases: int) -> str | None:
    if np.isnan(cases) and len(y) < min_people:
        return "not run: fewer people than min_people"
    if min(cases, len(y) - cases) < min_cases:
        return "not run: fewer cases or controls than min_cases"
    if len(y) < _PEOPLE_PER_TERM * terms:
        return "not run: too few people for the covariates"
    return "not run: the trait does not vary" if y.nunique() < 2 else None


def _outcome(run: Run, trait: str, cohort: str, covariates: pd.DataFrame) -> pd.Series:
    known = run.load("phenotypes", ["id", "y"], trait=trait, cohort=cohort).astype({"id": "str"}).set_index("id")["y"]
    return known.reindex(covariates.index.get_level_values("id")).astype(float)


def prepare_groups(
    run: Run,
    groups: dict[Key, pd.DataFrame],
    plan: pd.DataFrame,
    *,
    inverse_normal: bool,
    min_maf: float,
    allow_for_relatives: bool,
) -> Iterator[tuple[Key, GwasGroup]]:
    """The people, traits, variants and relatives of each group that has a GWAS to run."""
    for (cohort, ancestry), planned in plan[plan["note"].isna()].groupby(["cohort", "ancestry"], sort=False):
        covariates = groups[cohort, ancestry]
        traits = pd.DataFrame({trait: _outcome(run, trait, cohort, covariates) for trait in planned["trait"].unique()})
        binary = [trait for trait in traits if run.study.traits[trait].kind == "binary"]
        if inverse_normal:
            traits = traits.assign(**{name: rank_inverse_normal(traits[name]) for name in traits if name not in binary})
        useful = traits.notna().any(axis=1).to_numpy()
        traits, covariates = traits[useful], covariates[useful]
        genotypes, rows = run.genotypes(cohort), covariates.index.get_level_values("row").to_numpy()
        variants = run.load("usable_variants", ["variant", "chrom", "pos", "rsid", "ref", "alt"], cohort=cohort)
        frequency = alt_frequencies(genotypes, variants["variant"].to_numpy(), rows, run.tasks)
        variants = variants[np.minimum(frequency, 1 - frequency) >= min_maf]
        relatives = None
        if allow_for_relatives:
            pairs = run.load("relatives", ["id1", "id2", "kinship"], cohort1=cohort, cohort2=cohort)
            relatives = pairs_among(traits.index, pairs.rename(columns={"id1": "first", "id2": "second"}))
        traits = traits.reset_index(drop=True)
        yield (cohort, ancestry), GwasGroup(genotypes, variants, rows, covariates.to_numpy(), traits, binary, relatives)


def save_results(run: Run, key: Key, tables: dict[str, pd.DataFrame], *, with_ridge: bool) -> pd.DataFrame:
    """Write each trait's statistics, and summarise them."""
    rows = []
    for trait, table in tables.items():
        row = {"trait": trait, "cohort": key[0], "ancestry": key[1], "variants": len(table), "ridge": with_ridge}
        if len(table):
            file = "/".join(map(file_name, (trait, *key))) + ".parquet"
            with atomic(run.folder("cohort_gwas") / file) as partial:
                table.to_parquet(partial, index=False)
            row |= {
                "file": file,
                "n_eff": table["n"].median(),
                "lambda_gc": inflation((table["beta"] / table["se"]).to_numpy()),
                "significant": (table["neg_log10_p"] > GENOME_WIDE).sum(),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def index_of(plan: pd.DataFrame, summaries: list[pd.DataFrame]) -> pd.DataFrame:
    """The plan with its results; `file` is missing where there is none."""
    keys, results = ["trait", "cohort", "ancestry"], ["variants", "ridge", "n_eff", "lambda_gc", "significant", "file"]
    index = plan.merge(pd.concat(summaries), on=keys, how="left") if summaries else plan
    index = index.reindex(columns=[*_INDEX[:-1], *results, "note"])
    index = index.astype({"file": "str", "ridge": "boolean", "variants": "Int64", "significant": "Int64"})
    return index.assign(note=index["note"].mask(index["variants"].eq(0).fillna(False), "no variant could be tested"))


def finished_studies(index: pd.DataFrame) -> pd.DataFrame:
    """Each GWAS that was run, once; within a trait, the largest first."""
    done = index.dropna(subset="file").drop_duplicates("file")
    return done.iloc[np.lexsort((-done["n_eff"].to_numpy(float), pd.factorize(done["trait"])[0]))]


def describe_studies(studies: pd.DataFrame) -> pd.DataFrame:
    """As it is published. The effective size is rounded, since it can equal the number of people."""
    table = studies.drop(columns=["study", "file", "ridge"]).reset_index(drop=True)
    table.insert(2, "split", "discovery")
    return table.rename(columns={"ancestry": "group"}).assign(n_eff=coarse_n(table["n_eff"]))


def not_run(index: pd.DataFrame) -> pd.DataFrame:
    """The groups without a GWAS, by reason. They are the small ones, so their sizes are not given."""
    rows = index[index["file"].isna()].drop_duplicates(["trait", "cohort", "ancestry"])
    by_group = rows.groupby(["cohort", "note", "ancestry"], sort=False)["trait"].agg(traits=", ".join).reset_index()
    table = by_group.groupby(["cohort", "traits", "note"], sort=False)["ancestry"].agg(groups=", ".join).reset_index()
    return table[["cohort", "groups", "traits"]].assign(reason=table["note"].str.removeprefix("not run: "))


def study_notes(groups: dict[Key, pd.DataFrame], index: pd.DataFrame, *, regenie: bool) -> list[str]:
    done, cohorts_with = index.dropna(subset="file"), defaultdict(list)
    for cohort, ancestry in done.drop_duplicates("cohort")[["cohort", "ancestry"]].to_numpy():
        terms, pcs = groups[cohort, ancestry].columns, pc_columns(groups[cohort, ancestry])
        cohorts_with[", ".join([*terms.drop(pcs), f"{len(pcs)} PCs"])].append(cohort)
    notes = [f"Covariates in {', '.join(cohorts)}: {names}." for names, cohorts in cohorts_with.items()]
    if not regenie:
        notes.append("These are plain regressions, which assume that nobody is related.")
    elif not done["ridge"].all():
        notes.append("With one chromosome there is none to predict from, so the whole-genome step was left out.")
    if absent := [trait for trait in index["trait"].unique() if trait not in set(done["trait"])]:
        notes.append(
            f"No group gave a GWAS of {', '.join(absent)}. For a small study, lower min_people and min_cases under "
            "parameters.gwas."
        )
    return notes


def p_values(run: Run, studies: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for file in studies["file"]:
        yield pd.read_parquet(run.folder("cohort_gwas") / file, columns=["chrom", "pos", "neg_log10_p"])
