import numpy as np
import pytest
from support.browser import A4, PHONE, browser, cut_off, page  # noqa: F401
from support.score_matrices import simulated_matrix

from analysis.evaluation.consensus import find_consensus
from analysis.report.explorer import explorer_page, explorer_place
from analysis.stats import Estimate

MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def explore(page, tmp_path):  # noqa: F811
    def open_page(matrix, heritability, *, private=True, **options):
        consensus = find_consensus(matrix, heritability, cutoff=95, pcs=4, min_cases=30)
        file = tmp_path / explorer_place(**matrix.sample.keys, private=private)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(explorer_page(consensus, first=0, private=private, simulated=False, **options), "utf-8")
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
    assert "Nobody here has that ID" in opened.inner_text("#problem") and not opened.is_visible("#result")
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
    assert opened.locator("#summary th").all_inner_texts() == [
        "Consensus of the headline scores",
        "Range of the chosen scores",
    ]
    assert opened.locator("img").count() == 0


def test_the_count_and_the_range_are_of_the_rows_shown_and_a_reload_keeps_them(explore):
    matrix, _ = simulated_matrix(np.random.default_rng(1), 300, names=["prscs", "b", "c"])
    ensemble = matrix.percentiles["b"].set_axis(matrix.sample.people["id"])[::-1]
    opened, people = explore(matrix, None, ensemble=ensemble)
    row = matrix.percentiles["prscs"].idxmax()
    pick(opened, people.at[row, "id"])
    opened.click("summary")
    opened.uncheck("#ticks [value=b]")
    opened.reload()
    kept = matrix.percentiles.loc[row, ["prscs", "c"]]
    assert opened.locator("#scores th").all_inner_texts() == ["PRS-CS", "c"]
    assert figures(opened, "scores") == list(map(tenths, kept))
    range_of_kept = f"{tenths(kept.min())} to {tenths(kept.max())}"
    assert figures(opened, "summary")[1:] == [tenths(matrix.percentiles.at[row, "b"]), range_of_kept]
    assert opened.inner_text("#verdict").startswith(f"{(kept >= 95).sum()} of the 2 chosen scores")
    opened.select_option("#set", label="all (3)")
    assert len(figures(opened, "scores")) == 3


def test_a_reader_moves_between_traits_and_a_public_page_knows_of_no_private_one(explore):
    matrix, _ = simulated_matrix(np.random.default_rng(1), 100)
    cohort = matrix.sample.cohort
    pages = {("first", cohort): False, (MARKUP, cohort): False, ("first", "secret"): True}
    for trait in (MARKUP, "first"):
        object.__setattr__(matrix.sample, "trait", trait)
        opened, people = explore(matrix, None, private=False, pages=pages)
    assert "secret" not in opened.content()
    pick(opened, people["id"].iloc[7])
    with opened.expect_navigation():
        opened.select_option("#trait", MARKUP)
    assert MARKUP in opened.title() and opened.input_value("#person") == people["id"].iloc[7]


def test_long_names_are_legible_on_a_phone_and_marks_are_printed(explore):
    matrix, _ = simulated_matrix(np.random.default_rng(1), 100, names=["a_long_name_of_a_published_score" * 2, "b"])
    opened, _ = explore(matrix, None)
    opened.set_viewport_size(PHONE)
    assert cut_off(opened) == [] and opened.locator("#scores th").first.bounding_box()["width"] > 150
    opened.set_viewport_size(A4)
    opened.emulate_media(media="print")
    assert cut_off(opened) == []
    assert opened.locator(".dot").first.evaluate("dot => getComputedStyle(dot).printColorAdjust") == "exact"
