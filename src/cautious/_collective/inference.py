"""ICC and PGCC. Steps 1 to 3 of the paper's figures are here, and the loops are in the backend."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._features.attributes import ENCODER, KIND, AttributeEncoder, Block
from .._graph.graph import Graph
from .._graph.links import CHANNEL, Channel, typical_weight
from .._persistence import schema
from .._persistence.schema import (
    COUNT,
    FLAG,
    MATRIX,
    SEED,
    State,
    array,
    expect,
    listed,
    optional,
    record,
)
from .._utils.messages import warn
from .._utils.parameters import draw_seed
from ..kernels import _backend, _checks
from ..kernels._reference.graph.collective import SMOOTHING
from ..kernels._structures import Floats, Int32s, Int64s, Links, Profiles
from .base import GraphModel, Inference
from .knn import KNN, TrainedKNN
from .local_classifier import BaseClassifier, Trained, TrainedForeign, Training
from .naive_bayes import NaiveBayes, Terms, TrainedBayes


@dataclass(frozen=True)
class Sweeps:
    n_iter: int
    favor_confident: bool
    favor_train_links: bool


@dataclass(frozen=True)
class Chain:
    n_iter: int
    burn_in: int
    seed: int

    def __post_init__(self) -> None:
        if self.burn_in >= self.n_iter:
            raise ValueError(f"burn_in ({self.burn_in}) must be less than n_iter ({self.n_iter})")


@dataclass(frozen=True, eq=False)
class Collective:
    channels: list[Channel]
    encoder: AttributeEncoder
    trained: Trained
    absent_as_unknown: bool
    loop: Sweeps | Chain

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        links, rows, loop = graph._links(self.channels), np.flatnonzero(labels < 0), self.loop
        zeros = np.stack([degrees(channel, rows) == 0 for channel in links], axis=1)
        zeros &= not self.absent_as_unknown
        start = self.trained.prepare(self.encoder(graph._attributes, rows), zeros)  # step 3
        if isinstance(loop, Sweeps):
            return _backend.active.icc(links, labels, *start, **vars(loop), threads=threads)
        tally = _backend.active.gibbs(links, labels, *start, **vars(loop), threads=threads)
        tally *= (1 - SMOOTHING) / (loop.n_iter - loop.burn_in)
        tally += SMOOTHING / tally.shape[1]
        return tally


def degrees(links: Links, rows: Int64s) -> Int64s:
    return links.indptr[rows + 1] - links.indptr[rows]


def _collective(**fields: Any) -> Collective:
    """What compiled code relies on, beyond the shapes."""
    trained, n_channels = fields["trained"], len(fields["channels"])
    expect(n_channels, "there is no channel")
    if isinstance(trained, TrainedBayes):
        rows, bins, n_classes = trained.links.shape
        expect(rows == n_channels * n_classes and bins in (1, 3), "the link table is misshapen")
    else:
        starts, shares, _, of_node, _ = trained.profiles
        heights = {part.shape[0] for b in trained.blocks for part in (b.values, b.missing)}
        are_paired = all(b.values.shape == b.missing.shape for b in trained.blocks)
        are_as_tall = heights | {len(of_node)} == {len(trained.labels)}
        expect(are_paired and are_as_tall, "a block is misshapen")
        expect(trained.k <= len(of_node) and len(starts) == n_channels + 1, "k or starts is wrong")
        expect((of_node < len(shares) + n_channels).all(), "a node has no profile")
        _checks.offsets(starts, "starts", len(shares))
    return Collective(**fields)


_POSITIVE = schema.checked(_checks.whole_number, 1, _checks.MAX_INT32)
_TERM = array(np.float64, "classes", "columns")
_TERMS = record(Terms, linear=_TERM, constant=optional(_TERM), square=optional(_TERM))
_BAYES = schema.kind(
    TrainedBayes,
    log_prior=array(np.float64, "classes"),
    attributes=listed(_TERMS),
    links=array(np.float64, None, None, "classes"),
)
_KNN = schema.kind(
    TrainedKNN,
    blocks=listed(record(Block, kind=KIND, values=MATRIX, missing=MATRIX)),
    profiles=record(
        Profiles,
        starts=array(np.int64, None),
        shares=array(np.float64, "profiles", "classes", low=0, high=1),
        frequencies=array(np.float64, "profiles", low=0, high=1),
        of_node=array(np.int64, None, "channels", low=0),
        expected=array(np.float64, "channels", low=0, high=2),
    ),
    labels=array(np.int32, None, low=0, high="classes"),
    k=_POSITIVE,
)
_SWEEPS = schema.kind(Sweeps, n_iter=_POSITIVE, favor_confident=FLAG, favor_train_links=FLAG)
_CHAIN = schema.kind(Chain, n_iter=_POSITIVE, burn_in=COUNT, seed=SEED)
COLLECTIVE = record(
    _collective,
    channels=listed(CHANNEL, "channels"),
    encoder=ENCODER,
    trained=schema.one_of(bayes=_BAYES, knn=_KNN),
    absent_as_unknown=FLAG,
    loop=schema.one_of(sweeps=_SWEEPS, chain=_CHAIN),
)


_SAVED_BASES = {"NaiveBayes": NaiveBayes, "KNN": KNN}


class _CollectiveModel(GraphModel):
    _INFERENCE = COLLECTIVE
    classifier: Any
    absent_as_unknown: bool

    @abstractmethod
    def _loop(self) -> Sweeps | Chain:
        """Check the parameters of inference, and fix them."""

    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        absent_as_unknown = _checks.switch(self.absent_as_unknown, "absent_as_unknown")
        train, loop, n_classes = _trainer(self.classifier), self._loop(), len(names)
        channels, rows = graph._channels, np.flatnonzero(labels >= 0)
        links = graph._links(channels)
        count = _backend.active.neighbor_counts
        counts = np.stack([count(channel, labels, n_classes, rows) for channel in links], axis=1)
        encoder = AttributeEncoder.of(graph._attributes, rows)
        training = Training(
            blocks=encoder(graph._attributes, rows),
            labels=labels[rows],
            names=names,
            counts=counts,
            zeros=(counts.sum(axis=2) == 0) & (not absent_as_unknown),
            units=np.array([typical_weight(channel) for channel in links]),
        )
        trained = train(training)  # step 2
        _warn_if_few_links(links, labels, n_classes, type(self).__name__)
        return Collective(channels, encoder, trained, absent_as_unknown, loop)

    def _dump(self, parameters: State) -> State | None:
        base = self.classifier
        trained = getattr(self._fitted and self._fitted.infer, "trained", None)
        if isinstance(trained, TrainedForeign) or type(base) not in (type(None), NaiveBayes, KNN):
            raise ValueError(
                "save stores only NaiveBayes and KNN as a base classifier, since loading another "
                "would mean running its code; use pickle"
            )
        parameters["classifier"] = base and {"type": type(base).__name__, **base.get_params()}
        return super()._dump(parameters)

    @classmethod
    def _from_parameters(cls, parameters: State) -> Self:
        base = dict(parameters["classifier"] or {})
        classifier = _SAVED_BASES[base.pop("type")](**base) if base else None
        return cls(**parameters | {"classifier": classifier})


def _trainer(classifier: Any) -> Callable[[Training], Trained]:
    if classifier is None:
        classifier = NaiveBayes()
    if isinstance(classifier, BaseClassifier):
        return classifier._train
    if isinstance(classifier, type) or not hasattr(classifier, "predict_proba"):
        wanted = "NaiveBayes(), KNN() or a scikit-learn classifier that has predict_proba"
        raise ValueError(f"classifier must be {wanted}, not {classifier!r}")
    return partial(TrainedForeign, classifier)


def _warn_if_few_links(links: Sequence[Links], labels: Int32s, n_classes: int, model: str) -> None:
    rows, known = np.flatnonzero(labels >= 0), np.minimum(labels, 0)
    unweighted = [channel._replace(weights=None) for channel in links]
    ends = sum(_backend.active.neighbor_counts(c, known, 1, rows).sum() for c in unweighted)
    touching = sum(degrees(channel, rows).sum() for channel in links)
    has_links = any(len(channel.indices) for channel in links)
    if has_links and n_classes > 1 and ends / 2 < 5 * n_classes and ends <= touching / 5:
        warn(
            f"only {ends / 2:.0f} of the links join two labelled nodes, so {model} can learn "
            "little about links; label more nodes, or use NodeClassifier, which needs fewer"
        )


class ICC(_CollectiveModel):
    """Iterative collective classification, with three switches for caution.

    This is figure 1 of McDowell, Gupta and Aha, "Cautious Inference in Collective
    Classification". Nodes are first classified by their attributes, then again and again with
    their neighbours' latest labels.

    Parameters
    ----------
    classifier : optional
        `NaiveBayes` (the default), `KNN`, or any scikit-learn classifier with `predict_proba`.
    n_iter : int
        The nodes are classified ``n_iter + 1`` times after the bootstrap.
    favor_confident : bool
        Sweep J reads only the most confident ``J / n_iter`` of the inferred labels.
    favor_train_links : bool
        The first sweep reads only the known labels.
    absent_as_unknown : bool
        A node with no link in a direction has unknown features for it, and not zeros. The
        default `NaiveBayes` treats the two alike.
    n_jobs : int, optional
        Threads for sweeps over `NaiveBayes`; -1 is all. It changes no result.

    Attributes
    ----------
    classes_ : array
    known_ : dict
        The training labels by node id.

    Examples
    --------
    >>> from cautious import Graph
    >>> graph = Graph([(0, 1), (1, 2), (2, 3), (4, 5), (5, 6), (6, 7)], directed=False)
    >>> model = ICC().fit(graph.nodes[[0, 1, 4, 5]], ["red", "red", "blue", "blue"])
    >>> model.predict(graph.nodes[[3, 7]]).tolist()
    ['red', 'blue']
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        n_iter: int = 10,
        favor_confident: bool = True,
        favor_train_links: bool = True,
        absent_as_unknown: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.n_iter = n_iter
        self.favor_confident = favor_confident
        self.favor_train_links = favor_train_links
        self.absent_as_unknown = absent_as_unknown
        self.n_jobs = n_jobs

    def _loop(self) -> Sweeps | Chain:
        return Sweeps(
            _checks.whole_number(self.n_iter, "n_iter", 1, _checks.MAX_INT32),
            _checks.switch(self.favor_confident, "favor_confident"),
            _checks.switch(self.favor_train_links, "favor_train_links"),
        )


