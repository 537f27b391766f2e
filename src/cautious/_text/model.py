"""`TextModel`, the base of `TextClassifier` and `TextTagger`.

It validates the parameters, takes the locks and applies the error targets. All that is learned is
in its `TextState`.
"""

import copy
import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._features.documents import Batch, as_texts, read_text, read_texts
from .._features.leakage import warn_if_label_is_column
from .._features.records import Columns, checked_kinds
from .._features.sentence_encoder import SentenceEncoder
from .._features.vector_columns import embeddings_of
from .._io.column_types import ColumnType, with_names
from .._io.frames import Frame, column_names, is_frame
from .._online.base import StreamModel, declared_classes
from .._online.locks import changing, lock_of, reading
from .._persistence.schema import State
from .._protocol import COMPARED_TARGETS, Choice, FoldReport, coverages
from .._utils.labels import Labels, labels_of
from .._utils.parameters import draw_seed
from ..kernels import _backend, _checks
from ..kernels._structures import Array, DecisionArrays, Floats, Int32s, RawOutcome, TextSettings
from ..kernels._threads import n_threads
from ..kernels._thresholds import REASONS, SAMPLE, TRUSTED, Thresholds
from ..selective import RiskController
from ..selective._monitor import Policy
from ..selective._queries import Similarities
from ..selective._results import (
    Assessment,
    BriefDecision,
    Decision,
    Predictions,
    Status,
    Trial,
    check_decision,
)
from ..selective._samples import records
from ..selective._targets import Targets
from .explanations import TextExplanation, explain_rows
from .few_labels import refine
from .fitted_state import MAX_SHORT_TEXT, TextState, provisional_columns
from .folds import Learning, Trainer
from .openings import openings_of, seal, text_in, unseal
from .suggestions import similarities_of
from .term_table import MIN_MEMORY, TermTable
from .unknown_classes import MIN_BATCH, Rows, UnknownClasses, with_chances

#: Counts are float32, and would stop growing in an endless stream if nothing ever faded.
_LONGEST_HALF_LIFE = 2**21
#: The share of the label budget that is spent at random. A target needs more calibration samples.
_RANDOM_SHARE = 0.1
_RANDOM_SHARE_WITH_TARGETS = 0.3
#: Calibration samples to keep: enough to know a 5% error to half a point, and few enough to follow
#: the learning. A small `max_memory` keeps fewer.
_MAX_SAMPLES = 2000
_MIN_SAMPLES = 128
_MEMORY_PER_SAMPLE = 1024
#: Older samples to keep as well, so that every class has some.
_MAX_OLDER_SAMPLES = 9000
_MEMORY_PER_OLDER_SAMPLE = 8192
#: Entries of the journal between reviews. A review takes as long as about a hundred short texts.
_MAX_ENTRIES = 4096
_MIN_ENTRIES = 128
_MEMORY_PER_ENTRY = 8192
_MAX_AUDIT_WEIGHT = 1e30  # a calibration sample holds its weight as a float32

#: What a learner's `decide` returns: the best class's number or -1, a position in `REASONS`,
#: whether it asks, the uncertainty, the chance of asking, the audit weight, and the probabilities.
#: It stays a plain tuple, because one is made for each document.
RawDecision: TypeAlias = tuple[int, int, bool, float, float, float, tuple[float, ...]]


class _Picked(NamedTuple):
    """The options of `_learn_picked`."""

    calibrates: bool
    is_new: bool


