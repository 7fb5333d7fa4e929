"""A project of three small notebooks, for testing the runner apart from any analysis."""

import json
import zipfile

import nbformat
import pandas as pd

from analysis.study.cli import main

OPEN = "import pandas as pd\nfrom analysis.study.run import open_stage\nrun = open_stage({!r})"
STUDY = """\
name: tiny
cohorts:
  biobank: {people: people.csv}
traits:
  ill: {kind: binary, column: ill}
"""


def write_notebook(folder, file, *cells, parameters="", **declared):
    stage = file.partition("_")[2]
    notebook = nbformat.v4.new_notebook(metadata={"prsbook": declared})
    notebook.cells = [
        nbformat.v4.new_markdown_cell(f"# What is {stage}?"),
        nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        *map(nbformat.v4.new_code_cell, [OPEN.format(stage), *cells]),
    ]
    (folder / "notebooks").mkdir(exist_ok=True)
    nbformat.write(notebook, folder / "notebooks" / f"{file}.ipynb")


def make_project(folder):
    (folder / "people.csv").write_text("IID,ill\n" + "".join(f"MARKER{i:04},{i % 2}\n" for i in range(100)))
    (folder / "study.yml").write_text(STUDY)
    write_notebook(
        folder,
        "00_overview",
        "people = pd.read_csv(run.study.cohorts['biobank'].people)",
        "run.save('total', pd.DataFrame({'value': [factor * people.ill.sum()], 'n': 100}))",
        parameters="factor: float = 1.0  # scales the total",
        makes=["total"],
    )
    write_notebook(
        folder,
        "01_table",
        "shown = run.show.table(run.load('total'), name, 'The total.', numbers=['value'])",
        parameters="name: str = 'total'",
        needs=["total"],
    )
    write_notebook(folder, "02_genes", "run.genotypes('biobank')", requires=["genotypes"])
    return folder / "study.yml"


def command_line(study, capsys):
    """Return a function that runs a command on the study, and gives its exit status and all that it printed."""

    def run(*arguments, command="run"):
        status = main([command, str(study), "--output", str(study.parent / "run"), "--jobs", "1", *arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def total(folder, name="total", run="run"):
    return pd.read_csv(folder / run / "tables" / f"{name}.csv")["value"].item()


def statuses(run):
    return {name: stage["status"] for name, stage in json.loads((run / "manifest.json").read_text())["stages"].items()}


def shareable_files(run):
    return [file for file in run.rglob("*") if file.is_file() and file.relative_to(run).parts[0] != "private"]


def shareable_text(run):
    readable = [file for file in shareable_files(run) if file.suffix not in (".png", ".pdf", ".gz")]
    return "\n".join(f"{file.relative_to(run)}\n{_text(file)}" for file in readable)


def _text(file):
    if file.suffix != ".xlsx":
        return file.read_text()
    with zipfile.ZipFile(file) as workbook:
        return "\n".join(workbook.read(name).decode() for name in workbook.namelist())
