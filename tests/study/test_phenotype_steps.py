import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy.stats import norm
from support.notebook_cells import run_cells

from analysis.evaluation.phenotypes import outcome as phenotypes
from analysis.evaluation.phenotypes import tables as phenotype_tables
from analysis.formats.records import read_phecode_map
from analysis.genetics.covariates import own_covariates
from analysis.runtime.errors import InputError
from analysis.study.model import Study
from analysis.study.people import check_cohort, cohort_people
from analysis.study.steps import phenotypes as steps

PEOPLE = """id,age,entry_age,sex,ancestry,chd,coded,bmi,smoking
01,60,50,F,EUR,1,2,31,never
02,60,50,M,EAS,0,1,28,never
03,60,50,F,EUR,no,1,28,former
04,60,50,M,EUR,,-9,-9,
"""
DIAGNOSES = """id,code,version,date
01,I21.4,10,2015-01-01
01,414.01,9,2000-01-01
02,V45.81,10,2010-01-01
02,E11.9,10,2018-01-01
03,E11.9,10,2005-01-01
03,I21.4,ICD10CM,2019-01-01
"""
MEASUREMENTS = """id,measurement,value,unit,date
01,TC,180,mg/dL,2005-01-01
01,TC,6,mmol/L,2019-01-01
02,tc,1.9,g/L,2019-01-01
03,TC,210,,2019-01-01
03,TC,230,mg/dL,2019-01-01
04,TC,5,furlongs,2019-01-01
"""
PHECODES = "phecode,ICD,flag\n250.2,E11,10\n250.21,E11.9,10\n250.1,E10,10\n"
CHD = {"icd9": ["414", "V45.81"], "icd10": ["I21"]}
CHOLESTEROL = {"measurement": "tc", "unit": "mg/dL", "unit_factors": {"mmol/L": 38.67}}


@pytest.fixture
def study_of(tmp_path):
    def make(people=PEOPLE, cohorts=None, **traits):
        files = {"people": people, "diagnoses": DIAGNOSES, "measurements": MEASUREMENTS}
        for name, text in (files | {"phecodes": PHECODES}).items():
            (tmp_path / f"{name}.csv").write_text(text)
        cohort = {name: f"{name}.csv" for name in files} | {"index_date": "2020-01-01"}
        entries = {"name": "s", "cohorts": {"a": cohort} | (cohorts or {}), "phecode_map": "phecodes.csv"}
        entries["traits"] = {name: {"kind": "binary"} | trait for name, trait in traits.items()}
        return Study.model_validate(entries, context={"base": tmp_path})

    return make


def notebook(study, **options):
    people = pd.concat([cohort_people(study, name, None) for name in study.cohorts]).assign(split="test")
    artefacts = {"people": people.assign(ancestry=people.get("ancestry", "unassigned")).iloc[::-1]}
    return run_cells("phenotypes", study, study.phecode_map.parent, artefacts, **options), artefacts


def derived(study):
    return notebook(study)[0].described


def values_of(study, column="y"):
    return notebook(study)[1]["phenotypes"].set_index("id")[column].dropna().to_dict()


@pytest.mark.parametrize(
    ("trait", "expected"),
    [
        ({"column": "CHD"}, {"01": 1, "02": 0, "03": 0}),
        ({"column": "chd", "sex": "female"}, {"01": 1, "03": 0}),
        ({"column": "coded", "case_codes": 2, "control_codes": 1, "missing_codes": -9}, {"01": 1, "02": 0, "03": 0}),
        (
            {"column": "bmi", "missing_codes": -9, "threshold": {"default": 30, "EAS": 27.5}},
            {"01": 1, "02": 1, "03": 0},
        ),
        (CHD, {"01": 1, "02": 0, "03": 1}),
        (CHD | {"min_records": 2}, {"01": 1, "02": 0}),
        ({"phecodes": "250.2"}, {"01": 0, "02": 1, "03": 1}),
        (CHOLESTEROL | {"kind": "quantitative"}, {"01": 6 * 38.67, "02": 190, "03": 220}),
        (CHOLESTEROL | {"threshold": 200}, {"01": 1, "02": 0, "03": 1}),
    ],
)
def test_outcomes_by_hand(study_of, trait, expected):
    study = study_of(t=trait)
    assert steps.phenotype_problems(study) == []
    assert values_of(study) == pytest.approx(expected)


