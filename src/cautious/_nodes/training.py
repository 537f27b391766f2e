"""The outline of `fit`: train the candidate stacks, add trees where they help, and keep the best.

The candidates are "alone" on the attributes, "linked" on the attributes and the links, and "cold",
which is like "linked" but reads no neighbour's label.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._features.sentence_encoder import SentenceEncoder
from .._graph.graph import Graph
from ..kernels._structures import Array, Int32s
from .covariates import COLD, UNLINKED, USUAL, ColdRule, Surroundings
from .features import ColumnEmbedding, Features
from .folds import Folds, Gain
from .linear_training import Candidate, Trainer
from .pu_learning import PUCorrection, with_pseudo_negatives
from .summaries import AttributeSummaries
from .trees import explained_share, fit_trees, is_promising, pilot_sample

# Links must gain so many standard errors. On a smooth graph the threshold falls below zero.
_LINKS_Z = 2
_LINKS_Z_FALL = 4.5
_ENOUGH_UNLINKED = 30  # held-out nodes without links, to tell which stack serves those better

#: The lengths tried for an embedding, beside words of length 1. Long texts have many rare words,
#: which the leading directions lose, so there a short embedding is already their equal.
_EMBEDDING_LENGTHS = 0.2, 0.5, 2.5
_TRIAL_NODES = 5000  # labelled ones, and as many others: enough to choose among so few lengths

_TREE_ROWS = 100_000  # trees learn from held-out labels alone, and gain little from more
_WORTH_A_REFIT = 1.5  # times as many held-out labels
_TREES_Z = 1.5  # standard errors. Stopping early on the held-out labels flatters the trees a little
#: Of the loss. Where words and like neighbours leave less, trees would take ten times as long as
#: all the other steps, for half a point at most.
_LITTLE_LEFT = 0.5
_RIVAL_LOSS = 0.7  # of the loss without links. If links leave more, trees without them may yet win

_PURPOSES = {
    "linked": "on the attributes and the links",
    "cold": "for nodes with no label nearby",
    "alone": "on the attributes alone",
}


@dataclass(frozen=True)
class Settings:
    seed: int
    sentences: SentenceEncoder | None = None
    negative_class: int | None = None  # for PU learning
    threads: int = 1
    log_step: Callable[[str], None] = lambda step: None


@dataclass(frozen=True, eq=False)
class Trained:
    """The result of training, with what only the fitted graph can tell."""

    alone: Candidate
    linked: Candidate  # the same as `alone` if the graph has no links
    serving: list[Candidate | None]  # by USUAL, COLD and UNLINKED
    served_by: Array  # one of those, for every node
    probabilities: Array  # (nodes, classes)
    folds: Folds
    centroids: Array | None  # (classes, columns of the own view)
    surroundings: list[Surroundings]  # as each of `serving` sees them


def train(graph: Graph, labels: Int32s, n_classes: int, settings: Settings) -> Trained:
    """Train on a graph. `labels` has every node's class, or -1."""
    rng = np.random.default_rng(settings.seed)
    negative_class = settings.negative_class
    training_labels = labels
    if negative_class is not None:
        training_labels = with_pseudo_negatives(labels, negative_class, rng)

    def mark_pseudo_negatives(folds: Folds) -> Folds:
        if negative_class is None:
            return folds
        is_sampled = labels[folds.rows] < 0
        return replace(folds, negative_class=negative_class, is_pseudo_negative=is_sampled)

    settings.log_step("reading the attributes")
    folds = mark_pseudo_negatives(Folds.stratified(training_labels, n_classes, rng))
    features = Features.of(graph._attributes, folds, rng)
    if settings.sentences:
        features = replace(features, sentences=settings.sentences)
        features = _with_best_embeddings(features, graph, training_labels, settings.seed)

    selection = _Selection(Trainer(graph, folds, features, rng, settings.threads), settings)
    worth_trees = selection.worth_trees()
    if worth_trees:
        more = mark_pseudo_negatives(Folds.stratified(training_labels, n_classes, rng, _TREE_ROWS))
        if more.is_held.sum() >= _WORTH_A_REFIT * folds.is_held.sum():
            del selection  # it is large
            settings.log_step("holding out more labels, for the trees")
            selection = _Selection(Trainer(graph, more, features, rng, settings.threads), settings)
        for name in worth_trees:
            selection.add_trees(name)
    return selection.finish(labels)


