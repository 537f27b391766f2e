"""Training a stack: with links and without, with trees if they add anything, keeping the best."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._features.sentence_encoder import SentenceEncoder
from .._graph.graph import Graph
from ..kernels._structures import Array, Int32s
from . import trees
from .covariates import COLD, UNLINKED, USUAL, ColdRule, Surroundings
from .features import Features, Meaning
from .folds import Runs
from .linear_training import Outcome, Trainer
from .pu_learning import Rest, with_drawn
from .trees import Around, fit_trees

#: Links must gain this many standard errors. On a smooth graph the bar falls below zero.
_BAR, _BAR_FALL = 2, 4.5
#: The lengths tried for a sentence vector, beside words of length 1. Long texts have many rare
#: words, which the leading directions lose, so there a short vector is already their equal.
_VECTOR_LENGTHS = 0.2, 0.5, 2.5
_TRIAL_NODES = 5000  # labelled ones, and as many others: enough to choose among so few
_TREE_ROWS = 100_000  # trees learn from held-out labels alone, and gain little from more
_WORTH_A_RERUN = 1.5  # times as many of those
_TREES_BAR = 1.5  # standard errors. Stopping on the held-out labels flatters the trees a little
#: Of the loss. Where words and like neighbours leave less, trees would take ten times as long as
#: all the rest, for half a point at most.
_LITTLE_LEFT = 0.5
_RIVAL = 0.7  # of the loss without links. If links leave more, trees without them may yet win
_ENOUGH_UNLINKED = 30  # held-out nodes without links, to tell which stack serves those better
_PURPOSES = {
    "linked": "on the attributes and the links",
    "cold": "for nodes with no label nearby",
    "alone": "on the attributes alone",
}


@dataclass(frozen=True)
class Settings:
    seed: int
    sentences: SentenceEncoder | None = None
    rest: int | None = None
    threads: int = 1
    tell: Callable[[str], object] = len  # is given each step's name


@dataclass(frozen=True, eq=False)
class Trained:
    alone: Outcome
    linked: Outcome
    serving: list[Outcome | None]  # by USUAL, COLD and UNLINKED
    served_by: Array  # one of those, for every node
    probabilities: Array
    runs: Runs
    centroids: Array | None  # (classes, columns of the own view)
    surroundings: list[Surroundings]  # as each of `serving` sees them

    @property
    def held_labels(self) -> Int32s:
        return self.runs.labels[self.runs.is_held]


def train(graph: Graph, labels: Int32s, n_classes: int, settings: Settings) -> Trained:
    rng, taught = np.random.default_rng(settings.seed), labels
    if settings.rest is not None:
        taught = with_drawn(labels, settings.rest, rng)

    def folded(*enough: int) -> Runs:
        runs = Runs.folded(taught, n_classes, rng, *enough)
        is_drawn = None if settings.rest is None else labels[runs.rows] < 0
        return replace(runs, rest=settings.rest, is_drawn=is_drawn)

    settings.tell("reading the attributes")
    features = Features.of(graph._attributes, runs := folded(), rng)
    if settings.sentences:
        features = replace(features, sentences=settings.sentences)
        features = _with_vectors(features, graph, taught, settings.seed)
    attempt = _Attempt(Trainer(graph, runs, features, rng, settings.threads), settings)
    if names := attempt.promising():
        if (more := folded(_TREE_ROWS)).is_held.sum() >= _WORTH_A_RERUN * runs.is_held.sum():
            del attempt
            settings.tell("holding out more labels, for the trees")
            attempt = _Attempt(Trainer(graph, more, features, rng, settings.threads), settings)
        for name in names:
            attempt.add_trees(name)
    return attempt.trained(labels)


class _Attempt:
    """The stacks of one set of runs."""

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        self.trainer, self.settings = trainer, settings
        settings.tell("learning from the attributes")
        self.outcomes, self.smoothness = {"alone": trainer.on_attributes()}, 0.0
        if _has_links(trainer.graph):
            settings.tell("learning from the links")
            self.outcomes["linked"], self.smoothness = trainer.with_links(self.outcomes["alone"])
        trainer.condense()
        if trainer.cold:
            self.outcomes["cold"] = trainer.cold
        self.runs = trainer.runs
        self.helped_without_trees = "linked" in self.outcomes and self._links_lead()

    def promising(self) -> list[str]:
        """The stacks that trees may add to."""
        runs, outcomes = self.runs, self.outcomes
        if not len(at := trees.sample(len(runs.held_rows), runs.n_classes)):
            return []
        labels, rng = runs.labels[runs.is_held][at], self.trainer.rng.spawn(1)[0]
        left = {
            name: 1 - trees.explained(outcome.held_out[at], labels, runs.prior)
            for name, outcome in outcomes.items()
        }

        def passes(name: str) -> bool:
            rows, linear = self._rows(name, at), outcomes[name].held_out[at]
            return trees.is_promising(rows, linear, labels, runs.prior, runs.n_nodes, rng)

        if "linked" not in outcomes:
            return ["alone"] * passes("alone")
        if self.trainer.features.are_words and left["linked"] < _LITTLE_LEFT * self.smoothness:
            return []
        names = ["linked", "cold"] * passes("linked")
        if names or left["linked"] > _RIVAL * left["alone"]:
            names += ["alone"] * passes("alone")
        return [name for name in names if name in outcomes]

    def add_trees(self, name: str) -> None:
        trainer, runs, outcome = self.trainer, self.runs, self.outcomes[name]
        self.settings.tell(f"growing trees {_PURPOSES[name]}")
        rows = self._rows(name, slice(None))
        trees, held_out = fit_trees(rows, outcome.held_out, runs, trainer.rng, trainer.threads)
        gain, error = runs.gain(held_out, outcome.held_out, balanced=False)
        if gain > _TREES_BAR * error:
            stack = replace(outcome.stack, trees=trees)
            self.outcomes[name] = replace(outcome, stack=stack, held_out=held_out)

    def trained(self, labels: Int32s) -> Trained:
        self.settings.tell("scoring the nodes")
        trainer, runs, names = self.trainer, self.runs, self._serving()
        del trainer.guesses  # only the trees learn from them, and they are large
        outcomes = {name: self._with_rest(outcome) for name, outcome in self.outcomes.items()}
        spreader = trainer.spreader if names[USUAL] == "linked" else None
        around = Surroundings.of(trainer.cosines, trainer.is_described, spreader, runs)
        bare = Surroundings.of(trainer.cosines, trainer.is_described, None, runs)
        is_cold = ColdRule().is_out_of_reach(around.reach, float(np.mean(labels >= 0)))
        served_by = around.served_by(is_cold if names[COLD] else None, bool(names[UNLINKED]))
        probabilities = np.empty((runs.n_nodes, runs.n_classes), np.float32)
        for which, name in enumerate(names):
            if name and len(nodes := np.flatnonzero(served_by == which)):
                stack, linear = outcomes[name].stack, outcomes[name].probabilities
                own = self._around(name) if stack.trees else None
                probabilities[nodes] = stack.finish(
                    own, runs.last(), linear, nodes, trainer.threads
                )
        return Trained(
            alone=outcomes["alone"],
            linked=outcomes.get("linked", outcomes["alone"]),
            serving=[outcomes[name] if name else None for name in names],
            served_by=served_by,
            probabilities=probabilities,
            runs=runs,
            centroids=trainer.centroids,
            surroundings=[around, around, bare],
        )

    def _serving(self) -> list[str | None]:
        """A blend that seldom met a node without links trusts its attributes as a region's."""
        trainer, outcomes = self.trainer, self.outcomes
        if trainer.spreader is None or not self._links_help():
            return ["alone", None, None]
        at = np.flatnonzero(trainer.spreader.degrees[self.runs.held_rows] == 0)
        truth = at, self.runs.labels[self.runs.is_held][at]
        gain = np.log(outcomes["linked"].held_out[truth] / outcomes["alone"].held_out[truth]).sum()
        knows_them = len(at) >= _ENOUGH_UNLINKED and gain > 0
        unlinked = "alone" if trainer.basis and not knows_them else None
        return ["linked", "cold" if "cold" in outcomes else None, unlinked]

    def _links_help(self) -> bool:
        """Trees blur the comparison, so links that had proved their worth need only stay ahead."""
        held_out = self.outcomes["linked"].held_out, self.outcomes["alone"].held_out
        is_ahead = self.runs.gain(*held_out, balanced=False)[0] > 0
        return (self.helped_without_trees and is_ahead) or self._links_lead()

    def _links_lead(self) -> bool:
        """A few labels cannot settle it, so the agreement of guesses across links shifts the bar.

        The balanced gain sees a rare class; the plain one sees through a mere shift towards it.
        """
        held_out = self.outcomes["linked"].held_out, self.outcomes["alone"].held_out
        gains = [self.runs.gain(*held_out, balanced) for balanced in (True, False)]
        return all(gain > error * (_BAR - _BAR_FALL * self.smoothness) for gain, error in gains)

    def _with_rest(self, outcome: Outcome) -> Outcome:
        if self.runs.rest is None:
            return outcome
        rest = Rest.of(outcome.held_out, self.runs)
        stack = replace(outcome.stack, rest=rest)
        return replace(outcome, stack=stack, held_out=rest(outcome.held_out))

    def _around(self, name: str) -> Around:
        return Around(self.trainer.table, None if name == "alone" else self.trainer.spreader)

    def _rows(self, name: str, at: Array | slice) -> Array:
        """The summaries of some held-out nodes, each from the run that hid it."""
        outcome, runs = self.outcomes[name], self.runs
        summaries = outcome.stack.summaries(self._around(name), runs, self.trainer.guesses)
        return summaries(runs.held_rows[at], runs.fold[runs.is_held][at], outcome.held_out[at])