class TextModel(StreamModel[TextState]):
    """Parameters, locking and error control around the backend's text loop."""

    max_error: float | None
    max_class_error: float | Mapping[Any, float] | None
    max_miss: float | Mapping[Any, float] | None
    assurance: float | None
    budget: float
    half_life: float | None
    max_memory: int
    columns: Mapping[Any, str] | None
    encoder: Any
    descriptions: Mapping[Any, str] | None
    random_state: Any
    use_unlabelled: bool
    keep_texts: bool

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row.

        Where labels are few, the thresholds are calibrated on five folds.
        """
        self._fit_with_report(X, y)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, calibrate: bool = True) -> Self:
        """Learn every labelled row.

        Parameters
        ----------
        X, y
            As for `fit`.
        classes : sequence, optional
            It is never required. It declares classes: the model abstains and asks until it has
            learned each of them, and still takes others.
        calibrate : bool
            Whether the rows are a fair sample of the traffic, and so also calibration samples. Pass
            False for rows that were picked, such as the model's own confident predictions.
        """
        if _checks.switch(calibrate, "calibrate"):
            return super().partial_fit(X, y, classes)
        batch = self._read(X)
        labels, declared = self._read_labels(y, batch.n_rows), declared_classes(classes)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names, declared)
            may_shuffle = self.half_life is None
            fitted.learn_batch(learner, batch, labels, may_shuffle=may_shuffle, calibrates=False)
        return self

    def calibrate(self, X: Any, y: Any) -> Self:
        """Rest the thresholds on an audit: a labelled random sample of the real traffic.

        Nothing is learned, and the earlier calibration samples are dropped. About 200 rows serve a
        target of 5% or more. A label that the model lacks is wrong whenever its row is answered.
        """
        with lock_of(self):
            self._rest_on_audit(self._predictions(X), y)
        return self

    def tradeoff(self, X: Any, *, targets: Any = COMPARED_TARGETS) -> dict[float, float]:
        """Return the share of `X` that would be answered at each of several values of `max_error`.

        It needs no labels, and changes nothing. The model's other targets stay as they are.
        """
        return coverages(self, X, targets)

    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities, shaped (rows, classes) in the order of `classes_`."""

        def ordered_probabilities(fitted: TextState, learner: Any, batch: Batch) -> Floats:
            probabilities = fitted.probabilities(learner, batch)
            if fitted.current_rows():
                rows, remembered = fitted.remembered_probabilities(batch)
                probabilities[rows] = remembered
            return probabilities[:, fitted.order]

        return self._infer(X, ordered_probabilities)

    def status(self, *, recent: bool = False) -> Status:
        """Return the coverage, the estimated error with an interval, and the labels used.

        With `recent`, the coverage is that of about the last thousand decisions, and the error
        that of about the last thousand answers whose labels came. The counts are always those of
        the whole stream.

        Examples
        --------
        >>> from cautious import TextClassifier
        >>> model = TextClassifier()
        >>> trace = model.run(["red", "green"] * 50, ["stop", "go"] * 50)
        >>> status = model.status()
        >>> status.coverage, status.error, round(status.error_interval[1], 3)
        (0.98, 0.0, 0.038)
        """
        recent = _checks.switch(recent, "recent")
        with lock_of(self):
            return self._state_or_empty().status(recent)

    def rename(self, names: Mapping[Any, Any]) -> Self:
        """Give classes new names. Those that end with the same name become one class.

        Targets that name a class follow it.

        Examples
        --------
        >>> from cautious import TextClassifier
        >>> model = TextClassifier().fit(["late", "lost", "overcharged"], ["slow", "gone", "bill"])
        >>> model.rename({"slow": "delivery", "gone": "delivery"}).classes_.tolist()
        ['bill', 'delivery']
        """
        if not isinstance(names, Mapping):
            raise ValueError(f"names must be a dict from old names to new ones, not {names!r:.50}")
        with lock_of(self), changing(self):
            self._relabel(self._require_state().names_after_renaming(names))
        return self

    def drop(self, *labels: Any) -> Self:
        """Forget classes. Their texts become out of scope, like those of a class never learned.

        Examples
        --------
        >>> from cautious import TextClassifier
        >>> model = TextClassifier().fit(["late", "lost", "overcharged"], ["slow", "gone", "bill"])
        >>> model.drop("gone").classes_.tolist()
        ['bill', 'slow']
        """
        dropped = [label for argument in labels for label in labels_of(argument, allows_empty=True)]
        with lock_of(self), changing(self):
            self._relabel(self._require_state().names_after_dropping(dropped))
        return self

    @property
    def columns_(self) -> dict[Any, str]:
        """How each column is read: a "text", a "category", a "number", a "date" or a "vector"."""
        columns = self._require_state().columns
        if columns is None:
            raise AttributeError("only a model that began with a table or records has columns_")
        return columns.kinds

    # Fitting.

    def _fit_with_report(self, X: Any, y: Any) -> FoldReport | None:
        batch = read_texts(X, self.columns is not None)
        return self._adopt(*self._fitted_on(batch, y, self._read_labels(y, batch.n_rows)))

    def _adopt(self, fitted: TextState, report: FoldReport | None) -> FoldReport | None:
        if self.half_life is not None:  # they would never fade
            fitted.drop_labelled_rows()
        with lock_of(self):
            self._fitted = fitted
        return report

    def _ready_to_fit(self, batch: Batch, y: Any, labels: Labels) -> Learning:
        """Return a new state that knows how to read the batch, and has learned none of it."""
        column_kinds = checked_kinds(self.columns)
        fitted, learner = self._prepare(None, batch, labels.names, ())
        self._begin_fit(fitted, y, labels)
        if batch.has_columns:
            fitted.fit_columns(batch.documents, labels, column_kinds)
            fitted.check_columns(batch, type(self).__name__)
            assert fitted.columns
            warn_if_label_is_column(y, batch.documents, fitted.columns.kinds, labels)
        return Learning(fitted, learner)

    def _fitted_on(
        self, batch: Batch, y: Any, labels: Labels
    ) -> tuple[TextState, FoldReport | None]:
        fitted, learner = self._ready_to_fit(batch, y, labels)
        may_shuffle = self.half_life is None
        fitted.learn_batch(learner, batch, labels, may_shuffle=may_shuffle, revises_columns=False)
        self._end_fit(fitted, labels)
        uses_unlabelled = _checks.switch(self.use_unlabelled, "use_unlabelled") and may_shuffle
        return refine(self._trainer(fitted), fitted, batch, labels, uses_unlabelled=uses_unlabelled)

    def _rest_on_audit(self, predictions: Predictions, y: Any) -> Labels:
        truth = self._read_labels(y, len(predictions.labels))
        if not len(predictions.samples(truth)):
            raise ValueError("y has no label for a row that the model can predict")
        with changing(self):
            self._require_state().rest_thresholds_on(predictions, truth, is_audit=True)
        return truth

    def _trainer(self, model: TextState) -> Trainer:
        """Return what makes further states like `model`, for its folds."""
        policy = self._policy()._replace(targets=Targets())  # no thresholds, which take time

        def started(fitted: TextState) -> Learning:
            fitted.make_room(model.labels, model.table.max_memory, policy)
            for label in model.labels:
                fitted.admit(label)
            return Learning(fitted, self._learner(fitted))

        def start() -> Learning:
            fitted = self._initial_state(model.seed, model.sentence_encoder)
            fitted.read_as(model)
            return started(fitted)

        def predict(fitted: TextState, learner: Any, batch: Batch) -> Predictions:
            return self._predict_batch(fitted, learner, batch, keeps_probabilities=True)

        return Trainer(start, lambda: started(self._new_state(0)), predict)

    # What a subclass supplies.

    @abstractmethod
    def _learner_class(self) -> Any:
        """Return the active backend's class of learner."""

    @abstractmethod
    def _begin_fit(self, fitted: TextState, y: Any, labels: Labels) -> None:
        """Validate the labels of a fit, before its new state learns them."""

    def _end_fit(self, fitted: TextState, labels: Labels) -> None:
        """Warn of what was learned, or refuse it, before a fit takes effect."""

    @abstractmethod
    def _predict_batch(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool
    ) -> Predictions:
        """Return the predictions for an encoded batch, as error control takes them."""

    @abstractmethod
    def _outcome(
        self, fitted: TextState, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> RawOutcome:
        """Return what came of a decision that asked, now that its true labels are known."""

    @abstractmethod
    def _sample_fields(
        self, fitted: TextState, decision: BriefDecision, labels: Sequence[Any]
    ) -> dict[str, Any]:
        """Return the fields of `SAMPLE` that come from a prediction and its true labels."""

    # From the parameters to a fitted state and a learner.

    def _checked_max_memory(self) -> int:
        return _checks.whole_number(self.max_memory, "max_memory", MIN_MEMORY)

    def _checked_budget(self) -> tuple[float, float]:
        """Return the label budget, and the share of it that is spent at random."""
        budget = _checks.real_number(self.budget, "budget", 0, 1)
        return budget, _RANDOM_SHARE_WITH_TARGETS if Targets.of(self).any else _RANDOM_SHARE

    def _policy(self) -> Policy:
        """Return the monitor's targets and sizes."""
        budget, random_share = self._checked_budget()
        max_memory = self._checked_max_memory()
        return Policy(
            targets=Targets.of(self),
            audit_rate=budget * random_share if budget < 1 else 1.0,
            n_samples=min(max(max_memory // _MEMORY_PER_SAMPLE, _MIN_SAMPLES), _MAX_SAMPLES),
            n_older=min(max_memory // _MEMORY_PER_OLDER_SAMPLE, _MAX_OLDER_SAMPLES),
            n_entries=min(max(max_memory // _MEMORY_PER_ENTRY, _MIN_ENTRIES), _MAX_ENTRIES),
        )

    def _learner(self, fitted: TextState) -> Any:
        half_life = math.inf if self.half_life is None else self.half_life
        doubling_time = min(_checks.real_number(half_life, "half_life", 1), _LONGEST_HALF_LIFE)
        growth = 2 ** (1 / doubling_time)  # old documents fade because new ones weigh more
        if fitted.examples:
            fitted.examples.set_half_life(half_life)
        budget, random_share = self._checked_budget()
        reads_ahead = bool(self.n_jobs) and n_threads(self.n_jobs) > 1
        settings = TextSettings(
            budget, random_share, growth, fitted.seed, fitted.tokenizer, reads_ahead
        )
        return self._learner_class()(fitted.table, fitted.monitor, settings)

    def _new_state(self, seed: int) -> TextState:
        is_multilabel = self._capabilities.is_multilabel
        table = TermTable(self._checked_max_memory(), is_multilabel=is_multilabel)
        return TextState(table, seed, checked_kinds(self.columns))

    def _initial_state(
        self, seed: int | None = None, encoder: SentenceEncoder | None = None
    ) -> TextState:
        """Return a new state that has its encoder, and has learned the descriptions."""
        descriptions = _checked_descriptions(self.descriptions)
        fitted = self._new_state(draw_seed(self.random_state) if seed is None else seed)
        if self.encoder is not None:
            encoder = encoder or SentenceEncoder(self.encoder)
            encoder.vectors(list(descriptions.values()))  # caches them in one batch
            fitted.use_encoder(encoder)
        if descriptions:
            self._make_room(fitted, list(descriptions))
            fitted.learn_descriptions(self._learner(fitted), descriptions)
        return fitted

    def _encoder_for(self, batch: Batch) -> SentenceEncoder | None:
        """Return the encoder for a new state. One that looks up vectors must see its first."""
        if self.encoder is None:
            return None
        encoder = SentenceEncoder(self.encoder)
        if encoder.is_lookup and batch.is_text and batch.n_rows:
            texts = batch.documents
            if batch.has_columns:
                texts = provisional_columns(texts, checked_kinds(self.columns)).joined(texts)
            encoder.vectors([next(filter(str.strip, texts), "")])
        return encoder

    def _state_or_empty(self) -> TextState:
        """Return the fitted state or, before there is one, an empty one that is not kept."""
        return self._fitted or self._new_state(0)

    def _require_state(self) -> TextState:
        if self._fitted is None and self.descriptions:  # with which it predicts before any fit
            with lock_of(self):
                self._fitted = self._fitted or self._initial_state()
        return super()._require_state()

    def __sklearn_is_fitted__(self) -> bool:
        if self._fitted is None:
            return bool(self.descriptions)
        return super().__sklearn_is_fitted__()

    def _relabel(self, new_names: dict[Any, Any]) -> None:
        """Rename the classes in the state and the parameters. A new name of None drops one."""
        changed: dict[str, Any] = {}
        for parameter in ("max_class_error", "max_miss"):
            limits = getattr(self, parameter)
            if isinstance(limits, Mapping):
                changed[parameter] = _renamed_limits(limits, new_names)
        if self.descriptions:
            changed["descriptions"] = _renamed_descriptions(self.descriptions, new_names)
        changed["_fitted"] = self._require_state().renamed(new_names)
        self.__dict__.update(changed)  # in one step, which Ctrl-C cannot split

    # Reading the input.

    def _read(self, X: Any) -> Batch:
        batch = read_texts(X, self._expects_records())
        if isinstance(X, list) and (columns := self._columns_lacking_names_of(batch)):
            # Each record may spell a name in its own way.
            return read_texts([with_names(record, columns.names) for record in X], True)
        return self._in_fitted_form(batch)

    def _read_one(self, x: Any) -> Batch:
        return self._in_fitted_form(read_text(x, self._expects_records()))

    def _in_fitted_form(self, batch: Batch) -> Batch:
        if columns := self._columns_lacking_names_of(batch):
            return Batch(Frame(with_names(batch.documents.columns, columns.names), batch.n_rows))
        return as_texts(batch) if self._reads_plain_texts else batch

    def _columns_lacking_names_of(self, batch: Batch) -> Columns | None:
        """Return the model's columns if the batch has another, which may only differ in case."""
        columns = self._fitted.columns if self._fitted else None
        if columns and batch.has_columns and batch.documents.columns.keys() - columns.fields.keys():
            return columns
        return None

    def _check_has_texts(self, X: Any) -> None:
        """Refuse to predict from records that have no text column, or an ambiguous number."""
        columns = self._fitted and self._fitted.columns
        if not columns:
            return
        if isinstance(X, (list, tuple)):
            for row in X:
                if type(row) is dict:
                    columns.check_has_text(row)
                elif hasattr(row, "keys"):  # another mapping, or a row of pandas
                    columns.check_has_text(row.keys())
            columns.check_numbers(row for row in X if hasattr(row, "keys"))
        elif isinstance(X, Frame) or is_frame(X):
            columns.check_has_text(column_names(X))

    def _read_to_predict(self, X: Any) -> Batch:
        batch = self._read(X)
        self._check_has_texts(X)
        self._check_numbers(batch)
        return batch

    def _check_numbers(self, batch: Batch) -> None:
        if batch.has_columns and self._fitted and self._fitted.columns:
            self._fitted.columns.check_frame_numbers(batch.documents)

    def _expects_records(self) -> bool:
        fitted = self._fitted
        if fitted and fitted.has_begun:
            return bool(fitted.columns)
        return self.columns is not None

    def _is_record(self, features: Mapping[Any, Any]) -> bool:
        """Return whether to take named values as they are, and not hashed into counts."""
        if self._expects_records():
            return True
        if self._fitted and self._fitted.has_begun:
            return False
        is_named = all(type(name) is str for name in features)
        return is_named and any(isinstance(value, str | date) for value in features.values())

    def _embeddings(self, batch: Batch) -> Array | None:
        """Return each row's embedding, or None if it has neither an encoder nor such a column."""
        fitted = self._state_or_empty()
        encoder = self._sentence_encoder()
        if not batch.has_columns:
            return encoder.vectors(batch.documents) if encoder else None
        frame, columns = batch.documents, fitted.columns_for(batch)
        of_texts = encoder.vectors(columns.joined(frame)) if encoder else None
        if columns.embedding_length:
            return embeddings_of(frame, columns.vectors, of_texts)
        return of_texts

    def _sentence_encoder(self) -> SentenceEncoder | None:
        """Return the encoder that the model uses or, before it has a state, will use."""
        if self._fitted:
            return self._fitted.sentence_encoder
        return None if self.encoder is None else SentenceEncoder(self.encoder)

    # Batches.

    def _prepare(
        self,
        fitted: TextState | None,
        batch: Batch,
        labels: Sequence[Any],
        declared: Sequence[Any],
    ) -> tuple[TextState, Any]:
        columns = fitted.columns if fitted else None
        is_first = batch.has_columns and batch.n_rows and not (fitted and fitted.has_begun)
        if is_first:
            columns = Columns.of(batch.documents, checked_kinds(self.columns))
            columns.check_vectors(batch.documents)
        fitted = fitted or self._initial_state(encoder=self._encoder_for(batch))
        if is_first and columns and columns.embedding_length:
            fitted = copy.deepcopy(fitted)  # which is small, and stays as it was on an error
            fitted.use_vectors(columns)
        fitted, learner = super()._prepare(fitted, batch, labels, declared)
        fitted.columns = columns  # only now, when nothing more can fail
        return fitted, learner

    def _make_room(self, fitted: TextState, labels: Sequence[Any]) -> None:
        fitted.make_room(labels, self._checked_max_memory(), self._policy())

    def _feed(
        self,
        fitted: TextState,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None,
    ) -> None:
        if decisions is None:
            fitted.learn_batch(learner, batch, labels, may_shuffle=self.half_life is None)
        else:
            fitted.run_batch(learner, batch, labels, decisions)

    def _best_classes(self, learner: Any, batch: Batch) -> Int32s:
        return learner.score(batch.documents, None)

    def _assessment(self, predictions: Predictions, targets: Targets) -> Assessment:
        """Apply the thresholds that meet the targets when this batch is the whole traffic."""
        if not targets.any:
            return predictions.assessment(Thresholds())
        controller = self._controller(predictions.records, targets)
        return predictions.assessment(*controller._checked_thresholds())

    def _explain_batch(
        self, batch: Batch, top: int, choices: Sequence[Choice] | None = None
    ) -> list[TextExplanation]:
        top = _checks.whole_number(top, "top", 0)
        with lock_of(self), reading(self):
            fitted = self._require_learned()
            fitted.check_columns(batch, type(self).__name__)
            if choices and fitted.table.is_multilabel:
                learned = fitted.learned_labels
                for tag, _ in choices:
                    if tag not in learned:
                        raise ValueError(f"the model has not learned the tag {tag!r}")
            return explain_rows(fitted, self._learner(fitted), batch, top, choices)

    def _batch_similarities(self, batch: Batch) -> Similarities:
        fitted = self._require_learned() if self.__sklearn_is_fitted__() else None
        embeddings = self._embeddings(batch) if batch.is_text else None
        column_kinds = checked_kinds(self.columns)
        if fitted:
            batch = fitted.with_terms(batch)
        elif batch.has_columns:
            columns = provisional_columns(batch.documents, column_kinds)
            batch = batch._replace(documents=columns.encode(batch.documents, self._tokenizer))
        table = fitted.table if fitted else None
        return similarities_of(batch, embeddings, table, self._tokenizer)

    # One row at a time. The cost is as much in Python as in the loop, so measure any change.

    def _decide_one(self, x: Any) -> tuple[TextState, Any, RawDecision]:
        """Return the state, the learner and its decision on a row. The caller holds the locks."""
        if type(x) is not str:
            is_table = type(x) is not dict and is_frame(x)
            self._check_has_texts(x if is_table else [x])
            if is_table:
                self._check_numbers(self._read_one(x))
        fitted, learner, source, _ = self._prepare_one(x, (), is_new=True)
        if fitted.monitor.is_after_fit:
            fitted.monitor.meet_traffic()
        if fitted.labelled_rows:
            fitted.watch_traffic(learner, source)
        raw_decision = learner.decide(source)
        fitted.cache_learner(learner, source)
        return fitted, learner, raw_decision

    def _learn_one(
        self,
        x: Any,
        labels: Sequence[Any] | None,
        decision: Decision | None,
        *,
        picked: _Picked | None = None,
    ) -> None:
        """Learn one row's labels. With None for them, only validate the row."""
        if decision is not None:
            _check_decision(decision)
        with lock_of(self), changing(self):
            is_new = picked.is_new if picked else labels is not None and not decision
            fitted, learner, source, frame = self._prepare_one(x, labels or (), is_new=is_new)
            if labels is not None:
                classes = []
                for label in labels:  # a comprehension would take twice as long
                    classes.append(fitted.admit(label))
                if decision and decision.ask:
                    learner.learn(source, classes, self._outcome(fitted, learner, decision, labels))
                elif picked:
                    learner.volunteer(source, classes, picked.calibrates, 1.0)
                else:
                    fitted.learn_volunteered(learner, source, classes)
                if frame is not None:
                    fitted.note_labelled_record(frame, labels)
                fitted.drop_outdated_rows()
            fitted.cache_learner(learner, source)
            if fitted.table.lost_share:
                fitted.warn_of_lost_terms()

    def _prepare_one(
        self, x: Any, labels: Sequence[Any], *, is_new: bool
    ) -> tuple[TextState, Any, Any, Any]:
        """Return the state, a learner, the row as the learner takes it, and a record's frame.

        `is_new` is False for a row that `decide` has already counted.

        Validating the parameters and binding a learner take several times as long as a short text,
        so the last learner is reused while the parameters are the same and no class is new. It is
        out of the cache while in use, so that one which an error interrupted is never used again.
        """
        max_class_error, max_miss = self.max_class_error, self.max_miss
        class_targets = None
        if max_class_error is not None or max_miss is not None:
            class_targets = repr((max_class_error, max_miss))  # a dict may be changed in place
        parameters = (
            _backend.active,
            self.max_error,
            class_targets,
            self.assurance,
            self.budget,
            self.half_life,
            self.max_memory,
        )
        fitted = self._fitted
        learner = None
        if fitted and fitted.cached_parameters == parameters:
            learner = fitted.cached_learner
            for label in labels:
                if label not in fitted.index:
                    learner = None
        if fitted and learner:
            is_short_text = type(x) is str and len(x) <= MAX_SHORT_TEXT
            if is_short_text and not fitted.columns and not fitted.sentence_encoder:
                fitted.cached_learner = None
                return fitted, learner, [x], None  # which needs no validation or encoding
            batch = self._read_one(x)
            fitted.check_columns(batch, type(self).__name__)
            fitted.cached_learner = None
        else:
            batch = self._read_one(x)
            fitted, learner = self._resume(batch, labels)
            fitted.cached_parameters = parameters
        fitted.meet_record(batch.documents, is_new=is_new)
        return fitted, learner, fitted.encoded(batch).documents, batch.documents

    # The members of `OnlineClassifier`, which documents them.

    def _column_types(self) -> dict[Any, ColumnType]:
        columns = self._fitted and self._fitted.columns
        return columns.types if columns else {}

    def _unmarked_columns(self) -> list[Any]:
        columns = self._fitted and self._fitted.columns
        return columns.unmarked if columns else []

    def _vector_lengths(self) -> dict[Any, int]:
        columns = self._fitted and self._fitted.columns
        return columns.vectors if columns else {}

    def _as_rows(self, X: Any, y: Any) -> Any:
        if isinstance(X, Frame):
            return X
        if not is_frame(X):
            X = super()._as_rows(X, y)
        if not isinstance(X, list):
            batch = self._read(X)
            return batch.documents if batch.is_text else super()._as_rows(X, y)
        if X and isinstance(X[0], Mapping):
            batch = self._read(X)
            if batch.has_columns:
                return batch.documents
        return X

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        with lock_of(self):
            has_targets = any(candidate.any for candidate in targets)
            predictions = self._predictions(X, is_traffic=has_targets)
            return [self._assessment(predictions, candidate) for candidate in targets]

    def _count_learned(self, rows: Any, truth: Labels) -> int:
        positions = np.flatnonzero(truth.counts)
        labelled: Frame | list[str]
        if isinstance(rows, Frame):
            labelled = rows[positions]
        elif isinstance(rows, list) and all(isinstance(row, str) for row in rows):
            labelled = [rows[position] for position in positions.tolist()]
        else:
            return 0
        is_learned = np.array(list(map(bool, self._labels_learned(labelled))), np.bool_)
        with lock_of(self):  # a row that had a weak label is predicted as if it were new
            if self._fitted and (remembered := self._fitted.current_rows()):
                weak_rows, _ = remembered.find(self._fitted.with_terms(self._read(labelled)))
                is_learned[weak_rows] = False
        return int(is_learned.sum())

    def _document(self, x: str | Mapping[Any, Any]) -> Any:
        if isinstance(x, str) or self._is_record(x):
            return x
        return super()._document(x)

    def _labels_learned(self, X: Any) -> list[set[Any]]:
        with lock_of(self):
            fitted = self._fitted
            if not fitted or not fitted.has_learned:
                return [set() for _ in range(len(X))]
            return fitted.labels_learned(self._read(X))

    def _learn_picked(
        self, x: Any, label: Any, *, calibrates: bool = True, is_new: bool = True
    ) -> None:
        labels = label if type(label) is list else [label]
        self._learn_one(x, labels, None, picked=_Picked(calibrates, is_new))

    def _learn_weak(self, X: Sequence[Any], labels: Sequence[Any]) -> None:
        with lock_of(self):
            for x, label in zip(X, labels, strict=True):
                self._learn_picked(x, label)
            if len(X):
                self._require_state().note_weak_labels()

    def _trials(self, X: Sequence[Any]) -> list[Trial | None]:
        with lock_of(self):
            fitted = self._fitted
            if not fitted or not fitted.has_learned:
                return [None] * len(X)
            thresholds = fitted.monitor.next_thresholds(self._policy(), fitted.index)
            return self._predictions(X).trials(thresholds)

    def _samples_of(self, trial: Trial, labels: Sequence[Any]) -> Array:
        fields = self._sample_fields(self._require_state(), trial.decision, labels)
        return records(
            SAMPLE,
            np.size(fields["uncertainty"]),
            ood_score=trial.ood_score,
            is_repeat=trial.is_repeat,
            weight=trial.decision.audit_weight,
            **fields,
        )

    def _add_samples(self, samples: Array) -> None:
        with lock_of(self), changing(self):
            fitted = self._require_state()
            fitted.monitor.follow(self._policy(), fitted.index)
            fitted.add_samples(samples)

    def _limit_uncertainty(self, max_uncertainty: float) -> None:
        with lock_of(self):
            if self._fitted:
                self._fitted.monitor.limit_uncertainty(max_uncertainty)

    def _openings(self, X: Sequence[Any]) -> list[str]:
        batch = self._read(X)
        texts = batch.documents
        if batch.has_columns:
            texts = self._state_or_empty().columns_for(batch).joined(texts)
        return [text_in(opening) for opening in openings_of(texts)]

    def _saved_openings(self) -> set[str]:
        fitted = self._fitted
        if not fitted or not fitted.examples:
            return set()
        held = {text_in(opening) for opening in fitted.examples.openings} - {""}
        return held if self.keep_texts else held & fitted.inherited_openings

    def _forget_openings(self, openings: Collection[str]) -> None:
        with lock_of(self), changing(self):
            if self._fitted and self._fitted.examples:
                seal(self._fitted.examples.openings, openings.__contains__)

    def _recall_openings(self, openings: Iterable[str]) -> None:
        with lock_of(self), changing(self):
            if self._fitted and self._fitted.examples:
                unseal(self._fitted.examples.openings, openings)

    def _check_room(self, labels: Collection[Any]) -> None:
        with lock_of(self):
            fitted = self._state_or_empty()
            n_new = len(set(labels) - fitted.index.keys())
            if n_new:
                fitted.table.check_room(len(fitted.index) + n_new, self._checked_max_memory())

    def _encode_ahead(self, X: Iterable[Any]) -> SentenceEncoder | None:
        encoder = self._sentence_encoder()
        rows = list(X) if encoder else []
        if encoder and rows:
            encoder.vectors([])  # opens it
            self._embeddings(self._read(rows))
        return encoder

    def _similarities(self, X: Any) -> Similarities:
        with lock_of(self), reading(self):
            return self._batch_similarities(self._read(X))

    def _decide_each(self, X: Sequence[Any]) -> list[BriefDecision]:
        return [BriefDecision.of(self.decide(x)) for x in X]

    def _explain_each(
        self, X: Any, top: int, choices: Sequence[Choice] | None = None
    ) -> list[TextExplanation]:
        return self._explain_batch(self._read(X), top, choices)

    def _pass_decisions(self, n: int) -> None:
        with lock_of(self), changing(self):
            if self._fitted:
                self._fitted.pass_decisions(n)

    def _adopt_traffic(self, source: Self) -> None:
        with lock_of(source), lock_of(self), changing(self):
            if self._fitted and source._fitted:
                self._fitted.adopt_traffic(source._fitted)

    def _predictions(
        self, X: Any, *, is_traffic: bool = False, keeps_probabilities: bool = True
    ) -> Predictions:
        job = partial(self._judge, is_traffic=is_traffic, keeps_probabilities=keeps_probabilities)
        return self._infer(X, job, by_row=False)

    def _judge(
        self,
        fitted: TextState,
        learner: Any,
        batch: Batch,
        *,
        is_traffic: bool,
        keeps_probabilities: bool = True,
    ) -> Predictions:
        if not is_traffic:
            return self._recall(fitted, learner, batch, keeps_probabilities)
        predictions, sample = self._as_traffic(
            fitted, learner, batch, keeps_probabilities, MIN_BATCH
        )
        return with_chances(predictions, self._unknown_classes(sample))

    def _part_of_traffic(self, X: Any) -> tuple[Predictions, Rows | None]:
        return self._infer(X, self._as_traffic, by_row=False)

    def _unknown_classes(self, sample: Rows | None) -> UnknownClasses | None:
        labelled = self._fitted.current_labelled_rows() if self._fitted else None
        return labelled.unknown_classes(sample) if labelled and sample else None

    def _recall(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool
    ) -> Predictions:
        """Predict a batch, with the folds' predictions for any rows that had weak labels."""
        predictions = self._predict_batch(fitted, learner, batch, keeps_probabilities)
        remembered = fitted.current_rows()
        return remembered.recalled(batch, predictions) if remembered else predictions

    def _as_traffic(
        self,
        fitted: TextState,
        learner: Any,
        batch: Batch,
        keeps_probabilities: bool = True,
        min_sampled: int = 0,
    ) -> tuple[Predictions, Rows | None]:
        """Return a batch's predictions and any sample of it, both judged without its signature."""
        predictions = as_cleaner = self._recall(fitted, learner, batch, keeps_probabilities)
        is_atypical = fitted.monitor.history.finds_atypical(predictions.records)
        if is_atypical and (phrases := fitted.boilerplate_in(batch)):
            batch = fitted.without_phrases(batch, phrases)
            as_cleaner = self._predict_batch(fitted, learner, batch, False)
            predictions = predictions.judged_as(as_cleaner)
        if batch.n_rows < min_sampled or not fitted.current_labelled_rows():
            return predictions, None
        return predictions, Rows.sample(as_cleaner.records, partial(fitted.text_terms, batch))

    def _controller(
        self, traffic: Array | None = None, targets: Targets | None = None
    ) -> RiskController:
        with lock_of(self):
            fitted = self._state_or_empty()
            policy = self._policy()
            if targets is not None:
                policy = policy._replace(targets=targets)
            return fitted.monitor.up_to_date().controller(policy, fitted.labels, traffic)

    @property
    def _has_weak_labels(self) -> bool:
        return bool(self._fitted and self._fitted.monitor.history.has_weak_labels)

    @property
    def _reads_plain_texts(self) -> bool:
        fitted = self._fitted
        return bool(fitted and fitted.takes_texts and not fitted.columns)

    # Saving.

    def _dump(self, parameters: State) -> State | None:
        if self.columns is not None:
            parameters["columns"] = checked_kinds(self.columns)
        if self.descriptions is not None:
            parameters["descriptions"] = _checked_descriptions(self.descriptions)
        return super()._dump(parameters)

    def _dump_state(self, fitted: TextState) -> State:
        text_fields = fitted.dump_text_fields(self._policy())
        state = super()._dump_state(fitted) | text_fields
        if fitted.examples and not _checks.switch(self.keep_texts, "keep_texts"):
            openings = state["table"]["examples"]["snippets"]
            seal(openings, lambda text: text not in fitted.inherited_openings)
        return state

    def _holds_texts(self) -> bool:
        with lock_of(self):
            return bool(self._saved_openings())

    def _restore(self, learned: State) -> bool:
        reads_texts = super()._restore(learned)
        fitted = self._require_state()
        fitted.restore_text_fields(learned, self._policy(), self.encoder)
        if fitted.examples and not self.keep_texts:
            fitted.inherited_openings = frozenset(map(text_in, fitted.examples.openings))
            unseal(fitted.examples.openings, _checked_descriptions(self.descriptions).values())
        return reads_texts or fitted.has_only_descriptions


def decision_of(
    raw_decision: RawDecision, classes: tuple[Any, ...], label: Any, doubtful: tuple[Any, ...] = ()
) -> Decision:
    """Return a learner's decision as users get it. `classes` has the label of each class number."""
    _, reason, ask, uncertainty, ask_probability, audit_weight, scores = raw_decision
    if not all(scores):  # a class is declared, but not yet learned
        classes = tuple(name for name, score in zip(classes, scores, strict=False) if score)
        scores = tuple(filter(None, scores))
    fields = {
        "label": label,
        "abstain": reason != TRUSTED,
        "reason": REASONS[reason],
        "ask": ask,
        "uncertainty": uncertainty,
        "ask_probability": ask_probability,
        "classes": classes,
        "scores": scores,
        "audit_weight": audit_weight,
        "doubtful": doubtful,
    }
    # The __init__ of a frozen dataclass would add nearly a fifth to `decide` on a short text.
    decision = object.__new__(Decision)
    object.__setattr__(decision, "__dict__", fields)
    return decision


def _check_decision(decision: Decision) -> None:
    """Refuse what is no decision, or has numbers that would corrupt the calibration samples."""
    if type(decision) is not Decision:
        check_decision(decision)
    weight = decision.ask and decision.audit_weight
    if weight and not (1 <= weight <= _MAX_AUDIT_WEIGHT and 0 <= decision.uncertainty <= 1):
        raise ValueError("decision has an audit_weight or uncertainty that no TextClassifier gives")


def _checked_descriptions(given: Any) -> dict[Any, str]:
    """Validate `descriptions`. A blank one becomes the class's name, with spaces for "_"."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"descriptions must be a dict from a label to a text, not {given!r:.50}")
    descriptions = {}
    for label, text in given.items():
        if isinstance(label, tuple | frozenset) or len(labels_of(label)) != 1:
            raise ValueError(f"descriptions has the key {label!r:.50}, which is no single label")
        if not isinstance(text, str | None):
            raise ValueError(f"descriptions[{label!r}] must be a text, not {text!r:.50}")
        descriptions[labels_of(label)[0]] = (text or "").strip() or str(label).replace("_", " ")
    return descriptions


def _renamed_descriptions(
    descriptions: Mapping[Any, str], new_names: dict[Any, Any]
) -> dict[Any, str] | None:
    """Return descriptions that follow their classes. Those of classes that merge are joined."""
    texts_by_name: dict[Any, list[str]] = {}
    for label, text in _checked_descriptions(descriptions).items():
        texts_by_name.setdefault(new_names.get(label, label), []).append(text)
    texts_by_name.pop(None, None)
    return {name: "; ".join(texts) for name, texts in texts_by_name.items()} or None


def _renamed_limits(
    limits: Mapping[Any, float], new_names: dict[Any, Any]
) -> dict[Any, float] | None:
    """Return targets that follow their classes. Of two that merge, the stricter stays."""
    loosest_first = sorted(limits.items(), key=lambda pair: -pair[1])
    renamed = {new_names.get(label, label): limit for label, limit in loosest_first}
    renamed.pop(None, None)
    return renamed or None
