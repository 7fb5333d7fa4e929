import os
import signal
import subprocess
import sys
import time

import pytest
from support.tiny_project import shareable_files

distributed = pytest.importorskip("distributed")


def results(run):
    files = [file for file in shareable_files(run) if file.relative_to(run).parts[0] in ("tables", "weights")]
    return {file.relative_to(run).as_posix(): file.read_bytes() for file in files}


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)


def test_a_cluster_that_loses_a_worker_gives_the_local_runs_tables(awkward_study, awkward_run, tmp_path):
    """The second run also has other `--jobs`, and leaves the lessons out."""
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "analysis.study", "run", awkward_study, "--output", tmp_path / "run"]
        options = ["--scheduler", cluster.scheduler_address, "--jobs", "1", "--set", "lessons=false"]
        victim, pid = min(client.run(os.getpid).items())
        process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        wait_until((tmp_path / "run/private/logs/methods.log").exists, process)
        os.kill(pid, signal.SIGSTOP)  # so that it surely dies holding a task
        try:
            wait_until(lambda: client.processing()[victim], process)
        finally:
            os.kill(pid, signal.SIGKILL)
        assert process.wait() == 0, process.stderr.read()

    local, remote = results(awkward_run), results(tmp_path / "run")
    assert "tables/performance.csv" in remote
    assert [name for name in remote if remote[name] != local[name]] == []
    assert "Exercise 1" not in (tmp_path / "run/report/09_benchmark.html").read_text()
