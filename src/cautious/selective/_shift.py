"""Importance weights under which calibration samples resemble the traffic, under covariate shift.

The weights are exponential in the rows' covariates, and match the traffic's means: entropy
balancing. A penalty on their slopes keeps enough samples in play, so some difference may be left.
Arrays called `sampled` and `traffic` have the shape (rows, covariates) unless stated.

References
----------
Hainmueller, "Entropy Balancing for Causal Effects", 2012.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from ..kernels._structures import Array, Floats

_CHANCE = 3.0  # standard errors, which a random sample passes three times in a thousand
_SLIGHT = 0.1  # standard deviations: the usual bar for balance in observational studies
#: The weights leave an effective sample size of this share of the samples, or of so many if fewer.
_KEPT_SHARE = 1 / 3
_KEPT_SAMPLES = 600
_PENALTIES = 4.0 ** np.arange(3, -4, -1)  # from hardly any weighting to nearly full balance
_NEWTON_STEPS = 4  # each penalty starts from the last one's answer
_STEP_SIZES = np.array([1, 1 / 4, 1 / 16, 0])  # a rare covariate makes a whole step overshoot


def differences(sampled: Array, traffic: Array, weights: Array | None = None) -> Floats:
    """Return each covariate's standardised mean difference, or 0 where it is within chance.

    It is positive where the traffic's mean is the higher. `weights` are those of `sampled`.
    """
    if not len(sampled) or not len(traffic):
        return np.zeros(sampled.shape[1])
    gaps = traffic.mean(axis=0) - np.average(sampled, axis=0, weights=weights)
    gaps = gaps / _spread(sampled, traffic)
    chance = _CHANCE * np.sqrt(1 / len(sampled) + 1 / len(traffic))
    return np.where(abs(gaps) > max(chance, _SLIGHT), gaps, 0)


def balancing_weights(sampled: Array, traffic: Array) -> Floats:
    """Return a weight for each sample, with a mean of 1. All are 1 if nothing differs."""
    n = len(sampled)
    weights = np.ones(n)
    differs = differences(sampled, traffic) != 0
    if not differs.any():
        return weights
    gaps = ((sampled - traffic.mean(axis=0)) / _spread(sampled, traffic))[:, differs]
    slopes = np.zeros(gaps.shape[1])
    for penalty in _PENALTIES:
        for _ in range(_NEWTON_STEPS):
            slopes = _newton_step(gaps, slopes, penalty)
        shares = softmax(gaps @ slopes)
        n_effective = 1 / (shares @ shares)
        if n_effective < min(_KEPT_SHARE * n, _KEPT_SAMPLES):
            break
        weights = np.maximum(n * shares, 1e-6)
    return weights


def _spread(sampled: Array, traffic: Array) -> Floats:
    return np.concatenate([sampled, traffic]).std(axis=0) + 1e-4  # less than that is rounding


def _newton_step(gaps: Floats, slopes: Floats, penalty: float) -> Floats:
    """Return slopes that are nearer the minimum of the penalised dual problem."""
    shares = softmax(gaps @ slopes)
    mean = shares @ gaps
    curvature = (gaps.T * shares) @ gaps - np.outer(mean, mean) + penalty * np.eye(len(slopes))
    step = np.linalg.solve(curvature, mean + penalty * slopes)
    trials = slopes - _STEP_SIZES[:, None] * step
    losses = logsumexp(trials @ gaps.T, axis=1) + penalty * (trials**2).sum(1) / 2
    return trials[np.argmin(losses)]
