"""Checks and summarises what a cohort's or a panel's table says of its people."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value
from analysis.formats.columns import listing, require_column
from analysis.formats.genotypes.source import genotyped_people
from analysis.formats.people import People, measured, read_people, with_standard_columns
from analysis.genetics.ancestry.columns import UNASSIGNED
from analysis.genetics.splits import SPLITS
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import GenotypeSource

ALWAYS = ["age", "sex", "entry_age", "exit_age", "died"]


def described_people(
    table: People,
    cohort: str,
    *,
    split_column: str | None,
    weight_column: str | None,
    ancestry_proportions: Sequence[str],
) -> pd.DataFrame:
    """Return a table's standard columns, with the checked splits, weights and proportions of the named ones."""
    path = table.reading.file
    supplied = [role for role in table.reading.mapping if role not in ALWAYS]
    people = table.reindex(columns=["id", *ALWAYS, *supplied])
    people.insert(0, "cohort", cohort)
    if (early := people["exit_age"] < people["entry_age"]).any():
        raise bad_value(path, table["exit_age"], early, "which is before that person's entry age; correct one of them")
    if split_column:
        values = table[require_column(table.columns, split_column, path)]
        people["split"] = values.astype("str").str.lower()
        if (bad := values.notna() & ~people["split"].isin(SPLITS)).any():
            raise bad_value(path, values, bad, f"which is not a split; write one of {', '.join(SPLITS)}")
    if weight_column:
        values = table[require_column(table.columns, weight_column, path)]
        weights = people["weight"] = measured(values, path, plink=table.reading.plink).astype(float)
        if (bad := ~(weights >= 0)).any():
            fix = "but everyone needs a sampling weight of 0 or more; write 0 for those who stand for nobody"
            raise bad_value(path, values, bad, fix)
        if not weights.any():
            raise InputError(f"{path}: every weight in {weight_column!r} is 0; check `weight_column`")
    for name in ancestry_proportions:
        values = table[require_column(table.columns, name, path)]
        shares = people[f"prop_{name.removeprefix('prop_')}"] = measured(values, path, plink=table.reading.plink)
        if (bad := np.abs(shares - 0.5) > 0.5 + 1e-6).any():
            raise bad_value(path, values, bad, "which is not a proportion; write a number from 0 to 1")
    return people


def require_splits(people: pd.DataFrame, needed: Collection[str], path: Path, column: str) -> None:
    """Refuse supplied splits that leave the discovery or the test split empty, if it is needed."""
    for name, purpose in (("discovery", "the study's own GWAS"), ("test", "judging the scores")):
        if name in needed and not (people["split"] == name).any():
            raise InputError(
                f"{path}: column {column!r} puts nobody in `{name}`, which is needed for {purpose}. Add such people, "
                "or remove `split_column`."
            )


def describe_cohorts(people: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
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
    table.insert(0, "role", [roles[name] for name in table.index])
    return table.dropna(axis=1, how="all").reset_index()


def read_panel_labels(genotypes: Path, people: Path | None, id_column: str | None, label_column: str) -> pd.DataFrame:
    """Return the id, row in the genotypes and ancestry of each person of a reference panel who has a label."""
    sample_file, columns = genotyped_people(genotypes), {"ancestry": label_column}
    if people:
        table = read_people(people, id_column, columns)
    else:
        table = with_standard_columns(sample_file, columns, genotypes, plink=True)
    panel = table[["id", "ancestry"]].assign(row=pd.Index(sample_file["id"]).get_indexer(table["id"]))
    panel = panel.loc[(panel["row"] >= 0) & panel["ancestry"].notna(), ["id", "row", "ancestry"]]
    if panel.empty:
        raise InputError(
            f"{people or genotypes}: nobody with a label in {label_column!r} is in the "
            "reference genotypes; check the reference's `id_column` and `label_column`"
        )
    return panel


def known_labels(labels: pd.Series, known: Iterable[str], path: GenotypeSource | None) -> pd.Series:
    """Spell each ancestry label as it is in `known`, and refuse one that is not there."""
    spellings = {label.casefold(): label for label in (*known, UNASSIGNED)}
    matched = labels.str.casefold().map(spellings)
    if (unknown := labels.notna() & matched.isna()).any():
        fix = f"a group that the study does not have; write one of {listing(sorted(spellings.values()))}"
        raise bad_value(Path(str(path)), labels, unknown, fix)
    return matched
