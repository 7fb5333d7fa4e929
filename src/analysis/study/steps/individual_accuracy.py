"""Loads PRS-CS's draws and the discovery sets' statistics, and saves each person's accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from analysis.evaluation.discovery_sets import Composition
from analysis.evaluation.individual_accuracy import Accuracies, private_table
from analysis.evaluation.sample import EVERYONE, UNASSIGNED
from analysis.genetics.score_uncertainty import Posterior
from analysis.runtime.files import atomic, file_name
from analysis.study.model import Study
from analysis.study.registry import input_check, parameters
from analysis.study.run import Run
from analysis.study.steps.architecture import open_ld


@input_check
def sets_to_compare(study: Study) -> Iterator[str]:
    names = parameters(study, "individual_accuracy")["compare"]
    declared = [{EVERYONE, *trait.discovery_sets} for trait in study.traits.values()]
    if names and (len(names) != 2 or names[0] == names[1] or not any({*names} <= own for own in declared)):
        yield (
            f"parameters.individual_accuracy.compare is {list(names)}, but it must name two discovery sets of one "
            f"trait, the single-ancestry one first. The study has: {', '.join(sorted(set().union(*declared)))}."
        )


def has_draws(run: Run, each: Composition) -> bool:
    """Say whether PRS-CS kept two draws or more of this set, and the set holds none of the held-out people."""
    fits = run.load("fits", trait=each.trait, discovery=each.name, score="prscs").dropna(subset="draws_file")
    independent = any(run.study.development not in included for included in fits["includes_cohorts"])
    return independent and _draws(run, fits.iloc[0]).shape[1] > 1


def load_posterior(run: Run, each: Composition) -> Posterior:
    """Load the draws. The frequencies are the GWAS's own, or those of its LD where it gives none."""
    fit = run.load("fits", trait=each.trait, discovery=each.name, score="prscs").iloc[0]
    variants = pd.read_parquet(run.folder("fitted_weights") / fit["file"], columns=["variant"])["variant"]
    ld = open_ld(run, run.load("discovery", trait=each.trait, discovery=each.name, ancestry=EVERYONE)["ld"].item())
    assert ld
    own = load_statistics(run, each, columns=["variant", "eaf"]).set_index("variant")["eaf"]
    frequencies = own.combine_first(ld.variants.set_index("variant")["alt_freq"])[variants]
    return Posterior(variants.to_numpy(), _draws(run, fit), frequencies.to_numpy(float))


def _draws(run: Run, fit: pd.Series) -> np.ndarray:
    return np.load(run.folder("fitted_weights") / fit["draws_file"], mmap_mode="r")


def load_statistics(
    run: Run, each: Composition, ancestry: str = EVERYONE, columns: list[str] | None = None
) -> pd.DataFrame:
    file = run.load("discovery", trait=each.trait, discovery=each.name, ancestry=ancestry)["file"].item()
    return pd.read_parquet(run.folder("discovery_stats") / file, columns=columns)


def load_outcome(run: Run, trait: str, people: pd.DataFrame) -> np.ndarray:
    """Return these people's outcomes, which are NaN where the study has none."""
    if not run.has("phenotypes"):
        return np.full(len(people), np.nan)
    outcomes = run.load("phenotypes", ["id", "y"], trait=trait, cohort=run.study.development)
    return outcomes.set_index("id")["y"].reindex(people["id"]).to_numpy(float)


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
