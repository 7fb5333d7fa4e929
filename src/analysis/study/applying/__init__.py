"""`prsbook apply` applies a finished run's models to new people, without refitting."""
