"""The attributes and neighbours behind one prediction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from ..._base.labels import sorted_order
from ...kernels._structures import Array, Floats, Int64s
from .._graph import Graph, Nodes
from .._model import known_labels
from .stack import Stack

_CHUNK_ROWS = 4096  # encoded at once: the cost of a call is spread, and the memory is bounded
_Evidence = tuple[list[Any], Array]  # some names, and what each adds to each class


@dataclass(frozen=True, kw_only=True)
class NodeExplanation:
    """The evidence for a node's label over the runner-up.

    Both dicts run from the strongest evidence for the label to the strongest against it. Their
    numbers rank evidence within one dict, and do not add up to the probability.

    Attributes
    ----------
    label, runner_up
        The two likeliest classes. `runner_up` is None where there is only one.
    probability : float
    is_known : bool
        True if the label was given. The evidence then shows how well it fits.
    attributes : dict
        From a column's name or position, a word, or ``"name=value"``, to the attribute's value
        times the weight that the model gives it. A text's sentence vector counts as one attribute,
        ``"meaning of COLUMN"``.
    neighbors : dict
        From a neighbour's id to the log odds that a link to a node of its known or inferred
        class gives. It is empty where the model does not use links.
    """

    label: Any
    runner_up: Any
    probability: float
    is_known: bool
    attributes: dict[Any, float]
    neighbors: dict[Any, float]


def _ranked(evidence: Counter[Any], top: int) -> dict[Any, float]:
    strongest = sorted(evidence.items(), key=lambda item: -abs(item[1]))[:top]
    return {name: value for name, value in sorted(strongest, key=lambda item: -item[1]) if value}


def attribute_evidence(stack: Stack, graph: Graph, rows: Int64s) -> Iterator[_Evidence]:
    """Each node's attributes, and what each adds to each class through the linear models."""
    if stack.basis is None:
        yield from repeat(([], np.zeros((0, len(stack.prior)))), len(rows))
        return
    names = stack.features.names()
    total = np.zeros((len(names), len(stack.prior)))
    for name, (source, model) in stack.linear.items():
        if source != "near":  # that view leaves out the node itself
            weights = model.weights[:, 0]
            weights = weights if source == "all" else stack.basis.to_features(weights)
            total += stack.blend.weights[name][0] * weights
    for start in range(0, len(rows), _CHUNK_ROWS):
        x = stack.features(graph._attributes, rows[start : start + _CHUNK_ROWS])
        for first, stop in pairwise(x.indptr.tolist()):
            columns, values = x.indices[first:stop], x.data[first:stop, None]
            yield [names[column] for column in columns.tolist()], total[columns] * values


def neighbor_evidence(
    stack: Stack, graph: Graph, rows: Int64s, probabilities: Floats, class_links: Floats
) -> Iterator[_Evidence]:
    """Each node's neighbours, and the log likelihood of each under each class of the node."""
    channels = []
    if stack.links is not None:
        all_links = graph._links(stack.links.channels)
        for links, unit, counts in zip(all_links, stack.links.units, class_links, strict=True):
            shares = counts / unit + 1
            channels.append((links, unit, shares / shares.sum(axis=1, keepdims=True)))
    for row in rows.tolist():
        ids, parts = [], [np.zeros((0, len(stack.prior)))]
        for links, unit, shares in channels:
            span = slice(*links.indptr[row : row + 2])
            neighbors = links.indices[span]
            weights = 1 if links.weights is None else links.weights[span, None] / unit
            ids += graph._ids.at(neighbors).tolist()
            parts.append(weights * np.log(probabilities[neighbors] @ shares.T))
        yield ids, np.concatenate(parts)


def explanations(model: Any, nodes: Nodes, known: Any, top: int) -> Iterator[NodeExplanation]:
    """A NodeClassifier's `explain` for each node, from one inference of the graph."""
    (fitted, stacked), graph, rows = model._parts(), nodes.graph, nodes.rows
    labels, order = known_labels(fitted, graph, known), sorted_order(fitted.names)
    found = stacked.inferred(graph, labels, model._threads(), with_traits=False)
    stacks = stacked.usual.stack, (stacked.cold or stacked.usual).stack
    is_cold, probabilities = found.is_cold[rows], found.probabilities
    evidence = [
        zip(
            attribute_evidence(stack, graph, own),
            neighbor_evidence(stack, graph, own, probabilities, stacked.class_links),
            strict=True,
        )
        for stack, own in zip(stacks, (rows[~is_cold], rows[is_cold]), strict=True)
    ]
    for row, variant in zip(rows.tolist(), is_cold.tolist(), strict=True):
        sources = next(evidence[variant])
        yield _weighed(sources, probabilities[row], labels[row] >= 0, fitted.names, order, top)


def _weighed(
    sources: Sequence[_Evidence],
    probabilities: Floats,
    is_known: bool,
    names: list[Any],
    order: Array,
    top: int,
) -> NodeExplanation:
    """`order` lists the classes as `predict` does, which settles ties."""
    ranking = order[np.argsort(-probabilities[order], kind="stable")]
    best, second = ranking[0], ranking[min(1, len(names) - 1)]
    if is_known and len(names) > 1:  # the other classes all have probability 0
        support = np.concatenate([terms for _, terms in sources]).sum(axis=0)
        second = ranking[1:][support[ranking[1:]].argmax()]
    totals: list[Counter[Any]] = [Counter(), Counter()]
    for total, (keys, terms) in zip(totals, sources, strict=True):
        for key, value in zip(keys, (terms[:, best] - terms[:, second]).tolist(), strict=True):
            total[key] += value
    return NodeExplanation(
        label=names[best],
        runner_up=names[second] if len(names) > 1 else None,
        probability=float(probabilities[best]),
        is_known=bool(is_known),
        attributes=_ranked(totals[0], top),
        neighbors=_ranked(totals[1], top),
    )
