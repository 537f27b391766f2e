"""What the trees made of a node's own columns, and of its neighbours together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...kernels._structures import Array, Int64s
from .._stack.columns import SUMMARISED
from .._stack.forests import credits
from .._stack.stack import Stack
from .._stack.summaries import Summaries, as_rows
from .attributes import Vocabulary
from .neighbors import Neighbors
from .results import NodeEvidence

_STATISTICS: dict[str, Any] = {"mean": np.mean, "spread": np.std, "highest": max, "lowest": min}


class Topic(NamedTuple):
    """What some of the trees' columns are about."""

    of: str  # "feature", "components", "degrees", "labels" or "two hops"
    which: Any = None  # the feature's name, or the labels' channel


class Credit(NamedTuple):
    """One node's credits, for one class over another."""

    linear: float  # how far the linear models count, also through the trees
    own: Array  # by column of the node's own table
    places: Array  # and its values there
    others: Array  # by column of the neighbourhood's summaries


class TreeTerms:
    def __init__(self, stack: Stack, summaries: Summaries, linear: Array, names: list[Any]) -> None:
        assert stack.trees
        self._trees, self._prior = stack.trees, stack.prior
        self._summaries, self._linear = summaries, linear
        table = summaries.around.table
        components = stack.columns.components if stack.columns else None
        self.n_components = 0 if components is None else components.shape[1]
        plain = stack.columns.plain if stack.columns and self.n_components else range(len(names))
        #: The attributes of the columns after the components.
        self.names = [names[feature] for feature in plain]
        columns = [Topic("components")] * self.n_components
        columns += [Topic("feature", name) for name in self.names]
        columns = [*columns[: min(SUMMARISED, table.shape[1])], Topic("degrees")]
        self._ways: list[tuple[str | None, int | None]] = []
        topics: list[Topic] = []
        blocks = summaries.blocks(np.zeros(0, np.int64), -1, linear[:0])
        for of, statistic, channel, values in blocks[1:-1]:
            is_far = statistic == "two hops"
            one = Topic("two hops") if is_far else Topic("labels", channel)
            topics += columns if of == "attributes" else [one] * values.shape[1]
            self._ways += [(statistic, channel)] * values.shape[1]
        index: dict[Topic, int] = {}
        self._topic_of = np.array([index.setdefault(own, len(index)) for own in topics], np.intp)
        self._topics, self._edges = list(index), np.cumsum([table.shape[1], len(topics)])

    def credits(self, rows: Int64s, best: Array, second: Array) -> Iterator[Credit]:
        linear, classes = self._linear[rows], np.arange(len(self._prior))
        signs = (classes == best[:, None]) * 1.0 - (classes == second[:, None])
        columns, weights = as_rows(self._summaries.blocks(rows, -1, linear)), self._trees.weights
        found = weights[1] * credits(self._trees.forest, columns, signs)
        own, others, through_odds = np.hsplit(found, self._edges)
        odds = (np.log(linear / self._prior) * signs).sum(axis=1)
        # Where the odds are near even, they cannot show how far the trees follow them.
        followed = (through_odds.sum(axis=1) * odds / (odds**2 + 1)).clip(0, 1)
        return map(Credit, (weights[0] + followed).tolist(), own, columns, others)

    def strongest(self, credit: Credit, top: int) -> list[tuple[Topic, Any, float]]:
        """Topics, each with the statistic and the channel of the column that did most."""
        totals, found = np.bincount(self._topic_of, credit.others, len(self._topics)), []
        for topic in np.argsort(-abs(totals), kind="stable")[:top].tolist():
            if weight := float(totals[topic]):
                most = np.where(self._topic_of == topic, credit.others * weight, -np.inf).argmax()
                found.append((self._topics[topic], self._ways[most], weight))
        return found


def neighborhood_evidence(
    found: tuple[Topic, Any, float],
    row: int,
    classes: tuple[int, int],
    vocabulary: Vocabulary,
    neighbors: Neighbors,
) -> NodeEvidence:
    (of, name), (statistic, channel), weight = found
    value, whose = None, f"its neighbours{neighbors.by(row, channel)}"
    if statistic == "two hops":
        whose = "the nodes two links away"
    if of == "labels":
        name, value = None, neighbors.value(row, channel)
        text = neighbors.census(row, channel, classes)
    elif not len(nodes := neighbors.of(row, channel)):
        text = neighbors.census(row, channel, classes)
    elif of != "feature":
        what = {"components": "attributes", "degrees": "numbers of links", "two hops": "labels"}[of]
        text = f"the {what} of {whose}"
    elif statistic == "two hops" or (values := vocabulary.values(name, nodes)) is None:
        text = f"{vocabulary.title(name)} among {whose}"
    elif not len(values):
        text = f"{vocabulary.title(name)} is blank in {whose}"
    elif values.dtype == bool:
        value = float(values.mean())
        text = f"{vocabulary.title(name)} in {value:.0%} of {whose}"
    else:
        statistic = "spread" if statistic == "variance" else statistic
        value = float(_STATISTICS[statistic](values))
        said = vocabulary.said(name, value, is_gap=statistic == "spread")
        of_it = "of " * (statistic == "spread") + vocabulary.title(name)
        text = (
            f"the {statistic} {of_it} among {whose} is {'about ' * neighbors.is_sampled(row)}{said}"
        )
    link_type = None if channel is None else neighbors.channels[channel].link_type
    return NodeEvidence(
        text=text, weight=weight, kind="neighborhood", name=name, value=value, link_type=link_type
    )
