"""This module reads GWAS summary statistics in any known layout, and writes them as GWAS-SSF."""

import gzip
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from scipy.special import ndtri

from analysis.formats.cells import MISSING, bad_value, by_distinct, numbers
from analysis.formats.columns import column_key, find_column, listing
from analysis.formats.file_table import FileTable
from analysis.formats.layouts import SPELLINGS, ColumnMap, DeclaredColumns, map_columns, named_layout, two_readings
from analysis.formats.p_values import absolute_z, neg_log10_p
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
from analysis.runtime.tasks import SERIAL, Tasks

_MANDATORY = {
    "chrom": "chromosome",
    "pos": "base_pair_location",
    "effect_allele": "effect_allele",
    "other_allele": "other_allele",
    "beta": "beta",
    "se": "standard_error",
    "eaf": "effect_allele_frequency",
    "neg_log10_p": "neg_log_10_p_value",
}
_NUMBERED = {"X": "23", "Y": "24", "MT": "25"}
_CHUNK_ROWS = 200_000
ROLES = [role for role in SPELLINGS if not role.endswith("weight")]
_VCF_FIELDS = {
    "ES": "beta",
    "SE": "se",
    "LP": "neg_log10_p",
    "AF": "eaf",
    "SS": "n",
    "NC": "cases",
    "SI": "info",
    "EZ": "z",
}
_BUILD = r"(?i)(GRCh3[78]|hg(?:18|19|38)|(?<=_)b3[678])"
_LABEL_ROLES = ("test", "error", "low_confidence", "minor_allele")
_INTERVAL = r"^\W*?(?P<ci_lower>-?[\d.]+(?:[eE][-+]?\d+)?)\s*[,;-]\s*(?P<ci_upper>-?[\d.]+(?:[eE][-+]?\d+)?)\W*$"
_PER_POPULATION = {
    "beta": ("beta",),
    "se": ("se",),
    "neg_log10_p": ("neglog10_pval",),
    "eaf": ("af", "af_controls"),
    "low_confidence": ("low_confidence",),
}
_PAN_UKB_POPULATIONS = ("AFR", "AMR", "CSA", "EAS", "EUR", "MID", "meta", "meta_hq")
_SAME_POPULATION = {"SAS": ("CSA",), "CSA": ("SAS",)}
_HEAD_ROWS = 500
_SMALLEST_P = 1e-300
_LONG_LIST = 100

Statistics = dict[str, np.ndarray]


@dataclass(frozen=True)
class SumstatsReading:
    """It records how a GWAS file was read, and what was left out."""

    file: Path
    mapping: dict[str, str]  # role -> the file's column
    convention: str  # how the effect allele was settled
    build: str | None
    n_kind: str | None  # effective, total, or None if no size is known
    warnings: tuple[str, ...]
    dropped: dict[str, int]  # reason -> rows
    layout: str = field(default="", kw_only=True)
    first_row: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        dropped = [f"Dropped {rows:,}: {reason}" for reason, rows in self.dropped.items()]
        title = f"GWAS from {self.file.name}, read as {self.layout}; the effect allele is {self.convention}"
        return "\n".join([title, *dropped, *self.warnings])


class Sumstats(FileTable[SumstatsReading]):
    """These are GWAS summary statistics, with one row for each variant."""


@dataclass(frozen=True)
class SumstatsHeader(ColumnMap):
    """This is what the top of a GWAS file says."""

    build: str | None = None
    counts: dict[str, float] = field(default_factory=dict)  # cases and controls, where the header has them
    vcf_sample: str | None = None

    @property
    def has_n(self) -> bool:
        roles = set(self.mapping)
        return bool(self.counts or roles & {"n", "n_eff", "n_eff_half"} or {"cases", "controls"} <= roles)

    @property
    def convention(self) -> str:
        """Say which column the effect allele is in, and on whose word."""
        column, layout = self.mapping["effect_allele"], self.layout
        where = f"the {layout.allele_in_id} allele in {column}" if layout.allele_in_id else column
        return f"{where} ({'as declared' if 'effect_allele' in self.declared else layout.title})"


