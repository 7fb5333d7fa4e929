"""From a GWAS to a table of weights: what `prs.fit` does around any method."""

import inspect
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.formats.regions import annotation_names
from analysis.genetics.heritability.estimates import heritability
from analysis.genetics.ld.panels import on_shared_variants, panel_variants
from analysis.genetics.ld.store import LdStore
from analysis.genetics.locate import ABSENT, join_variants
from analysis.methods.base import Fit, NotFitted, Problem
from analysis.methods.each_ancestry import fit_each_ancestry
from analysis.methods.ld_check import LdCheck, check_against_ld
from analysis.methods.registry import Method, MethodFunction, checked_options, find_method, option_defaults
from analysis.methods.tuning import Tuning, tuning_people
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.tasks import Jobs, Tasks, as_tasks

POOLED = "all"
_SITES = {"chrom": "chrom", "pos": "pos", "rsid": "rsid", "alt": "effect_allele", "ref": "other_allele"}


@dataclass(frozen=True, repr=False)
class FittedScore:
    """`weights` is a table like `read_weights`'s, of the variants whose weight per effect allele is not zero.

    `accuracy` is measured on the tuning people, so it flatters a method that was tuned on them.
    """

    title: str
    weights: pd.DataFrame
    variants: np.ndarray  # the number of each row of `weights` among the LD's variants
    parameters: dict[str, Any]  # tuned or learnt
    candidates: pd.DataFrame | None  # a row for each model or chain that was tried
    trace: pd.DataFrame | None  # of a sampler's chains
    draws: np.ndarray | None  # rows of `weights` x posterior draws
    note: str
    metric: str | None = None
    accuracy: float = np.nan
    seconds: float = 0.0
    by_ancestry: Mapping[str, FittedScore] = field(default_factory=dict)  # if each ancestry has its own weights
    checks: Mapping[str, LdCheck] = field(default_factory=dict)  # of each GWAS that was used, against its LD

    @cached_property
    def dropped(self) -> pd.DataFrame:
        """This lists each variant of each GWAS (`ancestry`) that the method did not see, with the `reason`."""
        parts = [
            rows.reindex(columns=["chrom", "pos", "rsid", "reason"]).astype({"reason": "str"}).assign(ancestry=key)
            for key, check in self.checks.items()
            for rows in (check.unmatched, _failed(check))
        ]
        return pd.concat(parts, ignore_index=True)

    def __repr__(self) -> str:
        lines = [f"{self.title}: weights for {len(self.weights):,} variants"]
        lines += [", ".join(f"{name} {value}" for name, value in rounded_parameters(self.parameters).items())]
        lines += [f"{self.metric} on the tuning people: {self.accuracy:.3f}"] if self.metric else []
        lines += [f"by_ancestry has weights for {', '.join(self.by_ancestry)}"] if self.by_ancestry else []
        for key, check in self.checks.items():
            summary, label = check.summary(), "the GWAS" if key == POOLED else key
            reasons = self.dropped.loc[self.dropped["ancestry"] == key, "reason"].value_counts()
            dropped = "".join(f"; {reason} {count:,}" for reason, count in reasons.items())
            lines += [
                f"{label}: used {summary['kept']:,} of {summary['variants']:,} variants{dropped}",
                str(summary["note"]),
            ]
        return "\n  ".join(filter(None, [*lines, self.note]))


