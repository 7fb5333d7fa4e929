import numpy as np
import pytest

from analysis.formats import read_sumstats
from analysis.formats.sumstats import read_sumstats_header, sumstats_summary
from analysis.runtime.errors import InputError

COLUMNS = ["chrom", "pos", "rsid", "effect_allele", "other_allele", "beta", "se", "neg_log10_p", "n", "eaf"]
NAN = float("nan")

# Rows, then the first row's effect allele, other allele, beta and frequency, as each file has them.
DIALECTS = {
    "dialects/bbj_height_lead_variants.tsv": (609, "C", "T", 0.023, NAN),
    "dialects/bolt_lmm_example.stats": (2000, "T", "A", 0.485396, 0.00956284),
    "dialects/daner_ldsc_test.txt": (9, "T", "C", np.log(1.03634), 0.00758),
    "dialects/finngen_R9_AB1_ACTINOMYCOSIS.gz": (10, "A", "G", -0.379548, 0.00586193),
    "dialects/gwas_ssf_0000123.tsv": (5, "A", "G", -0.016619, 0.997221),
    "dialects/gwasvcf_ALS.vcf": (415, "A", "G", 0.0312, 0.1589),
    "dialects/gwasvcf_ieu-a-2_bmi.vcf.gz": (92, "C", "G", -0.0067, 0.9322),
    "dialects/ldsc_munged.sumstats": (4, "A", "G", NAN, NAN),
    "dialects/mouse_plink19.assoc": (423, "A", "G", np.log(1.358), 0.3089),
    "dialects/mouse_plink19.assoc.linear": (846, "A", "?", 0.1511, NAN),
    "dialects/mouse_plink19.assoc.logistic": (423, "A", "?", np.log(1.36), NAN),
    "dialects/mouse_plink2.CD8.glm.linear": (423, "A", "G", 0.150994, NAN),
    "dialects/mouse_plink2.CD8bin.glm.logistic.hybrid": (423, "A", "G", np.log(1.35954), NAN),
    "dialects/new_format_GCST90293086.h.tsv.gz": (999, "G", "A", 0.0337379, 0.457324308),
    "dialects/old_format_GCST006090.h.tsv.gz": (999, "A", "G", -0.06619, 0.359199506),
    "dialects/pgc_scz2.txt.gz": (2000, "A", "C", np.log(0.98768), NAN),
    "dialects/pgc_scz3_tidygwas.tsv.gz": (2000, "C", "G", -0.00569619254, 0.975408827),
    "dialects/regenie_firth_Y1.regenie": (1000, "1", "2", 0.0775674, 0.214575),
    "dialects/saige_v0.txt": (10, "C", "A", -0.0393676834, 0.00952858576),
    "dialects/saige_v1.txt": (32, "C", "A", -0.0665671, 0.01),
    "dialects/ssgac_eduAttainOkbay.txt": (93, "A", "C", 0.027, 0.3787),
    "metal_glucose/DGI_three_regions.txt": (2369, "C", "T", 0.08276, 0.0616905),
    "metal_glucose/MAGIC_FUSION_Results.txt.gz": (2293, "T", "C", -0.018, 0.928),
    "metal_glucose/magic_SARDINIA.tbl": (2361, "T", "C", 0.003, 0.856),
    "metal_glucose/expected/stderr_het.TBL": (2495, "T", "C", 0.0122, NAN),
    "metal_glucose/expected/samplesize_het.TBL": (2495, "T", "C", NAN, NAN),
    "paired/BODY04.gz": (885, "A", "C", -0.0066, NAN),
    "paired/EAS_BMI.txt.gz": (119_557, "A", "C", 0.0033073, 0.9688),
    "paired/bolt.sumstats.txt.gz": (82_448, "G", "C", 0.00147184, 0.325411),
    "paired/ukb_height_chr22.fastGWA.gz": (15_935, "A", "G", -0.0027253, 0.0494925),
    "paired/yengo_2022_height_eur.txt.gz": (888, "A", "G", 0.00115499, 0.765),
    "prscsx_test/EUR_sumstats.txt": (1000, "T", "C", -0.0114, NAN),
}

