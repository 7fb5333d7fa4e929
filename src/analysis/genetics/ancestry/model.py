"""Everything that places a person in ancestry space, fitted once and then applied to anyone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.ancestry.columns import UNASSIGNED
from analysis.genetics.ancestry.labels import Classifier, UsualProportions
from analysis.genetics.ancestry.local import LocalAncestry
from analysis.genetics.ancestry.proportions import Sources
from analysis.genetics.markers import GenotypeSubset, MarkerSource
from analysis.genetics.pca import Pca, standardised_sums
from analysis.runtime.errors import InputError
from analysis.runtime.model_store import load_part, save_model
from analysis.runtime.tasks import SERIAL, Tasks

MIN_CALL_RATE = 0.5
FEW_CALLS = "too few markers are called"
_PARTS = {"pca": Pca, "classifier": Classifier, "sources": Sources, "usual": UsualProportions, "local": LocalAncestry}
_SETTINGS = ("build", "same_strand", "min_probability", "min_proportion", "outlier_p")


@dataclass(frozen=True)
class AncestryModel:
    markers: pd.DataFrame  # chrom, pos, rsid, ref, alt
    build: str | None
    same_strand: bool
    pca: Pca
    classifier: Classifier | None = None
    sources: Sources | None = None
    min_probability: float = 0.5
    outlier_p: float | None = None
    local: LocalAncestry | None = None
    local_markers: pd.DataFrame | None = None
    usual: UsualProportions | None = None
    min_proportion: float | None = None  # without it, the forest alone gives the labels

    def apply(
        self, genotypes: Genotypes, people: np.ndarray | None = None, *, build: str | None = None, tasks: Tasks = SERIAL
    ) -> pd.DataFrame:
        """Return id and the columns of `place`, for people (rows; by default, all) of any genotype file.

        On another `build` than the model's, markers are found by rsID.
        """
        rows = np.arange(genotypes.n_people) if people is None else np.asarray(people)
        subset = GenotypeSubset(genotypes, genotypes.variants, rows, build)
        source = subset.at(self.markers, self.build, same_strand=self.same_strand)
        if source.present.mean() < MIN_CALL_RATE:
            raise InputError(
                f"The genotypes have only {source.present.sum():,} of the ancestry model's {len(self.markers):,} "
                "markers, and at least half are needed. Check the build, and supply every chromosome at all sites."
            )
        local = None
        if self.local_markers is not None:
            local = subset.at(self.local_markers, self.build, same_strand=self.same_strand)
        ids = genotypes.people["id"].iloc[rows].reset_index(drop=True)
        return pd.concat([ids, self.place(source, tasks, local)], axis=1)

    def place(self, source: MarkerSource, tasks: Tasks = SERIAL, local: MarkerSource | None = None) -> pd.DataFrame:
        """Return ancestry and pc1, pc2, ...; with a panel also most_similar, probability, reason and prop_LABEL.

        Given the same people at the `local_markers`, the proportions are sums of local ancestry.
        Nothing is estimated from these people, so a person's row does not depend on who else is there.
        """
        for_pcs = self.pca.weights
        weights = for_pcs if self.sources is None else np.hstack([for_pcs, self.sources.weights])
        sums, call_rate = standardised_sums(source, self.pca.frequencies, weights, tasks)
        pc_sums, source_sums = np.split(np.nan_to_num(sums), [for_pcs.shape[1]], axis=1)
        pcs = self.pca.scores(pc_sums)
        placed = pd.DataFrame(pcs, columns=[f"pc{k + 1}" for k in range(pcs.shape[1])])
        if self.sources is not None:
            overall = shares = self.sources.proportions(source_sums)
            if self.local is not None and local is not None:
                shares = self.local.proportions(local, shares, tasks)
            placed[[f"prop_{label}" for label in self.sources.labels]] = shares
        placed.loc[call_rate == 0] = np.nan
        if self.classifier is None:
            return placed.assign(ancestry=UNASSIGNED)
        rules: dict[str, Any] = {"min_probability": self.min_probability, "outlier_p": self.outlier_p}
        if self.usual is None or self.min_proportion is None:
            labels = self.classifier.classify(pcs, **rules)
        else:
            labels = self.usual.classify(self.classifier, pcs, overall, min_proportion=self.min_proportion, **rules)
        labels.loc[call_rate < MIN_CALL_RATE] = [UNASSIGNED, None, np.nan, FEW_CALLS]
        return pd.concat([labels, placed], axis=1)


def save_ancestry_model(model: AncestryModel, folder: Path) -> None:
    parts = [name for name in _PARTS if getattr(model, name) is not None]
    description = {"parts": parts} | {name: getattr(model, name) for name in _SETTINGS}
    files = {f"{name}.npz": getattr(model, name) for name in parts}
    tables = {"markers.parquet": model.markers, "local_markers.parquet": model.local_markers}
    save_model(folder, files | tables | {"model.json": description})


def load_ancestry_model(folder: Path) -> AncestryModel:
    if not (folder / "model.json").is_file():
        raise InputError(f"{folder} holds no ancestry model. The ancestry page of the run says why none was fitted.")
    description = load_part(folder, "model.json")
    parts = {name: _PARTS[name](**load_part(folder, f"{name}.npz")) for name in description.pop("parts")}
    if "local" in parts:
        parts["local_markers"] = load_part(folder, "local_markers.parquet")
    return AncestryModel(load_part(folder, "markers.parquet"), **description, **parts)
