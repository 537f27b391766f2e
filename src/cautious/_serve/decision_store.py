"""The latest decisions, which are kept so that their labels can be posted by id.

A decision that asked for its label is a *question*. It is stored with its scores, so that it can
become a calibration sample whenever the label comes. Of any other decision only the row is stored.
"""

import json
import re
import sqlite3
import struct
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple

from ..selective._results import BriefDecision, Decision
from .database import Database

#: The limit for the questions, and again for the other decisions.
_MAX_TABLE_BYTES = 2**26
#: A full table is trimmed to this share: deleting many rows at once is far cheaper than one by one.
_SHARE_KEPT = 0.9
_MICROSECONDS_PER_DAY = 86_400 * 10**6
_ID_PATTERN = re.compile(r"d[0-9a-f]{14}")
#: `sqlite3` looks for an adapter for each None and each `bytes`, which is a third of the time of an
#: insert. So no reason is passed as an empty string, and the scores as a `bytearray`.
_INSERT_QUESTION = "INSERT INTO questions VALUES (?,?,?,?,nullif(?,''),?,?,?)"


class Retention(NamedTuple):
    """The limits for the questions, and again for the other decisions."""

    max_rows: int
    max_days: float


class PackedDecision(NamedTuple):
    """A model's decision as the database holds it. Classes go by their numbers in `ClassIndex`."""

    #: JSON: a class or null, or for a tagger a list of its tags and a list of its uncertain tags.
    answer: str
    reason: str | None
    uncertainty: float
    audit_weight: float
    scores: bytes  # little-endian float32, by class number


class DecidedRow(NamedTuple):
    x: Any
    decision: PackedDecision | None  # only if it asked for its label


def decision_id(number: int) -> str:
    return "d" + number.to_bytes(7).hex()  # twice as fast as formatting it


def decision_number(id: str) -> int:
    """Return the time of a decision in microseconds, or -1 for an id that is no decision's."""
    return int(id[1:], 16) if _ID_PATTERN.fullmatch(id) else -1


def _now() -> int:
    return time.time_ns() // 1000


