"""Handing questions to reviewers, one each, and what they are shown of one."""

import time
from collections import deque
from typing import Any

from .forms import opening_of
from .guesses import guesses_of, spelt
from .pool import Pool
from .queue import Waiting, fetch, most_useful
from .service import Service

LEASE = 120.0  # seconds for which a question stays with a page that has gone silent
_MEMORY = 3600.0  # and for which its skips are remembered
_MOST_REVIEWERS, _MOST_SKIPS = 1000, 1000
_ROUND, _ROUND_TIME = 5, 30.0  # questions that are chosen at once, and for how long they stand
SHOWN = 20_000  # characters of a text
_WORDS = 4  # for the guess, and as many against


class _Reviewer:
    def __init__(self) -> None:
        self.question: str | None = None
        self.skipped: deque[str] = deque(maxlen=_MOST_SKIPS)
        self.seen = 0.0


class Desk:
    """The service's own questions come before a pool's."""

    def __init__(self, service: Service, pool: Pool | None) -> None:
        self._service, self._pool = service, pool
        self._reviewers: dict[str, _Reviewer] = {}  # the longest silent first
        self._round: list[Waiting] = []
        self._round_began = 0.0

    def _meet(self, name: str) -> _Reviewer:
        reviewer = self._reviewers.pop(name, None) or _Reviewer()
        reviewer.seen, self._reviewers[name] = time.monotonic(), reviewer
        return reviewer

    def held(self) -> set[str]:
        """The questions that reviewers have. Those of silent ones are taken back."""
        now = time.monotonic()
        for name, reviewer in [*self._reviewers.items()]:
            if now - reviewer.seen > LEASE:
                reviewer.question = None
            if now - reviewer.seen > _MEMORY or len(self._reviewers) > _MOST_REVIEWERS:
                del self._reviewers[name]
        held = {own.question for own in self._reviewers.values() if own.question}
        self._service.decisions.spared = held
        return held

    def leave(self, name: str) -> None:
        self._reviewers.pop(name, None)

    def _fetch(self, id: str, asked: str = "picked") -> Waiting | None:
        return fetch(self._service, id, asked) or (self._pool.fetch(id) if self._pool else None)

    async def take(
        self, name: str, want: str | None, skip: str | None, *, unskip: bool = False
    ) -> Waiting | None:
        """The question that a reviewer wants, if it is open and free, or else the next."""
        reviewer = self._meet(name)
        if unskip:
            reviewer.skipped.clear()
        if want and want in reviewer.skipped:
            reviewer.skipped.remove(want)
        reviewer.skipped.extend([skip] if skip else [])
        reviewer.question = None
        found = self._fetch(want) if want and want not in self.held() else None
        if not found and time.monotonic() - self._round_began < _ROUND_TIME:
            found = self._next(reviewer)
        if not found:
            self._round = await most_useful(self._service, _ROUND, self._closed_to(reviewer))
            self._round_began = time.monotonic()
            found = self._next(reviewer)
        if not found and self._pool:
            found = next(iter(self._pool.waiting(1, self._closed_to(reviewer))), None)
        reviewer.question = found.id if found else None
        self.held()
        return found

    def _closed_to(self, reviewer: _Reviewer) -> set[str]:
        return self.held().union(reviewer.skipped)

    def _next(self, reviewer: _Reviewer) -> Waiting | None:
        closed = self._closed_to(reviewer)
        free = (self._fetch(own.id, own.asked) for own in self._round if own.id not in closed)
        return next(filter(None, free), None)

    def n_skipped(self, name: str) -> int:
        return sum(self._fetch(id) is not None for id in self._meet(name).skipped)


async def card_of(service: Service, waiting: Waiting) -> dict[str, Any]:
    """The question, the likeliest classes, and the words that swayed the guess."""
    await service.keeper.encode([waiting.x])
    model, x, shown = service.model, service.keeper.form.shaped(waiting.x), waiting.x
    [guess] = guesses_of(model, [x], service.rule)
    card = waiting._asdict() | {
        "x": opening_of(shown, SHOWN),
        "is_cut": opening_of(shown, SHOWN) != shown,
        "columns": service.keeper.form.columns or {},
        "choices": [(str(label), share) for label, share in guess.ranked],
        "tags": [*map(str, guess.label)] if service.are_tags else None,
        "why": None,
    }
    if sum(size > 0 for size in model._class_sizes().values()) > (not service.are_tags):
        why = model.explain(opening_of(x, SHOWN), top=_WORDS)
        card["why"] = {
            "label": str(why.label),
            "runner_up": None if why.runner_up is None else str(why.runner_up),
            "words": [*why.words_for.items(), *why.words_against.items()],
            "examples": [(text, spelt(label)) for text, label, _ in why.examples],
        }
    return card
