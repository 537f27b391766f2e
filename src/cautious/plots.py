"""Pictures of how well a model does. They need matplotlib, which the extra ``plots`` installs.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. Give them guesses that
were made without seeing the answer: a stream's trace, or predictions for held-out nodes.

Examples
--------
>>> import numpy as np
>>> from matplotlib.figure import Figure
>>> from cautious import TextClassifier
>>> y = np.array(["stop", "go"] * 50)
>>> trace = TextClassifier().run(["red", "green"] * 50, y)
>>> ax = error_coverage(1 - trace.uncertainty, trace.labels == y, ax=Figure().add_subplot())
>>> ax.get_xlabel()
'Answered, the surest first'
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from ._graph.graph import Graph, link_matrices
from ._utils.labels import Labels, read_labels, sorted_order
from ._utils.messages import printable
from ._utils.values import as_list
from .evaluation import Report
from .kernels import _checks
from .kernels._structures import Array, Floats

try:
    from matplotlib.axes import Axes
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError(
        'plots need matplotlib; install it, or the extra: pip install ".[plots]" in a clone'
    ) from error

__all__ = [
    "calibration",
    "class_links",
    "confusion",
    "error_coverage",
    "learning_curve",
    "ranking",
    "target_coverage",
]

_MOST_CLASSES = 25


def error_coverage(
    confidence: Any, right: Any, *, max_error: float | None = None, ax: Axes | None = None
) -> Axes:
    """The error among the answers, against the share answered, as the cut is lowered."""
    confidence, right = _guesses(confidence=confidence, right=right)
    order = np.argsort(-confidence, kind="stable")
    counts = np.flatnonzero(np.r_[np.diff(confidence[order]) != 0, True]) + 1  # equals go together
    errors = np.cumsum(1 - right[order])[counts - 1] / counts
    ax = _axes(ax, "Error against coverage", "Answered, the surest first", "Wrong among answers")
    ax.plot(counts / len(right), errors, marker="o" if len(counts) < 20 else "")
    if max_error is not None:
        ax.axhline(max_error, color="grey", linestyle="--", label="target")
        ax.legend(loc="upper left")
    ax.set(
        xlim=(0, 1.01),
        ylim=(0, max(1.25 * max(errors[len(errors) // 10 :].max(), max_error or 0), 0.05)),
    )
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def ranking(scores: Any, is_wanted: Any, *, ax: Axes | None = None) -> Axes:
    """The ROC curve: how much of a class is found, as more of the other rows are reviewed.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = ranking([0.9, 0.6, 0.2], [True, False, False], ax=Figure().add_subplot())
    >>> ax.lines[0].get_xydata().tolist()
    [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]
    """
    scores, wanted = _checks.amounts(scores, "scores"), _checks.amounts(is_wanted, "is_wanted")
    _checks.same_length(scores=scores, is_wanted=wanted)
    if {*wanted.tolist()} != {0, 1}:
        raise ValueError("is_wanted must hold True or False for each row, and some of both")
    ax = _axes(ax, "Ranking", "Other rows reviewed, the highest score first", "Found")
    ax.plot(*roc_curve(wanted, scores)[:2], clip_on=False)
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", label="a random order")
    ax.legend(loc="lower right")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def target_coverage(report: Report, *, ax: Axes | None = None) -> Axes:
    """The share answered at each `max_error` of a report, each marked with the error that it gave.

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
    ax = _axes(ax, "Coverage against target", "Error target", "Answered")
    places = range(len(report.targets))  # evenly spaced, since the targets about double
    bars = ax.bar(places, [own.coverage for own in report.targets], width=0.6)
    marks = [
        f"{own.coverage:.0%}\n{own.error:.1%} wrong" if own.coverage else "none"
        for own in report.targets
    ]
    ax.bar_label(bars, marks, padding=2, fontsize=9)
    ax.set_xticks(places, [f"{100 * own.max_error:g}%" for own in report.targets])
    ax.set(ylim=(0, 1.13), yticks=np.linspace(0, 1, 6), axisbelow=True)
    _in_percent(ax.yaxis)
    return ax


