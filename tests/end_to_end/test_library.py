import inspect
import re
from pathlib import Path

import pytest

import prsbook as prs

PAGE = (Path(__file__).parents[2] / "docs" / "library.md").read_text()


def test_the_recipes_run_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for recipe in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(recipe, names)
    assert names["percentiles"].mean() == pytest.approx(50, abs=2)
    assert len(prs.read_weights("chd.txt.gz")) == len(names["fit"].weights)
    assert names["accuracy"].headline.loc["ours", "ci_low"] > 0.55


@pytest.mark.parametrize("name", prs.__all__)
def test_each_public_name_is_listed_and_each_function_has_an_example(name):
    assert f"`{name}`" in PAGE
    assert not inspect.isfunction(found := getattr(prs, name)) or ">>> " in found.__doc__


def test_a_misspelt_name_option_or_choice_names_the_nearest():
    with pytest.raises(AttributeError, match="'normalise'"):
        _ = prs.normalize
    with pytest.raises(TypeError, match="'thresholds'"):
        prs.agreement(None, treshold=95)
    with pytest.raises(prs.InputError, match="'bootstrap'"):
        prs.evaluate(None, None, interval="boostrap")
