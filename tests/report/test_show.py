"""What `show` puts on a page: readable names, intervals in one cell, and tables that open whole."""

import re

import numpy as np
import pandas as pd
import pytest
from support.browser import PHONE, browser, cut_off, page  # noqa: F401

from analysis.privacy.gate import Gate
from analysis.report import show as show_module
from analysis.report.figures.common import forest
from analysis.report.names import heading
from analysis.report.page import render_page
from analysis.report.site import Chapter, build_site
from analysis.report.style import canvas

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def outputs(monkeypatch):
    shown = []
    monkeypatch.setattr(
        show_module, "display_output", lambda data, raw, metadata: shown.append({"data": data, "metadata": metadata})
    )
    return shown


@pytest.fixture
def show(tmp_path, outputs):
    return show_module.Show(tmp_path, Gate(private=False), own_names={"pt", "my_trait"})


def texts(output, tag):
    return re.findall(rf"<{tag} [^>]*>(.*?)</{tag}>", output["data"]["text/html"])


def write_site(folder, *stages):
    cells = [[{"cell_type": "code", "source": "show", "metadata": {}, "outputs": each}] for each in stages]
    chapters = [Chapter(f"0{at}_stage", "Why?", render_page({"cells": each}), "") for at, each in enumerate(cells)]
    (folder / "report").mkdir(exist_ok=True)
    for name, content in build_site("Study", chapters, simulated=False).items():
        (folder / name).write_bytes(content)
    return folder / "report"


def test_our_codes_are_put_in_words_and_the_csv_keeps_them(show, outputs, tmp_path):
    row = {"trait": "pt", "score": "my_set/ldpred2_auto", "other": "my_score", "metric": "or_per_sd"}
    row |= {"estimate": 0.7123, "ci_low": 0.68, "ci_high": 0.7449, "score_set": "rope_0.02", "my_trait": 0.5}
    show.table(pd.DataFrame([row]), "t", "Caption.")
    assert texts(outputs[0], "th") == [
        "Trait",
        "Score",
        "Against",
        "Metric",
        "Estimate (95% interval)",
        "Score set",
        "my_trait",
    ]
    assert texts(outputs[0], "td") == [
        "pt",
        "my_set/LDpred2-auto",
        "my_score",
        "OR per SD",
        "0.712 (0.680 to 0.745)",
        "within ±0.02",
        "0.500",
    ]
    assert pd.read_csv(tmp_path / "tables" / "t.csv").to_dict("records") == [row]
    assert [heading(name) for name in ("h2", "prop_South_Asian", "icc_AFR", "sd_in_cases")] == [
        "h²",
        "Share South_Asian",
        "ICC, AFR",
        "SD in cases",
    ]


def test_a_pivots_headings_are_the_users_scores_and_our_methods(show, outputs):
    long = pd.DataFrame({"trait": "a", "score": ["prscs", "my_auc"], "value": 0.5})
    show.table(long.pivot(index="trait", columns="score", values="value"), None)
    assert texts(outputs[0], "th") == ["Trait", "my_auc", "PRS-CS"]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ({"dor": 3.2, "ci_low": 0.8, "ci_high": np.inf}, ["3.20 (0.80 to ∞)"]),
        ({"estimate": -0.00003, "ci_low": -0.021, "ci_high": 0.02}, ["0.000 (-0.021 to 0.020)"]),
        ({"ratio": 3.7, "ci_low": 0.0, "ci_high": 146.0}, ["3.70 (0.00 to 146.00)"]),
        ({"h2": 0.25, "se": 0.02, "ci_low": 0.21, "ci_high": 0.29}, ["0.250 (0.210 to 0.290)", "0.0200"]),
        ({"ppv": 0.5, "ppv_low": 0.4, "ppv_high": 0.6}, ["0.500 (0.400 to 0.600)"]),
        ({"estimate": 0.5, "ci_low": np.nan, "ci_high": np.nan}, ["0.500"]),
        ({"n": 50, "ci_low": 0.4, "ci_high": 0.6}, ["50", "0.400", "0.600"]),
    ],
)
def test_an_interval_joins_its_own_estimate(show, outputs, row, cells):
    show.table(pd.DataFrame([row]), None)
    assert texts(outputs[0], "td") == cells


def test_sentences_and_figures_name_methods_but_never_rename_a_trait(show, outputs):
    show.text(
        "{score} and {names} for {trait} and {what}: {metric}",
        score="pt",
        names=["sct", "x_y"],
        trait="sct",
        what="pt",
        metric="auc",
    )
    assert outputs[0]["data"]["text/plain"] == "P+T and SCT and x_y for sct and pt: AUC"
    figure, axes = canvas()
    rows = pd.DataFrame({"score": ["prscsx *", "mine"], "by": "sbayesrc", "estimate": 1, "ci_low": 0, "ci_high": 2})
    forest(axes, rows, "score", by="by")
    axes.set_title("pt", loc="left")
    axes.set_title("maxct", loc="right")
    legend = axes.legend()
    show.figure(figure, "f", "Caption.", alt="Dots.")
    assert [label.get_text() for label in axes.get_yticklabels()] == ["PRS-CSx *", "mine"]
    assert (legend.get_texts()[0].get_text(), axes.get_title("left")) == ("SBayesRC", "pt")
    assert axes.get_title("right") == "maxCT"


