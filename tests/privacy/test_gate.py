import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from analysis.privacy.bins import merged_bins
from analysis.privacy.gate import Gate
from analysis.privacy.notebooks import shareable
from analysis.privacy.rounding import DisclosureError, rounded, significant
from analysis.privacy.tables import POOLED, TOO_FEW
from analysis.report.show import Show
from analysis.report.style import canvas


@pytest.fixture
def gate(tmp_path):
    people = pd.DataFrame(
        {"cohort": "closed", "id": "MARKER01", "ancestry": ["EUR"] * 50 + ["Ruritanian", "AMR", "AJ"]}
    )
    return Gate(public_cohorts=["open"], people=lambda: people, folders=[tmp_path], named="ancestry: AMR")


def by_group(**sizes):
    table = pd.DataFrame({"cohort": "closed", "group": ["all", *sizes], "n": [sum(sizes.values()), *sizes.values()]})
    return table.assign(estimate=0.123456789)


def test_counts_are_rounded_to_tens_but_not_below_thirty():
    counts = [0, 1, 20, 21, 24, 34, 35, 44, 45, 4102]
    assert rounded(counts).tolist() == [0, 20, 20, 30, 30, 30, 40, 40, 50, 4100]
    assert rounded(rounded(counts)).tolist() == rounded(counts).tolist()


def test_significant_digits_print_short_at_any_size():
    values = significant([57.65732292917166, 1.23456e-40, -987654.0, 0.0, np.inf])
    assert list(map(repr, values.tolist())) == ["57.66", "1.235e-40", "-987700.0", "0.0", "inf"]


def test_pitfall_29_a_small_group_is_neither_counted_nor_named(gate):
    shown = gate.spelled_out(gate.table(by_group(EUR=903, AFR=64, MID=7, OCE=2)))
    assert shown[["group", "n"]].to_numpy().tolist() == [["all", 980], ["EUR", 900], ["AFR", 60], [POOLED, "≤20"]]
    assert shown["estimate"].tolist()[:3] == [0.123, 0.123, 0.12]
    assert np.isnan(shown["estimate"].iloc[3]) and shown["note"].iloc[3] == TOO_FEW


def test_a_pool_of_rare_categories_is_counted_but_has_no_statistic(gate):
    table = pd.DataFrame({"level": ["never", "pipe", "snuff"], "n": [500, 18, 19], "mean": [1.5, 2.5, 3.5]})
    shown = gate.table(table, categories=["level"])
    assert shown["n"].tolist() == [500, 40] and shown["mean"].dropna().tolist() == [1.5]
    assert gate.pooled(pd.Series(["never"] * 21 + ["pipe"])).tolist() == ["never"] * 21 + [POOLED]


def test_public_rows_are_untouched_beside_private_ones(gate):
    public = by_group(EUR=903, MID=20).assign(cohort="open")
    shown = gate.table(pd.concat([by_group(EUR=903, MID=7), public], ignore_index=True))
    readable = gate.spelled_out(shown)
    assert readable["n"].tolist() == [910, 900, "≤20", 923, 903, 20]
    assert readable["estimate"].tolist()[3:] == [0.123456789] * 3


def test_few_controls_withhold_the_statistics_but_keep_the_counts(gate):
    shown = gate.table(pd.DataFrame({"n": [503], "cases": [491], "estimate": [0.7]}))
    assert shown[["n", "cases"]].iloc[0].tolist() == [500, 490] and shown["estimate"].isna().all()


def test_a_share_and_its_interval_follow_from_rounded_counts(gate):
    k, n = np.array([3, 61, 64, 185]), np.array([187, 187, 193, 187])
    low, high = proportion_confint(k, n, method="wilson")
    table = pd.DataFrame({"n": n, "estimate": k / n, "ci_low": low, "ci_high": high})
    shown = gate.table(table, shares={"estimate": "n"})[["estimate", "ci_low", "ci_high"]].to_numpy()
    assert np.isnan(shown[[0, 3]]).all()
    assert np.allclose(shown[1:3], [60 / 190, *proportion_confint(60, 190, method="wilson")], rtol=1e-3)