class PGCC(_CollectiveModel):
    """Collective classification by Gibbs sampling: figure 2 of McDowell, Gupta and Aha.

    Each iteration draws a label for every unlabelled node, then classifies them all again.
    `predict_proba` is how often each label was drawn after the burn-in.

    Parameters
    ----------
    classifier : optional
        As for `ICC`.
    n_iter : int
        The iterations in all.
    burn_in : int
        How many of the first iterations are not recorded.
    absent_as_unknown : bool
        As for `ICC`.
    random_state : int, Generator or RandomState, optional
        It is read by `fit`, so a fitted model always gives the same answer.
    n_jobs : int, optional
        Threads for sweeps over `NaiveBayes`; -1 is all. It changes no result.

    Attributes
    ----------
    classes_ : array
    known_ : dict
        The training labels by node id.

    Examples
    --------
    >>> from cautious import Graph
    >>> graph = Graph([(0, 1), (1, 2), (3, 4), (4, 5)], directed=False)
    >>> model = PGCC(random_state=0).fit(graph.nodes, ["a", "a", None, "b", "b", None])
    >>> model.predict(graph.nodes[[2, 5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        n_iter: int = 2000,
        burn_in: int = 200,
        absent_as_unknown: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.n_iter = n_iter
        self.burn_in = burn_in
        self.absent_as_unknown = absent_as_unknown
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _loop(self) -> Sweeps | Chain:
        n_iter = _checks.whole_number(self.n_iter, "n_iter", 1, _checks.MAX_INT32)
        burn_in = _checks.whole_number(self.burn_in, "burn_in", 0)
        return Chain(n_iter, burn_in, draw_seed(self.random_state))