def calibration(confidence: Any, right: Any, *, ax: Axes | None = None) -> Axes:
    """How often guesses were right, against their confidence, in up to ten groups of equal size."""
    confidence, right = _guesses(confidence=confidence, right=right)
    if confidence.max() > 1:
        raise ValueError("confidence must be a probability, from 0 to 1")
    ax = _axes(ax, "Calibration", "Confidence", "Right")
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--")
    ax.plot(*_group_means(confidence, right, 10), marker="o", clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    _in_percent(ax.xaxis, ax.yaxis)
    return ax


def learning_curve(n_labels: Any, right: Any, *, ax: Axes | None = None) -> Axes:
    """Accuracy against the labels used for each guess. For a trace, ``trace.asked.cumsum()``."""
    n_labels, right = _guesses(n_labels=n_labels, right=right)
    ax = _axes(ax, "Learning curve", "Labels used", "Right")
    ax.plot(*_group_means(n_labels, right, 15), marker="o", clip_on=False)
    ax.set(xlim=(0, None), ylim=(0, 1))
    _in_percent(ax.yaxis)
    return ax


def confusion(y: Any, guesses: Any, *, ax: Axes | None = None) -> Axes:
    """What each class was taken for, as shares of its row. It shows the 25 largest classes."""
    guessed = as_list(guesses, "guesses")
    truth = read_labels(y, len(guessed))
    names, places = _largest(truth)
    place_of = {name: place for place, name in enumerate(names)}
    counts = np.zeros((len(names) + 1,) * 2)  # the last is any other class
    for start, stop, guess in zip(truth.indptr, truth.indptr[1:], guessed, strict=False):
        own, column = places[truth.codes[start:stop]].tolist(), place_of.get(guess, -1)
        if own:  # of several labels, a guess is held to the one that it matches
            counts[column if column in own else own[0], column] += 1
    ax = _axes(ax, "Confusion", "Guess", "Label")
    return _heat_map(ax, counts, names, len(truth.names))


def class_links(graph: Graph, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Which classes link to which, given each node's label or None. It shows the 25 largest."""
    if not isinstance(graph, Graph):
        raise ValueError(f"graph must be a Graph, not {type(graph).__name__}")
    given = read_labels(labels, len(graph.nodes))
    (names, places), codes = _largest(given), given.single()
    counts = np.zeros((len(names) + 1,) * 2)
    for links in (matrix.tocoo() for matrix in link_matrices(graph)):
        is_known = (codes[links.row] >= 0) & (codes[links.col] >= 0)
        ends = places[codes[links.row[is_known]]], places[codes[links.col[is_known]]]
        np.add.at(counts, ends, links.data[is_known])
    ax = _axes(ax, "Links between classes", "To", "From")
    return _heat_map(ax, counts, names, len(given.names))


def _guesses(**columns: Any) -> tuple[Floats, Floats]:
    first, right = (_checks.amounts(values, name) for name, values in columns.items())
    _checks.same_length(**columns)
    if not len(right) or not np.isin(right, (0, 1)).all():
        raise ValueError("right must hold True or False for each of one or more guesses")
    return first, right


def _group_means(x: Floats, y: Floats, most: int) -> tuple[Floats, Floats]:
    """In groups of about equal size and at least 25, which never split equal values of x."""
    n_groups = min(max(len(x) // 25, 1), most)
    edges = np.quantile(x, np.arange(1, n_groups) / n_groups)
    groups = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    sizes = np.bincount(groups)
    return np.bincount(groups, x) / sizes, np.bincount(groups, y) / sizes


def _largest(labels: Labels) -> tuple[list[Any], Array]:
    """The classes to show, sorted, and each code's place among them or -1."""
    if not labels.names:
        raise ValueError("there is no label to plot")
    codes = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MOST_CLASSES]
    codes = codes[sorted_order([labels.names[code] for code in codes])]
    places = np.full(len(labels.names), -1)
    places[codes] = np.arange(len(codes))
    return [labels.names[code] for code in codes], places


def _axes(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # which picks a screen, so only when there is no other way

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(title=title, xlabel=x, ylabel=y)
    return ax


def _in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1))
        axis.grid(alpha=0.3)


def _heat_map(ax: Axes, counts: Floats, names: Sequence[Any], n_classes: int) -> Axes:
    totals = counts.sum(axis=1, keepdims=True)
    shares, n = (counts / np.where(totals > 0, totals, 1))[:-1, :-1], len(names)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ticks = [printable(name, 22) for name in names]
    style: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 9 if n <= 12 else 7}
    ax.set_xticks(range(n), ticks, rotation=45, ha="right", rotation_mode="anchor", **style)
    ax.set_yticks(range(n), ticks, **style)
    for row, column in np.argwhere(shares >= (0.005 if n <= 12 else 0.1)).tolist():
        share = shares[row, column]
        colour, size = "white" if share > 0.6 else "black", 8 if n <= 12 else 5
        ax.text(
            column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=size
        )
    which = f", {n} largest of {n_classes:,}" if n < n_classes else ""
    ax.set_title(f"{ax.get_title()} (% of each row{which})")
    return ax
