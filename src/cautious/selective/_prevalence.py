"""What some traffic is made of, told from a classifier's outputs alone (quantification).

References
----------
Saerens, Latinne and Decaestecker, "Adjusting the Outputs of a Classifier to New a Priori
Probabilities", 2002.
González-Castro, Alaiz-Rodríguez and Alegre, "Class Distribution Estimation Based on the Hellinger
Distance", 2013.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..kernels._structures import Array, Floats

#: Pearson's chi-squared for each degree of freedom, up to which the classes' shares count as equal.
#: Unknown classes change them too, and weights for that would hide those classes.
_USUAL_CHI_SQUARED = 2.5
_SHIFT_STEPS = 4  # of expectation maximisation. More would fit the noise of a few labels

_FARTHEST = 1.5  # standard deviations that a row counts for, so that a few far ones do not
_FAR = 0.85  # standard deviations, which about half of the traffic out of scope gives
_FAR_DEVIATIONS = 2.5  # a test at under 1%, since an alarm stops every answer
#: A few dozen examples could not prove even a large drop, so a lenient test takes them for so many.
_FEWEST_BELIEVED = 55

_MIN_EXAMPLES = 10
_BIN_LEVELS = np.array([0.25, 0.5, 0.7, 0.82, 0.9, 0.96])  # quantiles of the rows in scope
#: Where the examples alone leave the share a larger standard error, they cannot tell it.
_MAX_ERROR = 0.15
#: Each row's score rests on the other rows, so every pair counts twice in their variance.
_DEPENDENCE = 2.0

# The prior on the share that is out of scope.
_SHARES = np.linspace(0, 0.95, 39)
#: By the number of classes. A task of only two has seldom missed one.
_ODDS_OF_ANY = (2, 3, 10), (0.01, 0.15, 0.5)
_USUAL_SHARE = 0.15  # the scale of its exponential part
_FLAT_PART = 0.05
# The prior on the loss: how much nearer to the rows in scope the real ones lie than the examples,
# as a share of the examples' gap. A few classes say less of any others than many do.
_LOSSES = np.linspace(-0.5, 0.5, 11)
_USUAL_LOSS = 0.05
_LOSS_ERROR = 0.08
_LOSS_ERROR_OF_A_CLASS = 0.5


def label_shift_weights(true: Array, predicted: Array, of_traffic: Array) -> Floats:
    """Return a weight for each labelled row's class, so that they are predicted as the traffic is.

    The arguments are class numbers: the labelled rows' true and predicted ones, and those that are
    predicted for the traffic. All weights are 1 unless the two differ by more than chance.
    """
    names, columns = np.unique(np.r_[predicted, of_traffic], return_inverse=True)
    labelled, traffic = np.split(columns, [len(predicted)])
    counts = np.array([np.bincount(part, minlength=len(names)) for part in (labelled, traffic)])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_squared = (np.square(counts - expected) / expected).sum()
    usual = _USUAL_CHI_SQUARED * (len(names) - 1)
    weights = np.ones(len(true))
    if chi_squared <= usual or len(names) == 1:
        return weights
    for _ in range(_SHIFT_STEPS):
        ratios = (counts[1, labelled] + 1) / np.bincount(labelled, weights)[labelled]
        weights *= np.bincount(true, ratios)[true] / np.bincount(true)[true]
    return 1 + (1 - (usual / chi_squared) ** 2) * (weights / weights.mean() - 1)


def is_far_below(traffic: Floats, inside: Floats, weights: Floats, *, is_strict: bool) -> bool:
    """Return whether the traffic's scores are surely below the examples', and may be far below."""
    usual, variance, n_inside = _moments(inside, weights)
    if not is_strict:
        n_inside = max(n_inside, _FEWEST_BELIEVED)
    error = np.sqrt(_DEPENDENCE / n_inside + 1 / len(traffic))
    margin = _FAR_DEVIATIONS * error
    traffic, inside = (
        ((scores - usual) / np.sqrt(variance + 1e-12)).clip(-_FARTHEST, _FARTHEST)
        for scores in (traffic, inside)
    )
    return bool(np.average(inside, weights=weights) - traffic.mean() > max(margin, _FAR - margin))


def _moments(scores: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the mean, the variance and the effective sample size."""
    mean = float(np.average(scores, weights=weights))
    variance = float(np.average(np.square(scores - mean), weights=weights))
    return mean, variance, float(weights.sum() ** 2 / np.square(weights).sum())


class Mixture(NamedTuple):
    """Some traffic, as a mixture of rows in scope and out of scope.

    A row's *score* is the log of a likelihood ratio, which is higher out of scope.
    """

    #: The chance of each share above 0, and of each loss. The rest is the chance of no such rows.
    posterior: Floats
    gap: float  # between the mean scores of the two kinds of example

    @classmethod
    def of(
        cls, traffic: Floats, inside: Floats, weights: Floats, outside: Floats, n_classes: int
    ) -> "Mixture | None":
        """Fit the scores of some traffic, or return None if the examples cannot tell.

        `inside` has the scores of examples in scope, which have `weights`. `outside` has those of
        examples out of scope, which belong to `n_classes`.
        """
        if len(outside) < _MIN_EXAMPLES:
            return None
        usual, variance, n_inside = _moments(inside, weights)
        gap = float(outside.mean() - usual)
        if not np.sqrt(variance / n_inside) < _MAX_ERROR * gap:
            return None

        order = np.argsort(inside)
        edges = inside[order][weights[order].cumsum().searchsorted(_BIN_LEVELS * weights.sum())]

        def histogram(scores: Floats, weights: Floats | None = None, extra: float = 0) -> Floats:
            counts = np.bincount(edges.searchsorted(scores), weights, len(edges) + 1) + extra
            return counts / counts.sum()

        of_inside = histogram(inside, weights * n_inside / weights.sum(), extra=0.5)
        of_outside = np.array([histogram(outside - loss * gap, extra=0.5) for loss in _LOSSES])
        mixed = of_inside + _SHARES[:, None, None] * (of_outside - of_inside)
        n = 1 / (_DEPENDENCE / n_inside + _DEPENDENCE / len(traffic))
        fit = np.log(mixed) @ (n * histogram(traffic))
        prior = _prior(n_classes)
        posterior = prior * np.exp(fit - fit.max())

        # Only the belief that the traffic added counts, or a blunt test alone would cost coverage.
        belief = max(1 - (posterior[0].sum() / posterior.sum()) / (prior[0].sum() / prior.sum()), 0)
        return cls(belief * posterior[1:] / posterior[1:].sum(), gap)

    def chances(self, scores: Floats) -> Floats:
        """Return the chance that a row with each score is out of scope."""
        grid = np.linspace(scores.min(), scores.max(), 50)
        # The log likelihood ratio under each loss, as it is between normals of equal variance.
        ratios = (1 - _LOSSES) * (grid[:, None] + _LOSSES * self.gap / 2)
        chances = expit(logit(_SHARES[1:, None]) + ratios[:, None])
        return np.interp(scores, grid, (chances * self.posterior).sum(axis=(1, 2)))


def _prior(n_classes: int) -> Floats:
    """Return the odds of each share and loss."""
    of_share = np.exp(-_SHARES / _USUAL_SHARE) + _FLAT_PART
    of_share *= np.interp(n_classes, *_ODDS_OF_ANY) / of_share[1:].sum()
    of_share[0] = 1
    error = np.hypot(_LOSS_ERROR, _LOSS_ERROR_OF_A_CLASS / np.sqrt(n_classes))
    return of_share[:, None] * np.exp(-0.5 * np.square((_LOSSES - _USUAL_LOSS) / error))
