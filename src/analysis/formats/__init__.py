"""This package reads and writes outside files."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that a run with nothing to do never imports pandas.
_HOMES = {"read_sumstats": "sumstats", "read_weights": "weights"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
