import html
import math
import re

import pandas as pd
import pytest

from analysis.report.claims import CLAIMS, verdict
from analysis.report.page import render_page
from analysis.report.tables import table_html, write_csv
from analysis.report.text import SentenceFormatter

NAMES = ["<script>alert(1)</script>", "[x](http://example.org)", "*a* _b_ `c`", "$x$ | ~~y~~", "# h\n- i", "a&amp;b"]


@pytest.mark.parametrize("name", NAMES)
def test_a_users_name_stays_text_in_a_sentence_and_a_table(name):
    sentence = SentenceFormatter(str).format("{name} won.", name=name)
    body = render_page({"cells": [{"cell_type": "markdown", "source": sentence, "metadata": {}}]})["body"]
    assert re.findall(r"<(\w+)", body) == ["p"]
    assert html.unescape(body[3:-5]) == f"{name} won.".replace("\n", " ")
    markup = table_html(pd.DataFrame({name: [name]}), name)[0]
    assert set(re.findall(r"<(\w+)", markup)) == {"table", "caption", "thead", "tbody", "tr", "th", "td"}


def test_a_number_that_rounds_to_zero_has_no_minus_sign():
    assert SentenceFormatter(str).format("{0:.2f}, {0:.0%}, {1:.2f}", -0.001, -1.0) == "0.00, 0%, &#45;1.00"


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=h": ["=1+1", "@a", "-b", "fine"], "value": -1.5}))
    assert (tmp_path / "t.csv").read_text() == "'=h,value\n'=1+1,-1.5\n'@a,-1.5\n'-b,-1.5\nfine,-1.5\n"


def test_a_claim_is_judged_on_its_interval():
    gain = CLAIMS["ensemble_gain"]
    assert verdict(gain, 0.02, 0.01, 0.03) == "agrees"
    assert verdict(gain, 0.02, -0.01, 0.05) == "inconclusive"
    assert verdict(gain, -0.02, -0.03, -0.01) == "disagrees"
    assert verdict(gain, math.nan, math.nan, math.nan) == "cannot be tested here"


def test_a_note_stands_once_at_the_tables_foot_and_stays_text():
    markup, _ = table_html(pd.DataFrame({"row": [1, 2, 3], "note": ["<b>few", "", "<b>few"]}), "")
    assert (markup.count(">[1]<"), markup.count("[1] &lt;b&gt;few")) == (2, 1)
