"""The content hashes of files are remembered, so that a large input is read once."""

import hashlib
import json
import os
import threading
from pathlib import Path

from analysis.runtime.files import write_text


class Digests:
    """It gives the SHA-256 of files and folders.

    A hash is reused while the file's size, times and inode are unchanged.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._known: dict[str, list] = json.loads(memory.read_bytes()) if memory.exists() else {}
        self._lock = threading.Lock()
        self._changed = False

    def of(self, path: Path) -> str:
        if path.is_dir():
            files = sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
            listing = [(file.relative_to(path).as_posix(), self.of(file)) for file in files]
            return hashlib.sha256(repr(listing).encode()).hexdigest()
        if not path.exists():
            return "absent"
        status = path.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        with self._lock:
            if self._known.get(str(path), [None])[0] != stamp:
                with path.open("rb") as file:
                    self._known[str(path)] = [stamp, hashlib.file_digest(file, "sha256").hexdigest()]
                self._changed = True
            return self._known[str(path)][1]

    def remember(self) -> None:
        with self._lock:
            if self._changed:
                present = {path: each for path, each in self._known.items() if Path(path).exists()}
                write_text(self._memory, json.dumps(present))
                self._changed = False
