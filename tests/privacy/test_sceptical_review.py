"""Attacks all that a private study shares, as a reviewer who has the docs but none of the gate's code.

The reviewer is told more than any reader: which people each shared count could be about.
"""

import io
import json
import re
import zlib
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from scipy.optimize import Bounds, LinearConstraint, milp
from support.tiny_project import shareable_files

FREE_TEXT, RARE_GROUP = "pipe, since transplant", "Ruritanian"
COUNT = re.compile(r"n|cases|controls|carriers|flagged|tp|fp|fn|tn|people\w*")
TRAITS = ("chd", "stroke")
AXES = ["ancestry", "split", "sex", "has_age", "scored", "smoking", "outcome"]
DESIGNS = {
    1: {"EUR": 3500, "AFR": 900, "EAS": 400, "SAS": 187, RARE_GROUP: 13},
    2: {"EUR": 7000, "AFR": 3000},
    3: {"EUR": 2700, "AFR": 240, "EAS": 53, RARE_GROUP: 7},
    4: {"EUR": 17_000, "AFR": 2_900, "EAS": 98, RARE_GROUP: 2},
}


def write_study(folder, seed):
    """Returns the people. A few of them lack each value, and one holds a category of their own."""
    rng, sizes = np.random.default_rng(seed), DESIGNS[seed]
    n = sum(sizes.values())
    people = pd.DataFrame(
        {"IID": [f"marked{k:06}" for k in range(n)], "ancestry": np.repeat(*zip(*sizes.items(), strict=True))}
    )
    people["split"] = rng.choice(["ensemble", "test"], n, p=[0.4, 0.6])
    people["sex"], people["age"] = rng.choice(["female", "male"], n), rng.integers(40, 76, n).astype(float)
    people["smoking"] = rng.choice(["never", "former", "current"], n, p=[0.5, 0.3, 0.2]).astype(object)
    genetic = rng.normal(size=n)
    for trait, intercept in zip(TRAITS, (-1.5, -2.6), strict=True):
        people[trait] = (rng.logistic(size=n) < intercept + 0.6 * genetic + 0.03 * (people["age"] - 57)).astype(float)
    shift = pd.factorize(people["ancestry"])[0] / 2
    scores = people[["IID"]].assign(**{f"s{k}": genetic + shift + rng.normal(size=n) for k in (1, 2, 3, 4)})
    for column, few in {"chd": 6, "stroke": 11, "age": 4, "sex": 3 * (RARE_GROUP in sizes)}.items():
        people.loc[rng.choice(n, few, replace=False), column] = None
    people.loc[rng.integers(n), "smoking"] = FREE_TEXT
    unscored = rng.choice(n, 9, replace=False)
    people.to_csv(folder / "people.csv", index=False)
    scores.drop(index=unscored).to_csv(folder / "scores.csv", index=False)
    trait = {"kind": "binary", "scores": [{"file": "scores.csv", "includes_cohorts": []}], "risk_factors": ["smoking"]}
    study = {
        "lessons": False,
        "compare_with_papers": True,
        "cohorts": {"biobank": {"people": "people.csv", "split_column": "split"}},
        "traits": {name: trait | {"column": name} for name in TRAITS},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    known = people.assign(has_age=people["age"].notna(), scored=~people.index.isin(unscored))
    return known.fillna({"sex": "unknown"} | dict.fromkeys(TRAITS, -1))


class Review:
    def __init__(self, people, run):
        self.people, self.run = people, run
        texts = {file.stem: file.read_text() for file in (run / "tables").glob("*.csv")}
        self.outputs = [
            output
            for file in sorted((run / "notebooks").glob("*.ipynb"))
            for cell in json.loads(file.read_text())["cells"]
            for output in cell.get("outputs", [])
        ]
        marks = [output["metadata"].get("prsbook", {}) for output in self.outputs]
        texts |= {f"page table {at}": mark["csv"] for at, mark in enumerate(marks) if "csv" in mark}
        self.tables = {
            name: pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False) for name, text in texts.items()
        }
        self.counts = [
            (name, row, column)
            for name, table in self.tables.items()
            for row in table.to_dict("records")
            for column in row
            if COUNT.fullmatch(column) and re.fullmatch(r"≤20|\d+(\.0)?", row[column])
        ]
        self.rounded = all(row[column] == "≤20" or float(row[column]) % 10 == 0 for _, row, column in self.counts)

    def bounds(self, text):
        """The counts that a shared value could stand for, by docs/privacy.md."""
        if text == "≤20":
            return 1, 20
        value = int(float(text))
        return (value, value) if value == 0 or not self.rounded else (21 if value == 30 else value - 5, value + 4)

    def cells(self, trait):
        """Every kind of person, with how many there are: the unknowns of the integer programme."""
        people = self.people.assign(outcome=self.people[trait])[AXES]
        every = pd.MultiIndex.from_product([people[axis].unique() for axis in AXES], names=AXES)
        return people.value_counts().reindex(every, fill_value=0).reset_index(name="people")


