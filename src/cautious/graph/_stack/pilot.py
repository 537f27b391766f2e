"""A quick look for thresholds and interactions that the linear models missed."""

import numpy as np

from ...kernels._structures import Array, Int32s, Int64s

_FEWEST_ROWS, _MOST_CELLS = 200, 32_000  # rows times classes
_MOST_CLASSES = 32  # each gets boosted trees of its own
#: The bar, in standard errors, is low, since a false alarm only costs time. It rises with that
#: cost, which is by the class, as far as the linear models leave little to gain.
_BAR, _BAR_A_CLASS = 1.0, 0.3
#: On a large graph a slight pattern passes that bar, and trees would triple the time for a tenth of
#: a point. So they must also foretell a share of the squared errors, which rises with their cost.
_MOST_SHARE, _COSTLY_CELLS = 0.01, 4_000_000  # nodes times classes
_TREES = 24
_SETTINGS = {"max_depth": 6, "max_features": 0.25, "min_samples_leaf": 10}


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
        tree = ExtraTreeRegressor(**_SETTINGS, random_state=seed)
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