def fit(
    method: str | MethodFunction,
    gwas: pd.DataFrame | Mapping[str, pd.DataFrame] | Mapping[str, LdCheck],
    *,
    ld: LdStore | Mapping[str, LdStore] | None = None,
    tuning: Genotypes | Tuning | None = None,
    outcome: pd.Series | None = None,
    covariates: pd.DataFrame | None = None,
    ancestry: pd.Series | None = None,
    by_ancestry: bool = False,
    annotations: pd.DataFrame | None = None,
    h2: float | None = None,
    seed: int = 1,
    jobs: Jobs = None,
    **options: Any,
) -> FittedScore:
    """Fit a PRS method to a GWAS, and return its `weights`, with what it chose or learnt and what was `dropped`.

    `gwas` is a table from `read_sumstats`. It is harmonised to `ld`, which comes from `prs.ld` and should be of its
    ancestry, and variants whose sample size, frequency or standard error contradict the LD are dropped. A method for
    several ancestries takes both as dictionaries by ancestry. `h2` starts the priors, and is estimated if not given.

    `ldpred2_auto`, `prscs`, `prscsx`, `sbayesrc` and `joint` need no people. `pt`, `maxct`, `sct`, `lassosum2`,
    `ldpred2`, `nps` and `polypred` need the genotypes of `tuning` people who are in neither the GWAS nor the test, and
    their `outcome`, a Series indexed by ID. Give principal components as `covariates`, indexed likewise, or a score
    that only tells ancestries apart may win. `sbayesrc`, `joint` and `polypred` use `annotations`: numbers beside an
    rsid, or a chrom and pos.

    Some fits also have weights for each ancestry, in `by_ancestry`. `joint` learns them, and P+T and PRS-CSx tune them
    if given each tuning person's `ancestry`. With `by_ancestry=True`, a method for one GWAS is fitted to each of a
    dictionary of them. `weights` are then those of the largest, or of a pooled GWAS under the key `all`, whose fit is
    also averaged into each ancestry's.

    `method` may also be your own function. It takes a `Problem`, and returns a weight per ALT allele for each row of
    `problem.gwas.table`. Other keywords go to the method or to `check_against_ld`, whose signatures hold the defaults.
    A method with no weights to offer raises `NotFitted`. The result depends on `seed`, and never on `jobs`.

    >>> import prsbook as prs
    >>> biobank = prs.simulate()
    >>> gwas, genotypes = prs.read_sumstats(biobank.gwas("height")), prs.open_genotypes(biobank.genotypes())
    >>> fitted = prs.fit("prscs", gwas, ld=prs.ld(genotypes), iterations=200)
    >>> list(fitted.weights)
    ['chrom', 'pos', 'rsid', 'effect_allele', 'other_allele', 'weight']
    """
    chosen, tasks, started = find_method(method), as_tasks(jobs), time.perf_counter()
    limits, options = _split_options(chosen, options)
    if isinstance(tuning, Genotypes) != (outcome is not None) or (
        outcome is None and not covariates is ancestry is None
    ):
        raise InputError(
            "Give `tuning` (genotypes) and their `outcome` together; `covariates` and `ancestry` need both."
        )
    sites = panel_variants(tuning) if isinstance(tuning, Genotypes) else None
    checks = _checks(gwas if isinstance(gwas, Mapping) else {POOLED: gwas}, ld, sites, limits, tasks)
    if isinstance(tuning, Genotypes):
        tuning = tuning_people(tuning, outcome, covariates, tasks=tasks, ancestry=ancestry)
    problem = _problem(chosen, checks, by_ancestry, h2, int(seed), tuning, tasks)
    if annotations is not None and annotations.index.name != "variant":
        annotations = annotations_by_variant(annotations, _sites(checks).reset_index())
    problem, separately = replace(problem, annotations=annotations), by_ancestry and len(problem.by_ancestry) > 1
    result = fit_each_ancestry(chosen, problem, options) if separately else chosen.run(problem, **options)
    used = {
        key: check for key, check in checks.items() if separately or not chosen.one_gwas or check.gwas is problem.gwas
    }
    fitted = _as_table(chosen.title, result, _sites(checks), problem)
    return replace(fitted, checks=used, seconds=time.perf_counter() - started)


def annotations_by_variant(annotations: pd.DataFrame, variants: pd.DataFrame) -> pd.DataFrame:
    """Return the annotations' numbers, indexed by the `variant` that has the same rsID, or else the same position."""
    rows = join_variants(variants, annotations)
    if (rows == ABSENT).all():
        raise InputError("No annotation matches a variant by rsID or position. Check their genome build.")
    index = pd.Index(variants["variant"][rows != ABSENT], name="variant")
    return annotations[annotation_names(annotations)].astype(np.float32).take(rows[rows != ABSENT]).set_axis(index)


def rounded_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a fit's parameters as plain values, with three significant digits."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in parameters.items()}
    return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in plain.items()}