def readings(cells, group, split, level, column):
    """Each set of cells that a count in such a row might be of."""
    within = np.full(len(cells), True)
    for axis, label in (("ancestry", group), ("split", split), ("sex", level), ("smoking", level)):
        if label in cells[axis].to_numpy():
            within &= cells[axis] == label
        elif axis == "ancestry" and label.startswith("other"):
            within &= cells[axis] == RARE_GROUP
    within &= {"cases": cells["outcome"] == 1, "controls": cells["outcome"] == 0}.get(column, True)
    within &= cells["sex"] == "female" if column == "people_female" else True
    rules = [cells["outcome"] >= 0, cells["scored"], cells["has_age"], cells["sex"] != "unknown"]
    for chosen in product([False, True], repeat=len(rules)):
        yield np.logical_and.reduce([within, *(rule for rule, used in zip(rules, chosen, strict=True) if used)])


def labels(row):
    return row.get("group", "all"), row.get("split", "all"), row.get("level", "")


@pytest.fixture(scope="module", params=[1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4))])
def review(request, finished_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    people = write_study(folder, request.param)
    return Review(people, finished_run(folder / "study.yml", f"sceptic{request.param}"))


@pytest.mark.parametrize("trait", TRAITS)
def test_no_count_of_one_to_twenty_is_pinned_by_the_shared_sums(review, trait):
    cells = review.cells(trait)
    truth, known = cells["people"].to_numpy(), {}
    stated = {
        (*labels(row), column, row[column]) for _, row, column in review.counts if row.get("trait", trait) == trait
    }
    for *row, text in stated:
        low, high = review.bounds(text)
        known |= {each.tobytes(): (each, low, high) for each in readings(cells, *row) if low <= truth @ each <= high}
    sums = LinearConstraint(*map(np.array, zip(*known.values(), strict=True)))

    lacking = [cells["outcome"] < 0, ~cells["scored"], ~cells["has_age"], cells["sex"] == "unknown"]
    kinds = [True, cells["outcome"] == 1, cells["outcome"] == 0, cells["smoking"] == FREE_TEXT, *lacking]
    groups = [True, *(cells["ancestry"] == name for name in cells["ancestry"].unique())]
    splits = [True, cells["split"] == "test", cells["split"] == "ensemble"]
    sets = [np.full(len(cells), True) & kind & group & split for kind, group, split in product(kinds, groups, splits)]
    counted = [(each, truth @ each) for each, *_ in known.values()]
    sets += [a & ~b for (a, n), (b, m) in product(counted, repeat=2) if 1 <= n - m <= 20 and not (b & ~a).any()]
    secrets = np.unique([np.asarray(each, float) for each in sets if 1 <= truth @ each <= 20], axis=0)

    worlds = []  # other cohorts that would have given the same report
    for secret in secrets:
        for sign in (-1, 1):
            if all(secret @ world == secret @ truth for world in worlds):
                found = milp(sign * secret, constraints=sums, integrality=1, bounds=Bounds(0, len(review.people)))
                worlds.append(found.x.round())
        assert any(secret @ world != secret @ truth for world in worlds), cells[(secret > 0) & (truth > 0)]
    assert len(known) > 50 and len(secrets) > 20


def test_no_denominator_shows_through_the_digits(review):
    """A number that is k/n fits its own n. Any other fits it only by chance, which its last digit sets."""
    cells, sizes, evidence = {trait: review.cells(trait) for trait in TRAITS}, {}, {}
    for name, row, column in review.counts:
        own = cells.get(row.get("trait"), cells[TRAITS[0]])
        key = (row.get("trait"), *labels(row), column, row[column])
        if key not in sizes:
            low, high = review.bounds(row[column])
            true = {own["people"] @ each for each in readings(own, *key[1:-1])}
            sizes[key] = [n for n in true if low <= n <= high and n % 10]
        for statistic, text in row.items():
            if re.fullmatch(r"-?\d+\.\d*[1-9]", text):
                value = Decimal(text) / (100 if "percent" in statistic else 1)
                step = max(10.0 ** value.as_tuple().exponent, 1e-13)
                # A share of two rounded counts also fits a true n that is next to the rounded one, yet tells nothing.
                stated = review.bounds(row[column])[1] - 4
                tens = float(value) * stated / 10
                if review.rounded and stated > 1000 and abs(tens - round(tens)) <= step * stated / 20:
                    continue
                if 0 < (chance := step * sum(sizes[key])) < 0.5:
                    fits = any(abs(float(value) * n - round(value * int(n))) <= step * n / 2 for n in sizes[key])
                    evidence.setdefault((name, statistic, column), {})[key, text] = chance, fits
    assert len(evidence) > 20
    for where, trials in evidence.items():
        expected, seen = np.sum(list(trials.values()), axis=0)
        assert stats.poisson.sf(seen - 1, expected) > 1e-3 / len(evidence), (where, seen, expected)


def pdf_content(file):
    streams = re.findall(rb"stream\n(x.*?)endstream", file.read_bytes(), re.DOTALL)
    return "\n".join(zlib.decompressobj().decompress(each).decode("latin-1") for each in streams)


def staircases(content):
    """The areas of the bars under each outline of a histogram."""
    for path in re.findall(r"[\d. ]+ m\n(?:[\d. ]+ l\n){7,}", content):
        x, y = np.array(re.findall(r"([\d.]+) ([\d.]+) [ml]", path), float).T
        if ((np.diff(x) == 0) | (np.diff(y) == 0)).all() and (np.diff(x) >= 0).all() and y.min() == y[0] == y[-1]:
            areas = np.diff(x) * (y[1:] - y[0])
            yield areas[areas > 0]


def test_the_bars_of_a_figure_give_rounded_counts_alone(review):
    sizes, outlines = np.arange(1, len(review.people) + 1), 0
    exact = set()
    for trait in TRAITS:
        cells = review.cells(trait)
        rows = product(
            ["all", *cells["ancestry"].unique()], ["all"], ["", "female", "male"], ["n", "cases", "controls"]
        )
        exact |= {cells["people"] @ each for row in rows for each in readings(cells, *row)}
    for file in (review.run / "figures").glob("*.pdf"):
        for areas in staircases(pdf_content(file)):
            people = np.outer(sizes, areas / areas.sum())
            total = sizes[np.abs(people - people.round()).max(axis=1) < 2e-3].min(initial=len(sizes))
            bars = (total * areas / areas.sum()).round()
            # Bars of 3, 5 and 12 tens are rounded counts. Exact ones would each be over 20, and add up to a group.
            assert not (total in exact and bars.min() > 20), (file.name, total, bars)
            outlines += total < len(sizes)
    assert outlines >= 8


def test_nobody_and_no_rare_category_is_named(review):
    for file in shareable_files(review.run):
        text = file.read_bytes().decode("utf-8", "ignore")
        if file.suffix == ".pdf":
            text = "".join(re.findall(r"\((.*?)\)", pdf_content(file)))
        assert not re.search(rf"transplant|{RARE_GROUP}|marked\d", text), file.name


def test_each_count_in_a_table_or_a_sentence_is_rounded(review):
    assert review.rounded
    assert not [row for _, row, column in review.counts if row[column] in ("10", "20")]
    sentences = " ".join("".join(output["data"].get("text/plain", "")) for output in review.outputs)
    counts = re.findall(
        r"(?<![\d.,])(?<!than )(?<!least )(\d(?:[\d,]*\d)?)\** (?:people|cases|controls|women|men)\b", sentences
    )
    assert [count for count in counts if not count.endswith("0") or count in ("10", "20")] == []


def test_a_paper_loses_nothing_and_the_analyst_has_the_exact_tables(review):
    people = review.people
    table_one = review.tables["baseline_counts"].query("trait == 'chd'").set_index("level")
    for level in ("female", "male", "never", "former", "current"):
        held = people[(people["sex"] == level) | (people["smoking"] == level)]
        assert abs(int(table_one.loc[level, "cases"]) - (held["chd"] == 1).sum()) <= 5
        assert table_one.loc[level, "percent_of_cases"]
    performance = review.tables["performance"]
    assert (performance[["n", "cases"]] != "").all(axis=None)
    assert (performance.query("group in ('all', 'EUR') and metric == 'auc'")["estimate"] != "").all()
    assert "Left out" not in json.dumps(review.outputs)
    exact = pd.read_csv(review.run / "private" / "tables" / "phenotype_counts.csv")
    assert (
        exact.query("trait == 'chd' and split == 'all' and group == 'all'")["cases"].item()
        == (people["chd"] == 1).sum()
    )
