"""A risk model becomes a yes/no test: its cut-off is chosen on some people, and judged on others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from analysis.evaluation.risk.models import COVARIATES, FULL, RiskSample
from analysis.evaluation.risk.population import has_weights
from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.stats import Estimate, Test, diagnostic_odds_ratio, proportion
from analysis.stats.regression import as_odds_ratio
from analysis.stats.results import Z_95

CELLS = ["tp", "fp", "fn", "tn"]
KEYS = ["trait", "cohort", "split", "risk_of", "model", "group", "top"]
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


def cutoff_for(log_odds: np.ndarray, top: float, weights: np.ndarray | None = None) -> float:
    """Return the log odds from which people are in the `top` percent of the population, with any ties.

    It lies halfway to the next person below, so that rounding errors move nobody across.
    """
    lowest = -np.quantile(-log_odds, top / 100 - 1e-12, method="inverted_cdf", weights=weights)
    return float((lowest + log_odds[log_odds < lowest].max(initial=lowest - 1)) / 2)


def two_by_two(y: np.ndarray, flagged: np.ndarray) -> dict[str, int]:
    tn, fp, fn, tp = np.bincount(2 * y.astype(int) + flagged, minlength=4).tolist()
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def effective_cells(y: np.ndarray, flagged: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Return the two-by-two table that unweighted people would give with the same rates, and the same precision.

    Cases are scaled so that the log odds of a positive result have their sandwich variance, and so are controls. That
    allows for weights that go with the result, as those for censoring do through age. Equal weights change nothing.
    """
    sums, squares = (np.bincount(2 * y.astype(int) + flagged, weights**k, 4).reshape(2, 2) for k in (1, 2))
    inverse = np.divide(1, sums, out=np.zeros((2, 2)), where=sums > 0)
    scales = inverse.sum(axis=1) / np.maximum((squares * inverse**2).sum(axis=1), 1e-300)
    tn, fp, fn, tp = (sums * scales[:, None]).ravel().round(9).tolist()
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


@dataclass(frozen=True)
class TwoByTwoTables:
    """`counts` are of people. On the same index, `weighting` holds what turns them into the population's rates.

    That is a scale for each cell (see `effective_cells`); the `prevalence`, which is NaN for unweighted people; and
    whether it is `stated`, or else has an error of its own. The methods take the counts, so that they can be rounded.
    """

    counts: pd.DataFrame
    weighting: pd.DataFrame

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], keys: Sequence[str]) -> TwoByTwoTables:
        """Gather rows of `tabulate`, each with its keys."""
        weighting = [*(f"{cell}_scale" for cell in CELLS), "prevalence", "stated"]
        table = pd.DataFrame(list(rows), columns=[*keys, "n", "cases", *CELLS, *weighting])
        return cls(table.drop(columns=weighting), table[weighting])

    def measures(self, counts: pd.DataFrame) -> pd.DataFrame:
        """Return the `measures` of each row."""
        rows = [measures(cells, prevalence, stated=stated) for cells, prevalence, stated in self._rows(counts)]
        names = [name for name in measures(dict.fromkeys(CELLS, 1), None) if name != "note"]
        return pd.DataFrame(rows, counts.index, columns=[*names, "note"])

    def net_benefit(self, counts: pd.DataFrame) -> pd.DataFrame:
        """Return true positives less false ones, weighted by the odds of the `threshold`, per person."""
        rows = []
        for (cells, prevalence, _), threshold in zip(self._rows(counts), counts["threshold"], strict=True):
            cases, controls = cells["tp"] + cells["fn"], cells["fp"] + cells["tn"]
            share = prevalence or cases / (cases + controls)
            harm = (1 - share) * threshold / (1 - threshold)
            rows.append([share * cells["tp"] / cases - harm * cells["fp"] / controls, share - harm])
        return pd.DataFrame(rows, counts.index, ["net_benefit", "treat_all"], float)

    def _rows(self, counts: pd.DataFrame) -> Iterator[tuple[dict[str, float], float | None, bool]]:
        for row in counts[CELLS].join(self.weighting).to_dict("records"):
            cells = {cell: row[cell] * row[f"{cell}_scale"] for cell in CELLS}
            yield cells, None if np.isnan(row["prevalence"]) else row["prevalence"], row["stated"]


