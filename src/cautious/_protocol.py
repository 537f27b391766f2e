"""What the command, evaluation and the service may ask of a model.

They reach a model through its public methods and the members of `Classifier`, and never ask for its
class. A member starts with an underscore because it is no part of the public interface.
The protocols that extend it add what only one family of models can do.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ._io.attributes import Layout
from ._io.column_types import ColumnType
from ._io.frames import Frame
from ._utils.labels import Labels
from ._utils.values import as_frame, as_list
from .kernels._checks import real_number
from .kernels._structures import Array, Flags, Floats, Int64s
from .selective import RiskController
from .selective._queries import Similarities
from .selective._results import Assessment, BriefDecision, Decision, Predictions, Status, Trial
from .selective._targets import Targets

#: The values of `max_error` that are compared by default: from few mistakes to most answers.
COMPARED_TARGETS = 0.01, 0.02, 0.05, 0.1, 0.2
#: A label to explain, and the class to weigh it against, or None for the likeliest other.
Choice: TypeAlias = tuple[Any, Any]


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What kind of model this is.

    Attributes
    ----------
    takes : str
        "texts" for raw texts and records, "counts" for word counts alone, "nodes" for the nodes of
        a graph, "events" for rows with a time and keys, and "features" for whatever a scikit-learn
        estimator takes.
    has_targets : bool
        Whether it has error targets, and so `assess`.
    is_multilabel : bool
        Whether it gives a row any number of tags.
    """

    takes: Literal["texts", "counts", "nodes", "events", "features"]
    has_targets: bool = False
    is_multilabel: bool = False


class Classifier(Protocol):
    """Any model of this library."""

    @property
    def _capabilities(self) -> Capabilities: ...

    @property
    def classes_(self) -> Array: ...

    def _as_rows(self, X: Any, y: Any) -> Any:
        """Return `X` in a form that can be read again, and indexed by `take_rows`."""

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        """Return an assessment under each of `targets`, from one pass.

        Nothing is changed, and their warnings are not issued. A model that has no targets answers
        every row, and its scores may only rank.
        """

    def _is_known(self, rows: Any, known: Any) -> Flags:
        """Return whether the model is told each row's label, as for a known node of a graph."""

    def _count_learned(self, rows: Any, truth: Labels) -> int:
        """Return how many of the labelled rows the model seems to have been fitted on."""


class WeakReport(NamedTuple):
    """What a fit made of weak labels."""

    n_learned: int  # it is 0 if the model was better without them
    n_compared: int  # the rows that also had a true label
    n_agreeing: int


class FoldReport(NamedTuple):
    """What the folds of a fit on few labels showed."""

    truth: Labels  # of the labelled rows, in the order of the folds
    assessment: Assessment  # of those rows, each by a model that did not learn its label
    predictions: Predictions  # from which that comes
    rows: Int64s  # the position of each in X
    ood_gain: float  # how much higher the final model's OOD scores should be than the folds'
    #: How many unlabelled rows were tried, or 0, and whether the model kept what they taught.
    n_unlabelled: int = 0
    uses_unlabelled: bool = False
    #: The accuracy on the folds with them and without. It is None if they were not tried, or were
    #: too unlike the labelled rows.
    accuracies: tuple[float, float] | None = None
    weak: WeakReport | None = None


class OnlineClassifier(Classifier, Protocol):
    """A model that decides and learns one row at a time."""

    def decide(self, x: Any) -> Decision: ...

    def learn(self, x: Any, label: Any, decision: Decision | None = None) -> None: ...

    def _class_sizes(self) -> dict[Any, int]:
        """Return each class's number of labels and descriptions, in the order of `classes_`."""

    def _check_reads_text(self, name: str) -> None:
        """Raise a ValueError, about `name`, if the model began with a user's own word counts."""

    def _document(self, x: str | Mapping[Any, Any]) -> Any:
        """Return a text or named values in the form that `decide` takes."""

    def _note_reads_text(self) -> None:
        """Record that the model learned texts through `_document`, so that it can when loaded."""

    def _snapshot(self) -> Self:
        """Return the same model under a lock of its own, so that readers do not queue.

        Nothing may change either of them afterwards.
        """


