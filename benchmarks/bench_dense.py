"""SBayesRC at sequence density, from files to weights: its time, memory, disk and accuracy.

The genome repeats one coalescent region of 5 Mb, with other effects and another order of people each time. The LD
panel, the people behind the GWAS's correlations and the test people are apart. Given the folder of reference data, the
low-rank fit is also compared with that at full precision, and with the program (PRSBOOK_SBAYESRC), on real regions.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import harness
import msprime
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import prsbook as prs
from analysis.formats.genotypes.bed import write_bed
from analysis.formats.regions import read_annotations
from analysis.genetics.ld.store import LdStore, unit_rows
from analysis.methods.ld_check import check_against_ld
from analysis.runtime.memory import GB, PeakMemory

sys.path.append(str(harness.ROOT / "tests"))
from support import bayesian_peers

LENGTH, REGIONS_PER_CHROMOSOME = 5_000_000, 30
GWAS_PEOPLE, TEST_PEOPLE = 6000, 2000
ANNOTATIONS, ENRICHMENT = 96, 10  # the first annotation's variants are causal so many times as often
H2, CAUSAL, N_PER_VARIANT = 0.4, 0.002, 300_000 / 7e6  # each region has the signal of a GWAS of 300,000


def coalescent_region(people: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and calls of the variants above 1%, of which a population of 10,000 has about 2,500 in a Mb."""
    trees = msprime.sim_ancestry(
        people, sequence_length=LENGTH, recombination_rate=1e-8, population_size=10_000, random_seed=1
    )
    trees = msprime.sim_mutations(trees, 1.4e-8, model=msprime.BinaryMutationModel(), random_seed=1)
    common = [
        (int(each.site.position) + 1, (each.genotypes[::2] + each.genotypes[1::2]).astype(np.int8))
        for each in trees.variants(copy=False)
        if 0.01 < np.count_nonzero(each.genotypes) / (2 * people) < 0.99
    ]
    return np.array([pos for pos, _ in common]), np.array([calls for _, calls in common])


def write_inputs(folder: Path, variants: int, people: int) -> None:
    rng, (pos, calls) = np.random.default_rng(1), coalescent_region(people + GWAS_PEOPLE + TEST_PEOPLE)
    panel, gwas, test = np.split(calls, [people, people + GWAS_PEOPLE], axis=1)
    count = max(1, round(variants / len(pos)))
    chrom, start = np.arange(count) // REGIONS_PER_CHROMOSOME + 1, np.arange(count) % REGIONS_PER_CHROMOSOME * LENGTH
    pd.DataFrame({"chrom": chrom, "start": start, "end": start + LENGTH}).to_csv(folder / "regions.bed", index=False)
    sites = pd.DataFrame({"chrom": chrom.astype(str).repeat(len(pos)), "pos": (start[:, None] + pos).ravel()})
    sites = sites.assign(rsid="rs" + (sites.index + 1).astype(str), ref="A", alt="G", cm=0.0)
    shuffled = (panel.take(rng.permutation(people), axis=1) for _ in range(count))
    write_bed(folder / "panel", sites, pd.DataFrame({"id": np.arange(people).astype(str)}), shuffled)

    chances, names = [], ["SNP", *(f"mark{number}" for number in range(ANNOTATIONS))]
    schema = pa.schema(zip(names, [pa.string(), *[pa.int8()] * ANNOTATIONS], strict=True))
    with csv.CSVWriter(folder / "annotations.csv", schema) as file:
        for rsids in np.split(sites["rsid"].to_numpy(), count):
            marks = (rng.random((ANNOTATIONS, len(pos))) < 0.1).astype(np.int8)
            file.write_table(pa.table([rsids, *marks], schema=schema))
            chances.append(1 + (ENRICHMENT - 1) * marks[0])

    n, sd = round(N_PER_VARIANT * len(sites)), gwas.std(axis=1, dtype=np.float32)
    scaled = (gwas - gwas.mean(axis=1, keepdims=True, dtype=np.float32)) / sd[:, None]
    causal = rng.random((count, len(pos))) < CAUSAL * np.array(chances) / np.mean(chances)
    effects = (rng.normal(0, np.sqrt(H2 / causal.sum()), causal.shape) * causal).astype(np.float32)
    noise = rng.standard_normal((count, GWAS_PEOPLE), np.float32) * np.float32(np.sqrt(GWAS_PEOPLE / n))
    marginal = (effects @ scaled + noise) @ scaled.T / GWAS_PEOPLE
    table = sites[["chrom", "pos", "rsid"]].assign(effect_allele="G", other_allele="A", n=n)
    table = table.assign(beta=(marginal / sd).ravel(), se=(np.sqrt((1 - marginal**2) / n) / sd).ravel())
    table = table.assign(eaf=np.tile(gwas.mean(axis=1) / 2, count))
    csv.write_csv(pa.table(table[rng.random(len(table)) < 0.95]), folder / "gwas.csv")
    np.savez(folder / "truth.npz", effects=effects / sd, calls=test)


def expected_r2(weights: Any, effects: Any, calls: Sequence[np.ndarray], h2: float) -> float:
    """The R² of a trait with this h², where the rows of `weights` and `effects` are for independent regions."""
    pairs = [np.array([own, true], np.float32) @ each for own, true, each in zip(weights, effects, calls, strict=True)]
    covariance = sum(np.cov(each) for each in pairs)
    return float(h2 * covariance[0, 1] ** 2 / covariance[0, 0] / covariance[1, 1])


