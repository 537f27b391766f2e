"""A backtest: scoring a model forward in time, period by period."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._cross_validation import clone_for
from .._events.tables import Table, read_related, read_table
from .._io.times import read_delay, read_times
from .._protocol import as_classifier, count_rows, targets_of
from .._utils.labels import Labels, read_labels, sort_key
from .._utils.messages import step_logger, warn
from .._utils.values import as_list
from ..kernels._structures import Flags, Int64s
from ._backtest_report import Backtest, time_cell
from ._period_scores import Period, rare_figures, without_errors
from ._predictions import RowPredictions, as_y, distinct_warnings, gather, predict_rows, read_rows
from ._report import score_with_checks, warn_if_learned
from ._timeline import Timeline, period_starts, rows_of, tables_before, timeline_of, without_column

_MIN_RARE_ROWS = 10  # among many classes, a smaller one is too small to rank by period


@dataclass(frozen=True, eq=False, kw_only=True)
class _Dataset:
    """What a backtest runs on. The first three have an entry for each row."""

    rows: Any
    timeline: Timeline
    given: Labels  # which a model may learn
    label_delay: float
    related: dict[Any, Table]


class _ScoredPeriod(NamedTuple):
    start: float
    rows: Int64s  # labelled or not
    predictions: RowPredictions  # for those rows
    n_trained: int | None


def backtest(
    model: Any,
    X: Any,
    y: Any,
    *,
    time: Any = None,
    periods: Any = None,
    label_delay: Any = None,
    related: Any = None,
) -> Backtest:
    """Do what `evaluate` does with a time."""
    with recorded_warnings() as messages:
        if _takes_events(model):
            data = _read_events(model, X, y, time, label_delay, related)
        else:
            data = _read_dated_rows(model, X, y, time, label_delay)
        truth = _with_presumed(model, data)
        if _is_fitted(model):
            truth = _without_trained(model, data, truth)
        scored = _score_periods(model, data, truth, periods)
        result = _summarize(model, data, truth, scored)
    result = replace(result, warnings=tuple(dict.fromkeys([*messages, *result.warnings])))
    for message in result.warnings:
        warn(message)
    return result


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Hold back every `UserWarning`, and collect its message. Other warnings pass."""
    messages: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        show = warnings.showwarning

        def record(message: Any, category: type[Warning], *place: Any, **named: Any) -> None:
            if issubclass(category, UserWarning):
                messages.append(str(message))
            else:
                show(message, category, *place, **named)

        warnings.showwarning = record
        yield messages


def _takes_events(model: Any) -> bool:
    return as_classifier(model)._capabilities.takes == "events"


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


# Reading the rows


def _read_events(model: Any, X: Any, y: Any, time: Any, label_delay: Any, related: Any) -> _Dataset:
    if label_delay is not None:
        raise ValueError("an EventClassifier has its own label_delay, so give it to the model")
    if not isinstance(time, Timeline | None) and not (isinstance(time, str) and time == model.time):
        raise ValueError(f"this model's time is its column {model.time!r}, so leave out time")
    keys = model._checked_keys()
    table = read_table(X, model.time, "X", keys=keys)
    # The command knows more of the column than its table says, such as whether it had a zone.
    timeline = time if isinstance(time, Timeline) else timeline_of(table, model.time)
    given = read_labels(y, len(timeline.seconds))
    if not given.names:
        raise ValueError("y has no labelled row to score")
    return _Dataset(
        rows=table,
        timeline=timeline,
        given=given,
        label_delay=read_delay(model.label_delay, timeline.seconds),
        related=read_related(related, model.time, keys),
    )


def _read_dated_rows(model: Any, X: Any, y: Any, time: Any, label_delay: Any) -> _Dataset:
    """Read the rows of a model that has no notion of time, and is not shown it."""
    if as_classifier(model)._capabilities.takes == "nodes":
        raise ValueError(
            f"{type(model).__name__} cannot be backtested, because a node sees its later "
            "neighbours; use EventClassifier"
        )
    if isinstance(time, Timeline):
        timeline = time
    elif isinstance(time, str) or not isinstance(time, Iterable):
        timeline = timeline_of(read_table(X, time, "X"), time)
        X = without_column(X, time)
    else:
        timeline = Timeline.of(read_times(as_list(time, "time"), "time"))
    rows, given = read_rows(model, X, y)
    if len(timeline.seconds) != count_rows(rows):
        raise ValueError(
            f"lengths differ: there are {count_rows(rows)} rows, but time has "
            f"{len(timeline.seconds)}"
        )
    return _Dataset(
        rows=rows,
        timeline=timeline,
        given=given,
        label_delay=read_delay(label_delay, timeline.seconds),
        related={},
    )


