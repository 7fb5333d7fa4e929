"""This module reads weight files in any known layout, and writes them in the PGS Catalog's."""

import gzip
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from analysis.formats.codes import yes_no
from analysis.formats.columns import column_key, find_column, listing
from analysis.formats.dialect import is_number
from analysis.formats.file_table import FileTable
from analysis.formats.layouts import (
    LAYOUTS,
    SPELLINGS,
    ColumnMap,
    DeclaredColumns,
    Layout,
    map_columns,
    named_layout,
    two_readings,
)
from analysis.formats.people import measured
from analysis.formats.sumstats import informative_columns, log_odds, odds_ratio_warnings
from analysis.formats.tables import read_table, table_columns, table_preamble
from analysis.formats.variant_columns import (
    TEXT_ROLES,
    VARIANT_ROLES,
    absent_chromosomes,
    describe_variant,
    variant_table,
)
from analysis.runtime.errors import InputError
from analysis.runtime.files import atomic
from analysis.runtime.settings import canonical_build

DOSAGE_WEIGHTS = ["dosage_0_weight", "dosage_1_weight", "dosage_2_weight"]
_EFFECTS = ("weight", "beta", "odds_ratio")
_ROLES = [*VARIANT_ROLES, *_EFFECTS, "eaf", *DOSAGE_WEIGHTS]
_UNSCORABLE = {"is_haplotype": "haplotype", "is_diplotype": "diplotype", "is_interaction": "interaction"}
_MODELS = {"dominant": (0, 1, 1), "recessive": (0, 0, 1)}
_DETAILS = (
    *_UNSCORABLE, "is_dominant", "is_recessive", "effect_type", "accession", "hm_rsID", "hm_inferOtherAllele",
    "weight_type", "OR", "HR",
)  # fmt: skip
_HEADLESS_ROWS = {"plink-score": "[ti]a[ni]", "prscs": "[int][tai][in]aa[ni]+"}  # as `_kinds` spells them
_LIKE_WEIGHTS = re.compile(
    r"(?i)(^|[\W_])(beta|weight|ldpred2?|lassosum2?|posterior)s?([\W_\d]|$)|^effect[\W_](?!allele)"
)
_NOT_WEIGHTS = re.compile(
    r"(?i)(^|[\W_])(se|sd|var|std\w*|p|pval\w*|pip|type|ci|lower|upper|95[lu]|dosage|fre?q\w*|af)([\W_]|$)"
)
_RATIOS = re.compile(r"(?i)((OR|HR|RR|(odds|hazard|risk) ratios?|relative risks?)\s*/?\s*)+")
_LEAST_TYPICAL_RATIO = 0.8
_HEAD_ROWS = 500
_CATALOG_BUILDS = ("GRCh37", "GRCh38", "NCBI36", "NR")
_OTHER_BUILD = "genome_build_name"
_CATALOG_FIELDS = {
    "POLYGENIC SCORE (PGS) INFORMATION": (
        "pgs_id", "pgs_name", "trait_reported", "trait_mapped", "trait_efo", "genome_build", "variants_number",
        "weight_type",
    ),
    "SOURCE INFORMATION": ("pgp_id", "citation"),
}  # fmt: skip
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
class WeightsHeader(ColumnMap):
    """This is what the top of a weight file says."""

    metadata: dict[str, str]  # the Catalog's `#key=value` lines, under format 2's keys
    name: str
    weights: dict[str, str]  # score -> its column of weights; empty if there are only weights by dosage
    build: str | None = None  # of the positions that are read
    details: dict[str, str] = field(default_factory=dict)
    has_header: bool = True
    draws: tuple[str, ...] = ()  # columns of posterior draws, whose mean is the weight


@dataclass(frozen=True)
class WeightsReading:
    """It records how a weight file was read, and what was left out."""

    file: Path
    name: str
    layout: str
    header: dict[str, str]  # the Catalog's `#key=value` lines, under format 2's keys
    build: str | None
    mapping: dict[str, str]  # role -> the file's column
    first_row: str
    warnings: tuple[str, ...]
    refused: tuple[dict[str, Any], ...]  # the variant, reason and weight of each row that cannot be scored

    def __str__(self) -> str:
        reasons = Counter(row["reason"] for row in self.refused)
        dropped = [f"Dropped {rows:,}: {reason}" for reason, rows in reasons.items()]
        title = (
            f"Weights of {self.name} from {self.file.name}, read as {self.layout}; build {self.build or 'not stated'}"
        )
        return "\n".join([title, *dropped, *self.warnings])


