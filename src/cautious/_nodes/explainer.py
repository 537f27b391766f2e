"""Attributing a node's log odds to its attributes, its neighbours and its neighbourhood.

Each of the three has its own source: the linear models' weights, the counts of which classes link
to which, and the trees' splits. `explanations` puts the results into words.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._graph.graph import Graph
from .._graph.keys import Key
from .._io.attributes import Attributes
from .._utils.blas import small_products
from .._utils.labels import sorted_order
from ..kernels import _backend
from ..kernels._structures import Array, Floats, Int32s, Int64s
from .covariates import UNLINKED
from .explanations import (
    AttributeWording,
    ClassPair,
    NeighborWording,
    NodeEvidence,
    NodeExplanation,
    TreeFinding,
    neighborhood_evidence,
)
from .features import SUMMARISED
from .inference import FittedStacks
from .propagation import pair_weights
from .stack import Stack
from .summaries import Summaries

_CHUNK_ROWS = 512  # explained at once: they share the cost of a call


class _SparseRow(NamedTuple):
    """One node's features."""

    columns: Array
    values: Array


class _LinkTerms(NamedTuple):
    """One node's links, channel after channel."""

    neighbors: Int64s
    channels: Int64s
    log_likelihoods: Floats  # (links, classes)


class _TreeCredit(NamedTuple):
    """What the trees add to one node's log odds, for one class over another."""

    linear_weight: float  # how far the linear models count, directly and through the trees
    by_own_column: Array  # of the node's table
    by_summary: Array  # by column of its neighbourhood's summaries
    row: Array  # the values that the trees read


class _Topic(NamedTuple):
    """What some of the trees' columns are about. Their credits are added together."""

    subject: str  # as in `TreeFinding`
    name: Any = None  # of a feature
    channel: int | None = None  # of labels


class _LinearAttribution:
    """A stack's linear weights on a node's own features."""

    def __init__(self, stack: Stack, n_features: int) -> None:
        self._features = stack.features
        self.weights = np.zeros((n_features, len(stack.prior)))
        self._loadings = np.zeros((n_features, 0))  # of the features on the table's components
        basis = stack.basis
        if basis is None:
            return
        for name, (view, model) in stack.linear.items():
            if view == "near":  # that view leaves out the node itself
                continue
            weights = model.weights[:, 0]
            if view != "all":
                weights = basis.to_features(weights)
            self.weights += stack.blend.weights[name][0] * weights
        components = stack.columns.components if stack.columns else None
        if components is not None and basis.directions is not None:
            self._loadings = basis.directions[:, : len(components)] @ components

    def features(self, attributes: Attributes, rows: Int64s) -> list[_SparseRow]:
        X = self._features(attributes, rows)
        spans = pairwise(X.indptr.tolist())
        return [_SparseRow(X.indices[start:stop], X.data[start:stop]) for start, stop in spans]

    def share_out(self, features: _SparseRow, components: Array, credits: Array) -> Array:
        """Share each component's credit among the features that gave the component its sign."""
        pushes = features.values[:, None] * self._loadings[features.columns] * np.sign(components)
        pushes = pushes.clip(0)
        return pushes @ (credits / np.maximum(pushes.sum(axis=0), 1e-20))


