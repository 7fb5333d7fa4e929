import numpy as np
import pandas as pd
import pytest
from support.genotypes import as_weights, make_sites

from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.weights import read_weights
from analysis.genetics.harmonise import harmonise
from analysis.genetics.locate import on_build
from analysis.genetics.scoring.matching import match_log, match_weights
from analysis.runtime.errors import InputError
from analysis.study.model import Study


def frame(names, rows):
    table = pd.DataFrame([row.split() for row in rows], columns=names).replace("-", None)
    return table.astype({name: float for name in names if name in ("pos", "beta")})


def variants(*rows):
    return frame(["chrom", "pos", "rsid", "ref", "alt"], rows).astype({"pos": int})


def table(*rows):
    return frame(["chrom", "pos", "rsid", "effect_allele", "other_allele", "beta"], rows)


def betas(result):
    return dict(zip(result.kept["variant"], result.kept["beta"], strict=True))


def test_pitfall_02_everything_turns_together_except_maf():
    rows = table("1 10 rs1 A G 0.5").assign(z=2.0, eaf=0.9, maf=0.1, se=0.25)
    kept = harmonise(rows, variants("1 10 rs1 A G")).kept.iloc[0]
    assert kept[["effect_allele", "other_allele", "beta", "z", "maf", "se"]].tolist() == ["G", "A", -0.5, -2, 0.1, 0.25]
    assert kept["eaf"] == pytest.approx(0.1)


def test_pitfall_09_palindromes_are_dropped_unless_the_strand_is_vouched_for():
    rows, sites = (
        table("1 10 - A T 1", "1 20 - G C 2", "1 30 - T C 3"),
        variants("1 10 a A T", "1 20 b C G", "1 30 c A G"),
    )
    assert harmonise(rows, sites).reasons() == {"palindromic": 2}
    result = harmonise(rows, sites, same_strand=True)
    assert betas(result) == {0: -1, 1: 2, 2: -3}
    assert result.kept["strand_flipped"].tolist() == [False, False, True]


def test_pitfall_10_shared_rsids_at_other_positions_name_the_build():
    sites = make_sites(20, np.random.default_rng(1))
    with pytest.raises(InputError, match=r"gwas.tsv is probably on another genome build.*rs1 is at 1:1007 .* 1:1000"):
        harmonise(as_weights(sites, 1.0).assign(pos=sites["pos"] + 7), sites, name="gwas.tsv")
    few_moved = as_weights(sites, 1.0).assign(pos=sites["pos"] + (sites.index < 4))
    assert harmonise(few_moved, sites).kept["by_rsid"].sum() == 4


def test_pitfall_10_a_chain_lifts_and_its_absence_names_the_key(reference):
    old, new = (read_weights(reference / f"data/scorefiles/PGS000001_hmPOS_GRCh{n}.txt.gz") for n in (37, 38))
    with pytest.raises(InputError, match="chains: .*from: GRCh37, to: GRCh38"):
        on_build(old, "GRCh37", "GRCh38")
    with pytest.raises(InputError, match="Add `build:`"):
        on_build(old.assign(rsid=None), None, "GRCh38")
    chain = {"file": next(reference.glob("data/reference/liftover/hg19*.chain.gz")), "from": "hg19", "to": "hg38"}
    lifted = on_build(old, "GRCh37", "GRCh38", Study(name="s", variants={"chains": [chain]}).variants.chains)
    assert lifted["pos"].tolist() == new["pos"].tolist()


def test_pitfall_10_real_panels_on_two_builds(reference):
    old, new = (open_genotypes(next(reference.glob(f"data/genotypes/pca_pair/{n}*.bed"))) for n in ("HM3", "1kg"))
    with pytest.raises(InputError, match="another genome build"):
        harmonise(as_weights(old.variants, 1.0), new.variants)
    assert harmonise(as_weights(old.variants, 1.0).drop(columns="pos"), new.variants).reasons() == {"palindromic": 1015}


def test_pitfall_11_and_22_chromosome_spellings_and_x():
    rows, sites = (
        table("chr1 10 - g a 1", "23 20 - G A 2", "- - rsX G A 3"),
        variants("1 10 a A G", "X 20 b A G", "X 30 rsX A G"),
    )
    assert harmonise(rows, sites).reasons() == {"not on an autosome": 2}
    assert betas(harmonise(rows, sites, autosomes_only=False)) == {0: 1, 1: 2, 2: 3}


