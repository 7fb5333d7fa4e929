"""Fitting the ancestry model a part at a time, and placing each cohort's people with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes, open_genotypes
from analysis.genetics.ancestry.columns import UNASSIGNED, pc_columns
from analysis.genetics.ancestry.labels import fit_classifier, fit_usual_proportions
from analysis.genetics.ancestry.local import fit_local_ancestry
from analysis.genetics.ancestry.model import AncestryModel
from analysis.genetics.ancestry.proportions import fit_sources
from analysis.genetics.harmonise import SITE_COLUMNS
from analysis.genetics.markers import GenotypeSubset, Markers, common_markers, genotyped, pruned_markers, shared_markers
from analysis.genetics.pca import fit_pca, standardised_sums
from analysis.genetics.pruning import spread_evenly
from analysis.genetics.relatives import Relatives, find_relatives
from analysis.genetics.splits import lottery, unrelated
from analysis.runtime.errors import InputError
from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Jobs, Tasks, as_tasks

ORIGINS = {"labels": "labels_from", "pcs": "pcs_from", "proportions": "proportions_from"}
_FEWEST_PEOPLE = 50
_SHORTEST_SPAN = 5_000_000  # base pairs; the PCs of a shorter stretch are its haplotypes, not ancestry
_TYPICAL = 0.9  # a panel member with less of their own group's ancestry is admixed; at most half of a group goes


@dataclass(frozen=True, repr=False)
class AncestryFit:
    """This holds the model as far as the data support one, its markers, and `notes` on what is missing."""

    model: AncestryModel | None
    markers: Markers
    notes: tuple[str, ...] = ()
    panel: pd.DataFrame | None = None  # the reference panel's people, with their PCs
    local_markers: Markers | None = None

    def __repr__(self) -> str:
        lines = [f"  {count:>9,} variants {step}" for step, count in self.markers.steps.items()]
        if self.model:
            pca = self.model.pca
            shares = ", ".join(f"{share:.1%}" for share in pca.variance_shares)
            lines.insert(0, f"PCs fitted on {len(pca.signatures):,} people, which explain {shares} of the variance")
        return "\n".join([*lines, *self.notes])

    @property
    def axes(self) -> pd.DataFrame:
        """Return each axis, with its percent of the variance and its shrinkage."""
        shares, shrinkage = (
            (self.model.pca.variance_shares, self.model.pca.shrinkage) if self.model else np.empty((2, 0))
        )
        names = [f"pc{k + 1}" for k in range(len(shares))]
        return pd.DataFrame({"axis": names, "percent_of_variance": 100 * shares, "shrinkage": shrinkage})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Return the PCs, by ID, of everyone in the file that the axes were fitted on."""
        return self.project(self.markers.for_fitting.genotypes)

    def project(
        self, genotypes: Genotypes | Path | str, *, build: str | None = None, jobs: Jobs = None
    ) -> pd.DataFrame:
        """Return the PCs of other people, by ID. A person's PCs do not depend on who else is in the file.

        If `build` differs from that of the fit, markers are found by rsID.
        """
        if self.model is None:
            raise InputError(*self.notes)
        placed = self.model.apply(_opened(genotypes), build=build, tasks=as_tasks(jobs)).set_index("id")
        return placed.filter(regex=r"^pc\d+$")


