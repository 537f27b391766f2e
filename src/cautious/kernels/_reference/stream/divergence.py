"""Jensen-Shannon divergence and its sparse form, which csrc/stream/divergence.h derives."""

import numpy as np

from ..._structures import Floats

#: Added to masses and shares, it makes zero safe and changes a gain by under 1e-27.
_EPSILON = 2.0**-100


def _gain(mass: Floats, share: Floats | float) -> Floats:
    """Return phi(mass + share) - phi(mass) - phi(share), where phi(z) = z ln z."""
    s = mass + _EPSILON
    p = share + _EPSILON
    return s * np.log1p(p / s) + p * np.log1p(s / p)


def merge_costs(mass: Floats, sizes: Floats, values: Floats) -> Floats:
    """Return the cost of adding a document to each class: equation 9 of Slonim et al.

    `mass` is (words, classes), with one row for each of the document's `values`.
    """
    shares = values / (values.sum() or 1)  # equation 1
    costs = _gain(sizes, 1.0) - _gain(mass, shares[:, None]).sum(axis=0)
    return np.where(sizes > 0, np.maximum(costs, 0), np.inf)


def js_divergence(p: Floats, q: Floats, weight: float) -> float:
    """Return equation 10 of Slonim et al., for distributions that sum to 1."""
    mixture = weight * p + (1 - weight) * q
    total = 0.0
    for distribution, share in ((p, weight), (q, 1 - weight)):
        weighted = share * distribution
        support = weighted > 0
        log_ratios = np.log(distribution[support]) - np.log(mixture[support])
        total += float(weighted[support] @ log_ratios)
    return max(total, 0.0)
