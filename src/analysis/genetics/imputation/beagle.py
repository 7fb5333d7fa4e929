"""Imputing a cohort against a phased panel with bcftools and Beagle, a chromosome at a time."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import nearest_calls
from analysis.formats.genotypes.pgen import write_pgen, write_psam, write_pvar
from analysis.formats.genotypes.source import Genotypes, open_genotypes
from analysis.formats.genotypes.vcf import write_unphased_vcf
from analysis.formats.imputation_programs import ImputationFolder, program_versions
from analysis.formats.regions import read_genetic_map
from analysis.genetics.imputation import matching
from analysis.genetics.locate import ABSENT, on_build
from analysis.genetics.pruning import spread_evenly
from analysis.genetics.qc import genotype_counts
from analysis.genetics.variant_filters import centimorgans
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.input_files import PLACEHOLDER
from analysis.runtime.progress import track
from analysis.runtime.seeds import stream
from analysis.runtime.settings import ChainFile
from analysis.runtime.tasks import Tasks

IMPUTED, TOO_POOR = "added by imputation", "imputed, but below min_imputed_r2"
_MAF_BINS = {"below 1%": 0.01, "1% to 5%": 0.05, "5% to 20%": 0.2, "above 20%": 0.5}
_RESULTS = (".pgen", ".pvar", ".checks", ".counts")  # the last is written last, and marks a finished chromosome


@dataclass(frozen=True)
class Imputed:
    """This says what became of the variants, how well the hidden ones came back, and what could not be done."""

    flow: pd.DataFrame  # cohort, step, variants
    accuracy: pd.DataFrame  # cohort, maf, variants, r2, estimated_r2
    notes: list[str]


@dataclass(frozen=True)
class _Chromosome:
    """This holds all that one chromosome's result depends on, so it is the key of the cache."""

    cohort: str
    chrom: str
    genotypes: Genotypes
    typed: pd.DataFrame  # on the panel's build
    panel: Path | None
    fasta: Path | None
    genetic_map: pd.DataFrame | None
    same_strand: bool
    min_r2: float
    check_share: float
    seed: int
    programs: list[str]
    threads: int = field(compare=False)


def impute(
    cohort: str,
    genotypes: Genotypes,
    destination: Path,
    *,
    panel: Path,
    builds: tuple[str | None, str],
    chains: Sequence[ChainFile] = (),
    genetic_map: Path | None = None,
    fasta: Path | None = None,
    same_strand: bool = False,
    min_info: float | None = None,
    min_r2: float,
    check_share: float,
    max_missing: float,
    fewest_people: int,
    seed: int,
    tasks: Tasks,
) -> Imputed:
    """Write a cohort's imputed genotypes to `destination`, a .pgen path with `{chrom}`.

    `builds` are the cohort's and the panel's. `check_share` of the measured variants are hidden from Beagle, to measure
    its accuracy. Finished chromosomes are kept in the cache of `tasks`.
    """
    notes = []
    if genotypes.n_people < fewest_people:
        min_r2, check_share, max_missing = 0.0, 0.0, 1.0
        notes.append(f"{cohort} is too small to judge the imputation, so every imputed variant was kept.")
    if genetic_map is None:
        notes.append(f"Without impute.genetic_map, Beagle took 1 cM per megabase in {cohort}.")
    every = np.arange(genotypes.n_variants)
    variants = genotypes.variants.reindex(columns=["chrom", "pos", "rsid", "ref", "alt", "cm", "info"])
    missing = genotype_counts(genotypes, every, None, tasks)["missing"]
    poor = (missing > max_missing) | (variants["info"] < (min_info or 0))
    autosomal = variants.assign(variant=every, poor=poor)[variants["chrom"].str.fullmatch(r"\d+")]
    lifted = on_build(autosomal, *builds, chains, f"Cohort {cohort!r}")
    typed = lifted[(lifted["pos"].fillna(0) > 0) & (lifted["chrom"] != "0")].astype({"pos": int})
    points, programs = read_genetic_map(genetic_map) if genetic_map else None, program_versions()
    chromosomes = [
        _Chromosome(
            cohort=cohort,
            chrom=str(chrom),
            genotypes=genotypes,
            typed=own,
            panel=file if (file := Path(str(panel).replace(PLACEHOLDER, str(chrom))).resolve()).exists() else None,
            fasta=fasta,
            genetic_map=None if points is None else points[points["chrom"] == chrom],
            same_strand=same_strand,
            min_r2=min_r2,
            check_share=check_share,
            seed=int(stream(seed, "data", "imputation", cohort, chrom).integers(2**31)),
            programs=programs,
            threads=tasks.jobs,
        )
        for chrom, own in typed.groupby("chrom", sort=False)
    ]
    counts, checks = _impute_chromosomes(cohort, chromosomes, panel, destination, tasks)
    before = {
        "supplied": len(variants),
        "dropped: not on an autosome": len(variants) - len(autosomal),
        "dropped: no position on the panel's build": len(autosomal) - len(typed),
    }
    steps = pd.concat([pd.Series(before), counts.groupby("step", sort=False)["variants"].sum()])
    flow = pd.DataFrame({"cohort": cohort, "step": steps.index, "variants": steps.to_numpy()})
    if untouched := counts.loc[(counts["step"] == IMPUTED) & (counts["variants"] == 0), "chrom"].tolist():
        lacking = "it lacks the chromosome, or shares too few variants"
        notes.insert(0, f"In {cohort}, the panel added nothing to chromosome {', '.join(untouched)}: {lacking}.")
    return Imputed(
        flow.query("variants > 0"), _by_frequency(checks, cohort).assign(imputed_people=genotypes.n_people), notes
    )


