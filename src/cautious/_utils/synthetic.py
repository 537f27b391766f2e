"""Generated data for the demo."""

import numpy as np
from scipy import sparse

from ..kernels._structures import Int64s


def topic_counts(
    rng: np.random.Generator, labels: Int64s, n_words: int, lengths: Int64s, on_topic: float
) -> sparse.csr_array:
    """Return word counts of shape (documents, words), for documents of these classes and lengths.

    The share `on_topic` of the words comes from the class's vocabulary, and the rest from all.
    """
    n_classes = labels.max() + 1
    rows = np.repeat(np.arange(len(labels)), lengths)
    words = (n_words * rng.random(len(rows)) ** 2).astype(np.int64)  # a few words are common
    class_words = words - words % n_classes + labels[rows]
    words = np.where(rng.random(len(rows)) < on_topic, class_words, words) % n_words
    return sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(len(labels), n_words))


def citations(rng: np.random.Generator, labels: Int64s, n_links: int, inside: float) -> Int64s:
    """Return links of shape (links, 2): the share `inside` within a class, the rest at random."""
    sources, targets = rng.integers(len(labels), size=(2, n_links))
    sizes = np.bincount(labels)
    by_class = np.argsort(labels)
    starts = sizes.cumsum() - sizes
    peers = by_class[starts[labels[sources]] + rng.integers(sizes[labels[sources]])]
    return np.column_stack([sources, np.where(rng.random(n_links) < inside, peers, targets)])
