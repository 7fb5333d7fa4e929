"""Score files: the PGS Catalog's in all their versions, PLINK's --score input, and tables of weights."""

import gzip
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from analysis.formats.codes import yes_no
from analysis.formats.columns import column_key, find_column, listing
from analysis.formats.file_table import FileTable
from analysis.formats.layouts import SPELLINGS
from analysis.formats.people import measured
from analysis.formats.sumstats import log_odds, odds_ratio_warnings
from analysis.formats.tables import read_table, table_columns, table_preamble
from analysis.formats.variant_columns import (
    TEXT_ROLES,
    VARIANT_ROLES,
    declared_columns,
    spelled_columns,
    variant_table,
    with_alleles,
)
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.settings import canonical_build

DOSAGE_WEIGHTS = ["dosage_0_weight", "dosage_1_weight", "dosage_2_weight"]
_ROLES = [*VARIANT_ROLES, "weight", "beta", "odds_ratio", "eaf", *DOSAGE_WEIGHTS]
_UNSCORABLE = {"is_haplotype": "haplotype", "is_diplotype": "diplotype", "is_interaction": "interaction"}
_MODELS = {"dominant": (0, 1, 1), "recessive": (0, 0, 1)}
_DETAILS = (*_UNSCORABLE, "is_dominant", "is_recessive", "effect_type", "accession", "hm_rsID", "hm_inferOtherAllele")
_FORMAT_1_KEYS = {
    "reported_trait": "trait_reported",
    "original_genome_build": "genome_build",
    "number_of_variants": "variants_number",
}
_CATALOG_COLUMNS = {
    "rsid": "rsID",
    "chrom": "chr_name",
    "pos": "chr_position",
    "effect_allele": "effect_allele",
    "other_allele": "other_allele",
    "weight": "effect_weight",
}


@dataclass(frozen=True)
class WeightsHeader:
    metadata: dict[str, str]  # the Catalog's `#key=value` lines, under format 2's keys
    build: str | None  # of the positions that are read
    mapping: dict[str, str]  # role -> the file's column
    weights: dict[str, str]  # score -> its column of weights; empty if there are only weights by dosage
    details: dict[str, str]
    name: str
    has_header: bool = True
    first_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class WeightsReading:
    """How a weight file was read, and what was left out."""

    file: Path
    name: str
    header: dict[str, str]  # the Catalog's `#key=value` lines, under format 2's keys
    build: str | None
    mapping: dict[str, str]  # role -> the file's column
    warnings: tuple[str, ...]
    refused: tuple[dict[str, Any], ...]  # the variant, reason and weight of each row that cannot be scored

    def __str__(self) -> str:
        reasons = Counter(row["reason"] for row in self.refused)
        dropped = [f"Dropped {rows:,}: {reason}" for reason, rows in reasons.items()]
        title = f"Weights of {self.name} from {self.file.name}, on {self.build or 'a build that it does not state'}"
        return "\n".join([title, *dropped, *self.warnings])


class Weights(FileTable[WeightsReading]):
    """The weights of one score, with one row for each variant."""


def read_weights(path: Path | str, *, columns: dict[str, str] | None = None) -> Weights:
    """Read the weights of one score, in any known layout, as a DataFrame.

    Its columns are chrom, pos, rsid, effect_allele, other_allele and weight, with eaf where the file has it. A weight
    is per effect allele. Rows that are not additive have `dosage_0_weight` to `dosage_2_weight`, the score for each
    number of effect alleles. The result's `reading` has the file's header and build, and the rows that were refused.

    `columns` names the file's own column for any role, as in `{"weight": "beta_auto"}`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "cad.txt")
    ...     _ = file.write_text("#genome_build=hg19\\nrsID effect_allele effect_weight\\nrs1 A 0.2\\n")
    ...     weights = read_weights(file)
    >>> weights[["rsid", "effect_allele", "weight"]]
      rsid effect_allele  weight
    0  rs1             A     0.2
    >>> weights.reading.build
    'GRCh37'
    """
    sets = read_weight_sets(path, columns=columns)
    if len(sets) > 1:
        raise InputError(
            f"{path}: it holds several scores ({listing(sets)}); pick one with `columns: {{weight: COLUMN}}`"
        )
    return next(iter(sets.values()))


