"""Propagation of rows of float32 values along links. The caller keeps each call short."""

from ..csrc cimport *
from ..simd cimport simd_level


cdef inline const float *start_or_null(const float[::1] numbers) noexcept nogil:
    return &numbers[0] if numbers is not None and numbers.shape[0] else NULL


cdef cts_sources borrow_sources(links, const float[:, ::1] values) except *:
    """Return pointers into arrays that the caller keeps alive."""
    cdef const int64_t[::1] indptr = links.indptr
    cdef const int32_t[::1] indices = links.indices
    cdef const float[::1] weights = links.weights
    cdef cts_sources sources
    sources.indptr = &indptr[0]
    sources.indices = &indices[0] if indices.shape[0] else NULL
    sources.weights = start_or_null(weights)
    sources.n_links = indices.shape[0]
    sources.values = &values[0, 0] if values.shape[0] else NULL
    sources.width = values.shape[1]
    return sources


def propagate(
    links, const float[:, ::1] values, const int64_t[::1] nodes, const float[::1] scale,
    const float[::1] self_weights, const float[:, ::1] base, float[:, ::1] sums
):
    if not nodes.shape[0] or not values.shape[1]:
        return
    cdef cts_sources sources = borrow_sources(links, values)
    with nogil:
        cts_propagate(
            simd_level(), &sources, &nodes[0], nodes.shape[0], start_or_null(scale),
            start_or_null(self_weights), &base[0, 0] if base is not None else NULL, &sums[0, 0])


def summarize(
    links, const float[:, ::1] values, const int64_t[::1] nodes, float[:, :, ::1] summaries
):
    if not nodes.shape[0] or not values.shape[1]:
        return
    cdef cts_sources sources = borrow_sources(links, values)
    with nogil:
        cts_summarize_neighbors(
            simd_level(), &sources, &nodes[0], nodes.shape[0], &summaries[0, 0, 0])
