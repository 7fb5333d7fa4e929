"""Loads the cohorts, genotypes and fitted weights of the scoring notebook, and saves its results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import groupby

import numpy as np
import pandas as pd

from analysis.evaluation.sample import pc_columns
from analysis.evaluation.sampling import reference_weights
from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.harmonise import SITE_COLUMNS
from analysis.genetics.scoring.blending import Memberships
from analysis.genetics.scoring.cohorts import PANEL, CohortScore, FrozenScores, GenotypedCohort, RawScore, ScoredCohort
from analysis.genetics.scoring.descriptions import fitted_scores, refuse_outcome, refuse_repeats
from analysis.genetics.scoring.long_table import SCHEMA, write_long_table
from analysis.genetics.scoring.matching import KEYS, MatchedScore, ScoreInfo, placed, with_sites_of
from analysis.genetics.scoring.model import ScoreModel, has_reference_blocks
from analysis.genetics.scoring.stored import scale_parts, weight_parts
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic, file_name
from analysis.runtime.model_store import load_part, save_model
from analysis.runtime.publishing import link_or_copy
from analysis.study.model import Study
from analysis.study.people import sex_cells
from analysis.study.registry import declare, input_check, input_summary
from analysis.study.run import Run
from analysis.study.score_checks import check_scoring_inputs, preview_scores
from analysis.study.supplied_scores import home_cohort, imported_weights, locate_in, score_info, with_sites_of_model

declare("scores", SCHEMA.names)
declare("score_info", [field.name for field in fields(ScoreInfo)])
input_check(check_scoring_inputs)
input_summary(preview_scores)


def scored_cohorts(run: Run) -> dict[str, ScoredCohort]:
    """Load the people of each evaluated cohort, in the order of their IDs, with their sampling weights."""
    cohorts = {}
    for name in run.study.evaluated_cohorts:
        people = run.load("people", cohort=name).sort_values("id", ignore_index=True)
        shared_axes = "pcs_from" in people and bool((people["pcs_from"] == "model").any())
        cohort = ScoredCohort(name, people.astype({"ancestry": "category"}), shared_axes)
        weights = {
            trait: reference_weights(
                people, cohort.fitting, _outcomes(run, cohort, trait)["y"].to_numpy(float), settings.prevalence
            )
            for trait, settings in run.study.traits.items()
            if settings.prevalence or run.study.cohorts[name].weight_column
        }
        cohorts[name] = replace(cohort, sampling_weights=weights)
    return cohorts


def _outcomes(run: Run, cohort: ScoredCohort, trait: str) -> pd.DataFrame:
    columns = ["id", "y", "measurement"]
    known = (
        run.load("phenotypes", columns, trait=trait, cohort=cohort.name)
        if run.has("phenotypes")
        else pd.DataFrame(columns=columns)
    )
    return known.astype({"id": "str"}).set_index("id").reindex(cohort.people["id"]).astype(float)


def reference_panel(run: Run, cohorts: Mapping[str, ScoredCohort]) -> ScoredCohort | None:
    """Load the panel's unrelated people, if some cohort's PCs are on their axes."""
    if not (run.study.reference and run.has("reference_people") and any(each.shared_axes for each in cohorts.values())):
        return None
    people = run.load("reference_people")
    people = people[people["unrelated"]].assign(split=None).reset_index(drop=True)
    people["sex"] = run.reference_genotypes().people["sex"].to_numpy()[people["row"]]
    return ScoredCohort(PANEL, people, True) if pc_columns(people) else None


def home_variants(run: Run, panel: ScoredCohort | None) -> tuple[Genotypes | None, pd.DataFrame, np.ndarray]:
    """Load the genotypes and variants to which weights are matched, and mark the variants that the panel has too."""
    study, home = run.study, home_cohort(run.study)
    if home is None or not (run.has("fits") or any(trait.weights for trait in study.traits.values())):
        return None, pd.DataFrame(), np.zeros(0, bool)
    genotypes = _with_scored_sites(study, run.genotypes(home))
    variants = _variants_of(run, home, genotypes)
    _require_info(study, genotypes)
    in_panel = np.zeros(len(variants), bool)
    if panel and study.reference:
        theirs = run.reference_genotypes().variants
        in_panel[locate_in(study, variants, theirs, study.reference.build, "The reference panel")["row"]] = True
    return genotypes, variants, in_panel


def _with_scored_sites(study: Study, genotypes: Genotypes) -> Genotypes:
    for _, weights, options in imported_weights(study) if has_reference_blocks(genotypes) else ():
        genotypes = with_sites_of(genotypes, placed(weights, **options))
    return genotypes


def _variants_of(run: Run, cohort: str, genotypes: Genotypes) -> pd.DataFrame:
    """Load a cohort's variants, followed by any that were found in its reference blocks since."""
    variants = run.load("variants", [*SITE_COLUMNS, "variant", "scorable"], cohort=cohort)
    if len(variants) == genotypes.n_variants:
        return variants
    added = genotypes.variants[SITE_COLUMNS][len(variants) :]
    return pd.concat([variants, added.assign(variant=added.index, scorable=True)], ignore_index=True)


