"""The last step of a stack: boosted trees over a node's columns and summaries of its neighbours'.

References
----------
Tang et al., "GADBench: Revisiting and Benchmarking Supervised Graph Anomaly Detection", 2023.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from ..kernels import _backend
from ..kernels._reference.graph.forest import descend
from ..kernels._structures import Array, Forest, Int32s, Int64s
from ..kernels._threads import in_ranges, over_ranges
from .blend import Blend, Role, calibrated, fit_blend
from .features import SUMMARISED
from .folds import Runs, class_sums
from .propagation import Relation, Sent, Spreader

_LEVELS_IN_A_UNIT = (
    4096  # in a unit. Closer values differ by rounding, which no threshold should follow
)
_CHANNEL_COLUMNS = 192  # for the attributes of single channels, beside those of all together
_MOST_CHANNELS = 8
STATISTICS = "mean", "spread", "highest", "lowest"


class Block(NamedTuple):
    """Some columns. They are of the attributes and then the degree, of classes, or of links."""

    of: str  # "own", "attributes", "labels", "guesses", "degree" or "odds"
    statistic: str | None
    channel: int | None  # None for all together
    values: Array


def _mean(spreader: Spreader, relation: Relation, sent: Sent, nodes: Int64s) -> Array:
    sums = spreader.sum(relation, sent, nodes)
    sums /= np.maximum(relation.degrees[nodes, None], 1e-20)
    return sums


class Around:
    """The columns that no label enters."""

    def __init__(self, table: Array, spreader: Spreader | None) -> None:
        self.table, self.spreader = table, spreader
        if spreader is not None:
            values = np.c_[table[:, :SUMMARISED], np.log1p(spreader.degrees)]
            self.sent, self.means = spreader.send(values), spreader.send(spreader.mean(values))
            self.squares = None if spreader.members is None else spreader.send(values**2)

    def blocks(self, nodes: Int64s) -> Iterator[Block]:
        yield Block("own", None, None, self.table[nodes])
        if (spreader := self.spreader) is None:
            return
        if spreader.links is not None:
            summaries = spreader.summaries(self.sent, nodes)
            for i, statistic in enumerate(STATISTICS):
                yield Block("attributes", statistic, None, summaries[:, i])
        two_hops = _mean(spreader, spreader.union, self.means, nodes)
        yield Block("attributes", "two hops", None, two_hops)
        room = _CHANNEL_COLUMNS // self.sent.nodes.shape[1]
        for channel, relation in relations(spreader):
            yield Block("degree", None, channel, np.log1p(relation.degrees[nodes, None]))
            if (channel is not None or spreader.links is None) and (room := room - 1) >= 0:
                mean = _mean(spreader, relation, self.sent, nodes)
                yield Block("attributes", "mean", channel, mean)
                if self.squares and relation.shares and (room := room - 1) >= 0:
                    variance = _mean(spreader, relation, self.squares, nodes) - mean**2
                    yield Block("attributes", "variance", channel, variance)


class Labels:
    """The columns of the neighbours' labels and guesses, in every run."""

    def __init__(self, spreader: Spreader, runs: Runs, probabilities: Array, prior: Array) -> None:
        self.spreader, self.prior, self.shape = spreader, prior, probabilities.shape[1:]
        guesses = runs.clamp(probabilities.copy())
        self.labels, self.guesses = spreader.send(runs.labelled()), spreader.send(guesses)
        self.means = spreader.send(
            spreader.sum(spreader.union, self.guesses, scale=spreader.inverse)
        )

    def blocks(self, nodes: Int64s, run: Array | int) -> Iterator[Block]:
        def chosen(rows: Array) -> Array:
            return rows.reshape(len(rows), *self.shape)[np.arange(len(rows)), run]

        spreader = self.spreader
        two_hops = spreader.sum(spreader.union, self.means, nodes, spreader.inverse)
        two_hops -= spreader.echo[nodes, None] * self.guesses.nodes[nodes]
        yield Block("guesses", "two hops", None, each_class(chosen(two_hops)))
        for channel, relation in relations(spreader):
            counts = chosen(spreader.sum(relation, self.labels, nodes)).clip(0)
            shares = (counts + self.prior) / (class_sums(counts) + 1)
            guesses = chosen(_mean(spreader, relation, self.guesses, nodes))
            yield Block("labels", "count", channel, np.log1p(counts))
            yield Block("labels", "share", channel, each_class(shares))
            yield Block("guesses", "mean", channel, each_class(guesses))


