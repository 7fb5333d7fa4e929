import pandas as pd
import pytest

from analysis.formats import read_weights
from analysis.formats.chain import lift
from analysis.formats.regions import annotation_names, read_annotations, read_bed, read_genetic_map, read_variant_list
from analysis.runtime.errors import InputError

# Bases 1-100 move up by 10 and 111-200 stay; chromosome 2's first 100 bases are reversed.
CHAIN = (
    "chain 9 chr1 999 + 0 200 chr1 999 + 10 200 1\n100 10 0\n90\n\nchain 9 chr2 999 + 0 100 chr2 500 - 0 100 2\n100\n"
)


def written(tmp_path, text, name="file.txt"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize("head", ["", "chr start stop name\n", "track name=blocks\n"])
def test_regions(tmp_path, head):
    regions = read_bed(written(tmp_path, head + "chr1 0 10 a\nchr23 10 20 b\n"))
    assert regions.to_numpy().tolist() == [["1", 0, 10], ["X", 10, 20]]


@pytest.mark.parametrize(
    "text",
    [
        "pos chr cM\n10 22 0\n20 22 0.5\n",
        "22 . 0 10\n22 . 0.5 20\n",
        "position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n10 8 0\n20 1 0.5\n",
        "Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\nchr22\t20\t1\t0.5\nchr22\t10\t8\t0\n",
    ],
)
def test_genetic_maps(tmp_path, text):
    points = read_genetic_map(written(tmp_path, text, "map_chr22.txt"))
    assert points.to_numpy().tolist() == [["22", 10, 0], ["22", 20, 0.5]]


@pytest.mark.parametrize("text", ["rs1\nrs2\n", "SNP A1 A2\nrs1 A G\nrs2 C T\n", "1 rs1 0 5 A G\n1 rs2 0 6 C T\n"])
def test_variant_lists(tmp_path, text):
    assert read_variant_list(written(tmp_path, text))["rsid"].tolist() == ["rs1", "rs2"]


def test_annotations(tmp_path):
    table = read_annotations(written(tmp_path, "SNP CM gene coding\n1:5:A:G 0 X1 1\n"))
    assert annotation_names(table) == ["coding"]
    assert table.iloc[0].tolist() == ["1", 5, "1:5:A:G", "A", "G", 1]


def test_lifting_by_hand(tmp_path):
    variants = pd.DataFrame({"chrom": list("1111223"), "pos": [1, 100, 101, 111, 1, 2, 5], "other_allele": "G"})
    lifted = lift(variants.assign(effect_allele=["A"] * 5 + ["GA", "A"]), written(tmp_path, CHAIN))
    assert lifted["pos"].fillna(0).tolist() == [11, 110, 0, 111, 500, 0, 0]
    assert lifted["unmapped"].tolist() == lifted["pos"].isna().tolist()
    assert lifted.loc[4, ["effect_allele", "other_allele"]].tolist() == ["T", "C"]
    with pytest.raises(InputError, match="not a complete chain"):
        lift(variants, written(tmp_path, CHAIN[:50]))


def test_lifting_agrees_with_the_catalog(reference):
    old, new = (read_weights(reference / f"data/scorefiles/PGS000001_hmPOS_GRCh{build}.txt.gz") for build in (37, 38))
    assert lift(old, reference / "data/reference/liftover/hg19ToHg38.over.chain.gz")["pos"].equals(new["pos"])
    assert lift(new, reference / "data/reference/liftover/GRCh38_to_GRCh37.chain.gz")["pos"].equals(old["pos"])


def test_many_annotations_stay_with_their_variants_past_a_row_without_one(tmp_path):
    rows = [["SNP", *(f"m{at}" for at in range(30))], ["rs1", *range(30)], ["", *[9] * 30], ["rs3", *range(1, 31)]]
    table = read_annotations(written(tmp_path, "".join(",".join(map(str, row)) + "\n" for row in rows)))
    assert table.set_index("rsid")[["m0", "m29"]].T.to_dict("list") == {"rs1": [0, 29], "rs3": [1, 30]}