class _Selection:
    """The candidate stacks under one set of folds, and the choice among them."""

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        self.trainer = trainer
        self.log_step = settings.log_step
        self.log_step("learning from the attributes")
        alone = trainer.on_attributes()
        self.candidates = {"alone": alone}
        self.smoothness = 0.0
        if _has_links(trainer.graph):
            self.log_step("learning from the links")
            self.candidates["linked"], self.smoothness = trainer.with_links(alone)
        trainer.drop_views()
        if trainer.cold:
            self.candidates["cold"] = trainer.cold
        self.folds = trainer.folds
        self.links_led_before_trees = "linked" in self.candidates and self._links_lead()

    def worth_trees(self) -> list[str]:
        """Return the names of the candidates that trees may improve."""
        folds = self.folds
        candidates = self.candidates
        sample = pilot_sample(len(folds.held_rows), folds.n_classes)
        if not len(sample):
            return []
        labels = folds.held_labels[sample]
        rng = self.trainer.rng.spawn(1)[0]

        def loss_left(name: str) -> float:
            return 1 - explained_share(candidates[name].held_out[sample], labels, folds.prior)

        def passes_pilot(name: str) -> bool:
            rows = self._tree_rows(name, sample)
            linear = candidates[name].held_out[sample]
            return is_promising(rows, linear, labels, folds.prior, folds.n_nodes, rng)

        if "linked" not in candidates:
            return ["alone"] if passes_pilot("alone") else []
        if self.trainer.features.are_words and loss_left("linked") < _LITTLE_LEFT * self.smoothness:
            return []
        names: list[str] = []
        if passes_pilot("linked"):
            names = [name for name in ("linked", "cold") if name in candidates]
        is_alone_a_rival = bool(names) or loss_left("linked") > _RIVAL_LOSS * loss_left("alone")
        if is_alone_a_rival and passes_pilot("alone"):
            names.append("alone")
        return names

    def add_trees(self, name: str) -> None:
        """Grow trees for a candidate, and keep them if they lower the held-out loss."""
        self.log_step(f"growing trees {_PURPOSES[name]}")
        candidate = self.candidates[name]
        rows = self._tree_rows(name, slice(None))
        regions = self.trainer.regions if name == "cold" else None
        trees, held_out = fit_trees(
            rows, candidate.held_out, regions or self.folds, self.trainer.rng, self.trainer.threads
        )
        gain = self.folds.gain(held_out, candidate.held_out, balanced=False)
        if gain.mean > _TREES_Z * gain.standard_error:
            stack = replace(candidate.stack, trees=trees)
            self.candidates[name] = replace(candidate, stack=stack, held_out=held_out)

    def finish(self, labels: Int32s) -> Trained:
        """Choose the stacks that serve, and score every node with its own."""
        self.log_step("scoring the nodes")
        trainer = self.trainer
        folds = self.folds
        names = self._serving()
        del trainer.linked_probabilities  # only the trees learn from them, and they are large
        candidates = {name: self._with_pu_correction(name) for name in self.candidates}

        propagator = trainer.propagator if names[USUAL] == "linked" else None
        linked = Surroundings.of(trainer.cosines, trainer.has_attributes, propagator, folds)
        unlinked = Surroundings.of(trainer.cosines, trainer.has_attributes, None, folds)
        is_cold = ColdRule().is_out_of_reach(linked.reach, float(np.mean(labels >= 0)))
        served_by = linked.served_by(is_cold if names[COLD] else None, bool(names[UNLINKED]))

        probabilities = np.empty((folds.n_nodes, folds.n_classes), np.float32)
        for which, name in enumerate(names):
            nodes = np.flatnonzero(served_by == which)
            if name and len(nodes):
                candidate = candidates[name]
                summaries = self._attribute_summaries(name) if candidate.stack.trees else None
                probabilities[nodes] = candidate.stack.finish(
                    summaries, folds.last(), candidate.probabilities, nodes, trainer.threads
                )
        return Trained(
            alone=candidates["alone"],
            linked=candidates.get("linked", candidates["alone"]),
            serving=[candidates[name] if name else None for name in names],
            served_by=served_by,
            probabilities=probabilities,
            folds=folds,
            centroids=trainer.centroids,
            surroundings=[linked, linked, unlinked],
        )

    def _serving(self) -> list[str | None]:
        """Return the names of the candidates that serve as USUAL, COLD and UNLINKED."""
        propagator = self.trainer.propagator
        if propagator is None or not self._links_help():
            return ["alone", None, None]
        cold = "cold" if "cold" in self.candidates else None
        # A blend that seldom met a node without links trusts its attributes as if a region's.
        isolated = np.flatnonzero(propagator.degrees[self.folds.held_rows] == 0)
        true_cells = isolated, self.folds.held_labels[isolated]
        with_links = self.candidates["linked"].held_out[true_cells]
        without_links = self.candidates["alone"].held_out[true_cells]
        is_linked_better = np.log(with_links / without_links).sum() > 0
        linked_serves_them = len(isolated) >= _ENOUGH_UNLINKED and is_linked_better
        unlinked = "alone" if self.trainer.basis and not linked_serves_them else None
        return ["linked", cold, unlinked]

    def _links_help(self) -> bool:
        """Return whether to use links.

        Trees blur the comparison, so links that led before them need only stay ahead.
        """
        is_ahead = self._gain_from_links(balanced=False).mean > 0
        return (self.links_led_before_trees and is_ahead) or self._links_lead()

    def _links_lead(self) -> bool:
        """Return whether links gain significantly on the held-out labels.

        A few labels cannot settle it, so the smoothness shifts the threshold. The balanced gain
        sees a rare class, and the plain one sees through a mere shift towards it.
        """
        required_z = _LINKS_Z - _LINKS_Z_FALL * self.smoothness
        gains = self._gain_from_links(balanced=True), self._gain_from_links(balanced=False)
        return all(gain.mean > gain.standard_error * required_z for gain in gains)

    def _gain_from_links(self, *, balanced: bool) -> Gain:
        linked = self.candidates["linked"]
        return self.folds.gain(linked.held_out, self.candidates["alone"].held_out, balanced)

    def _with_pu_correction(self, name: str) -> Candidate:
        candidate = self.candidates[name]
        if self.folds.negative_class is None:
            return candidate
        correction = PUCorrection.of(candidate.held_out, self.folds)
        stack = replace(candidate.stack, pu_correction=correction)
        return replace(candidate, stack=stack, held_out=correction(candidate.held_out))

    def _attribute_summaries(self, name: str) -> AttributeSummaries:
        propagator = None if name == "alone" else self.trainer.propagator
        return AttributeSummaries(self.trainer.table, propagator)

    def _tree_rows(self, name: str, sample: Array | slice) -> Array:
        """Return the summaries of some held-out nodes, each from the fold that hid it."""
        candidate = self.candidates[name]
        folds = self.folds
        summaries = candidate.stack.summaries(
            self._attribute_summaries(name), folds, self.trainer.linked_probabilities
        )
        return summaries(
            folds.held_rows[sample], folds.held_folds[sample], candidate.held_out[sample]
        )


