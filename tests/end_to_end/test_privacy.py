"""Searches all that a private study shares, as a reader who knows none of the gate's rules would."""

import csv
import gzip
import html
import io
import json
import re

import pandas as pd
import pytest
from support.awkward_study import DISEASE, MARKER, SMALL_GROUP, SMALL_GROUP_SIZE, UNKNOWN_SEX
from support.tiny_project import shareable_files, shareable_text, statuses

COUNT = re.compile(r"n|cases|controls|carriers|flagged|tp|fp|fn|tn|people\w*")
FEW = -10  # stands for "≤20"


def counts_in(table):
    return [name for name in table.select_dtypes("number") if COUNT.fullmatch(name)]


@pytest.fixture(scope="module")
def tables(awkward_run):
    texts = {file.stem: file.read_text().replace("≤20", str(FEW)) for file in (awkward_run / "tables").glob("*.csv")}
    found = {name: pd.read_csv(io.StringIO(text)) for name, text in texts.items()}
    return {name: table for name, table in found.items() if counts_in(table) and len(table)}


def test_the_study_has_what_was_planted_and_every_stage_ran(awkward_run, tables):
    assert set(statuses(awkward_run).values()) == {"finished"}
    people = pd.read_parquet(awkward_run / "private" / "people.parquet")
    assert people["id"].str.startswith(MARKER).all()
    assert ((people["ancestry"] == SMALL_GROUP).sum(), people["sex"].isna().sum()) == (SMALL_GROUP_SIZE, UNKNOWN_SEX)
    rows = tables["performance"].query("metric == 'auc' and group == 'all'")
    assert (rows["estimate"] > 0.55).any()
    assert len(tables) > 20


def test_no_id_or_path_is_shared(awkward_run):
    secrets = re.compile(rf"{MARKER}(_outside)?_\d|\[ID\]|{re.escape(str(awkward_run.parent))}".encode())
    for file in shareable_files(awkward_run):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not secrets.search(content), file


def test_pitfall_29_every_count_is_rounded_and_no_statistic_rests_on_few(tables):
    for name, table in tables.items():
        assert len(table) < 2000, name
        counts = table[counts_in(table)]
        assert not ((counts % 10 > 0) | counts.isin([10, 20])).any(axis=None), name
        few = (table.filter(["n", "cases"]) == FEW).any(axis=1)
        assert table.loc[few].filter(["estimate", "mean", "p_value"]).isna().all(axis=None), name


def test_no_statistic_has_more_than_four_digits(tables):
    for name, table in tables.items():
        values = table.drop(columns=counts_in(table)).select_dtypes("floating").stack().dropna()
        assert [value for value in values if value % 1 and float(f"{value:.4g}") != value] == [], name


def test_the_small_group_is_never_named(awkward_run):
    assert not re.search("(<|&lt;|&#60;)b(>|&gt;|&#62;)few", shareable_text(awkward_run))


def test_exported_gwas_and_weights_have_no_exact_sample_size(awkward_run):
    files = [file for file in shareable_files(awkward_run) if file.suffix == ".gz"]
    exports = [pd.read_csv(file, sep="	", comment="#") for file in files]
    studies = [table for table in exports if "n" in table]
    assert studies and len(exports) > len(studies)
    for table in studies:
        assert (table["n"] % 10 == 0).all()
        assert ((0.5 - (table["effect_allele_frequency"] - 0.5).abs()) * table["n"]).min() > 15
    for table in exports:
        assert all(float(f"{value:.4g}") == value for value in table.filter(["beta", "effect_weight"]).stack())


def test_no_sentence_states_a_small_count(awkward_run):
    small = re.compile(r"(?<![\d.,])(1?[1-9]|10)\** (?:\w+ )?(people|persons?|cases?|controls?|carriers?)\b")
    for file in (awkward_run / "notebooks").glob("*.ipynb"):
        for cell in json.loads(file.read_text())["cells"]:
            for output in [] if "lesson" in cell["metadata"].get("tags", []) else cell.get("outputs", []):
                assert "prsbook" in output["metadata"], (file.name, cell["source"])
                assert not small.search("".join(output["data"].get("text/markdown", ""))), (file.name, output["data"])


def test_users_names_stay_text(awkward_run):
    for file in (awkward_run / "tables").glob("*.csv"):
        cells = {cell for row in csv.reader(file.read_text().splitlines()) for cell in row}
        assert [cell for cell in cells if re.match(r"[=+@]|-(?!\d|inf)", cell)] == [], file.name
    assert f"'{DISEASE}" in (awkward_run / "tables" / "performance.csv").read_text()
    assert f" for {html.escape(DISEASE)}" in (awkward_run / "report" / "index.html").read_text()
    for file in [*(awkward_run / "report").glob("*.html"), *(awkward_run / "private").glob("*.html")]:
        assert not re.search(r'<script>alert|<img src=x|<b>few|<i>european|href="http://example', file.read_text()), (
            file
        )
    for file in shareable_files(awkward_run):
        assert re.fullmatch(r"[\w.+/-]+", file.relative_to(awkward_run).as_posix()), file
