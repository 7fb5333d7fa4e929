"""This module says what a run would do, without starting a kernel or writing a file."""

from collections.abc import Sequence

from analysis.study.registry import DROPPED, summarise_inputs
from analysis.study.runner import Runner


def preview(runner: Runner, only: Sequence[str], *, force: bool) -> None:
    study, wanted = runner.project.study, runner.wanted(only)
    runner.folder.check_usable()
    if not force:
        runner.check_name()
    if runner.folder.context.exists() and not force:  # otherwise, there is no need to hash large inputs
        runner.find_keys()
    print(f"Study {study.name}, written to {runner.folder.root}")
    for name, plan in runner.plans.items():
        if plan.lacks:
            outlook = f"will not run: needs {plan.lacks}"
        else:
            outlook = "is up to date" if name in runner.current else "will run" if name in wanted else "not asked for"
        print(f"  {runner.project.stages[name].path.stem:<24} {outlook}")
    runner.check_inputs()
    summary = summarise_inputs(runner.project.resolved) if study.simulate is None else []
    if dropped := sum(DROPPED in line for line in summary):
        print(*summary, f"The study can run, but {dropped} score{'s' * (dropped > 1)} {DROPPED}: see above.", sep="\n")
    else:
        print(*summary, "No problem was found in the study file or its inputs.", sep="\n")