def _has_links(graph: Graph) -> bool:
    has_listed = any(len(links.outgoing.indices) for links in graph._types.values())
    return has_listed or any((key.sizes > 1).any() for key in graph._keys.values())


def _with_best_embeddings(features: Features, graph: Graph, labels: Int32s, seed: int) -> Features:
    """Add embeddings at the length that does best on a sample's held-out labels, or add none."""
    columns = features.encoder.layout.texts
    if not columns:
        raise ValueError(
            "an encoder needs a column of text, and this graph has none; "
            "strings that are short or often repeated count as categories"
        )
    assert features.sentences
    order = np.random.default_rng(seed).permutation(len(labels))
    is_labelled = labels[order] >= 0
    rows = np.sort(np.r_[order[is_labelled][:_TRIAL_NODES], order[~is_labelled][:_TRIAL_NODES]])
    # The sample may lack a class, so those that it has are numbered anew, and -1 stays -1.
    values, codes = np.unique(np.r_[-1, labels[rows]], return_inverse=True)
    sample_labels = (codes[1:] - 1).astype(np.int32)
    embeddings = [
        ColumnEmbedding.of(features.sentences, graph._attributes, column, rows)
        for column in columns
    ]

    def at_length(length: float) -> Features:
        scaled = [replace(embedding, scale=embedding.scale * length) for embedding in embeddings]
        return replace(features, embeddings=scaled)

    def log_loss(option: Features) -> float:
        rng = np.random.default_rng(seed)
        trainer = Trainer(graph, Folds.stratified(sample_labels, len(values) - 1, rng), option, rng)
        held_out = trainer.on_attributes(rows).held_out
        return trainer.folds.gain(np.ones_like(held_out), held_out).mean

    return min([features, *map(at_length, _EMBEDDING_LENGTHS)], key=log_loss)
