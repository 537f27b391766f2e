"""What the trees read: a node's own columns, and summaries of its neighbours'.

References
----------
Tang et al., "GADBench: Revisiting and Benchmarking Supervised Graph Anomaly Detection", 2023.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels._structures import Array, Int64s
from .columns import SUMMARISED
from .runs import Runs, class_sums
from .spreading import Relation, Sent, Spreader

_STEPS = 4096  # in a unit. Closer values differ by rounding, which no threshold should follow
_CHANNEL_COLUMNS = 192  # for the attributes of single channels, beside those of all together
_MOST_CHANNELS = 8
STATISTICS = "mean", "spread", "highest", "lowest"


class Block(NamedTuple):
    """Some columns. They are of the attributes and then the degree, of classes, or of links."""

    of: str  # "own", "attributes", "labels", "guesses", "degree" or "odds"
    statistic: str | None
    channel: int | None  # None for all together
    values: Array


def _mean(spreader: Spreader, relation: Relation, sent: Sent, nodes: Int64s) -> Array:
    sums = spreader.sum(relation, sent, nodes)
    sums /= np.maximum(relation.degrees[nodes, None], 1e-20)
    return sums


class Around:
    """The columns that no label enters."""

    def __init__(self, table: Array, spreader: Spreader | None) -> None:
        self.table, self.spreader = table, spreader
        if spreader is not None:
            values = np.c_[table[:, :SUMMARISED], np.log1p(spreader.degrees)]
            self.sent, self.means = spreader.send(values), spreader.send(spreader.mean(values))
            self.squares = None if spreader.members is None else spreader.send(values**2)

    def blocks(self, nodes: Int64s) -> Iterator[Block]:
        yield Block("own", None, None, self.table[nodes])
        if (spreader := self.spreader) is None:
            return
        if spreader.links is not None:
            summaries = spreader.summaries(self.sent, nodes)
            for i, statistic in enumerate(STATISTICS):
                yield Block("attributes", statistic, None, summaries[:, i])
        two_hops = _mean(spreader, spreader.union, self.means, nodes)
        yield Block("attributes", "two hops", None, two_hops)
        room = _CHANNEL_COLUMNS // self.sent.nodes.shape[1]
        for channel, relation in relations(spreader):
            yield Block("degree", None, channel, np.log1p(relation.degrees[nodes, None]))
            if (channel is not None or spreader.links is None) and (room := room - 1) >= 0:
                mean = _mean(spreader, relation, self.sent, nodes)
                yield Block("attributes", "mean", channel, mean)
                if self.squares and relation.shares and (room := room - 1) >= 0:
                    variance = _mean(spreader, relation, self.squares, nodes) - mean**2
                    yield Block("attributes", "variance", channel, variance)


class Labels:
    """The columns of the neighbours' labels and guesses, in every run."""

    def __init__(self, spreader: Spreader, runs: Runs, probabilities: Array, prior: Array) -> None:
        self.spreader, self.prior, self.shape = spreader, prior, probabilities.shape[1:]
        guesses = runs.clamp(probabilities.copy())
        self.labels, self.guesses = spreader.send(runs.labelled()), spreader.send(guesses)
        self.means = spreader.send(
            spreader.sum(spreader.union, self.guesses, scale=spreader.inverse)
        )

    def blocks(self, nodes: Int64s, run: Array | int) -> Iterator[Block]:
        def chosen(rows: Array) -> Array:
            return rows.reshape(len(rows), *self.shape)[np.arange(len(rows)), run]

        spreader = self.spreader
        two_hops = spreader.sum(spreader.union, self.means, nodes, spreader.inverse)
        two_hops -= spreader.echo[nodes, None] * self.guesses.nodes[nodes]
        yield Block("guesses", "two hops", None, each_class(chosen(two_hops)))
        for channel, relation in relations(spreader):
            counts = chosen(spreader.sum(relation, self.labels, nodes)).clip(0)
            shares = (counts + self.prior) / (class_sums(counts) + 1)
            guesses = chosen(_mean(spreader, relation, self.guesses, nodes))
            yield Block("labels", "count", channel, np.log1p(counts))
            yield Block("labels", "share", channel, each_class(shares))
            yield Block("guesses", "mean", channel, each_class(guesses))


def relations(spreader: Spreader) -> list[tuple[int | None, Relation]]:
    """All channels together, and the strongest by themselves."""
    channels = [(c, spreader.channels[c]) for c in spreader.ranking[:_MOST_CHANNELS]]
    if len(channels) == 1 and spreader.links is not None:
        return [(None, spreader.union)]
    return [*[(None, spreader.union)] * (len(channels) > 1), *channels]


def each_class(shares: Array) -> Array:
    """Of two shares, one says all."""
    return shares[:, 1:] if shares.shape[1] == 2 else shares


class Summaries(NamedTuple):
    around: Around
    labels: Labels | None

    def blocks(self, nodes: Int64s, run: Array | int, probabilities: Array) -> list[Block]:
        """`probabilities` are the linear models', for those nodes in that run."""
        odds = np.log(probabilities) - np.log1p(1e-6 - probabilities)
        labels = self.labels.blocks(nodes, run) if self.labels else ()
        return [*self.around.blocks(nodes), *labels, Block("odds", None, None, each_class(odds))]

    def __call__(self, nodes: Int64s, run: Array | int, probabilities: Array) -> Array:
        return as_rows(self.blocks(nodes, run, probabilities))


def as_rows(blocks: list[Block]) -> Array:
    rows = np.concatenate([block.values for block in blocks], axis=1, dtype=np.float32)
    rows *= _STEPS
    np.rint(rows, out=rows)
    rows /= _STEPS
    return np.ascontiguousarray(rows)
