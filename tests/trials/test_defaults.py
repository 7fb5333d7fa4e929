"""Trials over many seeds use the library's defaults, which stand for a study only if they are the notebooks'."""

import inspect

import numpy as np
import pytest
from support.notebook_defaults import defaults

import prsbook as prs


@pytest.mark.parametrize(
    ("stage", "name"),
    [("architecture", "heritability"), ("architecture", "ld"), ("scoring", "normalise"), ("benchmark", "evaluate")],
)
def test_the_librarys_defaults_are_the_notebooks(stage, name):
    ours, theirs = inspect.signature(getattr(prs, name)).parameters, defaults(stage)
    shared = ours.keys() & theirs.keys()
    assert len(shared) >= 2
    assert [key for key in shared if not np.array_equal(ours[key].default, theirs[key])] == []
