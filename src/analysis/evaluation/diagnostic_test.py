"""A risk model becomes a yes/no test: its cut-off is chosen on some people, and judged on others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.risk.models import COVARIATES, FULL, RiskSample
from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.stats import Estimate, Test, diagnostic_odds_ratio, proportion
from analysis.stats.regression import as_odds_ratio

CELLS = ["tp", "fp", "fn", "tn"]
KEYS = ["trait", "cohort", "split", "model", "group", "top"]
_PROPORTIONS = {"sensitivity": ("tp", "fn"), "specificity": ("tn", "fp"), "ppv": ("tp", "fp"), "npv": ("tn", "fn")}
_EUROPEAN = "EUR"


@dataclass(frozen=True)
class Cutoffs:
    """These are, for each model, the log odds from which a person is in each of the `tops`, which are percentages.

    `top` is the largest group whose DOR passed the target or, if none `reached` it, the largest of all.
    """

    trait: str
    cohort: str
    tops: list[float]
    log_odds: dict[str, list[float]]
    top: float
    reached: bool

    def flags(self, model: str, log_odds: np.ndarray, top: float | None = None) -> np.ndarray:
        return log_odds >= self.log_odds[model][self.tops.index(top or self.top)]


def cutoff_for(log_odds: np.ndarray, top: float) -> float:
    """Return the log odds from which people are in the `top` percent, with any ties.

    It lies halfway to the next person below, so that rounding errors move nobody across.
    """
    inside = log_odds >= np.quantile(log_odds, 1 - top / 100)
    lowest = log_odds[inside].min()
    return float((lowest + log_odds[~inside].max(initial=lowest - 1)) / 2)


def two_by_two(y: np.ndarray, flagged: np.ndarray) -> dict[str, int]:
    tn, fp, fn, tp = np.bincount(2 * y.astype(int) + flagged, minlength=4).tolist()
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def choose_cutoffs(people: RiskSample, tops: Iterable[float], *, target: float, min_flagged: int) -> Cutoffs:
    """Choose the largest top group whose DOR exceeds the target among these people."""
    ladder, tops = people.ladder, sorted(set(map(float, tops)))
    log_odds = {name: people.log_odds(model) for name, model in ladder.contenders.items()}
    cuts = {name: [cutoff_for(values, top) for top in tops] for name, values in log_odds.items()}
    tables = {top: two_by_two(people.y, log_odds[FULL] >= cut) for top, cut in zip(tops, cuts[FULL], strict=True)}
    passing = [
        top for top, cells in tables.items() if cells["tp"] + cells["fp"] >= min_flagged and _exceeds(cells, target)
    ]
    return Cutoffs(ladder.trait, ladder.cohort, tops, cuts, max(passing or tops), bool(passing))


def _exceeds(cells: Mapping[str, int], target: float) -> bool:
    perfect = cells["tp"] > 0 and cells["tn"] > 0 and cells["fp"] + cells["fn"] == 0
    return perfect or diagnostic_odds_ratio(**cells).estimate > target


def pooled_groups(people: pd.DataFrame, pools: Mapping[str, Sequence[str]], min_cases: int) -> dict[str, list[str]]:
    """Return the ancestry labels in each reported group.

    A pool is merged if one of its members has too few cases. If a group still has, all are merged but the European
    one, or without it the largest. People without a label count only towards the total.
    """
    labelled = people[people["ancestry"] != UNASSIGNED]
    cases = labelled.groupby("ancestry")["y"].sum()
    if people["ancestry"].nunique() < 2:
        return {}
    groups = {str(label): [str(label)] for label in cases.index}
    for name, members in pools.items():
        present = [label for label in members if groups.get(label) == [label]]
        if len(present) > 1 and name not in groups and cases[present].min() < min_cases:
            groups = {label: own for label, own in groups.items() if label not in present} | {name: present}
    main = (
        _EUROPEAN
        if _EUROPEAN in groups
        else max(groups, key=lambda name: labelled["ancestry"].isin(groups[name]).sum())
    )
    others = [own for name, own in groups.items() if name != main]
    if len(others) > 1 and min(cases[own].sum() for own in others) < min_cases:
        return {main: groups[main], f"non-{main}": [label for own in others for label in own]}
    return groups


def cell_table(
    samples: Sequence[RiskSample], cutoffs: Sequence[Cutoffs], pools: Mapping[str, Sequence[str]], min_cases: int
) -> pd.DataFrame:
    """Return two-by-two tables: for everyone at every cut-off, and by ancestry at the chosen one."""
    rows = []
    for people, chosen in zip(samples, cutoffs, strict=True):
        labels, y = people.sample.people["ancestry"], people.y
        groups = pooled_groups(people.sample.people, pools, min_cases)
        parts = [(EVERYONE, top, np.ones(len(y), bool)) for top in chosen.tops]
        parts += [(name, chosen.top, labels.isin(own).to_numpy()) for name, own in groups.items()]
        for name, model in people.ladder.contenders.items():
            log_odds = people.log_odds(model)
            for group, top, members in parts:
                cells = two_by_two(y[members], chosen.flags(name, log_odds[members], top))
                keys = {"model": name, "group": group, "top": top}
                rows.append(people.keys | keys | {"n": members.sum(), "cases": int(y[members].sum())} | cells)
    return pd.DataFrame(rows, columns=[*KEYS, "n", "cases", *CELLS])


def measures(cells: Mapping[str, int], prevalence: float | None) -> dict[str, Any]:
    """Return the DOR as `estimate`, four proportions with exact intervals, and predictive values at the prevalence."""
    row = diagnostic_odds_ratio(**cells).row()
    for name, (right, wrong) in _PROPORTIONS.items():
        share = proportion(cells[right], cells[right] + cells[wrong])
        row |= {name: share.estimate, f"{name}_low": share.ci_low, f"{name}_high": share.ci_high}
    share_ill = prevalence or np.nan
    tp, fn = share_ill * row["sensitivity"], share_ill * (1 - row["sensitivity"])
    tn, fp = (1 - share_ill) * row["specificity"], (1 - share_ill) * (1 - row["specificity"])
    return row | {"ppv_at_prevalence": tp / (tp + fp or np.nan), "npv_at_prevalence": tn / (tn + fn or np.nan)}


def measure_table(cells: pd.DataFrame, prevalences: Mapping[str, float | None]) -> pd.DataFrame:
    """Return `measures` for each row of a `cell_table`, with the note last."""
    counts = cells[CELLS].astype(int).to_dict("records")
    rows = [measures(row, prevalences[trait]) for row, trait in zip(counts, cells["trait"], strict=True)]
    names = [name for name in measures(dict.fromkeys(CELLS, 1), None) if name != "note"]
    return pd.DataFrame(rows, cells.index, columns=[*names, "note"])


def cutoff_table(cutoffs: Iterable[Cutoffs]) -> pd.DataFrame:
    """Return the chosen top group of each trait and cohort, and whether it reached the target."""
    rows = [(each.trait, each.cohort, each.top, each.reached) for each in cutoffs]
    return pd.DataFrame(rows, columns=["trait", "cohort", "top", "reached"]).astype({"top": float, "reached": bool})


def dor_ratio(y: np.ndarray, first: np.ndarray, second: np.ndarray) -> Test:
    """Divide the DOR of one test by that of another in the same people, with the delta method's paired interval."""
    log_ratio, variance = 0.0, 0.0
    for sign, members in ((1, y == 1), (-1, y == 0)):
        flags = np.array([first[members], second[members]], float)
        if not (flags.any(axis=1).all() and (1 - flags).any(axis=1).all()):
            return Test.not_estimable("a cell of one test's table is empty", len(y))
        rates = flags.mean(axis=1)
        log_ratio += sign * np.log(rates / (1 - rates)) @ [1, -1]
        variance += (np.array([1, -1]) / (rates * (1 - rates)) @ flags).var() / members.sum()
    return as_odds_ratio(Test.wald(log_ratio, np.sqrt(variance), len(y)))


