"""The weights of several views of the same rows, fitted as a conditional logit (McFadden)."""

import numpy as np
from scipy import optimize
from scipy.special import logsumexp

from ..kernels._structures import Array


def blend_weights(views: Array, classes: Array, defaults: Array, penalty: float) -> Array:
    """Return the weights, none negative, under which the softmax makes `classes` likeliest.

    Parameters
    ----------
    views : array of shape (rows, classes, views)
        Scores like log probabilities, from models that did not learn these rows.
    classes : array of shape (rows,)
    defaults : array of shape (views,)
        The weights are pulled toward these, by a ridge of strength `penalty`.
    """
    of_truth = views[np.arange(len(classes)), classes].sum(axis=0, dtype=np.float64)

    def loss(weights: Array) -> tuple[float, Array]:
        scores = (views @ weights.astype(np.float32)).astype(np.float64)
        totals = logsumexp(scores, axis=1, keepdims=True)
        expected = np.exp(scores - totals).ravel() @ views.reshape(-1, len(weights))
        gap = weights - defaults
        value = totals.sum() - of_truth @ weights + penalty / 2 * gap @ gap
        return value, expected - of_truth + penalty * gap

    bounds = [(0, None)] * len(defaults)
    result = optimize.minimize(loss, defaults, jac=True, bounds=bounds, tol=1e-5)
    return result.x.astype(np.float32)
