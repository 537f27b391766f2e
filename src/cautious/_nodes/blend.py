"""A small multinomial logistic model over blocks of class scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from ..kernels._structures import Array, Floats
from .folds import AMPLE_FOLD, Block, Runs, chunks, per_run, softmax

# Precisions of the Gaussian priors. With few labels, the blend stays near where it starts.
_WEIGHT_PENALTY, _BIAS_PENALTY, _MATRIX_PENALTY = 15, 50, 100
_FEW_ROWS = 400  # with fewer held-out nodes, terms for single classes are held still tighter
_SCALE_PENALTY = 10
_CACHED_CELLS, _FEWEST_CHUNK_ROWS = 2**17, 256
_MAX_MATRIX_CLASSES = 64
_SAFE_ROWS = 150  # with this many held-out nodes for each number that it learns, none overfits


@dataclass(frozen=True)
class Role:
    """How a blend treats one block."""

    #: The prior mean of its weight, for scores of unit spread; None to start from the block.
    start: float | None = 0
    positive: bool = False  # whether a negative weight could only be noise
    matrix: bool = False  # whether it also gets a weight from each class to each other


@dataclass(frozen=True, eq=False)
class Blend:
    """Every array has one entry for each run."""

    weights: dict[str, Array]
    matrices: dict[str, Array]
    structure: Array  # from a node's own numbers, such as its degrees, to classes
    bias: Array

    def __call__(self, blocks: Mapping[str, Block], structure: Array) -> Array:
        result = np.empty((len(structure), *self.bias.shape), np.float32)
        for rows in chunks(len(result), max(_CACHED_CELLS // self.bias.size, _FEWEST_CHUNK_ROWS)):
            scores = np.tensordot(structure[rows], self.structure, (1, 1))
            scores += self.bias
            for name, weight in self.weights.items():
                block = blocks[name][rows]
                scores += block * np.repeat(weight, scores.shape[2]).reshape(self.bias.shape)
                if name in self.matrices:
                    scores += per_run(block, self.matrices[name])
            result[rows] = softmax(scores)
        return result

    def mapped(self, change: Callable[[Array], Array]) -> "Blend":
        weights = {name: change(array) for name, array in self.weights.items()}
        matrices = {name: change(array) for name, array in self.matrices.items()}
        return Blend(weights, matrices, change(self.structure), change(self.bias))

    def last_run(self) -> "Blend":
        return self.mapped(lambda array: array[-1:])


def fit_blend(
    blocks: Mapping[str, Block], roles: Mapping[str, Role], structure: Array, runs: Runs
) -> Blend:
    """Fit on held-out scores. Unless they are many, a run's blend leaves out its own fold too."""
    n, n_classes, names = int(runs.is_held.sum()), runs.n_classes, list(blocks)
    roles = dict.fromkeys(names, Role(positive=True)) | dict(roles)
    held = np.zeros((len(names), n, n_classes))
    for i, name in enumerate(names):
        held[i] = runs.held_out(blocks[name])
    held -= held.mean(axis=2, keepdims=True)
    spreads = np.sqrt((held**2).mean(axis=(1, 2))).clip(1e-3, 2)  # log odds keep their scale
    if not runs.is_fair.any():  # then held-out scores are all but flat, and no guide to the scale
        spreads = np.array([blocks[name][:][:, -1].std(axis=1).max() for name in names]).clip(
            1e-3, 2
        )
    held /= spreads[:, None, None]
    full = [i for i, name in enumerate(names) if roles[name].matrix]
    full = full if n_classes <= _MAX_MATRIX_CLASSES else []
    inputs = np.hstack([*held[full], structure[runs.rows[runs.is_held]]])
    means = inputs.mean(axis=0)

    nested = n < _SAFE_ROWS * (len(names) + (inputs.shape[1] + 1) * (n_classes - 1))
    nested &= runs.n_runs > 2 or n < AMPLE_FOLD // 2
    uses = runs.visible[runs.is_held].T if nested else np.ones((1, n), bool)
    wanted = [roles[name].start for name in names]
    starts = np.array([s if w is None else w for w, s in zip(wanted, spreads, strict=True)])
    centred, positive = np.c_[inputs - means, np.ones(n)], [roles[name].positive for name in names]
    weights, rest = _optimise(held, centred, runs, uses & runs.is_fair, starts, positive)

    def each_run(array: Array) -> Array:
        return np.broadcast_to(array, (runs.n_runs, *array.shape[1:])).astype(np.float32)

    *matrices, own, bias = np.split(rest, [*n_classes * np.arange(1, len(full) + 1), -1], axis=1)
    return Blend(
        weights={name: each_run(weights[:, i] / spreads[i]) for i, name in enumerate(names)},
        matrices={
            names[i]: each_run((matrix - matrix.mean(axis=1, keepdims=True)) / spreads[i])
            for i, matrix in zip(full, matrices, strict=True)
        },
        structure=each_run(own),
        bias=each_run(bias[:, 0] + np.log(runs.priors) - means @ rest[:, :-1]),
    )