def read_weight_sets(path: Path | str, *, columns: dict[str, str] | None = None) -> dict[str, Weights]:
    """Every score of a file, by name, each as `read_weights` gives it."""
    path = Path(path)
    header = read_weights_header(path, columns=columns)
    mapping = header.mapping
    text = [*(mapping[role] for role in TEXT_ROLES if role in mapping), *header.details.values()]
    wanted = [*mapping.values(), *header.weights.values(), *text]
    table = read_table(
        path, columns=wanted, text_columns=text, header=header.has_header, first_names=header.first_names
    )
    details = table[list(header.details.values())].set_axis(list(header.details), axis=1)
    variants = _with_harmonised_details(variant_table(table, mapping, path), details)
    numeric = {role: measured(table[mapping[role]], path, plink=False) for role in DOSAGE_WEIGHTS if role in mapping}
    if "eaf" in mapping and pd.api.types.is_numeric_dtype(table[mapping["eaf"]]):
        numeric["eaf"] = table[mapping["eaf"]].where(table[mapping["eaf"]].between(0, 1))
    sets = {}
    for name, column in (header.weights or {header.name: ""}).items():
        weight, warnings = _weights(table, column, header, path, declared=bool({"weight", "beta"} & set(columns or {})))
        frame = _with_models(variants.assign(weight=weight, **numeric), details, path)
        stacked = "accession" in details and details["accession"].nunique() > 1
        for score, rows in frame.groupby(details["accession"], sort=False) if stacked else [(name, frame)]:
            kept, refused = _scorable(rows, details, path)
            notes = (*warnings, *_count_warnings(len(rows), header))
            reading = WeightsReading(path, str(score), header.metadata, header.build, mapping, notes, tuple(refused))
            sets[str(score)] = scorable = Weights.of(kept, reading)
            scorable.attrs = {"header": header.metadata, "build": header.build, "mapping": mapping}
            scorable.attrs |= {"warnings": list(notes), "refused": refused}
    return sets


def read_weights_header(path: Path, *, columns: dict[str, str] | None = None) -> WeightsHeader:
    """Reads only the top of the file."""
    names, metadata = table_columns(path), _metadata(table_preamble(path))
    name = metadata.get("pgs_id") or metadata.get("omicspred_id") or metadata.get("pgs_name") or path.name.split(".")[0]
    if len(names) > 1 and re.fullmatch("[ACGT]+", names[1]):
        return _headerless(path, metadata, name)
    if names and names[0].count(":") >= 3 and not columns:
        return _by_position(metadata, name, has_header=True)
    if find_column(names, "id_1") and find_column(names, "id_2"):
        raise InputError(f"{path}: its rows are interactions between pairs of variants, which cannot be scored")
    declared = declared_columns(names, columns, _ROLES, path)
    mapping, build = spelled_columns(names, _ROLES, declared), metadata.get("genome_build")
    chrom, pos = find_column(names, "hm_chr"), find_column(names, "hm_pos")
    if chrom and pos and "pos" not in declared:
        mapping |= {"chrom": chrom, "pos": pos}
        named = re.search(r"hmPOS_(GRCh3[78])", path.name)
        build = metadata.get("hmpos_build") or (named[1] if named else None)
    mapping, _ = with_alleles(mapping, names, path)
    if not ({"rsid", "marker"} & set(mapping) or {"chrom", "pos"} <= set(mapping)):
        raise InputError(
            f"{path}: no column places the variants; add `columns: {{rsid: COLUMN}}`, or `chrom` and `pos`"
        )
    if column_key(mapping.get("beta", "")) == "b" and "beta" not in declared and not find_column(names, "se"):
        del mapping["beta"]  # Outside GCTA's output, B is as likely to be the second of several scores.
    effects = ("weight", "beta", "odds_ratio")
    chosen = next((role for source in (declared, mapping) for role in effects if role in source), None)
    mapping = {role: column for role, column in mapping.items() if role == chosen or role not in effects}
    details = {detail: column for detail in _DETAILS if (column := find_column(names, detail))}
    weights = {name: mapping[chosen]} if chosen else _unnamed_weights(path, names, mapping)
    build = None if build in (None, "", "NR") else canonical_build(str(build))
    return WeightsHeader(metadata, build, mapping, weights, details, name)


def write_weights(path: Path | str, weights: pd.DataFrame, header: Mapping[str, object] | None = None) -> None:
    """Write weights as a PGS Catalog scoring file of format 2.0, gzipped if its name ends in `.gz`.

    `weights` is a table like that of `read_weights`. `header` holds the Catalog's fields, such as `genome_build` and
    `trait_reported`. The same input always gives the same bytes.

    >>> import tempfile
    >>> weights = pd.DataFrame({"chrom": ["1"], "pos": 100, "effect_allele": "A", "other_allele": "G", "weight": 0.2})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_weights(f"{folder}/cad.txt.gz", weights, {"genome_build": "GRCh38"})
    ...     read_weights(f"{folder}/cad.txt.gz").reading.build
    'GRCh38'
    """
    path = Path(path)
    known = {"genome_build": weights.reading.build} if isinstance(weights, Weights) else {}
    header = known | dict(header or {})
    name = header.get("pgs_name") or header.get("pgs_id") or path.name.split(".")[0]
    required = {"pgs_id": name, "pgs_name": name, "trait_reported": "NR", "genome_build": "NR", "weight_type": "beta"}
    fields = (
        required
        | {key: value for key, value in header.items() if value is not None}
        | {"variants_number": len(weights)}
    )
    lines = [
        "###PGS CATALOG SCORING FILE - see https://www.pgscatalog.org/downloads/#dl_ftp_scoring",
        "#format_version=2.0",
        "##POLYGENIC SCORE (PGS) INFORMATION",
        *(
            f"#{key}={' '.join(str(value).replace('=', ':').split())}"
            for key, value in fields.items()
            if key != "format_version"
        ),
        "\t".join(_CATALOG_COLUMNS.values()),
    ]
    # A dot, not an empty cell, or programs that split at white space would shift the columns.
    table = (
        weights.reindex(columns=list(_CATALOG_COLUMNS)).astype({"rsid": "str", "pos": "Int64"}).fillna({"rsid": "."})
    )
    body = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), body, options)
    content = "\n".join([*lines, ""]).encode() + body.getvalue().to_pybytes()
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(content, compresslevel=4, mtime=0) if path.suffix == ".gz" else content)


def _metadata(lines: tuple[str, ...]) -> dict[str, str]:
    pairs = [found.groups() for line in lines if (found := re.match(r'"?#\s*([^#=]+?)\s*=\s*(.*?)["\s,;]*$', line))]
    keyed = {key.lower().replace(" ", "_"): value for key, value in pairs}
    return {_FORMAT_1_KEYS.get(key, key): value for key, value in keyed.items()}


def _headerless(path: Path, metadata: dict[str, str], name: str) -> WeightsHeader:
    weights = table_columns(path, header=False)[2:]
    if len(weights) != 1:
        problem = "lists alleles but no weights" if not weights else "has no header row"
        raise InputError(f"{path}: it {problem}; give it the header `id effect_allele effect_weight` and those columns")
    return _by_position(metadata, name, has_header=False)


def _by_position(metadata: dict[str, str], name: str, *, has_header: bool) -> WeightsHeader:
    """PLINK's default --score layout: ID, allele, weight. eMERGE heads the IDs CHR:BP:A1:A2, and repeats names."""
    mapping = {"marker": "first column", "effect_allele": "second column", "weight": "third column"}
    return WeightsHeader(metadata, None, mapping, {name: mapping["weight"]}, {}, name, has_header, (*mapping.values(),))


