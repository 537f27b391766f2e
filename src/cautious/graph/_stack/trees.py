"""The last step of a stack: boosted trees, blended with the linear models by held-out loss."""

from dataclasses import dataclass, replace

import numpy as np

from ...kernels import _backend
from ...kernels._structures import Array, Forest, Int64s
from ...kernels._threads import in_ranges, over_ranges
from .blend import Blend, Role, calibrated, fit_blend
from .forests import grow, joined
from .runs import Runs
from .summaries import Summaries

_FOLDS, _CHUNK_ROWS = 5, 2**13


@dataclass(frozen=True, eq=False)
class Trees:
    forest: Forest  # the mean of one for each fold
    blend: Blend
    width: int

    def __call__(
        self, summaries: Summaries, nodes: Int64s, linear: Array, prior: Array, threads: int
    ) -> Array:
        """Some nodes' probabilities, from those that the linear models gave them."""
        scores = np.empty_like(linear)

        def fill(start: int, stop: int) -> None:
            rows = summaries(nodes[start:stop], -1, linear[start:stop])
            if rows.shape[1] != self.width:
                raise ValueError("the model is damaged: its trees read other columns than it has")
            scores[start:stop] = _backend.active.forest_scores(self.forest, rows, len(prior))

        in_ranges(fill, len(nodes), _CHUNK_ROWS, threads)
        return self.blend(_blocks(linear, prior, scores), linear[:, :0])[:, 0]

    @property
    def weights(self) -> tuple[float, float]:
        """Those of the linear models' log odds, and of the trees'."""
        linear, trees = (float(self.blend.weights[name][0]) / 2 for name in ("linear", "trees"))
        return linear, trees


def _blocks(linear: Array, prior: Array, scores: Array) -> dict[str, Array]:
    """Halved, so that the blend starts from their mean."""
    return {"linear": np.log(linear / prior + 1e-6)[:, None] / 2, "trees": scores[:, None] / 2}


def fit_trees(
    rows: Array, linear: Array, runs: Runs, rng: np.random.Generator, threads: int
) -> tuple[Trees, Array]:
    """From the held-out nodes' summaries and probabilities. Also gives their new probabilities.

    Each is scored by the trees that did not learn from it.
    """
    labels, fold = runs.labels[runs.is_held], runs.fold[runs.is_held]
    if runs.n_runs <= _FOLDS:  # the graph is large, and ran too few folds to leave one out
        fold = np.empty_like(fold)
        fold[np.lexsort((rng.random(len(fold)), labels))] = np.arange(len(fold))
    fold, seeds = fold % _FOLDS, rng.integers(2**31, size=_FOLDS).tolist()
    scores = np.zeros_like(linear)

    def fit(own: int, _: int) -> Forest:
        forest = grow(rows, labels, is_hidden := fold == own, runs.n_classes, seeds[own])
        scores[is_hidden] = _backend.active.forest_scores(forest, rows[is_hidden], runs.n_classes)
        return forest

    with over_ranges(threads) as run:
        forest = joined(run(fit, _FOLDS, 1), 1 / _FOLDS)

    # The blend sees the known nodes alone, and a held-out one has the same scores in every run.
    known = replace(runs, n_nodes=len(runs.rows), rows=np.arange(len(runs.rows)))
    place, shape = runs.is_held.cumsum() - 1, (known.n_nodes, runs.n_runs, runs.n_classes)
    held = _blocks(linear, runs.priors[runs.fold[runs.is_held]], scores)
    blocks = {name: np.broadcast_to(block[place], shape) for name, block in held.items()}
    roles, nothing = dict.fromkeys(blocks, Role(None, positive=True)), linear[place, :0]
    blend = calibrated(fit_blend(blocks, roles, nothing, known), blocks, nothing, known)
    return Trees(forest, blend.last_run(), rows.shape[1]), known.held_out(blend(blocks, nothing))
