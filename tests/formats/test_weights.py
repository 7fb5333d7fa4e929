import gzip
import hashlib
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from analysis.formats import read_weights
from analysis.formats.catalog import CACHE_VARIABLE, URL_VARIABLE, download_score
from analysis.formats.weights import DOSAGE_WEIGHTS, read_weight_sets, write_weights
from analysis.runtime.errors import InputError

# Rows, build, and the first row's position, alleles and weight.
FILES = {
    "PGS000899.txt.gz": (176, "GRCh37", 2252205, "T", "C", 0.049),
    "PGS000001_format1.txt.gz": (77, None, 0, "T", "C", 0.162204),
    "PGS000001_hmPOS_GRCh38.txt.gz": (77, "GRCh38", 69516650, "T", "C", 0.162204),
    "PGS000957.txt.gz": (11_276, "GRCh37", 891059, "T", "C", 3.891419e-4),
    "PGS000781.txt.gz": (5, None, 1339516, "C", "A", 0.254642),
    "PGS000802_hmPOS_GRCh37.txt": (19, "GRCh37", 169492101, "T", "C", 0.123),
    "PGS004255_hmPOS_GRCh38.txt.gz": (30, "GRCh38", 32609603, "G", "A", np.nan),
    "complex_variants_PGS000021.txt": (33, None, 0, "A", "?", 0.67),
    "OPGS017309_hmPOS_GRCh38.txt.gz": (697, "GRCh38", 159346461, "C", "T", -0.0181769),
    "PGS000586_hmPOS_GRCh38.txt.gz": (1023, "GRCh38", 10291492, "T", "C", -0.1254),
    "PGS000662_hmPOS_GRCh38.txt.gz": (269, "GRCh38", 5683136, "T", "C", 0.102298),
    "PGS000065.txt.gz": (103, "GRCh37", 74250126, "C", "T", -0.0177218),
    "PGS001229_22.txt": (835, "GRCh37", 17080378, "G", "A", 0.01045457),
    "PGS001229_GRCh38_normalised.txt.gz": (51_209, None, 817341, "G", "A", 0.007304277),
    "PGS002804_chr22_subset.txt.gz": (708, None, 17054720, "C", "T", 1e-6),
    "emerge/atrial_fibrilation_PRS_weights.txt": (163, None, 10790797, "C", "A", 0.0422),
    "emerge/breast_cancer_PRS_weights.txt": (309, None, 100880328, "T", "A", 0.0373),
    "emerge/hypercholesterolemia_PRS_weights.txt": (9009, None, 812751, "C", "T", 0.028),
    "emerge/prostate_cancer_PRS_weights.txt": (269, None, 5743196, "T", "C", 0.102298),
    "emerge/t1d_PRS_weights.txt": (67, None, 32411712, "A", "G", -2.21),
}
HEADER = "rsID\teffect_allele\teffect_weight\tis_dominant\tis_recessive\tis_haplotype\tis_interaction\n"


def written(tmp_path, text):
    (tmp_path / "score.txt").write_text(text)
    return tmp_path / "score.txt"


@pytest.mark.parametrize("name", FILES)
def test_real_files(reference, name):
    rows, build, pos, effect, other, weight = FILES[name]
    table = read_weights(reference / "data" / "scorefiles" / name)
    first = table.fillna({"pos": 0, "other_allele": "?"}).iloc[0]
    assert (len(table) + len(table.reading.refused), table.reading.build) == (rows, build)
    assert (first.pos, first.effect_allele, first.other_allele) == (pos, effect, other)
    np.testing.assert_allclose(first.weight, weight, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("emerge/t1d_hla_interactions.tsv", "interactions between pairs"),
        ("emerge/t1d_hla_interactions_self_exclusive_sites.tsv", "no column holds weights"),
        ("emerge/ckd_apol1_risk_alleles.txt", "alleles but no weights"),
        ("multiscore.txt", r"several scores \(PGS001229_22, second_score\)"),
    ],
)
def test_real_files_that_are_not_one_score(reference, name, message):
    with pytest.raises(InputError, match=message):
        read_weights(reference / "data" / "scorefiles" / name)