def calibrated(blend: Blend, blocks: Mapping[str, Block], structure: Array, runs: Runs) -> Blend:
    """Rescale a blend's evidence by one number, which its priors would otherwise leave timid."""
    rows, labels = runs.rows[runs.is_held], runs.labels[runs.is_held]
    everything = blend({name: blocks[name][rows] for name in blend.weights}, structure[rows])
    scores = np.log(everything[np.arange(len(rows)), runs.fold[runs.is_held]], dtype=np.float64)
    log_priors = np.log(runs.priors)
    log_prior = log_priors[runs.fold[runs.is_held]]
    evidence = scores - log_prior

    def loss(log_scale: float) -> float:
        scaled = softmax(np.exp(log_scale) * evidence + log_prior)[np.arange(len(rows)), labels]
        return float(_SCALE_PENALTY * log_scale**2 / 2 - np.log(scaled[runs.is_fair]).sum())

    scale = np.exp(optimize.minimize_scalar(loss, bounds=(-1, 1.5), options={"xatol": 0.01}).x)
    blend = blend.mapped(lambda array: array * np.float32(scale))
    return replace(blend, bias=(blend.bias + (1 - scale) * log_priors).astype(np.float32))


def _optimise(
    blocks: Floats, inputs: Floats, runs: Runs, uses: Array, starts: Floats, positive: list[bool]
) -> tuple[Floats, Floats]:
    """Solve one problem for each row of `uses`, together. The last input is the constant."""
    (n_blocks, n, n_classes), n_fits = blocks.shape, len(uses)
    labels, log_prior = runs.labels[runs.is_held], np.log(runs.priors)[runs.fold[runs.is_held]]
    # Classes come before nodes here, so that sums over classes run along contiguous rows.
    blocks = blocks.transpose(0, 2, 1).reshape(n_blocks, n_classes * n).astype(np.float32)
    truth = (labels == np.arange(n_classes)[:, None]).astype(np.float32)
    inputs, uses = inputs.astype(np.float32), uses.astype(np.float32, order="C")
    shape = n_fits, n_classes, n
    own_cells = labels * n + np.arange(n)
    by_input = np.r_[np.full(inputs.shape[1] - 1, _MATRIX_PENALTY), _BIAS_PENALTY]
    by_input = by_input * (1 + _FEW_ROWS / n)
    penalty = np.r_[np.full(n_blocks, _WEIGHT_PENALTY), np.tile(by_input, n_classes)]
    curvature = np.where(np.arange(len(penalty)) < n_blocks, 0.2, 0.3 / n_classes)
    step = 1 / np.sqrt(penalty + n * curvature)  # makes the problem nearly round

    def unpack(point: Floats) -> tuple[Floats, Floats, Floats]:
        moves = point.reshape(n_fits, -1) * step
        weights, rest = starts + moves[:, :n_blocks], moves[:, n_blocks:]
        return moves, weights, rest.reshape(n_fits, n_classes, -1)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        moves, weights, rest = unpack(point)
        scores = (rest.reshape(-1, inputs.shape[1]).astype(np.float32) @ inputs.T).reshape(shape)
        scores += (weights.astype(np.float32) @ blocks).reshape(shape)
        scores += log_prior.T
        scores -= scores.max(axis=1, keepdims=True)
        own = scores.reshape(n_fits, -1)[:, own_cells]
        errors = np.exp(np.maximum(scores, -30, out=scores), out=scores)
        sums = errors.sum(axis=1)
        loss = (uses * (np.log(sums) - own)).sum(dtype=np.float64)
        errors /= sums[:, None]
        errors -= truth
        errors *= uses[:, None]
        on_inputs = (errors.reshape(-1, n) @ inputs).reshape(n_fits, -1)
        slopes = np.c_[errors.reshape(n_fits, -1) @ blocks.T, on_inputs]
        return loss + (penalty * moves**2).sum() / 2, ((slopes + penalty * moves) * step).ravel()

    lower = np.full(len(penalty), -np.inf)
    lower[:n_blocks] = np.where(positive, -starts / step[:n_blocks], -np.inf)
    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(n_fits * len(penalty)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.tile(lower, n_fits)) if any(positive) else None,
        options={"maxiter": 60, "ftol": 1e-4},
    )
    _, weights, rest = unpack(result.x)
    return weights, rest.transpose(0, 2, 1)
