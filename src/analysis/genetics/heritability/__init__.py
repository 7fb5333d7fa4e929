"""Heritability, genetic correlation and polygenicity, from summary statistics and LD."""
