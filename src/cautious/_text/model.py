"""What `TextClassifier` and `TextTagger` share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Self

import numpy as np

from .._features.documents import Batch, as_texts, read_text, read_texts, take
from .._features.records import COLUMNS, Columns, checked_kinds
from .._features.sentence_encoder import SentenceEncoder
from .._io.frames import Frame, is_frame
from .._online.base import StreamModel
from .._online.locks import changing, lock_of, reading
from .._persistence import schema
from .._utils.labels import Labels, labels_of, tag_rows
from .._utils.parameters import draw_seed
from ..kernels import _backend, _checks
from ..kernels._reference.text.tags import priors_of
from ..kernels._structures import (
    Answers,
    Array,
    DecisionArrays,
    Floats,
    Int32s,
    Outcome,
    TextSettings,
)
from ..kernels._tables import LEARNED, SEEN
from ..kernels._thresholds import REASONS, TRUSTED, Thresholds
from ..selective import RiskController
from ..selective._monitor import Monitor, Policy
from ..selective._queries import Similarities
from ..selective._results import (
    Assessment,
    BriefDecision,
    Decision,
    Predictions,
    Status,
    check_decision,
    status_of,
)
from ..selective._targets import Targets
from . import fitted_state
from .examples import Examples
from .explanations import learned_under
from .fitted_state import LONGEST_KEPT_TEXT, TextState, checked_descriptions
from .suggestions import similarities_of
from .term_table import MIN_MEMORY, TermTable

#: Counts are float32, and would stop growing in an endless stream if nothing ever faded.
_LONGEST_HALF_LIFE = 2**21
#: Calibration samples to keep: enough to know a 5% error to half a point, and few enough to follow
#: the learning. A small `max_memory` keeps fewer.
_MAX_SAMPLES = 2000
_MIN_SAMPLES = 128
_BYTES_A_SAMPLE = 1024
#: And older ones, so that each class has its own.
_MAX_OLDER_SAMPLES = 9000
_BYTES_AN_OLDER_SAMPLE = 8192
#: Entries of the journal between reviews. A review takes as long as about a hundred short texts.
_MAX_ENTRIES = 4096
_MIN_ENTRIES = 128
#: The fields of a table's state that track the label budget.
_BUDGET_FIELDS = "latest", "n_ranked", "n_asked", "credit"
_EXTRAS = schema.record(
    dict,
    columns=schema.optional(COLUMNS),
    indicator=schema.optional(schema.checked(_checks.choice, "dense", "sparse")),
)


class TextModel(StreamModel[TextState]):
    """Parameters, locking and error control around the backend's text loop."""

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

    # From the parameters to a fitted state, a learner and a saved form.

    @abstractmethod
    def _loop(self) -> Any:
        """The backend's class of learner."""

    def _max_memory(self) -> int:
        return _checks.whole_number(self.max_memory, "max_memory", MIN_MEMORY)

    def _new_state(self, seed: int) -> TextState:
        fitted = TextState(
            TermTable(self._max_memory(), of_tags=self._capabilities.is_multilabel), seed
        )
        fitted.kinds = checked_kinds(self.columns)
        return fitted

    def _first_state(self) -> TextState:
        """One that has its encoder, and has read the descriptions."""
        described = checked_descriptions(self.descriptions)
        fitted = self._new_state(draw_seed(self.random_state))
        if self.encoder is not None:
            fitted.sentences, table = SentenceEncoder(self.encoder), fitted.table
            room = table.max_memory, len(table.sizes)
            table.examples = Examples.empty(
                fitted.sentences.dimensions, *room, self._capabilities.is_multilabel
            )
        if described:
            self._make_room(fitted, [*described])
            read_descriptions(fitted, self._learner(fitted), described)
        return fitted

    def _started(self) -> TextState:
        if self._fitted is None and self.descriptions:
            with lock_of(self):
                self._fitted = self._fitted or self._first_state()
        return super()._started()

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or bool(self._fitted is None and self.descriptions)

    def _budget(self) -> tuple[float, float]:
        """The budget, and the part of it that is spent at random: a target needs more checks."""
        budget = _checks.real_number(self.budget, "budget", 0, 1)
        return budget, 0.3 if Targets.of(self).any else 0.1

    def _policy(self) -> Policy:
        budget, audited_share = self._budget()
        room = self._max_memory()
        return Policy(
            targets=Targets.of(self),
            audit_rate=budget * audited_share if budget < 1 else 1.0,
            n_samples=min(max(room // _BYTES_A_SAMPLE, _MIN_SAMPLES), _MAX_SAMPLES),
            n_older=min(room // _BYTES_AN_OLDER_SAMPLE, _MAX_OLDER_SAMPLES),
            n_entries=min(max(room // _BYTES_AN_OLDER_SAMPLE, _MIN_ENTRIES), _MAX_ENTRIES),
        )

    def _learner(self, fitted: TextState) -> Any:
        half_life = math.inf if self.half_life is None else self.half_life
        growth = 2 ** (1 / min(_checks.real_number(half_life, "half_life", 1), _LONGEST_HALF_LIFE))
        if fitted.examples:
            fitted.examples.follow(half_life)
        settings = TextSettings(*self._budget(), growth, fitted.seed, fitted.tokenizer)
        return self._loop()(fitted.table, fitted.monitor, settings)

    def _dump(self, parameters: schema.State) -> schema.State | None:
        if self.columns is not None:
            parameters["columns"] = checked_kinds(self.columns)
        if self.descriptions is not None:
            parameters["descriptions"] = checked_descriptions(self.descriptions)
        return super()._dump(parameters)

    def _dump_state(self, fitted: TextState) -> schema.State:
        monitor = fitted.monitor.to_state(self._policy())
        others = {"monitor": monitor, "encoder": fitted.sentences and fitted.sentences.to_state()}
        return super()._dump_state(fitted) | _EXTRAS.dump(fitted) | others

    def _restore(self, learned: schema.State) -> bool:
        reads_texts = super()._restore(learned)
        fitted = self._started()
        fitted.monitor = Monitor.from_state(learned["monitor"], self._policy(), len(fitted.index))
        vars(fitted).update(_EXTRAS.load(learned, {}))
        if learned["encoder"] is not None:
            fitted.sentences = SentenceEncoder.from_state(learned["encoder"], self.encoder)
        schema.expect(bool(fitted.sentences) == bool(fitted.examples), "an encoder has no examples")
        return reads_texts or fitted.has_learned > fitted.has_begun

    def _make_room(self, fitted: TextState, labels: Sequence[Any]) -> None:
        max_memory, policy = self._max_memory(), self._policy()
        fitted.table.check_room(len({*fitted.index, *labels}), max_memory)
        fitted.spare = None  # it would hold on to the table's arrays after they move
        fitted.monitor.follow(policy, fitted.index)
        if max_memory != fitted.table.max_memory:
            fitted.table.limit(max_memory)

    def _open(
        self,
        fitted: TextState | None,
        batch: Batch,
        labels: Sequence[Any],
        declared: Sequence[Any],
    ) -> tuple[TextState, Any]:
        columns = fitted.columns if fitted else None
        if batch.has_columns and batch.n_rows and not (fitted and fitted.has_begun):
            columns = Columns.of(batch.documents, checked_kinds(self.columns))
        fitted, learner = super()._open(fitted or self._first_state(), batch, labels, declared)
        fitted.columns = columns
        return fitted, learner

    def _wants_records(self) -> bool:
        fitted = self._fitted
        return bool(fitted.columns) if fitted and fitted.has_begun else self.columns is not None

    def _read(self, X: Any) -> Batch:
        return self._in_own_form(read_texts(X, self._wants_records()))

    def _read_one(self, x: Any) -> Batch:
        return self._in_own_form(read_text(x, self._wants_records()))

    def _in_own_form(self, batch: Batch) -> Batch:
        fitted = self._fitted
        return as_texts(batch) if fitted and fitted.takes_texts and not fitted.columns else batch

    # Batches, and changes of class.

    @abstractmethod
    def _begin_fit(self, fitted: TextState, y: Any, labels: Labels) -> None:
        """Check a new memory's labels, before it learns them."""

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn every labelled row."""
        kinds = checked_kinds(self.columns)
        batch = read_texts(X, self.columns is not None)
        labels = self._labels(y, batch.n_rows)
        fitted, learner = self._open(None, batch, labels.names, ())
        self._begin_fit(fitted, y, labels)
        if batch.has_columns:
            for name in kinds.keys() - batch.documents.columns.keys():
                if kinds[name] != "ignore":
                    raise ValueError(f"columns names {name!r}, but X has no such column")
            fitted.columns = Columns.of(batch.documents, kinds).fitted(batch.documents, labels)
            fitted.check_columns(batch, type(self).__name__)
        self._feed(fitted, learner, batch, labels, None, is_fit=True)
        self._end_fit(fitted, labels)
        with lock_of(self):
            self._fitted = fitted
        return self

    def _end_fit(self, fitted: TextState, labels: Labels) -> None:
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
            names = fitted_state.checked(changes, self._started(), drops=drops)
            by_class = {"max_class_error", "max_miss"} & vars(self).keys()
            limits = {
                name: fitted_state.renamed_limits(getattr(self, name), names) for name in by_class
            }
            if self.descriptions:
                limits["descriptions"] = fitted_state.renamed_descriptions(self.descriptions, names)
            self.__dict__.update(limits, _fitted=fitted_state.renamed(self._started(), names))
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
            fitted = self._fitted or self._new_state(0)
            counts = int(fitted.table.state["n_asked"]), int(fitted.table.counters[LEARNED])
            return status_of(fitted.monitor.up_to_date().tallies, recent, *counts)

    def _vectors(self, batch: Batch) -> Array | None:
        """Each row's sentence vector, if the model has an encoder."""
        fitted = self._fitted or self._new_state(0)
        if not (sentences := fitted.sentences) and (self._fitted or self.encoder is None):
            return None
        texts = batch.documents
        if batch.has_columns:
            texts = fitted.columns_for(batch).joined(texts)
        return (sentences or SentenceEncoder(self.encoder)).vectors(texts)

    def _feed(
        self,
        fitted: TextState,
        learner: Any,
        batch: Batch,
        labels: Labels,
        decisions: DecisionArrays | None,
        *,
        is_fit: bool = False,
        before: Callable[[int], None] = lambda start: None,
    ) -> None:
        """`before` is told the first row of each part that the loop is about to take."""
        if (
            decisions is None
            and (fitted.sentences or batch.has_columns)
            and not labels.counts.all()
        ):
            rows = np.flatnonzero(labels.counts)
            batch, labels = take(batch, rows), labels.take(rows)
        if decisions is None and self.half_life is None:
            batch, labels = shuffled_if_clumped(batch, labels)
        if decisions is None:
            fitted.monitor.is_after_fit = True
        elif fitted.monitor.is_after_fit and batch.n_rows:
            fitted.monitor.meet_traffic()

        def run(part: Batch, own: Labels, found: DecisionArrays | None, start: int) -> None:
            before(start)
            self._run(learner, part, fitted.answers(own), found)

        if batch.has_columns and not is_fit:
            feed_records(fitted, batch, labels, decisions, run)
        else:
            run(fitted.encoded(batch), labels, decisions, 0)
        fitted.warn_of_lost_terms()

    def _run(
        self, learner: Any, batch: Batch, answers: Answers, decisions: DecisionArrays | None
    ) -> None:
        learner.run(batch.documents, answers, decisions)

    def _score(self, learner: Any, batch: Batch, scores: Floats | None) -> Int32s:
        return learner.score(batch.documents, scores)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's calibrated probabilities, in the order of `classes_`."""

        def score(fitted: TextState, learner: Any, batch: Batch) -> Floats:
            return probabilities_of(fitted, learner, batch)[:, fitted.order]

        return self._read_only(X, score)

    # One row at a time, where the cost is as much in Python as in the loop.

    @abstractmethod
    def _outcome(
        self, fitted: TextState, learner: Any, decision: Decision, labels: Sequence[Any]
    ) -> Outcome:
        """Return what came of a decision that asked."""

    def _for_one(
        self, x: Any, labels: Sequence[Any], is_new: bool = True
    ) -> tuple[TextState, Any, Any, Any]:
        """The memory, a learner, its source and any frame, for a row that is new or was decided.

        Checking parameters and binding take longer than a document, so a learner is reused.
        """
        fitted, learner, by_class = self._fitted, None, (self.max_class_error, self.max_miss)
        targets = self.max_error, self.assurance, by_class == (None, None) or repr(by_class)
        settings = _backend.active, targets, self.budget, self.half_life, self.max_memory
        if fitted and fitted.settings == settings and all(map(fitted.index.__contains__, labels)):
            learner = fitted.spare
            is_plain = type(x) is str and not fitted.columns and not fitted.sentences
            if learner and is_plain and len(x) <= LONGEST_KEPT_TEXT:  # which needs no check
                fitted.spare = None
                return fitted, learner, [x], None
        batch = self._read_one(x)
        if fitted and learner:
            fitted.check_columns(batch, type(self).__name__)
            fitted.spare = None
        else:
            fitted, learner = self._resume(batch, labels)
            fitted.settings = settings
        if fitted.columns:
            columns = fitted.columns.up_to_date().after(1) if is_new else fitted.columns
            fitted.columns = columns.meeting(batch.documents)
        return fitted, learner, fitted.encoded(batch).documents, batch.documents

    def _decide(self, x: Any) -> tuple[TextState, Any, tuple[Any, ...], tuple[Any, ...]]:
        """Under the lock: the memory, the learner, the classes, and what the learner found."""
        fitted, learner, source, _ = self._for_one(x, ())
        if fitted.monitor.is_after_fit:
            fitted.monitor.meet_traffic()
        found = learner.decide(source)
        fitted.keep(learner, source)
        return fitted, learner, tuple(fitted.index), found

    def _learn_one(
        self,
        x: Any,
        labels: Sequence[Any] | None,
        decision: Decision | None,
        *,
        is_picked: bool = False,
    ) -> None:
        check_decision(decision)
        answered = _checked(decision) if decision and decision.ask else None
        with lock_of(self), changing(self):
            is_new = labels is not None and not decision
            fitted, learner, source, frame = self._for_one(x, labels or (), is_new)
            if labels is not None:
                classes = [*map(fitted.admit, labels)]
                if answered:
                    learner.learn(source, classes, self._outcome(fitted, learner, answered, labels))
                elif is_picked:  # it teaches in full, and is no complaint
                    learner.volunteer(source, classes, True, 1.0)
                else:
                    fitted.volunteer(learner, source, classes)
                if fitted.columns and fitted.columns.due:
                    fitted.columns = fitted.columns.noting(frame, tag_rows([labels]))
            fitted.keep(learner, source)
            if fitted.table.lost:
                fitted.warn_of_lost_terms()

    # The rest of `OnlineClassifier`.

    def _as_rows(self, X: Any, y: Any) -> Any:
        if isinstance(X, Frame):
            return X
        if not is_frame(X):
            X = super()._as_rows(X, y)
        if isinstance(X, list):
            are_records = bool(X) and isinstance(X[0], Mapping)
            if are_records and (batch := self._read(X)).has_columns:
                return batch.documents
            return X
        batch = self._read(X)
        return batch.documents if batch.is_text else super()._as_rows(X, y)

    def _predictions(self, X: Any, *, keeps_probabilities: bool = True) -> Predictions:
        def job(fitted: TextState, learner: Any, batch: Batch) -> Predictions:
            return self._predict_batch(fitted, learner, batch, keeps_probabilities)

        return self._read_only(X, job, by_row=False)

    @abstractmethod
    def _predict_batch(
        self, fitted: TextState, learner: Any, batch: Batch, keeps_probabilities: bool
    ) -> Predictions: ...

    def _controller(
        self, traffic: Array | None = None, targets: Targets | None = None
    ) -> RiskController:
        with lock_of(self):
            fitted = self._fitted or self._new_state(0)
            policy = self._policy()
            if targets is not None:
                policy = policy._replace(targets=targets)
            return fitted.monitor.up_to_date().controller(policy, fitted.labels, traffic)

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        with lock_of(self):
            predictions = self._predictions(X)
            return [self._assessment(predictions, each) for each in targets]

    def _assessment(self, predictions: Predictions, targets: Targets) -> Assessment:
        """Judge a batch as its own traffic."""
        thresholds = Thresholds()
        if targets.any:
            thresholds = self._controller(predictions.records, targets)._checked_thresholds()
        return predictions.assessment(thresholds)

    def _count_learned(self, rows: Any, truth: Labels) -> int:
        labelled = np.flatnonzero(truth.counts)
        if isinstance(rows, Frame):
            return sum(map(bool, self._labels_learned(rows[labelled])))
        if isinstance(rows, list) and all(isinstance(row, str) for row in rows):
            return sum(map(bool, self._labels_learned([rows[i] for i in labelled.tolist()])))
        return 0

    def _labels_learned(self, X: Any) -> list[set[Any]]:
        with lock_of(self):
            fitted = self._fitted
            if not fitted or not fitted.has_learned:
                return [set() for _ in range(len(X))]
            return learned_under(fitted, fitted.with_terms(self._read(X)))

    def _document(self, x: str | Mapping[Any, Any]) -> Any:
        return x if isinstance(x, str) or self._is_record(x) else super()._document(x)

    def _is_record(self, features: Mapping[Any, Any]) -> bool:
        """Return whether to take named values as they are, and not hashed into counts."""
        if self._wants_records() or (self._fitted and self._fitted.has_begun):
            return self._wants_records()
        is_named = all(type(name) is str for name in features)
        return is_named and any(isinstance(value, str | date) for value in features.values())

    @property
    def _reads_plain_texts(self) -> bool:
        return bool(self._fitted and self._fitted.takes_texts and not self._fitted.columns)

    def _learn_picked(self, x: Any, label: Any) -> None:
        self._learn_one(x, (label,), None, is_picked=True)

    def _check_room(self, labels: Collection[Any]) -> None:
        with lock_of(self):
            fitted = self._fitted or self._new_state(0)
            if new := set(labels) - fitted.index.keys():
                fitted.table.check_room(len(fitted.index) + len(new), self._max_memory())

    def _encode_ahead(self, X: Iterable[Any]) -> SentenceEncoder | None:
        if self._fitted:
            encoder = self._fitted.sentences
        else:
            encoder = None if self.encoder is None else SentenceEncoder(self.encoder)
        if encoder and (rows := list(X)):
            encoder.vectors([])  # opens it
            self._vectors(self._read(rows))
        return encoder

    def _similarities(self, X: Any) -> Similarities:
        with lock_of(self), reading(self):
            return self._batch_similarities(self._read(X))

    def _batch_similarities(self, batch: Batch) -> Similarities:
        fitted = self._learned() if self.__sklearn_is_fitted__() else None
        vectors = self._vectors(batch) if batch.is_text else None
        return similarities_of(batch, vectors, fitted, checked_kinds(self.columns), self._tokenizer)

    def _decide_each(self, X: Sequence[Any]) -> list[BriefDecision]:
        return [BriefDecision.of(self.decide(x)) for x in X]

    def _pass_decisions(self, n: int) -> None:
        with lock_of(self), changing(self):
            if not (fitted := self._fitted):
                return
            fitted.table.state["backlog"] += n
            while n and fitted.columns:
                columns = fitted.columns.up_to_date()
                step = min(columns.due - columns.n_met, n) if columns.due else n
                fitted.columns = columns.after(step)
                n -= step

    def _adopt_traffic(self, source: Self) -> None:
        with lock_of(source), lock_of(self), changing(self):
            old, new = source._fitted, self._fitted
            if not old or not new:
                return
            numbers = np.array([new.index.get(label, -1) for label in old.index], np.int64)
            new.monitor = new.monitor.with_traffic_of(old.monitor.regrouped(numbers))
            new.spare = None
            for name in _BUDGET_FIELDS:
                new.table.state[name] = old.table.state[name]
            new.table.counters[SEEN] = old.table.counters[SEEN]


def _checked(decision: Decision) -> Decision:
    weight, uncertainty = decision.audit_weight, decision.uncertainty
    if weight and not (1 <= weight <= 1e30 and 0 <= uncertainty <= 1):
        raise ValueError("decision has an audit_weight or uncertainty that no TextClassifier gives")
    return decision


def decision_of(labels: tuple[Any, ...], found: tuple[Any, ...], label: Any) -> Decision:
    _, reason, ask, uncertainty, chance, weight, scores = found
    if 0.0 in scores:  # declared, but not yet learned
        labels = tuple(name for name, p in zip(labels, scores, strict=False) if p)
        scores = tuple(filter(None, scores))
    decision = object.__new__(Decision)  # a frozen class's own __init__ is slow
    object.__setattr__(
        decision,
        "__dict__",
        {
            "label": label,
            "abstain": reason != TRUSTED,
            "reason": REASONS[reason],
            "ask": ask,
            "uncertainty": uncertainty,
            "ask_probability": chance,
            "classes": labels,
            "scores": scores,
            "audit_weight": weight,
        },
    )
    return decision


def probabilities_of(fitted: TextState, learner: Any, batch: Batch) -> Floats:
    probabilities = np.empty((batch.n_rows, len(fitted.index)))
    learner.score(batch.documents, probabilities)
    return probabilities


#: It takes some of the rows, their labels and verdicts, and the position of the first.
Run = Callable[[Batch, Labels, DecisionArrays | None, int], None]


def shuffled_if_clumped(batch: Batch, labels: Labels) -> tuple[Batch, Labels]:
    """Rows are clumped if neighbours share a label more often than a shuffle would explain."""
    firsts = labels.codes[labels.indptr[:-1][labels.counts > 0]] + 1
    if len(firsts) < 2:
        return batch, labels
    chance = float(np.square(np.bincount(firsts) / len(firsts)).sum())
    excess = np.count_nonzero(firsts[1:] == firsts[:-1]) - chance * len(firsts)
    if not excess > 3 * math.sqrt(chance * len(firsts)) * (1 - chance) > 0:
        return batch, labels
    order = np.random.default_rng(0).permutation(batch.n_rows)
    return take(batch, order), labels.take(order)


def feed_records(
    fitted: TextState, batch: Batch, labels: Labels, decisions: DecisionArrays | None, run: Run
) -> None:
    """Run from each revision of the columns to the next."""
    start = 0
    while fitted.columns and start < batch.n_rows:
        columns = fitted.columns.up_to_date()
        stop = (
            min(start + columns.due - columns.n_met, batch.n_rows) if columns.due else batch.n_rows
        )
        part, own = batch.part(start, stop), labels.take(np.arange(start, stop))
        fitted.columns = columns = columns.meeting(part.documents)
        found = decisions and DecisionArrays(*(array[start:stop] for array in decisions))  # type: ignore[arg-type]
        run(fitted.encoded(part), own, found, start)
        learned = np.flatnonzero(own.counts * (found.asked if found else 1))
        noted = columns.noting(part.documents[learned], own.take(learned))
        fitted.columns, start = noted.after(stop - start), stop


def read_descriptions(fitted: TextState, learner: Any, described: dict[Any, str]) -> None:
    if fitted.sentences:
        fitted.sentences.vectors([*described.values()])  # in one batch
    for label, text in described.items():
        number = fitted.admit(label)
        learner.volunteer(fitted.encoded(read_text(text)).documents, [number], False, 1.0)
        if not fitted.table.sizes[number]:
            raise ValueError(f"the description of {label!r} has no words: {text!r:.50}")
    table = fitted.table
    table.counters[LEARNED] = 0
    if len(table.tags):  # one description of each says nothing of how rare the tags are
        table.tags["shift"][: table.n_classes] = -priors_of(table).clip(max=0)
