"""Imputation against a phased panel."""
