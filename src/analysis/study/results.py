"""This module gathers the visible files of a run: its finished stages' exports, the report and the manifest."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from analysis.report.csv_files import stacked
from analysis.report.site import Chapter, build_site
from analysis.runtime.named_files import with_paths
from analysis.runtime.publishing import Content
from analysis.runtime.run_folder import FORMAT_VERSION, StageFolder
from analysis.runtime.versions import versions
from analysis.study.context import StagePlan
from analysis.study.loading import Project

FINISHED, NOT_APPLICABLE = "finished", "not applicable"


def visible_files(
    project: Project,
    plans: dict[str, StagePlan],
    finished: dict[str, StageFolder],
    failed: set[str],
    input_hashes: dict[str, str],
) -> dict[str, Content]:
    """Return each file of the run folder, by its place there."""
    sources: dict[str, list[Path]] = defaultdict(list)
    chapters, stages = [], {}
    for name, plan in plans.items():
        notebook = project.stages[name].path
        if stage := finished.get(name):
            chapters.append(Chapter(notebook.stem, plan.title, json.loads(stage.page.read_bytes()), ""))
            stages[name] = {"notebook": notebook.name, "status": FINISHED, **stage.cost}
            for file in stage.exported():
                sources[file.relative_to(stage.exports).as_posix()].append(file)
        elif plan.lacks:
            chapters.append(Chapter(notebook.stem, plan.title, None, f"Needs {plan.lacks}."))
            stages[name] = {"notebook": notebook.name, "status": NOT_APPLICABLE, "needs": plan.lacks}
        else:
            status = "failed" if name in failed else "not run yet"
            chapters.append(Chapter(notebook.stem, plan.title, None, f"This stage is {status}."))
            stages[name] = {"notebook": notebook.name, "status": status}
    files: dict[str, Content] = {
        name: paths[0] if len(paths) == 1 else stacked(paths) for name, paths in sources.items()
    }
    study = project.study
    files |= build_site(
        study.title or study.name, chapters, simulated=study.simulate is not None, exports=list(sources)
    )
    files["manifest.json"] = json.dumps(_manifest(project, stages, input_hashes), indent=2, default=str).encode()
    return files


def _manifest(project: Project, stages: dict[str, Any], input_hashes: dict[str, str]) -> dict[str, Any]:
    study = project.study.model_dump(exclude={"parameters"}, exclude_defaults=True, by_alias=True)
    return {
        "format_version": FORMAT_VERSION,
        "name": project.study.name,
        "seed": project.study.seed,
        "study": with_paths(study, lambda path: path.name),
        "parameters": project.parameters,
        "inputs": input_hashes,
        "versions": versions(),
        "stages": stages,
    }