def pca(
    genotypes: Genotypes | Path | str | Markers,
    *,
    people: Sequence[str] | pd.Series | None = None,
    pcs: int = 10,
    min_maf: float = 0.02,
    max_missing: float = 0.05,
    hwe_min_p: float = 1e-6,
    kinship_threshold: float | None = 0.1,
    prune_r2: float = 0.2,
    prune_window_kb: float = 1000,
    min_pca_variants: int = 200,
    max_pca_variants: int = 100_000,
    max_pca_people: int = 20_000,
    build: str | None = None,
    seed: int = 1,
    jobs: Jobs = None,
) -> AncestryFit:
    """Fit principal components of genotypes, onto which other people can then be projected.

    The markers are the autosomal variants that are common, well called and not A/T or C/G, pruned for LD. The axes are
    fitted on the IDs in `people`, or by default on people among whom no pair has a kinship above `kinship_threshold`.
    Everyone else is projected, with a correction for the shrinkage of projected PCs.

    The result has `scores` (people x PCs, in units of standardised genotypes), `axes` and `project(other_genotypes)`,
    and its repr counts the variants after each step. With too few markers or people there are no PCs, and `notes` says
    why. In place of genotypes, a study gives the `common_markers` of all its files, and the `people` to fit on.

    >>> import prsbook as prs
    >>> biobank = prs.simulate()
    >>> fit = prs.pca(biobank.genotypes("reference"), pcs=4)
    >>> fit.scores.shape, fit.project(biobank.genotypes()).shape
    ((300, 4), (2000, 4))
    """
    tasks = as_tasks(jobs)
    notes: tuple[str, ...] = ()
    if pcs < 1:
        raise InputError(f"pcs is {pcs}; ask for at least one principal component.")
    if isinstance(genotypes, Markers):
        common = genotypes
    else:
        opened = _opened(genotypes)
        rows = np.argsort(lottery(opened.people["id"], seed))
        variants = opened.variants.assign(variant=np.arange(opened.n_variants))
        shared = shared_markers({"the file": GenotypeSubset(opened, variants, rows, build)})
        common = common_markers(shared, min_maf=min_maf, max_missing=max_missing, hwe_min_p=hwe_min_p, tasks=tasks)
        if people is None:
            everyone = pd.DataFrame({"cohort": common.base, "id": opened.people["id"].to_numpy()[rows], "row": rows})
            relatives = find_relatives(everyone, common, threshold=kinship_threshold, seed=seed, tasks=tasks)
            people = relatives.unrelated_among(everyone)["id"]
            notes = (f"{len(rows) - len(people):,} relatives were left out of the fit, and are projected.",)
    markers = pruned_markers(common, max_r2=prune_r2, window_kb=prune_window_kb, most=max_pca_variants, tasks=tasks)
    if not markers.cohorts or (common is genotypes and people is None):
        return AncestryFit(None, markers)
    source, wanted = markers.for_fitting, pd.Index(people, dtype="str").unique()
    rows = pd.Index(source.genotypes.people["id"]).get_indexer(wanted)
    if (rows < 0).any():
        raise InputError(f"`people` has the ID {wanted[rows < 0][0]!r}, which is not in the genotypes.")
    if why := _why_no_axes(markers, len(rows), min_pca_variants):
        return AncestryFit(None, markers, (f"No principal components were computed: {why}.",))
    axes = fit_pca(source.of_people(rows[:max_pca_people]), pcs, stream(seed, "ancestry", "pca"), tasks)
    model = AncestryModel(markers.table[SITE_COLUMNS], markers.build, markers.same_strand, axes)
    return AncestryFit(model, markers, notes)


def people_to_fit(
    people: pd.DataFrame, panel: pd.DataFrame | None, markers: Markers, relatives: Relatives
) -> pd.Series | None:
    """Return the IDs of the panel's unrelated people, or else of the first cohort's; None if no PCs are needed."""
    if panel is not None:
        return panel["id"][unrelated(len(panel), relatives.in_panel)]
    if all(pc_columns(genotyped(people, name)) for name in markers.cohorts):
        return None
    return relatives.unrelated_among(genotyped(people, markers.base))["id"]


def fit_labels(
    fit: AncestryFit,
    panel: pd.DataFrame | None,
    relatives: Relatives,
    *,
    pcs: int,
    min_probability: float,
    outlier_p: float | None,
    min_accuracy: float,
    seed: int = 1,
    tasks: Tasks = SERIAL,
) -> AncestryFit:
    """Teach a random forest the panel's labels. It is kept only if it recovers them in people whom it has not seen."""
    if panel is None:
        return fit
    panel = panel.assign(unrelated=unrelated(len(panel), relatives.in_panel))
    if fit.model is None:
        return replace(fit, panel=panel)
    panel = panel.join(fit.model.place(fit.markers.for_fitting, tasks).drop(columns="ancestry"))
    training = panel[panel["unrelated"]].dropna()
    columns, rng = pc_columns(training, pcs), stream(seed, "ancestry", "forest")
    classifier = fit_classifier(training[columns].to_numpy(), training["ancestry"].to_numpy(), rng)
    accuracy = np.average(classifier.accuracy, weights=training["ancestry"].value_counts()[classifier.labels])
    if accuracy < min_accuracy:
        note = (
            f"No labels were inferred: only {accuracy:.0%} of the panel's own people get theirs back. Use more "
            "variants or broader labels, or change parameters.ancestry.label_pcs or min_label_accuracy."
        )
        return replace(fit, panel=panel, notes=(*fit.notes, note))
    model = replace(fit.model, classifier=classifier, min_probability=min_probability, outlier_p=outlier_p)
    return replace(fit, model=model, panel=panel)


