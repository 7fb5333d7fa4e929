"""Simulates a study's files, and describes what was simulated."""

import numpy as np
import pandas as pd

from analysis.genetics.chunks import standardised
from analysis.genetics.qc import alt_frequencies
from analysis.simulate.biobank import write_biobank
from analysis.simulate.files import Biobank
from analysis.simulate.world import create_world
from analysis.study.run import Run

_ARTEFACTS = {
    "truth": "genetic_values",
    "true_ancestry": "ancestry",
    "true_tracts": "tracts",
    "true_effects": "effects",
    "true_architecture": "architecture",
    "true_heritability": "heritability",
}
_MOST_PEOPLE, _MOST_VARIANTS, _DRAWN_VARIANTS = 1000, 750, 90
_COMMON = 0.05
_DISTANCES_KB = np.array([0, 5, 10, 20, 40, 70, 100, 150, 200, 300])


def simulate_files(run: Run) -> None:
    """Write the files that the study reads, and keep the truth as artefacts."""
    assert run.study.simulate
    folder = run.folder("simulation")
    write_biobank(create_world(run.study.simulate, run.seed, run.tasks), folder, run.tasks)
    for artefact, name in _ARTEFACTS.items():
        run.save(artefact, pd.read_parquet(Biobank(folder).truth(name)))


def ld_by_true_ancestry(run: Run, people: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """On the development cohort's first variants: mean r2 by distance, and r2 matrices of its two largest groups."""
    cohort = run.study.development
    genotypes = run.genotypes(cohort)
    pos = genotypes.variants.query("chrom == '1'")["pos"].to_numpy()[:_MOST_VARIANTS]
    first, kb = np.arange(len(pos)), (pos - pos[:, None]) / 1000
    labelled = people[["cohort", "id", "row"]].merge(run.load("true_ancestry", cohort=cohort))
    decay = []
    squared: dict[str, np.ndarray] = {}
    for ancestry in labelled["ancestry"].value_counts().index:
        rows = labelled.loc[labelled["ancestry"] == ancestry, "row"].to_numpy()[:_MOST_PEOPLE]
        values = standardised(genotypes, first, rows)
        r2 = (values @ values.T / len(rows)) ** 2
        common = np.abs(alt_frequencies(genotypes, first, rows) - 0.5) < 0.5 - _COMMON
        near = (kb > 0) & (kb < _DISTANCES_KB[-1]) & common & common[:, None]
        pairs = pd.DataFrame({"kb": kb[near], "r2": r2[near] - 1 / len(rows)})  # less what sampling alone gives
        decay.append(pairs.groupby(np.digitize(pairs["kb"], _DISTANCES_KB)).mean().assign(group=ancestry))
        if len(squared) < 2:
            squared[ancestry] = r2[:_DRAWN_VARIANTS, :_DRAWN_VARIANTS]
    return pd.concat(decay), squared