def test_ratios_are_derived_from_rounded_counts_and_rest_on_unpublished_ones(gate):
    table = pd.DataFrame({"tp": [33, 44], "fp": [97, 99], "ratio": [33 / 97, 44 / 99], "cell": [50, 4]})
    shown = gate.table(table, derived=lambda rows: {"ratio": rows["tp"] / rows["fp"]}, rests_on=["cell"])
    assert shown["ratio"].dropna().tolist() == [0.3] and "cell" not in shown


@pytest.mark.parametrize("name", ["n_cases", "count"])
def test_undeclared_whole_numbers_are_not_published(gate, name):
    with pytest.raises(DisclosureError, match=f"people=\\['{name}'\\]"):
        gate.table(pd.DataFrame({name: [3]}))
    assert gate.table(pd.DataFrame({name: [3.0, np.nan]}))[name].isna().all()
    assert gate.spelled_out(gate.table(pd.DataFrame({name: [3]}), people=[name]))[name].tolist() == ["≤20"]
    assert gate.table(pd.DataFrame({name: [3]}), numbers=[name])[name].tolist() == [3]


def test_a_gated_table_can_be_shown_again_but_not_with_new_counts(gate):
    table = pd.DataFrame({"n": [54], "cases": [27], "women": [4], "variants": [7], "estimate": [0.61]})
    shown = gate.table(table, people=["women"], numbers=["variants"])
    assert gate.spelled_out(gate.table(shown[shown["n"] > 0])).iloc[0].tolist() == [50, 30, "≤20", 7, 0.61]
    with pytest.raises(DisclosureError):
        gate.table(shown.assign(smokers=3))


def test_counts_in_sentences_and_notes(gate):
    assert [gate.count(n) for n in (0, 1, 20, 21, 1996)] == ["0", "20 or fewer", "20 or fewer", "30", "2,000"]
    assert gate.count(7, "open") == "7"
    sentence = "Only 7 of 1,204 people and **13 cases** in 4 traits; it needs 15 cases, and fewer than 25 controls."
    expected = sentence.replace("7 of 1,204", "20 or fewer of 1,200").replace("13", "20 or fewer")
    assert gate.sentence(sentence) == gate.sentence(expected) == expected
    assert gate.table(pd.DataFrame({"note": ["3 carriers"]}))["note"].item() == "20 or fewer carriers"


def test_ids_folders_and_rare_labels_are_cut_from_text(gate, tmp_path):
    words = f"{tmp_path}/people.csv repeats MARKER01, who is Ruritanian, not EUR or AMR."
    assert gate.name(words) == f"people.csv repeats [ID], who is {POOLED}, not EUR or AMR."


def test_a_rare_label_is_cut_from_headings_and_from_rows_that_also_rest_on_a_large_group(gate):
    table = pd.DataFrame({"group": ["AJ"], "n": [3], "reference_n": [900], "prop_AJ": [0.5], "note": ["AJ: n = 3"]})
    shown = gate.table(table, rests_on=["reference_n"])
    assert "AJ" not in shown.to_csv() and shown["group"].item() == POOLED
    assert gate.sentence("n = 7, of 12 AFR people") == "n = 20 or fewer, of 20 or fewer AFR people"


def test_rows_of_single_people_and_figures_of_ungated_data_are_refused(gate, tmp_path):
    with pytest.raises(DisclosureError):
        gate.table(pd.DataFrame({"IID": ["a"], "z": [1.0]}))
    for data in ((), pd.DataFrame({"z": [1.0]})):
        with pytest.raises(DisclosureError):
            Show(tmp_path, gate).figure(canvas()[0], "people", "People.", alt="Dots.", data=data)


def test_toy_output_is_refused_outside_a_lesson():
    output = {"data": {}, "metadata": {"prsbook": {"toy": True}}}
    cell = {"cell_type": "code", "source": "show.table(real, None, toy=True)", "outputs": [output], "metadata": {}}
    notebook = {"cells": [cell], "metadata": {"papermill": {"version": "", "parameters": {}}}}
    with pytest.raises(DisclosureError, match="lesson"):
        shareable(notebook, private=True, clean=str)
    cell["metadata"]["tags"] = ["lesson"]
    assert shareable(notebook, private=True, clean=str)["cells"][0]["outputs"] == [output]