def _with_presumed(model: Any, data: _Dataset) -> Labels:
    """Return the labels to score against: those given and, for blank rows, the model's `rest`.

    Nothing is presumed before the first label or after the last, where nobody may have looked.
    """
    rest = getattr(model, "rest", None)
    if rest is None:
        return data.given
    seconds = data.timeline.seconds
    labelled = seconds[data.given.counts > 0]
    is_covered = (labelled.min() <= seconds) & (seconds <= labelled.max())
    pairs = zip(data.given.as_lists(), is_covered.tolist(), strict=True)
    return Labels.of_rows([tuple(row or ([rest] if covered else [])) for row, covered in pairs])


def _without_trained(model: Any, data: _Dataset, truth: Labels) -> Labels:
    """Return `truth` without the rows that are not later than all that a fitted model learned."""
    if not _takes_events(model):
        return truth
    latest = model._latest_label_time()
    is_later = data.timeline.seconds > latest
    shown = time_cell(data.timeline.moment(latest))
    if not data.given.counts[is_later].any():
        raise ValueError(
            f"the model has learned labels up to {shown}, and no labelled row is later; score "
            "later rows, or backtest a model that is not fitted"
        )
    if n_left_out := np.count_nonzero(data.given.counts[~is_later]):
        warn(
            f"left out {n_left_out:,} labelled rows up to {shown}, because the model has learned "
            "labels from then"
        )
    return truth.only(is_later)


# Scoring forward


def _score_periods(model: Any, data: _Dataset, truth: Labels, periods: Any) -> list[_ScoredPeriod]:
    """Predict the rows of each period. The first ones are skipped if no model can yet be fitted."""
    is_fitted = _is_fitted(model)
    if not is_fitted:
        rest = getattr(model, "rest", None)
        classes = data.given.names if rest is None else [*data.given.names, rest]
        targets_of(as_classifier(model)).check_classes(dict.fromkeys(classes))
    seconds = data.timeline.seconds
    is_scored = truth.counts > 0
    scored_times = data.timeline._replace(seconds=seconds[is_scored])
    starts = period_starts(periods, scored_times, keeps_first=not is_fitted).tolist()
    ends = [*starts[1:], math.nextafter(scored_times.seconds.max(), math.inf)]

    log_step = step_logger(is_verbose=False)
    scored: list[_ScoredPeriod] = []
    problem = "no period has a labelled row to score"
    for number, (start, end) in enumerate(zip(starts, ends, strict=True), 1):
        log_step(f"period {number} of {len(starts)}")
        name = f"the period from {time_cell(data.timeline.moment(start))}"
        is_inside = (start <= seconds) & (seconds < end)
        if not is_scored[is_inside].any():
            warn(f"{name} is not scored, as it has no labelled row")
            continue
        try:
            with recorded_warnings() as messages:
                fitted, n_trained = (model, None) if is_fitted else _fit_before(model, data, start)
        except ValueError as error:
            problem = f"no model can be fitted for {name}: {error}"
            if scored:
                raise ValueError(problem) from error
            warn(f"{problem}. It is not scored")
            continue
        with recorded_warnings() as later_messages:
            predictions = _predict(fitted, data, is_inside, end, has_history=not is_fitted)
        doubts = tuple(dict.fromkeys([*messages, *later_messages, *predictions.warnings]))
        predictions = replace(predictions, warnings=doubts)
        scored.append(_ScoredPeriod(start, np.flatnonzero(is_inside), predictions, n_trained))
    if not scored:
        raise ValueError(problem)
    return scored


