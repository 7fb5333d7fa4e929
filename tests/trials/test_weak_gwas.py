"""A GWAS of 1,500 people at 2,400 variants, with four annotations that say nothing."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process
from support.linked_people import Genome, phenotypes

import prsbook as prs


class WeakTraits:
    def __init__(self, folder, seed, traits, h2=0.25, causal=0.2):
        rng = np.random.default_rng(seed)
        genome = Genome.draw(2400, rng)
        studied, self.new_people = genome.calls(1500, rng), genome.calls(1000, rng).astype(np.float32)
        self.panel = genome.write_bed(folder / "panel", genome.calls(1000, rng))
        self.effects = genome.effects(studied, h2, causal, rng, traits)
        y, self.h2 = phenotypes(studied, self.effects, rng)
        self.gwas, self.rsids = genome.gwas(studied, y), genome.sites["rsid"]
        self.annotations = pd.DataFrame(1.0 * (rng.random((2400, 4)) < 0.2), columns=list("abcd")).assign(
            rsid=self.rsids
        )

    def accuracy(self, weights, trait):
        """The squared correlation with the true genetic value, in new people."""
        per_variant = weights.set_index("rsid")["weight"].reindex(self.rsids, fill_value=0).to_numpy()
        return np.corrcoef(per_variant @ self.new_people, self.effects[:, trait] @ self.new_people)[0, 1] ** 2


def test_a_study_gets_weights_that_are_as_good_as_its_other_methods(tmp_path):
    world = WeakTraits(tmp_path, seed=1, traits=1)
    world.annotations.to_csv(tmp_path / "annotations.csv", index=False)
    world.gwas[0].to_csv(tmp_path / "gwas.csv", index=False)
    study = {
        "name": "weak",
        "ld_references": {"all": {"genotypes": world.panel.name}},
        "variants": {"annotations": "annotations.csv"},
        "traits": {"t0": {"kind": "quantitative", "gwas": ["gwas.csv"]}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    run = run_in_process(tmp_path / "study.yml", tmp_path / "run", "methods")
    fits = pd.read_csv(run / "tables/methods_fits.csv").query("score == 'sbayesrc'")
    assert fits["status"].tolist() == ["fitted"]
    assert fits["parameters"].str.contains('"annotations": 4').all()
    ours, other = (
        world.accuracy(prs.read_weights(run / f"weights/t0/all/{name}.txt.gz"), 0)
        for name in ("sbayesrc", "ldpred2_auto")
    )
    assert ours > 0.8 * other > 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("h2", "causal"), [(0.25, 0.2), (0.15, 0.02)])
def test_over_seeds_no_fit_collapses_and_the_annotations_cost_little(tmp_path, h2, causal):
    world, rows = WeakTraits(tmp_path, 2, 10, h2, causal), []
    ld = prs.ld(world.panel, jobs=1)
    for trait, gwas in enumerate(world.gwas):
        plain, annotated = (
            prs.fit("sbayesrc", gwas, ld=ld, annotations=each, seed=trait, jobs=1) for each in (None, world.annotations)
        )
        accuracies = {
            "plain": world.accuracy(plain.weights, trait),
            "annotated": world.accuracy(annotated.weights, trait),
        }
        rows.append(accuracies | {"h2_error": annotated.parameters["h2"] - world.h2[trait]})
    table = pd.DataFrame(rows)
    print(table.agg(["mean", "sem"]).round(3))
    assert table["annotated"].mean() > 0.93 * table["plain"].mean()