def test_only_our_own_files_become_links(show, outputs):
    for file in ("weights/chd/all/ensemble.txt.gz", "weights/../private/people.parquet", "javascript:alert(1)"):
        show.table(pd.DataFrame({"file": [file]}), None)
    links = [re.findall(r'href="(.*?)"', each["data"]["text/html"]) for each in outputs]
    assert links == [["../weights/chd/all/ensemble.txt.gz"], [], []]


def test_a_long_private_table_opens_whole_with_only_what_passed_the_gate(page, outputs, tmp_path):  # noqa: F811
    table = pd.DataFrame({"trait": [MARKUP, "b"] * 150, "n": [7, *range(1001, 1300)], "r": np.linspace(-0.9, 0.9, 300)})
    show_module.Show(tmp_path, Gate(private=True)).table(table, "long", "Rows.")
    assert len(str(outputs)) < 5000
    page.goto((write_site(tmp_path, outputs) / "00_stage.html").as_uri())
    assert page.locator("tbody tr").count() == 15
    page.click("text=Open all 300 rows")
    page.select_option("[name=trait]", MARKUP)
    page.click("text=Show more rows")
    assert page.locator("tbody td:first-child").all_inner_texts() == [MARKUP] * 150
    page.click("th >> text=People")
    counts = page.locator("tbody td:nth-child(2)").all_inner_texts()
    assert counts[:2] == ["≤20", "1,000"] and all(count.endswith("0") for count in counts)
    page.select_option("[name=sort]", "+r")
    assert page.inner_text("tbody tr td:nth-child(3)") == "-0.888"
    page.set_viewport_size(PHONE)
    page.wait_for_function("!document.getElementById('contents').open")
    assert cut_off(page) == []


def test_the_parts_of_a_table_are_joined_and_the_address_keeps_a_choice(page, show, outputs, tmp_path):  # noqa: F811
    show.table(pd.DataFrame({"group": ["AFR", "EUR"], "score": "prscs"}), "both", display=False)
    show.table(pd.DataFrame({"group": ["AFR", "EUR"], "score": "ensemble", "r": 0.5}), "both", display=False)
    page.goto((write_site(tmp_path, outputs[:1], outputs[1:]) / "tables.html").as_uri())
    page.click("text=Open all 4 rows")
    page.select_option("[name=group]", "AFR")
    page.reload()
    page.wait_for_selector("tbody tr")
    assert page.locator("tbody td").all_inner_texts() == ["AFR", "PRS-CS", "", "AFR", "ensemble", "0.500"]


def test_a_short_table_without_a_file_sorts_and_downloads_under_its_caption(page, show, outputs, tmp_path):  # noqa: F811
    show.table(
        pd.DataFrame({"p_value": [0.5, 1e-9, np.nan, 0.03], "trait": list("abcd")}),
        None,
        "The tests of each trait. More.",
    )
    page.goto((write_site(tmp_path, outputs) / "00_stage.html").as_uri())
    assert page.get_attribute(".links a", "download") == "tests_trait.csv"
    page.click("text=Sort and filter")
    page.click("th button")
    assert page.locator("tbody td:last-child").all_inner_texts() == list("bdac")


def test_methods_and_their_parts_are_named_in_words_wherever_they_stand(show, outputs):
    note = "a joint fit, joint; prscs beat joint_AFR and diverse/sct for pt; see `ldpred2_auto` or all/sbayesrc.txt.gz"
    show.table(pd.DataFrame({"score": ["joint_AFR", "ensemble_all", "joint_pain"], "reason": note}), None)
    words = (
        "a joint fit, Joint; PRS-CS beat Joint (AFR) and diverse/SCT for pt; see `ldpred2_auto` or all/sbayesrc.txt.gz"
    )
    assert texts(outputs[0], "td") == ["Joint (AFR)", words, "ensemble (pooled)", words, "joint_pain", words]


def test_rows_are_joined_into_one_sentence_with_a_tables_digits(show):
    rows = pd.DataFrame({"trait": ["*a*", "b", "c", "d"], "estimate": 0.7123, "ci_low": 0.68, "ci_high": 0.7449})
    assert (
        show.phrases("{interval} for {trait}", rows, most=2) == "**0.712** (0.680 to 0.745) for &#42;a&#42; and 3 more"
    )


def test_the_answer_is_lifted_under_the_title_and_a_folded_table_goes_under_its_figure(show, outputs):
    table = show.table(pd.DataFrame({"estimate": [0.5]}), "t", "The <numbers>. More words.", folded=True)
    show.text("The finding.")
    show.figure(lambda _: canvas()[0], "f", "The figure.", alt="Nothing.", data=table)
    cells = [
        {"cell_type": "markdown", "source": "# Why?\n\nThe lesson.", "metadata": {}},
        {"cell_type": "code", "source": "the_code", "metadata": {"tags": ["answer"]}, "outputs": outputs},
    ]
    body = render_page({"cells": cells})["body"]
    order = ["Why?", "The finding.", "The figure.", "<summary>Table: The &lt;numbers&gt;<", "The lesson.", "the_code"]
    assert sorted(order, key=body.index) == order
    assert body.count("The finding.") == 1