def _fit_before(model: Any, data: _Dataset, start: float) -> tuple[Any, int]:
    """Return a clone fitted on what was known before `start`, and its number of labels."""
    seconds = data.timeline.seconds
    known = data.given.only((seconds < start) & (seconds + data.label_delay <= start))
    is_known = known.counts > 0
    if not is_known.any():
        raise ValueError("no label is known by then")
    takes_blanks = _takes_events(model) or getattr(model, "use_unlabelled", False)
    rows = _in_time_order(data, seconds < start if takes_blanks else is_known)
    y = [None if labels == [] else labels for labels in as_y(known.take(rows))]
    arguments = {"related": tables_before(data.related, start)} if _takes_events(model) else {}
    fitted = clone_for(model, y)
    kept = targets_of(as_classifier(fitted)).named_classes
    for label, target in targets_of(as_classifier(model)).named_classes.items():
        if label not in kept:
            warn(f"no label {label!r} was known yet, so the model could not apply {target} to it")
    fitted.fit(rows_of(data.rows, rows), y, **arguments)
    return fitted, int(is_known.sum())


def _in_time_order(data: _Dataset, is_wanted: Flags) -> Int64s:
    """Return some rows as they came, which matters to a model that learns one at a time."""
    rows = np.flatnonzero(is_wanted)
    return rows[np.argsort(data.timeline.seconds[rows], kind="stable")]


def _predict(
    model: Any, data: _Dataset, is_inside: Flags, end: float, *, has_history: bool
) -> RowPredictions:
    """Predict a period's rows. A model of events is shown the earlier rows that it lacks."""
    is_shown = is_inside
    if _takes_events(model) and not has_history:
        is_shown = data.timeline.seconds < end
    rows = rows_of(data.rows, np.flatnonzero(is_shown))
    predictions = predict_rows(model, rows, tables_before(data.related, end), compares_targets=True)
    return predictions.take(np.flatnonzero(is_inside[is_shown]))


# The figures


def _summarize(
    model: Any, data: _Dataset, truth: Labels, scored: Sequence[_ScoredPeriod]
) -> Backtest:
    predictions = gather(model, truth, [(period.rows, period.predictions) for period in scored])
    rare = _rare_class(model, truth.take(np.concatenate([period.rows for period in scored])))

    def figures(parts: Sequence[_ScoredPeriod]) -> dict[str, Any]:
        """Return the attributes that a period and the total share, for some periods together."""
        labelled = [part.rows[truth.counts[part.rows] > 0] for part in parts]
        rows = np.concatenate(labelled)
        part_truth = truth.only(np.isin(np.arange(len(truth)), rows))
        n_presumed = len(rows) - int(np.count_nonzero(data.given.counts[rows]))
        report, checks = score_with_checks(
            model, predictions, part_truth, is_presumed=n_presumed > 0
        )
        if n_presumed:
            report = without_errors(report, model.rest)
        return vars(report) | {
            "start": data.timeline.moment(parts[0].start),
            "end": data.timeline.moment(data.timeline.seconds[rows].max()),
            "n_unlabelled": sum(len(part.rows) for part in parts) - len(rows),
            "n_presumed": n_presumed,
            "warnings": distinct_warnings(part.predictions for part in parts),
            "checks": tuple(checks),
            "rare": rare_figures(rare[0], report, predictions, truth, labelled) if rare else None,
        }

    periods = tuple(Period(**figures([part]), n_trained=part.n_trained) for part in scored)
    total = figures(scored)
    if _is_fitted(model) and not _takes_events(model):
        is_scored = data.timeline.seconds >= scored[0].start
        total["n_learned"] = as_classifier(model)._count_learned(data.rows, truth.only(is_scored))
        warn_if_learned(total["n_learned"], total["n_rows"], "the very texts")
    return Backtest(
        **total,
        n_trained=None,
        periods=periods,
        label_delay=data.label_delay / (data.timeline.units_per_second or 1),
        limits=targets_of(as_classifier(model)),
    )


def _rare_class(model: Any, truth: Labels) -> list[Any]:
    """Return the class whose ranking is reported, in a list that is empty if none stands out.

    It is the smallest of those that `max_miss` names, or else of all but `rest`.
    """
    counts = Counter(labels[0] for labels in truth.as_lists() if len(labels) == 1)
    largest = max(counts.values(), default=0)
    max_miss = targets_of(as_classifier(model)).max_miss
    candidates = [name for name in counts if isinstance(max_miss, dict) and name in max_miss]
    if not candidates:
        candidates = [name for name in counts if name != getattr(model, "rest", None)]
        if len(counts) > 2:
            candidates = [n for n in candidates if _MIN_RARE_ROWS <= counts[n] <= largest / 2]
    return sorted(candidates, key=lambda name: (counts[name], sort_key(name)))[:1]
