"""Loads what earlier stages published, for the summary."""

import pandas as pd

from analysis.evaluation.sample import pc_columns
from analysis.report.methods_text import methods_sentences, software_sentence
from analysis.runtime.versions import versions
from analysis.study.run import Run


def scores_made(run: Run) -> pd.DataFrame:
    """Return the scores that people were given, or the fitted weights in a study without people."""
    if run.has("score_info"):
        return run.load("score_info")
    return run.load("fits").dropna(subset="file") if run.has("fits") else pd.DataFrame(columns=["trait", "discovery"])


def ensemble_files(run: Run) -> pd.DataFrame:
    files = run.published("ensemble", "ensemble_files")
    return pd.DataFrame(columns=["trait", "group", "file"]) if files is None else files


def methods_paragraph(run: Run) -> str:
    adjusted_for = ""
    if run.ran("benchmark"):
        people = run.load("people", cohort=run.study.development)
        pcs = len(pc_columns(people, run.parameters_of("benchmark")["pcs"]))
        adjusted_for = f"{pcs} principal components" if pcs else "ancestry labels" * (people["ancestry"].nunique() > 1)
    sentences = [software_sentence(versions(), run.seed)]
    sentences += ["All people, genotypes and outcomes were simulated."] * run.simulated
    parts = scores_made(run).reindex(columns=["score", "part_of"]).dropna()["score"]
    sentences += methods_sentences(run.published, adjusted_for=adjusted_for, parts=set(parts))
    own = [name for cohort in run.study.cohorts.values() for name in cohort.covariates]
    own += [name for trait in run.study.traits.values() for name in trait.covariates]
    if own and run.ran("benchmark"):
        sentences.append(f"Analyses were also adjusted for {', '.join(dict.fromkeys(own))}.")
    sentences += ["Counts of private people were rounded, and statistics of very few withheld."] * (
        not run.study.public
    )
    return " ".join(sentences)
