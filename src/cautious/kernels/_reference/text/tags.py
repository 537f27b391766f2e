"""From a text model's evidence to a yes or a no for each tag.

A tag has three views of a document: the log odds of its linear model, its profile's cosine, and
how far those log odds are behind the best tag's. Their weights are shared by all tags, and each
tag adds a shift. Both are fitted on probabilities taken before the label.

For calibrated probabilities, the threshold with the best F1 is half of that F1. That is a tag's
hits, or true positives, over its claims, which are its predicted plus its actual positives.

Throughout, `truth` has a 1 or a 0 for each tag of one document.

References
----------
Lipton, Elkan and Naryanaswamy, "Optimal Thresholding of Classifiers to Maximize F1 Measure", 2014.
"""

import math

import numpy as np

from ..._structures import Array, Floats, Int64s
from ..._tables import LEARNED, TermArrays
from ..._thresholds import TAG_DECISION
from .blend import (
    BEST_PROFILE,
    LINEAR,
    MIN_GRADIENT,
    N_WORD_VIEWS,
    Prediction,
    embedding_scores,
    logistic,
    profile_views,
    rough_log2,
    step_blend,
)
from .term_table import Gradient, in_order_sum
from .terms import Float32s

#: A rejected tag counts as a decision only if its probability is at least this. The rest are so
#: many, and so seldom wrong, that they would meet any error target.
MIN_COUNTED_PROBABILITY = 0.05
#: The weights of the views in a new model.
FIRST_WEIGHTS = (2.0, 1.0, 0.5)
#: Taken from the views, so that the closest profile adds nothing and the others subtract.
_VIEW_OFFSETS = np.array([0.0, BEST_PROFILE, 0.0, 0.0, 0.0])

#: The share of a classifier's step. Tags are noisier than classes, and each has many negatives.
RATE = 0.35
BIAS_RATE = 0.2
#: A rare tag gets few steps, so they are up to six times as long. The extra falls by half with
#: FEW_LABELS, and again once the tag is on RARE_SHARE of the documents.
BOOST = 40.0
FEW_LABELS = 8.0
RARE_SHARE = 0.01

#: A shift's window and its prior, in variance: about 200 uncertain labels, and a dozen.
SHIFT_WINDOW = 50.0
SHIFT_RIDGE = 3.0
#: A threshold's window and its prior, in claims. A rare tag's threshold stays near the shared one.
THRESHOLD_WINDOW = 400.0
THRESHOLD_PRIOR = 10.0
MIN_THRESHOLD = 0.1


def priors_of(table: TermArrays) -> Floats:
    """Return each tag's log odds, before a document is read."""
    unit = float(table.state["unit"])
    with_tag = table.masses[: table.n_classes]
    without_tag = np.maximum(table.state["total"] - with_tag, 0)
    return 0.693 * rough_log2(with_tag + 0.5 * unit, without_tag + 0.5 * unit)


def blend_tags(
    table: TermArrays, sums: Float32s, has_evidence: bool, embedding_views: Floats | None = None
) -> Prediction:
    """Return a document's views and each tag's probability, which without evidence is its prior.

    The arrays are as for `blend_views`.
    """
    tags = table.tags[: table.n_classes]
    is_learned = table.sizes[: table.n_classes] > 0
    priors = priors_of(table)
    linear, overlaps = sums.astype(np.float64)
    linear_view = 0.5 * (linear * (8 / float(table.state["unit"])) + priors + tags["bias"])
    behind = np.where(is_learned, linear_view - linear_view[is_learned].max(initial=-np.inf), 0)
    cosines, _ = profile_views(table, overlaps)
    views = np.c_[linear_view, cosines, behind]
    if embedding_views is not None:
        views = np.c_[views, embedding_views]

    if has_evidence:
        weights = table.blend["blend_weights"]
        word_views = views[:, :N_WORD_VIEWS] - _VIEW_OFFSETS[:N_WORD_VIEWS]
        word_scores = in_order_sum((word_views * weights[:N_WORD_VIEWS]).T)
        scores = word_scores + tags["shift"] + embedding_scores(views, weights)
    else:
        scores = priors
    probabilities = np.where(is_learned, logistic(scores), 0)
    best = int(probabilities.argmax()) if is_learned.any() else -1
    return Prediction(views, scores, probabilities, best, has_evidence)


