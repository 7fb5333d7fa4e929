"""Finds which of a run's scores the new people's files can give, and loads the stored models that give them."""

from collections.abc import Collection, Iterator

import pandas as pd

from analysis.evaluation.ensemble import ENSEMBLE
from analysis.evaluation.new_ensemble import new_ensemble
from analysis.evaluation.sample import EVERYONE
from analysis.formats.columns import listing
from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.scoring.cohorts import ScoredCohort
from analysis.genetics.scoring.matching import KEYS, Key
from analysis.genetics.scoring.new_people import (
    blended,
    from_genotypes,
    from_table,
    noting_shrunk,
)
from analysis.genetics.scoring.stored import load_blends, load_model
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import Tasks
from analysis.study.applying.finished_run import FinishedRun
from analysis.study.model import Study
from analysis.study.samples import score_label
from analysis.study.supplied_scores import locate_in, score_tables, with_sites_of_model

Scores = dict[Key, pd.DataFrame]  # as those of genetics.scoring.new_people


def needed_scores(run: FinishedRun, trait: str) -> list[Key]:
    """List the scores without which this trait's ensemble or risk model cannot be applied."""
    if trait in run.ensembles:
        return [(trait, EVERYONE, name) for name in run.ensembles[trait].used]
    return [score_key(run, trait, run.ladders[trait].score)] if trait in run.ladders else []


def score_key(run: FinishedRun, trait: str, label: str) -> Key:
    """Return the trait, discovery and score that a label stands for."""
    keys = {(key[0], score_label(*key[1:])): key for key in run.normalisations}
    return (trait, EVERYONE, ENSEMBLE) if label == ENSEMBLE else keys[trait, label]


def from_weights(
    run: FinishedRun, genotypes: Genotypes, build: str | None, people: pd.DataFrame, tasks: Tasks
) -> tuple[Scores, float]:
    """Return the scores that the run has weights for, and the share of its variants that these genotypes have."""
    if (run.scores["origin"] == "table").all():
        return {}, 1.0
    model, columns = load_model(folder := run.artefact("scoring", "scoring_model"))
    genotypes = with_sites_of_model(
        run.study, model, genotypes, build or run.study.cohorts[run.study.development].build
    )
    located = locate_in(run.study, model.variants, genotypes.variants, build, "The run's weights")
    scores = from_genotypes(model, columns, run.normalisations, genotypes, located, people, tasks)
    for key, blend in load_blends(folder, run.study.development).items():
        parts = {name: scores[*key[:2], name] for name in blend.parts.values()}
        scores[key] = blended(blend, parts, blend.shares(run.memberships, people))
    return scores, len(located) / max(len(model.variants), 1)


def from_tables(run: FinishedRun, study: Study, people: pd.DataFrame) -> Scores:
    """Return the tables' columns that are scores of the run, and pass over the others."""
    expected = {tuple(key) for key in run.scores.loc[run.scores["origin"] == "table", KEYS].to_numpy()}
    scores: Scores = {}
    for info, table in score_tables(study, {study.development: ScoredCohort(study.development, people, False)}):
        if info.key in scores:
            raise InputError(
                f"--scores: two tables of trait {info.trait!r} have the score {info.score!r}. Give it once."
            )
        if info.key in expected:
            what = f"--scores: {info.score!r} of trait {info.trait!r}"
            scores[info.key] = from_table(table.values, table.scale, run.normalisations[info.key], people, what)
    for trait in study.traits:
        own = [key for key in scores if key[0] == trait and "percentile" not in run.normalisations[key].method]
        scores |= zip(
            own, noting_shrunk([scores[key] for key in own], [run.normalisations[key] for key in own]), strict=True
        )
    return scores


def missing_scores(run: FinishedRun, traits: Collection[str], scores: Scores) -> Iterator[str]:
    """Say why each of these traits cannot be applied: it lacks a score that its models need, or has none at all."""
    origins = run.scores.set_index(KEYS)["origin"]
    floor = run.context.stages["scoring"].parameters["min_match"]
    shares = {key: each["share_of_variants"].max() for key, each in scores.items() if "share_of_variants" in each}
    usable = {key for key in scores if shares.get(key, 1) >= floor}
    for trait in traits:
        own = [key for key in origins.index if key[0] == trait]
        lacking = [key for key in needed_scores(run, trait) or ([] if usable & {*own} else own) if key not in usable]
        if tables := [key[2] for key in lacking if origins[key] == "table"]:
            yield f"Trait {trait!r} needs the scores {listing(tables)}. Give --scores, or choose another --trait."
        if thin := [key for key in lacking if key in shares]:
            worst = min(thin, key=shares.__getitem__)
            yield (
                f"Trait {trait!r}: the genotypes have calls at {shares[worst]:.0%} of the variants of {worst[2]!r}, "
                f"and {floor:.0%} are needed. Check --build, and give every chromosome, imputed as the study's was."
            )
        elif len(tables) < len(lacking):
            yield f"Trait {trait!r} is scored from genotypes. Give --genotypes, or choose another --trait."


def ensemble_scores(run: FinishedRun, traits: Collection[str], scores: Scores, people: pd.DataFrame) -> Scores:
    """Combine the scores of each trait that has an ensemble."""
    combined: Scores = {}
    for trait, frozen in run.ensembles.items():
        if trait in traits:
            groups = run.memberships if frozen.by_group else None  # a run of the first release has none
            combined[trait, EVERYONE, ENSEMBLE] = new_ensemble(
                frozen, trait, scores, run.normalisations, groups, people
            )
    return combined
