import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy.stats import norm
from support.notebook_cells import run_cells

from analysis.evaluation.phenotypes import outcome as phenotypes
from analysis.evaluation.phenotypes import tables as phenotype_tables
from analysis.formats.records import read_phecode_map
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
    levels = phenotype_tables.baseline_counts(outcomes[1:]).set_index("level")
    assert levels.loc["female", ["cases", "controls", *phenotype_tables.PERCENTS]].tolist() == [1, 1, 100, 50]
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
        ({"column": "bmi", "kind": "quantitative"}, "holds -9 in data row 4, which looks like a code for missing"),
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
    assert table["percent_of_cases"].drop("smoking: other (rare)").drop("unknown", level=1).notna().all()
    assert not any("pipe" in file.read_text() for file in (tmp_path / "tables").iterdir())
    assert "smoking: other (rare)" in set(artefacts["risk_factors"]["factor"])
    pooled_as = artefacts["risk_factor_levels"].set_index("level")["pooled_as"]
    assert pooled_as[["pipe, since transplant", "never"]].tolist() == ["other (rare)", "never"]


def test_a_private_study_does_not_name_one_persons_unit(study_of):
    cells, _ = notebook(study_of(t=CHOLESTEROL | {"kind": "quantitative"}), private=True)
    assert "furlongs" not in cells.recorded[0].source
    assert "furlongs" in derived(study_of(t=CHOLESTEROL | {"kind": "quantitative"}))[0].source
