"""A trained stack, and the steps that training and inference share."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._graph.graph import Graph
from .._graph.links import Channel
from .._io.attributes import Attributes
from ..kernels._structures import Array, Int64s
from .blend import Blend
from .covariates import has_attributes
from .features import Basis, DenseColumns, Encoded, Features
from .folds import KEPT_ROWS, Block, ByRows, Runs, chunks, class_sums, per_run
from .messages import Beliefs
from .propagation import CALL_ROWS, Spreader, part_of
from .pu_learning import Rest
from .ridge import Linear
from .trees import Around, Labels, Summaries, Trees

_UNIT_ROWS_FROM = 50  # with fewer columns, a row's length is evidence too


@dataclass(frozen=True, eq=False)
class LinkModel:
    """How to read a graph's links."""

    channels: list[Channel]
    units: list[float]
    strengths: dict[Any, float]

    def __call__(self, graph: Graph, threads: int = 1) -> Spreader:
        parts = list(map(part_of, graph._relations(self.channels), self.units))
        return Spreader(self.channels, parts, self.strengths, threads)


def view_of(name: str, own: Array, spreader: Spreader | None) -> Array:
    """A node's own attributes, its neighbours' mean, or those of its whole region."""
    if spreader is None or name == "own":
        return own
    return _to_unit_rows(spreader.mean(own) if name == "near" else spreader.diffuse(own))


def near_view(own: Array, spreader: Spreader) -> Block:
    if len(own) <= KEPT_ROWS:
        return view_of("near", own, spreader)
    sums = partial(spreader.sum, spreader.union, spreader.send(own), scale=spreader.inverse)
    return ByRows(lambda rows: _to_unit_rows(sums(spreader.nodes[rows])))


def _to_unit_rows(view: Array) -> Array:
    if view.shape[1] >= _UNIT_ROWS_FROM:
        view /= np.maximum(np.sqrt(np.einsum("ij,ij->i", view, view)), 1e-9)[:, None]
    return view


def structure_of(n_nodes: int, spreader: Spreader | None) -> Array:
    if spreader is None:
        return np.zeros((n_nodes, 0), np.float32)
    return 2 * np.log1p(np.stack([channel.degrees for channel in spreader.channels], axis=1))


def propagate_labels(spreader: Spreader, runs: Runs, prior: Array) -> Array:
    """Each class's share of the labels that diffuse to a node, less its prior."""
    reached = spreader.diffuse(runs.labelled(), overwrite=True)
    totals = class_sums(reached)
    reached /= totals + 1e-4
    totals /= totals + 1e-4
    for rows in chunks(len(reached), CALL_ROWS):
        reached[rows] -= totals[rows] * prior
    return reached


def messages(
    spreader: Spreader, guesses: Array, probabilities: Array, prior: Array
) -> dict[str, Block]:
    """The soft form of ICC's relational features: neighbours' labels or guesses, by channel.

    `guesses` are the probabilities with visible labels put in, less their centre.
    """
    two_hops = spreader.two_hops(guesses)
    blocks: dict[str, Block] = {
        f"channel {c}": own for c, own in enumerate(spreader.along(guesses))
    }
    blocks["two hops"] = two_hops
    blocks["previous"] = ByRows(lambda rows: np.log(probabilities[rows] / prior + 1e-6))
    return blocks


def add_affinities(blocks: dict[str, Block], affinities: list[Array]) -> None:
    """What each channel's neighbours imply, given which classes link to which."""
    for channel, affinity in enumerate(affinities):
        blocks[f"affinity {channel}"] = _times(blocks[f"channel {channel}"], affinity)


def _times(block: Block, matrices: Array) -> ByRows:
    return ByRows(lambda rows: per_run(block[rows], matrices))


@dataclass(frozen=True, eq=False)
class Round:
    centre: Array  # (runs, classes): the mean guess
    affinities: list[Array]  # for each channel, (runs, neighbour's class, class)
    beliefs: Beliefs | None
    blend: Blend

    def last_run(self) -> "Round":
        affinities = [affinity[-1:] for affinity in self.affinities]
        beliefs = self.beliefs and self.beliefs.last_run()
        return Round(self.centre[-1:], affinities, beliefs, self.blend.last_run())


