"""What a run would do and what can be set, without starting a kernel or writing a file."""

import json
import re
from collections.abc import Sequence

from analysis.runtime.errors import InputError, suggestion
from analysis.study.registry import DROPPED, summarise_inputs
from analysis.study.runner import Runner
from analysis.study.stages import Stage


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


def parameter_listing(stages: dict[str, Stage], names: Sequence[str]) -> str:
    """List the defaults as YAML, ready to paste into a study file."""
    lines = ["parameters:"]
    for name in names or stages:
        if name not in stages:
            raise InputError(f"No stage is named {name!r}. {suggestion(name, stages)}")
        defaults = stages[name].parameters
        lines += [f"  {name}:"] * bool(defaults)
        lines += [
            f"    {key}: {json.dumps(each.default)}  # {_in_yaml(each.comment)}" for key, each in defaults.items()
        ]
    return "\n".join(lines)


def _in_yaml(comment: str) -> str:
    """A notebook's comments spell values as Python does."""
    return re.sub(r"\b(True|False|None)\b", lambda word: "null" if word[0] == "None" else word[0].lower(), comment)
