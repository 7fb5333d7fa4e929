"""Time and memory of `joint` for three ancestries, from tables of statistics to weights, on two threads.

Each ancestry's genome is a few LD blocks used many times. They come in another order in each, so most of their edges
differ. The GWAS grow with the genome, up to 320,000, 115,000 and 55,000 people for HapMap3's 1.1 million variants.
"""

import multiprocessing
import os
import tempfile
from itertools import cycle, islice
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from bench_whole_genome import BLOCK_SIZES, FULL_SIZE
from scipy.signal import lfilter

import prsbook as prs
from analysis.genetics.ld.low_rank import from_rows
from analysis.genetics.ld.store import write_ld_store
from analysis.runtime.memory import GB, PeakMemory

PEOPLE = {"EUR": 320_000, "EAS": 115_000, "AFR": 55_000}
PERSISTENCE = {"EUR": 0.96, "EAS": 0.97, "AFR": 0.9}  # the correlation of neighbours at HapMap3's density
PANEL, H2, CAUSAL, CORRELATION = 1000, 0.3, 11_000, 0.8
DENSE_SIZES, DENSITY = [10_000, 14_000], 6.4  # as for 7 million variants


def panel_rows(size: int, persistence: float, rng: np.random.Generator) -> np.ndarray:
    """Return rows of length one, whose products are a reference panel's correlations."""
    rows = lfilter([1], [1, -persistence], rng.standard_normal((size, PANEL)), axis=0).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def write_inputs(folder: Path, variants: int, dense: bool) -> None:
    rng, sizes, density = np.random.default_rng(1), DENSE_SIZES if dense else BLOCK_SIZES, DENSITY if dense else 1
    copies = max(1, round(variants / sum(sizes)))
    row, share = np.arange(copies * sum(sizes)), copies * sum(sizes) / FULL_SIZE / density
    sites = pd.DataFrame({"chrom": (1 + row // sum(sizes) * 22 // copies).astype(str), "pos": 100 * (row + 1)})
    sites["rsid"] = "rs" + (sites.index + 1).astype("str")
    causal, common = rng.random(len(row)) < CAUSAL * share / len(row), rng.normal(size=len(row))
    for shift, (name, people) in enumerate(PEOPLE.items()):
        effects = CORRELATION**0.5 * common + (1 - CORRELATION) ** 0.5 * rng.normal(size=len(row))
        effects, n = (causal * effects * (H2 / causal.sum()) ** 0.5).astype(np.float32), people * share
        panels = [panel_rows(size, PERSISTENCE[name] ** (1 / density), rng) for size in np.roll(sizes, shift)]
        lengths = [len(each) for each in panels] * copies
        marginal = np.concatenate(
            [
                rows @ (own @ rows + rng.standard_normal(PANEL, np.float32) / np.float32(n**0.5))
                for rows, own in zip(cycle(panels), np.split(effects, np.cumsum(lengths)[:-1]))
            ]
        )
        blocks = islice(cycle(from_rows(rows) if dense else rows @ rows.T for rows in panels), len(lengths))
        held = sites.assign(variant=row, ref="A", alt="G", alt_freq=0.5, block=np.repeat(range(len(lengths)), lengths))
        write_ld_store(folder / name, held, blocks, PANEL, low_rank=dense)
        statistics = {"beta": marginal * 2**0.5, "se": (2 / n) ** 0.5, "n": n, "eaf": 0.5}
        gwas = sites.assign(effect_allele="G", other_allele="A", **statistics)
        gwas.sample(frac=0.98, random_state=shift).sort_index().to_parquet(folder / f"{name}.parquet")


def main(long: bool, variants: int | None, dense: int | None, jobs: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, variants = Path(scratch), variants or (FULL_SIZE if long else FULL_SIZE // 10)
        with multiprocessing.Pool(1) as pool:  # so that its memory is not counted
            pool.apply(write_inputs, (folder, variants, bool(dense)))
        gwas = {name: pd.read_parquet(folder / f"{name}.parquet") for name in PEOPLE}
        ld = {name: prs.ld(folder / name) for name in PEOPLE}
        prs.fit("joint", gwas["EUR"][:500], ld=ld["EUR"], h2=0.01, iterations=3)
        with PeakMemory(os.getpid()) as peak:
            timing = harness.timed(lambda: prs.fit("joint", gwas, ld=ld, jobs=jobs or 2))
    work = f"joint: 3 ancestries of {len(timing.result.weights):,} variants" + ", in low-rank blocks" * bool(dense)
    learnt = ", ".join(f"{name} {timing.result.parameters[name]:.2f}" for name in ("h2", "correlation"))
    note = f"target at {FULL_SIZE:,}: 10 minutes and 6 GB; {learnt} (true: {H2}, {CORRELATION})"
    harness.report(work, harness.Timing(timing.wall, timing.cpu, peak_gb=peak.bytes / GB), note=note)


if __name__ == "__main__":
    harness.run(
        main,
        variants="how many; each takes about 11 kB in the temporary folder",
        dense="1 for sequence density, in blocks of 10,000 and 14,000",
        jobs="threads",
    )
