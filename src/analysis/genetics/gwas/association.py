"""A genome-wide association study, from genotypes and tables of people to summary statistics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.formats.sumstats import Sumstats
from analysis.genetics.gwas.scan import GwasGroup, associate, whole_genome_predictions
from analysis.genetics.gwas.signals import ComputedReading, check_kind
from analysis.genetics.qc import alt_frequencies
from analysis.genetics.splits import pairs_among
from analysis.runtime.errors import InputError
from analysis.runtime.settings import Kind
from analysis.runtime.tasks import Jobs, as_tasks
from analysis.stats.ranks import rank_inverse_normal

PEOPLE_PER_TERM = 5
_AUTOSOMES = [str(number) for number in range(1, 23)]


@dataclass(frozen=True, kw_only=True)
class GwasReading(ComputedReading):
    """Who was analysed in a GWAS, and how."""

    people: int
    people_dropped: dict[str, int]
    ridge: bool  # whether there was a whole-genome step

    def __str__(self) -> str:
        dropped = [f"Dropped {count:,} people: {reason}" for reason, count in self.people_dropped.items() if count]
        return "\n".join([super().__str__(), *dropped])


def gwas(
    genotypes: Genotypes,
    outcome: pd.Series | pd.DataFrame,
    covariates: pd.DataFrame | None = None,
    *,
    kind: Kind | Mapping[str, Kind] | None = None,
    variants: pd.DataFrame | None = None,
    relatives: pd.DataFrame | None = None,
    method: Literal["regenie", "plain"] = "regenie",
    min_maf: float = 0.01,
    inverse_normal: bool = True,
    ridge_variants: int = 100_000,
    firth_below: float = 0.05,
    allow_for_relatives: bool = True,
    calibrate: bool = True,
    seed: int | np.random.Generator = 1,
    jobs: Jobs = None,
) -> Sumstats | dict[str, Sumstats]:
    """Test each autosomal variant for association with an outcome, and return a table like `read_sumstats`'s.

    `outcome` and `covariates` are indexed by the IDs of the genotypes. An outcome of 0 and 1 is a disease and any
    other is a measurement, unless `kind` says otherwise. A DataFrame of outcomes is tested in one pass, and gives a
    dict of tables. Covariates of text or of pandas categories become indicators. Nothing is adjusted for unless it is
    given, so include principal components. People who lack a covariate are left out, as the result's `reading` says.

    `beta` is per ALT allele: a log odds ratio, or with `inverse_normal` a number of standard deviations. `n` is the
    size of a plain study of unrelated people, half of them cases, that would give the same standard errors.

    The `method` "regenie" first takes away a prediction from at most `ridge_variants` of the other chromosomes, and
    redoes a disease's test with Firth's correction where p < `firth_below`. With `allow_for_relatives` it scales the
    variances by the resemblance that is left between `relatives`, a table of id1, id2 and kinship. With `calibrate` it
    scales a disease's by the variance of its residuals, without which p values are too small in small groups. "plain"
    is linear or logistic regression alone, as in PLINK 2. `variants` limits the study to rows of `genotypes.variants`.

    >>> import prsbook as prs
    >>> biobank = prs.simulate()
    >>> people = pd.read_csv(biobank.people(), index_col="id")
    >>> result = prs.gwas(prs.open_genotypes(biobank.genotypes()), people["height"], people[["age", "sex", "ancestry"]])
    >>> list(result.columns)
    ['chrom', 'pos', 'rsid', 'effect_allele', 'other_allele', 'beta', 'se', 'neg_log10_p', 'eaf', 'n']
    """
    tasks, regenie = as_tasks(jobs), method == "regenie"
    given = _by_id(
        outcome.to_frame(outcome.name or "outcome") if isinstance(outcome, pd.Series) else outcome, "outcome"
    )
    binary = [name for name in given if _kind_of(given[name], kind) == "binary"]
    rows = pd.Series(pd.Index(genotypes.people["id"]).get_indexer(given.index), given.index)
    if (rows < 0).all():
        raise InputError(
            f"No ID of the outcome (such as {given.index[0]!r}) is in the genotypes (such as "
            f"{genotypes.people['id'].iloc[0]!r}). Index the outcome and the covariates by ID."
        )
    adjusted = pd.DataFrame(index=given.index) if covariates is None else _by_id(pd.DataFrame(covariates), "covariates")
    complete = given.index.isin(adjusted.index[adjusted.notna().all(axis=1)])
    traits = given[(rows >= 0) & complete].dropna(how="all").astype(float)
    design = _design(adjusted.loc[traits.index])
    _check_testable(traits, design)
    if inverse_normal:
        traits = traits.apply(lambda y: y if y.name in binary else rank_inverse_normal(y))

    sites = _numbered(genotypes, variants)
    autosomal, places = sites[sites["chrom"].isin(_AUTOSOMES)], rows[traits.index].to_numpy()
    frequency = alt_frequencies(genotypes, autosomal["variant"].to_numpy(), places, tasks)
    common = autosomal[np.minimum(frequency, 1 - frequency) >= min_maf]
    pairs = None
    if relatives is not None and regenie and allow_for_relatives:
        pairs = relatives.astype({"id1": "str", "id2": "str"}).rename(columns={"id1": "first", "id2": "second"})
        pairs = pairs_among(traits.index, pairs)

    outcomes, predictions = traits.reset_index(drop=True), {}
    group = GwasGroup(genotypes, common, places, design, outcomes, binary, pairs, calibrate and regenie)
    if regenie:
        rng = np.random.default_rng(seed)
        predictions = whole_genome_predictions(group, max_variants=ridge_variants, rng=rng, tasks=tasks)
    tables, results = associate(group, predictions, firth_below=firth_below if regenie else None, tasks=tasks), {}
    for name, table in tables.items():
        known, people = given[name].notna(), int(traits[name].count())
        reading = GwasReading.of(
            f"GWAS of {name} in {people:,} people, by {method} {'logistic' if name in binary else 'linear'} regression",
            {
                "not on an autosome": len(sites) - len(autosomal),
                "rarer than min_maf": len(autosomal) - len(common),
                "no variation beyond the covariates": len(common) - len(table),
            },
            n_kind="effective" if name in binary else "total",
            people=people,
            people_dropped={
                "no outcome": int((~known).sum()),
                "no genotypes": int((known & (rows < 0)).sum()),
                "a covariate is missing": int((known & (rows >= 0) & ~complete).sum()),
            },
            ridge=bool(predictions),
        )
        results[name] = Sumstats.of(table, reading)
    return next(iter(results.values())) if isinstance(outcome, pd.Series) else results


def _by_id(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Put people in the order of their IDs, so that the order of a table's rows cannot change the folds."""
    if table.index.empty:
        raise InputError(f"There is nobody in the {what}.")
    if not table.index.is_unique:
        raise InputError(f"The ID {table.index[table.index.duplicated()][0]!r} is in the {what} twice; keep one row.")
    return table.set_axis(table.index.astype("str")).sort_index()


