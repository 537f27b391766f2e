"""Boosted trees over the summaries, and their predictions for the latest labels.

After a fit, rows keep coming and labels may not. So the trees also learn from rows whose latest
labels are hidden, and the held-out rows see no label that was not known before the first of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from .._features.forests import MAX_DEPTH, forest_of
from ..kernels import _backend
from ..kernels._structures import Array, Flags, Floats, Forest, Int32s, Int64s
from .history import History

MIN_LABELS = 20
_HELD_OUT_SHARE = 0.25
#: The trees learn from at most so many rows, which are the latest. The rare classes are kept whole
#: for longer, so that they have as many again.
_MOST_ROWS = 100_000
_MOST_HELD_OUT = 50_000
#: For how much of the labelled rows no new label comes. Each row is learned under one of these.
_PAUSES = 0, 1 / 12, 1 / 3
_BLANK_CELL = -1e29  # below any number
_SETTINGS = {
    "learning_rate": 0.08,
    "max_leaf_nodes": 16,
    "max_depth": MAX_DEPTH,
    "min_samples_leaf": 20,
    "l2_regularization": 10,
    "max_features": 0.2,
    "max_bins": 63,
}
_MOST_ROUNDS = 300
_PATIENCE = 15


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


def fit_trees(
    history: History, cells: Floats, labels: Int32s, split: Split, seed: int, threads: int
) -> tuple[Trees, Floats]:
    """Return the trees, and the probabilities of the held-out rows."""
    rng = np.random.default_rng(seed)
    times = history.log.times
    n_classes = len(history.plan.label_values)
    width = len(history.plan.features) + cells.shape[1]

    def summaries(rows: Int64s, cutoffs: Floats | None) -> Array:
        out = np.empty((len(rows), width), np.float32)
        for positions, found in history.summaries(rows, width, cutoffs):
            out[positions] = found
        return with_cells(out, cells[rows])

    held_out = summaries(split.held_out, np.minimum(times, split.start))
    rows, weights = _thinned(split.rows, labels, rng)
    inputs = np.empty((len(rows), width), np.float32)
    draws = rng.integers(len(_PAUSES), size=len(rows))
    for draw, pause in reversed([*enumerate(_PAUSES)]):  # the last leaves the sums ready for use
        cutoffs = _paused(times, times[split.rows], pause, rng) if pause else None
        inputs[draws == draw] = summaries(rows[draws == draw], cutoffs)

    columns = _worth_reading(history, inputs)
    is_earlier = np.isin(rows, split.earlier)
    seed = int(rng.integers(2**31))
    check = held_out, labels[split.held_out]
    trial, n_rounds = _boost(
        inputs[is_earlier],
        labels[rows[is_earlier]],
        weights[is_earlier],
        columns,
        n_classes,
        seed,
        threads,
        check=check,
    )
    trees, _ = _boost(
        inputs, labels[rows], weights, columns, n_classes, seed, threads, n_rounds=n_rounds
    )
    return trees, _on_scale_of(trees(held_out), trial(held_out))


def _thinned(rows: Int64s, labels: Int32s, rng: np.random.Generator) -> tuple[Int64s, Floats]:
    """Return a sample in which small classes are whole, and how many rows each stands for."""
    sizes = np.bincount(labels[rows])
    most = _MOST_ROWS / int(np.count_nonzero(sizes))
    rates = np.minimum(most / np.maximum(sizes, 1), 1)[labels[rows]]
    is_kept = rng.random(len(rows)) < rates
    return rows[is_kept], 1 / rates[is_kept]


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
    inputs: Array,
    labels: Int32s,
    weights: Floats,
    columns: Int64s,
    n_classes: int,
    seed: int,
    threads: int,
    *,
    check: tuple[Array, Int32s] | None = None,
    n_rounds: int = _MOST_ROUNDS,
) -> tuple[Trees, int]:
    """Boost for so many rounds, or for as long as it helps on `check`. Also return their number."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    # One made-up row of each class, so that no class is missing.
    X = np.vstack([inputs[:, columns], np.tile(inputs[:1, columns], (n_classes, 1))])
    y = np.r_[labels, np.arange(n_classes)]
    weights = np.r_[weights, np.ones(n_classes)]
    model = HistGradientBoostingClassifier(
        **_SETTINGS,
        max_iter=max(n_rounds, 1),
        early_stopping=check is not None,
        n_iter_no_change=_PATIENCE,
        random_state=seed,
    )
    checked = {} if check is None else {"X_val": check[0][:, columns], "y_val": check[1]}
    with threadpool_limits(threads, "openmp"):
        model.fit(X, y, sample_weight=weights if weights.max() > 1 else None, **checked)
    if check is not None:
        n_rounds = max(int(np.argmax(model.validation_score_)), 1)
    forest = forest_of(model, n_rounds)
    forest = forest._replace(columns=columns[forest.columns].astype(np.int32))
    return Trees(forest, np.log(np.bincount(y, weights)), inputs.shape[1]), n_rounds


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
