"""The reference folder's peer benchmark as a problem for the PRS methods."""

from dataclasses import dataclass
from pathlib import Path

import harness
import numpy as np
import pandas as pd

from analysis.formats import read_sumstats
from analysis.formats.genotypes.source import Genotypes, open_genotypes
from analysis.formats.regions import read_bed
from analysis.genetics.harmonise import harmonise
from analysis.genetics.ld.store import LdStore, compute_ld
from analysis.genetics.scoring.sums import weighted_sums
from analysis.methods.base import Gwas, Problem
from analysis.methods.tuning import Tuning

H2 = 0.3


@dataclass(frozen=True)
class PeerProblem:
    problem: Problem
    genotypes: Genotypes
    people: pd.DataFrame  # IID, split and y, in the order of the genotypes
    frequencies: np.ndarray

    def test_r2(self, variants: np.ndarray, weights: np.ndarray) -> float:
        test, order = np.flatnonzero(self.people["split"] == "test"), np.argsort(variants)
        variants, weights = variants[order], weights[order, None]
        scores = weighted_sums(self.genotypes, variants, weights, self.frequencies[variants], test)[:, 0]
        return float(np.corrcoef(scores, self.people["y"].to_numpy()[test])[0, 1] ** 2)


def load(folder: Path, blocks: int | None = None) -> PeerProblem | None:
    """The first `blocks` of its 46 segments, with their LD stored in `folder`."""
    reference = harness.reference_folder()
    if reference is None:
        print("The peer benchmark was not found: set PRSBOOK_REFERENCE to the folder of reference data.")
        return None
    source = reference / "peer-benchmark"
    genotypes, people = open_genotypes(source / "cohort.pgen"), pd.read_csv(source / "people.csv")
    tuned_on = np.flatnonzero(people["split"] == "tuning")
    everywhere = np.arange(genotypes.n_variants)
    frequencies = genotypes.calls(everywhere, tuned_on).mean(axis=1) / 2
    variants = genotypes.variants.assign(variant=everywhere, alt_freq=frequencies, block=-1)
    for block, (chrom, start, end) in enumerate(read_bed(source / "blocks.bed")[["chrom", "start", "end"]].to_numpy()):
        variants.loc[(variants["chrom"] == chrom) & variants["pos"].between(start + 1, end), "block"] = block
    variants = variants[variants["block"].between(0, (blocks or len(variants)) - 1)]

    ld = LdStore(compute_ld(folder / "ld", genotypes, variants, tuned_on).folder, folder / "eigen")
    statistics = harmonise(read_sumstats(source / "gwas.tsv.gz"), genotypes.variants, same_strand=True).kept
    table = ld.variants[["variant", "chrom", "pos", "block", "alt_freq"]].rename_axis("row").reset_index()
    table = table.merge(statistics[["variant", "beta", "se", "neg_log10_p", "n", "eaf"]], on="variant")
    y = people["y"].to_numpy()[tuned_on]
    tuning = Tuning(genotypes, tuned_on, y, False, np.empty((len(y), 0)), frequencies)
    problem = Problem(Gwas(table, ld), H2 * len(table) / genotypes.n_variants, seed=1, tuning=tuning)
    return PeerProblem(problem, genotypes, people, frequencies)