def test_the_analyst_gets_the_exact_table(gate, tmp_path):
    Show(tmp_path, gate).table(by_group(EUR=903, MID=7), "groups")
    assert pd.read_csv(tmp_path / "private" / "tables" / "groups.csv")["n"].tolist() == [910, 903, 7]
    assert gate.read_back(pd.read_csv(tmp_path / "tables" / "groups.csv"))["n"].tolist() == [910, 900, 20]


def test_a_private_scatter_draws_means_of_more_than_twenty(gate):
    x = np.random.default_rng(0).normal(size=510)
    points = gate.points(pd.DataFrame({"x": x, "y": x, "group": ["large"] * 500 + ["small"] * 10}), "x", "y", ["group"])
    assert set(points["group"]) == {"large"} and 8 <= len(points) <= 500 / 21
    assert not np.isin(points["x"], x).any()


def test_a_private_histogram_has_rounded_bars_and_no_piled_tails(gate):
    z = np.random.default_rng(0).normal(size=5003)
    bars = gate.histogram(pd.DataFrame({"z": z}), "z")
    assert np.allclose(bars["density"] * (bars["right"] - bars["left"]), bars["people"] / 5000)
    assert (bars["people"] % 10 == 0).all() and bars["people"].min() >= 30
    assert bars["density"].iloc[[0, -1]].max() < 0.05 and bars["right"].max() < z.max()
    assert gate.histogram(pd.DataFrame({"z": z[:40]}), "z").empty


def test_a_private_gwas_keeps_neither_rare_variants_nor_its_exact_size(gate):
    gwas = pd.DataFrame({"n": 1873, "eaf": [30 / 3746, 777 / 3746], "beta": 0.0123456, "p": 1.2345e-30})
    assert gate.variants(gwas, ["closed"], frequency="eaf").to_numpy().tolist() == [[1870, 0.207, 0.01235, 1.2e-30]]
    assert gate.variants(gwas, ["open"], frequency="eaf").equals(gwas)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=30))
def test_merged_bins_hold_more_than_twenty_of_each_kind(counts):
    cases, controls = np.array(counts).T
    merged = merged_bins(cases, controls)
    assert set(np.diff(merged)) <= {0, 1}
    assert merged.max() == 0 or min(np.bincount(merged, cases).min(), np.bincount(merged, controls).min()) > 20


@pytest.mark.parametrize(("name", "unit"), [("ill", 1), ("pct_ill", 100)])
def test_an_undeclared_share_is_treated_as_a_declared_one(gate, name, unit):
    table = pd.DataFrame({"n": [5000, 4996], name: unit * np.array([3 / 5000, 1003 / 4996]), "alpha": 0.25})
    shown = gate.table(table)
    assert np.isnan(shown[name][0]) and shown["note"][0] == TOO_FEW
    assert shown[name][1] == pytest.approx(unit * 1000 / 5000)
    assert shown["alpha"].tolist() == [0.25, 0.25]


def test_a_statistic_added_to_a_gated_table_is_withheld_and_rounded_like_the_rest(gate, tmp_path):
    later = gate.table(pd.DataFrame({"n": [5000, 13], "mean": 1.5})).assign(own=57.65732292917166)
    drawn = []
    Show(tmp_path, gate).figure(lambda table: drawn.append(table) or canvas()[0], "f", "", alt="", data=later)
    for table in (gate.table(later), *drawn):
        assert table["own"].fillna(0).tolist() == [57.66, 0]


def test_a_bare_count_in_a_sentence_is_known_by_its_fields_name(gate, tmp_path):
    words = Show(tmp_path, gate).words
    assert words("{n} died, of {n_cases:,}.", n=3, n_cases=4102) == "20 or fewer died, of 4,100."
    assert words("{n} smokers and {count} deaths", n=3, count=7) == "20 or fewer smokers and 20 or fewer deaths"
    assert words("{n} traits and {k} scores", n=3, k=2) == "3 traits and 2 scores"
    assert words("{n} died in {cohort}", n=3, cohort="open") == "3 died in open"
