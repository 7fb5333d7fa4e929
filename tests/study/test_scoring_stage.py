import inspect
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from support.genotypes import as_vcf, as_weights, make_sites, people_named
from support.in_process import run_in_process

import prsbook as prs
from analysis.formats.genotypes.bed import write_bed
from analysis.formats.weights import write_weights
from analysis.genetics.scoring.cohorts import ScoredCohort
from analysis.genetics.scoring.matching import match_score
from analysis.runtime.errors import InputError
from analysis.study.applying.command import apply_run
from analysis.study.applying.finished_run import FinishedRun
from analysis.study.applying.new_people import NewFiles
from analysis.study.model import Study
from analysis.study.registry import parameters
from analysis.study.score_checks import check_scoring_inputs, preview_scores
from analysis.study.supplied_scores import imported_weights, locate_in, score_tables

RNG = np.random.default_rng(1)
SITES = make_sites(1500, RNG).assign(pos=lambda sites: 50 * sites["pos"])
FREQUENCIES = RNG.uniform(0.15, 0.85, (1500, 2))
WEIGHT = RNG.normal(size=1500) * 0.01 + 0.02 * (FREQUENCIES[:, 0] - FREQUENCIES[:, 1])


def cohort(folder, name, n, held=slice(None)):
    """Two populations, in alternate rows."""
    calls = RNG.binomial(2, FREQUENCIES[:, np.arange(n) % 2]).astype(np.int8)
    calls[RNG.random(calls.shape) < 0.005] = -1
    people = people_named(n, name).assign(group=np.resize(["AAA", "BBB"], n), sick=RNG.integers(2, size=n))
    write_bed(folder / name, SITES[held], people, [calls[held]])
    people.to_csv(folder / f"{name}.csv", index=False)
    return people, calls


def test_a_study_of_weights_and_tables_in_several_cohorts(tmp_path):
    _, panel_calls = cohort(tmp_path, "panel", 400)
    people, calls = cohort(tmp_path, "main", 600)
    thin_people, _ = cohort(tmp_path, "thin", 300, held=SITES.index % 5 > 0)
    cohort(tmp_path, "sparse", 60, held=SITES.index % 2 > 0)
    turned = SITES.rename(columns={"ref": "alt", "alt": "ref"})
    alone = as_vcf(tmp_path / "alone.vcf", turned, np.where(calls < 0, calls, 2 - calls)[:, [3]])
    write_weights(tmp_path / "good.txt", as_weights(SITES, WEIGHT), {"genome_build": "GRCh37", "pgp_id": "PGP1"})
    write_weights(
        tmp_path / "poor.txt", as_weights(SITES.assign(chrom="9", rsid=None), WEIGHT), {"genome_build": "hg19"}
    )
    given = np.append([0, 100], RNG.uniform(0, 100, 598).round(3))
    people[["id"]].assign(given=given)[::-1].to_csv(tmp_path / "given.csv", index=False)
    for name, who, scale in (("main", people, 1), ("thin", thin_people, 1e-4)):
        summed = scale * (RNG.normal(size=len(who)) + 3 * (who["group"] == "AAA"))
        who[["id"]].assign(summed=summed).to_csv(tmp_path / f"{name}_scores.csv", index=False)
    (tmp_path / "about.csv").write_text("score,publication,date\nsummed,PGP2,2021-03-04\n")
    files = {
        name: {"genotypes": f"{name}.bed", "people": f"{name}.csv", "build": "GRCh37"}
        for name in ("main", "thin", "sparse", "panel")
    }
    study = {
        "name": "scoring",
        "cohorts": {"main": files["main"]} | {name: files[name] | {"role": "external"} for name in ("thin", "sparse")},
        "reference": files["panel"] | {"label_column": "group"},
        "traits": {
            "sick": {
                "kind": "binary",
                "column": "sick",
                "weights": ["good.txt", "poor.txt"],
                "scores": [
                    {"file": "given.csv", "scale": "percentile", "includes_cohorts": ["thin"]},
                    "main_scores.csv",
                    {"file": "thin_scores.csv", "cohort": "thin"},
                ],
                "score_metadata": "about.csv",
                "comparators": ["given"],
            }
        },
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "scoring")

    stored = pd.read_parquet(run / "private/scores").astype(dict.fromkeys(["cohort", "id", "score"], str))
    scores = dict(list(stored.sort_values("id").groupby(["cohort", "score"])))
    assert set(scores) == {(c, s) for c in ("main", "thin") for s in ("good", "summed")} | {("main", "given")}
    filled = np.where(calls < 0, np.ma.masked_less(panel_calls, 0).mean(axis=1)[:, None], calls)
    assert_allclose(scores["main", "good"]["raw"], WEIGHT @ filled, atol=1e-4)
    assert scores["main", "given"]["percentile"].tolist() == given.tolist()
    assert np.isfinite(stored["z"]).all()
    for key in set(scores) - {("main", "given")}:
        raw, z = (scores[key][column].to_numpy().reshape(-1, 2) for column in ("raw", "z"))
        assert np.ptp(raw.mean(axis=0)) > 1.5 * raw.std()
        assert abs(z.mean(axis=0)).max() < 0.35 and abs(z.std(axis=0) - 1).max() < 0.25, key

    matches = pd.read_csv(run / "tables/scoring_matches.csv", index_col="score")
    assert "below the floor of 75%; the genotypes lack chromosomes 9" in matches.loc["poor", "note"]
    dropped = pd.read_csv(run / "tables/scoring_dropped.csv").set_index(["score", "cohort"])["reason"]
    assert dropped.to_dict() == {
        ("poor", "all"): "the genotypes have 0 of its 1,500 variants, and 75% are needed",
        ("good", "sparse"): "the genotypes have 750 of its 1,500 variants, and 75% are needed",
    }
    foreseen = [line for line in preview_scores(FinishedRun.open(run).study) if "would be dropped" in line]
    assert [line.split(":")[1] for line in foreseen] == [" good would be dropped in sparse", " poor would be dropped"]
    artefacts = run / "private/stages/scoring/artefacts"
    info = pd.read_parquet(artefacts / "score_info.parquet").set_index("score")
    assert info["comparator"].to_dict() == {"good": False, "given": True, "summed": False}
    assert info["publication"].dropna().to_dict() == {"good": "PGP1", "summed": "PGP2"}
    assert info.loc["summed", "date"] == pd.Timestamp("2021-03-04")
    assert list(info.loc["given", "includes_cohorts"]) == ["thin"]
    fits = json.loads((artefacts / "scoring_model/normalisations.json").read_bytes())
    assert {each["fitted_on"] for each in fits if each["score"] == "good"} == {"reference panel"}

    again = apply_run(FinishedRun.open(run), NewFiles(None, alone, None, None, {})).scores
    assert again["percentile"].item() == pytest.approx(scores["main", "good"]["percentile"].iloc[3], abs=1e-3)


