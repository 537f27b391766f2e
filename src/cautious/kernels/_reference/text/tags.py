"""From a text model's evidence to a yes or a no for each tag.

A tag has three views of a document: the log odds of its own linear model, its profile's cosine,
and how far those log odds are behind the best tag's. Their weights are shared by all tags, and each
tag adds a shift of its own. Both are fitted on probabilities taken before the label.

For calibrated probabilities, the cut with the best F1 is half of that F1: a tag's hits over its
claims, which are the times that it was said plus the times that it was true.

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
    MIN_GRADIENT,
    Prediction,
    cosines_of,
    logistic,
    rough_log2,
    step_blend,
    with_meaning,
)
from .lexicon import in_order_sum
from .terms import Float32s

OBVIOUS = 0.05  # a no below this is no call: such noes are so many that they would meet any target
FIRST_WEIGHTS = (2.0, 1.0, 0.5)
RATE = 0.35  # of a classifier's step. Tags are noisier than classes, and each has many noes
#: A rare tag gets few steps, so they are up to six times as long. That falls by half with so many
#: labels, and again at such a share of the documents.
BOOST, FEW, RARE = 40.0, 8.0, 0.01
BIAS_RATE = 0.2
SHIFT_MEMORY, SHIFT_RIDGE = 50.0, 3.0  # in variance: about 200 doubtful labels, and a dozen
CUT_MEMORY, CUT_PULL = 400.0, 10.0  # in claims: a rare tag's cut stays near the shared one
LOWEST_CUT = 0.1
_CENTRE = np.array(
    [0.0, 3.0, 0.0, 0.0, 0.0]
)  # so that the closest profile adds nothing, and others take


def priors_of(table: TermArrays) -> Floats:
    """Each tag's log odds, before a document is read."""
    masses, unit = table.masses[: table.n_classes], float(table.state["unit"])
    rest = np.maximum(table.state["total"] - masses, 0)
    return 0.693 * rough_log2(masses + 0.5 * unit, rest + 0.5 * unit)


def blend_tags(
    table: TermArrays, sums: Float32s, has_evidence: bool, more: Floats | None = None
) -> Prediction:
    n, unit, weights = table.n_classes, float(table.state["unit"]), table.blend["blend_weights"]
    (linear, overlap), tags = sums.astype(np.float64), table.tags[:n]
    scores, is_learned = priors_of(table), table.sizes[:n] > 0
    own = 0.5 * (linear * (8 / unit) + scores + tags["bias"])
    behind = np.where(is_learned, own - own[is_learned].max(initial=-np.inf), 0)
    views = np.c_[own, cosines_of(table, overlap)[0], behind]
    views = views if more is None else np.c_[views, more]
    if has_evidence:
        scores = in_order_sum(((views[:, :3] - _CENTRE[:3]) * weights[:3]).T) + tags["shift"]
        scores = with_meaning(scores, views, weights)
    probabilities = np.where(is_learned, logistic(scores), 0)
    best = int(probabilities.argmax()) if is_learned.any() else -1
    return Prediction(views, scores, probabilities, best, has_evidence)


def cuts_of(table: TermArrays) -> Floats:
    """The probability from which each tag is said: halfway between its own and that of all."""
    tags = table.tags[: table.n_classes]
    shared = (in_order_sum(tags["hits"]) + 1.5) / (in_order_sum(tags["claims"]) + 3)
    own = (tags["hits"] + CUT_PULL * shared) / (tags["claims"] + CUT_PULL)
    return np.clip(0.5 * (own + shared), LOWEST_CUT, 0.5)


def calls_of(probabilities: Floats, is_yes: Array) -> tuple[Int64s, Array]:
    """For rows of probabilities, the calls that are not obvious, and the row of each.

    The likeliest tag is always one, so that a row with no tags can be doubted too.
    """
    is_call = probabilities >= OBVIOUS
    if probabilities.any():
        is_call[np.arange(len(is_call)), probabilities.argmax(axis=1)] = True
    rows, tags = is_call.nonzero()
    calls, p = np.zeros(len(rows), TAG_DECISION), probabilities[rows, tags]
    calls["tag"], calls["is_yes"] = tags, is_yes[rows, tags]
    calls["uncertainty"] = np.where(is_yes[rows, tags], 1 - p, p)
    return rows, calls


def uncertainty_of(prediction: Prediction, is_yes: Array) -> float:
    """The chance that any yes or no is wrong, were they independent."""
    doubts = np.where(is_yes, 1 - prediction.probabilities, prediction.probabilities)
    return 1 - math.prod((1 - doubts).tolist()) * (prediction.best >= 0)


def fit_tags(table: TermArrays, prediction: Prediction, truth: Floats) -> None:
    """Fit the blend, the shifts and the cuts to the learned tags of one document."""
    at = np.flatnonzero(table.sizes[: table.n_classes])
    p, views, tags = prediction.probabilities[at], prediction.views[at], table.tags[at]
    views -= _CENTRE[: views.shape[1]]
    truth, is_yes = truth[at], p >= cuts_of(table)[at]
    misses, bends, claims = truth - p, p * (1 - p), is_yes + truth
    tags["shift_curvature"] = tags["shift_curvature"] * (1 - bends / SHIFT_MEMORY) + bends
    tags["shift"] += misses / (tags["shift_curvature"] + SHIFT_RIDGE)
    tags["hits"] = tags["hits"] * (1 - claims / CUT_MEMORY) + is_yes * truth
    tags["claims"] = tags["claims"] * (1 - claims / CUT_MEMORY) + claims
    table.tags[at] = tags
    curvature = in_order_sum((bends[:, None] * views)[:, :, None] * views[:, None])
    step_blend(table.state, table.blend, in_order_sum(misses[:, None] * views), curvature)


def gradient(
    table: TermArrays, prediction: Prediction, truth: Floats
) -> tuple[Int64s, Float32s, float]:
    """Move the biases, and give the linear models' own gradient as `blend.gradient` does."""
    is_live, tags = table.sizes[: len(truth)] + truth > 0, table.tags[: len(truth)]
    misses = (truth - logistic(2 * prediction.views[:, 0])) * is_live
    tags["bias_squares"] += misses * misses
    tags["bias"] += BIAS_RATE * misses / np.sqrt(1 + tags["bias_squares"])
    moved = np.flatnonzero(abs(misses) >= MIN_GRADIENT)
    sizes = table.sizes[: len(truth)]
    shares = (sizes + 1) / (table.counters[LEARNED] + 1)
    boosts = 1 + truth * BOOST / ((sizes + FEW) * (1 + shares / RARE))
    return moved, (misses * boosts)[moved].astype(np.float32), float(in_order_sum(misses * misses))
