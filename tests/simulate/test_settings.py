from pathlib import Path

import pytest
from pydantic import ValidationError

from analysis.simulate.biobank import write_biobank
from analysis.simulate.settings import Simulation
from analysis.simulate.world import create_world
from analysis.study.model import Study

MEASURE, DISEASE = {"kind": "quantitative"}, {"kind": "binary", "prevalence": 0.1}
ONE = {"a": {"people": 1}}


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"x": {"kind": "binary"}}, "needs a `prevalence`"),
        ({"x": MEASURE | {"prevalence": 0.1}}, "prevalence would have no effect"),
        ({"x": DISEASE | {"risk_factors": {"y": 0.1}}, "y": MEASURE}, "quantitative trait above it"),
        ({"y": MEASURE, "x": DISEASE | {"heritability": 0, "risk_factors": {"y": 0.5}}}, "weaken them"),
        ({"x": DISEASE | {"icd10": ["I2"]}}, "whole ICD category"),
        ({"age": MEASURE}, "its own column"),
        ({"y": MEASURE, "x": DISEASE | {"clinical_score": "y"}}, "its own column `y`"),
        ({"x": MEASURE | {"clinical_score": "pce"}}, "clinical_score would have no effect"),
        ({"../x": MEASURE}, "should match pattern"),
    ],
)
def test_impossible_traits_are_refused(traits, message):
    with pytest.raises(ValidationError, match=message):
        Simulation(cohorts=ONE, traits=traits)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"missing": {"bmi": 0.1}}, "names bmi; it may name smoking, y"), ({"faulty_variants": 0.1}, "several `batches`")],
)
def test_impossible_cohorts_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Simulation(cohorts={"a": {"people": 1} | keys}, traits={"y": MEASURE})


def named_paths(entry):
    if isinstance(entry, dict | list):
        return [path for value in (entry.values() if isinstance(entry, dict) else entry) for path in named_paths(value)]
    return [entry] if isinstance(entry, Path) else []


@pytest.mark.parametrize(("genotyped", "form"), [(True, "weights"), (False, "table")])
def test_the_study_entries_name_files_that_are_written_even_for_one_person(tmp_path, genotyped, form):
    traits = {
        "y": MEASURE,
        "z": {"kind": "binary", "threshold_of": "y", "threshold": 1},
        "x": DISEASE | {"sex": "male", "icd10": "I21", "rare_variants": {}, "published": {"format": form}},
        "w": DISEASE | {"sex": "female", "clinical_score": "pce", "risk_factors": {"y": 0.1}},
    }
    simulation = Simulation(genome={"variants": 40, "founders": 20}, cohorts=ONE, traits=traits, genotyped=genotyped)
    write_biobank(create_world(simulation, 1), tmp_path)
    study = Study(name="s", **simulation.study_entries(tmp_path))
    paths = named_paths(study.model_dump())
    assert len(paths) >= 7
    assert [path for path in paths if not path.is_file()] == []
    assert bool(study.cohorts["a"].genotypes) == bool(study.traits["x"].gwas) == genotyped
    assert any(tmp_path.rglob("*.bed")) == genotyped
    assert Simulation.model_validate_json(simulation.model_dump_json()) == simulation
