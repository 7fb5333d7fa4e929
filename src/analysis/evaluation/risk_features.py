from analysis.evaluation.risk.models import *  # noqa: F403