def test_a_phecode_maps_own_roll_up_is_followed(tmp_path):
    rows = "phecode,ICD,flag,phecode_unrolled\n365.11,H40.11,10,365\n365.5,H40.14,10,365.5\n"
    (tmp_path / "map.csv").write_text(rows)
    assert read_phecode_map(tmp_path / "map.csv").query("phecode == '365'")["code"].tolist() == ["H4011"]


def test_onset_is_the_age_at_the_first_record(study_of):
    assert values_of(study_of(t=CHD), "onset_age") == pytest.approx({"01": 40, "03": 59}, abs=0.01)


def test_risk_factors_are_taken_at_baseline(study_of):
    chd = {"column": "chd", "risk_factors": ["t2d", "tc", "smoking"]}
    outcomes = derived(study_of(chd=chd, t2d={"icd10": "E11"}, tc=CHOLESTEROL | {"kind": "quantitative"}))
    table = phenotype_tables.risk_factor_table(outcomes)
    assert {name: rows.set_index("id")["value"].to_dict() for name, rows in table.groupby("factor")} == {
        "t2d": {"01": 0, "02": 0, "03": 1},  # 02 was diagnosed after entry
        "tc": {"01": 180},
        "smoking: former": {"01": 0, "02": 0, "03": 1},
    }
    assert set(table.loc[table["dated"], "factor"]) == {"t2d", "tc"}


def test_flow_and_baseline_table(study_of):
    outcomes = derived(study_of(t=CHD | {"sex": "female"}, u={"column": "chd"}))
    assert outcomes[0].flow == {"in the cohort": 4, "with any health record": 3, "female": 2}
    levels = phenotype_tables.baseline_counts(outcomes[1:], lambda labels, cohort: labels).set_index("level")
    assert levels.loc["female", ["cases", "controls", *phenotype_tables.PERCENTS]].tolist() == pytest.approx(
        [1, 1, 200 / 3, 100, 50]
    )
    counts = phenotype_tables.outcome_counts(outcomes[1:]).set_index("group")
    assert counts["n"].to_dict() == {"all": 3, "EAS": 1, "EUR": 2}


def test_outliers_and_the_inverse_normal_transform(study_of):
    heights = [1700, *np.linspace(150, 190, 99)]
    people = "id,ancestry,height\n" + "".join(f"p{i},EUR,{height}\n" for i, height in enumerate(heights))
    (outcome,) = derived(study_of(people, height={"kind": "quantitative", "column": "height"}))
    assert len(outcome.y) == 99 and outcome.y.max() == 190
    np.testing.assert_allclose(
        np.sort(phenotypes.inverse_normal(outcome).y), norm.ppf((np.arange(1, 100) - 3 / 8) / 99.25)
    )


def test_a_wild_earlier_measurement_does_not_become_a_risk_factor(study_of, tmp_path):
    people = "id,age,entry_age,y\n" + "".join(f"p{i},60,50,{i % 2}\n" for i in range(40))
    bmi = {"kind": "quantitative", "measurement": "bmi"}
    study = study_of(people, bmi=bmi, t={"column": "y", "risk_factors": ["bmi"]})
    rows = [f"p{i},bmi,{20 + i / 4},,{year}-01-01\n" for i in range(40) for year in (2000, 2019)]
    (tmp_path / "measurements.csv").write_text(
        "".join(["id,measurement,value,unit,date\n", *rows, "p0,bmi,2500,,2005-01-01\n"])
    )
    assert sorted(derived(study)[1].risk_factors[0].values) == [20 + i / 4 for i in range(40)]


@pytest.mark.parametrize(
    ("trait", "message"),
    [
        (
            {"column": "coded"},
            "people.csv: column 'coded' holds 2 in data row 1, and in a 1/2 column either could mean",
        ),
        ({"column": "smoking"}, "holds 'never' in data row 1, which is not a known code"),
        ({"column": "bmi", "kind": "quantitative"}, "holds -9.0 in data row 4, which looks like a code"),
        ({"column": "chdd"}, "did you mean 'chd'"),
        ({"column": "chd", "risk_factors": "smokign"}, "did you mean 'smoking'"),
        ({"phecodes": "8"}, "no phecode '8'"),
        ({"measurement": "tc"}, "needs a `threshold`"),
    ],
)
def test_pitfall_26_ambiguous_outcomes_are_refused_before_running(study_of, trait, message):
    (problem,) = steps.phenotype_problems(study_of(t=trait))
    assert message in problem


