"""Polygenic scores: matching weights to genotypes, adding them up, and scoring a study's cohorts."""

from analysis.genetics.scoring.sums import weighted_sums as score  # noqa: F401
