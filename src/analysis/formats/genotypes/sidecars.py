"""This module reads the files beside genotypes: .bim and .pvar for variants; .fam, .psam and .sample for people."""

import re
from os.path import commonprefix
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from analysis.formats.cells import by_distinct, single_ids
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.genotypes.opening import damaged, read_once
from analysis.runtime.errors import InputError

QUALITY_KEYS = ("R2", "DR2", "INFO")  # imputation quality as Minimac, Beagle and IMPUTE write it
_HEADER_LINES = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*##.*\n)*\s*")
_NAMES_COLUMNS = re.compile(rb"#|(?:\S+[ \t]+)*IID\s")  # R and spreadsheets leave the # out
# Imputation servers label the typed variants in FILTER, and DeepVariant the sites that it calls 0/0.
PASSING_FILTERS = frozenset({"PASS", ".", "GENOTYPED", "GENOTYPED_ONLY", "TYPED", "TYPED_ONLY", "IMPUTED", "RefCall"})
_SEX = {"1": 1.0, "m": 1.0, "male": 1.0, "2": 0.0, "f": 0.0, "female": 0.0}
_BIM_COLUMNS = {6: ["CHROM", "ID", "CM", "POS", "ALT", "REF"], 5: ["CHROM", "ID", "POS", "ALT", "REF"]}


def variant_table(records: pd.DataFrame) -> pd.DataFrame:
    """Make the columns that every format shares, from chrom, pos, rsid, ref, alt and, if known, cm and info."""
    table = pd.DataFrame(
        {
            "chrom": normalise_chromosomes(records["chrom"]).astype("str"),
            "pos": records["pos"].astype(np.int64),
            "rsid": records["rsid"].mask(records["rsid"].isin([".", ""])).astype("str"),
            "ref": records["ref"].astype("str").str.upper(),
            "alt": records["alt"].astype("str").str.upper(),
            "cm": records["cm"] if "cm" in records and records["cm"].any() else np.nan,
        }
    )
    return table.assign(info=records["info"]) if "info" in records and records["info"].notna().any() else table


def people_table(path: Path, columns: pd.DataFrame) -> pd.DataFrame:
    """Return `id`, `sex` and the file's other columns as text. If IIDs repeat across families, IDs are FID_IID."""
    ids = single_ids(columns["IID"].astype("str"))
    if not ids.is_unique and "FID" in columns:
        ids = columns["FID"] + "_" + ids
    if not ids.is_unique:
        repeated = columns["IID"][ids.duplicated()].iloc[0]
        raise InputError(f"{path.name}: the ID {repeated!r} names more than one person. Give each a unique ID.")
    sex = next((name for name in columns if name.upper() == "SEX"), None)
    coded = columns[sex].str.lower().str.removesuffix(".0").map(_SEX).astype(float) if sex else np.nan
    others = columns.drop(columns=[sex, "id"], errors="ignore")
    return pd.concat([pd.DataFrame({"id": ids, "sex": coded}), others], axis=1)


@read_once
def read_variant_file(path: Path) -> pd.DataFrame:
    """Read a .bim or .pvar, with a row for each ALT allele: `record` is its line, and `allele` its number there.

    Rows of one multi-allelic site share a number in `site`. Where the file calls for them, `passed` says whether a
    site passes its FILTER, and `end` is the last position of a reference block. SITE and END are columns of our own.
    """
    fields, has_header = _fields(path)
    if not has_header:
        if fields.num_columns not in _BIM_COLUMNS:
            raise InputError(
                f"{path.name} has {fields.num_columns} columns. A .bim has six: chromosome, ID, cM, position, A1, A2."
            )
        fields = fields.rename_columns(_BIM_COLUMNS[fields.num_columns])
    _require(path, fields, ["CHROM", "POS", "ID", "REF", "ALT"])
    records = fields.select(["CHROM", "ID", "REF", "ALT"]).rename_columns(["chrom", "rsid", "ref", "alt"]).to_pandas()
    records["pos"] = _numbers(path, fields, "POS")
    if "CM" in fields.column_names:
        records["cm"] = _numbers(path, fields, "CM")
    if "INFO" in fields.column_names:
        records["info"] = _quality(fields["INFO"])
    table = variant_table(records).assign(record=np.arange(len(records)), allele=1)
    table["site"] = (
        _numbers(path, fields, "SITE").astype(np.int64) if "SITE" in fields.column_names else table["record"]
    )
    if "END" in fields.column_names and (ends := _numbers(path, fields, "END")).any():
        table["end"] = ends.astype(np.int64)
    if "FILTER" in fields.column_names:
        passed = by_distinct(fields["FILTER"].to_pandas(), lambda labels: labels.fillna(".").map(_passes))
        table = table if passed.all() else table.assign(passed=passed)
    if has_header and table["alt"].str.contains(",", regex=False).any():
        table = table.assign(alt=table["alt"].str.split(",")).explode("alt", ignore_index=True)
        table = table.assign(alt=table["alt"].astype("str"), allele=table.groupby("record").cumcount() + 1)
    return _without_shared_bases(table) if len(table) > table["site"].iloc[-1:].sum() + 1 else table


