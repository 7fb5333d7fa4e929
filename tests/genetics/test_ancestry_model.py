import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.populations import child_of, draw, drifted_frequencies, everything, indexed, sites, with_missing, write

from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.ancestry.fitting import fit_labels, fit_proportions, pca
from analysis.genetics.ancestry.labels import OUTLIER, fit_classifier, fit_usual_proportions
from analysis.genetics.ancestry.model import FEW_CALLS, AncestryModel, load_ancestry_model, save_ancestry_model
from analysis.genetics.ancestry.proportions import fit_sources
from analysis.genetics.hardy_weinberg import fails_hardy_weinberg
from analysis.genetics.markers import GenotypeSubset, common_markers, shared_markers
from analysis.genetics.pca import fit_pca, standardised_sums
from analysis.genetics.pruning import prune
from analysis.genetics.relatives import find_relatives
from analysis.runtime.errors import InputError

PCS = [f"pc{k}" for k in range(1, 5)]


def fit_model(source, labels, components=4):
    rng = np.random.default_rng(0)
    markers, axes = source.genotypes.variants.iloc[source.variants], fit_pca(source, components, rng)
    pcs = AncestryModel(markers, "GRCh37", False, axes).place(source).filter(like="pc").to_numpy()
    groups = {name: source.of_people(source.people[labels == name]) for name in np.unique(labels)}
    parts = fit_classifier(pcs, labels, rng), fit_sources(groups, axes.frequencies)
    return AncestryModel(markers, "GRCh37", False, axes, *parts, min_probability=0.5, outlier_p=1e-10)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A panel of three close populations, with far more markers than people, so that projections shrink."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("ancestry")
    frequencies, group = drifted_frequencies(rng, 6000, 3, 0.01), np.arange(450) % 3
    panel, calls = (
        write(folder / "panel", draw(rng, frequencies[group])),
        with_missing(rng, draw(rng, frequencies[group]), 0.02),
    )
    labels = np.array(["A", "B", "C"])[group]
    model = fit_model(everything(panel), labels)
    cohort = write(folder / "cohort", calls)
    return SimpleNamespace(
        frequencies=frequencies,
        labels=labels,
        panel=panel,
        calls=calls,
        cohort=cohort,
        model=model,
        placed=model.apply(cohort),
    )


def test_components_equal_the_exact_decomposition(world):
    calls = world.panel.calls(np.arange(6000)).T
    p = calls.mean(axis=0) / 2
    left, singular, _ = np.linalg.svd((calls - 2 * p) / np.sqrt(2 * p * (1 - p)), full_matrices=False)
    np.testing.assert_allclose(world.model.pca.variance_shares, singular[:4] ** 2 / (singular**2).sum(), rtol=1e-4)
    ours = world.model.apply(world.panel)[PCS[:2]]
    np.testing.assert_allclose(ours.abs(), np.abs(left * singular)[:, :2], atol=0.01)


def test_projection_undoes_shrinkage(world):
    fitted = world.model.apply(world.panel)
    assert world.model.pca.shrinkage[:2].max() < 0.8
    np.testing.assert_allclose(world.placed[PCS].std() / fitted[PCS].std(), 1, atol=0.12)
    centres = [table[PCS[:2]].groupby(world.labels).mean() for table in (world.placed, fitted)]
    assert np.linalg.norm(centres[0]) / np.linalg.norm(centres[1]) == pytest.approx(1, abs=0.04)
    assert (world.placed["ancestry"] == world.labels).mean() > 0.98


def test_pitfall_24_one_person_alone_is_placed_as_in_a_batch(world, tmp_path):
    """Alone, in a file with other alleles, order and positions, and through the stored model."""
    save_ancestry_model(world.model, tmp_path / "model")
    assert {file.suffix for file in (tmp_path / "model").iterdir()} == {".json", ".parquet", ".npz"}
    calls, swapped = world.calls[:, [7]], np.arange(6000) % 3 == 0
    calls = np.where(swapped[:, None] & (calls >= 0), 2 - calls, calls)
    variants = sites(6000).assign(ref=np.where(swapped, "G", "T"), alt=np.where(swapped, "A", "C"))
    alone = write(
        tmp_path / "one",
        calls[::-1].copy(),
        variants.assign(pos=variants["pos"] + 9)[::-1].reset_index(drop=True),
        ["cohort7"],
    )
    placed = load_ancestry_model(tmp_path / "model").apply(alone, build="GRCh38")
    pd.testing.assert_frame_equal(placed, world.placed.iloc[[7]].reset_index(drop=True), atol=1e-4)


