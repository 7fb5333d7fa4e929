"""Studies of a table of people and a table of scores, in which the scores' true accuracy is known."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import logit, ndtr, ndtri
from support.in_process import run_in_process
from support.notebook_defaults import defaults
from support.scored_samples import scored_sample

import prsbook as prs
from analysis.evaluation import accuracy_drop, benchmark
from analysis.evaluation.across_traits import mean_over_traits
from analysis.evaluation.ensemble import leading_rows
from analysis.evaluation.performance import EvaluationSettings, performance_table
from analysis.report import findings

PREVALENCE, R2 = {"low": 0.04, "high": 0.15}, 0.10
INTERVAL = ["estimate", "ci_low", "ci_high"]
SETTINGS = EvaluationSettings(
    seed=1, **defaults("benchmark", "pcs", "min_cases", "interval", "n_boot", "top_percents", "rank_normal")
)


def run_study(folder, people, scores, *stages, public=True, **trait):
    people.rename_axis("id").to_csv(folder / "people.csv")
    scores.rename_axis("id").to_csv(folder / "scores.csv")
    trait = {"kind": "binary", "scores": ["scores.csv"]} | ({"column": "ill"} if "ill" in people else {}) | trait
    study = {"cohorts": {"own": {"people": "people.csv", "public": public}}, "traits": {"ill": trait}}
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    return run_in_process(folder / "study.yml", folder / "run", *stages)


def table(run, name):
    return pd.read_csv(run / "tables" / f"{name}.csv")


def covered(rows, truth):
    return (rows["ci_low"] <= truth) & (truth <= rows["ci_high"])


def assert_reported(run, called):
    """The report must state what the library gives, since the trials over many seeds call the library."""
    stated = table(run, "performance").query("split == 'all' and group != 'all'").set_index(["group", "metric"])
    theirs = called.set_index(["group", "metric"]).loc[stated.index]
    np.testing.assert_allclose(stated[INTERVAL], theirs[INTERVAL], rtol=1e-4)


def noise_alone(seed, n=2000):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"ill": rng.binomial(1, 0.15, n)})
    return people, pd.DataFrame(rng.normal(size=(n, 40))).add_prefix("noise")


@pytest.mark.slow
def test_noise_gives_a_finding_in_few_studies():
    found = []
    for seed in range(200):
        people, scores = noise_alone(seed, 1000)
        sample = scored_sample(people["ill"], scores, split=np.resize(["ensemble", "test", "test"], len(people)))
        performance = performance_table([sample], SETTINGS)
        ranking = benchmark.rank_scores(performance, [sample])
        untested = pd.DataFrame(columns=["trait", "cohort", "score", "other", "estimate", "p_value"])
        winners = benchmark.find_winners(ranking, untested, **defaults("benchmark", "false_discovery_rate"))
        leading = leading_rows(performance, [sample], SETTINGS)
        found.append(
            {
                "benchmark": winners["verdict"].item() != benchmark.NO_SIGNAL,
                "summary": len(findings.predicted_traits(leading)) > 0,
                "wrong direction": len(benchmark.wrong_direction(performance)) > 0,
            }
        )
    rates = pd.DataFrame(found).mean()
    print(rates.to_dict())
    assert (rates <= 0.06).all()


def ancestry_alone(seed, n=3000, scores=1):
    """Risk is 10, 30 or 50% by group, and the score differs between groups but says nothing within one."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    people = pd.DataFrame({"ill": rng.binomial(1, 0.1 + 0.2 * group), "ancestry": np.array(["a", "b", "c"])[group]})
    return people, pd.DataFrame(group[:, None] + rng.normal(size=(n, scores))).add_prefix("pgs")


def test_a_trait_set_by_ancestry_alone_gives_no_finding(tmp_path):
    people, scores = ancestry_alone(0)
    run = run_study(tmp_path, people, scores, "ensemble")
    assert_reported(run, prs.evaluate(scores, people["ill"], groups=people["ancestry"], jobs=1).table)
    assert table(run, "benchmark_winners")["verdict"].item() == benchmark.NO_SIGNAL
    assert covered(table(run, "leading_scores").query("metric == 'auc'"), 0.5).tolist() == [True] * 4


