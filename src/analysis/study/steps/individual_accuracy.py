"""Loads the posterior draws and the discovery sets' statistics, and saves each person's accuracy."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from analysis.evaluation.discovery_sets import Composition
from analysis.evaluation.individual_accuracy import Accuracies, private_table
from analysis.evaluation.sample import EVERYONE, UNASSIGNED, prevalence_in
from analysis.genetics.heritability.estimates import to_liability
from analysis.genetics.score_uncertainty import Posterior
from analysis.methods.draws import load_draws
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Study
from analysis.study.registry import declare, input_check, parameters
from analysis.study.run import Run
from analysis.study.steps.architecture import open_ld

declare("genetic_values", ["trait", "cohort", "id", "expected", "h2"])


@input_check
def sets_to_compare(study: Study) -> Iterator[str]:
    names = parameters(study, "individual_accuracy")["compare"]
    declared = [{EVERYONE, *trait.discovery_sets} for trait in study.traits.values()]
    if names and (len(names) != 2 or names[0] == names[1] or not any({*names} <= own for own in declared)):
        yield (
            f"parameters.individual_accuracy.compare is {list(names)}, but it must name two discovery sets of one "
            f"trait, the single-ancestry one first. The study has: {', '.join(sorted(set().union(*declared)))}."
        )


def methods_with_draws(run: Run, each: Composition) -> list[str]:
    """Name those of `joint` and PRS-CS that kept draws of this set, unless the set holds the held-out people."""
    fits = run.load("fits", trait=each.trait, discovery=each.name).dropna(subset="draws_file").set_index("score")
    independent = [name for name, cohorts in fits["includes_cohorts"].items() if run.study.development not in cohorts]
    return [name for name in ("joint", "prscs") if name in independent and _draws(run, fits.loc[name]).shape[1] > 1]


def load_posteriors(run: Run, each: Composition, method: str) -> tuple[Posterior, dict[str, Posterior]]:
    """Load the pooled draws and any ancestry's own. The frequencies are the GWAS's, or else those of its LD."""
    fits = run.load("fits", trait=each.trait, discovery=each.name).dropna(subset="draws_file")
    keys = run.load("discovery", trait=each.trait, discovery=each.name).sort_values("n_eff", ascending=False)["ld"]
    known = [load_statistics(run, each, columns=["variant", "eaf"]).set_index("variant")["eaf"]]
    known += [ld.variants.set_index("variant")["alt_freq"] for key in keys.unique() if (ld := open_ld(run, key))]
    frequencies = pd.concat(known).groupby(level=0).first()

    def load(fit: pd.Series) -> Posterior:
        table = pd.read_parquet(run.folder("fitted_weights") / fit["file"], columns=["variant", "weight"])
        variants, weights = table["variant"].to_numpy(), table["weight"].to_numpy(float)
        return Posterior(variants, weights, _draws(run, fit), frequencies[variants].to_numpy(float))

    parts = {fit["for_ancestry"]: load(fit) for _, fit in fits[fits["part_of"] == method].iterrows()}
    return load(fits[fits["score"] == method].iloc[0]), parts


def _draws(run: Run, fit: pd.Series) -> np.ndarray:
    return load_draws(run.folder("fitted_weights") / fit["draws_file"])


def load_heritabilities(run: Run, each: Composition, method: str, studied: Sequence[str]) -> dict[str, float]:
    """Return the variance that a fit explains in each ancestry, if it says; of liability, for a disease."""
    fits, trait = run.load("fits", trait=each.trait, discovery=each.name), run.study.traits[each.trait]
    fits = fits[(fits["score"] == method) | (fits["part_of"] == method)]
    h2 = [json.loads(parameters).get("h2", np.nan) for parameters in fits["parameters"]]
    own = dict(zip(fits["for_ancestry"], h2, strict=True))
    scales = [
        to_liability(prevalence_in(trait.prevalence, label)) if trait.kind == "binary" else 1 for label in studied
    ]
    return {label: own.get(label, h2[0]) * scale for label, scale in zip(studied, scales, strict=True)}


def load_statistics(
    run: Run, each: Composition, ancestry: str = EVERYONE, columns: list[str] | None = None
) -> pd.DataFrame:
    file = run.load("discovery", trait=each.trait, discovery=each.name, ancestry=ancestry)["file"].item()
    return pd.read_parquet(run.folder("discovery_stats") / file, columns=columns)


def load_outcome(run: Run, trait: str, people: pd.DataFrame) -> pd.Series:
    """Return these people's outcomes by ID, which are NaN where the study has none."""
    if not run.has("phenotypes"):
        return pd.Series(np.nan, people["id"])
    outcomes = run.load("phenotypes", ["id", "y"], trait=trait, cohort=run.study.development)
    return outcomes.set_index("id")["y"].reindex(people["id"]).astype(float)


def load_truth(run: Run, people: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Return these people's true ancestries and genetic values. A study that is not simulated has no values."""
    if not run.simulated:
        return people["ancestry"], people[[]]
    cohort, ids = run.study.development, people["id"]
    labels = run.load("true_ancestry", cohort=cohort).set_index("id")["ancestry"].reindex(ids).fillna(UNASSIGNED)
    values = run.load("truth", cohort=cohort).pivot(index="id", columns="trait", values="genetic_value")
    return labels, values.reindex(ids)


def save_private(run: Run, results: Sequence[Accuracies], people: pd.DataFrame) -> None:
    for each in results:
        file = f"private/individual_accuracy/{file_name(each.trait)}/{file_name(each.discovery)}.parquet"
        with atomic(run.export(file)) as partial:
            private_table(each, people).to_parquet(partial, index=False)
