"""The last step of a stack: boosted trees over the columns of `summaries`.

A cheap pilot first tests whether trees could add anything. Its randomised trees, and those for few
rows, are grown by scikit-learn, which is slow to import and so is imported on use.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from .._features.boosting import Binned, Boosting, boost
from .._features.forests import joined, to_forest
from ..kernels import _backend
from ..kernels._structures import Array, Flags, Forest, Int32s, Int64s
from ..kernels._threads import in_ranges, over_ranges
from .blend import Blend, BlockPrior, fit_calibrated_blend
from .folds import Folds
from .summaries import Summaries, class_columns

_N_FORESTS = 5  # each leaves out one part of the held-out nodes, and scores that part
_CHUNK_ROWS = 2**13  # summarised and scored at once

_BOOSTING = Boosting(
    max_rounds=300,
    patience=8,
    learning_rate=0.1,
    min_rows=10,
    penalty=5,
    column_share=0.3,
    tree_share=0.55,
)
# Few rows are easy to overfit, and histograms save them no time. So each step is then the mean of
# some trees with random thresholds, which serve all the classes at once.
_FEW_ROWS_PER_CLASS = 1000
_MAX_FEW_ROWS = 5000
_RANDOMISED_SETTINGS = {"max_depth": 6, "max_features": 0.5, "min_samples_leaf": 3}
_RANDOMISED_STEPS = 14
_TREES_PER_STEP = 4
_RANDOMISED_RATE = 0.5

_MIN_HELD_OUT = 200  # nodes, below which no trees are tried
_MAX_CLASSES = 32  # each gets boosted trees of its own
_PILOT_CELLS = 32_000  # rows times classes
_PILOT_TREES = 24
_PILOT_SETTINGS = {"max_depth": 6, "max_features": 0.25, "min_samples_leaf": 10}
# The pilot's threshold, in standard errors, is low, since a false alarm only costs time. It rises
# with that cost, which is by the class, as far as the linear models leave little to gain.
_PILOT_Z = 1.0
_PILOT_Z_PER_CLASS = 0.3
# On a large graph a slight pattern passes that test, and trees would triple the time for a tenth of
# a point. So they must also predict a share of the squared residuals, which rises with their cost.
_MAX_REQUIRED_SHARE = 0.01
_COSTLY_CELLS = 4_000_000  # nodes times classes


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees, and their blend with the linear models."""

    forest: Forest  # the mean of `_N_FORESTS`
    blend: Blend
    width: int  # the number of columns that they read

    def __call__(
        self, summaries: Summaries, nodes: Int64s, linear: Array, prior: Array, threads: int
    ) -> Array:
        """Return the probabilities of `nodes`, given those that the linear models gave them."""
        if not len(nodes):
            return linear
        scores = np.empty_like(linear)

        def fill(start: int, stop: int) -> None:
            rows = summaries(nodes[start:stop], -1, linear[start:stop])
            if rows.shape[1] != self.width:
                raise ValueError("the model is damaged: its trees read other columns than it has")
            scores[start:stop] = _backend.active.forest_scores(self.forest, rows, len(prior))

        in_ranges(fill, len(nodes), _CHUNK_ROWS, threads)
        return self.blend(_blocks(linear, prior, scores), linear[:, :0])[:, 0]

    def weight_of(self, block: str) -> float:
        """Return the blend's weight on the log odds of "linear" or of "trees"."""
        return float(self.blend.weights[block][0]) / 2


def _blocks(linear: Array, prior: Array, scores: Array) -> dict[str, Array]:
    """Return both sets of log odds, halved so that the blend starts from their mean."""
    return {"linear": np.log(linear / prior + 1e-6)[:, None] / 2, "trees": scores[:, None] / 2}


def fit_trees(
    rows: Array, linear: Array, folds: Folds, rng: np.random.Generator, threads: int
) -> tuple[Trees, Array]:
    """Fit trees on the held-out nodes' summaries, `rows`, and their probabilities, `linear`.

    Also return those nodes' new probabilities, each from the trees that did not learn from it.
    """
    labels = folds.held_labels
    part_of = folds.held_folds
    if folds.n_folds <= _N_FORESTS:  # the graph is large, and has too few folds to leave one out
        part_of = np.empty_like(part_of)
        part_of[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels))
    part_of = part_of % _N_FORESTS
    seeds = rng.integers(2**31, size=_N_FORESTS).tolist()
    scores = np.zeros_like(linear)
    grow = grower(rows, labels, folds.n_classes)

    def fit_without(part: int, _stop: int) -> Forest:
        is_hidden = part_of == part
        forest = grow(is_hidden, seeds[part])
        scores[is_hidden] = _backend.active.forest_scores(forest, rows[is_hidden], folds.n_classes)
        return forest

    with over_ranges(threads) as run:
        forest = joined(run(fit_without, _N_FORESTS, 1), 1 / _N_FORESTS)

    # The blend sees the labelled nodes alone, and a held-out one has the same scores in every fold.
    n_labels = len(folds.rows)
    labelled = replace(folds, n_nodes=n_labels, rows=np.arange(n_labels))
    held_position = folds.is_held.cumsum() - 1
    blocks = {
        name: np.broadcast_to(block[held_position], (n_labels, folds.n_folds, folds.n_classes))
        for name, block in _blocks(linear, folds.priors[folds.held_folds], scores).items()
    }
    priors = dict.fromkeys(blocks, BlockPrior(None, positive=True))
    no_structure = linear[held_position, :0]
    blend = fit_calibrated_blend(blocks, priors, no_structure, labelled)
    trees = Trees(forest, blend.last_fold(), rows.shape[1])
    return trees, labelled.held_out(blend(blocks, no_structure))


