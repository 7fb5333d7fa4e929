from analysis.evaluation.across_traits import across_traits, mean_gain  # noqa: F401