class _LinkAttribution:
    """How likely each of a node's links is, for each class that the node might have."""

    def __init__(
        self, stacked: FittedStacks, neighbors: NeighborWording, probabilities: Array
    ) -> None:
        self._links = stacked.usual.stack.links
        self._neighbors = neighbors
        self._probabilities = probabilities
        self._shares = []  # for each channel, (class, neighbour's class), with Laplace smoothing
        if self._links:
            for unit, counts in zip(self._links.units, stacked.class_links, strict=False):
                smoothed = counts / unit + 1
                self._shares.append(smoothed / smoothed.sum(axis=1, keepdims=True))

    def terms(self, row: int) -> _LinkTerms:
        nothing = np.zeros(0, np.int64)
        parts = [_LinkTerms(nothing, nothing, np.zeros((0, self._probabilities.shape[1])))]
        for channel, shares in enumerate(self._shares):
            nodes = self._neighbors.in_channel(row, channel, evenly=False)
            if len(nodes):
                terms = self._weights(row, channel) * np.log(self._probabilities[nodes] @ shares.T)
                parts.append(_LinkTerms(nodes, np.full(len(nodes), channel), terms))
        return _LinkTerms(*map(np.concatenate, zip(*parts, strict=True)))

    def _weights(self, row: int, channel: int) -> Any:
        """Return the weight of a node's links in a channel: one number, or a column of them."""
        assert self._links
        strength = self._links.strengths[self._links.channels[channel].link_type]
        relation = self._neighbors.relations[channel]
        if isinstance(relation, Key):
            return strength * pair_weights(relation.sizes[relation.codes[row]])
        if relation.weights is None:
            return strength
        start, stop = relation.indptr[row : row + 2]
        return strength * (relation.weights[start:stop, None] / self._links.units[channel])


class _TreeAttribution:
    """Credits a stack's trees to the columns that they read, and groups those by topic."""

    def __init__(
        self, stack: Stack, summaries: Summaries, linear: Array, feature_names: list[Any]
    ) -> None:
        assert stack.trees
        self._trees = stack.trees
        self._prior = stack.prior
        self._summaries = summaries
        self._linear = linear
        self.n_components = 0
        self.plain_names = feature_names  # of the table's columns after the components
        if stack.columns and stack.columns.components is not None:
            self.n_components = stack.columns.components.shape[1]
            self.plain_names = [feature_names[feature] for feature in stack.columns.plain]

        table_width = summaries.attributes.table.shape[1]
        table_topics = [_Topic("components")] * self.n_components
        table_topics += [_Topic("feature", name) for name in self.plain_names]
        attribute_topics = [*table_topics[: min(SUMMARISED, table_width)], _Topic("degrees")]

        column_topics: list[_Topic] = []
        self._statistic_and_channel: list[tuple[str | None, int | None]] = []  # by column
        _own, *groups, _odds = summaries.groups(np.zeros(0, np.int64), -1, linear[:0])
        for group in groups:
            width = group.values.shape[1]
            if group.subject == "attributes":
                column_topics += attribute_topics
            elif group.statistic == "two hops":
                column_topics += [_Topic("two hops")] * width
            else:
                column_topics += [_Topic("labels", channel=group.channel)] * width
            self._statistic_and_channel += [(group.statistic, group.channel)] * width
        self._topics = list(dict.fromkeys(column_topics))
        numbers = {topic: number for number, topic in enumerate(self._topics)}
        self._topic_of = np.array([numbers[topic] for topic in column_topics], np.intp)
        self._columns_of = [np.flatnonzero(self._topic_of == n) for n in numbers.values()]
        self._section_ends = np.cumsum([table_width, len(column_topics)])

    def credits(self, rows: Int64s, pairs: list[ClassPair]) -> list[_TreeCredit]:
        linear = self._linear[rows]
        labels, runners_up = np.transpose(pairs)
        signs = np.zeros(linear.shape)
        signs[np.arange(len(rows)), labels] += 1
        signs[np.arange(len(rows)), runners_up] -= 1
        values = self._summaries(rows, -1, linear)
        credits = _backend.active.forest_contributions(self._trees.forest, values, signs)
        credits *= self._trees.weight_of("trees")
        by_own_column, by_summary, by_odds = np.hsplit(credits, self._section_ends)
        log_odds = (np.log(linear / self._prior) * signs).sum(axis=1)
        # Where the odds are near even, they cannot show how far the trees follow them.
        followed = (by_odds.sum(axis=1) * log_odds / (log_odds**2 + 1)).clip(0, 1)
        linear_weights = self._trees.weight_of("linear") + followed
        return list(map(_TreeCredit, linear_weights.tolist(), by_own_column, by_summary, values))

    def findings(self, credit: _TreeCredit, top: int) -> Iterator[TreeFinding]:
        """Yield the `top` topics of the neighbourhood that weigh most, for or against."""
        totals = np.bincount(self._topic_of, credit.by_summary, len(self._topics))
        agreement = credit.by_summary * totals[self._topic_of]
        for number in _strongest(totals, top):
            weight = float(totals[number])
            columns = self._columns_of[number]
            statistic, channel = self._statistic_and_channel[columns[agreement[columns].argmax()]]
            topic = self._topics[number]
            yield TreeFinding(topic.subject, topic.name, statistic, channel, weight)


