from analysis.formats.genotypes.pgen import write_pgen, write_psam, write_pvar  # noqa: F401
