"""What TextClassifier and TextTagger share: batches, the status and changes of class."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, Self

import numpy as np

from ..._base.labels import Labels, labels_of
from ..._features.counts import Batch
from ..._features.documents import read_texts, take
from ..._features.records import Columns, checked_kinds
from ..._features.sentences import Sentences
from ..._selective.status import Status, status_of
from ...kernels import _checks
from ...kernels._structures import Answers, Array, Floats, Int32s, Verdicts
from ...kernels._tables import LEARNED
from .._locks import changing, lock_of
from . import renaming
from .feeding import feed_records, shuffled_if_clumped
from .memory import TextMemory
from .single import OneAtATime


class TextModel(OneAtATime):
    @abstractmethod
    def _begin_fit(self, memory: TextMemory, y: Any, labels: Labels) -> None:
        """Check a new memory's labels, before it learns them."""

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""
        kinds = checked_kinds(self.columns)
        batch = read_texts(X, self.columns is not None)
        labels = self._labels(y, batch.n_rows)
        memory, learner = self._open(None, batch, labels.names, ())
        self._begin_fit(memory, y, labels)
        if batch.has_columns:
            for name in kinds.keys() - batch.documents.columns.keys():
                if kinds[name] != "ignore":
                    raise ValueError(f"columns names {name!r}, but X has no such column")
            memory.columns = Columns.of(batch.documents, kinds).fitted(batch.documents, labels)
            memory.check_columns(batch, type(self).__name__)
        self._feed(memory, learner, batch, labels, None, is_fit=True)
        self._end_fit(memory, labels)
        with lock_of(self):
            self._memory = memory
        return self

    def _end_fit(self, memory: TextMemory, labels: Labels) -> None:
        """Warn of what was learned, or refuse it, before a fit takes effect."""

    @property
    def columns_(self) -> dict[Any, str]:
        """How each column is read: as a "text", a "category", a "number" or a "date"."""
        if (columns := self._started().columns) is None:
            raise AttributeError("only a model that began with a table or records has columns_")
        return columns.kinds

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
        return self._regroup(names, drops=False)

    def drop(self, *labels: Any) -> Self:
        """Forget classes. Their texts become strangers, like those of any class never learned."""
        return self._regroup(
            dict.fromkeys(each for label in labels for each in labels_of(label)), drops=True
        )

    def _regroup(self, changes: Mapping[Any, Any], *, drops: bool) -> Self:
        with lock_of(self), changing(self):
            names = renaming.checked(changes, self._started(), drops=drops)
            by_class = {"max_class_error", "max_miss"} & vars(self).keys()
            limits = {
                name: renaming.renamed_limits(getattr(self, name), names) for name in by_class
            }
            if self.descriptions:
                limits["descriptions"] = renaming.renamed_descriptions(self.descriptions, names)
            self.__dict__.update(limits, _memory=renaming.renamed(self._started(), names))
        return self

    def status(self, *, recent: bool = False) -> Status:
        """The coverage, the estimated error with an interval, and the labels used.

        With `recent`, coverage weighs about the last thousand decisions, and error the last
        thousand answers that were checked. The counts are always those of the whole stream.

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
            memory = self._memory or self._new_memory(0)
            counts = int(memory.table.state["n_asked"]), int(memory.table.counters[LEARNED])
            return status_of(memory.monitor.up_to_date().tallies, recent, *counts)

    def _vectors(self, batch: Batch) -> Array | None:
        """Each row's sentence vector, if the model has an encoder."""
        memory = self._memory or self._new_memory(0)
        if not (sentences := memory.sentences) and (self._memory or self.encoder is None):
            return None
        texts = batch.documents
        if batch.has_columns:
            texts = memory.columns_for(batch).joined(texts)
        return (sentences or Sentences(self.encoder)).vectors(texts)

    def _feed(
        self,
        memory: TextMemory,
        learner: Any,
        batch: Batch,
        labels: Labels,
        verdicts: Verdicts | None,
        *,
        is_fit: bool = False,
        before: Callable[[int], None] = lambda start: None,
    ) -> None:
        """`before` is told the first row of each part that the loop is about to take."""
        if verdicts is None and (memory.sentences or batch.has_columns) and not labels.counts.all():
            rows = np.flatnonzero(labels.counts)
            batch, labels = take(batch, rows), labels.take(rows)
        if verdicts is None and self.half_life is None:
            batch, labels = shuffled_if_clumped(batch, labels)
        if verdicts is None:
            memory.monitor.is_after_fit = True
        elif memory.monitor.is_after_fit and batch.n_rows:
            memory.monitor.meet_traffic()

        def run(part: Batch, own: Labels, found: Verdicts | None, start: int) -> None:
            before(start)
            self._run(learner, part, memory.answers(own), found)

        if batch.has_columns and not is_fit:
            feed_records(memory, batch, labels, verdicts, run)
        else:
            run(memory.encoded(batch), labels, verdicts, 0)
        memory.warn_of_lost_terms()

    def _run(self, learner: Any, batch: Batch, answers: Answers, verdicts: Verdicts | None) -> None:
        learner.run(batch.documents, answers, verdicts)

    def _score(self, learner: Any, batch: Batch, scores: Floats | None) -> Int32s:
        return learner.score(batch.documents, scores)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's calibrated probabilities, in the order of `classes_`."""

        def score(memory: TextMemory, learner: Any, batch: Batch) -> Floats:
            return probabilities_of(memory, learner, batch)[:, memory.order]

        return self._read_only(X, score)


def rows_for(model: TextModel, X: Any) -> Batch:
    """`X` as the model reads it."""
    return model._read(X)


def is_record(model: TextModel, features: Mapping[Any, Any]) -> bool:
    """Whether to give a model these named values as they are, and not hashed into counts."""
    if model._wants_records() or (model._memory and model._memory.has_begun):
        return model._wants_records()
    is_named = all(type(name) is str for name in features)
    return is_named and any(isinstance(value, str | date) for value in features.values())


def probabilities_of(memory: TextMemory, learner: Any, batch: Batch) -> Floats:
    probabilities = np.empty((batch.n_rows, len(memory.index)))
    learner.score(batch.documents, probabilities)
    return probabilities