class Weights(FileTable[WeightsReading]):
    """These are the weights of one score, with one row for each variant."""


def read_weights(path: Path | str, *, format: str | None = None, columns: DeclaredColumns | None = None) -> Weights:
    """Read the weights of one score, in any known layout, as a DataFrame.

    Its columns are chrom, pos, rsid, effect_allele, other_allele and weight, with eaf where the file has it. A weight
    is per effect allele. Rows that are not additive have `dosage_0_weight` to `dosage_2_weight`, the score for each
    number of effect alleles. The result's `reading` has the file's header and build, and the rows that were refused.

    The layout is recognised from the file, unless `format` names it. `columns` names the file's own column for any
    role, as in `{"weight": "beta_auto"}`. With `{chrom}` in the path, the files of all chromosomes are read as one.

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
    sets = read_weight_sets(path, format=format, columns=columns)
    if len(sets) > 1:
        raise InputError(
            f"{path}: it holds several scores ({listing(sets)}); pick one with `columns: {{weight: COLUMN}}`"
        )
    return next(iter(sets.values()))


def read_weight_sets(
    path: Path | str, *, format: str | None = None, columns: DeclaredColumns | None = None
) -> dict[str, Weights]:
    """Read every score of a file, by name, each as `read_weights` gives it."""
    path = Path(path)
    return _read(path, read_weights_header(path, format=format, columns=columns))


def weights_summary(path: Path, *, format: str | None = None, columns: DeclaredColumns | None = None) -> str:
    """Say in one line which layout the file has and how its first row is read, without reading the rest."""
    header = read_weights_header(path, format=format, columns=columns)
    try:
        first_row = next(iter(_read(path, header, rows=_HEAD_ROWS).values())).reading.first_row
    except InputError:  # The top of a sorted file may be unlike the rest, so only a whole reading can refuse it.
        first_row = "none near the top can be used"
    return f"{path.name}: read as {header.layout.name} ({header.layout.title}); first row: {first_row}"


def _read(path: Path, header: WeightsHeader, rows: int | None = None) -> dict[str, Weights]:
    mapping = header.mapping
    text = [*(mapping[role] for role in TEXT_ROLES if role in mapping), *header.details.values()]
    wanted = [*mapping.values(), *header.weights.values(), *header.draws, *text]
    first_names = header.layout.headless
    table = read_table(
        path, columns=wanted, text_columns=text, header=header.has_header, first_names=first_names, rows=rows
    )
    if header.draws:
        table["weight"] = np.mean([measured(table[name], path, plink=False) for name in header.draws], axis=0)
    details = table[list(header.details.values())].set_axis(list(header.details), axis=1)
    variants = _with_harmonised_details(variant_table(table, header, path), details)
    numeric = {role: measured(table[mapping[role]], path, plink=False) for role in DOSAGE_WEIGHTS if role in mapping}
    if "eaf" in mapping and pd.api.types.is_numeric_dtype(table[mapping["eaf"]]):
        numeric["eaf"] = table[mapping["eaf"]].where(table[mapping["eaf"]].between(0, 1))
    sets = {}
    for name, column in (header.weights or {header.name: ""}).items():
        weight, warnings = _weights(table, column, header, details, path)
        frame = _with_models(variants.assign(weight=weight, **numeric), details, path)
        stacked = "accession" in details and details["accession"].nunique() > 1
        for score, own in frame.groupby(details["accession"], sort=False) if stacked else [(name, frame)]:
            kept, refused = _scorable(own, details, path)
            notes = (*warnings, *absent_chromosomes(path), *_count_warnings(len(own), header, path))
            reading = WeightsReading(
                file=path,
                name=str(score),
                layout=header.layout.name,
                header=header.metadata,
                build=header.build,
                mapping=mapping | ({"weight": column} if len(header.weights) > 1 else {}),
                first_row=_first_row(kept),
                warnings=notes,
                refused=tuple(refused),
            )
            sets[str(score)] = Weights.of(kept, reading)
    return sets


def read_weights_header(
    path: Path, *, format: str | None = None, columns: DeclaredColumns | None = None
) -> WeightsHeader:
    """Work out the layout, the columns and the build from the top of the file alone."""
    names, metadata = informative_columns(path), _metadata(table_preamble(path))
    name = metadata.get("pgs_id") or metadata.get("omicspred_id") or metadata.get("pgs_name") or file_stem(path)
    layout = named_layout(format, path) if format else None
    if _is_data(names):
        return _by_position(path, layout, metadata, name, has_header=False)
    if layout and layout.headless:
        raise InputError(
            f"{path}: it has a header row, and files of `format: {layout.name}` have none; remove `format`"
        )
    if names and names[0].count(":") >= 3 and not (columns or layout):  # eMERGE's files repeat names.
        return _by_position(path, LAYOUTS["plink-score"], metadata, name, has_header=True)
    if find_column(names, "id_1") and find_column(names, "id_2"):
        raise InputError(f"{path}: its rows are interactions between pairs of variants, which cannot be scored")
    found = map_columns(names, _ROLES, path, layout=layout, columns=columns)
    mapping, build = dict(found.mapping), metadata.get("genome_build")
    chrom, pos = find_column(names, "hm_chr"), find_column(names, "hm_pos")
    if chrom and pos and "pos" not in found.declared:
        mapping |= {"chrom": chrom, "pos": pos}
        named = re.search(r"hmPOS_(GRCh3[78])", path.name)
        build = metadata.get("hmpos_build") or (named[1] if named else None)
    if not ({"rsid", "marker"} & set(mapping) or {"chrom", "pos"} <= set(mapping)):
        raise InputError(
            f"{path}: no column places the variants; add `columns: {{rsid: COLUMN}}`, or `chrom` and `pos`"
        )
    chosen = _effect_column(found, names, path)
    mapping = {role: column for role, column in mapping.items() if role not in _EFFECTS} | chosen
    spare = [each for each in names if each not in mapping.values()]
    details = {detail: column for detail in _DETAILS if (column := find_column(spare, detail))}
    weights = (
        {name: next(iter(chosen.values()))} if chosen else _unnamed_weights(path, names, mapping, found.layout, name)
    )
    return WeightsHeader(
        found.layout, mapping, found.declared, metadata, name, weights, build and canonical_build(build), details
    )


def file_stem(path: Path) -> str:
    """Return a file's name without its extensions, and without any `_chr{chrom}`."""
    stem = re.sub(r"(?i)[._-]?(chr(om)?_?)?\{chrom\}", "", path.name).lstrip("._-").split(".")[0]
    return stem if stem not in ("", "txt", "tsv", "csv") or "{chrom}" not in path.name else "score"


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
    name = header.get("pgs_name") or header.get("pgs_id") or file_stem(path)
    fields = {"pgs_id": name, "pgs_name": name, "weight_type": "beta"}
    fields |= {key: value for key, value in header.items() if value is not None and key != "format_version"}
    fields["variants_number"] = len(weights)
    if (build := canonical_build(str(fields.get("genome_build", "NR")))) not in _CATALOG_BUILDS:
        fields |= {"genome_build": "NR", _OTHER_BUILD: build}  # The Catalog's programs stop at any other name.
    listed = [key for keys in _CATALOG_FIELDS.values() for key in keys]
    lines = ["###PGS CATALOG SCORING FILE - see https://www.pgscatalog.org/downloads/#dl_ftp_scoring"]
    lines.append("#format_version=2.0")
    for section, keys in _CATALOG_FIELDS.items():
        own = [key for key in fields if key not in listed] if section == "SOURCE INFORMATION" else []
        lines.append(f"##{section}")
        lines += [f"#{key}={' '.join(str(fields.get(key, 'NR')).replace('=', ':').split())}" for key in (*keys, *own)]
    table = _with_model_columns(weights).astype({"rsid": "str", "pos": "Int64"})
    # The Catalog takes only rsIDs, so other IDs move to its free text, unless nothing else places the variant.
    # A dot, not an empty cell, or programs that split at white space would shift the columns.
    ids = table["rsid"].fillna(".")
    table["rsid"] = ids.where(ids.str.fullmatch(r"rs\d+") | table["pos"].isna(), ".")
    if not table["rsid"].equals(ids):
        table.insert(len(table.columns), "variant_description", ids)
    lines.append("\t".join(_CATALOG_COLUMNS.get(column, column) for column in table))
    body = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), body, options)
    content = "\n".join([*lines, ""]).encode() + body.getvalue().to_pybytes()
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(content, compresslevel=4, mtime=0) if path.suffix == ".gz" else content)


