"""Writes a simulated world as the files that a user would bring, with the truth beside them."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from analysis.formats.sumstats import write_gwas_ssf
from analysis.formats.weights import write_weights
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.tasks import SERIAL, Jobs, Tasks, as_tasks
from analysis.simulate import truth
from analysis.simulate.cohorts import write_cohort, write_reference, write_table
from analysis.simulate.files import BUILD, Biobank
from analysis.simulate.large_sample import LargeSample
from analysis.simulate.published import consortium_gwas
from analysis.simulate.records import gene_variants
from analysis.simulate.settings import Genome, Panel, Published, Simulation
from analysis.simulate.world import World, create_world

_GENOME = {"variants": 800, "chromosomes": 2, "region_variants": 50, "spacing_kb": 4, "founders": 50}
_COHORTS = {"cohort": {"people": 2000, "ancestries": {"EUR": 7, "AFR": 3}, "ancestry_column": True}}
_TRAITS = {
    "height": {"kind": "quantitative", "mean": 170, "sd": 7, "heritability": 0.5, "published": {"scores": 3}},
    "chd": {"kind": "binary", "prevalence": 0.2, "published": {"scores": 3}},
}


def simulate(
    folder: Path | str | None = None,
    *,
    cohorts: Mapping[str, Any] = _COHORTS,
    traits: Mapping[str, Any] = _TRAITS,
    genome: Mapping[str, Any] | Genome = _GENOME,
    reference: Mapping[str, Any] | Panel | None = Panel(people=60),  # noqa: B008
    genotyped: bool = True,
    gwas_n: int | None = 20_000,
    seed: int = 1,
    jobs: Jobs = None,
) -> Biobank:
    """Write a small teaching biobank in real formats, and return where its files and its truth are.

    `cohorts`, `traits`, `genome`, `reference` and `genotyped` are the keys of a study file's `simulate:` section, which
    docs/simulation.md describes. The defaults give 2,000 EUR and AFR people at 800 variants, a reference panel of five
    ancestries, and the traits height and chd, each with three published scores. Each trait also gets the summary
    statistics of a GWAS of `gwas_n` other EUR people, in SD of the trait or of its liability.

    Without a `folder`, the files last as long as this process. The same seed gives the same files, whatever `jobs` is.

    >>> import pandas as pd
    >>> biobank = simulate(cohorts={"clinic": {"people": 100}}, genome={"variants": 40, "founders": 20})
    >>> biobank.genotypes().name, biobank.gwas("chd").name, biobank.weights("chd").name
    ('genotypes.bed', 'gwas.tsv.gz', 'published_01.txt.gz')
    >>> len(pd.read_csv(biobank.people()))
    100
    >>> pd.read_parquet(biobank.truth("architecture"))["h2"].tolist()
    [0.5, 0.4]
    """
    keys = {"cohorts": cohorts, "traits": traits, "genome": genome, "reference": reference, "genotyped": genotyped}
    simulation = Simulation.model_validate(keys)
    if gwas_n is not None and gwas_n < 1:
        raise InputError(f"gwas_n is {gwas_n}; give a number of people, or None for no GWAS.")
    if folder is None:
        folder = tempfile.mkdtemp(prefix="prsbook-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    tasks = as_tasks(jobs)
    world = create_world(simulation, seed, tasks)
    biobank = write_biobank(world, Path(folder), tasks)
    if gwas_n:
        for trait in simulation.traits:
            _write_gwas(world, trait, gwas_n, biobank, tasks)
    return biobank


def write_biobank(world: World, folder: Path, tasks: Tasks = SERIAL) -> Biobank:
    """Write the files that `Simulation.study_entries(folder)` describes."""
    simulation, files = world.simulation, Biobank(folder, world.simulation.development)
    if simulation.genotyped:
        write_table(files.genetic_map, world.genotyped[["chrom", "pos", "cm"]])
        write_table(files.annotations, world.genotyped[["chrom", "pos", "rsid"]].join(world.annotations))
    for gene, (name, rare) in enumerate(simulation.genes.items()):
        pathogenic = gene_variants(rare, gene).query("pathogenic")
        write_table(files.pathogenic_variants(name), pathogenic[["chrom", "pos", "ref", "alt"]])
    for name, trait in simulation.traits.items():
        if trait.published:
            _write_published(world, name, trait.published, files)
    if simulation.genotyped and simulation.reference:
        write_reference(world, simulation.reference, files)

    cohorts = [write_cohort(world, name, files, tasks) for name in simulation.cohorts]
    known = {
        "genetic_values": pd.concat(truth.true_values(group, genetic) for group, genetic in cohorts),
        "ancestry": pd.concat(truth.true_ancestry(group) for group, _ in cohorts),
        "tracts": pd.concat(truth.true_tracts(world, group) for group, _ in cohorts),
        "effects": truth.true_effects(world),
        "heritability": truth.true_heritability(world, tasks),
        "architecture": truth.true_architecture(world),
    }
    for name, table in known.items():
        with atomic(files.truth(name)) as partial:
            table.to_parquet(partial, index=False)
    return files


def _write_gwas(world: World, trait: str, people: int, files: Biobank, tasks: Tasks) -> None:
    sampler = LargeSample(world.simulation.genome, world.seed)
    gwas = consortium_gwas(trait, world.effects[trait], world.regions, sampler, people, tasks)
    variants = world.variants[["chrom", "pos", "rsid", "alt", "ref"]]
    gwas = variants.rename(columns={"alt": "effect_allele", "ref": "other_allele"}).join(gwas).dropna()
    neg_log10_p = -(np.log(2) + log_ndtr(-np.abs(gwas["beta"] / gwas["se"]))) / np.log(10)
    write_gwas_ssf(files.gwas(trait), gwas.assign(neg_log10_p=neg_log10_p, n=people))


def _write_published(world: World, trait: str, published: Published, files: Biobank) -> None:
    if published.format == "table":
        write_table(files.score_metadata(trait), pd.DataFrame(published.catalogue))
        return
    variants = world.variants.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
    for entry, weights in zip(published.catalogue, world.published[trait].T, strict=True):
        header = {"pgs_name": entry.score, "trait_reported": trait, "genome_build": BUILD}
        write_weights(files.weights(trait, entry.score), variants.assign(weight=weights)[weights != 0], header)
