"""Boosted trees over the summaries, and their predictions for the latest labels.

After a fit, rows keep coming and labels may not. So the trees also learn from rows whose latest
labels are hidden, and the held-out rows see no label that was not known before the first of them.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._features.boosting import Binned, Boosting, boost
from ..kernels import _backend
from ..kernels._structures import Array, Flags, Floats, Forest, Int32s, Int64s
from .history import History
from .verdicts import Samples

MIN_LABELS = 20
_HELD_OUT_SHARE = 0.25
#: A large class is sampled: down to so many rows for each of the other classes', but to no fewer
#: than the next figure. The last is a limit on all the classes together.
_COMMON_PER_RARE = 8
_MIN_CLASS_ROWS = 6000
_MOST_ROWS = 60_000
_MOST_HELD_OUT = 50_000
#: For how much of the labelled rows no new label comes. A row may be learned under each.
_PAUSES = 0, 1 / 12, 1 / 3
_SELECTION_SIGNIFICANCE = 0.01
_BLANK_CELL = -1e29  # below any number
_BOOSTING = Boosting(
    max_rounds=300,
    patience=15,
    learning_rate=0.08,
    min_rows=20,
    penalty=10,
    column_share=0.2,
    min_rounds=1,
)
_MANY_ROWS = 15_000  # with more, larger steps are as safe, and save rounds


@dataclass(frozen=True, eq=False)
class Trees:
    """A forest over a row's summaries and then its own cells."""

    forest: Forest
    priors: Floats  # the log of each class's share
    width: int

    def __call__(self, rows: Array) -> Floats:
        """Return the probabilities of rows."""
        scores = _backend.active.forest_scores(self.forest, rows, len(self.priors)) + self.priors
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Split(NamedTuple):
    """The labelled rows of a history, each in time order."""

    rows: Int64s  # all of them
    earlier: Int64s  # those that teach the trees that are tested
    held_out: Int64s
    start: float  # the time of the first that is held out


def split_in_time(times: Floats, labels: Int32s, known_at: Floats) -> Split:
    """Hold out the latest quarter of the labelled rows. Rows of one time stay together."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[np.argsort(times[rows], kind="stable")]
    if len(rows) < MIN_LABELS:
        raise ValueError(f"at least {MIN_LABELS} rows need a label, but only {len(rows)} have one")
    ordered = times[rows]
    if ordered[0] == ordered[-1]:
        raise ValueError(
            "all the labelled rows have the same time, so none can be scored from earlier ones; "
            "use NodeClassifier for records with no order"
        )
    n_held = min(int(_HELD_OUT_SHARE * len(rows)), _MOST_HELD_OUT)
    start = max(ordered[-n_held], ordered[ordered > ordered[0]][0])
    earlier = rows[ordered < start]
    known = earlier[known_at[earlier] < start]
    # Where the delay is long beside the history, the trees would have too little to learn from.
    return Split(
        rows, known if 2 * len(known) > len(earlier) else earlier, rows[ordered >= start], start
    )


def with_cells(summaries: Array, cells: Floats) -> Array:
    """Fill the last columns of the summaries with the rows' own cells."""
    if cells.shape[1]:
        summaries[:, -cells.shape[1] :] = np.fmax(cells, _BLANK_CELL)
    return summaries


class _Lesson(NamedTuple):
    """Rows as the trees read them."""

    inputs: Array
    labels: Int32s

    def take(self, rows: Array) -> "_Lesson":
        return _Lesson(self.inputs[rows], self.labels[rows])


