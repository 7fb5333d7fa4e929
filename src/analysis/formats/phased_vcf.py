from analysis.formats.genotypes.vcf import write_phased_vcf, write_unphased_vcf  # noqa: F401
