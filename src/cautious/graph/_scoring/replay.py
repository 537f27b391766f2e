"""What every node sent in a pass over the graph, and a spreader that reads it back."""

from itertools import pairwise
from typing import Any

import numpy as np

from ...kernels._structures import Array, Int64s
from .._channels import Channel
from .._stack.spreading import Sent, Spreader
from .._stack.stack import LinkModel
from .growing import Growing, GrowingGraph, Patch

_KEPT_FROM = 64  # rows of a group, from which its sum is kept and not made at each use
_SUMMED_AT_FIRST = 1000  # rows, from which that would take too long at the first use


class Recording(Spreader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sent: list[Array] = []

    def send(self, values: Array, *, again: bool = False) -> Sent:
        sent = super().send(values)
        self.sent[len(self.sent) - again :] = [sent.nodes]
        return sent


class Table:
    """Arrays side by side, with a row for each node. They are not copied, since they are large."""

    def __init__(self, arrays: list[Array]) -> None:
        edges = np.cumsum([0, *(array.shape[1] for array in arrays)]).tolist()
        self.arrays, self.spans = arrays, [slice(*pair) for pair in pairwise(edges)]
        self._first, self._added = len(arrays[0]), Growing(np.zeros((0, edges[-1]), np.float32))

    def take(self, nodes: Int64s) -> Array:
        old, is_added = np.minimum(nodes, self._first - 1), nodes >= self._first
        rows = np.concatenate([own.take(old, 0) for own in self.arrays], 1, dtype=np.float32)
        rows[is_added] = self._added.rows[nodes[is_added] - self._first]
        return rows

    def put(self, nodes: Int64s, rows: Array) -> None:
        is_old = nodes < self._first
        for array, span in zip(self.arrays, self.spans, strict=True):
            array[nodes[is_old]] = rows[is_old, span]
        self._added.rows[nodes[~is_old] - self._first] = rows[~is_old]

    def append(self, row: Array) -> None:
        self._added.append(row)


class Record(Table):
    """What each node sent at each step, and the sums of that in large groups."""

    def __init__(self, sent: list[Array], graph: GrowingGraph) -> None:
        super().__init__(sent)
        self._graph = graph
        self._sums: dict[tuple[Channel, int], Array] = {}
        for channel, key in graph.shared.items():
            for code in np.flatnonzero(key.sizes.rows >= _SUMMED_AT_FIRST).tolist():
                self.group_sum(channel, code)

    def group_sum(self, channel: Channel, code: int) -> Array:
        if (total := self._sums.get((channel, code))) is None:
            members = self._graph.shared[channel].members(code)
            parts = np.split(members, range(_SUMMED_AT_FIRST, len(members), _SUMMED_AT_FIRST))
            total = np.sum([self.take(own).sum(axis=0, dtype=np.float64) for own in parts], axis=0)
            if len(members) >= _KEPT_FROM:
                self._sums[channel, code] = total
        return total

    def update(self, near: Int64s, rows: Array) -> None:
        """Take up what the newest node of the graph sent, and then those near it."""
        nodes, changes = np.append(self._graph.n - 1, near), rows.copy()
        changes[1:] -= self.take(near)
        for channel, key in self._graph.shared.items():
            for code, change in zip(key.codes.rows[nodes].tolist(), changes, strict=True):
                if (channel, code) in self._sums:
                    self._sums[channel, code] += change
        self.put(near, rows[1:])
        self.append(rows[0])


class Replay(Recording):
    """The nodes of a patch send their own values, and all others those on record."""

    def __init__(self, links: LinkModel, patch: Patch, record: Record) -> None:
        n_sources = 1 + len(patch.near) + len(patch.beyond)
        super().__init__(links.channels, patch.parts, links.strengths, 1, n_sources)
        self._spans, self._beyond = record.spans, record.take(patch.beyond)
        self._others = self._beyond[:0]  # each group's sum, without the nodes of the patch
        if patch.groups:
            before = np.concatenate([np.zeros((1, self._beyond.shape[1])), record.take(patch.near)])
            sums = np.array([record.group_sum(*group) for group in patch.groups])
            self._others = (sums - Spreader.send(self, before).groups).astype(np.float32)

    def send(self, values: Array, *, again: bool = False) -> Sent:
        nodes, groups = super().send(values, again=again)
        span = self._spans[len(self.sent) - 1]
        return Sent(np.concatenate([nodes, self._beyond[:, span]]), groups + self._others[:, span])