class OnlineTextClassifier(OnlineClassifier, Protocol):
    """An `OnlineClassifier` that takes "texts": what the labelling loop and the service use."""

    columns: Any
    encoder: Any
    max_error: float | None

    def partial_fit(self, X: Any, y: Any, *, calibrate: bool = ...) -> Self: ...

    def predict(self, X: Any) -> Any: ...

    def predict_proba(self, X: Any) -> Floats: ...

    def explain(self, text: Any, *, top: int = ...) -> Any: ...

    def status(self, *, recent: bool = ...) -> Status: ...

    def rename(self, names: Mapping[Any, Any]) -> Self: ...

    def drop(self, *labels: Any) -> Self: ...

    def get_params(self) -> dict[str, Any]: ...

    def set_params(self, **parameters: Any) -> Self: ...

    def save(self, path: str | Path) -> None: ...

    def _fit_with_report(self, X: Any, y: Any) -> FoldReport | None:
        """Do what `fit` does. There is a report if the model was calibrated on folds."""

    def _labels_learned(self, X: Any) -> list[set[Any]]:
        """Return the labels that each of these very rows was learned under."""

    def _learn_picked(
        self, x: Any, label: Any, *, calibrates: bool = True, is_new: bool = True
    ) -> None:
        """Learn a row that was chosen: in full, but as no calibration sample.

        Only if it was chosen by its content alone may it also calibrate the probabilities. `is_new`
        is False for a row that `decide` has counted.
        """

    def _learn_weak(self, X: Sequence[Any], labels: Sequence[Any]) -> None:
        """Learn a teacher's labels. The calibration samples then describe the model no more."""

    def _trials(self, X: Sequence[Any]) -> list[Trial | None]:
        """Return what the next decision would make of each row, or None if it has no grounds."""

    def _samples_of(self, trial: Trial, labels: Sequence[Any]) -> Array:
        """Return a trial's records of `SAMPLE`, given its row's true labels. Nothing is changed."""

    def _add_samples(self, samples: Array) -> None:
        """Rest the thresholds on what `_samples_of` gave, as well as on the earlier samples."""

    def _limit_uncertainty(self, max_uncertainty: float) -> None:
        """Under a target, have `decide` abstain above this uncertainty in any case."""

    def _openings(self, X: Sequence[Any]) -> list[str]:
        """Return what a model with an encoder would keep of each row's text."""

    def _saved_openings(self) -> set[str]:
        """Return the openings of texts that this model's file would hold."""

    def _forget_openings(self, openings: Collection[str]) -> None: ...

    def _recall_openings(self, openings: Iterable[str]) -> None:
        """Take back those of these openings that the model's file left out."""

    def _check_room(self, labels: Collection[Any]) -> None:
        """Raise what learning these labels would, if the model cannot hold their classes."""

    def _encode_ahead(self, X: Iterable[Any]) -> object:
        """Fill the cache of the sentence encoder, if any. It lasts while the result is kept."""

    def _similarities(self, X: Any) -> Similarities:
        """Return how like each other these rows are, and how like what the model has learned."""

    def _decide_each(self, X: Sequence[Any]) -> list[BriefDecision]:
        """Do what `decide` would on each row in turn."""

    def _explain_each(
        self, X: Any, top: int, choices: Sequence[Choice] | None = None
    ) -> Sequence["Explanation"]:
        """Do what `explain` would for each row, in one pass, or explain each row's choice."""

    def _column_types(self) -> dict[Any, ColumnType]:
        """Return the type of each column, or nothing if the model has not begun with records."""

    def _vector_lengths(self) -> dict[Any, int]:
        """Return the length of each column of vectors."""

    def _unmarked_columns(self) -> list[Any]:
        """Return the columns of numbers for which the model has seen no decimal mark."""

    def _check_has_texts(self, X: Any) -> None:
        """Raise a ValueError if a record lacks the model's texts, or has an ambiguous number."""

    def _pass_decisions(self, n: int) -> None:
        """Move the model's clocks as `n` decisions would, for a replay of its labels alone."""

    def _adopt_traffic(self, source: Self) -> None:
        """Take over another model's record of its decisions, and what is left of its budget."""

    def _predictions(self, X: Any, *, is_traffic: bool = False) -> Predictions:
        """Return all that is found of these rows before any threshold. Nothing is changed.

        If they are to be judged as the traffic, a signature that most of them have is ignored.
        """

    def _part_of_traffic(self, X: Any) -> tuple[Predictions, Any]:
        """Return the predictions for one part of the traffic, and any sample of its rows."""

    def _unknown_classes(self, sample: Any) -> Any:
        """Return what a sample of the whole traffic shows of classes that have no label."""

    def _controller(self, traffic: Array | None = None) -> RiskController:
        """Return the controller for the latest decisions, or for `Predictions.records`."""

    @property
    def _has_weak_labels(self) -> bool:
        """Whether some of what the model has learned came from a teacher or a rule."""

    @property
    def _reads_plain_texts(self) -> bool:
        """Whether the model began with texts, and so takes no records."""


