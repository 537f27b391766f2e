"""The learner of TextTagger, which says yes or no to each tag."""

import numpy as np

from ..._structures import Array, Flags, Floats, Outcome
from ..._tables import LEARNED
from ..._thresholds import KEY_STEP, NO_EVIDENCE, TAG_DECISION, TRUSTED, UNTRAINED
from . import tags
from .learning import Decision, TermLearner
from .terms import Float32s


class TagLearner(TermLearner):
    """A text model of tags. Its journal has an entry for each tag decision, not each document."""

    is_yes: Flags  # for each tag of the current document
    committed = np.zeros(0, TAG_DECISION)
    yeses: Flags | None = None

    def last_tag_decisions(self) -> Array:
        """Return the records of `TAG_DECISION` that the last decision made."""
        return self.committed

    def restore_tag_decisions(self, tag_decisions: Array) -> None:
        """Take these records as those of the decision that `learn` is about to answer."""
        self.committed = tag_decisions

    def report_to(self, yeses: Flags | None) -> None:
        """Have `run` mark each document's tags there. It has room for every tag that may come."""
        self.yeses = yeses

    def _blend(self, sums: Float32s) -> None:
        table = self.table
        embedding_views = self._embedding_views(tags.priors_of(table))
        has_evidence = bool(self.document.rows.any()) or self.nearest is not None
        self.prediction = tags.blend_tags(table, sums, has_evidence, embedding_views)
        self.is_yes = self.prediction.probabilities >= tags.tag_thresholds_of(table)
        self.uncertainty = tags.uncertainty_of(self.prediction, self.is_yes)
        if not self._is_ready():
            self.forced_reason = UNTRAINED
        elif self._is_informative():
            self.forced_reason = TRUSTED
        else:
            self.forced_reason = NO_EVIDENCE

    def _is_ready(self) -> bool:
        """Return whether it has learned two documents or tags, and every declared tag."""
        table = self.table
        has_learned = self.prediction.best >= 0
        has_enough = max(table.counters[LEARNED], table.sizes.sum()) > 1
        is_declared = table.declared[: table.n_classes]
        has_declared = table.sizes[: table.n_classes][is_declared].all()
        return bool(has_learned and has_enough and has_declared)

    def _probabilities(self) -> Floats:
        return self.prediction.probabilities

    def _committed_records(self) -> Array:
        """Return the committed tag decisions as records of `PREDICTION`, of shape (tags, 1)."""
        documents = self._prediction_record(0).repeat(len(self.committed))
        return tag_predictions_of(documents, self.committed)[:, None]

    def _commit(self, is_decision: bool) -> int:
        _, self.committed = tags.tag_decisions_of(
            self.prediction.probabilities[None], self.is_yes[None]
        )
        if not is_decision:
            return TRUSTED
        reasons = [self._apply_thresholds(record) for record in self._committed_records()]
        self.committed["is_trusted"] = np.equal(reasons, TRUSTED)
        # The document's reason is the gravest of its tags'.
        return min((reason for reason in reasons if reason != TRUSTED), default=self.forced_reason)

    def _report(self, i: int) -> None:
        if self.yeses is not None:
            self.yeses[i, self.committed["tag"].astype(np.intp)] = self.committed["is_yes"]

    def _outcome(self, decision: Decision, predicted: int, labels: list[int]) -> Outcome:
        predicted_tags = self.committed["tag"][self.committed["is_yes"] > 0].tolist()
        return Outcome(
            weight=decision.sample_weight,
            uncertainty=decision.uncertainty,
            is_wrong=set(predicted_tags) != set(labels),
            is_answered=decision.reason == TRUSTED,
            predicted=predicted,
            probability=0.0,
        )

    def _record_outcome(
        self, outcome: Outcome, labels: list[int], was_asked: bool, is_change: bool
    ) -> None:
        for tag_decision, record in zip(self.committed, self._committed_records(), strict=True):
            self._review_if_due()
            if not was_asked:
                self._record_prediction(record)
            tag = int(tag_decision["tag"])
            uncertainty = float(tag_decision["uncertainty"])
            tag_outcome = Outcome(
                weight=outcome.weight,
                uncertainty=uncertainty,
                is_wrong=bool(tag_decision["is_yes"]) != (tag in labels),
                is_answered=bool(tag_decision["is_trusted"]),
                predicted=tag,
                probability=uncertainty,
            )
            self._record_sample(tag_outcome, tag, is_change)
            is_change = False  # only the document's first sample reports it

    def _update(self, labels: list[int], calibrates: bool, weight: float) -> None:
        table = self.table
        prediction = self.prediction
        truth = np.zeros(table.n_classes)
        truth[labels] = 1
        if calibrates and prediction.has_evidence and prediction.best >= 0:
            tags.fit_tags(table, prediction, truth)
        gradient = tags.tag_gradient(table, prediction, truth)
        self.document.add_rows(labels)
        self.document.step(gradient, tags.RATE * weight)
        self._add_to_profiles(labels, weight)
        self._learn_embedding(labels, tags.priors_of(table))


def tag_predictions_of(documents: Array, tag_decisions: Array) -> Array:
    """Return tag decisions as records of `PREDICTION`, given that of each one's document."""
    tag_numbers = tag_decisions["tag"].astype(np.int64)
    records = documents.copy()
    records["uncertainty"] = tag_decisions["uncertainty"]
    records["predicted"] = tag_numbers
    keys = records["key"].astype(np.int64) + tag_numbers * KEY_STEP
    records["key"] = keys % 2**24  # which a float32 holds exactly
    return records