def test_pitfall_12_position_comes_first_and_rsid_is_the_fallback():
    sites = variants("1 10 1:10:A:G A G", "1 20 rs2 A G", "1 -9 rs3 A G", "2 40 rs4 A G").assign(variant=[5, 6, 8, 9])
    result = harmonise(
        table("1 10 rs2 G A 1", "- - rs2 G A 2", "1 -9 rs3 A G 3", "1 41 rs4 G A 4", "- - - G A 5"), sites
    )
    assert betas(result) == {5: 1, 6: 2, 8: -3}
    assert result.dropped["reason"].tolist() == ["not in the genotypes", "no position or rsID"]


def test_pitfall_13_equal_duplicates_collapse_and_conflicting_ones_go():
    rows = table("1 10 a G A 1", "1 20 b G A 1", "1 10 a A G -1", "1 20 b G A 2", "1 20 b G A 1", "1 30 c G A 3")
    result = harmonise(rows, variants("1 10 a A G", "1 20 b A G", "1 30 c A G", "1 30 c G A"))
    assert betas(result) == {0: 1, 2: 3}
    assert result.reasons() == {"conflicting duplicates": 3, "duplicate": 1}


def test_pitfall_14_multiallelic_sites_match_on_the_pair():
    sites = variants("1 10 rs1 A C", "1 10 rs1 A G", "1 20 rs2 A C,G", "1 30 ins A AT", "1 30 del AT A")
    assert betas(harmonise(table("1 10 rs1 G A 1", "1 10 rs1 A C 2", "1 30 del A AT 3"), sites)) == {0: -2, 1: 1, 4: 3}
    unclear = table("1 20 rs2 C A 1", "1 10 rs1 A - 1", "1 30 - A AT 1", "1 10 rs1 C,G A 1")
    assert harmonise(unclear, sites).reasons() == {"multi-allelic": 4}


def test_missing_alleles_on_either_side():
    sites = variants("1 10 a A G", "1 20 b A G", "1 30 c A .", "1 40 d A 0", "1 50 e A AT", "1 60 f A G")
    rows = table("1 10 - G - 1", "1 20 - A G/T 2", "1 30 - G A 3", "1 40 - A C 4", "1 50 - T TA 5", "1 60 - A C 6")
    result = harmonise(rows, sites)
    assert betas(result) == {0: 1, 1: -2, 2: 3, 3: -4}
    assert result.reasons() == {"alleles differ": 2}


def test_empty_sides():
    rows, sites = table("1 10 a G A 1"), variants("1 10 a A G")
    assert harmonise(rows.iloc[:0], sites).kept.empty
    assert harmonise(rows, sites.iloc[:0]).reasons() == {"not in the genotypes": 1}


def logged(weights, sites, refused=()):
    matched = match_weights(weights, sites, same_strand=False, name="score")
    return match_log(matched, list(refused), sites["chrom"].unique())


def test_pitfall_15_the_rate_per_chromosome_and_its_cause():
    sites = make_sites(30, np.random.default_rng(1))
    log = logged(as_weights(sites, 1.0), sites[sites["chrom"] == "2"])
    assert log.chromosomes["share_matched"].tolist() == [0, 1, 0]
    assert "lack chromosomes 1, 3" in log.summary["likely_cause"]


def test_pitfall_16_a_lost_main_effect_shows_in_the_share_of_weight():
    sites = make_sites(30, np.random.default_rng(1))
    log = logged(as_weights(sites, 0.1), sites, [{"variant": "APOE e4", "reason": "haplotype", "weight": -7.0}])
    assert (log.summary["share_of_variants"], log.summary["share_of_weight"]) == pytest.approx((30 / 31, 0.3))
    assert log.largest["variant"].tolist() == ["APOE e4"]


def test_pitfall_17_absent_is_not_homozygous_reference():
    sites = make_sites(30, np.random.default_rng(1))
    summary = logged(as_weights(sites, 1.0), sites.iloc[::3]).summary
    assert summary["matched"] == 10 and "joint-called or all-sites" in summary["likely_cause"]