def _split_options(method: Method, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the limits of the check against LD from the method's own options, and refuse a name that is neither."""
    own, limits = option_defaults(method.fit), check_against_ld.__kwdefaults__ or {}
    takes_any = inspect.getfullargspec(method.fit).varkw is not None
    for name in () if takes_any else options.keys() - {*own, *limits}:
        raise TypeError(
            f"{method.title} has no option {name!r}. {suggestion(name, [*own, *limits, *(fit.__kwdefaults__ or {})])}"
        )
    given_limits = {name: value for name, value in options.items() if name in limits and name not in own}
    rest = {name: value for name, value in options.items() if name not in given_limits}
    return checked_options(check_against_ld, given_limits), rest


def _checks(
    gwas: Mapping[str, Any],
    ld: LdStore | Mapping[str, LdStore] | None,
    variants: pd.DataFrame | None,
    limits: dict[str, Any],
    tasks: Tasks,
) -> dict[str, LdCheck]:
    """Check each GWAS against its LD, once all the LD is on the tuning people's `variants`, or on one list."""
    if ld is None and variants is None and not limits and all(isinstance(each, LdCheck) for each in gwas.values()):
        return dict(gwas)
    if not all(isinstance(each, pd.DataFrame) for each in gwas.values()):
        raise InputError("`gwas` must be a table from prs.read_sumstats, or a dictionary of them by ancestry.")
    stores = {POOLED: ld} if isinstance(ld, LdStore) else ld if isinstance(ld, Mapping) else {}
    if lacking := [key for key in gwas if not isinstance(stores.get(key), LdStore)]:
        wanted = "ld=prs.ld(...)" if list(gwas) == [POOLED] else f"ld={{{lacking[0]!r}: prs.ld(...), ...}}"
        raise InputError(f"Each GWAS needs the LD of its own ancestry: give {wanted}.")
    stores = on_shared_variants({key: stores[key] for key in gwas}, variants, tasks)
    return {key: check_against_ld(table, stores[key], key, **limits) for key, table in gwas.items()}


def _problem(
    method: Method,
    checks: dict[str, LdCheck],
    by_ancestry: bool,
    h2: float | None,
    seed: int,
    tuning: Tuning | None,
    tasks: Tasks,
) -> Problem:
    if not checks:
        raise NotFitted("there is no GWAS with LD")
    parts = tuple(check.gwas for key, check in checks.items() if key != POOLED and len(check.gwas.table))
    if POOLED in checks or len(checks) == 1 or not parts:
        gwas = checks.get(POOLED, next(iter(checks.values()))).gwas
    elif method.one_gwas and not by_ancestry:
        raise InputError(
            f"{method.title} takes one GWAS. Choose one, pool them with prs.meta_analyse, or pass by_ancestry=True."
        )
    else:
        gwas = max(parts, key=lambda part: part.median_n)
    h2 = heritability(gwas.table, ld=gwas.ld).h2 if h2 is None else h2
    return Problem(gwas, h2, seed, parts, tuning, tasks=tasks)


def _sites(checks: Mapping[str, LdCheck]) -> pd.DataFrame:
    stores = dict.fromkeys(check.gwas.ld for check in checks.values())
    sites = pd.concat([store.variants[["variant", *_SITES]] for store in stores], ignore_index=True)
    return sites.drop_duplicates("variant").set_index("variant")


def _as_table(title: str, result: Fit, sites: pd.DataFrame, problem: Problem) -> FittedScore:
    used = np.flatnonzero(result.weights)
    used = used[np.argsort(result.variants[used])]
    variants, tuning, whole = (
        result.variants[used],
        problem.tuning,
        np.array_equal(used, np.arange(len(result.weights))),
    )
    weights = sites.loc[variants].rename(columns=_SITES).reset_index(drop=True)
    fitted = FittedScore(
        title,
        weights.assign(weight=result.weights[used].astype(float)),
        variants,
        result.parameters,
        result.candidates,
        result.trace,
        result.draws if result.draws is None or whole else result.draws[used],
        result.note,
        by_ancestry={
            key: _as_table(f"{title}, {key}", own, sites, replace(problem, tuning=None))
            for key, own in result.by_ancestry.items()
        },
    )
    if tuning is None:
        return fitted
    [accuracy] = tuning.accuracy(tuning.scores(result.variants, result.weights[:, None], problem.tasks))
    return replace(fitted, metric=tuning.metric, accuracy=accuracy)


def _failed(check: LdCheck) -> pd.DataFrame:
    failed = check.table.dropna(subset="reason")
    return failed.merge(check.gwas.ld.variants[["variant", "chrom", "pos"]], on="variant", how="left")