def fit_trees(
    history: History, cells: Floats, labels: Int32s, split: Split, seed: int, threads: int
) -> tuple[Trees, Samples]:
    """Return the trees, and the held-out rows as calibration samples."""
    rng = np.random.default_rng(seed)
    times = history.log.times
    width = len(history.plan.features) + cells.shape[1]

    def summaries(rows: Int64s, cutoffs: Floats | None) -> Array:
        out = np.empty((len(rows), width), np.float32)
        for positions, found in history.summaries(rows, width, cutoffs):
            out[positions] = found
        return with_cells(out, cells[rows])

    is_beside = (labels < 0) & (split.start <= times) & (times < times[split.held_out[-1]])
    n_blank = int(is_beside.sum())
    blank = np.flatnonzero(is_beside)[:: 1 + n_blank // _MOST_HELD_OUT]
    tested = summaries(np.r_[split.held_out, blank], np.minimum(times, split.start))
    n_held = len(split.held_out)
    held_out = _Lesson(tested[:n_held], labels[split.held_out])

    sizes = np.bincount(labels[split.rows], minlength=len(history.plan.label_values))
    rates = _sampling_rates(sizes)
    lots = rng.uniform(0, len(_PAUSES), len(split.rows))
    draws, inputs = [], []
    for draw, pause in enumerate(_PAUSES):
        is_drawn = (lots + draw) % len(_PAUSES) < rates[labels[split.rows]]
        draws.append(split.rows[is_drawn])
        cutoffs = _paused(times, times[split.rows], pause, rng) if pause else None
        inputs.append(summaries(draws[-1], cutoffs))
    rows = np.concatenate(draws)
    lesson = _Lesson(np.concatenate(inputs), labels[rows])

    columns = _worth_reading(history, lesson.inputs)
    grow = partial(_boost, columns, rates, len(rows), int(rng.integers(2**31)), threads)
    earlier = lesson.take(np.isin(rows, split.earlier))
    trial, n_rounds = grow(earlier, _BOOSTING.max_rounds, held_out)
    trees, _ = grow(lesson, n_rounds, None)
    probabilities = _on_scale_of(trees(tested), trial(tested))
    risks = 1 - probabilities[:, sizes.argmax()]
    weights = _selection_weights(risks[:n_held], risks[n_held:], n_blank)
    return trees, Samples(probabilities[:n_held], held_out.labels, weights)


def _selection_weights(labelled: Floats, blank: Floats, n_blank: int) -> Floats:
    """Return how many rows each labelled one stands for, from the risks of both kinds of row.

    A team often labels just the rows that look risky. If a test shows that, each band of risk is
    weighted up to its number of rows. A band with no label joins the next riskier one.

    Within a band the riskier rows still count too much, which hides misses. So the bands narrow as
    the labels grow: their number is twice the root of the labels', as in a histogram.
    """
    from scipy.stats import mannwhitneyu

    if not len(blank) or not mannwhitneyu(labelled, blank).pvalue < _SELECTION_SIGNIFICANCE:
        return np.ones(len(labelled))
    n_bands = 2 * math.isqrt(len(labelled))
    edges = np.quantile(labelled, np.arange(1, n_bands) / n_bands)
    edges = edges[edges < labelled.max()]
    bands = edges.searchsorted(labelled)
    sizes = np.bincount(bands)
    filled = np.flatnonzero(sizes)
    blank_bands = filled[filled.searchsorted(edges.searchsorted(blank))]
    n_blanks = np.bincount(blank_bands, minlength=len(sizes)) * n_blank / len(blank)
    return 1 + n_blanks[bands] / sizes[bands]


def _sampling_rates(sizes: Int64s) -> Floats:
    """Return how often a row of each class is learned, on average."""
    sizes = sizes.clip(1)
    others = sizes.sum() - sizes.max()
    wanted = min(max(_COMMON_PER_RARE * others, _MIN_CLASS_ROWS), _MOST_ROWS / len(sizes))
    return np.minimum(wanted / sizes, len(_PAUSES))


def _paused(times: Floats, labelled: Floats, pause: float, rng: np.random.Generator) -> Floats:
    """Return each row's cutoff, if labels came only after each such share of the rows."""
    positions = np.arange(rng.random() * pause, 1, pause) * len(labelled)
    starts = np.r_[times.min(), labelled[positions.astype(np.int64)]]
    return starts[starts.searchsorted(times, side="right") - 1]


def _worth_reading(history: History, inputs: Array) -> Int64s:
    """Return the columns that vary, less those that repeat the summaries of "rows"."""
    is_read: Flags = inputs.max(axis=0) > inputs.min(axis=0)
    for column, feature in enumerate(history.plan.features):
        if feature.source in ("hop", "values") and feature.statistic not in ("mean", "difference"):
            is_read[column] = False
    return np.flatnonzero(is_read) if is_read.any() else np.zeros(1, np.int64)


def _boost(
    columns: Int64s,
    rates: Floats,
    n_rows: int,
    seed: int,
    threads: int,
    lesson: _Lesson,
    n_rounds: int,
    check: _Lesson | None,
) -> tuple[Trees, int]:
    """Boost for so many rounds, or for as long as it helps on `check`. Also return their number.

    The classes were sampled at `rates`, which only moves each one's log odds by a constant.
    `n_rows` is the size of the whole sample, of which `lesson` may be a part.
    """
    learning_rate = _BOOSTING.learning_rate * max(n_rows / _MANY_ROWS, 1) ** 0.5
    settings = _BOOSTING._replace(max_rounds=n_rounds, learning_rate=learning_rate)
    lessons = [lesson] if check is None else [lesson, check]
    binned = Binned.of(*(part.inputs for part in lessons), columns=columns)
    labels = np.concatenate([part.labels for part in lessons])
    is_hidden = np.arange(len(labels)) >= len(lesson.labels)
    boosted = boost(binned, labels, len(rates), settings, seed, is_hidden, rates, threads)
    trees = Trees(boosted.forest, boosted.priors - np.log(rates), lesson.inputs.shape[1])
    return trees, boosted.n_rounds


def _on_scale_of(final: Floats, trial: Floats) -> Floats:
    """Return the trial's probabilities, each moved to the same quantile of the final trees'.

    The final trees have learned these rows, so only the trial can show which are wrong. But two
    sets of trees put their probabilities on different scales, and a threshold must suit the final.
    """
    moved = np.empty_like(trial)
    for k in range(trial.shape[1]):
        ranks = np.sort(trial[:, k]).searchsorted(trial[:, k])
        moved[:, k] = np.sort(final[:, k])[ranks]
    return moved / moved.sum(axis=1, keepdims=True)
