"""Accuracy in each ancestry: `joint` against the published recipe, which fits each ancestry and mixes for each group.

The first rows are the reference folder's ancestry benchmark. The others use its genotypes, half of them untyped, for
traits that do not suit `joint`'s prior. Accuracy is r² with the true genetic value in test people.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from scipy.optimize import nnls

import prsbook as prs
from analysis.genetics.scoring.blending import fit_blend
from analysis.genetics.scoring.sums import weighted_sums

PEOPLE = {"AFR": 1200, "EAS": 2500, "EUR": 7000}  # in each GWAS
REGION, H2, CAUSAL, ADMIXED = 400, 0.3, 240, 4000
SCENARIOS = {
    "Effects in one ancestry alone": {"private": True},
    "A correlation of 0.3": {"correlation": 0.3},
    "One variant with a third of h²": {"large": True},
    "1% of rows with a flipped allele": {"flipped": 0.01},
    "N that varies threefold": {"fewest": 1 / 3},
}


class Cohort:
    def __init__(self, folder: Path) -> None:
        self.genotypes, self.truth = (
            prs.open_genotypes(folder / "cohort.bed"),
            pd.read_csv(folder / "truth.csv", index_col=0),
        )
        self.outcomes = pd.read_csv(folder / "people.csv", index_col=0)
        self.sites = pd.read_csv(
            folder / "cohort.bim", sep="\t", names=["chrom", "rsid", "cm", "pos", "effect_allele", "other_allele"]
        )
        codes = (
            np.fromfile(folder / "cohort.bed", np.uint8)[3:].reshape(len(self.sites), -1, 1) >> np.uint8([0, 2, 4, 6])
            & 3
        )
        self.calls = np.int8([2, 0, 1, 0])[codes].reshape(len(self.sites), -1)

    def _scores(self, weights: np.ndarray) -> np.ndarray:
        return weighted_sums(self.genotypes, np.arange(len(weights)), weights, np.zeros(len(weights)))

    def members(self, ancestry: str, *splits: str) -> np.ndarray:
        return ((self.truth["ancestry"] == ancestry) & self.truth["split"].isin(splits)).to_numpy()

    def ld(self, *splits: str, most: int | None = None) -> dict:
        return {
            name: prs.ld(self.genotypes, people=self.truth.index[self.members(name, *splits)][:most], jobs=1)
            for name in PEOPLE
        }

    def accuracy(self, weights: pd.DataFrame, truth: np.ndarray, outcome: np.ndarray | None = None) -> list[float]:
        """Each group gets its own column or, given an outcome, its own non-negative mix of them."""
        found, scores = [], pd.DataFrame(self._scores(weights.to_numpy()), columns=weights.columns)
        for name in PEOPLE:
            test, training = self.members(name, "test"), self.members(name, "tuning", "ensemble")
            score = scores[name]
            if outcome is not None:
                score = scores @ nnls((scores - scores[training].mean())[training], outcome[training])[0]
            found.append(np.corrcoef(score[test], truth[test])[0, 1] ** 2)
        return found

    def joint(self, gwas: dict, ld: dict) -> pd.DataFrame:
        """Return a column of weights for each ancestry."""
        parts = prs.fit("joint", gwas, ld=ld, jobs=1).by_ancestry
        return pd.DataFrame({name: self._column(parts[name]) for name in PEOPLE})

    def each_alone(self, gwas: dict, ld: dict, method: str = "ldpred2_auto") -> pd.DataFrame:
        weights = pd.DataFrame(0.0, self.sites.index, list(PEOPLE))
        for name in PEOPLE:
            with suppress(prs.NotFitted):
                weights[name] = self._column(prs.fit(method, gwas[name], ld=ld[name], jobs=1))
        return weights

    def _column(self, fit) -> np.ndarray:
        return np.bincount(fit.variants, fit.weights["weight"], len(self.sites))

    def trait(
        self, rng, correlation=0.8, private=False, large=False, flipped=0.0, fewest=1.0
    ) -> tuple[np.ndarray, dict, np.ndarray]:
        """Return genetic values, GWAS and effects. The GWAS have the LD of the tuning people, who are in no panel."""
        frequency = self.calls[:, ::10].mean(axis=1) / 2
        causal = rng.choice(np.flatnonzero(np.abs(frequency - 0.5) < 0.48), CAUSAL, replace=False)
        effects = np.zeros((3, len(frequency)))
        effects[:, causal] = correlation**0.5 * rng.normal(size=CAUSAL) + (1 - correlation) ** 0.5 * rng.normal(
            size=(3, CAUSAL)
        )
        effects[:, causal] *= rng.integers(3, size=CAUSAL) == np.arange(3)[:, None] if private else 1
        if large:
            effects[:, causal[np.abs(frequency[causal] - 0.5).argmin()]] = (CAUSAL / 3) ** 0.5
        values, gwas = np.zeros(len(self.truth)), {}
        for own, (name, n) in zip(effects, PEOPLE.items(), strict=True):
            everyone, studied = (self.truth["ancestry"] == name).to_numpy(), self.members(name, "tuning")
            genetic = own[causal] @ self.calls[causal][:, everyone]
            own *= H2**0.5 / genetic.std()
            values[everyone] = (genetic - genetic.mean()) * H2**0.5 / genetic.std()
            x = self.calls[:, studied].astype(np.float32).reshape(-1, REGION, studied.sum())
            eaf = x.mean(axis=2).ravel() / 2
            x -= x.mean(axis=2, keepdims=True)
            y = (
                np.einsum("rv,rvp->rp", own.reshape(-1, REGION), x)
                + rng.normal(size=x[:, 0].shape) * (x.shape[2] / n) ** 0.5
            )
            variance, sizes = x.var(axis=2).ravel().clip(1e-9), n * rng.uniform(fewest, 1, len(eaf))
            beta = np.einsum("rvp,rp->rv", x, y).ravel() / x.shape[2] / variance
            beta += rng.normal(size=len(beta)) * ((1 / sizes - 1 / n).clip(0) / variance) ** 0.5
            beta *= np.where(rng.random(len(beta)) < flipped, -1, 1)
            table = self.sites.astype({"chrom": str}).assign(beta=beta, se=(sizes * variance) ** -0.5, n=sizes, eaf=eaf)
            table["neg_log10_p"] = (table["beta"] / table["se"]) ** 2 / (2 * np.log(10))  # neither method reads it
            gwas[name] = table[::2].query("0.01 < eaf < 0.99").drop(columns="cm")
        return values, gwas, effects

    def admixed(self, rng, effects: np.ndarray, theirs: pd.DataFrame, ours: pd.DataFrame) -> list[float]:
        """Return the accuracy of the recipe and of `joint` in people who are 20 to 80% African, and else European.

        Each region comes from a test person of one ancestry, and has that ancestry's effects. Half of these people
        train the recipe, which so gets a mix of its own. `joint` is blended by each person's ancestry, with no outcome.
        """
        african, regions = rng.uniform(0.2, 0.8, ADMIXED), len(self.sites) // REGION
        weights, sources = np.hstack([theirs, ours[["AFR", "EUR"]]]), rng.random((regions, ADMIXED)) < african
        sums = np.zeros((ADMIXED, weights.shape[1] + 1))
        for name, source in {"AFR": sources, "EUR": ~sources}.items():
            columns = np.column_stack([weights, effects[list(PEOPLE).index(name)]]).reshape(regions, REGION, -1)
            calls = self.calls[:, self.members(name, "test")].reshape(regions, REGION, -1)
            for own, held, chosen in zip(columns, calls, source, strict=True):
                values = held.T @ own
                sums[chosen] += rng.choice(values - values.mean(axis=0), chosen.sum())
        z = pd.DataFrame(sums[:, 3:5] / sums[:, 3:5].std(axis=0), columns=["AFR", "EUR"])
        blended = fit_blend(z, {"AFR": "AFR", "EUR": "EUR"}).z(z, pd.DataFrame({"AFR": african, "EUR": 1 - african}))
        truth, half = sums[:, -1], ADMIXED // 2
        mix = nnls(sums[:half, :3], truth[:half] + rng.normal(0, (1 - H2) ** 0.5, half))[0]
        return [np.corrcoef(score[half:], truth[half:])[0, 1] ** 2 for score in (sums[:, :3] @ mix, blended)]


def show(label: str, rows: list) -> None:
    print(f"| {label} | " + " | ".join(f"{value:.3f}" for value in np.mean(rows, axis=0)) + " |", flush=True)


def benchmark_traits(cohort: Cohort, folder: Path) -> None:
    ld, small = cohort.ld("tuning", "ensemble"), cohort.ld("tuning", "ensemble", most=500)
    rows = defaultdict(list)
    for trait in cohort.truth.select_dtypes("number"):
        gwas = {name: prs.read_sumstats(folder / f"{trait}_{name}.tsv.gz") for name in PEOPLE}
        truth, outcome = cohort.truth[trait].to_numpy(), cohort.outcomes[trait].to_numpy()
        rows["The published recipe"].append(cohort.accuracy(cohort.each_alone(gwas, ld), truth, outcome))
        rows["joint"].append(cohort.accuracy(cohort.joint(gwas, ld), truth))
        rows["joint, with LD from 500 people"].append(cohort.accuracy(cohort.joint(gwas, small), truth))
        for method in ("sbayesrc", "joint"):
            rows[f"{method} on one ancestry"].append(cohort.accuracy(cohort.each_alone(gwas, ld, method), truth))
    for label, own in rows.items():
        show(label, np.nan_to_num(own))  # a fit that gave no weights predicts nothing
    ours, theirs = (harness.timed(lambda name=name: prs.fit(name, gwas, ld=ld, jobs=1)) for name in ("joint", "prscsx"))
    harness.report("joint, one trait", ours, "our PRS-CSx", theirs.cpu)


def hostile_traits(cohort: Cohort, repeats: int) -> None:
    ld, rng = cohort.ld("ensemble"), np.random.default_rng(1)
    for label, settings in SCENARIOS.items():
        pairs = []
        for _ in range(repeats):
            truth, gwas, effects = cohort.trait(rng, **settings)
            outcome = truth + rng.normal(0, (1 - H2) ** 0.5, len(truth))
            theirs, ours = cohort.each_alone(gwas, ld), cohort.joint(gwas, ld)
            recipe, joint = cohort.admixed(rng, effects, theirs, ours)
            pairs.append([*cohort.accuracy(theirs, truth, outcome), recipe, *cohort.accuracy(ours, truth), joint])
        show(f"{label}: the recipe in AFR, EAS, EUR and admixed people, then joint", np.nan_to_num(pairs))


def main(long: bool, seed: int | None = None) -> None:
    if not (reference := harness.reference_folder()):
        print("PRSBOOK_REFERENCE does not name the folder with the ancestry benchmark, so it is not run.")
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, reference / "ancestry-benchmark" / "make.py", folder, str(seed or 1)], check=True
        )
        cohort = Cohort(Path(folder))
        benchmark_traits(cohort, Path(folder))
        hostile_traits(cohort, 6 if long else 2)


if __name__ == "__main__":
    harness.run(main, seed="of the benchmark's genotypes and traits")
