"""From a text model's evidence to probabilities.

A class has three views of a document: the linear model's score, the profile's cosine over the
best class's, and the logarithm of the class's size. Their weighted sum goes through a softmax. The
weights are learned from scores taken before each label, by Newton steps with fading memory.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._lexicon import VIEWS, Lexicon
from .._structures import Floats, Int64s
from .lexicon import in_order_sum
from .terms import Float32s

LOWEST_LOG = -30.0
STIFFNESS, LONGEST_STEP = 0.5, 0.5
SMALLEST_GRADIENT = 0.02
#: Evidence for a class never counts against it, so a correction always moves the right way.
LOWEST, HIGHEST = (0.01, 0.01, -1.0), (20.0, 20.0, 3.0)
BY_SIZE = np.array([0.0, 0.0, 2.0])


def octaves(a: Any, b: Any) -> Any:
    """log2(a / b), drawn straight between powers of two, as in csrc/octaves.h."""
    return (
        np.asarray(a, np.float64).view(np.int64) - np.asarray(b, np.float64).view(np.int64)
    ) * 2.0**-52


def softmax(scores: Floats) -> Floats:
    """With the C library's exponential, since NumPy's may round another way."""
    top = float(scores.max(initial=-np.inf))
    powers = np.array(
        [math.exp(max(s - top, LOWEST_LOG)) if s > -math.inf else 0.0 for s in scores.tolist()]
    )
    return powers / (in_order_sum(powers) or 1.0)


class Opinion(NamedTuple):
    """What the model makes of one document."""

    views: Floats  # (classes, VIEWS)
    scores: Floats
    probabilities: Floats
    best: int  # -1 if no class is learned
    has_evidence: bool


def blend_views(table: Lexicon, sums: Float32s) -> Opinion:
    n, unit = table.n_classes, float(table.state["pace"]["unit"])
    linear, overlap = sums.astype(np.float64)
    cosines = np.divide(overlap, np.sqrt(table.norms[:n]), np.zeros(n), where=table.norms[:n] > 0)
    closest = float(cosines.max(initial=0))
    views = np.c_[
        linear * (4 / unit),
        cosines * (3 / closest if closest else 0),
        0.35 * octaves(table.masses[:n] + unit, unit),
    ]
    weights = table.state["blend"]["weights"] if closest else BY_SIZE
    is_learned = table.sizes[:n] > 0
    scores = np.where(is_learned, in_order_sum((views * weights).T), -np.inf)
    best = int(scores.argmax()) if is_learned.any() else -1
    return Opinion(views, scores, softmax(scores), best, closest > 0)


def fit_blend(blend: Any, opinion: Opinion, labels: list[int]) -> None:
    """Move the weights toward a document's likeliest label, unless none is learned yet."""
    p, views = opinion.probabilities, opinion.views
    target = labels[int(p[labels].argmax())]
    if not p[target] > 0:
        return
    weighted = p[:, None] * views
    mean, moment = in_order_sum(weighted), in_order_sum(weighted[:, :, None] * views[:, None])
    fading = 1 / min(20 + 0.2 * float(blend["age"]), 1000)
    blend["age"] += 1
    blend["curvature"] = (1 - fading) * blend["curvature"] + (moment - np.outer(mean, mean))
    h, weights, step = blend["curvature"].tolist(), blend["weights"].tolist(), [0.0] * VIEWS
    for a in [*range(VIEWS)] * 4:  # Gauss-Seidel, which can keep each weight within its bounds
        slope = float(views[target, a] - mean[a])
        for b in range(VIEWS):
            slope -= h[a][b] * step[b] if b != a else 0
        free = min(max(slope / (abs(h[a][a]) + STIFFNESS), -LONGEST_STEP), LONGEST_STEP)
        step[a] = min(max(free, LOWEST[a] - weights[a]), HIGHEST[a] - weights[a])
    blend["weights"] += step


def gradient(
    table: Lexicon, opinion: Opinion, labels: list[int], lead: float
) -> tuple[Int64s, Float32s, float]:
    """The linear model's own softmax gradient: the classes it moves, how far, and its square."""
    scores = np.where(table.sizes[: table.n_classes] > 0, 2 * opinion.views[:, 0], -np.inf)
    scores[labels] = 2 * opinion.views[labels, 0] + lead
    is_alone = np.count_nonzero(scores > -np.inf) == 1  # then it learns against a rival at 0
    p = softmax(np.r_[scores, 0.0] if is_alone else scores)[: len(scores)]
    p[labels] -= p[labels] / in_order_sum(p[labels])
    moved = np.flatnonzero(abs(p) >= SMALLEST_GRADIENT)
    return moved, (-p[moved]).astype(np.float32), float(in_order_sum(p * p))