@pytest.mark.slow
def test_with_ancestry_alone_intervals_cover_no_effect():
    studies = (ancestry_alone(seed, scores=10) for seed in range(100))
    rows = pd.concat(
        prs.evaluate(scores, each["ill"], groups=each["ancestry"], jobs=1).table for each, scores in studies
    )
    for metric, truth in {"auc": 0.5, "or_per_sd": 1}.items():
        own = rows[rows["metric"] == metric]
        coverage = covered(own, truth).groupby(own["group"]).mean()
        print(metric, own.groupby("group")["estimate"].mean().round(4).to_dict(), coverage.to_dict())
        assert coverage.between(0.93, 0.97).all()


def two_prevalences(seed, matched):
    """The score explains a tenth of the liability in both groups, of which 4,000 people each are sampled."""
    rng, parts = np.random.default_rng(seed), []
    for name, prevalence in PREVALENCE.items():
        score, rest = rng.normal(size=(2, 70_000 if matched else 4000))
        ill = np.sqrt(R2) * score + np.sqrt(1 - R2) * rest > -ndtri(prevalence)
        people = pd.DataFrame({"ill": ill.astype(int), "ancestry": name, "pgs": score})
        parts.append(people.groupby("ill").head(2000) if matched else people)
    people = pd.concat(parts, ignore_index=True)
    return (
        people.drop(columns="pgs"),
        people[["pgs"]],
        PREVALENCE if matched else float(np.mean([*PREVALENCE.values()])),
    )


def true_top_odds_ratio(prevalence):
    score = ndtri((np.arange(10_000) + 0.5) / 10_000)
    risk = ndtr((np.sqrt(R2) * score + ndtri(prevalence)) / np.sqrt(1 - R2))
    return np.exp(logit(risk[8000:].mean()) - logit(risk[:8000].mean()))


def true_drop(drops):
    """The AUC is higher where the disease is rarer. This is its change in percent."""
    score, areas = ndtri((np.arange(10_000) + 0.5) / 10_000), {}
    for group, prevalence in PREVALENCE.items():
        risk = ndtr((np.sqrt(R2) * score + ndtri(prevalence)) / np.sqrt(1 - R2))
        areas[group] = risk @ np.cumsum(1 - risk) / (risk.sum() * (1 - risk).sum())
    return 100 * (drops["group"].map(areas) / drops["against"].map(areas) - 1)


@pytest.mark.parametrize("matched", [False, True])
def test_each_group_has_its_own_prevalence(matched, tmp_path):
    people, scores, prevalence = two_prevalences(1, matched)
    run = run_study(tmp_path, people, scores, "portability", prevalence=prevalence)
    assert_reported(run, prs.evaluate(scores, people["ill"], groups=people["ancestry"], prevalence=prevalence).table)
    drops = table(run, "portability_by_ancestry")
    assert covered(drops, true_drop(drops)).item()
    rows = table(run, "performance").query("split == 'all' and group != 'all'")
    assert covered(rows.query("metric == 'liability_r2'"), R2).tolist() == [True, True]
    tops = rows.query("metric == 'or_top20'")
    assert covered(tops, tops["group"].map(PREVALENCE).map(true_top_odds_ratio)).all()


@pytest.mark.slow
@pytest.mark.parametrize("matched", [False, True])
def test_liability_r2_top_groups_and_the_change_between_groups_are_the_populations(matched):
    studies = (two_prevalences(seed, matched) for seed in range(600))
    rows = pd.concat(
        prs.evaluate(scores, people["ill"], groups=people["ancestry"], prevalence=prevalence, jobs=1).table.assign(
            trait=at
        )
        for at, (people, scores, prevalence) in enumerate(studies)
    )
    areas = rows.query("metric == 'auc'").assign(cohort="own", split="all", discovery="all", leading=True)
    drops = accuracy_drop.drop_by_ancestry(areas.reset_index(drop=True), "low")
    errors = drops["estimate"] - true_drop(drops)
    print(f"change in AUC: bias {errors.mean():.3f} points; {covered(drops, true_drop(drops)).mean():.3f}")
    assert abs(errors.mean()) < 3 * errors.sem() and 0.93 <= covered(drops, true_drop(drops)).mean() <= 0.97
    for group, prevalence in PREVALENCE.items():
        for metric, truth in {"liability_r2": R2, "or_top20": true_top_odds_ratio(prevalence)}.items():
            own = rows[(rows["group"] == group) & (rows["metric"] == metric)]
            print(f"{group} {metric}: {own['estimate'].mean():.4f} for {truth:.4f}; {covered(own, truth).mean():.3f}")
            assert own["estimate"].mean() == pytest.approx(truth, rel=0.04)
            wider = matched and metric == "or_top20"  # as docs/methods/benchmark.md says
            assert 0.93 <= covered(own, truth).mean() <= (1 if wider else 0.975)


