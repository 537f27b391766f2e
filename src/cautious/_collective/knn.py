"""k nearest neighbours over attributes and neighbours' labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._features.attributes import Block
from ..kernels import _backend, _checks
from ..kernels._structures import Classify, Distances, Flags, Floats, Int32s, Profiles
from .local_classifier import BaseClassifier, LocalModel, Training, to_shares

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

    def _train(self, training: Training) -> LocalModel:
        k = min(_checks.whole_number(self.k, "k", 1), len(training.labels))
        return TrainedKNN(training.blocks, _profiles(training), training.labels, k)


@dataclass(frozen=True, eq=False)
class TrainedKNN:
    """A trained `KNN`: the attributes, relational features and labels of the known nodes."""

    blocks: list[Block]
    profiles: Profiles
    labels: Int32s
    k: int

    def prepare(self, blocks: list[Block], zeros: Flags) -> tuple[Floats, Classify]:
        distances = _attribute_distances(blocks, self.blocks, len(zeros), len(self.labels))
        classifier = _backend.active.NeighborClassifier(
            distances, self.profiles, self.labels, zeros, self.k, MAX_BYTES
        )
        return classifier.bootstrap(), classifier


def _profiles(training: Training) -> Profiles:
    """Return the distinct class shares in each channel, and which of them each node has."""
    shares, is_known = to_shares(training.counts, training.zeros)
    n_channels = is_known.shape[1]
    starts = [0]
    distinct = []
    frequencies = []
    expected = []
    of_node = np.empty(is_known.shape, np.int64)
    for channel, rows in enumerate(is_known.T):
        known_shares = shares[rows, channel]
        unique, inverse, counts = np.unique(
            known_shares, axis=0, return_inverse=True, return_counts=True
        )
        of_node[rows, channel] = starts[-1] + inverse.ravel()
        starts.append(starts[-1] + len(unique))
        distinct.append(unique)
        frequencies.append(counts / max(len(known_shares), 1))
        expected.append(_mean_distance(known_shares))
    return Profiles(
        starts=np.array(starts, np.int64),
        shares=np.concatenate(distinct),
        frequencies=np.concatenate(frequencies),
        of_node=np.where(is_known, of_node, starts[-1] + np.arange(n_channels)),
        expected=np.array(expected),
    )


def _mean_distance(shares: Floats) -> float:
    """Return the mean L1 distance over all pairs of rows, without listing the pairs.

    In a sorted column of n values, the i-th is above i others and below n - 1 - i.
    """
    n = len(shares)
    multiples = 2 * np.arange(n) - (n - 1)
    return max(float(2 * (multiples @ np.sort(shares, axis=0)).sum() / max(n, 1) ** 2), 0.0)


class _Side(NamedTuple):
    """The queries' or the training nodes' part in a distance.

    From query i to training node j, it is the sum of their offsets, less twice the dot product of
    their values.
    """

    offsets: Floats
    values: sparse.csr_array

    @classmethod
    def joined(cls, parts: list["_Side"], n_rows: int) -> "_Side":
        """Return the side whose distances are the sum of those of `parts`, which may be none."""
        parts = [cls(np.zeros(n_rows), sparse.csr_array((n_rows, 0))), *parts]
        offsets = np.sum([part.offsets for part in parts], axis=0)
        return cls(offsets, sparse.hstack([part.values for part in parts], format="csr"))


def _attribute_distances(
    query_blocks: list[Block], train_blocks: list[Block], n_queries: int, n_train: int
) -> Distances:
    """Arrange the attributes for k-NN, with each kind on the scale of a flag that differs."""
    query_bits = np.zeros((n_queries, 0), np.uint64)
    train_bits = np.zeros((n_train, 0), np.uint64)
    sides = []
    for query, train in zip(query_blocks, train_blocks, strict=True):
        if query.values.shape[1] != train.values.shape[1]:
            raise ValueError("the model is damaged: its attributes do not match its encoder")
        if _can_pack(query) and _can_pack(train):
            query_bits = _pack(query.values)
            train_bits = _pack(train.values)
        elif train.kind == "category":
            sides.append(_mismatch(query, train))
        elif train.kind in ("counts", "text"):
            sides.append(_cosine(query, train))
        else:
            sides.append(_squared_difference(query, train))
    query_side = _Side.joined([side for side, _ in sides], n_queries)
    train_side = _Side.joined([side for _, side in sides], n_train)
    return Distances(
        query_bits=query_bits,
        train_bits=train_bits,
        query_offsets=query_side.offsets,
        train_offsets=train_side.offsets,
        query=query_side.values,
        train=train_side.values.T.tocsr(),
    )


def _can_pack(block: Block) -> bool:
    n_rows, width = block.values.shape
    is_compact = n_rows * width <= _BITS_PER_ENTRY * (block.values.nnz + n_rows)
    is_complete = block.kind == "flags" and not block.missing.nnz
    return is_complete and is_compact and bool((block.values.data == 1).all())


def _pack(flags: sparse.csr_array) -> NDArray[np.uint64]:
    """Return each row's flags as the bits of 64-bit words."""
    n_rows, width = flags.shape
    bits = np.zeros((n_rows, (width + 63) // 64), np.uint64)
    rows, columns = flags.nonzero()
    np.bitwise_or.at(bits, (rows, columns // 64), np.uint64(1) << (columns % 64).astype(np.uint64))
    return bits


def _squared_difference(query: Block, train: Block) -> tuple[_Side, _Side]:
    """Compare flags or reals. A missing value is the mean, and adds the variance, as expected."""
    n_present = np.maximum(train.values.shape[0] - train.missing.sum(axis=0), 1)
    mean = train.values.sum(axis=0) / n_present
    variance = np.maximum(train.values.power(2).sum(axis=0) / n_present - mean**2, 0)
    scale = 0.5 if train.kind == "reals" else 1  # the spread of a flag that is on half the time

    def side(block: Block) -> _Side:
        values = sparse.csr_array(block.values + block.missing.multiply(mean)) * scale
        return _Side(values.power(2).sum(axis=1) + block.missing @ variance * scale**2, values)

    return side(query), side(train)


def _mismatch(query: Block, train: Block) -> tuple[_Side, _Side]:
    """Count 1 where categories differ, or the chance of that if the training node has none."""
    frequencies = train.values.sum(axis=0) / train.values.nnz

    def widen(values: Any, column: Floats) -> sparse.csr_array:
        return sparse.hstack([values, sparse.csr_array(column[:, None])], format="csr")

    n_queries = query.values.shape[0]
    n_train = train.values.shape[0]
    return (
        _Side(np.ones(n_queries), widen(query.values, query.values @ frequencies) / 2),
        _Side(np.zeros(n_train), widen(train.values, 1 - train.values.sum(axis=1))),
    )


def _cosine(query: Block, train: Block) -> tuple[_Side, _Side]:
    """Compare words by cosine, scaled so that texts of the usual length differ as flags would."""
    length = train.values.nnz / train.values.shape[0]

    def side(block: Block) -> _Side:
        values = block.values.log1p()
        norms = np.sqrt(values.power(2).sum(axis=1))
        scales = np.sqrt(length) / np.where(norms > 0, norms, 1)
        scaled = sparse.csr_array(values.multiply(scales[:, None]))
        return _Side(np.full(len(norms), length), scaled)

    return side(query), side(train)
