"""Independent pieces of work run on threads or on a Dask cluster, through one code path."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import ThreadpoolController

from analysis.runtime.errors import InputError
from analysis.runtime.progress import track

if TYPE_CHECKING:
    from analysis.runtime.cache import TaskCache

_SCHEDULER_ALLOWANCES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NP", "LSB_DJOB_NUMPROC")


@dataclass(frozen=True)
class Tasks:
    """Runs `function(item)` for each item, with one BLAS thread each, and returns results in the items' order.

    So a result cannot depend on `jobs`, as long as the items do not.
    """

    jobs: int = 1
    scheduler: str | None = None
    cache: TaskCache | None = None

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = "", *, cached: bool = False
    ) -> list[Result]:
        return list(self.stream(function, items, label, cached=cached))

    def stream[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], label: str = "", *, cached: bool = False
    ) -> Iterator[Result]:
        """Do as `map`, but hold only a few results at a time: for sums over genotype chunks."""
        pending = list(items)
        entries = self.cache.entries(function, pending) if cached and self.cache else [None] * len(pending)
        results = self._run([(function, item, entry) for item, entry in zip(pending, entries, strict=True)])
        return track(results, label, len(pending)) if label else results

    def local(self) -> Tasks:
        """Return the same threads without the cluster, for work on arrays that are already in this process."""
        return Tasks(self.jobs, None, self.cache)

    def _run[Result](self, calls: list[tuple[Callable[[Any], Result], Any, Path | None]]) -> Iterator[Result]:
        if self.scheduler is None and (self.jobs == 1 or len(calls) < 2):
            with _one_blas_thread():
                yield from (_call(*call) for call in calls)
            return
        with self._executor() as (executor, workers):
            # Cached tasks are long and uneven, so all are queued; other results may be large, so few wait.
            ahead = len(calls) if calls and calls[0][2] else 4 * workers
            caller: Callable[..., Result] = _call_on_worker if self.scheduler else _call
            submitted = (executor.submit(caller, *call) for call in calls)
            running = list(islice(submitted, ahead))
            try:
                while running:
                    result = running.pop(0).result()
                    running.extend(islice(submitted, 1))
                    yield result
            finally:
                for future in running:
                    future.cancel()

    @contextmanager
    def _executor(self) -> Iterator[tuple[Executor, int]]:
        with ExitStack() as stack:
            if self.scheduler is None:
                stack.enter_context(_one_blas_thread())
                yield stack.enter_context(ThreadPoolExecutor(self.jobs)), self.jobs
            else:
                from distributed import Client

                client = stack.enter_context(Client(self.scheduler, set_as_default=False))
                yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))


SERIAL = Tasks()
Jobs = int | Tasks | None


def as_tasks(jobs: Jobs) -> Tasks:
    """Read a public function's `jobs`: a number of threads, None for all the allowed cores, or a run's `tasks`."""
    if isinstance(jobs, Tasks):
        return jobs
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs={jobs!r}: give a number of threads of at least 1, or None for all the allowed cores.")
    return Tasks(int(jobs or available_cpus()))


def available_cpus() -> int:
    """Count the cores that affinity, a container's quota and a batch scheduler allow this process."""
    from joblib import cpu_count

    allowances = [int(value) for name in _SCHEDULER_ALLOWANCES if (value := os.environ.get(name, "")).isdigit()]
    return max(1, min([cpu_count(), *allowances]))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (numba calls SciPy's BLAS, which must be loaded before it can be limited)

    return ThreadpoolController()


def _one_blas_thread() -> Any:
    return _thread_pools().limit(limits=1)


_one_blas_thread_for_good = functools.cache(_one_blas_thread)


def _call_on_worker[Item, Result](function: Callable[[Item], Result], item: Item, entry: Path | None) -> Result:
    _one_blas_thread_for_good()  # here, as workers come and go during a run
    return _call(function, item, entry)


def _call[Item, Result](function: Callable[[Item], Result], item: Item, entry: Path | None) -> Result:
    if entry is None:
        return function(item)
    from analysis.runtime import cache

    if entry.exists():
        return cache.load(entry)
    result = function(item)
    cache.store(entry, result)
    return result
