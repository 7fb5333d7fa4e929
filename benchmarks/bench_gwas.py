"""GWAS beside PLINK 2 --glm, file to file on one thread, with 10 covariates. Ours is timed inside a running Python.

The plain mode fits the same models as PLINK, and the note gives the largest difference between their z scores.
"""

import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
from cohort_files import write_populations
from pyarrow import csv

from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.tables import read_table
from analysis.genetics.gwas.scan import GwasGroup, associate, whole_genome_predictions

COVARIATES = [f"c{k}" for k in range(10)]
LINEAR, LOGISTIC = [f"x{k}" for k in range(20)], [f"y{k}" for k in range(20)]


def write_study(folder: Path, n_people: int, n_variants: int, missing: float) -> None:
    ids = open_genotypes(write_populations(folder / "g", [n_people], n_variants, missing=missing)).people["id"]
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(n_people, 50)), columns=[*COVARIATES, *LINEAR, *LOGISTIC])
    table[LINEAR + LOGISTIC] += 0.5 * table[["c0"]].to_numpy()
    table[LOGISTIC] = 1 + (table[LOGISTIC] > 1)
    table.insert(0, "IID", ids)
    table.insert(0, "FID", ids)
    table.to_csv(folder / "people.tsv", sep="\t", index=False, float_format="%.6g")


def gwas_files(folder: Path, traits: list[str], *, regenie: bool = False) -> dict[str, pd.DataFrame]:
    for sidecar in ("g.bim", "g.fam"):
        (folder / sidecar).touch()  # or the last case's parsing would be reused
    genotypes = open_genotypes(folder / "g.bed")
    people = read_table(folder / "people.tsv", columns=["IID", *COVARIATES, *traits], text_columns=["IID"])
    rows, variants = pd.Index(genotypes.people["id"]).get_indexer(people["IID"]), genotypes.variants
    variants["variant"] = variants.index
    group = GwasGroup(genotypes, variants, rows, people[COVARIATES].to_numpy(), people[traits] - 1.0, LOGISTIC)
    predictions = whole_genome_predictions(group, max_variants=100_000, rng=np.random.default_rng(0)) if regenie else {}
    tables = associate(group, predictions, firth_below=0.05 if regenie else None)
    for trait, table in tables.items():
        csv.write_csv(pa.table(table), folder / f"ours.{trait}.csv")
    return tables


def beside_plink(folder: Path, plink: str | None, traits: list[str], size: str) -> None:
    ours = harness.timed(lambda: gwas_files(folder, traits))
    work = f"GWAS {size}, {len(traits)} {'logistic' if traits[0] in LOGISTIC else 'linear'}"
    if not plink:
        return harness.report(work, ours)
    inputs = ["--bfile", "g", "--pheno", "people.tsv", "--pheno-name", *traits, "--covar", "people.tsv"]
    options = ["--covar-name", *COVARIATES, "--glm", "hide-covar", "omit-ref", "--threads", 1, "--memory", 4000]
    theirs = harness.timed_command([plink, *inputs, *options], cwd=folder)
    table = ours.result[traits[0]]
    z = pd.read_table(next(folder.glob(f"plink2.{traits[0]}.glm.*"))).filter(like="_STAT").iloc[:, 0]
    note = f"z within {(table['beta'] / table['se'] - z).abs().max():.0e}"
    return harness.report(work, ours, "PLINK 2", theirs.cpu, note)


def main(long: bool) -> None:
    plink = harness.peer("plink2", "PRSBOOK_PLINK2")
    n_people, n_variants = (50_000, 50_000) if long else (14_000, 30_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_study(folder, 500, 300, 0.01)
        for regenie in (False, True):
            gwas_files(folder, ["x0", "y0"], regenie=regenie)
        for missing in (0, 0.005):
            write_study(folder, n_people, n_variants, missing)
            size = f"{n_people:,} x {n_variants:,}, {missing:.1%} missing"
            for traits in [LINEAR[:1], LINEAR] if missing else [LINEAR[:1], LINEAR, LOGISTIC[:1], LOGISTIC]:
                beside_plink(folder, plink, traits, size)
        ours = harness.timed(lambda: gwas_files(folder, [*LINEAR[:3], *LOGISTIC[:3]], regenie=True))
        harness.report(f"GWAS {size}, 3 linear and 3 logistic, with whole-genome ridge and Firth", ours)


if __name__ == "__main__":
    harness.run(main)
