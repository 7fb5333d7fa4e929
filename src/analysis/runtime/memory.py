"""This module measures how much memory there is, and how much a process takes."""

import threading
from pathlib import Path

import psutil

GB = 2**30
_SECONDS_BETWEEN_SAMPLES = 0.2


def available_bytes() -> int:
    """Return the free memory, within the limit of the container or batch job (cgroup v2) that we run in."""
    membership = Path("/proc/self/cgroup")
    group = Path(membership.read_text().rpartition("::/")[2].strip()) if membership.exists() else Path()
    files = [Path("/sys/fs/cgroup", each, "memory.max") for each in (group, *group.parents)]
    limits = [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min([psutil.virtual_memory().available, *limits])


class PeakMemory:
    """Samples the resident memory of a process, with the programs that it starts, while the block runs."""

    def __init__(self, pid: int) -> None:
        self.bytes = 0
        self._pid = pid
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> PeakMemory:
        self._watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._watcher.join()

    def _watch(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_SAMPLES):
            try:
                process = psutil.Process(self._pid)
                used = sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            except psutil.Error:  # one of them has just ended
                continue
            self.bytes = max(self.bytes, used)


def memory_notice(needed: float) -> str:
    """Return what to tell the user beforehand. The estimate is too rough to refuse a stage on."""
    free = available_bytes()
    if needed > free:
        return (
            f"warning: this stage needs about {needed / GB:.1f} GB of memory, and {free / GB:.1f} GB is free. "
            "If it dies, use a larger machine, lower --jobs, or study fewer traits at a time."
        )
    return f"This stage needs about {needed / GB:.1f} GB of memory." if needed > 1.5 * GB else ""
