"""`EventClassifier`: its parameters, and the checks on what users give it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._features.leakage import warn_if_leaked
from .._io.attributes import Attributes, read_column
from .._io.frames import Frame
from .._io.times import read_delay, read_duration
from .._online.locks import lock_of
from .._persistence.models import SavedModel
from .._persistence.schema import State
from .._protocol import Capabilities, ClassifierDefaults, HeldOut
from .._utils.labels import label_array, labels_of, read_labels
from .._utils.parameters import draw_seed
from .._utils.values import as_list, plain
from ..kernels._checks import whole_number
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s
from ..kernels._threads import n_threads
from ..kernels._thresholds import REASONS, UNFAMILIAR
from ..selective._controller import predictions_of
from ..selective._results import Assessment, Decision, Predictions, with_warnings_issued
from ..selective._targets import Targets
from . import saved_form
from .attributes import Attribute
from .explanations import EventExplanation, Explainer
from .fitted import Batch, Fitted
from .key_lists import MAX_KEYS
from .tables import Table, check_columns, read_related, read_table

#: Rows may be this many times as far past the last label as the held-out rows were.
_TESTED_REACH = 4
_N_CHECKED_FOR_LEAKS = 4000  # the latest labelled rows


class EventClassifier(ClassifierDefaults, ClassifierMixin, SavedModel):
    """Classify rows that come in time order, such as payments, from the rows before them.

    Rows that share the value of a key, such as a card or a device, inform each other. A row sees
    only strictly earlier rows, and only the labels that were known by then, so rows of one time do
    not see each other. The thresholds rest on the latest quarter of the labels, as it was predicted
    from the rows before it.

    Parameters
    ----------
    time : str
        The column of times: dates, datetimes, strings such as "2025-12-31 17:30", or numbers.
    keys : str or list of str
        The columns whose shared values relate the rows. A cell may be a list of values. Every other
        column is read as a number, a date, a category or a text, so leave out whatever is not known
        when a row comes.
    label_delay : str, timedelta or number, optional
        How long after its row a label becomes known, such as "30d" or "12h". A number is in the
        unit of the times, which for dates is seconds. Times that are plain numbers are taken to be
        in seconds too, unless they are Unix times in milliseconds or a smaller unit.
    rest : label, optional
        The class of the blank rows, where only the other classes are reported. It holds up to the
        last labelled row. Later blanks are unknown.
    max_error, max_class_error, max_miss, assurance
        As for `RiskController`. They can be changed after `fit`, and change no prediction.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        How many threads grow the trees of three classes or more; -1 is one for each processor.

    Attributes
    ----------
    classes_ : array

    Examples
    --------
    >>> rows = [{"day": i, "card": i % 40, "amount": 5 + i * i % 7} for i in range(800)]
    >>> labels = ["fraud" if row["card"] < 4 else "ok" for row in rows]
    >>> model = EventClassifier(time="day", keys="card", random_state=0).fit(rows, labels)
    >>> payment = {"day": 801, "card": 1, "amount": 6}
    >>> model.decide(payment).label
    'fraud'
    >>> model.add("p801", payment)
    >>> model.learn("p801", "fraud")
    """

    _capabilities = Capabilities(takes="events", has_targets=True)
    _state: Fitted | None = None

    def __init__(
        self,
        *,
        time: Any,
        keys: Any,
        label_delay: str | timedelta | float | None = None,
        rest: Any = None,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.time = time
        self.keys = keys
        self.label_delay = label_delay
        self.rest = rest
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, table: Any, y: Any, related: Mapping[str, Any] | None = None) -> Self:
        """Learn from the labelled rows, and keep all the rows as the history.

        Parameters
        ----------
        table : DataFrame or list of dict
            The rows, in any order. A pandas index that has a name gives their ids, for `learn`.
        y : sequence
            One label for each row, with None where it is not known. If it is a column of the
            table, that column is not read.
        related : dict of DataFrame, optional
            Other tables by name, each with one or more of the key columns. One that has the time
            column is summarised as of each row's time. One without it is joined, and needs one row
            for each key value.
        """
        targets = Targets.of(self)
        keys = self._checked_keys()
        rest = None if self.rest is None else _single_label(self.rest, "rest")
        rows = read_table(table, self.time, "the table", keys=keys)
        check_columns(rows, [self.time, *keys])
        labels = read_labels(y, len(rows.frame))
        rows = _without_labels(rows, y, [self.time, *keys])
        targets.check_classes(labels.names if rest is None else [*labels.names, rest])
        codes = labels.single()
        state = Fitted.of(
            rows,
            labels.names,
            codes,
            read_related(related, self.time, keys),
            time=self.time,
            keys=keys,
            delay=read_delay(self.label_delay, cast(Floats, rows.times)),
            rest=rest,
            seed=draw_seed(self.random_state),
            threads=n_threads(self.n_jobs),
        )
        _warn_of_leaks(rows, state.reader.layout.attributes, codes)
        state.history.set_ids({id: row for row, id in enumerate(_ids_of(table))})
        with lock_of(self):
            self._state = state
        return self

    def _checked_keys(self) -> list[Any]:
        keys = [self.keys] if isinstance(self.keys, str) else as_list(self.keys, "keys")
        if not 0 < len(keys) <= MAX_KEYS:
            raise ValueError(f"keys must name from 1 to {MAX_KEYS} columns, not {len(keys)}")
        if len({self.time, *keys}) <= len(keys):
            raise ValueError(f"time and keys must be different columns, not {[self.time, *keys]}")
        return keys

    def _delay(self) -> float:
        return read_delay(self.label_delay, self._fitted.tested_times)

    # Tables

    def assess(self, table: Any, related: Mapping[str, Any] | None = None) -> Assessment:
        """Return each row's label and probabilities, and whether and why it abstains.

        Nothing is changed. Each row sees the earlier rows of the history and of `table`, and one
        that is in both counts once.

        Parameters
        ----------
        table : DataFrame or list of dict
        related : dict of DataFrame, optional
            More rows of the related tables of the fit. Those that the model has count once.
        """
        return with_warnings_issued(self._assess_under(table, [Targets.of(self)], related)[0])

    def predict_proba(self, table: Any, related: Mapping[str, Any] | None = None) -> Floats:
        """Return each row's probabilities, in the order of `classes_`."""
        return self._fitted.probabilities(self._batch(table, related))

    def predict(self, table: Any, related: Mapping[str, Any] | None = None) -> Array:
        """Return each row's likeliest label. It never abstains."""
        return self.classes_[self.predict_proba(table, related).argmax(axis=1)]

    def abstains(self, table: Any, related: Mapping[str, Any] | None = None) -> Flags:
        """Return True where `predict` is not to be trusted, as in `assess`."""
        return self.assess(table, related).abstained

    def _batch(self, table: Any, related: Any) -> Batch:
        reader = self._fitted.reader
        rows, others = reader.table(table), reader.related(related)
        with lock_of(self):
            return self._fitted.batch(rows, others)

    # One row at a time

    def decide(self, record: Mapping[Any, Any]) -> Decision:
        """Return the answer for one row, as `assess` would. It does not join the history.

        Parameters
        ----------
        record : dict
            From a column's name to its value. A column that is left out is blank.
        """
        targets = Targets.of(self)
        with lock_of(self):
            state = self._fitted
            row, cells, inputs = state.read_row(record)
            thresholds, _ = state.thresholds(targets)
        probabilities = state.trees(inputs)
        records = predictions_of(probabilities)
        reason = REASONS[thresholds.reasons(records, probabilities)[0]]
        if targets.any and state.lack_columns(row.slots, cells)[0]:
            reason = REASONS[UNFAMILIAR]
        scores = tuple(probabilities[0].tolist())
        return Decision(
            label=state.classes[scores.index(max(scores))],
            abstain=reason is not None,
            ask=reason is not None,
            uncertainty=1 - max(scores),
            ask_probability=float(reason is not None),
            classes=tuple(state.classes),
            scores=scores,
            reason=reason,
        )

    def explain(self, record: Mapping[Any, Any], *, top: int = 3) -> EventExplanation:
        """Return the `top` reasons that matter most for one row's label, or against it."""
        return self._explain_record(record, whole_number(top, "top", 1), None)

    def _explain_record(self, record: Any, top: int, towards: Any) -> EventExplanation:
        with lock_of(self):
            state = self._fitted
            row, cells, inputs = state.read_row(record)
            explainer = Explainer(state, state.history, row.slots)
            return next(explainer(row.times, row.slots, cells, inputs, top, towards))

    def add(
        self, id: str | int, record: Mapping[Any, Any], related: Mapping[str, Any] | None = None
    ) -> None:
        """Add a row to the history, so that later rows see it.

        Parameters
        ----------
        id : str or int
            Your own name for the row, for `learn`. Adding the same id and row again does nothing,
            and adding a row of the fitted table only gives it the id.
        record : dict
        related : dict of DataFrame, optional
            New rows of the related tables, which join the history too.
        """
        id = _checked_id(id)
        with lock_of(self):
            self._fitted.add(id, record, self._fitted.reader.related(related))

    def learn(self, id: str | int, label: Any) -> None:
        """Take a verdict on a row that was added, such as a chargeback.

        Rows that are later than the latest arrivals see it, and it updates the thresholds.
        The trees stay as they were fitted.

        Parameters
        ----------
        id : str or int
            As it was given to `add`.
        label
            One of `classes_`. It replaces an earlier verdict, and None takes that back.
        """
        id = _checked_id(id)
        label = None if label is None else _single_label(label, "label")
        with lock_of(self):
            self._fitted.learn(id, label)

    @property
    def classes_(self) -> Array:
        return label_array(self._fitted.classes)

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("this EventClassifier is not fitted yet; call fit first")
        return self._state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    # For the command, evaluation and the service

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        state = self._fitted
        table = state.reader.table(X)
        batch = self._batch(table, known)
        found = self._predictions(state.probabilities(batch))
        log = batch.history.log
        lacks_columns = state.lack_columns(log.slots[batch.rows], batch.cells)
        assessments = []
        for each in targets:
            with lock_of(self):
                thresholds, warnings = state.thresholds(each)
            reasons = thresholds.reasons(found.records, found.probabilities)
            if each.any:
                reasons[lacks_columns] = UNFAMILIAR
                warnings = warnings + self._doubts(table, batch, each, lacks_columns)
            assessments.append(found.with_reasons(reasons, warnings))
        return assessments

    def _predictions(self, probabilities: Floats) -> Predictions:
        classes = self._fitted.classes
        in_order = np.arange(len(classes))
        return Predictions.of(classes, in_order, predictions_of(probabilities), probabilities)

    def _doubts(
        self, table: Table, batch: Batch, targets: Targets, lacks_columns: Flags
    ) -> list[str]:
        doubts = []
        if lacks_columns.any():
            first_row = table.where(int(lacks_columns.argmax()))
            doubts.append(
                f"{lacks_columns.sum():,} of the rows, first {first_row}, have a blank in a column "
                "that no labelled row lacked, so they are not answered"
            )
        latest = batch.history.log.times[batch.rows].max(initial=-np.inf)
        return doubts + self._doubts_of_labels(latest, targets)

    def _doubts_of_labels(self, latest: float, targets: Targets) -> list[str]:
        """Return the doubts about whether the labels can speak for rows up to a time."""
        doubts = []
        if self.rest is not None and (
            targets.max_error is not None or targets.max_class_error != 1
        ):
            doubts.append(
                f"with rest={self.rest!r}, an error is counted against the labels that were "
                "reported, so cases that nobody reported are not in it; max_miss allows for them"
            )
        first, last = self._fitted.tested_times
        latest_label = self._fitted.latest_label_time()
        tested = max(last - first, self._delay())
        if latest - latest_label > _TESTED_REACH * tested > 0:
            doubts.append(
                f"some rows are over {_TESTED_REACH} times as far past the last label as the rows "
                "that set the thresholds were; fit again with later labels"
            )
        return doubts

    def _held_out(self) -> HeldOut:
        state = self._fitted
        probabilities, labels, _ = state.held_out
        with lock_of(self):
            thresholds, _ = state.thresholds(Targets.of(self))
        found = self._predictions(probabilities).assessment(thresholds)
        truth = self.classes_[labels].tolist()
        return HeldOut(truth, found.labels.tolist(), found.confidence, found.abstained, {})

    def _explain_each(
        self, table: Any, rows: Int64s, top: int, related: Any = None, towards: Any = None
    ) -> Iterator[EventExplanation]:
        """Explain these distinct rows of a table: for the class `towards`, if that is given."""
        history, positions, cells = self._batch(table, related)
        batch = Batch(history, positions[rows], cells[rows])
        times, slots = history.log.times[batch.rows], history.log.slots[batch.rows]
        explainer = Explainer(self._fitted, history, slots)
        found: dict[int, EventExplanation] = {}
        for part, inputs in self._fitted.inputs(batch):
            each = explainer(times[part], slots[part], batch.cells[part], inputs, top, towards)
            found.update(zip(part.tolist(), each, strict=True))
        return map(found.__getitem__, range(len(found)))

    def _columns(self, related_name: Any = None) -> dict[Any, str]:
        """Return how each column of the events, or of a related table, is read."""
        reader = self._fitted.reader
        columns = {reader.time: "time"}
        layout = reader.layout
        if related_name in reader.lookups:
            columns, layout = {}, reader.lookups[related_name].layout
        elif related_name is not None:
            layout = reader.streams[related_name]
        columns |= dict.fromkeys(layout.keys, "key")
        columns |= {attribute.name: attribute.kind for attribute in layout.attributes}
        return columns | dict.fromkeys(layout.unused, "unused")

    def _notations(self, related_name: Any = None) -> dict[Any, str | None]:
        reader = self._fitted.reader
        lookup = reader.lookups.get(related_name)
        layout = lookup.layout if lookup else reader.streams.get(related_name, reader.layout)
        notations = {attribute.name: attribute.notation for attribute in layout.attributes}
        return notations | {reader.time: reader.orders.get(related_name)}

    def _related_names(self) -> list[Any]:
        return [*self._fitted.reader.streams, *self._fitted.reader.lookups]

    def _latest_label_time(self) -> float:
        with lock_of(self):
            return self._fitted.latest_label_time()

    def _add_table(
        self, table: Any, y: Sequence[Any], ids: Sequence[Any] | None, related: Any = None
    ) -> None:
        """Add many rows to the history, with their verdicts. None in `y` changes no label."""
        reader = self._fitted.reader
        rows, others = reader.table(table), reader.related(related)
        with lock_of(self):
            self._fitted.add_table(rows, y, ids, others, self._delay())

    def _history_size(self) -> tuple[int, int]:
        """Return how many rows the history has, and how many of them have a label."""
        labels = self._fitted.history.log.labels
        return len(labels), int(np.count_nonzero(labels >= 0))

    def _is_late(self, record: Any) -> bool:
        times, *_ = self._fitted.reader.read_record(record)
        return bool(times[0] < self._fitted.history.latest)

    def _target_warnings(self) -> list[str]:
        state, targets = self._fitted, Targets.of(self)
        if not targets.any:
            return []
        with lock_of(self):
            _, warnings = state.thresholds(targets)
            return warnings + self._doubts_of_labels(state.history.latest, targets)

    def _has_row(self, id: Any) -> bool:
        return id in self._fitted.history.row_of

    def _erase(self, id: Any) -> None:
        """Remove a row, its verdict, and the key values that no other row has."""
        with lock_of(self):
            self._fitted.erase(id)

    def _holds_texts(self) -> bool:
        return self._state is not None  # key values, such as cards, are as private

    def _dump(self, parameters: State) -> State | None:
        Targets.of(self)  # so that no file holds a target which makes no sense
        if not isinstance(self.keys, str):
            parameters["keys"] = self._checked_keys()
        if isinstance(self.label_delay, timedelta | np.timedelta64):
            parameters["label_delay"] = f"{read_duration(self.label_delay, 'label_delay'):f}s"
        with lock_of(self):
            return None if self._state is None else saved_form.dump(self._state)

    def _restore(self, learned: State) -> bool:
        self._state = saved_form.restore(learned)
        return False