def tiny_groups(seed):
    """Cases outscore controls by 0.6 SD everywhere. One group has 12 cases among 60 people, and one has 13 people."""
    sizes = {"large": (600, 2327), "small": (12, 48), "tiny": (3, 10)}
    people = pd.DataFrame(
        [(name, ill) for name, counts in sizes.items() for ill in np.repeat([1, 0], counts)],
        columns=["ancestry", "ill"],
    )
    return people, pd.DataFrame({"pgs": 0.6 * people["ill"] + np.random.default_rng(seed).normal(size=len(people))})


def test_a_private_study_of_3000_states_every_count_and_no_estimate_of_a_tiny_group(tmp_path):
    run = run_study(tmp_path, *tiny_groups(0), "benchmark", public=False)
    rows = table(run, "performance").query("split == 'all' and metric == 'auc'").set_index("group")
    assert rows[["n", "cases"]].astype(str).to_numpy().tolist() == [
        ["3000", "620"],
        ["2930", "600"],
        ["60", "≤20"],
        ["≤20", "≤20"],
    ]
    assert rows["estimate"].notna().tolist() == [True, True, False, False]
    assert table(run, "performance")[["n", "cases"]].notna().all(axis=None)
    assert covered(rows.loc[["large"]], ndtr(0.6 / np.sqrt(2))).item()


@pytest.mark.slow
def test_a_small_groups_intervals_cover():
    ill = tiny_groups(0)[0].query("ancestry == 'small'")["ill"]
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 1500)), ill.index).add(0.6 * ill, axis=0)
    rows = prs.evaluate(scores.add_prefix("s"), ill, top_percents=[], jobs=1).table
    own, truth = rows.query("metric == 'auc'"), ndtr(0.6 / np.sqrt(2))
    print(f"AUC {own['estimate'].mean():.4f} for {truth:.4f}, covers {covered(own, truth).mean():.3f}")
    assert own["estimate"].mean() == pytest.approx(truth, abs=3 * own["estimate"].sem())
    assert 0.93 <= covered(own, truth).mean() <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.02])
def test_the_mean_over_six_traits_covers(spread):
    rng, errors, hits = np.random.default_rng(1), np.linspace(0.003, 0.012, 6), []
    for _ in range(2000):
        gains = rng.normal(0, np.hypot(spread, errors))
        ends = {"ci_low": gains - 1.96 * errors, "ci_high": gains + 1.96 * errors}
        mean = mean_over_traits(pd.DataFrame({"trait": range(6), "estimate": gains, **ends}))
        hits.append(mean.ci_low < 0 < mean.ci_high)
    print(f"traits differ by SD {spread}: covers {np.mean(hits):.3f}")
    assert np.mean(hits) >= 0.94


@pytest.mark.parametrize("outcome", [False, True])
def test_the_methods_text_of_a_study_with_one_score_names_only_what_ran(outcome, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("analysis.report.show.Show.text", lambda self, template, **values: said.append(values))
    people, scores = tiny_groups(0)
    run_study(tmp_path, people[["ill"]] if outcome else people[["ancestry"]], scores)
    [paragraph] = {values["paragraph"] for values in said if "paragraph" in values}  # the same on two pages
    assert ("AUC" in paragraph) == outcome and "normalised" in paragraph
    for absent in ("Weights", "combined", "intraclass", "meta-analysis", "between ancestries", "adjusted for"):
        assert absent not in paragraph
    assert outcome or "set aside" not in paragraph
