"""One private page for each person, which says in plain words what `prsbook apply` found and how far it holds."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment
from scipy.special import ndtri

from analysis.evaluation.ensemble import ENSEMBLE
from analysis.evaluation.performance import NO_EFFECT
from analysis.evaluation.prediction import genetic_percentiles
from analysis.evaluation.sample import EVERYONE, score_label
from analysis.formats.columns import listing
from analysis.genetics.ancestry.columns import UNASSIGNED
from analysis.report.names import score_name
from analysis.runtime.errors import InputError
from analysis.runtime.files import file_name, write_text

MOST_PAGES = 1000
_MARK = '<meta name="generator" content="prsbook apply --pages">'
_CURVE_SDS = 3.2

Row = Mapping[Any, Any]


@dataclass(frozen=True)
class StudyFacts:
    """This is what a page says of the study. `tables` are its shareable ones, since a page may be handed on."""

    name: str
    cohort: str  # the development cohort
    ancestries: Collection[str]  # of that cohort's people
    tables: Mapping[str, pd.DataFrame]  # performance and recommended are read, if it has them
    ensembles: Mapping[str, Collection[str]] = field(default_factory=dict)  # the inputs of each trait's
    variants: pd.DataFrame | None = None  # how many each trait, discovery and score with weights has
    simulated: bool = False
    heritabilities: Mapping[str, float] = field(default_factory=dict)  # by trait, as far as the study states them


class _Line(NamedTuple):
    label: str
    value: str
    text: str


def person_pages(
    people: pd.DataFrame,
    scores: pd.DataFrame,
    risks: pd.DataFrame,
    measurements: pd.DataFrame,
    study: StudyFacts,
    ids: Sequence[str] = (),
) -> dict[str, str]:
    """Return the HTML of a page for each of `ids`, or else for everyone, from the tables of `prsbook apply`."""
    ancestries = people.set_index("id").reindex(columns=["ancestry"])["ancestry"].astype(object).fillna(UNASSIGNED)
    ids = list(dict.fromkeys(ids)) or list(ancestries.index)
    if unknown := [each for each in ids if each not in ancestries.index]:
        raise InputError(f"--pages: nobody has the ID {listing(unknown)}. Write IDs as the input files do.")
    if len(ids) > MOST_PAGES:
        raise InputError(
            f"--pages: that would be {len(ids):,} pages, and {MOST_PAGES:,} is the most. "
            "Name the people who need one, as in --pages ID1 ID2, or leave it out: the tables have everyone."
        )
    scores, risks, measurements = (table[table["id"].isin(ids)] for table in (scores, risks, measurements))
    performance, recommended, described = (
        _labelled(pd.DataFrame(columns=["trait", "group", "discovery", "score"]) if table is None else table)
        for table in (study.tables.get("performance"), study.tables.get("recommended"), study.variants)
    )
    sections: dict[str, list[dict[str, Any]]] = {each: [] for each in ids}
    for trait, own in _labelled(scores).groupby("trait", sort=False):
        risk_of, measurement_of = (
            {row["id"]: row for row in table[table["trait"] == trait].to_dict("records")}
            for table in (risks, measurements)
        )
        label, reason = _score_to_use(own, risk_of, recommended[recommended["trait"] == trait])
        measured = performance[(performance["trait"] == trait) & (performance["label"] == label)]
        validation = {group: _validation(measured, group, study) for group in set(ancestries[ids])}
        h2 = study.heritabilities.get(str(trait))
        accuracy = {group: _least_accuracy(measured, group, study, h2) for group in validation}
        sizes = {row["label"]: row["variants"] for row in described[described["trait"] == trait].to_dict("records")}
        used = study.ensembles.get(str(trait), ()) if label == ENSEMBLE else [label]
        for person, rows in own.groupby("id", sort=False):
            score_of = {row["label"]: row for row in rows.to_dict("records")}
            section: dict[str, Any] = {"lines": [_Line("No result", "", _sentence(reason))]}
            if label:
                section = _result(score_of[label], accuracy[ancestries[person]], risk_of.get(person))
                if person in measurement_of and "curve" in section:
                    section["lines"].append(_measurement(measurement_of[person], label))
                section["lines"] += [_called([score_of[each] for each in used], sizes), validation[ancestries[person]]]
            sections[str(person)].append(section | {"name": trait, "score": score_name(label)})
    source = (files("analysis.report") / "assets" / "person.html").read_text("utf-8")
    template = Environment(autoescape=True).from_string(source)
    shared = {"mark": _MARK, "study": study.name, "simulated": study.simulated, "today": date.today()}
    named = ancestries.mask(ancestries == UNASSIGNED, "")
    return {each: template.render(shared, id=each, ancestry=named[each], traits=sections[each]) for each in ids}


def write_pages(pages: Mapping[str, str], folder: Path, *, force: bool = False) -> None:
    """Write pages into a folder that only its owner can read. With `force`, they replace all earlier pages there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file, where the folder of pages would go. Choose another --output.")
    earlier = sorted(folder.glob("*.html"))
    if earlier and not force:
        raise InputError(f"{earlier[0]} already exists. Choose another --output, or add --force to replace it.")
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    for file in earlier:
        if _MARK.encode() in file.read_bytes():
            file.unlink()
    alike = Counter(file_name(each).lower() for each in pages)  # some file systems ignore case
    for person, page in pages.items():
        name = file_name(person)
        if alike[name.lower()] > 1:
            name += "_" + hashlib.sha256(person.encode()).hexdigest()[:8]
        write_text(folder / f"{name}.html", page)


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    names = table[["discovery", "score"]].fillna("").to_numpy()
    return table.assign(label=[score_label(discovery, score) if score else "" for discovery, score in names])


