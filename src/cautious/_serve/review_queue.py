"""The review queue: which open questions come first, who has which, and what a reviewer sees."""

import heapq
import sqlite3
import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._active.pool import Pool
from .._active.questions import Question, Sampling, has_words
from .._active.store.decisions import DecidedRow
from .._active.store.inputs import text_of, truncated
from .._protocol import count_trained_classes
from .schemas import QuestionResponse
from .service import Service

#: People who label only the most uncertain rows of a long queue never label a confident
#: prediction, and the model can then never show that it meets its target. So in a queue that is
#: longer than this, two questions in five are drawn at random.
_SHORT_QUEUE = 100
_IS_RANDOM_TURN = False, False, True, False, True
#: At least this many of the most uncertain are scored again: the model has learned since it asked.
_N_RESCORED = 200
#: This many characters of a text are enough to rank it.
RANKED_LENGTH = 2000

#: For this many seconds a question stays with a page that has gone silent.
_LEASE_SECONDS = 120.0
#: And for this many its skips are remembered.
_REVIEWER_LIFETIME_SECONDS = 3600.0
# These two bound the memory that reviewers can take.
_MAX_REVIEWERS = 1000
_MAX_SKIPS = 1000
#: Ranking is slow, so this many questions are chosen at once, and stand for this many seconds.
_ROUND_SIZE = 5
_ROUND_SECONDS = 30.0

_SHOWN_LENGTH = 20_000  # the characters of a text that the page shows
_N_SHOWN_WORDS = 4  # for the prediction, and as many against it
_N_CHOICES = 9  # the page offers the likeliest classes on the number keys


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


async def list_questions(service: Service, n: int) -> list[QuestionResponse]:
    """Return the head of the queue, with the model's present predictions."""
    items = await _rank_questions(service, n)
    items += _pool_questions(service, n - len(items))
    X = await _encoded_beginnings(service, items)
    input_format = service.manager.input_format
    return [
        QuestionResponse(
            id=item.id,
            text=text_of(item.x) if input_format.columns else input_format.convert(item.x),
            record=None if type(item.x) is str else item.x,
            label=prediction.label,
            confidence=prediction.confidence,
            reason=item.reason,
            asked=item.sampling,
            shortlist=shortlist,
        )
        for item, prediction, shortlist in zip(
            items, service.labelled.predict(X), service.shortlists(X), strict=True
        )
    ]


async def _rank_questions(
    service: Service, n: int, excluded: Collection[str] = ()
) -> list[ReviewItem]:
    """Return up to `n` of the service's open questions, the most useful to label first."""
    tables = service.tables
    with suppress(sqlite3.OperationalError):
        tables.decisions.flush()
    priorities = tables.decisions.priorities()
    is_long = len(priorities) > _SHORT_QUEUE
    most_uncertain = heapq.nlargest(
        max(n, _N_RESCORED) + len(excluded), priorities, key=priorities.__getitem__
    )
    candidates = [row for row in open_questions(service, most_uncertain) if row.id not in excluded]
    active_items = _duplicates_last(await _rescore(service, candidates))

    # The turns go on from one call to the next, or asking for one at a time would never draw.
    first_turn = tables.labels.last_position
    turns = [_IS_RANDOM_TURN[(first_turn + i) % len(_IS_RANDOM_TURN)] for i in range(n)]
    drawn: list[int] = []
    # Nothing is drawn while it cannot be stored.
    with suppress(sqlite3.OperationalError), tables.database.transaction():
        n_wanted = sum(turns) + len(excluded) if is_long else 0
        drawn = tables.draws.draw(n_wanted, service.seed)
    random_items = [
        ReviewItem.of_decision(row, "drawn")
        for row in open_questions(service, drawn)
        if row.id not in excluded
    ]
    items = _interleave(active_items, random_items, turns)
    service.labelled.note_offered(item.id for item in items if item.sampling == "picked")
    return items


def _pool_questions(service: Service, n: int, excluded: Collection[str] = ()) -> list[ReviewItem]:
    pool = service.pool
    if pool is None:
        return []
    questions = pool.next_questions(n, excluded)
    return [ReviewItem.of_pool(pool, id, question) for id, question in questions.items()]


