"""Starts JupyterLab, and writes the copies of notebooks that a user may edit in it."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat

from analysis.runtime.files import write_text


def run_jupyterlab(notebook: Path, options: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run JupyterLab in this notebook's folder until it ends, and return its exit status."""
    if sys.platform != "win32" and os.geteuid() == 0 and "--allow-root" not in options:
        options = ["--allow-root", *options]
    command = [sys.executable, "-m", "jupyterlab", notebook.name, *options]
    own = {"JUPYTER_PREFER_ENV_PATH": "1", **environment}  # this interpreter's kernel comes first
    # JupyterLab asks before it stops. A handler, unlike SIG_IGN, is not inherited.
    usual = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(command, cwd=notebook.parent, env=os.environ | own, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, usual)


def folded(cell: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Turn a solution into folded text, so that Run All does not give the answer away."""
    if "solution" not in cell.metadata.get("tags", []):
        return cell
    code = f"Copy this into a cell to run it.\n\n```python\n{cell.source}\n```"
    body = code if cell.cell_type == "code" else cell.source
    text = f"<details><summary>Solution</summary>\n\n{body}\n\n</details>"
    return nbformat.v4.new_markdown_cell(text, id=cell.id, metadata={"tags": cell.metadata.tags})


def write_unless_edited(path: Path, notebook: nbformat.NotebookNode) -> None:
    """Write a fresh copy, unless the user has edited the one there. Running it and saving its outputs is no edit."""
    stamp, fresh = path.with_name(f".{path.stem}.sha256"), _sources_digest(notebook)
    if path.exists():
        try:
            found = _sources_digest(json.loads(path.read_bytes()))
        except ValueError, KeyError:
            found = "not a notebook"
        if found == fresh:
            return
        written = stamp.read_text() if stamp.exists() else ""
        if written not in (found, hashlib.sha256(path.read_bytes()).hexdigest()):  # format 1 hashed the whole file
            behind = "" if written == fresh else " It has not taken in the study's new settings or code."
            print(f"Kept your edits to {path.name}.{behind} Delete it to get a fresh copy.")
            return
    write_text(path, json.dumps(notebook, indent=1))
    write_text(stamp, fresh)


def _sources_digest(notebook: dict[str, Any]) -> str:
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    return hashlib.sha256(json.dumps([source for source in sources if source.strip()]).encode()).hexdigest()
