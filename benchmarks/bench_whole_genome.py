"""One trait through the real stages on two cores: LD (06_architecture) and the ensemble paper's six methods (07).

The genome is made of a few LD blocks used many times, each time with the people shuffled. Block sizes are about those
of HapMap3 in Europeans. The GWAS grows with the genome, so that the work per variant is the same at every size.
"""

import json
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import yaml
from scipy.signal import lfilter
from scipy.special import ndtri

from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.packing import pack
from analysis.formats.p_values import neg_log10_p
from analysis.formats.sumstats import write_gwas_ssf

METHODS = ["maxct", "sct", "lassosum2", "ldpred2", "prscs", "sbayesrc"]
PEOPLE = {"tuning": 3000, "ensemble": 3000, "test": 2000}  # LD comes from the first two
BLOCK_SIZES = [150, 280, 370, 450, 530, 610, 700, 820, 1000, 1590]  # mean 650
H2, CAUSAL_SHARE, GWAS_PEOPLE_PER_VARIANT = 0.3, 0.005, 0.25
FULL_SIZE = 1_100_000


def linked_calls(size: int, people: int, rng: np.random.Generator) -> np.ndarray:
    """Each haplotype thresholds a slowly changing normal variable, at a frequency of each variant's own."""
    persistence = np.float32(0.97)
    steps = rng.standard_normal((2 * people, size), np.float32)
    steps[:, 1:] *= np.sqrt(1 - persistence**2)
    latent = lfilter(np.float32([1]), np.float32([1, -persistence]), steps)
    alleles = latent < ndtri(rng.uniform(0.05, 0.95, size)).astype(np.float32)
    return np.ascontiguousarray(alleles.reshape(2, people, size).sum(axis=0, dtype=np.int8).T)


def write_study(folder: Path, variants: int) -> Path:
    rng, people = np.random.default_rng(1), sum(PEOPLE.values())
    copies, n = max(1, round(variants / sum(BLOCK_SIZES))), max(1000, round(GWAS_PEOPLE_PER_VARIANT * variants))
    effect_sd = np.sqrt(H2 / (CAUSAL_SHARE * copies * sum(BLOCK_SIZES)))
    blocks, genetic = [], np.zeros(people)
    for size in BLOCK_SIZES:
        calls = linked_calls(size, people, rng)
        packed, sd, eaf = pack(calls), calls.std(axis=1), calls.mean(axis=1) / 2
        standard = ((calls - 2 * eaf[:, None]) / sd[:, None]).astype(np.float32)
        effects = rng.normal(0, effect_sd, (copies, size)) * (rng.random((copies, size)) < CAUSAL_SHARE)
        values = effects.astype(np.float32) @ standard
        noise = rng.standard_normal((copies, people), np.float32) * np.float32(np.sqrt(people / n))
        for value, marginal in zip(values, (values + noise) @ standard.T / people, strict=True):
            order = rng.permutation(people // 4)  # of bytes, which hold four people each
            genetic += value.reshape(-1, 4)[order].ravel()
            blocks.append((packed, order, pd.DataFrame({"beta": marginal / sd, "se": 1 / (sd * n**0.5), "eaf": eaf})))
    blocks = [blocks[at] for at in rng.permutation(len(blocks))]

    gwas = pd.concat([table.assign(chrom=str(1 + 22 * at // len(blocks))) for at, (*_, table) in enumerate(blocks)])
    gwas = gwas.reset_index(drop=True).assign(effect_allele="G", other_allele="A", n=n)
    gwas["pos"], gwas["rsid"] = 2500 * (1 + gwas.groupby("chrom").cumcount()), "rs" + (gwas.index + 1).astype("str")
    write_gwas_ssf(folder / "gwas.tsv.gz", gwas.assign(neg_log10_p=neg_log10_p((gwas["beta"] / gwas["se"]).to_numpy())))
    table = pd.DataFrame({"id": [f"p{k}" for k in range(people)], "split": np.repeat([*PEOPLE], [*PEOPLE.values()])})
    table[[f"PC{k + 1}" for k in range(10)]] = rng.standard_normal((people, 10))
    table.assign(y=genetic + rng.normal(0, np.sqrt(1 - H2), people)).to_csv(folder / "people.csv", index=False)
    sites = gwas.assign(ref="A", alt="G", cm=gwas["pos"] / 1e6)
    write_bed(folder / "cohort", sites, table, (packed.take(order, axis=1) for packed, order, _ in blocks))

    cohort = {"people": "people.csv", "id_column": "id", "genotypes": "cohort.bed", "split_column": "split"}
    study = {
        "name": "whole_genome",
        "lessons": False,
        "cohorts": {"biobank": cohort | {"build": "GRCh37"}},
        "traits": {"y": {"kind": "quantitative", "column": "y", "gwas": [{"file": "gwas.tsv.gz", "build": "GRCh37"}]}},
        "parameters": {"ancestry": {"kinship_threshold": None}, "methods": {"names": METHODS}},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    return folder / "study.yml"


def time_stages(study: Path, output: Path) -> None:
    command = [sys.executable, harness.ROOT / "run_all.py", study, "--output", output, "--jobs", 2]
    harness.timed_command([*command, "--only", "phenotypes", "--only", "meta_analysis"])
    timing = harness.watched_command([*command, "--only", "methods"])
    stages = json.loads((output / "manifest.json").read_bytes())["stages"]
    [ld] = pd.read_csv(output / "tables" / "architecture_ld.csv").itertuples()
    fitted = (pd.read_csv(output / "tables" / "methods_fits.csv")["status"] == "fitted").sum()
    seconds = ", ".join(f"{name} {stages[name]['seconds']:.0f} s" for name in ("architecture", "methods"))
    work = (
        f"LD and {fitted} methods: {ld.variants:,} variants in {ld.blocks:,} blocks, {PEOPLE['tuning']:,} tuning people"
    )
    harness.report(work, timing, note=f"target at {FULL_SIZE:,}: 45 minutes and 8 GB; {seconds}")


def main(long: bool, variants: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        study = write_study(Path(scratch), variants or (FULL_SIZE if long else 20_000))
        time_stages(study, Path(scratch) / "run")


if __name__ == "__main__":
    harness.run(main, variants="how many; each takes about 12 kB in the temporary folder")
