"""Training the linear part of a stack: on attributes alone, and with links.

References
----------
Charikar, "Similarity Estimation Techniques from Rounding Algorithms", 2002.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._graph.graph import Graph
from .._graph.keys import Key
from .._graph.links import Channel, typical_weight
from ..kernels._structures import Array, Int64s
from ..selective._shift import differences
from .blend import Blend, Role, calibrated, fit_blend
from .covariates import fit_centroids, has_attributes, unit
from .features import Basis, DenseColumns, Encoded, Features
from .folds import KEPT_ROWS, Block, ByRows, Runs
from .messages import Beliefs
from .propagation import Groups, Part, Spreader, link_moments, part_of
from .ridge import (
    Linear,
    Scatter,
    choose_penalty,
    fit_dense,
    fit_discriminant,
    fit_sparse,
    self_train,
)
from .stack import (
    LinkModel,
    OnView,
    Round,
    Stack,
    add_affinities,
    messages,
    near_view,
    propagate_labels,
    structure_of,
    view_of,
)

_COPY = 0.9  # a cosine that distinct texts seldom reach, and a text with a word changed keeps
_ORDERS, _BITS = 6, 24  # a copy is next to its original in about half of such orders
_MAX_LABELS = 50_000  # among more, a linear model of 256 columns remembers no single row
_UNLABELLED = 2000  # a sample that knows their share of copies to a point or two
_LARGEST_GROUP = 0.02  # of the labels. More are a common value, as among any traffic


def with_copies_together(runs: Runs, own: Array, rng: np.random.Generator) -> Runs:
    """Hide copies in the same run, unless unlabelled nodes copy the labelled ones just as often."""
    n = len(runs.rows)
    if n > _MAX_LABELS:
        return runs
    others = rng.permutation(np.delete(np.arange(runs.n_nodes), runs.rows))[:_UNLABELLED]
    groups = _groups(unit(own[np.r_[runs.rows, others]]), rng)
    sizes = np.bincount(groups[:n], minlength=len(groups))[groups]
    is_copy = (sizes - (np.arange(len(groups)) < n) > 0) & (sizes <= _LARGEST_GROUP * n)
    asked = is_copy[n:] if len(others) > _LARGEST_GROUP * n else np.zeros(n)
    if differences(is_copy[:n, None], asked[:, None])[0] >= 0:
        return runs
    _, first, group = np.unique(groups[:n], return_index=True, return_inverse=True)
    return replace(runs, fold=np.where(is_copy[:n], runs.fold[first[group]], runs.fold))


def _groups(directions: Array, rng: np.random.Generator) -> Array:
    """Sort by the signs of random projections, and join the rows in turn that are alike."""
    n, pairs = len(directions), []
    for planes in rng.standard_normal((_ORDERS, directions.shape[1], _BITS), np.float32):
        order = np.argsort((directions @ planes > 0) @ 2 ** np.arange(_BITS), kind="stable")
        ranked = directions[order]
        at = np.flatnonzero(np.einsum("ij,ij->i", ranked[:-1], ranked[1:]) > _COPY)
        pairs.append([order[at], order[at + 1]])
    ends = np.concatenate(pairs, axis=1).astype(np.int32)
    return connected_components(sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n, n)))[1]


_CHANCE = 3  # a link type's evidence counts only beyond this many times what chance gives


def link_strengths(
    channels: list[Channel], parts: list[Part], guesses: Array, runs: Runs, threads: int
) -> dict[Any, float]:
    """Relative to the best type. `guesses` are every node's probabilities from its attributes."""
    names = list(dict.fromkeys(name for name, _ in channels))
    if len(names) == 1:
        return dict.fromkeys(names, 1.0)
    guesses, strengths = guesses.copy(), {}
    guesses[runs.rows] = runs.one_hot
    guesses -= guesses.mean(axis=0)
    for name in names:
        at = [c for c, channel in enumerate(channels) if channel.link_type == name]
        spreader = Spreader([channels[c] for c in at], [parts[c] for c in at], {name: 1}, threads)
        # A key is also an attribute, so guesses agree across it whether or not they are right.
        direct = 0 if isinstance(parts[at[0]], Groups) else _agreement(spreader, guesses)
        strengths[name] = max(direct, _reach(spreader, runs), 0)
    best = max(strengths.values())
    return {name: value / best if best else 1.0 for name, value in strengths.items()}


