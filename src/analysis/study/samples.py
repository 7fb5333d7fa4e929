"""Joins people, outcomes and scores into the samples that the evaluation stages work on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from analysis.evaluation.performance import EvaluationSettings
from analysis.evaluation.sample import EVERYONE, SAMPLING_WEIGHT, Sample, score_label
from analysis.evaluation.sampling import sampling_weights
from analysis.study.run import Run

_DESCRIPTION = ["score", "discovery", "origin", "comparator", "publication", "date", "part_of", "for_ancestry"]


def evaluation_settings(run: Run) -> EvaluationSettings:
    """Return the benchmark's settings, so that a later stage measures its scores in the same way."""
    chosen = run.parameters_of("benchmark")
    names = [field.name for field in fields(EvaluationSettings) if field.name != "seed"]
    return EvaluationSettings(**{name: chosen[name] for name in names}, seed=run.seed)


def load_samples(run: Run, traits: Sequence[str] | None = None, *, parts: bool = False) -> list[Sample]:
    """Return a sample for each trait, or each of `traits`, and each evaluated cohort that has scores.

    A trait of one sex has only the people of that sex. A score's `parts`, which are its fits for single ancestries,
    are left out unless they are asked for.
    """
    return list(_samples(run, run.study.traits if traits is None else traits, parts)) if run.has("scores") else []


def load_percentiles(run: Run, sample: Sample) -> pd.DataFrame:
    """Return a table like the sample's `z`, as stored: a user's percentile must not be rounded across a threshold."""
    (percentiles,) = _wide_scores(run, sample.trait, sample.cohort, sample.people["id"], ["percentile"])
    return _by_label(percentiles, sample.scores)


def people_with_outcomes(run: Run, trait: str, cohort: str) -> pd.DataFrame:
    """Return a sample's `people` on the same index, with those who have no score too."""
    return _with_outcomes(run, _evaluated_people(run, cohort), trait, cohort)


def _samples(run: Run, traits: Iterable[str], parts: bool) -> Iterator[Sample]:
    info = run.load("score_info")
    everyone = {cohort: _evaluated_people(run, cohort) for cohort in run.study.evaluated_cohorts}
    for trait in traits:
        settings = run.study.traits[trait]
        for cohort, people in everyone.items():
            z, raw = _wide_scores(run, trait, cohort, people["id"], ["z", "raw"])
            scores = _describe(info[info["trait"] == trait], cohort, z.columns)
            scores = scores if parts else scores[scores["part_of"].isna()]
            if scores.empty:
                continue
            people = _with_outcomes(run, people, trait, cohort)
            z, raw = (_by_label(each, scores) for each in (z, raw))
            if len(people) < len(z):
                z, raw = z.loc[people.index], raw.loc[people.index]
            role = run.study.cohorts[cohort].role
            sample = Sample(trait, cohort, role, settings.kind, settings.prevalence, people, z, raw, scores)
            yield sample.where(z.notna().any(axis=1))


def _by_label(stored: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    return stored[scores["stored_as"]].set_axis(scores.index, axis=1)


def _evaluated_people(run: Run, cohort: str) -> pd.DataFrame:
    # In ID order, so that no fold or resample depends on the order of a user's rows.
    return run.load("people", cohort=cohort).sort_values("id").reset_index(drop=True)


def _with_outcomes(run: Run, people: pd.DataFrame, trait: str, cohort: str) -> pd.DataFrame:
    outcomes = run.load("phenotypes", trait=trait, cohort=cohort) if run.has("phenotypes") else pd.DataFrame()
    if len(outcomes):
        outcomes = outcomes.drop(columns=["cohort", "trait"])
        people = people.merge(outcomes, on="id", how="left", validate="one_to_one", suffixes=("_in_cohort", ""))
    else:
        people = people.assign(y=np.nan, measurement=np.nan, onset_age=np.nan)
    settings = run.study.traits[trait]
    if settings.sex and people["sex"].notna().any():
        people = people[people["sex"] == (settings.sex == "male")]
    prevalence = settings.prevalence if settings.kind == "binary" else None
    return people.assign(**{SAMPLING_WEIGHT: sampling_weights(people, people["y"].to_numpy(float), prevalence)})


def _wide_scores(run: Run, trait: str, cohort: str, ids: pd.Series, values: list[str]) -> list[pd.DataFrame]:
    """Return a table of these people by score for each of `values`."""
    tables = [
        "scores",
        *(["ensemble_scores"] if run.declares("ensemble_scores") and run.has("ensemble_scores") else []),
    ]
    wide: list[list[pd.DataFrame]] = [[] for _ in values]
    for table in tables:
        labels, places = _places(run.load(table, ["id", "discovery", "score"], trait=trait, cohort=cohort), ids)
        for parts, name in zip(wide, values, strict=True):
            cells = np.full((len(labels), len(ids) + 1), np.nan)
            cells.ravel()[places] = run.load(table, [name], trait=trait, cohort=cohort)[name].to_numpy()
            parts.append(pd.DataFrame(cells[:, 1:].T, ids.index, labels, copy=False))
    return [pd.concat(parts, axis=1) for parts in wide]


def _places(long: pd.DataFrame, ids: pd.Series) -> tuple[list[str], np.ndarray]:
    """Return the scores' labels, and each row's place among scores x people. Other people share a spare place."""
    person, discovery, score = (long[name].astype("category").array for name in ("id", "discovery", "score"))
    column, pairs = pd.factorize(discovery.codes.astype(np.int32) * len(score.categories) + score.codes)
    sets, names = np.divmod(pairs, max(1, len(score.categories)))
    labels = list(map(score_label, discovery.categories[sets], score.categories[names], strict=False))
    row = pd.Index(ids).get_indexer(person.categories.astype(str)) + 1
    return labels, column * (len(ids) + 1) + row[person.codes]


def _describe(info: pd.DataFrame, cohort: str, present: pd.Index) -> pd.DataFrame:
    """Describe the scores that may be evaluated in this cohort, by label."""
    info = info.set_axis([score_label(*key) for key in zip(info["discovery"], info["score"], strict=True)])
    info = info[~info.index.duplicated()]
    independent = [included is None or cohort not in included for included in info["includes_cohorts"]]
    scores = info.loc[np.array(independent, bool) & info.index.isin(present)].reindex(columns=_DESCRIPTION)
    if "ensemble" in present:
        scores.loc["ensemble", _DESCRIPTION[:4]] = ["ensemble", EVERYONE, "ensemble", False]
    scores = scores.assign(stored_as=scores.index)
    refits = scores[(scores["discovery"] == f"without_{cohort}") & ~scores["score"].isin(scores.index)]
    scores = pd.concat([refits.assign(discovery=EVERYONE).set_axis(list(refits["score"])), scores])
    return scores.astype({"comparator": bool})
