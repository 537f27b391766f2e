"""The models of the paper, which take word counts and share one loop."""

from typing import Any

import numpy as np

from ..._base.labels import Labels, labels_of
from ..._features.counts import Batch, read_document, read_documents
from ..._selective.decision import Decision, check_decision
from ...kernels import _backend
from ...kernels._reference import Learner
from ...kernels._structures import Answers, Floats, Int32s, Verdicts
from .._locks import changing, lock_of
from .._memory import Memory
from .._model import StreamModel
from .table import WordTable


class CountModel(StreamModel[Memory[WordTable]]):
    def decide(self, x: Any) -> Decision:
        batch, verdicts = read_document(x), Verdicts.empty(1)
        with lock_of(self), changing(self):
            memory, learner = self._resume(batch)
            labels = memory.labels
            scores = np.empty((1, len(labels)))
            _backend.active.run_stream(learner, batch.documents, None, verdicts, scores)
        best, learned = verdicts.best.item(), np.flatnonzero(scores[0] > -np.inf)
        return Decision(
            label=labels[best] if best >= 0 else None,
            abstain=verdicts.abstained.item(),
            reason=_reason(verdicts, len(learned) < max(len(labels), 2)),
            ask=verdicts.asked.item(),
            uncertainty=verdicts.uncertainty.item(),
            ask_probability=verdicts.ask_probability.item(),
            classes=tuple(labels[k] for k in learned.tolist()),
            scores=tuple(scores[0, learned].tolist()),
        )

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        check_decision(decision)
        self._learn(read_document(x), Labels.of_rows([labels_of(label)]))

    def decision_function(self, X: Any) -> Floats:
        """Each row's scores, in the order of `classes_`. Higher is better.

        A class that is not yet learned scores minus infinity. With two classes there is one
        number for each row, as in scikit-learn: the second class's score less the first's.
        """

        def score(memory: Memory[WordTable], learner: Learner, batch: Batch) -> Floats:
            scores = np.empty((batch.n_rows, len(memory.index)))
            self._score(learner, batch, scores)
            return scores[:, memory.order]

        scores = self._read_only(X, score)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _read(self, X: Any) -> Batch:
        return read_documents(X)

    def _run(
        self, learner: Learner, batch: Batch, answers: Answers, verdicts: Verdicts | None
    ) -> None:
        _backend.active.run_stream(learner, batch.documents, answers, verdicts)

    def _score(self, learner: Learner, batch: Batch, scores: Floats | None) -> Int32s:
        return _backend.active.score_documents(learner, batch.documents, scores)


def _reason(verdicts: Verdicts, lacks_classes: bool) -> str | None:
    if not verdicts.abstained.item():
        return None
    if lacks_classes:
        return "untrained"
    return "no_evidence" if np.isinf(verdicts.uncertainty.item()) else "unsure"
