"""This package holds the run folder, parallel tasks, progress and the task cache."""
