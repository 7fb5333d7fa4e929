"""LDpred2, on a grid of priors or learning its prior."""
