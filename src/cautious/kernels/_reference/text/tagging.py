"""The loop of TextTagger, which says yes or no to each tag."""

import numpy as np

from ... import _thresholds
from ..._structures import Array, Flags, Floats, Outcome
from ..._tables import LEARNED
from . import tags
from .learning import TermLearner
from .terms import Float32s


def guesses_of(documents: Array, calls: Array) -> Array:
    """Calls as records of GUESS, from those of their documents."""
    guesses = documents.copy()
    guesses["uncertainty"], guesses["predicted"] = calls["uncertainty"], calls["tag"]
    keys = guesses["key"].astype(np.int64) + calls["tag"].astype(np.int64) * _thresholds.KEY_STEP
    guesses["key"] = keys % 2**24
    return guesses


class TagLearner(TermLearner):
    """Its journal has an entry for each call, and none for a document."""

    calls = np.zeros(0, _thresholds.TAG_DECISION)
    yeses: Flags | None = None

    def last_calls(self) -> Array:
        """The records of CALL that the last decision made."""
        return self.calls

    def recall(self, calls: Array) -> None:
        """Take these as the calls of the decision that `learn` is about to answer."""
        self.calls = calls

    def report_to(self, yeses: Flags | None) -> None:
        """Have `run` mark each document's tags there. It has room for every tag that may come."""
        self.yeses = yeses

    def _blend(self, sums: Float32s) -> None:
        table, n = self.table, self.table.n_classes
        more = self._view_vector(tags.priors_of(table))
        has_evidence = bool(self.reading.rows.any()) or self.nearest is not None
        self.prediction = tags.blend_tags(table, sums, has_evidence, more)
        self.is_yes = self.prediction.probabilities >= tags.cuts_of(table)
        self.uncertainty = tags.uncertainty_of(self.prediction, self.is_yes)
        is_ready = self.prediction.best >= 0 and max(table.counters[LEARNED], table.sizes.sum()) > 1
        is_ready = is_ready and table.sizes[:n][table.declared[:n]].all()
        lacks = _thresholds.NO_EVIDENCE * (not self._has_clue)
        self.lacks = lacks if is_ready else _thresholds.UNTRAINED

    def _probabilities(self) -> Floats:
        return self.prediction.probabilities

    def _guesses(self) -> Array:
        return guesses_of(self._guess(0).repeat(len(self.calls)), self.calls)[:, None]

    def _commit(self, is_decision: bool) -> int:
        _, self.calls = tags.calls_of(self.prediction.probabilities[None], self.is_yes[None])
        if not is_decision:
            return 0
        reasons = [*map(self._decide_on, self._guesses())]
        self.calls["is_trusted"] = np.equal(reasons, _thresholds.TRUSTED)
        return min(filter(None, reasons), default=self.lacks)

    def _report(self, i: int) -> None:
        if self.yeses is not None:
            self.yeses[i, self.calls["tag"].astype(np.intp)] = self.calls["is_yes"]

    def _outcome(
        self, weight: float, uncertainty: float, guess: int, labels: list[int], is_answered: bool
    ) -> Outcome:
        said = self.calls["tag"][self.calls["is_yes"] > 0].tolist()
        return Outcome(weight, uncertainty, {*said} != {*labels}, is_answered, guess, 0.0)

    def _record(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        for call, guess in zip(self.calls, self._guesses(), strict=True):
            tag, doubt = int(call["tag"]), float(call["uncertainty"])
            is_yes, is_trusted = bool(call["is_yes"]), bool(call["is_trusted"])
            self._review_if_due()
            if not was_asked:
                self._note(guess)
            own = Outcome(outcome.weight, doubt, is_yes != (tag in labels), is_trusted, tag, doubt)
            self._check(own, tag, is_change)
            is_change = False

    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        table, prediction, truth = self.table, self.prediction, np.zeros(self.table.n_classes)
        truth[labels] = 1
        if calibrates and prediction.has_evidence and prediction.best >= 0:
            tags.fit_tags(table, prediction, truth)
        moved, gradients, square = tags.gradient(table, prediction, truth)
        self.reading.add_rows(labels)
        if len(moved):
            unit = float(table.state["unit"])
            self.reading.step(moved, gradients, square, unit, tags.RATE * weight)
        self._add_to_profiles(labels, weight)
        self._learn_vector(labels, tags.priors_of(table))