def fit_proportions(fit: AncestryFit, *, min_proportion: float | None, tasks: Tasks = SERIAL) -> AncestryFit:
    """Add the panel's groups as sources of ancestry proportions, and with `min_proportion` hold labels to them."""
    model, panel, markers = fit.model, fit.panel, fit.markers
    if model is None or model.classifier is None or panel is None or len(model.classifier.labels) < 2:
        return fit
    rows = panel[panel["unrelated"]].groupby("ancestry")["row"]
    groups = {str(label): markers.for_fitting.of_people(own.to_numpy()) for label, own in rows}
    sources = fit_sources(groups, model.pca.frequencies)
    mixed = [label for label in groups if label not in sources.labels]
    notes = [
        f"The panel's {label} is a mixture of its other groups, so it has no proportion of its own." for label in mixed
    ]
    members = panel[panel["unrelated"]].dropna()
    source, labels = markers.for_fitting.of_people(members["row"].to_numpy()), members["ancestry"].to_numpy(str)
    sums, _ = standardised_sums(source, model.pca.frequencies, sources.weights, tasks)
    usual = fit_usual_proportions(sources.held_out_proportions(sums, labels), labels, sources)
    model = replace(model, sources=sources, usual=usual, min_proportion=min_proportion)
    return replace(fit, model=model, notes=(*fit.notes, *notes))


def fit_local(
    fit: AncestryFit, common: Markers, *, generations: float, most: int, tasks: Tasks = SERIAL
) -> AncestryFit:
    """Add local ancestry to the model. It reads unpruned markers, since LD differs between ancestries too."""
    model, panel = fit.model, fit.panel
    if model is None or model.sources is None or panel is None:
        note = "Local ancestry was not inferred: it needs genotypes, and a reference panel that gives proportions."
        return replace(fit, notes=(*fit.notes, note))
    order = common.table.sort_values(["chrom", "pos"], kind="stable").index.to_numpy()
    markers = common.keep(order[spread_evenly(len(order), most)], "thinned for local ancestry")
    groups = {}
    for label in model.sources.labels:
        rows = panel.loc[panel["unrelated"] & (panel["ancestry"] == label), "row"].to_numpy()
        own = model.place(fit.markers.for_fitting.of_people(rows), tasks)[f"prop_{label}"]
        groups[label] = markers.for_fitting.of_people(rows[own >= min(_TYPICAL, own.median())])
    local = fit_local_ancestry(markers.table, groups, generations=generations, tasks=tasks)
    model = replace(model, local=local, local_markers=markers.table[SITE_COLUMNS])
    return replace(fit, model=model, local_markers=markers)


def place_people(people: pd.DataFrame, fit: AncestryFit, tasks: Tasks = SERIAL) -> pd.DataFrame:
    """Add ancestry, PCs and proportions. Of each kind, a cohort's own columns are used if it has any."""
    cohorts, model, markers = [], fit.model, fit.markers
    for name, own in people.groupby("cohort", sort=False):
        own = own.drop(columns=[column for column in own if _kind(column) and own[column].isna().all()])
        supplied = {_kind(column) for column in own}
        origins = dict.fromkeys(supplied, "supplied")
        if model is not None and name in markers.cohorts:
            dense = None if "proportions" in supplied else fit.local_markers
            local = None if dense is None else dense.cohorts[str(name)]
            placed = model.place(markers.cohorts[str(name)], tasks, local).set_axis(own.index[own["row"] >= 0])
            placed = placed.drop(columns=[] if model.classifier else ["ancestry"])
            placed = placed.rename(columns={"reason": "ancestry_reason", "probability": "ancestry_probability"})
            new = [column for column in placed if _kind(column) not in supplied]
            origins |= {_kind(column): "model" for column in new}
            own = own.join(placed[new])
            if origins.get("proportions") == "model" and local:
                origins["proportions"] = "local ancestry"
        cohorts.append(own.assign(**{column: origins.get(kind) for kind, column in ORIGINS.items()}))
    people = pd.concat(cohorts).astype(dict.fromkeys(ORIGINS.values(), "str"))
    return people.assign(ancestry=people.reindex(columns=["ancestry"])["ancestry"].astype("str").fillna(UNASSIGNED))


def _kind(column: str) -> str | None:
    if column.startswith("ancestry") or column == "most_similar":
        return "labels"
    return "pcs" if column.startswith("pc") else "proportions" if column.startswith("prop_") else None


def _why_no_axes(markers: Markers, people: int, fewest_markers: int) -> str:
    if len(markers) < fewest_markers:
        return f"{len(markers):,} independent markers are fewer than min_pca_variants, and describe a few loci"
    if markers.table["chrom"].nunique() == 1 and np.ptp(markers.table["pos"]) < _SHORTEST_SPAN:
        return "the markers all lie in one short region"
    if people < _FEWEST_PEOPLE:
        return f"they need {_FEWEST_PEOPLE} unrelated people, so name a larger reference panel"
    return ""


def _opened(genotypes: Genotypes | Path | str) -> Genotypes:
    return genotypes if isinstance(genotypes, Genotypes) else open_genotypes(genotypes)