# Each says that G, of frequency 0.3, has the effect 0.2 with standard error 0.05, against A.
LAYOUTS = {
    "Pan-UKB": "chr pos ref alt af_meta_hq beta_meta_hq se_meta_hq af_meta beta_meta se_meta neglog10_pval_meta "
    "af_EUR beta_EUR se_EUR neglog10_pval_EUR low_confidence_EUR\n"
    "1 5 A G NA NA NA 0.3 0.2 0.05 4.2 0.4 0.1 0.06 1 false\n"
    "1 9 A G NA NA NA 0.3 0.2 0.05 4.2 0.4 0.1 0.06 1 true",
    "Pan-UKB disease": "chr pos ref alt af_cases_EUR af_controls_EUR beta_EUR se_EUR\n1 5 A G 0.35 0.3 0.2 0.05",
    "BioBank Japan": "SNP CHR POS REF ALT Frq Rsq BETA SE P LOG10P N\nrs1 1 5 A G 0.3 0.9 0.2 0.05 6e-5 4.2 900",
    "BioBank Japan SAIGE": "v CHR POS SNPID Allele1 Allele2 AC_Allele2 AF_Allele2 N BETA SE p.value\n"
    "1:5:A:G 1 5 rs1 A G 540 0.3 900 0.2 0.05 6e-5",
    "GLGC": "rsID CHROM POS_b37 REF ALT N N_studies POOLED_ALT_AF EFFECT_SIZE SE pvalue_neg_log10 pvalue\n"
    "rs1 1 5 A G 900 3 0.3 0.2 0.05 4.2 6e-5",
    "GLGC trans-ancestry": "rsID CHROM POS_b37 REF ALT N POOLED_ALT_AF METAL_Effect METAL_StdErr METAL_Pvalue\n"
    "rs1 1 5 A G 900 0.3 0.2 0.05 6e-5",
    "GCTA": "SNP A1 A2 freq b se p N\nrs1 G A 0.3 0.2 0.05 6e-5 900",
    "GWAMA": "rs_number reference_allele other_allele eaf beta se beta_95L beta_95U z p-value _-log10_p-value "
    "n_samples\nrs1 G A 0.3 0.2 0.05 0.102 0.298 4 6e-5 4.2 900",
    "GWAMA odds": "rs_number reference_allele other_allele eaf OR OR_se OR_95L OR_95U z p-value n_samples\n"
    "rs1 G A 0.3 1.221403 0.058171 1.107383 1.347162 4 6e-5 900",
    "METAL": "MarkerName Allele1 Allele2 Freq1 Effect StdErr log(P) Direction\n1:5:A:G g a 0.3 0.2 0.05 -4.2 ++",
    "PLINK 2, REF tested": "#CHROM POS ID REF ALT A1 A1_FREQ BETA SE\n1 5 rs1 G A G 0.3 0.2 0.05",
    "harmonised against the authors": "hm_rsid hm_other_allele hm_effect_allele hm_beta hm_effect_allele_frequency "
    "effect_allele other_allele beta effect_allele_frequency standard_error\nrs1 A G 0.2 0.3 A G -0.2 0.7 0.05",
    "MTAG": "SNP CHR BP A1 A2 Z N FRQ mtag_beta mtag_se mtag_z mtag_pval\nrs1 1 5 G A -1 900 0.3 0.2 0.05 4 6e-5",
    "Neale lab": "variant minor_allele minor_AF low_confidence_variant n_complete_samples AC ytx beta se tstat pval\n"
    "1:5:A:G G 0.3 false 900 540 1 0.2 0.05 4 6e-5",
    "MVP": "SNP_ID\tchrom\tpos\tref\talt\tea\taf\tnum_samples\tor\tci\tpval\tr2\n"
    "rs1\t1\t5\tG\tA\tG\t0.3\t900\t1.221403\t1.107383,1.347162\t6e-5\t0.9",
    "PGC3": "##fileFormat=PGCsumstatsVCFv1.0\nCHROM ID POS A1 A2 FCAS FCON IMPINFO BETA SE PVAL NCAS NCON\n"
    "1 rs1 5 G A 0.35 0.3 0.9 0.2 0.05 6e-5 400 500",
    "minus strand": "SNP STRAND EA OA EAF BETA SE\nrs1 - C T 0.3 0.2 0.05",
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **given):
        (tmp_path / "gwas.txt").write_text(text + "\n")
        return read_sumstats(tmp_path / "gwas.txt", **given)

    return read_text