def _score_to_use(scores: pd.DataFrame, risks: Mapping[str, Row], recommended: pd.DataFrame) -> tuple[str, str]:
    """Return the label of a trait's score, or else the reason that there is none."""
    labels = set(scores["label"])
    for row in recommended[recommended["group"] == EVERYONE].to_dict("records"):
        if row["label"] in labels:
            return row["label"], ""
        if row["label"]:
            return "", f"the study recommends {score_name(row['label'])}, which these files do not give"
        return "", f"the study recommends no score: {row['reason']}"
    candidates = [*{row["score"] for row in risks.values()}, ENSEMBLE, *(labels if len(labels) == 1 else ())]
    return next(((each, "") for each in candidates if each in labels), ("", "the study chose none of its scores"))


def _result(score: Row, accuracy: float, risk: Row | None) -> dict[str, Any]:
    if pd.isna(percentile := score["percentile"]):
        reason = _text(score["note"]) or "the score is missing, or the study has no scale for it"
        return {"lines": [_Line("No result", "Withheld:", f"{reason}.")]}
    rank, span = _rank(percentile), None if np.isnan(accuracy) else genetic_percentiles(percentile, accuracy)
    share = "fewer than 1" if percentile < 1 else "more than 99" if percentile > 99 else f"about {rank}"
    text = f"The score is higher than that of {share} in 100 people. "
    if span:
        text += f"The whole genetic predisposition may rank from {_rank(span[0])} to {_rank(span[1])} (95% interval)."
    else:
        text += "No interval, as the score's accuracy in people like this person is not known."
    section = {"lines": [_Line("Percentile", f"{rank.capitalize()}.", text)], "curve": _curve(percentile, span)}
    if risk is None:
        return section
    return section | {"lines": [*section["lines"], *_risks(risk, score["label"])], "dots": _dots(risk)}


def _rank(percentile: float) -> str:
    return "below 1" if percentile < 1 else "above 99" if percentile > 99 else f"{percentile:.0f}"


