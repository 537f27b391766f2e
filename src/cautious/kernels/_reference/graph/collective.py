"""Collective inference: figures 1 and 2 of McDowell, Gupta and Aha, from step 4 on.

Both loops take the same first four arguments:

channels
    The links. With each channel comes its reverse, unless it is its own.
labels
    Every node's label, with -1 for those to infer. It is not changed.
bootstrap
    Class probabilities of the nodes to infer, in order, from their attributes alone (step 3). Its
    shape is (nodes to infer, classes), and so is that of the result.
classify
    The trained local classifier (steps 1 and 2).

Only the compiled loops use `threads`, which changes no result.
"""

from collections.abc import Sequence

import numpy as np

from ..._structures import Classify, Floats, Int32s, Links
from ..sampling import sample_categorical, uniforms
from .neighbors import NeighborCounter

#: The share of a sampled distribution that is uniform, so that no probability is zero.
SMOOTHING = 1e-9
UNKNOWN = -1
#: The low bits of a float64 that a confidence drops, which leaves 32 of its fraction.
_DROPPED_BITS = 20


def icc(
    channels: Sequence[Links],
    labels: Int32s,
    bootstrap: Floats,
    classify: Classify,
    n_iter: int,
    favor_confident: bool,
    favor_train_links: bool,
    threads: int = 1,
) -> Floats:
    """Run iterative collective classification (figure 1), and return the last probabilities."""
    n_nodes, n_classes = bootstrap.shape
    rows = np.arange(n_nodes)
    features = _RelationalFeatures(channels, labels, n_classes)
    probabilities = bootstrap

    # Step 4: iterate.
    for iteration in range(n_iter + 1):
        predicted = probabilities.argmax(axis=1).astype(np.int32)
        if iteration == 0 and favor_train_links:
            # Step 5: at first, use only the labels that were given.
            predicted[:] = UNKNOWN
        elif favor_confident:
            # Step 6: commit to the most confident predictions, and to more of them each time.
            n_committed = iteration * n_nodes // n_iter
            commit_top_k(predicted, _confidence(probabilities, predicted), n_committed)
        # Step 7: compute the relational features from the given and the committed labels.
        counts = features.compute(predicted)
        # Step 8: classify every node again.
        probabilities = classify(rows, counts)
    return probabilities


def gibbs(
    channels: Sequence[Links],
    labels: Int32s,
    bootstrap: Floats,
    classify: Classify,
    n_iter: int,
    burn_in: int,
    seed: int,
    threads: int = 1,
) -> Floats:
    """Run Gibbs sampling (figure 2), and return how often each node took each label."""
    n_nodes, n_classes = bootstrap.shape
    rows = np.arange(n_nodes)
    features = _RelationalFeatures(channels, labels, n_classes)
    probabilities = bootstrap
    tally = np.zeros((n_nodes, n_classes))

    # Step 4: iterate.
    for iteration in range(n_iter):
        # Step 5: draw a label for every node.
        smoothed = probabilities * (1 - SMOOTHING) + SMOOTHING / n_classes
        sampled = sample_categorical(smoothed, uniforms(seed, iteration * n_nodes, n_nodes))
        # Step 6: count the draws that come after the burn-in.
        if iteration >= burn_in:
            tally[rows, sampled] += 1
        # Step 7: compute the relational features from the given and the sampled labels.
        counts = features.compute(sampled)
        # Step 8: classify every node again.
        probabilities = classify(rows, counts)
    return tally


def commit_top_k(labels: Int32s, confidence: Floats, k: int) -> None:
    """Set all but the k most confident known labels to -1, in place. The lower index wins a tie."""
    known = np.flatnonzero(labels >= 0)
    if k >= len(known):
        return
    confidence = confidence[known]
    best_dropped = np.partition(confidence, -k - 1)[-k - 1]
    is_kept = confidence > best_dropped
    tied = np.flatnonzero(confidence == best_dropped)
    is_kept[tied[: k - is_kept.sum()]] = True
    labels[known[~is_kept]] = UNKNOWN


def _confidence(probabilities: Floats, predicted: Int32s) -> Floats:
    """Return each node's top probability less one, rounded to 32 bits.

    Summing the other classes keeps near-certain nodes apart, where the top itself rounds to 1.
    Dropping the last bits makes nodes that are equal in theory tie on both backends.
    """
    is_other = np.arange(probabilities.shape[1]) != predicted[:, None]
    bits = np.where(is_other, probabilities, 0.0).sum(axis=1).view(np.int64)
    rounded = (bits + 2 ** (_DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
    return -rounded.view(np.float64)


class _RelationalFeatures:
    """The counts of neighbours' labels around the nodes to infer."""

    def __init__(self, channels: Sequence[Links], labels: Int32s, n_classes: int) -> None:
        self.labels = labels.copy()
        self.nodes = np.flatnonzero(labels < 0)
        self.counters = [NeighborCounter(links, self.nodes, n_classes) for links in channels]
        self.counts = np.empty((len(self.nodes), len(channels), n_classes))

    def compute(self, inferred: Int32s) -> Floats:
        """Return (nodes, channels, classes), given a label or -1 for each node to infer.

        The next call overwrites the result.
        """
        self.labels[self.nodes] = inferred
        for channel, counter in enumerate(self.counters):
            self.counts[:, channel] = counter(self.labels)
        return self.counts