def test_rules_that_could_mislead_are_refused(study_of):
    with pytest.raises(ValidationError, match="'41' does not start with a whole ICD category"):
        study_of(t={"icd9": ["410", "41"]})
    with pytest.raises(InputError, match="add `unit:`"):
        derived(study_of(t={"measurement": "tc", "threshold": 200}))
    reversed_sex = "id,sex,y\n" + "".join(f"p{i},{i % 2},{i % 2}\n" for i in range(40))
    assert (
        "1 is read as male" in steps.phenotype_problems(study_of(reversed_sex, t={"column": "y", "sex": "female"}))[0]
    )


def test_a_cohort_may_lack_a_trait_and_a_table_of_people(study_of, tmp_path):
    (tmp_path / "scores.csv").write_text("IID,s\n007,0.1\n008,0.2\n")
    trait = {"column": "chd", "scores": [{"file": "scores.csv", "cohort": "b"}]}
    study = study_of(cohorts={"b": {"role": "external"}}, t=trait)
    check_cohort(study, "b")
    assert steps.phenotype_problems(study) == []
    assert cohort_people(study, "b", None)["id"].tolist() == ["007", "008"]
    assert [each.cohort for each in derived(study)] == ["a"]
    assert list(steps.phenotype_summary(study)) == ["t in a: 1 cases, 2 controls, 1 missing", "t in b: not recorded"]


@pytest.mark.parametrize(("ids", "message"), [("1", "only by leading zeros"), ("x", "none of its IDs")])
def test_pitfall_25_ids_that_do_not_join_are_reported(study_of, tmp_path, ids, message):
    (tmp_path / "scores.csv").write_text(f"id,s\n{ids},0.1\n")
    with pytest.raises(InputError, match=message):
        check_cohort(study_of(t={"scores": ["scores.csv"]}), "a")


