"""A private study as a user might bring it: marked IDs, groups of a few people, and names that look like code."""

import pandas as pd
import yaml

from analysis.simulate.biobank import write_biobank
from analysis.simulate.files import Biobank
from analysis.simulate.settings import Simulation
from analysis.simulate.world import create_world

MARKER = "marked"  # starts every ID
DISEASE = "=1+1 <script>alert(1)</script>"
MEASURE = "../ldl *$x_1^$* {0}"
SCORE = "@SUM(A1) <img src=x onerror=alert(1)>"
SMALL_GROUP = "<b>few</b> $a^$"
SMALL_GROUP_SIZE, UNKNOWN_SEX = 13, 9

_DISEASE = {"kind": "binary", "prevalence": 0.25, "heritability": 0.6}
_SIMULATION = {
    "genome": {"variants": 400, "chromosomes": 2},
    "reference": None,
    "cohorts": {
        MARKER: {"people": 3000, "ancestries": {"EUR": 60, "AFR": 37, "EAS": 3}},
        f"{MARKER}_outside": {"role": "external", "people": 400, "ancestries": {"EUR": 85, "AFR": 15}},
    },
    "traits": {
        "ldl": {"kind": "quantitative"},
        "ill": _DISEASE
        | {"risk_factors": {"smoking": 0.2}, "rare_variants": {"carriers": 0.03}, "published": {"scores": 3}},
        "prostate": _DISEASE | {"sex": "male", "gwas": False, "published": {"scores": 2}},
    },
}
_PARAMETERS = {
    "gwas": {"min_people": 300},
    "methods": {"names": ["pt", "lassosum2", "prscs"], "prscs_iterations": 200},
    "equivalence": {"by_ancestry": True},
}


def write_awkward_study(folder):
    simulation = Simulation.model_validate(_SIMULATION)
    write_biobank(create_world(simulation, seed=3), folder)
    people = pd.read_csv(Biobank(folder).people(MARKER))
    people.loc[people.index[:SMALL_GROUP_SIZE], "ancestry"] = SMALL_GROUP
    people.loc[people.index[-UNKNOWN_SEX:], "sex"] = None
    people.to_csv(Biobank(folder).people(MARKER), index=False)

    study = simulation.study_entries(folder)
    cohorts, traits = [cohort | {"public": False} for cohort in study["cohorts"].values()], study["traits"]
    traits["ill"]["weights"][0]["name"] = SCORE
    own_gwas = {"gwas": [{"cohort": "+home"}], "discovery_sets": {"<i>european": {"ancestries": ["EUR"]}}}
    study |= {
        "compare_with_papers": True,
        "title": "</title><script>alert(1)</script>",
        "cohorts": dict(zip(["+home", "[away](http://example.org)"], cohorts, strict=True)),
        "traits": {MEASURE: traits["ldl"] | own_gwas, DISEASE: traits["ill"] | own_gwas, "men": traits["prostate"]},
        "parameters": _PARAMETERS,
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder / "study.yml"
