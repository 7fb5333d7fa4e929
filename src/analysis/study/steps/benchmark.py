"""Lets later stages measure their scores just as the benchmark did."""

from dataclasses import fields

from analysis.evaluation.performance import EvaluationSettings
from analysis.study.run import Run


def evaluation_settings(run: Run) -> EvaluationSettings:
    """The benchmark's parameters, for a stage that needs `performance`."""
    chosen = run.parameters_of("benchmark")
    names = [field.name for field in fields(EvaluationSettings) if field.name not in ("seed", "few")]
    return EvaluationSettings(**{name: chosen[name] for name in names}, seed=run.seed, few=small_counts(run))


def small_counts(run: Run) -> dict[str, int]:
    return {cohort: run.show.few for cohort in run.study.cohorts if run.show.is_private(cohort)}


benchmark_yardstick = evaluation_settings
