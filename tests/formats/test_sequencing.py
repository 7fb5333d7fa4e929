"""Sequenced cohorts, single people, and the sex chromosomes' files."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.genotypes import as_bed, make_calls, make_sites, write_vcf

from analysis.formats.genotypes.source import genotyped_people, open_genotypes
from analysis.formats.imputation_programs import ImputationFolder
from analysis.runtime.errors import InputError

NAN = np.nan
CALLED = [(f"1 {10 * i} . A G,<NON_REF> . . . GT:GQ", ["0/1:50"]) for i in range(1, 9)]
BLOCKS = [
    ("1 100 . A <NON_REF> . . END=150 GT:GQ", ["0/0:40"]),
    ("1 151 . A <NON_REF> . . END=190 GT:GQ", ["0/0:0"]),
]
WANTED = pd.DataFrame({"chrom": "1", "pos": [*range(10, 90, 10), 150, 160, 300], "ref": "A", "alt": "G"})


def everything(genotypes):
    return genotypes.dosages(np.arange(genotypes.n_variants))


def alleles(genotypes):
    return [f"{row.pos} {row.ref} {row.alt}" for row in genotypes.variants.itertuples()]


@pytest.mark.parametrize("as_pgen", [False, True])
def test_multi_allelic_sites_are_trimmed_and_failing_ones_left_out(tmp_path, request, as_pgen):
    records = [
        ("1 5 . C T . ExcessHet . GT", ["1/1", "1/1"]),
        ("1 10 . AT GT,A . PASS . GT", ["0/1", "1/2"]),
        ("1 20 . A G . PASS;GENOTYPED . GT", ["0/0", "0/1"]),
        ("1 30 . ATT ACT,A,* . . . GT", ["1/3", "0/0"]),
    ]
    path = write_vcf(tmp_path / "x.vcf", records, ["a", "b"])
    if as_pgen:
        request.getfixturevalue("plink")("--vcf x.vcf --make-pgen --out x")
    genotypes = pickle.loads(pickle.dumps(open_genotypes(path.with_suffix(".pgen") if as_pgen else path)))
    assert alleles(genotypes) == ["10 A G", "10 AT A", "20 A G", "31 T C", "30 ATT A", "30 ATT *"]
    assert_array_equal(everything(genotypes), [[1, 1], [0, 1], [0, 1], [1, 0], [0, 0], [1, 0]])
    assert genotypes.n_filtered == 1
    assert_array_equal(genotypes.other_alts(np.array([2, 4, 0])), [[1, 1, 2], [3, 5, 1]])


def test_failed_calls_are_missing_and_haplotype_dosages_are_added(tmp_path):
    records = [("1 5 . A G . . . GT:FT", ["1/1:FAIL", "1/1:PASS", "0/1:."])]
    assert_array_equal(
        everything(open_genotypes(write_vcf(tmp_path / "a.vcf", records, "abc", ["GT", "FT"]))), [[NAN, 2, 1]]
    )
    records = [
        ("X 5 . A G . . . GT:HDS", ["0|0:0.4,0.4", "1:0.9", "0|1:."]),
        ("X 6 . A G . . . GT:GP", ["./.:0,0,0", "0/1:0,0.5,0.5", "./.:."]),
    ]
    imputed = open_genotypes(write_vcf(tmp_path / "b.vcf", records, "abc", ["GT", "HDS", "GP"]))
    assert_allclose(everything(imputed), [[0.8, 1.8, 1], [NAN, 1.5, NAN]], atol=1e-4)


@pytest.mark.parametrize("turned", [False, True])
def test_sites_in_reference_blocks_are_called_where_there_were_reads(tmp_path, turned):
    genotypes = open_genotypes(write_vcf(tmp_path / "a.gvcf", CALLED + BLOCKS, ["a"], ["GT", "GQ"]))
    filled = genotypes.with_reference_sites(WANTED.assign(ref="G", alt="A") if turned else WANTED)
    assert alleles(filled)[genotypes.n_variants :] == ["150 A G"]
    assert everything(filled)[-1] == 0


def test_the_reference_allele_in_a_block_is_not_guessed_and_the_advice_works(tmp_path, needs_program):
    path = write_vcf(tmp_path / "a.g.vcf", CALLED + BLOCKS, ["a"], ["GT", "GQ"])
    mixed = WANTED.assign(ref=[*"AG" * 5, "A"], alt=[*"GA" * 5, "G"])
    with pytest.raises(InputError, match="bcftools convert --gvcf2vcf --fasta-ref"):
        open_genotypes(path).with_reference_sites(mixed)
    (tmp_path / "genome.fa").write_text(">1\n" + "A" * 400 + "\n")
    command = [needs_program("bcftools"), "convert", "--gvcf2vcf", "--fasta-ref", "genome.fa", "-o", "b.vcf", path]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    spelled = open_genotypes(tmp_path / "b.vcf").with_reference_sites(mixed)
    assert everything(spelled)[alleles(spelled).index("150 A .")] == 0


def test_one_persons_variant_only_vcf_is_refused_for_that_reason(tmp_path):
    records = [(f"1 {i + 1} . A G . . . GT", ["0/1" if i % 3 else "1/1"]) for i in range(30)]
    with pytest.raises(InputError, match="has no reference calls"):
        open_genotypes(write_vcf(tmp_path / "a.vcf", records, ["a"]))
    assert open_genotypes(write_vcf(tmp_path / "b.vcf", [*records, *BLOCKS], ["a"], ["GT", "GQ"])).n_people == 1


def test_one_vcf_for_each_person(tmp_path):
    other = [("1 10 . A C . . . GT", ["1/1"]), ("1 120 . A T . . . GT", ["0/1"]), ("1 160 . A T . . . GT", ["0/1"])]
    files = [
        write_vcf(tmp_path / "a.vcf", CALLED + BLOCKS, ["a"], ["GT", "GQ"]),
        write_vcf(tmp_path / "b.vcf", other, ["b"]),
    ]
    genotypes = open_genotypes(files).with_reference_sites(WANTED)
    found = dict(zip(alleles(genotypes), everything(genotypes), strict=True))
    assert genotypes.people["id"].tolist() == ["a", "b"]
    expected = {"10 A C": [0, 2], "10 A G": [1, 0], "20 A G": [1, NAN], "120 A T": [0, 1], "160 A T": [NAN, 1]}
    assert_array_equal([found[name] for name in (*expected, "150 A G")], [*expected.values(), [0, NAN]])
    assert_array_equal(genotypes.other_alts(np.array([0])), [[0], [1]])
    with pytest.raises(InputError, match="same IDs and the same variants"):
        open_genotypes([files[1], write_vcf(tmp_path / "c.vcf", other, ["b"])])
    with pytest.raises(InputError, match="'b' names more than one person"):
        open_genotypes([*files, tmp_path / "c.vcf"])


def test_consumer_exports(tmp_path):
    exports = {
        "ann.txt": "# Raw data\n# rsid\tchromosome\tposition\tgenotype\nrs1\t1\t5\tAG\nrs2\t1\t9\t--\nrs3\tX\t7\tT\n",
        "bo.txt": "#AncestryDNA raw data download\nrsid\tchromosome\tposition\tallele1\tallele2\n"
        "rs1\t1\t5\tG\tG\nrs2\t1\t9\tC\tC\nrs3\t23\t7\t0\t0\n",
        "cy.csv": 'RSID,CHROMOSOME,POSITION,RESULT\n"rs1","1","5","AA"\n"rs3","X","7","CT"\n',
    }
    for name, text in exports.items():
        (tmp_path / name).write_text(text)
    assert alleles(open_genotypes(tmp_path / "ann.txt")) == ["5 A G", "7 T ."]
    genotypes = open_genotypes([tmp_path / name for name in exports])
    assert (genotypes.people["id"].tolist(), alleles(genotypes)) == (["ann", "bo", "cy"], ["5 A G", "9 C .", "7 C T"])
    assert_array_equal(everything(genotypes), [[1, 2, 0], [NAN, 0, NAN], [2, NAN, 1]])
    (tmp_path / "people.csv").write_text("id,age\na,50\n")
    with pytest.raises(InputError, match="must be a consumer's raw data"):
        genotyped_people(tmp_path / "people.csv")


def test_uk_biobanks_bgen_files_with_one_sample_file_and_fewer_people_on_x(tmp_path, plink):
    rng = np.random.default_rng(2)
    sites, calls = make_sites(8, rng, 4), make_calls(8, 6, rng, missing=0)
    for chrom, name, people in [("1", "1", 6), ("2", "2", 6), ("3", "X", 5), ("4", "XY", 4)]:
        own = sites[sites["chrom"] == chrom]
        as_bed(tmp_path / "part", own.assign(chrom=name), calls[own.index, :people])
        plink(f"--bfile part --export bgen-1.2 ref-first --out c{name}")
    (tmp_path / "c1.sample").rename(tmp_path / "project.sample")
    (tmp_path / "c2.sample").unlink()
    genotypes = open_genotypes(tmp_path / "c{chrom}.bgen", sample_file=tmp_path / "project.sample")
    expected = calls.astype(float)
    expected[4:6, 5:], expected[6:, 4:] = NAN, NAN
    assert genotypes.variants["chrom"].tolist() == [*"1122XXXX"]
    assert_allclose(genotypes.dosages(np.arange(8), np.array([5, 0, 4])), expected[:, [5, 0, 4]], atol=1e-3)
    assert_array_equal(genotypes.calls(np.arange(8)), np.nan_to_num(expected, nan=-1))
    assert open_genotypes(tmp_path / "c2.bgen").people["id"].equals(genotypes.people["id"])
    with pytest.raises(InputError, match="`sample_file` would not be used"):
        open_genotypes(tmp_path / "part.bed", sample_file=tmp_path / "project.sample")


def test_a_format_whose_library_is_absent_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    with pytest.raises(InputError, match="pip install cyvcf2"):
        open_genotypes(write_vcf(tmp_path / "a.vcf", CALLED, ["a"], ["GT", "GQ"]))


def test_a_panels_symbolic_records_are_left_out_before_its_bases_are_checked(tmp_path, needs_program):
    needs_program("bcftools")
    records = [(f"1 {site} . . . GT", ["0|1"]) for site in ("5 . N <DEL>", "7 . C <INS>", "9 . A G,<DEL>")]
    panel = write_vcf(tmp_path / "panel.vcf", records, ["a"])
    (tmp_path / "genome.fa").write_text(">1\n" + "A" * 40 + "\n")
    sites = ImputationFolder(tmp_path, "1", 1).normalise_panel(panel, tmp_path / "genome.fa")
    assert sites[["pos", "ref", "alt"]].to_numpy().tolist() == [[9, "A", "G"]]
