"""Replaces the results in a run folder, all at once, touching nothing of the user's."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from analysis.runtime.digests import Digests
from analysis.runtime.files import write_text
from analysis.runtime.run_folder import Move, RunFolder, StageFolder

Content = Path | bytes

_MEMORY = "private/published.json"  # the hash of each file that we wrote: one with other content is the user's
_OURS_ALONE = (_MEMORY, "private/context.json")
_LINKED = "private/scores/"  # by far the largest files; any other is copied, so that editing it harms no stage
_SIGNS_OF_A_WHOLE_RUN = ("report/index.html", "manifest.json")


class Replacement:
    """These are the renames that make a run folder hold new results.

    All that needs space is written before the first rename, and all that is old leaves before anything new arrives. So
    a full disk changes nothing, and old and new results never lie side by side.
    """

    def __init__(self, folder: RunFolder, digests: Digests) -> None:
        self._folder, self._digests = folder, digests
        self._scratch = folder.scratch / uuid.uuid4().hex
        self._leaving: list[Move] = []
        self._arriving: list[Move] = []
        self._kept: list[Path] = []

    def publish(self, stages: Mapping[str, StageFolder], files: Mapping[str, Content]) -> list[Path]:
        """Publish these stages and files, and no others. Return where the user's files that were in the way went."""
        try:
            for name in {*self._folder.published_keys(), *stages}:
                self._replace_stage(name, stages.get(name))
            self._replace_files(files)
            for _, target in self._leaving:
                target.parent.mkdir(parents=True, exist_ok=True)
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise
        if self._leaving or self._arriving:
            self._folder.swap([*reversed(self._leaving), *self._arriving])
        shutil.rmtree(self._scratch, ignore_errors=True)
        for source, _ in self._leaving:
            _remove_empty_folders(source.parent, self._folder.root)
        return self._kept

    def _replace_stage(self, name: str, new: StageFolder | None) -> None:
        old = self._folder.stage(name)
        if new == old:
            return
        if new:
            self._arriving.append((new.root, old.root))
        if not old.root.exists():
            return
        spare = self._folder.aside(name, old.key or "").root
        retired = spare if old.is_whole() and not spare.exists() else self._scratch / "stages" / name
        os.utime(old.root)  # pruning keeps the latest
        self._leaving.append((old.root, retired))
        for file in old.users_files():
            # Without a record, the user's files cannot be told from those of a stage that stopped half-way.
            doubtful = old.key is None and file.parts[0] in (old.artefacts.name, old.exports.name)
            blocked = doubtful or (new is not None and (new.root / file).exists())
            self._arriving.append((retired / file, self._keep(old.root / file) if blocked else old.root / file))

    def _replace_files(self, wanted: Mapping[str, Content]) -> None:
        root = self._folder.root
        ours = json.loads((root / _MEMORY).read_bytes()) if (root / _MEMORY).exists() else {}
        hashes = {name: self._hash(content) for name, content in wanted.items()}
        memory = json.dumps({name: [digest] for name, digest in hashes.items()}).encode()
        wanted, hashes = {**wanted, _MEMORY: memory}, hashes | {_MEMORY: self._hash(memory)}
        for number, name in enumerate(sorted({*ours, *wanted}, key=lambda name: name in _SIGNS_OF_A_WHOLE_RUN)):
            present = self._digests.of(root / name)
            if present == hashes.get(name, "absent"):
                continue
            if present in ours.get(name, []) or (name in _OURS_ALONE and present != "absent"):
                self._leaving.append((root / name, self._scratch / f"old-{number}"))
            elif os.path.lexists(root / name):
                self._leaving.append((root / name, self._keep(root / name)))
            if name in wanted:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                _write(self._scratch / f"new-{number}", wanted[name], link=name.startswith(_LINKED))
                self._arriving.append((self._scratch / f"new-{number}", root / name))

    def _hash(self, content: Content) -> str:
        return self._digests.of(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()

    def _keep(self, file: Path) -> Path:
        self._kept.append(self._folder.private / "kept" / self._scratch.name[:8] / file.relative_to(self._folder.root))
        return self._kept[-1]


def write_copy(folder: Path, files: Mapping[str, Content]) -> None:
    """Write the shareable files to a folder under private/, to be looked at, in the place of the last such copy."""
    listing = folder / ".files.json"
    for name in json.loads(listing.read_bytes()) if listing.exists() else []:
        (folder / name).unlink(missing_ok=True)
        _remove_empty_folders((folder / name).parent, folder)
    listing.unlink(missing_ok=True)
    if names := [name for name in files if not name.startswith("private/")]:
        write_text(listing, json.dumps(names))
    for name in names:
        _write(folder / name, files[name])
    _remove_empty_folders(folder, folder.parent)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a large file a second name that takes no more space, on a file system that has hard links."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _write(path: Path, content: Content, *, link: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        (link_or_copy if link else shutil.copyfile)(content, path)
    else:
        path.write_bytes(content)


def _remove_empty_folders(folder: Path, root: Path) -> None:
    while folder != root and folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent
