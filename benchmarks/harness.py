"""What the benchmarks share: timing, finding the peers and printing rows.

Each `bench_*.py` defines `main(long: bool)` and ends with `if __name__ == "__main__": harness.run(main)`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from analysis.runtime.memory import GB, PeakMemory
from analysis.runtime.run_folder import RunFolder, files_under
from analysis.study.context import Context
from analysis.study.memory_needs import estimate_bytes

ROOT = Path(__file__).parents[1]
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    result: Any = None
    peak_gb: float | None = None


def _cpu_seconds() -> float:
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


def timed(work: Callable[[], Any]) -> Timing:
    """Time one call. Call the work on a small input first, so that compilation is not counted."""
    wall, cpu = time.perf_counter(), _cpu_seconds()
    result = work()
    return Timing(time.perf_counter() - wall, _cpu_seconds() - cpu, result)


def timed_command(command: Sequence[Any], cwd: Path | None = None) -> Timing:
    """Time a program with one BLAS thread; the result is what it printed."""
    words, environment = [str(word) for word in command], os.environ | ONE_THREAD
    return timed(lambda: subprocess.check_output(words, cwd=cwd, env=environment, text=True))


def watched_command(command: Sequence[Any]) -> Timing:
    """Time a program, and sample the resident memory of it and its children."""

    def watch() -> float:
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
        with PeakMemory(process.pid) as peak:
            process.wait()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return peak.bytes / GB

    timing = timed(watch)
    return Timing(timing.wall, timing.cpu, peak_gb=timing.result)


def watched_study(study: Path, output: Path, *settings: str) -> Timing:
    """Time a study on two cores. The result names its slowest stages, and says how good the memory estimate was."""
    timing = watched_command([sys.executable, ROOT / "run_all.py", study, "--output", output, "--jobs", 2, *settings])
    folder = RunFolder(output)
    costs, context = {name: folder.stage(name).cost for name in folder.published_keys()}, Context.read(folder.context)
    slowest = sorted(costs, key=lambda name: -costs[name]["seconds"])[:4]
    ratios = [
        estimate_bytes(name, context, folder) / GB / cost["peak_gb"] for name, cost in costs.items() if cost["peak_gb"]
    ]
    size = sum({(each := file.stat()).st_ino: each.st_size for file in files_under(output)}.values()) / 1e6
    stages = ", ".join(f"{name} {costs[name]['seconds']:.0f} s" for name in slowest)
    note = f"{size:,.0f} MB on disk; {stages}; memory estimated at {min(ratios):.1f} to {max(ratios):.1f} of the peaks"
    return replace(timing, result=note)


def peer(program: str, variable: str) -> str | None:
    """The path in `variable`, else the program on PATH; says so when there is neither."""
    found = os.environ.get(variable) or shutil.which(program)
    if not found:
        print(f"{program} was not found, so it is not timed: set {variable} to an existing copy.")
    return found


def reference_folder() -> Path | None:
    folder = os.environ.get("PRSBOOK_REFERENCE")
    return Path(folder).resolve() if folder else None


def report(work: str, ours: Timing, peer_name: str = "", peer_cpu: float | None = None, note: str = "") -> None:
    memory = f", {ours.peak_gb:.2f} GB" if ours.peak_gb else ""
    versus = f"{peer_name} {peer_cpu:.2f} CPU s | {peer_cpu / ours.cpu:.1f}x" if peer_cpu else " | "
    print(f"| {work} | {ours.cpu:.2f} CPU s ({ours.wall:.2f} s{memory}) | {versus} | {note} |", flush=True)


def run(main: Callable[..., None], **sizes: str) -> None:
    """Each of `sizes` names and describes an optional whole number, which `main` gets as a keyword."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--long", action="store_true", help="the full sizes, which take minutes each")
    for name, meaning in sizes.items():
        parser.add_argument(f"--{name}", type=int, help=meaning)
    options = vars(parser.parse_args())
    import scipy.linalg  # noqa: F401  (numba's BLAS must be loaded before it can be limited)

    with threadpool_limits(1):
        main(options.pop("long"), **options)
