"""Linkage disequilibrium (LD): computing it in blocks, storing it, and putting a GWAS on its variants."""
