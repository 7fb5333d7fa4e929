"""Each person's outcome and risk factors, from columns, diagnosis codes and measurements."""

from analysis.evaluation.phenotypes.outcome import Outcome, apply_threshold, baseline_age  # noqa: F401
