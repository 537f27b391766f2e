"""The model for texts that have any number of labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..._base.labels import Labels, sort_key
from ..._base.tags import NO_TAGS, indicator_form, read_tags, tags_of
from ..._base.values import object_array
from ..._features.counts import Batch
from ..._selective.assessment import Assessment
from ..._selective.decision import Decision
from ...kernels import _backend, _checks
from ...kernels._cuts import REASONS, TRUSTED
from ...kernels._reference.text.tags import cuts_of
from ...kernels._structures import Flags, Outcome, Verdicts
from .._locks import changing, lock_of
from .._results import Trace
from .calls import as_lists, doubtful_tags, recalled, score_tags
from .explaining import TextExplanation, explain_tag
from .memory import TextMemory
from .model import TextModel, probabilities_of
from .single import decision_of
from .trust import cuts_for

_CELLS = 2**22  # probabilities at a time, where only the tags are wanted


class TextTagger(TextModel):
    """Give a text or a table's row any number of tags, learn as they come, and say when unsure.

    It reads what `TextClassifier` reads. In `y`, a row is a list of tags: ``[]`` has none, and
    None is unlabelled. An indicator matrix serves too.

    Parameters
    ----------
    max_error : float, optional
        A call is a yes or a no to one tag of one row, other than a no whose probability is below
        5%. The model doubts calls as needed so that about this share of the others is wrong, and
        abstains on a row that has a doubtful call.
    assurance, budget, half_life, max_memory, columns, encoder, descriptions, random_state, n_jobs
        As for `TextClassifier`.

    Attributes
    ----------
    classes_ : array
        The tags, sorted, or in the order of the indicator that it was fitted on.
    columns_ : dict
    n_learned_, n_seen_ : int

    Examples
    --------
    >>> texts = ["refund me now", "a refund, please", "it crashed, help now", "thanks"] * 10
    >>> tags = [["billing", "urgent"], ["billing"], ["bug", "urgent"], []] * 10
    >>> TextTagger().fit(texts, tags).predict(["refund it now", "thanks a lot"])
    [['billing', 'urgent'], []]
    """

    max_class_error = max_miss = None
    _of_tags = True

    def __init__(
        self,
        *,
        max_error: float | None = None,
        assurance: float | None = None,
        budget: float = 1.0,
        half_life: float | None = None,
        max_memory: int = 2**30,
        columns: Mapping[Any, str] | None = None,
        encoder: Any = None,
        descriptions: Mapping[Any, str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_error = max_error
        self.assurance = assurance
        self.budget = budget
        self.half_life = half_life
        self.max_memory = max_memory
        self.columns = columns
        self.encoder = encoder
        self.descriptions = descriptions
        self.random_state = random_state
        self.n_jobs = n_jobs

    def decide(self, x: Any) -> Decision:
        """Guess one document's tags, and say whether to trust them and to ask for the true ones.

        The decision's `label` is a tuple of tags, and its `doubtful` has those whose yes or no is
        not trusted.
        """
        with lock_of(self), changing(self):
            memory, learner, labels, found = self._decide(x)
            calls = [(labels[int(k)], *rest) for k, _, *rest in learner.last_calls().tolist()]
        if not memory.indicator:
            calls.sort(key=lambda call: sort_key(call[0]))
        decision = decision_of(labels, found, tuple(tag for tag, is_yes, _ in calls if is_yes))
        vars(decision)["doubtful"] = tuple(tag for tag, _, is_trusted in calls if not is_trusted)
        return decision

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        """Learn all of one document's tags. ``[]`` is none, and None teaches nothing."""
        if isinstance(decision, Decision) and not isinstance(decision.label, tuple):
            raise ValueError("decision is not that of a TextTagger, whose label is a tuple of tags")
        self._learn_one(x, tags_of(label), decision)

    def run(self, X: Any, y: Any) -> Trace:
        """For each row in turn, `decide`, then `learn` if it asks. The labels are tuples."""
        batch = self._read(X)
        labels, verdicts = self._labels(y, batch.n_rows), Verdicts.empty(batch.n_rows)
        with lock_of(self), changing(self):
            memory, learner = self._resume(batch, labels.names)
            yeses = np.zeros((batch.n_rows, len({*memory.index, *labels.names}) + 1), np.bool_)
            self._feed(
                memory,
                learner,
                batch,
                labels,
                verdicts,
                before=lambda start: learner.report_to(yeses[start:]),
            )
            tags = object_array([*map(tuple, as_lists(memory, yeses[:, memory.order]))])
        _, abstained, asked, uncertainty, _ = verdicts
        return Trace(labels=tags, abstained=abstained, asked=asked, uncertainty=uncertainty)

    def predict(self, X: Any) -> Any:
        """Each row's tags as a list, or an indicator if `fit` was given one. It never abstains.

        A tag is given from its own cut, in `cuts_`.
        """
        with lock_of(self):
            yeses, memory = self._yeses(X), self._started()
            if memory.indicator == "sparse":
                return sparse.csr_array(yeses, dtype=np.int64)
            return yeses.astype(np.int64) if memory.indicator else as_lists(memory, yeses)

    @property
    def cuts_(self) -> Any:
        """The probability from which each tag is given, in the order of `classes_`."""
        with lock_of(self):
            return cuts_of((memory := self._started()).table)[memory.order]

    def assess(self, X: Any) -> Assessment:
        """Each row's tags and probabilities, and which of its calls are doubtful, in one pass.

        The `labels` are lists, and `confidence` is the chance that every yes and no is right.
        """

        def job(memory: TextMemory, learner: Any, batch: Batch) -> Assessment:
            scored = score_tags(memory, learner, batch)
            own, reasons = scored.reasons(cuts_for(memory, self._policy(), scored.guesses))
            return Assessment(
                labels=scored.labels,
                confidence=scored.confidence,
                probabilities=scored.probabilities[:, memory.order],
                abstained=reasons != TRUSTED,
                reasons=object_array(REASONS)[reasons],
                doubtful=doubtful_tags(memory, scored, own),
            )

        return self._read_only(X, job, by_row=False)

    def abstains(self, X: Any) -> Flags:
        """True for each row that has a doubtful call, as in `assess`."""
        return self.assess(X).abstained

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Micro F1 over the labelled rows."""
        with lock_of(self):
            yeses, classes = self._yeses(X), self.classes_.tolist()
        truth = self._labels(y, len(yeses))
        weights = truth.shares(sample_weight)
        is_tag, column_of = truth.codes != NO_TAGS, {tag: k for k, tag in enumerate(classes)}
        rows = np.arange(len(truth)).repeat(truth.counts)[is_tag]
        columns = np.array([column_of.get(tag, -1) for tag in truth.names], np.intp)[
            truth.codes[is_tag]
        ]
        hits, claims = (
            weights[rows] @ (yeses[rows, columns] & (columns >= 0)),
            weights[rows].sum() + weights @ yeses.sum(axis=1),
        )
        return float(2 * hits / claims) if claims else 1.0

    def explain(self, text: Any, tag: Any = None, *, top: int = 10) -> TextExplanation:
        """Up to `top` words for one tag, by default the likeliest, and as many against it."""
        batch, top = self._read_one(text), _checks.whole_number(top, "top", 0)
        with lock_of(self):
            memory = self._learned()
            memory.check_columns(batch, type(self).__name__)
            if tag is None:
                tag = memory.labels[self._learner(memory).score(memory.encoded(batch).documents)[0]]
            if tag not in memory.learned_labels:
                raise ValueError(f"the model has not learned the tag {tag!r}")
            return explain_tag(memory, batch, tag, top)

    def _yeses(self, X: Any) -> Flags:
        def job(memory: TextMemory, learner: Any, batch: Batch) -> Flags:
            cuts, order, size = cuts_of(memory.table), memory.order, _CELLS // len(memory.index)
            parts = (batch.part(i, i + size) for i in range(0, batch.n_rows or 1, size))
            return np.concatenate(
                [(probabilities_of(memory, learner, p) >= cuts)[:, order] for p in parts]
            )

        return self._read_only(X, job)

    def _loop(self) -> Any:
        return _backend.active.TagLearner

    def _labels(self, y: Any, n_rows: int) -> Labels:
        return read_tags(y, n_rows)

    def _begin_fit(self, memory: TextMemory, y: Any, labels: Labels) -> None:
        if not (labels.codes != NO_TAGS).any() and not memory.has_learned:
            raise ValueError("y has no tag to learn from: every row is None or an empty list")
        memory.indicator = indicator_form(y)
        for tag in labels.names if memory.indicator else ():
            memory.admit(tag)
        if memory.indicator and memory.labels != labels.names:
            raise ValueError(
                "with an indicator for y, descriptions must name its first columns, in order"
            )

    def _answer(
        self, memory: TextMemory, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        learner.recall(recalled(decision, memory.index))
        is_wrong = {*decision.label} != {*labels}
        return Outcome(
            decision.audit_weight, decision.uncertainty, is_wrong, not decision.abstain, -1, 0
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