def read_sumstats_header(
    path: Path, *, format: str | None = None, columns: DeclaredColumns | None = None, ancestry: str | None = None
) -> SumstatsHeader:
    """Work out the layout, the columns and the build from the top of the file alone."""
    names, preamble = informative_columns(path), "\n".join(table_preamble(path))
    found = map_columns(names, ROLES, path, layout=named_layout(format, path) if format else None, columns=columns)
    if found.layout.name == "gwas-vcf":
        return _vcf_header(path, found, names, preamble)
    declared = found.declared
    mapping = found.mapping | _population_columns(names, found.mapping, ancestry, path) | declared
    mapping = _without_rivals(mapping, declared, names)
    if "beta" in mapping and "beta" not in (*declared, *found.layout.columns):
        spelled = {column_key(spelling) for spelling in SPELLINGS["beta"]}
        if len(candidates := [name for name in names if column_key(name) in spelled]) > 1:
            raise two_readings(path, "beta", candidates)
    daner = {side: name for name in names for side in "AU" if re.fullmatch(rf"FRQ_{side}_\d+", name, re.IGNORECASE)}
    if "U" in daner and "eaf" not in (*mapping, *(columns or {})) and column_key(mapping["effect_allele"]) == "a1":
        mapping["eaf"] = daner["U"]
    if found.layout.name == "neale" and (expected := find_column(names, "expected_case_minor_AC")):
        mapping["case_minor_alleles"] = expected
    _require_statistics(mapping, names, path)
    sizes = [float(daner[side].split("_")[-1]) for side in "AU"] if len(daner) == 2 else []
    stated = re.search(r"(?m)^##genomeReference=.*", preamble)
    build = re.search(_BUILD, f"{mapping.get('chrom')} {mapping.get('pos')} {stated and stated[0]}")
    counts = dict(zip(("cases", "controls"), sizes, strict=False))
    return SumstatsHeader(found.layout, mapping, declared, build and canonical_build(build[1]), counts)


def informative_columns(path: Path) -> list[str]:
    """List the file's columns, but for the GWAS Catalog's harmonised effects where it has left them empty."""
    names = table_columns(path)
    effects = [name for name in names if name in ("hm_beta", "hm_odds_ratio", "hm_z")]
    if not effects or "hm_effect_allele" not in names:
        return names
    head = read_table(path, columns=["hm_effect_allele", *effects], rows=_HEAD_ROWS).dropna(subset="hm_effect_allele")
    empty = [name for name in effects if len(head) and pd.to_numeric(head[name], errors="coerce").isna().all()]
    return [name for name in names if name not in empty]


def sumstats_summary(
    path: Path, *, format: str | None = None, columns: DeclaredColumns | None = None, ancestry: str | None = None
) -> str:
    """Say in one line which layout the file has and how its first row is read, without reading the rest."""
    header = read_sumstats_header(path, format=format, columns=columns, ancestry=ancestry)
    try:
        first_row = _read(path, header, None, None, None, rows=_HEAD_ROWS).reading.first_row
    except InputError:  # The top of a sorted file may be unlike the rest, so only a whole reading can refuse it.
        first_row = "none near the top can be used"
    return f"{path.name}: read as {header.layout.name}, by {header.convention}; first row: {first_row}"


def _read_mapped_columns(path: Path, header: SumstatsHeader, rows: int | None) -> pd.DataFrame:
    """Read the mapped columns under the file's own names. The p value stays text, since 1e-400 is no float."""
    mapping = header.mapping
    text = [mapping[role] for role in (*TEXT_ROLES, *_LABEL_ROLES, "p", "ci") if role in mapping]
    if header.vcf_sample is None:
        return read_table(path, columns=mapping.values(), text_columns=text, rows=rows)
    packed = ["FORMAT", header.vcf_sample]
    fixed = ["CHROM", "POS", "ID", "REF", "ALT"]
    table = read_table(path, columns=[*fixed, *packed], text_columns=[*text, *packed], rows=rows)
    table = table.assign(**dict.fromkeys(_VCF_FIELDS, float("nan")))
    for keys, cells in table.groupby("FORMAT")[header.vcf_sample]:
        for place, key in enumerate(str(keys).split(":")):
            if key in _VCF_FIELDS:
                found = cells.str.replace(rf"^(?:[^:]*:){{{place}}}([^:]*).*$|^.*$", r"\1", regex=True).rename(key)
                table.loc[cells.index, key] = numbers(found.mask(found.isin(MISSING)), path)
    return table


