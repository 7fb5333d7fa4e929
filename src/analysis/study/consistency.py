"""These are the rules of the study file that span several keys."""

from collections import Counter
from collections.abc import Iterable, Iterator

from analysis.runtime.errors import suggestion
from analysis.study.model import Study, Trait

Problem = tuple[str, str]


def inconsistencies(study: Study) -> Iterator[Problem]:
    developing = [name for name, cohort in study.cohorts.items() if cohort.role == "development"]
    if len(developing) != 1 and (study.cohorts or not any(trait.gwas for trait in study.traits.values())):
        yield (
            "cohorts",
            f"exactly one cohort has the role `development`, which is the default; found {len(developing)}. "
            "Give the others `role: discovery` or `role: external`, or use `simulate:`.",
        )
        return
    if not study.traits:
        yield "traits", "name at least one trait."
    for section, names in (("cohorts", study.cohorts), ("traits", study.traits)):
        yield from _distinct_in_any_case(section, names)
    for name, cohort in study.cohorts.items():
        if cohort.role == "discovery" and cohort.genotypes is None:
            yield f"cohorts.{name}.genotypes", "a discovery cohort needs genotypes for its GWAS."
        if cohort.sample_file and cohort.genotypes is None:
            yield f"cohorts.{name}.sample_file", "a sample file names the people of BGEN files: add `genotypes`."
        if cohort.impute and (cohort.genotypes is None or cohort.supplied_build is None):
            yield f"cohorts.{name}.impute", "imputation needs the cohort's `genotypes` and `build`."
    for name, panel in study.ld_references.items():
        if sum(source is not None for source in (panel.genotypes, panel.prscs, panel.sbayesrc, panel.ldpred2)) != 1:
            yield f"ld_references.{name}", "give exactly one of `genotypes`, `prscs`, `sbayesrc` and `ldpred2`."
    for name, trait in study.traits.items():
        yield from ((f"traits.{name}.{key}", message) for key, message in _trait_problems(study, trait))


def _distinct_in_any_case(section: str, names: Iterable[str]) -> Iterator[Problem]:
    for name, times in Counter(name.casefold() for name in names).items():
        if times > 1:
            yield section, f"two names differ only in letter case ({name!r}), so their files would collide. Rename one."
        if name == "all":
            yield f"{section}.all", "`all` stands for the total in every table. Choose another name."


def _trait_problems(study: Study, trait: Trait) -> Iterator[Problem]:
    def unknown(key: str, names: Iterable[str | None]) -> Iterator[Problem]:
        for name in names:
            if name is not None and name not in study.cohorts:
                yield key, f"no cohort is named {name!r}. {suggestion(name, study.cohorts)}"

    for number, gwas in enumerate(trait.gwas):
        key = f"gwas.{number}"
        yield from unknown(f"{key}.cohort", [gwas.cohort])
        yield from unknown(f"{key}.includes_cohorts", gwas.includes_cohorts or [])
        if (gwas.file is None) == (gwas.cohort is None):
            yield key, "give either `file` or `cohort`."
        if cohort := study.cohorts.get(gwas.cohort or ""):
            if cohort.role == "external":
                yield f"{key}.cohort", "an external cohort is kept for validation. Give it `role: discovery`."
            if cohort.genotypes is None or not trait.has_outcome:
                yield (
                    f"{key}.cohort",
                    "a GWAS needs the cohort's `genotypes` and the trait's outcome, such as `column`.",
                )
        if gwas.ld is not None and gwas.ld not in study.ld_references:
            yield f"{key}.ld", f"`ld_references` has no {gwas.ld!r}. {suggestion(gwas.ld, study.ld_references)}"
    for number, table in enumerate(trait.scores):
        yield from unknown(f"scores.{number}.cohort", [table.cohort])
        yield from unknown(f"scores.{number}.includes_cohorts", table.includes_cohorts or [])
    for number, weights in enumerate(trait.weights):
        yield from unknown(f"weights.{number}.includes_cohorts", weights.includes_cohorts or [])
    if trait.weights and not any(cohort.genotypes for cohort in study.cohorts.values()):
        yield "weights", "weights need a cohort with `genotypes`. Scores that are already computed go under `scores`."
    if trait.carriers and (trait.carriers.column is None) == (trait.carriers.variants is None):
        yield "carriers", "give either `column` or `variants`."
    if trait.prevalence and trait.kind != "binary":
        yield "prevalence", "only a binary trait has a prevalence."