def _with_model_columns(weights: pd.DataFrame) -> pd.DataFrame:
    """Pick the Catalog's columns. Rows that are not additive are flagged, or else all rows are given by dosage."""
    table, by_dosage = weights.reindex(columns=list(_CATALOG_COLUMNS)), weights.reindex(columns=DOSAGE_WEIGHTS)
    if not (special := by_dosage.notna().all(axis=1)).any():
        return table
    flags = {
        f"is_{model}": (by_dosage == np.outer(table["weight"], multiples)).all(axis=1) & (table["weight"] != 0)
        for model, multiples in _MODELS.items()
    }
    if (flags["is_dominant"] | flags["is_recessive"]).equals(special):
        return table.assign(**{name: rows.map(str) for name, rows in flags.items()})
    filled = {name: by_dosage[name].fillna(copies * table["weight"]) for copies, name in enumerate(DOSAGE_WEIGHTS)}
    return table.drop(columns="weight").assign(**filled)


def _metadata(lines: tuple[str, ...]) -> dict[str, str]:
    pairs = [found.groups() for line in lines if (found := re.match(r'"?#\s*([^#=]+?)\s*=\s*(.*?)["\s,;]*$', line))]
    keyed = {key.lower().replace(" ", "_"): value for key, value in pairs}
    if _OTHER_BUILD in keyed:
        keyed["genome_build"] = keyed.pop(_OTHER_BUILD)
    return {_FORMAT_1_KEYS.get(key, key): value for key, value in keyed.items() if value not in ("", "NR")}


