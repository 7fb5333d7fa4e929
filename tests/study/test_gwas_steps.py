import numpy as np
import pandas as pd
from support.notebook_cells import shared_defaults

import prsbook as prs
from analysis.genetics.gwas import planning
from analysis.privacy.gate import Gate

TOO_FEW = "not run: fewer cases or controls than min_cases"
PLAN = pd.DataFrame(
    [("t", "own", "own", "AFR", 1234, 321, None), ("t", "own", "own", "EUR", 5678, 987, None)]
    + [("t", "own", "own", ancestry, 45, 7, TOO_FEW) for ancestry in ("EAS", "SAS")],
    columns=["trait", "study", "cohort", "ancestry", "n", "cases", "note"],
).astype({"note": "str"})
RESULTS = (
    PLAN.loc[:1, ["trait", "cohort", "ancestry"]]
    .assign(variants=900, ridge=True, n_eff=[954.2, 3261.7], lambda_gc=1.1, significant=2, file=["a", "b"])
    .to_dict("records")
)


def test_pitfall_29_small_groups_are_named_without_their_sizes():
    index = planning.index_of(PLAN, RESULTS)
    assert planning.not_run(index).to_numpy().tolist() == [
        ["own", "EAS, SAS", "t", "fewer cases or controls than min_cases"]
    ]
    studies = planning.describe_studies(planning.finished_studies(index))
    shown = Gate().table(studies, people=["n_eff"], numbers=["variants", "significant"])
    assert shown[["group", "n", "cases", "n_eff"]].to_numpy().tolist() == [
        ["EUR", 5680, 990, 3260],
        ["AFR", 1230, 320, 950],
    ]


def test_every_gwas_or_none_may_be_run():
    none, every = planning.index_of(PLAN[2:], []), planning.index_of(PLAN[:2], RESULTS)
    assert planning.describe_studies(planning.finished_studies(none)).empty and planning.not_run(every).empty
    assert "lower min_people and min_cases" in planning.study_notes({}, none, regenie=True)[0]
    groups = {("own", "AFR"): pd.DataFrame(np.ones((1, 3)), columns=["age", "pc1", "pc2"])}
    assert planning.study_notes(groups, every, regenie=True) == ["Covariates in own: age, 2 PCs."]


def test_the_notebooks_defaults_are_the_functions():
    notebook, function = shared_defaults("gwas", prs.gwas)
    del notebook["covariates"], function["covariates"]  # The notebook names terms, and the function takes a table.
    assert notebook == function and len(notebook) == 7


def test_covariates_are_those_that_are_known_and_vary():
    people = pd.DataFrame({"age": [40, 50, 60, np.nan], "sex": np.nan, "pc1": [1.0, 2, 3, 4], "pc2": 0.0})
    table = planning.covariate_table(people, ["age", "sex", "age2", "age_sex"], ["pc1", "pc2"])
    assert table.to_dict("list") == {"age": [40, 50, 60], "age2": [1600, 2500, 3600], "pc1": [1, 2, 3]}
