"""This is the one way that hot loops are compiled."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.extending import register_jitable

from analysis.runtime.source import source_hash

# Reordering and fused multiply-add let loops vectorise; NaN and infinity keep their meaning.
_SAFE_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {"fastmath": _SAFE_FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("prsbook") / "kernels")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with numba, releasing the GIL so that tasks run as threads.

    numba's own cache misses an edit to a callee in another file, so the folder is keyed on all the source in reach.
    """
    configured = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(_CACHE / source_hash([function.__module__])[:16])  # type: ignore[attr-defined]
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = configured  # type: ignore[attr-defined]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile into each kernel that calls it. Called from Python, it stays a Python function.

    A callee that is a kernel itself takes longer to compile, and its caller runs one optimised copy of it when just
    compiled and another when loaded from the cache. Their sums differ in the last bit, which a chain makes another fit.
    """
    return register_jitable(forceinline=True, **_OPTIONS)(function)
