"""The interface that every stream model shares."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._base.labels import Labels, check_classes, label_array, labels_of, read_labels
from .._base.seeds import draw_seed
from .._base.values import as_list, object_array
from .._features.counts import Batch
from .._selective.decision import Decision
from .._storage.models import SavedModel
from .._storage.schema import State
from ..kernels._structures import Answers, Array, Floats, Int32s, Verdicts
from ..kernels._tables import LEARNED, SEEN
from ..kernels._threads import n_threads, over_ranges
from ._locks import changing, lock_of, reading
from ._memory import Memory
from ._results import Trace

M = TypeVar("M", bound=Memory[Any])
_WORK_A_RANGE = 2**14  # documents times classes


class StreamModel(ClassifierMixin, SavedModel, Generic[M]):
    """Validation, labels and locking around the backend's stream loop."""

    n_jobs: int | None
    _memory: M | None = None

    @abstractmethod
    def _new_memory(self, seed: int) -> M:
        """An empty memory of the kind that the model learns in."""

    @abstractmethod
    def _learner(self, memory: M) -> Any:
        """Check the parameters, and bind the backend's algorithm to a memory."""

    @abstractmethod
    def _read(self, X: Any) -> Batch:
        """Check a user's documents."""

    @abstractmethod
    def _run(self, learner: Any, batch: Batch, answers: Answers, verdicts: Verdicts | None) -> None:
        """The backend's loop. With no `verdicts` it decides nothing, and learns every label."""

    @abstractmethod
    def _score(self, learner: Any, batch: Batch, scores: Floats | None) -> Int32s:
        """Each document's best class, and its scores if asked."""

    def _labels(self, y: Any, n_rows: int) -> Labels:
        return read_labels(y, n_rows)

    def _feed(
        self, memory: M, learner: Any, batch: Batch, labels: Labels, verdicts: Verdicts | None
    ) -> None:
        """Take a batch through `_run`."""
        self._run(learner, batch, memory.answers(labels), verdicts)

    def _make_room(self, memory: M, labels: Sequence[Any]) -> None:
        """The last check before a model changes."""
        memory.check_room(labels)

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
        labels, verdicts = read_labels(y, batch.n_rows), Verdicts.empty(batch.n_rows)
        with lock_of(self), changing(self):
            memory, learner = self._resume(batch, labels.names)
            self._feed(memory, learner, batch, labels, verdicts)
            guesses = object_array([*memory.index, None])[verdicts.best]  # -1 is no guess
        _, abstained, asked, uncertainty, _ = verdicts
        return Trace(labels=guesses, abstained=abstained, asked=asked, uncertainty=uncertainty)

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""
        batch = self._read(X)
        labels = read_labels(y, batch.n_rows)
        memory, learner = self._open(None, batch, labels.names, ())
        self._run(learner, batch, memory.answers(labels), None)
        check_classes(memory.learned_labels or labels.names)
        self._check_fit(labels)
        with lock_of(self):
            self._memory = memory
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

        def guess(memory: M, learner: Any, batch: Batch) -> Array:
            return label_array(memory.labels)[self._score(learner, batch, None)]

        return self._read_only(X, guess)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy over the labelled rows. A guess is right if it is among a row's labels."""
        guesses = self.predict(X)
        return read_labels(y, len(guesses)).accuracy(guesses, sample_weight)

    def _dump(self, parameters: State) -> State | None:
        if parameters.get("classes") is not None:
            parameters["classes"] = list(declared_classes(parameters["classes"]))
        with lock_of(self):
            return self._memory_state(self._memory) if self._memory else None

    def _memory_state(self, memory: M) -> State:
        self._learner(memory)  # checks the parameters
        return memory.to_state()

    def _restore(self, learned: State) -> bool:
        memory = self._memory = self._new_memory(0)
        memory.restore(learned)
        self._learner(memory)
        return memory.takes_texts or memory.hashes_words

    @property
    def _tokenizer(self) -> int:
        return self._memory.tokenizer if self._memory else super()._tokenizer

    @property
    def classes_(self) -> Array:
        """The classes learned or declared, sorted."""
        with lock_of(self):
            memory = self._started()
            return label_array(memory.labels)[memory.order]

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

    def _learn(self, batch: Batch, labels: Labels, declared: Sequence[Any] = ()) -> None:
        with lock_of(self), changing(self):
            memory, learner = self._resume(batch, labels.names, declared)
            self._feed(memory, learner, batch, labels, None)

    def _resume(
        self, batch: Batch, labels: Sequence[Any] = (), declared: Sequence[Any] = ()
    ) -> tuple[M, Any]:
        self._memory, learner = self._open(self._memory, batch, labels, declared)
        return self._memory, learner

    def _open(
        self, memory: M | None, batch: Batch, labels: Sequence[Any], declared: Sequence[Any]
    ) -> tuple[M, Any]:
        """Make every check that can fail, and only then ready a memory for the batch."""
        if memory is None:
            memory = self._new_memory(draw_seed(getattr(self, "random_state", 0)))
        declared = [*declared_classes(getattr(self, "classes", None)), *declared]
        learner = self._learner(memory)
        memory.check_columns(batch, type(self).__name__)
        self._make_room(memory, list({*declared, *labels}))
        memory.begin(batch)
        memory.declare(declared)
        if labels:
            memory.table.cover(batch.n_columns)
        return memory, learner

    def _read_only(
        self, X: Any, job: Callable[[M, Any, Batch], Any], *, by_row: bool = True
    ) -> Any:
        """A job that answers each row by itself is shared among the threads."""
        with lock_of(self), reading(self):
            memory, batch = self._learned(), self._read(X)
            memory.check_columns(batch, type(self).__name__)
            batch = memory.encoded(batch)
            learner, threads = self._learner(memory), n_threads(self.n_jobs)
            size = max(_WORK_A_RANGE // max(len(memory.index), 16), 16)
            if threads == 1 or not by_row or batch.n_rows <= size:
                return job(memory, learner, batch)
            job(memory, learner, batch.part(0, 1))  # which builds any index that the threads share

            def part(start: int, stop: int) -> Array:
                return job(memory, self._learner(memory), batch.part(start, stop))

            with over_ranges(threads) as run:
                return np.concatenate(run(part, batch.n_rows, size))

    def _started(self) -> M:
        if self._memory is None:
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted yet; call fit, learn or run first")
        return self._memory

    def _learned(self) -> M:
        if not (memory := self._started()).has_learned:
            raise NotFittedError(f"this {type(self).__name__} has learned no words yet")
        return memory

    def __sklearn_is_fitted__(self) -> bool:
        return self._memory is not None and self._memory.has_learned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # the checks score on points that are not counts
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self):  # pickle reads the arrays later, when another thread may be learning
            return {**super().__getstate__(), "_memory": copy.copy(self._memory)}


def learned_classes(model: StreamModel[Any]) -> list[Any]:
    return model._started().learned_labels


def declared_classes(classes: Any) -> tuple[Any, ...]:
    if classes is None:
        return ()
    if isinstance(classes, set | frozenset):
        return labels_of(classes)
    names = as_list(classes, "classes")
    return tuple(read_labels(names, len(names)).names)