class Scorer(Protocol):
    """Predicts a pool's unlabelled rows as its labels come. `_text.pool_scorer` documents it."""

    classes: list[Any]

    def fit(
        self, rows: Int64s, labels: Sequence[Any], unlabelled: Int64s, rng: np.random.Generator
    ) -> None: ...

    def predict(self, rows: Int64s) -> Iterator[tuple[slice, Floats]]: ...

    def note_outcomes(self, rows: Int64s, labels: Sequence[Any]) -> None: ...


class SingleLabelClassifier(OnlineTextClassifier, Protocol):
    """An `OnlineTextClassifier` that gives one label to a row, as active learning needs."""

    def fit(self, X: Any, y: Any, *, weak_labels: Any = None) -> Self: ...

    def suggest(self, texts: Any, n: int) -> Int64s: ...

    def _check_pool(self, X: Any) -> None:
        """Raise what learning these rows would, or the model's parameters. It changes nothing."""

    def _pool_scorer(self, X: Any, rows: Int64s, y: Sequence[Any]) -> Scorer:
        """Return a scorer that goes on from this model, for some rows of `X`. It changes nothing.

        `y` has the first labels of those rows, or None, by which a new model reads their columns.
        """


class GraphSchema(NamedTuple):
    """What a fitted model expects of a graph."""

    classes: list[Any]
    layout: Layout  # of the attributes
    width: int  # the number of columns, for attributes that have no names
    channels: Sequence[tuple[Any, str]]  # each link type or key, with its direction
    is_weighted: bool


class HeldOut(NamedTuple):
    """A model's predictions on the training labels that it held out, one entry for each."""

    labels: list[Any]
    predicted: list[Any]
    confidence: Floats
    abstained: Flags  # where the traffic is like the labelled nodes
    #: Each class's average precision with links and without, where it was measured.
    precisions: dict[Any, tuple[float, float]]


class GraphClassifier(Classifier, Protocol):
    """A model of linked records."""

    def _graph_schema(self) -> GraphSchema | None:
        """Return what the model expects of a graph, or None if it is not fitted."""

    def _was_fitted_on(self, graph: Any) -> bool: ...

    def _without_training_labels(self) -> Self:
        """Return a copy that knows only the labels that it is told, even on the fitted graph."""

    # The rest are only for a model that has targets.

    def _held_out(self) -> HeldOut: ...

    def _explain_each(self, nodes: Any, known: Any, top: int) -> Iterator["Explanation"]:
        """Do what `explain` would for each node, from one pass over the graph."""


class EventModel(Classifier, Protocol):
    """A model of events in time. Where other models are told `known`, it is given `related`."""

    def _columns(self, related_name: str | None = None) -> dict[Any, str]:
        """Return how each column of the events, or of a related table, is read.

        That is as "time", "key", "number", "date", "category", "text" or "unused".
        """

    def _notations(self, related_name: str | None = None) -> dict[Any, str | None]:
        """Return the decimal mark or the date order of each column that may have one."""

    def _related_names(self) -> list[str]: ...

    def _checked_keys(self) -> list[Any]:
        """Return the parameter `keys` as a list, or raise a ValueError."""

    def _latest_label_time(self) -> float:
        """Return the time of the latest row whose label the model has, from its fit or since."""

    def _add_table(
        self, table: Any, y: Sequence[Any], ids: Sequence[Any] | None, related: Any = None
    ) -> None:
        """Add many rows to the history, with their verdicts. None in `y` changes no label."""

    def _history_size(self) -> tuple[int, int]:
        """Return how many rows the history has, and how many of them have a label."""


