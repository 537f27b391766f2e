"""A trained stack, and the steps that training and inference share.

A stack blends linear models on three views of each node with label propagation. It may then run
rounds of collective inference, boosted trees, and a correction for PU learning, in that order.

The names of views and blocks, such as "own", "labels" and "two hops", are saved with the model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.graph import Graph
from .._graph.links import Channel
from .._io.attributes import Attributes
from ..kernels._structures import Array, Int64s
from .arrays import KEPT_ROWS, LazyRows, RowSource, chunks, class_sums, multiply_by_fold, row_norms
from .blend import Blend
from .covariates import rows_with_attributes
from .features import Basis, DenseColumns, FeatureMatrix, Features
from .folds import Folds
from .messages import MessageModel
from .propagation import CALL_ROWS, Propagator, adjacency_of
from .pu_learning import PUCorrection
from .ridge import Linear
from .summaries import AttributeSummaries, LabelSummaries, Summaries
from .trees import Trees

MESSAGES_BLOCK = "beliefs"  # its name in saved models
_UNIT_ROWS_FROM = 50  # columns of a view. With fewer, a row's length is evidence too


@dataclass(frozen=True, eq=False)
class LinkModel:
    """How to read a graph's links."""

    channels: list[Channel]
    units: list[float]  # each channel's typical weight
    strengths: dict[Any, float]  # by link type or key, from 0 to 1

    def __call__(self, graph: Graph, threads: int = 1) -> Propagator:
        adjacencies = list(map(adjacency_of, graph._relations(self.channels), self.units))
        return Propagator(self.channels, adjacencies, self.strengths, threads)


@dataclass(frozen=True, eq=False)
class Round:
    """One round of collective inference."""

    centre: Array  # (folds, classes): the mean of the probabilities that it starts from
    affinities: list[Array]  # for each channel, (folds, neighbour's class, class)
    messages: MessageModel | None
    blend: Blend

    def last_fold(self) -> "Round":
        affinities = [affinity[-1:] for affinity in self.affinities]
        messages = self.messages.last_fold() if self.messages else None
        return Round(self.centre[-1:], affinities, messages, self.blend.last_fold())


class ViewModel(NamedTuple):
    """A linear model, and the view that it reads."""

    view: str  # a name for `view_of`, or "all" for the sparse features
    model: Linear


class NodeInputs(NamedTuple):
    """All that a stack takes from the nodes' attributes. Each array has a row for each node."""

    own_view: Array
    table: Array  # from `DenseColumns`
    sparse_scores: Array  # of the model on all the features; no columns if there is none
    has_attributes: Array


class Views(NamedTuple):
    """What depends on no label, and so serves all the stacks of a model."""

    blocks: dict[str, Array]  # the linear models' scores
    table: Array
    summaries: AttributeSummaries | None  # only for trees
    propagator: Propagator | None

    def without_links(self) -> "Views":
        return Views(self.blocks, self.table, AttributeSummaries(self.table, None), None)


@dataclass(frozen=True, eq=False)
class Stack:
    """The last fold of every step. `basis` and `links` are None where they are not used."""

    prior: Array
    features: Features
    basis: Basis | None
    columns: DenseColumns | None
    links: LinkModel | None
    linear: dict[str, ViewModel]  # by the name of its block
    blend: Blend
    rounds: list[Round]
    trees: Trees | None = None
    pu_correction: PUCorrection | None = None

    @property
    def reads_labels(self) -> bool:
        return "labels" in self.blend.weights

    def inputs(self, attributes: Attributes) -> NodeInputs:
        return NodeInputs(*FeatureMatrix(self.features, attributes).map(self._inputs_of))

    def _inputs_of(self, X: sparse.csr_array) -> NodeInputs:
        nothing = np.zeros((X.shape[0], 0), np.float32)
        if self.basis is None:
            return NodeInputs(nothing, nothing, nothing, np.zeros(X.shape[0], bool))
        own_view = self.basis(X)
        table = self.columns(own_view, self.columns.plain_values(X)) if self.columns else nothing
        sparse_scores = nothing
        for view, model in self.linear.values():
            if view == "all":
                sparse_scores = model(X)[:, 0]
        return NodeInputs(own_view, table, sparse_scores, rows_with_attributes(self.features, X))

    def views(self, inputs: NodeInputs, propagator: Propagator | None, *, for_trees: bool) -> Views:
        """Score the views one at a time, since each is large."""
        models_by_view: dict[str, dict[str, Linear]] = {}
        for name, (view_name, model) in self.linear.items():
            models_by_view.setdefault(view_name, {})[name] = model
        blocks: dict[str, Array] = {}
        for view_name, models in models_by_view.items():
            if view_name == "all":
                blocks |= dict.fromkeys(models, inputs.sparse_scores[:, None])
            else:
                view = view_of(view_name, inputs.own_view, propagator)
                blocks |= {name: model(view) for name, model in models.items()}
        summaries = AttributeSummaries(inputs.table, propagator) if for_trees else None
        return Views(blocks, inputs.table, summaries, propagator)

    def __call__(self, views: Views, folds: Folds, nodes: Int64s, threads: int = 1) -> Array:
        """Return the probabilities of `nodes`. `folds` is a single fold of the known labels."""
        return self.finish(views.summaries, folds, self.before_trees(views, folds), nodes, threads)

    def before_trees(self, views: Views, folds: Folds) -> Array:
        """Return every node's probabilities from the blend and the rounds, as (nodes, classes)."""
        blocks: dict[str, RowSource] = dict(views.blocks)
        propagator = views.propagator
        structure = structure_of(folds.n_nodes, propagator)
        if propagator is None:
            return self.blend(blocks, structure)[:, 0]
        if self.reads_labels:
            blocks["labels"] = propagate_labels(propagator, folds, self.prior)
        probabilities = self.blend(blocks, structure)
        for step in self.rounds:
            clamped = folds.clamp(probabilities.copy())
            blocks = relational_blocks(propagator, clamped - step.centre, probabilities, self.prior)
            add_affinities(blocks, step.affinities)
            if step.messages:
                blocks[MESSAGES_BLOCK] = step.messages(views.table, propagator, clamped, self.prior)
            probabilities = step.blend(blocks, structure[:, :0])
        return probabilities[:, 0]

    def finish(
        self,
        attributes: AttributeSummaries | None,
        folds: Folds,
        linear: Array,
        nodes: Int64s,
        threads: int,
    ) -> Array:
        """Return the probabilities of `nodes`, given every node's from `before_trees`."""
        probabilities = linear[nodes]
        if self.trees and attributes:
            summaries = self.summaries(attributes, folds, linear[:, None])
            probabilities = self.trees(summaries, nodes, probabilities, self.prior, threads)
        return self.pu_correction(probabilities) if self.pu_correction else probabilities

    def summaries(self, attributes: AttributeSummaries, folds: Folds, linear: Array) -> Summaries:
        """Return what this stack's trees read. `linear` is (nodes, folds, classes)."""
        propagator = attributes.propagator
        if propagator is None or not self.reads_labels:
            return Summaries(attributes, None)
        return Summaries(attributes, LabelSummaries(propagator, folds, linear, self.prior))