def _vcf_header(path: Path, found: ColumnMap, names: list[str], preamble: str) -> SumstatsHeader:
    studies = names[names.index("FORMAT") + 1 :]
    if len(studies) != 1:
        raise InputError(f"{path}: a GWAS-VCF must hold one study, not {len(studies)}; pick it with `bcftools view -s`")
    mapping = {"chrom": "CHROM", "pos": "POS", "marker": "ID", "effect_allele": "ALT", "other_allele": "REF"}
    mapping |= {role: key for key, role in _VCF_FIELDS.items() if f"##FORMAT=<ID={key}," in preamble}
    _require_statistics(mapping, names, path)
    counts = {kind.lower(): float(count) for kind, count in re.findall(r"Total(Cases|Controls)=([\d.]+)", preamble)}
    build = re.search(rf"(?m)^##contig.*assembly=.*?{_BUILD.removeprefix('(?i)')}", preamble, re.IGNORECASE)
    usable = len(counts) == 2 and all(counts.values())
    return SumstatsHeader(
        found.layout, mapping, {}, build and canonical_build(build[1]), counts if usable else {}, studies[0]
    )


def _population_columns(names: list[str], mapping: dict[str, str], ancestry: str | None, path: Path) -> dict[str, str]:
    """Pick one population's columns from a file that has `beta_EUR`, `se_EUR` and so on, as Pan-UKB's do."""
    groups = [name[5:] for name in names if name.startswith("beta_") and f"se_{name[5:]}" in names]
    if "beta" in mapping:
        group = mapping["beta"][5:] if mapping["beta"][5:] in groups else None
    elif groups and not {"odds_ratio", "z"} & set(mapping):
        wanted = ancestry or "meta"
        group = find_column(groups, wanted, *_SAME_POPULATION.get(wanted.upper(), ()))
        if group is None and len(groups) == 1 and not (ancestry and groups[0] in _PAN_UKB_POPULATIONS):
            group = groups[0]
        if group is None:
            fixes = " or ".join(f"`columns: {{beta: beta_{each}}}`" for each in groups)
            absent = f"no results for {ancestry}" if ancestry else "results for several populations"
            raise InputError(f"{path}: it has {absent}; choose with {fixes}")
    else:
        group = None
    if group is None:
        return {}
    found = {
        role: find_column(names, *(f"{stem}_{group}" for stem in stems)) for role, stems in _PER_POPULATION.items()
    }
    return {role: name for role, name in found.items() if name}


def _without_rivals(mapping: dict[str, str], declared: dict[str, str], names: list[str]) -> dict[str, str]:
    """A declared column silences the others that could stand for it, and what is not needed is not read."""
    unused: set[str] = set()
    for rivals in ({"beta", "odds_ratio"}, {"p", "neg_log10_p"}, {"n", "n_eff", "n_eff_half", "cases", "controls"}):
        if rivals & set(declared):
            unused |= rivals
    if "neg_log10_p" in mapping and "p" not in declared:
        unused.add("p")
    if "eaf" in mapping or "maf" not in mapping:
        unused.add("minor_allele")
    if {"rsid", "chrom", "pos", "other_allele"} <= set(mapping) and mapping.get("marker") != mapping["effect_allele"]:
        unused.add("marker")
    if column_key(mapping.get("n", "")) == "weight" and not find_column(names, "zscore"):
        unused.add("n")  # METAL's Weight is a sample size only in its sample-size scheme.
    return {role: name for role, name in mapping.items() if role in declared or role not in unused}


