"""What 18a_paper loads."""

from collections.abc import Callable

import pandas as pd

from analysis.evaluation.sample import demographics, pc_columns
from analysis.report.paper import PAPER_TABLES, own_covariates
from analysis.study.run import Run


def published_tables(run: Run) -> dict[str, pd.DataFrame]:
    """Load those of a paper's tables that this run published, with the accuracy of all its scores."""
    found = {name: run.published(stage, name) for name, (stage, _) in PAPER_TABLES.items()}
    tables = {name: table for name, table in found.items() if table is not None}
    measured = [
        table
        for stage in ("benchmark", "ensemble", "survival")
        if (table := run.published(stage, "performance")) is not None
    ]
    return tables | ({"performance": pd.concat(measured, ignore_index=True)} if measured else {})


def model_covariates(run: Run) -> Callable[[str, str], str]:
    """Return a function that names what the benchmark adjusted a trait for in a cohort."""
    study, most, usual = run.study, run.parameters_of("benchmark")["pcs"], {}
    own = own_covariates(run.published("phenotypes", "phenotype_definitions"))
    for cohort in study.evaluated_cohorts:
        people = run.load("people", cohort=cohort)
        pcs = len(pc_columns(people, most))
        usual[cohort] = [
            *demographics(people),
            *([f"{pcs} PCs"] if pcs else ["ancestry group"] * (people["ancestry"].nunique() > 1)),
        ]

    def named(trait: str, cohort: str) -> str:
        names = [name for name in usual[cohort] if name != "sex" or not study.traits[trait].sex]
        return ", ".join(filter(None, [*names, own.get((trait, cohort))]))

    return named
