"""`TextClassifier`, the default model for texts and records that have one label each."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._features.documents import Batch, read_texts, take
from .._online.locks import changing, lock_of, reading
from .._persistence.models import as_c_strings
from .._persistence.schema import State
from .._protocol import Capabilities, FoldReport
from .._utils.labels import Labels, check_classes, labels_of, read_labels
from .._utils.parameters import draw_seed
from .._utils.values import object_array
from ..kernels import _backend, _checks
from ..kernels._structures import Flags, Int32s, Int64s, RawOutcome
from ..kernels._thresholds import PREDICTION, REASONS
from ..selective._results import (
    Assessment,
    BriefDecision,
    Decision,
    Predictions,
    with_warnings_issued,
)
from ..selective._targets import Targets
from .explanations import TextExplanation
from .fitted_state import MAX_SHORT_TEXT, TextState
from .folds import Learning
from .model import TextModel, decision_of
from .pool_scorer import PoolScorer
from .suggestions import suggest
from .weak_evidence import WeakEvidence
from .weak_labels import assess_with_weak, fit_weak, read_weak_labels, true_or_weak


class TextClassifier(TextModel):
    """Classify raw text or a table's rows, learn as labels come, and abstain or ask when unsure.

    It needs no vocabulary and no list of classes. It blends a linear model with a profile of each
    class, and learns the blend from its own predictions, which calibrates its probabilities.

    Parameters
    ----------
    max_error : float, optional
        Abstain as needed so that about this share of the answers is wrong. Without it, the model
        abstains only where it has nothing to go on.
    max_class_error : float or dict, optional
        The same for the answers of each class, or of the classes named.
    max_miss : dict or float, optional
        From a class to the share of its texts that may be answered as another class.
    assurance : float, optional
        The chance that the targets hold in a single fit (a confidence level), such as 0.9. Without
        it they hold on average.
    budget : float
        Ask for the labels of at most this share of the documents, plus 20.
    half_life : float, optional
        Halve the weight of what was learned after this many more labels, for a stream that drifts.
    max_memory : int
        The most bytes that the model's tables take. A full model drops its rarest words.
    columns : dict, optional
        From a column's name to "text", "category", "number", "date", "vector" or "ignore", where
        the model should not decide. With it, even a table of numbers is records, and not counts.
        "number:," or "number:." also gives the decimal mark of strings, and "date:dmy" or
        "date:mdy" the order of their day and month.
    encoder : str, path or object, optional
        A sentence encoder, which makes few labels go much further: the hub name or folder of an
        ONNX or static model, or any object with ``encode(texts)``.
    keep_texts : bool
        Whether a saved model with an encoder holds the first 160 bytes of the texts that it has
        learned, which `explain` shows as examples.
    descriptions : dict, optional
        From a class to a few words about it. With them the model predicts before any label.
    use_unlabelled : bool
        Whether `fit` also learns from the rows whose label is None, where its folds show a gain.
    random_state : int, Generator or RandomState, optional
        Seeds the random choice of which labels to ask for, where `budget` is below 1.
    n_jobs : int, optional
        Threads for `predict` and `predict_proba`; -1 is all. With two or more, `run`, `fit` and
        `partial_fit` read their texts on a second thread. It changes no result.

    Attributes
    ----------
    classes_ : array
    columns_ : dict
        For a model of records, how each column is read.
    n_learned_, n_seen_ : int

    Examples
    --------
    >>> texts = ["I was charged twice", "The app crashes", "Refund my charge", "Crash on login"]
    >>> model = TextClassifier().fit(texts, ["billing", "bug", "billing", "bug"])
    >>> model.predict(["Why this charge?", "It crashed again"]).tolist()
    ['billing', 'bug']
    >>> model.decide("Bonjour").abstain
    True
    """

    _capabilities = Capabilities(takes="texts", has_targets=True)

    def __init__(
        self,
        *,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
        budget: float = 1.0,
        half_life: float | None = None,
        max_memory: int = 2**30,
        columns: Mapping[Any, str] | None = None,
        encoder: Any = None,
        keep_texts: bool = False,
        descriptions: Mapping[Any, str] | None = None,
        use_unlabelled: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance
        self.budget = budget
        self.half_life = half_life
        self.max_memory = max_memory
        self.columns = columns
        self.encoder = encoder
        self.keep_texts = keep_texts
        self.descriptions = descriptions
        self.use_unlabelled = use_unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, *, weak_labels: Any = None) -> Self:
        """Forget everything, then learn every labelled row.

        Where labels are few, the thresholds are calibrated on five folds. With up to 4,000, the
        model also learns from the rows whose label is None, if the folds show that this helps.

        Parameters
        ----------
        X : sequence of texts or records, table, or matrix of counts
        y : sequence of labels
            None marks a row that has no label.
        weak_labels : sequence, optional
            An LLM's or a rule's label for each row, or None. They teach, unless the folds show
            that the model is better without them, and only `y` calibrates. Give them for the rows
            of `y` too, which then show how far a row's own weak label is to be believed.

        Examples
        --------
        >>> texts = ["late parcel", "wrong bill", "my parcel is lost", "the bill is too high"]
        >>> y = ["delivery", "billing", None, None]
        >>> llm = ["delivery", "billing", "delivery", "billing"]
        >>> TextClassifier().fit(texts, y, weak_labels=llm).predict(["lost"]).tolist()
        ['delivery']
        """
        self._fit_with_report(X, y, weak_labels)
        return self

    def decide(self, x: Any) -> Decision:
        with lock_of(self), changing(self):
            fitted, _, raw_decision = self._decide_one(x)
            classes = tuple(fitted.index)
        best = raw_decision[0]
        return decision_of(raw_decision, classes, classes[best] if best >= 0 else None)

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        is_plain = type(label) in (str, int)  # the usual case, which needs no validation
        labels = (label,) if is_plain and str(label).strip() else labels_of(label)
        self._learn_one(x, labels or None, decision)

    def assess(self, X: Any, *, weak_labels: Any = None) -> Assessment:
        """Return each row's label and probabilities, and whether and why the model abstains.

        Unlike `decide`, it changes nothing. The rows are judged together, as the traffic, so an
        uncertain row may be trusted among easy ones and not among hard or out-of-scope ones.

        Parameters
        ----------
        X : sequence of texts or records, table, or matrix of counts
        weak_labels : sequence, optional
            Each row's label from the source that `fit` had, or None. It counts as evidence. A row
            that `fit` learned under a weak label keeps that one, unless another is given.

        Examples
        --------
        >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
        >>> assessment = model.assess(["my parcel", "Guten Tag"])
        >>> assessment.labels[0].item(), assessment.reasons.tolist()
        ('delivery', [None, 'no_evidence'])
        """
        return with_warnings_issued(self._assess_under(X, [Targets.of(self)], weak_labels)[0])

    def calibrate(self, X: Any, y: Any, *, weak_labels: Any = None) -> Self:
        """Rest the thresholds on an audit: a labelled random sample of the real traffic.

        Nothing is learned, and the earlier calibration samples are dropped. About 200 rows serve a
        target of 5% or more. A label that the model lacks is wrong whenever its row is answered.
        `weak_labels` is as for `assess`.
        """
        with lock_of(self):
            predictions, weak = self._predictions_and_weak(X, weak_labels, is_traffic=False)
            truth = self._rest_on_audit(predictions, y)
            if (weak >= 0).any():
                fitted = self._require_state()
                fitted.weak_evidence, _ = WeakEvidence.of(
                    predictions, weak, truth, fitted.monitor, is_audit=True
                )
        return self

    def abstains(self, X: Any) -> Flags:
        """Return True for each row where `predict` is not to be trusted, as `assess` does."""
        with lock_of(self):
            if self._remembers_rows:
                return self.assess(X).abstained
            targets = Targets.of(self)
            predictions = self._predictions(
                X, is_traffic=targets.any, keeps_probabilities=self.max_miss is not None
            )
            return with_warnings_issued(self._assessment(predictions, targets)).abstained

    def shortlist(self, X: Any, coverage: float = 0.95) -> list[list[Any]]:
        """Return a few labels for each row, the likeliest first, to offer a person.

        These are prediction sets: for the share `coverage` of the rows that are like the labelled
        ones, the true label is among them.

        Examples
        --------
        >>> texts = [f"{colour} light {n}" for n in range(100) for colour in ("red", "green")]
        >>> model = TextClassifier().fit(texts, ["stop", "go"] * 100)
        >>> model.shortlist(["a red light"], coverage=0.9)
        [['stop']]
        """
        with lock_of(self):
            if not self._remembers_rows:
                probabilities = self._infer(X, TextState.probabilities)
            else:  # the calibration samples are of predictions without a row's own weak label
                probabilities = self._predictions(X).probabilities
            return self._controller().shortlist(probabilities, coverage)

    def explain(self, text: Any, *, top: int = 10) -> TextExplanation:
        """Return up to `top` words for the text's label over the runner-up, and as many against.

        Examples
        --------
        >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
        >>> why = model.explain("My parcel is late, and so is the bill")
        >>> why.label, sorted(why.words_for), list(why.words_against)
        ('delivery', ['late', 'parcel'], ['bill'])
        """
        return self._explain_batch(self._read_one(text), top)[0]

    def suggest(self, texts: Any, n: int) -> Int64s:
        """Return the positions of up to `n` texts of a pool, the most useful to label first.

        It needs no labels yet. While classes have few labels, the texts are typical of the pool,
        and unlike each other and what is learned. Later most lie between two classes. Leave out
        the texts that are labelled.

        Examples
        --------
        >>> pool = ["late parcel", "late parcel again", "", "wrong bill"]
        >>> sorted(TextClassifier().suggest(pool, 2).tolist())
        [0, 3]
        """
        batch = self._read(texts)
        n = _checks.whole_number(n, "n", 0)
        with lock_of(self), reading(self):
            fitted = self._require_learned() if self.__sklearn_is_fitted__() else None
            if fitted:
                fitted.check_columns(batch, type(self).__name__)
            if not n or not batch.n_rows:
                return np.empty(0, np.int64)
            seed = self._suggestion_seed()
            if not fitted:
                return suggest(batch, n, np.zeros(0), seed, None, self._batch_similarities)

            def predict(rows: Batch) -> Predictions:
                return self._predict_batch(fitted, self._learner(fitted), fitted.encoded(rows))

            class_sizes = fitted.table.sizes[fitted.table.sizes > 0]
            return suggest(batch, n, class_sizes, seed, predict, self._batch_similarities)

    def _suggestion_seed(self) -> int:
        """Return a seed that is fixed even without `random_state`, so that suggestions repeat."""
        if self.random_state is None:
            return 0
        return self._fitted.seed if self._fitted else draw_seed(self.random_state)

    # Weak labels, and a teacher's.

    def _fit_with_report(self, X: Any, y: Any, weak_labels: Any = None) -> FoldReport | None:
        if weak_labels is None:
            return super()._fit_with_report(X, y)
        batch = read_texts(X, self.columns is not None)
        weak = read_weak_labels(weak_labels, batch)
        truth = self._read_labels([None] * batch.n_rows if y is None else y, batch.n_rows)
        if not weak.names:
            return self._adopt(*self._fitted_on(batch, y, truth))
        labels = true_or_weak(truth, weak)

        def fit_plain() -> tuple[TextState, FoldReport | None]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the other fit has issued them
                return self._fitted_on(batch, y, truth)

        can_fit_plain = len(truth.names) > 1 and {*Targets.of(self).named_classes} <= {*truth.names}
        fitted, report = fit_weak(
            self._ready_to_fit(batch, y, labels),
            self._trainer,
            batch,
            truth,
            weak,
            fit_plain if can_fit_plain else None,
            may_shuffle=self.half_life is None,
        )
        self._end_fit(fitted, labels)
        return self._adopt(fitted, report)

    @property
    def _remembers_rows(self) -> bool:
        return bool(self._fitted and self._fitted.current_rows())

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        """`known` is any weak labels."""
        with lock_of(self):
            if known is None and not self._remembers_rows:
                return super()._assess_under(X, targets)
            has_targets = any(candidate.any for candidate in targets)
            predictions, weak = self._predictions_and_weak(X, known, is_traffic=has_targets)
            fitted, policy = self._require_state(), self._policy()
            combined = (fitted.weak_evidence or WeakEvidence()).combined(predictions, weak)
            return [
                assess_with_weak(fitted, predictions, combined, weak, policy._replace(targets=each))
                for each in targets
            ]

    def _predictions_and_weak(
        self, X: Any, weak_labels: Any, *, is_traffic: bool
    ) -> tuple[Predictions, Int32s]:
        """Return what `_predictions` does, and the class number of each row's weak label or -1."""

        def predict(fitted: TextState, learner: Any, batch: Batch) -> tuple[Predictions, Int32s]:
            weak = np.full(batch.n_rows, -1, np.int32)
            if remembered := fitted.current_rows():
                rows, entries = remembered.find(batch)
                weak[rows] = remembered.weak[entries]
            if weak_labels is not None:
                given = read_weak_labels(weak_labels, batch)
                weak = np.where(given.counts > 0, given.class_numbers(fitted.index), weak)
            return self._judge(fitted, learner, batch, is_traffic=is_traffic), weak

        return self._infer(X, predict, by_row=False)

    def _best_classes(self, learner: Any, batch: Batch) -> Int32s:
        classes = super()._best_classes(learner, batch)
        if self._remembers_rows:
            rows, probabilities = self._require_state().remembered_probabilities(batch)
            classes[rows] = probabilities.argmax(axis=1)
        return classes

    def _check_pool(self, X: Any) -> None:
        with lock_of(self):
            batch = self._read(X)
            self._policy()
            if self._fitted and self._fitted.has_begun:
                self._fitted.check_columns(batch, type(self).__name__)
            elif batch.n_rows:
                self._ready_to_fit(batch, None, read_labels([None] * batch.n_rows, batch.n_rows))

    def _pool_scorer(self, X: Any, rows: Int64s, y: Sequence[Any]) -> PoolScorer:
        with lock_of(self):
            batch = take(self._read(X), rows)
            if self._fitted and self._fitted.has_begun:
                base = copy.copy(self._fitted)
            else:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", UserWarning)  # the final fit issues them
                    base, _ = self._ready_to_fit(batch, None, read_labels(y, batch.n_rows))
        policy = self._policy()._replace(targets=Targets())  # no thresholds, which take time

        def start() -> Learning:
            state = copy.copy(base)
            state.make_room([], base.table.max_memory, policy)
            return Learning(state, self._learner(state))

        return PoolScorer(start, base.encoded(batch))

    # What `TextModel` asks of a subclass.

    def _learner_class(self) -> Any:
        return _backend.active.TextLearner

    def _begin_fit(self, fitted: TextState, y: Any, labels: Labels) -> None:
        if labels.names:
            Targets.of(self).check_classes({*fitted.index, *labels.names})

    def _end_fit(self, fitted: TextState, labels: Labels) -> None:
        check_classes(fitted.learned_labels or labels.names)

    def _predict_batch(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool = True
    ) -> Predictions:
        records = np.empty(batch.n_rows, PREDICTION)
        probabilities = np.empty((batch.n_rows, len(fitted.index) if keeps_probabilities else 0))
        learner.score(batch.documents, probabilities if keeps_probabilities else None, records)
        return Predictions.of(fitted.labels, fitted.order, records, probabilities)

    def _outcome(
        self,
        fitted: TextState,
        learner: Any,
        decision: Decision | BriefDecision,
        labels: Sequence[Any],
    ) -> RawOutcome:
        is_wrong = decision.label not in labels
        true_probability = 0.0  # that which a wrong decision gave the true class
        if is_wrong and labels and labels[0] in decision.classes[: len(decision.scores)]:
            score = decision.scores[decision.classes.index(labels[0])]
            if 0 <= score <= 1:  # the scores of another kind of model are no probabilities
                true_probability = score
        return (
            decision.audit_weight,
            decision.uncertainty,
            is_wrong,
            not decision.abstain,
            fitted.index.get(decision.label, -1),
            true_probability,
        )

    def _sample_fields(
        self, fitted: TextState, decision: BriefDecision, labels: Sequence[Any]
    ) -> dict[str, Any]:
        _, uncertainty, is_wrong, is_answered, predicted, probability = self._outcome(
            fitted, None, decision, labels
        )
        true_class = fitted.index.get(labels[0], -1) if labels else -1
        return {
            "uncertainty": uncertainty,
            "predicted": predicted,
            "is_answered": is_answered,
            "is_wrong": is_wrong,
            "label": true_class if is_wrong else predicted,
            "probability": probability if is_wrong else 1 - uncertainty,
        }

    def _decide_each(self, X: Sequence[Any]) -> list[BriefDecision]:
        """Validate and lock only once for short texts, where that is half the time of `decide`."""
        are_short_texts = all(type(x) is str and len(x) <= MAX_SHORT_TEXT for x in X)
        if len(X) < 2 or not are_short_texts or self.encoder is not None:
            return super()._decide_each(X)
        with lock_of(self), changing(self):
            fitted, learner, first = self._decide_one(X[0])
            classes = tuple(fitted.index)
            raw_decisions = [first]
            for x in X[1:]:
                if fitted.labelled_rows:
                    fitted.watch_traffic(learner, [x])
                raw_decisions.append(learner.decide([x]))
        labels = (*classes, None)  # -1 is no prediction
        return [
            BriefDecision(
                labels[best], (), REASONS[reason], ask, uncertainty, audit_weight, classes, scores
            )
            for best, reason, ask, uncertainty, _, audit_weight, scores in raw_decisions
        ]

    def _dump_state(self, fitted: TextState) -> State:
        state = super()._dump_state(fitted)
        takes_counts = fitted.has_begun and not fitted.takes_texts
        if fitted.sentence_encoder or self._expects_records() or takes_counts:
            return state | {"for_c": None}
        return state | {"for_c": self._arrays_for_c(fitted)}

    def _arrays_for_c(self, fitted: TextState) -> State:
        """Return what C needs to serve a model of plain texts with no JSON parser or policy."""
        order = fitted.order
        thresholds = fitted.monitor.next_thresholds(self._policy(), fitted.index)
        return {
            "tokenizer": np.array(fitted.tokenizer, np.int32),
            "class_names": as_c_strings(object_array(fitted.labels)[order]),
            "class_order": order.astype(np.int32),
            "sketch_room": np.array(len(fitted.table.sketches), np.int64),
            "cut_uncertainty": np.array(thresholds.uncertainty, np.float64),
            "cut_familiarity": np.array(thresholds.ood_score, np.float64),
            "cut_by_class": np.array(thresholds.by_class, np.float64),
            "cut_ceilings": np.array(thresholds.miss_probability, np.float64),
        }
