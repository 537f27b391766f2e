"""Weights under which the checked rows resemble the traffic, where they differ beyond chance.

The weights are exponential in the rows' traits, and match the traffic's means: entropy balancing.
A penalty on their slopes keeps enough checks in play, so some difference may be left.

References
----------
Hainmueller, "Entropy Balancing for Causal Effects", 2012.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from ..kernels._structures import Array, Floats

_CHANCE = 3.0  # standard errors, which a random sample passes three times in a thousand
_SLIGHT = 0.1  # standard deviations: the usual bar for balance in observational studies
#: The weights leave the worth of this share of the checks, or of so many if that is fewer.
_KEPT_SHARE, _KEPT_CHECKS = 1 / 3, 600
_PENALTIES = 4.0 ** np.arange(3, -4, -1)  # from hardly any weighing to nearly full balance
_TAIL = 0.15  # of the checks: most strangers rank among so many of the lowest
_HINT = 2.0  # standard errors. A false alarm here costs only a little coverage
_NEWTON_STEPS = 4  # each penalty starts from the last one's answer


def differences(checked: Array, traffic: Array, weights: Array | None = None) -> Floats:
    """Each trait's mean in the traffic less the checks', standardised; 0 if within chance."""
    if not len(checked) or not len(traffic):
        return np.zeros(checked.shape[1])
    gaps = traffic.mean(axis=0) - np.average(checked, axis=0, weights=weights)
    gaps = gaps / _spread(checked, traffic)
    chance = _CHANCE * np.sqrt(1 / len(checked) + 1 / len(traffic))
    return np.where(abs(gaps) > max(chance, _SLIGHT), gaps, 0)


def balancing_weights(checked: Array, traffic: Array) -> Floats:
    """A weight for each checked row, with a mean of 1. The arguments are (rows, traits)."""
    n, differs = len(checked), differences(checked, traffic) != 0
    weights = np.ones(n)
    if not differs.any():
        return weights
    gaps = ((checked - traffic.mean(axis=0)) / _spread(checked, traffic))[:, differs]
    slopes = np.zeros(gaps.shape[1])
    for penalty in _PENALTIES:
        for _ in range(_NEWTON_STEPS):
            slopes = _newton_step(gaps, slopes, penalty)
        shares = softmax(gaps @ slopes)
        if 1 / (shares @ shares) < min(_KEPT_SHARE * n, _KEPT_CHECKS):
            break
        weights = np.maximum(n * shares, 1e-6)
    return weights


def has_longer_tail(checked: Array, weights: Array, traffic: Array) -> bool:
    """Whether more of the traffic is as low as the lowest checks than chance easily gives."""
    order = np.argsort(checked)
    low = checked[order[np.searchsorted(weights[order].cumsum(), _TAIL * weights.sum())]]
    variance = _TAIL * (1 - _TAIL) * (weights @ weights / weights.sum() ** 2 + 1 / len(traffic))
    return bool(np.mean(traffic < low) > _TAIL + _HINT * np.sqrt(variance))


def _spread(checked: Array, traffic: Array) -> Floats:
    return np.concatenate([checked, traffic]).std(axis=0) + 1e-4  # less than that is rounding


def _newton_step(gaps: Floats, slopes: Floats, penalty: float) -> Floats:
    """Towards the least of the dual problem. A rare trait makes a whole step overshoot."""
    shares = softmax(gaps @ slopes)
    mean = shares @ gaps
    curvature = (gaps.T * shares) @ gaps - np.outer(mean, mean) + penalty * np.eye(len(slopes))
    step = np.linalg.solve(curvature, mean + penalty * slopes)
    tries = slopes - np.array([1, 1 / 4, 1 / 16, 0])[:, None] * step
    return tries[np.argmin(logsumexp(tries @ gaps.T, axis=1) + penalty * (tries**2).sum(1) / 2)]
