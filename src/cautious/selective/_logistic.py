"""Logistic regression on a few columns, with outcomes that may be chances."""

import numpy as np
from scipy.special import expit, logit

from ..kernels._structures import Array, Floats

_N_STEPS = 40
MAX_LOG_ODDS = 10  # which `log_odds` never reaches


def log_odds(chances: Array) -> Floats:
    """Return the logit, kept finite."""
    return logit(np.clip(chances, 1e-4, 1 - 1e-4, dtype=np.float64))


def logistic_regression(inputs: Array, outcomes: Array, defaults: Floats, penalty: float) -> Floats:
    """Return the intercept and then the slopes, which a ridge pulls toward `defaults`.

    Each step takes the curvature of Jaakkola and Jordan's bound, so none overshoots.
    """
    inputs = np.c_[np.ones(len(inputs)), inputs]
    line, ridge = defaults, penalty * np.eye(len(defaults))
    for _ in range(_N_STEPS):
        scores = inputs @ line
        sizes = np.maximum(np.abs(scores), 1e-6)
        curvature = inputs.T * (np.tanh(sizes / 2) / (2 * sizes)) @ inputs + ridge
        gradient = inputs.T @ (expit(scores) - outcomes) + penalty * (line - defaults)
        line = line - np.linalg.solve(curvature, gradient)
    return line