def test_pitfall_24_strangers_and_empty_samples_get_no_label(world, tmp_path):
    rng = np.random.default_rng(1)
    beyond = (world.frequencies[0] + 2 * (world.frequencies[0] - world.frequencies.mean(axis=0))).clip(0, 1)
    calls = np.hstack([draw(rng, np.tile(beyond, (10, 1))), with_missing(rng, world.calls[:, :2], [0.7, 1])])
    placed = world.model.apply(write(tmp_path / "new", calls))
    assert (placed["ancestry"] == "unassigned").all()
    assert placed["reason"].tolist() == [OUTLIER] * 10 + [FEW_CALLS] * 2
    with pytest.raises(InputError, match="only 2,000 of the ancestry model's 6,000 markers"):
        world.model.apply(write(tmp_path / "part", calls[:2000], sites(6000)[:2000]))


def test_stored_trees_vote_as_scikit_learn_does():
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(2)
    labels, new = rng.integers(0, 3, 200), rng.normal(1, 1.5, (300, 4))
    pcs = rng.normal(size=(200, 4)) + labels[:, None]
    ours = fit_classifier(pcs, labels, np.random.default_rng(3))
    theirs = RandomForestClassifier(random_state=int(np.random.default_rng(3).integers(2**31))).fit(pcs, labels)
    np.testing.assert_allclose(ours.probabilities(new), theirs.predict_proba(new), atol=1e-12)
    labelled = ours.classify(new, min_probability=0.5, outlier_p=None)["ancestry"] != "unassigned"
    assert labelled.tolist() == (theirs.predict_proba(new).max(axis=1) > 0.5).tolist()


def test_proportions_are_recovered_and_a_mixed_group_is_no_source(tmp_path):
    rng = np.random.default_rng(4)
    frequencies, truth = drifted_frequencies(rng, 4000, 3, 0.1), rng.dirichlet([1, 1, 1], 100)
    mixtures = np.vstack([np.eye(3), [0.5, 0.5, 0]]).repeat(60, axis=0)
    model = fit_model(
        everything(write(tmp_path / "panel", draw(rng, mixtures @ frequencies))), np.repeat(["A", "B", "C", "AB"], 60)
    )
    placed = model.apply(write(tmp_path / "new", with_missing(rng, draw(rng, truth @ frequencies), 0.1))).filter(
        like="prop_"
    )
    assert list(placed) == ["prop_A", "prop_B", "prop_C"]
    np.testing.assert_allclose(placed.sum(axis=1), 1)
    assert np.abs(placed - truth).to_numpy().mean() < 0.03  # one person's genotypes alone leave about 0.023
    assert np.polyfit(truth.ravel(), placed.to_numpy().ravel(), 1)[0] == pytest.approx(1, abs=0.03)


def test_hardy_weinberg_tells_bad_assays_from_mixed_ancestry(tmp_path):
    rng = np.random.default_rng(5)
    share = rng.beta(0.5, 0.5, 4000)
    calls = draw(rng, np.column_stack([np.full(4000, 0.3)] * 3 + [0.02 + 0.96 * share]))
    calls[1, (calls[1] == 1) & (rng.random(4000) < 0.3)] = 0  # an allele drops out
    calls[2, calls[2] == 2] = 1  # a second locus is read too
    genotypes = write(tmp_path / "p", calls)

    def failing(**options):
        return fails_hardy_weinberg(genotypes, np.arange(4), np.arange(4000), min_p=1e-6, **options).tolist()

    assert failing() == [False, True, True, True]
    assert failing(pcs=share[:, None]) == [False, True, True, False]
    assert failing(excess_only=True) == [False, False, True, False]


def test_plink2_finds_nothing_more_to_prune(reference, needs_program, tmp_path):
    bed = next((reference / "data/genotypes/1kg_eur_chr22").glob("*.bed"))
    genotypes = open_genotypes(bed)
    kept = prune(genotypes, indexed(genotypes), np.arange(378), max_r2=0.2, window_kb=1000)
    genotypes.variants["rsid"][kept].to_csv(tmp_path / "kept", index=False, header=False)
    command = [
        needs_program("plink2"),
        "--bfile",
        bed.with_suffix(""),
        "--indep-pairwise",
        "1000kb",
        "0.2",
        "--memory",
        "1000",
    ]
    for options in (["--out", "all"], ["--extract", "kept", "--out", "ours"]):
        subprocess.run([*command, *options], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "ours.prune.out").read_text() == ""
    assert kept.sum() >= 0.95 * len((tmp_path / "all.prune.in").read_text().split())


def test_pitfall_10_a_panel_on_another_build_is_matched_by_rsid(reference):
    folder = reference / "data/genotypes/pca_pair"
    panel, hapmap = (open_genotypes(next(folder.glob(f"{name}*.bed"))) for name in ("1kg", "HM3"))
    markers = panel.variants
    model = AncestryModel(markers, "GRCh37", False, fit_pca(everything(panel), 4, np.random.default_rng(0)))
    with pytest.raises(InputError, match="another genome build"):
        model.apply(hapmap)
    both = model.apply(hapmap, build="NCBI36").merge(model.apply(panel), on="id")
    assert len(both) == 564
    for pc in PCS:
        assert np.polyfit(both[f"{pc}_y"], both[f"{pc}_x"], 1)[0] == pytest.approx(1, abs=0.05)
    assert np.corrcoef(both["pc1_x"], both["pc1_y"])[0, 1] > 0.999


