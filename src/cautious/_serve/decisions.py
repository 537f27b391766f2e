"""The latest decisions, kept so that their labels can come by id. Those that ask are questions."""

import json
import re
import sqlite3
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple

from ..selective._results import BriefDecision
from .database import Database
from .verdicts import Names, Verdict

MOST_BYTES = 2**26  # of the questions, and as many of the other decisions
_LEFT = 0.9  # of a full table. Deleting many rows at once is far cheaper than one at a time
_MICROSECONDS_A_DAY = 86_400 * 10**6
_ID = re.compile(r"d[0-9a-f]{14}")


class Limits(NamedTuple):
    """For the questions, and for the other decisions."""

    rows: int
    days: float


class Decided(NamedTuple):
    id: str
    x: Any
    verdict: Verdict | None  # if it asked


def id_of(number: int) -> str:
    return f"d{number:014x}"


def number_of(id: str) -> int:
    """When it was decided, in microseconds, or -1 for an id that is no decision's."""
    return int(id[1:], 16) if _ID.fullmatch(id) else -1


def _now() -> int:
    return time.time_ns() // 1000


class _Window:
    """A table of the latest rows, and the size of each request that added to it."""

    def __init__(self, database: Database, table: str, size: str) -> None:
        self._database, self._table = database, table
        rows = database.execute(f"SELECT id, 1, {size} FROM {table} ORDER BY id")
        self._requests: deque[tuple[int, int, int]] = deque(rows)  # last id, rows, bytes
        self._count, self._size = len(self._requests), sum(own[2] for own in self._requests)
        self._trimmed = 0  # the last id that has expired

    @property
    def last(self) -> int:
        return self._requests[-1][0] if self._requests else 0

    def add(self, last: int, count: int, size: int) -> None:
        self._requests.append((last, count, size))
        self._count, self._size = self._count + count, self._size + size

    def is_over(self, count: int, share: float = 1) -> bool:
        is_large = self._count > share * count or self._size > share * MOST_BYTES
        return is_large and len(self._requests) > 1

    def trim(self, limits: Limits, spared: Collection[int]) -> None:
        last = max(_now() - int(limits.days * _MICROSECONDS_A_DAY), self._trimmed)
        is_full = self.is_over(limits.rows)
        while self._requests and (
            self._requests[0][0] <= last or (is_full and self.is_over(limits.rows, _LEFT))
        ):
            number, count, size = self._requests.popleft()
            last, self._count, self._size = (
                max(last, number),
                self._count - count,
                self._size - size,
            )
        self._trimmed = last
        self._database.execute(
            f"DELETE FROM {self._table} WHERE id <= ? "
            "AND id NOT IN (SELECT value FROM json_each(?))",
            (last, str([*spared])),
        )


class Decisions:
    """An id is the time of its decision, so none is used twice, even if the database is lost.

    A question is open while it has a `doubt`.
    """

    def __init__(self, database: Database, names: Names, limits: Limits) -> None:
        self._database, self._names, self.limits = database, names, limits
        self._asked = _Window(database, "questions", "length(x) + length(scores)")
        self._others = _Window(database, "decisions", "length(x)")
        self._last = max(self._asked.last, self._others.last)
        #: Ids that do not expire, since people are looking at them.
        self.spared: Collection[str] = ()

    def add(self, X: Sequence[Any], decisions: Sequence[BriefDecision]) -> range:
        """Store them, and return their numbers."""
        first = max(self._last + 1, _now())
        numbers, self._last = range(first, first + len(X)), first + len(X) - 1
        asked, others, verdict_of = list[Any](), list[Any](), self._names.verdict_of
        for number, x, decision in zip(numbers, X, decisions, strict=True):
            text = encode_basestring_ascii(x) if type(x) is str else json.dumps(x)
            if decision.ask:
                asked.append((number, decision.uncertainty, text, *verdict_of(decision)))
            else:
                others.append((number, text))
        with self._database.transaction() as connection:
            if asked:
                connection.executemany("INSERT INTO questions VALUES (?,?,?,?,?,?,?,?)", asked)
            if others:
                connection.executemany("INSERT INTO decisions VALUES (?,?)", others)
        if asked:
            size = sum([len(row[2]) + len(row[-1]) for row in asked])
            self._asked.add(asked[-1][0], len(asked), size)
        if others:
            self._others.add(others[-1][0], len(others), sum([len(row[1]) for row in others]))
        if self._asked.is_over(self.limits.rows) or self._others.is_over(self.limits.rows):
            with suppress(sqlite3.OperationalError):  # they are stored, and the upkeep tries again
                self.expire()
        return numbers

    def expire(self) -> None:
        for window in self._asked, self._others:
            window.trim(self.limits, [*map(number_of, self.spared)])

    def get(self, id: str) -> Decided | None:
        execute, number = self._database.execute, (number_of(id),)
        if row := execute("SELECT * FROM questions WHERE id = ?", number).fetchone():
            return Decided(id, json.loads(row[2]), Verdict(*row[3:]))
        text = self._database.value("SELECT x FROM decisions WHERE id = ?", *number)
        return Decided(id, json.loads(text), None) if text else None

    def is_open(self, id: str) -> bool:
        query = "SELECT doubt FROM questions WHERE id = ?"
        return self._database.value(query, number_of(id)) is not None

    @property
    def n_open(self) -> int:
        return self._database.value("SELECT count(doubt) FROM questions")

    def open_doubts(self) -> dict[int, float]:
        """By number, oldest first."""
        return dict(self._database.execute("SELECT id, doubt FROM questions WHERE doubt NOTNULL"))

    def set_doubts(self, doubts: dict[str, float] | dict[str, None]) -> None:
        """None closes a question."""
        rows = [(doubt, number_of(id)) for id, doubt in doubts.items()]
        self._database.executemany("UPDATE questions SET doubt = ? WHERE id = ?", rows)
