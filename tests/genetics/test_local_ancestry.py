from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.admixture import real_mosaics
from support.populations import draw, drifted_frequencies, everything, sites, write

from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.ancestry import local as local_ancestry
from analysis.genetics.ancestry.local import expected_copies, fit_local_ancestry
from analysis.genetics.ancestry.model import load_ancestry_model
from analysis.runtime.tasks import Tasks


def correlations(estimates, truth):
    return np.array(
        [np.corrcoef(a, b)[0, 1] for a, b in zip(np.asarray(estimates).T, np.asarray(truth).T, strict=True)]
    )


def test_forward_backward_equals_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    likelihoods, unbroken, shares = rng.random((4, 3, 3)), np.array([0, 0.9, 0, 0.4]), np.array([0.2, 0.3, 0.5])
    likelihoods += likelihoods.transpose(0, 2, 1)
    paths = np.array(list(product(range(3), repeat=4)))
    chances = (unbroken * (paths == np.roll(paths, 1, axis=1)) + (1 - unbroken) * shares[paths]).prod(axis=1)
    joint = np.outer(chances, chances) * likelihoods[np.arange(4), paths[:, None], paths].prod(axis=2)
    expected = 2 * np.tensordot(joint.sum(axis=1), np.eye(3)[paths], 1) / joint.sum()
    ours = expected_copies(list(likelihoods[..., None]), unbroken, shares[:, None])
    np.testing.assert_allclose(ours[..., 0], expected)


def test_missing_calls_are_integrated_out_as_scipy_would():
    rng = np.random.default_rng(1)
    frequencies = rng.uniform(0.2, 0.8, (2, 8)).astype(np.float32)
    covariances = np.array([np.cov(rng.normal(0, 0.5, (8, 30))) for _ in range(2)], np.float32)
    calls = rng.integers(0, 3, (8, 4)).astype(np.int8)
    calls[2, 1] = calls[[0, 3, 4, 7], 2] = calls[:, 3] = -1
    ours = local_ancestry._likelihoods(calls, frequencies, covariances)
    for person, seen in enumerate(calls.T[:3] >= 0):
        densities = np.empty((2, 2))
        for a, b in product(range(2), repeat=2):
            mean, shape = (frequencies[a] + frequencies[b])[seen], (covariances[a] + covariances[b])[np.ix_(seen, seen)]
            densities[a, b] = stats.multivariate_t.pdf(calls[seen, person], mean, shape, local_ancestry._TAILS)
        np.testing.assert_allclose(ours[:, :, person], densities / densities.max(), rtol=1e-3)
    np.testing.assert_allclose(ours[:, :, 3], 1, rtol=1e-3)


def test_a_switch_is_found_without_a_map_whatever_the_batch_or_the_jobs(tmp_path, monkeypatch):
    rng, markers = np.random.default_rng(2), sites(2000, chromosomes=2).assign(cm=np.nan)
    frequencies = drifted_frequencies(rng, 2000, 2, 0.2)
    panel = everything(write(tmp_path / "panel", draw(rng, frequencies.repeat(60, axis=0)), markers))
    model = fit_local_ancestry(
        markers, {"A": panel.first(60), "B": panel.of_people(np.arange(60, 120))}, generations=10
    )
    mosaic = np.append(frequencies[0, :500], frequencies[1, 500:])
    people = everything(write(tmp_path / "new", draw(rng, np.tile(mosaic, (300, 1))), markers))
    prior = np.full((300, 2), 0.5)
    called = model.paint(people, prior)[:, 0].round()
    assert (called[model.edges[1:] < 450] == 2).mean() > 0.95
    assert (called[model.edges[:-1] > 550] == 0).mean() > 0.95
    together = model.proportions(people, prior)
    assert together[:, 0].mean() == pytest.approx(0.25, abs=0.02)  # doubtful windows lean to the prior
    monkeypatch.setattr(local_ancestry, "_CELLS_PER_TASK", 1)
    np.testing.assert_allclose(model.proportions(people, prior, Tasks(2)), together, atol=1e-5)
    np.testing.assert_allclose(model.proportions(people.first(1), prior[:1]), together[:1], atol=1e-5)


def test_mosaics_of_real_haplotypes_are_painted(reference, tmp_path):
    real = real_mosaics(reference, tmp_path)
    model = fit_local_ancestry(real.markers, real.groups, generations=10)
    prior = np.full((real.admixed.n_people, 3), 1 / 3)
    r = correlations(model.proportions(real.admixed, prior), real.copies.mean(axis=0).T)
    painted = model.paint(real.admixed, prior).repeat(np.diff(model.edges), axis=0)
    guessed = real.copies.mean(axis=0)  # each person's true proportions, spread evenly
    right, unplaced = (np.minimum(each, real.copies).sum(axis=1).mean() / 2 for each in (painted, guessed))
    print(f"{len(real.markers)} markers; r {r.round(3)}; alleles rightly assigned {right:.3f} ({unplaced:.3f})")
    assert r.min() >= 0.95
    assert 1 - right < (1 - unplaced) / 2


def test_the_smoke_study_recovers_admixed_people_and_its_stored_model_repeats_itself(smoke_run):
    stages = smoke_run / "private/stages"
    people = pd.read_parquet(smoke_run / "private/people.parquet").query("cohort == 'diverse'").set_index("id")
    truth = pd.read_parquet(stages / "data/artefacts/true_ancestry.parquet").query("ancestry == 'AMR'").set_index("id")
    sources = ["prop_AFR", "prop_AMR", "prop_EUR"]
    assert set(people["proportions_from"]) == {"local ancestry"}
    r = correlations(people.loc[truth.index, sources], truth[sources])
    print(f"{len(truth)} people; r {r.round(3)}")
    assert r.min() >= 0.95

    genotypes = open_genotypes(next((stages / "data/artefacts/simulation").rglob("diverse/*.bed")))
    person = people.loc[truth.index[:1]]
    alone = load_ancestry_model(stages / "ancestry/artefacts/ancestry_model").apply(genotypes, person["row"].to_numpy())
    np.testing.assert_allclose(alone.filter(like="prop_"), person.filter(like="prop_"), atol=1e-4)
