"""This module writes files atomically, and makes their names from users' text."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@contextmanager
def atomic(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path to write; it becomes `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (scratch or path.parent) / f".partial-{uuid.uuid4().hex[:8]}-{path.name}"
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def file_name(text: str) -> str:
    """Make one path component of any text. A plain name is kept; an altered one gets a hash, so none collide."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]", "_", text).strip(".-")[:80]
    if plain and plain == text and not _WINDOWS_DEVICES.fullmatch(text):
        return text
    return f"{plain.replace('.', '_')}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