@pytest.mark.parametrize("size", [3000, 20_000])
def test_a_private_baseline_table_is_whole_and_never_names_one_persons_text(study_of, tmp_path, size):
    rng = np.random.default_rng(size)
    people = pd.DataFrame({"id": np.arange(size), "age": rng.uniform(40, 70, size), "y": rng.binomial(1, 0.2, size)})
    people["sex"], people["smoking"] = rng.choice(["F", "M"], size), rng.choice(["never", "former", "now"], size)
    people.loc[0, "smoking"], people.loc[1:3, "sex"] = "pipe, since transplant", None
    study = study_of(people.to_csv(index=False), t={"column": "y", "risk_factors": ["smoking"]})
    _, artefacts = notebook(study, private=True)
    table = pd.read_csv(tmp_path / "tables/baseline_counts.csv", dtype=str).set_index(["characteristic", "level"])
    for level, code in (("female", "F"), ("male", "M")):
        cases = ((people["sex"] == code) & (people["y"] == 1)).sum()
        assert table.loc[("sex", level), "cases"] == str((cases + 5) // 10 * 10)
    assert table.loc[("sex", "unknown"), "n"] == "≤20"
    assert list(table.loc["smoking"].index) == ["former", "never", "now", "other (rare)"]
    assert table["percent_of_cases"].drop(["unknown", "other (rare)"], level=1).notna().all()
    one = pd.read_csv(tmp_path / "tables/table_1.csv").set_index(["characteristic", "level"])
    assert one.loc[("smoking", "other (rare)"), "everyone"] == "20 or fewer"
    assert one.loc[("smoking", "now"), "cases"].startswith(f"{int(table.loc[('smoking', 'now'), 'cases']):,} (")
    assert not any("pipe" in file.read_text() for file in (tmp_path / "tables").iterdir())
    assert "smoking: other (rare)" in set(artefacts["risk_factors"]["factor"])
    pooled_as = artefacts["risk_factor_levels"].set_index("level")["pooled_as"]
    assert pooled_as[["pipe, since transplant", "never"]].tolist() == ["other (rare)", "never"]


def test_a_private_study_does_not_name_one_persons_unit(study_of):
    cells, _ = notebook(study_of(t=CHOLESTEROL | {"kind": "quantitative"}), private=True)
    assert "furlongs" not in cells.recorded[0].source
    assert "furlongs" in derived(study_of(t=CHOLESTEROL | {"kind": "quantitative"}))[0].source


def test_table_1_and_the_flow_by_hand(study_of, tmp_path):
    bmi = {"kind": "quantitative", "column": "bmi", "missing_codes": -9}
    notebook(study_of(chd={"column": "chd", "risk_factors": ["smoking", "bmi"]}, bmi=bmi))
    table = pd.read_csv(tmp_path / "tables/table_1.csv", keep_default_na=False, dtype=str).query("trait == 'chd'")
    assert table.iloc[:, 2:].to_numpy().tolist() == [
        ["people", "", "3", "1", "2"],
        ["age", "mean (SD)", "60 (0)", "", "60 (0)"],
        ["bmi", "mean (SD)", "29 (1.73)", "", "28 (0)"],
        ["sex", "female", "2 (66.7%)", "1 (100.0%)", "1 (50.0%)"],
        ["sex", "male", "1 (33.3%)", "0 (0.0%)", "1 (50.0%)"],
        ["ancestry", "EAS", "1 (33.3%)", "0 (0.0%)", "1 (50.0%)"],
        ["ancestry", "EUR", "2 (66.7%)", "1 (100.0%)", "1 (50.0%)"],
        ["smoking", "former", "1 (33.3%)", "0 (0.0%)", "1 (50.0%)"],
        ["smoking", "never", "2 (66.7%)", "1 (100.0%)", "1 (50.0%)"],
    ]
    flow = pd.read_csv(tmp_path / "tables/phenotype_flow.csv").query("trait == 'chd'")
    assert flow[["n", "excluded"]].to_numpy().tolist() == [[4, 0], [3, 1]]


@pytest.fixture
def measured_in(study_of, tmp_path):
    def make(rows, **trait):
        people = "id,age\n" + "".join(f"p{i},60\n" for i in range(len(rows)))
        study = study_of(people, t={"kind": "quantitative", "measurement": "ldl"} | trait)
        lines = [f"p{i},ldl,{value},{unit}\n" for i, (value, unit) in enumerate(rows)]
        (tmp_path / "measurements.csv").write_text("".join(["id,measurement,value,unit\n", *lines]))
        return study

    return make


def test_losing_many_people_to_a_unit_is_refused_and_the_advice_works(measured_in):
    rows = [(116, "mg/dL")] * 30 + [(3.0, "mmol/L")] * 10
    (problem,) = steps.phenotype_problems(measured_in(rows))
    assert "25% of the people" in problem and "`unit: mg/dL` and `unit_factors: {mmol/L: FACTOR}`" in problem
    mended = values_of(measured_in(rows, unit="mg/dL", unit_factors={"mmol/L": 38.67}))
    assert list(mended.values()) == pytest.approx([116] * 40, abs=0.02)


def test_a_value_without_a_unit_is_not_kept_if_it_looks_like_another_units(measured_in):
    rows = [(140, ""), (3.2, ""), (116, "mg/dL"), (100, "mg/dL"), (3.0, "mmol/L")]
    values = values_of(measured_in(rows, unit="mg/dL", unit_factors={"mmol/L": 38.67}))
    assert values == pytest.approx({"p0": 140, "p2": 116, "p3": 100, "p4": 116.01})


def test_a_pile_at_999_is_refused_in_records_columns_and_risk_factors(measured_in, study_of):
    values = [999] * 3 + [round(2 + i / 20, 2) for i in range(47)]
    rows = [(value, "mmol/L") for value in values]
    assert "`missing_codes` (found: 999)" in steps.phenotype_problems(measured_in(rows))[0]
    assert list(values_of(measured_in(rows, missing_codes=999)).values()) == values[:2:-1]
    people = "id,y,ldl\n" + "".join(f"p{i},{i % 2},{value}\n" for i, value in enumerate(values))
    for trait in ({"kind": "quantitative", "column": "ldl"}, {"column": "y", "risk_factors": ["ldl"]}):
        assert "column 'ldl' holds 999" in steps.phenotype_problems(study_of(people, t=trait))[0]


@pytest.mark.parametrize(
    ("records", "cases"),
    [
        ("id,p41270\n01,E119|I251\n02,E119\n03,\n04,I251\n", {"01": 1, "02": 0, "03": 0, "04": 1}),
        ("id,diag_icd9,diag_icd10\n01,4140,\n02,,E119\n03,,I251\n", {"01": 1, "02": 0, "03": 1}),
    ],
)
def test_uk_biobanks_code_lists_and_two_code_columns(study_of, tmp_path, records, cases):
    study = study_of(t={"icd9": ["414"], "icd10": ["I25"]})
    (tmp_path / "diagnoses.csv").write_text(records)
    assert values_of(study) == cases


def test_the_phewas_catalogs_map_and_omops_source_units(study_of, tmp_path):
    ldl = {"kind": "quantitative", "measurement": "ldl", "unit": "mg/dL", "unit_factors": {"mmol/L": 38.67}}
    study = study_of(t={"phecodes": "250.2"}, ldl=ldl)
    (tmp_path / "phecodes.csv").write_text("ICD10,PHECODE,Exl. Phecodes\nE11.9,250.2,249-250.99\n")
    header = "person_id,standard_concept_name,value_as_number,unit_source_value\n"
    (tmp_path / "measurements.csv").write_text(header + "01,ldl,116,mg/dL\n02,ldl,3.0,mmol/L\n")
    found = notebook(study)[1]["phenotypes"].set_index(["trait", "id"])["y"]
    assert found["t"].to_dict() == {"01": 0, "02": 1, "03": 1}
    assert found["ldl"].tolist() == pytest.approx([116, 116], abs=0.02)


@pytest.fixture
def with_covariates(study_of):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": np.arange(200), "y": np.arange(200) % 2, "batch": rng.choice([-9, 1, 2], 200)})
    people["site"], people["income"] = rng.choice(["north", "south"], 200), rng.normal(size=200)
    people.loc[0, "site"], people.loc[:2, "income"] = "home visit", np.nan
    people["array"], people["visits"] = people["y"].map({0: "a", 1: "b"}), people["y"] + rng.random(200) / 2
    people["remark"] = "text " + people["id"].astype(str)
    return lambda *names: study_of(people.to_csv(index=False), t={"column": "y", "covariates": list(names)})


def test_covariates_become_terms_without_gaps_or_names(with_covariates):
    cells, artefacts = notebook(with_covariates("batch", "site", "income"))
    terms = own_covariates(artefacts["phenotypes"])
    assert terms.notna().all(axis=None) and not terms.columns.str.contains("north|south|home").any()
    counts = [terms.columns.str.contains(name).sum() for name in ("batch", "site", "income")]
    assert counts == [2, 2, 2] and terms["covariate: income is missing"].sum() == 3
    assert "adjusted for batch (3 levels)" in phenotype_tables.definitions(cells.recorded)["definition"][0]


@pytest.mark.parametrize(
    ("column", "message"),
    [("array", "fixes the outcome"), ("visits", "fixes the outcome"), ("remark", "too many"), ("stie", "mean 'site'")],
)
def test_covariates_that_cannot_be_adjusted_for_are_refused(with_covariates, column, message):
    (problem,) = steps.phenotype_problems(with_covariates(column))
    assert message in problem and column in problem


def test_a_level_is_pooled_if_few_of_the_people_with_the_outcome_hold_it(study_of, tmp_path):
    people = pd.DataFrame({"id": np.arange(300), "y": np.arange(300) % 2, "smoking": ["never", "now", "now"] * 100})
    people.loc[:24, "smoking"], people.loc[:23, "y"] = "pipe", np.nan
    _, artefacts = notebook(
        study_of(people.to_csv(index=False), t={"column": "y", "risk_factors": ["smoking"]}), private=True
    )
    assert not any("pipe" in file.read_text() for file in (tmp_path / "tables").iterdir())
    assert set(artefacts["risk_factors"]["factor"]) == {"smoking: never", "smoking: other (rare)"}
