"""What follows from people's labels: the groups, Hardy-Weinberg within them, and Fst between them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.ancestry.columns import UNASSIGNED, ancestry_groups, pc_columns
from analysis.genetics.ancestry.fitting import ORIGINS, AncestryFit
from analysis.genetics.fst import pairwise_fst
from analysis.genetics.hardy_weinberg import fails_hardy_weinberg
from analysis.genetics.markers import Markers, genotyped
from analysis.genetics.relatives import Relatives
from analysis.runtime.tasks import SERIAL, Tasks

PANEL = "reference"  # stands for the reference panel in a column of cohorts
_FEWEST_PEOPLE = 50  # for a Hardy-Weinberg test or an Fst
_PEOPLE_FOR_FST = 5000


def describe_forest(fit: AncestryFit) -> pd.DataFrame:
    """Return each of the panel's groups, with the share of its people who get their own label back out of bag."""
    if fit.model is None or fit.panel is None or (classifier := fit.model.classifier) is None:
        return pd.DataFrame(columns=["cohort", "group", "n", "recovered"])
    sizes = fit.panel.loc[fit.panel["unrelated"], "ancestry"].value_counts()[classifier.labels].to_numpy()
    return pd.DataFrame({"cohort": PANEL, "group": classifier.labels, "n": sizes, "recovered": classifier.accuracy})


def describe_groups(people: pd.DataFrame) -> pd.DataFrame:
    """Return each cohort's groups, with their mean proportions."""
    groups = people.rename(columns={"ancestry": "group"}).groupby(["cohort", "group"])
    means = groups[[name for name in people if name.startswith("prop_")]].mean().round(3)
    return pd.concat([groups.size().rename("n"), means], axis=1).reset_index()


def describe_origins(people: pd.DataFrame) -> pd.DataFrame:
    """Say where each cohort's labels, PCs and proportions come from."""
    origins = people.groupby("cohort", sort=False)[list(ORIGINS.values())].first()
    return origins.fillna("none").reset_index()


def label_notes(people: pd.DataFrame) -> list[str]:
    """Say what the labels and PCs lack, or what looks wrong with them."""
    notes, origins = [], describe_origins(people)
    if (unlabelled := origins.loc[origins["labels_from"] == "none", "cohort"]).size:
        notes.append(
            f"Everyone in {', '.join(unlabelled)} is {UNASSIGNED} and is analysed as one group. Labels need an "
            "ancestry column in the people table, or genotypes and a reference panel."
        )
    if (origins["pcs_from"] == "supplied").any() and (origins["pcs_from"] != "none").sum() > 1:
        notes.append("Supplied PCs lie on their own axes, so they cannot be compared with another cohort's.")
    inferred = people[(people["labels_from"] == "model") & (people["row"] >= 0)]
    for cohort, share in (inferred["ancestry"] == UNASSIGNED).groupby(inferred["cohort"]).mean().items():
        if share > 0.5:
            notes.append(
                f"Most of {cohort} resembles no group of the panel. Check the panel, the build and the alleles."
            )
    return notes


def first_two_pcs(people: pd.DataFrame, panel: pd.DataFrame | None) -> pd.DataFrame:
    """Return cohort, ancestry, pc1 and pc2 of everyone who has them, beginning with the panel."""
    everyone = people if panel is None else pd.concat([panel.assign(cohort=PANEL), people])
    return everyone.reindex(columns=["cohort", "ancestry", "pc1", "pc2"]).dropna().reset_index(drop=True)


def usable_variants(
    variants: pd.DataFrame,
    genotypes: Mapping[str, Genotypes],
    people: pd.DataFrame,
    relatives: Relatives,
    *,
    min_p: float,
    allow_for_structure: bool,
    tasks: Tasks = SERIAL,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the variants that pass Hardy-Weinberg in every ancestry of their cohort, and the failures by group."""
    tables, counts = [variants.iloc[:0]], []
    for cohort, own in variants.groupby("cohort", sort=False, observed=True):
        fails = np.zeros(len(own), bool)
        for label, members in _large_groups(people, str(cohort), relatives).items():
            lenient, pcs = allow_for_structure or label == UNASSIGNED, pc_columns(members)
            failed = fails_hardy_weinberg(
                genotypes[str(cohort)],
                own["variant"].to_numpy(),
                members["row"].to_numpy(),
                min_p=min_p,
                pcs=members[pcs].to_numpy() if lenient and pcs else None,
                excess_only=label == UNASSIGNED and not pcs,
                tasks=tasks,
            )
            counts.append((cohort, label, len(own), failed.sum()))
            fails |= failed
        counts.append((cohort, "all", len(own), fails.sum()))
        tables.append(own[~fails])
    failures = pd.DataFrame(counts, columns=["cohort", "group", "variants", "variants_failing"])
    return pd.concat(tables, ignore_index=True), failures


def fst_between_groups(
    people: pd.DataFrame, markers: Markers, relatives: Relatives, tasks: Tasks = SERIAL
) -> pd.DataFrame:
    """Return Fst between each pair of ancestry groups of all the cohorts, and the size of the smaller group."""
    groups = {
        f"{label}, {cohort}": source.of_people(members["row"].to_numpy()[:_PEOPLE_FOR_FST])
        for cohort, source in (markers.cohorts if len(markers) else {}).items()
        for label, members in _large_groups(people, cohort, relatives).items()
    }
    fst = pairwise_fst(dict(sorted(groups.items())), tasks)
    sizes = {name: source.n_people for name, source in groups.items()}
    return fst.assign(smaller_group=np.minimum(fst["first"].map(sizes), fst["second"].map(sizes)))


def _large_groups(people: pd.DataFrame, cohort: str, relatives: Relatives) -> dict[str, pd.DataFrame]:
    groups = ancestry_groups(relatives.unrelated_among(genotyped(people, cohort)))
    return {label: members for label, members in groups.items() if len(members) >= _FEWEST_PEOPLE}
