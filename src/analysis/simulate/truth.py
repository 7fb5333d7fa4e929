"""What only a simulation can know, as tables."""

import numpy as np
import pandas as pd

from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.cohorts import Group
from analysis.simulate.haplotypes import AFRICAN_EUROPEAN, AMR
from analysis.simulate.large_sample import STANDARD, LargeSample
from analysis.simulate.settings import ANCESTRIES, GROUPS
from analysis.simulate.world import World


def true_values(group: Group, genetic: pd.DataFrame) -> pd.DataFrame:
    """Return cohort, id, trait and genetic_value."""
    wide = genetic.assign(cohort=group.name, id=group.ids)
    return wide.melt(["cohort", "id"], var_name="trait", value_name="genetic_value")


def true_ancestry(group: Group) -> pd.DataFrame:
    """Return cohort, id, ancestry, and as prop_LABEL the share of the person's genome from each source."""
    shares = pd.DataFrame(group.descent.proportions, columns=[f"prop_{label}" for label in ANCESTRIES])
    return pd.DataFrame({"cohort": group.name, "id": group.ids, "ancestry": group.labels}).join(shares)


def true_tracts(world: World, group: Group) -> pd.DataFrame:
    """Return the tracts of admixed people's haplotypes, each from its first variant to its last."""
    members = np.flatnonzero(np.isin(group.descent.ancestry, (AMR, AFRICAN_EUROPEAN)))
    source = group.descent.source[:, :, members].T
    chrom = np.array([region.chrom for region in world.regions])
    begins = np.ones(source.shape, bool)
    begins[:, :, 1:] = (source[:, :, 1:] != source[:, :, :-1]) | (chrom[1:] != chrom[:-1])
    person, haplotype, first = np.nonzero(begins)
    last = np.nonzero(np.roll(begins, -1, axis=2))[2]
    return pd.DataFrame(
        {
            "cohort": group.name,
            "id": np.array(group.ids)[members[person]],
            "haplotype": haplotype,
            "chrom": chrom[first],
            "start": np.array([region.pos[0] for region in world.regions])[first],
            "end": np.array([region.pos[-1] for region in world.regions])[last],
            "ancestry": np.array(ANCESTRIES)[source[person, haplotype, first]],
        }
    )


def true_effects(world: World) -> pd.DataFrame:
    """Return the causal variants of each trait, with effect_LABEL per ALT allele in SD of the trait."""
    tables = []
    for trait, effects in world.effects.items():
        columns = {f"effect_{label}": effects[:, index] for index, label in enumerate(GROUPS)}
        tables.append(world.variants.assign(trait=trait, **columns)[effects.any(axis=1)])
    return pd.concat(tables)


def true_heritability(world: World, tasks: Tasks = SERIAL) -> pd.DataFrame:
    """Return h2 by trait, cohort and ancestry, and as h2_snp the part that the genotyped variants capture.

    Both are shares of the variance that is left given age and sex, on the liability scale for a disease, and of the
    measurement for a thresholded trait.
    """
    simulation = world.simulation
    sampler = LargeSample(simulation.genome, world.seed)
    environment = np.array([1 - simulation.underlying(name).heritability for name in world.effects])
    tables = []
    for index, ancestry in enumerate(GROUPS):
        cohorts = {name: cohort for name, cohort in simulation.cohorts.items() if ancestry in cohort.ancestries}
        if not cohorts:
            continue
        effects = np.column_stack([values[:, index] for values in world.effects.values()])
        genetic, captured = sampler.genetic_variances(world.regions, effects, index, tasks)
        for name, cohort in cohorts.items():
            total = genetic + environment + cohort.extra_noise
            keys = {"trait": list(world.effects), "cohort": name, "ancestry": ancestry}
            tables.append(pd.DataFrame(keys | {"h2": genetic / total, "h2_snp": captured / total}))
    return pd.concat(tables)


def true_architecture(world: World) -> pd.DataFrame:
    """Return each trait's settings and its number of causal variants, including those of its risk factors.

    `half_h2_variants` is the fewest of them that carry half of the sum of 2p(1 - p) x effect squared, in EUR.
    """
    frequency = np.concatenate([region.frequencies[STANDARD] for region in world.regions])
    rows = []
    for name, effects in world.effects.items():
        variances = np.sort(frequency * (1 - frequency) * effects[:, STANDARD] ** 2)[::-1]
        trait, causal = world.simulation.underlying(name), effects.any(axis=1)
        rows.append(
            {
                "trait": name,
                "h2": trait.heritability,
                "polygenicity": causal.mean(),
                "S": trait.S,
                "cross_ancestry_rg": trait.cross_ancestry_rg,
                "causal_variants": causal.sum(),
                "causal_genotyped": (causal & world.variants["genotyped"]).sum(),
                "half_h2_variants": (variances.cumsum() - variances < variances.sum() / 2).sum(),
                "large_variant_in": trait.large_variant.ancestry if trait.large_variant else "",
            }
        )
    return pd.DataFrame(rows)