def _agreement(spreader: Spreader, guesses: Array) -> float:
    (moments, most), sizes = link_moments(spreader, guesses), (guesses**2).sum(axis=1)
    chance = 2 * sizes @ spreader.squared(sizes)
    return float(((moments**2).sum() - _CHANCE * chance) / (most + _CHANCE) ** 2)


def _reach(spreader: Spreader, runs: Runs) -> float:
    """Few labels seldom share a link, but they do reach each other in a few hops."""
    prior = runs.prior.astype(np.float32)
    reached = runs.held_out(propagate_labels(spreader, runs, prior))
    truth = (runs.one_hot - prior)[runs.is_held]
    cosine = (reached * truth).sum() / (np.linalg.norm(reached) * np.linalg.norm(truth) + 1e-20)
    return float(max(cosine, 0) ** 2 - _CHANCE / truth.size)


_MAX_ROUNDS = 3  # a further round seldom gains more than its noise, unless it passes on beliefs
_SCARCE_SHARE, _SCARCE_PER_CLASS = 0.3, 250  # with more labels, guesses have nothing to add
#: Where the blend's weights start, and with few labels stay. As smoothness goes from 0 to 1, a
#: node's own attributes yield to its region's, the more so once those have been self-trained.
_LABELS_START, _OWN_YIELDS, _OWN_YIELDS_TO_REFIT = 0.2, 0.8, 0.9
_REFIT_START, _FAR_START, _FAR_REFIT_START = 0.3, 0.4, 1.2
#: The agreement across links that counts as wholly smooth. Guesses are noisy, so they show less.
_SMOOTH_GUESSES, _SMOOTH_LABELS = 0.1, 0.3
_LDA_ROWS_A_COLUMN, _LDA_ROWS = 8, 50  # fewer labels cannot estimate a covariance


@dataclass(frozen=True, eq=False)
class Outcome:
    """A stack, its probabilities for the fitted graph, and those of the held-out nodes."""

    stack: Stack
    probabilities: Array
    held_out: Array


