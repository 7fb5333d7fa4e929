"""Sites that are more than one SNP on an autosome, scored as PLINK 2 scores them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.genotypes import people_named, write_vcf

import prsbook as prs

RNG = np.random.default_rng(1)
IDS = people_named(60)["id"].tolist()
MEN = np.arange(60) % 2 == 1


def record(fixed, haploid=False):
    alleles = RNG.integers(fixed.split()[4].count(",") + 2, size=(60, 2))
    calls = [f"{a}" if haploid and man else f"{a}/{b}" for (a, b), man in zip(alleles, MEN, strict=True)]
    return f"{fixed} . . . GT", calls


def weights(*rows):
    columns = ["rsid", "effect_allele", "other_allele", "weight"]
    return pd.DataFrame([row.split() for row in rows], columns=columns).replace("?", None).astype({"weight": float})


def plinks_sums(plink, folder, table):
    table[["rsid", "effect_allele", "weight"]].to_csv(folder / "w.txt", sep="\t", index=False, header=False)
    pd.DataFrame({"#IID": IDS, "SEX": np.where(MEN, 1, 2)}).to_csv(folder / "sex.txt", sep="\t", index=False)
    plink("--vcf g.vcf --update-sex sex.txt --split-par b37 --make-pgen --out g")
    plink("--pfile g --score w.txt cols=scoresums")
    return pd.read_csv(folder / "plink2.sscore", sep="\t")["SCORE1_SUM"]


RECORDS = [
    record("1 100 tri A G,C"),
    record("1 200 padded AT GT,A"),
    record("1 300 indel T TCA"),
    record("1 400 snp C T"),
    record("1 500 split CA TA"),
    record("X 70000 par A G"),
    record("X 5000000 x1 C T", haploid=True),
    record("X 6000000 x2 G A", haploid=True),
]
SAME = None


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        pytest.param(["tri A G 1", "snp T C 0.1"], SAME, id="REF of a multi-allelic site"),
        pytest.param(["tri A ? 1", "snp C ? 0.1"], SAME, id="REF alone"),
        pytest.param(["tri G A 1", "tri C A 0.1"], SAME, id="each ALT"),
        pytest.param(["padded G A 1", "split T C 0.1"], ["padded GT AT 1", "split TA CA 0.1"], id="trimmed"),
        pytest.param(["padded GT AT 1", "split CA TA 0.1"], SAME, id="not trimmed"),
        pytest.param(["indel I D 1"], ["indel TCA T 1"], id="I"),
        pytest.param(["indel D I2 1"], ["indel T TCA 1"], id="D"),
        pytest.param(["indel - CA 1"], ["indel T TCA 1"], id="a dash"),
        pytest.param(["snp T C 1", "snp C T 0.1"], SAME, id="both alleles"),
        pytest.param(["par G A 1", "x1 T C 0.1", "x2 G A 0.01"], SAME, id="X"),
    ],
)
def test_sums_are_plinks(tmp_path, plink, ours, theirs):
    vcf = write_vcf(tmp_path / "g.vcf", RECORDS, IDS)
    expected = plinks_sums(plink, tmp_path, weights(*(theirs or ours)))
    for file in (vcf, tmp_path / "g.pgen"):
        assert_allclose(prs.score(prs.open_genotypes(file), weights(*ours), min_match=1)["score"], expected, atol=1e-5)


def test_what_cannot_be_told_is_dropped_with_its_reason(tmp_path):
    records = [RECORDS[3], record("2 100 two T TCA,TCACA"), record("Y 100 y A G", haploid=True)]
    table = weights("snp T C 1", "two I D 1", "y G A 1")
    found = prs.score(prs.open_genotypes(write_vcf(tmp_path / "g.vcf", records, IDS)), table, min_match=0)
    assert found.reading.matched["score"].dropped["reason"].tolist() == ["alleles differ", "not on an autosome or X"]


def test_a_homozygous_site_of_a_consumer_export_counts_no_copy_of_another_allele(tmp_path):
    rows = ["rs1\t1\t100\tAA", "rs2\t1\t200\tAA", "rs3\t1\t300\tAG", "rs4\t1\t400\tAA"]
    (tmp_path / "raw.txt").write_text("\n".join(["# rsid\tchromosome\tposition\tgenotype", *rows, ""]))
    table = weights("rs1 A ? 1", "rs2 G ? 10", "rs3 G ? 100", "rs4 T ? 1000")
    found = prs.score(prs.open_genotypes(tmp_path / "raw.txt"), table)
    assert found["score"].item() == pytest.approx(102)
    assert found.reading.matched["score"].dropped["reason"].tolist() == ["palindromic"]


def test_sites_in_a_gvcfs_reference_blocks_count_as_two_copies_of_ref(tmp_path):
    head = '##fileformat=VCFv4.2\n##contig=<ID=1>\n##INFO=<ID=END,Number=1,Type=Integer,Description="">\n'
    head += '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    rows = [f"1 {pos} . A G,<NON_REF> . . . GT 0/1" for pos in range(1, 21)] + ["1 21 . C <NON_REF> . . END=99 GT 0/0"]
    rows.insert(0, "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ann")
    (tmp_path / "g.vcf").write_text(head + "".join("\t".join(row.split()) + "\n" for row in rows))
    table = pd.DataFrame({"chrom": "1", "pos": [*range(1, 21), 50, 500], "effect_allele": "A", "other_allele": "G"})
    found = prs.score(prs.open_genotypes(tmp_path / "g.vcf"), table.assign(weight=1.0))
    assert (found["score"].item(), found.reading.matched["score"].n_matched) == (22, 21)
