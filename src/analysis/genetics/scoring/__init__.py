"""Polygenic scores: matching weights to genotypes, adding them up, and scoring a study's cohorts."""