def _require_statistics(mapping: dict[str, str], names: list[str], path: Path) -> None:
    roles, found = set(mapping), f"its columns are {listing(names)}"
    problems = []
    if not (roles & {"rsid", "marker"} or {"chrom", "pos"} <= roles):
        problems.append(
            "no column places the variants; add `columns: {chrom: COLUMN, pos: COLUMN}` or `{rsid: COLUMN}`"
        )
    if not roles & {"beta", "odds_ratio", "z"}:
        problems.append(
            "no column holds an effect; add `columns: {beta: COLUMN}`, `{odds_ratio: COLUMN}` or `{z: COLUMN}`"
        )
    elif not (roles & {"se", "z", "p", "neg_log10_p", "ci"} or {"ci_lower", "ci_upper"} <= roles):
        problems.append(
            "no column holds a standard error, interval or p value; add `columns: {se: COLUMN}` or `{p: COLUMN}`"
        )
    if problems:
        raise InputError(*(f"{path}: {problem} ({found})" for problem in problems))


def read_sumstats(
    path: Path | str,
    *,
    format: str | None = None,
    columns: DeclaredColumns | None = None,
    n: float | None = None,
    cases: float | None = None,
    controls: float | None = None,
    ancestry: str | None = None,
) -> Sumstats:
    """Read GWAS summary statistics, in any known layout, as a DataFrame.

    Its columns are chrom, pos, rsid, effect_allele, other_allele, beta, se, neg_log10_p, n and eaf, with info and maf
    where the file has them. `beta` is per effect allele, and odds ratios become log odds. `n` is the effective size
    wherever cases and controls are known. A file that has only z scores keeps them in `z`, with beta and se missing.
    The result's `reading` says how the columns were understood, and which rows were dropped and why.

    The layout is recognised from the header, and a header that fits two is refused until `format` names one.
    `columns` names the file's own column for any role, as in `{"se": "sigma"}`, or None to leave the role out. `n`, or
    `cases` and `controls`, give the size of the study. `ancestry` picks a population in a file that has several.
    With `{chrom}` in the path, the files of all chromosomes are read as one.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "cad.txt")
    ...     _ = file.write_text("SNP A1 A2 OR SE\\nrs1 A G 1.5 0.1\\nrs2 C T NA NA\\n")
    ...     gwas = read_sumstats(file, cases=1000, controls=1000)
    >>> gwas[["rsid", "effect_allele", "beta", "n"]].round(3)
      rsid effect_allele   beta       n
    0  rs1             A  0.405  2000.0
    >>> gwas.reading.dropped
    {'effect missing or infinite': 1}
    """
    path = Path(path)
    return _read(
        path, read_sumstats_header(path, format=format, columns=columns, ancestry=ancestry), n, cases, controls
    )


def _read(
    path: Path,
    header: SumstatsHeader,
    n: float | None,
    cases: float | None,
    controls: float | None,
    rows: int | None = None,
) -> Sumstats:
    table, mapping = _read_mapped_columns(path, header, rows), header.mapping
    frame = variant_table(table, header, path)
    with np.errstate(all="ignore"):
        given, warnings = _statistics(table, header, path)
        if "beta" not in header.declared:
            warnings += odds_ratio_warnings(given.get("beta"), mapping.get("beta"), path)
        if {"case_minor_alleles", "maf", "n", "beta", "se"} <= set(given):
            given = _as_log_odds(given)
            warnings.append("its effects are from a linear model of a disease, and were turned into log odds")
        if header.layout.name == "mtag" and not (n or cases):
            warnings.append(
                "its N is that of the GWAS that MTAG was given; set `n:` to the GWAS-equivalent N in its log"
            )
        if "minor_allele" in mapping and "maf" in given:
            minor = table[mapping["minor_allele"]].str.upper()
            sides = [minor == frame["effect_allele"], minor == frame["other_allele"]]
            given.setdefault("eaf", np.select(sides, [given["maf"], 1 - given["maf"]], np.nan))
        effects = _effects(given, table, mapping, path)
        size, n_kind = _sample_size(given, header, path, n, cases, controls)
        frequencies = {
            role: np.where(abs(given[role] - 0.5) <= 0.5, given[role], np.nan)
            for role in ("eaf", "maf")
            if role in given
        }
        extras = frequencies | {role: given[role] for role in ("info",) if role in given}
        frame = frame.assign(
            **{"beta": np.nan, "se": np.nan, "neg_log10_p": np.nan, "n": size, "eaf": np.nan} | effects | extras
        )
        keep, dropped = _usable(frame, table, mapping)
    if not keep.any():
        reasons = ", ".join(f"{reason}: {count}" for reason, count in dropped.items()) or "it has no rows"
        raise InputError(f"{path}: no variant can be used ({reasons}); check the file and its `columns`")
    frame = frame if keep.all() else frame[keep].reset_index(drop=True)
    first = frame.iloc[0]
    effect = f"z {first['z']:.4g}" if "z" in frame else f"beta {first['beta']:.4g}, standard error {first['se']:.4g}"
    reading = SumstatsReading(
        file=path,
        layout=header.layout.name,
        mapping=mapping,
        convention=header.convention,
        first_row=f"{describe_variant(first)}, {effect}",
        build=header.build,
        n_kind=n_kind,
        warnings=(*warnings, *absent_chromosomes(path)),
        dropped=dropped,
    )
    return Sumstats.of(frame, reading)


