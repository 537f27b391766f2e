"""The loop that the text models share: decide, ask, and learn."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ... import _thresholds
from ..._structures import Answers, Array, DecisionArrays, Int32s, Outcome, TextSettings
from ..._tables import LARGEST_UNIT, LEARNED, SEEN, TermArrays
from ..._thresholds import COST_OF_SAMPLE, COUNTDOWN, N_PREDICTIONS, N_SAMPLES, Journal
from ..sampling import uniforms
from . import budget, calibration
from .examples import place_for
from .lists import entries_of
from .scoring import Scorer, Source, texts_of
from .terms import n_documents

#: Each answer allows a few documents of self-training, so that a model which gets no labels does
#: not drift on its guesses.
ALLOWANCE, MAX_ALLOWANCE = 4.0, 12.0
#: A row of `fit` that was learned before is guessed too well to calibrate, unless new ones are few.
ENOUGH_NEW = 100.0
#: Fitted rows that are nearly all wrong are corrections, which teach but check nothing. A CUSUM
#: tells them sooner than the alarm would, and lets go after a few right guesses. Once they come to
#: a share of all labels, the world has changed instead.
PICKED_ERROR, PICKED, MOST_PICKED, MOST_CORRECTIONS = 0.9, 7.0, 14.0, 0.25


class TermLearner(Scorer):
    """A source of one document goes to `decide`, `learn` and `volunteer`."""

    def __init__(self, table: TermArrays, journal: Journal, settings: TextSettings) -> None:
        self.share, self.audited, self.growth, self.seed, tokenizer = settings
        super().__init__(table, tokenizer)
        self.journal = journal

    @abstractmethod
    def _commit(self, is_decision: bool) -> int:
        """Stand by the prediction. For a decision, note it, and return any reason to abstain."""

    def _pass_over(self) -> None:
        """A document with grounds was not asked about."""

    def _report(self, i: int) -> None:
        """Document i of a run has been judged."""

    @abstractmethod
    def _outcome(
        self, weight: float, uncertainty: float, guess: int, labels: list[int], is_answered: bool
    ) -> Outcome:
        """What came of the last commitment."""

    @abstractmethod
    def _record(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        """Write an outcome's checks and, if it was of no decision, its guesses."""

    @abstractmethod
    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        """Learn from the document in hand, which has terms."""

    def decide(
        self, source: Source
    ) -> tuple[int, int, bool, float, float, float, tuple[float, ...]]:
        """Best class, reason, ask, uncertainty, chance of asking, audit weight, probabilities."""
        self._predict(source, 0)
        probabilities = tuple(self._probabilities().tolist())
        return self.prediction.best, *self._judge(), probabilities

    def learn(self, source: Source, classes: list[int], outcome: Outcome) -> None:
        """Learn the answer to a decision."""
        self._predict(source, 0)
        if not outcome.weight and not self.lacks:  # its guess now is as fair a test
            self._commit(False)
            outcome = self._outcome(1, self.uncertainty, self.prediction.best, classes, False)
        self._teach(classes, outcome, was_asked=True)

    def volunteer(
        self, source: Source, classes: list[int], calibrates: bool, weight: float
    ) -> None:
        """Learn a label that checks no decision."""
        self._predict(source, 0)
        self._teach(classes, None, False, calibrates, weight)

    def run(self, source: Source, answers: Answers, decisions: DecisionArrays | None) -> None:
        """Decide on each document and learn it if asked, or with no `verdicts` learn them all."""
        for i in range(n_documents(texts_of(source))):
            codes = answers.codes[answers.indptr[i] : answers.indptr[i + 1]].tolist()
            if not codes and decisions is None:
                continue
            self._predict(source, i)
            guess, uncertainty = self.prediction.best, self.uncertainty
            reason, weight = _thresholds.UNTRAINED, float(not self.lacks)
            if decisions is None:
                self._commit(False)
            else:
                reason, ask, _, _, weight = self._judge()
                self._report(i)
                decisions.best[i], decisions.uncertainty[i] = guess, uncertainty
                decisions.abstained[i], decisions.asked[i] = reason != _thresholds.TRUSTED, ask
                if not codes or not ask:
                    continue
            n_classes = self.table.n_classes
            labels = [answers.admit(code) for code in codes if code >= 0]
            if self.table.n_classes > n_classes:  # the table may have moved, and dropped terms
                self._predict(source, i)
            outcome = self._outcome(
                weight, uncertainty, guess, labels, reason == _thresholds.TRUSTED
            )
            self._teach(labels, outcome, was_asked=decisions is not None)

    def _review_if_due(self) -> None:
        if self.journal.counters[COUNTDOWN] <= 0:
            self.journal.review()

    def _note(self, guess: Array) -> None:
        self.journal.predictions[int(self.journal.counters[N_PREDICTIONS])] = guess[0]
        self.journal.counters[N_PREDICTIONS] += 1

    def _watch(self, which: int, amount: float) -> None:
        alarm = self.journal.alarms[which]
        alarm[0] = max(alarm[0] + amount - alarm[1], 0)
        if alarm[0] > alarm[2]:
            self.journal.counters[COUNTDOWN] = 0

    def _decide_on(self, guess: Array) -> int:
        """Note a decision, and return any reason not to trust it."""
        self._review_if_due()
        cuts = self.journal.thresholds
        reason = int(cuts.reasons(guess, self._probabilities()[None])[0])
        guess["is_answered"], guess["is_decision"] = reason == _thresholds.TRUSTED, True
        with self._whole(self.reading.rows[:0]):
            self._note(guess)
            self.journal.counters[COUNTDOWN] -= 1
            if reason == _thresholds.TRUSTED:
                self._watch(_thresholds.UNCERTAINTY, guess["uncertainty"].item())
            if not self.lacks:
                self._watch(_thresholds.OUT_OF_SCOPE, guess["ood_score"].item() < cuts.ood_score[1])
        return reason

    def _check(self, outcome: Outcome, label: int, is_change: bool) -> None:
        counters = self.journal.counters
        weight, uncertainty, is_wrong, is_answered, guess, probability = outcome
        shared = uncertainty, self.familiarity, self.is_repeat, guess
        truth = (label, probability) if is_wrong else (guess, 1 - uncertainty)
        check = *shared, is_answered, weight, is_wrong, is_change, *truth
        self.journal.samples[int(counters[N_SAMPLES])] = check
        counters[N_SAMPLES] += 1
        counters[COUNTDOWN] = 0 if is_change else counters[COUNTDOWN] - counters[COST_OF_SAMPLE]
        if is_answered:
            self._watch(_thresholds.MISTAKES, is_wrong)

    def _judge(self) -> tuple[int, bool, float, float, float]:
        reason = self._commit(True)
        table, state, uncertainty = self.table, self.table.state, self.uncertainty
        chance = float(self.share >= 1 or len(self.reading.keys) > 0)
        with self._whole(self.reading.rows[:0]):
            if not self.lacks and self.share < 1:
                chance = budget.ask_chance(state, uncertainty, self.share, self.audited)
            seen = int(table.counters[[SEEN, LEARNED]].max())
            uniform = float(uniforms(self.seed, seen, 1)[0])
            asks, chance = budget.spend(state, self.share, chance, uniform)
            table.counters[SEEN] = seen + 1
            state["backlog"] += 1
        if not self.lacks and not asks:
            self._pass_over()
        weight = 1 / chance if asks and not self.lacks else 0.0
        return reason, asks, uncertainty, chance, weight

    def _teach(
        self,
        labels: list[int],
        outcome: Outcome | None,
        was_asked: bool,
        calibrates: bool = True,
        weight: float = 1.0,
    ) -> None:
        self._review_if_due()
        self.reading.reserve(labels)
        table, state = self.table, self.table.state
        if self.is_repeat and not was_asked and state["new_answers"] >= ENOUGH_NEW:
            calibrates = False
        with self._whole(self.reading.rows):
            state["backlog"] = max(state["backlog"] - 1, 0)
            if outcome is not None and not was_asked and self._is_correction(outcome):
                outcome, calibrates = outcome._replace(weight=0), False
            if outcome is not None:
                state["answers"] += 1
                state["complaints"] = max(state["complaints"] - 1, 0)
            if outcome is not None and outcome.weight:
                is_change = calibration.watch(state, outcome.uncertainty, outcome.is_wrong)
                self._record(outcome, labels, was_asked, is_change)
            state["new_answers"] += calibrates and not self.is_repeat
            if was_asked:
                state["allowance"] = min(state["allowance"] + ALLOWANCE, MAX_ALLOWANCE)
            if len(self.reading.keys):
                self._update(labels, calibrates, weight)
            table.counters[LEARNED] += 1
            for sketch in self.sketches:
                table.sketches[sketch % len(table.sketches)] = sketch
        if state["unit"] > LARGEST_UNIT:
            table.rescale()

    def _add_to_profiles(self, labels: list[int], weight: float) -> None:
        table, unit = self.table, float(self.table.state["unit"])
        for label in labels:
            self.reading.add_to_profile(label, weight * unit)
        table.masses[labels] += weight * unit
        table.sizes[labels] += 1
        self.reading.count(unit)
        table.state["unit"] *= self.growth

    def _is_correction(self, outcome: Outcome) -> bool:
        state = self.table.state
        if outcome.weight and state["new_answers"] >= ENOUGH_NEW:
            usual = min(0.02 + 0.96 * outcome.uncertainty, PICKED_ERROR)
            ratio = PICKED_ERROR / usual if outcome.is_wrong else (1 - PICKED_ERROR) / (1 - usual)
            evidence = float(state["cusum_corrections"]) + math.log(ratio)
            state["cusum_corrections"] = min(max(evidence, 0), MOST_PICKED)
        is_picked = bool(state["cusum_corrections"] > PICKED)
        state["corrections"] = max(
            state["corrections"] + (1 if is_picked else -MOST_CORRECTIONS), 0
        )
        return is_picked and bool(state["corrections"] <= MOST_CORRECTIONS * state["new_answers"])

    @contextmanager
    def _whole(self, rows: Int32s) -> Iterator[None]:
        """Undo a document's changes if Ctrl-C comes among them."""
        table, journal, rows = self.table, self.journal, rows.copy()
        arrays = table.state, table.counters, table.sizes, table.masses, table.norms, table.tags
        parts: list[tuple[Array, Any]] = [
            (array, ...) for array in (*arrays, journal.counters, journal.alarms)
        ]
        if kept := table.examples:
            place = place_for(kept, table.sizes[: table.n_classes])
            parts += [
                *((array, place) for array in kept[:4]),
                *((array, ...) for array in kept[4:]),
            ]
        by_row = [table.cells]
        if lists := table.lists:
            entries = entries_of(lists.spans[rows])
            parts += (lists.classes, entries), (lists.values, entries), (lists.counters, ...)
            by_row.append(lists.spans)
        parts += [(array, rows) for array in by_row]
        before = [array[at].copy() for array, at in parts]
        try:
            yield
        except BaseException:
            n_rows, table.slots = table.n_rows, None
            for (array, at), old in zip(parts, before, strict=True):
                array[at] = old
            for array in by_row:
                array[table.n_rows : n_rows] = 0
            raise
