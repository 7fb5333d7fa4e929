from types import SimpleNamespace

import pandas as pd
import pytest

from analysis.genetics.locate import annotate_rsids, join_variants, locate

SITES = pd.DataFrame(
    {"chrom": "1", "pos": [100, 200, 300], "rsid": ["rs1", "1:200:A:G", "rs3"], "ref": "A", "alt": "G"}
)


def test_sites_are_found_whatever_their_order_and_alleles():
    variants = SITES.iloc[[2, 0]].assign(ref=["G", "A"], alt=["A", None], variant=[7, 9])
    assert locate(SITES, variants).to_dict("list") == {"row": [2, 0], "variant": [7, 9], "swapped": [True, False]}


@pytest.mark.parametrize(("direction", "rows"), [("forward", [0, 1, 2]), ("back", [0, 1, 2]), (None, [0, 2])])
def test_builds_are_bridged_by_a_chain_in_either_direction_or_by_true_rsids(tmp_path, direction, rows):
    start, end = (0, 100) if direction == "forward" else (100, 0)
    file = tmp_path / "shift.chain"
    file.write_text(f"chain 1 chr1 2000 + {start} {start + 1000} chr1 2000 + {end} {end + 1000} 1\n1000\n")
    builds = ("GRCh37", "GRCh38") if direction == "forward" else ("GRCh38", "GRCh37")
    chains = [SimpleNamespace(file=file, source=builds[0], target=builds[1])] if direction else []
    found = locate(SITES, SITES.assign(pos=SITES["pos"] + 100), builds=("GRCh37", "GRCh38"), chains=chains)
    assert found["row"].tolist() == found["variant"].tolist() == rows


def test_a_t_sites_are_kept_only_while_no_other_site_is_on_the_opposite_strand():
    sites = pd.DataFrame({"chrom": "1", "pos": range(1, 61), "rsid": None, "ref": "A", "alt": ["G"] * 55 + ["T"] * 5})
    flipped = sites.assign(ref=["T"] + ["A"] * 59, alt=["C", *sites["alt"][1:]])
    assert [len(locate(sites, each, infer_strand=True)) for each in (sites, flipped, sites[20:])] == [60, 55, 35]
    assert len(locate(sites, sites)) == 55


def test_a_join_prefers_the_rsid_and_never_pairs_missing_values():
    table = pd.DataFrame({"chrom": ["1", "1", None], "pos": [100, 200, None], "rsid": [None, None, "rs1"]})
    variants = SITES.assign(rsid=["rs1", None, None], pos=pd.array([100, 200, None], "Int64"))
    assert join_variants(variants, table).tolist() == [2, 1, -1]
    assert join_variants(variants, table[["rsid"]]).tolist() == [2, -1, -1]
    assert join_variants(variants, table, by_position=False).tolist() == [2, -1, -1]


def test_rsids_and_places_are_filled_in_where_they_are_unique():
    table = SITES.assign(rsid=["rs1", "1:200:A:G", None], pos=pd.array([None, 200, 300], "Int64")).set_axis([5, 3, 1])
    known = pd.DataFrame({"chrom": "1", "pos": [100, 200, 300, 300], "rsid": ["rs1", "rs2", "rs3", "rs4"]})
    filled = annotate_rsids(table, known)
    assert filled["pos"].tolist() == [100, 200, 300]
    assert filled["rsid"].fillna("").tolist() == ["rs1", "rs2", ""]
