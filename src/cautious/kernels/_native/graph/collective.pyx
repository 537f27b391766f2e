"""Collective inference: figures 1 and 2 of McDowell, Gupta and Aha, from step 4 on.

_reference/graph/collective.py has the plain loops. These give the same results, but classify only
the nodes whose neighbours' labels have changed.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ..csrc cimport *
from ..signals cimport poll
from .neighbors cimport NodeLabels, borrow_links

from functools import partial

import numpy as np

from ..._reference.graph.collective import SMOOTHING
from ..._threads import over_ranges

cdef enum:
    SWEEP_RANGE = 16384  # nodes that a thread classifies at a time
    COMMIT_RANGE = 65536  # and that it commits at a time
    SAMPLE_SIZE = 4096  # confidences from which the k-th highest is estimated
    LEEWAY = 128  # four standard deviations of a rank in that sample


def icc(channels, labels, bootstrap, classify, int64_t n_iter, bint favor_confident,
        bint favor_train_links, threads=1):
    cdef _Sweep sweep
    cdef int64_t n_nodes = len(bootstrap)
    cdef int64_t iteration, n_committed
    cdef int32_t[::1] changed
    with over_ranges(threads) as run:
        sweep = _Sweep(channels, labels, bootstrap, classify, run)
        if n_nodes == 0:
            return sweep.probabilities.base
        if not favor_train_links:
            sweep.rank_bootstrap(bootstrap)

        # Step 4: iterate.
        for iteration in range(n_iter + 1):
            if iteration == 0 and favor_train_links:
                # Step 5: at first, use only the labels that were given.
                changed = sweep.best[:0]
            else:
                # Step 6: commit to the most confident predictions, and to more of them each time.
                n_committed = iteration * n_nodes // n_iter if favor_confident else n_nodes
                changed = recommit(
                    sweep.inferred.base, sweep.best.base, sweep.confidence.base, n_committed,
                    sweep.in_threads)
            # Steps 7 and 8: compute the relational features, and classify again.
            sweep.wants_ranks = iteration < n_iter
            with nogil:
                sweep.run(changed, changed.shape[0])
                poll(&sweep.work, 2**13)
        return sweep.probabilities.base


def gibbs(channels, labels, bootstrap, classify, n_iter, burn_in, seed, threads=1):
    with over_ranges(threads) as run:
        sweep = _Sweep(channels, labels, bootstrap, classify, run)
        sweep.probabilities.base[:] = bootstrap
        return _gibbs(sweep, n_iter, burn_in, seed)


cdef _gibbs(_Sweep sweep, int64_t n_iter, int64_t burn_in, uint64_t seed):
    cdef int64_t n_nodes = sweep.n_nodes
    cdef int32_t n_classes = sweep.n_classes
    cdef double[:, ::1] probabilities = sweep.probabilities
    cdef int32_t[::1] inferred = sweep.inferred
    cdef int32_t[::1] changed = np.empty(n_nodes, np.int32)
    cdef double[:, ::1] tally = np.zeros((n_nodes, n_classes))
    cdef double[::1] smoothed = np.empty(n_classes)
    cdef double kept_share = 1 - SMOOTHING
    cdef double uniform_share = SMOOTHING / n_classes
    cdef double uniform
    cdef int64_t iteration, i, n_changed
    cdef int32_t k, sampled
    if n_nodes == 0:
        return tally.base
    with nogil:
        # Step 4: iterate.
        for iteration in range(n_iter):
            n_changed = 0
            for i in range(n_nodes):
                # Step 5: draw a label.
                for k in range(n_classes):
                    smoothed[k] = probabilities[i, k] * kept_share + uniform_share
                uniform = cts_uniform(seed, iteration * n_nodes + i)
                sampled = max(cts_sample(&smoothed[0], n_classes, uniform), 0)
                changed[n_changed] = i  # kept only if it changed, which no branch could predict
                n_changed += inferred[i] != sampled
                inferred[i] = sampled
                # Step 6: count the draws that come after the burn-in.
                if iteration >= burn_in:
                    tally[i, sampled] += 1
                poll(&sweep.work, n_classes)
            # Steps 7 and 8: compute the relational features, and classify again.
            sweep.run(changed, n_changed)
    return tally.base


def commit_top_k(int32_t[::1] labels, const double[::1] confidence, int64_t k):
    if labels.shape[0]:
        with nogil:
            check(cautious_commit_top_k(&labels[0], &confidence[0], labels.shape[0], k))


def recommit(committed, best, confidence, int64_t k, in_threads):
    """Set `committed` to the top k of `best`, and return rows that include all that changed.

    A sample nearly always brackets the k-th highest confidence. One pass, which threads can share,
    then settles the rows outside the bracket, and `commit_top_k` has only the few inside.
    """
    for low, high in (_bracket(confidence, k), (-np.inf, np.inf)):
        job = partial(_settle, committed, best, confidence, low, high)
        parts = in_threads(job, len(best), COMMIT_RANGE) if in_threads else [job(0, len(best))]
        n_above, changed, inside = zip(*parts)
        inside = np.concatenate(inside)
        places_left = k - sum(n_above)
        if 0 <= places_left <= len(inside):
            break
    labels = best[inside]
    commit_top_k(labels, confidence[inside], places_left)
    committed[inside] = labels
    return np.concatenate([*changed, inside])


cdef tuple _bracket(confidence, int64_t k):
    """Return two numbers that the k-th highest confidence is likely to lie between."""
    cdef int64_t n = len(confidence)
    if k == n:
        return -np.inf, -np.inf
    if n < 8 * SAMPLE_SIZE:
        return -np.inf, np.inf
    sample = np.r_[-np.inf, np.sort(confidence[:: n // SAMPLE_SIZE]), np.inf]
    rank = (n - k) * len(sample) // n
    return tuple(sample.take([rank - LEEWAY, rank + LEEWAY], mode="clip"))


def _settle(
    int32_t[::1] committed, const int32_t[::1] best, const double[::1] confidence, double low,
    double high, int64_t start, int64_t stop
):
    """Commit the rows above a bracket, and set the others to -1.

    Returns how many are above it, the rows outside it that changed, and the rows inside it.
    """
    cdef int32_t[::1] changed = np.empty(stop - start, np.int32)
    cdef int32_t[::1] inside = np.empty(stop - start, np.int32)
    cdef int64_t i, n_above = 0, n_changed = 0, n_inside = 0
    cdef int32_t label, is_above, is_inside
    with nogil:
        for i in range(start, stop):  # none of this can be predicted, so there is no branch
            is_above = confidence[i] > high
            is_inside = (confidence[i] >= low) - is_above
            label = best[i] | (is_above - 1)
            changed[n_changed] = inside[n_inside] = i
            n_changed += (label != committed[i]) & (is_inside ^ 1)
            n_inside += is_inside
            n_above += is_above
            committed[i] = label
    return n_above, changed.base[:n_changed], inside.base[:n_inside]


cdef class Classifier:
    """A `Classify` that the loops can call without the GIL."""

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 nogil:
        """From counts (n, channels, classes), write probabilities (n, classes)."""
        with gil:
            raise NotImplementedError

    cdef int rank(
        self, const int64_t *rows, int64_t n, const double *counts, double *out,
        const cts_ranks *ranks
    ) except -1 nogil:
        """Set the nodes' ranks, and return whether `out` has their probabilities too."""
        cdef int64_t i
        self.classify(rows, n, counts, out)
        for i in range(n):
            cts_rank_node(ranks, rows[i], out + i * self.n_classes, self.n_classes)
        return True

    def __call__(self, const int64_t[::1] rows, const double[:, :, ::1] counts):
        cdef double[:, ::1] out = np.empty((rows.shape[0], self.n_classes))
        cdef int64_t n, start = 0, work = 0
        with nogil:
            while start < rows.shape[0]:
                n = min(self.block_size, rows.shape[0] - start)
                self.classify(
                    &rows[start], n, &counts[start, 0, 0] if self.n_channels else NULL,
                    &out[start, 0])
                poll(&work, n * self.cost)
                start += n
        return out.base


