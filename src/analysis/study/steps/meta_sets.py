import pandas as pd

from analysis.genetics.gwas.signals import GENOME_WIDE  # noqa: F401
from analysis.genetics.meta.sets import listed_once  # noqa: F401


def coarse_n(n: pd.Series) -> pd.Series:
    return (n / 100).round().clip(lower=1) * 100
