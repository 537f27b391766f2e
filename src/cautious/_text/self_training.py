"""Learning from unlabelled rows: cautious collective inference on a graph of similar texts.

1. Each row is linked to its nearest rows.
2. In rounds, the predictions are smoothed over the links, and the surest of each class are
   committed, as in cautious ICC. Models of the committed labels then predict the other rows.
3. An *ensemble* blends those predictions with views that rest on the true labels alone, which keep
   it from trusting a cluster that has merely agreed with itself. Its weights come from the folds.
4. The model's linear weights are moved, by ridge regression, until it predicts as the ensemble.

So the result is an ordinary text model, which also serves new rows. No committed label enters its
class profiles, its fingerprints or its calibration samples. Each fold hides its labels through all
four steps, which shows whether the result is better, and gives its calibration samples. The final
teacher takes the mean of the folds' rounds and its own (bagging).

References
----------
McDowell, Gupta and Aha, "Cautious Inference in Collective Classification", 2007.
Zhou, Bousquet, Lal, Weston and Schölkopf, "Learning with Local and Global Consistency", 2004.
Hinton, Vinyals and Dean, "Distilling the Knowledge in a Neural Network", 2015.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator
from scipy.special import softmax
from sklearn.preprocessing import normalize

from .._features.documents import Batch
from .._utils.labels import Labels
from .._utils.matrices import gram_matrix
from ..kernels import _backend, commit_top_k
from ..kernels._reference.text.term_table import IDF_OFFSET, PIECE, UNSEEN
from ..kernels._structures import Array, Documents, Encoded, Int32s, Int64s, Records
from .blending import blend_weights
from .boilerplate import Phrases, hashes_of
from .fitted_state import TextState
from .folds import (
    Learning,
    OutOfFold,
    Trainer,
    fold_numbers,
    gathered,
    learn_rows,
    take_encoded,
    training_rows,
)
from .neighbors import diffusion_over, nearest_neighbors

#: Fewer unlabelled rows than this make no graph worth having.
MIN_UNLABELLED = 50
#: More are sampled. The cost grows with the cube of the rows, and the gain hardly at all.
MAX_UNLABELLED = 4000
_BYTES_PER_PAIR = 12  # of rows: the similarities, the kernel and its factor
_BYTES_PER_SCORE = 160  # a row and a class: every view, in every fold

_N_DIRECTIONS = 150  # of latent semantic analysis, where there is no sentence encoder

# The test that the labelled rows are a sample of all.
_N_PERMUTATIONS = 100
_TEST_STEPS = 2
_TEST_DEVIATIONS = 2.0  # a false alarm, in about one fit of forty, only forgoes the gain

# The rounds.
_COMMITTED_SHARES = 0.5, 0.7, 0.9
_OWN_WEIGHT = 0.4  # in smoothing; the neighbours have the rest
_N_PARTS = 3  # a row is predicted by a model of the other parts, and never by its own commitment

# The views of the true labels.
_PROPAGATION_STEPS = 10
_RESTART = 0.2  # the share of the labels that is put back at each step
_KERNEL_PENALTY = 0.5

#: The ensemble's weights before the folds move them, in the order of `_Views`. Rounds use them too.
_DEFAULT_WEIGHTS = np.array([0.3, 0.5, 0.3, 0.4], np.float32)
_WEIGHT_PENALTY = 30.0  # so that a hundred labels move them only a little

_DISTILLATION_PENALTY = 0.05
#: The supervised model's scores shrink to this, and the ensemble makes up the rest. A new row gets
#: less from the ensemble than a row of the graph, so it is then less sure than the folds' rows.
_SUPERVISED_SHARE = 0.9
_MIN_LINEAR_WEIGHT = 0.5  # in the blend, or the correction would have to be huge to count


class _Views(NamedTuple):
    """Scores of shape (rows, classes), like log probabilities."""

    supervised: Array  # the text model of the true labels
    propagated: Array  # the true labels, propagated over the links
    kernel: Array  # kernel ridge regression on the true labels
    committed: Array  # text models of the true and the committed labels

    def blended(self, weights: Array) -> Array:
        scores = np.zeros_like(self.supervised)
        for weight, view in zip(weights, self, strict=True):
            scores += weight * view
        return scores


def unlabelled_room(n_labelled: int, n_classes: int, max_memory: int) -> int:
    """Return how many unlabelled rows to learn from, so that the work fits in `max_memory`."""
    half_linear = _BYTES_PER_SCORE * n_classes / _BYTES_PER_PAIR / 2
    n_rows = math.sqrt(half_linear**2 + 0.6 * max_memory / _BYTES_PER_PAIR) - half_linear
    return min(int(n_rows) - n_labelled, MAX_UNLABELLED)


def self_train(
    trainer: Trainer, supervised: TextState, batch: Batch, labels: Labels
) -> tuple[TextState, OutOfFold] | None:
    """Return a state that has learned from every row, and the predictions of its folds.

    It is None if the labelled rows are no sample of the others. The folds could then not show
    whether it is better: rows of a class that has no label would be taught another with confidence.

    Parameters
    ----------
    supervised : TextState
        Fitted on the labelled rows alone. It is not changed.
    batch : Batch
        Encoded, with the labelled rows first.
    labels : Labels
        Of those first rows.
    """
    pool = _Pool.of(batch, supervised)
    phrases: Phrases = set()
    if _are_labels_clustered(pool, len(labels)):
        # A signature may be all that sets the others apart. The model then learns to ignore it.
        if not (phrases := supervised.boilerplate_in(batch)):
            return None
        cleaner = supervised.without_phrases(batch, phrases)
        if _are_labels_clustered(_Pool.of(cleaner, supervised), len(labels)):
            return None
    classes = labels.class_numbers(supervised.index)
    everything = np.arange(len(labels))
    splits = [(everything, everything[:0]), *training_rows(fold_numbers(labels))]

    final = _seeded_model(trainer, pool, labels, everything, None)
    final.state.table.state["accepts_subwords"] = supervised.table.state["accepts_subwords"]
    final.state.counted_boilerplate = hashes_of(phrases)
    all_views = []
    for train, test in splits:
        model = _seeded_model(trainer, pool, labels, train, final.state) if len(test) else final
        scores = _log(model.state.probabilities(model.learner, batch), 1e-13)
        all_views.append(_infer(trainer, pool, scores, train, classes[train]))
    weights = _ensemble_weights(all_views, splits, classes)
    # A run may give a whole cluster the wrong class, and be sure of it. The runs seldom all do.
    committed = np.mean([views.committed for views in all_views], axis=0)
    all_views[0] = all_views[0]._replace(committed=committed)

    factor = pool.distillation_factor()
    parts = []
    for (train, test), views in reversed(list(zip(splits, all_views, strict=True))):
        model = _seeded_model(trainer, pool, labels, train, final.state) if len(test) else final
        _distil(model.state, pool, factor, views, weights, train)
        if len(test):
            parts.append((test, trainer.predict(*model, take_encoded(batch, test))))
    return final.state, gathered(parts, labels)


@dataclass(frozen=True, eq=False)
class _Pool:
    """The labelled and the unlabelled rows, and how they resemble each other."""

    batch: Batch
    counts: Batch  # of the terms that several rows have
    keys: Int32s  # those terms
    features: sparse.csr_array  # (rows, those terms): about as the text model weights them
    cosines: Array  # (rows, rows): of the features
    directions: Array  # (rows, dimensions): unit embeddings, or latent semantic directions
    neighbors: sparse.csr_array  # takes the mean over a row's nearest rows
    diffusion: sparse.csr_array  # the same links both ways, normalised symmetrically

    @classmethod
    def of(cls, batch: Batch, state: TextState) -> "_Pool":
        counts, keys, features = shared_terms(batch, state)
        cosines = gram_matrix(features)
        if isinstance(batch.documents, Encoded):
            directions = embedding_directions(batch.documents)
        else:
            directions = latent_directions(cosines)
        neighbors = nearest_neighbors(directions, cosines)
        diffusion = diffusion_over(neighbors)
        return cls(batch, counts, keys, features, cosines, directions, neighbors, diffusion)

    def distillation_factor(self) -> tuple[Array, bool]:
        """Return the Cholesky factor of the ridge regression's kernel. It overwrites `cosines`."""
        kernel = self.cosines.T  # in LAPACK's order, so that it needs no copy
        kernel[np.diag_indices_from(kernel)] += _DISTILLATION_PENALTY
        return linalg.cho_factor(kernel, overwrite_a=True, check_finite=False)


