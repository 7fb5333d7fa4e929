"""What a study reports of its fits: the checks against LD, what each method chose, and the models that it tried."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.methods.fitting import POOLED, FittedScore, rounded_parameters
from analysis.methods.ld_check import REASONS
from analysis.methods.tuning import Tuning

KEYS = ["trait", "discovery", "score"]
SUMMARY = [*KEYS, "status", "variants", "metric", "accuracy", "parameters", "note"]
FITS = [*SUMMARY, "includes_cohorts", "overlap_declared", "file", "draws_file", "part_of", "for_ancestry"]
CHECK_COUNTS = ["variants", *REASONS, "kept"]
TUNING_COUNTS = ["tuned_on", "rarer_outcome"]
_TRACE_POINTS = 200
# The parameter along which each method's models grow from few variants to many, and whether it then rises.
_SPARSITY = {"neg_log10_p": False, "lambda": False, "p": True, "phi": True}


@dataclass(frozen=True)
class FitRecord:
    """This is what is kept of one method on one discovery set, once its weights are on disk."""

    row: dict[str, Any]
    candidates: pd.DataFrame | None = None
    trace: pd.DataFrame | None = None
    seconds: float = 0.0


def record_of(fitted: FittedScore, row: dict[str, Any]) -> FitRecord:
    """Describe a fit, with its trace thinned. `row` has its keys and files, and may replace its note."""
    parameters, trace = json.dumps(rounded_parameters(fitted.parameters)), fitted.trace
    described = {"status": "fitted", "variants": len(fitted.weights), "parameters": parameters, "note": fitted.note}
    if trace is not None:
        iterations = trace["iteration"].unique()
        trace = trace[trace["iteration"].isin(iterations[:: -(-len(iterations) // _TRACE_POINTS)])]
    tuned = {"metric": fitted.metric, "accuracy": fitted.accuracy} if fitted.metric else {}
    return FitRecord(described | tuned | row, fitted.candidates, trace, fitted.seconds)


def check_table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Tabulate the summaries of checks against LD, each with its `trait`, `discovery`, `ancestry` and `ld`."""
    counts = [*CHECK_COUNTS, "median_n_eff"]
    table = pd.DataFrame(rows, columns=["trait", "discovery", "ancestry", "ld", *counts, "note"])
    return table.astype(dict.fromkeys(counts, "Int64"))


def fits_table(records: Sequence[FitRecord]) -> pd.DataFrame:
    """Return a row for each record. A method that gave no weights has a `note` and no `file`.

    Weights for one ancestry have a row of their own, which names the score that they are `part_of`.
    """
    table = pd.DataFrame([each.row for each in records], columns=FITS)
    return table.astype({"variants": "Int64", "accuracy": float} | dict.fromkeys(FITS[-4:], "str"))


def candidates_table(records: Sequence[FitRecord]) -> pd.DataFrame:
    """List every model or chain that was tried, with a column for each parameter of any method."""
    return _stacked(records, [each.candidates for each in records], ["accuracy", "diverged", "chosen"])


def traces_table(records: Sequence[FitRecord]) -> pd.DataFrame:
    """Stack the samplers' traces for each trait's set `all`."""
    traces = [each.trace if each.row["discovery"] == POOLED else None for each in records]
    return _stacked(records, traces, ["chain", "iteration"])


def times_table(records: Sequence[FitRecord]) -> pd.DataFrame:
    records = [each for each in records if "part_of" not in each.row]
    seconds = pd.Series(
        [each.seconds for each in records], pd.Index([each.row["score"] for each in records], name="score")
    )
    return seconds.astype(float).groupby("score", sort=False).agg(fits="size", median="median", total="sum").round(2)


def with_tuning_counts(table: pd.DataFrame, tunings: Mapping[str, Tuning | None]) -> pd.DataFrame:
    """Add the counts that each `accuracy` rests on: the tuning people, and the fewer of their cases and controls."""
    counts = {
        trait: (len(each.y), min(each.y.sum(), (1 - each.y).sum()) if each.binary else np.nan)
        for trait, each in tunings.items()
        if each
    }
    known = pd.DataFrame.from_dict(counts, "index", float, TUNING_COUNTS).reindex(table["trait"]).set_axis(table.index)
    return table.join(known.where(table["accuracy"].notna(), axis=0))


def settings_in(table: pd.DataFrame) -> list[str]:
    """List the columns of whole numbers, which in a table of models are settings or counts of variants."""
    return [name for name, column in table.select_dtypes("number").items() if (column.dropna() % 1 == 0).all()]


def first_choices(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the fits of the first trait's first set, with their parameters in plain words."""
    rows = summary[summary["trait"].isin(summary["trait"][:1]) & summary["discovery"].isin(summary["discovery"][:1])]
    parameters = (json.loads(text) for text in rows["parameters"].fillna("{}"))
    words = [", ".join(f"{name} {value}" for name, value in each.items()) for each in parameters]
    return rows[["trait", "score", "variants"]].assign(parameters=words, note=rows["note"])


def correlations(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the mean `correlation` of effects between ancestries that `joint` learnt from each trait's set `all`."""
    rows = summary[(summary["discovery"] == POOLED) & (summary["score"] == "joint")].dropna(subset="parameters")
    learnt = [json.loads(text).get("correlation", np.nan) for text in rows["parameters"]]
    return rows[["trait"]].assign(correlation=learnt).dropna()


def accuracy_by_trait(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the tuning accuracy for each trait's set `all`, with a column for each method."""
    rows = summary[summary["discovery"] == POOLED].dropna(subset="accuracy")
    table = rows.pivot_table("accuracy", ["trait", "metric"], "score", sort=False)
    return table.rename_axis(columns=None).reset_index()


def tuning_curves(candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the best accuracy at each step of a method's grid, with steps placed from 0 (sparsest) to 1 (densest)."""
    curves = []
    for (trait, score), models in candidates.dropna(subset="accuracy").groupby(["trait", "score"], sort=False):
        for name in [name for name in _SPARSITY if name in models and models[name].nunique() > 1][:1]:
            best = models.groupby(name)[["accuracy", "chosen"]].max().sort_index(ascending=_SPARSITY[name])
            curves.append(best.assign(trait=trait, score=score, place=np.linspace(0, 1, len(best))))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=["trait", "accuracy"])


def _stacked(records: Sequence[FitRecord], tables: list[pd.DataFrame | None], leading: list[str]) -> pd.DataFrame:
    parts = [
        table.assign(**{key: each.row[key] for key in KEYS})
        for each, table in zip(records, tables, strict=True)
        if table is not None
    ]
    stacked = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return stacked.reindex(columns=list(dict.fromkeys([*KEYS, *leading, *stacked.columns])))
