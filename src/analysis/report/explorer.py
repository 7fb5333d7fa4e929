"""The explorer is an offline page for each trait and cohort, on which to pick a person and compare their scores."""

from collections.abc import Mapping
from importlib.resources import files
from types import MappingProxyType

import numpy as np
import pandas as pd
from jinja2 import Environment

from analysis.evaluation.agreement.sets import publication_years
from analysis.evaluation.consensus import Consensus
from analysis.report.names import score_name, value_name
from analysis.runtime.files import file_name

_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_MISSING = 1023


def explorer_place(trait: str, cohort: str, *, private: bool) -> str:
    """Return the place of a page in the run folder."""
    return f"{'private' if private else 'report'}/explorer/{file_name(cohort)}/{file_name(trait)}.html"


def explorer_page(
    consensus: Consensus,
    *,
    first: int,
    private: bool,
    simulated: bool,
    pages: Mapping[tuple[str, str], bool] = MappingProxyType({}),
    ensemble: pd.Series | None = None,
) -> str:
    """Return the HTML of the page, which opens on the person in row `first`.

    `pages` says, for each trait and cohort that has a page, whether it is private. A public page leads only to public
    ones. `ensemble` holds the ensemble's percentiles by ID.
    """
    matrix, people = consensus.matrix, consensus.people
    scores = matrix.sample.scores.sort_values("date", kind="stable")
    summary = people[["percentile", "low", "high"]].assign(
        probability_high=100 * people["probability_high"],
        ensemble=np.nan if ensemble is None else ensemble.reindex(people["id"]).to_numpy(float),
    )
    codes, ancestries = pd.factorize(people["ancestry"])
    notes = consensus.calibration.set_index("group")["note"]
    pages = {(matrix.sample.trait, matrix.sample.cohort): private, **pages}
    data = matrix.sample.keys | {
        "pages": [
            {"trait": trait, "cohort": cohort, "file": "../../../" + explorer_place(trait, cohort, private=hidden)}
            for (trait, cohort), hidden in sorted(pages.items())
            if private or not hidden
        ],
        "scores": [
            {"label": label, "name": score_name(label), "year": None if np.isnan(year) else int(year)}
            for label, year in publication_years(scores).items()
        ],
        "headline": matrix.headline,
        "sets": [[value_name("score_set", name), labels] for name, labels in matrix.sets.items() if labels],
        "ids": people["id"].tolist(),
        "ancestries": [{"name": name, "note": notes[name]} for name in ancestries],
        "ancestryOf": codes.tolist(),
        "values": _packed(np.hstack([matrix.ratings(list(scores.index)), summary.to_numpy()])),
        "cutoff": consensus.cutoff,
        "first": first,
    }
    assets = files("analysis.report") / "assets"
    template = Environment(autoescape=True).from_string((assets / "explorer.html").read_text("utf-8"))
    script = (assets / "explorer.js").read_text("utf-8")
    return template.render(matrix.sample.keys, data=data, script=script, private=private, simulated=simulated)


def _packed(percentages: np.ndarray) -> str:
    """Write tenths as two base-32 digits each, so that the page decodes only the person shown.

    They are rounded down, which keeps each on its own side of a cut-off.
    """
    tenths = np.nan_to_num(percentages * 10 + 1e-9, nan=_MISSING, copy=False).astype(np.uint16)
    return _DIGITS[np.stack([tenths >> 5, tenths & 31], axis=-1)].tobytes().decode("ascii")