@pytest.mark.parametrize("name", DIALECTS)
def test_real_files(reference, name):
    rows, effect, other, beta, eaf = DIALECTS[name]
    table = read_sumstats(reference / "data" / "sumstats" / name)
    assert list(table.columns[:10]) == COLUMNS
    assert len(table) + sum(table.reading.dropped.values()) == rows
    assert (table["effect_allele"][0], table["other_allele"].fillna("?")[0]) == (effect, other)
    np.testing.assert_allclose([table["beta"][0], table["eaf"][0]], [beta, eaf], rtol=1e-6)


@pytest.mark.parametrize("name", LAYOUTS)
def test_documented_layouts(read, name):
    row = read(LAYOUTS[name]).iloc[0]
    assert (row.effect_allele, row.other_allele) == ("G", "A")
    np.testing.assert_allclose([row.beta, row.se, row.eaf], [0.2, 0.05, 0.3], rtol=1e-4)
    assert row.neg_log10_p == pytest.approx(4.2, abs=0.03)


def test_a_pan_ukb_population_is_chosen_by_ancestry_or_by_column(read):
    for given in ({"ancestry": "EUR"}, {"columns": {"beta": "beta_EUR"}}):
        table = read(LAYOUTS["Pan-UKB"], **given)
        assert table[["beta", "se", "eaf"]].to_numpy().tolist() == [[0.1, 0.06, 0.4]]
        assert table.reading.dropped == {"marked low confidence": 1}


def test_places_come_from_ids_and_builds_from_headers(read):
    assert read(LAYOUTS["METAL"])[["chrom", "pos"]].to_numpy().tolist() == [["1", 5]]
    assert read(LAYOUTS["GLGC"]).reading.build == "GRCh37"
    assert read("CHR POS EA BETA SE\n1 1,559,971 A 1 1\n1 909,309 A 2 1")["pos"].tolist() == [1_559_971, 909_309]


@pytest.mark.parametrize("header", ["SNP CHR BP A1 A2 FRQ BETA SE", "SNP CHR BP allele1 allele2 maf BETA SE"])
def test_pitfall_01_an_unknown_effect_allele_is_asked_for(read, header):
    text, second = f"{header}\nrs1 1 5 A G 0.3 0.2 0.05", header.split()[4]
    with pytest.raises(InputError, match=r"add `(columns: \{effect_allele|format: mungesumstats)"):
        read(text)
    table = read(text, columns={"effect_allele": second})
    assert (table["effect_allele"][0], table["other_allele"][0]) == ("G", "A")
    assert table.reading.mapping["effect_allele"] == second


def test_a_frequency_named_for_the_other_allele_is_not_taken(read):
    assert read("SNP A1 A2 A1_FREQ BETA SE\nrs1 A G 0.3 0.2 0.05", columns={"effect_allele": "A2"})["eaf"].isna().all()


def test_pitfall_03_odds_ratios(read):
    row = read("SNP EA OR L95 U95\nrs1 A 2 1 4").iloc[0]
    assert (row.beta, row.se) == pytest.approx((np.log(2), np.log(2) / 1.959964))
    with pytest.raises(InputError, match=r"'OR' holds -0.2.*\{beta: OR\}"):
        read("SNP EA OR SE\nrs1 A -0.2 0.1")
    rows = [f"rs{i} A {1 + (i - 100) / 2000} 0.1" for i in range(200)]
    with pytest.raises(InputError, match="centred on 1.00, like odds ratios"):
        read("\n".join(["SNP EA BETA SE", *rows]))
    assert "like odds ratios" in read("\n".join(["SNP EA BETA SE", *rows[:5]])).reading.warnings[0]
    assert len(read("\n".join(["SNP EA BETA SE", *rows]), columns={"beta": "BETA"})) == 200


