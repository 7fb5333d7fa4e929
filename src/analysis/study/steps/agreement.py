"""This loads the scores to compare, and writes what is about single people: shared if public, and else private."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from analysis.evaluation.agreement.sets import ScoreMatrix, as_imported, score_matrix
from analysis.evaluation.agreement.spread import profile_table
from analysis.evaluation.consensus import Consensus
from analysis.evaluation.equivalence import IMPORTED, PRIMARY, comparable, imported_on_everyone
from analysis.evaluation.sample import EVERYONE, Sample
from analysis.report.explorer import explorer_page, explorer_place
from analysis.report.figures.agreement import people_profiles
from analysis.report.style import save_figure
from analysis.runtime.files import atomic, write_text
from analysis.stats import Estimate
from analysis.study.run import Run
from analysis.study.samples import load_percentiles

_SOUND_Z = 4  # an estimated heritability must be this many standard errors above zero


def load_matrices(run: Run, samples: Iterable[Sample]) -> list[ScoreMatrix]:
    """Load one for each trait and cohort, and one more for its imported scores if it has fitted ones too."""

    def matrix(sample: Sample, percentiles: pd.DataFrame, model: str) -> ScoreMatrix:
        where = sample.keys | {"group": EVERYONE, "model": model}
        verdicts = run.load("equivalent_sets", **where).set_index("score") if run.has("equivalent_sets") else None
        return score_matrix(sample, percentiles.loc[sample.z.index, sample.z.columns], verdicts)

    matrices = []
    for sample in samples:
        percentiles = load_percentiles(run, sample)
        matrices.append(matrix(comparable(sample), percentiles, PRIMARY))
        if imported := imported_on_everyone(sample):
            matrices.append(as_imported(matrix(imported, percentiles, IMPORTED)))
    return matrices


def heritability(run: Run, trait: str) -> Estimate | None:
    """Return the study file's heritability, or else LD score regression's where it is clearly between 0 and 1."""
    settings = run.study.traits[trait]
    if settings.heritability:
        return Estimate(settings.heritability, se=0.0, note="study file")
    if run.has("heritability"):
        for row in run.load("heritability", trait=trait, discovery=EVERYONE, ancestry=EVERYONE).itertuples():
            h2 = row.h2_liability if settings.kind == "binary" else row.h2
            if row.h2 > _SOUND_Z * row.se and h2 < 1:
                return Estimate(h2, se=row.se * h2 / row.h2, note="LD score regression")
    return None


def posterior(run: Run, sample: Sample) -> pd.DataFrame | None:
    """Return the genetic values that notebook 12 expects of these people, if it ran."""
    return run.load("genetic_values", **sample.keys).set_index("id") if run.has("genetic_values") else None


def write_profiles(run: Run, matrices: Sequence[ScoreMatrix], people: int) -> None:
    """Draw a few people's percentiles, for the trait with the most headline scores."""
    for matrix in sorted(matrices, key=lambda each: -len(each.headline))[:1]:
        table = profile_table(matrix, people, run.rng("profiles"))
        if run.study.cohorts[matrix.sample.cohort].public:
            caption = "People picked at random, and their percentiles for {trait}. Right: the spread of their scores."
            words: dict[str, Any] = {"alt": "A row of points for each person.", "trait": matrix.sample.trait}
            run.show.figure(people_profiles, "agreement_people", caption, data=run.show.gate.table(table), **words)
        else:
            paths = [run.export(f"private/agreement_people.{suffix}") for suffix in ("png", "pdf")]
            with paths[0].open("wb") as png, paths[1].open("wb") as pdf:
                save_figure(people_profiles, png, pdf, table)
            run.show.text("The figure of single people is kept in `private/agreement_people.png`.")


def write_consensus(run: Run, consensuses: Sequence[Consensus]) -> None:
    """Write each person's consensus, and an explorer for each trait and cohort."""
    if not consensuses:
        return
    table = pd.concat([each.people.assign(**each.matrix.sample.keys) for each in consensuses])
    with atomic(run.export("private/consensus.parquet")) as partial:
        table.set_index(["cohort", "id", "trait"]).reset_index().to_parquet(partial, index=False)
    run.show.text("Each person's consensus is in `private/consensus.parquet`.")
    samples = [each.matrix.sample for each in consensuses]
    pages = {(each.trait, each.cohort): not run.study.cohorts[each.cohort].public for each in samples}
    for consensus, sample in zip(consensuses, samples, strict=True):
        private, ensemble = pages[sample.trait, sample.cohort], None
        if run.declares("ensemble_scores") and run.has("ensemble_scores"):
            scored = run.load("ensemble_scores", ["id", "percentile"], score="ensemble", **sample.keys)
            ensemble = scored.astype({"id": str}).set_index("id")["percentile"]
        first = int(run.rng("explorer", *sample.keys.values()).integers(len(sample.people)))
        page = explorer_page(
            consensus, first=first, private=private, simulated=run.simulated, pages=pages, ensemble=ensemble
        )
        write_text(run.export(explorer_place(sample.trait, sample.cohort, private=private)), page)
    if public := sorted(key for key, private in pages.items() if not private):
        run.show.text(f"Pick a person in the [explorer](../{explorer_place(*public[0], private=False)}).")
    if any(pages.values()):
        run.show.text("The explorer shows single people, so a private cohort's pages are in `private/explorer/`.")