def _as_log_odds(given: Statistics) -> Statistics:
    """Divide the effects of a linear model of a 0/1 outcome by its variance, which gives log odds to first order."""
    cases = np.round(np.nanmedian(given["case_minor_alleles"] / (2 * given["maf"])))
    share = cases / np.nanmax(given["n"])
    scaled = {role: given[role] / (share * (1 - share)) for role in ("beta", "se")}
    return given | scaled | {"cases": share * given["n"]}


def effective_n(cases: np.ndarray | float, controls: np.ndarray | float) -> np.ndarray | float:
    """Return the size of the balanced study with the same power."""
    return 4 / (1 / cases + 1 / controls)


def missing_n(path: Path) -> str:
    return f"{path}: no column gives the sample size; add `n:`, or `cases:` and `controls:`, to its entry"


def odds_ratio_warnings(effects: np.ndarray | None, column: str | None, path: Path, role: str = "beta") -> list[str]:
    """Effects that are all positive and centred on 1 are odds ratios, unless they are a short list of risk alleles."""
    if (
        effects is None
        or (effects <= 0).any()
        or pd.Series(effects).nunique() < 2
        or not 0.9 < np.nanmedian(effects) < 1.3
    ):
        return []
    problem = (
        f"column {column!r} is all positive and centred on {np.nanmedian(effects):.2f}, like odds ratios. If it "
        f"holds them, add `columns: {{odds_ratio: {column}}}`; if not, `columns: {{{role}: {column}}}`"
    )
    if len(effects) >= _LONG_LIST:
        raise InputError(f"{path}: {problem}")
    return [problem]


def log_odds(ratios: pd.Series, path: Path, *, estimated: np.ndarray | bool = True) -> np.ndarray:
    """PLINK writes a ratio of 0 for a fit that failed, so zero is refused only where the row was `estimated`."""
    values = numbers(ratios, path).to_numpy()
    if (bad := (values < 0) | ((values == 0) & estimated)).any():
        raise bad_value(
            path,
            ratios,
            bad,
            f"but an odds ratio is positive. If these are log odds, add `columns: {{beta: {ratios.name}}}`",
        )
    return np.log(values)


def _statistics(table: pd.DataFrame, header: SumstatsHeader, path: Path) -> tuple[Statistics, list[str]]:
    """Parse the numeric columns that are needed and hold anything. Text in an optional one is only reported."""
    mapping = {role: name for role, name in header.mapping.items() if role not in (*VARIANT_ROLES, *_LABEL_ROLES)}
    mapping = {role: name for role, name in mapping.items() if table[name].notna().any()}
    spare = {"odds_ratio"} if "beta" in mapping else set()
    if "se" in mapping and {"beta", "odds_ratio"} & set(mapping):
        spare |= {"z", "ci", "ci_lower", "ci_upper"}
    given, warnings = {}, []
    for role, name in mapping.items():
        if role in spare:
            continue
        if role == "p":
            given["neg_log10_p"] = _neg_log10(table[name], path)
        elif role == "ci":
            ends = pc.extract_regex(pa.array(table[name]), _INTERVAL)
            for end in ("ci_lower", "ci_upper") if ends.null_count < len(ends) else ():
                given[end] = numbers(pc.struct_field(ends, end).to_pandas().rename(name), path).to_numpy()
        elif role in ("eaf", "maf", "info") and role not in header.declared:
            values = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
            if unread := int((np.isnan(values) & table[name].notna()).sum()):
                warnings.append(f"{unread:,} cells of column {name!r} are not numbers, and are taken as missing")
            given |= {} if np.isnan(values).all() else {role: values}
        else:
            values = numbers(table[name], path).to_numpy()
            given[role] = np.abs(values) if role == "neg_log10_p" else values  # METAL's log(P) is negative.
    return given, warnings


