"""Plots of how well a model does. They need matplotlib, which the extra ``plots`` installs.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. Give them predictions
that were made without seeing the label: a stream's trace, or predictions for held-out rows.

Examples
--------
>>> import numpy as np
>>> from matplotlib.figure import Figure
>>> from cautious import TextClassifier
>>> y = np.array(["stop", "go"] * 50)
>>> trace = TextClassifier().run(["red", "green"] * 50, y)
>>> ax = error_coverage(1 - trace.uncertainty, trace.labels == y, ax=Figure().add_subplot())
>>> ax.get_xlabel()
'Answered, the most confident first'
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from ._graph.graph import Graph, link_matrices
from ._utils.extras import missing_extra
from ._utils.labels import Labels, read_labels, sorted_order
from ._utils.messages import printable
from ._utils.values import as_list
from .evaluation import Backtest, Report
from .evaluation._backtest_report import span_cells
from .kernels import _checks
from .kernels._structures import Array, Floats

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise missing_extra("plotting", "plots") from error
from .evaluation._tags import TagReport

__all__ = [
    "by_period",
    "calibration",
    "class_links",
    "confusion",
    "error_coverage",
    "learning_curve",
    "ranking",
    "tag_scores",
    "target_coverage",
]

_MOST_CLASSES = 25  # in a heat map, whose names could not be read with more
_MOST_ROOMY_CLASSES = 12  # with more, a heat map has small type and numbers only its darker cells
_LONGEST_NAME = 22
_MOST_MARKED_POINTS = 19  # a curve with more is a plain line
_MOST_NAMED_PERIODS = 12  # on an axis
_MIN_GROUP_SIZE = 25  # predictions behind a point, so that its accuracy is more than noise
#: What `by_period` can plot, each with its title. The last two are of the rare class.
_PERIOD_FIGURES = {
    "coverage": "Answered",
    "error": "Wrong among answers",
    "missed": "Missed",
    "average_precision": "Average precision",
}


def error_coverage(
    confidence: Any, right: Any, *, max_error: float | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the risk-coverage curve: the error among the answers, as the threshold is lowered.

    Parameters
    ----------
    confidence, right : arrays of shape (predictions,)
        Each prediction's probability, or any score that ranks it, and whether it was right.
    max_error : float, optional
        An error target, to be drawn as a line.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = error_coverage([0.9, 0.6], [True, False], ax=Figure().add_subplot())
    >>> ax.lines[0].get_xydata().tolist()
    [[0.5, 0.0], [1.0, 0.5]]
    """
    confidence, right = _read_outcomes("confidence", confidence, right)
    order = np.argsort(-confidence, kind="stable")
    ends_tie = np.r_[np.diff(confidence[order]) != 0, True]  # no threshold can split a tie
    n_answered = np.flatnonzero(ends_tie) + 1
    errors = np.cumsum(1 - right[order])[ends_tie] / n_answered

    ax = _labelled_axes(
        ax, "Error against coverage", "Answered, the most confident first", "Wrong among answers"
    )
    marker = "o" if len(errors) <= _MOST_MARKED_POINTS else ""
    ax.plot(n_answered / len(right), errors, marker=marker)
    if max_error is not None:
        ax.axhline(max_error, color="grey", linestyle="--", label="target")
        ax.legend(loc="upper left")
    # The first tenth of the curve rests on few answers, so it does not set the scale.
    highest = max(errors[len(errors) // 10 :].max(), max_error or 0)
    ax.set(xlim=(0, 1.01), ylim=(0, max(1.25 * highest, 0.05)))
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def ranking(scores: Any, is_wanted: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve: how much of a class is found, as more of the other rows are reviewed.

    Parameters
    ----------
    scores, is_wanted : arrays of shape (rows,)
        Each row's score for the class, and whether it has that class. Some must, and some must not.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = ranking([0.9, 0.6, 0.2], [True, False, False], ax=Figure().add_subplot())
    >>> ax.lines[0].get_xydata().tolist()
    [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]
    """
    scores = _checks.amounts(scores, "scores")
    is_wanted = _checks.amounts(is_wanted, "is_wanted")
    _checks.same_length(scores=scores, is_wanted=is_wanted)
    if set(is_wanted.tolist()) != {0, 1}:
        raise ValueError("is_wanted must hold True or False for each row, and some of both")
    false_positive_rate, true_positive_rate, _ = roc_curve(is_wanted, scores)
    ax = _labelled_axes(ax, "Ranking", "Other rows reviewed, the highest score first", "Found")
    ax.plot(false_positive_rate, true_positive_rate, clip_on=False)
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", label="a random order")
    ax.legend(loc="lower right")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def target_coverage(report: Report, *, ax: Axes | None = None) -> Axes:
    """Plot the coverage at each `max_error` of a report, marked with the error that it gave.

    Parameters
    ----------
    report : Report
        From `evaluate`, for a model that takes `max_error`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from cautious import TextClassifier, evaluation
    >>> model = TextClassifier().fit(["red", "green"] * 50, ["stop", "go"] * 50)
    >>> report = evaluation.evaluate(model, ["red light", "green man"], ["stop", "go"])
    >>> target_coverage(report, ax=Figure().add_subplot()).get_title()
    'Coverage against target'
    """
    if not isinstance(report, Report) or not report.targets:
        raise ValueError("report must be what evaluate gives for a model that takes max_error")
    ax = _labelled_axes(ax, "Coverage against target", "Error target", "Answered")
    positions = range(len(report.targets))  # evenly spaced, since the targets about double
    bars = ax.bar(positions, [target.coverage for target in report.targets], width=0.6)
    captions = [
        f"{target.coverage:.0%}\n{target.error:.1%} wrong" if target.coverage else "none"
        for target in report.targets
    ]
    ax.bar_label(bars, captions, padding=2, fontsize=9)
    ax.set_xticks(positions, [f"{100 * target.max_error:g}%" for target in report.targets])
    ax.set(ylim=(0, 1.13), yticks=np.linspace(0, 1, 6), axisbelow=True)  # with room for captions
    _in_percent(ax.yaxis)
    return ax


def tag_scores(report: TagReport, *, ax: Axes | None = None) -> Axes:
    """Plot the precision and recall of each tag, or of the 25 commonest.

    Parameters
    ----------
    report : TagReport
        From `evaluate`, for a `TextTagger`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from cautious import TextTagger, evaluation
    >>> model = TextTagger().fit(["red", "green"] * 50, [["stop"], ["go"]] * 50)
    >>> report = evaluation.evaluate(model, ["red light", "green man"], [["stop"], ["go"]])
    >>> tag_scores(report, ax=Figure().add_subplot()).get_title()
    'Precision and recall of each tag'
    """
    if not isinstance(report, TagReport):
        raise ValueError("report must be what evaluate gives for a TextTagger")
    names = sorted(report.tags, key=lambda name: -report.tags[name].count)[:_MOST_CLASSES]
    ax = _labelled_axes(ax, "Precision and recall of each tag", "Share", "Tag")
    positions = np.arange(len(names))
    for offset, figure in ((-0.2, "precision"), (0.2, "recall")):
        shares = np.nan_to_num([getattr(report.tags[name], figure) for name in names])
        ax.barh(positions + offset, shares, height=0.4, label=figure)
    ax.set_yticks(positions, [printable(name, _LONGEST_NAME) for name in names], parse_math=False)
    ax.set(xlim=(0, 1), axisbelow=True)
    ax.invert_yaxis()
    ax.legend(loc="lower left")
    _in_percent(ax.xaxis)
    return ax


def by_period(backtest: Backtest, figure: str = "error", *, ax: Axes | None = None) -> Axes:
    """Plot one figure of a backtest through time, with its 95% intervals and its target, if any.

    Parameters
    ----------
    backtest : Backtest
        From `evaluate`, with a time.
    figure : str
        "coverage", "error" or, for the rare class, "missed" or "average_precision".
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from cautious import TextClassifier, evaluation
    >>> texts, y = ["red", "green"] * 30, ["stop", "go"] * 30
    >>> backtest = evaluation.evaluate(TextClassifier(), texts, y, time=range(60), periods=2)
    >>> by_period(backtest, "coverage", ax=Figure().add_subplot()).lines[0].get_ydata().tolist()
    [1.0, 1.0]
    """
    if not isinstance(backtest, Backtest):
        raise ValueError("backtest must be what evaluate gives with a time")
    if figure not in _PERIOD_FIGURES:
        raise ValueError(f"figure must be one of {', '.join(_PERIOD_FIGURES)}, not {figure!r}")
    name = _PERIOD_FIGURES[figure]
    title = f"{name}, by period"
    periods = backtest.periods
    sources: list[Any] = list(periods)
    if figure in ("missed", "average_precision"):
        if backtest.rare is None:
            raise ValueError(f"this backtest has no rare class, so it has no figure {figure!r}")
        title = f"{title}: {printable(backtest.rare.label, _LONGEST_NAME)}"
        sources = [period.rare for period in periods]
    shares = np.array([getattr(source, figure) for source in sources])

    ax = _labelled_axes(ax, title, "Start of the period", name)
    ax.title.set(parse_math=False, usetex=False)
    positions = np.arange(len(periods))
    ax.plot(positions, shares, marker="o", clip_on=False)
    if figure in ("error", "missed"):
        is_measured = ~np.isnan(shares)
        intervals = np.array([getattr(source, f"{figure}_interval") for source in sources])
        ax.vlines(positions[is_measured], *intervals[is_measured].T, label="95% interval")
        _draw_target(ax, backtest, figure)
        ax.set_ylim(0, 1.2 * max(ax.get_ylim()[1], 0.01))  # with room for the legend
        ax.legend(loc="upper center", ncols=3)
    else:
        ax.set_ylim(0, 1)
    named = positions[:: math.ceil(len(periods) / _MOST_NAMED_PERIODS)]
    starts = [span_cells(periods[position], backtest)[0] for position in named]
    ax.set_xticks(named, starts, rotation=30, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(periods) - 0.5)
    _in_percent(ax.yaxis)
    return ax


def _draw_target(ax: Axes, backtest: Backtest, figure: str) -> None:
    """Draw the limit on the figure "error" or "missed", and mark the periods that are over it."""
    target: tuple[str, Any] = ("max_error", None)
    if figure == "missed" and backtest.rare:
        target = ("max_miss", backtest.rare.label)
    total = backtest.check_of(*target)
    if total is None:
        return
    ax.axhline(total.limit, color="grey", linestyle="--", label="target")
    checks = [period.check_of(*target) for period in backtest.periods]
    over = {position: c.observed for position, c in enumerate(checks) if c and c.is_over}
    if over:
        ax.plot(
            list(over),
            list(over.values()),
            "X",
            color="firebrick",
            markersize=10,
            label="over the target",
        )


def calibration(confidence: Any, right: Any, *, ax: Axes | None = None) -> Axes:
    """Plot a reliability diagram: accuracy against confidence, in up to ten groups of equal size.

    Parameters
    ----------
    confidence, right : arrays of shape (predictions,)
        Each prediction's probability, and whether it was right.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = calibration([1.0, 0.5], [True, False], ax=Figure().add_subplot())
    >>> ax.lines[1].get_xydata().tolist()
    [[0.75, 0.5]]
    """
    confidence, right = _read_outcomes("confidence", confidence, right)
    if confidence.max() > 1:
        raise ValueError("confidence must be a probability, from 0 to 1")
    ax = _labelled_axes(ax, "Calibration", "Confidence", "Accuracy")
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--")
    ax.plot(*_group_means(confidence, right, most_groups=10), marker="o", clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def learning_curve(n_labels: Any, right: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the accuracy against the number of labels that had been learned.

    Parameters
    ----------
    n_labels, right : arrays of shape (predictions,)
        The labels used for each prediction, and whether it was right. For a stream's trace, the
        first is ``trace.asked.cumsum()``.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> n_labels, right = [10] * 30 + [20] * 30, [True, False] * 15 + [True] * 30
    >>> learning_curve(n_labels, right, ax=Figure().add_subplot()).lines[0].get_xydata().tolist()
    [[10.0, 0.5], [20.0, 1.0]]
    """
    n_labels, right = _read_outcomes("n_labels", n_labels, right)
    ax = _labelled_axes(ax, "Learning curve", "Labels used", "Accuracy")
    ax.plot(*_group_means(n_labels, right, most_groups=15), marker="o", clip_on=False)
    ax.set(xlim=(0, None), ylim=(0, 1))
    _in_percent(ax.yaxis)
    return ax


def confusion(y: Any, guesses: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix of the 25 largest classes, as shares of each true class.

    Parameters
    ----------
    y : sequence of labels
        Unlabelled rows are left out. A row with several labels counts under the one that was
        predicted, or else under its first.
    guesses : sequence of labels
        The prediction for each row.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = confusion(["a", "a", "b"], ["a", "b", "b"], ax=Figure().add_subplot())
    >>> ax.images[0].get_array().tolist()
    [[0.5, 0.5], [0.0, 1.0]]
    """
    predictions = as_list(guesses, "guesses")
    truth = read_labels(y, len(predictions))
    names, positions = _largest_classes(truth)
    position_of = {name: position for position, name in enumerate(names)}
    counts = _empty_counts(names)
    for (start, stop), prediction in zip(pairwise(truth.indptr), predictions, strict=True):
        true_rows = positions[truth.codes[start:stop]].tolist()
        if true_rows:
            column = position_of.get(prediction, -1)
            row = column if column in true_rows else true_rows[0]
            counts[row, column] += 1
    ax = _labelled_axes(ax, "Confusion", "Prediction", "Label")
    return _heat_map(ax, counts, names, len(truth.names))


def class_links(graph: Graph, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Plot which classes link to which, for the 25 largest, as shares of each class's links.

    Parameters
    ----------
    graph : Graph
    labels : sequence of labels
        Each node's label, or None.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> graph = Graph([(0, 1), (0, 2), (2, 3)])
    >>> class_links(graph, ["a", "a", "b", "b"], ax=Figure().add_subplot()).get_title()
    'Links between classes (% of each row)'
    """
    if not isinstance(graph, Graph):
        raise ValueError(f"graph must be a Graph, not {type(graph).__name__}")
    given = read_labels(labels, len(graph.nodes))
    names, positions = _largest_classes(given)
    codes = given.single()
    counts = _empty_counts(names)
    for matrix in link_matrices(graph):
        links = matrix.tocoo()
        source_codes = codes[links.row]
        target_codes = codes[links.col]
        is_known = (source_codes >= 0) & (target_codes >= 0)
        cells = positions[source_codes[is_known]], positions[target_codes[is_known]]
        np.add.at(counts, cells, links.data[is_known])
    ax = _labelled_axes(ax, "Links between classes", "To", "From")
    return _heat_map(ax, counts, names, len(given.names))


def _read_outcomes(name: str, values: Any, right: Any) -> tuple[Floats, Floats]:
    """Check the argument `name`, with a value for each prediction, and `right`. Returns both."""
    value_array = _checks.amounts(values, name)
    right_array = _checks.amounts(right, "right")
    _checks.same_length(**{name: values, "right": right})
    if not len(right_array) or not np.isin(right_array, (0, 1)).all():
        raise ValueError("right must hold True or False for each of one or more predictions")
    return value_array, right_array


def _group_means(x: Floats, y: Floats, *, most_groups: int) -> tuple[Floats, Floats]:
    """Return the means of x and y in groups of about equal size, which never split a tie in x."""
    n_groups = min(max(len(x) // _MIN_GROUP_SIZE, 1), most_groups)
    edges = np.quantile(x, np.arange(1, n_groups) / n_groups)
    _, groups = np.unique(np.searchsorted(edges, x), return_inverse=True)
    sizes = np.bincount(groups)
    return np.bincount(groups, x) / sizes, np.bincount(groups, y) / sizes


def _largest_classes(labels: Labels) -> tuple[list[Any], Array]:
    """Return the sorted classes to show, and for each code its position among them, or -1."""
    if not labels.names:
        raise ValueError("there is no label to plot")
    codes = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MOST_CLASSES]
    codes = codes[sorted_order([labels.names[code] for code in codes])]
    positions = np.full(len(labels.names), -1)
    positions[codes] = np.arange(len(codes))
    return [labels.names[code] for code in codes], positions


def _empty_counts(names: Sequence[Any]) -> Floats:
    """Return a square of zeros for `_heat_map`. Its last row and column are any other class."""
    return np.zeros((len(names) + 1, len(names) + 1))


def _heat_map(ax: Axes, counts: Floats, names: Sequence[Any], n_classes: int) -> Axes:
    """Draw each count as a share of its row. `n_classes` includes those that are not shown."""
    totals = counts.sum(axis=1, keepdims=True)
    shares = (counts / np.where(totals > 0, totals, 1))[:-1, :-1]
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")

    n_shown = len(names)
    is_roomy = n_shown <= _MOST_ROOMY_CLASSES
    ticks = [printable(name, _LONGEST_NAME) for name in names]
    # A class's name is plain text, even if it has dollar signs.
    style: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 9 if is_roomy else 7}
    ax.set_xticks(range(n_shown), ticks, rotation=45, ha="right", rotation_mode="anchor", **style)
    ax.set_yticks(range(n_shown), ticks, **style)

    least_numbered = 0.005 if is_roomy else 0.1
    size = 8 if is_roomy else 5
    for row, column in np.argwhere(shares >= least_numbered).tolist():
        share = shares[row, column]
        color = "white" if share > 0.6 else "black"
        ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=color, size=size)
    selection = f", {n_shown} largest of {n_classes:,}" if n_shown < n_classes else ""
    ax.set_title(f"{ax.get_title()} (% of each row{selection})")
    return ax


def _labelled_axes(ax: Axes | None, title: str, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which picks a screen, so only when there is no other way

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(title=title, xlabel=x_label, ylabel=y_label)
    return ax


def _in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1))
        axis.grid(alpha=0.3)
