"""What a run would do and what can be set, without starting a kernel or writing a file."""

import json
from collections.abc import Sequence

from analysis.runtime.errors import InputError, suggestion
from analysis.study.registry import summarise_inputs
from analysis.study.runner import Runner
from analysis.study.stages import Stage


def preview(runner: Runner, only: Sequence[str]) -> None:
    study, wanted = runner.project.study, runner.wanted(only)
    runner.folder.check_usable()
    runner.current = set()
    if runner.folder.context.exists():  # without an earlier run, there is no need to hash large inputs
        runner.find_keys()
    print(f"Study {study.name}, written to {runner.folder.root}")
    for name, plan in runner.plans.items():
        if plan.lacks:
            outlook = f"will not run: needs {plan.lacks}"
        else:
            outlook = "is up to date" if name in runner.current else "will run" if name in wanted else "not asked for"
        print(f"  {runner.project.stages[name].path.stem:<24} {outlook}")
    runner.check_headers()
    if study.simulate is None:
        print(*summarise_inputs(study), sep="\n")
    print("No problem was found in the study file or the inputs' headers.")


def parameter_listing(stages: dict[str, Stage], names: Sequence[str]) -> str:
    """The defaults as YAML, ready to paste into a study file."""
    lines = ["parameters:"]
    for name in names or stages:
        if name not in stages:
            raise InputError(f"No stage is named {name!r}. {suggestion(name, stages)}")
        defaults = stages[name].parameters
        lines += [f"  {name}:"] * bool(defaults)
        lines += [f"    {key}: {json.dumps(each.default)}  # {each.comment}" for key, each in defaults.items()]
    return "\n".join(lines)
