import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[1]
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the test workers already fill the cores


def run_all(study, output, *arguments):
    command = [sys.executable, ROOT / "run_all.py", study, "--output", output, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("PRSBOOK_REFERENCE")
    if not folder:
        pytest.skip("PRSBOOK_REFERENCE does not name the folder of reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def needs_program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture
def plink(tmp_path, needs_program):
    program = needs_program("plink2")
    return lambda words: subprocess.run(
        [program, *words.split(), "--threads", "1", "--memory", "700"], cwd=tmp_path, check=True, capture_output=True
    )


@pytest.fixture
def run_study(tmp_path):
    def run(study, *arguments):
        return run_all(study, tmp_path / "run", *arguments), tmp_path / "run"

    return run


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base


def run_once(study, output):
    with FileLock(output.with_suffix(".lock")):
        if not output.with_suffix(".done").exists():
            finished = run_all(study, output)
            assert finished.returncode == 0, finished.stderr
            output.with_suffix(".done").touch()
    return output


@pytest.fixture(scope="session")
def smoke_run(shared_folder):
    """A finished run of the smoke study, shared by all test workers. Read it; never change it."""
    given = os.environ.get("PRSBOOK_SMOKE_RUN")
    return Path(given) if given else run_once(ROOT / "params" / "smoke.yml", shared_folder / "smoke")


@pytest.fixture(scope="session")
def awkward_study(shared_folder):
    from support.awkward_study import write_awkward_study

    study = shared_folder / "awkward_inputs" / "study.yml"
    with FileLock(shared_folder / "awkward_inputs.lock"):
        return study if study.exists() else write_awkward_study(study.parent)


@pytest.fixture(scope="session")
def awkward_run(request, shared_folder):
    """As `smoke_run`, for a private study with small groups and names that look like code."""
    given = os.environ.get("PRSBOOK_AWKWARD_RUN")
    return Path(given) if given else run_once(request.getfixturevalue("awkward_study"), shared_folder / "awkward")


@pytest.fixture(scope="session")
def finished_run(shared_folder):
    """Runs a study once for all test workers, into a folder of this name."""
    return lambda study, name: run_once(study, shared_folder / name)