def tabulate(people: RiskSample, flagged: np.ndarray, labels: Sequence[str] = ()) -> dict[str, Any]:
    """Return a row of `TwoByTwoTables`, for everyone or for those with these ancestry labels."""
    prevalence, table = people.ladder.prevalence, people.sample.people
    members = table["ancestry"].isin(labels).to_numpy() if labels else np.ones(len(table), bool)
    y, weights = people.y[members], people.weights[members]
    cells, effective = two_by_two(y, flagged[members]), effective_cells(y, flagged[members], weights)
    row: dict[str, Any] = {"risk_of": people.risk_of, "n": len(y), "cases": int(y.sum()), **cells}
    row |= {"prevalence": np.nan, "stated": False}
    if (prevalence or has_weights(table)) and weights.any():
        named = prevalence if isinstance(prevalence, Mapping) else {}
        row["stated"] = not has_weights(table) and all(label in named for label in labels)
        row["prevalence"] = float(f"{np.average(y, weights=weights):.3g}")
    return row | {f"{cell}_scale": round(effective[cell] / (cells[cell] or 1), 3) or 1.0 for cell in CELLS}


def choose_cutoffs(people: RiskSample, tops: Iterable[float], *, target: float, min_flagged: int) -> Cutoffs:
    """Choose the largest top group of the population whose DOR exceeds the target among these people."""
    ladder, tops = people.ladder, sorted(set(map(float, tops)))
    log_odds = {name: people.log_odds(model) for name, model in ladder.contenders.items()}
    cuts = {name: [cutoff_for(values, top, people.weights) for top in tops] for name, values in log_odds.items()}
    flags = {top: log_odds[FULL] >= cut for top, cut in zip(tops, cuts[FULL], strict=True)}
    passing = [
        top
        for top, flagged in flags.items()
        if flagged.sum() >= min_flagged and _exceeds(effective_cells(people.y, flagged, people.weights), target)
    ]
    return Cutoffs(ladder.trait, ladder.cohort, tops, cuts, max(passing or tops), bool(passing))


def _exceeds(cells: Mapping[str, float], target: float) -> bool:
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


def cell_tables(
    samples: Sequence[RiskSample], cutoffs: Sequence[Cutoffs], pools: Mapping[str, Sequence[str]], min_cases: int
) -> TwoByTwoTables:
    """Return two-by-two tables: for everyone at every cut-off, and by ancestry at the chosen one."""
    rows = []
    for people, chosen in zip(samples, cutoffs, strict=True):
        parts: list[tuple[str, float, Sequence[str]]] = [(EVERYONE, top, ()) for top in chosen.tops]
        parts += [
            (name, chosen.top, own) for name, own in pooled_groups(people.sample.people, pools, min_cases).items()
        ]
        for name, model in people.ladder.contenders.items():
            log_odds = people.log_odds(model)
            for group, top, labels in parts:
                keys = people.keys | {"model": name, "group": group, "top": top}
                rows.append(keys | tabulate(people, chosen.flags(name, log_odds, top), labels))
    return TwoByTwoTables.of(rows, KEYS)


def measures(cells: Mapping[str, float], prevalence: float | None, *, stated: bool = True) -> dict[str, Any]:
    """Return the DOR as `estimate`, and then sensitivity, specificity and the predictive values, with intervals.

    With a `prevalence` the predictive values are the population's, by Bayes's rule, and their intervals are normal on
    the logit scale. One that is not `stated` was estimated from these people, which widens them. The rest are exact.
    """
    row = diagnostic_odds_ratio(**cells).row()
    cases, controls = cells["tp"] + cells["fn"], cells["fp"] + cells["tn"]
    for name, (right, wrong) in _PROPORTIONS.items():
        share = proportion(round(cells[right]), round(cells[right]) + round(cells[wrong]))
        ends = [
            cells[right] / (cells[right] + cells[wrong]) if share.estimable else np.nan,
            share.ci_low,
            share.ci_high,
        ]
        if name in ("ppv", "npv") and prevalence and cases and controls and share.estimable:
            shift = (logit(prevalence) - np.log(cases / controls)) * (1 if name == "ppv" else -1)
            ends = logit(ends)
            if cells[right] and cells[wrong]:
                variance = 1 / cells[right] + 1 / cells[wrong] - stated * (1 / cases + 1 / controls)
                ends = ends[0] + Z_95 * np.sqrt(max(variance, 0)) * np.array([0, -1, 1])
            ends = expit(ends + shift).tolist()
        row |= dict(zip([name, f"{name}_low", f"{name}_high"], ends, strict=True))
    return row | {"prevalence": prevalence or cases / (cases + controls or np.nan)}


