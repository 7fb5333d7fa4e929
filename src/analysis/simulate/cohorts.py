"""Draws each group of people and writes its files, one region of the genome at a time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.vcf import write_phased_vcf
from analysis.runtime.files import atomic
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import Tasks
from analysis.simulate.effects import genetic_values
from analysis.simulate.files import REFERENCE, Biobank
from analysis.simulate.founders import Region, by_region
from analysis.simulate.haplotypes import (
    AFRICAN_EUROPEAN,
    RELATIONS,
    Descent,
    ancestry_labels,
    draw_descent,
    drop_alleles,
    lose_calls,
    region_haplotypes,
)
from analysis.simulate.outcomes import as_recorded, draw_lives, draw_outcomes, draw_sites_and_batches
from analysis.simulate.records import diagnoses, gene_haplotypes, gene_variants
from analysis.simulate.settings import ANCESTRIES, GROUPS, Panel, SimulatedCohort
from analysis.simulate.world import World


@dataclass(frozen=True)
class Group:
    name: str
    descent: Descent

    @property
    def ids(self) -> list[str]:
        return [f"{self.name}_{number:06d}" for number in range(1, len(self.descent.ancestry) + 1)]

    @property
    def labels(self) -> np.ndarray:
        return np.array(GROUPS)[self.descent.ancestry]


def write_table(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as partial_file:
        table.to_csv(partial_file, sep="\t" if path.suffix == ".tsv" else ",", index=False, lineterminator="\n")


def write_reference(world: World, panel: Panel, files: Biobank) -> None:
    ancestry = np.repeat(np.arange(len(ANCESTRIES)), panel.people)
    rng = stream(world.seed, "descent", REFERENCE)
    group = Group(REFERENCE, draw_descent(world.regions, world.simulation.genome, ancestry, rng, admixed=panel.admixed))
    people = pd.DataFrame({"id": group.ids, "ancestry": group.labels})
    write_table(files.people(REFERENCE), people)
    calls = (alleles.sum(axis=1, dtype=np.int8) for alleles in _haplotypes(world, group))
    write_bed(files.genotypes(REFERENCE).with_suffix(""), world.genotyped, people[["id"]], calls)
    if panel.phased:
        write_phased_vcf(files.haplotypes(REFERENCE), world.genotyped, group.ids, _haplotypes(world, group))


def write_cohort(world: World, name: str, files: Biobank, tasks: Tasks) -> tuple[Group, pd.DataFrame]:
    """Write a cohort, and return its people and their genetic values, which are centred within ancestry."""
    simulation, cohort = world.simulation, world.simulation.cohorts[name]
    rng = stream(world.seed, "descent", name)
    ancestry = ancestry_labels(cohort.people, cohort.ancestries, rng)
    group = Group(name, draw_descent(world.regions, simulation.genome, ancestry, rng, relatives=cohort.relatives))
    people = draw_lives(cohort, stream(world.seed, "lives", name))
    people = people.join(draw_sites_and_batches(cohort, stream(world.seed, "sites", name)))
    people.insert(0, "id", group.ids)

    sums = _write_genotypes(world, group, people, files, tasks)
    genetic = pd.DataFrame(sums[:, : len(world.effects)], columns=list(world.effects))
    genetic -= genetic.groupby(ancestry).transform("mean")
    shares, mixed = np.eye(len(GROUPS), len(ANCESTRIES))[ancestry], ancestry == AFRICAN_EUROPEAN
    if mixed.any():  # their sources have equal means, so their own mean must not follow their proportions
        shares[mixed] = group.descent.proportions[mixed]
        genetic[mixed] -= shares[mixed] @ np.linalg.lstsq(shares[mixed], genetic[mixed])[0]
    _write_score_tables(world, group, sums[:, len(world.effects) :], files)
    carriers = _write_rare_variants(world, group, files)
    people = people.join(draw_outcomes(simulation, name, people, shares, genetic, carriers, world.seed))
    _write_people(world, group, as_recorded(simulation, name, people, world.seed), files)
    return group, genetic


def _haplotypes(world: World, group: Group) -> Iterator[np.ndarray]:
    for region in world.regions:
        rng = stream(world.seed, "haplotypes", group.name, region.index)
        yield region_haplotypes(region, group.descent, rng)[region.genotyped]


def _region_calls(
    seed: int, group: Group, cohort: SimulatedCohort, last_batch: np.ndarray, piece: tuple[Region, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    region, effects = piece
    rng = stream(seed, "haplotypes", group.name, region.index)
    calls = region_haplotypes(region, group.descent, rng).sum(axis=1, dtype=np.int8)
    observed = calls[region.genotyped]
    drop_alleles(observed, last_batch, cohort.faulty_variants, stream(seed, "faults", group.name, region.index))
    lose_calls(observed, cohort.missing_calls, rng)
    return observed, genetic_values(calls, effects, group.descent.ancestry)


def _tabled_traits(world: World) -> dict[str, list[str]]:
    """Return the traits whose published scores come as tables, with the names of those scores."""
    return {
        name: [entry.score for entry in trait.published.catalogue]
        for name, trait in world.simulation.traits.items()
        if trait.published and trait.published.format == "table"
    }


def _write_genotypes(world: World, group: Group, people: pd.DataFrame, files: Biobank, tasks: Tasks) -> np.ndarray:
    """Write any genotypes, and return each person's genetic values and then the scores that go in tables."""
    cohort = world.simulation.cohorts[group.name]
    tabled = [np.repeat(world.published[name][:, None], len(GROUPS), axis=1) for name in _tabled_traits(world)]
    effects = by_region(world.regions, np.dstack([*world.effects.values(), *tabled]).astype(np.float32))
    pieces = zip(world.regions, effects, strict=True)
    sums = np.zeros((cohort.people, effects[0].shape[2]))

    def chunks() -> Iterator[np.ndarray]:
        last_batch = np.flatnonzero(people.get("batch", 1) == cohort.batches)
        draw = partial(_region_calls, world.seed, group, cohort, last_batch)
        for calls, values in tasks.local().stream(draw, pieces, f"Genotypes of {group.name}"):
            sums[:] += values
            yield calls

    if not world.simulation.genotyped:
        deque(chunks(), maxlen=0)
        return sums
    samples = people[["id"]].assign(sex=(people["sex"] == "male").astype(float))
    write_bed(files.genotypes(group.name).with_suffix(""), world.genotyped, samples, chunks())
    if cohort.phased:
        write_phased_vcf(files.haplotypes(group.name), world.genotyped, group.ids, _haplotypes(world, group))
    return sums


