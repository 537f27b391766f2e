"""Explanations of a graph's nodes, from one pass over it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from ..._base.blas import small_products
from ..._base.labels import sorted_order
from ...kernels._structures import Array, Int32s, Int64s
from .._graph import Graph
from .._stack.inference import Stacked
from .._stack.stack import Stack
from .._stack.traits import UNLINKED
from .attributes import OwnTerms, Vocabulary
from .neighbors import Near, Neighbors
from .results import NodeEvidence, NodeExplanation
from .trees import Credit, TreeTerms, neighborhood_evidence

_CHUNK_ROWS = 512  # at once: the cost of a call is spread, and rows times trees is bounded


class Explainer:
    @small_products()
    def __init__(
        self, stacked: Stacked, names: list[Any], graph: Graph, labels: Int32s, threads: int
    ) -> None:
        self.graph, self.labels = graph, labels
        self._names, self._order = names, sorted_order(names)
        self._found = stacked.inferred(graph, labels, threads)
        variants = enumerate(stacked.variants)
        stacks = {at: own.stack for at, own in variants if own and at in self._found.served_by}
        self._vocabulary = Vocabulary(stacked.usual.stack, graph._attributes)
        self._neighbors = Neighbors(stacked, graph, self._found, names)
        self._own = {at: OwnTerms(own, len(self._vocabulary.names)) for at, own in stacks.items()}
        self._trees = self._tree_terms(stacked, stacks, threads)

    def _tree_terms(
        self, stacked: Stacked, stacks: dict[int, Stack], threads: int
    ) -> dict[int, TreeTerms]:
        terms: dict[int, TreeTerms] = {}
        if any(stack.trees for stack in stacks.values()):
            usual, runs = stacked.usual.stack, stacked.runs(self.labels)
            spreader = usual.links(self.graph, threads) if usual.links else None
            linked = usual.views(usual.describe(self.graph._attributes), spreader, for_trees=True)
            for at, stack in stacks.items():
                views = linked.without_links() if at == UNLINKED else linked
                if stack.trees and views.around:
                    linear = stack.before_trees(views, runs)
                    summaries = stack.summaries(views.around, runs, linear[:, None])
                    terms[at] = TreeTerms(stack, summaries, linear, self._vocabulary.names)
        return terms

    def __call__(self, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        for start in range(0, len(rows), _CHUNK_ROWS):
            served_by = self._found.served_by[chunk := rows[start : start + _CHUNK_ROWS]]
            each = {at: self._by_stack(at, chunk[served_by == at], top) for at in self._own}
            with small_products():
                found = [next(each[at]) for at in served_by.tolist()]
            yield from found

    def _by_stack(self, at: int, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        own, trees = self._own[at], self._trees.get(at)
        features = list(own.features(self.graph._attributes, rows))
        near = list(map(self._neighbors.near, rows.tolist()))
        pairs = [
            self._pair(row, values @ own.weights[columns] + others.terms.sum(axis=0))
            for row, (columns, values), others in zip(rows.tolist(), features, near, strict=True)
        ]
        credits = trees.credits(rows, *np.transpose(pairs)) if trees else repeat(None)
        each = zip(rows.tolist(), pairs, features, near, credits, strict=False)
        for row, pair, (columns, values), others, credit in each:
            attributes = _ranked(self._attributes(at, row, pair, columns, values, credit), top)
            evidence = [self._vocabulary.evidence(name, row, w) for name, w in attributes.items()]
            evidence += (neighbors := self._nearest(row, pair, others, top))
            if trees and credit:
                evidence += _merged(
                    neighborhood_evidence(found, row, pair, self._vocabulary, self._neighbors)
                    for found in trees.strongest(credit, top)
                )
            yield NodeExplanation(
                label=self._names[pair[0]],
                runner_up=self._names[pair[1]] if len(self._names) > 1 else None,
                probability=float(self._found.probabilities[row, pair[0]]),
                is_known=bool(self._found.is_known[row]),
                attributes=attributes,
                neighbors={reason.name: reason.weight for reason in neighbors},
                evidence=tuple(sorted(evidence, key=lambda reason: -reason.weight)),
            )

    def _pair(self, row: int, support: Array) -> tuple[int, int]:
        """The label and the runner-up. Ties go by the order of `classes_`, as in `predict`."""
        order = self._order
        best, *rest = order[np.argsort(-self._found.probabilities[row, order], kind="stable")]
        if self._found.is_known[row]:  # the other classes all have probability 0
            rest.sort(key=lambda k: -support[k])
        return int(best), int(rest[0] if rest else best)

    def _attributes(
        self,
        at: int,
        row: int,
        pair: tuple[int, int],
        columns: Array,
        values: Array,
        credit: Credit | None,
    ) -> Counter[Any]:
        own, trees, vocabulary = self._own[at], self._trees.get(at), self._vocabulary
        terms = values * (own.weights[columns, pair[0]] - own.weights[columns, pair[1]])
        totals: Counter[Any] = Counter()
        if trees and credit:
            n = trees.n_components
            terms = credit.linear * terms
            terms += own.shared_out(columns, values, credit.places[:n], credit.own[:n])
            for column in np.flatnonzero(credit.own[n:]).tolist():
                totals[vocabulary.own_name(trees.names[column], row)] += credit.own[
                    n + column
                ].item()
        for column, term in zip(columns.tolist(), terms.tolist(), strict=True):
            totals[vocabulary.names[column]] += term
        return totals

    def _nearest(self, row: int, pair: tuple[int, int], near: Near, top: int) -> list[NodeEvidence]:
        terms = near.terms[:, pair[0]] - near.terms[:, pair[1]]
        nodes, which = np.unique(near.nodes, return_inverse=True)
        totals, found = np.bincount(which, terms, len(nodes)), []
        for node in np.argsort(-abs(totals), kind="stable")[:top].tolist():
            links = np.flatnonzero(which == node)
            channels = near.channels[links[np.argsort(-abs(terms[links]), kind="stable")]].tolist()
            if weight := float(totals[node]):
                found.append(self._neighbors.evidence(row, nodes[node], channels, weight))
        return sorted(found, key=lambda reason: -reason.weight)


def _ranked(evidence: Counter[Any], top: int) -> dict[Any, float]:
    strongest = sorted(evidence.items(), key=lambda item: -abs(item[1]))[:top]
    return {name: value for name, value in sorted(strongest, key=lambda item: -item[1]) if value}


def _merged(reasons: Iterator[NodeEvidence]) -> list[NodeEvidence]:
    """Of a node without neighbours, every summary says just that."""
    found: dict[str, NodeEvidence] = {}
    for reason in reasons:
        if first := found.get(reason.text):
            reason = replace(first, weight=first.weight + reason.weight)
        found[reason.text] = reason
    return list(found.values())
