"""This module reads the columns that say which variant a row of a GWAS or weight file is about."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.formats.cells import bad_value, by_distinct
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.layouts import ColumnMap
from analysis.runtime.input_files import PLACEHOLDER, chromosome_files

VARIANT_COLUMNS = ["chrom", "pos", "rsid", "effect_allele", "other_allele"]
TEXT_ROLES = ("chrom", "rsid", "marker", "effect_allele", "other_allele", "ref", "alt", "alleles", "strand")
VARIANT_ROLES = ("pos", *TEXT_ROLES)

_GWAS_CATALOG_LAYOUTS = ("gwas-ssf", "gwas-catalog-hm")  # Their 25 is not PLINK's.
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_NUMBERED_BASES = {"1": "A", "2": "C", "3": "G", "4": "T"}
_PLACED_ID = (
    r"(?i)^(?:chr)?(?P<chrom>\d\d?|X|Y|MT?)[:_-](?P<pos>\d+)(?:[:_-](?P<a>[ACGT]+)[:_/-](?P<b>[ACGT]+))?(?:$|[:_])"
)


def reverse_complement(alleles: pd.Series) -> pd.Series:
    """Turn alleles to the other strand. Those that are not bases, such as I and D, stay as they are."""

    def turned(text: pd.Series) -> pd.Series:
        return text.mask(text.str.fullmatch("[ACGT]+"), text.str.translate(_COMPLEMENT).str[::-1])

    return by_distinct(alleles, turned)


def variant_table(table: pd.DataFrame, columns: ColumnMap, path: Path) -> pd.DataFrame:
    """Return chrom, pos, rsid, effect_allele and other_allele. What the file lacks is missing."""
    mapping, layout = columns.mapping, columns.layout
    absent = pd.Series(pd.arrays.ArrowStringArray(pa.nulls(len(table), pa.large_string())), table.index, "str")
    column = {role: table[mapping[role]] if role in mapping else absent for role in VARIANT_ROLES}
    if layout.allele_in_id:
        places = placed_ids(column["marker"])
        effect, other = (places[name] for name in ("ab" if layout.allele_in_id == "first" else "ba"))
    else:
        effect, other = _alleles(column, mapping)
    if layout.name in _GWAS_CATALOG_LAYOUTS:
        column["chrom"] = by_distinct(column["chrom"], lambda names: names.replace({"25": "MT"}))
    variants = pd.DataFrame(
        {
            "chrom": normalise_chromosomes(column["chrom"]),
            "pos": positions(column["pos"], path),
            "rsid": _first_id(column["rsid"]) if "rsid" in mapping else column["marker"],
            "effect_allele": effect,
            "other_allele": other,
        }
    )
    if layout.allele_in_id:
        variants = variants.fillna(places[["chrom", "pos"]])
    elif not {"chrom", "pos"} <= set(mapping) or other.isna().all():
        variants = _completed_from_ids(variants, column["marker"].fillna(column["rsid"]))
    if "strand" in mapping and (reverse := column["strand"] == "-").any():
        for name in ("effect_allele", "other_allele"):
            variants[name] = variants[name].mask(reverse, reverse_complement(variants[name]))
    return variants


def describe_variant(row: pd.Series) -> str:
    """Put one row of `variant_table` into words."""
    place = f"{row['chrom']}:{row['pos']}" if pd.notna(row["pos"]) else None
    name = " at ".join(dict.fromkeys(str(part) for part in (row["rsid"], place) if pd.notna(part)))
    other = f", other allele {row['other_allele']}" if pd.notna(row["other_allele"]) else ""
    return f"{name}, effect allele {row['effect_allele']}{other}"


def absent_chromosomes(path: Path) -> list[str]:
    """Return a warning if a path with `{chrom}` finds no file for some autosome."""
    if PLACEHOLDER not in str(path):
        return []
    found = {str(file) for file in chromosome_files(path)}
    absent = [
        str(chrom)
        for chrom in range(1, 23)
        if not found & {str(path).replace(PLACEHOLDER, text) for text in (str(chrom), f"{chrom:02}")}
    ]
    return [f"there is no file for chromosome {', '.join(absent)}"] if absent else []


def positions(values: pd.Series, path: Path) -> pd.Series:
    """Parse whole numbers, with or without thousands separators. Zero and below mean unplaced."""
    parsed = values
    if not pd.api.types.is_numeric_dtype(values):
        grouped = values.str.fullmatch("[0-9]{1,3}([,.' \xa0\u202f][0-9]{3})+")
        parsed = pd.to_numeric(values.mask(grouped, values.str.replace(r"\D", "", regex=True)), errors="coerce")
    if (
        not pd.api.types.is_integer_dtype(parsed)
        and (bad := values.notna() & ~((parsed % 1 == 0) & (parsed < 2**62))).any()
    ):
        raise bad_value(
            path, values, bad, "which is not a base-pair position; name the right column with `columns: {pos: ...}`"
        )
    whole = parsed.fillna(0).to_numpy(np.int64)
    return pd.Series(pd.arrays.IntegerArray(whole, whole <= 0), values.index)


def _alleles(column: dict[str, pd.Series], mapping: dict[str, str]) -> tuple[pd.Series, pd.Series]:
    effect, other, ref, alt = (
        pc.ascii_upper(pa.array(column[role])).to_pandas().set_axis(column[role].index)
        for role in ("effect_allele", "other_allele", "ref", "alt")
    )
    if mapping.get("alleles") == mapping["effect_allele"]:
        effect, other = effect.str.replace(r"^.*/", "", regex=True), effect.str.replace(r"/.*$", "", regex=True)
    elif "other_allele" not in mapping:
        other = ref.mask(ref == effect, alt)
    numbered = effect.iloc[:1].isin(_NUMBERED_BASES).any() and {*effect.dropna().unique(), *other.dropna().unique()}
    if numbered and numbered & {"3", "4"}:  # 1 and 2 alone may be mere labels.
        return effect.replace(_NUMBERED_BASES), other.replace(_NUMBERED_BASES)
    return effect, other


def _first_id(ids: pd.Series) -> pd.Series:
    several = ids.str.contains(",", regex=False)
    return ids.str.replace(r"^(rs\d+),.*", r"\1", regex=True) if several.any() else ids


def placed_ids(ids: pd.Series) -> pd.DataFrame:
    """Split IDs such as 1:100:A:G into chrom, pos and the alleles a and b, which are missing for other IDs."""
    found = pc.extract_regex(pa.array(ids), _PLACED_ID)
    parts = {name: pc.utf8_upper(pc.struct_field(found, name)) for name in ("chrom", "pos", "a", "b")}
    places = pa.table(parts).to_pandas().set_axis(ids.index).replace("", np.nan)
    return places.assign(chrom=normalise_chromosomes(places["chrom"]), pos=places["pos"].astype("Int64"))


def _completed_from_ids(variants: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Fill in places and other alleles from the IDs, whose two alleles may come in either order."""
    places, effect = placed_ids(ids), variants["effect_allele"]
    other = places["b"].where(places["a"] == effect, places["a"].where(places["b"] == effect))
    return variants.fillna(places[["chrom", "pos"]].assign(other_allele=other))
