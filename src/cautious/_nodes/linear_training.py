"""Training the linear part of a stack: on attributes alone, and then with links.

A graph's smoothness, from 0 to 1, is how far linked nodes look alike (its homophily). It sets the
prior means of the blend's weights, which with few labels is where those weights stay.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._graph.graph import Graph
from .._graph.keys import Key
from .._graph.links import Channel, typical_weight
from ..kernels._structures import Array, Int64s
from .arrays import KEPT_ROWS, LazyRows, RowSource, unit_rows
from .blend import Blend, BlockPrior, fit_blend, fit_calibrated_blend
from .covariates import fit_centroids, rows_with_attributes
from .duplicates import with_duplicates_together
from .features import Basis, DenseColumns, FeatureMatrix, Features
from .folds import Folds
from .messages import MessageModel
from .propagation import Adjacency, Groups, Propagator, adjacency_of
from .regions import regional_folds, with_held_out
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
    MESSAGES_BLOCK,
    LinkModel,
    Round,
    Stack,
    ViewModel,
    add_affinities,
    near_view,
    propagate_labels,
    relational_blocks,
    structure_of,
    view_of,
)

_MAX_ROUNDS = 3  # a further round seldom gains more than its noise, unless it passes messages
# With more labels than either of these, self-training has nothing to add.
_SCARCE_SHARE = 0.3
_SCARCE_PER_CLASS = 250
# Fewer labels than either of these cannot estimate a covariance.
_LDA_ROWS_PER_COLUMN = 8
_LDA_MIN_ROWS = 50
_CHANCE_MULTIPLE = 3  # a link type's evidence counts only beyond this many times what chance gives

# Prior means of the blend's weights. As smoothness goes from 0 to 1, a node's own attributes yield
# to its region's, the more so once those have been self-trained.
_LABELS_PRIOR = 0.2
_OWN_YIELDS = 0.8
_OWN_YIELDS_TO_REFIT = 0.9
_OWN_REFIT_PRIOR = 0.3
_FAR_PRIOR = 0.4
_FAR_REFIT_PRIOR = 1.2
# The agreement across links that counts as wholly smooth. Predictions are noisy, so they show less.
_SMOOTH_PREDICTIONS = 0.1
_SMOOTH_LABELS = 0.3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained stack, and its (nodes, classes) probabilities on the fitted graph."""

    stack: Stack
    probabilities: Array  # of every node, in the last fold and before any trees
    held_out: Array  # of the held-out nodes, each from the fold that hid it


