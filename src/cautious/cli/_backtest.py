"""`cautious evaluate --time`: a backtest of events, or of texts with a date."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .._io.cells import Cells, Style
from .._io.documents import TIME_NAME, Document, Documents
from .._io.table import key_of, quoted
from .._io.times import Times, units_per_second
from .._utils.messages import warn
from ..evaluation import Backtest
from ..evaluation._backtest import backtest
from ..evaluation._backtest_report import sections
from ..evaluation._report import Section
from ..evaluation._timeline import Timeline
from ._arguments import flag_of
from ._event_files import read_time
from ._report import write_report
from ._summary import as_option, describe_misses, describe_targets
from ._terminal import progress


@dataclass(frozen=True, eq=False, kw_only=True)
class DatedRows:
    """A file's events or texts, each with its time."""

    X: Any
    labels: list[tuple[Any, ...]]
    times: Times
    label_delay: str | float | None  # a number is in the unit of the times
    notes: Sequence[str]  # for the summary, on how the file was read
    related: Mapping[str, Any] | None = None


def check_options(options: Namespace, model: Any) -> None:
    """Refuse the options that need a backtest if there is none, and those that one cannot take."""
    takes = model._capabilities.takes
    if not options.time and takes != "events":
        for name in ("label_delay", "related", "periods"):
            if getattr(options, name):
                raise ValueError(f"{flag_of(name)} is for a backtest, so it needs --time")
        return
    if takes == "nodes":
        raise ValueError(
            f"{options.load} holds {type(model).__name__}, which sees later rows, so it cannot be "
            "backtested; leave out --load, or fit a model with cautious nodes --time"
        )
    if options.tags:
        raise ValueError("--time is not for tags")
    if options.suspects:
        raise ValueError("--suspects needs random folds, so it is not for a backtest")
    if options.related and takes != "events":
        raise ValueError("--related needs --key, to name a column that the tables share")
    if options.load and options.label_delay:
        raise ValueError("--label-delay is for fitting, and with --load the model learns nothing")


def times_of_texts(reader: Documents, documents: Sequence[Document]) -> Times:
    """Return the time of each text, from the column that --time names."""
    file = reader.file
    assert file.time is not None
    key = key_of(file.time)
    if key not in reader.names:
        raise ValueError(f"{reader.name}: no row has {quoted(file.time)}, which --time names")
    if key in (*reader.texts, *reader.labels):
        raise ValueError(f"{reader.name}: the time cannot be the text or the label")
    style = Style(file.decimal, file.date_order, reader.delimiter)
    return read_time(_column(reader, documents, key), style)


def _column(reader: Documents, documents: Sequence[Document], key: str) -> Cells:
    cells = [document.cells.get(key, "") for document in documents]
    return Cells(reader.name, reader.names[key], cells, [document.line for document in documents])


def run_backtest(
    options: Namespace, model: Any, data: DatedRows, method: str, earlier_warnings: Sequence[str]
) -> tuple[Backtest, list[str]]:
    """Return the backtest and the lines of the summary, and write the file of --report.

    `method` is the summary's first line. `earlier_warnings`, from reading, join the report's.
    """
    is_events = model._capabilities.takes == "events"
    with progress("backtesting"):
        result = backtest(
            model,
            data.X,
            data.labels,
            time=Timeline(*data.times, units_per_second(data.times)),
            periods=options.periods,
            label_delay=None if is_events else data.label_delay,
            related=data.related,
        )
    result = replace(result, warnings=(*dict.fromkeys(earlier_warnings), *result.warnings))
    notes = [method, *describe_targets(model), *data.notes, *describe_misses(result, model)]
    if options.report:
        _write_report(options.report, result, notes)
    return result, notes


def _write_report(path: str, result: Backtest, notes: Sequence[str]) -> None:
    from .. import plots

    figures = ["coverage"] if result.n_presumed else ["coverage", "error"]
    if result.rare:
        figures += ["missed", "average_precision"]
    panels = [partial(plots.by_period, result, figure) for figure in figures]
    write_report(path, [], panels, [*sections(result), Section("Files and options", notes=notes)])


# Without --time


def time_column_of_texts(reader: Documents, sample: Sequence[Document]) -> str | None:
    """Return the name of a column that plainly holds each text's time, if there is one."""
    keys = [key for key in reader.names if key not in (*reader.texts, *reader.labels)]
    columns = (_column(reader, sample, key) for key in keys if TIME_NAME.search(key))
    kinds = {
        column.name: "date" if column.is_mostly_dates else "number"
        for column in columns
        if column.is_mostly_dates or column.is_mostly_numbers
    }
    return time_column(kinds)


def time_column(uses: Mapping[str, str]) -> str | None:
    """Return the first column that plainly holds each row's time, given how each was read.

    Its name must suggest that, since a date may be a birthday, and a number a duration.
    """
    for name, use in uses.items():
        key = key_of(name)
        if use == "date" and TIME_NAME.search(key) and "birth" not in key:
            return name
        if use == "number" and key in ("time", "timestamp"):
            return name
    return None


def warn_of_random_folds(column: str) -> str:
    """Warn that the rows have times, which cross-validation ignores. Returns the message."""
    message = (
        f"the rows have times, in the column {quoted(column)}, and random folds see the future, so "
        f"the figures may be too good; backtest with {as_option('time', column)}"
    )
    warn(message)
    return message