def _impute_chromosomes(
    cohort: str, chromosomes: list[_Chromosome], panel: Path, destination: Path, tasks: Tasks
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The results are too large to pickle, so they are cached as files named after the cache's key."""
    assert tasks.cache
    destination.parent.mkdir(parents=True, exist_ok=True)
    entries = tasks.cache.entries(_impute_chromosome, chromosomes)
    for chromosome, entry in track(zip(chromosomes, entries, strict=True), f"Imputing {cohort}", len(entries)):
        if not all(entry.with_suffix(suffix).exists() for suffix in _RESULTS):
            with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
                _impute_chromosome(chromosome, Path(folder), entry)
        for suffix in _RESULTS:
            entry.with_suffix(suffix).touch()  # marks it as in use, for the runner's pruning
    counts, checks = ([pd.read_parquet(e.with_suffix(suffix)) for e in entries] for suffix in (".counts", ".checks"))
    if not any(table.query("step == @IMPUTED")["variants"].sum() for table in counts):
        raise InputError(
            f"Nothing could be imputed in cohort {cohort!r}: it shares too few variants with "
            f"{panel.name}, or has them all. Check `build` and `impute.build`."
        )
    for chromosome, entry in zip(chromosomes, entries, strict=True):
        if entry.with_suffix(".pgen").stat().st_size:
            file = Path(str(destination).replace(PLACEHOLDER, chromosome.chrom))
            write_psam(file.with_suffix(".psam"), chromosome.genotypes.people)
            for suffix in (".pgen", ".pvar"):
                _link(entry.with_suffix(suffix), file.with_suffix(suffix))
    return pd.concat(counts), pd.concat(checks)


def _link(source: Path, target: Path) -> None:
    with atomic(target) as partial_file:
        try:
            partial_file.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, partial_file)


