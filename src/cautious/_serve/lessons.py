"""The log of labels, in the order in which they are learned. A correction keeps its place."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from .database import Database
from .verdicts import Verdict

#: A decision that asked, one that did not or whose label was volunteered, and no decision. The
#: others are how a pool's text was chosen.
Source: TypeAlias = Literal["asked", "reported", "volunteered", "drawn", "picked", "sought"]
_END = 2**62
_PAGE = 128


class Lesson(NamedTuple):
    position: int | None  # None until it is stored
    id: str
    time: float
    source: Source
    in_base: bool  # the base model has learned it, so it is not taught again
    n_decided: int  # decisions made since the lesson before
    label: Any
    guess: Any  # of the model, just before it was first told
    note: Any  # for a pool's text, its entry in the labelling loop's log
    x: Any
    verdict: Verdict | None

    @property
    def labels(self) -> set[Any]:
        return as_set(self.label)


def blank_lesson(id: str, x: Any, source: Source, note: Any = None) -> Lesson:
    return Lesson(None, id, time.time(), source, False, 0, None, None, note, x, None)


def as_set(label: Any) -> set[Any]:
    return {*label} if type(label) is list else {label} - {None}


def _lesson_of(row: tuple[Any, ...]) -> Lesson:
    verdict = None if row[10] is None else Verdict(*row[10:])
    return Lesson._make((*row[:6], *json.loads(f"[{','.join(row[6:10])}]"), verdict))


def _row_of(lesson: Lesson) -> tuple[Any, ...]:
    return *lesson[:6], *map(json.dumps, lesson[6:10]), *(lesson.verdict or [None] * 5)


class Lessons:
    """Change it only inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _select(self, condition: str, *parameters: Any) -> list[Lesson]:
        rows = self._database.execute(f"SELECT * FROM labels {condition}", parameters)
        return [*map(_lesson_of, rows)]

    def __len__(self) -> int:
        return self._database.value("SELECT count(*) FROM labels")

    def get(self, id: str) -> Lesson | None:
        return next(iter(self._select("WHERE id = ?", id)), None)

    def latest(self, n: int) -> list[Lesson]:
        """The newest first."""
        return self._select("ORDER BY position DESC LIMIT ?", n)

    def checks(self, n: int) -> Iterator[tuple[Any, Any, float]]:
        """The label, guess and weight of the latest n that were asked for or drawn."""
        query = (
            "SELECT label, guess, weight FROM labels WHERE source IN ('asked', 'drawn') "
            "AND guess != 'null' ORDER BY position DESC LIMIT ?"
        )
        for label, guess, weight in self._database.execute(query, (n,)).fetchall():
            yield json.loads(label), json.loads(guess), weight or 1.0

    def pages(self, after: int = 0, until: int = _END) -> Iterator[list[Lesson]]:
        """Each is read when it is asked for, so the log may change between them."""
        condition = "WHERE position > ? AND position <= ? ORDER BY position LIMIT ?"
        while page := self._select(condition, after, until, _PAGE):
            yield page
            after = page[-1].position or 0

    @property
    def end(self) -> int:
        return self._database.value("SELECT max(position) FROM labels") or 0

    def before_latest(self, n: int, since: float) -> int:
        """The position before those of the last n lessons that were given since some time."""
        query = "SELECT position, time FROM labels ORDER BY position DESC LIMIT ?"
        rows = self._database.execute(query, (n,))
        return min((position - 1 for position, given in rows if given >= since), default=self.end)

    def put(self, lessons: Iterable[Lesson]) -> None:
        """One that has a position replaces what is there."""
        query = f"REPLACE INTO labels VALUES ({','.join('?' * 15)})"
        self._database.executemany(query, map(_row_of, lessons))

    @property
    def undone(self) -> set[str]:
        """The ids of a pool's labels that were removed, which a file must not bring back."""
        return {*(self._database.setting("undone") or ())}

    def remove(self, lesson: Lesson) -> int:
        """Its decisions go to the next lesson. Returns their number if there is none."""
        self._database.execute("DELETE FROM labels WHERE position = ?", (lesson.position,))
        if lesson.note:
            self._database.set("undone", sorted(self.undone | {lesson.id}))
        moved = self._database.execute(
            "UPDATE labels SET n_decided = n_decided + ? "
            "WHERE position = (SELECT min(position) FROM labels WHERE position > ?)",
            (lesson.n_decided, lesson.position),
        )
        return 0 if moved.rowcount else lesson.n_decided
