"""Finds what the scoring stage would stop on, and which scores it would drop, before any stage runs."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from analysis.evaluation.phenotypes.sources import OwnColumns
from analysis.evaluation.sample import EVERYONE
from analysis.formats.genotypes.checks import check_genotypes, is_quick_to_open
from analysis.formats.genotypes.source import Genotypes, genotyped_people, open_genotypes
from analysis.formats.score_tables import read_score_metadata
from analysis.formats.weights import read_weights_header, weights_build, weights_summary
from analysis.genetics.locate import build_problems
from analysis.genetics.scoring import cohorts as scored_in
from analysis.genetics.scoring.descriptions import refuse_outcome, refuse_repeats
from analysis.genetics.scoring.matching import Key, match_score, placed, with_sites_of
from analysis.genetics.scoring.model import combine, has_reference_blocks
from analysis.methods.names import score_names
from analysis.runtime.errors import InputError, problems_of
from analysis.study.model import ScoreTable, Study, Weights
from analysis.study.people import people_table
from analysis.study.registry import parameters
from analysis.study.supplied_scores import (
    PLINK_NAMES,
    home_cohort,
    imported_weights,
    is_remote,
    locate_in,
    read_score_table,
    read_score_tables,
    with_sites_of_model,
)


def check_scoring_inputs(study: Study) -> list[str]:
    """Open the genotypes, read the top of each weight file, and read each table of scores to its end."""
    paths = [each.genotypes for each in (*study.cohorts.values(), study.reference) if each and each.genotypes]
    problems = problems_of(partial(check_genotypes, path) for path in paths)
    for trait in study.traits if study.cohorts else ():
        problems += _trait_problems(study, trait)
    return problems


def _trait_problems(study: Study, trait: str) -> list[str]:
    settings, found = study.traits[trait], list[Key]()

    def weights(entry: Weights) -> None:
        genotyped = [name for name in study.evaluated_cohorts if study.cohorts[name].genotypes]
        names = _checked_header(study, entry)
        found.extend((cohort, trait, EVERYONE, name) for name in names for cohort in genotyped)

    def table(entry: ScoreTable) -> None:
        cohort, (scores, _) = entry.cohort or study.development, read_score_table(study, entry)
        if cohort not in study.evaluated_cohorts:
            raise InputError(
                f"{entry.file.name}: cohort {cohort!r} serves only for discovery, so its scores would go unused. "
                "Give it `role: external`, or remove that entry of `scores`."
            )
        found.extend((cohort, trait, EVERYONE, name) for name in scores if name not in PLINK_NAMES)
        if (own := OwnColumns(people_table(study, cohort))).find(settings.column):
            outcome = own.outcome(trait, settings)[0].set_axis(own.table["id"]).reindex(scores.index)
            refuse_outcome({name: scores[name].to_numpy() for name in scores}, outcome.to_numpy(float), trait)

    checks = [
        *(partial(weights, each) for each in settings.weights),
        *(partial(table, each) for each in settings.scores),
    ]
    checks += [partial(read_score_metadata, settings.score_metadata)] if settings.score_metadata else []
    return problems_of([*checks, partial(refuse_repeats, found)])


def _checked_header(study: Study, entry: Weights) -> list[str]:
    if is_remote(entry):
        return score_names(entry.file, entry.name, [entry.file.name])
    header, home = read_weights_header(entry.file, format=entry.format, columns=entry.columns), home_cohort(study)
    held = pd.DataFrame([{"rsid" if role == "marker" else role: 1 for role in header.mapping}])
    builds = weights_build(entry.file, entry.build, header.build), study.cohorts[home].build if home else None
    if problems := build_problems(held, *builds, study.variants.chains, entry.file.name):
        raise InputError(*problems)
    return score_names(entry.file, entry.name, list(header.weights) or [header.name])


def preview_scores(study: Study) -> Iterator[str]:
    """Match the weights to the genotypes as the run will, and name each score that it would drop."""
    opened = {}
    for name, cohort in study.cohorts.items():
        if source := cohort.genotypes:
            found = f"{name}: genotypes of {len(genotyped_people(source)):,} people"
            if is_quick_to_open(source):
                genotypes = opened[name] = open_genotypes(source)
                found += f" and {genotypes.n_variants:,} variants"
                found += f", without {genotypes.n_filtered:,} that fail their FILTER" if genotypes.n_filtered else ""
            yield found
    known = {
        name: opened[name] for name in study.evaluated_cohorts if name in opened and not study.cohorts[name].impute
    }
    for trait, settings in study.traits.items():
        for entry in (entry for entry in settings.weights if not is_remote(entry)):
            yield f"{trait}: {weights_summary(entry.file, format=entry.format, columns=entry.columns)}"
        later = [entry for entry in settings.weights if is_remote(entry) or home_cohort(study) not in known]
        yield from (f"{trait}: {entry.file.name} is matched to the genotypes when the study runs" for entry in later)
        now = settings.model_copy(update={"weights": [entry for entry in settings.weights if entry not in later]})
        yield from _previewed_weights(study.model_copy(update={"traits": {trait: now}}), known)
        for cohort_name in study.evaluated_cohorts:
            for info, table, _ in read_score_tables(study, trait, cohort_name):
                empty = [each.score for each, name in zip(info, table, strict=True) if table[name].isna().all()]
                yield from (
                    f"{trait}: {name} would be dropped in {cohort_name}: {scored_in.NO_VALUES}" for name in empty
                )


def _previewed_weights(study: Study, cohorts: Mapping[str, Genotypes]) -> Iterator[str]:
    home, floor = str(home_cohort(study)), parameters(study, "scoring")["min_match"]
    for info, weights, options in imported_weights(study):
        genotypes, name = cohorts[home], f"{info.trait}: {info.score}"
        genotypes = (
            with_sites_of(genotypes, placed(weights, **options)) if has_reference_blocks(genotypes) else genotypes
        )
        variants = genotypes.variants
        variants["scorable"] = ~(variants.reindex(columns=["info"])["info"] < (study.variants.min_info or 0))
        matched = match_score(
            weights, variants, genotypes=genotypes, min_match=floor, same_strand=study.variants.same_strand, **options
        )
        if matched.terms is None:
            cause = matched.log.summary["likely_cause"] if matched.log else ""
            yield f"{name} would be dropped: {scored_in.too_few(matched.n_matched, matched.n_variants, floor)}; {cause}"
            continue
        yield f"{name} in {home} has {matched}"
        model = combine([matched.terms], variants)
        columns = pd.DataFrame({"variants": [matched.n_variants], "matched": matched.n_matched})
        for other in (other for other in cohorts if other != home):
            build = study.cohorts[other].build
            theirs = with_sites_of_model(study, model, cohorts[other], build).variants
            (share,) = model.share_of_variants(
                columns, locate_in(study, model.variants, theirs, build, f"Cohort {other!r}")
            )
            if share < floor:
                why = scored_in.too_few(round(share * matched.n_variants), matched.n_variants, floor)
                yield f"{name} would be dropped in {other}: {why}"
