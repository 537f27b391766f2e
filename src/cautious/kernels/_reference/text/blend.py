"""From a text model's evidence to probabilities.

A class has three views of a document: the linear model's score, the profile's cosine over the best
class's, and the logarithm of the class's size. An embedding adds two more. Their weighted sum goes
through a softmax. The weights are learned from scores taken before each label, by Newton steps
with exponential forgetting.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._structures import Floats
from ..._tables import TermArrays
from .term_table import Gradient, in_order_sum
from .terms import Float32s

#: The columns of `Prediction.views`. Any from N_WORD_VIEWS on are those of an embedding.
LINEAR, PROFILE, SIZE = range(3)
N_WORD_VIEWS = 3
#: The profile view of the class whose cosine is highest.
BEST_PROFILE = 3.0
#: Beside an embedding, a best cosine below this is not scaled up, since it may be chance.
MIN_BEST_COSINE = 0.3
#: The weights of the views where no term is known.
WEIGHTS_BY_SIZE = np.array([0.0, 0.0, 2.0])
#: The bounds of each view's weight. Evidence for a class never counts against it, so a correction
#: always moves the right way.
LOWEST = (0.01, 0.01, -1.0, 0.01, 0.01)
HIGHEST = (20.0, 20.0, 3.0, 20.0, 20.0)

#: So that no learned class has probability zero.
MIN_LOG_ODDS = -30.0
#: These damp a Newton step, which would overshoot after only a few labels.
RIDGE = 0.5
MAX_STEP = 0.5
#: Passes of the solver within one Newton step.
N_SWEEPS = 4
#: A smaller gradient is not worth a pass over the terms.
MIN_GRADIENT = 0.02


class Prediction(NamedTuple):
    """What the model makes of one document, before calibration."""

    views: Floats  # (classes, views)
    scores: Floats  # (classes,)
    probabilities: Floats
    best: int  # -1 if no class is learned
    has_evidence: bool


def blend_views(
    table: TermArrays,
    sums: Float32s,
    embedding_views: Floats | None = None,
    has_embedding: bool = False,
) -> Prediction:
    """Return a document's views and the probabilities that they give.

    Parameters
    ----------
    sums : array of shape (2, classes)
        The document's dot products with the linear weights and with the profiles.
    embedding_views : array of shape (classes, 2), optional
        Given if the model has an encoder.
    has_embedding : bool
        Whether those views say anything.
    """
    n_classes = table.n_classes
    unit = float(table.state["unit"])
    linear, overlaps = sums.astype(np.float64)
    cosines, has_overlap = profile_views(table, overlaps)
    log_sizes = rough_log2(table.masses[:n_classes] + unit, unit)
    views = np.c_[linear * (4 / unit), cosines, 0.35 * log_sizes]
    if embedding_views is not None:
        views = np.c_[views, embedding_views]

    has_evidence = has_overlap or has_embedding
    weights = table.blend["blend_weights"] if has_evidence else WEIGHTS_BY_SIZE
    scores = in_order_sum((views[:, :N_WORD_VIEWS] * weights[:N_WORD_VIEWS]).T)
    if has_embedding:
        scores = scores + embedding_scores(views, weights)
    is_learned = table.sizes[:n_classes] > 0
    scores = np.where(is_learned, scores, -np.inf)
    best = int(scores.argmax()) if is_learned.any() else -1
    return Prediction(views, scores, softmax(scores), best, has_evidence)


def profile_views(table: TermArrays, overlaps: Floats) -> tuple[Floats, bool]:
    """Return each profile's cosine, relative to the best, and whether any is above 0."""
    norms = table.norms[: table.n_classes]
    cosines = np.divide(overlaps, np.sqrt(norms), np.zeros(len(norms)), where=norms > 0)
    highest = float(cosines.max(initial=0))
    reference = highest if table.examples is None else max(highest, MIN_BEST_COSINE)
    scale = BEST_PROFILE / reference if reference else 0
    return cosines * scale, highest > 0


def embedding_scores(views: Floats, weights: Floats) -> Floats:
    """Return the weighted sum of each class's views of an embedding, or zeros if there are none."""
    return in_order_sum((views[:, N_WORD_VIEWS:] * weights[N_WORD_VIEWS:]).T)