class Trainer:
    def __init__(
        self,
        graph: Graph,
        runs: Runs,
        features: Features,
        rng: np.random.Generator,
        threads: int = 1,
    ) -> None:
        self.graph, self.runs, self.features = graph, runs, features
        self.rng, self.threads = rng, threads
        self.prior = runs.prior.astype(np.float32)
        scarce = min(_SCARCE_SHARE * runs.n_nodes, _SCARCE_PER_CLASS * runs.n_classes)
        self.self_trains = len(runs.rows) < scarce
        self.basis: Basis | None = None
        self.columns: DenseColumns | None = None
        self.is_crowded = False  # least squares needs a column for each class to tell them apart
        self.cold: Outcome | None = None
        self.spreader: Spreader | None = None
        self.centroids: Array | None = None
        self.cosines: Array | None = None
        self.table = np.zeros((runs.n_nodes, 0), np.float32)
        self.guesses = self.table  # with links, in every run
        self.is_described = np.zeros(runs.n_nodes, bool)
        self.own: Array | None = None
        self.linear: dict[str, OnView] = {}
        self.blocks: dict[str, Block] = {}

    def on_attributes(self, rows: Int64s | None = None) -> Outcome:
        """`rows` are the nodes that the labels are of, if those are not the whole graph's."""
        encoded, runs = Encoded(self.features, self.graph._attributes, rows), self.runs
        structure, roles = structure_of(runs.n_nodes, None), {}
        if (X := encoded.sample(self.rng)).nnz:
            basis = self.basis = Basis.of(X, runs.n_nodes, self.rng)
            columns = self.columns = DenseColumns.of(self.features, basis, X, runs.n_nodes)

            def describe(X: sparse.csr_array) -> tuple[Array, Array, Array]:
                own = basis(X, self.threads)
                return own, columns.kept(X), has_attributes(self.features, X)

            own, self.table, self.is_described = encoded.each(describe)
            self.own = own
            if self.basis.directions is not None:  # a few columns repeat in any table
                runs = self.runs = with_copies_together(runs, own, self.rng.spawn(1)[0])
            self.is_crowded = runs.n_classes > own.shape[1]
            self.self_trains &= not self.is_crowded
            penalty = choose_penalty(own, runs, self.rng)
            if own.shape[1] < min(X.shape[1], len(runs.rows)):
                model = fit_sparse(encoded[runs.rows], runs, penalty)
                (self.blocks["all words"],) = encoded.each(lambda X: [model(X)])
                self.linear["all words"] = OnView("all", model.last_run())
            self._fit_view("own", own, penalty)
            roles["own"] = Role(1, positive=True, matrix=True)
            if "own, LDA" in self.blocks:  # its scores are log odds already
                roles = {"own": Role(0, True, True), "own, LDA": Role(None, positive=True)}
        del X, encoded
        blend = fit_blend(self.blocks, roles, structure, runs)
        if self.basis and self.self_trains:
            self._add(
                "own, refit", "own", own, self_train(own, runs, blend(self.blocks, structure))
            )
            roles["own, refit"] = Role(_REFIT_START, positive=True)
            blend = fit_blend(self.blocks, roles, structure, runs)
        blend = calibrated(blend, self.blocks, structure, runs)
        return self._outcome(None, blend, [], blend(self.blocks, structure))

    def with_links(self, alone: Outcome) -> tuple[Outcome, float]:
        """The outcome, and the smoothness of the graph."""
        channels = self.graph._channels
        relations = self.graph._relations(channels)
        units = [1.0 if isinstance(own, Key) else typical_weight(own) for own in relations]
        parts = list(map(part_of, relations, units))
        strengths = link_strengths(channels, parts, alone.probabilities, self.runs, self.threads)
        model = LinkModel(channels, units, strengths)
        spreader = self.spreader = Spreader(channels, parts, strengths, self.threads)
        smooth = self._smoothness(spreader)
        blend, probabilities = self._blend_views(model, spreader, smooth)
        self.condense()

        runs, rounds = self.runs, []
        beliefs = Beliefs.of(self.table, spreader, runs, self.rng.spawn(1)[0])
        for _ in range(_MAX_ROUNDS * (2 if beliefs else 1)):
            step, better = self._round(spreader, probabilities, beliefs)
            gain, error = runs.gain(runs.held_out(better), runs.held_out(probabilities))
            if gain <= smooth * error:  # on a smooth graph, the views have said most of it
                break
            rounds.append(step.last_run())
            probabilities = better
        self.guesses = probabilities
        return self._outcome(model, blend, rounds, probabilities), smooth

    def condense(self) -> None:
        """Drop the views, which are large, and keep what the later steps need of the own one."""
        self.blocks.clear()
        own, self.own = self.own, None
        if own is not None and self.columns:
            self.table = self.columns(own, self.table)
            self.centroids, self.cosines = fit_centroids(own, self.runs)

    def _blend_views(
        self, model: LinkModel, spreader: Spreader, smooth: float
    ) -> tuple[Blend, Array]:
        runs, own = self.runs, self.own
        structure = structure_of(runs.n_nodes, spreader)
        roles = {"labels": Role(smooth * (_LABELS_START if self.basis else 1), positive=True)}
        self.blocks["labels"] = propagate_labels(spreader, runs, self.prior)
        view = None if own is None else view_of("far", own, spreader)
        if own is not None and view is not None:
            roles["own"] = Role(1 - _OWN_YIELDS * smooth, positive=True, matrix=True)
            roles |= {"near": Role(positive=True, matrix=True), "far": Role(smooth, positive=True)}
            for name, each in ("near", near_view(own, spreader)), ("far", view):
                self._fit_view(name, each, choose_penalty(each, runs, self.rng))
            if self.is_crowded:
                roles |= {"own": Role(0, True, True), "own, LDA": Role(1, positive=True)}
                roles |= {"far": Role(positive=True), "far, LDA": Role(smooth / 2, positive=True)}
        blend = fit_blend(self.blocks, roles, structure, runs)
        if view is not None and self.self_trains:
            self._add(
                "far, refit", "far", view, self_train(view, runs, blend(self.blocks, structure))
            )
            roles |= {
                "own": Role(1 - _OWN_YIELDS_TO_REFIT * smooth, positive=True, matrix=True),
                "far": Role(_FAR_START * smooth, positive=True),
                "far, refit": Role(_FAR_REFIT_START * smooth, positive=True),
            }
            blend = fit_blend(self.blocks, roles, structure, runs)
        blend = calibrated(blend, self.blocks, structure, runs)
        probabilities = blend(self.blocks, structure)
        if self.basis and runs.rest is None and len(runs.rows) > _SCARCE_SHARE * runs.n_nodes:
            self.blocks.pop("labels", None)
            cold = fit_blend(self.blocks, roles, structure, runs)
            cold = calibrated(cold, self.blocks, structure, runs)
            self.cold = self._outcome(model, cold, [], cold(self.blocks, structure))
        return blend, probabilities

    def _round(
        self, spreader: Spreader, guesses: Array, beliefs: Beliefs | None
    ) -> tuple[Round, Array]:
        """One step of collective inference."""
        own = self.runs.clamp(guesses.copy())
        told = {"beliefs": beliefs(self.table, spreader, own, self.prior)} if beliefs else {}
        centre = own.mean(axis=0, dtype=np.float64).astype(np.float32)
        own -= centre
        blocks = messages(spreader, own, guesses, self.runs.priors) | told
        affinities = []
        for channel in range(len(spreader.channels)):
            moments = blocks[f"channel {channel}"][:].transpose(1, 2, 0) @ own.transpose(1, 0, 2)
            moments /= np.sqrt(self.runs.priors)[:, :, None] * self.runs.priors[:, None]
            size = np.sqrt((moments**2).sum(axis=(1, 2), keepdims=True) / len(self.prior))
            affinities.append(moments / (size + 1e-12))
        del own
        add_affinities(blocks, affinities)
        structure = structure_of(len(guesses), None)
        roles = {name: Role(matrix=name.startswith("channel")) for name in blocks}
        blend = fit_blend(blocks, roles | {"previous": Role(None)}, structure, self.runs)
        blend = calibrated(blend, blocks, structure, self.runs)
        return Round(centre, affinities, beliefs, blend), blend(blocks, structure)

    def _smoothness(self, spreader: Spreader) -> float:
        """From 0 to 1: how far linked nodes look alike, before any blend has learned it."""
        runs = self.runs
        if self.basis:  # guesses from attributes speak for every link, however few the labels
            scores = self.blocks["own"][:][:, -1].copy()
            scores[runs.rows[runs.is_held]] = runs.held_out(self.blocks["own"])
            scores -= scores.mean(axis=0)
            agreement = (scores * spreader.mean(scores)).sum()
            most = (scores[spreader.degrees > 0] ** 2).sum()
            return float(np.clip(agreement / (_SMOOTH_GUESSES * most + 1e-20), 0, 1))
        scores = np.zeros((runs.n_nodes, runs.n_classes), np.float32)
        scores[runs.rows] = runs.one_hot - self.prior
        moments, most = link_moments(spreader, scores)
        return float(np.clip((np.trace(moments) + 1) / (_SMOOTH_LABELS * most + 1), 0, 1))

    def _fit_view(self, name: str, view: Block, penalty: float) -> None:
        self._add(name, name, view, fit_dense(scatter := Scatter(view, self.runs), penalty))
        n_rows, width = scatter.rows.shape
        if n_rows >= max(_LDA_ROWS_A_COLUMN * width, _LDA_ROWS) or self.is_crowded:
            self._add(f"{name}, LDA", name, view, fit_discriminant(scatter, penalty))

    def _add(self, name: str, source: str, view: Block, model: Linear) -> None:
        self.linear[name] = OnView(source, model.last_run())
        self.blocks[name] = (
            ByRows(lambda rows: model(view[rows])) if self.runs.n_nodes > KEPT_ROWS else model(view)
        )

    def _outcome(
        self, links: LinkModel | None, blend: Blend, rounds: list[Round], probabilities: Array
    ) -> Outcome:
        parts = self.prior, self.features, self.basis, self.columns, links, dict(self.linear)
        stack = Stack(*parts, blend.last_run(), rounds)
        return Outcome(stack, probabilities[:, -1].copy(), self.runs.held_out(probabilities))