def _write_score_tables(world: World, group: Group, sums: np.ndarray, files: Biobank) -> None:
    for trait, scores in _tabled_traits(world).items():
        table = pd.DataFrame(sums[:, : len(scores)].round(6), pd.Index(group.ids, name="id"), scores)
        write_table(files.scores(trait, group.name), table.reset_index())
        sums = sums[:, len(scores) :]


def _write_rare_variants(world: World, group: Group, files: Biobank) -> dict[str, np.ndarray]:
    """Write the rare genotypes, and return who carries a pathogenic variant, by trait."""
    variants, haplotypes, carriers = [], [], {}
    for gene, (name, rare) in enumerate(world.simulation.genes.items()):
        variants.append(gene_variants(rare, gene))
        haplotypes.append(gene_haplotypes(rare, group.descent, stream(world.seed, "rare", group.name, name)))
        carriers[name] = haplotypes[-1][: rare.variants].sum(axis=(0, 1)) > 0
    if variants:
        write_phased_vcf(files.rare_genotypes(group.name), pd.concat(variants), group.ids, haplotypes)
    return carriers


def _write_people(world: World, group: Group, people: pd.DataFrame, files: Biobank) -> None:
    simulation = world.simulation
    coded = [name for name, trait in simulation.traits.items() if trait.icd10]
    if coded:
        rng = stream(world.seed, "records", group.name)
        write_table(files.diagnoses(group.name), diagnoses(people, simulation.traits, rng))
    table = people.drop(columns=[*coded, *(f"{name}_onset" for name in coded)]).round(6)
    if simulation.gives_labels(group.name):
        table["ancestry"] = group.labels
    write_table(files.people(group.name), table)
    first, second = np.array(group.ids)[group.descent.pairs]
    kinship = [RELATIONS[relation] for relation in group.descent.relation]
    write_table(files.kinship(group.name), pd.DataFrame({"ID1": first, "ID2": second, "Kinship": kinship}))