class OnView(NamedTuple):
    view: str  # for `view_of`, or "all" for the sparse features
    model: Linear


class Described(NamedTuple):
    """All that a stack takes from the nodes' own attributes, as rows."""

    own: Array
    table: Array  # of `Columns`
    words: Array  # the scores of the model on all the features, if there is one
    has_attributes: Array


class Views(NamedTuple):
    """What no label enters, and so serves all the stacks of a model."""

    blocks: dict[str, Array]
    table: Array
    around: Around | None
    spreader: Spreader | None

    def without_links(self) -> "Views":
        return Views(self.blocks, self.table, Around(self.table, None), None)


@dataclass(frozen=True, eq=False)
class Stack:
    """The last run of everything. `links` is None where they did not help."""

    prior: Array
    features: Features
    basis: Basis | None
    columns: DenseColumns | None
    links: LinkModel | None
    linear: dict[str, OnView]
    blend: Blend
    rounds: list[Round]
    trees: Trees | None = None
    rest: Rest | None = None

    def describe(self, attributes: Attributes) -> Described:
        def part(X: sparse.csr_array) -> Described:
            own = table = words = np.zeros((X.shape[0], 0), np.float32)
            if self.basis is None:
                return Described(own, table, words, np.zeros(len(own), bool))
            own = self.basis(X)
            for source, model in self.linear.values():
                words = model(X)[:, 0] if source == "all" else words
            table = self.columns(own, self.columns.kept(X)) if self.columns else table
            return Described(own, table, words, has_attributes(self.features, X))

        return Described(*Encoded(self.features, attributes).each(part))

    def views(self, nodes: Described, spreader: Spreader | None, *, for_trees: bool) -> Views:
        blocks: dict[str, Array] = {}
        for source in dict.fromkeys(source for source, _ in self.linear.values()):
            models = {name: model for name, (s, model) in self.linear.items() if s == source}
            if source == "all":
                blocks |= dict.fromkeys(models, nodes.words[:, None])
            else:
                view = view_of(source, nodes.own, spreader)
                blocks |= {name: model(view) for name, model in models.items()}
        around = Around(nodes.table, spreader) if for_trees else None
        return Views(blocks, nodes.table, around, spreader)

    def __call__(self, views: Views, runs: Runs, nodes: Int64s, threads: int = 1) -> Array:
        """Some nodes' probabilities."""
        return self.finish(views.around, runs, self.before_trees(views, runs), nodes, threads)

    def before_trees(self, views: Views, runs: Runs) -> Array:
        """Every node's probabilities by the linear models."""
        blocks: dict[str, Block] = dict(views.blocks)
        spreader = views.spreader
        structure = structure_of(runs.n_nodes, spreader)
        if spreader is None:
            return self.blend(blocks, structure)[:, 0]
        if self.reads_labels:
            blocks["labels"] = propagate_labels(spreader, runs, self.prior)
        probabilities = self.blend(blocks, structure)
        for step in self.rounds:
            guesses = runs.clamp(probabilities.copy())
            blocks = messages(spreader, guesses - step.centre, probabilities, self.prior)
            add_affinities(blocks, step.affinities)
            if step.beliefs:
                blocks["beliefs"] = step.beliefs(views.table, spreader, guesses, self.prior)
            probabilities = step.blend(blocks, structure[:, :0])
        return probabilities[:, 0]

    def finish(
        self, around: Around | None, runs: Runs, linear: Array, nodes: Int64s, threads: int
    ) -> Array:
        probabilities = linear[nodes]
        if self.trees and around:
            summaries = self.summaries(around, runs, linear[:, None])
            probabilities = self.trees(summaries, nodes, probabilities, self.prior, threads)
        return self.rest(probabilities) if self.rest else probabilities

    def summaries(self, around: Around, runs: Runs, linear: Array) -> Summaries:
        if around.spreader is None or not self.reads_labels:
            return Summaries(around, None)
        return Summaries(around, Labels(around.spreader, runs, linear, self.prior))

    @property
    def reads_labels(self) -> bool:
        return "labels" in self.blend.weights
