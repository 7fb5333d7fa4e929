"""This package matches weights to genotypes, adds them up, and scores a study's cohorts."""