def test_a_score_on_x_is_normalised_within_sex(tmp_path):
    rng = np.random.default_rng(2)
    people = people_named(1200).assign(sex=np.resize(["F", "M"], 1200), ancestry="EUR")
    sites, men = SITES[:60].assign(chrom="X", pos=SITES["pos"][:60] + 5_000_000), np.arange(1200) % 2 == 1
    calls = np.where(men, 2 * rng.binomial(1, 0.3, (60, 1200)), rng.binomial(2, 0.3, (60, 1200))).astype(np.int8)
    write_bed(tmp_path / "main", sites, people[["id"]], [calls])
    people.to_csv(tmp_path / "people.csv", index=False)
    write_weights(tmp_path / "x.txt", as_weights(sites, WEIGHT[:60]), {"genome_build": "GRCh37"})
    cohorts = {"main": {"genotypes": "main.bed", "people": "people.csv", "build": "GRCh37"}}
    (tmp_path / "study.yml").write_text(
        yaml.safe_dump({"cohorts": cohorts, "traits": {"t": {"kind": "binary", "weights": ["x.txt"]}}})
    )
    scores = pd.read_parquet(run_in_process(tmp_path / "study.yml", tmp_path / "run", "scoring") / "private/scores")
    assert_allclose(scores["raw"], WEIGHT[:60] @ calls, atol=1e-5)
    spread = scores.groupby(men)[["raw", "z"]].std()
    assert (spread.loc[True] / spread.loc[False]).tolist() == pytest.approx([2**0.5, 1], abs=0.15)


def test_an_outcome_among_the_scores_is_left_out_by_name_and_refused_by_value(tmp_path):
    people, _ = cohort(tmp_path, "main", 40)
    people = people.assign(pgs=np.linspace(0, 1, 40))
    people.to_csv(tmp_path / "copy.csv", index=False)
    people.rename(columns={"sick": "status"}).to_csv(tmp_path / "renamed.csv", index=False)

    def study(file):
        trait = {"kind": "binary", "column": "sick", "scores": [file]}
        content = {"name": "s", "cohorts": {"main": {"people": "main.csv"}}, "traits": {"t": trait}}
        return Study.model_validate(content, context={"base": tmp_path})

    assert check_scoring_inputs(study("copy.csv")) == []
    assert [
        info.score for info, _ in score_tables(study("copy.csv"), {"main": ScoredCohort("main", people, False)})
    ] == ["pgs"]
    assert "'status' is the outcome itself" in check_scoring_inputs(study("renamed.csv"))[0]


def test_the_notebooks_defaults_are_those_of_the_functions():
    notebook = parameters(Study(name="s"), "scoring")
    for function, names in ((prs.score, ["min_match"]), (prs.normalise, ["pcs", "variance"])):
        assert all(inspect.signature(function).parameters[name].default == notebook[name] for name in names)


def test_test_and_discovery_people_do_not_reach_the_normalisation():
    people = pd.DataFrame({"ancestry": "A", "split": np.resize(["discovery", "tuning", "ensemble", "test"], 400)})
    population, raw = ScoredCohort("main", people, False), RNG.normal(size=400)
    altered = np.where(people["split"].isin(["test", "discovery"]), 99, raw)
    assert population.fit(raw, pcs=4, variance=True) == population.fit(altered, pcs=4, variance=True)


