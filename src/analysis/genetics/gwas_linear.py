from analysis.genetics.gwas.linear import covariate_basis  # noqa: F401