def open_questions(service: Service, numbers: Iterable[int]) -> list[DecidedRow]:
    """Return those of the decisions with these numbers that are open questions."""
    rows = map(service.tables.decisions.numbered, numbers)
    return [row for row in rows if row and row.is_open]


async def _encoded_beginnings(
    service: Service, items: Sequence[ReviewItem | DecidedRow]
) -> list[Any]:
    """Return the beginning of each item's row, once any encoder has it in its cache."""
    X = [truncated(item.x, RANKED_LENGTH) for item in items]
    await service.manager.encode_ahead(X)
    return X


async def _rescore(service: Service, rows: Sequence[DecidedRow]) -> list[ReviewItem]:
    """Set each priority to the model's present uncertainty, and sort the rows by it."""
    tables = service.tables
    if service.model.encoder is not None:
        await _encoded_beginnings(service, rows)
        rows = open_questions(service, [row.number for row in rows])  # others ran meanwhile
    predictions = service.labelled.predict([truncated(row.x, RANKED_LENGTH) for row in rows])
    priorities = {
        row.number: 1 - prediction.confidence if has_words(text_of(row.x)) else 0.0
        for row, prediction in zip(rows, predictions, strict=True)
    }
    # A full disk need not stop the ranking.
    with suppress(sqlite3.OperationalError), tables.database.transaction():
        tables.decisions.set_priorities(priorities)
    ranked = sorted(rows, key=lambda row: -priorities[row.number])
    return [ReviewItem.of_decision(row, "picked") for row in ranked]


def _duplicates_last(items: list[ReviewItem]) -> list[ReviewItem]:
    """Move later copies of a text to the end, since one label teaches the model about them all."""
    first_ids = {text_of(item.x): item.id for item in reversed(items)}
    return sorted(items, key=lambda item: first_ids[text_of(item.x)] != item.id)


def _interleave(
    active_items: list[ReviewItem], random_items: list[ReviewItem], turns: Sequence[bool]
) -> list[ReviewItem]:
    """Take a distinct item for each turn: a random one where it is true, as long as any is left."""
    chosen: dict[str, ReviewItem] = {}
    active = (item for item in active_items if item.id not in chosen)
    random = (item for item in random_items if item.id not in chosen)
    for is_random in turns:
        if is_random:
            item = next(random, None) or next(active, None)
        else:
            item = next(active, None) or next(random, None)
        if item is None:
            break
        chosen[item.id] = item
    return list(chosen.values())


@dataclass
class _Reviewer:
    question_id: str | None = None
    skipped_ids: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_SKIPS))
    last_seen: float = 0.0


