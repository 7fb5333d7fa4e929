"""The linked pages of the report."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

_ASSETS = Path(__file__).with_name("assets")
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
        return {"gwas": "GWAS", "meta_analysis": "Meta-analysis"}.get(self.stage) or self.stage.replace(
            "_", " "
        ).capitalize()

    @property
    def file(self) -> str:
        return f"{self.notebook}.html"


def build_site(
    title: str, chapters: list[Chapter], *, simulated: bool, exports: Collection[str] = ()
) -> dict[str, bytes]:
    """Each file of the report by its place in the run folder. The front page opens on the findings."""
    template = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True).get_template("page.html")
    shared = {"title": title, "chapters": chapters, "simulated": simulated}
    findings = next((chapter for chapter in chapters if chapter.stage == _FINDINGS and chapter.page), None)
    pages = {"index.html": template.render(shared, chapter=findings, front=True)}
    for position, chapter in enumerate(chapters):
        before = next((each for each in reversed(chapters[:position]) if each.page), None)
        after = next((each for each in chapters[position + 1 :] if each.page), None)
        pages[chapter.file] = template.render(shared, chapter=chapter, before=before, after=after)
    files = {f"report/{name}": text.encode() for name, text in pages.items()}
    return files | {f"report/{name}": (_ASSETS / name).read_bytes() for name in ("report.css", "report.js")}
