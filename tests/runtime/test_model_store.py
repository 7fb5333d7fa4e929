import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from analysis.runtime.errors import InputError
from analysis.runtime.model_store import load_part, save_model


@dataclass
class Axes:
    loadings: np.ndarray


def test_each_kind_of_part_comes_back(tmp_path):
    table, matrix = pd.DataFrame({"pos": [1, 2]}), np.eye(2)
    parts = {"a.parquet": table, "b.npy": matrix, "c.npz": Axes(matrix), "d.npz": sparse.csr_array(matrix)}
    save_model(tmp_path, parts | {"e.json": {"traits": {"chd": Axes(np.arange(2))}}, "f.json": [1], "g.npz": None})
    pd.testing.assert_frame_equal(load_part(tmp_path, "a.parquet"), table)
    arrays = load_part(tmp_path, "b.npy"), Axes(**load_part(tmp_path, "c.npz")).loadings
    assert all(np.array_equal(each, matrix) for each in (*arrays, load_part(tmp_path, "d.npz").toarray()))
    assert load_part(tmp_path, "e.json") == {"traits": {"chd": {"loadings": [0, 1]}}}
    assert load_part(tmp_path, "f.json") == [1]
    assert not (tmp_path / "g.npz").exists()


def test_a_description_without_a_format_is_of_the_first_and_a_later_one_is_refused(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps({"n_people": 5}))
    (tmp_path / "new.json").write_text(json.dumps({"format": 99}))
    assert load_part(tmp_path, "old.json") == {"n_people": 5}
    with pytest.raises(InputError, match="has format 99"):
        load_part(tmp_path, "new.json")


@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.npz", "a.json"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 cut short"])
def test_a_missing_or_damaged_part_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: this stored model is missing or damaged"):
        load_part(tmp_path, name)
