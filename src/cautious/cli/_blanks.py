"""A model's guesses for the blank rows of a file of nodes, in the file's order or ranked."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from .._io.outputs import ResultRow, Results
from .._io.table import quoted
from .._nodes.explanations import NodeExplanation
from .._protocol import targets_of
from .._utils.values import object_array
from ..kernels._structures import Array, Floats, Int64s
from ..selective import RiskController
from . import _why
from ._graph_files import Linked
from ._rest import rest_of

_LEAST_SHARE = 0.1  # of a node's strongest reason


class Blanks:
    """The blank rows are judged together, whichever of them are written."""

    def __init__(
        self, model: Any, linked: Linked, known: dict[Any, Any], controller: RiskController | None
    ) -> None:
        """`controller` is for a model that has no targets of its own."""
        self._model, self._linked, self._known = model._without_training_labels(), linked, known
        self._rows = np.flatnonzero([label is None for label in linked.labels])
        self._nodes, self._classes = linked.graph.nodes[self._rows], model.classes_.tolist()
        [found] = self._model._assess_under(self._nodes, [targets_of(model)], known)
        if controller:
            found = controller.assess(found.probabilities)
        self._labels, self._probabilities = found.labels, found.probabilities
        self._reasons = found.reasons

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
    ) -> Iterator[ResultRow]:
        whys: Iterator[tuple[Any, ...]] = repeat(())
        if explains:
            nodes = self._nodes[chosen]
            found = self._model._explain_each(nodes, self._known, _why.TOP)
            found = found if self._linked.has_ids else map(_by_row_number, found)
            whys = (_why.cells(_in_favor_of(ranked, _strongest(why))) for why in found)
        columns = {name: self._classes.index(name) for name in results.classes}
        rows = self._labels[chosen].tolist(), self._probabilities[chosen], self._reasons[chosen]
        for label, own, reason, why in zip(*rows, whys, strict=False):
            scores = {name: own[column] for name, column in columns.items()}
            yield ResultRow(label, own.max(), reason is not None, scores, reason, *why)


def _by_row_number(why: NodeExplanation) -> NodeExplanation:
    """The graph counts rows from 0, and the results from 1."""
    evidence = (
        replace(own, text=f"row {own.name + 1}{own.text.removeprefix(f'node {own.name}')}")
        if own.kind == "neighbor"
        else own
        for own in why.evidence
    )
    return replace(why, evidence=tuple(evidence))


def _strongest(why: NodeExplanation) -> NodeExplanation:
    """A node's reasons are long, so the lesser ones are left out."""
    least = _LEAST_SHARE * max((abs(reason.weight) for reason in why.evidence), default=0)
    return replace(why, evidence=tuple(e for e in why.evidence if abs(e.weight) >= least))


def _in_favor_of(ranked: Any, why: NodeExplanation) -> NodeExplanation:
    """Down a ranked list, + goes on meaning "for that class" once it is only the runner-up."""
    if ranked is None or why.runner_up != ranked:
        return why
    return replace(why, evidence=tuple(replace(e, weight=-e.weight) for e in why.evidence[::-1]))