def _without_labels(table: Table, y: Any, needed: list[Any]) -> Table:
    """Return the table without the column that `y` is, which would give the answers away."""
    name = getattr(y, "name", None)
    if name in needed or name not in table.frame.columns:
        return table
    columns = {other: series for other, series in table.frame.columns.items() if other != name}
    return table._replace(frame=Frame(columns, len(table.frame)))


def _warn_of_leaks(table: Table, attributes: list[Attribute], labels: Int32s) -> None:
    rows = np.flatnonzero(labels >= 0)[-_N_CHECKED_FOR_LEAKS:]
    sample = table.frame[rows].columns
    columns = (
        (each.name, read_column(sample[each.name], each.name))
        for each in attributes
        if any(value is not None for value in sample[each.name].values)
    )
    warn_if_leaked(None, Attributes.of_columns(columns, len(rows)), labels[rows])


def _ids_of(table: Any) -> list[Any]:
    """Return a pandas frame's index, if it has a name and can serve as the rows' ids."""
    index = getattr(table, "index", None)
    if index is None or getattr(index, "name", None) is None or not index.is_unique:
        return []
    ids = index.tolist()
    return ids if set(map(type, ids)) <= {str, int} else []


def _checked_id(id: Any) -> str | int:
    id = plain(id)
    if not isinstance(id, str | int):
        raise ValueError(f"an id must be a string or an integer, not {id!r:.50}")
    return id


def _single_label(label: Any, name: str) -> Any:
    labels = labels_of(label)
    if len(labels) != 1:
        raise ValueError(f"{name} must be a single label, not {label!r:.50}")
    return labels[0]