def shared_terms(batch: Batch, state: TextState) -> tuple[Batch, Int32s, sparse.csr_array]:
    """Return the counts of the terms that several rows have, their keys, and their tf-idf.

    If the table has no room for them all, it is the commonest of them.
    """
    terms = term_counts(batch, state.tokenizer)
    keys, columns, frequencies = np.unique(terms.columns, return_inverse=True, return_counts=True)
    is_shared = frequencies > 1
    is_shared[np.argsort(-frequencies, kind="stable")[state.table.room_for_terms() :]] = False

    rarity = np.log2((batch.n_rows + 1) / (1 + frequencies * is_shared)) + IDF_OFFSET
    weights = np.log2(1 + terms.values) * (rarity * np.where(keys < 0, PIECE, 1))[columns]
    shape = batch.n_rows, len(keys)
    squares = sparse.csr_array((weights**2, columns, terms.indptr), shape)
    lengths = np.sqrt(squares @ np.where(is_shared, 1, UNSEEN))
    weights /= np.maximum(lengths, 1e-9).repeat(np.diff(terms.indptr))

    is_kept = is_shared[columns]
    indptr = np.r_[0, is_kept.cumsum()][terms.indptr]
    counts = Documents(indptr, terms.columns[is_kept], terms.values[is_kept])
    kept_columns = (is_shared.cumsum() - 1).astype(np.int32)[columns[is_kept]]
    features = sparse.csr_array(
        (weights[is_kept].astype(np.float32), kept_columns, indptr.astype(np.int32)),
        (batch.n_rows, int(is_shared.sum())),
    )
    return Batch(counts, 0, is_matrix=False), keys[is_shared], features


