"""SBayesRC and its sampler."""
