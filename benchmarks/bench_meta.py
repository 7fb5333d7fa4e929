"""Meta-analysis of ten GWAS, file to file: against METAL's two runs, and as a whole stage on two cores."""

import gzip
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from cohort_files import load_note, run_until
from pyarrow import csv
from scipy.special import ndtr

import prsbook as prs
from analysis.formats import read_sumstats
from analysis.genetics.gwas.signals import manhattan_points
from analysis.genetics.meta.sets import members_of
from analysis.runtime.run_folder import RunFolder
from analysis.study.run import Run
from analysis.study.steps import meta_analysis as steps

STUDIES = 10
METAL_SCRIPT = """SCHEME {scheme}
EFFECT_PRINT_PRECISION 8
MARKER rsid
ALLELE effect_allele other_allele
EFFECT beta
STDERR standard_error
PVAL p_value
WEIGHT n
{files}
OUTFILE {scheme} .tbl
ANALYZE
"""


def write_study(folder: Path, n_variants: int, suffix: str) -> Path:
    """Each GWAS has its own 95% of the variants, and counts the other allele at 30% of them."""
    folder.mkdir()
    rng = np.random.default_rng(1)
    number, frequency = np.arange(n_variants), rng.uniform(0.02, 0.98, n_variants)
    effects = rng.normal(0, 0.02, n_variants) * (rng.random(n_variants) < 0.05)
    first = rng.integers(4, size=n_variants)
    alleles = np.stack([first, first ^ rng.integers(1, 3, n_variants)])
    sites = pa.table(
        {
            "chromosome": 1 + number * 22 // n_variants,
            "base_pair_location": 1 + number % (n_variants // 22 + 1) * (2_800_000_000 // n_variants),
            "rsid": "rs" + pd.Series(number + 1).astype("str"),
        }
    )
    files = [f"study{study}{suffix}" for study in range(STUDIES)]
    for file in files:
        n, swapped = int(rng.integers(20_000, 100_000)), rng.random(n_variants) < 0.3
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * n)
        beta = (effects + se * rng.standard_normal(n_variants)) * np.where(swapped, -1, 1)
        columns = {
            "effect_allele": pa.array(list("ACGT")).take(np.where(swapped, *alleles)),
            "other_allele": pa.array(list("ACGT")).take(np.where(~swapped, *alleles)),
            "beta": beta.round(6),
            "standard_error": se.round(6),
            "effect_allele_frequency": np.where(swapped, 1 - frequency, frequency).round(4),
            "p_value": np.maximum(2 * ndtr(-np.abs(beta / se)), 1e-37).astype(np.float32),
            "n": np.full(n_variants, n),
        }
        table = pa.table(dict(zip(sites.column_names, sites.columns, strict=True)) | columns)
        with gzip.open(folder / file, "wb", 1) if file.endswith(".gz") else (folder / file).open("wb") as stream:
            options = csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
            csv.write_csv(table.filter(rng.random(n_variants) < 0.95), stream, options)
    traits = {"trait": {"kind": "quantitative", "gwas": [{"file": file, "build": "GRCh37"} for file in files]}}
    (folder / "study.yml").write_text(yaml.safe_dump({"name": "meta", "traits": traits}))
    return folder / "study.yml"


def in_process(study: Path) -> Path:
    """The notebook's steps, with every check that it makes, without the start of a kernel."""
    run = Run(RunFolder(study.parent / "run"), "meta_analysis", study.parent / "scratch")
    meta = prs.meta_analyse(**steps.trait_settings(run, "trait"), **steps.variant_settings(run), jobs=run.tasks)
    combined = meta.combine(members_of(meta.gwas))
    combined.summary()
    shared = steps.export(run, "all.tsv.gz", combined)
    manhattan_points(shared)
    combined.lead_estimates(shared)
    return run.export("all.tsv.gz")


def against_metal(folder: Path, n_variants: int) -> None:
    small, study = write_study(folder / "small", 1000, ".tsv"), write_study(folder / "plain", n_variants, ".tsv")
    run_until("meta_analysis", small, jobs=1)
    in_process(small)
    stage = run_until("meta_analysis", study, jobs=1)
    pa.set_cpu_count(1)
    ours = harness.timed(lambda: in_process(study))
    peer_cpu, note = None, ""
    if metal := harness.peer("metal", "PRSBOOK_METAL"):
        files, peer_cpu = "\n".join(f"PROCESS study{number}.tsv" for number in range(STUDIES)), 0.0
        for scheme in ("STDERR", "SAMPLESIZE"):
            (study.parent / "metal.txt").write_text(METAL_SCRIPT.format(scheme=scheme, files=files))
            peer_cpu += harness.timed_command([metal, "metal.txt"], study.parent).cpu
        both = read_sumstats(ours.result).merge(
            pd.read_csv(study.parent / "STDERR1.tbl", sep="\t"), left_on="rsid", right_on="MarkerName"
        )
        theirs = both["Effect"].where(both["Allele1"].str.upper() == both["effect_allele"], -both["Effect"])
        note = f"effects differ by at most {(both['beta'] - theirs).abs().max():.0e}"
    work = f"Meta-analysis, {STUDIES} studies x {n_variants:,} variants"
    harness.report(f"{work}, file to file", ours, "METAL, two runs", peer_cpu, note)
    harness.report(f"{work}, through run_all.py", stage, "METAL, two runs", peer_cpu, "with start-up and the report")


def main(long: bool, variants: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if not variants:
            against_metal(Path(folder), 1_000_000)
        if variants or long:
            size = variants or 10_000_000
            stage = run_until("meta_analysis", write_study(Path(folder) / "long", size, ".tsv.gz"))
            work = f"Meta-analysis, {STUDIES} gzipped studies x {size:,} variants, 2 cores"
            harness.report(work, stage, note=load_note())


if __name__ == "__main__":
    harness.run(main, variants="time only the whole stage, on gzipped studies of this many variants")