def _risks(risk: Row, label: str) -> Iterator[_Line]:
    """Give the risk over the horizon if there is one: the chance of being a case depends on how long people stayed."""
    other = _other_score(risk, label)
    if pd.notna(risk.get("horizon")):
        heading = f"{risk['horizon']:g}-year risk"
        if pd.notna(risk["horizon_risk"]):
            meaning = "The chance of a diagnosis in that time, for someone who is free of the condition now. "
            meaning += f"It rests on the score, age, sex and ancestry alone.{other}"
            yield _Line(heading, _percent(risk["horizon_risk"]), _interval(risk, "horizon_risk") + meaning)
            return
        yield _Line(heading, "Withheld:", f"{_text(risk['horizon_note']) or 'an input is missing'}.")
    # The page gives no test result, so a remark on the cut-off would only puzzle.
    note = _text(risk["note"]).removesuffix("no cut-off reached the target DOR").removesuffix("; ")
    remarks = other + (f" Take care: {note}." if note else "")
    if pd.notna(risk.get("population_risk")):
        meaning = "The chance of having the condition, as the study defined it."
        yield _Line("Risk", _percent(risk["population_risk"]), _interval(risk, "population_risk") + meaning + remarks)
    elif pd.notna(risk["risk"]):
        meaning = "The chance of having the condition. It holds only among people sampled as the study's were."
        yield _Line("Risk", _percent(risk["risk"]), _interval(risk, "risk") + meaning + remarks)
    else:
        yield _Line("Risk", "Withheld:", f"{note or 'an input is missing'}.")


def _measurement(row: Row, label: str) -> _Line:
    if pd.isna(row["predicted"]):
        return _Line("Expected value", "Withheld:", f"{row['note']}.")
    decimals = max(0, 1 - int(np.floor(np.log10(row["high"] - row["low"] or 1))))  # two digits of the interval's width
    centre, low, high = (f"{row[name]:z,.{decimals}f}" for name in ("predicted", "low", "high"))
    text = f"in the study's units. Of people like this person, 95% measure from {low} to {high}."
    return _Line("Expected value", centre, text + _other_score(row, label))


def _other_score(row: Row, label: str) -> str:
    return f" It uses the score {score_name(row['score'])}." if row["score"] != label else ""


def _interval(risk: Row, column: str) -> str:
    if pd.isna(low := risk.get(f"{column}_low", np.nan)):
        return "(the study stored no interval). "
    return f"(95% interval {_percent(low)} to {_percent(risk[f'{column}_high'])}). "


def _percent(share: float) -> str:
    if not 0.001 <= share <= 0.99:
        return "under 0.1%" if share < 0.001 else "over 99%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def _called(used: Sequence[Row], sizes: Mapping[str, Any]) -> _Line:
    """Say how much of a score was called or, for an ensemble, of the least complete of its inputs."""
    known = [each for each in used if pd.notna(each["share_of_variants"])]
    if not known:
        why = "this person has no genotypes" if any(each["note"] == "no genotypes" for each in used) else ""
        return _Line("Variants called", "", f"Not known: {why or 'the score came ready-made, in a table'}.")
    least = min(known, key=lambda each: each["share_of_variants"])
    share, size = least["share_of_variants"], sizes.get(least["label"])
    text = f"({round(share * size):,} of {size:,.0f})" if pd.notna(size) and size else "of the variants"
    if len(known) > 1:
        text += f" in {score_name(least['label'])}, the least complete of the {len(known)} scores from genotypes"
    elif len(used) > 1:
        text += f" in {score_name(least['label'])}"
    if len(known) < len(used):
        text += f"; not known for {len(used) - len(known)} of the {len(used)} scores that are combined"
    return _Line("Variants called", f"{np.floor(share * 1000 + 1e-3) / 10:g}%", f"{text}.")


