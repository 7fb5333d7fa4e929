import pytest


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.txt"):
        (tmp_path / name).write_text(text + "\n")
        return tmp_path / name

    return write
