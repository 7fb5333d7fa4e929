"""Annotations, causal variants and their effects in each ancestry."""

import numpy as np
import pandas as pd

from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.founders import Region
from analysis.simulate.large_sample import STANDARD, LargeSample
from analysis.simulate.settings import ANCESTRIES, LargeVariant, SimulatedTrait, Simulation

# Each annotation's share of variants, and how many times likelier its variants are to be causal.
ANNOTATIONS = {"coding": (0.02, 10), "conserved": (0.06, 5), "enhancer": (0.15, 3), "repeat": (0.3, 1)}


def draw_annotations(variants: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({name: rng.random(variants) < share for name, (share, _) in ANNOTATIONS.items()}, dtype=int)


def draw_effects(
    trait: SimulatedTrait, frequency: np.ndarray, annotations: pd.DataFrame, rng: np.random.Generator
) -> np.ndarray:
    """Draw unscaled effects per ALT allele (variants x ancestry). All ancestries share the causal variants."""
    odds = np.prod([fold ** annotations[name].to_numpy() for name, (_, fold) in ANNOTATIONS.items()], axis=0)
    count = max(round(trait.polygenicity * len(frequency)), 1)
    causal = rng.choice(len(frequency), count, replace=False, p=odds / odds.sum())
    common, own = rng.normal(size=(count, 1)), rng.normal(size=(count, len(ANCESTRIES)))
    size = (2 * frequency[causal] * (1 - frequency[causal])) ** (trait.S / 2)
    effects = np.zeros((len(frequency), len(ANCESTRIES)))
    effects[causal] = np.sqrt(trait.cross_ancestry_rg) * common + np.sqrt(1 - trait.cross_ancestry_rg) * own
    effects[causal] *= size[:, None]
    return effects


def large_effect(large: LargeVariant, frequencies: np.ndarray, genotyped: np.ndarray) -> tuple[int, float]:
    """Return the genotyped variant whose heterozygosity in one ancestry most exceeds the others', and its effect."""
    heterozygosity = 2 * frequencies * (1 - frequencies)
    ancestry = ANCESTRIES.index(large.ancestry)
    excess = heterozygosity[ancestry] - np.delete(heterozygosity, ancestry, axis=0).max(axis=0)
    variant = int(np.where(genotyped & (heterozygosity[ancestry] > 0), excess, -np.inf).argmax())
    return variant, float(np.sqrt(large.variance / heterozygosity[ancestry, variant]))


def trait_effects(
    simulation: Simulation, regions: list[Region], annotations: pd.DataFrame, seed: int, tasks: Tasks = SERIAL
) -> dict[str, np.ndarray]:
    """Draw each trait's effects (variants x group) in its SD, including those through its risk factors.

    Admixed people's effects are the mean of their two sources', by those sources' mean shares.
    """
    frequencies = np.hstack([region.frequencies for region in regions])
    genotyped = np.concatenate([region.genotyped for region in regions])
    drawn = {
        name: draw_effects(trait, frequencies.mean(axis=0), annotations, stream(seed, "effects", name))
        for name, trait in simulation.traits.items()
    }
    standard = np.column_stack([values[:, STANDARD] for values in drawn.values()])
    variances, _ = LargeSample(simulation.genome, seed).genetic_variances(regions, standard, STANDARD, tasks)
    effects: dict[str, np.ndarray] = {}
    for (name, trait), variance in zip(simulation.traits.items(), variances, strict=True):
        if trait.threshold_of:
            effects[name] = effects[trait.threshold_of]
            continue
        effects[name] = drawn[name] * (np.sqrt(simulation.own_variances(name)[0] / variance) if variance > 0 else 0)
        for factor, weight in trait.risk_factors.items():
            effects[name] += weight * effects.get(factor, 0)
        if trait.large_variant:
            variant, effect = large_effect(trait.large_variant, frequencies, genotyped)
            effects[name][variant] += effect
    mixture = np.array(simulation.genome.sources("admixed"))
    return {name: np.column_stack([values, values @ mixture]) for name, values in effects.items()}


def genetic_values(calls: np.ndarray, effects: np.ndarray, ancestry: np.ndarray) -> np.ndarray:
    """Sum calls (variants x people) with effects (variants, ancestry, traits), each person with their ancestry's."""
    causal = np.flatnonzero(effects.any(axis=(1, 2)))
    values = np.zeros((calls.shape[1], effects.shape[2]))
    for index in np.unique(ancestry):
        members = np.flatnonzero(ancestry == index)
        values[members] = calls[causal].take(members, axis=1).T.astype(np.float32) @ effects[causal, index]
    return values