@cython.final
cdef class _Callback(Classifier):
    """A `Classify` written in Python, which takes the GIL once for each large block."""

    cdef object function

    def __init__(self, function, int32_t n_channels, int32_t n_classes):
        self.function = function
        self.n_channels = n_channels
        self.n_classes = n_classes
        self.block_size = max(1, 2**22 // (n_classes * (n_channels + 1)))

    cdef int classify(
        self, const int64_t *rows, int64_t n, const double *counts, double *out
    ) except -1 with gil:
        cdef int64_t[::1] rows_copy = np.empty(n, np.int64)
        cdef double[:, :, ::1] counts_copy = np.empty((n, self.n_channels, self.n_classes))
        memcpy(&rows_copy[0], rows, n * sizeof(int64_t))
        memcpy(&counts_copy[0, 0, 0], counts, n * self.n_channels * self.n_classes * sizeof(double))
        cdef const double[:, ::1] result = np.ascontiguousarray(
            self.function(rows_copy.base, counts_copy.base)).reshape(n, self.n_classes)
        memcpy(out, &result[0, 0], n * self.n_classes * sizeof(double))
        return 0


@cython.final
cdef class _Block:
    """One thread's room for the nodes that are classified together."""

    cdef int64_t[::1] rows  # their positions among the nodes to infer
    cdef int64_t[::1] nodes  # and among all nodes
    cdef double[:, :, ::1] counts
    cdef double[:, ::1] out
    cdef int64_t work

    def __init__(self, int64_t size, int32_t n_channels, int32_t n_classes):
        self.rows = np.empty(size, np.int64)
        self.nodes = np.empty(size, np.int64)
        self.counts = np.empty((size, n_channels, n_classes))
        self.out = np.empty((size, n_classes))


@cython.final
cdef class _Sweep:
    """Steps 7 and 8, for the nodes that are stale: those whose neighbours' labels have changed.

    Late in a chain that is few of them. A channel's reverse is among the channels, so the nodes
    that read a label are that node's own neighbours.

    It owns all that its threads touch, since after Ctrl-C they can outlive the loop that calls it.
    """

    cdef object channels
    cdef cautious_links *links  # which point into the channels
    cdef int32_t n_channels, n_classes
    cdef Classifier classifier
    cdef object in_threads  # the `run` of `over_ranges`, or None for a single range
    cdef _Block block
    cdef int64_t work

    # For every node.
    cdef NodeLabels labels
    cdef uint8_t[::1] stale
    cdef bint all_stale

    # For the nodes to infer.
    cdef int64_t n_nodes
    cdef int64_t[::1] nodes
    cdef int32_t[::1] inferred  # their labels for the next sweep, or -1
    cdef double[:, ::1] probabilities
    cdef int32_t[::1] best
    cdef double[::1] confidence
    cdef cts_ranks ranks  # which points into those two
    cdef bint wants_ranks  # in place of probabilities, as ICC does until its last sweep
    cdef bint skipped_probabilities  # whether a classifier has given only ranks

    def __init__(self, channels, labels, bootstrap, classify, in_threads):
        self.n_nodes, self.n_classes = bootstrap.shape
        self.channels = tuple(channels)
        self.n_channels = len(channels)
        self.links = <cautious_links *> malloc(self.n_channels * sizeof(cautious_links))
        if not self.links:
            raise MemoryError
        for channel, links in enumerate(self.channels):
            self.links[channel] = borrow_links(links)
        if not isinstance(classify, Classifier):
            classify = _Callback(classify, self.n_channels, self.n_classes)
        self.classifier = classify
        self.in_threads = in_threads if self.n_nodes > SWEEP_RANGE else None
        self.block = self.new_block()

        self.labels = NodeLabels(labels, self.n_classes)
        self.stale = np.zeros(len(labels), np.uint8)
        self.all_stale = True

        self.nodes = np.flatnonzero(labels < 0).astype(np.int64, copy=False)
        self.inferred = np.full(self.n_nodes, -1, np.int32)
        self.probabilities = np.empty(bootstrap.shape)
        self.best = np.empty(self.n_nodes, np.int32)
        self.confidence = np.empty(self.n_nodes)
        if self.n_nodes:
            self.ranks = cts_ranks(&self.best[0], &self.confidence[0])

    def __dealloc__(self):
        free(self.links)

    cdef _Block new_block(self):
        size = max(1, min(self.classifier.block_size, self.n_nodes))
        return _Block(size, self.n_channels, self.n_classes)

    cdef int rank_bootstrap(self, bootstrap) except -1:
        """Start from the probabilities that the attributes alone give."""
        cdef int64_t i
        self.probabilities.base[:] = bootstrap
        with nogil:
            for i in range(self.n_nodes):
                cts_rank_node(&self.ranks, i, &self.probabilities[i, 0], self.n_classes)
                poll(&self.work, self.n_classes)
        return 0

    cdef int run(self, const int32_t[::1] changed, int64_t n_changed) except -1 nogil:
        """Sweep once. The first `n_changed` of `changed` include every row with a new label."""
        if self.skipped_probabilities and not self.wants_ranks:
            self.all_stale = True
        self.relabel(changed, n_changed)
        if self.in_threads is None or not self.classifier.is_thread_safe:
            self.classify_range(self.block, 0, self.n_nodes)
        else:
            with gil:
                self.in_threads(self.classify_in_thread, self.n_nodes, SWEEP_RANGE)
        self.all_stale = False
        return poll(&self.work, self.n_nodes + 1)

    cdef int relabel(self, const int32_t[::1] changed, int64_t n_changed) except -1 nogil:
        """Copy the new labels to `labels`, and mark the nodes that they make stale."""
        cdef cts_labels labels = self.labels.view
        cdef int64_t i, node, n_links = 0
        for i in range(self.n_channels):
            n_links += self.links[i].n_links
        # When the changes reach most nodes anyway, finding out which costs more than it saves.
        cdef double n_all_nodes = self.stale.shape[0]
        if n_changed * (n_links / n_all_nodes) > 1.5 * n_all_nodes:
            self.all_stale = True
        for i in range(n_changed):
            node = self.nodes[changed[i]]
            if not self.all_stale and labels.wide[node] != self.inferred[changed[i]]:
                self.mark_neighbors(node)
            cts_set_label(&labels, node, self.inferred[changed[i]])
        return 0

    cdef int mark_neighbors(self, int64_t node) except -1 nogil:
        cdef const cautious_links *links
        cdef int64_t link, start, stop
        cdef uint64_t neighbor
        cdef int32_t channel
        cdef uint8_t *stale = &self.stale[0]
        for channel in range(self.n_channels):
            links = &self.links[channel]
            # The arrays may be a memory map, which another program can rewrite.
            start, stop = max(links.indptr[node], 0), min(links.indptr[node + 1], links.n_links)
            for link in range(start, stop):
                if links.index_size == 4:
                    neighbor = (<const int32_t *> links.indices)[link]
                else:
                    neighbor = (<const int64_t *> links.indices)[link]
                if neighbor < <uint64_t> links.n_nodes:
                    stale[neighbor] = True
            poll(&self.work, stop - start)
        return 0

    def classify_in_thread(self, int64_t start, int64_t stop):
        cdef _Block block = self.new_block()
        with nogil:
            self.classify_range(block, start, stop)

    cdef int classify_range(self, _Block block, int64_t start, int64_t stop) except -1 nogil:
        """Gather a range's stale nodes into blocks, and classify those."""
        cdef int64_t *block_rows = &block.rows[0]
        cdef int64_t *block_nodes = &block.nodes[0]
        cdef int64_t block_size = block.rows.shape[0]
        cdef const int64_t *nodes = &self.nodes[0]
        cdef uint8_t *stale = &self.stale[0]
        cdef uint8_t all_stale = self.all_stale
        cdef int64_t i, node, n = 0
        for i in range(start, stop):
            node = nodes[i]
            block_rows[n] = i
            block_nodes[n] = node
            n += stale[node] | all_stale  # kept only if stale, which no branch could predict
            stale[node] = False
            if n == block_size:
                self.classify_block(block, n)
                n = 0
        return self.classify_block(block, n) if n else 0

    cdef int classify_block(self, _Block block, int64_t n) except -1 nogil:
        cdef int64_t cost = self.classifier.cost
        cdef int32_t channel
        for channel in range(self.n_channels):
            self.labels.count(
                &self.links[channel], &block.nodes[0], n, &block.counts[0, channel, 0],
                <int64_t> self.n_channels * self.n_classes)
            cost += self.links[channel].n_links // self.links[channel].n_nodes

        cdef const int64_t *rows = &block.rows[0]
        cdef const double *counts = &block.counts[0, 0, 0]
        cdef bint has_probabilities = True
        if self.wants_ranks:
            has_probabilities = self.classifier.rank(rows, n, counts, &block.out[0, 0], &self.ranks)
        else:
            self.classifier.classify(rows, n, counts, &block.out[0, 0])

        cdef int64_t i
        if has_probabilities:
            for i in range(n):
                memcpy(&self.probabilities[rows[i], 0], &block.out[i, 0],
                       self.n_classes * sizeof(double))
        elif not self.skipped_probabilities:  # threads share it, so it is not written again
            self.skipped_probabilities = True
        return poll(&block.work, n * cost)
