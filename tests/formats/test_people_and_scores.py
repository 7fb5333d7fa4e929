from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from analysis.formats.codes import refuse_missing_codes, yes_no
from analysis.formats.kinship import read_kinship
from analysis.formats.people import read_people
from analysis.formats.score_tables import MAX_SCORES, read_score_metadata, read_scores, score_scale
from analysis.runtime.errors import InputError


def test_standard_columns_are_found_in_any_letter_case(file):
    people = read_people(file("Sample ID,AGE,Gender,Ancestry,pc_1\n01,50,M,EUR,0.1\n02,,female,eur,0.2\n03,9,,EUR,0"))
    expected = {"id": ["01", "02", "03"], "age": [50, None, 9], "sex": [1, 0, None], "ancestry": ["EUR"] * 3}
    pd.testing.assert_frame_equal(people[list(expected)], pd.DataFrame(expected))
    assert people["pc1"].tolist() == [0.1, 0.2, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n02003,1\n02003,2", "'02003' in data row 2, a duplicate"),
        ("id,x\na,1\n,2", "every row needs an ID"),
        ("id,x\n1.23457E+11,1", "a spreadsheet has rounded"),
        ("who,x\na,1", "add `id_column:`"),
    ],
)
def test_pitfall_25_ids_are_text_and_unique(file, text, message):
    assert read_people(file("id,x\n02003,1\n2003,2"))["id"].tolist() == ["02003", "2003"]
    with pytest.raises(InputError, match=message):
        read_people(file(text))


def test_iids_that_repeat_across_families_are_named_as_in_the_genotypes(file):
    table, sample_file = file("FID IID x\nf 1 0\ng 1 0"), file("f 1 0 0 1 -9\ng 1 0 0 1 -9", "x.fam")
    assert read_people(table)["id"].tolist() == read_people(sample_file)["id"].tolist() == ["f_1", "g_1"]


def test_plink_codes_hold_only_in_plink_files(file):
    rows = "FID IID sex age\nf a 1 40\nf b 2 -9\nf c 0 50"
    np.testing.assert_array_equal(read_people(file(rows))[["sex", "age"]], [[1, 40], [0, np.nan], [np.nan, 50]])
    np.testing.assert_array_equal(read_people(file("f a 0 0 1 2\nf b 0 0 2 1", "x.fam"))["sex"], [1, 0])
    with pytest.raises(InputError, match="'age' holds -9 in data row 2"):
        read_people(file(rows.replace(" ", ","), "people.csv"))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([1.0, 0.0, None], {}),
        (["Yes", "no", None], {}),
        (["2", "1", "0"], {"plink": True}),
        ([2, 1, -9], {"plink": True}),
        (["1", "0", "NA"], {"plink": True}),
        ([1, 2, -9], {"cases": ["1"], "controls": ["2"], "missing": ["-9"]}),
    ],
)
def test_pitfall_26_outcome_codes(tmp_path, values, options):
    np.testing.assert_array_equal(yes_no(pd.Series(values), tmp_path, **options), [1, 0, np.nan])


def test_pgsc_calc_gives_normalised_scores_without_the_reference(file):
    rows = ["sampleset FID IID PGS SUM Z_norm1 Z_norm2", "reference r r A 9 9 9", "mine f 01 A 5 5 0.5"]
    scores = read_scores(file("\n".join([*rows, "mine f 02 A 5 5 -1", "mine f 02 B 5 5 2"])))
    pd.testing.assert_frame_equal(
        scores, pd.DataFrame({"A": [0.5, -1], "B": [None, 2]}, pd.Index(["01", "02"], name="id"))
    )
    assert score_scale(file("\n".join(rows))) == "z"
    with pytest.raises(InputError, match="has this score twice"):
        read_scores(file("\n".join([*rows, rows[2]])))


def test_wide_tables_and_sscore(file):
    wide = file(",FID,IID,age,site,a,b\n1,1,01,50,x,0.1,2\n2,2,02,60,y,0.3,4")
    assert read_scores(wide).to_dict("index") == {"01": {"a": 0.1, "b": 2}, "02": {"a": 0.3, "b": 4}}
    assert list(read_scores(wide, "iid", ["B"])) == ["B"]
    sscore = file("#IID ALLELE_CT NAMED_ALLELE_DOSAGE_SUM X_AVG X_SUM\n01 10 4 0.2 2", "x.sscore")
    assert read_scores(sscore).to_dict("index") == {"01": {"X": 2}}
    with pytest.raises(InputError, match="'a' holds 'failed' in data row 2"):
        read_scores(file("id,a\n1,0.1\n2,failed"))
    with pytest.raises(InputError, match="more than the limit"):
        read_scores(file(",".join(["id", *(f"s{i}" for i in range(MAX_SCORES + 1))])))


def test_real_score_tables(reference):
    agreement = reference / "data" / "agreement"
    percentiles = read_scores(agreement / "CAD_ref_ntile.csv")
    assert percentiles.shape == (1000, 50)
    assert read_score_metadata(agreement / "PGS_dates.csv", list(percentiles))["date"].dt.year.between(2010, 2025).all()
    assert read_scores(agreement / "PGS_SUM_alpha5.txt.gz").shape == (2504, 7)
    packed = read_scores(reference / "data/scorefiles/pgsc_calc_outputs/hgdp_22_additive_0.sscore.zst")
    assert packed.loc["HGDP00001"].to_dict() == {"PGS001229_hmPOS_GRCh38": 0.171595}