def _impute_chromosome(job: _Chromosome, folder: Path, entry: Path) -> None:
    work = ImputationFolder(folder, job.chrom, job.threads)
    typed = _matched(job, work)
    imputed = _run_beagle(job, work, typed[(typed["fate"] == matching.MATCHED) & ~typed["hidden"]])
    offered = imputed.variants if imputed else typed.iloc[:0]
    variants = matching.merge_with_imputed(typed, offered, job.min_r2)
    points = typed.dropna(subset="cm") if job.genetic_map is None else job.genetic_map
    variants["cm"] = centimorgans(variants, points)
    write_pvar(entry.with_suffix(".pvar"), variants)
    if len(variants):
        dosages = matching.joined_dosages(job.genotypes, imputed, variants)
        write_pgen(entry.with_suffix(".pgen"), len(variants), job.genotypes.n_people, dosages)
    else:
        entry.with_suffix(".pgen").touch()
    matched = typed[typed["fate"] == matching.MATCHED]
    counts = {
        matching.MATCHED: len(matched),
        "of these, REF and ALT swapped": matched["swapped"].sum(),
        "of these, on the other strand": matched["strand_flipped"].sum(),
        **{fate: (typed["fate"] == fate).sum() for fate in matching.OTHER_FATES},
        IMPUTED: (variants["variant"] == ABSENT).sum(),
        TOO_POOR: len(offered) - (variants["guess"] != ABSENT).sum(),
        "in the result": len(variants),
    }
    tables = {
        ".checks": matching.check_hidden(job.genotypes, imputed, variants),
        ".counts": pd.DataFrame({"chrom": job.chrom, "step": list(counts), "variants": list(counts.values())}),
    }
    for suffix, table in tables.items():
        with atomic(entry.with_suffix(suffix)) as partial_file:
            table.to_parquet(partial_file, index=False)


def _matched(job: _Chromosome, work: ImputationFolder) -> pd.DataFrame:
    """Give the cohort's variants their fates; `hidden` ones are kept from Beagle, to measure its accuracy."""
    typed = job.typed.copy()
    panel = work.normalise_panel(job.panel, job.fasta) if job.panel else None
    if panel is None:
        return typed.assign(fate=matching.NOT_IN_PANEL, swapped=False, strand_flipped=False, hidden=False)
    indels = typed[matching.is_indel(typed) & (typed["ref"] + typed["alt"]).str.fullmatch("[ACGT]+")]
    if job.fasta and len(indels):
        aligned = work.left_align(indels, job.fasta)
        for column in aligned if len(aligned) else ():
            typed.loc[aligned.index, column] = aligned[column]
    typed = matching.match_to_panel(typed, panel, same_strand=job.same_strand, name=f"Cohort {job.cohort!r}")
    usable = typed.index[typed["fate"] == matching.MATCHED][1:-1]
    hidden = usable[spread_evenly(len(usable), int(job.check_share * len(usable)))]
    return typed.assign(hidden=typed.index.isin(hidden))


def _run_beagle(job: _Chromosome, work: ImputationFolder, guides: pd.DataFrame) -> Genotypes | None:
    """People are numbered, so that no ID reaches Beagle, which also stops at one that the panel has."""
    ranges = matching.stretches(guides["pos"].to_numpy())
    if not ranges:
        return None
    if job.genetic_map is not None:
        if job.genetic_map["cm"].nunique() < 2:
            raise InputError(
                f"cohorts.{job.cohort}.impute.genetic_map lacks chromosome {job.chrom}. Add it to the map."
            )
        work.write_map(job.genetic_map)
    n_people = job.genotypes.n_people
    dosages = (matching.measured_dosages(job.genotypes, chunk) for chunk in matching.in_chunks(guides, n_people))
    names = [f"prsbook-target-{row}" for row in range(n_people)]
    write_unphased_vcf(work.cohort_file, guides.assign(rsid="."), names, map(nearest_calls, dosages))
    files = [work.impute(start, end, job.seed) for start, end in ranges]
    return Genotypes(tuple(open_genotypes(file, work.folder / "decoded").parts[0] for file in files))


def _by_frequency(checks: pd.DataFrame, cohort: str) -> pd.DataFrame:
    bins = pd.cut(checks["maf"], [0, *_MAF_BINS.values()], labels=list(_MAF_BINS))
    means = checks.groupby(bins, observed=True).agg(
        variants=("r2", "size"), r2=("r2", "mean"), estimated_r2=("estimated_r2", "mean")
    )
    table = means.reset_index().astype({"maf": "str"}).assign(cohort=cohort)
    return table[["cohort", "maf", *means.columns]]
