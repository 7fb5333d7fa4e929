"""This module reads scores that were computed elsewhere: a wide table, PLINK's output or pgsc_calc's long table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value, dates, is_label
from analysis.formats.columns import column_key, find_column, listing, require_column
from analysis.formats.people import ID_SPELLINGS, PEOPLE_SPELLINGS, checked_ids, id_column_of, measured, pc_columns
from analysis.formats.tables import read_table, table_columns, table_files
from analysis.runtime.errors import InputError

MAX_SCORES = 2000
_CATALOG_ID = re.compile(r"O?PGS\d{6}")
_ABOUT_PEOPLE = {column_key(name) for names in (ID_SPELLINGS, *PEOPLE_SPELLINGS.values()) for name in names}
_NOT_SCORES = re.compile(
    r"fid|sid|pat|mat|pheno\d*|pc\d+|index|indexlevel\d|unnamed\d+|row(number|name|id)?|inregression|truephens"
)


def read_scores(
    path: Path | str, id_column: str | None = None, columns: Sequence[str] = (), *, usual: str | None = None
) -> pd.DataFrame:
    """Return one column of floats for each score, indexed by `id`.

    `usual` is the ID column to look for first if none is named: the one of the cohort's table of people.
    With `{chrom}` in the path, each person's sums over the chromosomes' files are added.
    """
    files = table_files(Path(path))
    total = _file_scores(files[0], id_column, columns, usual, to_add=len(files) > 1)
    for file in files[1:]:
        scores = _file_scores(file, id_column, columns, usual, to_add=True)
        if set(scores) != set(total) or len(scores.index.symmetric_difference(total.index)):
            raise InputError(f"{file} and {files[0].name} do not hold the same people and scores, so cannot be added")
        total += scores.loc[total.index, total.columns]
    return total


def _file_scores(
    path: Path, id_column: str | None, columns: Sequence[str], usual: str | None, *, to_add: bool
) -> pd.DataFrame:
    names = table_columns(path)
    identifier = id_column_of(names, id_column or find_column(names, usual or ""), path)
    if to_add:
        _require_sums(path, names, identifier, columns)
    if _long_value(names):
        return _long_scores(path, names, identifier, columns)
    sources = _score_columns(path, names, identifier, columns)
    table = read_table(path, columns=[identifier, *sources.values()], text_columns=[identifier])
    scores = pd.DataFrame(
        {
            score: measured(table[name], path, plink=False)
            for score, name in sources.items()
            if columns or not is_label(table[name])
        }
    )
    if scores.columns.empty:
        raise InputError(f"{path}: no column beside {identifier!r} holds numbers; its columns are {listing(names)}")
    scores.index = pd.Index(checked_ids(table[identifier], path), name="id")
    return scores


def _require_sums(path: Path, names: list[str], identifier: str, wanted: Sequence[str]) -> None:
    values = [value] if (value := _long_value(names)) else _score_columns(path, names, identifier, wanted).values()
    if means := [name for name in values if re.search(r"_AVG$|^Z_norm", name) or (name == "SCORE" and "CNT2" in names)]:
        raise InputError(
            f"{path}: {means[0]!r} is not a sum, so the chromosomes cannot be added. Score them again with PLINK 2's "
            "`cols=+scoresums` or PLINK 1.9's `sum`"
        )


def score_scale(path: Path) -> str:
    """Return `z` if the file says that its scores are already normalised, and otherwise `raw`."""
    return "z" if column_key(_long_value(table_columns(path)) or "") == "znorm2" else "raw"


def read_score_ids(path: Path, id_column: str | None = None, *, usual: str | None = None) -> pd.Series:
    """Read the people of a table of scores, without reading the scores."""
    path = table_files(path)[0]
    names = table_columns(path)
    identifier = id_column_of(names, id_column or find_column(names, usual or ""), path)
    if _long_value(names):
        return _target_rows(path, names, [identifier])[identifier].drop_duplicates()
    return checked_ids(read_table(path, columns=[identifier], text_columns=[identifier])[identifier], path)


def _score_columns(path: Path, names: list[str], identifier: str, wanted: Sequence[str]) -> dict[str, str]:
    """Return each score's name, and its column in a wide table."""
    summed = [name for name in names if name.endswith("_SUM") and name != "NAMED_ALLELE_DOSAGE_SUM"]
    if ".sscore" in path.suffixes or {"ALLELE_CT", "NAMED_ALLELE_DOSAGE_SUM", "DENOM"} & set(names):
        found = {name[:-4]: name for name in summed or [name for name in names if name.endswith("_AVG")]}
    elif {"CNT", "CNT2"} <= set(names):
        found = {name: name for name in names if name in ("SCORE", "SCORESUM")}
    else:
        others = (identifier, *pc_columns(names).values())
        keys = {name: column_key(name) for name in names if name not in others}
        found = {
            name: name for name, key in keys.items() if key not in _ABOUT_PEOPLE and not _NOT_SCORES.fullmatch(key)
        }
    if wanted:
        found = {score: found.get(score) or require_column(names, score, path) for score in wanted}
    _check_number(len(found), path)
    return found


