"""The base class of every model that decides and learns one document at a time."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._features.documents import Batch
from .._features.hashing import record_columns, word_columns
from .._persistence.models import SavedModel
from .._persistence.schema import State
from .._protocol import ClassifierDefaults
from .._utils.labels import Labels, label_array, labels_of, read_labels
from .._utils.parameters import draw_seed
from .._utils.values import as_list, object_array
from ..kernels import _checks
from ..kernels._structures import Array, DecisionArrays, Flags, Floats, Int32s
from ..kernels._tables import LEARNED, SEEN
from ..kernels._threads import n_threads, over_ranges
from ..selective._results import Decision
from .fitted_state import StreamState
from .locks import changing, lock_of, reading

#: A thread takes a range of rows with about this many scores, so that it is worth handing over.
_SCORES_PER_RANGE = 2**14
_MIN_CLASSES_OF_WORK = 16  # with fewer classes, a document costs about the same
_MIN_ROWS_PER_RANGE = 16

StateT = TypeVar("StateT", bound=StreamState[Any])


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """The decisions of a `run`, as arrays with one entry for each document.

    Attributes
    ----------
    labels : array of object
        The predictions, each made before that document's label was learned.
    abstained, asked : array of bool
    uncertainty : array of float

    Examples
    --------
    >>> from cautious import MaxI
    >>> MaxI().run([[2, 0], [0, 1], [3, 1]], ["a", "b", "a"]).labels
    array([None, 'a', 'a'], dtype=object)
    """

    labels: Array
    abstained: Flags
    asked: Flags
    uncertainty: Floats

    def __post_init__(self) -> None:
        dtypes = {"labels": object, "abstained": bool, "asked": bool, "uncertainty": float}
        for name, dtype in dtypes.items():
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))
        _checks.same_length(**vars(self))

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def _of(cls, labels: Array, decisions: DecisionArrays) -> Self:
        return cls(
            labels=labels,
            abstained=decisions.abstained,
            asked=decisions.asked,
            uncertainty=decisions.uncertainty,
        )


class StreamModel(ClassifierDefaults, ClassifierMixin, SavedModel, Generic[StateT]):
    """Validation, labels and locking around a backend's stream loop.

    A model holds its parameters and, in `_fitted`, all that it has learned. To do any work it binds
    the two into a *learner*: the backend's object that runs the loop over the state's arrays.
    """

    n_jobs: int | None
    _fitted: StateT | None = None
    #: Whether `_document` gives a text at unit length, and not as its plain counts.
    _DAMPS_COUNTS = True

    @abstractmethod
    def decide(self, x: Any) -> Decision:
        """Predict one document's label, and say whether to trust it and to ask for the true one.

        This counts the document as seen, so it changes the model; `predict` does not.

        Parameters
        ----------
        x : 1-D array, sparse row, dict from column to count, or for a text model a string or record
        """

    @abstractmethod
    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None:
        """Learn one document's label, at any time after `decide` or without it.

        Parameters
        ----------
        x : 1-D array, sparse row, dict from column to count, or for a text model a string or record
        label
            A list or set is several labels. None teaches nothing.
        decision : Decision, optional
            The decision that this answers. Only the text models use it, and they need it to
            measure their error.
        """

    def run(self, X: Any, y: Any) -> Trace:
        """For each row in turn, `decide`, then `learn` if the decision asks.

        Parameters
        ----------
        X : matrix of counts, or sequence of dicts or, for a text model, strings or a table
        y : sequence of labels, or 2-D indicator
            A label that the model does not ask for has no effect on it.
        """
        batch = self._read_to_predict(X)
        labels = self._read_labels(y, batch.n_rows)
        decisions = DecisionArrays.empty(batch.n_rows)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names)
            self._feed(fitted, learner, batch, labels, decisions)
            predicted = object_array([*fitted.index, None])[decisions.best]  # -1 is no prediction
        return Trace._of(predicted, decisions)

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn every labelled row.

        `classes` is never required. It declares classes: the model abstains and asks until it
        has learned each of them, and still takes others.
        """
        batch = self._read(X)
        self._learn_batch(batch, self._read_labels(y, batch.n_rows), declared_classes(classes))
        return self

    def predict(self, X: Any) -> Array:
        """Return the best label for each row. It never abstains, and never changes the model."""

        def best_labels(fitted: StateT, learner: Any, batch: Batch) -> Array:
            return label_array(fitted.labels)[self._best_classes(learner, batch)]

        return self._infer(X, best_labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labelled rows. Any of a row's labels counts as right."""
        predicted = self.predict(X)
        return read_labels(y, len(predicted)).accuracy(predicted, sample_weight)

    @property
    def classes_(self) -> Array:
        """The classes learned or declared, sorted."""
        with lock_of(self):
            fitted = self._require_state()
            return label_array(fitted.labels)[fitted.order]

    @property
    def n_features_in_(self) -> int:
        """The number of columns. A model that began with dicts or texts has none."""
        n_columns = self._require_state().n_columns
        if n_columns is None:
            raise AttributeError("a model that began with dicts or texts has no n_features_in_")
        return n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, for a model that began with a DataFrame."""
        names = self._require_state().column_names
        if names is None:
            raise AttributeError("only a model that began with a DataFrame has feature_names_in_")
        return object_array(names)

    @property
    def n_learned_(self) -> int:
        """How many documents have been learned."""
        return int(self._require_state().table.counters[LEARNED])

    @property
    def n_seen_(self) -> int:
        """How many documents have been decided on. It is never less than `n_learned_`."""
        return int(self._require_state().table.counters[[SEEN, LEARNED]].max())

    # What a subclass supplies.

    @abstractmethod
    def _new_state(self, seed: int) -> StateT:
        """Return an empty fitted state."""

    @abstractmethod
    def _learner(self, fitted: StateT) -> Any:
        """Validate the parameters, and bind the backend's algorithm to a fitted state."""

    @abstractmethod
    def _read(self, X: Any) -> Batch:
        """Validate a user's documents."""

    def _read_labels(self, y: Any, n_rows: int) -> Labels:
        """Validate a user's labels."""
        return read_labels(y, n_rows)

    @abstractmethod
    def _feed(
        self,
        fitted: StateT,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None,
    ) -> None:
        """Run the loop over a batch and fill `decisions`. Without them, learn every label."""

    @abstractmethod
    def _best_classes(self, learner: Any, batch: Batch) -> Int32s:
        """Return the number of each document's best class."""

    def _make_room(self, fitted: StateT, labels: Sequence[Any]) -> None:
        """Raise a ValueError if these labels cannot be held. Nothing may fail after this step."""
        fitted.check_room(labels)

    # Changing and reading the fitted state.

    def _learn_batch(self, batch: Batch, labels: Labels, declared: Sequence[Any] = ()) -> None:
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names, declared)
            self._feed(fitted, learner, batch, labels, None)

    def _resume(
        self, batch: Batch, labels: Sequence[Any] = (), declared: Sequence[Any] = ()
    ) -> tuple[StateT, Any]:
        """Do what `_prepare` does to the model's own state, which is created if need be."""
        self._fitted, learner = self._prepare(self._fitted, batch, labels, declared)
        return self._fitted, learner

    def _prepare(
        self, fitted: StateT | None, batch: Batch, labels: Sequence[Any], declared: Sequence[Any]
    ) -> tuple[StateT, Any]:
        """Return a state that is ready for a batch, and its learner. None starts a new state.

        All validation comes first, so that bad input leaves the state as it was.
        """
        if fitted is None:
            fitted = self._new_state(draw_seed(getattr(self, "random_state", 0)))
        declared = [*declared_classes(getattr(self, "classes", None)), *declared]
        learner = self._learner(fitted)
        fitted.check_columns(batch, type(self).__name__)
        self._make_room(fitted, list({*declared, *labels}))

        fitted.begin(batch)
        fitted.declare(declared)
        if labels:
            fitted.table.cover(batch.n_columns)
        return fitted, learner

    def _read_to_predict(self, X: Any) -> Batch:
        """Read rows that will get an answer, of which a model may ask more than to learn them."""
        return self._read(X)

    def _infer(
        self, X: Any, job: Callable[[StateT, Any, Batch], Any], *, by_row: bool = True
    ) -> Any:
        """Return ``job(fitted, learner, batch)`` for the rows of `X`. It must change nothing.

        `by_row` says that the job returns an array with an independent entry for each row, so
        that the rows can be shared among `n_jobs` threads.
        """
        with lock_of(self), reading(self):
            fitted = self._require_learned()
            batch = self._read_to_predict(X)
            fitted.check_columns(batch, type(self).__name__)
            batch = fitted.encoded(batch)
            learner = self._learner(fitted)

            threads = n_threads(self.n_jobs)
            work_per_row = max(len(fitted.index), _MIN_CLASSES_OF_WORK)
            rows_per_range = max(_SCORES_PER_RANGE // work_per_row, _MIN_ROWS_PER_RANGE)
            if threads == 1 or not by_row or batch.n_rows <= rows_per_range:
                return job(fitted, learner, batch)

            def run_range(start: int, stop: int) -> Array:
                return job(fitted, self._learner(fitted), batch.part(start, stop))

            job(fitted, learner, batch.part(0, 1))  # which builds any index that the threads share
            with over_ranges(threads) as run:
                return np.concatenate(run(run_range, batch.n_rows, rows_per_range))

    def _require_state(self) -> StateT:
        """Return the fitted state, which may not have learned anything yet."""
        if self._fitted is None:
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted yet; call fit, learn or run first")
        return self._fitted

    def _require_learned(self) -> StateT:
        """Return a fitted state that can predict."""
        fitted = self._require_state()
        if not fitted.has_learned:
            raise NotFittedError(f"this {type(self).__name__} has learned no words yet")
        return fitted

    # The members of `OnlineClassifier`, which documents them.

    def _class_sizes(self) -> dict[Any, int]:
        with lock_of(self):
            if not self.__sklearn_is_fitted__():
                return {}
            fitted = self._require_learned()
            labels, sizes = fitted.labels, fitted.table.sizes.astype(np.int64).tolist()
            return {labels[number]: sizes[number] for number in fitted.order.tolist()}

    def _check_reads_text(self, name: str) -> None:
        fitted = self._fitted
        if fitted and fitted.has_begun and not (fitted.takes_texts or fitted.hashes_words):
            raise ValueError(f"{name} was fitted on word counts, so it cannot read text")

    def _document(self, x: str | Mapping[Any, Any]) -> Any:
        if isinstance(x, str):
            return word_columns(x, self._tokenizer, is_damped=self._DAMPS_COUNTS)
        return record_columns(x, self._tokenizer)

    def _note_reads_text(self) -> None:
        if self._fitted and not self._fitted.takes_texts:
            self._fitted.hashes_words = True

    def _snapshot(self) -> Self:
        alias = object.__new__(type(self))
        vars(alias).update(vars(self))
        return alias

    # Saving, pickling and scikit-learn.

    def _dump(self, parameters: State) -> State | None:
        if parameters.get("classes") is not None:
            parameters["classes"] = list(declared_classes(parameters["classes"]))
        with lock_of(self):
            return self._dump_state(self._fitted) if self._fitted else None

    def _dump_state(self, fitted: StateT) -> State:
        self._learner(fitted)  # validates the parameters
        return fitted.to_state()

    def _restore(self, learned: State) -> bool:
        fitted = self._fitted = self._new_state(0)
        fitted.restore(learned)
        self._learner(fitted)  # validates the parameters
        return fitted.takes_texts or fitted.hashes_words

    @property
    def _tokenizer(self) -> int:
        return self._fitted.tokenizer if self._fitted else super()._tokenizer

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self):  # pickle reads the arrays later, when another thread may be learning
            return {**super().__getstate__(), "_fitted": copy.copy(self._fitted)}

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None and self._fitted.has_learned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # scikit-learn scores on points that are not counts
        return tags


def declared_classes(classes: Any) -> tuple[Any, ...]:
    """Validate a `classes` argument, and return its distinct labels."""
    if classes is None:
        return ()
    if isinstance(classes, set | frozenset):
        return labels_of(classes)
    names = as_list(classes, "classes")
    return tuple(read_labels(names, len(names)).names)
