"""Two views of a document by its embedding: a linear model's, and the nearest example's.

The model stores the embeddings that it learns, as codes of a byte a number. With each new one, the
linear model takes a gradient step on it and on a few others drawn at random, which brings it close
to a logistic regression fitted on all. For classes it only corrects the cosine with each class's
mean, which is the better guide at first. Vectors are centred, and steps and distances scaled by
their variance, since some encoders put all texts close together.

Throughout, `tag_priors` is each tag's prior log odds, or None for a model of classes.

References
----------
Chaudhry and others, "On Tiny Episodic Memories in Continual Learning", 2019.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._structures import Array, Floats
from ..._tables import LABELS_KEPT, ExampleArrays
from ..sampling import uniforms
from .blend import clip, logistic, softmax
from .term_table import BLOCK, in_order_sum

f32 = np.float32

#: The learning rates for classes and for tags, with vectors of unit variance.
CLASS_RATE = 3.0
TAG_RATE = 1.0
#: The log odds for a cosine of 1 with a class's mean, so that one example is all but fitted.
CENTRE_WEIGHT = 15.0
#: The L2 penalty, as with C = 50 in scikit-learn.
WEIGHT_DECAY = 0.02
#: A smaller gradient is not worth a pass over the class's weights.
MIN_RESIDUAL = 0.005
#: The lowest variance, which bounds whatever is divided by it.
MIN_VARIANCE = 0.02
#: The nearest-example view of a class that has no example.
FARTHEST = -8.0
#: Steps for each label. Few labels need more each, so there are extra ones at first.
MIN_REPLAYS = 8
EXTRA_REPLAYS = 32
#: The number of examples at which the extra steps have halved.
REPLAY_HALVING = 1000
#: The places among which a full store chooses one to overwrite.
CANDIDATES = 4
#: The random draws that are set aside for each label.
DRAWS = 64


class EmbeddingViews(NamedTuple):
    """What a model makes of one embedding."""

    views: Floats  # (classes, 2)
    nearest: Floats | None  # each class's highest cosine, or None if the embedding says nothing


def embedding_views_of(
    examples: ExampleArrays, n_classes: int, code: Array, tag_priors: Floats | None
) -> EmbeddingViews:
    """Return each class's linear score, and how far its nearest example is behind the best."""
    if not code.any() or not examples.state["n_kept"]:
        priors = np.zeros(n_classes) if tag_priors is None else tag_priors
        return EmbeddingViews(np.c_[0.5 * priors, np.zeros(n_classes)], None)
    cosines = cosines_with(examples, code)
    nearest = np.full(n_classes + 1, -1.0)  # the padding of the labels, -1, lands in the last
    np.maximum.at(nearest, examples.labels[: len(cosines)], cosines[:, None])
    nearest = nearest[:n_classes]
    behind = 8 * (nearest - cosines.max(initial=-1)) / examples.state["spread"]
    scores = _scores(examples, n_classes, code * _scale_of(code), tag_priors)
    return EmbeddingViews(np.c_[0.5 * scores, behind.clip(FARTHEST, 0)], nearest)


def cosines_with(examples: ExampleArrays, code: Array) -> Floats:
    """Return the cosine of a code with each stored example."""
    n_kept = int(examples.state["n_kept"])
    products = examples.codes[:n_kept].astype(np.int32) @ code.astype(np.int32)
    return products.astype(np.float64) * examples.scales[:n_kept] * float(_scale_of(code))


def learn_embedding(
    examples: ExampleArrays,
    sizes: Floats,
    code: Array,
    snippet: Array,
    labels: list[int],
    tag_priors: Floats | None,
) -> None:
    """Store a document, unless its embedding is zero, and train on it and on other stored ones.

    `sizes` has the number of documents of each class, with this one.
    """
    if not code.any():
        return
    place = place_for(examples, sizes)
    _store(examples, place, code, snippet, labels)
    vector = code * examples.scales[place]
    _update_mean(examples, vector)
    if tag_priors is None:
        for label in labels:
            _update_centre(examples, label, vector, sizes[label])

    n_kept = float(examples.state["n_kept"])
    n_steps = MIN_REPLAYS + int(EXTRA_REPLAYS * REPLAY_HALVING / (REPLAY_HALVING + n_kept))
    rate = CLASS_RATE if tag_priors is None else TAG_RATE
    examples.linear[: len(sizes)] *= f32(math.exp(-WEIGHT_DECAY * rate * n_steps / n_kept))
    for replayed in [place, *_random_places(examples)[1:n_steps]]:
        _train_on(examples, replayed, sizes, rate, tag_priors)