class ReviewQueue:
    """Leases one question to each reviewer. The service's questions come before a pool's."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._reviewers: dict[str, _Reviewer] = {}  # the one that has been silent longest first
        self._round: list[ReviewItem] = []
        self._round_began = 0.0

    async def assign(
        self, name: str, wanted_id: str | None, skipped_id: str | None, *, unskip: bool = False
    ) -> ReviewItem | None:
        """Lease the question that a reviewer wants, if it is open and free, or else the next."""
        reviewer = self._check_in(name)
        unskipped_ids = [id for id in reviewer.skipped_ids if unskip or id == wanted_id]
        for id in unskipped_ids:
            reviewer.skipped_ids.remove(id)
        if skipped_id:
            reviewer.skipped_ids.append(skipped_id)
        if unskipped_ids or skipped_id:
            tables = self._service.tables
            with suppress(sqlite3.OperationalError), tables.database.transaction():
                tables.draws.set_skipped(unskipped_ids, False)
                tables.draws.set_skipped([skipped_id] if skipped_id else [], True)
        reviewer.question_id = None

        item = None
        if wanted_id and wanted_id not in self._update_leases():
            item = self._open_question(wanted_id)
        if item is None:
            item = await self._next_question(reviewer)
        reviewer.question_id = item.id if item else None
        self._update_leases()
        return item

    def leave(self, name: str) -> None:
        self._reviewers.pop(name, None)

    def count_skipped(self, name: str) -> int:
        """Return how many of the questions that a reviewer has skipped are still open."""
        return sum(self._open_question(id) is not None for id in self._check_in(name).skipped_ids)

    def _check_in(self, name: str) -> _Reviewer:
        reviewer = self._reviewers.pop(name, None) or _Reviewer()
        reviewer.last_seen = time.monotonic()
        self._reviewers[name] = reviewer
        return reviewer

    def _update_leases(self) -> set[str]:
        """End the leases of silent reviewers. Pin and return the ids that are still leased."""
        now = time.monotonic()
        for name, reviewer in list(self._reviewers.items()):
            silence = now - reviewer.last_seen
            if silence > _LEASE_SECONDS:
                reviewer.question_id = None
            if silence > _REVIEWER_LIFETIME_SECONDS or len(self._reviewers) > _MAX_REVIEWERS:
                del self._reviewers[name]
        reviewers = self._reviewers.values()
        leased_ids = {reviewer.question_id for reviewer in reviewers if reviewer.question_id}
        self._service.tables.decisions.pinned_ids = leased_ids
        return leased_ids

    def _unavailable_to(self, reviewer: _Reviewer) -> set[str]:
        return self._update_leases().union(reviewer.skipped_ids)

    async def _next_question(self, reviewer: _Reviewer) -> ReviewItem | None:
        is_round_fresh = time.monotonic() - self._round_began < _ROUND_SECONDS
        if is_round_fresh and (item := self._next_in_round(reviewer)):
            return item
        unavailable = self._unavailable_to(reviewer)
        self._round = await _rank_questions(self._service, _ROUND_SIZE, unavailable)
        self._round_began = time.monotonic()
        if item := self._next_in_round(reviewer):
            return item
        return next(iter(_pool_questions(self._service, 1, self._unavailable_to(reviewer))), None)

    def _next_in_round(self, reviewer: _Reviewer) -> ReviewItem | None:
        unavailable = self._unavailable_to(reviewer)
        for candidate in self._round:
            if candidate.id in unavailable:
                continue
            if item := self._open_question(candidate.id):
                return item
        return None

    def _open_question(self, id: str) -> ReviewItem | None:
        tables, pool = self._service.tables, self._service.pool
        decided = tables.decisions.get(id)
        if decided and decided.is_open:
            return ReviewItem.of_decision(decided, "drawn" if tables.draws.has(id) else "picked")
        question = pool.open_question(id) if pool else None
        return ReviewItem.of_pool(pool, id, question) if pool and question else None


async def question_card(service: Service, item: ReviewItem) -> dict[str, Any]:
    """Return what the page shows of a question: the row, the likeliest classes, and why."""
    await service.manager.encode_ahead([item.x])
    input_format = service.manager.input_format
    x = input_format.convert(item.x)
    shown = truncated(item.x, _SHOWN_LENGTH)
    tags = None
    if service.is_multilabel:
        [prediction] = service.labelled.predict([item.x])
        tags = label_for_page(prediction.label)
    return {
        "id": item.id,
        "x": shown,
        "asked": item.sampling,
        "reason": item.reason,
        "sought": item.sought_class,
        "is_truncated": shown != item.x,
        "columns": input_format.columns or {},
        "choices": _likeliest_classes(service, x),
        "tags": tags,
        "why": _explanation(service, truncated(x, _SHOWN_LENGTH)),
    }


def _likeliest_classes(service: Service, x: Any) -> list[tuple[str, float]]:
    classes = list(service.model._class_sizes())
    if not classes:
        return []
    [probabilities] = service.model.predict_proba([x])
    columns = np.argsort(-probabilities, kind="stable")[:_N_CHOICES]
    return [(str(classes[column]), float(probabilities[column])) for column in columns]


def _explanation(service: Service, x: Any) -> dict[str, Any] | None:
    min_classes = 1 if service.is_multilabel else 2
    if count_trained_classes(service.model) < min_classes:
        return None
    explanation = service.model.explain(x, top=_N_SHOWN_WORDS)
    return {
        "label": str(explanation.label),
        "runner_up": label_for_page(explanation.runner_up),
        "words": [*explanation.words_for.items(), *explanation.words_against.items()],
        "examples": [
            (text, label_for_page(label)) for text, label, _ in explanation.examples if text
        ],
    }


def label_for_page(label: Any) -> Any:
    """Return a class or tags as strings, since JavaScript would round a large integer."""
    if isinstance(label, list | tuple):
        return [str(tag) for tag in label]
    return None if label is None else str(label)
