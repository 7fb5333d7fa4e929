from analysis.study.steps.scoring import load_model, load_normalisations  # noqa: F401
