"""Which groups of a study's cohorts get a GWAS, with which covariates, and the tables that account for them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from analysis.formats.sumstats import Sumstats
from analysis.genetics.covariates import own_covariates
from analysis.genetics.gwas.association import PEOPLE_PER_TERM, GwasReading
from analysis.genetics.gwas.signals import GENOME_WIDE, inflation

Group = tuple[str, str]  # cohort, ancestry
_PLAN = ["trait", "study", "cohort", "ancestry", "n", "cases"]
_RESULTS = ["variants", "ridge", "n_eff", "lambda_gc", "significant", "file"]
INDEX_COLUMNS = [*_PLAN, *_RESULTS, "note"]
_TERMS = {
    "age": lambda age, sex: age,
    "sex": lambda age, sex: sex,
    "age2": lambda age, sex: age**2,
    "age_sex": lambda age, sex: age * sex,
    "age2_sex": lambda age, sex: age**2 * sex,
}


def covariate_table(people: pd.DataFrame, terms: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Return the terms in age and sex, and the columns, that vary and are known for most of these people.

    Whoever lacks one of those is left out.
    """
    table = pd.DataFrame(
        {name: _TERMS[name](people["age"], people["sex"]) for name in terms}, people.index, dtype=float
    )
    table = table.join(people[list(columns)])
    return table.loc[:, (table.notna().mean() > 0.5) & (table.nunique() > 1)].dropna()


def plan_studies(
    requests: pd.DataFrame,
    outcomes: Mapping[str, pd.DataFrame],
    covariates: Mapping[Group, pd.DataFrame],
    own: Mapping[tuple[str, str], pd.DataFrame],
    *,
    min_people: int,
    min_cases: int,
) -> pd.DataFrame:
    """Return a row for each GWAS that is asked for and each ancestry, with a `note` if it is not to be run.

    `requests` has trait, kind, study, cohort and any one ancestry. `outcomes` has each cohort's traits by ID, and `own`
    the study's own covariates for each cohort and trait. Traits with the same `own` can share a pass.
    """
    rows: list[tuple] = []
    for asked in requests.itertuples():
        anyone = pd.isna(asked.ancestry)
        groups = [key for key in covariates if key[0] == asked.cohort and (anyone or key[1] == asked.ancestry)]
        if not groups:
            nobody = "not run: the cohort has no such genotyped discovery people"
            rows.append(
                (asked.trait, asked.study, asked.cohort, "all" if anyone else asked.ancestry, 0, np.nan, nobody)
            )
        for key in groups:
            y = outcomes[asked.cohort][asked.trait].reindex(covariates[key].index).dropna()
            cases = y.sum() if asked.kind == "binary" else np.nan
            terms = covariates[key].shape[1] + own_covariates(own[asked.cohort, asked.trait].reindex(y.index)).shape[1]
            note = _why_not(y, cases, terms + 2, min_people, min_cases)
            rows.append((asked.trait, asked.study, *key, len(y), cases, note))
    plan = pd.DataFrame(rows, columns=[*_PLAN, "note"]).astype({"note": "str"})
    return plan.assign(own=[", ".join(own[key]) for key in zip(plan["cohort"], plan["trait"], strict=True)])


def with_own_covariates(covariates: pd.DataFrame, own: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Add the terms of the own covariates that some traits share, given those of each trait's people."""
    if own[0].columns.empty:
        return covariates
    return covariates.join(own_covariates(pd.concat(own).groupby(level=0).first().reindex(covariates.index)))


def _why_not(y: pd.Series, cases: float, terms: int, min_people: int, min_cases: int) -> str | None:
    if np.isnan(cases) and len(y) < min_people:
        return "not run: fewer people than min_people"
    if min(cases, len(y) - cases) < min_cases:
        return "not run: fewer cases or controls than min_cases"
    if len(y) < PEOPLE_PER_TERM * terms:
        return "not run: too few people for the covariates"
    return "not run: the trait does not vary" if y.nunique() < 2 else None


def summary(result: Sumstats) -> dict[str, object]:
    """Describe what `gwas` returned by its size, inflation and significant variants."""
    assert isinstance(result.reading, GwasReading)
    row: dict[str, object] = {"variants": len(result), "ridge": result.reading.ridge}
    if len(result):
        row["n_eff"] = result["n"].median()
        row["lambda_gc"] = inflation((result["beta"] / result["se"]).to_numpy())
        row["significant"] = (result["neg_log10_p"] > GENOME_WIDE).sum()
    return row


def index_of(plan: pd.DataFrame, summaries: Iterable[dict]) -> pd.DataFrame:
    """Join the plan to its results. `file` is missing where there is none."""
    keys = ["trait", "cohort", "ancestry"]
    index = plan.merge(pd.DataFrame(list(summaries), columns=[*keys, *_RESULTS]), on=keys, how="left")[INDEX_COLUMNS]
    counts = dict.fromkeys(["variants", "significant"], "Int64")
    index = index.astype({"file": "str", "ridge": "boolean", "n_eff": float, "lambda_gc": float} | counts)
    return index.assign(note=index["note"].mask(index["variants"].eq(0).fillna(False), "no variant could be tested"))


def finished_studies(index: pd.DataFrame) -> pd.DataFrame:
    """List each GWAS that was run, once. Within a trait, the largest comes first."""
    done = index.dropna(subset="file").drop_duplicates("file")
    return done.iloc[np.lexsort((-done["n_eff"].to_numpy(float), pd.factorize(done["trait"])[0]))]


def describe_studies(studies: pd.DataFrame) -> pd.DataFrame:
    """Return the finished studies with the columns that a reader needs."""
    table = studies.drop(columns=["study", "file", "ridge"]).reset_index(drop=True)
    table.insert(2, "split", "discovery")
    return table.rename(columns={"ancestry": "group"}).assign(n_eff=table["n_eff"].round())


def not_run(index: pd.DataFrame) -> pd.DataFrame:
    """List the groups without a GWAS, by reason."""
    rows = index[index["file"].isna()].drop_duplicates(["trait", "cohort", "ancestry"])
    by_group = rows.groupby(["cohort", "note", "ancestry"], sort=False)["trait"].agg(traits=", ".join).reset_index()
    table = by_group.groupby(["cohort", "traits", "note"], sort=False)["ancestry"].agg(groups=", ".join).reset_index()
    return table[["cohort", "groups", "traits"]].assign(reason=table["note"].str.removeprefix("not run: "))


def study_notes(covariates: Mapping[Group, pd.DataFrame], index: pd.DataFrame, *, regenie: bool) -> list[str]:
    """Say which covariates were used, and where the studies depart from what was asked."""
    done, cohorts_with = index.dropna(subset="file"), defaultdict(list)
    for cohort, ancestry in done.drop_duplicates("cohort")[["cohort", "ancestry"]].to_numpy():
        terms = covariates[cohort, ancestry].columns
        pcs = terms.str.fullmatch(r"pc\d+") if len(terms) else np.zeros(0, bool)
        cohorts_with[", ".join([*terms[~pcs], f"{pcs.sum()} PCs"])].append(cohort)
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
