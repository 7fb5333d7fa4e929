"""Small studies whose files are as real programs and biobanks write them, each with a known right value."""

from pathlib import Path

import pandas as pd
import pytest
from support.in_process import run_in_process

from analysis.formats import read_sumstats, read_weights
from analysis.formats.people import read_people
from analysis.formats.score_tables import read_scores
from analysis.runtime.errors import InputError

CASES = Path(__file__).parent / "cases"
FIRST = {"1000001": -0.882}
SUMS = {
    "bgen-fid-iid": FIRST,
    "bgen-one-sample-file": FIRST,
    "consumer-raw": {"raw": -0.882},
    "gvcf-blocks": {"1000001": -0.42},  # Its block makes this person 0/0 at rs900005, of weight -0.231.
    "indel-i-d": FIRST,
    "one-vcf-per-person": FIRST,
    "prscs-weights": FIRST,
    "ref-effect-multiallelic": {"1000022": -0.137, "1000029": -0.696, "1000036": -1.009},
    "weight-on-each-allele": {"1000001": -0.382},
    "weight-type-or": {"1000001": 2.4617},
    "weights-by-chrom": FIRST,
}
SETTINGS = {
    "consumer-raw": ["traits.y.column=null"],
    "bgen-one-sample-file": [f"cohorts.c.sample_file={CASES / 'bgen-one-sample-file/project.sample'}"],
}


def run(case, output, stage):
    return run_in_process(CASES / case / "study.yml", output / "run", stage, settings=SETTINGS.get(case, []))


@pytest.mark.parametrize("case", SUMS)
def test_sums(tmp_path, case):
    scores = pd.read_parquet(run(case, tmp_path, "scoring") / "private/scores/scoring.parquet").set_index("id")
    assert scores["raw"][list(SUMS[case])].to_dict() == pytest.approx(SUMS[case], abs=1e-3)


@pytest.mark.parametrize(
    ("case", "given"),
    [
        ("mtag-output", {}),
        ("munged-no-frq", {"format": "mungesumstats"}),
        ("neale-ukb", {}),
        ("pgc-impinfo", {}),
        ("text-in-unneeded-column", {}),
    ],
)
def test_every_effect_belongs_to_the_right_allele(case, given):
    gwas, truth = read_sumstats(CASES / case / "gwas.txt", **given), read_weights(CASES / "prscs-weights/w.txt")
    assert gwas["effect_allele"].tolist() == truth["effect_allele"].tolist()
    assert gwas["beta"].tolist() == pytest.approx(truth["weight"].tolist(), abs=2e-4)
    assert gwas["se"][:2].tolist() == pytest.approx([0.05, 0.05], rel=2e-3)


def test_mungesumstats_output_is_not_read_as_plinks():
    with pytest.raises(InputError, match="fits 2 layouts"):
        read_sumstats(CASES / "munged-no-frq/gwas.txt")


def test_the_pgcs_imputation_quality_is_filtered(tmp_path):
    kept = pd.read_csv(run("pgc-impinfo", tmp_path, "meta_analysis") / "tables/meta_analysis/y/all.tsv.gz", sep="\t")
    assert len(kept) == 11
    assert "rs900001" not in set(kept["rsid"])


@pytest.mark.parametrize("case", ["aou-pca-features", "pcs-avg-suffix"])
def test_pcs(case):
    first = read_people(CASES / case / "people.tsv").iloc[0]
    assert first[["pc1", "pc2", "pc3", "pc4"]].tolist() == [-0.9585, 1.1201, -1.3849, -1.0681]


def test_women_coded_zero():
    assert read_people(CASES / "sex-0-1-fid-iid/people.txt")["sex"].value_counts().to_dict() == {1: 106, 0: 94}


def test_ldpreds_outcome_is_no_score():
    assert list(read_scores(CASES / "outcome-as-score/scores.txt")) == ["PRS"]


def test_uk_biobanks_negative_codes_are_refused_and_the_advice_works(tmp_path):
    study = CASES / "ukb-negative-codes/study.yml"
    with pytest.raises(InputError, match="code for missing.*`missing_codes`"):
        run_in_process(study, tmp_path / "refused", "phenotypes")
    folder = run_in_process(study, tmp_path / "run", "phenotypes", settings=["traits.y.missing_codes=[-1, -3]"])
    values = pd.read_parquet(folder / "private/stages/phenotypes/artefacts/phenotypes.parquet")["y"].dropna()
    assert (len(values), values.mean()) == (190, pytest.approx(7.053, abs=5e-4))
