"""The loop that the text models share: predict, decide, ask, and learn."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..._structures import Answers, Array, DecisionArrays, Int32s, Outcome, RawOutcome, TextSettings
from ..._tables import LARGEST_UNIT, LEARNED, SEEN, TermArrays
from ..._thresholds import (
    COST_OF_SAMPLE,
    COUNTDOWN,
    MISTAKES,
    N_PREDICTIONS,
    N_SAMPLES,
    OUT_OF_SCOPE,
    TRUSTED,
    UNCERTAINTY,
    UNTRAINED,
    Journal,
)
from ..sampling import uniforms
from . import budget, calibration
from .blend import clip
from .examples import place_for
from .lists import entries_of
from .scoring import Scorer, Source, texts_of
from .terms import n_documents

#: Each answer allows a few documents of self-training, up to a limit, so that a model which gets no
#: labels does not drift on its own predictions.
ALLOWANCE_PER_ANSWER = 4.0
MAX_ALLOWANCE = 12.0
#: A row of `fit` that was learned before is predicted too well to calibrate, unless the new rows
#: are fewer than this.
ENOUGH_NEW = 100.0

# Fitted rows that are nearly all wrong are corrections, which teach but are no calibration sample.
#: The error rate that a CUSUM tests for.
CORRECTION_ERROR = 0.9
#: The evidence from which rows count as corrections. It comes sooner than the alarm for a change.
CORRECTION_ALARM = 7.0
#: The evidence is capped, so that it lets go after a few right predictions.
MAX_CORRECTION_EVIDENCE = 14.0
#: Once corrections come to this share of all labels, the world has changed instead.
MAX_CORRECTION_SHARE = 0.25

_NO_ROWS = np.zeros(0, np.int32)


class Decision(NamedTuple):
    """What to do with the prediction for one document."""

    reason: int  # to abstain, or TRUSTED
    ask: bool
    uncertainty: float
    ask_probability: float
    sample_weight: float  # of its label as a calibration sample, or 0 if that would be none


class TermLearner(Scorer):
    """A text model that decides on documents and learns their labels.

    It takes its thresholds from the journal, and writes its predictions and calibration samples
    there. `run` takes a batch, and `decide`, `learn` and `volunteer` a source of one document.
    """

    def __init__(self, table: TermArrays, journal: Journal, settings: TextSettings) -> None:
        super().__init__(table, settings.tokenizer)
        self.journal = journal
        self.settings = settings

    def run(self, source: Source, answers: Answers, decisions: DecisionArrays | None) -> None:
        """Decide on each document and learn it if asked, or with no `decisions` learn them all."""
        for i in range(n_documents(texts_of(source))):
            codes = answers.codes[answers.indptr[i] : answers.indptr[i + 1]].tolist()
            if not codes and decisions is None:
                continue
            self._predict(source, i)
            predicted = self.prediction.best
            if decisions is None:
                decision = self._commit_without_deciding()
            else:
                decision = self._decide()
                self._report(i)
                decisions.best[i] = predicted
                decisions.uncertainty[i] = decision.uncertainty
                decisions.abstained[i] = decision.reason != TRUSTED
                decisions.asked[i] = decision.ask
                if not codes or not decision.ask:
                    continue
            n_classes = self.table.n_classes
            labels = [answers.admit(code) for code in codes if code >= 0]
            if self.table.n_classes > n_classes:  # the table may have moved, and dropped terms
                self._predict(source, i)
            outcome = self._outcome(decision, predicted, labels)
            self._learn(labels, outcome, was_asked=decisions is not None)

    def decide(
        self, source: Source
    ) -> tuple[int, int, bool, float, float, float, tuple[float, ...]]:
        """Return the best class, the five fields of a `Decision`, and the probabilities.

        It is a plain tuple because the compiled loop makes one for every document of a stream.
        """
        self._predict(source, 0)
        probabilities = tuple(self._probabilities().tolist())
        return self.prediction.best, *self._decide(), probabilities

    def learn(self, source: Source, classes: list[int], raw_outcome: RawOutcome) -> None:
        """Learn the answer to a decision."""
        outcome = Outcome(*raw_outcome)
        self._predict(source, 0)
        if not outcome.weight and not self.forced_reason:
            # The decision was no calibration sample, but the prediction now is as fair a test.
            outcome = self._outcome(self._commit_without_deciding(), self.prediction.best, classes)
        self._learn(classes, outcome, was_asked=True)

    def volunteer(
        self, source: Source, classes: list[int], calibrates: bool, weight: float
    ) -> None:
        """Learn a label that answers no decision."""
        self._predict(source, 0)
        self._learn(classes, None, was_asked=False, calibrates=calibrates, weight=weight)

    # What a model of classes and a model of tags do differently.

    @abstractmethod
    def _commit(self, is_decision: bool) -> int:
        """Fix the prediction that the label will be compared with.

        For a decision, also record it, and return the reason to abstain or TRUSTED.
        """

    @abstractmethod
    def _outcome(self, decision: Decision, predicted: int, labels: list[int]) -> Outcome:
        """Compare the prediction that was last committed with the labels."""

    @abstractmethod
    def _record_outcome(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        """Write an outcome's calibration samples and, if no decision did, its predictions."""

    @abstractmethod
    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        """Update the model with the current document, which has terms."""

    def _self_train(self) -> None:
        """Make any use of a document that has evidence and was not asked about."""

    def _report(self, i: int) -> None:
        """Write any further output for document i of a run, which has just been decided."""

    # Deciding.

    def _decide(self) -> Decision:
        """Apply the thresholds to the current document, and draw whether to ask for its label."""
        reason = self._commit(is_decision=True)
        table = self.table
        share = self.settings.budget
        has_evidence = not self.forced_reason
        with self._atomic(_NO_ROWS):
            if share >= 1:
                chance = 1.0
            elif has_evidence:
                audited = self.settings.audited
                chance = budget.ask_chance(table.state, self.uncertainty, share, audited)
            else:
                chance = 1.0 if len(self.document.keys) else 0.0
            n_seen = int(table.counters[[SEEN, LEARNED]].max())
            uniform = float(uniforms(self.settings.seed, n_seen, 1)[0])
            asks, chance = budget.spend(table.state, share, chance, uniform)
            table.counters[SEEN] = n_seen + 1
            table.state["backlog"] += 1
        if has_evidence and not asks:
            self._self_train()
        sample_weight = 1 / chance if asks and has_evidence else 0.0
        return Decision(reason, asks, self.uncertainty, chance, sample_weight)

    def _commit_without_deciding(self) -> Decision:
        """Commit to a prediction whose label is certain to come, and which nobody is given."""
        self._commit(is_decision=False)
        sample_weight = 0.0 if self.forced_reason else 1.0
        return Decision(UNTRAINED, True, self.uncertainty, 1.0, sample_weight)

    def _apply_thresholds(self, record: Array) -> int:
        """Write one record of `PREDICTION` as a decision, and return its reason to abstain."""
        self._review_if_due()
        thresholds = self.journal.thresholds
        reason = int(thresholds.reasons(record, self._probabilities()[None])[0])
        record["is_answered"] = reason == TRUSTED
        record["is_decision"] = True
        with self._atomic(_NO_ROWS):
            self._record_prediction(record)
            self.journal.counters[COUNTDOWN] -= 1
            if reason == TRUSTED:
                self._update_alarm(UNCERTAINTY, record["uncertainty"].item())
            if not self.forced_reason:
                is_unfamiliar = record["ood_score"].item() < thresholds.ood_score[1]
                self._update_alarm(OUT_OF_SCOPE, is_unfamiliar)
        return reason

    # The journal.

    def _review_if_due(self) -> None:
        if self.journal.counters[COUNTDOWN] <= 0:
            self.journal.review()

    def _record_prediction(self, record: Array) -> None:
        self.journal.predictions[int(self.journal.counters[N_PREDICTIONS])] = record[0]
        self.journal.counters[N_PREDICTIONS] += 1

    def _record_sample(self, outcome: Outcome, label: int, is_change: bool) -> None:
        """Write a record of `SAMPLE`. `label` is the true class, if the prediction was wrong."""
        counters = self.journal.counters
        sample = self.journal.samples[int(counters[N_SAMPLES])]
        sample["uncertainty"] = outcome.uncertainty
        sample["ood_score"] = self.ood_score
        sample["is_repeat"] = self.is_repeat
        sample["predicted"] = outcome.predicted
        sample["is_answered"] = outcome.is_answered
        sample["weight"] = outcome.weight
        sample["is_wrong"] = outcome.is_wrong
        sample["is_change"] = is_change
        sample["label"] = label if outcome.is_wrong else outcome.predicted
        sample["probability"] = outcome.probability if outcome.is_wrong else 1 - outcome.uncertainty
        counters[N_SAMPLES] += 1
        counters[COUNTDOWN] = 0 if is_change else counters[COUNTDOWN] - counters[COST_OF_SAMPLE]
        if outcome.is_answered:
            self._update_alarm(MISTAKES, outcome.is_wrong)

    def _update_alarm(self, alarm: int, amount: float) -> None:
        """Add to one of the journal's CUSUMs, and end the countdown if it passes its limit."""
        total, usual, limit = self.journal.alarms[alarm]
        total = max(total + amount - usual, 0)
        self.journal.alarms[alarm, 0] = total
        if total > limit:
            self.journal.counters[COUNTDOWN] = 0

    # Learning.

    def _learn(
        self,
        labels: list[int],
        outcome: Outcome | None,
        was_asked: bool,
        calibrates: bool = True,
        weight: float = 1.0,
    ) -> None:
        """Learn the current document. A label that was volunteered has no outcome."""
        self._review_if_due()
        self.document.reserve(labels)
        table = self.table
        state = table.state
        if self.is_repeat and not was_asked and state["new_answers"] >= ENOUGH_NEW:
            calibrates = False
        with self._atomic(self.document.rows):
            state["backlog"] = max(state["backlog"] - 1, 0)
            if outcome is not None:
                state["answers"] += 1
                state["complaints"] = max(state["complaints"] - 1, 0)
                if not was_asked and self._is_correction(outcome):
                    calibrates = False
                elif outcome.weight:
                    is_change = calibration.detect_change(
                        state, outcome.uncertainty, outcome.is_wrong
                    )
                    self._record_outcome(outcome, labels, was_asked, is_change)
            if calibrates and not self.is_repeat:
                state["new_answers"] += 1
            if was_asked:
                state["allowance"] = min(state["allowance"] + ALLOWANCE_PER_ANSWER, MAX_ALLOWANCE)
            if len(self.document.keys):
                self._update(labels, calibrates, weight)
            table.counters[LEARNED] += 1
            for sketch in self.sketches:
                table.sketches[sketch % len(table.sketches)] = sketch
        if state["unit"] > LARGEST_UNIT:
            table.rescale()

    def _add_to_profiles(self, labels: list[int], weight: float) -> None:
        """Add the current document to its classes, and make the next one weigh more."""
        table = self.table
        unit = float(table.state["unit"])
        for label in labels:
            self.document.add_to_profile(label, weight * unit)
        table.masses[labels] += weight * unit
        table.sizes[labels] += 1
        self.document.add_to_frequencies(unit)
        table.state["unit"] *= self.settings.growth

    def _is_correction(self, outcome: Outcome) -> bool:
        """Take a fitted row's outcome, and return whether rows are being chosen for being wrong."""
        state = self.table.state
        if outcome.weight and state["new_answers"] >= ENOUGH_NEW:
            usual = min(0.02 + 0.96 * outcome.uncertainty, CORRECTION_ERROR)
            evidence = float(state["cusum_corrections"])
            evidence += calibration.log_likelihood_ratio(usual, CORRECTION_ERROR, outcome.is_wrong)
            state["cusum_corrections"] = clip(evidence, 0, MAX_CORRECTION_EVIDENCE)
        if state["cusum_corrections"] <= CORRECTION_ALARM:
            state["corrections"] = max(state["corrections"] - MAX_CORRECTION_SHARE, 0)
            return False
        state["corrections"] += 1
        return bool(state["corrections"] <= MAX_CORRECTION_SHARE * state["new_answers"])

    @contextmanager
    def _atomic(self, rows: Int32s) -> Iterator[None]:
        """Undo a document's changes if Ctrl-C comes among them. `rows` are those it may change."""
        table = self.table
        parts = self._changeable_parts(rows.copy())
        backups = [array[index].copy() for array, index in parts]
        try:
            yield
        except GeneratorExit:
            # Ctrl-C came just before or just after the changes. This runs only when its traceback
            # is dropped, by which time the backups may be out of date.
            raise
        except BaseException:
            n_rows_reached = table.n_rows
            table.slots = None
            for (array, index), backup in zip(parts, backups, strict=True):
                array[index] = backup
            table.cells[table.n_rows : n_rows_reached] = 0
            if table.lists:
                table.lists.spans[table.n_rows : n_rows_reached] = 0
            raise

    def _changeable_parts(self, rows: Int32s) -> list[tuple[Array, Any]]:
        """Return each array that a document can change, with the index of the part that it can."""
        table = self.table
        whole = [table.state, table.counters, table.sizes, table.masses, table.norms, table.tags]
        whole += self.journal.counters, self.journal.alarms
        parts: list[tuple[Array, Any]] = [(table.cells, rows)]
        if examples := table.examples:
            place = place_for(examples, table.sizes[: table.n_classes])
            stored = examples.codes, examples.scales, examples.labels, examples.snippets
            parts += [(array, place) for array in stored]
            whole += examples.linear, examples.centres, examples.reaches
            whole += examples.mean, examples.state
        if lists := table.lists:
            entries = entries_of(lists.spans[rows])
            parts += (lists.spans, rows), (lists.classes, entries), (lists.values, entries)
            whole.append(lists.counters)
        return parts + [(array, ...) for array in whole]