def tag_thresholds_of(table: TermArrays) -> Floats:
    """Return the probability from which each tag is given.

    It is halfway between the threshold that is best for that tag and the one best for them all.
    """
    tags = table.tags[: table.n_classes]
    shared = (in_order_sum(tags["hits"]) + 1.5) / (in_order_sum(tags["claims"]) + 3)
    by_tag = (tags["hits"] + THRESHOLD_PRIOR * shared) / (tags["claims"] + THRESHOLD_PRIOR)
    return np.clip(0.5 * (by_tag + shared), MIN_THRESHOLD, 0.5)


def tag_decisions_of(probabilities: Floats, is_yes: Array) -> tuple[Int64s, Array]:
    """Return the row of each tag decision that is not obvious, and its record of `TAG_DECISION`.

    Both arguments are (rows, tags). A row's likeliest tag always counts, so that the model can also
    abstain on a row with no tags.
    """
    is_counted = probabilities >= MIN_COUNTED_PROBABILITY
    if probabilities.any():
        is_counted[np.arange(len(is_counted)), probabilities.argmax(axis=1)] = True
    rows, tags = is_counted.nonzero()
    decisions = np.zeros(len(rows), TAG_DECISION)
    decisions["tag"] = tags
    decisions["is_yes"] = is_yes[rows, tags]
    decisions["uncertainty"] = _chance_wrong(probabilities[rows, tags], is_yes[rows, tags])
    return rows, decisions


def uncertainty_of(prediction: Prediction, is_yes: Array) -> float:
    """Return the chance that any yes or no is wrong, were they independent."""
    if prediction.best < 0:
        return 1.0
    return 1 - math.prod((1 - _chance_wrong(prediction.probabilities, is_yes)).tolist())


def _chance_wrong(probabilities: Floats, is_yes: Array) -> Floats:
    return np.where(is_yes, 1 - probabilities, probabilities)


def fit_tags(table: TermArrays, prediction: Prediction, truth: Floats) -> None:
    """Fit the shifts, the thresholds and the blend to the learned tags of one document."""
    learned = np.flatnonzero(table.sizes[: table.n_classes])
    truth = truth[learned]
    probabilities = prediction.probabilities[learned]
    yeses = np.where(probabilities >= tag_thresholds_of(table)[learned], 1.0, 0.0)
    residuals = truth - probabilities
    variances = probabilities * (1 - probabilities)
    tags = table.tags[learned]

    # Each shift takes a Newton step.
    tags["shift_curvature"] = tags["shift_curvature"] * (1 - variances / SHIFT_WINDOW) + variances
    tags["shift"] += residuals / (tags["shift_curvature"] + SHIFT_RIDGE)

    claims = yeses + truth
    decay = 1 - claims / THRESHOLD_WINDOW
    tags["hits"] = tags["hits"] * decay + yeses * truth
    tags["claims"] = tags["claims"] * decay + claims
    table.tags[learned] = tags

    views = prediction.views[learned] - _VIEW_OFFSETS[: prediction.views.shape[1]]
    slopes = in_order_sum(residuals[:, None] * views)
    hessian = in_order_sum((variances[:, None] * views)[:, :, None] * views[:, None])
    step_blend(table.state, table.blend, slopes, hessian)


def tag_gradient(table: TermArrays, prediction: Prediction, truth: Floats) -> Gradient:
    """Return the gradient of the linear models' log likelihood, and move their biases by it."""
    sizes = table.sizes[: len(truth)]
    tags = table.tags[: len(truth)]
    is_in_use = (sizes > 0) | (truth > 0)
    residuals = np.where(is_in_use, truth - logistic(2 * prediction.views[:, LINEAR]), 0.0)
    tags["bias_squares"] += residuals * residuals
    tags["bias"] += BIAS_RATE * residuals / np.sqrt(1 + tags["bias_squares"])

    shares = (sizes + 1) / (table.counters[LEARNED] + 1)
    boosts = 1 + truth * BOOST / ((sizes + FEW_LABELS) * (1 + shares / RARE_SHARE))
    moved = np.flatnonzero(abs(residuals) >= MIN_GRADIENT)
    squared_norm = float(in_order_sum(residuals * residuals))
    return Gradient(moved, (residuals * boosts)[moved].astype(np.float32), squared_norm)
