from analysis.genetics.scoring.cohorts import CohortScore as Scored  # noqa: F401
from analysis.genetics.scoring.cohorts import ScoredCohort as Population  # noqa: F401
from analysis.study.steps.scoring import scored_cohorts  # noqa: F401