def cutoff_table(cutoffs: Iterable[Cutoffs]) -> pd.DataFrame:
    """Return the chosen top group of each trait and cohort, and whether it reached the target."""
    rows = [(each.trait, each.cohort, each.top, each.reached) for each in cutoffs]
    return pd.DataFrame(rows, columns=["trait", "cohort", "top", "reached"]).astype({"top": float, "reached": bool})


def dor_ratio(y: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray | None = None) -> Test:
    """Divide the DOR of one test by that of another in the same people, with the delta method's paired interval."""
    log_ratio, variance = 0.0, 0.0
    weights = np.ones(len(y)) if weights is None else weights
    for sign, members in ((1, (y == 1) & (weights > 0)), (-1, (y == 0) & (weights > 0))):
        flags = np.array([first[members], second[members]], float)
        if not (flags.any(axis=1).all() and (1 - flags).any(axis=1).all()):
            return Test.not_estimable("a cell of one test's table is empty", len(y))
        own = weights[members] / weights[members].sum()
        rates = flags @ own
        log_ratio += sign * np.log(rates / (1 - rates)) @ [1, -1]
        variance += np.square(np.array([1, -1]) / (rates * (1 - rates)) @ (flags - rates[:, None]) * own).sum()
    return as_odds_ratio(Test.wald(log_ratio, np.sqrt(variance), len(y)))


def score_gains(samples: Sequence[RiskSample], cutoffs: Sequence[Cutoffs]) -> pd.DataFrame:
    """Return the full model's DOR as a multiple of the covariates' own, at the chosen size of group."""
    rows = []
    for people, chosen in zip(samples, cutoffs, strict=True):
        models = people.ladder.contenders
        if COVARIATES in models and len(people.y):
            flags = [chosen.flags(name, people.log_odds(models[name])) for name in (FULL, COVARIATES)]
            cells = [count for flagged in flags for count in two_by_two(people.y, flagged).values() if count]
            row = {"top": chosen.top, "smallest_cell": min(cells)} | dor_ratio(
                people.y, flags[0], flags[1], people.weights
            ).row()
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


def passing_groups(chosen: pd.DataFrame, target: float) -> pd.DataFrame:
    """Say in which ancestry groups each trait's full model has a DOR `above` the target, `below`, or `unknown`."""
    rows = chosen[chosen["model"] == FULL]
    rows = rows[(rows["group"] != EVERYONE) | (rows.groupby("trait")["group"].transform("size") == 1)]
    sides = {
        "above": rows["estimate"] > target,
        "below": rows["estimate"] <= target,
        "unknown": rows["estimate"].isna(),
    }
    return pd.DataFrame(
        [
            {"trait": trait} | {side: own["group"][where[own.index]].tolist() for side, where in sides.items()}
            for trait, own in rows.groupby("trait", sort=False)
        ],
        columns=["trait", *sides],
    )


def share_above(chosen: pd.DataFrame, target: float) -> Estimate:
    """Return the share of traits whose full model passes the target in every ancestry group, as the paper counts them.

    A trait is undecided if no group fails but some group has no DOR. The interval reaches to where all such pass.
    """
    above, below, unknown = passing_groups(chosen, target).drop(columns="trait").map(len).to_numpy(bool).T
    traits, passed, failed = len(above), int((~below & ~unknown).sum()), int(below.sum())
    if not passed + failed:
        return Estimate.not_estimable("no disease has enough cases in every ancestry group")
    note = f"{passed} of {traits} diseases pass in every ancestry group"
    note += f", and {some} in some groups but not in others" if (some := int((above & below).sum())) else ""
    note += f"; {traits - passed - failed} undecided, as a group has no DOR" if passed + failed < traits else ""
    share, most = proportion(passed, traits), proportion(traits - failed, traits)
    return Estimate(share.estimate, share.ci_low, most.ci_high, note=note)