def test_pitfall_04_tiny_p_values_keep_their_size(read):
    table = read("SNP EA BETA SE P\nrs1 A 1 0.01 2.5e-400\nrs2 A 1 0.01 0\nrs3 A 1 1 0.1")
    np.testing.assert_allclose(table["neg_log10_p"], [400 - np.log10(2.5), 2173.5705, 1], rtol=1e-6)
    only_p = read("SNP EA BETA P\nrs1 A -1 1e-400\nrs2 A 1 0\nrs3 A 1 0.05")
    np.testing.assert_allclose(1 / only_p["se"], [42.8264, 38.4854, 1.959964], rtol=1e-5)
    with pytest.raises(InputError, match="neg_log10_p: P"):
        read("SNP EA BETA P\nrs1 A 1 7.3")


def test_pitfall_05_non_finite_rows_are_dropped_and_counted(read):
    rows = ["0.1 0.1 0.3", "-nan 0.1 0.3", "inf 0.1 0.3", "0.1 NA 0.3", "0.1 0 0.3", "0.1 -1 0.3", "0.1 0.1 NA"]
    table = read("\n".join(["SNP EA BETA SE P", *(f"rs{i} A {row}" for i, row in enumerate(rows))]))
    assert table["rsid"].tolist() == ["rs0"]
    assert list(table.reading.dropped.values()) == [2, 3, 1]


def test_pitfall_06_sample_sizes_are_effective(read, tmp_path):
    totals = "SNP EA BETA SE N\nrs1 A 0.1 0.1 10000\nrs2 A 0.1 0.1 5000"
    assert read(totals).reading.n_kind == "total"
    assert read(totals, cases=1000, controls=9000)["n"].tolist() == pytest.approx([3600, 1800])
    assert read("SNP EA BETA SE N N_cases\nrs1 A 0.1 0.1 10000 1000")["n"][0] == pytest.approx(3600)
    halved = "SNP EA BETA SE Nca Nco Neff\nrs1 A 0.1 0.1 1000 9000 1800"
    with pytest.raises(InputError, match="n_eff_half: Neff"):
        read(halved)
    assert read(halved, columns={"n_eff_half": "Neff"})["n"][0] == 3600
    assert read("SNP EA BETA SE\nrs1 A 0.1 0.1")["n"].isna().all()
    assert not read_sumstats_header(tmp_path / "gwas.txt").has_n


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("SNP EA X SE\nrs1 A 1 1", {}, r"\{beta: COLUMN\}"),
        ("SNP EA BETA\nrs1 A 1", {}, r"\{se: COLUMN\}"),
        ("SNP EA BETA SE\nrs1 A 1 1", {"beta": "BETTA"}, "did you mean 'BETA'"),
        ("SNP EA BETA SE\nrs1 A 1 1", {"BETA": "beta"}, "unknown key 'BETA'"),
        ("SNP EA BETA SE\nrs1 A 1 1\nrs2 A #DIV/0! 1", {}, "'BETA' holds '#DIV/0!' in data row 2"),
        ("SNP EA BETA SE", {}, "no rows"),
    ],
)
def test_messages_say_what_to_add(read, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, columns=columns)


def test_pan_ukb_gives_the_population_that_was_asked_for_or_nothing(read):
    text = "chr pos ref alt beta_meta se_meta beta_CSA se_CSA\n1 5 A G 0.2 0.05 0.7 0.3"
    assert read(text, ancestry="SAS")["beta"][0] == 0.7
    with pytest.raises(InputError, match=r"no results for AFR; choose with `columns: \{beta: beta_meta\}`"):
        read(text, ancestry="AFR")
    assert read(text, ancestry="AFR", columns={"beta": "beta_meta"})["se"][0] == 0.05
    with pytest.raises(InputError, match="no results for AFR"):
        read(LAYOUTS["Pan-UKB disease"], ancestry="AFR")


@pytest.mark.parametrize("empty", ["NA", "None"])
def test_the_authors_effects_go_with_the_authors_alleles_where_none_was_harmonised(read, empty):
    header = "hm_rsid hm_other_allele hm_effect_allele hm_odds_ratio variant_id effect_allele other_allele beta se"
    row = read(f"{header}\nrs1 A G {empty} rs1 A G -0.2 0.05").iloc[0]
    assert (row.effect_allele, row.other_allele, row.beta) == ("A", "G", -0.2)


