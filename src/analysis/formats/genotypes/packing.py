"""This module converts between calls, dosages and .bed's 2-bit rows (0 two ALT alleles, 1 missing, 2 one, 3 none)."""

import numpy as np

from analysis.runtime.kernels import kernel

MISSING = -1
CALL_OF_CODE = np.array([2, MISSING, 1, 0], np.int8)
_CALLS_OF_BYTE = CALL_OF_CODE[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3].copy().view(np.uint32).ravel()
_DOSAGE_OF_CALL = np.array([0, 1, 2, np.nan], np.float32)


def row_bytes(n_people: int) -> int:
    return (n_people + 3) // 4


def unpack(packed: np.ndarray, n_people: int, people: np.ndarray | None = None) -> np.ndarray:
    """Return the calls (int8, variants x people) of all `n_people`, or of those chosen, who must be in range."""
    chosen = np.empty(0, np.uint32) if people is None else people.astype(np.uint32)
    calls = np.empty((len(packed), n_people if people is None else len(chosen)), np.int8)
    _unpack(np.ascontiguousarray(packed), chosen, _CALLS_OF_BYTE, calls)
    return calls


def pack(calls: np.ndarray) -> np.ndarray:
    """Pack calls into 2-bit rows. The unused bits of the last byte are zero."""
    packed = np.empty((len(calls), row_bytes(calls.shape[1])), np.uint8)
    _pack(np.require(calls, np.int8, ["C", "W"]), packed)
    return packed


def recode(calls: np.ndarray, values: np.ndarray = _DOSAGE_OF_CALL) -> np.ndarray:
    """Put float32 in place of calls. `values` (4, or variants x 4) are those of 0, 1, 2 and a missing call."""
    result = np.empty(calls.shape, np.float32)
    _recode(np.ascontiguousarray(calls), np.broadcast_to(values, (len(calls), 4)).astype(np.float32, order="C"), result)
    return result


def nearest_calls(dosages: np.ndarray) -> np.ndarray:
    return np.fmax(np.rint(dosages), MISSING).astype(np.int8)


@kernel
def _unpack(packed: np.ndarray, people: np.ndarray, calls_of_byte: np.ndarray, calls: np.ndarray) -> None:
    width = packed.shape[1]
    words = np.empty(width, np.uint32)
    everyone = words.view(np.int8)
    for variant in range(len(packed)):
        row, out = packed[variant], calls[variant]
        if 0 < len(people) < width:  # a few people: leave the other bytes alone
            for i in range(len(people)):
                words[people[i] >> np.uint32(2)] = calls_of_byte[row[people[i] >> np.uint32(2)]]
        else:
            for i in range(width):
                words[i] = calls_of_byte[row[i]]
        if len(people):
            for i in range(len(people)):
                out[i] = everyone[people[i]]
        else:
            for i in range(len(out)):
                out[i] = everyone[i]


@kernel
def _pack(calls: np.ndarray, packed: np.ndarray) -> None:
    words = np.zeros(packed.shape[1], np.uint32)
    codes = words.view(np.uint8)
    for variant in range(len(calls)):
        row, out = calls[variant], packed[variant]
        for i in range(len(row)):
            call = row[i]
            codes[i] = np.uint8(3 * (call == 0) + 2 * (call == 1) + (call < 0))
        for i in range(len(out)):
            word = words[i]
            out[i] = np.uint8(word | word >> 6 | word >> 12 | word >> 18)


@kernel
def _recode(calls: np.ndarray, values: np.ndarray, result: np.ndarray) -> None:
    for variant in range(len(calls)):
        row, out = calls[variant], result[variant]
        none, one, two, missing = values[variant, 0], values[variant, 1], values[variant, 2], values[variant, 3]
        for i in range(len(row)):
            call = row[i]
            low = one if call == 1 else none
            high = two if call == 2 else missing
            out[i] = low if np.uint8(call) < 2 else high