def _numbered(genotypes: Genotypes, variants: pd.DataFrame | None) -> pd.DataFrame:
    if variants is not None and "variant" in variants:
        return variants
    sites = genotypes.variants if variants is None else variants
    if not genotypes.variants["pos"].reindex(sites.index).equals(sites["pos"]):
        raise InputError("`variants` must be rows of `genotypes.variants`, with the index that they have there.")
    return sites.assign(variant=sites.index)


def _design(covariates: pd.DataFrame) -> np.ndarray:
    return (pd.get_dummies(covariates, drop_first=True) if len(covariates.columns) else covariates).to_numpy(float)


def _kind_of(y: pd.Series, kind: Kind | Mapping[str, Kind] | None) -> Kind:
    stated, values = kind.get(str(y.name)) if isinstance(kind, Mapping) else kind, y.dropna().unique()
    check_kind(stated)
    if not pd.api.types.is_numeric_dtype(y.dropna().infer_objects()) or np.isinf(values.astype(float)).any():
        raise InputError(f"The outcome {y.name!r} must hold finite numbers, with 1 for cases and 0 for controls.")
    coded = bool(np.isin(values.astype(float), [0, 1]).all())
    if not coded and (stated == "binary" or (stated is None and len(values) <= 3)):
        shown = ", ".join(f"{value:g}" for value in np.sort(values.astype(float))[:4])
        raise InputError(
            f"The outcome {y.name!r} holds {shown}. Code a disease as 1 for cases, 0 for controls and NaN for unknown, "
            'or give kind="quantitative".'
        )
    return stated or ("binary" if coded else "quantitative")


def _check_testable(traits: pd.DataFrame, design: np.ndarray) -> None:
    if not np.isfinite(design).all():
        raise InputError("A covariate is infinite; correct it, or make it NaN.")
    for name, y in traits.items():
        if y.count() < PEOPLE_PER_TERM * (design.shape[1] + 2):
            raise InputError(
                f"Only {y.count():,} genotyped people have {name!r} and every covariate, which is too few for "
                f"{design.shape[1]} covariate terms."
            )
        if y.nunique() < 2:
            raise InputError(f"The outcome {name!r} does not vary among the people who can be analysed.")
