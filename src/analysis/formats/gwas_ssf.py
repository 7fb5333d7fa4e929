from analysis.formats.sumstats import write_gwas_ssf  # noqa: F401
