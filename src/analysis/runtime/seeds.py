"""Random streams are independent, and are named by what they are for."""

import hashlib

import numpy as np


def stream(seed: int, *labels: object) -> np.random.Generator:
    """The same seed and labels give the same stream, whatever else runs and in whatever order."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *labels))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
