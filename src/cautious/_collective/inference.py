"""ICC and PGCC. Steps 1 to 3 of the paper's figures are here, and the loops are in the backend.

References
----------
McDowell, Gupta and Aha, "Cautious Inference in Collective Classification", 2007.
"""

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
from ..kernels._structures import Flags, Floats, Int32s, Int64s, Links, Profiles
from .base import GraphModel, Inference
from .knn import KNN, TrainedKNN
from .local_classifier import BaseClassifier, LocalModel, TrainedForeign, Training
from .naive_bayes import NaiveBayes, Terms, TrainedBayes

_SAVED_CLASSIFIERS = {"NaiveBayes": NaiveBayes, "KNN": KNN}
# The links among labelled nodes are too few to learn from if they are below both of these.
_FEW_LINKS_PER_CLASS = 5
_FEW_LINKS_ONE_IN = 5  # of the labelled nodes' links


@dataclass(frozen=True)
class Sweeps:
    """The settings of ICC's loop."""

    n_iter: int
    favor_confident: bool
    favor_train_links: bool


@dataclass(frozen=True)
class Chain:
    """The settings of PGCC's Gibbs sampler."""

    n_iter: int
    burn_in: int
    seed: int

    def __post_init__(self) -> None:
        if self.burn_in >= self.n_iter:
            raise ValueError(f"burn_in ({self.burn_in}) must be less than n_iter ({self.n_iter})")


@dataclass(frozen=True, eq=False)
class Collective:
    """A trained local classifier, and the loop that applies it to a graph."""

    channels: list[Channel]
    encoder: AttributeEncoder
    trained: LocalModel
    absent_as_unknown: bool
    loop: Sweeps | Chain

    def __call__(self, graph: Graph, labels: Int32s, threads: int) -> Floats:
        """Return the class probabilities of the nodes labelled -1, in order."""
        links = graph._links(self.channels)
        rows = np.flatnonzero(labels < 0)
        is_absent = np.stack([_degrees(channel, rows) == 0 for channel in links], axis=1)
        zeros = _zero_shares(is_absent, self.absent_as_unknown)
        attributes = self.encoder(graph._attributes, rows)
        bootstrap, classify = self.trained.prepare(attributes, zeros)  # step 3

        loop = self.loop
        run = _backend.active.icc if isinstance(loop, Sweeps) else _backend.active.gibbs
        result = run(links, labels, bootstrap, classify, **vars(loop), threads=threads)
        if isinstance(loop, Chain):  # from counts of draws to smoothed shares
            result *= (1 - SMOOTHING) / (loop.n_iter - loop.burn_in)
            result += SMOOTHING / result.shape[1]
        return result


def _degrees(links: Links, rows: Int64s) -> Int64s:
    return links.indptr[rows + 1] - links.indptr[rows]


def _zero_shares(is_absent: Flags, absent_as_unknown: bool) -> Flags:
    """Return where a channel without links gives class shares of zero, and not unknown ones."""
    return np.zeros_like(is_absent) if absent_as_unknown else is_absent


def _checked_collective(**fields: Any) -> Collective:
    """Build a loaded model, after checking what compiled code relies on beyond the shapes."""
    trained = fields["trained"]
    n_channels = len(fields["channels"])
    expect(n_channels, "there is no channel")
    if isinstance(trained, TrainedBayes):
        n_rows, n_bins, n_classes = trained.links.shape
        expect(n_rows == n_channels * n_classes and n_bins in (1, 3), "the link table is misshapen")
    else:
        _check_knn(trained, n_channels)
    return Collective(**fields)


def _check_knn(trained: TrainedKNN, n_channels: int) -> None:
    profiles = trained.profiles
    n_nodes = len(trained.labels)
    n_profiles = len(profiles.shares)
    expect(len(profiles.of_node) == n_nodes, "a block is misshapen")
    for block in trained.blocks:
        is_paired = block.values.shape == block.missing.shape
        expect(is_paired and block.values.shape[0] == n_nodes, "a block is misshapen")
    expect(trained.k <= n_nodes and len(profiles.starts) == n_channels + 1, "k or starts is wrong")
    expect((profiles.of_node < n_profiles + n_channels).all(), "a node has no profile")
    _checks.offsets(profiles.starts, "starts", n_profiles)


