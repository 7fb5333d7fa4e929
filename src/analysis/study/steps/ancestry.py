"""Loads, checks and saves for the ancestry notebook."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.formats.kinship import read_kinship
from analysis.formats.regions import read_bed
from analysis.genetics.ancestry.columns import UNASSIGNED
from analysis.genetics.ancestry.fitting import ORIGINS, AncestryFit
from analysis.genetics.ancestry.model import save_ancestry_model
from analysis.genetics.cohort_people import read_panel_labels
from analysis.genetics.markers import GenotypeSubset, Markers, genotyped
from analysis.genetics.relatives import find_relatives
from analysis.genetics.splits import assign_splits, chosen_shares, lottery
from analysis.runtime.errors import problems_of
from analysis.runtime.files import atomic
from analysis.study.model import Reference, Study
from analysis.study.people import DESCRIBED, SUPPLIED, cohort_people
from analysis.study.registry import declare, input_check, parameters
from analysis.study.run import Run
from analysis.study.steps.data import VARIANT_COLUMNS

declare(
    "people", [*DESCRIBED, "ancestry", "split", "family", *ORIGINS.values()], [*SUPPLIED, "ancestry_*", "most_similar"]
)
declare("relatives", ["cohort1", "id1", "cohort2", "id2", "kinship"])
declare("reference_people", ["id", "row", "ancestry", "unrelated"], ["pc*"])
declare("usable_variants", VARIANT_COLUMNS, ["info"])


@input_check
def ancestry_problems(study: Study) -> list[str]:
    panel = [partial(_labelled_people, study.reference)] if study.reference else []
    return problems_of([partial(_check_splits, study), *panel, partial(high_ld_regions, study)])


def _check_splits(study: Study) -> None:
    """Draw the splits as far as the tables of people and of kinship decide them."""
    settings = parameters(study, "ancestry")
    shares, cohort = chosen_shares(study.split_shares, settings["split_shares"]), study.cohorts.get(study.development)
    if cohort and cohort.kinship and not cohort.split_column:
        people = cohort_people(study, study.development, None).assign(ancestry=UNASSIGNED)
        found = find_relatives(people, Markers(), threshold=settings["kinship_threshold"], tables=kinship_tables(study))
        assign_splits(people, found.pairs, shares, roles={study.development: cohort.role})


def load_people(run: Run) -> pd.DataFrame:
    """Load every cohort's people, shuffled by seed and ID, so that the first few are a fair sample."""
    people = run.load("cohort_people").astype({"cohort": "str"})
    cohort = people["cohort"].map({name: k for k, name in enumerate(run.study.cohorts)})
    return people.iloc[np.lexsort((lottery(people["id"], run.seed), cohort))].reset_index(drop=True)


def load_panel(run: Run) -> pd.DataFrame | None:
    """Load id, row and ancestry of the panel's labelled people, shuffled like the cohorts."""
    if run.study.reference is None:
        return None
    panel = _labelled_people(run.study.reference)
    return panel.iloc[np.argsort(lottery(panel["id"], run.seed))].reset_index(drop=True)


def load_variants(run: Run) -> pd.DataFrame:
    """Load the variants that passed each cohort's filters."""
    return run.load("variants").query("keep") if run.has("variants") else pd.DataFrame(columns=VARIANT_COLUMNS)


def cohort_genotypes(run: Run, people: pd.DataFrame, variants: pd.DataFrame) -> dict[str, GenotypeSubset]:
    """Open the genotypes of each cohort that has any, beginning with the development cohort."""
    cohorts = run.study.cohorts
    rows = {name: genotyped(people, name)["row"].to_numpy() for name in (run.study.development, *cohorts)}
    return {
        name: GenotypeSubset(run.genotypes(name), variants[variants["cohort"] == name], own, cohorts[name].build)
        for name, own in rows.items()
        if len(own)
    }


def panel_genotypes(run: Run, panel: pd.DataFrame | None) -> GenotypeSubset | None:
    if panel is None or run.study.reference is None or not run.has("variants"):
        return None
    genotypes = run.reference_genotypes()
    return GenotypeSubset(genotypes, genotypes.variants, panel["row"].to_numpy(), run.study.reference.build)


def high_ld_regions(study: Study) -> pd.DataFrame | None:
    return read_bed(study.variants.high_ld_regions) if study.variants.high_ld_regions else None


def kinship_tables(study: Study) -> dict[str, pd.DataFrame]:
    return {name: read_kinship(cohort.kinship) for name, cohort in study.cohorts.items() if cohort.kinship}


def save_results(run: Run, people: pd.DataFrame, usable: pd.DataFrame, fit: AncestryFit) -> None:
    """Save the people, in the order of the cohorts' own tables, with the usable variants, panel and model."""
    people = run.load("cohort_people", ["cohort", "id"]).astype("str").merge(people, how="left", validate="one_to_one")
    run.save("people", people)
    with atomic(run.export("private/people.parquet")) as partial:
        people.to_parquet(partial, index=False)
    if run.has("variants"):
        run.save("usable_variants", usable)
    if fit.panel is not None:
        run.save("reference_people", fit.panel.sort_values("row"))
    if fit.model is not None:
        save_ancestry_model(fit.model, run.folder("ancestry_model"))


def _labelled_people(panel: Reference) -> pd.DataFrame:
    return read_panel_labels(panel.genotypes, panel.people, panel.id_column, panel.label_column)
