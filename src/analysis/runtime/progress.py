"""Long work shows its progress as a bar where someone is watching, and in a status file where the runner is."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from analysis.runtime.files import write_text

STATUS_VARIABLE = "PRSBOOK_STATUS_FILE"
_QUIET_SECONDS = 2.0
COMPILING = "compiling, which a machine does once"


def track[Item](items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    status = os.environ.get(STATUS_VARIABLE)
    if status is None:
        yield from tqdm(items, desc=label, total=total, delay=_QUIET_SECONDS, leave=False)
        return
    started = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        now = time.monotonic()
        if now - reported > 0.5 or done == total:
            left = (now - started) / done * (total - done)
            write_text(Path(status), json.dumps({"label": label, "done": done, "total": total, "left": left}))
            reported = now
        yield item


def note_compiling(compiling: bool) -> None:
    if status := os.environ.get(STATUS_VARIABLE):
        _compiling_note(Path(status)).write_text(COMPILING * compiling)


def has_compiled(status: Path) -> bool:
    return _compiling_note(status).exists()


def _compiling_note(status: Path) -> Path:
    return status.with_suffix(".compiling")


def read_status(status: Path) -> str:
    """Say what the stage that writes this file is doing, or nothing between its pieces of long work."""
    if has_compiled(status) and (text := _compiling_note(status).read_text()):
        return text
    if not status.exists():
        return ""
    state = json.loads(status.read_bytes())
    if state["done"] == state["total"]:
        return ""
    return f"{state['label']} {state['done']}/{state['total']}, {tqdm.format_interval(state['left'])} left"
