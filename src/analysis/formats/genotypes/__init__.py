"""Genotype files of every format are read through one interface."""
