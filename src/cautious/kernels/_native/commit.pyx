"""Top-K commit."""

from libc.stdint cimport int32_t, int64_t

from .csrc cimport cautious_commit_top_k, check


def commit_top_k(int32_t[::1] labels, const double[::1] confidence, int64_t k):
    if labels.shape[0]:
        with nogil:
            check(cautious_commit_top_k(&labels[0], &confidence[0], labels.shape[0], k))
