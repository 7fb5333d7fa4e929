from analysis.formats.sumstats import SumstatsHeader, read_sumstats_header  # noqa: F401
