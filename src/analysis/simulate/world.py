"""All that the cohorts have in common: founders, variants, effects and published weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.effects import draw_annotations, trait_effects
from analysis.simulate.founders import Region, founder_regions, variant_table
from analysis.simulate.large_sample import LargeSample
from analysis.simulate.published import published_weights
from analysis.simulate.settings import Simulation


@dataclass(frozen=True)
class World:
    """`effects` (variants x ancestry) and `published` (variants x scores) are by trait, and follow `variants`."""

    simulation: Simulation
    seed: int
    regions: list[Region]
    variants: pd.DataFrame
    annotations: pd.DataFrame
    effects: dict[str, np.ndarray]
    published: dict[str, np.ndarray]

    @property
    def genotyped(self) -> pd.DataFrame:
        return self.variants.loc[self.variants["genotyped"], ["chrom", "pos", "rsid", "ref", "alt", "cm"]]


def create_world(simulation: Simulation, seed: int, tasks: Tasks = SERIAL) -> World:
    regions = founder_regions(simulation.genome, seed, tasks)
    variants = variant_table(regions, simulation.genome.palindromic, stream(seed, "alleles"))
    annotations = draw_annotations(len(variants), stream(seed, "annotations"))
    effects = trait_effects(simulation, regions, annotations, seed, tasks)
    catalogues = {name: trait.published for name, trait in simulation.traits.items() if trait.published}
    published = published_weights(catalogues, effects, regions, LargeSample(simulation.genome, seed), tasks)
    return World(simulation, seed, regions, variants, annotations, effects, published)
