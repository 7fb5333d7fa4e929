import re
from pathlib import Path

import pytest
import yaml

from analysis.formats import read_sumstats, read_weights
from analysis.formats.layouts import LAYOUTS, SPELLINGS
from analysis.formats.sumstats import read_sumstats_header
from analysis.formats.weights import read_weight_sets, weights_summary
from analysis.runtime.errors import InputError

MANUAL = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
REAL_FILES = {
    "gwas-ssf": "dialects/gwas_ssf_0000123.tsv",
    "gwas-catalog-hm": "dialects/old_format_GCST006090.h.tsv.gz",
    "gwas-vcf": "dialects/gwasvcf_ALS.vcf",
    "plink2": "dialects/mouse_plink2.CD8.glm.linear",
    "plink1": "dialects/mouse_plink19.assoc",
    "fastgwa": "paired/ukb_height_chr22.fastGWA.gz",
    "bolt-lmm": "dialects/bolt_lmm_example.stats",
    "regenie": "dialects/regenie_firth_Y1.regenie",
    "saige": "dialects/saige_v1.txt",
    "metal": "metal_glucose/expected/stderr_het.TBL",
    "daner": "dialects/daner_ldsc_test.txt",
    "finngen": "dialects/finngen_R9_AB1_ACTINOMYCOSIS.gz",
}

# Each gives rs1 the weight 0.2 for G.
WEIGHTS = [
    ("prscs", "1\trs1\t5\tG\tA\t2.000000e-01\n1\trs2\t9\tT\tC\t-1.000000e-01"),
    ("prscs", "1\trs1\t5\tG\tA\t0.1\t0.3\t0.2\n1\trs2\t9\tT\tC\t0\t0\t0"),
    ("prscs", "Weights for CAD,,,,,,\n1,rs1,5.0,G,A,0.2,\n1,rs2,9.0,T,C,0.1,"),
    ("plink-score", "rs1 G 0.2\nrs2 T -1"),
    ("ldpred2", "chr,pos,a0,a1,rsid,beta,beta_se,n_eff,_NUM_ID_,beta_auto\n1,5,A,G,rs1,0.9,0.1,900,1,0.2"),
    ("gctb", "  Id  Name Chrom Position A1 A2 A1Frq A1Effect SE PIP\n   1   rs1 1 5 G A 0.3 0.2 0.1 0.5"),
    ("sbayesrc", "SNP\tA1\tBETA\tSE\tPIP\tBETAlast\nrs1\tG\t0.2\t0.1\t0.5\t0"),
    ("lassosum", '"chr" "pos" "A1" "A2" "snp" "cor" "order" "best.beta"\n"1" 1 5 "G" "A" "rs1" 0.01 1 0.2'),
    ("megaprs", "Predictor A1 A2 Centre Model7\nrs1 G A 0.6 0.2"),
    ("megaprs", "Predictor A1 A2 Centre Ensemble Sampling1 Sampling2\nrs1 G A 0.6 0.2 0.1 0.4"),
    ("viprs", "CHR\tSNP\tPOS\tA1\tA2\tBETA\tPIP\tVAR_BETA\n1\trs1\t5\tG\tA\t0.2\t0.5\t0.01"),
    ("a1", "SNP CHR BP A1 A2 BETA\nrs1 1 5 G A 0.2"),
]

# A refusal; the settings that led to it; and the effect allele and effect that each piece of its advice gives.
HARMONISED = "hm_rsid hm_effect_allele hm_beta variant_id effect_allele other_allele beta se\nrs1 G 0.2 rs1 A G -0.2 1"
ADVICE = [
    (read_sumstats, "SNP CHR BP A1 A2 BETA SE\nrs1 1 5 A G 0.2 1", {}, [("A", 0.2), ("G", 0.2)]),
    (
        read_sumstats,
        "SNP Allele1 Allele2 AF_Allele2 risk_allele BETA SE\nrs1 A G 0.3 A 0.2 1",
        {},
        [("A", 0.2), ("G", 0.2)],
    ),
    (read_sumstats, "SNP EA beta effect SE\nrs1 G 0.2 0.7 1", {}, [("G", 0.2), ("G", 0.7)]),
    (read_sumstats, "MarkerID BETA SE\n1:5:A:G 0.2 1", {}, [("A", 0.2), ("G", 0.2)]),
    (read_sumstats, HARMONISED, {"columns": {"beta": "beta"}}, [("A", -0.2)]),
    (read_sumstats, HARMONISED, {"columns": {"effect_allele": "effect_allele", "beta": "hm_beta"}}, [("G", 0.2)]),
    (
        read_sumstats,
        "SNP A1 A2 mtag_beta mtag_se beta se\nrs1 G A 9 9 0.2 1",
        {"columns": {"effect_allele": "A2"}},
        [("A", 0.2)],
    ),
    (read_sumstats, "SNP EA OA BETA SE\nrs1 G A 0.2 1", {"columns": {"effect_allele": "OA"}}, [("A", 0.2)]),
    (read_weights, "rsid EA beta weight\nrs1 G 0.2 0.7", {}, [("G", 0.2), ("G", 0.7)]),
    (read_weights, "rsid EA beta se posterior_mean\nrs1 G 0.2 1 0.7", {}, [("G", 0.2), ("G", 0.7)]),
    (read_weights, "rsid a0 a1 beta beta_se beta_inf beta_auto\nrs1 A G 9 1 0.2 0.7", {}, [("G", 0.2), ("G", 0.7)]),
    (read_weights, "#weight_type=OR\nrsID effect_allele effect_weight\nrs1 G 0.2", {}, [("G", 0.2), ("G", -1.609438)]),
]


