"""Scoring beside PLINK 2 --score, file to file on one thread; the harmoniser; and, with --long, a biobank.

Ours is timed inside a running Python, and also matches alleles by position. Both count allele frequencies first.
"""

import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from cohort_files import load_note, run_until, sites, write_biobank
from pyarrow import csv

from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.tables import read_table
from analysis.formats.weights import write_weights
from analysis.genetics.harmonise import harmonise
from analysis.genetics.qc import alt_frequencies
from analysis.genetics.scoring.sums import weighted_sums

PLACE = ["rsid", "effect_allele", "other_allele", "chrom", "pos"]


def placed(n_variants: int) -> pd.DataFrame:
    return sites(n_variants).rename(columns={"alt": "effect_allele", "ref": "other_allele"})[PLACE]


def write_cohort(folder: Path, n_people: int, n_variants: int, columns: list[int]) -> None:
    write_biobank(folder / "cohort", [n_people], n_variants)
    for k in columns:
        weights = pd.DataFrame(np.random.default_rng(k).normal(0, 0.01, (n_variants, k))).add_prefix("w")
        placed(n_variants).join(weights).to_csv(folder / f"weights{k}.tsv", sep="\t", index=False, float_format="%.6g")


def score_files(folder: Path, k: int) -> np.ndarray:
    genotypes = open_genotypes(folder / "cohort.bed")
    kept = harmonise(read_table(folder / f"weights{k}.tsv", text_columns=PLACE[:4]), genotypes.variants).kept
    variants, names = kept["variant"].to_numpy(), [f"w{i}" for i in range(k)]
    frequencies = alt_frequencies(genotypes, variants)
    sums = weighted_sums(genotypes, variants, kept[names].to_numpy(), frequencies)
    columns = [pa.array(genotypes.people["id"]), *sums.T.astype(np.float32, order="C")]
    csv.write_csv(pa.table(columns, ["id", *names]), folder / "ours.csv")
    return sums


def beside_plink(folder: Path, n_people: int, n_variants: int) -> None:
    plink = harness.peer("plink2", "PRSBOOK_PLINK2")
    write_cohort(folder, n_people, n_variants, [1, 50])
    for k in (1, 50):
        for sidecar in ("cohort.bim", "cohort.fam"):
            (folder / sidecar).touch()  # or the last case's parsing would be reused
        ours, work = (
            harness.timed(lambda k=k: score_files(folder, k)),
            f"Scoring {n_people:,} x {n_variants:,}, {k} columns",
        )
        if not plink:
            harness.report(work, ours)
            continue
        command = [plink, "--bfile", "cohort", "--score", f"weights{k}.tsv", 1, 2, "header-read", "cols=scoresums"]
        options = ["--score-col-nums", f"6-{5 + k}" if k > 1 else 6, "--threads", 1, "--memory", 2000]
        theirs = harness.timed_command([*command, *options], folder)
        difference = np.abs(pd.read_csv(folder / "plink2.sscore", sep="\t").iloc[:, -k:].to_numpy() - ours.result).max()
        harness.report(work, ours, "PLINK 2", theirs.cpu, f"largest difference {difference:.0e}")


def harmonising(n_rows: int) -> None:
    variants = sites(n_rows)
    table = variants.rename(columns={"ref": "effect_allele", "alt": "other_allele"}).assign(beta=0.1, eaf=0.3)
    for work, rows, among in (("all matching", table, variants), ("a tenth genotyped", table, variants.iloc[::10])):
        harness.report(f"Harmonising {n_rows:,} rows, {work}", harness.timed(lambda r=rows, v=among: harmonise(r, v)))


def biobank(folder: Path, n_people: int, n_variants: int) -> None:
    """The scoring notebook: matching 50 Catalog files, frequencies, sums, normalising and storing. PCs are supplied."""
    rng = np.random.default_rng(2)
    people = open_genotypes(write_biobank(folder / "cohort", [n_people], n_variants)).people[["id"]]
    pcs = pd.DataFrame(rng.standard_normal((n_people, 4), np.float32), columns=["pc1", "pc2", "pc3", "pc4"])
    people.join(pcs).to_parquet(folder / "people.parquet")
    files, variants = [f"score{k}.txt" for k in range(50)], placed(n_variants)
    for file in files:
        weights = variants.assign(weight=rng.normal(0, 0.01, n_variants).round(6))
        write_weights(folder / file, weights, {"genome_build": "GRCh38"})
    study = {
        "name": "biobank",
        "cohorts": {"biobank": {"people": "people.parquet", "genotypes": "cohort.bed", "build": "GRCh38"}},
        "traits": {"y": {"kind": "quantitative", "weights": files}},
        "parameters": {"ancestry": {"kinship_threshold": None}},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    size = f"{n_people:,} x {n_variants:,}, 2 cores"
    harness.report(f"Before scoring: hashing and variant QC, {size}", run_until("ancestry", folder / "study.yml"))
    harness.report(f"Scoring stage, 50 scores, {size}", run_until("scoring", folder / "study.yml"), note=load_note())


def main(long: bool, people: int | None = None) -> None:
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not people:
            write_cohort(folder, 100, 100, [1])
            score_files(folder, 1)
            beside_plink(folder, 20_000, 30_000)
            harmonising(10_000_000 if long else 1_000_000)
        if people or long:
            biobank(folder, people or 500_000, 100_000)


if __name__ == "__main__":
    harness.run(main, people="time only the biobank, with this many people")
