"""This package holds the study file, the runner and the command line."""