@pytest.mark.parametrize(
    "text",
    [
        "#FID1 IID1 FID2 IID2 NSNP HETHET IBS0 KINSHIP\nf 01 g 02 99 0.1 0 0.25",
        "FID1 ID1 FID2 ID2 N_SNP HetHet IBS0 Kinship\nf 01 g 02 99 0.1 0 0.25",
        "i.s\tj.s\tkin\n01\t02\t0.25",
        " FID1 IID1 FID2 IID2 PI_HAT\n f 01 g 02 0.5",
        "01 02 0.25",
    ],
)
def test_kinship_layouts(file, text):
    assert read_kinship(file(text)).to_dict("records") == [{"id1": "01", "id2": "02", "kinship": 0.25}]


def test_a_kinship_table_may_list_no_pairs_but_no_other_coefficient(file):
    assert read_kinship(file("#IID1\tIID2\tKINSHIP")).empty
    with pytest.raises(InputError, match="halve a coefficient of relationship"):
        read_kinship(file("id1,id2,kinship\na,b,1.0"))


def test_zero_is_female_under_a_plink_header_too(file):
    assert read_people(file("FID IID Sex\na a 0\nb b 1"))["sex"].tolist() == [0, 1]


def test_all_of_us_answers_that_are_no_sex_are_unknown(file):
    answers = ["Female", "SexAtBirth_Male", "Sex At Birth: Sex At Birth None Of These", "PMI: Skip", "Intersex"]
    text = "\n".join(["person_id,sex_at_birth", *(f"{i},{answer}" for i, answer in enumerate(answers))])
    np.testing.assert_array_equal(read_people(file(text))["sex"], [0, 1, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    "names",
    ["PC{}_AVG", "p22009_a{}", "participant.p22009_a{}", "22009-0.{}", "f.22009.0.{}", "pca_{}", "genetic_pc{}"]
    + ["Genetic principal components | Array {}"],
)
def test_pcs_under_other_names(file, names):
    people = read_people(file(f"eid,{names.format(1)},{names.format(2)}\n1,0.1,0.2\n2,0.3,0.4"))
    assert people[["pc1", "pc2"]].to_numpy().tolist() == [[0.1, 0.2], [0.3, 0.4]]


def test_pcs_in_a_list_and_columns_that_only_look_like_pcs(file):
    people = read_people(file("research_id\tpca_features\n1\t[0.1, -2e-3]\n2\t[0.3, 0.4]\n3\t"))
    np.testing.assert_array_equal(people[["pc1", "pc2"]], [[0.1, -0.002], [0.3, 0.4], [np.nan] * 2])
    path = file("id eur_pc1 eur_pc2 eur_pc3\na 1 2 3")
    with pytest.raises(InputError, match=r"`columns: \{pcs: eur_pc1\}`; if not, `columns: \{pcs: null\}`"):
        read_people(path)
    assert read_people(path, columns={"pcs": "eur_pc1"})["pc3"][0] == 3
    assert "pc1" not in read_people(path, columns={"pcs": None})


@pytest.mark.parametrize(
    ("low", "high", "extra", "refused"),
    [
        (5, 9, [-1, -3], True),
        (1, 7, [999] * 3, True),
        (1, 7, [10_000_000], True),
        (-3.5, 3.5, [-999], True),
        (80, 200, [99, 98, 88], False),
        (5, 900, [999, 999], False),
        (-3.5, 3.5, [-1, -3], False),
        (0, 1, [-1], False),
        (0, 10, [-1, -2, -3], False),
    ],
)
def test_codes_for_missing_are_told_from_values(tmp_path, low, high, extra, refused):
    values = pd.Series([*np.linspace(low, high, 50), *extra], name="ldl")
    with pytest.raises(InputError, match="looks like a code for missing") if refused else nullcontext():
        refuse_missing_codes(values, tmp_path, "say so")


def test_the_outcome_and_pcs_in_a_score_file_are_no_scores(file):
    assert list(read_scores(file("IID, true_phens, PRS, PC1_AVG, sex\n1, 2.5, 0.3, 0.1, 2"))) == ["PRS"]


def test_sums_by_chromosome_are_added_but_averages_are_not(file, tmp_path):
    file("#IID ALLELE_CT X_SUM\na 4 1\nb 4 2", "c1.sscore")
    file("#IID ALLELE_CT X_SUM\nb 4 20\na 4 10", "c2.sscore")
    assert read_scores(tmp_path / "c{chrom}.sscore")["X"].to_dict() == {"a": 11, "b": 22}
    file("#IID ALLELE_CT X_SUM\nb 4 20", "c3.sscore")
    with pytest.raises(InputError, match="do not hold the same people"):
        read_scores(tmp_path / "c{chrom}.sscore")
    file("#IID ALLELE_CT X_AVG\na 4 1\nb 4 2", "c3.sscore")
    with pytest.raises(InputError, match="'X_AVG' is not a sum"):
        read_scores(tmp_path / "c{chrom}.sscore")


def test_ids_are_halved_only_if_all_are_doubled(file):
    assert read_people(file("id x\n7_7 1\na_b_a_b 2"))["id"].tolist() == ["7", "a_b"]
    assert read_people(file("id x\n7_7 1\n7_8 2"))["id"].tolist() == ["7_7", "7_8"]
