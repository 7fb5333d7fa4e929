"""Stores the fitted ensembles: as scoring files, as a model, and as scores in every cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.evaluation.ensemble import ENSEMBLE, Ensemble, FrozenEnsemble, ensemble_weights, input_scale
from analysis.evaluation.performance import COLUMNS
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.evaluation.tuned_model import TunedModel
from analysis.formats.weights import write_weights
from analysis.genetics.normalisation import Normalisation, normalise
from analysis.genetics.scoring.blending import fit_blend
from analysis.genetics.scoring.cohorts import CohortScore, ScoredCohort
from analysis.genetics.scoring.stored import load_memberships, load_model, load_normalisations
from analysis.runtime.files import file_name
from analysis.runtime.model_store import load_part, save_model
from analysis.study.model import Study
from analysis.study.registry import declare
from analysis.study.run import Run
from analysis.study.steps.scoring import scored_cohorts, write_scores

_FILE = "ensembles.json"
_NO_WEIGHTS = "an input came as a table, without weights"
declare("ensemble_scores", ["cohort", "id", "trait", "discovery", "score", "raw", "z", "percentile"])
declare("ensemble_performance", COLUMNS)
declare("ensemble_optimism", ["trait", "id", "optimism"])


def save_ensembles(run: Run, samples: Sequence[Sample], ensembles: Mapping[str, Ensemble]) -> pd.DataFrame:
    """Store each ensemble, with its scores in every cohort that has its inputs, and list the scoring files."""
    cohorts, home = scored_cohorts(run), run.study.development
    inputs, memberships = (
        load_normalisations(run.folder("scoring_model")),
        load_memberships(run.folder("scoring_model")),
    )
    frozen, scored, files, moved = {}, [], [], {}
    for trait, fitted in ensembles.items():
        if not fitted.model:
            continue
        own = {each.cohort: each for each in samples if each.trait == trait and {*fitted.used} <= {*each.z}}
        scale = input_scale(own[home], fitted.model.coefficients)
        keys = [(trait, EVERYONE, name) for name in fitted.used]
        options = trait, scale, scale == "raw" and any(inputs[home][key].sexes for key in keys)
        values = {
            name: getattr(each, scale)[fitted.used].reindex(cohorts[name].people.index) for name, each in own.items()
        }
        parts = {}
        for group, model in {EVERYONE: fitted.model, **fitted.by_group}.items():
            file, offset = _export(run, trait, group, model) if scale == "raw" else ({"note": _NO_WEIGHTS}, 0.0)
            files.append({"trait": trait, "group": group, "same_as": fitted.same_as(own[home].scores), **file})
            normalisation = _normalisation(run, *options, cohorts[home], model.weighted_sum(values[home]) - offset)
            parts[group] = FrozenEnsemble(model, scale, offset, normalisation)
        for name in sorted(own, key=lambda name: name != home):
            people, sums = cohorts[name].people, {group: part.raw(values[name]) for group, part in parts.items()}
            # Raw sums mean the same in another cohort only if it has the same variants, and PCs on the same axes.
            same = scale == "z" or (
                own[name].stand_ins.empty and all(inputs[name].get(key) == inputs[home][key] for key in keys)
            )
            scales = {
                group: part.normalisation
                if same or name == home
                else _normalisation(run, *options, cohorts[name], sums[group])
                for group, part in parts.items()
            }
            z = pd.DataFrame({group: scales[group].z(raw, people) for group, raw in sums.items()})
            if name == home:
                blend = fit_blend(z[cohorts[home].fitting], {group: group for group in parts})
            shares = blend.shares(memberships[name], people) if fitted.by_group else z.assign(**{EVERYONE: 1.0})
            ranks = pd.DataFrame({group: scales[group].percentiles_of(z[group].to_numpy(), people) for group in z})
            blended, percentiles = blend.z(z, shares), blend.percentiles(ranks, shares)
            raw = blended if fitted.by_group else sums[EVERYONE]
            scored.append(
                CohortScore(trait, EVERYONE, ENSEMBLE, name, raw, blended, scales[EVERYONE], ranks=percentiles)
            )
        frozen[trait] = asdict(replace(parts.pop(EVERYONE), by_group=parts, correlation=blend.correlation))
        if fitted.optimism is not None:
            moved[trait] = fitted.optimism.rename(own[home].people["id"])
    save_model(run.folder("ensemble_model"), {_FILE: {"traits": frozen}})
    for artefact in ("ensemble_scores", "ensemble_optimism"):
        run.table_file(artefact).unlink(missing_ok=True)  # of an earlier run of the cell
    if scored:
        write_scores(run, "ensemble_scores", scored, cohorts)
    if moved:
        run.save("ensemble_optimism", pd.concat(moved, names=["trait", "id"]).reset_index())
    columns = ["trait", "group", "file", "variants", "same_as", "note"]
    return pd.DataFrame(files, columns=columns).astype({"variants": "Int64"})


def _export(run: Run, trait: str, group: str, model: TunedModel) -> tuple[dict[str, object], float]:
    """Write an ensemble of raw sums as one scoring file. Return its description and the constant that it omits."""
    frozen, scores = load_model(run.folder("scoring_model"))
    own = (scores["trait"] == trait) & (scores["discovery"] == EVERYONE)
    mix = scores["score"].map(model.coefficients).where(own).fillna(0).to_numpy(float)
    if (weights := ensemble_weights(frozen, mix)) is None:
        return {"note": "an input has weights that are not additive"}, 0.0
    name = ENSEMBLE if group == EVERYONE else f"{ENSEMBLE}_{group}"
    file = f"weights/{file_name(trait)}/{EVERYONE}/{file_name(name)}.txt.gz"
    header = {
        "pgs_name": f"{trait}_{EVERYONE}_{name}",
        "trait_reported": trait,
        "genome_build": run.study.cohorts[run.study.development].build,
        "method_name": f"Weighted sum of {', '.join(model.used)}",
    }
    write_weights(run.export(file), run.show.gate.variants(weights), header)
    return {"file": file, "variants": len(weights), "note": ""}, float(frozen.constants @ mix)


def _normalisation(
    run: Run, trait: str, scale: str, within_sex: bool, cohort: ScoredCohort, raw: np.ndarray
) -> Normalisation:
    if scale == "z":  # the inputs are already adjusted for ancestry
        values, _, weights = cohort.to_fit(raw, trait)
        return normalise(values, weights=weights)
    settings = run.parameters_of("scoring")
    return cohort.fit(raw, trait, pcs=settings["pcs"], variance=settings["variance"], within_sex=within_sex)


def load_ensembles(folder: Path) -> dict[str, FrozenEnsemble]:
    return {trait: FrozenEnsemble.of(each) for trait, each in load_part(folder, _FILE)["traits"].items()}


def one_biobank_sets(study: Study) -> dict[str, list[str]]:
    """Return the discovery sets that name one source of GWAS, for each trait that has several."""
    return {
        name: [key for key, chosen in trait.discovery_sets.items() if len(chosen.studies) == 1]
        for name, trait in study.traits.items()
        if len({gwas.label for gwas in trait.gwas}) > 1
    }
