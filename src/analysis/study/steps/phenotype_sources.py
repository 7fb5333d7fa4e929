from analysis.evaluation.phenotypes.sources import OwnColumns  # noqa: F401