def _passes(labels: str) -> bool:
    return PASSING_FILTERS.issuperset(labels.split(";"))


def _without_shared_bases(table: pd.DataFrame) -> pd.DataFrame:
    """Trim what the other alleles of its site have added to a variant: in `AT GT,A`, the first is the SNP A>G."""
    padded = table["site"].duplicated(keep=False) & (table["ref"].str.len() > 1) & (table["alt"].str.len() > 1)
    padded &= ~table["alt"].str.contains(r"[^A-Z]")
    trimmed = []
    for pos, ref, alt in table.loc[padded, ["pos", "ref", "alt"]].itertuples(index=False):
        end = min(len(commonprefix([ref[::-1], alt[::-1]])), len(ref) - 1, len(alt) - 1)
        ref, alt = ref[: len(ref) - end], alt[: len(alt) - end]
        start = min(len(commonprefix([ref, alt])), len(ref) - 1, len(alt) - 1)
        trimmed.append((pos + start, ref[start:], alt[start:]))
    for name, values in zip(("pos", "ref", "alt"), zip(*trimmed, strict=True), strict=False):
        table.loc[padded, name] = list(values)
    return table


@read_once
def read_sample_file(path: Path) -> pd.DataFrame:
    """Read a .fam (with any number of phenotypes), a .psam (with or without FID) or an Oxford .sample."""
    fields, has_header = _fields(path)
    if path.suffix == ".sample":
        names = [column[0].as_py() for column in fields.columns]
        identifiers = ["FID", "IID"] if [name.upper() for name in names[1:2]] == ["ID_2"] else ["IID"]
        fields = fields.slice(2).rename_columns(identifiers + names[len(identifiers) :])
    elif not has_header:
        names = ["FID", "IID", "PAT", "MAT", "SEX", *(f"PHENO{i}" for i in range(1, fields.num_columns))]
        fields = fields.rename_columns(names[: fields.num_columns])
    _require(path, fields, ["IID"])
    return people_table(path, fields.to_pandas())


def _fields(path: Path) -> tuple[pa.Table, bool]:
    """Return all fields as text, and whether a first line named them."""
    try:
        with pa.input_stream(path) as stream:
            text = stream.read()
    except OSError as error:
        raise damaged(path, error) from None
    text = text[_HEADER_LINES.match(text).end() :].replace(b'"', b"")  # type: ignore[union-attr]
    if not text:
        raise InputError(f"{path.name} is empty. Copy or export it again.")
    has_header = path.suffix != ".sample" and bool(_NAMES_COLUMNS.match(text))
    if not (has_header and b"\t" in _first_line(text)):  # under a tab-separated header, a value may hold spaces
        text = text.replace(b" ", b"\t")
    try:
        table = _split_at_tabs(text, has_header)
        if not any(column.null_count for column in table.columns):
            return table, has_header
    except pa.ArrowInvalid:
        pass
    try:
        unpadded = b"\n".join(re.sub(rb"\t+", b"\t", line.strip()) for line in text.splitlines())
        return _split_at_tabs(unpadded + b"\n", has_header), has_header
    except pa.ArrowInvalid as error:
        raise InputError(f"{path.name}: {str(error)[:200]}. Every line needs the same fields, in UTF-8.") from None


def _first_line(text: bytes) -> bytes:
    return re.match(rb"[^\r\n]*", text)[0]  # type: ignore[index]


def _split_at_tabs(text: bytes, has_header: bool) -> pa.Table:
    numbered = [str(i) for i in range(_first_line(text).count(b"\t") + 1)]
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=numbered, block_size=1 << 24),  # an indel's alleles can fill a small block
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(numbered, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )
    if not has_header:
        return table
    if b" " in text:
        table = pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], numbered)
    return table.slice(1).rename_columns([(column[0].as_py() or "").lstrip("#") for column in table.columns])


def _require(path: Path, fields: pa.Table, names: list[str]) -> None:
    if absent := [name for name in names if name not in fields.column_names]:
        raise InputError(f"{path.name} has no column {', '.join(absent)}. Export it again with PLINK.")


def _numbers(path: Path, fields: pa.Table, name: str) -> np.ndarray:
    try:
        values = pc.cast(fields[name], pa.float64()).to_numpy()
    except pa.ArrowInvalid as error:
        raise InputError(f"{path.name}, column {name}: {error}. It must hold numbers.") from None
    if name == "POS" and not np.isfinite(values).all():
        raise InputError(
            f"{path.name}, column POS: {values[~np.isfinite(values)][0]} is no position. Use 0 if unknown."
        )
    return values


def _quality(info: pa.ChunkedArray) -> np.ndarray:
    found = [pc.extract_regex(info, rf"(?:^|;){key}=(?P<value>\d*\.?\d+(?:[eE]-?\d+)?)") for key in QUALITY_KEYS]
    return pc.cast(pc.coalesce(*(pc.struct_field(each, "value") for each in found)), pa.float64()).to_numpy()