class Trainer:
    """Fits the linear stacks of one graph under one set of folds.

    Call `on_attributes`, then `with_links` if there are links, and then `drop_views`. Each step
    builds on the blocks of the last, and leaves what the trees and the covariates need.
    """

    def __init__(
        self,
        graph: Graph,
        folds: Folds,
        features: Features,
        rng: np.random.Generator,
        threads: int = 1,
    ) -> None:
        self.graph = graph
        self.folds = folds
        self.features = features
        self.rng = rng
        self.threads = threads
        self.prior = folds.prior.astype(np.float32)
        enough_labels = min(_SCARCE_SHARE * folds.n_nodes, _SCARCE_PER_CLASS * folds.n_classes)
        self.self_trains = len(folds.rows) < enough_labels
        self.linear: dict[str, ViewModel] = {}  # the last fold of each model so far
        self.blocks: dict[str, RowSource] = {}  # and its scores in every fold
        nothing = np.zeros((folds.n_nodes, 0), np.float32)

        # Set by `on_attributes`, if there are any.
        self.basis: Basis | None = None
        self.columns: DenseColumns | None = None
        self.own_view: Array | None = None
        self.plain_values = nothing
        self.has_attributes = np.zeros(folds.n_nodes, bool)
        self.is_crowded = False  # least squares needs a column for each class to tell them apart

        # Set by `with_links`.
        self.propagator: Propagator | None = None
        self.cold: Candidate | None = None
        self.regions: Folds | None = None  # the folds that the cold stack is judged by, if any
        self.held_out_by_region: dict[str, Array] = {}  # of the blocks that read neighbours
        self.linked_probabilities = nothing  # in every fold
        self.of_regions: Array | None = None  # as `fit_centroids` takes it

        # Set by `drop_views`.
        self.table = nothing
        self.centroids: Array | None = None
        self.cosines: Array | None = None

    def on_attributes(self, rows: Int64s | None = None) -> Candidate:
        """Fit the stack that reads no links. `rows` are the folds' nodes, if only a sample."""
        priors = self._fit_own_view(rows)
        structure = structure_of(self.folds.n_nodes, None)
        if self.own_view is not None and self.self_trains:
            self._self_train("own", self.own_view, priors, structure)
            priors["own, refit"] = BlockPrior(_OWN_REFIT_PRIOR, positive=True)
        blend = fit_calibrated_blend(self.blocks, priors, structure, self.folds)
        return self._candidate(None, blend, [], blend(self.blocks, structure))

    def with_links(self, alone: Candidate) -> tuple[Candidate, float]:
        """Fit the stack that reads links. Return it, and the smoothness of the graph."""
        folds = self.folds
        channels = self.graph._channels
        relations = self.graph._relations(channels)
        units = [1.0 if isinstance(links, Key) else typical_weight(links) for links in relations]
        adjacencies = list(map(adjacency_of, relations, units))
        strengths = link_strengths(channels, adjacencies, alone.probabilities, folds, self.threads)
        links = LinkModel(channels, units, strengths)
        propagator = self.propagator = Propagator(channels, adjacencies, strengths, self.threads)
        smoothness = self._smoothness(propagator)
        blend, probabilities = self._blend_views(links, propagator, smoothness)
        self.drop_views()

        messages = MessageModel.of(self.table, propagator, folds, self.rng.spawn(1)[0])
        rounds = []
        for _ in range(2 * _MAX_ROUNDS if messages else _MAX_ROUNDS):
            step, updated = self._fit_round(propagator, probabilities, messages)
            gain = folds.gain(folds.held_out(updated), folds.held_out(probabilities))
            # On a smooth graph the views have said most of it, so a round must gain more.
            if gain.mean <= smoothness * gain.standard_error:
                break
            rounds.append(step.last_fold())
            probabilities = updated
        self.linked_probabilities = probabilities
        return self._candidate(links, blend, rounds, probabilities), smoothness

    def drop_views(self) -> None:
        """Free the views, which are large, and keep what the later steps need of the own view."""
        self.blocks.clear()
        if self.own_view is not None and self.columns:
            self.table = self.columns(self.own_view, self.plain_values)
            del self.plain_values
            self.centroids, self.cosines = fit_centroids(self.own_view, self.folds, self.of_regions)
        self.own_view = None

    def _fit_own_view(self, rows: Int64s | None) -> dict[str, BlockPrior]:
        """Make the own view and fit its models, if there are attributes. Return their priors."""
        matrix = FeatureMatrix(self.features, self.graph._attributes, rows)
        sample = matrix.sample(self.rng)
        if not sample.nnz:
            return {}
        n_nodes = self.folds.n_nodes
        basis = self.basis = Basis.of(sample, n_nodes, self.rng)
        columns = self.columns = DenseColumns.of(self.features, basis, sample, n_nodes)

        def read(X: sparse.csr_array) -> tuple[Array, Array, Array]:
            has_attributes = rows_with_attributes(self.features, X)
            return basis(X, self.threads), columns.plain_values(X), has_attributes

        view, self.plain_values, self.has_attributes = matrix.map(read)
        self.own_view = view
        if basis.directions is not None:  # rows of a few columns repeat in any table
            self.folds = with_duplicates_together(self.folds, view, self.rng.spawn(1)[0])
        folds = self.folds
        self.is_crowded = folds.n_classes > view.shape[1]
        if self.is_crowded:
            self.self_trains = False

        penalty = choose_penalty(view, folds, self.rng)
        if view.shape[1] < min(sample.shape[1], len(folds.rows)):
            model = fit_sparse(matrix[folds.rows], folds, penalty)
            [self.blocks["all words"]] = matrix.map(lambda X: [model(X)])
            self.linear["all words"] = ViewModel("all", model.last_fold())
        self._fit_view("own", view, penalty)
        if "own, LDA" in self.blocks:  # its scores are log odds already
            return {
                "own": BlockPrior(0, positive=True, matrix=True),
                "own, LDA": BlockPrior(None, positive=True),
            }
        return {"own": BlockPrior(1, positive=True, matrix=True)}

    def _blend_views(
        self, links: LinkModel, propagator: Propagator, smoothness: float
    ) -> tuple[Blend, Array]:
        """Fit the near and far views, and blend all the views with label propagation.

        Return the blend and its probabilities. Where labels are plentiful, also fit the cold stack.
        """
        folds = self.folds
        structure = structure_of(folds.n_nodes, propagator)
        self.blocks["labels"] = propagate_labels(propagator, folds, self.prior)
        priors = self._linked_priors(smoothness)
        has_many_labels = len(folds.rows) > _SCARCE_SHARE * folds.n_nodes
        needs_cold = bool(self.basis) and folds.negative_class is None and has_many_labels
        regions = self.regions = regional_folds(folds, propagator) if needs_cold else None
        if self.own_view is not None:
            far = view_of("far", self.own_view, propagator)
            self._fit_view("near", near_view(self.own_view, propagator), regions=regions)
            self._fit_view("far", far, regions=regions)
            if self.self_trains:
                # The mean of a few nodes is mostly noise. Where like classes link, regions help.
                own, region = unit_rows(self.own_view[folds.rows]), unit_rows(far[folds.rows])
                self.of_regions = own + smoothness * (region - own)
                self._self_train("far", far, priors, structure)
                own_mean = 1 - _OWN_YIELDS_TO_REFIT * smoothness
                priors["own"] = BlockPrior(own_mean, positive=True, matrix=True)
                priors["far"] = BlockPrior(_FAR_PRIOR * smoothness, positive=True)
                priors["far, refit"] = BlockPrior(_FAR_REFIT_PRIOR * smoothness, positive=True)
        blend = fit_calibrated_blend(self.blocks, priors, structure, folds)
        probabilities = blend(self.blocks, structure)

        if needs_cold:
            del self.blocks["labels"]
            for name, held_out in self.held_out_by_region.items():
                self.blocks[name] = with_held_out(self.blocks[name][:], folds, held_out)
            cold = fit_calibrated_blend(self.blocks, priors, structure, folds)
            self.cold = self._candidate(links, cold, [], cold(self.blocks, structure))
        return blend, probabilities

    def _linked_priors(self, smoothness: float) -> dict[str, BlockPrior]:
        if not self.basis:
            return {"labels": BlockPrior(smoothness, positive=True)}
        priors = {
            "labels": BlockPrior(_LABELS_PRIOR * smoothness, positive=True),
            "own": BlockPrior(1 - _OWN_YIELDS * smoothness, positive=True, matrix=True),
            "near": BlockPrior(0, positive=True, matrix=True),
            "far": BlockPrior(smoothness, positive=True),
        }
        if self.is_crowded:
            priors["own"] = BlockPrior(0, positive=True, matrix=True)
            priors["own, LDA"] = BlockPrior(1, positive=True)
            priors["far"] = BlockPrior(0, positive=True)
            priors["far, LDA"] = BlockPrior(smoothness / 2, positive=True)
        return priors

    def _fit_round(
        self, propagator: Propagator, probabilities: Array, messages: MessageModel | None
    ) -> tuple[Round, Array]:
        """Fit one round of collective inference. Return it, and the probabilities after it."""
        folds = self.folds
        clamped = folds.clamp(probabilities.copy())
        received = messages(self.table, propagator, clamped, self.prior) if messages else None
        centre = clamped.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = np.subtract(clamped, centre, out=clamped)
        blocks = relational_blocks(propagator, centred, probabilities, folds.priors)
        if received is not None:
            blocks[MESSAGES_BLOCK] = received
        affinities = [
            _affinity(blocks[f"channel {channel}"][:], centred, folds.priors)
            for channel in range(len(propagator.channels))
        ]
        del clamped, centred  # they are large
        add_affinities(blocks, affinities)

        structure = structure_of(folds.n_nodes, None)
        priors = {name: BlockPrior(matrix=name.startswith("channel")) for name in blocks}
        priors["previous"] = BlockPrior(None)
        blend = fit_calibrated_blend(blocks, priors, structure, folds)
        return Round(centre, affinities, messages, blend), blend(blocks, structure)

    def _smoothness(self, propagator: Propagator) -> float:
        """Estimate the smoothness, before any blend has learned it."""
        folds = self.folds
        if self.basis:  # predictions from attributes speak for every link, however few the labels
            scores = self.blocks["own"][:][:, -1].copy()
            scores[folds.held_rows] = folds.held_out(self.blocks["own"])
            scores -= scores.mean(axis=0)
            agreement = (scores * propagator.mean(scores)).sum()
            most = (scores[propagator.degrees > 0] ** 2).sum()
            return float(np.clip(agreement / (_SMOOTH_PREDICTIONS * most + 1e-20), 0, 1))
        scores = np.zeros((folds.n_nodes, folds.n_classes), np.float32)
        scores[folds.rows] = folds.one_hot - self.prior
        moments, most = propagator.link_moments(scores)
        return float(np.clip((np.trace(moments) + 1) / (_SMOOTH_LABELS * most + 1), 0, 1))

    def _fit_view(
        self, name: str, view: RowSource, penalty: float | None = None, regions: Folds | None = None
    ) -> None:
        """Add the models of a view. With `regions`, also score the labels under those folds."""
        if penalty is None:
            penalty = choose_penalty(view, self.folds, self.rng)
        for block, model in self._view_models(name, Scatter(view, self.folds), penalty).items():
            self._add_model(block, name, view, model)
        if regions:
            cells = np.arange(len(regions.held_rows)), regions.held_folds
            for block, model in self._view_models(name, Scatter(view, regions), penalty).items():
                self.held_out_by_region[block] = model(view[regions.held_rows])[cells]

    def _view_models(self, name: str, scatter: Scatter, penalty: float) -> dict[str, Linear]:
        """Fit a ridge regression on a view, and discriminant analysis where that may help."""
        models = {name: fit_dense(scatter, penalty)}
        n_labels, width = scatter.rows.shape
        if n_labels >= max(_LDA_ROWS_PER_COLUMN * width, _LDA_MIN_ROWS) or self.is_crowded:
            models[f"{name}, LDA"] = fit_discriminant(scatter, penalty)
        return models

    def _self_train(
        self, name: str, view: Array, priors: dict[str, BlockPrior], structure: Array
    ) -> None:
        """Add a model of a view that learns from a blend of the blocks so far."""
        blend = fit_blend(self.blocks, priors, structure, self.folds)
        model = self_train(view, self.folds, blend(self.blocks, structure))
        self._add_model(f"{name}, refit", name, view, model)

    def _add_model(self, name: str, view_name: str, view: RowSource, model: Linear) -> None:
        self.linear[name] = ViewModel(view_name, model.last_fold())
        if self.folds.n_nodes > KEPT_ROWS:
            self.blocks[name] = LazyRows(lambda rows: model(view[rows]))
        else:
            self.blocks[name] = model(view)

    def _candidate(
        self, links: LinkModel | None, blend: Blend, rounds: list[Round], probabilities: Array
    ) -> Candidate:
        stack = Stack(
            prior=self.prior,
            features=self.features,
            basis=self.basis,
            columns=self.columns,
            links=links,
            linear=dict(self.linear),
            blend=blend.last_fold(),
            rounds=rounds,
        )
        return Candidate(stack, probabilities[:, -1].copy(), self.folds.held_out(probabilities))


