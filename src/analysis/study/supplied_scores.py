"""Reads the weights and tables of scores that a study file names, and places them on its cohorts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.evaluation.sample import EVERYONE
from analysis.formats.catalog import download_score, is_catalog_id
from analysis.formats.columns import find_column
from analysis.formats.genotypes.source import Genotypes
from analysis.formats.score_tables import check_percentiles, read_scores, score_scale
from analysis.formats.weights import file_stem, read_weight_sets, weights_build
from analysis.genetics.locate import build_problems, locate, on_build, read_rsids
from analysis.genetics.scoring.cohorts import RawScore, ScoredCohort
from analysis.genetics.scoring.descriptions import score_rows, with_annotations
from analysis.genetics.scoring.matching import ScoreInfo
from analysis.genetics.scoring.model import ScoreModel, has_reference_blocks
from analysis.methods.names import RENAME_WEIGHTS, refuse_reserved, score_names
from analysis.runtime.errors import InputError
from analysis.study.model import Imported, ScoreTable, Study, Weights

PLINK_NAMES = ("SCORE", "SCORE1", "SCORESUM")


def home_cohort(study: Study) -> str | None:
    """Name the cohort to whose variants weights are matched: the development cohort, if it has genotypes."""
    return next((name for name in study.evaluated_cohorts if study.cohorts[name].genotypes), None)


def locate_in(study: Study, sites: pd.DataFrame, variants: pd.DataFrame, build: str | None, name: str) -> pd.DataFrame:
    """Locate sites of the home cohort among `variants`, and ask for a chain file if another build hides them all."""
    home, chains = study.cohorts[str(home_cohort(study))].build, study.variants.chains
    strand = {"same_strand": study.variants.same_strand, "infer_strand": True}
    located = locate(sites, variants, builds=(home, build), chains=chains, autosomes_only=False, name=name, **strand)
    if located.empty and build and (problems := build_problems(variants, build, home, chains, name)):
        raise InputError(*problems)
    return located


def with_sites_of_model(study: Study, model: ScoreModel, genotypes: Genotypes, build: str | None) -> Genotypes:
    """Add to a gVCF's variants those of the model that lie in its reference blocks."""
    if not has_reference_blocks(genotypes):
        return genotypes
    home = study.cohorts[str(home_cohort(study))].build
    return genotypes.with_reference_sites(
        on_build(model.variants, home, build if home else None, study.variants.chains, "The study's model")
    )


def imported_weights(study: Study) -> Iterator[tuple[ScoreInfo, pd.DataFrame, dict[str, Any]]]:
    """Read each imported score, one file at a time, with the options that place it on the home cohort's build."""
    home, seen = home_cohort(study), set()
    entries = [(trait, entry) for trait, settings in study.traits.items() for entry in settings.weights if home]
    rsids = read_rsids(study.variants.rsids) if entries else None
    for trait, entry in entries:
        target = study.cohorts[str(home)].build
        file = download_score(entry.file.name, target) if is_remote(entry) else entry.file
        tables = read_weight_sets(file, format=entry.format, columns=entry.columns)
        for name, table in zip(score_names(entry.file, entry.name, list(tables)), tables.values(), strict=True):
            if (trait, name) in seen:
                raise InputError(f"traits.{trait}.weights: two scores are named {name!r}. {RENAME_WEIGHTS}")
            seen.add((trait, name))
            publication = entry.publication or table.reading.header.get("pgp_id")
            info = replace(_imported(trait, name, "weights", entry), publication=publication, date=entry.published)
            options = {
                "builds": (weights_build(entry.file, entry.build, table.reading.build), target),
                "chains": study.variants.chains,
            }
            yield info, table, options | {"rsids": rsids, "name": file.name}


def score_tables(study: Study, cohorts: Mapping[str, ScoredCohort]) -> list[tuple[ScoreInfo, RawScore]]:
    """Read the scores that were computed elsewhere. Each is compared within its own cohort, as its scale is unknown."""
    scores = []
    for trait in study.traits:
        for cohort in cohorts.values():
            for info, table, scale in read_score_tables(study, trait, cohort.name):
                values = table.reindex(cohort.people["id"]).to_numpy(float).T
                scores += [
                    (each, RawScore(each.key, cohort, own, cohort, own, scale))
                    for each, own in zip(info, values, strict=True)
                ]
    return scores


def read_score_tables(study: Study, trait: str, cohort: str) -> Iterator[tuple[list[ScoreInfo], pd.DataFrame, str]]:
    """Read a trait's tables for one cohort, each with its scores' descriptions and its scale."""
    entries = [entry for entry in study.traits[trait].scores if (entry.cohort or study.development) == cohort]
    tables = [read_score_table(study, entry) for entry in entries]
    uses = Counter(name for table, _ in tables for name in table)
    for entry, (table, scale) in zip(entries, tables, strict=True):
        names = [file_stem(entry.file) if uses[name] > 1 and name in PLINK_NAMES else name for name in table]
        yield [_imported(trait, name, "table", entry) for name in names], table, scale


def read_score_table(study: Study, entry: ScoreTable) -> tuple[pd.DataFrame, str]:
    """Read one table of scores, and return it with its scale."""
    usual = study.cohorts[entry.cohort or study.development].id_column
    table = read_scores(entry.file, entry.id_column, entry.columns, usual=usual)
    if not entry.columns:  # one file may hold both the people and their scores
        named = [
            name for each in study.traits.values() for name in (each.column, each.onset_column, *each.risk_factors)
        ]
        scores = table.drop(columns=[column for name in named if name and (column := find_column(table.columns, name))])
        table = table if scores.columns.empty else scores
    refuse_reserved(table.columns, entry.file, "Rename that column, or leave it out with `columns`.")
    if entry.scale == "percentile":
        check_percentiles(table, entry.file)
    return table, score_scale(entry.file) if entry.scale == "raw" else entry.scale


def _imported(trait: str, score: str, origin: str, entry: Imported) -> ScoreInfo:
    included, declared = tuple(entry.includes_cohorts or ()), entry.includes_cohorts is not None
    return ScoreInfo(
        trait,
        EVERYONE,
        score,
        origin,
        entry.comparator,
        includes_cohorts=included,
        overlap_declared=declared,
    )


def is_remote(entry: Weights) -> bool:
    """Say whether the entry is a Catalog ID whose file must be fetched."""
    return is_catalog_id(entry.file.name) and not entry.file.exists()


def score_info(study: Study, described: Iterable[ScoreInfo]) -> pd.DataFrame:
    """Give each score one row, however many cohorts supply it, with the trait's `score_metadata` and `comparators`."""
    info = score_rows(described)
    for name, trait in study.traits.items():
        info = with_annotations(info, name, trait.comparators, trait.score_metadata)
    return info
