"""Which open questions are the most use to answer."""

import heapq
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._active.log import has_words
from .decisions import id_of, number_of
from .forms import opening_of, text_of
from .guesses import Guess, guesses_of
from .service import Service

#: People who answer only the most doubtful of a long queue never check a confident guess, and the
#: model then never earns any trust. So in a longer one than this, two in five come at random.
SHORT = 100
_IS_DRAWN = False, False, True, False, True
_LATEST = 200  # questions, among which it draws: older ones would check an older model
_RESCORED = 200  # of the most doubtful, at least: the model has learned since it asked
READ = 2000  # characters of a text, which are enough to rank it


class Waiting(NamedTuple):
    id: str
    x: Any
    asked: str  # how it was chosen: "picked" for its doubt, "drawn" at random, or "sought"
    reason: str | None = None  # of a decision, for abstaining
    sought: str | None = None


def _lot_of(number: int) -> int:
    """Random, but the same whenever it is asked for."""
    mixed = number * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9 % 2**64


async def judge(service: Service, waiting: Sequence[Waiting]) -> list[Guess]:
    X = [opening_of(own.x, READ) for own in waiting]
    await service.keeper.encode(X)
    return guesses_of(service.model, [*map(service.keeper.form.shaped, X)], service.rule)


def fetch(service: Service, id: str, asked: str) -> Waiting | None:
    if not service.decisions.is_open(id) or not (found := service.decisions.get(id)):
        return None
    return Waiting(id, found.x, asked, found.verdict and found.verdict.reason)


async def most_useful(service: Service, n: int, without: Collection[str] = ()) -> list[Waiting]:
    doubts = service.decisions.open_doubts()
    is_long = len(doubts) > SHORT
    for id in without:
        doubts.pop(number_of(id), None)

    def fetched(numbers: list[int], asked: str) -> list[Waiting]:
        return [own for number in numbers if (own := fetch(service, id_of(number), asked))]

    latest = [*doubts][-max(n, _LATEST) :] if is_long else []
    drawn = fetched(heapq.nsmallest(n, latest, key=_lot_of), "drawn")
    picked = fetched(heapq.nlargest(max(n, _RESCORED), doubts, key=doubts.__getitem__), "picked")
    now = {
        own.id: (1 - guess.confidence) * has_words(text_of(own.x))
        for own, guess in zip(picked, await judge(service, picked), strict=True)
    }
    now = {id: doubt for id, doubt in now.items() if service.decisions.is_open(id)}
    with suppress(sqlite3.OperationalError), service.database.transaction():  # a full disk
        service.decisions.set_doubts(now)
    picked = sorted((own for own in picked if own.id in now), key=lambda own: -now[own.id])
    return _dealt(_copies_last(picked), drawn, n)


def _copies_last(waiting: list[Waiting]) -> list[Waiting]:
    """One answer teaches the model about all the copies of a text."""
    firsts = {text_of(own.x): own.id for own in reversed(waiting)}
    return sorted(waiting, key=lambda own: firsts[text_of(own.x)] != own.id)


def _dealt(picked: list[Waiting], drawn: list[Waiting], n: int) -> list[Waiting]:
    dealt: dict[str, Waiting] = {}
    piles = [(own for own in pile if own.id not in dealt) for pile in (picked, drawn)]
    while len(dealt) < n:
        is_drawn = _IS_DRAWN[len(dealt) % len(_IS_DRAWN)]
        if not (own := next(piles[is_drawn], None) or next(piles[not is_drawn], None)):
            break
        dealt[own.id] = own
    return [*dealt.values()]