def test_pca_leaves_relatives_out_projects_others_and_says_why_it_cannot(world, tmp_path):
    calls = world.panel.calls(np.arange(6000))
    twins = write(tmp_path / "twins", np.hstack([calls, calls[:, :30]]))
    fit = pca(twins, pcs=2, jobs=1)
    assert "fitted on 450 people" in repr(fit) and "30 relatives" in repr(fit)
    for ours, exact in ((fit.scores[:450], world.model.apply(world.panel)), (fit.project(world.cohort), world.placed)):
        assert np.abs(np.corrcoef(ours["pc1"], exact["pc1"])[0, 1]) > 0.99
    pd.testing.assert_frame_equal(pca(twins, pcs=2, jobs=2).scores, fit.scores)
    with pytest.raises(InputError, match="fewer than min_pca_variants"):
        pca(write(tmp_path / "few", calls[:150])).project(world.cohort)
    with pytest.raises(InputError, match="'nobody', which is not in the genotypes"):
        pca(twins, people=["nobody"])


def test_real_people_keep_their_label_and_mixtures_of_them_follow_their_proportions(reference, tmp_path):
    """800 people of 1000 Genomes are held out, and the mixtures draw each allele from a YRI or a GBR one of them."""
    genotypes, rng = (
        open_genotypes(reference / "data/genotypes/1kg_genomewide/1kg_genomewide.bed"),
        np.random.default_rng(0),
    )
    table = pd.read_table(reference / "data/reference/integrated_call_samples_v3.20130502.ALL.panel", usecols=range(4))
    table = table.set_index("sample").loc[genotypes.people["id"]].reset_index(names="id")
    table = table.assign(row=table.index, ancestry=table["super_pop"])
    held_out, panel = (table.iloc[rows].reset_index(drop=True) for rows in np.split(rng.permutation(len(table)), [800]))
    subset = GenotypeSubset(genotypes, indexed(genotypes), panel["row"].to_numpy())
    markers = common_markers(shared_markers({"panel": subset}), min_maf=0.02, max_missing=0.05, hwe_min_p=1e-6)
    rules = {"pcs": 6, "min_probability": 0.5, "outlier_p": 1e-10, "min_accuracy": 0.8}
    relatives = find_relatives(table, markers, threshold=None)
    fit = fit_labels(pca(markers, people=panel["id"], jobs=1), panel[["id", "row", "ancestry"]], relatives, **rules)
    model = fit_proportions(fit, min_proportion=0.67).model
    right = (model.apply(genotypes, held_out["row"].to_numpy())["ancestry"] == held_out["ancestry"]).sum()
    print(f"{right} of 800 at {len(model.markers)} markers")
    assert right >= 790

    every, african = np.arange(genotypes.n_variants), np.repeat([0.2, 0.4, 0.5, 0.7, 0.8], 40)
    yri, gbr = (
        genotypes.calls(every, rng.choice(held_out["row"][held_out["pop"] == name], 200)) for name in ("YRI", "GBR")
    )
    parents = [np.where(rng.random(yri.shape, np.float32) < african, yri, gbr) for _ in range(2)]
    mixed = write(tmp_path / "mixed", child_of(rng, *parents), genotypes.variants)
    save_ancestry_model(model, tmp_path / "model")
    labels = load_ancestry_model(tmp_path / "model").apply(mixed)["ancestry"]
    assert labels.tolist() == np.repeat(["EUR", "admixed", "admixed", "AFR", "AFR"], 40).tolist()
    assert {"AMR", "unassigned"} <= set(replace(model, min_proportion=None).apply(mixed)["ancestry"])


def test_a_stranger_is_no_mixture_of_the_groups(world, tmp_path):
    model, source = world.model, everything(world.panel)
    sums, _ = standardised_sums(source, model.pca.frequencies, model.sources.weights)
    usual = fit_usual_proportions(model.sources.held_out_proportions(sums, world.labels), world.labels, model.sources)
    first, second, _ = world.frequencies
    beyond = (first + 2 * (first - world.frequencies.mean(axis=0))).clip(0, 1)
    calls = draw(np.random.default_rng(6), np.repeat([beyond, first, (first + second) / 2], 30, axis=0))
    placed = replace(model, usual=usual, min_proportion=0.67).apply(write(tmp_path / "new", calls))
    commonest = placed.groupby(np.arange(90) // 30)["ancestry"].agg(lambda labels: labels.mode()[0])
    assert commonest.tolist() == ["unassigned", "A", "admixed"]