class NodeExplainer:
    """Explains any nodes of one graph under one set of known labels, from one pass over it."""

    @small_products()
    def __init__(
        self, stacked: FittedStacks, classes: list[Any], graph: Graph, labels: Int32s, threads: int
    ) -> None:
        self._graph = graph
        self._labels = labels
        self._classes = classes
        self._class_order = sorted_order(classes)
        self._inferred = stacked.inferred(graph, labels, threads)
        self._attributes = AttributeWording(stacked.usual.stack.features, graph._attributes)
        self._neighbors = NeighborWording(graph, stacked.channels, self._inferred, classes)
        self._links = _LinkAttribution(stacked, self._neighbors, self._inferred.probabilities)
        serving = {
            which: variant.stack
            for which, variant in enumerate(stacked.variants)
            if variant and which in self._inferred.served_by
        }
        n_features = len(self._attributes.names)
        self._linear = {
            which: _LinearAttribution(stack, n_features) for which, stack in serving.items()
        }
        self._trees = self._tree_attributions(stacked, serving, threads)

    def _tree_attributions(
        self, stacked: FittedStacks, serving: dict[int, Stack], threads: int
    ) -> dict[int, _TreeAttribution]:
        with_trees = {which: stack for which, stack in serving.items() if stack.trees}
        if not with_trees:
            return {}
        usual = stacked.usual.stack
        folds = stacked.single_fold(self._labels)
        propagator = usual.links(self._graph, threads) if usual.links else None
        linked = usual.views(usual.inputs(self._graph._attributes), propagator, for_trees=True)
        attributions = {}
        for which, stack in with_trees.items():
            views = linked.without_links() if which == UNLINKED else linked
            assert views.summaries
            linear = stack.before_trees(views, folds)
            summaries = stack.summaries(views.summaries, folds, linear[:, None])
            attributions[which] = _TreeAttribution(stack, summaries, linear, self._attributes.names)
        return attributions

    def is_for(self, graph: Graph, labels: Int32s) -> bool:
        return graph is self._graph and np.array_equal(labels, self._labels)

    def __call__(self, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        """Yield an explanation for each of `rows`, with at most `top` of each kind of evidence."""
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS]
            served_by = self._inferred.served_by[chunk]
            by_stack = {
                which: self._explain(which, chunk[served_by == which], top)
                for which in self._linear
            }
            with small_products():
                explanations = [next(by_stack[which]) for which in served_by.tolist()]
            yield from explanations

    def _explain(self, which: int, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        """Yield the explanations of rows that are all served by the stack `which`."""
        linear = self._linear[which]
        trees = self._trees.get(which)
        all_features = linear.features(self._graph._attributes, rows)
        all_links = [self._links.terms(row) for row in rows.tolist()]
        pairs = []
        for row, features, links in zip(rows.tolist(), all_features, all_links, strict=True):
            from_attributes = features.values @ linear.weights[features.columns]
            pairs.append(self._class_pair(row, from_attributes + links.log_likelihoods.sum(axis=0)))
        credits: Sequence[_TreeCredit | None]
        credits = trees.credits(rows, pairs) if trees else [None] * len(rows)

        for row, pair, features, links, credit in zip(
            rows.tolist(), pairs, all_features, all_links, credits, strict=True
        ):
            attributes = _ranked(self._attribute_weights(which, row, pair, features, credit), top)
            neighbors = self._neighbor_evidence(row, pair, links, top)
            evidence = [
                self._attributes.evidence(name, row, weight) for name, weight in attributes.items()
            ]
            evidence += neighbors
            if trees and credit:
                evidence += _merged(
                    neighborhood_evidence(finding, row, pair, self._attributes, self._neighbors)
                    for finding in trees.findings(credit, top)
                )
            yield NodeExplanation(
                label=self._classes[pair.label],
                runner_up=self._classes[pair.runner_up] if len(self._classes) > 1 else None,
                probability=float(self._inferred.probabilities[row, pair.label]),
                is_known=bool(self._inferred.is_known[row]),
                attributes=attributes,
                neighbors={reason.name: reason.weight for reason in neighbors},
                evidence=tuple(sorted(evidence, key=lambda reason: -reason.weight)),
            )

    def _class_pair(self, row: int, support: Array) -> ClassPair:
        """Return the two likeliest classes. Ties go by the order of `classes_`, as in `predict`.

        For a known node the other classes all have probability 0, so `support` ranks them.
        """
        order = self._class_order
        best, *others = order[np.argsort(-self._inferred.probabilities[row, order], kind="stable")]
        if self._inferred.is_known[row]:
            others.sort(key=lambda k: -support[k])
        return ClassPair(int(best), int(others[0] if others else best))

    def _attribute_weights(
        self,
        which: int,
        row: int,
        pair: ClassPair,
        features: _SparseRow,
        credit: _TreeCredit | None,
    ) -> Counter[Any]:
        """Return what each attribute adds to the log odds, through linear models and trees."""
        linear = self._linear[which]
        columns, values = features
        margins = linear.weights[columns, pair.label] - linear.weights[columns, pair.runner_up]
        terms = values * margins
        totals: Counter[Any] = Counter()
        if credit:
            trees = self._trees[which]
            by_component = credit.by_own_column[: trees.n_components]
            by_plain = credit.by_own_column[trees.n_components :]
            terms = credit.linear_weight * terms
            terms += linear.share_out(features, credit.row[: trees.n_components], by_component)
            for column in np.flatnonzero(by_plain).tolist():
                name = self._attributes.name_in_row(trees.plain_names[column], row)
                totals[name] += by_plain[column].item()
        for column, term in zip(columns.tolist(), terms.tolist(), strict=True):
            totals[self._attributes.names[column]] += term
        return totals

    def _neighbor_evidence(
        self, row: int, pair: ClassPair, links: _LinkTerms, top: int
    ) -> list[NodeEvidence]:
        """Return the evidence of the `top` neighbours, each summed over its links to the node."""
        terms = links.log_likelihoods[:, pair.label] - links.log_likelihoods[:, pair.runner_up]
        neighbors, neighbor_of = np.unique(links.neighbors, return_inverse=True)
        totals = np.bincount(neighbor_of, terms, len(neighbors))
        channels: dict[int, list[int]] = {i: [] for i in _strongest(totals, top)}
        by_strength = np.argsort(-abs(terms), kind="stable")
        ends = neighbor_of[by_strength].tolist()
        for i, channel in zip(ends, links.channels[by_strength].tolist(), strict=True):
            if i in channels:
                channels[i].append(channel)
        evidence = [
            self._neighbors.evidence(row, neighbors[i], joining, float(totals[i]))
            for i, joining in channels.items()
        ]
        return sorted(evidence, key=lambda reason: -reason.weight)


def _strongest(weights: Array, top: int) -> list[int]:
    """Return the positions of the `top` weights of the largest size, without any that are zero."""
    positions = np.argsort(-abs(weights), kind="stable")[:top]
    return positions[weights[positions] != 0].tolist()


def _ranked(weights: Counter[Any], top: int) -> dict[Any, float]:
    """Return the `top` weights of the largest size, from the highest, without any that are zero."""
    strongest = sorted(weights.items(), key=lambda item: -abs(item[1]))[:top]
    return {name: weight for name, weight in sorted(strongest, key=lambda item: -item[1]) if weight}


def _merged(reasons: Iterator[NodeEvidence]) -> list[NodeEvidence]:
    """Add up reasons with the same text, as every summary has for a node without neighbours."""
    by_text: dict[str, NodeEvidence] = {}
    for reason in reasons:
        if earlier := by_text.get(reason.text):
            reason = replace(earlier, weight=earlier.weight + reason.weight)
        by_text[reason.text] = reason
    return list(by_text.values())
