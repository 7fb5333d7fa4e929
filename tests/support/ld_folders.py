"""An LD store written in the layouts of PRS-CS, PRS-CSx and SBayesRC."""

import h5py
import numpy as np
import pandas as pd

from analysis.formats.ld_references import PRSCSX_ANCESTRIES
from analysis.genetics.ld.low_rank import leading_rank

_IDENTITY = {"chrom": "CHR", "rsid": "SNP", "pos": "BP", "alt": "A1", "ref": "A2"}


def write_prscs(folder, ld):
    _write_blocks(folder, ld, np.ones(len(ld.variants)))
    info = ld.variants[[*_IDENTITY, "alt_freq"]].rename(columns=_IDENTITY | {"alt_freq": "MAF"})
    info.to_csv(folder / "snpinfo_1kg_hm3", sep="\t", index=False)
    return folder


def write_prscsx(folder, stores):
    """`stores` is by ancestry. Every third variant of each is stored for its other allele, and flagged so."""
    info = pd.concat(ld.variants for ld in stores.values()).drop_duplicates("variant").sort_values("variant")
    info = info.set_index("variant")[list(_IDENTITY)].rename(columns=_IDENTITY)
    info[[f"FRQ_{each}" for each in PRSCSX_ANCESTRIES]] = 0.0
    info[[f"FLP_{each}" for each in PRSCSX_ANCESTRIES]] = 0
    for ancestry, ld in stores.items():
        sign = np.resize([1, 1, -1], len(ld.variants))
        _write_blocks(folder / f"ldblk_1kg_{ancestry.lower()}", ld, sign)
        info.loc[ld.variants["variant"], f"FRQ_{ancestry}"] = ld.variants["alt_freq"].to_numpy()
        info.loc[ld.variants["variant"], f"FLP_{ancestry}"] = sign
    info.to_csv(folder / "snpinfo_mult_1kg_hm3", sep="\t", index=False)
    return folder


def _write_blocks(folder, ld, sign):
    folder.mkdir(parents=True)
    for chrom, blocks in ld.variants.groupby("chrom", observed=True)["block"].unique().items():
        with h5py.File(folder / f"ldblk_1kg_chr{chrom}.hdf5", "w") as file:
            for number, block in enumerate(blocks, 1):
                rows, group = ld.rows(block), file.create_group(f"blk_{number}")
                group["ldblk"] = ld.matrix(block) * np.outer(sign[rows], sign[rows]).astype(float)
                group["snplist"] = np.array(ld.variants["rsid"][rows].tolist(), bytes)


def write_sbayesrc(folder, ld, cutoff=0.995):
    folder.mkdir(parents=True)
    names = {"chrom": "Chrom", "rsid": "ID", "pos": "PhysPos", "alt": "A1", "ref": "A2", "alt_freq": "A1Freq"}
    info = ld.variants.rename(columns=names).assign(Index=ld.variants.index, GenPos=0, N=ld.n_people)
    info["Block"] = info["block"] + 1
    columns = ["Chrom", "ID", "Index", "GenPos", "PhysPos", "A1", "A2", "A1Freq", "N", "Block"]
    info[columns].to_csv(folder / "snp.info", sep="\t", index=False)
    info.groupby("Block").agg(
        Chrom=("Chrom", "first"),
        StartSnpIdx=("Index", "first"),
        StartSnpID=("ID", "first"),
        EndSnpIdx=("Index", "last"),
        EndSnpID=("ID", "last"),
        NumSnps=("ID", "size"),
    ).to_csv(folder / "ldm.info", sep="\t")
    for block in ld.blocks:
        values, vectors = ld.eigen(block)
        size = vectors.shape[1]
        rank = leading_rank(values, cutoff * size)
        header = np.array([size, rank], "<i4").tobytes() + np.array([size, cutoff], "<f4").tobytes()
        (folder / f"block{block + 1}.eigen.bin").write_bytes(
            header + values[:rank].tobytes() + vectors[:rank].tobytes()
        )
    return folder