def term_counts(batch: Batch, tokenizer: int) -> Documents:
    """Return the terms of an encoded batch's rows, with keys in place of columns."""
    source = batch.documents
    if isinstance(source, Encoded):
        source = source.documents
    if isinstance(source, Documents):
        entries = slice(source.indptr[0], source.indptr[-1])
        indptr = source.indptr - source.indptr[0]
        return Documents(indptr, source.columns[entries], source.values[entries])
    if not isinstance(source, Records):
        return _backend.active.count_terms(source, tokenizer)
    parts = (
        _backend.active.count_terms(source.texts, tokenizer),
        term_counts(batch._replace(documents=source.column_terms), tokenizer),
    )
    rows = np.concatenate([np.arange(batch.n_rows).repeat(np.diff(p.indptr)) for p in parts])
    keys = np.concatenate([part.columns for part in parts])
    values = np.concatenate([part.values for part in parts])
    # A key counts once in a row, and a fingerprint, whose count is 0, not at all.
    _, kept = np.unique(rows << 32 | keys.view(np.uint32), return_index=True)
    kept = kept[values[kept] > 0]
    indptr = np.searchsorted(rows[kept], np.arange(batch.n_rows + 1))
    return Documents(indptr, keys[kept], values[kept])


def embedding_directions(documents: Encoded) -> Array:
    """Return each row's embedding, less the mean of them all, at unit length."""
    embeddings = normalize(documents.codes.astype(np.float32))
    return normalize(embeddings - embeddings.mean(axis=0))


