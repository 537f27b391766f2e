"""A model's guesses for the blank rows of a file of nodes, in the file's order or ranked."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from .._base.values import object_array
from .._tables.names import quoted
from .._tables.results import Guess, Results
from ..graph import NodeClassifier, NodeExplanation
from ..graph._files import Linked
from ..graph._model import without_training_labels
from ..graph._stack.classifier import explanations
from ..kernels._structures import Array, Floats, Int64s
from . import _why
from ._rest import rest_of


class Blanks:
    """The blank rows are judged together, whichever of them are written."""

    def __init__(self, model: Any, linked: Linked, known: dict[Any, Any], cut: float) -> None:
        """`cut` is for a model that cannot abstain by itself."""
        self._model, self._linked, self._known = without_training_labels(model), linked, known
        self._rows = np.flatnonzero([label is None for label in linked.labels])
        self._nodes, self._classes = linked.graph.nodes[self._rows], model.classes_.tolist()
        if isinstance(model, NodeClassifier):
            found = self._model.assess(self._nodes, known)
            self._labels, self._probabilities = found.labels, found.probabilities
            self._reasons = found.reasons
        else:
            self._probabilities = self._model.predict_proba(self._nodes, known)
            self._labels = model.classes_[self._probabilities.argmax(axis=1)]
            is_unsure = 1 - self._probabilities.max(axis=1) > cut
            self._reasons = np.where(is_unsure, np.array("unsure", object), np.array(None))

    def all_labels(self) -> Array:
        """Each row's, given or guessed."""
        labels = object_array(self._linked.labels)
        labels[self._rows] = object_array(self._labels.tolist())
        return labels

    def write_all(self, results: Results, *, explains: bool) -> None:
        guesses = self._guesses(np.arange(len(self._rows)), results, explains=explains)
        for row, (id, label) in enumerate(zip(self._linked.ids, self._linked.labels, strict=True)):
            if label is None:
                results.guessed(id, next(guesses), self._cells(row))
            else:
                results.given(id, [label], self._cells(row))

    def write_ranked(self, results: Results, name: Any, top: int | None, *, explains: bool) -> None:
        order = np.argsort(-self._chances(name), kind="stable")
        chosen = order[:top]
        results.begin()
        guesses = self._guesses(chosen, results, name, explains=explains)
        for row, guess in zip(self._rows[chosen].tolist(), guesses, strict=True):
            results.guessed(self._linked.ids[row], guess, self._cells(row))
        results.left_out(len(self._known), self._reasons[order[len(chosen) :]].tolist())

    def describe_ranking(self, name: Any, top: int | None) -> list[str]:
        chances = np.sort(self._chances(name))[::-1]
        n, first = len(chances), len(chances[:top])
        which = f"the first {first:,} of {n:,}" if first < n else f"{n:,}"
        lines = [f"Wrote {which} blank rows, the likeliest to be {quoted(name)} first"]
        if rest_of(self._model) is None:
            among = f", of {chances.sum():,.0f} in all" * (first < n)
            lines.append(f"  it expects about {chances[:top].sum():,.0f} among them{among}")
        return lines

    def _chances(self, name: Any) -> Floats:
        return self._probabilities[:, self._classes.index(name)]

    def _cells(self, row: int) -> dict[str, str]:
        names, rows = self._linked.names, self._linked.rows
        return dict(zip(names, rows[row], strict=True)) if rows else {}

    def _guesses(
        self, chosen: Int64s, results: Results, ranked: Any = None, *, explains: bool
    ) -> Iterator[Guess]:
        whys: Iterator[tuple[Any, ...]] = repeat(())
        if explains:
            nodes = self._nodes[chosen]
            found = explanations(self._model, nodes, self._known, _why.TOP)
            found = found if self._linked.has_ids else map(_by_row_number, found)
            whys = (_why.cells(_in_favor_of(ranked, why)) for why in found)
        columns = {name: self._classes.index(name) for name in results.classes}
        rows = self._labels[chosen].tolist(), self._probabilities[chosen], self._reasons[chosen]
        for label, own, reason, why in zip(*rows, whys, strict=False):
            scores = {name: own[column] for name, column in columns.items()}
            yield Guess(label, own.max(), reason is not None, scores, reason, *why)


def _by_row_number(why: NodeExplanation) -> NodeExplanation:
    """The graph counts rows from 0, and the results from 1."""
    evidence = (
        replace(own, text=f"row {own.name + 1}{own.text.removeprefix(f'node {own.name}')}")
        if own.kind == "neighbor"
        else own
        for own in why.evidence
    )
    return replace(why, evidence=tuple(evidence))


def _in_favor_of(ranked: Any, why: NodeExplanation) -> NodeExplanation:
    """Down a ranked list, + goes on meaning "for that class" once it is only the runner-up."""
    if ranked is None or why.runner_up != ranked:
        return why
    return replace(why, evidence=tuple(replace(e, weight=-e.weight) for e in why.evidence[::-1]))
