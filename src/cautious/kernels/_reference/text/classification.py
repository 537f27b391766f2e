"""The learner of TextClassifier, which picks one class."""

from ..._structures import Floats, Outcome
from ..._tables import LEARNED
from ..._thresholds import NO_EVIDENCE, TRUSTED, UNTRAINED
from ..stream.loop import is_ready
from . import blend, calibration
from .duplicates import label_disagreement, record_labels
from .learning import Decision, TermLearner
from .terms import Float32s

#: A streak of one label that is this many bits less likely than chance explains itself, as in a
#: sorted file. Its labels do not calibrate.
LONG_STREAK = 10.0
#: There the label starts with this lead, so that the linear model keeps the other classes.
STREAK_LEAD = 3.5
#: A confident document that is not asked about joins its class's profile with this weight.
SELF_TRAINING = 0.3


class TextLearner(TermLearner):
    """A text model of classes. Its journal has an entry for each document."""

    def _blend(self, sums: Float32s) -> None:
        table = self.table
        embedding_views = self._embedding_views(None)
        self.prediction = blend.blend_views(table, sums, embedding_views, self.nearest is not None)
        calibrated = calibration.uncertainty_of(table.state, self.prediction)
        self.uncertainty = max(calibrated, label_disagreement(self.document, self.prediction.best))
        if not is_ready(table):
            self.forced_reason = UNTRAINED
        elif self.prediction.has_evidence and (
            self._is_informative() or table.state["accepts_subwords"]
        ):
            self.forced_reason = TRUSTED
        else:
            self.forced_reason = NO_EVIDENCE

    def _probabilities(self) -> Floats:
        return calibration.calibrated_probabilities(self.prediction, self.uncertainty)

    def _commit(self, is_decision: bool) -> int:
        if not is_decision:
            return TRUSTED
        return self._apply_thresholds(self._prediction_record(self.uncertainty))

    def _self_train(self) -> None:
        if self.uncertainty >= 0.5 or self.table.state["allowance"] < 1:
            return
        document = self.document
        label = self.prediction.best
        document.reserve([label])
        unit = float(self.table.state["unit"])
        with self._atomic(document.rows):
            document.add_rows([label])
            document.add_to_profile(label, SELF_TRAINING * (1 - self.uncertainty) * unit)
            document.add_to_frequencies(unit)
            self.table.state["allowance"] -= 1

    def _outcome(self, decision: Decision, predicted: int, labels: list[int]) -> Outcome:
        return Outcome(
            weight=decision.sample_weight,
            uncertainty=decision.uncertainty,
            is_wrong=predicted not in labels,
            is_answered=decision.reason == TRUSTED,
            predicted=predicted,
            probability=float(self._probabilities()[labels[0]]),
        )

    def _record_outcome(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        if not was_asked:
            self._record_prediction(self._prediction_record(outcome.uncertainty))
        self._record_sample(outcome, labels[0], is_change)

    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        table = self.table
        prediction = self.prediction
        in_streak = self._follow_streak(min(labels))
        is_fair_sample = calibrates and not in_streak and not table.state["was_streak"]
        if is_fair_sample and prediction.has_evidence:
            calibration.recalibrate(table.state, prediction, prediction.best not in labels)
            blend.fit_blend(table.state, prediction, labels, table.blend)
        lead = STREAK_LEAD if in_streak else 0.0
        gradient = blend.linear_gradient(table, prediction, labels, lead)
        self.document.add_rows(labels)
        self.document.step(gradient, weight)
        record_labels(self.document, labels)
        self._add_to_profiles(labels, weight)
        self._learn_embedding(labels, None)

    def _follow_streak(self, label: int) -> bool:
        """Take the next label, and return whether it is within a long streak."""
        state = self.table.state
        size = self.table.sizes[label]
        surprisal = blend.rough_log2(self.table.counters[LEARNED] + 1.0, size + 1)
        if label == state["last_label"]:
            state["streak"] += surprisal
            return bool(state["streak"] > LONG_STREAK)
        state["last_label"] = label
        state["was_streak"] = state["streak"] > LONG_STREAK
        state["streak"] = 0 if size else surprisal
        return False
