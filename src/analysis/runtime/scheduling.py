"""Stages that do not depend on each other run side by side, as most of them keep only one core busy."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait

from analysis.runtime.memory import GB, available_bytes

MOST_AT_ONCE = 4
# Stages share memory only while they are small, so that a large study peaks at its largest stage.
_SHARED_BYTES = 3 * GB


def run_when_ready(
    upstream: Mapping[str, Collection[str]],
    *,
    at_once: int,
    bytes_of: Callable[[str], float],
    start: Callable[[str, float], Future[None]],
    between: Callable[[list[str], bool], None],
) -> None:
    """Start each stage, in order, once its upstream stages have ended. After a failure, start no more.

    `start` gets a stage and its memory. `between` gets the stages still waiting, and whether none is running.
    """
    waiting, futures, memory = list(upstream), dict[str, Future[None]](), dict[str, float]()
    while waiting or memory:
        for name in [name for name in waiting if {*waiting, *memory}.isdisjoint(upstream[name])]:
            if len(memory) == at_once:
                break
            needed = bytes_of(name)
            if not memory or sum(memory.values()) + needed <= min(_SHARED_BYTES, available_bytes()):
                waiting.remove(name)
                memory[name], futures[name] = needed, start(name, needed)
        between(waiting, False)
        wait([futures[name] for name in memory], return_when=FIRST_COMPLETED)
        for name in [name for name in memory if futures[name].done()]:
            del memory[name]
            if futures[name].exception():
                waiting.clear()
        if not memory:
            between(waiting, True)
    for name in upstream:  # so the error that is raised is the earliest stage's
        if name in futures:
            futures[name].result()
