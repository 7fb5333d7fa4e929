from analysis.study.steps.architecture import open_ld as open_ld