def _is_data(names: list[str]) -> bool:
    """Tell whether the line that was taken for the header is a row of data."""
    has_allele = [bool(re.fullmatch("[ACGT]+", name)) for name in names]
    return has_allele[1:2] == [True] or (any(has_allele) and is_number(names[-1]))


def _by_position(
    path: Path, layout: Layout | None, metadata: dict[str, str], name: str, *, has_header: bool
) -> WeightsHeader:
    """Describe a file whose columns are known by their order."""
    numbered = table_columns(path, header=False)
    row = "" if has_header else _kinds(read_table(path, header=False, text_columns=numbered, rows=1).iloc[0])
    fitting = [LAYOUTS[each] for each, pattern in _HEADLESS_ROWS.items() if re.fullmatch(pattern, row)]
    layout = layout if has_header else next((each for each in fitting if layout in (None, each)), None)
    if layout is None or len(numbered) < len(layout.headless):
        problem = (
            "lists alleles but no weights" if len(numbered) == 2 else "has no header row, and fits no known layout"
        )
        raise InputError(
            f"{path}: it {problem}; add a first line that names its columns, with `rsid`, `effect_allele` and "
            "`effect_weight` among them"
        )
    found = map_columns(list(layout.headless), _ROLES, path, layout=layout, columns=None)
    draws = numbered[len(layout.headless) :] if layout.name == "prscs" else []
    return WeightsHeader(
        layout,
        found.mapping,
        {},
        metadata,
        name,
        {name: "weight"},
        has_header=has_header,
        draws=("weight", *draws) if draws else (),
    )


def _kinds(row: pd.Series) -> str:
    """Spell a row with one letter for each cell: integer, other number, allele or text."""
    cells = row.fillna("")
    kinds = {"i": cells.str.fullmatch(r"\d+"), "n": cells.map(is_number), "a": cells.str.fullmatch("[ACGT]+|[ID]")}
    return "".join(np.select(list(kinds.values()), list(kinds), "t"))


def _effect_column(found: ColumnMap, names: list[str], path: Path) -> dict[str, str]:
    """Choose the role and column of the weights. There is none if each column is a score under its own name."""
    fixed = {role: name for role, name in found.mapping.items() if role in found.layout.columns}
    for source in (found.declared, fixed):
        if role := next((role for role in _EFFECTS if role in source), None):
            return {role: source[role]}
    if found.layout.name == "megaprs":
        return {}
    spelled = {column_key(spelling) for role in ("weight", "beta") for spelling in SPELLINGS[role]}
    if not find_column(names, "se"):
        spelled.remove("b")  # Outside GCTA's output, B is as likely to be the second of several scores.
    used = [name for role, name in found.mapping.items() if role not in _EFFECTS]
    plain = [name for name in names if column_key(name) in spelled and name not in used]
    alike = [name for name in names if _LIKE_WEIGHTS.search(name) and not _NOT_WEIGHTS.search(name)]
    candidates = list(dict.fromkeys([*plain, *(name for name in alike if name not in used)]))
    if found.layout.name == "ldpred2" and len(candidates) > 1 and find_column(names, "beta_se"):
        candidates = [name for name in candidates if name != "beta"]  # That is the GWAS that LDpred2 was given.
    if found.layout.general and not plain and "odds_ratio" not in found.mapping and not _statistics(names, used):
        return {}
    if len(candidates) > 1:
        raise two_readings(path, "weight", candidates)
    if candidates:
        return {"weight": candidates[0]}
    return {role: name for role, name in found.mapping.items() if role == "odds_ratio"}