def _validation(measured: pd.DataFrame, ancestry: str, study: StudyFacts) -> _Line:
    """Describe a score's accuracy in an ancestry group, and never pass off everyone's as the group's."""
    if measured.empty:
        return _Line("Validation", "Not validated.", "The study did not measure how well this score predicts.")
    metric = "auc" if (measured["metric"] == "auc").any() else "r2"
    own, everyone = _measured_in(measured, metric, ancestry, study)
    if len(own):
        where = "In people whose ancestry was not recorded:" if ancestry == UNASSIGNED else f"In the group {ancestry}:"
        return _Line("Validation", where, _accuracy(own.iloc[0], metric))
    if ancestry == UNASSIGNED:
        verdict, why = "Not known for people like this person,", "who has no ancestry group."
    else:
        verdict, why = f"Not validated in the group {ancestry}:", "the study has too few such people, or no figure."
    if len(everyone):
        why += f" Among everyone, which may not carry over: {_accuracy(everyone.iloc[0], metric)}"
    return _Line("Validation", verdict, why)


def _measured_in(
    measured: pd.DataFrame, metric: str, ancestry: str, study: StudyFacts
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of a metric in this ancestry and in everyone, with the largest cohort first."""
    rows = measured[measured["metric"] == metric]
    tested = rows["split"] == "test"  # the others may have helped to choose the score
    rows = rows[tested | ~rows["cohort"].isin(rows.loc[tested, "cohort"])].dropna(subset="estimate")
    rows = rows.sort_values("n", ascending=False, kind="stable")
    everyone, own = rows[rows["group"] == EVERYONE], rows[(rows["group"] == ancestry) & (ancestry != UNASSIGNED)]
    if own.empty and set(study.ancestries) == {ancestry}:
        own = everyone[everyone["cohort"] == study.cohort]
    return own, everyone


def _least_accuracy(measured: pd.DataFrame, ancestry: str, study: StudyFacts, heritability: float | None) -> float:
    """Return a floor for the score's squared correlation with the genetic value, which is its R² over the heritability.

    That is at most 1. A disease's R² is on the liability scale if the study has one, and else on a smaller one.
    """
    for metric in ("liability_r2", "r2") if len(measured) else ():
        if len(own := _measured_in(measured, metric, ancestry, study)[0].dropna(subset="ci_low")):
            least = max(own["ci_low"].iloc[0], 0)
            return least / heritability if heritability and least < heritability else least
    return np.nan


def _accuracy(row: pd.Series, metric: str) -> str:
    name, form = ("AUC", ".2f") if metric == "auc" else ("R²", ".1%")
    text = f"{name} {row['estimate']:{form}}"
    if pd.notna(row["ci_low"]):
        text += f" (95% interval {row['ci_low']:{form}} to {row['ci_high']:{form}})"
    text += f" in {row['n']:,.0f} people of {row['cohort']}." if pd.notna(row["n"]) else f" in {row['cohort']}."
    return text if row["ci_low"] > NO_EFFECT[metric] else f"{text} The score is not shown to do better than chance."


def _curve(percentile: float, span: Sequence[float] | None) -> dict[str, Any]:
    """Lay out the normal curve, the part of it below this percentile, and its interval, in the picture's units."""

    def across(z: Any) -> Any:
        return 90 + 86 * z / _CURVE_SDS

    def outline(end: float) -> str:
        z = np.linspace(-_CURVE_SDS, end, 60)
        top = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across(z), 62 - 44 * np.exp(-(z**2) / 2), strict=True))
        return f"{across(z[0]):.1f},62 {top} {across(end):.1f},62"

    places = np.clip(ndtri(np.array([percentile, *(span or ())]) / 100), -_CURVE_SDS, _CURVE_SDS)
    x, *ends = across(places).round(1).tolist()
    return {"whole": outline(_CURVE_SDS), "below": outline(places[0]), "x": x, "span": ends}


def _dots(risk: Row) -> dict[str, Any] | None:
    """Count out a risk in 100 people. One that holds only in the study's sample gets no picture."""
    for column in ("horizon_risk", "population_risk"):
        if pd.notna(share := risk.get(column, np.nan)):
            count = "under 1" if share < 0.01 else "over 99" if share > 0.99 else f"{100 * share:.0f}"
            name = f"{risk['horizon']:g}-year risk" if column == "horizon_risk" else "Risk"
            return {"filled": round(100 * share), "caption": f"{name}: {count} in 100"}
    return None


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else ""


def _sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."
