"""The study's discovery sets, for the stages that compare them."""

from analysis.evaluation.discovery_sets import Composition, compositions
from analysis.study.run import Run


def load_compositions(run: Run) -> list[Composition]:
    """Return what each discovery set is made of. A study that fits no weights has none."""
    return compositions(run.load("discovery"), run.load("gwas_studies")) if run.has("discovery") else []