def relations(spreader: Spreader) -> list[tuple[int | None, Relation]]:
    """All channels together, and the strongest by themselves."""
    channels = [(c, spreader.channels[c]) for c in spreader.ranking[:_MOST_CHANNELS]]
    if len(channels) == 1 and spreader.links is not None:
        return [(None, spreader.union)]
    return [*[(None, spreader.union)] * (len(channels) > 1), *channels]


def each_class(shares: Array) -> Array:
    """Of two shares, one says all."""
    return shares[:, 1:] if shares.shape[1] == 2 else shares


class Summaries(NamedTuple):
    around: Around
    labels: Labels | None

    def blocks(self, nodes: Int64s, run: Array | int, probabilities: Array) -> list[Block]:
        """`probabilities` are the linear models', for those nodes in that run."""
        odds = np.log(probabilities) - np.log1p(1e-6 - probabilities)
        labels = self.labels.blocks(nodes, run) if self.labels else ()
        return [*self.around.blocks(nodes), *labels, Block("odds", None, None, each_class(odds))]

    def __call__(self, nodes: Int64s, run: Array | int, probabilities: Array) -> Array:
        return as_rows(self.blocks(nodes, run, probabilities))


def as_rows(blocks: list[Block]) -> Array:
    rows = np.concatenate([block.values for block in blocks], axis=1, dtype=np.float32)
    rows *= _LEVELS_IN_A_UNIT
    np.rint(rows, out=rows)
    rows /= _LEVELS_IN_A_UNIT
    return np.ascontiguousarray(rows)


MAX_DEPTH = 8
_SETTINGS = {
    "max_iter": 300,
    "learning_rate": 0.1,
    "max_leaf_nodes": 16,
    "max_depth": MAX_DEPTH,
    "min_samples_leaf": 10,
    "l2_regularization": 5,
    "max_features": 0.3,
    "max_bins": 63,
    "early_stopping": True,
    "n_iter_no_change": 8,
}
#: Few rows are easy to overfit, and histograms save them no time. So each step is the mean of some
#: trees with random thresholds, which serve all the classes at once.
_FEW_ROWS_A_CLASS, _MOST_FEW_ROWS = 1000, 5000
_RANDOM = {"max_depth": 6, "max_features": 0.5, "min_samples_leaf": 3}
_STEPS, _TREES_A_STEP, _RATE = 14, 4, 0.5


def grow(rows: Array, labels: Int32s, is_hidden: Array, n_classes: int, seed: int) -> Forest:
    """From the rows that are not hidden. Its scores are log odds beside the classes' shares."""
    if len(rows) < min(_FEW_ROWS_A_CLASS * (n_classes - 1), _MOST_FEW_ROWS):
        return _at_random(rows[~is_hidden], labels[~is_hidden], n_classes, seed)
    return _by_histograms(rows, labels, is_hidden, n_classes, seed)


def _at_random(rows: Array, labels: Int32s, n_classes: int, seed: int) -> Forest:
    from sklearn.tree import ExtraTreeRegressor  # slow to import

    truth, state, trees = np.eye(n_classes)[labels], np.random.RandomState(seed), []
    scores = np.tile(np.log1p(truth.sum(axis=0)), (len(rows), 1))
    for _ in range(_STEPS):
        shares = softmax(scores, axis=1)
        errors, curvatures = truth - shares, shares * (1 - shares)
        for _ in range(_TREES_A_STEP):
            learner = ExtraTreeRegressor(**_RANDOM, random_state=state)
            tree = learner.fit(rows, errors, check_input=False).tree_
            leaves, counts = tree.apply(rows), tree.n_node_samples
            damping = 1 + np.stack([np.bincount(leaves, own, len(counts)) for own in curvatures.T])
            values = _RATE / _TREES_A_STEP * counts * tree.value[:, :, 0].T / damping  # Newton's
            scores += values.T[leaves]
            splits = tree.feature, tree.threshold, np.c_[tree.children_left, tree.children_right]
            trees.append(_trees(*splits, counts, tree.max_depth, values[1:] - values[0], first=1))
    return joined(trees)


