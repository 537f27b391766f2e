"""Sums that decay with time, kept for each value of a key."""

import math

import numpy as np

from ..._structures import SLOT_TIMES, Array, Floats, Reads, Sums, Writes

_FIRST, _LAST, _PREVIOUS = range(SLOT_TIMES)
_NEGLIGIBLE = 40  # an exponent from which a sum has decayed to nothing


def decayed_sums(
    sums: Sums, writes: Writes | None, reads: Reads | None, out: Array, column: int
) -> bool:
    """Apply every write, and summarise each read's slots after the writes before its cutoff.

    The summaries of a read's slots go side by side in its row of `out`, from `column` on. Each has
    the time since the slot's last write and since its first, and then for each rate the decayed
    count and the mean of each value. A slot with no earlier write gives zeros, and a blank -1.

    It returns False if some slot already had a later time. The results are then of no use, and
    neither is the state if the fault was a write's. A call cannot be interrupted, so keep it short.
    """
    is_in_order = True
    n_written = 0

    def write_before(cutoff: float) -> None:
        nonlocal is_in_order, n_written
        while writes and n_written < len(writes.times) and writes.times[n_written] < cutoff:
            time, slots, values = (part[n_written] for part in writes)
            for slot in slots[slots >= 0]:
                is_in_order &= _write(sums, sums.state[slot], time, values)
            n_written += 1

    for row, (time, slots, cutoff) in enumerate(zip(*reads, strict=True) if reads else ()):
        write_before(cutoff)
        summaries = out[row, column : column + len(slots) * sums.width].reshape(len(slots), -1)
        for slot, summary in zip(slots, summaries, strict=True):
            if slot < 0:
                summary[:] = -1
            else:
                is_in_order &= _read(sums, sums.state[slot], time, summary)
    write_before(math.inf)
    return is_in_order


def _decays(rates: Floats, elapsed: float) -> Floats:
    exponents = (rates * elapsed).tolist()
    return np.array([[math.exp(-x) if x < _NEGLIGIBLE else 0.0] for x in exponents])


def _write(sums: Sums, slot: Floats, time: float, values: Array) -> bool:
    now, before = slot[SLOT_TIMES:].reshape(2, len(sums.rates), -1)
    if now[0, 0] == 0:
        slot[_FIRST] = slot[_LAST] = time
    elapsed = time - slot[_LAST]
    if elapsed < 0:
        return False
    if elapsed > 0:
        before[:] = now
        slot[_PREVIOUS], slot[_LAST] = slot[_LAST], time
    now *= _decays(sums.rates, elapsed)
    now[:, 0] += 1
    now[:, 1:] += values[: now.shape[1] - 1]
    return True


def _read(sums: Sums, slot: Floats, time: float, summary: Array) -> bool:
    now, before = slot[SLOT_TIMES:].reshape(2, len(sums.rates), -1)
    is_in_order = bool(now[0, 0] == 0 or slot[_LAST] <= time)
    seen, last = (before, slot[_PREVIOUS]) if slot[_LAST] == time else (now, slot[_LAST])
    if seen[0, 0] == 0 or not is_in_order:
        summary[:] = 0
        return is_in_order
    decays = _decays(sums.rates, time - last)
    weights = seen[:, :1] * decays
    scales = decays / (weights + sums.prior) if sums.prior > 0 else 1 / seen[:, :1]
    summary[:2] = time - last, time - slot[_FIRST]
    summary[2:] = np.hstack([weights, seen[:, 1:] * scales]).ravel()
    return True
