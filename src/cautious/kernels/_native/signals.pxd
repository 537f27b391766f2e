# Ctrl-C in a loop that runs without the GIL.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t


cdef inline int poll(int64_t *work, int64_t done) except -1 nogil:
    """Add to a count of work, and run signal handlers if it is time. Returns 1 if it was.

    A unit is a few nanoseconds. Taking the GIL can mean a 5 ms wait, so this is kept rare.
    """
    work[0] += done
    if work[0] < 1 << 23:
        return 0
    work[0] = 0
    with gil:
        PyErr_CheckSignals()
    return 1
