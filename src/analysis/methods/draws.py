"""A fit's posterior draws on disk: a byte each, in steps of each variant's own, with the many zeros compressed."""

from pathlib import Path

import numpy as np

from analysis.runtime.files import atomic
from analysis.runtime.model_store import load_part

_STEPS = 127  # to a variant's largest draw; rounding adds under 0.1% to a score's posterior variance


def save_draws(file: Path, draws: np.ndarray) -> None:
    """Write variants x draws to a file that ends in `.npz`."""
    step = np.maximum(draws.max(axis=1, keepdims=True), -draws.min(axis=1, keepdims=True)) / np.float32(_STEPS)
    steps = draws / np.where(step > 0, step, 1)
    with atomic(file) as partial:
        np.savez_compressed(partial, steps=np.rint(steps, out=steps).astype(np.int8), step=step)


def load_draws(file: Path) -> np.ndarray:
    """Return the draws as float32."""
    stored = load_part(file.parent, file.name)
    return stored["steps"] * stored["step"].astype(np.float32)
