"""Checks the new people's files, and writes their scores, risks and test results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from analysis.evaluation.new_risks import RISK_COLUMNS, lacking_columns, new_risks, read_risk_factors
from analysis.evaluation.phenotypes.sources import OwnColumns
from analysis.evaluation.prediction import PREDICTION_COLUMNS
from analysis.evaluation.risk.models import FACTORS, kind_of
from analysis.formats.columns import listing
from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.tables import table_files
from analysis.genetics.ancestry.labels import UNASSIGNED
from analysis.genetics.scoring.new_people import MIN_CALLED, long_scores, score_warnings, withheld
from analysis.report.tables import write_csv
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.files import atomic
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.study.applying import new_people, new_scores
from analysis.study.applying.finished_run import FinishedRun
from analysis.study.applying.new_people import NewFiles
from analysis.study.model import Study
from analysis.study.people import people_table

_TABLES = ("people", "scores", "risks", "measurements")


@dataclass(frozen=True)
class Applied:
    """The tables are about single people, and so are private."""

    people: pd.DataFrame
    scores: pd.DataFrame
    risks: pd.DataFrame
    measurements: pd.DataFrame
    warnings: list[str]


def score_files(run: FinishedRun, given: Sequence[str]) -> dict[str, list[Path]]:
    """Sort files by trait, from `TRAIT=FILE`, or from a bare `FILE` if only one trait's scores came as tables."""
    traits = list(run.scores.loc[run.scores["origin"] == "table", "trait"].unique())
    if given and not traits:
        raise InputError("--scores: this run took no scores from tables. Give --genotypes instead.")
    files: dict[str, list[Path]] = {}
    for text in given:
        named = [trait for trait in traits if text.startswith(f"{trait}=")]
        if not named and "=" in text and not Path(text).exists():
            raise InputError(f"--scores {text}: the traits that take tables of scores are {listing(traits)}.")
        if not named and len(traits) > 1:
            raise InputError(f"--scores {text}: write TRAIT=FILE, for one of {listing(traits)}.")
        trait = max(named or traits, key=len)
        files.setdefault(trait, []).append(Path(text.removeprefix(f"{trait}=")))
    return files


def apply_run(
    run: FinishedRun,
    files: NewFiles,
    traits: Sequence[str] = (),
    *,
    scores_only: bool = False,
    min_called: float = MIN_CALLED,
    tasks: Tasks = SERIAL,
) -> Applied:
    """Give the people of these files the scores, ensembles and risks of a run, for all its traits or for some.

    A person with under `min_called` of a score's variants or variance called gets no percentile or risk from it.
    """
    if not 0 <= min_called <= 1:
        raise InputError(f"--min-called {min_called:g}: give a share from 0 to 1, such as {MIN_CALLED}.")
    traits = _checked_traits(run, traits)
    _check_files(run, files)
    study = new_people.study_of(run, files)
    genotypes = open_genotypes(files.genotypes) if files.genotypes else None
    described = new_people.describe_people(run, study, genotypes, tasks)
    people = described if "ancestry" in described else described.assign(ancestry=UNASSIGNED)
    with_risks = [] if scores_only else [trait for trait in traits if trait in run.ladders]
    known = {trait: _with_factors(run, study, trait, people) for trait in with_risks}
    if problems := list(_missing_columns(run, files, traits, described, known)):
        raise InputError(*problems)

    scores, held = new_scores.from_weights(run, genotypes, files.build, people, tasks) if genotypes else ({}, 1.0)
    scores |= new_scores.from_tables(run, study, people)
    if problems := list(new_scores.missing_scores(run, traits, scores)):
        raise InputError(*problems)
    scores = {key: values for key, values in scores.items() if key[0] in traits}
    scores |= new_scores.ensemble_scores(run, traits, scores, people)
    scores = {key: withheld(values, min_called) for key, values in scores.items()}
    long = long_scores(scores, people["id"])
    risks = [_risks(run, trait, own, scores) for trait, own in known.items()] or [pd.DataFrame(columns=RISK_COLUMNS)]
    shown = people.drop(columns=["cohort", "row"]).dropna(axis=1, how="all")
    tables = pd.concat(risks, ignore_index=True), _measurements(run, [] if scores_only else traits, people, scores)
    return Applied(shown, long, *tables, list(_warnings(run, files, people, long, held)))


def _checked_traits(run: FinishedRun, wanted: Sequence[str]) -> list[str]:
    scored = list(run.scores["trait"].unique())
    if not scored:
        raise InputError(f"{run.folder.root}: its development cohort has no scores, so there is nothing to apply.")
    if unknown := [trait for trait in wanted if trait not in scored]:
        raise InputError(
            *(f"--trait: the run has no scores for {each!r}. {suggestion(each, scored)}" for each in unknown)
        )
    return [trait for trait in scored if trait in wanted or not wanted]


def _check_files(run: FinishedRun, files: NewFiles) -> None:
    tables = [file for own in files.scores.values() for file in own]
    if not (files.genotypes or tables):
        raise InputError(
            "There is nothing to score: give --genotypes or, if the study took tables of scores, --scores."
        )
    if files.genotypes and not run.study.cohorts[run.study.development].genotypes:
        raise InputError("--genotypes: the study's development cohort had none. Give tables with --scores instead.")
    if absent := [file for file in (files.people, *chain(*map(table_files, tables))) if file and not file.is_file()]:
        raise InputError(*(f"{file} does not exist. Check the path." for file in dict.fromkeys(absent)))