def place_for(examples: ExampleArrays, sizes: Floats) -> int:
    """Return where the next example goes.

    In a full store, that is the one of a few random places whose class is the commonest.
    """
    if examples.state["n_kept"] < examples.state["most"]:
        return int(examples.state["n_kept"])
    places = _random_places(examples)[::-1][:CANDIDATES]
    sizes = np.r_[sizes, np.inf]  # an example with no tags has the label -1, and goes first
    return places[sizes[examples.labels[places, 0]].argmax()]


def _store(
    examples: ExampleArrays, place: int, code: Array, snippet: Array, labels: list[int]
) -> None:
    examples.codes[place] = code
    examples.scales[place] = _scale_of(code)
    examples.snippets[place] = snippet
    examples.labels[place] = -1
    examples.labels[place, : len(labels)] = labels[:LABELS_KEPT]
    examples.state["n_kept"] = max(float(examples.state["n_kept"]), place + 1)
    examples.state["n_met"] += 1


def _update_mean(examples: ExampleArrays, vector: Array) -> None:
    """Add a unit vector to the running mean and variance of them all."""
    n_kept = float(examples.state["n_kept"])
    mean = examples.mean
    mean += f32(1 / n_kept) * (vector - mean)
    if n_kept > 1:
        variance = (1 - _dot(mean[None], mean)[0]) * n_kept / (n_kept - 1)
        examples.state["spread"] = min(max(variance, MIN_VARIANCE), 1)
    else:
        examples.state["spread"] = 1


def _update_centre(examples: ExampleArrays, label: int, vector: Array, size: float) -> None:
    """Add a unit vector to the running mean of a class that has `size` documents."""
    centre = examples.centres[label]
    centre += f32(1 / clip(size, 1, float(examples.state["most"]))) * (vector - centre)
    examples.reaches[label] = 1 / math.sqrt(_dot(centre[None], centre)[0] + 1e-6)


def _train_on(
    examples: ExampleArrays, place: int, sizes: Floats, rate: float, tag_priors: Floats | None
) -> None:
    """Take one gradient step on a stored example: logistic for tags, and softmax for classes."""
    vector = examples.codes[place] * examples.scales[place]
    labels = examples.labels[place]
    labels = labels[labels >= 0]
    scores = _scores(examples, len(sizes), vector, tag_priors)
    if tag_priors is not None:
        residuals = np.where(sizes > 0, logistic(scores), 0)
        residuals[labels] -= 1
    else:
        residuals = softmax(np.where(sizes > 0, scores, -np.inf))
        label_probability = in_order_sum(residuals[labels])
        if not label_probability:
            return
        residuals[labels] -= residuals[labels] / label_probability
    moved = np.flatnonzero(abs(residuals) >= MIN_RESIDUAL)
    steps = (rate / examples.state["spread"] * residuals[moved]).astype(f32)
    examples.linear[moved] -= steps[:, None] * (vector - examples.mean)


def _scores(
    examples: ExampleArrays, n_classes: int, vector: Array, tag_priors: Floats | None
) -> Floats:
    """Return the linear model's log odds for a unit vector."""
    if tag_priors is None:
        inverse_lengths = examples.reaches[:n_classes].astype(np.float64)
        weights = CENTRE_WEIGHT / examples.state["spread"] * inverse_lengths
        base = weights * _dot(examples.centres[:n_classes], vector)
    else:
        base = tag_priors
    return base + _dot(examples.linear[:n_classes], vector - examples.mean)


def _random_places(examples: ExampleArrays) -> list[int]:
    """Return places of stored examples, which depend only on how many have been met."""
    draws = uniforms(0, int(examples.state["n_met"]) * DRAWS, DRAWS)
    return (draws * examples.state["n_kept"]).astype(np.int64).tolist()


def _scale_of(code: Array) -> f32:
    """Return the factor that brings a code to unit length, or 0 if it is all zeros."""
    squared_length = int(code.astype(np.int64) @ code)
    return f32(1 / math.sqrt(squared_length) if squared_length else 0)


def _dot(rows: Array, vector: Array) -> Floats:
    """Return ``rows @ vector``, summed in float32 in the order of csrc/text/examples.c."""
    blocks = (rows * vector).reshape(len(rows), len(vector) // BLOCK, BLOCK)
    lanes = blocks.cumsum(axis=1)[:, -1]
    while half := lanes.shape[1] // 2:
        lanes = lanes[:, :half] + lanes[:, half:]
    return lanes[:, 0].astype(np.float64)
