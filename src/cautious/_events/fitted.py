"""What an `EventClassifier` has learned, and all that it does with that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._utils.labels import sorted_order
from ..kernels._structures import Array, Flags, Floats, Int32s, Int64s, Writes
from ..kernels._thresholds import Thresholds
from ..kernels._unicode import TOKENIZER_VERSION
from ..selective._targets import Targets, listing
from .history import Archive, History
from .summaries import Plan
from .tables import Reader, Table, blanks_of
from .training import Trees, fit_trees, split_in_time, with_cells
from .verdicts import Samples, sample_sets, thresholds_of

MAX_CLASSES = 100  # each gets trees of its own
#: A history grows to this many rows, or to twice those of the fit. Then its oldest quarter goes.
MIN_HISTORY = 1_000_000
#: The thresholds are found again after so many verdicts, or one for each thousand rows if that is
#: more. A verdict against the prediction counts ten times.
_VERDICTS_PER_UPDATE = 50
_ROWS_PER_VERDICT = 1000
_WEIGHT_OF_MISTAKE = 10


class Batch(NamedTuple):
    """A table's rows, set among those of a history that is only a copy."""

    history: History
    rows: Int64s  # in the history
    cells: Floats


@dataclass(eq=False, kw_only=True)
class Fitted:
    classes: list[Any]
    reader: Reader
    trees: Trees
    history: History
    most_rows: int
    is_required: Flags  # the keys and cells that no labelled row lacked
    held_out: Samples
    tested_times: Floats  # of the first held-out row, and the last
    n_unused_verdicts: int = 0
    _sample_sets: list[Samples] | None = None
    _thresholds: dict[str, tuple[Thresholds, list[str]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: Table,
        names: list[Any],
        codes: Int32s,
        related: Mapping[Any, Table],
        *,
        time: Any,
        keys: list[Any],
        delay: float,
        rest: Any,
        seed: int,
        threads: int,
    ) -> "Fitted":
        """Fit on a table, whose row i has the label ``names[codes[i]]``, or none for -1."""
        assert table.times is not None
        times = table.times
        classes, given = _numbered(names, codes, rest)
        known_at = _due_times(times, delay)
        labels = given if rest is None else _with_rest(given, classes.index(rest), times, delay)
        split = split_in_time(times, labels, known_at)
        if len(np.unique(labels[split.rows])) < 2:
            raise ValueError(
                f"the labelled rows all have the class {classes[labels[split.rows[0]]]!r}; label "
                "some of another, or name the class of most unlabelled rows with rest"
            )

        # Rows after the last label join the history, but have no part in what is learned.
        end = times[split.rows[-1]]
        early_labels = np.where(times < split.start, labels, np.int32(-1))[times <= end]
        past = {name: other.until(end) for name, other in related.items()}
        reader = Reader.of(table.until(end), time, keys, early_labels, past, TOKENIZER_VERSION)
        events, cells = reader.read(table)
        _, streams = reader.with_related({name: related[name] for name in reader.streams})
        label_values = _label_values(labels[split.earlier], classes, rest)
        plan = Plan.of(reader, events, streams, label_values, end)
        no_rows = np.zeros(0, np.int64)
        unscored = np.zeros((len(times), len(classes)), np.float32)
        history = History.of(plan, Archive(events, given, known_at, unscored, [], no_rows, streams))

        trees, held_out = fit_trees(history, cells, labels, split, seed, threads)
        return cls(
            classes=classes,
            reader=reader,
            trees=trees,
            history=history,
            most_rows=max(MIN_HISTORY, 2 * len(times)),
            is_required=~blanks_of(history.log.slots, cells)[split.rows].any(axis=0),
            held_out=held_out,
            tested_times=times[split.held_out[[0, -1]]],
        )

    # Many rows

    def batch(self, table: Table, related: Mapping[Any, Table]) -> Batch:
        reader, streams = self.reader.with_related(related)
        events, cells = reader.read(table)
        history = self.history.copy()
        history.extend_related(streams)
        return Batch(history, history.extend(events), cells)

    def inputs(self, batch: Batch) -> Iterator[tuple[Int64s, Array]]:
        """Yield positions in a batch, with what the trees read of those rows."""
        for positions, summaries in batch.history.summaries(batch.rows, self.trees.width):
            yield positions, with_cells(summaries, batch.cells[positions])

    def probabilities(self, batch: Batch) -> Floats:
        probabilities = np.empty((len(batch.rows), len(self.classes)))
        for positions, inputs in self.inputs(batch):
            probabilities[positions] = self.trees(inputs)
        return probabilities

    def lack_columns(self, slots: Int32s, cells: Floats) -> Flags:
        """Return which rows have a blank where no labelled row had one, so that it is untested."""
        return (blanks_of(slots, cells) & self.is_required).any(axis=1)

    def add_table(
        self,
        table: Table,
        labels: Sequence[Any],
        ids: Sequence[Any] | None,
        related: Mapping[Any, Table],
        delay: float,
    ) -> None:
        """Add the rows that the history lacks, and take the labels that are not None as verdicts.

        A new row's label is known after the delay, as in a fit. A verdict on a row that the history
        had is known from the history's present time on, as in `learn`.
        """
        while len(self.history) > self.most_rows:
            self._forget_oldest()
        numbers = np.array([self._number_of(label) for label in labels], np.int32)
        batch = self.batch(table, related)
        history, rows, _ = batch
        history.set_ids(self.history.row_of.copy())
        for position, (id, row) in enumerate(zip(ids or (), rows.tolist(), strict=False)):
            if not history.name_row(id, row):
                raise ValueError(
                    f"{table.where(position)}: the id {id!r:.50} was already added, with another "
                    "row; an id must stand for one row in every file"
                )

        times = history.log.times[rows]
        is_new = rows >= len(self.history)
        known_at = np.where(is_new, _due_times(times, delay), times.clip(self.history.now()))
        history.set_labels(rows[numbers >= 0], numbers[numbers >= 0], known_at[numbers >= 0])
        # Rows that the trees were grown on would flatter the thresholds.
        is_sample = (times > self.tested_times[1]) & ~history.log.probabilities[rows].any(axis=1)
        samples = Batch(history, rows[is_sample], batch.cells[is_sample])
        history.keep_probabilities(samples.rows, self.probabilities(samples))
        self.reader, _ = self.reader.with_related(related)
        self.history = history
        self._sample_sets, self.n_unused_verdicts = None, 0

    # One row

    def read_row(self, record: Any) -> tuple[Writes, Floats, Array]:
        """Return a record as a row of the history, its own cells, and what the trees read."""
        times, keys, values, cells = self.reader.read_record(record)
        row = Writes(times, self.history.slots_of(keys, makes=False), values)
        summaries = np.empty((1, self.trees.width), np.float32)
        self.history.summary(row, summaries)
        return row, cells, with_cells(summaries, cells)

    def add(self, id: Any, record: Any, related: Mapping[Any, Table]) -> None:
        reader, streams = self.reader.with_related(related) if related else (self.reader, {})
        times, keys, values, cells = reader.read_record(record)
        history = self.history
        is_new = id not in history.row_of
        row = Writes(times, history.slots_of(keys, makes=is_new), values)
        if not is_new and not history.holds(id, row):
            raise ValueError(f"the id {id!r:.50} was already added, with another row")
        self.reader = reader
        history.extend_related(streams)
        if not is_new:
            return
        summaries = np.empty((1, self.trees.width), np.float32)
        history.add(id, row, summaries)
        history.set_probabilities(id, self.trees(with_cells(summaries, cells)))
        if len(history) > self.most_rows:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        order = np.argsort(self.history.log.times, kind="stable")
        kept = order[len(order) // 4 :]
        is_kept = np.zeros(len(order), bool)
        is_kept[kept] = True
        archive = self.history.archive(is_kept, since=self.history.log.times[kept[0]])
        self.history = History.of(self.history.plan, archive)

    def _row_of(self, id: Any) -> int:
        if id not in self.history.row_of:
            raise ValueError(
                f"no row in the history has the id {id!r:.50}; a row gets its id from add, "
                "or from the named index of the fitted frame"
            )
        return self.history.row_of[id]

    def _number_of(self, label: Any) -> int:
        if label is not None and label not in self.classes:
            raise ValueError(
                f"the label {label!r:.50} is not among the classes, {listing(self.classes)}; "
                "a new class needs a new fit"
            )
        return -1 if label is None else self.classes.index(label)

    def learn(self, id: Any, label: Any) -> None:
        row = self._row_of(id)
        number = self._number_of(label)
        if self.history.set_label(row, number):
            is_expected = number == self.history.probabilities_of(row).argmax()
            self.n_unused_verdicts += 1 if is_expected else _WEIGHT_OF_MISTAKE
            enough = max(_VERDICTS_PER_UPDATE, len(self.history.row_of) // _ROWS_PER_VERDICT)
            if self.n_unused_verdicts >= enough:
                self._sample_sets, self.n_unused_verdicts = None, 0

    def erase(self, id: Any) -> None:
        is_kept = np.arange(len(self.history)) != self._row_of(id)
        self.history = History.of(self.history.plan, self.history.archive(is_kept))
        self._sample_sets = None

    # Thresholds

    def latest_label_time(self) -> float:
        """Return the time of the latest labelled row, of the fit or of the history."""
        return max(self.history.latest_labelled, float(self.tested_times[1]))

    def sample_sets(self) -> list[Samples]:
        if self._sample_sets is None:
            self._thresholds = {}
            self._sample_sets = sample_sets(self.held_out, self.history.log, self.tested_times[1])
        return self._sample_sets

    def thresholds(self, targets: Targets) -> tuple[Thresholds, list[str]]:
        sets, name = self.sample_sets(), repr(targets)
        if name not in self._thresholds:
            self._thresholds = {name: thresholds_of(sets, self.classes, targets)}
        return self._thresholds[name]


def _due_times(times: Floats, delay: float) -> Floats:
    """Return when rows' labels are known. A row that comes exactly one delay later sees them."""
    return np.nextafter(times + delay, -np.inf).clip(times)


def _numbered(names: list[Any], codes: Int32s, rest: Any) -> tuple[list[Any], Int32s]:
    """Return the classes in their sorted order, and each row's number among them or -1."""
    if rest is not None and rest not in names:
        names = [*names, rest]
    if len(names) > MAX_CLASSES:
        raise ValueError(f"y has {len(names):,} classes, but the limit is {MAX_CLASSES}")
    order = sorted_order(names)
    return [names[i] for i in order], np.r_[order.argsort(), -1].astype(np.int32)[codes]


def _with_rest(given: Int32s, rest: int, times: Floats, delay: float) -> Int32s:
    """Return labels in which blank rows have the class `rest`, for as long as labels were given.

    Later rows are blank because nobody has looked yet, and so are those whose labels are not due.
    """
    end = min(times[given >= 0].max(initial=-np.inf), times.max(initial=-np.inf) - delay)
    if delay and (given >= 0).any() and not (given[times <= end] >= 0).any():
        raise ValueError(
            "with rest, a row is learned only once label_delay has passed, and no labelled row is "
            "that much older than the last row; give a longer history, or a shorter delay"
        )
    return np.where(times <= end, np.where(given >= 0, given, rest), -1).astype(np.int32)


def _label_values(labels: Int32s, classes: list[Any], rest: Any) -> Array:
    """Return what each class's label adds to the sums: an indicator, less the class's share.

    The commonest class needs no indicator. The label `rest` is left out, as it is seldom given.
    """
    shares = np.bincount(labels, minlength=len(classes)) / len(labels)
    if rest is not None:
        shares[classes.index(rest)] = np.inf
    others = np.argsort(-shares, kind="stable")[1:]
    values = np.eye(len(classes))[:, others]
    if rest is None:
        values -= shares[others]
    else:
        values[classes.index(rest)] = np.nan
    return np.ascontiguousarray(values, np.float32)