# The saved form of a `Collective`.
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
    _checked_collective,
    channels=listed(CHANNEL, "channels"),
    encoder=ENCODER,
    trained=schema.one_of(bayes=_BAYES, knn=_KNN),
    absent_as_unknown=FLAG,
    loop=schema.one_of(sweeps=_SWEEPS, chain=_CHAIN),
)


class _CollectiveModel(GraphModel):
    """What ICC and PGCC share: all but the loop."""

    _INFERENCE = COLLECTIVE
    classifier: Any
    absent_as_unknown: bool

    @abstractmethod
    def _loop(self) -> Sweeps | Chain:
        """Check the parameters of inference, and return them as they are now."""

    def _train(self, graph: Graph, labels: Int32s, names: list[Any]) -> Inference:
        absent_as_unknown = _checks.switch(self.absent_as_unknown, "absent_as_unknown")
        train = _trainer(self.classifier)
        loop = self._loop()
        n_classes = len(names)
        channels = graph._channels
        links = graph._links(channels)
        rows = np.flatnonzero(labels >= 0)
        counts = np.stack(  # step 1
            [
                _backend.active.neighbor_counts(channel, labels, n_classes, rows)
                for channel in links
            ],
            axis=1,
        )
        encoder = AttributeEncoder.of(graph._attributes, rows)
        training = Training(
            blocks=encoder(graph._attributes, rows),
            labels=labels[rows],
            names=names,
            counts=counts,
            zeros=_zero_shares(counts.sum(axis=2) == 0, absent_as_unknown),
            units=np.array([typical_weight(channel) for channel in links]),
        )
        trained = train(training)  # step 2
        _warn_if_few_links(links, labels, n_classes, type(self).__name__)
        return Collective(channels, encoder, trained, absent_as_unknown, loop)

    def _dump(self, parameters: State) -> State | None:
        classifier = self.classifier
        inference = self._fitted.infer if self._fitted else None
        was_foreign = isinstance(getattr(inference, "trained", None), TrainedForeign)
        is_foreign = classifier is not None and type(classifier) not in _SAVED_CLASSIFIERS.values()
        if was_foreign or is_foreign:
            raise ValueError(
                "save stores only NaiveBayes and KNN as a base classifier, since loading another "
                "would mean running its code; use pickle"
            )
        parameters["classifier"] = None
        if classifier is not None:
            parameters["classifier"] = {
                "type": type(classifier).__name__,
                **classifier.get_params(),
            }
        return super()._dump(parameters)

    @classmethod
    def _from_parameters(cls, parameters: State) -> Self:
        saved = dict(parameters["classifier"] or {})
        classifier = None
        if saved:
            classifier_type = _SAVED_CLASSIFIERS[saved.pop("type")]
            classifier = classifier_type(**saved)
        return cls(**parameters | {"classifier": classifier})


def _trainer(classifier: Any) -> Callable[[Training], LocalModel]:
    """Return the function that trains a user's `classifier`."""
    if classifier is None:
        classifier = NaiveBayes()
    if isinstance(classifier, BaseClassifier):
        return classifier._train
    if isinstance(classifier, type) or not hasattr(classifier, "predict_proba"):
        wanted = "NaiveBayes(), KNN() or a scikit-learn classifier that has predict_proba"
        raise ValueError(f"classifier must be {wanted}, not {classifier!r}")
    return partial(TrainedForeign, classifier)


def _warn_if_few_links(links: Sequence[Links], labels: Int32s, n_classes: int, model: str) -> None:
    if n_classes < 2 or not any(len(channel.indices) for channel in links):
        return
    rows = np.flatnonzero(labels >= 0)
    as_one_class = np.minimum(labels, 0)
    n_ends = sum(_degrees(channel, rows).sum() for channel in links)
    n_labelled_ends = sum(
        _backend.active.neighbor_counts(channel._replace(weights=None), as_one_class, 1, rows).sum()
        for channel in links
    )
    n_links = n_labelled_ends / 2
    if n_links < _FEW_LINKS_PER_CLASS * n_classes and n_labelled_ends <= n_ends / _FEW_LINKS_ONE_IN:
        warn(
            f"only {n_links:.0f} of the links join two labelled nodes, so {model} can learn "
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