def test_a_table_that_scores_only_the_test_people_is_normalised_on_them():
    people = pd.DataFrame({"ancestry": "A", "split": np.resize(["ensemble", "test"], 400)})
    raw = np.where(people["split"] == "test", np.arange(400.0), np.nan)
    z = ScoredCohort("main", people, False).fit(raw, pcs=4, variance=True).z(raw, people)[1::2]
    assert (z.mean(), z.std()) == pytest.approx((0, 1))


def test_weights_with_only_rsids_are_placed_by_the_studys_table(tmp_path):
    SITES[["chrom", "pos", "rsid"]].to_csv(tmp_path / "rsids.tsv", sep="\t", index=False)
    as_weights(SITES, WEIGHT).drop(columns=["chrom", "pos"]).to_csv(tmp_path / "named.tsv", sep="\t", index=False)
    study = study_with(tmp_path, weights=["named.tsv"])
    study = study.model_copy(update={"variants": study.variants.model_copy(update={"rsids": tmp_path / "rsids.tsv"})})
    variants = SITES.assign(rsid=None, variant=SITES.index, scorable=True)
    ((_, table, options),) = imported_weights(study)
    weights = match_score(table, variants, min_match=0.75, **options)
    assert_allclose(weights.terms.weight, WEIGHT, rtol=1e-5)


def test_across_builds_ids_made_of_positions_do_not_stand_for_rsids(tmp_path):
    study, placed = study_with(tmp_path), SITES.assign(rsid=SITES["chrom"] + ":" + SITES["pos"].astype(str))
    assert len(locate_in(study, SITES, SITES.assign(pos=SITES["pos"] + 7), "GRCh38", "Theirs")) == len(SITES)
    with pytest.raises(InputError, match="from: GRCh38, to: GRCh37"):
        locate_in(study, placed, placed, "GRCh38", "Theirs")


def study_with(folder, **trait):
    cohorts = {"main": {"genotypes": "main.bed", "build": "GRCh37"}}
    content = {"name": "s", "cohorts": cohorts, "traits": {"t": {"kind": "binary", **trait}}}
    return Study.model_validate(content, context={"base": folder})


def test_problems_are_all_listed_before_any_stage_runs(tmp_path):
    cohort(tmp_path, "main", 10)
    for name, build in (("old", "GRCh37"), ("new", "GRCh38")):
        write_weights(tmp_path / f"{name}.txt", as_weights(SITES, WEIGHT), {"genome_build": build})
    (tmp_path / "scores.csv").write_text("id,Ensemble\nmain0000,1\n")
    sound = study_with(tmp_path, weights=["old.txt", "PGS000018"])
    assert check_scoring_inputs(sound) == []
    assert "t: old in main has 1,500 of 1,500 variants and 100% of the weight" in preview_scores(sound)
    (tmp_path / "main.bed").write_bytes((tmp_path / "main.bed").read_bytes()[:-1])
    weights = ["new.txt", {"file": "old.txt", "name": "prscs"}, {"file": "old.txt", "build": "hg38"}]
    problems = check_scoring_inputs(study_with(tmp_path, weights=weights, scores=["scores.csv"]))
    expected = [
        "main.bed is truncated",
        "from: GRCh38, to: GRCh37",
        "'prscs' is reserved",
        "`build` says",
        "'Ensemble' is",
    ]
    assert all(part in problem for part, problem in zip(expected, problems, strict=True))


def test_a_bad_cell_in_the_last_row_and_too_many_scores_are_found_before_the_run(tmp_path):
    cohort(tmp_path, "main", 10)
    rows = "".join(f"main{number:04},{number / 7}\n" for number in range(30_000))
    (tmp_path / "long.csv").write_text(f"id,pgs\n{rows}last,#DIV/0!\n")
    pd.DataFrame(0.5, pd.Index(["main0000"], name="id"), [f"s{k}" for k in range(2001)]).to_csv(tmp_path / "wide.csv")
    problems = check_scoring_inputs(study_with(tmp_path, scores=["long.csv", "wide.csv"]))
    assert all(part in problem for part, problem in zip(["#DIV/0!", "limit of 2,000"], problems, strict=True))


@pytest.mark.parametrize(
    ("values", "message"), [([5, 50, 101], "101 is not a percentile"), ([0.1, 0.5, 0.9], "by 100")]
)
def test_percentiles_on_another_scale_are_refused(tmp_path, values, message):
    people = people_named(3)
    people.assign(pgs=values).to_csv(tmp_path / "scores.csv", index=False)
    study = study_with(tmp_path, scores=[{"file": "scores.csv", "scale": "percentile"}])
    with pytest.raises(InputError, match=f"scores.csv, column 'pgs': .*{message}"):
        score_tables(study, {"main": ScoredCohort("main", people, False)})
