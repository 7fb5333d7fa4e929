import re
from pathlib import Path

import pytest
import yaml

from analysis.runtime.errors import InputError
from analysis.study.loading import load_project

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), (file, anchor)


def example_studies():
    pages = (ROOT / "README.md").read_text() + (ROOT / "docs" / "own-data.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)
    return [*examples, *(file.read_text() for file in sorted((ROOT / "params").glob("*_template.yml")))]


@pytest.mark.parametrize("text", example_studies(), ids=lambda text: ",".join(yaml.safe_load(text)))
def test_an_example_study_lacks_nothing_but_its_files(text, tmp_path):
    (tmp_path / "study.yml").write_text(text)
    with pytest.raises(InputError) as raised:
        load_project(tmp_path / "study.yml")
    assert [problem for problem in raised.value.problems if "does not exist" not in problem] == []
