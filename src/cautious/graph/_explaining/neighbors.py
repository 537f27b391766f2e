"""A node's neighbours: what each says, and how it is related."""

from typing import Any, NamedTuple

import numpy as np

from ...kernels._structures import Array, Floats, Int64s
from .._graph import Graph
from .._keys import Key
from .._stack.inference import Inferred, Stacked
from .._stack.spreading import pair_weights
from .results import NodeEvidence, percent

_MOST_MEMBERS = 64  # of a group that are weighed one by one: those of its rarest classes
_VERBS = {"out": "is linked to", "in": "links to it", "both": "is linked"}


class Near(NamedTuple):
    """A node's neighbours, channel after channel, and each one's log likelihood by class."""

    nodes: Int64s
    channels: Int64s
    terms: Floats


class Neighbors:
    def __init__(self, stacked: Stacked, graph: Graph, found: Inferred, names: list[Any]) -> None:
        self._graph, self._found, self._names = graph, found, names
        self.channels, self._links = stacked.channels, stacked.usual.stack.links
        self._relations = graph._relations(self.channels) if self._links else []
        self._guesses = found.probabilities.argmax(axis=1)
        self._shares, self._members = [], {}
        for unit, counts in zip(
            self._links.units if self._links else (), stacked.class_links, strict=False
        ):
            shares = counts / unit + 1
            self._shares.append(shares / shares.sum(axis=1, keepdims=True))
        for channel, key in enumerate(self._relations):
            if isinstance(key, Key):
                usual = found.probabilities @ found.probabilities.mean(axis=0)
                order = np.lexsort((usual, key.codes))[np.count_nonzero(key.codes < 0) :]
                cells = (key.codes * np.int64(len(names)) + self._guesses)[found.is_known]
                self._members[channel] = order, np.append(0, key.sizes.cumsum()), np.sort(cells)

    def of(self, row: int, channel: int | None) -> Int64s:
        """Those by one channel or by any. A large group gives an even sample."""
        every = range(len(self.channels)) if channel is None else [channel]
        return np.unique(np.concatenate([self._ends(row, own, evenly=True) for own in every]))

    def is_sampled(self, row: int) -> bool:
        keys = (own for own in self._relations if isinstance(own, Key) and own.codes[row] >= 0)
        return any(key.sizes[key.codes[row]] > _MOST_MEMBERS for key in keys)

    def near(self, row: int) -> Near:
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, len(self._names))))]
        for c, relation in enumerate(self._relations):
            assert self._links
            weights: Any = self._links.strengths[self.channels[c].link_type]
            nodes = self._ends(row, c, evenly=False)
            if isinstance(relation, Key):
                weights *= pair_weights(relation.sizes[relation.codes[row]]) if len(nodes) else 0
            elif relation.weights is not None:
                own = relation.weights[slice(*relation.indptr[row : row + 2]), None]
                weights *= own / self._links.units[c]
            terms = weights * np.log(self._found.probabilities[nodes] @ self._shares[c].T)
            parts.append((nodes, np.full(len(nodes), c), terms))
        return Near(*map(np.concatenate, zip(*parts, strict=True)))

    def evidence(self, row: int, node: int, channels: list[int], weight: float) -> NodeEvidence:
        """`channels` are those that join the two, from the one that says most."""
        (id,), is_known = self._graph._ids.at(np.array([node])).tolist(), self._found.is_known[node]
        label, chance = self._names[self._guesses[node]], self._found.probabilities[node].max()
        status = f"known {label}" if is_known else f"guessed {label} ({percent(chance)})"
        named = [(*self.channels[c], self.value(row, c)) for c in channels]
        ways = [
            _VERBS[way] + f" by {name}" * (name is not None)
            for name, way, _ in named
            if way != "shared"
        ]
        if shared := [f"{name} = {value}" for name, way, value in named if way == "shared"]:
            ways.append(f"shares {', '.join(shared)}")
        return NodeEvidence(
            text=f"{'node ' * isinstance(id, int)}{id} is {status}, and {' and '.join(ways)}",
            weight=weight,
            kind="neighbor",
            name=id,
            value=self.value(row, channels[0]),
            label=label,
            is_known=bool(is_known),
            link_type=self.channels[channels[0]].link_type,
        )

    def census(self, row: int, channel: int | None, classes: tuple[int, int]) -> str:
        """How many neighbours there are, and how many are known to be of two classes."""
        if channel is None and len(self.channels) == 1:
            channel = 0
        if isinstance(key := None if channel is None else self._relations[channel], Key):
            assert channel is not None
            if (code := int(key.codes[row])) < 0:
                return f"{self.channels[channel].link_type} is blank"
            wanted, cells = code * len(self._names) + np.array(classes), self._members[channel][2]
            counts = cells.searchsorted(wanted, "right") - cells.searchsorted(wanted)
            counts -= self._found.is_known[row] & (self._guesses[row] == np.array(classes))
            n = int(key.sizes[code]) - 1
        elif channel is None and self.is_sampled(row):
            return "the labels of its many neighbours"
        else:
            nodes = self.of(row, channel)
            known = self._guesses[nodes[self._found.is_known[nodes]]]
            counts, n = (known[:, None] == classes).sum(axis=0), len(nodes)
        head = f"{n:,} neighbour{'s' * (n != 1)}" if n else "no neighbours"
        known_ones = ", ".join(
            f"{count:,} known {self._names[k]}" for k, count in zip(classes, counts, strict=True)
        )
        tail = f": {known_ones}" if counts.any() else ": none known to be either" * bool(n)
        return f"{head}{self.by(row, channel)}{tail}"

    def by(self, row: int, channel: int | None) -> str:
        if channel is None:
            return ""
        name, direction = self.channels[channel]
        if direction == "shared":
            return f" by {name} = {self.value(row, channel)}"
        if name is None and direction == "both":
            return " by links" * (len(self.channels) > 1)
        kind = "" if name is None else f" {name}"
        return f" by{ {'out': ' outgoing', 'in': ' incoming', 'both': ''}[direction] }{kind} links"

    def value(self, row: int, channel: int | None) -> Any:
        key = None if channel is None else self._relations[channel]
        return key.values[key.codes[row]] if isinstance(key, Key) and key.codes[row] >= 0 else None

    def _ends(self, row: int, channel: int, *, evenly: bool) -> Array:
        if not isinstance(relation := self._relations[channel], Key):
            return relation.indices[slice(*relation.indptr[row : row + 2])].astype(np.int64)
        (order, starts, _), code = self._members[channel], relation.codes[row]
        members = order[starts[code] : starts[code + 1]] if code >= 0 else order[:0]
        members = members[:: 1 + evenly * (len(members) - 1) // _MOST_MEMBERS or 1][:_MOST_MEMBERS]
        return members[members != row]
