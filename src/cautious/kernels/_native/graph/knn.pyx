"""k nearest neighbours over attributes and neighbours' label shares."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from .collective cimport Classifier
from ..csrc cimport *
from ..signals cimport poll

import numpy as np

from ..._reference.graph import knn as reference

cdef double PRIOR_SHARE = reference.PRIOR_SHARE
cdef double PROBABILITY_TIE = reference.PROBABILITY_TIE


@cython.final
cdef class NeighborClassifier(Classifier):
    """Links move a node only so far, so each query needs just a shortlist, which is cached."""

    cdef list arrays  # kept alive for the pointers
    cdef cts_distances distances
    cdef cts_profiles profiles
    cdef const int32_t[::1] labels
    cdef const uint8_t[:, ::1] zeros
    cdef int64_t k
    cdef double[::1] prior

    cdef cts_candidate *cache  # sorted shortlists, one after another
    cdef int64_t cache_room, n_cached
    cdef int64_t[::1] starts, lengths  # of each query's, with a length of 0 if it is not there

    cdef cts_candidate *fresh  # the rest is scratch for one query
    cdef double[::1] heap, totals, shares, by_profile

    def __init__(self, distances, profiles, labels, zeros, int64_t k, int64_t max_bytes):
        cdef int64_t n_train = len(labels)
        cdef int64_t n_queries = len(zeros)
        self.arrays = []
        self.labels = labels
        self.zeros = zeros.view(np.uint8)
        self.k = k
        self.n_channels = zeros.shape[1]
        self.n_classes = profiles.shares.shape[1]
        self.distances = cts_distances(
            n_train=n_train,
            n_bit_words=distances.train_bits.shape[1],
            query_bits=<uint64_t *> self.hold(distances.query_bits, np.uint64),
            train_bits=<uint64_t *> self.hold(distances.train_bits, np.uint64),
            query_offsets=<double *> self.hold(distances.query_offsets, np.float64),
            train_offsets=<double *> self.hold(distances.train_offsets, np.float64),
            query_indptr=<int64_t *> self.hold(distances.query.indptr, np.int64),
            query_features=<int64_t *> self.hold(distances.query.indices, np.int64),
            feature_indptr=<int64_t *> self.hold(distances.train.indptr, np.int64),
            feature_nodes=<int64_t *> self.hold(distances.train.indices, np.int64),
            query_values=<double *> self.hold(distances.query.data, np.float64),
            feature_values=<double *> self.hold(distances.train.data, np.float64))
        self.profiles = cts_profiles(
            n_channels=self.n_channels,
            n_classes=self.n_classes,
            starts=<int64_t *> self.hold(profiles.starts, np.int64),
            of_node=<int64_t *> self.hold(profiles.of_node, np.int64),
            shares=<double *> self.hold(profiles.shares, np.float64),
            frequencies=<double *> self.hold(profiles.frequencies, np.float64),
            expected=<double *> self.hold(profiles.expected, np.float64))
        self.cache_room = min(n_queries * n_train, max_bytes // <int64_t> sizeof(cts_candidate))
        self.cache = <cts_candidate *> self.hold(np.empty((self.cache_room, 2)), np.float64)
        self.fresh = <cts_candidate *> self.hold(np.empty((n_train, 2)), np.float64)
        self.starts = np.zeros(n_queries, np.int64)
        self.lengths = np.zeros(n_queries, np.int64)
        self.prior = np.bincount(labels, minlength=self.n_classes) / n_train
        self.heap = np.empty(k)
        self.totals = np.empty(n_train)
        self.shares = np.empty(self.n_classes)
        self.by_profile = np.empty(len(profiles.shares) + self.n_channels)
        self.cost = (
            n_train * (self.distances.n_bit_words + self.n_channels + 4) + profiles.shares.size
            + distances.train.nnz)
        self.block_size = min(256, 1 + 2**20 // self.cost)

    cdef void *hold(self, array, dtype) except? NULL:
        """Return the address of an array, which then lives as long as this object."""
        array = np.ascontiguousarray(array, dtype)
        self.arrays.append(array)
        return <void *> <uintptr_t> array.ctypes.data

    def bootstrap(self):
        cdef double[:, ::1] out = np.empty((self.zeros.shape[0], self.n_classes))
        cdef int64_t row, work = 0
        with nogil:
            for row in range(out.shape[0]):
                self.vote(row, NULL, &out[row, 0])
                poll(&work, self.cost)
        return out.base

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 nogil:
        cdef int64_t i
        for i in range(n):
            cts_profile_distances(
                &self.profiles, counts + i * self.n_channels * self.n_classes,
                &self.zeros[rows[i], 0], &self.shares[0], &self.by_profile[0])
            self.vote(rows[i], &self.by_profile[0], out + i * self.n_classes)
        return 0

    cdef void vote(self, int64_t row, const double *by_profile, double *out) noexcept nogil:
        """Write one query's probabilities. With a NULL `by_profile`, only attributes count."""
        cdef int64_t n = self.lengths[row]
        if n == 0:  # two sets of shares are at most 2 apart
            n = cts_shortlist(
                &self.distances, row, self.k, 2.0 * self.n_channels, &self.heap[0], self.fresh)
            if self.n_cached + n <= self.cache_room:
                cts_sort_candidates(self.fresh, n)
                memcpy(self.cache + self.n_cached, self.fresh, n * sizeof(cts_candidate))
                self.starts[row] = self.n_cached
                self.lengths[row] = n
                self.n_cached += n
        cdef bint is_cached = self.lengths[row] > 0
        cts_vote(
            &self.profiles, by_profile, &self.labels[0],
            self.cache + self.starts[row] if is_cached else self.fresh, n, is_cached, self.k,
            &self.heap[0], &self.totals[0], out)

        cdef double total = 0, top = 0
        cdef int32_t c
        for c in range(self.n_classes):
            total += out[c]
        for c in range(self.n_classes):
            out[c] = out[c] * ((1 - PRIOR_SHARE) / total) + PRIOR_SHARE * self.prior[c]
            top = max(top, out[c])
        for c in range(self.n_classes):
            if out[c] > top - PROBABILITY_TIE:
                out[c] = top