def fit_blend(state: Any, prediction: Prediction, labels: list[int], blend: Any = None) -> None:
    """Move the weights toward a document's likeliest label, unless none is learned yet.

    `blend` is the record that holds the weights, where that is not `state`.
    """
    probabilities = prediction.probabilities
    views = prediction.views
    target = labels[int(probabilities[labels].argmax())]
    if not probabilities[target] > 0:
        return
    weighted = probabilities[:, None] * views
    mean = in_order_sum(weighted)
    covariance = in_order_sum(weighted[:, :, None] * views[:, None]) - np.outer(mean, mean)
    step_blend(state, state if blend is None else blend, views[target] - mean, covariance)


def step_blend(state: Any, blend: Any, slopes: Floats, hessian: Floats) -> None:
    """Take a Newton step, given one document's log likelihood as a function of the weights.

    `slopes` is its gradient, and `hessian` minus its second derivatives. The step is solved by
    Gauss-Seidel, which can keep each weight within its bounds.
    """
    # The curvature is summed over about 20 labels at first, and over up to 1,000 later.
    forgetting = 1 / min(20 + 0.2 * float(state["blend_age"]), 1000)
    state["blend_age"] += 1
    blend["blend_curvature"] = (1 - forgetting) * blend["blend_curvature"] + hessian

    curvature = blend["blend_curvature"].tolist()
    weights = blend["blend_weights"].tolist()
    n_views = len(slopes)
    step = [0.0] * n_views
    for _ in range(N_SWEEPS):
        for view in range(n_views):
            slope = float(slopes[view])
            for other in range(n_views):
                if other != view:
                    slope -= curvature[view][other] * step[other]
            damped = clip(slope / (abs(curvature[view][view]) + RIDGE), -MAX_STEP, MAX_STEP)
            step[view] = clip(damped, LOWEST[view] - weights[view], HIGHEST[view] - weights[view])
    blend["blend_weights"] += step


def linear_gradient(
    table: TermArrays, prediction: Prediction, labels: list[int], lead: float
) -> Gradient:
    """Return the gradient of the log likelihood under a softmax of the linear model alone.

    `lead` is added to the labels' scores. Of several labels, any one counts as right.
    """
    linear = 2 * prediction.views[:, LINEAR]
    scores = np.where(table.sizes[: table.n_classes] > 0, linear, -np.inf)
    scores[labels] = linear[labels] + lead
    if np.count_nonzero(scores > -np.inf) == 1:  # a lone class learns against a rival at 0
        residuals = softmax(np.r_[scores, 0.0])[:-1]
    else:
        residuals = softmax(scores)
    residuals[labels] -= residuals[labels] / in_order_sum(residuals[labels])
    moved = np.flatnonzero(abs(residuals) >= MIN_GRADIENT)
    squared_norm = float(in_order_sum(residuals * residuals))
    return Gradient(moved, (-residuals[moved]).astype(np.float32), squared_norm)


def clip(x: float, low: float, high: float) -> float:
    """Return the number from `low` to `high` that is nearest to `x`."""
    return min(max(float(x), low), high)


def rough_log2(a: Any, b: Any) -> Any:
    """Return log2(a / b), linear between powers of two, as in csrc/text/arithmetic.h."""
    a_bits = np.asarray(a, np.float64).view(np.int64)
    b_bits = np.asarray(b, np.float64).view(np.int64)
    return (a_bits - b_bits) * 2.0**-52


def softmax(scores: Floats) -> Floats:
    """Return the softmax, in which only a score of minus infinity has probability 0.

    It uses the C library's exponential, since NumPy's may round another way.
    """
    top = float(scores.max(initial=-np.inf))
    powers = np.array(
        [math.exp(max(s - top, MIN_LOG_ODDS)) if s > -math.inf else 0.0 for s in scores.tolist()]
    )
    return powers / (in_order_sum(powers) or 1.0)


def logistic(log_odds: Floats) -> Floats:
    """Return the probabilities that go with log odds. None is quite 0 or 1."""
    bounded = np.clip(log_odds, MIN_LOG_ODDS, -MIN_LOG_ODDS).tolist()
    return np.array([1 / (1 + math.exp(-x)) for x in bounded])
