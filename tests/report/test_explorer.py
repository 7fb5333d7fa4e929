import numpy as np
import pytest
from support.browser import browser, page  # noqa: F401
from support.score_matrices import simulated_matrix

from analysis.evaluation.consensus import find_consensus
from analysis.report.explorer import explorer_page
from analysis.stats import Estimate

MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def explore(page, tmp_path):  # noqa: F811
    def open_page(matrix, heritability):
        consensus = find_consensus(matrix, heritability, cutoff=95, pcs=4, min_cases=30)
        file = tmp_path / "explorer.html"
        file.write_text(explorer_page(consensus, first=0, private=True, simulated=False), encoding="utf-8")
        page.goto(file.as_uri())
        return page, consensus.people

    return open_page


def pick(opened, person):
    opened.fill("#person", person)
    opened.press("#person", "Enter")


def figures(opened, section):
    return opened.locator(f"#{section} td:nth-child(3)").all_inner_texts()


def tenths(value):
    return f"{np.floor(value * 10) / 10:.1f}"


def test_picking_a_person_shows_their_scores_and_consensus(explore):
    matrix, _ = simulated_matrix(np.random.default_rng(1), 3000)
    opened, people = explore(matrix, Estimate(0.4, se=0, note=""))
    person = people.loc[people["percentile"].idxmax()]
    pick(opened, person["id"])
    assert figures(opened, "scores") == [tenths(value) for value in matrix.percentiles.loc[person.name]]
    interval = f"{tenths(person['low'])} to {tenths(person['high'])}"
    assert figures(opened, "summary")[:2] == [tenths(person["percentile"]), interval]
    assert f"{tenths(100 * person['probability_high'])}%" in opened.inner_text("#verdict")
    assert "Do not share" in opened.inner_text("body")

    pick(opened, "nobody")
    assert "Nobody here has that ID" in opened.inner_text("#problem")
    opened.click("#random")
    shown = int(opened.input_value("#person"))
    assert figures(opened, "scores") == [tenths(value) for value in matrix.percentiles.loc[shown]]


def test_names_stay_text_and_a_range_is_called_a_range(explore):
    matrix, _ = simulated_matrix(np.random.default_rng(1), 100, names=[MARKUP, "b"])
    matrix.sample.people.loc[0, ["id", "ancestry"]] = MARKUP
    object.__setattr__(matrix.sample, "trait", MARKUP)
    opened, _ = explore(matrix, None)
    assert opened.inner_text("#name") == f"{MARKUP} ({MARKUP})" and MARKUP in opened.title()
    assert opened.locator("#scores th").all_inner_texts() == [MARKUP, "b"]
    assert opened.locator("#summary th").all_inner_texts() == ["Consensus", "Range of the scores"]
    assert opened.locator("img").count() == 0