def latent_directions(cosines: Array | LinearOperator) -> Array:
    """Return each row's unit vector in the leading eigenvectors, by Halko's randomized method."""
    n_rows = cosines.shape[0]
    n_directions = min(_N_DIRECTIONS, n_rows // 4)
    basis = np.random.default_rng(0).standard_normal((n_rows, n_directions + 10), np.float32)
    for _ in range(3):
        basis, _ = linalg.lu(cosines @ basis, permute_l=True, check_finite=False)
    basis, _ = linalg.qr(basis, mode="economic", check_finite=False)
    images = cosines @ basis
    values, vectors = np.linalg.eigh(basis.T @ images)
    leading = slice(-n_directions, None)
    scale = np.sqrt(np.maximum(values[leading], 1e-4))
    return normalize(images @ vectors[:, leading] / scale)


def _are_labels_clustered(pool: _Pool, n_labelled: int) -> bool:
    """Return whether the labelled rows avoid some region of the graph.

    This is Schilling's nearest-neighbour two-sample test, over a few steps and by permutation.
    """
    rng = np.random.default_rng(0)
    n_rows = pool.batch.n_rows
    marks = np.zeros((n_rows, _N_PERMUTATIONS + 1), np.float32)
    marks[:n_labelled, 0] += 1
    for column in range(1, marks.shape[1]):
        marks[rng.choice(n_rows, n_labelled, replace=False), column] += 1
    for _ in range(_TEST_STEPS):
        marks = pool.neighbors @ marks
    # The root is lowest where the labels' density is uneven, and above all where it is 0.
    observed, *by_chance = -np.sqrt(marks / marks.mean(axis=0)).mean(axis=0)
    return bool(observed > np.mean(by_chance) + _TEST_DEVIATIONS * np.std(by_chance))


def _seeded_model(
    trainer: Trainer, pool: _Pool, labels: Labels, train: Int64s, final: TextState | None
) -> Learning:
    """Return a model of the `train` rows' labels, which knows how rare terms are in all the rows.

    Its probabilities are the plain softmax of its blend, which is that of `final` if given.
    """
    model = trainer.start()
    table = model.state.table
    is_unlabelled = np.ones(pool.batch.n_rows, np.float32)
    is_unlabelled[train] = 0
    frequencies = np.bincount(
        pool.features.indices, is_unlabelled.repeat(np.diff(pool.features.indptr)), len(pool.keys)
    )
    table.count_unlabelled(pool.keys, frequencies, pool.batch.n_rows - len(train))
    learn_rows(model, pool.batch, labels, train)
    if final:
        table.adopt_blend(final.table)
    else:
        table.state["calibration_shifts"] = 0
        weights = table.blend["blend_weights"]
        weights[0] = max(weights[0], _MIN_LINEAR_WEIGHT)
    return model


def _log(probabilities: Array, least: float) -> Array:
    return np.log(probabilities.astype(np.float32) + np.float32(least))


def _infer(
    trainer: Trainer, pool: _Pool, supervised: Array, train: Int64s, classes: Int32s
) -> _Views:
    """Run the rounds, given the supervised model's log probabilities and the labels that it had."""
    n_rows, n_classes = supervised.shape
    known = np.zeros((len(train), n_classes), np.float32)
    known[np.arange(len(train)), classes] = 1
    class_shares = _class_shares(known.sum(axis=0))

    propagated = propagate(pool.diffusion, train, known)
    kernel = _kernel_scores(pool, train, known)
    views = _Views(supervised, propagated, kernel, np.zeros_like(supervised))
    rng = np.random.default_rng(0)
    parts = rng.integers(_N_PARTS, size=n_rows)
    batches = [take_encoded(pool.counts, np.flatnonzero(parts == k)) for k in range(_N_PARTS)]
    for share in _COMMITTED_SHARES:
        probabilities = softmax(views.blended(_DEFAULT_WEIGHTS), axis=1)
        probabilities = _smoothed(pool, probabilities, train, known, class_shares)
        committed = _commit(probabilities, train, share)
        scores = np.empty_like(supervised)
        for part, batch in enumerate(batches):
            is_predicted = parts == part
            others = np.flatnonzero((committed >= 0) & ~is_predicted)
            # The true labels come first, and then once more among the committed ones.
            mixed = rng.permutation(len(others) + len(train))
            rows = np.r_[train, np.r_[others, train][mixed]]
            row_classes = np.r_[classes, np.r_[committed[others], classes][mixed]]
            scores[is_predicted] = _text_scores(trainer, pool, rows, row_classes, batch)
        views = views._replace(committed=scores)
    return views


def _class_shares(sizes: Array) -> Array:
    """Estimate the classes' shares, shrunk toward equal ones as far as chance explains the sizes.

    This is the James-Stein estimator, with Pearson's chi-squared as the measure of the spread.
    """
    is_learned = sizes > 0
    mean = sizes[is_learned].mean()
    chi_squared = np.square(sizes[is_learned] - mean).sum() / mean
    shrinkage = min((is_learned.sum() - 1) / max(chi_squared, 1e-9), 1)
    return np.where(is_learned, sizes + shrinkage * (mean - sizes), 0) / sizes.sum()


def propagate(diffusion: sparse.csr_array, train: Int64s, known: Array) -> Array:
    """Return the log of the labels' mass after propagation, with small classes scaled up."""
    seeds = known / np.sqrt(np.maximum(known.sum(axis=0), 1))
    mass = np.zeros((diffusion.shape[0], known.shape[1]), np.float32)
    mass[train] = seeds
    for _ in range(_PROPAGATION_STEPS):
        mass = diffusion @ mass
        mass *= 1 - _RESTART
        mass[train] += _RESTART * seeds
    return _log(mass / mass.sum(axis=1).mean(), 0.01)


def _kernel_scores(pool: _Pool, train: Int64s, known: Array) -> Array:
    kernel = np.square(np.maximum(pool.directions[train] @ pool.directions.T, 0))
    kernel += pool.cosines[train]
    penalised = kernel[:, train] + _KERNEL_PENALTY * np.eye(len(train), dtype=np.float32)
    weights = np.linalg.solve(penalised, known - known.mean(axis=0))
    return 8 * (kernel.T @ weights)  # a difference of 1 is about 8 in log odds


def _smoothed(
    pool: _Pool, probabilities: Array, train: Int64s, known: Array, class_shares: Array
) -> Array:
    """Mix in the neighbours' probabilities twice, and pull the classes toward their shares."""
    probabilities[train] = known
    smoothed = probabilities
    for _ in range(2):
        smoothed = _OWN_WEIGHT * probabilities + (1 - _OWN_WEIGHT) * (pool.neighbors @ smoothed)
        smoothed[train] = known
    smoothed *= class_shares / np.maximum(smoothed.mean(axis=0), 1e-9)
    return smoothed / np.maximum(smoothed.sum(axis=1, keepdims=True), 1e-30)


def _commit(probabilities: Array, train: Int64s, share: float) -> Int32s:
    """Return the classes of the surest `share` of each class's unlabelled rows, and else -1."""
    predicted = probabilities.argmax(axis=1).astype(np.int32)
    predicted[train] = -1
    order = np.lexsort((-probabilities.max(axis=1), predicted))
    ordered = predicted[order]
    first, last = np.searchsorted(ordered, ordered), np.searchsorted(ordered, ordered, "right")
    standing = np.empty(len(order))  # from 1 for a class's surest row, down to 0
    standing[order] = (last - np.arange(len(order))) / (last - first)
    return commit_top_k(predicted, standing, int(share * (len(order) - len(train))))


def _text_scores(
    trainer: Trainer, pool: _Pool, rows: Int64s, classes: Int32s, predicted: Batch
) -> Array:
    state, learner = trainer.start_plain()
    state.table.reserve(len(pool.keys) + len(rows))  # so that it never moves
    labels = Labels(np.arange(len(rows) + 1), classes.astype(np.int32), state.labels)
    learner.run(take_encoded(pool.counts, rows).documents, state.answers(labels), None)
    return _log(state.probabilities(learner, predicted), 1e-4)


def _ensemble_weights(
    all_views: list[_Views], splits: list[tuple[Int64s, Int64s]], classes: Int32s
) -> Array:
    """Return the weights of the views under which the held-out labels are likeliest."""
    held_views, held_classes = [], []
    for views, (train, test) in zip(all_views, splits, strict=True):
        test = test[np.isin(classes[test], classes[train])]  # the others are wrong at any weights
        held_views.append(np.stack([view[test] for view in views], axis=2))
        held_classes.append(classes[test])
    stacked, truth = np.concatenate(held_views), np.concatenate(held_classes)
    return blend_weights(stacked, truth, _DEFAULT_WEIGHTS, _WEIGHT_PENALTY)


def _distil(
    state: TextState,
    pool: _Pool,
    factor: tuple[Array, bool],
    views: _Views,
    weights: Array,
    train: Int64s,
) -> None:
    """Move a seeded model's linear weights so that it scores unlabelled rows as the ensemble."""
    residuals = views.blended(weights) - _SUPERVISED_SHARE * views.supervised
    is_learned = state.table.sizes[: residuals.shape[1]] > 0
    residuals -= residuals[:, is_learned].mean(axis=1, keepdims=True)
    residuals[:, ~is_learned] = 0
    residuals[train] = 0
    state.table.blend["blend_weights"] *= _SUPERVISED_SHARE
    duals = linalg.cho_solve(factor, residuals, check_finite=False)
    state.table.add_to_scores(pool.keys, pool.features.T @ duals)
    # This widens a class's lead more on the graph's rows than on new ones, which would then look
    # out of scope.
    state.table.state["ignores_lead"] = True