def test_pitfall_21_rows_that_are_not_additive(tmp_path):
    rows = ["rs1 A 0.5 True False False False", "rs2 A 0.3 False True False False", "rs3 A 0.2 False False False False"]
    rows += [" HLA-A*24 0.4 False False True False", "rs4_x_rs5 A_x_G 0.1 False False False True"]
    table = read_weights(written(tmp_path, HEADER + "\n".join(rows).replace(" ", "\t")))
    np.testing.assert_array_equal(table[DOSAGE_WEIGHTS], [[0, 0.5, 0.5], [0, 0, 0.3], [np.nan] * 3])
    assert list(table.reading.refused) == [
        {"variant": "HLA-A*24", "reason": "haplotype", "weight": 0.4},
        {"variant": "rs4_x_rs5 A_X_G", "reason": "interaction", "weight": 0.1},
    ]
    with pytest.raises(InputError, match=r"HLA-A\*24 \(haplotype\)"):
        read_weights(written(tmp_path, HEADER + rows[3].replace(" ", "\t")))


@pytest.mark.parametrize(
    "text",
    [
        "ID effect_allele a b\nrs1 A 0.1 0.2\n",
        "rsID effect_allele effect_weight accession\nrs1 A 0.1 a\nrs1 A 0.2 b\n",
    ],
)
def test_several_scores_in_one_file(tmp_path, text):
    sets = read_weight_sets(written(tmp_path, text))
    assert {name: table["weight"].tolist() for name, table in sets.items()} == {"a": [0.1], "b": [0.2]}


def test_plink_input_without_a_header_and_odds_ratios(tmp_path):
    assert read_weights(written(tmp_path, "rs1 A 0.1\nrs2 C -2\n"))["weight"].tolist() == [0.1, -2]
    assert read_weights(written(tmp_path, "SNP A1 OR\nrs1 A 2\n"))["weight"][0] == pytest.approx(np.log(2))
    with pytest.raises(InputError, match="no column holds weights"):
        read_weights(written(tmp_path, "SNP A1 P\nrs1 A 0.01\n"))


