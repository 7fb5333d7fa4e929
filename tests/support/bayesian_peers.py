"""Runs copies of PRS-CS, PRS-CSx and SBayesRC, which environment variables name, on our problems.

Each function writes the program's inputs and returns its command, and a function that reads its weights.
"""

import os
import sys

import pandas as pd
from support.ld_folders import write_prscs, write_prscsx, write_sbayesrc

VARIABLES = {"prscs": "PRSBOOK_PRSCS", "prscsx": "PRSBOOK_PRSCSX", "sbayesrc": "PRSBOOK_SBAYESRC"}

# Where the smallest cut-off wins, the program stops and asks for this wider grid.
_SBAYESRC = """
a <- commandArgs(TRUE); .libPaths(c(a[1], .libPaths())); setwd(a[2]); data.table::setDTthreads(1); set.seed(1)
run <- function(...) SBayesRC::sbayesrc("gwas.ma", "ld", "out", annot=if (file.exists("annot")) "annot" else "",
                                        log2file=TRUE, bOutBeta=FALSE, ...)
library(SBayesRC)
cpu <- system.time({
    for (block in seq_along(Sys.glob("ld/*.ldm.full.bin"))) suppressMessages(SBayesRC::LDstep3("ld", block))
    tryCatch(run(), error=function(e) run(tuneStep=c(0.995, 0.9, 0.8, 0.7, 0.6)))
})
writeLines(format(cpu[[1]] + cpu[[2]]), "cpu")
"""


def _statistics(gwas):
    named = gwas.ld.variants.loc[gwas.table["row"], ["rsid", "alt", "ref"]].set_axis(["SNP", "A1", "A2"], axis=1)
    return named.reset_index(drop=True).join(gwas.table)


def _weights(table, stores):
    """Per ALT allele, indexed by variant. The programs keep the effect allele that they are given."""
    variants = pd.concat(ld.variants for ld in stores).drop_duplicates("rsid").set_index("rsid").loc[table["SNP"]]
    assert (variants["alt"].to_numpy() == table["A1"].to_numpy()).all()
    return pd.Series(table["BETA"].to_numpy(), variants["variant"].to_numpy())


def _python_command(name, folder, reference, gwases, iterations):
    variants = pd.concat(gwas.ld.variants for gwas in gwases).drop_duplicates("variant").sort_values("variant")
    variants[["chrom", "rsid", "cm", "pos", "alt", "ref"]].to_csv(folder / "x.bim", sep="\t", header=False, index=False)
    files = [folder / f"{gwas.ancestry}.txt" for gwas in gwases]
    for gwas, file in zip(gwases, files, strict=True):
        _statistics(gwas)[["SNP", "A1", "A2", "beta", "se"]].rename(columns=str.upper).to_csv(
            file, sep="\t", index=False
        )
    return [
        os.environ.get("PRSBOOK_PRSCS_PYTHON", sys.executable),
        os.environ[VARIABLES[name]],
        f"--ref_dir={reference}",
        f"--bim_prefix={folder / 'x'}",
        f"--sst_file={','.join(map(str, files))}",
        f"--n_gwas={','.join(str(round(gwas.median_n)) for gwas in gwases)}",
        f"--chrom={','.join(pd.concat(gwas.table['chrom'] for gwas in gwases).unique())}",
        f"--n_iter={iterations * len(gwases)}",
        f"--n_burnin={iterations * len(gwases) // 2}",
        "--seed=1",
    ]


def _effects(paths):
    return pd.concat(pd.read_csv(path, sep="\t", names=["CHR", "SNP", "BP", "A1", "A2", "BETA"]) for path in paths)


def prscs(folder, gwas, iterations=1000):
    command = _python_command("prscs", folder, write_prscs(folder / "ldblk_1kg", gwas.ld), [gwas], iterations)
    return [*command, f"--out_dir={folder / 'out'}"], lambda: _weights(_effects(folder.glob("out_*")), [gwas.ld])


def prscsx(folder, gwases, iterations=1000):
    """The weights are those combined by posterior precision."""
    stores = {gwas.ancestry: gwas.ld for gwas in gwases}
    command = _python_command("prscsx", folder, write_prscsx(folder / "ld", stores), gwases, iterations)
    command += [f"--pop={','.join(stores)}", f"--out_dir={folder}", "--out_name=out", "--meta=True"]
    return command, lambda: _weights(_effects(folder.glob("out_META_*")), stores.values())


def sbayesrc(folder, gwas, annotations=None, decompose=False):
    """The file `cpu` gets the CPU seconds, which leave out the start of R.

    To `decompose`, the program is given the blocks' matrices as GCTB writes them, in place of their eigenvectors.
    """
    write_sbayesrc(folder / "ld", gwas.ld)
    for block in gwas.ld.blocks if decompose else ():
        (folder / f"ld/block{block + 1}.eigen.bin").unlink()
        gwas.ld.matrix(block).tofile(folder / f"ld/b{block + 1}.ldm.full.bin")
        gwas.ld.variants[["rsid", "pos"]][gwas.ld.rows(block)].to_csv(folder / f"ld/b{block + 1}.ldm.full.info")
    table = _statistics(gwas).rename(columns={"eaf": "freq", "beta": "b", "n": "N"})
    table["p"] = 10 ** -table["neg_log10_p"]
    table[["SNP", "A1", "A2", "freq", "b", "se", "p", "N"]].to_csv(folder / "gwas.ma", sep="\t", index=False)
    if annotations is not None:
        columns = annotations.loc[table["variant"]].reset_index(drop=True).add_prefix("a")
        table[["SNP"]].assign(Intercept=1).join(columns).to_csv(folder / "annot", sep="\t", index=False)
    (folder / "fit.R").write_text(_SBAYESRC)
    rscript = os.environ.get("PRSBOOK_RSCRIPT", "Rscript")
    command = [rscript, folder / "fit.R", os.environ[VARIABLES["sbayesrc"]], folder]
    return command, lambda: _weights(pd.read_csv(folder / "out.txt", sep="\t"), [gwas.ld])