class DecisionStore:
    """The tables of questions and of other decisions.

    A decision's number is its time, so that no id is used twice, even if the database is lost. A
    question is *open*, and so in the review queue, while it has a priority.
    """

    def __init__(self, database: Database, class_index: "ClassIndex", retention: Retention) -> None:
        self._database = database
        self._class_index = class_index
        self._retention = retention
        self._questions = _ExpiringTable(database, "questions", "length(x) + length(scores)")
        self._others = _ExpiringTable(database, "decisions", "length(x)")
        self._last_number = max(self._questions.last_number, self._others.last_number)
        #: The ids that do not expire, since reviewers are looking at them.
        self.pinned_ids: Collection[str] = ()

    def add(self, X: Sequence[Any], decisions: Sequence[BriefDecision]) -> list[str]:
        """Store rows with their decisions, all or none, and return their ids."""
        first_number = max(self._last_number + 1, _now())
        numbers = range(first_number, first_number + len(X))
        self._last_number = numbers.stop - 1

        questions: list[tuple[Any, ...]] = []
        others: list[tuple[int, str]] = []
        question_bytes = other_bytes = 0
        for number, x, decision in zip(numbers, X, decisions, strict=True):
            # For a short text, json.dumps spends most of its time on getting to this function.
            encoded = encode_basestring_ascii(x) if type(x) is str else json.dumps(x)
            if decision.ask:
                answer, scores = self._class_index.pack(decision)
                priority = uncertainty = decision.uncertainty
                reason = decision.reason or ""
                weight = decision.audit_weight
                questions.append(
                    (
                        number,
                        priority,
                        encoded,
                        answer,
                        reason,
                        uncertainty,
                        weight,
                        bytearray(scores),
                    )
                )
                question_bytes += len(encoded) + len(scores)
            else:
                others.append((number, encoded))
                other_bytes += len(encoded)

        with self._database.transaction() as connection:
            if questions:
                connection.executemany(_INSERT_QUESTION, questions)
            if others:
                connection.executemany("INSERT INTO decisions VALUES (?,?)", others)
        if questions:
            self._questions.note_insert(_Insert(questions[-1][0], len(questions), question_bytes))
        if others:
            self._others.note_insert(_Insert(others[-1][0], len(others), other_bytes))

        max_rows = self._retention.max_rows
        if self._questions.exceeds(max_rows) or self._others.exceeds(max_rows):
            # The decisions are stored, and a background task will try this again.
            with suppress(sqlite3.OperationalError):
                self.expire()
        return [decision_id(number) for number in numbers]

    def expire(self) -> None:
        """Delete the decisions that are too old, and the oldest of a table that is full."""
        pinned = [decision_number(id) for id in self.pinned_ids]
        self._questions.trim(self._retention, pinned)
        self._others.trim(self._retention, pinned)

    def get(self, id: str) -> DecidedRow | None:
        number = decision_number(id)
        query = "SELECT x, answer, reason, uncertainty, weight, scores FROM questions WHERE id = ?"
        if row := self._database.execute(query, (number,)).fetchone():
            encoded, *decision = row
            return DecidedRow(json.loads(encoded), PackedDecision(*decision))
        encoded = self._database.scalar("SELECT x FROM decisions WHERE id = ?", number)
        return DecidedRow(json.loads(encoded), None) if encoded else None

    def is_open(self, id: str) -> bool:
        query = "SELECT doubt FROM questions WHERE id = ?"
        return self._database.scalar(query, decision_number(id)) is not None

    @property
    def n_open(self) -> int:
        return self._database.scalar("SELECT count(doubt) FROM questions")

    def priorities(self) -> dict[int, float]:
        """Return the priority of each open question by its number, oldest first."""
        return dict(self._database.execute("SELECT id, doubt FROM questions WHERE doubt NOTNULL"))

    def set_priorities(self, priorities: Mapping[str, float | None]) -> None:
        """Set questions' priorities by id. That opens a closed question, and None closes one."""
        rows = [(priority, decision_number(id)) for id, priority in priorities.items()]
        self._database.executemany("UPDATE questions SET doubt = ? WHERE id = ?", rows)


class _Insert(NamedTuple):
    """The rows that one request added to a table. They expire together."""

    last_number: int
    n_rows: int
    n_bytes: int


class _ExpiringTable:
    """Counts the rows and bytes of a table of decisions, and deletes the oldest."""

    def __init__(self, database: Database, table: str, size_expression: str) -> None:
        self._database = database
        self._table = table
        rows = database.execute(f"SELECT id, 1, {size_expression} FROM {table} ORDER BY id")
        self._inserts = deque(map(_Insert._make, rows))
        self._n_rows = len(self._inserts)
        self._n_bytes = sum(insert.n_bytes for insert in self._inserts)
        self._last_expired = 0

    @property
    def last_number(self) -> int:
        return self._inserts[-1].last_number if self._inserts else 0

    def note_insert(self, insert: _Insert) -> None:
        self._inserts.append(insert)
        self._n_rows += insert.n_rows
        self._n_bytes += insert.n_bytes

    def exceeds(self, max_rows: int, share: float = 1) -> bool:
        """Return whether it is over this share of its limits. One request alone never is."""
        is_large = self._n_rows > share * max_rows or self._n_bytes > share * _MAX_TABLE_BYTES
        return is_large and len(self._inserts) > 1

    def trim(self, retention: Retention, pinned: list[int]) -> None:
        max_age = int(retention.max_days * _MICROSECONDS_PER_DAY)
        self._last_expired = max(_now() - max_age, self._last_expired)
        was_full = self.exceeds(retention.max_rows)
        while self._inserts:
            is_old = self._inserts[0].last_number <= self._last_expired
            needs_room = was_full and self.exceeds(retention.max_rows, _SHARE_KEPT)
            if not (is_old or needs_room):
                break
            oldest = self._inserts.popleft()
            self._last_expired = max(self._last_expired, oldest.last_number)
            self._n_rows -= oldest.n_rows
            self._n_bytes -= oldest.n_bytes
        self._database.execute(
            f"DELETE FROM {self._table} WHERE id <= ? "
            "AND id NOT IN (SELECT value FROM json_each(?))",
            (self._last_expired, json.dumps(pinned)),
        )


