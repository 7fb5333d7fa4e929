"""This module lists the versions that results depend on."""

import platform
import re
from functools import cache
from importlib import metadata


@cache
def versions() -> dict[str, str]:
    """Return the versions of Python, prsbook and the libraries that it depends on."""
    needed = [re.split(r"[^\w.-]", each)[0] for each in metadata.requires("prsbook") or [] if "extra" not in each]
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in ("prsbook", *needed)}
    return {"python": platform.python_version()} | {name: each.version for name, each in installed.items() if each}