def _unnamed_weights(path: Path, names: list[str], mapping: dict[str, str]) -> dict[str, str]:
    """In PLINK's --score layout, each column after the ID and the allele is a score."""
    if set(DOSAGE_WEIGHTS) <= set(mapping):
        return {}
    spelled = {column_key(spelling) for spellings in SPELLINGS.values() for spelling in spellings} - {"b"}
    others = [name for name in names if name not in mapping.values()]
    if not others or any(column_key(name) in spelled for name in others):
        raise InputError(f"{path}: no column holds weights; add `columns: {{weight: COLUMN}}`, from {listing(names)}")
    return {name.removeprefix("effect_weight_"): name for name in others}


def _weights(
    table: pd.DataFrame, column: str, header: WeightsHeader, path: Path, *, declared: bool
) -> tuple[np.ndarray, list[str]]:
    if not column:
        return np.full(len(table), np.nan), []
    if "odds_ratio" in header.mapping:
        return log_odds(table[column], path), []
    weights = measured(table[column], path, plink=False).to_numpy()
    return weights, [] if declared else odds_ratio_warnings(weights, column, path, "weight")


def _with_harmonised_details(variants: pd.DataFrame, details: pd.DataFrame) -> pd.DataFrame:
    if "hm_rsID" in details:
        variants["rsid"] = details["hm_rsID"].fillna(variants["rsid"])
    if "hm_inferOtherAllele" in details:
        inferred = details["hm_inferOtherAllele"]
        variants["other_allele"] = variants["other_allele"].fillna(inferred.mask(inferred.str.contains("/")))
    return variants


def _flag(details: pd.DataFrame, name: str, path: Path) -> pd.Series:
    return yes_no(details[name], path) == 1 if name in details else pd.Series(False, details.index)


def _with_models(frame: pd.DataFrame, details: pd.DataFrame, path: Path) -> pd.DataFrame:
    for model, multiples in _MODELS.items():
        rows = _flag(details, f"is_{model}", path)
        if "effect_type" in details:
            rows |= details["effect_type"].str.lower().str.removeprefix("is_") == model
        if rows.any():
            for name, multiple in zip(DOSAGE_WEIGHTS, multiples, strict=True):
                frame.loc[rows, name] = multiple * frame.loc[rows, "weight"] + 0.0
    return frame


def _scorable(frame: pd.DataFrame, details: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    details = details.loc[frame.index]
    by_dosage = frame.reindex(columns=DOSAGE_WEIGHTS).notna()
    faults = {reason: _flag(details, name, path) for name, reason in _UNSCORABLE.items()}
    faults["both dominant and recessive"] = _flag(details, "is_dominant", path) & _flag(details, "is_recessive", path)
    faults["no weight"] = ~by_dosage.all(axis=1) & (frame["weight"].isna() | by_dosage.any(axis=1))
    faults["no effect allele"] = frame["effect_allele"].isna()
    refused, keep = [], pd.Series(True, frame.index)
    for reason, rows in faults.items():
        for row in frame[rows & keep].itertuples():
            place = None if pd.isna(row.pos) else f"{row.chrom}:{row.pos}"
            label = " ".join(
                str(part) for part in (row.rsid if pd.notna(row.rsid) else place, row.effect_allele) if pd.notna(part)
            )
            refused.append(
                {
                    "variant": label or f"row {row.Index + 1}",
                    "reason": reason,
                    "weight": float(np.nan_to_num(row.weight)),
                }
            )
        keep &= ~rows
    if not keep.any():
        named = listing(f"{row['variant']} ({row['reason']})" for row in refused) or "it has no rows"
        raise InputError(f"{path}: no row can be scored: {named}")
    return frame[keep].reset_index(drop=True), refused


def _count_warnings(rows: int, header: WeightsHeader) -> list[str]:
    stated = header.metadata.get("variants_number", "")
    if stated.isdigit() and int(stated) != rows:
        return [f"the header says {int(stated):,} variants, but the file has {rows:,}"]
    return []
