"""Jensen-Shannon divergence and its sparse form, which csrc/divergence.h derives."""

import numpy as np

from .._structures import Floats

FLOOR = 2.0**-100


def levels(values: Floats) -> Floats:
    """A logarithm, shifted so that it is 0 at 0."""
    return np.log1p(values / FLOOR)


def costs_of_shares(mass: Floats, mass_levels: Floats, sizes: Floats, shares: Floats) -> Floats:
    """Equation 9 of Slonim et al., times the documents learned plus one."""
    s, p, n = mass + FLOOR, shares[:, None], sizes + FLOOR
    gains = ((s + p) * np.log1p(p / s) + p * (mass_levels - levels(p))).sum(axis=0)
    costs = np.maximum(np.log1p(n) + n * np.log1p(1 / n) - gains, 0)
    costs[sizes == 0] = np.inf
    return costs


def merge_costs(mass: Floats, sizes: Floats, values: Floats) -> Floats:
    """Each class's cost for a document. `mass` has one row for each of its `values`."""
    return costs_of_shares(mass, levels(mass), sizes, values / (values.sum() or 1))


def js_divergence(p: Floats, q: Floats, weight: float) -> float:
    """Equation 10 of Slonim et al., for distributions that sum to 1."""
    mixture = weight * p + (1 - weight) * q
    total = 0.0
    for side, part in ((p, weight * p), (q, (1 - weight) * q)):
        used = part > 0
        total += float(part[used] @ (np.log(side[used]) - np.log(mixture[used])))
    return max(total, 0.0)
