"""What 04_gwas loads and saves."""

from collections.abc import Callable

import pandas as pd

from analysis.genetics.ancestry.columns import ancestry_groups
from analysis.genetics.covariates import covariate_columns
from analysis.genetics.gwas.planning import INDEX_COLUMNS, Group
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Study
from analysis.study.registry import declare
from analysis.study.run import Run

declare("cohort_gwas_index", INDEX_COLUMNS)


def requested_studies(study: Study) -> pd.DataFrame:
    """List the GWAS that the study file asks to be run on its own cohorts."""
    rows = [
        (name, trait.kind, entry.label, entry.cohort, entry.ancestry)
        for name, trait in study.traits.items()
        for entry in trait.gwas
        if entry.cohort
    ]
    return pd.DataFrame(rows, columns=["trait", "kind", "study", "cohort", "ancestry"])


def discovery_groups(run: Run, requests: pd.DataFrame) -> dict[Group, pd.DataFrame]:
    """Load the genotyped discovery people of each cohort and ancestry, by ID."""
    groups: dict[Group, pd.DataFrame] = {}
    for cohort in requests["cohort"].unique():
        people = run.load("people", cohort=cohort).query("split == 'discovery' and row >= 0")
        groups |= {(cohort, label): members.set_index("id") for label, members in ancestry_groups(people).items()}
    return groups


def load_outcomes(run: Run, requests: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Load each cohort's requested traits, with a column for each and a row for each ID."""

    def column(cohort: str, trait: str) -> pd.Series:
        return (
            run.load("phenotypes", ["id", "y"], trait=trait, cohort=cohort).astype({"id": "str"}).set_index("id")["y"]
        )

    return {
        str(cohort): pd.DataFrame({trait: column(str(cohort), trait) for trait in traits.unique()}, dtype=float)
        for cohort, traits in requests.groupby("cohort")["trait"]
    }


def load_covariates(run: Run, requests: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """Load the study's own covariates for each cohort and trait, by ID."""
    own = {}
    for cohort, trait in requests[["cohort", "trait"]].to_numpy():
        table = run.load("phenotypes", trait=trait, cohort=cohort).astype({"id": "str"}).set_index("id")
        own[cohort, trait] = table[covariate_columns(table)]
    return own


def save_result(run: Run, trait: str, group: Group, table: pd.DataFrame) -> dict[str, str | None]:
    """Write a GWAS, unless it is empty, and return its keys and `file`."""
    file = "/".join(map(file_name, (trait, *group))) + ".parquet" if len(table) else None
    if file:
        with atomic(run.folder("cohort_gwas") / file) as partial:
            table.to_parquet(partial, index=False, compression="zstd")
    return {"trait": trait, "cohort": group[0], "ancestry": group[1], "file": file}


def plotted(run: Run, studies: pd.DataFrame, points: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """Load these studies one at a time, and stack the `points` of each under its keys and size."""
    parts = [
        points(
            pd.read_parquet(run.folder("cohort_gwas") / row.file, columns=["chrom", "pos", "neg_log10_p", "n", "eaf"])
        ).assign(trait=row.trait, cohort=row.cohort, ancestry=row.ancestry, n=row.n)
        for row in studies.itertuples()
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
