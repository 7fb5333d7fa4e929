"""P+T, maxCT and SCT, which all clump variants and threshold their p values."""
