"""This module reads tables about places on the genome: regions, genetic maps, lists of variants and annotations."""

import re
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value, is_label, numbers
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.columns import find_column, listing
from analysis.formats.layouts import SPELLINGS
from analysis.formats.people import measured
from analysis.formats.tables import headless_table, read_table, table_columns
from analysis.formats.variant_columns import placed_ids, positions
from analysis.runtime.errors import InputError
from analysis.runtime.input_files import chromosome_files

_PLINK_COLUMNS = ["chrom", "rsid", "cm", "pos", "alt", "ref"]  # a .map has the first four
_COLUMNS_AT_ONCE = 24  # parsing takes several times the room of the numbers, and a genome has millions of rows
_ALLELES = {"ref": ("ref", "other_allele", "a2", "a0", "allele2"), "alt": ("alt", "effect_allele", "a1", "allele1")}


def read_bed(path: Path | str) -> pd.DataFrame:
    """Return chrom, start and end as the file has them. A region holds the positions with start < pos <= end."""
    path = Path(path)
    table = headless_table(path, number_at=1)
    if table is None:
        table = read_table(path)
        spellings = (SPELLINGS["chrom"], ("start", "chrom_start", "start_bp"), ("end", "stop", "chrom_end", "end_bp"))
        table = table[[name for each in spellings if (name := find_column(table.columns, *each))]]
    if table.shape[1] < 3:
        raise InputError(
            f"{path}: regions need a chromosome, a start and an end; the columns are {listing(table_columns(path))}"
        )
    chrom, start, end = (table.iloc[:, column] for column in range(3))
    first, last = positions(start, path).fillna(0), positions(end, path).fillna(0)
    if (bad := chrom.isna() | start.isna() | (last <= first)).any():
        raise bad_value(path, end, bad, "but a region needs a chromosome, a start and a larger end; mend that row")
    return pd.DataFrame({"chrom": normalise_chromosomes(chrom), "start": first.astype(int), "end": last.astype(int)})


def read_genetic_map(path: Path | str) -> pd.DataFrame:
    """Return chrom, pos and cm, sorted, from a map of SHAPEIT, Eagle, HapMap or PLINK, whole or with `{chrom}`."""
    points = pd.concat([_map_points(file) for file in chromosome_files(Path(path))]).dropna()
    points = points.sort_values(["chrom", "pos"], kind="stable", ignore_index=True).astype({"pos": int})
    if (falls := points.groupby("chrom")["cm"].diff() < -1e-6).any():
        chrom, pos, _ = points[falls].iloc[0]
        raise InputError(f"{path}: the map falls at {chrom}:{pos}; it must hold cumulative cM, not a rate")
    return points


def read_variant_list(path: Path | str) -> pd.DataFrame:
    """Return chrom, pos, rsid, ref and alt from a list of IDs, a .bim, a VCF or a table. Some may be missing."""
    return _variants_and_columns(Path(path))[0]


def read_annotations(path: Path | str) -> pd.DataFrame:
    """Return the columns of `read_variant_list`, then a column of float32 for each annotation."""
    path = Path(path)
    variants, used = _variants_and_columns(path)
    names = [name for name in table_columns(path) if used and name not in used and name.lower() != "cm"]
    values: dict[str, pd.Series] = {}
    for some in batched(names, _COLUMNS_AT_ONCE, strict=False):
        table = read_table(path, columns=[*used, *some], text_columns=used)
        table = table[table[used].notna().any(axis=1)].reset_index(drop=True)  # the same rows as in `variants`
        values |= {
            name: measured(table[name], path, plink=False).astype(np.float32)
            for name in some
            if not is_label(table[name])
        }
    if not values:
        raise InputError(f"{path}: no column holds an annotation; add one column of numbers for each")
    return pd.concat([variants, pd.DataFrame(values, copy=False)], axis=1)


def annotation_names(annotations: pd.DataFrame) -> list[str]:
    """List the annotations in a table from `read_annotations`."""
    return [name for name in annotations if name not in _PLINK_COLUMNS]


def _map_points(path: Path) -> pd.DataFrame:
    table = headless_table(path, number_at=2)
    if table is not None and table.shape[1] in (4, 6):
        table = table.set_axis(_PLINK_COLUMNS[: table.shape[1]], axis=1)
    else:
        table = read_table(path)
    names = list(table.columns)
    chrom, pos = find_column(names, *SPELLINGS["chrom"]), find_column(names, *SPELLINGS["pos"], "position(bp)")
    cm = find_column(names, "cm", "genetic_map(cm)", "map(cm)", "gpos")
    named = re.search(r"(?i)chr(\d\d?|X)", path.name)
    if not (pos and cm and (chrom or named)):
        raise InputError(f"{path}: a genetic map needs the columns chr, pos and cM; it has {listing(names)}")
    chromosomes = table[chrom] if chrom else pd.Series(named and named[1], table.index)
    return pd.DataFrame(
        {
            "chrom": normalise_chromosomes(chromosomes),
            "pos": positions(table[pos], path),
            "cm": numbers(table[cm], path),
        }
    )


def _variants_and_columns(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return the variants, and the headings of the columns that describe them."""
    names = table_columns(path)
    roles = ["chrom", "pos", "rsid", "marker"]
    mapping = {role: name for role in roles if (name := find_column(names, *SPELLINGS[role]))}
    if mapping:
        mapping |= {role: name for role, spellings in _ALLELES.items() if (name := find_column(names, *spellings))}
        used, text = list(mapping.values()), [name for role, name in mapping.items() if role != "pos"]
        table = read_table(path, columns=used, text_columns=text)
    else:
        names, used = table_columns(path, header=False), []
        table = read_table(path, header=False, text_columns=names)
        roles = _PLINK_COLUMNS if len(names) == 6 else ["rsid"] if len(names) == 1 else []
        mapping = dict(zip(roles, names, strict=False))
    if not ({"rsid", "marker"} & set(mapping) or {"chrom", "pos"} <= set(mapping)):
        raise InputError(
            f"{path}: it needs an `rsid` column, or `chrom` and `pos`; it has {listing(table_columns(path))}"
        )
    absent = pd.Series(np.nan, table.index, "str")
    column = {role: table[mapping[role]] if role in mapping else absent for role in (*_PLINK_COLUMNS, "marker")}
    ids = column["rsid"].fillna(column["marker"])
    variants = pd.DataFrame(
        {"chrom": normalise_chromosomes(column["chrom"]), "pos": positions(column["pos"], path), "rsid": ids}
    )
    variants = variants.assign(ref=column["ref"].str.upper(), alt=column["alt"].str.upper())
    if "pos" not in mapping:
        variants = variants.fillna(placed_ids(ids).rename(columns={"a": "ref", "b": "alt"}))
    return variants, used