def _with_factors(run: FinishedRun, study: Study, trait: str, people: pd.DataFrame) -> pd.DataFrame:
    ladder = run.ladders[trait]
    if not any(kind_of(name) == FACTORS for name in ladder.features) or not study.cohorts[study.development].people:
        return people
    own, stored = OwnColumns(people_table(study, study.development)), run.risk_inputs[trait]
    ranked = run.context.stages["phenotypes"].parameters["inverse_normal"]
    return people.join(read_risk_factors(own, people, ladder, study.traits, stored, ranked=ranked))


def _missing_columns(
    run: FinishedRun, files: NewFiles, traits: Sequence[str], people: pd.DataFrame, known: dict[str, pd.DataFrame]
) -> Iterator[str]:
    where = f"{files.people}: it lacks" if files.people else "Give --people, a table with"
    normalisations = [each for key, each in run.normalisations.items() if key[0] in traits]
    wanted = {name for each in normalisations for name in each.pcs}
    wanted |= {"ancestry" for each in normalisations if max(len(each.shapes), len(() if each.pcs else each.groups)) > 1}
    placed = {
        name for name in wanted if (run.ancestry["labels_from" if name == "ancestry" else "pcs_from"] == "model").any()
    }
    if not files.genotypes and placed:
        yield "The study's scores were adjusted for ancestry as inferred from genotypes. Give --genotypes."
    elif lacking := sorted(wanted - {*people}):
        yield f"{where} the columns {listing(lacking)}, on which scores are normalised. Add them, as in the study."
    for trait, own in known.items():
        lacking = lacking_columns(
            own if "ancestry" in people else own.drop(columns="ancestry"), run.ladders[trait], run.study.traits
        )
        if columns := [name for name in lacking if name not in wanted]:
            yield f"{where} the columns {listing(columns)}, for the risk of {trait!r}. Add them, or --scores-only."


def _risks(run: FinishedRun, trait: str, people: pd.DataFrame, scores: new_scores.Scores) -> pd.DataFrame:
    ladder, ranges = run.ladders[trait], run.risk_inputs[trait]["ranges"]
    score = scores[new_scores.score_key(run, trait, ladder.score)]
    risks = new_risks(ladder, run.cutoffs.get(trait), people, score, traits=run.study.traits, ranges=ranges)
    if model := run.horizon_models.get(trait):
        score = scores[new_scores.score_key(run, trait, model.score)]
        return risks.join(model.predict(people, score["z"].where(score["note"] == "").to_numpy()))
    return risks


def _measurements(
    run: FinishedRun, traits: Sequence[str], people: pd.DataFrame, scores: new_scores.Scores
) -> pd.DataFrame:
    tables = [
        people[["id"]].assign(trait=trait, score=model.score).join(model.predict(people, scores[key]["z"].to_numpy()))
        for trait, model in run.measurement_models.items()
        if trait in traits and (key := new_scores.score_key(run, trait, model.score)) in scores
    ]
    return pd.concat(tables or [pd.DataFrame(columns=["id", "trait", "score", *PREDICTION_COLUMNS])], ignore_index=True)


def _warnings(
    run: FinishedRun, files: NewFiles, people: pd.DataFrame, scores: pd.DataFrame, held: float
) -> Iterator[str]:
    if run.unfinished:
        yield f"the run has not finished {listing(run.unfinished)}, so nothing of theirs was applied."
    if files.genotypes and (without := (people["row"] < 0).sum()):
        yield f"{without:,} of the people have no genotypes."
    yield from score_warnings(people, scores, held)


def check_output(run: FinishedRun, files: NewFiles, output: Path, suffix: str, *, force: bool) -> None:
    """Refuse an output folder in which the results would replace the run, an input or earlier results."""
    inputs = [files.people, *(file for own in files.scores.values() for file in own)]
    if output.resolve().is_relative_to(run.folder.root.resolve()):
        raise InputError(
            f"{output}: this is inside the run folder, which is shared and left as it is. Choose another --output."
        )
    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: this is a file; --output names a folder.")
    if replaced := [file for file in inputs if file and file.resolve() in _outputs(output, suffix)]:
        raise InputError(f"{replaced[0]}: the results would replace this input. Choose another --output.")
    if not force and (taken := [file for file in _outputs(output, suffix) if file.exists()]):
        raise InputError(f"{taken[0]} already exists. Choose another --output, or add --force to replace it.")


def _outputs(output: Path, suffix: str) -> list[Path]:
    return [output.resolve() / f"{name}.{suffix}" for name in _TABLES]


def write_results(applied: Applied, output: Path, suffix: str) -> None:
    """Write the tables as `csv` or `parquet`. A new folder is readable by its owner alone."""
    output.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in _outputs(output, suffix):
        table = getattr(applied, file.stem)
        if suffix == "csv":
            write_csv(file, table)
        else:
            with atomic(file) as partial:
                table.to_parquet(partial, index=False)
