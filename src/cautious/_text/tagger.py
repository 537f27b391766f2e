"""The default model for texts that have any number of labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._features.documents import Batch
from .._online.base import Trace
from .._online.locks import changing, lock_of
from .._protocol import Capabilities
from .._utils.labels import NO_TAGS, Labels, indicator_form, read_tags, sort_key, tags_of
from .._utils.values import object_array
from ..kernels import _backend, _checks
from ..kernels._reference.text.tagging import guesses_of
from ..kernels._reference.text.tags import calls_of, cuts_of
from ..kernels._structures import Array, DecisionArrays, Flags, Outcome
from ..kernels._thresholds import PREDICTION
from ..selective._results import Assessment, Decision, Predictions
from ..selective._targets import Targets
from .explanations import TextExplanation, explain_tag
from .fitted_state import TextState
from .model import TextModel, decision_of, probabilities_of


def as_lists(fitted: TextState, yeses: Flags) -> list[list[Any]]:
    """The columns are in the order of `classes_`."""
    tags = object_array(fitted.labels)[fitted.order][yeses.nonzero()[1]].tolist()
    ends = np.count_nonzero(yeses, axis=1).cumsum().tolist()
    return [tags[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def recalled(decision: Decision, index: dict[Any, int]) -> Array:
    """The calls that a decision made, about the tags that the model still has."""
    numbers = np.array([index.get(tag, -1) for tag in decision.classes], np.intp)
    probabilities, yeses = np.zeros((1, len(index) + 1)), np.zeros((1, len(index) + 1), np.bool_)
    probabilities[0, numbers] = np.nan_to_num(decision.scores).clip(0, 1)
    yeses[0, [index.get(tag, -1) for tag in decision.label]] = True
    _, calls = calls_of(probabilities[:, :-1], yeses[:, :-1])
    doubtful = {index.get(tag) for tag in decision.doubtful}
    calls["is_trusted"] = [k not in doubtful for k in calls["tag"].tolist()]
    return calls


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
    _capabilities = Capabilities(takes="texts", has_targets=True, is_multilabel=True)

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
            fitted, learner, labels, found = self._decide(x)
            calls = [(labels[int(k)], *rest) for k, _, *rest in learner.last_calls().tolist()]
        if not fitted.indicator:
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
        labels, decisions = self._labels(y, batch.n_rows), DecisionArrays.empty(batch.n_rows)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names)
            yeses = np.zeros((batch.n_rows, len({*fitted.index, *labels.names}) + 1), np.bool_)
            self._feed(
                fitted,
                learner,
                batch,
                labels,
                decisions,
                before=lambda start: learner.report_to(yeses[start:]),
            )
            tags = object_array([*map(tuple, as_lists(fitted, yeses[:, fitted.order]))])
        _, abstained, asked, uncertainty, _ = decisions
        return Trace(labels=tags, abstained=abstained, asked=asked, uncertainty=uncertainty)

    def predict(self, X: Any) -> Any:
        """Each row's tags as a list, or an indicator if `fit` was given one. It never abstains.

        A tag is given from its own cut, in `cuts_`.
        """
        with lock_of(self):
            yeses, fitted = self._yeses(X), self._started()
            if fitted.indicator == "sparse":
                return sparse.csr_array(yeses, dtype=np.int64)
            return yeses.astype(np.int64) if fitted.indicator else as_lists(fitted, yeses)

    @property
    def cuts_(self) -> Any:
        """The probability from which each tag is given, in the order of `classes_`."""
        with lock_of(self):
            return cuts_of((fitted := self._started()).table)[fitted.order]

    def assess(self, X: Any) -> Assessment:
        """Each row's tags and probabilities, and which of its calls are doubtful, in one pass.

        The `labels` are lists, and `confidence` is the chance that every yes and no is right.
        """
        return self._assess_under(X, [Targets.of(self)])[0]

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
            fitted = self._learned()
            fitted.check_columns(batch, type(self).__name__)
            if tag is None:
                tag = fitted.labels[self._learner(fitted).score(fitted.encoded(batch).documents)[0]]
            if tag not in fitted.learned_labels:
                raise ValueError(f"the model has not learned the tag {tag!r}")
            return explain_tag(fitted, batch, tag, top)

    def _yeses(self, X: Any) -> Flags:
        def job(fitted: TextState, learner: Any, batch: Batch) -> Flags:
            cuts, order, size = cuts_of(fitted.table), fitted.order, _CELLS // len(fitted.index)
            parts = (batch.part(i, i + size) for i in range(0, batch.n_rows or 1, size))
            return np.concatenate(
                [(probabilities_of(fitted, learner, p) >= cuts)[:, order] for p in parts]
            )

        return self._read_only(X, job)

    def _predict_batch(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool = True
    ) -> Predictions:
        """To error control, each yes or no that is not obvious is a prediction."""
        probabilities = np.empty((batch.n_rows, len(fitted.index)))
        documents = np.empty(batch.n_rows, PREDICTION)
        learner.score(batch.documents, probabilities, documents)
        is_yes = probabilities >= cuts_of(fitted.table)
        rows, tag_decisions = calls_of(probabilities, is_yes)
        predictions = Predictions(
            classes=fitted.labels,
            column_order=fitted.order,
            labels=object_array(as_lists(fitted, is_yes[:, fitted.order])),
            confidence=np.where(is_yes, probabilities, 1 - probabilities).prod(axis=1),
            probabilities=probabilities,
            records=guesses_of(documents[rows], tag_decisions),
            rows=rows,
        )
        return predictions if keeps_probabilities else predictions.without_probabilities()

    def _loop(self) -> Any:
        return _backend.active.TagLearner

    def _labels(self, y: Any, n_rows: int) -> Labels:
        return read_tags(y, n_rows)

    def _begin_fit(self, fitted: TextState, y: Any, labels: Labels) -> None:
        if not (labels.codes != NO_TAGS).any() and not fitted.has_learned:
            raise ValueError("y has no tag to learn from: every row is None or an empty list")
        fitted.indicator = indicator_form(y)
        for tag in labels.names if fitted.indicator else ():
            fitted.admit(tag)
        if fitted.indicator and fitted.labels != labels.names:
            raise ValueError(
                "with an indicator for y, descriptions must name its first columns, in order"
            )

    def _outcome(
        self, fitted: TextState, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        learner.recall(recalled(decision, fitted.index))
        is_wrong = {*decision.label} != {*labels}
        return Outcome(
            decision.audit_weight, decision.uncertainty, is_wrong, not decision.abstain, -1, 0
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
