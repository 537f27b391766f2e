"""What the routes, the review queue and the monitoring ask of a served model of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from .._active.pool import Pool
from .._active.questions import Question, Sampling
from .._active.store.decisions import DecidedRow
from .._active.store.inputs import truncated
from .._active.store.labelled_model import LabelledModel
from .error_estimate import ErrorEstimator, SampleCounts
from .schemas import TeacherStatus

SHOWN_LENGTH = 20_000  # the characters of a text that the page shows
N_CHOICES = 9  # the page offers the likeliest classes on the number keys


class ReviewItem(NamedTuple):
    """A row that awaits a person's label: an open question of the service, or of a pool."""

    id: str
    x: Any
    sampling: Sampling
    reason: str | None = None  # why its decision abstained
    sought_class: str | None = None  # under rare-class sampling

    @classmethod
    def of_decision(cls, decided: DecidedRow, sampling: Sampling) -> "ReviewItem":
        return cls(decided.id, decided.x, sampling, decided.reason)

    @classmethod
    def of_pool(cls, pool: Pool, id: str, question: Question) -> "ReviewItem":
        x = pool.read(question.document)
        return cls(id, x, question.sampling, sought_class=question.sought_class)


class ModelFigures(NamedTuple):
    """The part of the status that comes from the model."""

    n_learned: int
    n_decided: int
    n_answered: int
    n_asked: int
    coverage: float | None  # of the recent decisions
    max_error: float | None
    warnings: list[str]
    teacher: TeacherStatus | None = None


class Service(ABC):
    """A method makes all its changes between two awaits, so each is atomic among requests.

    Every `X` is a list of texts or records as they were sent.
    """

    takes: ClassVar[Literal["texts", "events"]]
    #: The types of the items that /decide and /questions respond with.
    decision_type: ClassVar[type]
    question_type: ClassVar[type]

    def __init__(self, labelled: LabelledModel, pool: Pool | None, seed: int) -> None:
        self.labelled = labelled
        self.tables = labelled.tables
        self.manager = labelled.manager
        self.pool = pool
        self.seed = seed
        self.estimator = ErrorEstimator(labelled.tables, self._count_sample)
        self.tables.database.never_block()

    @property
    def is_multilabel(self) -> bool:
        return self.labelled.is_multilabel

    def open_questions(self, numbers: Iterable[int]) -> list[DecidedRow]:
        """Return those of the decisions with these numbers that are open questions."""
        rows = map(self.tables.decisions.numbered, numbers)
        return [row for row in rows if row and row.is_open]

    @abstractmethod
    async def decide(self, X: Sequence[Any], names: Sequence[str | None]) -> Sequence[Any]:
        """Decide on each row in turn, and store the decisions. `names` are a client's own ids.

        A name that has been decided on gets the same response again.
        """

    async def close(self) -> None:  # noqa: B027
        """Call it once no more requests come, before the model is saved."""

    def note_labels(self, n: int) -> None:  # noqa: B027
        """Call it after so many labels have been given or withdrawn."""

    async def rank(self, rows: Sequence[DecidedRow]) -> Sequence[DecidedRow]:
        """Return open questions, which come in order of priority, in the order for review."""
        return rows

    @abstractmethod
    async def describe(self, items: Sequence[ReviewItem]) -> Sequence[Any]:
        """Return the responses of /questions."""

    @abstractmethod
    async def card(self, item: ReviewItem) -> dict[str, Any]:
        """Return what the page shows of a question: the row, the likeliest classes, and why."""

    def _plain_card(self, item: ReviewItem) -> dict[str, Any]:
        """Return the part of a card that needs no prediction."""
        shown = truncated(item.x, SHOWN_LENGTH)
        return {
            "id": item.id,
            "x": shown,
            "asked": item.sampling,
            "reason": item.reason,
            "sought": item.sought_class,
            "is_truncated": shown != item.x,
            "columns": self.manager.input_format.columns or {},
        }

    @abstractmethod
    def figures(self) -> ModelFigures: ...

    @abstractmethod
    def _count_sample(self, id: str, labels: list[Any]) -> SampleCounts:
        """Do what `ErrorEstimator` needs."""


def label_for_page(label: Any) -> Any:
    """Return a class or tags as strings, since JavaScript would round a large integer."""
    if isinstance(label, list | tuple):
        return [str(tag) for tag in label]
    return None if label is None else str(label)
