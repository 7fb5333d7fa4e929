import subprocess

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from support.bayesian import panel_ld
from support.ld_folders import write_prscs, write_prscsx, write_sbayesrc

from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.ld_references import read_ld_reference
from analysis.genetics.harmonise import harmonise
from analysis.runtime.errors import InputError


def store(folder, seed=1, size=72):
    calls = (np.cumsum(np.random.default_rng(seed).standard_normal((size, 2, 300)), axis=0) > 0).sum(axis=1)
    index = np.arange(size)
    variants = pd.DataFrame({"variant": index, "pos": 10 * index + 1, "block": index // 6, "cm": 0.0, "ref": "A"})
    variants = variants.assign(chrom=np.where(index < 66, "2", "10"), rsid=[f"rs{each}" for each in index], alt="G")
    return panel_ld(folder, variants, calls)


def assert_same(read, ld, atol):
    names = {"effect_allele": "alt", "other_allele": "ref", "eaf": "alt_freq"}
    found = read.variants.rename(columns=names).astype({"chrom": str})
    pd.testing.assert_frame_equal(found, ld.variants[found.columns], check_dtype=False)
    for block in ld.blocks:
        assert read.matrix(block).dtype == np.float32
        np.testing.assert_allclose(read.matrix(block), ld.matrix(block), atol=atol)


def test_prscs_blocks_are_read_in_numerical_order_and_empty_ones_skipped(tmp_path):
    ld = store(tmp_path / "ld")
    folder = write_prscs(tmp_path / "renamed", ld)
    with h5py.File(folder / "ldblk_1kg_chr2.hdf5", "a") as file:
        file["blk_12/ldblk"], file["blk_12/snplist"] = np.array([]), np.array([])
    assert_same(read_ld_reference(folder), ld, 1e-6)


def test_prscsx_flags_turn_each_population_to_the_shared_allele(tmp_path):
    stores = {"EUR": store(tmp_path / "eur"), "AFR": store(tmp_path / "afr", seed=2, size=30)}
    folder = write_prscsx(tmp_path / "csx", stores)
    for ancestry, ld in stores.items():
        assert_same(read_ld_reference(folder, ancestry.lower()), ld, 1e-6)
    with pytest.raises(InputError, match="holds AFR, AMR, EAS, EUR, SAS but not 'MID'"):
        read_ld_reference(folder, "MID")
    with pytest.raises(InputError, match="has no variant of SAS"):
        read_ld_reference(folder, "SAS")


def test_negative_eigenvalues_are_removed(tmp_path):
    folder = write_prscs(tmp_path / "cs", store(tmp_path / "ld"))
    with h5py.File(folder / "ldblk_1kg_chr2.hdf5", "a") as file:
        file["blk_1/ldblk"][:3, :3] = [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]
    matrix = read_ld_reference(folder).matrix(0)
    assert np.linalg.eigvalsh(matrix).min() > -1e-6
    np.testing.assert_allclose(np.diag(matrix), 1, atol=1e-6)


@pytest.mark.parametrize("older", [False, True])
def test_sbayesrc_blocks_are_rebuilt_from_their_eigenvectors(tmp_path, older):
    ld = store(tmp_path / "ld")
    folder = write_sbayesrc(tmp_path / "sbrc", ld)
    for path in list(folder.glob("*.eigen.bin")) if older else []:
        content = path.read_bytes()
        (folder / f"eig_{path.name.split('.')[0]}_var0.995.bin3").write_bytes(content[:12] + content[16:])
        path.unlink()
    read = read_ld_reference(folder)
    assert (read.layout, read.n_people) == ("SBayesRC", 300)
    assert_same(read, ld, 0.02)


def test_damaged_folders_are_refused_by_file(tmp_path):
    ld = store(tmp_path / "ld")
    with pytest.raises(InputError, match="is not an LD reference"):
        read_ld_reference(tmp_path)
    prscs, sbayesrc = write_prscs(tmp_path / "cs", ld), write_sbayesrc(tmp_path / "sbrc", ld)
    (prscs / "ldblk_1kg_chr10.hdf5").write_text("half a download")
    with pytest.raises(InputError, match="chr10.hdf5 is absent or is not a PRS-CS LD file"):
        read_ld_reference(prscs)
    (sbayesrc / "block2.eigen.bin").write_bytes((sbayesrc / "block2.eigen.bin").read_bytes()[:-5])
    with pytest.raises(InputError, match="block2.eigen.bin is truncated"):
        read_ld_reference(sbayesrc).matrix(1)
    (sbayesrc / "block3.eigen.bin").unlink()
    with pytest.raises(InputError, match="block3.eigen.bin does not exist"):
        read_ld_reference(sbayesrc)


def test_a_real_prscs_reference_has_the_signs_of_real_genotypes(reference):
    read = read_ld_reference(reference / "data/reference/prscs_ld_example")
    assert (len(read.variants), read.variants["block"].nunique()) == (936, 24)
    genotypes = open_genotypes(reference / "data/genotypes/1kg_eur_chr22/1000G_eur_chr22.bed")
    table = read.variants.assign(within=read.variants.groupby("block").cumcount(), beta=1.0)
    theirs, ours = [], []
    for block, rows in harmonise(table, genotypes.variants).kept.groupby("block"):
        matrix = read.matrix(block)[np.ix_(rows["within"], rows["within"])] * np.outer(rows["beta"], rows["beta"])
        pairs = np.triu(np.abs(matrix) > 0.3, 1)
        theirs.extend(matrix[pairs])
        ours.extend(np.corrcoef(genotypes.dosages(rows["variant"].to_numpy()))[pairs])
    assert len(theirs) > 50
    assert np.corrcoef(theirs, ours)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("write", "name", "column"), [(write_prscs, "snpinfo_1kg_hm3", "MAF"), (write_sbayesrc, "snp.info", "A1Freq")]
)
def test_monomorphic_variants_are_left_out_and_text_frequencies_refused(tmp_path, write, name, column):
    ld = store(tmp_path / "ld")
    folder = write(tmp_path / "reference", ld)
    info = pd.read_csv(folder / name, sep="\t")
    info.loc[1:11, column] = 0.0
    info.loc[3, column] = 0.3
    info.to_csv(folder / name, sep="\t", index=False)
    read = read_ld_reference(folder)
    assert read.variants[["rsid", "block"]][:3].to_numpy().tolist() == [["rs0", 0], ["rs3", 0], ["rs12", 1]]
    np.testing.assert_allclose(read.matrix(0), ld.matrix(0, np.array([0, 3])), atol=0.02)
    info.assign(**{column: "common"}).to_csv(folder / name, sep="\t", index=False)
    with pytest.raises(InputError, match="has text where positions and frequencies belong"):
        read_ld_reference(folder)


def test_sbayesrc_files_are_numbered_as_in_ldm_info(tmp_path):
    ld = store(tmp_path / "ld")
    folder = write_sbayesrc(tmp_path / "sbrc", ld)
    blocks = pd.read_csv(folder / "ldm.info", sep="\t")
    for block in blocks["Block"][::-1]:
        (folder / f"block{block}.eigen.bin").rename(folder / f"block{block + 1}.eigen.bin")
    blocks.assign(Block=blocks["Block"] + 1).to_csv(folder / "ldm.info", sep="\t", index=False)
    assert_same(read_ld_reference(folder), ld, 0.02)


@pytest.mark.parametrize("labelled", [True, False])
def test_bigsnpr_matrices_as_r_saves_them(tmp_path, needs_program, labelled):
    ld = store(tmp_path / "ld")
    names = {"chrom": "chr", "pos": "pos", "ref": "a0", "alt": "a1", "rsid": "rsid", "alt_freq": "af_UKBB"}
    names |= {"block": "block_id"} if labelled else {}
    ld.variants[list(names)].rename(columns=names).to_csv(tmp_path / "map.csv", index=False)
    for chrom, blocks in ld.variants.groupby("chrom", observed=True)["block"].unique().items():
        np.savetxt(tmp_path / f"{chrom}.txt", block_diag(*map(ld.matrix, blocks)))
    script = """
        map <- read.csv("map.csv", colClasses = c(a0 = "character", a1 = "character"))
        saveRDS(structure(map, class = c("tbl_df", "tbl", "data.frame")), "map_hm3.rds", version = 2)
        for (chr in unique(map$chr)) {
            corr <- Matrix::Matrix(unname(as.matrix(read.table(paste0(chr, ".txt")))), sparse = TRUE)
            saveRDS(Matrix::forceSymmetric(corr), paste0("LD_with_blocks_chr", chr, ".rds"), version = 2)
        }
    """
    subprocess.run([needs_program("Rscript"), "-e", script], cwd=tmp_path, check=True, capture_output=True)
    assert_same(read_ld_reference(tmp_path), ld, 1e-4)
    next(tmp_path.glob("LD_*.rds")).unlink()
    with pytest.raises(InputError, match="needs one LD_with_blocks_chr"):
        read_ld_reference(tmp_path)