def pilot_sample(n_held: int, n_classes: int) -> Int64s:
    """Return the held-out nodes that the pilot reads: none if trees are out of the question."""
    if n_held < _MIN_HELD_OUT or not 1 < n_classes <= _MAX_CLASSES:
        return np.zeros(0, np.int64)
    return np.arange(0, n_held, 1 + n_held * n_classes // _PILOT_CELLS)


def explained_share(probabilities: Array, labels: Int32s, prior: Array) -> float:
    """Return the share of the prior's log loss that a model removes: McFadden's R squared."""
    log_likelihood = np.log(probabilities[np.arange(len(labels)), labels]).sum()
    return float(np.clip(1 - log_likelihood / np.log(prior[labels]).sum(), 0, 1))


def is_promising(
    rows: Array,
    probabilities: Array,
    labels: Int32s,
    prior: Array,
    n_nodes: int,
    rng: np.random.Generator,
) -> bool:
    """Return whether a few randomised trees predict the linear models' residuals out of bag."""
    n_classes = len(prior)
    residuals = (labels[:, None] == np.arange(n_classes)) - probabilities
    residuals = class_columns(residuals - residuals.mean(axis=0))
    predicted = _out_of_bag(rows, residuals, rng)
    products = (predicted * residuals).sum(axis=1)

    required_share = _MAX_REQUIRED_SHARE * min(n_nodes * (n_classes - 1) / _COSTLY_CELLS, 1)
    if products.sum() ** 2 < required_share * (predicted**2).sum() * (residuals**2).sum():
        return False
    explained = explained_share(probabilities, labels, prior)
    required_z = _PILOT_Z + _PILOT_Z_PER_CLASS * (n_classes - 1) * explained
    return bool(products.sum() > required_z * np.linalg.norm(products))


def _out_of_bag(rows: Array, targets: Array, rng: np.random.Generator) -> Array:
    """Return each row's mean prediction by the pilot's trees that did not learn from it."""
    from sklearn.tree import ExtraTreeRegressor

    sums = np.zeros_like(targets)
    counts = np.zeros((len(rows), 1))
    for seed in rng.integers(2**31, size=_PILOT_TREES).tolist():
        train, test = np.array_split(rng.permutation(len(rows)), 2)
        tree = ExtraTreeRegressor(**_PILOT_SETTINGS, random_state=seed)
        tree.fit(rows[train], targets[train], check_input=False)
        sums[test] += tree.predict(rows[test], check_input=False).reshape(len(test), -1)
        counts[test] += 1
    sums /= np.maximum(counts, 1)
    return sums


def grower(rows: Array, labels: Int32s, n_classes: int) -> Callable[[Flags, int], Forest]:
    """Return a function that boosts trees on the rows that are not hidden, given those and a seed.

    The trees' scores are log odds beyond the prior.
    """

    def randomised(is_hidden: Flags, seed: int) -> Forest:
        return _boost_randomised(rows[~is_hidden], labels[~is_hidden], n_classes, seed)

    if len(rows) < min(_FEW_ROWS_PER_CLASS * (n_classes - 1), _MAX_FEW_ROWS):
        return randomised
    binned = Binned.of(rows)

    def on_histograms(is_hidden: Flags, seed: int) -> Forest:
        return boost(binned, labels, n_classes, _BOOSTING, seed, is_hidden).forest

    return on_histograms


def _boost_randomised(rows: Array, labels: Int32s, n_classes: int, seed: int) -> Forest:
    """Boost extremely randomised trees, whose leaves each take a damped Newton step."""
    from sklearn.tree import ExtraTreeRegressor

    truth = np.eye(n_classes)[labels]
    random_state = np.random.RandomState(seed)
    scores = np.tile(np.log1p(truth.sum(axis=0)), (len(rows), 1))
    forests = []
    for _ in range(_RANDOMISED_STEPS):
        probabilities = softmax(scores, axis=1)
        residuals = truth - probabilities
        curvatures = probabilities * (1 - probabilities)
        for _ in range(_TREES_PER_STEP):
            learner = ExtraTreeRegressor(**_RANDOMISED_SETTINGS, random_state=random_state)
            tree = learner.fit(rows, residuals, check_input=False).tree_
            leaves = tree.apply(rows)
            counts = tree.n_node_samples
            hessians = np.stack([np.bincount(leaves, c, len(counts)) for c in curvatures.T])
            mean_residuals = tree.value[:, :, 0].T
            values = _RANDOMISED_RATE / _TREES_PER_STEP * counts * mean_residuals / (1 + hessians)
            scores += values.T[leaves]
            forest = to_forest(
                columns=tree.feature,
                thresholds=tree.threshold,
                children=np.c_[tree.children_left, tree.children_right],
                counts=counts,
                depth=tree.max_depth,
                values=values[1:] - values[0],  # so that the first class needs no tree
                first_class=1,
            )
            forests.append(forest)
    return joined(forests)
