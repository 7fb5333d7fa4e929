"""Putting a table of variants on a cohort's genome build, through the study's chain files."""

import pandas as pd

from analysis.formats.regions import read_variant_list
from analysis.genetics import locate
from analysis.genetics.locate import may_be_chance, share_rsids  # noqa: F401
from analysis.runtime.errors import InputError
from analysis.study.model import Study


def on_build(study: Study, table: pd.DataFrame, source: str | None, target: str | None, name: str) -> pd.DataFrame:
    return locate.on_build(table, source, target, study.variants.chains, name)


def build_problems(study: Study, table: pd.DataFrame, source: str | None, target: str | None, name: str) -> list[str]:
    return locate.build_problems(table, source, target, study.variants.chains, name)


def has_chains(study: Study, source: str, target: str) -> bool:
    return locate.has_chains(study.variants.chains, source, target)


def on_one_build(
    study: Study, sites: pd.DataFrame, variants: pd.DataFrame, builds: tuple[str | None, str | None]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two lists of genotyped variants, ready to be matched: through a chain in either direction, or else by rsID."""
    first, second = builds
    if not (first and second) or first == second:
        return sites, variants
    sites = sites.assign(rsid=locate._true_rsids(sites["rsid"]))
    if has_chains(study, first, second):
        return on_build(study, sites, first, second, ""), variants
    if has_chains(study, second, first):
        return sites, on_build(study, variants, second, first, "")
    return sites.assign(pos=0), variants


def known_rsids(study: Study) -> pd.DataFrame | None:
    """chrom, pos and rsid from `variants.rsids`."""
    if (path := study.variants.rsids) is None:
        return None
    table = read_variant_list(path).reindex(columns=["chrom", "pos", "rsid"]).dropna()
    if table.empty:
        raise InputError(f"{path}: `variants.rsids` needs columns for the chromosome, the position and the rsID.")
    return table
