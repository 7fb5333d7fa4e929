"""Some compiled libraries are not installed on the platforms for which they have no wheel."""

from importlib import import_module
from types import ModuleType

from analysis.runtime.errors import InputError


def optional_library(name: str, needed_by: object) -> ModuleType:
    """Import a library, or say what needs it and how to get it."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            f"{needed_by} needs the `{name}` package, which had no ready-made build for this system or this Python. "
            f"Run `pip install {name}`, which may need a C++ compiler."
        ) from None
