"""A genome-wide association study of a cohort, by the method of REGENIE or by plain regression."""
