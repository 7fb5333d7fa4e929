"""Ten PCs beside bigsnpr and PLINK 2, file to file on one thread; KING beside PLINK 2; and, with --long, a biobank.

Six populations give five real PCs. The other five are noise, on which iterative methods converge slowly.
"""

import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from cohort_files import load_note, run_until, write_biobank, write_populations
from pyarrow import csv

from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.ancestry.model import AncestryModel
from analysis.genetics.kinship import bit_planes, related_pairs
from analysis.genetics.markers import MarkerSource
from analysis.genetics.pca import fit_pca

BIGSNPR = """
suppressMessages(library(bigsnpr))
seconds <- system.time({
  fit <- bed_randomSVD(bed("g.bed"), k = 10, ncores = 1)
  write.csv(predict(fit), "bigsnpr.csv")
})
cat(seconds[[1]] + seconds[[2]], fit$d^2)
"""


def whole_file(bed: Path) -> MarkerSource:
    genotypes = open_genotypes(bed)
    every = np.arange(genotypes.n_variants)
    return MarkerSource(genotypes, np.arange(genotypes.n_people), every, np.zeros(len(every), bool))


def pca_files(bed: Path) -> np.ndarray:
    """The eigenvalues."""
    source = whole_file(bed)
    model = AncestryModel(source.genotypes.variants, None, False, fit_pca(source, 10, np.random.default_rng(0)))
    pcs = model.place(source).filter(like="pc")
    csv.write_csv(pa.table(pcs.astype(np.float32)), bed.with_name("ours.csv"))
    return np.square(pcs).sum().to_numpy()


def kinship_files(bed: Path) -> None:
    pairs = related_pairs(bit_planes(whole_file(bed), np.random.default_rng(0)), None, 0.1)
    pairs.to_csv(bed.with_name("ours.kin"))


def beside_peers(folder: Path, n_people: int, n_variants: int) -> None:
    bed = write_populations(folder / "g", [n_people // 6] * 6, n_variants)
    ours, work = harness.timed(lambda: pca_files(bed)), f"PCA {n_people:,} x {n_variants:,}"
    rscript, plink = harness.peer("Rscript", "PRSBOOK_RSCRIPT"), harness.peer("plink2", "PRSBOOK_PLINK2")
    if rscript:
        seconds, *values = map(float, harness.timed_command([rscript, "-e", BIGSNPR], cwd=folder).result.split())
        harness.report(
            work, ours, "bigsnpr", seconds, f"eigenvalues within {np.abs(ours.result / values - 1).max():.0e}"
        )
    if not plink:
        return harness.report(work, ours)
    command = [plink, "--bfile", "g", "--threads", 1, "--memory", 6000]
    harness.report(work, ours, "PLINK 2 approx", harness.timed_command([*command, "--pca", "approx"], cwd=folder).cpu)
    theirs = harness.timed_command([*command, "--make-king-table", "--king-table-filter", 0.1], cwd=folder)
    ours = harness.timed(lambda: kinship_files(bed))
    return harness.report(f"KING {n_people:,} x {n_variants:,}, above 0.1", ours, "PLINK 2", theirs.cpu)


def biobank(folder: Path, n_people: int, n_variants: int) -> None:
    """The data and ancestry notebooks through run_all.py, on two cores."""
    write_populations(folder / "panel", [500] * 5, n_variants, fst=0.1, seed=1)
    sizes = [n_people * percent // 400 * 4 for percent in (70, 15, 9, 4, 2)]
    ids = open_genotypes(write_biobank(folder / "cohort", sizes, n_variants, fst=0.1)).people["id"]
    pd.DataFrame({"id": ids, "y": np.random.default_rng(0).normal(size=len(ids))}).to_csv(folder / "y.csv", index=False)
    labels = pd.DataFrame({"id": [f"panel{k}" for k in range(2500)], "group": np.repeat(list("ABCDE"), 500)})
    labels.to_csv(folder / "panel.csv", index=False)
    study = {
        "name": "biobank",
        "cohorts": {"biobank": {"people": "y.csv", "genotypes": "cohort.bed", "build": "GRCh38"}},
        "reference": {"genotypes": "panel.bed", "people": "panel.csv", "label_column": "group", "build": "GRCh38"},
        "traits": {"y": {"kind": "quantitative", "column": "y", "gwas": [{"cohort": "biobank"}]}},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    timing = run_until("ancestry", folder / "study.yml")
    labelled = pd.read_parquet(folder / "run/private/people.parquet")["ancestry"] == np.repeat(list("ABCDE"), sizes)
    work = f"QC, kinship, projection, labels and splits, {n_people:,} x {n_variants:,}, 2 cores"
    harness.report(work, timing, note=f"{labelled.mean():.2%} labelled rightly; {load_note()}")


def main(long: bool, people: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not people:
            for warm_up in (pca_files, kinship_files):
                warm_up(write_populations(folder / "g", [250, 250], 300))
            beside_peers(folder, *((19_998, 30_000) if long else (6000, 10_000)))
        if people or long:
            biobank(folder, people or 250_000, 50_000)


if __name__ == "__main__":
    harness.run(main, people="time only the biobank, with this many people")
