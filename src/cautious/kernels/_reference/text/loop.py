"""The loop of TextClassifier, which picks one class."""

from ... import _thresholds
from ..._structures import Floats, Outcome
from ..._tables import LEARNED
from ..stream.loop import is_ready
from . import blend, calibration
from .learning import TermLearner
from .terms import Float32s
from .votes import dissent, vote

#: A run of one label that is this many bits less likely than chance explains itself. It does not
#: calibrate, and the label starts with a `LEAD`, so that the linear model keeps the other classes.
STREAK, LEAD = 10.0, 3.5
#: A confident document that is not asked about joins its class's profile with this weight.
SELF_TRAINING = 0.3


class TextLearner(TermLearner):
    def _blend(self, sums: Float32s) -> None:
        table = self.table
        self.prediction = blend.blend_views(
            table, sums, self._view_vector(None), self.nearest is not None
        )
        own = calibration.uncertainty_of(table.state, self.prediction)
        self.uncertainty = max(own, dissent(self.reading, self.prediction.best))
        has_evidence = self._has_clue and self.prediction.has_evidence
        self.lacks = (
            _thresholds.NO_EVIDENCE * (not has_evidence)
            if is_ready(table)
            else _thresholds.UNTRAINED
        )

    def _probabilities(self) -> Floats:
        return calibration.spread(self.prediction, self.uncertainty)

    def _commit(self, is_decision: bool) -> int:
        return self._decide_on(self._guess(self.uncertainty)) if is_decision else 0

    def _pass_over(self) -> None:
        if self.uncertainty >= 0.5 or self.table.state["allowance"] < 1:
            return
        reading, confidence, label = self.reading, 1 - self.uncertainty, self.prediction.best
        reading.reserve([label])
        unit = float(self.table.state["unit"])
        with self._whole(reading.rows):
            reading.add_rows([label])
            reading.add_to_profile(label, SELF_TRAINING * confidence * unit)
            reading.count(unit)
            self.table.state["allowance"] -= 1

    def _outcome(
        self, weight: float, uncertainty: float, guess: int, labels: list[int], is_answered: bool
    ) -> Outcome:
        probability = float(self._probabilities()[labels[0]])
        return Outcome(weight, uncertainty, guess not in labels, is_answered, guess, probability)

    def _record(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        if not was_asked:
            self._note(self._guess(outcome.uncertainty))
        self._check(outcome, labels[0], is_change)

    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        table, reading, prediction = self.table, self.reading, self.prediction
        state = table.state
        unit, in_streak = float(state["unit"]), self._follow_streak(min(labels))
        if calibrates and prediction.has_evidence and not in_streak and not state["was_streak"]:
            calibration.recalibrate(state, prediction, prediction.best not in labels)
            blend.fit_blend(state, prediction, labels, table.blend)
        moved, gradients, square = blend.gradient(table, prediction, labels, LEAD * in_streak)
        reading.add_rows(labels)
        if len(moved):
            reading.step(moved, gradients, square, unit, weight)
        vote(reading, labels)
        self._add_to_profiles(labels, weight)
        self._learn_vector(labels, None)

    def _follow_streak(self, label: int) -> bool:
        state, size = self.table.state, self.table.sizes[label]
        rarity = blend.rough_log2(self.table.counters[LEARNED] + 1.0, size + 1)
        if label == state["last_label"]:
            state["streak"] += rarity
            return bool(state["streak"] > STREAK)
        state["last_label"], state["was_streak"] = label, state["streak"] > STREAK
        state["streak"] = 0 if size else rarity
        return False