def _statistics(names: list[str], used: Iterable[str]) -> list[str]:
    """List the unused columns whose names have a meaning, and so are not the names of scores."""
    spelled = {column_key(spelling) for spellings in SPELLINGS.values() for spelling in spellings} - {"b"}
    return [
        name for name in names if name not in used and (column_key(name) in spelled or _NOT_WEIGHTS.fullmatch(name))
    ]


def _unnamed_weights(
    path: Path, names: list[str], mapping: dict[str, str], layout: Layout, name: str
) -> dict[str, str]:
    """Take each remaining column for a score, as in PLINK's --score layout."""
    if set(DOSAGE_WEIGHTS) <= set(mapping):
        return {}
    others = [each for each in names if each not in mapping.values()]
    if layout.name == "megaprs":
        others = [each for each in others if not re.match(r"Centre|Sampling\d|Jackknife", each)]
        if len(others) == 1:
            return {name: others[0]}
    elif not layout.general or _statistics(names, mapping.values()):
        others = []
    if not others:
        raise InputError(f"{path}: no column holds weights; add `columns: {{weight: COLUMN}}`, from {listing(names)}")
    return {each.removeprefix("effect_weight_"): each for each in others}


def _weights(
    table: pd.DataFrame, column: str, header: WeightsHeader, details: pd.DataFrame, path: Path
) -> tuple[np.ndarray, list[str]]:
    """Return the weights on an additive scale, and what the user should know about them."""
    if not column:
        return np.full(len(table), np.nan), []
    if "odds_ratio" in header.mapping:
        return log_odds(table[column], path), []
    weights = measured(table[column], path, plink=False).to_numpy()
    if {"weight", "beta"} & set(header.declared):
        return weights, []
    by_row = details["weight_type"].dropna().unique() if "weight_type" in details else []
    kind = header.metadata.get("weight_type") or (by_row[0] if len(by_row) == 1 else "")
    if not _RATIOS.fullmatch(kind):
        return weights, odds_ratio_warnings(weights, column, path, "weight")
    # Authors often give the name of the ratio to its logarithm.
    ratios = pd.to_numeric(details.get("OR", details.get("HR", pd.Series(np.nan, table.index))), errors="coerce")
    if (weights <= 0).any() or np.isclose(np.exp(weights), ratios, rtol=0.02).mean() > 0.9:
        return weights, [f"its weight_type is {kind}, but its weights are logarithms already, and are used as they are"]
    if np.nanmedian(weights) > _LEAST_TYPICAL_RATIO:
        return np.log(weights), [f"its weight_type is {kind}, so the logarithms of its weights are used"]
    raise InputError(
        f"{path}: its weight_type is {kind}, but its weights are centred on {np.nanmedian(weights):.2g}, like "
        f"logarithms. If they are, add `columns: {{weight: {column}}}`; if not, `columns: {{odds_ratio: {column}}}`"
    )


def _first_row(weights: pd.DataFrame) -> str:
    row = weights.iloc[0]
    by_dosage = row.reindex(DOSAGE_WEIGHTS).dropna()
    values = ", ".join(f"{value:.4g}" for value in (by_dosage if len(by_dosage) else [row["weight"]]))
    return f"{describe_variant(row)}, {'weights by dosage' if len(by_dosage) else 'weight'} {values}"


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


def _count_warnings(rows: int, header: WeightsHeader, path: Path) -> list[str]:
    stated = header.metadata.get("variants_number", "")
    if stated.isdigit() and int(stated) != rows and "{chrom}" not in str(path):
        return [f"the header says {int(stated):,} variants, but the file has {rows:,}"]
    return []


def weights_build(path: Path, given: str | None, stated: str | None) -> str | None:
    """Return the build of the positions. The file's own word counts, unless the `given` build contradicts it."""
    if given and stated and given != stated:
        raise InputError(
            f"{path.name}: its header puts the positions on {stated}, but `build` says {given}. "
            "Remove `build` from that entry, or correct the header."
        )
    return stated or given