def test_a_neale_lab_disease_is_turned_into_log_odds_and_its_frequency_to_the_effect_allele(read):
    header = "variant minor_allele minor_AF expected_case_minor_AC n_complete_samples ytx beta se"
    row = read(f"{header}\n1:5:A:G A 0.25 500 10000 1 0.009 0.0018").iloc[0]  # 1,000 cases
    assert (row.effect_allele, row.chrom, row.pos) == ("G", "1", 5)
    assert [row.beta, row.se, row.eaf, row.n] == pytest.approx([0.1, 0.02, 0.75, 3600])


def test_columns_that_studies_name_in_their_own_way_are_used(read):
    assert read(LAYOUTS["MVP"])[["n", "info"]].to_numpy().tolist() == [[900, 0.9]]
    assert read(LAYOUTS["PGC3"])["info"][0] == 0.9
    header = "Chrom Pos Name rsids effectAllele otherAllele Beta Pval minus_log10_pval SE N ImpMAF"
    decode = read(f"{header}\nchr1 5 chr1:5:G:A NA G A 0.2 6e-5 4.2 0.05 900 0.3")
    assert (decode.reading.layout, decode["maf"][0], decode["eaf"].isna().all()) == ("decode", 0.3, True)
    assert read("Chr Pos rsID A0 A1 IS-frq Beta-A1 P\nchr1 5 rs1 A G 30 0.2 6e-5").iloc[0].effect_allele == "G"
    glgc = "rsID REF ALT pvalue_neg_log10 pvalue METAL_Effect METAL_StdErr METAL_Pvalue\nrs1 A G 9 1e-9 0.2 0.05 1e-4"
    assert read(glgc)["neg_log10_p"][0] == pytest.approx(4)


def test_unfinished_fits_are_dropped_and_chromosome_25_depends_on_the_layout(read):
    header = "#CHROM POS ID REF ALT A1 OBS_CT BETA SE ERRCODE"
    plink = read(f"{header}\n25 5 rs1 A G G 9 0.2 0.05 .\n1 6 rs2 A G G 9 9 0.1 UNFINISHED")
    assert (plink["chrom"].tolist(), plink.reading.dropped) == (["X"], {"the fit reported an error": 1})
    assert read("chromosome base_pair_location effect_allele beta standard_error\n25 5 G 0.2 0.05")["chrom"][0] == "MT"


def test_text_in_a_column_that_is_not_needed_stops_nothing(read):
    text = "SNP EA MAF BETA SE Z OR\nrs1 A 0.35|0.37 0.2 0.05 high big"
    assert "'MAF' are not numbers" in read(text).reading.warnings[0]
    assert read("SNP EA BETA CI P\nrs1 A 1 wide 0.05")["se"][0] == pytest.approx(1 / 1.959964)
    assert read(text, columns={"maf": None}).reading.warnings == ()
    with pytest.raises(InputError, match="'MAF' holds"):
        read(text, columns={"maf": "MAF"})


def test_chromosome_files_are_one_gwas(tmp_path):
    for chrom in (2, 10):
        (tmp_path / f"c{chrom}.txt").write_text(f"CHR POS EA BETA SE\n{chrom} 5 A {chrom} 1\n")
    gwas = read_sumstats(tmp_path / "c{chrom}.txt")
    assert gwas["beta"].tolist() == [2, 10]
    assert "no file for chromosome 1, 3," in gwas.reading.warnings[0]
    with pytest.raises(InputError, match="no file matches"):
        read_sumstats(tmp_path / "d{chrom}.txt")


def test_the_summary_shows_the_layout_and_the_first_row(read, tmp_path):
    first_row = "rs1 at 1:5, effect allele G, other allele A, beta 0.2, standard error 0.05"
    assert read(LAYOUTS["MTAG"]).reading.first_row == first_row
    assert sumstats_summary(tmp_path / "gwas.txt") == f"gwas.txt: read as mtag, by A1 (MTAG); first row: {first_row}"
