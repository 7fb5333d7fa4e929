from analysis.study.people import cohort_people, people_table, require_overlap  # noqa: F401