class ClassIndex:
    """A lasting number for each class that was ever known, by which decisions are stored.

    The model's own numbers would not do, because they change when it is rebuilt.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        #: The classes of the latest decision.
        self._model_classes: Sequence[Any] | None = None
        #: Each name's position among those classes, or -1. It is None if they are the same.
        self._score_positions: list[int] | None = None
        self._set_names(database.get_setting("names") or [])

    def rename(self, new_name: Callable[[Any], Any]) -> None:
        """Rename every class. One that is dropped keeps its number, under the name None."""
        self._store_names([None if name is None else new_name(name) for name in self._names])

    def pack(self, decision: BriefDecision) -> tuple[str, bytes]:
        """Return the `answer` and the `scores` of a `PackedDecision`.

        Call it outside a transaction, because it stores any new class.
        """
        if decision.classes is not self._model_classes:
            self._align_with(decision.classes)
        scores: Sequence[float] = decision.scores
        if self._score_positions:
            padded = (*scores, 0.0)
            scores = [padded[position] for position in self._score_positions]
        if type(decision.label) is tuple:
            answer = str([self._numbers_of(decision.label), self._numbers_of(decision.doubtful)])
        else:
            answer = str(self._numbers.get(decision.label, "null"))
        return answer, self._pack_scores(*scores)

    def unpack(self, packed: PackedDecision) -> Decision:
        """Return a stored decision under the classes' present names. Merged classes add up."""
        answer = json.loads(packed.answer)
        label = None
        uncertain_tags: tuple[Any, ...] = ()
        if type(answer) is list:
            label, uncertain_tags = map(self._names_of, answer)
        elif answer is not None:
            label = self._names[answer]
        scores: dict[Any, float] = {}
        stored_scores = struct.iter_unpack("<f", packed.scores)
        for name, (score,) in zip(self._names, stored_scores, strict=False):
            if score and name is not None:
                scores[name] = scores.get(name, 0) + score
        return Decision(
            label=label,
            doubtful=uncertain_tags,
            abstain=packed.reason is not None,
            reason=packed.reason,
            ask=True,
            uncertainty=packed.uncertainty,
            audit_weight=packed.audit_weight,
            classes=tuple(scores),
            scores=tuple(scores.values()),
        )

    def _numbers_of(self, tags: Iterable[Any]) -> list[int]:
        return [self._numbers[tag] for tag in tags if tag in self._numbers]

    def _names_of(self, numbers: Iterable[int]) -> tuple[Any, ...]:
        return tuple(self._names[number] for number in numbers if self._names[number] is not None)

    def _align_with(self, classes: Sequence[Any]) -> None:
        """Prepare to pack scores that come in the order of `classes`."""
        if classes != self._model_classes:
            if new_names := [name for name in classes if name not in self._numbers]:
                self._store_names(self._names + new_names)
            self._score_positions = None
            if list(classes) != self._names:
                positions = {self._numbers[name]: i for i, name in enumerate(classes)}
                self._score_positions = [positions.get(k, -1) for k in range(len(self._names))]
        self._model_classes = classes

    def _store_names(self, names: list[Any]) -> None:
        self._database.set_setting("names", names)
        self._set_names(names)

    def _set_names(self, names: list[Any]) -> None:
        self._names = names
        self._numbers = {name: number for number, name in enumerate(names)}
        self._pack_scores = struct.Struct(f"<{len(names)}f").pack
        self._model_classes = None
