"""The meta-analysis of several GWAS of a trait: aligning them, checking them and combining them."""
