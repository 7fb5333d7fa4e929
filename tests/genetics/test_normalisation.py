import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from analysis.genetics.normalisation import normalise, percentile_of, z_of

PCS = ["pc1", "pc2", "pc3", "pc4"]


def cohort(n, rng):
    people = pd.DataFrame(rng.normal(5, 30, (n, 4)), columns=PCS)
    return people.assign(ancestry=np.where(people["pc1"] > 0, "A", "B"))


def test_known_mean_and_variance_are_removed():
    rng = np.random.default_rng(1)
    people, truth = cohort(20_000, rng), rng.normal(size=20_000)
    raw = (1e-6 * (40 + 0.1 * people["pc1"] + truth * np.exp(0.01 * people["pc2"]))).to_numpy()
    model = normalise(raw, people)
    assert np.sqrt(np.mean((model.z(raw, people) - truth) ** 2)) < 0.03
    assert_allclose(model.z(raw[:1], people[:1]), model.z(raw, people)[:1])
    design = np.column_stack([np.ones(len(raw)), people[PCS]])
    residual = raw - design @ np.linalg.lstsq(design, raw)[0]
    mean_only = normalise(raw, people, variance=False)
    assert_allclose(mean_only.z(raw, people), residual / residual.std(), atol=1e-8)


def test_people_without_pcs_are_normalised_within_their_ancestry():
    rng = np.random.default_rng(2)
    people = cohort(400, rng)
    raw = np.where(people["ancestry"] == "A", rng.normal(5, 2, 400), rng.normal(size=400))
    within = pd.Series(raw).groupby(people["ancestry"]).transform(lambda x: (x - x.mean()) / x.std(ddof=0))
    assert_allclose(normalise(raw, people, pcs=0).z(raw, people), within)
    people.loc[:9, "pc2"] = np.nan
    assert_allclose(normalise(raw, people).z(raw, people)[:10], within[:10])


def test_a_table_of_scores_is_joined_to_its_people_by_id():
    rng = np.random.default_rng(4)
    people = cohort(300, rng).assign(id=np.arange(300))
    scores = pd.DataFrame({"a": people["pc1"] + rng.normal(size=300), "b": rng.normal(size=300)})
    scores = scores.set_axis(people["id"].astype(str))
    fitted = normalise(scores, people[::-1], jobs=2)
    assert fitted["a"] == normalise(scores["a"].to_numpy(), people)
    assert_allclose(fitted.percentiles(scores[5:6], people), percentile_of(fitted.z(scores, people))[5:6])
    assert abs(fitted.z(scores, people)["a"].corr(scores["a"])) < 0.1
    assert normalise(scores)["b"].note == "not adjusted for ancestry"


@pytest.mark.parametrize("pcs", [0, 4])
def test_a_sampling_weight_counts_as_that_many_copies_of_a_person(pcs):
    rng = np.random.default_rng(5)
    people, copies = cohort(600, rng), rng.integers(4, size=600)
    raw = copies + (people["pc1"] / 30 + rng.normal(size=600) * np.exp(people["pc2"] / 100)).to_numpy()
    repeated = normalise(raw.repeat(copies), people.loc[people.index.repeat(copies)], pcs=pcs)
    assert_allclose(normalise(raw, people, pcs=pcs, weights=copies).z(raw, people), repeated.z(raw, people), atol=1e-4)


def test_within_sex_evens_out_the_wider_spread_of_men_on_x():
    rng = np.random.default_rng(6)
    people = cohort(4000, rng).assign(sex=np.arange(4000) % 2)
    raw = np.where(people["sex"] == 1, 2 * rng.binomial(50, 0.3, 4000), rng.binomial(100, 0.3, 4000))
    together, apart = (normalise(raw, people, within_sex=flag).z(raw, people).reshape(-1, 2) for flag in (False, True))
    assert together[:, 1].std() / together[:, 0].std() == pytest.approx(2**0.5, abs=0.08)
    assert_allclose([apart.mean(axis=0), apart.std(axis=0)], [[0, 0], [1, 1]], atol=1e-9)
    assert "known sex" in normalise(raw, people.drop(columns="sex"), within_sex=True).note


def test_what_cannot_be_normalised_says_so():
    rng = np.random.default_rng(3)
    people = cohort(400, rng).assign(pc1=lambda each: (each["pc1"] > 0) * 1.0, pc4=0.0)
    few = normalise(np.arange(5.0), people[:5])
    assert "too few" in few.note and np.isnan(few.z(np.ones(5), people[:5])).all()
    constant = normalise(np.ones(400), people)
    assert "does not vary" in constant.note and not constant.z(np.ones(400), people).any()
    in_one_ancestry = people["pc1"].to_numpy() * rng.binomial(2, 0.3, 400)
    model = normalise(in_one_ancestry, people)
    assert "hardly varies" in model.note and abs(model.z(np.ones(400), people)).max() < 5


def test_percentiles_of_0_and_100_are_finite_and_keep_their_order():
    percentiles = np.array([0, 1e-4, 50, 99, 100, np.nan])
    z = z_of(percentiles)
    assert np.isfinite(z[:5]).all() and (np.diff(z[:5]) > 0).all()
    assert_allclose(percentile_of(z)[1:4], percentiles[1:4])


def test_pitfall_24_a_real_score_against_a_general_optimiser(reference):
    folder = reference / "data/scorefiles/pgsc_calc_outputs"
    sums = pd.read_csv(folder / "aggregated_scores.txt", sep="\t").set_index("IID")["SUM"]
    panel, target = (
        pd.read_csv(folder / name, sep="\t", index_col="IID").rename(columns=str.lower).assign(ancestry="x", raw=sums)
        for name in ("ref.pcs", "target.pcs")
    )
    model = normalise(panel["raw"].to_numpy(), panel)

    def standardise(people, theta):
        design = np.column_stack([np.ones(len(people)), (people[PCS] - panel[PCS].mean()) / panel[PCS].std()])
        log_variance = design @ theta[5:]
        return (people["raw"].to_numpy() - design @ theta[:5]) * np.exp(-log_variance / 2), log_variance

    def deviance(theta):
        z, log_variance = standardise(panel, theta)
        return np.mean(z**2 + log_variance)

    best = minimize(deviance, np.append(panel["raw"].mean(), np.zeros(9))).x
    assert_allclose(model.z(target["raw"].to_numpy(), target), standardise(target, best)[0], atol=1e-3)


def test_a_real_coronary_score_is_evened_out_across_ancestries(reference):
    data = reference / "data"
    sums = pd.read_csv(data / "agreement/PGS_SUM_alpha5.txt.gz", sep="\t").query("PGS == 'PGS000018_hmPOS_GRCh37'")
    pcs = pd.read_csv(data / "scorefiles/pgsc_calc_outputs/ref.pcs", sep="\t")
    labels = pd.read_csv(data / "scorefiles/pgsc_calc_outputs/ref.psam", sep="\t").rename(columns={"#IID": "IID"})
    people = sums.merge(pcs, on="IID").merge(labels, on="IID").rename(columns=str.lower)
    people, raw = people.assign(ancestry=people["superpop"]), people["sum"].to_numpy()
    before = pd.Series(raw > np.quantile(raw, 0.95)).groupby(people["ancestry"]).mean()
    z = normalise(raw, people).z(raw, people)
    after = pd.Series(percentile_of(z) > 95).groupby(people["ancestry"]).mean()
    assert before["AFR"] == 0 and before["EAS"] == pytest.approx(0.22, abs=0.02)
    assert after.between(0.025, 0.075).all()
