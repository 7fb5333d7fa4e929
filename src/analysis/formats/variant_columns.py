"""The columns that say which variant a row of a GWAS or weight file is about."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.formats.cells import bad_value, by_distinct
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.columns import column_key, find_column, listing, require_column
from analysis.formats.layouts import SPELLINGS
from analysis.runtime.errors import InputError

VARIANT_COLUMNS = ["chrom", "pos", "rsid", "effect_allele", "other_allele"]
TEXT_ROLES = ("chrom", "rsid", "marker", "effect_allele", "other_allele", "ref", "alt", "alleles", "strand")
VARIANT_ROLES = ("pos", *TEXT_ROLES)

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_NUMBERED_BASES = {"1": "A", "2": "C", "3": "G", "4": "T"}
_PLACED_ID = (
    r"(?i)^(?:chr)?(?P<chrom>\d\d?|X|Y|MT?)[:_-](?P<pos>\d+)(?:[:_-](?P<a>[ACGT]+)[:_/-](?P<b>[ACGT]+))?(?:$|[:_])"
)


def reverse_complement(alleles: pd.Series) -> pd.Series:
    """Alleles that are not bases, such as I and D, stay as they are."""

    def turned(text: pd.Series) -> pd.Series:
        return text.mask(text.str.fullmatch("[ACGT]+"), text.str.translate(_COMPLEMENT).str[::-1])

    return by_distinct(alleles, turned)


def declared_columns(
    names: list[str], columns: dict[str, str] | None, roles: Iterable[str], path: Path
) -> dict[str, str]:
    """The study file's `columns:`, checked."""
    known = list(roles)
    if unknown := [role for role in columns or {} if role not in known]:
        raise InputError(
            f"{path}: `columns` has the unknown key {unknown[0]!r}; write it as {{effect_allele: YOUR_COLUMN}}, "
            f"with keys among {', '.join(known)}"
        )
    return {role: require_column(names, name, path) for role, name in (columns or {}).items()}


def spelled_columns(names: list[str], roles: Iterable[str], declared: dict[str, str]) -> dict[str, str]:
    """Each role's column: the declared one, or else the best spelling among those not declared."""
    free = [name for name in names if name not in declared.values()]
    return {role: name for role in roles if (name := find_column(free, *SPELLINGS[role]))} | declared


def with_alleles(mapping: dict[str, str], names: list[str], path: Path) -> tuple[dict[str, str], str]:
    """Settle which allele the effects belong to, and say by what convention."""
    mapping = dict(mapping)
    if "effect_allele" in mapping:
        convention = "the column is named as the effect allele"
    else:
        mapping["effect_allele"], convention = _conventional_effect_allele(mapping, names, path)
    effect = column_key(mapping["effect_allele"])
    partners = {
        "a1": ("a2", "a0"), "a2": ("a1",), "a0": ("a1",), "al1": ("al2",), "al2": ("al1",),
        "allele0": ("allele1",), "allele1": ("allele0", "allele2"), "allele2": ("allele1",),
    }  # fmt: skip
    if "other_allele" not in mapping and (partner := find_column(names, *partners.get(effect, ()))):
        mapping["other_allele"] = partner
    unused = ("ref", "alt", "alleles") if "other_allele" in mapping else ()
    return {role: name for role, name in mapping.items() if role not in unused}, convention


def _conventional_effect_allele(mapping: dict[str, str], names: list[str], path: Path) -> tuple[str, str]:
    def has(*spellings: str) -> str | None:
        return find_column(names, *spellings)

    first, second = has("allele1"), has("allele2")
    if first and has("allele0"):
        return first, "ALLELE1 beside ALLELE0, as in BOLT-LMM and REGENIE"
    if second and has("af_allele2", "ac_allele2"):
        return second, "Allele2, as in SAIGE and BioBank Japan"
    if first and has("markername", "freq1") and has("effect", "zscore", "direction"):
        return first, "Allele1, as in METAL"
    munged = names[:5] == ["SNP", "CHR", "BP", "A1", "A2"] and has("frq", "imputation_snp", "flipped")
    if (a1 := has("a1", "al1")) and not munged and not has("a2_freq", "freq_a2", "af2"):
        return a1, "A1, as in PLINK, GCTA, LDSC and the PGC"
    if not (a1 or first):
        if "ref" in mapping and "other_allele" in mapping and has("rs_number"):
            return mapping["ref"], "reference_allele, as in GWAMA"
        if "alleles" in mapping or ("ref" in mapping and "alt" in mapping):
            return mapping.get("alt") or mapping[
                "alleles"
            ], "ALT, as in GWAS-VCF, FinnGen, Pan-UKB, GLGC and BioBank Japan"
    reason = (
        "this looks like MungeSumstats output, where it is A2 and not A1"
        if munged
        else f"its columns are {listing(names)}"
    )
    raise InputError(
        f"{path}: the header does not say which allele the effects belong to ({reason}). Look it up in the file's "
        "README and add `columns: {effect_allele: COLUMN, other_allele: COLUMN}`"
    )


def variant_table(table: pd.DataFrame, mapping: dict[str, str], path: Path) -> pd.DataFrame:
    """chrom, pos, rsid, effect_allele and other_allele; what the file lacks is missing."""
    absent = pd.Series(pd.arrays.ArrowStringArray(pa.nulls(len(table), pa.large_string())), table.index, "str")
    column = {role: table[mapping[role]] if role in mapping else absent for role in VARIANT_ROLES}
    effect, other = _alleles(column, mapping)
    variants = pd.DataFrame(
        {
            "chrom": normalise_chromosomes(column["chrom"]),
            "pos": positions(column["pos"], path),
            "rsid": _first_id(column["rsid"]) if "rsid" in mapping else column["marker"],
            "effect_allele": effect,
            "other_allele": other,
        }
    )
    if not {"chrom", "pos"} <= set(mapping) or other.isna().all():
        variants = _completed_from_ids(variants, column["marker"].fillna(column["rsid"]))
    if "strand" in mapping and (reverse := column["strand"] == "-").any():
        for name in ("effect_allele", "other_allele"):
            variants[name] = variants[name].mask(reverse, reverse_complement(variants[name]))
    return variants


def positions(values: pd.Series, path: Path) -> pd.Series:
    """Whole numbers, with or without thousands separators; zero and below mean unplaced."""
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
    """chrom, pos and the alleles a and b of IDs such as 1:100:A:G; missing for other IDs."""
    found = pc.extract_regex(pa.array(ids), _PLACED_ID)
    parts = {name: pc.utf8_upper(pc.struct_field(found, name)) for name in ("chrom", "pos", "a", "b")}
    places = pa.table(parts).to_pandas().set_axis(ids.index).replace("", np.nan)
    return places.assign(chrom=normalise_chromosomes(places["chrom"]), pos=places["pos"].astype("Int64"))


def _completed_from_ids(variants: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """An ID's two alleles may come in either order."""
    places, effect = placed_ids(ids), variants["effect_allele"]
    other = places["b"].where(places["a"] == effect, places["a"].where(places["b"] == effect))
    return variants.fillna(places[["chrom", "pos"]].assign(other_allele=other))
