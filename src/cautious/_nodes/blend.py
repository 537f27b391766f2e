"""The combiner of a stack: a small multinomial logistic model over blocks of class scores.

A block is a named array of (nodes, folds, classes), such as one linear model's scores. The blend
gives each block one weight, and some blocks also a matrix from class to class.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize

from ..kernels._structures import Array, Flags, Floats
from .arrays import MIN_LOG_ODDS, RowSource, chunks, multiply_by_fold, softmax
from .folds import AMPLE_FOLD, Folds

# Precisions of the Gaussian priors. With few labels, the blend stays near its prior mean.
_WEIGHT_PENALTY = 15
_BIAS_PENALTY = 50
_MATRIX_PENALTY = 100
_SCALE_PENALTY = 10
_FEW_ROWS = 400  # with fewer held-out nodes, terms for single classes are held still tighter
_SAFE_ROWS = 150  # with this many held-out nodes for each parameter, a blend does not overfit
_MAX_MATRIX_CLASSES = 64  # a matrix has the square of this many parameters
_CACHED_CELLS = 2**17  # scores that are blended at once, so that they stay in the processor's cache
_MIN_CHUNK_ROWS = 256


@dataclass(frozen=True)
class BlockPrior:
    """What a blend assumes of one block."""

    #: The prior mean of its weight, for standardised scores. None takes the scores as they are.
    mean: float | None = 0
    positive: bool = False  # whether a negative weight could only be noise
    matrix: bool = False  # whether it also gets a weight from each class to each other


@dataclass(frozen=True, eq=False)
class Blend:
    """One fitted combiner for each fold."""

    weights: dict[str, Array]  # by block: (folds,)
    matrices: dict[str, Array]  # by block: (folds, classes, classes)
    structure: Array  # (folds, structural features, classes), for numbers such as a node's degrees
    bias: Array  # (folds, classes)

    def __call__(self, blocks: Mapping[str, RowSource], structure: Array) -> Array:
        """Return probabilities of (nodes, folds, classes). `structure` has a row for each node."""
        of_structure, weights = self._by_cell
        result = np.empty((len(structure), *self.bias.shape), np.float32)
        for rows in chunks(len(result), max(_CACHED_CELLS // self.bias.size, _MIN_CHUNK_ROWS)):
            scores = (structure[rows] @ of_structure).reshape(-1, *self.bias.shape)
            scores += self.bias
            for name, weight in weights.items():
                block = blocks[name][rows]
                scores += block * weight
                if name in self.matrices:
                    scores += multiply_by_fold(block, self.matrices[name])
            result[rows] = softmax(scores)
        return result

    @cached_property
    def _by_cell(self) -> tuple[Array, dict[str, Array]]:
        """The weights of the structure and of each block, for every fold and class."""
        n_classes = self.bias.shape[1]
        weights = {
            name: weight.repeat(n_classes).reshape(1, *self.bias.shape)
            for name, weight in self.weights.items()
        }
        return self.structure.swapaxes(0, 1).reshape(-1, self.bias.size), weights

    def mapped(self, change: Callable[[Array], Array]) -> "Blend":
        """Return a blend with `change` applied to every array."""
        weights = {name: change(array) for name, array in self.weights.items()}
        matrices = {name: change(array) for name, array in self.matrices.items()}
        return Blend(weights, matrices, change(self.structure), change(self.bias))

    def last_fold(self) -> "Blend":
        return self.mapped(lambda array: array[-1:])


def fit_blend(
    blocks: Mapping[str, RowSource],
    priors: Mapping[str, BlockPrior],
    structure: Array,
    folds: Folds,
) -> Blend:
    """Fit a blend on held-out scores. A block with no prior gets a positive weight near zero."""
    names = list(blocks)
    block_priors = [priors.get(name, BlockPrior(positive=True)) for name in names]
    n_classes = folds.n_classes
    scores, scales = _standardised(list(blocks.values()), folds)

    with_matrix = []
    if n_classes <= _MAX_MATRIX_CLASSES:
        with_matrix = [i for i, prior in enumerate(block_priors) if prior.matrix]
    inputs = np.hstack([*scores[with_matrix], structure[folds.held_rows]])
    input_means = inputs.mean(axis=0)
    inputs = np.c_[inputs - input_means, np.ones(len(inputs))]

    prior_means = [
        scale if prior.mean is None else prior.mean
        for prior, scale in zip(block_priors, scales, strict=True)
    ]
    is_positive = [prior.positive for prior in block_priors]
    is_used = _training_rows(folds, n_parameters=len(names) + inputs.shape[1] * (n_classes - 1))
    weights, coefficients = _optimise(
        scores, inputs, folds, is_used, np.array(prior_means), is_positive
    )

    def by_fold(array: Array) -> Array:
        return np.broadcast_to(array, (folds.n_folds, *array.shape[1:])).astype(np.float32)

    matrix_ends = n_classes * np.arange(1, len(with_matrix) + 1)
    *matrices, of_structure, intercept = np.split(coefficients, [*matrix_ends, -1], axis=1)
    return Blend(
        weights={name: by_fold(weights[:, i] / scales[i]) for i, name in enumerate(names)},
        matrices={
            names[i]: by_fold((matrix - matrix.mean(axis=1, keepdims=True)) / scales[i])
            for i, matrix in zip(with_matrix, matrices, strict=True)
        },
        structure=by_fold(of_structure),
        bias=by_fold(intercept[:, 0] + np.log(folds.priors) - input_means @ coefficients[:, :-1]),
    )


def fit_calibrated_blend(
    blocks: Mapping[str, RowSource],
    priors: Mapping[str, BlockPrior],
    structure: Array,
    folds: Folds,
) -> Blend:
    """Fit a blend and then its temperature, since the priors leave it underconfident.

    The temperature scales the evidence, which is the log odds beyond those of the class prior.
    """
    blend = fit_blend(blocks, priors, structure, folds)
    rows = folds.held_rows
    positions = np.arange(len(rows))
    probabilities = blend({name: blocks[name][rows] for name in blend.weights}, structure[rows])
    log_priors = np.log(folds.priors)
    log_prior = log_priors[folds.held_folds]
    evidence = np.log(probabilities[positions, folds.held_folds], dtype=np.float64) - log_prior

    def loss(log_scale: float) -> float:
        of_label = softmax(np.exp(log_scale) * evidence + log_prior)[positions, folds.held_labels]
        return float(_SCALE_PENALTY * log_scale**2 / 2 - np.log(of_label[folds.is_learnable]).sum())

    scale = np.exp(optimize.minimize_scalar(loss, bounds=(-1, 1.5), options={"xatol": 0.01}).x)
    blend = blend.mapped(lambda array: array * np.float32(scale))
    return replace(blend, bias=(blend.bias + (1 - scale) * log_priors).astype(np.float32))


def _standardised(blocks: list[RowSource], folds: Folds) -> tuple[Floats, Floats]:
    """Return the held-out scores as (blocks, nodes, classes), and what each was divided by."""
    scores = np.zeros((len(blocks), len(folds.held_rows), folds.n_classes))
    for i, block in enumerate(blocks):
        scores[i] = folds.held_out(block)
    scores -= scores.mean(axis=2, keepdims=True)
    if folds.is_learnable.any():
        scales = np.sqrt((scores**2).mean(axis=(1, 2)))
    else:  # the held-out scores are all but flat, and no guide to the scale
        scales = np.array([block[:][:, -1].std(axis=1).max() for block in blocks])
    scales = scales.clip(1e-3, 2)  # log odds keep their scale
    scores /= scales[:, None, None]
    return scores, scales


def _training_rows(folds: Folds, n_parameters: int) -> Flags:
    """Return (fits, held-out nodes): which nodes each fit of the blend learns from.

    One fit serves every fold if the held-out nodes are many. Otherwise the cross-validation is
    nested, and each fold's blend leaves out that fold's nodes too.
    """
    n_held = len(folds.held_rows)
    may_overfit = n_held < _SAFE_ROWS * n_parameters
    has_one_ample_fold = folds.n_folds <= 2 and n_held >= AMPLE_FOLD // 2
    if may_overfit and not has_one_ample_fold:
        return folds.visible[folds.is_held].T & folds.is_learnable
    return folds.is_learnable[None]


def _optimise(
    blocks: Floats,
    inputs: Floats,
    folds: Folds,
    is_used: Flags,
    prior_means: Floats,
    is_positive: list[bool],
) -> tuple[Floats, Floats]:
    """Minimise the penalised log loss for each row of `is_used`, all in one run of L-BFGS-B.

    `blocks` is (blocks, nodes, classes), and `inputs` is (nodes, inputs) with the constant last.
    Return the blocks' weights as (fits, blocks), and coefficients of (fits, inputs, classes).
    """
    n_blocks, n_nodes, n_classes = blocks.shape
    n_fits = len(is_used)
    n_inputs = inputs.shape[1]
    # Classes come before nodes here, so that sums over classes run along contiguous rows.
    shape = n_fits, n_classes, n_nodes
    blocks = blocks.transpose(0, 2, 1).reshape(n_blocks, n_classes * n_nodes).astype(np.float32)
    inputs = inputs.astype(np.float32)
    row_weights = is_used.astype(np.float32, order="C")
    log_prior = np.log(folds.priors)[folds.held_folds].T
    truth = (folds.held_labels == np.arange(n_classes)[:, None]).astype(np.float32)
    true_cells = folds.held_labels * n_nodes + np.arange(n_nodes)

    input_penalties = np.r_[np.full(n_inputs - 1, _MATRIX_PENALTY), _BIAS_PENALTY]
    input_penalties = input_penalties * (1 + _FEW_ROWS / n_nodes)
    penalty = np.r_[np.full(n_blocks, _WEIGHT_PENALTY), np.tile(input_penalties, n_classes)]
    # Each parameter is measured in units that make the problem nearly round.
    curvature = np.where(np.arange(len(penalty)) < n_blocks, 0.2, 0.3 / n_classes)
    units = 1 / np.sqrt(penalty + n_nodes * curvature)

    def unpack(point: Floats) -> tuple[Floats, Floats, Floats]:
        from_prior = point.reshape(n_fits, -1) * units
        weights = prior_means + from_prior[:, :n_blocks]
        return from_prior, weights, from_prior[:, n_blocks:].reshape(n_fits, n_classes, -1)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        from_prior, weights, coefficients = unpack(point)
        scores = (coefficients.reshape(-1, n_inputs).astype(np.float32) @ inputs.T).reshape(shape)
        scores += (weights.astype(np.float32) @ blocks).reshape(shape)
        scores += log_prior
        scores -= scores.max(axis=1, keepdims=True)
        true_scores = scores.reshape(n_fits, -1)[:, true_cells]
        odds = np.exp(np.maximum(scores, MIN_LOG_ODDS, out=scores), out=scores)
        totals = odds.sum(axis=1)
        log_loss = (row_weights * (np.log(totals) - true_scores)).sum(dtype=np.float64)

        errors = np.divide(odds, totals[:, None], out=odds)
        errors -= truth
        errors *= row_weights[:, None]
        by_block = errors.reshape(n_fits, -1) @ blocks.T
        by_input = (errors.reshape(-1, n_nodes) @ inputs).reshape(n_fits, -1)
        gradient = (np.c_[by_block, by_input] + penalty * from_prior) * units
        return log_loss + (penalty * from_prior**2).sum() / 2, gradient.ravel()

    lower = np.full(len(penalty), -np.inf)
    lower[:n_blocks] = np.where(is_positive, -prior_means / units[:n_blocks], -np.inf)
    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(n_fits * len(penalty)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.tile(lower, n_fits)) if any(is_positive) else None,
        options={"maxiter": 60, "ftol": 1e-4},
    )
    _, weights, coefficients = unpack(result.x)
    return weights, coefficients.transpose(0, 2, 1)
