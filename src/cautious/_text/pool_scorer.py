"""Predicting the unlabelled rows of one pool, again and again, as its labels come in rounds.

Four views are blended: the text model of the labels, text models that have also learned the surest
predictions, kernel ridge regression in the latent directions of the whole pool, and propagation
between nearest rows. The last three draw on the unlabelled rows, as `self_training` does. But a
round needs no folds, since the rows that were chosen last were predicted before they were labelled,
and so show the views' weights.

References
----------
Williams and Seeger, "Using the Nyström Method to Speed Up Kernel Machines", 2001.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator
from scipy.special import softmax

from .._features.documents import Batch
from .._utils.labels import Labels
from ..kernels._structures import Array, Encoded, Floats, Int32s, Int64s
from .blending import blend_weights
from .folds import Learning, take_encoded
from .neighbors import diffusion_over, nearest_neighbors
from .self_training import (
    embedding_directions,
    latent_directions,
    propagate,
    shared_terms,
)

#: Of the four views, before any round has moved them.
_DEFAULT_WEIGHTS = np.full(4, 0.3, np.float32)
_WEIGHT_PENALTY = 30.0
_N_ROUNDS_KEPT = 5  # to fit the weights on. Earlier ones were predicted by much weaker models
_N_ROWS_KEPT = 400  # of each
_LEAST_LOG = -20.0  # the score of a class that a view lacks

_COMMITTED_SHARE = 0.7
_MAX_COMMITTED = 20_000
_N_PARTS = 3  # a row is predicted by a model of the other parts, and never by its own commitment

_N_LANDMARKS = 600
_KERNEL_PENALTY = 0.5
_KERNEL_SCALE = 8  # a difference of 1 is about 8 in log odds
#: A pool outside these sizes has only the first two views. A larger one has so many labels that the
#: others would add little, and their cost grows with the square of the rows.
_LATENT_ROWS = range(100, 25_001)
_SCORES_PER_BLOCK = 2**21


class PoolScorer:
    """`start` returns a new copy of the model as it was before the pool. `batch` is encoded.

    Attributes
    ----------
    classes : list
        The labels by class number. Later fits only add to it.
    """

    def __init__(self, start: Callable[[], Learning], batch: Batch) -> None:
        self._start = start
        self._batch = batch
        state = start().state
        self.classes = state.labels
        self._latent = None
        if batch.n_rows in _LATENT_ROWS:
            if isinstance(batch.documents, Encoded):
                self._latent = _LatentViews(embedding_directions(batch.documents))
            else:
                features = aslinearoperator(shared_terms(batch, state)[2])
                self._latent = _LatentViews(latent_directions(features @ features.T))
        self._weights = _DEFAULT_WEIGHTS
        self._outcomes: deque[tuple[Array, Int32s]] = deque(maxlen=_N_ROUNDS_KEPT)
        self._models: list[Learning] = []  # of the labels, and then for each part

    def fit(
        self, rows: Int64s, labels: Sequence[Any], unlabelled: Int64s, rng: np.random.Generator
    ) -> None:
        """Learn the labels of some rows afresh."""
        self.classes = list(dict.fromkeys([*self.classes, *labels]))
        classes = self._numbers(labels)
        self._models = [self._trained(rows, classes, rng)]
        if self._latent:
            self._latent.fit(rows, classes, len(self.classes))
        self._fit_weights()

        candidates = rng.permutation(unlabelled)[:_MAX_COMMITTED]
        predicted, confidence = np.zeros(len(candidates), np.int32), np.zeros(len(candidates))
        for block, probabilities in self.predict(candidates):
            predicted[block] = probabilities.argmax(axis=1)
            confidence[block] = probabilities.max(axis=1)
        surest = np.argsort(-confidence, kind="stable")[: int(_COMMITTED_SHARE * len(candidates))]
        for part in range(_N_PARTS):
            others = surest[candidates[surest] % _N_PARTS != part]
            with_others = np.r_[rows, candidates[others]], np.r_[classes, predicted[others]]
            self._models.append(self._trained(*with_others, rng))

    def predict(self, rows: Int64s) -> Iterator[tuple[slice, Floats]]:
        """Yield the probabilities of some rows by class number, a block of them at a time."""
        size = max(_SCORES_PER_BLOCK // max(len(self.classes), _N_LANDMARKS), 1)
        for start in range(0, len(rows), size):
            block = slice(start, start + size)
            scores = self._views(rows[block]) @ self._weights
            yield block, softmax(scores.astype(np.float64), axis=1)

    def note_outcomes(self, rows: Int64s, labels: Sequence[Any]) -> None:
        """Take the labels of rows that the latest fit lacked, for the weights of the next."""
        classes = self._numbers(labels)
        known = np.flatnonzero(classes >= 0)
        known = known[:: len(known) // _N_ROWS_KEPT + 1]
        if len(known):
            self._outcomes.append((self._views(rows[known]), classes[known]))

    def _numbers(self, labels: Sequence[Any]) -> Int32s:
        number_of = {label: number for number, label in enumerate(self.classes)}
        return np.array([number_of.get(label, -1) for label in labels], np.int32)

    def _trained(self, rows: Int64s, classes: Int32s, rng: np.random.Generator) -> Learning:
        state, learner = learning = self._start()
        state.check_room(self.classes)
        for label in self.classes:
            state.admit(label)
        order = rng.permutation(len(rows))
        labels = Labels(np.arange(len(rows) + 1), classes[order], self.classes)
        learner.run(take_encoded(self._batch, rows[order]).documents, state.answers(labels), None)
        return learning

    def _views(self, rows: Int64s) -> Array:
        """Return scores like log probabilities, of the shape (rows, classes, views)."""
        views = np.zeros((len(rows), len(self.classes), len(self._weights)), np.float32)
        supervised, *by_part = self._models
        # Until the surest are committed, the model of the labels stands for those of the parts.
        views[:, :, :2] = self._log_probabilities(supervised, rows)[:, :, None]
        for part, model in enumerate(by_part):
            is_in_part = rows % _N_PARTS == part
            views[is_in_part, :, 1] = self._log_probabilities(model, rows[is_in_part])
        if self._latent:
            views[:, :, 2], views[:, :, 3] = self._latent.scores(rows)
        return views

    def _log_probabilities(self, model: Learning, rows: Int64s) -> Array:
        probabilities = model.state.probabilities(model.learner, take_encoded(self._batch, rows))
        return np.log(probabilities.astype(np.float32) + np.float32(np.exp(_LEAST_LOG)))

    def _fit_weights(self) -> None:
        if not self._outcomes:
            return
        padded = []
        for views, _ in self._outcomes:
            later_classes = (0, 0), (0, len(self.classes) - views.shape[1]), (0, 0)
            padded.append(np.pad(views, later_classes, constant_values=_LEAST_LOG))
        classes = np.concatenate([classes for _, classes in self._outcomes])
        self._weights = blend_weights(
            np.concatenate(padded), classes, _DEFAULT_WEIGHTS, _WEIGHT_PENALTY
        )


class _LatentViews:
    """The two views that rest on each row's unit vector in `directions`.

    The kernel is the squared cosine, and is approximated from some landmarks.
    """

    def __init__(self, directions: Array) -> None:
        n_rows = len(directions)
        landmarks = np.random.default_rng(0).permutation(n_rows)[:_N_LANDMARKS]
        kernel = np.square(np.maximum(directions @ directions[landmarks].T, 0))
        values, vectors = np.linalg.eigh(kernel[landmarks])
        self._features = kernel @ (vectors / np.sqrt(np.maximum(values, 0.01)))
        self._diffusion = diffusion_over(nearest_neighbors(directions))

    def fit(self, rows: Int64s, classes: Int32s, n_classes: int) -> None:
        features = self._features[rows]
        known = np.zeros((len(rows), n_classes), np.float32)
        known[np.arange(len(rows)), classes] = 1
        self._propagated = propagate(self._diffusion, rows, known) if len(rows) else None
        known -= known.sum(axis=0) / max(len(rows), 1)
        curvature = features.T @ features
        curvature[np.diag_indices_from(curvature)] += _KERNEL_PENALTY
        self._coefficients = _KERNEL_SCALE * np.linalg.solve(curvature, features.T @ known)

    def scores(self, rows: Int64s) -> tuple[Array, Array | float]:
        propagated = 0.0 if self._propagated is None else self._propagated[rows]
        return self._features[rows] @ self._coefficients, propagated
