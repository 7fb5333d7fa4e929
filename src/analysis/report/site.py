"""The linked pages of the report."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from analysis.report.names import heading, score_name

_ASSETS = Path(__file__).with_name("assets")
_COPIED = ("report.css", "report.js", "tables.js")
_FINDINGS = "summary"


@dataclass(frozen=True)
class Chapter:
    notebook: str  # such as 09_benchmark
    question: str
    page: dict[str, Any] | None  # None if the stage did not run
    reason: str

    @property
    def number(self) -> str:
        return self.notebook.partition("_")[0]

    @property
    def stage(self) -> str:
        return self.notebook.partition("_")[2]

    @property
    def label(self) -> str:
        return heading(self.stage)

    @property
    def file(self) -> str:
        return f"{self.notebook}.html"


def build_site(
    title: str, chapters: list[Chapter], *, simulated: bool, exports: Collection[str] = ()
) -> dict[str, bytes]:
    """Return each file of the report by its place in the run folder, where the stages have put their `exports`.

    The front page opens on the findings.
    """
    template = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True).get_template
    shared_explorers, private_explorers = (_under(f"{part}/explorer", exports) for part in ("report", "private"))
    shared = {"title": title, "chapters": chapters, "simulated": simulated}
    shared["explorer"] = next(iter(shared_explorers), "explorer.html" if private_explorers else None)
    findings = next((chapter for chapter in chapters if chapter.stage == _FINDINGS and chapter.page), None)
    pages = {"index.html": template("page.html").render(shared, chapter=findings, front=True)}
    for position, chapter in enumerate(chapters):
        before = next((each for each in reversed(chapters[:position]) if each.page), None)
        after = next((each for each in chapters[position + 1 :] if each.page), None)
        pages[chapter.file] = template("page.html").render(shared, chapter=chapter, before=before, after=after)
    pages["tables.html"] = template("tables.html").render(shared, tables=_tables(chapters), weights=_weights(exports))
    if shared["explorer"] == "explorer.html":
        pages["explorer.html"] = template("private_explorer.html").render(shared, file=private_explorers[0])
    files = {f"report/{name}": text.encode() for name, text in pages.items()}
    return files | {f"report/{name}": (_ASSETS / name).read_bytes() for name in _COPIED}


def _under(folder: str, exports: Collection[str]) -> list[str]:
    return sorted(file.partition("/")[2] for file in exports if file.startswith(f"{folder}/"))


def _tables(chapters: list[Chapter]) -> list[dict[str, Any]]:
    """List each table under the first stage that wrote it, with the rows that later stages added."""
    tables: dict[str, dict[str, Any]] = {}
    for chapter in chapters:
        for file, part in {each["file"]: each for each in (chapter.page or {}).get("tables", [])}.items():
            name = Path(file).stem
            first = {"name": name, "label": heading(name), "file": file, "caption": part["caption"], "chapter": chapter}
            table = tables.setdefault(file, first | {"scripts": [], "rows": 0})
            table["scripts"].append(part["script"])
            table["rows"] += part["rows"]
    return list(tables.values())


def _weights(exports: Collection[str]) -> dict[str, list[tuple[str, str]]]:
    """Return the score's name and the place of each weight file, by its folder."""
    folders = defaultdict(list)
    for file in _under("weights", exports):
        folder, _, name = file.rpartition("/")
        folders[folder].append((score_name(name.removesuffix(".txt.gz")), f"weights/{file}"))
    return folders
