"""The kernel of decayed sums, against its reference and against its definition."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._structures import Reads, Sums, Writes

from ..backends import agreed

N_SLOTS = 4


def events(rng, n, n_keys):
    """Few distinct times, so that there are many ties, and some of them 0 or negative."""
    times = np.sort(rng.integers(-3, 9, n)).astype(float)
    return times, rng.integers(-1, N_SLOTS, (n, n_keys), dtype=np.int32)


def run(sums, writes, reads):
    out = np.full((len(reads.times), 1 + reads.slots.shape[1] * sums.width), 7, np.float32)
    is_in_order = _backend.active.decayed_sums(sums, writes, reads, out, 1)
    return is_in_order, out, sums.state


def by_definition(sums, writes, time, slot, cutoff):
    if slot < 0:
        return np.full(sums.width, -1)
    rows, _ = np.nonzero((writes.slots == slot) & (writes.times < cutoff)[:, None])
    if not len(rows):
        return np.zeros(sums.width)
    ages = time - writes.times[rows]
    summary = [ages.min(), ages.max()]
    for rate in sums.rates:
        weights = np.exp(-rate * ages)
        summary += [weights.sum(), *(weights @ writes.values[rows] / (weights.sum() + sums.prior))]
    return summary


@given(st.integers(0, 2**32), st.integers(0, 3), st.sampled_from([0, 1]), st.booleans())
def test_a_read_sums_the_strictly_earlier_writes(seed, n_values, prior, is_written_first):
    rng = np.random.default_rng(seed)
    sums = Sums.empty(N_SLOTS, np.array([0, 0.1, 2]), n_values, prior)
    times, slots = events(rng, rng.integers(30), 2)
    writes = Writes(times, slots, rng.normal(size=(len(times), n_values)).astype(np.float32))
    times, slots = events(rng, rng.integers(30), 3)
    reads = Reads(times, slots, times - rng.integers(3))
    if is_written_first:  # rows that come one at a time read a state that already has their ties
        times = times.clip(writes.times.max(initial=0))
        reads = Reads(times, slots, times)
        run(sums, writes, Reads(times[:0], slots[:0], times[:0]))

    is_in_order, out, _ = agreed(run, sums, None if is_written_first else writes, reads)
    assert is_in_order
    assert (out[:, 0] == 7).all()
    for found, time, row, cutoff in zip(out[:, 1:], *reads, strict=True):
        expected = np.concatenate([by_definition(sums, writes, time, s, cutoff) for s in row])
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_time_before_a_slots_last_is_reported():
    def at(time):
        return np.array([time], float), np.zeros((1, 1), np.int32)

    sums = Sums.empty(1, np.zeros(1), 0, 0)
    no_values = np.zeros((1, 0), np.float32)
    run(sums, Writes(*at(5), no_values), Reads(*at(5), at(5)[0]))
    assert agreed(run, sums, None, Reads(*at(5), at(5)[0]))[0]
    assert not agreed(run, sums, None, Reads(*at(4), at(4)[0]))[0]
    assert not agreed(run, sums, Writes(*at(4), no_values), Reads(*at(6), at(6)[0]))[0]
