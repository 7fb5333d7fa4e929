"""This module readies numba in the process that forks the kernels, and has it say when it compiles."""

from functools import cache

from numba.core import event

from analysis.runtime.kernels import kernel
from analysis.runtime.progress import note_compiling


class _Announcer(event.Listener):
    depth = 0  # compiling a kernel compiles those that it calls, under numba's one lock

    def on_start(self, event: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            note_compiling(True)

    def on_end(self, event: event.Event) -> None:
        self.depth -= 1
        if self.depth == 0:
            note_compiling(False)


@kernel
def _nothing() -> None:
    pass


@cache
def warm_up() -> None:
    """The first call of any kernel in a process loads numba's own tables, which takes about half a second."""
    _nothing()
    event.register("numba:compile", _Announcer())
