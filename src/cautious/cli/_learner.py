"""Any stream model over texts or records, with a bounded record of how its guesses went."""

import itertools
import math
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from .._io.outputs import ResultRow
from .._protocol import targets_of
from ..selective._results import Decision
from . import _why
from ._summary import Check, describe_checks, describe_lessons

_MOST_CHECKS = 5000


class Learner:
    def __init__(self, model: Any, *, explains: bool = False) -> None:
        self.model = model
        self.n_learned, self._n_before = 0, getattr(model, "n_learned_", 0)
        self._latest: deque[Check] = deque(maxlen=_MOST_CHECKS)
        self.curve: list[tuple[int, bool]] = []
        self._stride, self._explains = 1, explains

    def _read(self, x: Any) -> Any:
        return self.model._document(x) if isinstance(x, str) else x

    def _confidence(self, decision: Decision) -> float:
        """For the papers' algorithms this only ranks: they have no probabilities."""
        return (
            1 - decision.uncertainty
            if self.model._capabilities.has_targets
            else 1 / (1 + decision.uncertainty)
        )

    def answer(self, x: Any, labels: list[Any]) -> None:
        """Learn a row of a live stream."""
        document = self._read(x)
        decision = self.model.decide(document)
        self.model.learn(document, labels, decision)
        self._note(
            Check(tuple(labels), decision.label, self._confidence(decision), decision.abstain)
        )

    def study(self, rows: Iterator[tuple[Any, list[Any]]], n_rows: int) -> None:
        """Learn the rows of a file as `fit` would, in batches that grow with what it knows."""
        if not self.model._capabilities.has_targets:
            for x, labels in rows:
                self.answer(x, labels)
            return
        n_early = n_rows - self._n_checks(n_rows)
        while batch := list(itertools.islice(rows, min(1 + self.n_learned // 50, 64))):
            X, labels_of_each = map(list, zip(*batch, strict=True))
            guesses = self._try(X, judges=self.n_learned + len(batch) > n_early)
            for labels, guess in zip(labels_of_each, guesses, strict=True):
                self._note(Check(tuple(labels), *guess))
            self.model.partial_fit(X, labels_of_each)

    def _try(self, X: Sequence[Any], *, judges: bool) -> Iterator[tuple[Any, float, bool]]:
        """Each row's guess, confidence and abstention. Only `judges` can make it answer."""
        if not (classes := self.classes()):
            return iter([(None, 0.0, True)] * len(X))
        named = targets_of(self.model).named_classes
        if not judges or not {*named} <= {*classes}:
            return ((classes[p.argmax()], p.max(), True) for p in self.model.predict_proba(X))
        return self._judge(X)

    def _judge(self, X: Sequence[Any]) -> Iterator[tuple[Any, float, bool]]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # they are about a part of the labels
            found = self.model.assess(X)
        return zip(found.labels.tolist(), found.confidence, found.abstained.tolist(), strict=True)

    def _note(self, check: Check) -> None:
        self._latest.append(check)
        if self.n_learned % self._stride == 0:
            self.curve.append((self._n_before + self.n_learned, check.is_right))
            if len(self.curve) == 2 * _MOST_CHECKS:
                self.curve, self._stride = self.curve[::2], 2 * self._stride
        self.n_learned += 1

    def guess(self, x: Any) -> ResultRow:
        """One row, judged by the traffic before it."""
        why = self._why(x)  # first, since a decision may teach the model
        decision = self.model.decide(self._read(x))
        scores = dict(zip(decision.classes, decision.scores, strict=True))
        confidence = self._confidence(decision)
        return ResultRow(
            decision.label, confidence, decision.abstain, scores, decision.reason, *why
        )

    def guess_all(self, X: list[Any], classes: Sequence[Any]) -> Iterator[ResultRow]:
        """Rows that are judged together, with the scores of `classes`, which are all or none."""
        if not self.model._capabilities.has_targets:
            yield from map(self.guess, X)
            return
        found = self.model.assess(X)
        for row, (x, label) in enumerate(zip(X, found.labels.tolist(), strict=True)):
            scores = dict(zip(classes, found.probabilities[row], strict=False))
            verdict = found.confidence[row], bool(found.abstained[row]), scores, found.reasons[row]
            yield ResultRow(label, *verdict, *self._why(x))

    def _why(self, x: Any) -> tuple[Any, str]:
        if self._explains and self.model.__sklearn_is_fitted__():
            return _why.cells(self.model.explain(x, top=_why.TOP))
        return None, ""

    def classes(self) -> list[Any]:
        return self.model.classes_.tolist() if self.model.__sklearn_is_fitted__() else []

    def _n_checks(self, n: int) -> int:
        """A new model's early guesses say little about what it became."""
        return min(n if self._n_before else max(n // 4, min(math.ceil(n / 2), 250)), _MOST_CHECKS)

    def checks(self) -> list[Check]:
        return list(self._latest)[-self._n_checks(self.n_learned) :]

    def describe(self, loaded: str | None) -> list[str]:
        """How well it guessed. `loaded` is the file that the model came from, if any."""
        if loaded:
            return describe_lessons(self.checks(), loaded, self.model)
        return describe_checks(self.checks(), "each guessed before it was learned", self.model)
