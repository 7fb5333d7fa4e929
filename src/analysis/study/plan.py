"""The plan says which stages run and what each depends on. A key tells whether a stage's results still stand."""

import hashlib
import json
from collections.abc import Callable

from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.named_files import with_paths
from analysis.runtime.source import source_hash
from analysis.runtime.versions import versions
from analysis.study.context import StagePlan, simulated_file
from analysis.study.inputs import find_inputs
from analysis.study.loading import Project
from analysis.study.model import Study, Trait

ALL_STAGES = "claims"  # a notebook that needs this depends on every stage before it
_PUBLISHING = {"analysis.privacy.notebooks", "analysis.report.page"}  # they make each stage's shared copy and page


def _has_genotypes(study: Study) -> bool:
    return any(cohort.genotypes for cohort in study.cohorts.values())


def _has_scores(study: Study, trait: Trait) -> bool:
    return bool(trait.scores or trait.weights or (trait.gwas and _has_genotypes(study)))


def _any_trait(holds: Callable[[Trait], object]) -> Callable[[Study], bool]:
    return lambda study: any(map(holds, study.traits.values()))


def _any_scores(study: Study) -> bool:
    return any(_has_scores(study, trait) for trait in study.traits.values())


REQUIREMENTS: dict[str, tuple[Callable[[Study], bool], str]] = {
    "cohorts": (lambda study: bool(study.cohorts), "a cohort of people"),
    "simulated": (lambda study: study.simulate is not None, "a simulated study"),
    "genotypes": (_has_genotypes, "a cohort with `genotypes`"),
    "ld": (
        lambda study: _has_genotypes(study) or bool(study.ld_references),
        "a cohort with `genotypes`, or `ld_references`",
    ),
    "outcome": (_any_trait(lambda trait: trait.has_outcome), "a trait with an outcome"),
    "binary_outcome": (
        _any_trait(lambda trait: trait.has_outcome and trait.kind == "binary"),
        "a binary trait with an outcome",
    ),
    "gwas": (_any_trait(lambda trait: trait.gwas), "a trait with `gwas`"),
    "cohort_gwas": (
        _any_trait(lambda trait: any(gwas.cohort for gwas in trait.gwas)),
        "a trait whose `gwas` names a cohort",
    ),
    "scores": (_any_scores, "`scores`, `weights`, or `gwas` with genotypes"),
    "several_scores": (_any_scores, "at least two scores for a trait"),
    "carriers": (_any_trait(lambda trait: trait.carriers), "a trait with `carriers`"),
    "papers": (lambda study: study.compare_with_papers, "`compare_with_papers: true`"),
}


def plan_stages(project: Project) -> dict[str, StagePlan]:
    plans: dict[str, StagePlan] = {}
    for name, stage in project.stages.items():
        declared = stage.declared
        for unknown in set(declared.requires) - set(REQUIREMENTS):
            raise InputError(f"{stage.path}: unknown requirement {unknown!r}. {suggestion(unknown, REQUIREMENTS)}")
        unmet = [text for holds, text in map(REQUIREMENTS.__getitem__, declared.requires) if not holds(project.study)]
        running = {other: plan for other, plan in plans.items() if not plan.lacks}
        direct = [other for other, plan in running.items() if {*plan.makes, ALL_STAGES} & {*declared.needs}]
        upstream = {*direct, *(further for other in direct for further in plans[other].upstream)}
        plans[name] = StagePlan(
            title=stage.title,
            needs=declared.needs,
            makes=declared.makes,
            ignores=list(declared.ignores),
            upstream=[other for other in running if other in upstream],
            lacks=", and ".join(unmet),
            parameters=project.parameters[name],
        )
    return plans


def stage_keys(project: Project, plans: dict[str, StagePlan], input_hashes: dict[str, str]) -> dict[str, str]:
    """Hash all that a stage's results could depend on: study, inputs, parameters, notebook, code and upstream.

    A file counts by its name and content, and not by its folder. No stage sees the title.
    """
    described = {}
    for ignored, plan in {tuple(plan.ignores): plan for plan in plans.values()}.items():
        study = plan.visible(project.study)
        dumped = study.model_dump(exclude={"parameters", "title", "compare_with_papers"})
        hashes = [
            input_hashes[label] for each in find_inputs(study, project.folder.simulation) for label in each.labelled
        ]
        described[ignored] = [with_paths(dumped, lambda path: simulated_file(path) or path.name), hashes, versions()]
    keys: dict[str, str] = {}
    for name, plan in plans.items():
        if not plan.lacks:
            stage = project.stages[name]
            code = "\n".join(stage.sources("code"))
            listed = [(other, each.title, each.lacks) for other, each in plans.items()] if "run.plan" in code else []
            cells = [
                (cell["cell_type"], cell["source"], cell["metadata"].get("tags")) for cell in stage.notebook["cells"]
            ]
            upstream = [keys[other] for other in plan.upstream]
            own = [
                stage.path.name,
                cells,
                plan.model_dump(),
                source_hash({*stage.modules, *_PUBLISHING}),
                listed,
                upstream,
            ]
            keys[name] = hashlib.sha256(
                json.dumps([described[tuple(plan.ignores)], own], default=str).encode()
            ).hexdigest()
    return keys
