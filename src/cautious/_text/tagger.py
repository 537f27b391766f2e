"""`TextTagger`, the default model for texts and records that have any number of labels."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._features.documents import Batch
from .._online.base import Trace
from .._online.locks import changing, lock_of
from .._protocol import Capabilities
from .._utils.labels import NO_TAGS, Labels, indicator_form, read_tags, sort_key, tags_of
from .._utils.values import object_array
from ..kernels import _backend
from ..kernels._reference.text.tagging import tag_predictions_of
from ..kernels._reference.text.tags import tag_decisions_of, tag_thresholds_of
from ..kernels._structures import Array, DecisionArrays, Flags, Floats, Int64s, RawOutcome
from ..kernels._thresholds import PREDICTION
from ..selective._results import (
    Assessment,
    BriefDecision,
    Decision,
    Predictions,
    with_warnings_issued,
)
from ..selective._targets import Targets
from .explanations import TextExplanation
from .fitted_state import TextState
from .model import TextModel, decision_of

_PROBABILITIES_PER_BLOCK = 2**22  # held at a time, where only the tags are wanted


class TextTagger(TextModel):
    """Give a text or a table's row any number of tags, learn as they come, and say when unsure.

    It reads what `TextClassifier` reads. In `y`, a row is a list of tags: ``[]`` has none, and
    None is unlabelled. An indicator matrix serves too.

    Parameters
    ----------
    max_error : float, optional
        The model decides yes or no for each tag of each row. It marks such decisions as doubtful
        as needed so that about this share of the others is wrong, and abstains on a row that has
        a doubtful one. A no whose probability is below 5% is obvious, and does not count.
    assurance, budget, half_life, max_memory, columns, encoder, keep_texts, descriptions
        As for `TextClassifier`.
    random_state, n_jobs
        Likewise.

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

    max_class_error = None
    max_miss = None
    use_unlabelled = False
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
        keep_texts: bool = False,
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
        self.keep_texts = keep_texts
        self.descriptions = descriptions
        self.random_state = random_state
        self.n_jobs = n_jobs

    def decide(self, x: Any) -> Decision:
        """Predict one document's tags, and say whether to trust them and to ask for the true ones.

        The decision's `label` is a tuple of tags, and its `doubtful` has those whose yes or no is
        not trusted.
        """
        with lock_of(self), changing(self):
            fitted, learner, raw_decision = self._decide_one(x)
            classes = tuple(fitted.index)
            tag_decisions = [
                (classes[int(number)], is_yes, is_trusted)
                for number, _, is_yes, is_trusted in learner.last_tag_decisions().tolist()
            ]
        if not fitted.indicator:
            tag_decisions.sort(key=lambda tag_decision: sort_key(tag_decision[0]))
        tags = tuple(tag for tag, is_yes, _ in tag_decisions if is_yes)
        doubtful = tuple(tag for tag, _, is_trusted in tag_decisions if not is_trusted)
        return decision_of(raw_decision, classes, tags, doubtful)

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        """Learn all of one document's tags. ``[]`` is none, and None teaches nothing."""
        if isinstance(decision, Decision) and not isinstance(decision.label, tuple):
            raise ValueError("decision is not that of a TextTagger, whose label is a tuple of tags")
        self._learn_one(x, tags_of(label), decision)

    def run(self, X: Any, y: Any) -> Trace:
        """For each row in turn, `decide`, then `learn` if it asks. The labels are tuples."""
        batch = self._read_to_predict(X)
        labels = self._read_labels(y, batch.n_rows)
        decisions = DecisionArrays.empty(batch.n_rows)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names)
            max_tags = len({*fitted.index, *labels.names})
            is_tagged = np.zeros((batch.n_rows, max_tags + 1), np.bool_)
            fitted.run_batch(learner, batch, labels, decisions, is_tagged)
            order = fitted.order
            predicted = _tag_lists(is_tagged[:, order], fitted.labels, order)
        return Trace._of(object_array([tuple(tags) for tags in predicted]), decisions)

    def predict(self, X: Any) -> Any:
        """Return each row's tags as a list, or an indicator if `fit` was given one.

        It never abstains. A tag is given where its probability reaches its threshold in `cuts_`.
        """
        with lock_of(self):
            is_tagged = self._predict_indicator(X)
            fitted = self._require_state()
            if fitted.indicator == "sparse":
                return sparse.csr_array(is_tagged, dtype=np.int64)
            if fitted.indicator == "dense":
                return is_tagged.astype(np.int64)
            return _tag_lists(is_tagged, fitted.labels, fitted.order)

    def assess(self, X: Any) -> Assessment:
        """Return each row's tags and probabilities, and the tags whose yes or no is doubtful.

        The `labels` are lists, and `confidence` is the chance that every yes and no is right.
        """
        return with_warnings_issued(self._assess_under(X, [Targets.of(self)])[0])

    def abstains(self, X: Any) -> Flags:
        """Return True for each row that has a doubtful tag, as `assess` does."""
        return self.assess(X).abstained

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the micro-averaged F1 over the labelled rows."""
        with lock_of(self):
            is_tagged = self._predict_indicator(X)
            column_of = {tag: column for column, tag in enumerate(self.classes_.tolist())}
        truth = self._read_labels(y, len(is_tagged))
        row_weights = truth.shares(sample_weight)

        # The row and column of each true tag. One that the model lacks has the column -1.
        is_tag = truth.codes != NO_TAGS
        rows = np.arange(len(truth)).repeat(truth.counts)[is_tag]
        column_of_code = np.array([column_of.get(tag, -1) for tag in truth.names], np.intp)
        columns = column_of_code[truth.codes[is_tag]]

        true_positives = row_weights[rows] @ (is_tagged[rows, columns] & (columns >= 0))
        n_true = row_weights[rows].sum()
        n_predicted = row_weights @ is_tagged.sum(axis=1)
        if not n_true + n_predicted:
            return 1.0
        return float(2 * true_positives / (n_true + n_predicted))

    def explain(self, text: Any, tag: Any = None, *, top: int = 10) -> TextExplanation:
        """Return up to `top` words for one tag, by default the likeliest, and as many against.

        Examples
        --------
        >>> model = TextTagger().fit(["refund me", "it crashed"] * 10, [["billing"], ["bug"]] * 10)
        >>> list(model.explain("a refund", "billing").words_for)
        ['refund']
        """
        choices = None if tag is None else [(tag, None)]
        return self._explain_batch(self._read_one(text), top, choices)[0]

    @property
    def cuts_(self) -> Floats:
        """Each tag's decision threshold: the probability from which it is given.

        They are in the order of `classes_`.
        """
        with lock_of(self):
            fitted = self._require_state()
            return tag_thresholds_of(fitted.table)[fitted.order]

    def _predict_indicator(self, X: Any) -> Flags:
        """Return whether each row gets each tag, shaped (rows, tags) in the order of `classes_`."""

        def indicator(fitted: TextState, learner: Any, batch: Batch) -> Flags:
            thresholds = tag_thresholds_of(fitted.table)
            order = fitted.order
            rows_per_block = _PROBABILITIES_PER_BLOCK // len(fitted.index)
            blocks = []
            for start in range(0, max(batch.n_rows, 1), rows_per_block):  # at least one block
                block = batch.part(start, start + rows_per_block)
                is_tagged = fitted.probabilities(learner, block) >= thresholds
                blocks.append(is_tagged[:, order])
            return np.concatenate(blocks)

        return self._infer(X, indicator)

    def _learner_class(self) -> Any:
        return _backend.active.TagLearner

    def _read_labels(self, y: Any, n_rows: int) -> Labels:
        return read_tags(y, n_rows)

    def _begin_fit(self, fitted: TextState, y: Any, labels: Labels) -> None:
        if not (labels.codes != NO_TAGS).any() and not fitted.has_learned:
            raise ValueError("y has no tag to learn from: every row is None or an empty list")
        fitted.indicator = indicator_form(y)
        if not fitted.indicator:
            return
        for tag in labels.names:  # so that each column's position is its class number
            fitted.admit(tag)
        if fitted.labels != labels.names:
            raise ValueError(
                "with an indicator for y, descriptions must name its first columns, in order"
            )

    def _predict_batch(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool = True
    ) -> Predictions:
        """To error control, each yes or no that is not obvious is a prediction."""
        probabilities = np.empty((batch.n_rows, len(fitted.index)))
        row_records = np.empty(batch.n_rows, PREDICTION)
        learner.score(batch.documents, probabilities, row_records)
        is_tagged = probabilities >= tag_thresholds_of(fitted.table)
        rows, tag_decisions = tag_decisions_of(probabilities, is_tagged)
        order = fitted.order
        predictions = Predictions(
            classes=fitted.labels,
            column_order=order,
            labels=object_array(_tag_lists(is_tagged[:, order], fitted.labels, order)),
            confidence=np.where(is_tagged, probabilities, 1 - probabilities).prod(axis=1),
            probabilities=probabilities,
            records=tag_predictions_of(row_records[rows], tag_decisions),
            rows=rows,
        )
        return predictions if keeps_probabilities else predictions.without_probabilities()

    def _outcome(
        self, fitted: TextState, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> RawOutcome:
        learner.restore_tag_decisions(_tag_decisions_of(decision, fitted.index))
        is_wrong = set(decision.label) != set(labels)
        is_answered = not decision.abstain
        # The learner takes each tag's prediction and probability from the recalled decisions.
        return decision.audit_weight, decision.uncertainty, is_wrong, is_answered, -1, 0

    def _sample_fields(
        self, fitted: TextState, decision: BriefDecision, labels: Sequence[Any]
    ) -> dict[str, Any]:
        tag_decisions = _tag_decisions_of(decision, fitted.index)
        tags, uncertainty = tag_decisions["tag"], tag_decisions["uncertainty"]
        has_tag = np.isin(tags, [fitted.index.get(tag, -1) for tag in labels])
        is_wrong = has_tag != (tag_decisions["is_yes"] > 0)
        return {
            "uncertainty": uncertainty,
            "predicted": tags,
            "is_answered": tag_decisions["is_trusted"],
            "is_wrong": is_wrong,
            "label": tags,
            "probability": np.where(is_wrong, uncertainty, 1 - uncertainty),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _tag_lists(is_tagged: Flags, labels: list[Any], order: Int64s) -> list[list[Any]]:
    """Return each row's tags, from an indicator whose column j is the tag ``labels[order[j]]``."""
    _, columns = is_tagged.nonzero()
    tags = object_array(labels)[order][columns].tolist()
    ends = np.count_nonzero(is_tagged, axis=1).cumsum().tolist()
    return [tags[start:end] for start, end in pairwise([0, *ends])]


def _tag_decisions_of(decision: Decision | BriefDecision, index: dict[Any, int]) -> Array:
    """Return a decision's yeses and noes as records of `TAG_DECISION`, for the tags in `index`."""
    # A tag that the model no longer has goes to a spare last column, which is then left out.
    shape = 1, len(index) + 1
    probabilities = np.zeros(shape)
    scored = np.array([index.get(tag, -1) for tag in decision.classes], np.intp)
    probabilities[0, scored] = np.nan_to_num(decision.scores).clip(0, 1)
    is_tagged = np.zeros(shape, np.bool_)
    is_tagged[0, [index.get(tag, -1) for tag in decision.label]] = True
    _, tag_decisions = tag_decisions_of(probabilities[:, :-1], is_tagged[:, :-1])

    doubtful = {index.get(tag) for tag in decision.doubtful}
    numbers = tag_decisions["tag"].tolist()
    tag_decisions["is_trusted"] = [number not in doubtful for number in numbers]
    return tag_decisions