def _affinity(neighbor_sums: Array, centred: Array, priors: Array) -> Array:
    """Return which classes link to which, as (folds, neighbour's class, class), at a fixed size."""
    moments = neighbor_sums.transpose(1, 2, 0) @ centred.transpose(1, 0, 2)
    moments /= np.sqrt(priors)[:, :, None] * priors[:, None]
    size = np.sqrt((moments**2).sum(axis=(1, 2), keepdims=True) / priors.shape[1])
    return moments / (size + 1e-12)


def link_strengths(
    channels: list[Channel],
    adjacencies: list[Adjacency],
    probabilities: Array,
    folds: Folds,
    threads: int,
) -> dict[Any, float]:
    """Return what each link type and key says of the classes, as a share of what the best says.

    `probabilities` are (nodes, classes), from the attributes alone.
    """
    names = list(dict.fromkeys(name for name, _ in channels))
    if len(names) == 1:
        return dict.fromkeys(names, 1.0)
    centred = probabilities.copy()
    centred[folds.rows] = folds.one_hot
    centred -= centred.mean(axis=0)
    strengths = {}
    for name in names:
        of_type = [c for c, channel in enumerate(channels) if channel.link_type == name]
        propagator = Propagator(
            [channels[c] for c in of_type], [adjacencies[c] for c in of_type], {name: 1}, threads
        )
        # A key is also an attribute, so predictions agree across it whether or not they are right.
        is_key = isinstance(adjacencies[of_type[0]], Groups)
        direct = 0 if is_key else _association_across_links(propagator, centred)
        strengths[name] = max(direct, _label_propagation_fit(propagator, folds), 0)
    best = max(strengths.values())
    if not best:
        return dict.fromkeys(names, 1.0)
    return {name: strength / best for name, strength in strengths.items()}


def _association_across_links(propagator: Propagator, centred: Array) -> float:
    """Return the squared correlation of the predictions at the two ends of links, beyond chance."""
    moments, most = propagator.link_moments(centred)
    squares = (centred**2).sum(axis=1)
    by_chance = 2 * squares @ propagator.sum_with_squared_weights(squares)
    excess = (moments**2).sum() - _CHANCE_MULTIPLE * by_chance
    return float(excess / (most + _CHANCE_MULTIPLE) ** 2)


def _label_propagation_fit(propagator: Propagator, folds: Folds) -> float:
    """Return the squared cosine of the held-out labels with those that reach them, beyond chance.

    Few labels seldom share a link, but they do reach each other in a few hops.
    """
    prior = folds.prior.astype(np.float32)
    reached = folds.held_out(propagate_labels(propagator, folds, prior))
    truth = (folds.one_hot - prior)[folds.is_held]
    cosine = (reached * truth).sum() / (np.linalg.norm(reached) * np.linalg.norm(truth) + 1e-20)
    return float(max(cosine, 0) ** 2 - _CHANCE_MULTIPLE / truth.size)
