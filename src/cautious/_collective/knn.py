"""k nearest neighbours over attributes and neighbours' labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._features.attributes import Block
from ..kernels import _backend, _checks
from ..kernels._structures import Classify, Distances, Flags, Floats, Int32s, Profiles
from .local_classifier import BaseClassifier, Trained, Training, to_shares

#: Attribute distances are kept between sweeps in this much memory. The rest are recomputed.
MAX_BYTES = 2**28
# Packed flags cost a bit for each column, and sparse ones about this many for each 1.
_BITS_PER_ENTRY = 256


class KNN(BaseClassifier):
    """The k-nearest-neighbour base classifier of `ICC` and `PGCC`.

    Every feature weighs the same: a flag that differs adds 1 to the distance, and a class's share
    of the neighbours (equation 1) adds its absolute difference. An unknown feature adds its
    expected distance. Each of the nearest votes with weight ``1 / (1 + distance)``, and nodes tied
    for the last places share them. Time grows as the known nodes times the unknown ones.

    Parameters
    ----------
    k : int
        How many vote; all the known nodes, if there are fewer.

    Examples
    --------
    >>> from cautious import ICC, Graph
    >>> graph = Graph([(0, 1), (1, 2), (3, 4), (4, 5)], directed=False)
    >>> model = ICC(KNN(k=2)).fit(graph.nodes, ["a", "a", None, "b", "b", None])
    >>> model.predict(graph.nodes[[2, 5]]).tolist()
    ['a', 'b']
    """

    def __init__(self, *, k: int = 11) -> None:
        self.k = k

    def _train(self, training: Training) -> Trained:
        k = min(_checks.whole_number(self.k, "k", 1), len(training.labels))
        return TrainedKNN(training.blocks, _profiles(training), training.labels, k)


def _profiles(training: Training) -> Profiles:
    shares, known = to_shares(training.counts, training.zeros)
    distinct, frequencies, expected, starts = [], [], [], [0]
    of_node = np.empty(known.shape, np.int64)
    for channel, rows in enumerate(known.T):
        own = shares[rows, channel]
        unique, which, counts = np.unique(own, axis=0, return_inverse=True, return_counts=True)
        of_node[rows, channel] = starts[-1] + which.ravel()
        starts.append(starts[-1] + len(unique))
        distinct.append(unique)
        frequencies.append(counts / max(len(own), 1))
        expected.append(_mean_distance(own))
    of_node = np.where(known, of_node, starts[-1] + np.arange(known.shape[1]))
    profiles = np.concatenate(distinct), np.concatenate(frequencies)
    return Profiles(np.array(starts, np.int64), *profiles, of_node, np.array(expected))


def _mean_distance(shares: Floats) -> float:
    """Over all pairs of rows. Once sorted, the i-th value is above i and below n - 1 - i others."""
    n = len(shares)
    signs = 2 * np.arange(n) - (n - 1)
    return max(float(2 * (signs @ np.sort(shares, axis=0)).sum() / max(n, 1) ** 2), 0.0)


@dataclass(frozen=True, eq=False)
class TrainedKNN:
    blocks: list[Block]
    profiles: Profiles
    labels: Int32s
    k: int

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        distances = _attribute_distances(blocks, self.blocks, len(zeros), len(self.labels))
        arrays = distances, self.profiles, self.labels, zeros
        classifier = _backend.active.NeighborClassifier(*arrays, self.k, MAX_BYTES)
        return classifier.bootstrap(), classifier


class _Side(NamedTuple):
    """One side of offsets + offsets - 2 * products."""

    offsets: Floats
    values: sparse.csr_array


def _attribute_distances(
    queries: list[Block], trains: list[Block], n_queries: int, n_train: int
) -> Distances:
    """Attributes as k-NN compares them: each kind on the scale of a flag that differs."""
    bits = np.zeros((n_queries, 0), np.uint64), np.zeros((n_train, 0), np.uint64)
    sides = [tuple(_Side(np.zeros(n), sparse.csr_array((n, 0))) for n in (n_queries, n_train))]
    for query, train in zip(queries, trains, strict=True):
        if query.values.shape[1] != train.values.shape[1]:
            raise ValueError("the model is damaged: its attributes do not match its encoder")
        if _can_pack(query) and _can_pack(train):
            bits = _pack(query.values), _pack(train.values)
        elif train.kind == "category":
            sides.append(_mismatch(query, train))
        elif train.kind in ("counts", "text"):
            sides.append(_cosine(query, train))
        else:
            sides.append(_squared_difference(query, train))
    offsets, values = [], []
    for parts in zip(*sides, strict=True):
        offsets.append(np.sum([part.offsets for part in parts], axis=0))
        values.append(sparse.hstack([part.values for part in parts], format="csr"))
    return Distances(*bits, offsets[0], offsets[1], values[0], values[1].T.tocsr())


def _can_pack(block: Block) -> bool:
    n_rows, width = block.values.shape
    is_compact = n_rows * width <= _BITS_PER_ENTRY * (block.values.nnz + n_rows)
    is_whole = block.kind == "flags" and not block.missing.nnz
    return is_whole and is_compact and bool((block.values.data == 1).all())


def _pack(flags: sparse.csr_array) -> NDArray[np.uint64]:
    bits = np.zeros((flags.shape[0], -(-flags.shape[1] // 64)), np.uint64)
    rows, columns = flags.nonzero()
    np.bitwise_or.at(bits, (rows, columns // 64), np.uint64(1) << (columns % 64).astype(np.uint64))
    return bits


def _squared_difference(query: Block, train: Block) -> tuple[_Side, ...]:
    """For flags and reals. A missing value is the mean, and adds the variance: its expectation."""
    n = np.maximum(train.values.shape[0] - train.missing.sum(axis=0), 1)
    mean = train.values.sum(axis=0) / n
    variance = np.maximum(train.values.power(2).sum(axis=0) / n - mean**2, 0)
    scale = 0.5 if train.kind == "reals" else 1  # the spread of a flag that is on half the time

    def side(block: Block) -> _Side:
        values = sparse.csr_array(block.values + block.missing.multiply(mean)) * scale
        return _Side(values.power(2).sum(axis=1) + block.missing @ variance * scale**2, values)

    return side(query), side(train)


def _mismatch(query: Block, train: Block) -> tuple[_Side, ...]:
    """1 where categories differ. Where the training node has none, the chance that they would."""
    frequencies = train.values.sum(axis=0) / train.values.nnz

    def widen(values: Any, column: Floats) -> sparse.csr_array:
        return sparse.hstack([values, sparse.csr_array(column[:, None])], format="csr")

    n_queries, n_train = query.values.shape[0], train.values.shape[0]
    return (
        _Side(np.ones(n_queries), widen(query.values, query.values @ frequencies) / 2),
        _Side(np.zeros(n_train), widen(train.values, 1 - train.values.sum(axis=1))),
    )


def _cosine(query: Block, train: Block) -> tuple[_Side, ...]:
    """Words by cosine, scaled so that documents of the usual length differ as their flags would."""
    length = train.values.nnz / train.values.shape[0]

    def side(block: Block) -> _Side:
        values = block.values.log1p()
        norms = np.sqrt(values.power(2).sum(axis=1))
        scales = np.sqrt(length) / np.where(norms > 0, norms, 1)
        scaled = sparse.csr_array(values.multiply(scales[:, None]))
        return _Side(np.full(len(norms), length), scaled)

    return side(query), side(train)
