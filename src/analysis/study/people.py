"""A cohort's people come from its table of people, its genotypes' sample file or its tables of scores."""

import pandas as pd

from analysis.formats.genotypes.source import Genotypes, genotyped_people
from analysis.formats.kinship import check_kinship_ids
from analysis.formats.people import (
    People,
    read_people,
    read_sex_cells,
    require_overlap,
    with_standard_columns,
)
from analysis.formats.score_tables import read_score_ids
from analysis.genetics.cohort_people import ALWAYS, described_people, require_splits
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import as_genotype_files
from analysis.study.model import ScoreTable, Study

DESCRIBED = ["cohort", "id", "row", *ALWAYS]
SUPPLIED = ["ancestry", "pc*", "prop_*", "split", "weight"]  # only where the cohort's table gives them


def people_table(study: Study, cohort: str, genotypes: Genotypes | None = None) -> People:
    """Return all of the cohort's own columns, with `id` and the standard ones of `read_people`."""
    settings = study.cohorts[cohort]
    columns = {str(role): name for role, name in settings.columns.items()}
    if settings.people:
        return read_people(settings.people, settings.id_column, columns)
    if settings.genotypes:
        sample_file = genotypes.people if genotypes else genotyped_people(settings.genotypes)
        return with_standard_columns(sample_file, columns, as_genotype_files(settings.genotypes).paths[0], plink=True)
    tables = _score_tables(study, cohort)
    if not tables:
        raise InputError(f"Cohort {cohort!r} has nobody in it: give it `people` or `genotypes`, or a table of scores")
    ids = pd.concat([_scored_ids(study, cohort, table) for table in tables]).drop_duplicates(ignore_index=True)
    return with_standard_columns(pd.DataFrame({"id": ids}), columns, tables[0].file, plink=False)


def cohort_people(study: Study, cohort: str, genotypes: Genotypes | None) -> pd.DataFrame:
    """Return the people of the cohort's table, in its order, each with their `row` in the genotypes or else -1."""
    table = people_table(study, cohort, genotypes)
    people = _described(study, cohort, table)
    people.insert(2, "row", -1)
    if genotypes is not None:
        genotyped = genotypes.people
        require_overlap(table["id"], genotyped["id"], table.reading.file, f"the genotypes of {cohort!r}")
        people["row"] = pd.Index(genotyped["id"]).get_indexer(table["id"])
        if "sex" not in table:
            people["sex"] = genotyped["sex"].reindex(people["row"]).to_numpy()
    return people


def summarise_cohort(study: Study, cohort: str) -> list[str]:
    """Say how the cohort's table was read, and how many of its people the other files have."""
    settings, table = study.cohorts[cohort], people_table(study, cohort)
    found = [f"{role} from {name!r}" for role, name in table.reading.mapping.items() if not role.startswith("pc")]
    pcs = len(table.reading.mapping) - len(found)
    lines = [f"{cohort}: {len(table):,} people; {', '.join([*found, f'{pcs} PCs'])}"]
    others = {each.file.name: _scored_ids(study, cohort, each) for each in _score_tables(study, cohort)}
    if settings.genotypes and settings.people:
        others["the genotypes"] = genotyped_people(settings.genotypes)["id"]
    for name, ids in others.items():
        lines.append(f"{cohort}: {ids.isin(table['id']).sum():,} of them are among the {len(ids):,} in {name}")
    return lines


def check_cohort(study: Study, cohort: str) -> None:
    """Read the cohort's whole table as a run does, and raise what a run would."""
    settings, table = study.cohorts[cohort], people_table(study, cohort)
    people = _described(study, cohort, table)
    if settings.role == "development" and settings.split_column:
        require_splits(people, study.split_shares, table.reading.file, settings.split_column)
    if settings.kinship:
        check_kinship_ids(settings.kinship, table["id"])
    if settings.people and settings.genotypes:
        require_overlap(
            table["id"], genotyped_people(settings.genotypes)["id"], settings.people, settings.genotypes.name
        )
    for scores in _score_tables(study, cohort):
        if scores.file == settings.people and not scores.columns:
            raise InputError(
                f"{scores.file}: it holds both people and scores; list the scores in that entry's `columns`"
            )
        require_overlap(table["id"], _scored_ids(study, cohort, scores), table.reading.file, scores.file.name)


def _score_tables(study: Study, cohort: str) -> list[ScoreTable]:
    tables = [table for trait in study.traits.values() for table in trait.scores]
    return list({table.file: table for table in tables if (table.cohort or study.development) == cohort}.values())


def _scored_ids(study: Study, cohort: str, table: ScoreTable) -> pd.Series:
    return read_score_ids(table.file, table.id_column, usual=study.cohorts[cohort].id_column)


def _described(study: Study, cohort: str, table: People) -> pd.DataFrame:
    named = study.cohorts[cohort].model_dump(include={"split_column", "weight_column", "ancestry_proportions"})
    return described_people(table, cohort, **named)


def sex_cells(study: Study) -> pd.Series:
    """Read the development cohort's sexes as its table of people writes them."""
    cohort = study.cohorts[study.development]
    return read_sex_cells(cohort.people, cohort.columns.get("sex"))