def test_written_weights_read_back_exactly_and_reproducibly(tmp_path):
    table = pd.DataFrame({"chrom": ["1", "X"], "pos": pd.array([5, 6]), "rsid": ["rs1", None]})
    table = table.assign(effect_allele=["A", "AT"], other_allele=["G", "A"], weight=[1 / 3, -2e-9])
    header = {"pgs_name": "mine", "trait_reported": "two\nlines", "genome_build": "GRCh38"}
    for name in ("a.txt.gz", "b.txt.gz"):
        write_weights(tmp_path / name, table, header)
    content, again = (tmp_path / "a.txt.gz").read_bytes(), read_weights(tmp_path / "a.txt.gz")
    assert content == (tmp_path / "b.txt.gz").read_bytes() and content[4:8] == bytes(4)
    pd.testing.assert_frame_equal(again, table, check_exact=True)
    assert (again.reading.build, again.reading.header["trait_reported"]) == ("GRCh38", "two lines")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    """The Catalog's folder layout, served on loopback."""
    served = tmp_path / "scores/PGS000018/ScoringFiles/Harmonized/PGS000018_hmPOS_GRCh38.txt.gz"
    served.parent.mkdir(parents=True)
    served.write_bytes(
        gzip.compress(b"#HmPOS_build=GRCh38\nhm_chr\thm_pos\teffect_allele\teffect_weight\n1\t5\tA\t0.1\n")
    )
    served.with_suffix(".gz.md5").write_text(f"{hashlib.md5(served.read_bytes()).hexdigest()}  {served.name}\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(URL_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
        monkeypatch.setattr("analysis.formats.catalog._FIRST_PAUSE_SECONDS", 0.05)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_copy_replaced(catalog):
    file = download_score("PGS000018", "GRCh38")
    assert read_weights(file).reading.build == "GRCh38"
    file.write_bytes(b"damaged")
    assert download_score("PGS000018", "GRCh38").read_bytes() == catalog.read_bytes()
    catalog.unlink()
    assert download_score("PGS000018", "GRCh38") == file


def test_a_bad_download_is_refused_and_not_kept(catalog, tmp_path):
    catalog.write_bytes(catalog.read_bytes()[:-5])
    with pytest.raises(InputError, match="checksum differs"):
        download_score("PGS000018", "GRCh38")
    assert not list((tmp_path / "cache" / "catalog").iterdir())
    with pytest.raises(InputError, match="no such file; check the ID"):
        download_score("PGS999999", "GRCh38")


def test_a_server_that_is_busy_for_a_moment_is_asked_again_after_a_pause(catalog, monkeypatch):
    times, serve = [], SimpleHTTPRequestHandler.do_GET

    def busy_at_first(handler):
        times.append(time.monotonic())
        return handler.send_error(503) if times[-1] - times[0] < 0.1 else serve(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", busy_at_first)
    assert download_score("PGS000018", "GRCh38").read_bytes() == catalog.read_bytes()
    times[:] = times[:1]
    with pytest.raises(InputError, match="no such file"):
        download_score("PGS999999", "GRCh38")
    assert len(times) == 2


def test_written_weights_have_what_the_catalogs_validator_asks_for(tmp_path):
    table = pd.DataFrame({"chrom": "1", "pos": [5, 200], "rsid": ["rs1", "1:200:T:C"], "effect_allele": "C"})
    write_weights(tmp_path / "a.txt", table.assign(other_allele="T", weight=0.5), {"method": "mine"})
    lines = (tmp_path / "a.txt").read_text().splitlines()
    assert [line.split("=")[0] for line in lines[3:-3]] == [
        *("#pgs_id", "#pgs_name", "#trait_reported", "#trait_mapped", "#trait_efo", "#genome_build"),
        *("#variants_number", "#weight_type", "##SOURCE INFORMATION", "#pgp_id", "#citation", "#method"),
    ]
    assert [line.split()[0] for line in lines[-3:]] == ["rsID", "rs1", "."]
    assert [line.split()[6] for line in lines[-3:]] == ["variant_description", "rs1", "1:200:T:C"]
    assert "pgp_id" not in read_weights(tmp_path / "a.txt").reading.header


def test_weights_by_dosage_survive_writing(tmp_path):
    rows = ["rs1 A 0.5 True False False False", "rs3 A 0.2 False False False False"]
    table = read_weights(written(tmp_path, HEADER + "\n".join(rows).replace(" ", "\t")))
    write_weights(tmp_path / "again.txt", table)
    np.testing.assert_array_equal(read_weights(tmp_path / "again.txt")[DOSAGE_WEIGHTS], table[DOSAGE_WEIGHTS])
    table.loc[0, DOSAGE_WEIGHTS] = [0.1, 0.7, 0.2]
    write_weights(tmp_path / "again.txt", table)
    assert read_weights(tmp_path / "again.txt")[DOSAGE_WEIGHTS].to_numpy().tolist() == [[0.1, 0.7, 0.2], [0, 0.2, 0.4]]


def test_a_build_that_the_catalog_does_not_know_is_written_apart_and_read_back(tmp_path):
    table = pd.DataFrame({"rsid": ["rs1"], "effect_allele": "C", "weight": 0.5})
    write_weights(tmp_path / "a.txt", table, {"genome_build": "GRCm39"})
    assert "#genome_build=NR\n" in (tmp_path / "a.txt").read_text()
    assert read_weights(tmp_path / "a.txt").reading.build == "GRCm39"
