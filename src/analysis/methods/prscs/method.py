"""PRS-CS (Ge et al. 2019): continuous shrinkage of every effect, with a separate chain for each chromosome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from analysis.genetics.ld.packed import pack
from analysis.methods.base import Fit, Gwas, NotFitted, Problem, Values, runs
from analysis.methods.prscs.sampler import Statistics, sample
from analysis.methods.selection import best_of
from analysis.runtime.settings import Count, Positive


@dataclass(frozen=True)
class Posterior:
    """The posterior of the effects per allele has a row for each variant of each GWAS."""

    effects: pd.DataFrame  # `population` (the GWAS's position), `variant`, `mean`, `variance`
    draws: np.ndarray  # rows x kept draws; no columns where there are several populations
    trace: pd.DataFrame  # each population's h2 summed over chromosomes, and the median of their phi


def fit(problem: Problem, *, phi: Values[Positive] = (), iterations: Count = 1000, thin: Count = 5) -> Fit:
    """With no `phi` it is learnt from the GWAS; the tuning people choose among several."""
    values = phi_values(problem, phi)
    models = [posterior(problem, [problem.gwas], value, iterations, thin) for value in values]
    weights = np.column_stack([model.effects["mean"] for model in models])
    chosen, best = choose_phi(problem, models[0].effects["variant"].to_numpy(), weights, values)
    parameters = describe(models[best], values[best])
    return replace(chosen, parameters=parameters, trace=models[best].trace, draws=models[best].draws)


def phi_values(problem: Problem, phi: Sequence[float]) -> list[float | None]:
    if len(phi) > 1 and problem.tuning is None:
        raise NotFitted("choosing among several values of phi needs people with the outcome: give one value, or none")
    return list(phi) or [None]


def choose_phi(
    problem: Problem, variants: np.ndarray, weights: np.ndarray, values: list[float | None]
) -> tuple[Fit, int]:
    """Return the best column of `weights`, and its position."""
    if problem.tuning is None or len(values) == 1:
        return Fit(variants, weights[:, 0]), 0
    diverged = ~np.isfinite(weights).all(axis=0)
    chosen = best_of(problem.tuning, variants, weights, pd.DataFrame({"phi": values}), problem.tasks, diverged)
    return chosen, values.index(chosen.parameters["phi"])


def describe(model: Posterior, phi: float | None) -> dict[str, object]:
    settled = model.trace[model.trace["iteration"] > model.trace["iteration"].max() // 2]
    return {"phi": float(phi or settled["phi"].mean()), "phi_from": "learnt" if phi is None else "given"}


def posterior(
    problem: Problem, populations: Sequence[Gwas], phi: float | None, iterations: int, thin: int
) -> Posterior:
    by_chromosome: dict[str, dict[int, Gwas]] = {}
    for population, gwas in enumerate(populations):
        for part in gwas.chromosomes():
            by_chromosome.setdefault(part.table["chrom"].iloc[0], {})[population] = part
    chain = partial(_chromosome, [gwas.median_n for gwas in populations], phi, iterations, thin)
    items = [(parts, problem.rng("prscs", len(populations), chrom)) for chrom, parts in by_chromosome.items()]
    chains = problem.tasks.map(chain, items, "PRS-CS chromosomes", cached=True)
    traces = pd.concat(chain.trace for chain in chains).groupby(["chain", "iteration"], as_index=False)
    return Posterior(
        pd.concat([chain.effects for chain in chains], ignore_index=True),
        np.concatenate([chain.draws for chain in chains]),
        traces.agg({"h2": "sum", "phi": "median"}),
    )


def _chromosome(
    n: list[float], phi: float | None, iterations: int, thin: int, item: tuple[dict[int, Gwas], np.random.Generator]
) -> Posterior:
    parts, rng = item
    table = pd.concat([gwas.table.assign(population=k, n=n[k]) for k, gwas in parts.items()], ignore_index=True)
    sizes = [[run.stop - run.start for run in runs(gwas.table["block"].to_numpy())] for gwas in parts.values()]
    statistics = Statistics(
        marginal=np.array(table["beta"] / table["se"] / np.sqrt(table["n"]), float),
        shared=pd.factorize(table["variant"])[0],
        first_block=np.cumsum([0, *map(len, sizes)]),
        n=np.array([n[k] for k in parts]),
    )
    ld = pack(sum(sizes, []), (matrix for gwas in parts.values() for _, matrix in gwas.blocks()))
    chain = sample(statistics, ld, rng, phi=phi, iterations=iterations, thin=thin, keep_draws=len(n) == 1)

    sd = np.sqrt(2 * table["alt_freq"] * (1 - table["alt_freq"])).to_numpy(float)
    effects = table[["population", "variant"]].assign(mean=chain.mean / sd, variance=chain.variance / sd**2)
    trace = pd.concat(
        pd.DataFrame({"chain": k, "iteration": np.arange(1, iterations + 1), "h2": h2, "phi": chain.phi})
        for k, h2 in zip(parts, chain.explained.T, strict=True)
    )
    return Posterior(effects, (chain.draws / sd.astype(np.float32)).T, trace)
