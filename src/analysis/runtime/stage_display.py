"""This module draws the terminal's line for a running stage."""

import sys
import threading
import time
from contextlib import ContextDecorator
from pathlib import Path
from types import TracebackType

from tqdm import tqdm

from analysis.runtime.progress import COMPILING, has_compiled, read_status

_SECONDS_BETWEEN_LOG_LINES = 30


class StageDisplay(ContextDecorator):
    """It shows a live line on a terminal, and a line now and then in a log.

    Either way, one line follows the stage's end.
    """

    def __init__(self, label: str, status: Path) -> None:
        self._label, self._status = label, status
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> None:
        self._status.unlink(missing_ok=True)
        self._started = time.monotonic()
        self._watcher.start()

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._ended.set()
        self._watcher.join()
        took = f"{'stopped' if error else 'done'} in {time.monotonic() - self._started:.1f} s"
        _say(f"{self._label:<32} {took}{f', partly {COMPILING}' if has_compiled(self._status) else ''}")

    def _watch(self) -> None:
        live = sys.stdout.isatty()
        with tqdm(file=sys.stdout, bar_format="{desc}", leave=False, disable=not live) as line:
            while not self._ended.wait(0.3 if live else _SECONDS_BETWEEN_LOG_LINES):
                elapsed = tqdm.format_interval(time.monotonic() - self._started)
                text = f"{self._label:<32} {elapsed}  {read_status(self._status)}"
                if live:
                    line.set_description_str(text)
                else:
                    _say(text)


def _say(line: str) -> None:
    tqdm.write(line)  # above the live lines of other stages
    sys.stdout.flush()
