"""Whole meta-analyses of GWAS files in which every variant's true effect is known."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support.in_process import run_in_process

import prsbook as prs

VARIANTS = 20_000
SD = 6.5


def meta_analysis(folder, seed):
    """Three GWAS of height. Two share 4,000 people; one is in SDs and counts the other allele; each lacks 5%."""
    rng = np.random.default_rng(seed)
    frequency, number = rng.uniform(0.05, 0.95, VARIANTS), np.arange(VARIANTS)
    truth = rng.normal(0, 0.04 * SD, VARIANTS) * (rng.random(VARIANTS) < 0.05)
    shared, entries = rng.standard_normal(VARIANTS), []
    sites = pd.DataFrame(
        {"chrom": 1 + number % 20, "pos": 100_000 * (1 + number // 20), "rsid": [f"rs{i}" for i in number]}
    )
    for name, n, overlap, unit in (("a", 20_000, 4000, 1), ("b", 8000, 4000, 1), ("c", 10_000, 0, -1 / SD)):
        se = SD / np.sqrt(2 * frequency * (1 - frequency) * n)
        noise = np.sqrt(overlap / n) * shared + np.sqrt(1 - overlap / n) * rng.standard_normal(VARIANTS)
        effect, other, eaf = ("G", "A", frequency) if unit > 0 else ("A", "G", 1 - frequency)
        table = sites.assign(
            effect_allele=effect, other_allele=other, beta=unit * (truth + se * noise), se=abs(unit) * se
        )
        table.assign(n=n, eaf=eaf)[rng.random(VARIANTS) < 0.95].to_parquet(folder / f"{name}.parquet", index=False)
        entries.append({"file": f"{name}.parquet", "overlaps": ["a"] if name == "b" else []})
    traits = {"height": {"kind": "quantitative", "gwas": entries}}
    (folder / "study.yml").write_text(yaml.safe_dump({"name": "trial", "traits": traits}))
    tables = run_in_process(folder / "study.yml", folder / "run", "meta_analysis") / "tables"
    assert pd.read_csv(tables / "meta_studies.csv")["used"].all()
    result = prs.read_sumstats(tables / "meta_analysis/height/all.tsv.gz")
    truth = truth[result["rsid"].str[2:].astype(int)] * np.where(result["effect_allele"] == "G", 1, -1)
    return {
        "slope": result["beta"] @ truth / (truth @ truth),
        "coverage": (abs(result["beta"] - truth) < 1.96 * result["se"]).mean(),
        "false": (result["neg_log10_p"][truth == 0] > -np.log10(0.05)).mean(),
    }


def test_effects_are_unbiased_and_intervals_cover(tmp_path):
    found = meta_analysis(tmp_path, 0)
    assert found["slope"] == pytest.approx(1, abs=0.03)
    assert 0.93 < found["coverage"] < 0.97 and found["false"] < 0.065


@pytest.mark.slow
def test_over_seeds(tmp_path_factory):
    found = pd.DataFrame(meta_analysis(tmp_path_factory.mktemp("t"), seed) for seed in range(1, 31))
    print(found.agg(["mean", "sem", "min", "max"]).round(4))
    assert abs(found["slope"].mean() - 1) < 3 * found["slope"].sem()
    assert 0.94 < found["coverage"].mean() < 0.96 and found["false"].mean() < 0.055