class OnlineEventModel(EventModel, Protocol):
    """An `EventModel` that takes one row or verdict at a time: what the service uses."""

    max_error: float | None

    def decide(self, record: Mapping[Any, Any]) -> Decision: ...

    def add(self, id: str, record: Mapping[Any, Any]) -> None: ...

    def learn(self, id: str, label: Any) -> None: ...

    def get_params(self) -> dict[str, Any]: ...

    def save(self, path: str | Path) -> None: ...

    def _held_out(self) -> HeldOut: ...

    def _explain_record(self, record: Mapping[Any, Any], top: int, towards: Any) -> "Explanation":
        """Do what `explain` does, but for the class `towards` over its strongest rival."""

    def _is_late(self, record: Mapping[Any, Any]) -> bool:
        """Return whether the history has a later row. Raise what `decide` would for a bad one."""

    def _target_warnings(self) -> list[str]:
        """Return every doubt about whether the targets hold for the history's latest row."""

    def _has_row(self, id: str) -> bool: ...

    def _erase(self, id: str) -> None:
        """Remove a row, its verdict, and the key values that no other row has."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """One reason for a label over the runner-up, or against it if its weight is negative."""

    text: str
    weight: float


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What the results of every model's `explain` share."""

    label: Any
    runner_up: Any
    probability: float

    if TYPE_CHECKING:  # a subclass has each as a field or as a property

        @property
        def evidence(self) -> tuple[Evidence, ...]:
            """The reasons for the label over the runner-up, and those against it."""

        @property
        def examples(self) -> tuple[tuple[str, Any, float], ...]:
            """The nearest training texts that the model keeps, with labels and similarities."""


class ClassifierDefaults:
    """The members of `Classifier` for a model that has no targets, and is told no labels."""

    _capabilities = Capabilities(takes="features")

    def _as_rows(self, X: Any, y: Any) -> Any:
        if isinstance(X, Frame):
            return X
        if sparse.issparse(X := as_frame(X)):
            return sparse.csr_array(X)
        if isinstance(X, str | bytes | Mapping | set) or not isinstance(X, Iterable):
            raise ValueError(f"X must be a sequence of rows, not {type(X).__name__}")
        return X if len(getattr(X, "shape", ())) > 1 else list(X)

    def _assess_under(
        self: Any, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        arguments = {} if known is None else {"known": known}
        if hasattr(self, "predict_proba"):
            scores = self.predict_proba(X, **arguments)
        else:
            margins = np.nan_to_num(self.decision_function(X), posinf=1e30, neginf=-1e30)
            if margins.ndim == 1:
                margins = np.c_[np.zeros(len(margins)), margins]
            scores = softmax(margins, axis=1)
        answers = Assessment(
            labels=self.predict(X, **arguments),
            confidence=scores.max(axis=1),
            probabilities=scores,
            abstained=np.zeros(len(scores), bool),
            reasons=np.full(len(scores), None),
        )
        return [answers] * len(targets)

    def _is_known(self, rows: Any, known: Any) -> Flags:
        return np.zeros(count_rows(rows), bool)

    def _count_learned(self, rows: Any, truth: Labels) -> int:
        return 0


class _Foreign(ClassifierDefaults):
    """Another library's classifier."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._estimator, name)


def as_classifier(model: Any) -> Classifier:
    """Return a model of this library as it is, and any other behind an adapter."""
    return model if isinstance(model, ClassifierDefaults) else _Foreign(model)  # type: ignore[return-value]


def targets_of(model: Classifier) -> Targets:
    """Return a model's error targets. One that cannot have any has none."""
    return Targets.of(model) if model._capabilities.has_targets else Targets()


def count_trained_classes(model: OnlineClassifier) -> int:
    """Return how many of the model's classes have a label or a description."""
    return sum(size > 0 for size in model._class_sizes().values())


def coverages(model: Classifier, X: Any, targets: Any, known: Any = None) -> dict[float, float]:
    """Return the share of `X` that is answered at each value of `max_error`, for `tradeoff`."""
    limits = [real_number(limit, "each of targets", 0, 1) for limit in as_list(targets, "targets")]
    present = targets_of(model)
    assessments = model._assess_under(X, [present._replace(max_error=x) for x in limits], known)
    if assessments and not len(assessments[0]):
        raise ValueError("X has no rows, so no share of it can be answered")
    shares = [1 - float(assessment.abstained.mean()) for assessment in assessments]
    return dict(zip(limits, shares, strict=True))


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)
