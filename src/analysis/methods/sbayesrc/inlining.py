"""How the sampler's kernels, which call one another, are compiled."""

from collections.abc import Callable
from typing import Any

from analysis.runtime.kernels import kernel


def inlined_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that other kernels always take in whole.

    Otherwise a caller runs one optimised copy of it when it has just been compiled, and another when it is loaded from
    the cache. Their sums differ in the last bit, and a chain makes that a different fit on a machine's first run.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["forceinline"] = True
    return compiled
