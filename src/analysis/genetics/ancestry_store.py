from analysis.genetics.ancestry.model import load_ancestry_model  # noqa: F401