def watched(work: Callable[[], Any]) -> harness.Timing:
    with PeakMemory(os.getpid()) as peak:
        timing = harness.timed(work)
    return replace(timing, peak_gb=peak.bytes / GB)


def at_scale(folder: Path, jobs: int, iterations: int) -> None:
    genotypes = prs.open_genotypes(folder / "panel.bed")
    made = watched(lambda: prs.ld(genotypes, regions=folder / "regions.bed", folder=folder / "ld", jobs=jobs))
    ld, disk = made.result, sum(file.stat().st_size for file in (folder / "ld").iterdir()) / GB
    shape = f"{len(ld.blocks)} blocks of {np.diff(ld.bounds).mean():,.0f}, with {ld.ranks.mean():,.0f} components"
    harness.report(f"LD of {ld.bounds[-1]:,} variants, {ld.n_people:,} people", made, note=f"{shape}; {disk:.2f} GB")

    read = watched(lambda: (prs.read_sumstats(folder / "gwas.csv"), read_annotations(folder / "annotations.csv")))
    gwas, annotations = read.result
    harness.report("Reading the GWAS and the annotations", read)
    prs.fit("sbayesrc", gwas[: ld.bounds[1]], ld=ld, iterations=60, cutoffs=[0.9], jobs=jobs)
    fitted = watched(
        lambda: prs.fit("sbayesrc", gwas, ld=ld, annotations=annotations, iterations=iterations, jobs=jobs)
    )
    with np.load(folder / "truth.npz") as truth:
        effects, calls = truth["effects"], truth["calls"].astype(np.float32)
    weights = np.zeros_like(effects)
    weights.flat[fitted.result.variants] = fitted.result.weights["weight"]
    r2, learnt = expected_r2(weights, effects, [calls] * len(effects), H2), fitted.result.parameters
    note = f"test R² {r2:.3f}; h² {learnt['h2']:.3f} of {H2}; cut-off {learnt['cutoff']}"
    harness.report(f"SBayesRC, {ANNOTATIONS} annotations, {iterations:,} iterations", fitted, note=note)


def real_regions(reference: Path, folder: Path, n: int = 10_000, h2: float = 0.3) -> None:
    """The 489 people are the population, so the LD is exact. Each of the 22 regions is one block."""
    genotypes = prs.open_genotypes(reference / "data/genotypes/1kg_eur_22regions/1000G.subset.{chrom}.bed")
    regions = pd.DataFrame({"chrom": np.arange(1, 23).astype(str), "start": 0, "end": 10**9})
    low_rank, people = prs.ld(genotypes, regions=regions, same_strand=True, jobs=1), np.arange(genotypes.n_people)
    sites, rng = low_rank.variants, np.random.default_rng(1)
    rows = [unit_rows(genotypes, each.to_numpy(), people) for _, each in sites.groupby("block")["variant"]]
    effects = [rng.standard_normal(len(each)) * (rng.random(len(each)) < CAUSAL) for each in rows]
    values = np.array([own @ each for own, each in zip(effects, rows, strict=True)])
    values = values * np.sqrt(h2 / np.sum(values**2)) + rng.standard_normal(values.shape) / np.sqrt(n)
    marginal = np.concatenate([each @ own for own, each in zip(values, rows, strict=True)])
    sd = np.sqrt(2 * sites["alt_freq"] * (1 - sites["alt_freq"])).to_numpy()
    gwas = sites[["variant"]].assign(
        beta=marginal / sd, se=np.sqrt((1 - marginal**2) / n) / sd, n=n, eaf=sites["alt_freq"]
    )

    def accuracy(weights: pd.Series) -> str:
        scaled = np.split(weights.reindex(sites["variant"]).fillna(0).to_numpy() * sd, low_rank.bounds[1:-1])
        return f"R² {expected_r2(scaled, effects, rows, h2):.4f}"

    class FullPrecision(LdStore):
        """Its eigenvectors are not rounded, and SBayesRC holds its whole matrices and visits every variant."""

        low_rank = False

        def eigen(self, block: int) -> tuple[np.ndarray, np.ndarray]:
            return exact[block][1] ** 2, exact[block][0].T

    exact = [np.linalg.svd(each, full_matrices=False) for each in rows]
    peer_cpu, peer_note = None, ""
    if os.environ.get(bayesian_peers.VARIABLES["sbayesrc"]):
        command, read_weights = bayesian_peers.sbayesrc(folder, check_against_ld(gwas, low_rank).gwas)
        harness.timed_command(command)
        peer_cpu, peer_note = float((folder / "cpu").read_text()), f"; peer {accuracy(read_weights())}"
    for form, ld in {"low-rank": low_rank, "full precision": FullPrecision(low_rank.folder)}.items():
        timing = harness.timed(lambda ld=ld: prs.fit("sbayesrc", gwas, ld=ld, jobs=1))
        note = accuracy(timing.result.weights["weight"].set_axis(timing.result.variants)) + peer_note
        harness.report(f"SBayesRC, {len(sites):,} real variants, {form}", timing, "SBayesRC", peer_cpu, note)


def main(long: bool, variants: int | None, people: int | None, jobs: int | None, iterations: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1) as aside:  # so that simulating leaves no trace in the memory that is measured
            aside.submit(write_inputs, folder, variants or (1_000_000 if long else 50_000), people or 2000).result()
        at_scale(folder, jobs or 1, iterations or 3000)
        if long and (reference := harness.reference_folder()):
            real_regions(reference, folder / "real")


if __name__ == "__main__":
    harness.run(
        main,
        variants="how many to simulate",
        people="the size of the LD panel",
        jobs="threads",
        iterations="SBayesRC's sweeps",
    )