def test_the_manual_lists_every_layout_and_key():
    for layout in LAYOUTS.values():
        row = re.search(rf"(?m)^\| `{layout.name}` \| {re.escape(layout.title)} \|.*", MANUAL)
        assert row, layout.name
        assert layout.source in row[0]
        assert not layout.source or layout.allele_in_id or f"| {layout.effect_allele} |" in row[0]
    assert [role for role in SPELLINGS if f"`{role}`" not in MANUAL] == []


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_are_recognised(reference, name):
    assert read_sumstats_header(reference / "data/sumstats" / REAL_FILES[name]).layout.name == name


@pytest.mark.parametrize(("name", "text"), WEIGHTS)
def test_weights_as_other_programs_write_them(file, name, text):
    for given in (None, name):
        weights = read_weights(file(text), format=given)
        assert (weights.reading.layout, len(weights)) == (name, text.count("rs1") + text.count("rs2"))
        assert weights.loc[0, ["rsid", "effect_allele", "weight"]].tolist() == ["rs1", "G", pytest.approx(0.2)]
    assert re.search(rf"read as {name} .* first row: rs1.*effect allele G.*weight 0.2$", weights_summary(file(text)))


@pytest.mark.parametrize(("read", "text", "given", "readings"), ADVICE)
def test_each_piece_of_advice_gives_the_reading_that_it_promises(file, read, text, given, readings):
    with pytest.raises(InputError) as refusal:
        read(file(text), **given)
    advice = [each for each in re.findall(r"`((?:format|columns): .*?)`", str(refusal.value)) if "COLUMN" not in each]
    tables = [read(file(text), **given | yaml.safe_load(each)) for each in advice]
    found = [(table["effect_allele"][0], table["beta" if "beta" in table else "weight"][0]) for table in tables]
    assert found == [(allele, pytest.approx(effect)) for allele, effect in readings]


def test_the_minor_allele_is_never_taken_for_the_neale_labs_effect_allele(file):
    text = "variant minor_allele n_complete_samples ytx beta se\n1:5:A:G A 900 1 0.2 1"
    with pytest.raises(InputError, match="belong to the last allele in 'variant'"):
        read_sumstats(file(text), columns={"effect_allele": "minor_allele"})


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("rsid EA weight\nrs1 G 1", {"format": "prscsx"}, "Did you mean 'prscs'"),
        ("rsid EA weight\nrs1 G 1", {"format": "gctb"}, "needs a column 'A1'"),
        ("rsid EA weight\nrs1 G 1", {"format": "prscs"}, "has a header row"),
        ("1 5 G A 0.2\n1 9 T C 0.1", {}, "has no header row"),
        ("1 5 G A 0.2\n1 9 T C 0.1", {"columns": {"effect_allele": "G", "weight": "0.2"}}, "has no header row"),
        ("chr pos A1 A2 cor order\n1 5 G A 0.01 1", {}, "no column holds weights"),
    ],
)
def test_weights_that_cannot_be_read(file, text, given, message):
    with pytest.raises(InputError, match=message):
        read_weights(file(text), **given)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("effect_weight\nrs1 G 1.5\nrs2 G 3.2", 0.405465),
        ("effect_weight\nrs1 G 0.4\nrs2 G -0.1", 0.4),
        ("effect_weight OR\nrs1 G 1.5 4.48\nrs2 G 1 2.72", 1.5),
    ],
)
def test_a_declared_ratio_is_logged_unless_it_is_a_logarithm_already(file, rows, expected):
    weights = read_weights(file(f"#weight_type=OR\nrsID effect_allele {rows}"))
    assert weights["weight"][0] == pytest.approx(expected, rel=1e-5)
    assert "weight_type is OR" in weights.reading.warnings[0]


def test_chromosome_files_are_one_score(file, tmp_path):
    for chrom in (1, 2):
        file(f"{chrom}\trs{chrom}\t5\tG\tA\t0.{chrom}", f"cad_pst_eff_chr{chrom}.txt")
    sets = read_weight_sets(tmp_path / "cad_pst_eff_chr{chrom}.txt")
    assert {name: table["weight"].tolist() for name, table in sets.items()} == {"cad_pst_eff": [0.1, 0.2]}


def test_alt_is_not_assumed_where_the_pgc_has_called_its_alleles_ref_and_alt(file):
    with pytest.raises(InputError, match="does not say which allele"):
        read_sumstats(file("CHROM POS ID REF ALT BETA SE FCAS FCON\n1 5 rs1 G A 0.2 1 0.3 0.3"))


def test_scores_may_have_names_that_hold_the_words_of_statistics(file):
    assert list(read_weight_sets(file("ID A1 type_2_diabetes p_0.05\nrs1 G 0.1 0.2"))) == ["type_2_diabetes", "p_0.05"]
    assert read_weights(file("ID A1 beta effect_freq\nrs1 G 0.1 0.2"))["weight"][0] == 0.1
