import json

import pandas as pd
import pytest

from analysis.runtime.run_folder import RunFolder
from analysis.study.model import Study
from analysis.study.steps.rare_variants import carrier_problems, carrier_status

VCF = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##contig=<ID=chrX>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d e f g h
chr1 10 . C T,G . . . GT 0/1 0/2 0/0 0/0 0/0 0/0 0/0 ./.
chr1 20 . CTT C,CT . . . GT 0/0 0/1 0/2 0/0 0/0 0/0 0/0 ./.
chr1 30 . G A . . . GT 0/0 0/1 0/0 0/0 0/0 0/0 0/0 0/0
chr1 40 . AT A . . . GT 0/0 0/1 0/0 0/0 0/0 0/0 0/0 0/0
chr1 50 . T C . . . GT 1/1 1/1 1/1 0/1 1/1 1/1 1/1 ./.
chr1 60 . A G . . . GT 0/1 0/1 0/1 0/1 0/1 0/1 0/1 0/1
chrX 70 rs7 A T . . . GT 0 0 0 0 1 0/0 ./. 0/0
""".replace(" ", "\t")
LISTED = "chrom,pos,ref,alt\n1,10,C,T\n1,20,CT,C\n1,30,C,T\n1,40,A,AT\n1,50,C,T\n1,60,A,G\nX,70,A,T\n1,80,A,C\n"


@pytest.fixture
def study(tmp_path):
    def make(carriers, *, listed=LISTED, vcf=VCF, column="1,no,,0,0,0,0,yes", kind="binary"):
        pd.DataFrame({"id": list("abcdefgh"), "chd": 0, "fh": column.split(",")}).to_csv(tmp_path / "people.csv")
        (tmp_path / "listed.csv").write_text(listed)
        (tmp_path / "rare.vcf").write_text(vcf or "")
        cohorts = {"biobank": {"people": "people.csv", "rare_genotypes": "rare.vcf" if vcf else None}}
        traits = {"chd": {"kind": kind, "column": "chd", "carriers": carriers}}
        return Study.model_validate({"name": "x", "cohorts": cohorts, "traits": traits}, context={"base": tmp_path})

    return make


def test_only_the_listed_rare_alleles_make_a_carrier(study, tmp_path):
    """b has another ALT, the other strand's allele and the opposite indel; h has few calls."""
    described = study({"variants": "listed.csv"})
    status, source = carrier_status(described, "chd", "biobank", 0.2, tmp_path / "scratch")
    assert status.to_dict() == {"a": 1, "b": 0, "c": 1, "d": 1, "e": 1, "f": 0, "g": 0}
    assert "1 left out, as commoner than 0.2" in source and carrier_problems(described) == []


def test_a_list_on_another_build_makes_nobody_a_non_carrier(study, tmp_path):
    described = study({"variants": "listed.csv"}, listed="chrom,pos,ref,alt\n1,11,C,T\n")
    status, source = carrier_status(described, "chd", "biobank", 0.2, tmp_path / "scratch")
    assert status.empty and "check builds" in source


def test_an_empty_cell_of_a_column_is_unknown(study, tmp_path):
    status, _ = carrier_status(study({"column": "FH"}), "chd", "biobank", 0.05, tmp_path)
    assert status.to_dict() == {"a": 1, "b": 0, "d": 0, "e": 0, "f": 0, "g": 0, "h": 1}


@pytest.mark.parametrize(
    ("carriers", "changes", "message"),
    [
        ({"column": "fhh"}, {}, "did you mean 'fh'"),
        ({"column": "fh"}, {"column": "0,0,LDLR,0,0,0,0,0"}, "holds 'LDLR' in data row 3"),
        ({"column": "fh"}, {"kind": "quantitative"}, "need a binary trait"),
        ({"variants": "listed.csv"}, {"vcf": None}, "give a cohort `rare_genotypes:`"),
        ({"variants": "listed.csv"}, {"listed": "rsid\nrs7\n"}, "names no pathogenic allele"),
        ({"variants": "listed.csv"}, {"listed": LISTED + "1,90,A,-\n"}, "holds '-' in data row 9"),
        (
            {"variants": "listed.csv"},
            {"vcf": VCF.replace("a\tb\tc\td\te\tf\tg\th", "\t".join("ABCDEFGH"))},
            "none of its",
        ),
    ],
)
def test_bad_input_is_named_before_any_notebook_runs(study, carriers, changes, message):
    (problem,) = carrier_problems(study(carriers, **changes))
    assert message in problem


def test_the_smoke_study_finds_its_simulated_carriers(smoke_run):
    def published(name):
        return pd.read_csv(smoke_run / "tables" / f"rare_variants_{name}.csv").query("cohort == 'diverse'")

    carriers = published("carriers").iloc[0]
    assert carriers["ci_low"] < 0.03 < carriers["ci_high"] and carriers["people_diagnosed"] > 0.4 * carriers["carriers"]
    assert published("sources")["score"].item() == "ensemble"
    odds = published("odds_ratios").set_index(["carrier", "band"])
    assert odds.at[(False, "low"), "ci_high"] < 1 < odds.at[(False, "high"), "ci_low"]
    people = pd.read_parquet(smoke_run / "private" / "people.parquet").query("cohort == 'diverse'")
    assert odds["flagged"].sum() == (people["split"] == "test").sum()
    claims = json.loads(RunFolder(smoke_run).stage("rare_variants").claims.read_text())
    assert claims["cases_found_ratio"]["estimate"] == pytest.approx(published("cases_found")["estimate"].iloc[0])