def read_score_metadata(path: Path | str, scores: Sequence[str] | None = None) -> pd.DataFrame:
    """Return score, publication and date. Each of any `scores` gets a row, by its name or the Catalog ID in it."""
    path = Path(path)
    names = table_columns(path)
    score = find_column(names, "score", "pgs_id", "pgs", "polygenic_score_pgs_id", "name", "id")
    publication = find_column(names, "publication", "pgp_id", "pgs_publication_pgp_id", "citation", "study")
    date = find_column(names, "date", "publication_date", "pgs_date", "published", "release_date", "year")
    if score is None or not (publication or date):
        raise InputError(f"{path}: it needs a `score` column, and `publication` or `date`; it has {listing(names)}")
    table = read_table(path, text_columns=names)
    if table[score].duplicated().any():
        raise bad_value(path, table[score], table[score].duplicated(), "a score that is listed twice; keep one row")
    described = pd.DataFrame({"score": table[score], "publication": table[publication] if publication else None})
    described["date"] = dates(table[date], path) if date else pd.NaT
    if scores is None:
        return described
    known = {_catalog_name(name): name for name in table[score].dropna()} | {name: name for name in table[score]}
    rows = [known.get(name) or known.get(_catalog_name(name)) for name in scores]
    return described.set_index("score").reindex(rows).set_axis(pd.Index(scores, name="score")).reset_index()


def _catalog_name(name: str) -> str:
    return found[0] if (found := _CATALOG_ID.search(name)) else name


def _check_number(scores: int, path: Path) -> None:
    if scores > MAX_SCORES:
        raise InputError(
            f"{path}: {scores:,} scores are more than the limit of {MAX_SCORES:,}; pick some with `columns`"
        )


def _long_value(names: list[str]) -> str | None:
    return find_column(names, "Z_norm2", "SUM") if find_column(names, "PGS") else None


def _target_rows(path: Path, names: list[str], text: list[str], values: Sequence[str] = ()) -> pd.DataFrame:
    """Read pgsc_calc's rows without those of its reference panel."""
    sampleset = find_column(names, "sampleset")
    text = [*text, sampleset] if sampleset else text
    table = read_table(path, columns=[*text, *values], text_columns=text)
    checked_ids(table[text[0]], path, unique=False)
    table = table[table[sampleset].str.lower() != "reference"] if sampleset else table
    if table.empty:
        raise InputError(f"{path}: it holds only the reference panel's scores")
    return table


def _long_scores(path: Path, names: list[str], identifier: str, wanted: Sequence[str]) -> pd.DataFrame:
    label, value = require_column(names, "PGS", path), str(_long_value(names))
    table = _target_rows(path, names, [identifier, label], [value])
    checked_ids(table[label], path, unique=False)
    (people, ids), (places, scores) = pd.factorize(table[identifier]), pd.factorize(table[label])
    if (repeated := pd.Index(people * len(scores) + places).duplicated()).any():
        raise bad_value(
            path, table[identifier], repeated, "a duplicate: that person has this score twice; keep one row"
        )
    _check_number(len(wanted or scores), path)
    values = np.full((len(ids), len(scores)), np.nan)
    values[people, places] = measured(table[value], path, plink=False)
    wide = pd.DataFrame(values, pd.Index(ids, name="id"), list(scores))
    if wanted:
        short = {_catalog_name(score): score for score in scores} | {score: score for score in scores}
        wide = wide[[short.get(score) or require_column(scores, score, path) for score in wanted]].set_axis(
            wanted, axis=1
        )
    return wide


def check_percentiles(table: pd.DataFrame, path: Path) -> None:
    """Refuse a column whose values lie outside 0 to 100, or look like fractions."""
    for name in table:
        known, where = table[name].dropna(), f"{path.name}, column {name!r}"
        if not (inside := known.between(0, 100)).all():
            raise InputError(f"{where}: {known[~inside].iloc[0]:g} is not a percentile from 0 to 100. Correct `scale`.")
        if known.nunique() > 2 and known.max() <= 1:
            raise InputError(
                f"{where}: no percentile is above {known.max():g}. If these are fractions, multiply by 100."
            )