def _require_info(study: Study, genotypes: Genotypes) -> None:
    other_use = any(trait.gwas for trait in study.traits.values()) or len(study.cohorts) > 1
    if study.variants.min_info and not other_use and genotypes.variants.reindex(columns=["info"])["info"].isna().all():
        raise InputError(
            "`variants.min_info` has nothing to act on, as the genotypes record no imputation quality. Remove it, or "
            "give a .pgen or VCF that has R2, DR2 or INFO."
        )


def fitted_weights(run: Run) -> Iterator[tuple[ScoreInfo, pd.DataFrame]]:
    """Load each set of weights that was fitted here."""
    fits = run.load("fits") if run.has("fits") and home_cohort(run.study) else pd.DataFrame(columns=["file"])
    for info, file in fitted_scores(fits):
        yield info, load_part(run.folder("fitted_weights"), file)[["variant", "weight"]]


def save_unmatched(run: Run, info: ScoreInfo, matched: MatchedScore) -> MatchedScore:
    """Write a score's lost rows to private/unmatched, and return it without them."""
    if matched.dropped is not None and len(matched.dropped):
        with atomic(run.export(f"private/unmatched/{file_name(info.trait)}/{file_name(info.score)}.parquet")) as file:
            matched.dropped.to_parquet(file, index=False)
    return replace(matched, dropped=None)


def genotyped_cohorts(
    run: Run,
    model: ScoreModel,
    at_home: Genotypes | None,
    cohorts: Mapping[str, ScoredCohort],
    panel: ScoredCohort | None,
) -> dict[str, GenotypedCohort]:
    """Open the genotypes of the panel, if given, and of each cohort, and locate the model's variants in them."""
    study, home, targets = run.study, home_cohort(run.study), {}
    if at_home is None or not len(model.constants):
        return {}
    if panel and study.reference:
        genotypes = run.reference_genotypes()
        located = locate_in(study, model.variants, genotypes.variants, study.reference.build, "The reference panel")
        targets[PANEL] = GenotypedCohort(panel, genotypes, located)
    for name in (name for name in cohorts if study.cohorts[name].genotypes):
        genotypes, located, build = at_home, model.at_home(), study.cohorts[name].build
        if name != home:
            genotypes = with_sites_of_model(study, model, run.genotypes(name), build)
            variants = _variants_of(run, name, genotypes).query("scorable").reset_index(drop=True)
            located = locate_in(study, model.variants, variants, build, f"Cohort {name!r}")
        targets[name] = GenotypedCohort(cohorts[name], genotypes, located)
    return targets


def refuse_outcomes_as_scores(run: Run, tables: Iterable[tuple[ScoreInfo, RawScore]]) -> None:
    """Stop if a supplied score is its trait's outcome, wherever that came from."""
    for (trait, _), own in groupby(tables, lambda each: (each[0].trait, each[1].cohort.name)):
        scores = [score for _, score in own]
        outcomes = _outcomes(run, scores[0].cohort, trait)
        for name in outcomes:
            refuse_outcome({score.key[2]: score.values for score in scores}, outcomes[name].to_numpy(), trait)


def save_scores(
    run: Run, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort], described: Iterable[ScoreInfo]
) -> pd.DataFrame:
    """Write `scores` and `score_info`, and return the latter."""
    refuse_repeats((each.cohort, *each.key) for each in scored)
    info = score_info(run.study, described)
    info = info[pd.MultiIndex.from_frame(info[KEYS]).isin([each.key for each in scored])]
    run.save("score_info", info)
    write_scores(run, "scores", scored, cohorts)
    return info


def write_scores(run: Run, table: str, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort]) -> None:
    """Write the artefact `table`, and copy it to private/scores."""
    write_long_table(run.table_file(table), scored, cohorts)
    with atomic(run.export(f"private/scores/{run.stage}.parquet")) as partial:
        link_or_copy(run.table_file(table), partial)


def save_scoring_model(
    run: Run,
    frozen: FrozenScores,
    scored: Sequence[CohortScore],
    memberships: Mapping[str, Memberships],
    min_match: float,
) -> None:
    """Store all that `prsbook apply` needs to give new people these scores."""
    parts = scale_parts(scored, memberships)
    if run.study.cohorts:
        parts["people.json"] = {"sex_0_is_unknown": bool((sex_cells(run.study) == "2").any())}
    if frozen.home:
        missing = run.load("variants", ["missing"], cohort=frozen.home)["missing"]
        settings = {"cohort": frozen.home, "same_strand": run.study.variants.same_strand, "min_match": min_match}
        parts["settings.json"] = settings | {"build": run.study.cohorts[frozen.home].build}
        parts |= weight_parts(frozen, missing)
    save_model(run.folder("scoring_model"), parts)