def _has_links(graph: Graph) -> bool:
    listed = any(len(links.outgoing.indices) for links in graph._types.values())
    return listed or any((key.sizes > 1).any() for key in graph._keys.values())


def _with_vectors(features: Features, graph: Graph, labels: Int32s, seed: int) -> Features:
    """With sentence vectors at the length that does best on held-out labels, or with none."""
    if not (columns := features.encoder.layout.texts):
        raise ValueError(
            "an encoder needs a column of text, and this graph has none; "
            "strings that are short or often repeated count as categories"
        )
    assert features.sentences
    order = np.random.default_rng(seed).permutation(len(labels))
    is_known = labels[order] >= 0
    rows = np.sort(np.r_[order[is_known][:_TRIAL_NODES], order[~is_known][:_TRIAL_NODES]])
    classes, codes = np.unique(np.r_[-1, labels[rows]], return_inverse=True)
    meanings = [Meaning.of(features.sentences, graph._attributes, own, rows) for own in columns]

    def loss(candidate: Features) -> float:
        rng = np.random.default_rng(seed)
        runs = Runs.folded((codes[1:] - 1).astype(np.int32), len(classes) - 1, rng)
        trial = Trainer(graph, runs, candidate, rng)
        held_out = trial.on_attributes(rows).held_out
        return trial.runs.gain(np.ones_like(held_out), held_out)[0]

    candidates = [
        replace(features, meanings=[replace(each, scale=each.scale * length) for each in meanings])
        for length in _VECTOR_LENGTHS
    ]
    return min([features, *candidates], key=loss)
