"""The explorer is one offline page on which to pick a person and see every score beside the consensus."""

from importlib.resources import files

import numpy as np
import pandas as pd
from jinja2 import Environment

from analysis.evaluation.agreement import publication_years
from analysis.evaluation.consensus import Consensus

_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_MISSING = 1023


def explorer_page(consensus: Consensus, *, first: int, private: bool, simulated: bool) -> str:
    """Return the HTML of the page, which opens on the person in row `first`."""
    matrix, people = consensus.matrix, consensus.people
    scores = matrix.sample.scores.sort_values("date", kind="stable")
    summary = people[["percentile", "low", "high"]].assign(probability_high=100 * people["probability_high"])
    codes, ancestries = pd.factorize(people["ancestry"])
    notes = consensus.calibration.set_index("group")["note"]
    data = {
        "scores": [
            {"name": label, "year": None if np.isnan(year) else int(year), "headline": label in matrix.headline}
            for label, year in publication_years(scores).items()
        ],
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
