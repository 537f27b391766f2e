"""The review queue: which open questions come first, and who has which."""

import heapq
import sqlite3
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .service import ReviewItem, Service

#: People who label only the most uncertain rows of a long queue never label a confident
#: prediction, and the model can then never show that it meets its target. So in a queue that is
#: longer than this, two questions in five are drawn at random.
_SHORT_QUEUE = 100
_IS_RANDOM_TURN = False, False, True, False, True
#: At least this many with the highest priority are ranked: the model has learned since it asked.
_N_RANKED = 200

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


async def list_questions(service: Service, n: int) -> Sequence[Any]:
    """Return the head of the queue, as the responses of /questions."""
    items = await _rank_questions(service, n)
    items += _pool_questions(service, n - len(items))
    return await service.describe(items)


async def _rank_questions(
    service: Service, n: int, excluded: Collection[str] = ()
) -> list[ReviewItem]:
    """Return up to `n` of the service's open questions, the most useful to label first."""
    tables = service.tables
    with suppress(sqlite3.OperationalError):
        tables.decisions.flush()
    priorities = tables.decisions.priorities()
    is_long = len(priorities) > _SHORT_QUEUE
    highest = heapq.nlargest(
        max(n, _N_RANKED) + len(excluded), priorities, key=priorities.__getitem__
    )
    candidates = [row for row in service.open_questions(highest) if row.id not in excluded]
    active_items = [ReviewItem.of_decision(row, "picked") for row in await service.rank(candidates)]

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
        for row in service.open_questions(drawn)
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
