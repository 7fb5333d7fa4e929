"""Applying the fitted ensembles to every cohort, and storing them: as scores, as a model and as scoring files."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.evaluation.ensemble import ENSEMBLE, Ensemble, unmeasured
from analysis.evaluation.performance import EvaluationSettings, performance_table
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.evaluation.tuned_model import TunedModel
from analysis.formats.weights import write_weights
from analysis.genetics.normalisation import Normalisation
from analysis.runtime.files import file_name
from analysis.study.model import Study
from analysis.study.run import Run
from analysis.study.steps.scoring import write_scores
from analysis.study.steps.scoring_model import load_model, load_normalisations
from analysis.study.steps.scoring_people import Population, Scored, scored_cohorts
from analysis.study.steps.stored_models import read_model, write_model

_FILE = "ensembles.json"


@dataclass(frozen=True)
class FrozenEnsemble:
    """All that turns a person's scores into the ensemble's raw value and z-score."""

    model: TunedModel
    scale: str
    offset: float  # taken off the weighted sum, so that the raw value is the scoring file's sum
    normalisation: Normalisation

    def raw(self, scores: pd.DataFrame) -> np.ndarray:
        """`scores` has a column for each input, on `scale`."""
        return self.model.weighted_sum(scores) - self.offset


def export_weights(run: Run, ensembles: Sequence[Ensemble]) -> pd.DataFrame:
    """Write each ensemble of raw sums as one scoring file. By trait: its `file`, `variants`, `offset` and `note`."""
    fitted = {each.trait: (each.scale, each.model) for each in ensembles if each.model}
    rows = {trait: {"offset": 0.0, "note": "an input came as a table, without weights"} for trait in fitted}
    if sums := {trait: model for trait, (scale, model) in fitted.items() if scale == "raw"}:
        frozen, scores = load_model(run.folder("scoring_model"))
        sites = frozen.variants.rename(columns={"alt": "effect_allele", "ref": "other_allele"})
        for trait, model in sums.items():
            own = (scores["trait"] == trait) & (scores["discovery"] == EVERYONE)
            mix = scores["score"].map(model.coefficients).where(own).fillna(0).to_numpy(float)
            if mix[frozen.by_genotype["column"].to_numpy(int)].any():
                rows[trait]["note"] = "an input has weights that are not additive"
                continue
            weights = sites.assign(weight=frozen.weights @ mix).query("weight != 0").dropna(subset="effect_allele")
            file = f"weights/{file_name(trait)}/{EVERYONE}/{ENSEMBLE}.txt.gz"
            write_weights(run.export(file), weights, _header(run.study, trait, model))
            rows[trait] = {"file": file, "variants": len(weights), "offset": frozen.constants @ mix, "note": ""}
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="trait"), ["file", "variants", "offset", "note"])
    return table.astype({"variants": "Int64"})


def _header(study: Study, trait: str, model: TunedModel) -> dict[str, object]:
    return {
        "pgs_name": f"{trait}_{EVERYONE}_{ENSEMBLE}",
        "trait_reported": trait,
        "genome_build": study.cohorts[study.development].build,
        "method_name": f"Elastic net of {', '.join(model.used)}",
    }


def score_cohorts(run: Run, samples: Sequence[Sample], ensembles: Sequence[Ensemble], offsets: pd.Series) -> None:
    """Freeze each ensemble, and store it with its scores in every cohort that has all that it uses."""
    cohorts, frozen, scored = scored_cohorts(run), {}, []
    inputs = load_normalisations(run.folder("scoring_model"))
    for each in (each for each in ensembles if each.model):
        assert each.model is not None
        sums = dict(_sums(samples, each, each.model, cohorts, offsets[each.trait]))
        home = run.study.development
        at_home = _normalisation(run, cohorts[home], sums[home], each.scale)
        frozen[each.trait] = asdict(FrozenEnsemble(each.model, each.scale, float(offsets[each.trait]), at_home))
        for name, raw in sums.items():
            keys = [(each.trait, EVERYONE, score) for score in each.model.used]
            # Raw sums mean the same in another cohort only if it has the same variants, and PCs on the same axes.
            carries_over = each.scale == "z" or all(inputs[name][key] == inputs[home][key] for key in keys)
            normalisation = at_home if carries_over else _normalisation(run, cohorts[name], raw, each.scale)
            z = normalisation.z(raw, cohorts[name].people)
            scored.append(Scored(each.trait, EVERYONE, ENSEMBLE, name, raw, z, normalisation))
    write_model(run.folder("ensemble_model") / _FILE, frozen)
    if scored:
        write_scores(run, "ensemble_scores", scored, cohorts)
    if moved := {each.trait: each.optimism for each in ensembles if each.optimism is not None}:
        run.save("ensemble_optimism", pd.concat(moved, names=["trait", "id"]).reset_index())


def _sums(
    samples: Sequence[Sample], ensemble: Ensemble, model: TunedModel, cohorts: dict[str, Population], offset: float
) -> Iterator[tuple[str, np.ndarray]]:
    for sample in samples:
        if sample.trait == ensemble.trait and {*model.used} <= {*sample.z}:
            everyone = getattr(sample, ensemble.scale)[model.used].reindex(cohorts[sample.cohort].people.index)
            yield sample.cohort, model.weighted_sum(everyone) - offset


def _normalisation(run: Run, cohort: Population, raw: np.ndarray, scale: str) -> Normalisation:
    if scale == "z":  # the inputs are already adjusted for ancestry
        return Normalisation("one mean and SD", (np.nanmean(raw[cohort.fitting]), np.nanstd(raw[cohort.fitting])))
    settings = run.parameters_of("scoring")
    return cohort.fit(raw, pcs=settings["pcs"], variance=settings["variance"])


def load_ensembles(folder: Path) -> dict[str, FrozenEnsemble]:
    return {
        trait: FrozenEnsemble(
            TunedModel(**each["model"]), each["scale"], each["offset"], Normalisation(**each["normalisation"])
        )
        for trait, each in read_model(folder / _FILE).items()
    }


def ensemble_performance(
    run: Run, samples: Sequence[Sample], ensembles: Sequence[Ensemble], settings: EvaluationSettings
) -> pd.DataFrame:
    """The benchmark's rows for the ensemble, with a note for each trait and cohort that has none."""
    alone = [sample.with_scores([ENSEMBLE]) for sample in samples if ENSEMBLE in sample.z]
    measured = performance_table(alone, settings, tasks=run.tasks)
    return pd.concat([measured, unmeasured(samples, ensembles)], ignore_index=True).astype(measured.dtypes)


def one_biobank_sets(study: Study) -> dict[str, list[str]]:
    """For each trait with several sources of GWAS, its discovery sets that name just one."""
    return {
        name: [key for key, chosen in trait.discovery_sets.items() if len(chosen.studies) == 1]
        for name, trait in study.traits.items()
        if len({gwas.label for gwas in trait.gwas}) > 1
    }