def score_gains(samples: Sequence[RiskSample], cutoffs: Sequence[Cutoffs]) -> pd.DataFrame:
    """Return the full model's DOR as a multiple of the covariates' own, at the chosen size of group."""
    rows = []
    for people, chosen in zip(samples, cutoffs, strict=True):
        models = people.ladder.contenders
        if COVARIATES in models:
            flags = [chosen.flags(name, people.log_odds(models[name])) for name in (FULL, COVARIATES)]
            cells = [count for flagged in flags for count in two_by_two(people.y, flagged).values() if count]
            row = {"top": chosen.top, "smallest_cell": min(cells)} | dor_ratio(people.y, *flags).row()
            rows.append(people.keys | row)
    return pd.DataFrame(
        rows,
        columns=[
            "trait",
            "cohort",
            "split",
            "top",
            "estimate",
            "ci_low",
            "ci_high",
            "p_value",
            "note",
            "smallest_cell",
        ],
    )


def share_above(chosen: pd.DataFrame, target: float) -> tuple[Estimate, int]:
    """Return the share of traits whose DOR for everyone passes the target, and how many pass in every group."""
    known = chosen[chosen["model"] == FULL]
    everyone = known[known["group"] == EVERYONE].dropna(subset="estimate")
    in_every_group = (known["estimate"] > target).groupby(known["trait"]).all()
    return proportion(int((everyone["estimate"] > target).sum()), len(everyone)), int(in_every_group.sum())
