"""Describes the new people as the study's own were: ancestry, age, sex and risk factors."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.evaluation.phenotypes.outcome import Outcome, apply_threshold, baseline_age
from analysis.evaluation.phenotypes.rules import is_coded
from analysis.evaluation.phenotypes.sources import OwnColumns
from analysis.evaluation.risk.models import FACTOR_PREFIX
from analysis.formats.cells import bad_value
from analysis.formats.codes import code_text
from analysis.formats.columns import find_column, listing
from analysis.formats.genotypes.source import Genotypes
from analysis.formats.tables import table_columns, table_files
from analysis.genetics.ancestry.labels import UNASSIGNED
from analysis.genetics.ancestry.model import load_ancestry_model
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import GenotypeSource
from analysis.runtime.tasks import Tasks
from analysis.study.applying.finished_run import FinishedRun
from analysis.study.model import ScoreTable, Study
from analysis.study.people import cohort_people, people_table
from analysis.study.steps.scoring import sex_cells


@dataclass(frozen=True)
class NewFiles:
    """These are the files and options that describe the new people."""

    people: Path | None
    genotypes: GenotypeSource | None
    build: str | None
    id_column: str | None
    scores: dict[str, list[Path]]  # by trait


def study_of(run: FinishedRun, files: NewFiles) -> Study:
    """Put these files in place of the development cohort's, so that they are read by the same rules.

    The columns that the study names are used where the new tables have them.
    """
    study, name = run.study, run.study.development
    old = study.cohorts[name]
    header = table_columns(files.people) if files.people else []
    cohort = old.model_copy(
        update={
            "people": files.people,
            "genotypes": files.genotypes,
            "supplied_build": files.build or old.build,
            "impute": None,
            "split_column": None,
            "weight_column": None,
            "id_column": files.id_column or find_column(header, old.id_column or ""),
            "columns": {role: column for role, column in old.columns.items() if find_column(header, column)},
            "ancestry_proportions": [column for column in old.ancestry_proportions if find_column(header, column)],
        }
    )
    traits = {
        trait: settings.model_copy(
            update={"scores": [_entry(run, trait, file, files) for file in files.scores.get(trait, [])]}
        )
        for trait, settings in study.traits.items()
    }
    return study.model_copy(update={"cohorts": {name: cohort}, "traits": traits})


def _entry(run: FinishedRun, trait: str, file: Path, files: NewFiles) -> ScoreTable:
    header, usual = table_columns(table_files(file)[0]), [each.id_column for each in run.study.traits[trait].scores]
    id_column = find_column(
        header, *filter(None, [files.id_column, *usual, run.study.cohorts[run.study.development].id_column])
    )
    wanted = run.scores.loc[(run.scores["trait"] == trait) & (run.scores["origin"] == "table"), "score"]
    return ScoreTable(file=file, id_column=id_column, columns=[name for name in wanted if name in header])


def describe_people(run: FinishedRun, study: Study, genotypes: Genotypes | None, tasks: Tasks) -> pd.DataFrame:
    """Ancestry is placed by the run's model where the study's own was, and is otherwise read from the table."""
    name = study.development
    people = cohort_people(study, name, genotypes)
    if (zero := (cells := sex_cells(study)) == "0").any():  # read as the study's were, whoever else is in the table
        if not run.sex_0_is_unknown and (cells == "2").any():
            raise InputError(f"{study.cohorts[name].people}: sex has both 0 and 2, unlike the study's. Write M or F.")
        people.loc[zero.to_numpy(), "sex"] = np.nan if run.sex_0_is_unknown else 0
    folder, cohort = run.artefact("ancestry", "ancestry_model"), study.cohorts[name]
    from_model = {kind: (run.ancestry[f"{kind}_from"] == "model").any() for kind in ("labels", "pcs")}
    kinds = {"pc": from_model["pcs"], "prop_": not run.study.cohorts[name].ancestry_proportions}
    kinds |= dict.fromkeys(["ancestry", "most_similar"], from_model["labels"])
    modelled = tuple(start for start, is_modelled in kinds.items() if is_modelled)
    people = people.drop(columns=[column for column in people if column.startswith(modelled)])
    if "ancestry" in people and (run.ancestry["labels_from"] == "supplied").any():
        people["ancestry"] = _known_labels(
            people["ancestry"], run.ancestry["ancestry"], cohort.people or cohort.genotypes
        )
    if genotypes is not None and (folder / "model.json").exists():
        rows = people.loc[people["row"] >= 0, "row"]
        model = load_ancestry_model(folder)
        if cohort.build == model.build:  # a gVCF has most markers in its reference blocks
            genotypes = genotypes.with_reference_sites(pd.concat([model.markers, model.local_markers]))
        placed = model.apply(genotypes, rows.to_numpy(), build=cohort.build, tasks=tasks)
        placed = placed.rename(columns={"reason": "ancestry_reason", "probability": "ancestry_probability"})
        people = people.join(placed.set_axis(rows.index)[[column for column in placed if column.startswith(modelled)]])
    if "ancestry" in people:
        people["ancestry"] = people["ancestry"].astype("str").fillna(UNASSIGNED)
    return people


def _known_labels(labels: pd.Series, known: Iterable[str], path: GenotypeSource | None) -> pd.Series:
    spellings = {label.casefold(): label for label in (*known, UNASSIGNED)}
    matched = labels.str.casefold().map(spellings)
    if (unknown := labels.notna() & matched.isna()).any():
        fix = f"a group that the study does not have; write one of {listing(sorted(spellings.values()))}"
        raise bad_value(Path(str(path)), labels, unknown, fix)
    return matched


def risk_factors(run: FinishedRun, study: Study, trait: str, people: pd.DataFrame, used: list[str]) -> pd.DataFrame:
    """Read the `used` features that are risk factors, as far as the table has them."""
    own = OwnColumns(people_table(study, study.development))
    columns: dict[str, pd.Series] = {}
    categories = run.risk_inputs[trait]["categories"]
    for name in study.traits[trait].risk_factors:
        feature = FACTOR_PREFIX + name
        if name in categories and (column := own.find(name)):
            text = code_text(own.table[column])
            if (unknown := text.notna() & ~text.isin(categories[name])).any():
                fix = f"a category that the study does not have; write one of {listing(categories[name])}"
                raise bad_value(own.path, own.table[column], unknown, fix)
            pooled = text.replace(run.risk_inputs[trait].get("pooled_as", {}).get(name, {}))
            levels = [each for each in used if each.startswith(f"{feature}: ")]
            columns |= {each: (f"{feature}: " + pooled == each).astype(float).where(text.notna()) for each in levels}
        elif feature in used and name in study.traits and study.traits[name].has_outcome:
            if (values := _other_trait(run, own, name, people)) is not None:
                columns[feature] = values
        elif feature in used and (column := own.find(name)):
            if (values := own.factor_values(name)) is None or not pd.api.types.is_numeric_dtype(values):
                cells = own.table[column]
                raise bad_value(own.path, cells, cells.notna(), "but the study has numbers, or yes and no, there")
            columns[feature] = values
    return pd.DataFrame({name: values.to_numpy(float) for name, values in columns.items()}, people.index)


def _other_trait(run: FinishedRun, own: OwnColumns, name: str, people: pd.DataFrame) -> pd.Series | None:
    """Read the trait's `column` or, for one found in health records, a column of its name, if there is one."""
    rules = run.study.traits[name]
    rules = rules.model_copy(update={"column": own.find(rules.column) or own.find(name)})
    if rules.column is None:
        return None
    if rules.kind == "quantitative" and run.context.stages["phenotypes"].parameters["inverse_normal"]:
        raise InputError(
            f"The risk factor {name!r} entered the study as its rank among the study's people, which a new person "
            "does not have. Add --scores-only, or run the study with phenotypes.inverse_normal false."
        )
    if (
        own.table.reading.plink
        and is_coded(rules)
        and not rules.case_codes
        and {*code_text(own.table[rules.column]).dropna()} == {"1"}
    ):
        raise InputError(
            f"{own.path}: in a PLINK file, {rules.column!r} of 1 may be a case or a control. Write yes or no."
        )
    y, onset = (values.set_axis(people.index) for values in own.outcome(name, rules))
    if rules.threshold is not None:
        outcome = Outcome.of(name, "", rules.kind, rules, people).with_values(y=y)
        y = apply_threshold(outcome).y.where(y.notna())
    return y.mask((y == 1) & (onset > baseline_age(people)), 0.0)
