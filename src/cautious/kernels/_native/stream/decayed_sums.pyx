"""Sums that decay with time, kept for each value of a key."""

from ..csrc cimport *


def decayed_sums(sums, writes, reads, float[:, ::1] out, int64_t column):
    cdef double[:, ::1] state = sums.state
    cdef const double[::1] rates = sums.rates
    cdef cts_sums table = cts_sums(
        state=&state[0, 0],
        rates=&rates[0],
        n_rates=rates.shape[0],
        n_values=(state.shape[1] - CTS_SLOT_TIMES) // (2 * rates.shape[0]) - 1,
        prior=sums.prior)

    cdef cts_events written = cts_events(0, 0, NULL, NULL), read = written
    cdef const double[::1] write_times, read_times, cutoffs
    cdef const int32_t[:, ::1] write_slots, read_slots
    cdef const float[:, ::1] values
    cdef float no_value = 0
    cdef const float *first_value = &no_value
    cdef const double *first_cutoff = NULL
    cdef float *first_summary = NULL
    if writes is not None and len(writes.times):
        write_times, write_slots = writes.times, writes.slots
        written = cts_events(
            write_slots.shape[0], write_slots.shape[1], &write_times[0], &write_slots[0, 0])
        if table.n_values:
            values = writes.values
            first_value = &values[0, 0]
    if reads is not None and len(reads.times):
        read_times, read_slots, cutoffs = reads.times, reads.slots, reads.cutoffs
        read = cts_events(
            read_slots.shape[0], read_slots.shape[1], &read_times[0], &read_slots[0, 0])
        first_cutoff = &cutoffs[0]
        first_summary = &out[0, column]

    cdef bint is_in_order
    with nogil:
        is_in_order = cts_decayed_sums(
            &table, &written, first_value, &read, first_cutoff, first_summary, out.shape[1])
    return is_in_order
