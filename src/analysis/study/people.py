"""Who is in each cohort, from its table of people, its genotypes' sample file or its tables of scores."""

from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value
from analysis.formats.columns import require_column
from analysis.formats.genotypes.source import Genotypes, genotyped_people
from analysis.formats.kinship import read_kinship
from analysis.formats.people import People, measured, read_people, with_standard_columns
from analysis.formats.score_tables import read_score_ids
from analysis.genetics.splits import SPLITS
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import as_genotype_files
from analysis.study.model import ScoreTable, Study

_ALWAYS = ["age", "sex", "entry_age", "exit_age", "died"]
DESCRIBED = ["cohort", "id", "row", *_ALWAYS]
SUPPLIED = [
    "ancestry",
    "pc*",
    "prop_*",
    "split",
    "weight",
]  # only where the cohort's table gives them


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


def describe_cohorts(study: Study, people: pd.DataFrame) -> pd.DataFrame:
    """Summarise each cohort's people. A column that no cohort has is left out."""
    facts = people.assign(
        genotyped=people["row"] >= 0, female=people["sex"] == 0, followed=people["exit_age"] - people["entry_age"]
    )
    by_cohort = facts.groupby("cohort", sort=False, observed=True)
    table = by_cohort.agg(
        n=("id", "size"),
        people_genotyped=("genotyped", "sum"),
        people_female=("female", "sum"),
        mean_age=("age", "mean"),
        mean_years_followed=("followed", "mean"),
        with_age=("age", "count"),
        with_follow_up=("followed", "count"),
    )
    table["people_female"] = table["people_female"].astype("Int64").where(by_cohort["sex"].count() > 0)
    table.insert(0, "role", [study.cohorts[name].role for name in table.index])
    return table.dropna(axis=1, how="all").reset_index()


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
        for name, purpose in (("discovery", "the study's own GWAS"), ("test", "judging the scores")):
            if name in study.split_shares and not (people["split"] == name).any():
                raise InputError(
                    f"{table.reading.file}: column {settings.split_column!r} puts nobody in `{name}`, which is needed "
                    f"for {purpose}. Add such people, or remove `split_column`."
                )
    if settings.kinship:
        pairs = read_kinship(settings.kinship)
        if len(pairs) and not (pairs["id1"].isin(table["id"]) | pairs["id2"].isin(table["id"])).any():
            raise InputError(
                f"{settings.kinship}: none of its IDs (such as {pairs['id1'].iloc[0]!r}) is in the cohort; use the "
                "people table's IDs"
            )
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


def _described(study: Study, cohort: str, table: People) -> pd.DataFrame:
    settings, path = study.cohorts[cohort], table.reading.file
    supplied = [role for role in table.reading.mapping if role not in _ALWAYS]
    people = table.reindex(columns=["id", *_ALWAYS, *supplied])
    people.insert(0, "cohort", cohort)
    if (early := people["exit_age"] < people["entry_age"]).any():
        raise bad_value(path, table["exit_age"], early, "which is before that person's entry age; correct one of them")
    if settings.split_column:
        values = table[require_column(table.columns, settings.split_column, path)]
        people["split"] = values.astype("str").str.lower()
        if (bad := values.notna() & ~people["split"].isin(SPLITS)).any():
            raise bad_value(path, values, bad, f"which is not a split; write one of {', '.join(SPLITS)}")
    if settings.weight_column:
        values = table[require_column(table.columns, settings.weight_column, path)]
        weights = people["weight"] = measured(values, path, plink=table.reading.plink).astype(float)
        if (bad := ~(weights >= 0)).any():
            fix = "but everyone needs a sampling weight of 0 or more; write 0 for those who stand for nobody"
            raise bad_value(path, values, bad, fix)
        if not weights.any():
            raise InputError(f"{path}: every weight in {settings.weight_column!r} is 0; check `weight_column`")
    for name in settings.ancestry_proportions:
        values = table[require_column(table.columns, name, path)]
        shares = people[f"prop_{name.removeprefix('prop_')}"] = measured(values, path, plink=table.reading.plink)
        if (bad := np.abs(shares - 0.5) > 0.5 + 1e-6).any():
            raise bad_value(path, values, bad, "which is not a proportion; write a number from 0 to 1")
    return people


def require_overlap(ids: pd.Series, others: pd.Series, path: Path | str, other: str) -> None:
    """Refuse IDs of which none match, or which match only without their leading zeros."""
    unmatched, spare = ids[~ids.isin(others)], others[~others.isin(ids)]
    if (stripped := unmatched.str.lstrip("0").isin(spare.str.lstrip("0"))).any():
        raise InputError(
            f"{path}: the ID {unmatched[stripped].iloc[0]!r} differs from one in {other} only by leading zeros, which "
            "spreadsheets drop; export the IDs again as text"
        )
    if len(unmatched) == len(ids):
        raise InputError(
            f"{path}: none of its IDs (such as {ids.iloc[0]!r}) is in {other} (such as {others.iloc[0]!r}); "
            "check `id_column`, and that both files write IDs the same way"
        )


def _score_tables(study: Study, cohort: str) -> list[ScoreTable]:
    tables = [table for trait in study.traits.values() for table in trait.scores]
    return list({table.file: table for table in tables if (table.cohort or study.development) == cohort}.values())


def _scored_ids(study: Study, cohort: str, table: ScoreTable) -> pd.Series:
    return read_score_ids(table.file, table.id_column, usual=study.cohorts[cohort].id_column)
