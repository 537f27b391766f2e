"""`cautious nodes --time`: fill in the blank labels of events, each from what came before it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._events.classifier import EventClassifier
from .._events.tables import Table
from .._io.sources import name_of
from .._io.table import quoted
from .._io.times import read_duration
from .._protocol import Explanation
from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._structures import Array, Int64s
from ..selective._results import Assessment
from ._advice import Advice
from ._arguments import flag_of
from ._event_files import Events, events_from, later_time, read_events
from ._fill_in import Job, ranking_panels
from ._options import rest_of, set_rest, set_targets
from ._report import Panel, accuracy_panels
from ._row_files import RowFile
from ._summary import MIN_HELD_OUT, TOP_REASONS, describe_events, describe_held_out, held_out_rows
from ._terminal import progress

_ONE_PERIOD = (
    "Those rows are one period, and also set any thresholds, so later rows may fare worse",
    "  to test period by period, use `cautious evaluate --time`",
)


def open_events(options: Namespace, saved: Any) -> Job:
    """Read the events of --time, or those for a saved model of events."""
    if flag := _unsuitable_flag(options):
        raise ValueError(f"{flag} is not for events in time, which have a model of their own")
    if saved is None and not options.key and not options.links:
        raise ValueError(
            "--time needs --key, which names columns whose values relate the rows, such as --key "
            "device,card"
        )
    with progress("reading"):
        events = read_events(options, saved, keeps_cells=options.keep)
    if (
        saved
        and options.label_delay
        and _seconds(events.label_delay) != _seconds(saved.label_delay)
    ):
        raise ValueError(
            f"{options.load} was not fitted with this --label-delay; leave it out, as a saved "
            "model knows its own, or leave out --load to fit a new one"
        )
    return _EventJob(saved or _new_model(events, options), options, events)


def events_if_later(file: RowFile, options: Namespace) -> Job | None:
    """Take a file with keys for events, if by some column the blank rows follow the labelled."""
    time = later_time(file, options.key)
    if time is None:
        return None
    finding = f"by the column {quoted(time)}, the blank rows come after the labelled ones"
    if flag := _unsuitable_flag(options):
        warn(
            f"{finding}, so the summary's figures do not hold for them; leave out {flag} to judge "
            "each row by earlier ones"
        )
        return None
    with _explaining_errors(finding):
        events = events_from(file, Namespace(**vars(options) | {"time": time}))
    return _EventJob(_new_model(events, options), options, events, finding)


def refuse_time_options(options: Namespace) -> None:
    """Raise a ValueError if a model of a graph is given an option that is for events."""
    for name in ("time", "label_delay", "related"):
        if not getattr(options, name):
            continue
        if options.load:
            raise ValueError(
                f"{options.load} was fitted without a time, so leave out {flag_of(name)}, or leave "
                "out --load to fit a new model"
            )
        raise ValueError(f"{flag_of(name)} needs --time COLUMN, which says when each row happened")


def _seconds(delay: Any) -> float:
    return read_duration(delay or 0, "--label-delay")


def _unsuitable_flag(options: Namespace) -> str | None:
    if options.algorithm not in (None, "default"):
        return "--algorithm"
    return None if options.encoder is None else "--encoder"


def _new_model(events: Events, options: Namespace) -> EventClassifier:
    return EventClassifier(
        time=events.time,
        keys=events.keys,
        label_delay=events.label_delay,
        random_state=options.seed,
    )


@contextmanager
def _explaining_errors(finding: str | None) -> Iterator[None]:
    """Say in an error why a column is the time, if the user did not name it."""
    try:
        yield
    except ValueError as error:
        if finding is None:
            raise
        raise ValueError(
            f"{error}. The rows are read as events because, {finding}; if that column is not when "
            "they happened, name another with --time, or leave it out with --ignore"
        ) from None


class _EventJob:
    """The `Job` of filling in events. `finding` says why they are events, if no option does."""

    def __init__(
        self, model: Any, options: Namespace, events: Events, finding: str | None = None
    ) -> None:
        set_rest(model, options)
        self.model = model
        self.rows = events
        self._options = options
        self._finding = finding
        self._related = events.related if options.load else None  # a fit keeps those it is given
        self._n_verdicts = sum(label is not None for label in events.labels)

    def train(self, classes: list[Any]) -> None:
        model, events, options = self.model, self.rows, self._options
        set_targets(model, options, classes)
        if not options.load:
            self._fit()
        # Blank rows are added after a fit too, so that verdicts on them can move the thresholds.
        if options.save or (options.load and self._n_verdicts):
            with progress("adding to the history"):
                ids = events.ids if events.has_ids else None
                model._add_table(self._table(), events.labels, ids, self._related)
        self._held_out = held_out_rows(model._held_out())

    def _fit(self) -> None:
        events = self.rows
        with progress("fitting"), _explaining_errors(self._finding):
            self.model.fit(self._table(), object_array(events.labels), events.related)

    def _table(self, rows: Int64s | slice = slice(None)) -> Table:
        """Return rows with the form of their times, and their lines for the model's messages."""
        events = self.rows
        name = name_of(self._options.nodes)
        lines = np.array(events.lines)[rows].tolist()
        order = events.table.columns[events.time].notation
        frame, seconds = events.table[rows], events.seconds[rows]
        return Table(frame, seconds, events.time_form, name, True, lines, order)

    def assess(self, rows: Int64s) -> tuple[Assessment, Advice]:
        advice = Advice(self.model)
        return advice.assess(self._table(rows), self._related), advice

    def explain(self, rows: Int64s, ranked: Any) -> Iterator[Explanation]:
        return self.model._explain_each(self._table(), rows, TOP_REASONS, self._related, ranked)

    def describe(self, *, is_unlike: bool) -> list[str]:
        lines = []
        if self._finding:
            lines.append(f"Read as events in time, since {self._finding}")
        lines += describe_events(self.model, self.rows)
        if self._options.load:
            lines += self._describe_history()
        latest = "the latest of the saved model's fit" if self._options.load else "the latest"
        method = f"{latest}, scored forward in time by a model of earlier rows"
        lines += describe_held_out(self._held_out, method, self.model, is_unlike=is_unlike)
        if len(self._held_out) >= MIN_HELD_OUT:
            lines += _ONE_PERIOD
        return lines

    def _describe_history(self) -> list[str]:
        lines = []
        if self._n_verdicts:
            lines.append("The labelled rows are taken as verdicts; the model is not fitted again")
        if self._options.save:
            n_rows, _ = self.model._history_size()
            return [*lines, f"The saved history now has {n_rows:,} rows"]
        return [*lines, "The saved history is unchanged; --save adds these rows to it"]

    def panels(self, all_labels: Array, ranked: Any) -> list[Panel]:
        panels = []
        if rest_of(self.model) is None:  # with it, the accuracy cannot be measured
            panels += accuracy_panels(self.model, self._held_out, self.model.max_error)
        return panels + ranking_panels(self.model, self._held_out, ranked)
