"""What TextClassifier and TextTagger share: records, budgets, targets and changes of class."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Self

import numpy as np

from ..._base.labels import Labels, labels_of
from ..._base.seeds import draw_seed
from ..._base.tags import tag_rows
from ..._features.counts import Batch
from ..._features.documents import as_texts, read_text, read_texts, take
from ..._features.records import COLUMNS, Columns, checked_kinds
from ..._features.sentences import Sentences
from ..._selective.decision import Decision, check_decision
from ..._selective.history import Policy
from ..._selective.monitor import Monitor
from ..._selective.status import Status, status_of
from ..._selective.targets import Targets
from ..._storage import schema
from ...kernels import _backend, _checks
from ...kernels._cuts import REASONS, TRUSTED
from ...kernels._structures import Answers, Array, Floats, Int32s, Outcome, TextSettings, Verdicts
from ...kernels._tables import LEARNED
from .._locks import changing, lock_of
from .._model import StreamModel
from . import renaming
from .capacity import MIN_MEMORY
from .describing import checked_descriptions, read_descriptions
from .examples import Examples
from .feeding import feed_records, shuffled_if_clumped
from .lexicon import Lexicon
from .memory import TextMemory
from .trust import checked, policy_of

#: Counts are float32, and would stop growing in an endless stream if nothing ever faded.
_LONGEST_HALF_LIFE = 2**21
_MOST_LOST = 0.02  # of the words that recur. Less than that costs no accuracy that shows
_EXTRAS = schema.record(
    dict,
    columns=schema.optional(COLUMNS),
    indicator=schema.optional(schema.checked(_checks.choice, "dense", "sparse")),
)


class TextModel(StreamModel[TextMemory]):
    max_error: float | None
    max_class_error: float | Mapping[Any, float] | None
    max_miss: float | Mapping[Any, float] | None
    assurance: float | None
    budget: float
    half_life: float | None
    max_memory: int
    random_state: Any
    columns: Mapping[Any, str] | None = None
    encoder: Any = None
    descriptions: Mapping[Any, str] | None = None
    _of_tags = False

    @abstractmethod
    def _loop(self) -> Any:
        """The backend's class of learner."""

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

    def _max_memory(self) -> int:
        return _checks.whole_number(self.max_memory, "max_memory", MIN_MEMORY)

    def _new_memory(self, seed: int) -> TextMemory:
        memory = TextMemory(Lexicon(self._max_memory(), of_tags=self._of_tags), seed)
        memory.kinds = checked_kinds(self.columns)
        return memory

    def _first_memory(self) -> TextMemory:
        """One that has its encoder, and has read the descriptions."""
        described = checked_descriptions(self.descriptions)
        memory = self._new_memory(draw_seed(self.random_state))
        if self.encoder is not None:
            memory.sentences, table = Sentences(self.encoder), memory.table
            room = table.max_memory, len(table.sizes)
            table.examples = Examples.empty(memory.sentences.dimensions, *room, self._of_tags)
        if described:
            self._make_room(memory, [*described])
            read_descriptions(memory, self._learner(memory), described)
        return memory

    def _started(self) -> TextMemory:
        if self._memory is None and self.descriptions:
            with lock_of(self):
                self._memory = self._memory or self._first_memory()
        return super()._started()

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or bool(self._memory is None and self.descriptions)

    def _vectors(self, batch: Batch) -> Array | None:
        """Each row's sentence vector, if the model has an encoder."""
        memory = self._memory or self._new_memory(0)
        if not (sentences := memory.sentences) and (self._memory or self.encoder is None):
            return None
        texts = batch.documents
        if batch.has_columns:
            texts = memory.columns_for(batch).joined(texts)
        return (sentences or Sentences(self.encoder)).vectors(texts)

    def _budget(self) -> tuple[float, float]:
        """The budget, and the part of it that is spent at random: a target needs more checks."""
        budget = _checks.real_number(self.budget, "budget", 0, 1)
        return budget, 0.3 if Targets.of(self).any else 0.1

    def _policy(self) -> Policy:
        return policy_of(Targets.of(self), *self._budget(), self._max_memory())

    def _learner(self, memory: TextMemory) -> Any:
        half_life = math.inf if self.half_life is None else self.half_life
        growth = 2 ** (1 / min(_checks.real_number(half_life, "half_life", 1), _LONGEST_HALF_LIFE))
        if memory.examples:
            memory.examples.follow(half_life)
        settings = TextSettings(*self._budget(), growth, memory.seed, memory.tokenizer)
        return self._loop()(memory.table, memory.monitor, settings)

    def _dump(self, parameters: schema.State) -> schema.State | None:
        if self.columns is not None:
            parameters["columns"] = checked_kinds(self.columns)
        if self.descriptions is not None:
            parameters["descriptions"] = checked_descriptions(self.descriptions)
        return super()._dump(parameters)

    def _memory_state(self, memory: TextMemory) -> schema.State:
        monitor = memory.monitor.to_state(self._policy())
        others = {"monitor": monitor, "encoder": memory.sentences and memory.sentences.to_state()}
        return super()._memory_state(memory) | _EXTRAS.dump(memory) | others

    def _restore(self, learned: schema.State) -> bool:
        reads_texts = super()._restore(learned)
        memory = self._started()
        memory.monitor = Monitor.from_state(learned["monitor"], self._policy(), len(memory.index))
        vars(memory).update(_EXTRAS.load(learned, {}))
        if learned["encoder"] is not None:
            memory.sentences = Sentences.from_state(learned["encoder"], self.encoder)
        schema.expect(bool(memory.sentences) == bool(memory.examples), "an encoder has no examples")
        return reads_texts or memory.has_learned > memory.has_begun

    def _make_room(self, memory: TextMemory, labels: Sequence[Any]) -> None:
        max_memory, policy = self._max_memory(), self._policy()
        memory.table.check_room(len({*memory.index, *labels}), max_memory)
        memory.spare = None  # it would hold on to the table's arrays after they move
        memory.monitor.follow(policy, memory.index)
        if max_memory != memory.table.max_memory:
            memory.table.limit(max_memory)

    def _open(
        self,
        memory: TextMemory | None,
        batch: Batch,
        labels: Sequence[Any],
        declared: Sequence[Any],
    ) -> tuple[TextMemory, Any]:
        columns = memory.columns if memory else None
        if batch.has_columns and batch.n_rows and not (memory and memory.has_begun):
            columns = Columns.of(batch.documents, checked_kinds(self.columns))
        memory, learner = super()._open(memory or self._first_memory(), batch, labels, declared)
        memory.columns = columns
        return memory, learner

    def _for_one(
        self, batch: Batch, labels: Sequence[Any], *, is_new: bool = True
    ) -> tuple[TextMemory, Any, Any]:
        """The memory, a learner and its source, for a document that `is_new` or was decided on.

        Checking parameters and binding take longer than a document, so a learner is reused.
        """
        memory, settings, learner = self._memory, self._settings(), None
        if memory and memory.spare and memory.settings == settings:
            if memory.columns or type(batch.documents) is not list:
                memory.check_columns(batch, type(self).__name__)
            if not labels or memory.index.keys() >= {*labels}:
                learner, memory.spare = memory.spare, None
        if not memory or not learner:
            memory, learner = self._resume(batch, labels)
            memory.settings = settings
        if not memory.columns:
            return memory, learner, (memory.encoded(batch) if memory.sentences else batch).documents
        columns = memory.columns.up_to_date().after(1) if is_new else memory.columns
        memory.columns = columns.meeting(batch.documents)
        return memory, learner, memory.encoded(batch).documents

    def _decide(self, x: Any) -> tuple[TextMemory, Any, tuple[Any, ...], tuple[Any, ...]]:
        """Under the lock: the memory, the learner, the classes, and what the learner found."""
        memory, learner, source = self._for_one(self._read_one(x), ())
        if memory.monitor.is_after_fit:
            memory.monitor.meet_traffic()
        found = learner.decide(source)
        memory.keep(learner, source)
        return memory, learner, tuple(memory.index), found

    @abstractmethod
    def _answer(
        self, memory: TextMemory, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        """What came of a decision that asked."""

    def _learn_one(
        self,
        x: Any,
        labels: Sequence[Any] | None,
        decision: Decision | None,
        *,
        is_picked: bool = False,
    ) -> None:
        check_decision(decision)
        batch, answered = (
            self._read_one(x),
            checked(decision) if decision and decision.ask else None,
        )
        with lock_of(self), changing(self):
            is_new = labels is not None and not decision
            memory, learner, source = self._for_one(batch, labels or (), is_new=is_new)
            if labels is not None:
                classes = [*map(memory.admit, labels)]
                if answered:
                    learner.learn(source, classes, self._answer(memory, learner, answered, labels))
                elif is_picked:  # it teaches in full, and is no complaint
                    learner.volunteer(source, classes, True, 1.0)
                else:
                    memory.volunteer(learner, source, classes)
                if memory.columns and memory.columns.due:
                    memory.columns = memory.columns.noting(batch.documents, tag_rows([labels]))
            memory.keep(learner, source)
            if memory.table.lost > _MOST_LOST:
                _warn_of_lost_terms(memory)

    def _settings(self) -> tuple[Any, ...]:
        by_class = (self.max_class_error, self.max_miss)
        targets = self.max_error, self.assurance, by_class == (None, None) or repr(by_class)
        return _backend.active, targets, self.budget, self.half_life, self.max_memory

    def _wants_records(self) -> bool:
        memory = self._memory
        return bool(memory.columns) if memory and memory.has_begun else self.columns is not None

    def _read(self, X: Any) -> Batch:
        return self._in_own_form(read_texts(X, self._wants_records()))

    def _read_one(self, x: Any) -> Batch:
        return (
            read_text(x)
            if type(x) is str
            else self._in_own_form(read_text(x, self._wants_records()))
        )

    def _in_own_form(self, batch: Batch) -> Batch:
        memory = self._memory
        return as_texts(batch) if memory and memory.takes_texts and not memory.columns else batch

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
        if memory.table.lost > _MOST_LOST:
            _warn_of_lost_terms(memory)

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


def decision_of(labels: tuple[Any, ...], found: tuple[Any, ...], label: Any) -> Decision:
    _, reason, ask, uncertainty, chance, weight, scores = found
    if 0.0 in scores:  # declared, but not yet learned
        labels = tuple(name for name, p in zip(labels, scores, strict=False) if p)
        scores = tuple(filter(None, scores))
    decision = object.__new__(Decision)  # a frozen class's own __init__ is slow
    vars(decision).update(
        label=label,
        abstain=reason != TRUSTED,
        reason=REASONS[reason],
        ask=ask,
        uncertainty=uncertainty,
        ask_probability=chance,
        classes=labels,
        scores=scores,
        audit_weight=weight,
    )
    return decision


def _warn_of_lost_terms(memory: TextMemory) -> None:
    memory.warn_once(
        "max_memory",
        f"max_memory={memory.table.max_memory:,} is full, and the model has dropped words that it "
        "meets again and again, which may cost accuracy; raise max_memory",
    )