def _neg_log10(text: pd.Series, path: Path) -> np.ndarray:
    try:
        p = numbers(text, path).to_numpy()
    except InputError:
        text = text.str.replace(",", ".").str.replace("−", "-").str.lstrip("< ")
        p = numbers(text, path).to_numpy()
    if (bad := (p < 0) | (p > 1.001)).any():
        fix = f"If it is -log10 p, add `columns: {{neg_log10_p: {text.name}}}`"
        raise bad_value(path, text, bad, f"but a p value lies between 0 and 1. {fix}")
    logs = np.abs(np.log10(p))
    if (tiny := p < _SMALLEST_P).any():
        parts = text[tiny].str.extract(r"^([\d.]+)[eE](-\d+)$").astype(float)
        logs[tiny] = (-np.log10(parts[0]) - parts[1]).fillna(pd.Series(logs[tiny], parts.index))
    return logs


def _effects(given: Statistics, table: pd.DataFrame, mapping: dict[str, str], path: Path) -> Statistics:
    from_ratio = "beta" not in given and "odds_ratio" in given
    if from_ratio:
        estimated = np.isfinite(given["se"]) if "se" in given else True
        beta = log_odds(table[mapping["odds_ratio"]], path, estimated=estimated)
    elif "beta" in given:
        beta = given["beta"]
    else:
        z = given.get("z", np.full(len(table), np.nan))
        return {"z": z, "neg_log10_p": _completed_p(given, z)}
    if "se" in given:
        se = given["se"]
    elif {"ci_lower", "ci_upper"} <= set(given):
        lower, upper = given["ci_lower"], given["ci_upper"]
        around_beta = not from_ratio and np.mean((lower <= beta) & (beta <= upper)) > 0.5
        se = np.abs(upper - lower if around_beta else np.log(upper / lower)) / (2 * ndtri(0.975))
    elif "z" in given:
        se = np.abs(beta / given["z"])
    else:
        # A p of exactly 0 has underflowed: the smallest float understates that variant, but keeps it.
        logs = np.nan_to_num(given.get("neg_log10_p", np.nan), nan=np.nan, posinf=-np.log10(np.nextafter(0, 1)))
        se = np.abs(beta) / absolute_z(logs)
    return {"beta": beta, "se": se, "neg_log10_p": _completed_p(given, beta / se)}


def _completed_p(given: Statistics, z: np.ndarray) -> np.ndarray:
    """Return the file's own p value, and z's where the file has none or says 0."""
    logs = given["neg_log10_p"].copy() if "neg_log10_p" in given else np.full(len(z), np.inf)
    needed = np.isinf(logs)
    logs[needed] = neg_log10_p(z[needed])
    return logs


def _sample_size(
    given: Statistics,
    header: SumstatsHeader,
    path: Path,
    n: float | None,
    cases: float | None,
    controls: float | None,
) -> tuple[np.ndarray | float, str | None]:
    """Sizes from the study file set the largest N; the file's column still says how N varies between variants."""
    if n and bool(cases) != bool(controls):
        cases, controls = cases or n - (controls or 0), controls or n - (cases or 0)
    if (cases is None) != (controls is None) or min(cases or 1, controls or 1) < 0 or 0 in (cases, controls):
        raise InputError(f"{path}: give both `cases` and `controls`, or one of them with a larger total `n`")
    effective = _effective_column(given, header, path)
    varying = given.get("n") if effective is None else effective
    share = 1.0 if varying is None else varying / np.nanmax(varying)
    if cases and controls:
        return effective_n(cases, controls) * share if effective is None else effective, "effective"
    if n:
        return n * share, "total" if effective is None else "effective"
    if effective is not None:
        return effective, "effective"
    if header.counts:
        return effective_n(**header.counts) * share, "effective"
    return (np.nan, None) if varying is None else (varying, "total")