def _by_histograms(
    rows: Array, labels: Int32s, is_hidden: Array, n_classes: int, seed: int
) -> Forest:
    """For as long as it helps on the hidden rows."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    # One made-up row of each class, so that no class is missing.
    X = np.concatenate([rows[~is_hidden], np.tile(rows.mean(axis=0), (n_classes, 1))])
    y = np.concatenate([labels[~is_hidden], np.arange(n_classes)])
    model = HistGradientBoostingClassifier(**_SETTINGS, random_state=seed)
    with threadpool_limits(1, "openmp"):  # a child that is forked after OpenMP's threads would hang
        model.fit(X, y, X_val=rows[is_hidden], y_val=labels[is_hidden])
    return forest_of(model, int(np.argmax(model.validation_score_)))


def forest_of(model: Any, n_rounds: int) -> Forest:
    """scikit-learn has no public view of these trees, so a test holds this to its predictions."""
    first = int(model.n_trees_per_iteration_ == 1)
    rounds = model._predictors[:n_rounds]
    return joined([_tree(p.nodes, k) for own in rounds for k, p in enumerate(own, first)])


def _tree(nodes: Array, k: int) -> Forest:
    splits = nodes["feature_idx"], nodes["num_threshold"], np.c_[nodes["left"], nodes["right"]]
    return _trees(*splits, nodes["count"], nodes["depth"].max(), nodes["value"][None], first=k)


def _trees(
    columns: Array,
    exact: Array,
    children: Array,
    counts: Array,
    depth: int,
    values: Array,
    first: int,
) -> Forest:
    """A tree of one shape for each row of the leaves' `values`, from the class `first` on."""
    is_leaf, children = children[:, 0] <= 0, children.astype(np.int32)
    children[is_leaf], counts = np.flatnonzero(is_leaf)[:, None], counts.astype(np.float64)
    for _ in range(depth):
        values = (values * counts)[:, children].sum(axis=2) / counts[children].sum(axis=1)
    # A float32 is above a threshold just if it is above the next float32 down from it.
    thresholds = (exact := exact.clip(-1e30, 1e30)).astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
    splits = columns.clip(0).astype(np.int32), thresholds, children
    root, depths = np.array([[0], [depth]], np.int32)
    by_class = enumerate(values.astype(np.float32), first)
    return joined(
        [Forest(root, depths, np.array([k], np.int32), *splits, own) for k, own in by_class]
    )


def joined(forests: list[Forest], weight: float = 1) -> Forest:
    whole, real = np.zeros(0, np.int32), np.zeros(0, np.float32)
    parts, start = [Forest(whole, whole, whole, whole, real, whole.reshape(0, 2), real)], 0
    for own in forests:
        moved = {"roots": own.roots + start, "children": own.children + start}
        parts.append(own._replace(**moved, values=own.values * np.float32(weight)))
        start += len(own.values)
    return Forest(*map(np.concatenate, zip(*parts, strict=True)))


def credits(forest: Forest, rows: Array, signs: Array) -> Array:
    """What each column adds to each row's scores, summed with (rows, classes) `signs`.

    A split is credited with the change in the mean score, from its node to the child that is taken
    (Saabas, "Interpreting Random Forests", 2014).
    """
    at, signs = np.tile(forest.roots, (len(rows), 1)), signs[:, forest.classes]
    total, starts = np.zeros(rows.size), np.arange(len(rows))[:, None] * rows.shape[1]
    for _ in range(forest.depths.max(initial=0)):
        below = descend(forest, rows, at)
        changes = (forest.values[below] - forest.values[at]) * signs
        total += np.bincount((starts + forest.columns[at]).ravel(), changes.ravel(), rows.size)
        at = below
    return total.reshape(rows.shape)


_FEWEST_ROWS, _MOST_CELLS = 200, 32_000  # rows times classes
_MOST_CLASSES = 32  # each gets boosted trees of its own
#: The bar, in standard errors, is low, since a false alarm only costs time. It rises with that
#: cost, which is by the class, as far as the linear models leave little to gain.
_BAR, _BAR_A_CLASS = 1.0, 0.3
#: On a large graph a slight pattern passes that bar, and trees would triple the time for a tenth of
#: a point. So they must also foretell a share of the squared errors, which rises with their cost.
_MOST_SHARE, _COSTLY_CELLS = 0.01, 4_000_000  # nodes times classes
_TREES = 24
_PILOT_SETTINGS = {"max_depth": 6, "max_features": 0.25, "min_samples_leaf": 10}


