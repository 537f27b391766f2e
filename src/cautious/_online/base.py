"""The base class of every stream model."""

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
from .._utils.labels import Labels, check_classes, label_array, labels_of, read_labels
from .._utils.parameters import draw_seed
from .._utils.values import as_list, object_array
from ..kernels import _checks
from ..kernels._structures import Answers, Array, DecisionArrays, Flags, Floats, Int32s
from ..kernels._tables import LEARNED, SEEN
from ..kernels._threads import n_threads, over_ranges
from ..selective._results import Decision
from .fitted_state import StreamState
from .locks import changing, lock_of, reading


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """The decisions of a `run`, as arrays with one entry for each document.

    Attributes
    ----------
    labels : array of object
        The best guesses, each made before that document's label was learned.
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
        types = {"labels": object, "abstained": bool, "asked": bool, "uncertainty": float}
        vars(self).update({name: np.asarray(getattr(self, name), types[name]) for name in types})
        _checks.same_length(**vars(self))

    def __len__(self) -> int:
        return len(self.labels)


M = TypeVar("M", bound=StreamState[Any])
_WORK_A_RANGE = 2**14  # documents times classes


class StreamModel(ClassifierDefaults, ClassifierMixin, SavedModel, Generic[M]):
    """Validation, labels and locking around the backend's stream loop."""

    n_jobs: int | None
    _fitted: M | None = None
    #: Whether `_document` gives a text at unit length, and not as its plain counts.
    _DAMPS_COUNTS = True

    @abstractmethod
    def _new_state(self, seed: int) -> M:
        """An empty memory of the kind that the model learns in."""

    @abstractmethod
    def _learner(self, fitted: M) -> Any:
        """Check the parameters, and bind the backend's algorithm to a memory."""

    @abstractmethod
    def _read(self, X: Any) -> Batch:
        """Check a user's documents."""

    @abstractmethod
    def _run(
        self, learner: Any, batch: Batch, answers: Answers, decisions: DecisionArrays | None
    ) -> None:
        """The backend's loop. With no `verdicts` it decides nothing, and learns every label."""

    @abstractmethod
    def _score(self, learner: Any, batch: Batch, scores: Floats | None) -> Int32s:
        """Each document's best class, and its scores if asked."""

    def _labels(self, y: Any, n_rows: int) -> Labels:
        return read_labels(y, n_rows)

    def _feed(
        self,
        fitted: M,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None,
    ) -> None:
        """Take a batch through `_run`."""
        self._run(learner, batch, fitted.answers(labels), decisions)

    def _make_room(self, fitted: M, labels: Sequence[Any]) -> None:
        """The last check before a model changes."""
        fitted.check_room(labels)

    def _check_fit(self, labels: Labels) -> None:
        """Warn of these labels, or refuse them, before a fit takes effect."""

    @abstractmethod
    def decide(self, x: Any) -> Decision:
        """Guess one document's label, and say whether to trust it and to ask for the true one.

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
            The decision that this answers. Only `TextClassifier` uses it, and needs it to measure
            its error.
        """

    def run(self, X: Any, y: Any) -> Trace:
        """For each row in turn, `decide`, then `learn` if the decision asks.

        Parameters
        ----------
        X : matrix of counts, or sequence of dicts or, for a text model, strings or a table
        y : sequence of labels, or 2-D indicator
            A label that the model does not ask for has no effect on it.
        """
        batch = self._read(X)
        labels, decisions = read_labels(y, batch.n_rows), DecisionArrays.empty(batch.n_rows)
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names)
            self._feed(fitted, learner, batch, labels, decisions)
            guesses = object_array([*fitted.index, None])[decisions.best]  # -1 is no guess
        _, abstained, asked, uncertainty, _ = decisions
        return Trace(labels=guesses, abstained=abstained, asked=asked, uncertainty=uncertainty)

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""
        batch = self._read(X)
        labels = read_labels(y, batch.n_rows)
        fitted, learner = self._open(None, batch, labels.names, ())
        self._run(learner, batch, fitted.answers(labels), None)
        check_classes(fitted.learned_labels or labels.names)
        self._check_fit(labels)
        with lock_of(self):
            self._fitted = fitted
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn every labelled row.

        `classes` is never required. It declares classes: the model abstains and asks until it
        has learned each of them, and still takes others.
        """
        batch = self._read(X)
        self._learn(batch, self._labels(y, batch.n_rows), declared_classes(classes))
        return self

    def predict(self, X: Any) -> Array:
        """The best guess for each row. It never abstains, and never changes the model."""

        def guess(fitted: M, learner: Any, batch: Batch) -> Array:
            return label_array(fitted.labels)[self._score(learner, batch, None)]

        return self._read_only(X, guess)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy over the labelled rows. A guess is right if it is among a row's labels."""
        guesses = self.predict(X)
        return read_labels(y, len(guesses)).accuracy(guesses, sample_weight)

    def _dump(self, parameters: State) -> State | None:
        if parameters.get("classes") is not None:
            parameters["classes"] = list(declared_classes(parameters["classes"]))
        with lock_of(self):
            return self._dump_state(self._fitted) if self._fitted else None

    def _dump_state(self, fitted: M) -> State:
        self._learner(fitted)  # checks the parameters
        return fitted.to_state()

    def _restore(self, learned: State) -> bool:
        fitted = self._fitted = self._new_state(0)
        fitted.restore(learned)
        self._learner(fitted)
        return fitted.takes_texts or fitted.hashes_words

    @property
    def _tokenizer(self) -> int:
        return self._fitted.tokenizer if self._fitted else super()._tokenizer

    @property
    def classes_(self) -> Array:
        """The classes learned or declared, sorted."""
        with lock_of(self):
            fitted = self._started()
            return label_array(fitted.labels)[fitted.order]

    @property
    def n_features_in_(self) -> int:
        """The number of columns. A model that began with dicts or texts has none."""
        if (n_columns := self._started().n_columns) is None:
            raise AttributeError("a model that began with dicts or texts has no n_features_in_")
        return n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, for a model that began with a DataFrame."""
        if (names := self._started().column_names) is None:
            raise AttributeError("only a model that began with a DataFrame has feature_names_in_")
        return object_array(names)

    @property
    def n_learned_(self) -> int:
        """How many documents have been learned."""
        return int(self._started().table.counters[LEARNED])

    @property
    def n_seen_(self) -> int:
        """How many documents have been decided on. It is never less than `n_learned_`."""
        return int(self._started().table.counters[[SEEN, LEARNED]].max())

    def _class_sizes(self) -> dict[Any, int]:
        with lock_of(self):
            if not self.__sklearn_is_fitted__():
                return {}
            fitted = self._learned()
            labels, sizes = fitted.labels, fitted.table.sizes
            return {labels[k]: int(sizes[k]) for k in fitted.order}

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

    def _learn(self, batch: Batch, labels: Labels, declared: Sequence[Any] = ()) -> None:
        with lock_of(self), changing(self):
            fitted, learner = self._resume(batch, labels.names, declared)
            self._feed(fitted, learner, batch, labels, None)

    def _resume(
        self, batch: Batch, labels: Sequence[Any] = (), declared: Sequence[Any] = ()
    ) -> tuple[M, Any]:
        self._fitted, learner = self._open(self._fitted, batch, labels, declared)
        return self._fitted, learner

    def _open(
        self, fitted: M | None, batch: Batch, labels: Sequence[Any], declared: Sequence[Any]
    ) -> tuple[M, Any]:
        """Make every check that can fail, and only then ready a memory for the batch."""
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

    def _read_only(
        self, X: Any, job: Callable[[M, Any, Batch], Any], *, by_row: bool = True
    ) -> Any:
        """A job that answers each row by itself is shared among the threads."""
        with lock_of(self), reading(self):
            fitted, batch = self._learned(), self._read(X)
            fitted.check_columns(batch, type(self).__name__)
            batch = fitted.encoded(batch)
            learner, threads = self._learner(fitted), n_threads(self.n_jobs)
            size = max(_WORK_A_RANGE // max(len(fitted.index), 16), 16)
            if threads == 1 or not by_row or batch.n_rows <= size:
                return job(fitted, learner, batch)
            job(fitted, learner, batch.part(0, 1))  # which builds any index that the threads share

            def part(start: int, stop: int) -> Array:
                return job(fitted, self._learner(fitted), batch.part(start, stop))

            with over_ranges(threads) as run:
                return np.concatenate(run(part, batch.n_rows, size))

    def _started(self) -> M:
        if self._fitted is None:
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted yet; call fit, learn or run first")
        return self._fitted

    def _learned(self) -> M:
        if not (fitted := self._started()).has_learned:
            raise NotFittedError(f"this {type(self).__name__} has learned no words yet")
        return fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None and self._fitted.has_learned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # the checks score on points that are not counts
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self):  # pickle reads the arrays later, when another thread may be learning
            return {**super().__getstate__(), "_fitted": copy.copy(self._fitted)}


def declared_classes(classes: Any) -> tuple[Any, ...]:
    if classes is None:
        return ()
    if isinstance(classes, set | frozenset):
        return labels_of(classes)
    names = as_list(classes, "classes")
    return tuple(read_labels(names, len(names)).names)