def _effective_column(given: Statistics, header: SumstatsHeader, path: Path) -> np.ndarray | None:
    if "n_eff_half" in given:
        return 2 * given["n_eff_half"]
    controls = given.get("controls", given["n"] - given["cases"] if {"n", "cases"} <= set(given) else None)
    counted = np.asarray(effective_n(given["cases"], controls)) if "cases" in given and controls is not None else None
    if "n_eff" not in given:
        return counted
    if counted is not None and "n_eff" not in header.declared and np.nanmedian(given["n_eff"] / counted) < 0.505:
        name = header.mapping["n_eff"]
        raise InputError(
            f"{path}: column {name!r} is at most half of 4/(1/cases + 1/controls), as when a consortium reports half "
            f"the effective size. If so, add `columns: {{n_eff_half: {name}}}`; if not, `columns: {{n_eff: {name}}}`"
        )
    return given["n_eff"]


def _usable(frame: pd.DataFrame, table: pd.DataFrame, mapping: dict[str, str]) -> tuple[np.ndarray, dict[str, int]]:
    faults = {}
    if "test" in mapping:
        faults["not the additive test"] = ~table[mapping["test"]].str.fullmatch(r"(?i)ADD(-CONDTL|-WGR.*)?")
    if "error" in mapping:
        faults["the fit reported an error"] = table[mapping["error"]].notna()
    if "low_confidence" in mapping:
        faults["marked low confidence"] = table[mapping["low_confidence"]].str.lower() == "true"
    faults["no effect allele"] = frame["effect_allele"].isna()
    faults["no position or ID"] = frame["rsid"].isna() & (frame["pos"].isna() | frame["chrom"].isna())
    faults["effect missing or infinite"] = ~np.isfinite(frame["z" if "z" in frame else "beta"])
    if "z" not in frame:
        faults["standard error missing or not positive"] = ~(np.isfinite(frame["se"]) & (frame["se"] > 0))
    faults["p value missing"] = frame["neg_log10_p"].isna()
    if frame["n"].notna().any():
        faults["sample size missing or not positive"] = ~(frame["n"] > 0)
    keep, dropped = np.ones(len(frame), bool), {}
    for reason, rows in faults.items():
        if count := int((keep & rows.to_numpy(bool)).sum()):
            dropped[reason] = count
            keep &= ~rows.to_numpy(bool)
    return keep, dropped


def write_gwas_ssf(path: Path, table: pd.DataFrame, tasks: Tasks = SERIAL) -> None:
    """Write a gzipped file in genome order: the format's eight columns, then the table's others."""
    chrom = by_distinct(table["chrom"], lambda names: names.replace(_NUMBERED))
    codes, names = pd.factorize(chrom)
    numbers = np.append(pd.to_numeric(names, errors="coerce").fillna(99), 99).astype(np.int64)[codes]
    order = np.argsort(numbers << 40 | table["pos"].fillna(0).to_numpy(np.int64), kind="stable")
    columns = [*_MANDATORY, *(name for name in table if name not in _MANDATORY)]
    cells = pa.Table.from_pandas(table.assign(chrom=chrom)[columns].rename(columns=_MANDATORY), preserve_index=False)

    def member(start: int) -> bytes:
        text = pa.BufferOutputStream()
        options = csv.WriteOptions(
            include_header=start == 0, delimiter="\t", null_string="#NA", quoting_style="none", quoting_header="none"
        )
        csv.write_csv(cells.take(order[start : start + _CHUNK_ROWS]), text, options)
        return gzip.compress(text.getvalue(), compresslevel=1, mtime=0)

    with atomic(path) as partial, partial.open("wb") as file:
        file.writelines(tasks.local().stream(member, range(0, max(len(table), 1), _CHUNK_ROWS)))