def view_of(name: str, own_view: Array, propagator: Propagator | None) -> Array:
    """Return a node's "own" attributes, its neighbours' mean ("near") or its region's ("far")."""
    if propagator is None or name == "own":
        return own_view
    view = propagator.mean(own_view) if name == "near" else propagator.diffuse(own_view)
    return _normalise_if_wide(view)


def near_view(own_view: Array, propagator: Propagator) -> RowSource:
    """Return the near view, which on a large graph is computed at each use."""
    if len(own_view) <= KEPT_ROWS:
        return view_of("near", own_view, propagator)
    sent = propagator.send(own_view)

    def compute(rows: Any) -> Array:
        nodes = propagator.nodes[rows]
        means = propagator.sum(propagator.union, sent, nodes, propagator.inverse_degrees)
        return _normalise_if_wide(means)

    return LazyRows(compute)


def _normalise_if_wide(view: Array) -> Array:
    if view.shape[1] >= _UNIT_ROWS_FROM:
        view /= row_norms(view)
    return view


def structure_of(n_nodes: int, propagator: Propagator | None) -> Array:
    """Return a blend's structural features: each node's log degree in each channel."""
    if propagator is None:
        return np.zeros((n_nodes, 0), np.float32)
    return 2 * np.log1p(np.stack([channel.degrees for channel in propagator.channels], axis=1))


def propagate_labels(propagator: Propagator, folds: Folds, prior: Array) -> Array:
    """Return each class's share of the labels that diffuse to a node, less its prior.

    The result is (nodes, folds, classes), and shrinks to zero where hardly any label arrives.
    """
    shares = propagator.diffuse(folds.label_indicators(), overwrite=True)
    totals = class_sums(shares)
    shares /= totals + 1e-4
    totals /= totals + 1e-4
    for rows in chunks(len(shares), CALL_ROWS):
        shares[rows] -= totals[rows] * prior
    return shares


def relational_blocks(
    propagator: Propagator, centred: Array, probabilities: Array, prior: Array
) -> dict[str, RowSource]:
    """Return the soft form of ICC's relational features: neighbours' probabilities, by channel.

    `centred` is `probabilities` with the visible labels put in, less its mean.
    """
    two_hops = propagator.two_hops(centred)
    blocks: dict[str, RowSource] = {
        f"channel {channel}": sums for channel, sums in enumerate(propagator.by_channel(centred))
    }
    blocks["two hops"] = two_hops
    blocks["previous"] = LazyRows(lambda rows: np.log(probabilities[rows] / prior + 1e-6))
    return blocks


def add_affinities(blocks: dict[str, RowSource], affinities: list[Array]) -> None:
    """Add a block of what each channel's neighbours imply, given which classes link to which."""
    for channel, affinity in enumerate(affinities):
        blocks[f"affinity {channel}"] = _lazy_product(blocks[f"channel {channel}"], affinity)


def _lazy_product(block: RowSource, matrices: Array) -> LazyRows:
    return LazyRows(lambda rows: multiply_by_fold(block[rows], matrices))