def sample(n_held: int, n_classes: int) -> Int64s:
    """Which held-out nodes to look at. There are none where trees are out of the question."""
    is_possible = n_held >= _FEWEST_ROWS and 1 < n_classes <= _MOST_CLASSES
    return np.arange(0, n_held * is_possible, 1 + n_held * n_classes // _MOST_CELLS)


def explained(probabilities: Array, labels: Int32s, prior: Array) -> float:
    """The share of the log loss that the models took away: McFadden's R squared."""
    left = np.log(probabilities[np.arange(len(labels)), labels]).sum()
    return float(np.clip(1 - left / np.log(prior[labels]).sum(), 0, 1))


def is_promising(
    rows: Array,
    probabilities: Array,
    labels: Int32s,
    prior: Array,
    n_nodes: int,
    rng: np.random.Generator,
) -> bool:
    """Whether a few randomised trees foretell the errors of the rows that they did not draw."""
    from sklearn.tree import ExtraTreeRegressor  # slow to import

    errors = (labels[:, None] == np.arange(len(prior))) - probabilities
    errors = (errors - errors.mean(axis=0))[:, int(len(prior) == 2) :]
    foretold, times = np.zeros_like(errors), np.zeros((len(rows), 1))
    for seed in rng.integers(2**31, size=_TREES).tolist():
        drawn, left = np.array_split(rng.permutation(len(rows)), 2)
        tree = ExtraTreeRegressor(**_PILOT_SETTINGS, random_state=seed)
        tree.fit(rows[drawn], errors[drawn], check_input=False)
        foretold[left] += tree.predict(rows[left], check_input=False).reshape(len(left), -1)
        times[left] += 1
    foretold /= np.maximum(times, 1)
    products = (foretold * errors).sum(axis=1)
    share = _MOST_SHARE * min(n_nodes * (len(prior) - 1) / _COSTLY_CELLS, 1)
    if products.sum() ** 2 < share * (foretold**2).sum() * (errors**2).sum():
        return False
    bar = _BAR + _BAR_A_CLASS * (len(prior) - 1) * explained(probabilities, labels, prior)
    return bool(products.sum() > bar * np.linalg.norm(products))


_FOLDS, _CHUNK_ROWS = 5, 2**13


@dataclass(frozen=True, eq=False)
class Trees:
    forest: Forest  # the mean of one for each fold
    blend: Blend
    width: int

    def __call__(
        self, summaries: Summaries, nodes: Int64s, linear: Array, prior: Array, threads: int
    ) -> Array:
        """Some nodes' probabilities, from those that the linear models gave them."""
        scores = np.empty_like(linear)

        def fill(start: int, stop: int) -> None:
            rows = summaries(nodes[start:stop], -1, linear[start:stop])
            if rows.shape[1] != self.width:
                raise ValueError("the model is damaged: its trees read other columns than it has")
            scores[start:stop] = _backend.active.forest_scores(self.forest, rows, len(prior))

        in_ranges(fill, len(nodes), _CHUNK_ROWS, threads)
        return self.blend(_blocks(linear, prior, scores), linear[:, :0])[:, 0]

    @property
    def weights(self) -> tuple[float, float]:
        """Those of the linear models' log odds, and of the trees'."""
        linear, trees = (float(self.blend.weights[name][0]) / 2 for name in ("linear", "trees"))
        return linear, trees


def _blocks(linear: Array, prior: Array, scores: Array) -> dict[str, Array]:
    """Halved, so that the blend starts from their mean."""
    return {"linear": np.log(linear / prior + 1e-6)[:, None] / 2, "trees": scores[:, None] / 2}


def fit_trees(
    rows: Array, linear: Array, runs: Runs, rng: np.random.Generator, threads: int
) -> tuple[Trees, Array]:
    """From the held-out nodes' summaries and probabilities. Also gives their new probabilities.

    Each is scored by the trees that did not learn from it.
    """
    labels, fold = runs.labels[runs.is_held], runs.fold[runs.is_held]
    if runs.n_runs <= _FOLDS:  # the graph is large, and ran too few folds to leave one out
        fold = np.empty_like(fold)
        fold[np.lexsort((rng.random(len(fold)), labels))] = np.arange(len(fold))
    fold, seeds = fold % _FOLDS, rng.integers(2**31, size=_FOLDS).tolist()
    scores = np.zeros_like(linear)

    def fit(own: int, _: int) -> Forest:
        forest = grow(rows, labels, is_hidden := fold == own, runs.n_classes, seeds[own])
        scores[is_hidden] = _backend.active.forest_scores(forest, rows[is_hidden], runs.n_classes)
        return forest

    with over_ranges(threads) as run:
        forest = joined(run(fit, _FOLDS, 1), 1 / _FOLDS)

    # The blend sees the known nodes alone, and a held-out one has the same scores in every run.
    known = replace(runs, n_nodes=len(runs.rows), rows=np.arange(len(runs.rows)))
    place, shape = runs.is_held.cumsum() - 1, (known.n_nodes, runs.n_runs, runs.n_classes)
    held = _blocks(linear, runs.priors[runs.fold[runs.is_held]], scores)
    blocks = {name: np.broadcast_to(block[place], shape) for name, block in held.items()}
    roles, nothing = dict.fromkeys(blocks, Role(None, positive=True)), linear[place, :0]
    blend = calibrated(fit_blend(blocks, roles, nothing, known), blocks, nothing, known)
    return Trees(forest, blend.last_run(), rows.shape[1]), known.held_out(blend(blocks, nothing))
