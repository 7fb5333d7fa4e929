"""The study's discovery sets, for the stages that compare them."""

from analysis.evaluation.discovery_sets import Composition, compositions
from analysis.study.run import Run


def load_compositions(run: Run) -> list[Composition]:
    """Empty for a study that fits no weights."""
    return compositions(run.load("discovery"), run.load("gwas_studies")) if run.has("discovery") else []
