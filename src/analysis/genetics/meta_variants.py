from analysis.genetics.locate import annotate_rsids  # noqa: F401
