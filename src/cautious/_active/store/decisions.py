"""The latest decisions, which are kept so that their labels can be posted by id.

A decision that asked for its label is a *question*. It is stored with its prediction, and awaits
review. Of any other decision only the row is stored. While the database cannot be written, new
decisions wait in memory.
"""

import asyncio
import json
import re
import sqlite3
import struct
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple

from ...selective._results import BriefDecision, Decision
from .database import Database

#: The limit for the questions, and again for the other decisions.
_MAX_TABLE_BYTES = 2**26
#: A full table is trimmed to this share: deleting many rows at once is far cheaper than one by one.
_SHARE_KEPT = 0.9
_MICROSECONDS_PER_DAY = 86_400 * 10**6
_ID_PATTERN = re.compile(r"d[0-9a-f]{14}")
#: `sqlite3` looks for an adapter for each None, which is a third of the time of an insert. So no
#: reason is passed as an empty string.
_INSERT_QUESTION = (
    "INSERT INTO questions (id, doubt, x, answer, reason, uncertainty, weight) "
    "VALUES (?,?,?,?,nullif(?,''),?,?)"
)
#: In SQL, the id by which a client knows a question.
QUESTION_ID = "coalesce(questions.name, printf('d%014x', questions.id))"
_TABLES = "questions", "decisions"
_N_PINNED_DRAWS = 20
_PAGE_SIZE = 1000  # rows that are searched at a time


class Retention(NamedTuple):
    """The limits for the questions, and again for the other decisions."""

    max_rows: int
    max_days: float


#: For a command that only visits the store, and must not cut a service's queue short.
KEEP_ALL = Retention(10**9, 10**7)


class PackedDecision(NamedTuple):
    """A model's decision as the database holds it. Classes go by their numbers in `ClassIndex`."""

    #: JSON: a class or null, or for a tagger a list of its tags and a list of its uncertain tags.
    answer: str
    reason: str | None
    uncertainty: float
    audit_weight: float
    scores: bytes  # little-endian float32, by class number


class DecidedRow(NamedTuple):
    number: int
    id: str
    x: Any
    is_question: bool
    is_open: bool
    reason: str | None  # why a question's decision abstained


class NamedDecision(NamedTuple):
    """A decision that has the client's own id."""

    x: Any
    response: Any


class _Batch(NamedTuple):
    """The rows of one request, as they are inserted."""

    questions: list[tuple[Any, ...]]
    others: list[tuple[int, str]]
    question_bytes: int
    other_bytes: int
    names: dict[str, tuple[int, NamedDecision]]  # each with its number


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
        self._questions, self._others = (_ExpiringTable(database, table) for table in _TABLES)
        self._last_number = max(self._questions.last_number, self._others.last_number)
        self._unwritten: deque[_Batch] = deque()
        self._unwritten_names: dict[str, tuple[int, NamedDecision]] = {}
        self._n_unwritten = self._unwritten_bytes = 0
        self._is_behind = False  # whether the latest `flush` failed
        #: The ids that do not expire, since reviewers are looking at them.
        self.pinned_ids: Collection[str] = ()

    @property
    def oldest_number(self) -> int:
        """The number below which a decision is too old to keep."""
        return _now() - int(self._retention.max_days * _MICROSECONDS_PER_DAY)

    def new_numbers(self, n: int) -> range:
        first_number = max(self._last_number + 1, _now())
        self._last_number = first_number + n - 1
        return range(first_number, first_number + n)

    def add(
        self,
        numbers: range,
        X: Sequence[Any],
        decisions: Sequence[BriefDecision],
        names: dict[str, tuple[int, NamedDecision]],
    ) -> None:
        """Take rows with their decisions, which `write_added` stores.

        `names` has the number of each that a client named.
        """
        priorities = [decision.uncertainty for decision in decisions]
        self._hold(self._batch(numbers, X, decisions, priorities, names))

    async def write_added(self) -> None:
        """Store what was added. Requests that have come together share one transaction."""
        await asyncio.sleep(0)
        if not self._is_behind:  # or else `flush` is tried now and then, and not by every request
            with suppress(sqlite3.OperationalError):
                self.flush()

    @contextmanager
    def adding(
        self,
        numbers: Sequence[int],
        X: Sequence[Any],
        decisions: Sequence[BriefDecision],
        priorities: Sequence[float],
        names: dict[str, tuple[int, NamedDecision]],
    ) -> Iterator[None]:
        """Store decisions in one transaction with the body of the `with`, or not at all."""
        batch = self._batch(numbers, X, decisions, priorities, names)
        with self._database.transaction():
            self._write([batch])
            yield
        self._note_written([batch])

    def _batch(
        self,
        numbers: Sequence[int],
        X: Sequence[Any],
        decisions: Sequence[BriefDecision],
        priorities: Sequence[float],
        names: dict[str, tuple[int, NamedDecision]],
    ) -> _Batch:
        questions: list[tuple[Any, ...]] = []
        others: list[tuple[int, str]] = []
        question_bytes = other_bytes = 0
        for number, x, decision, priority in zip(numbers, X, decisions, priorities, strict=True):
            # For a short text, json.dumps spends most of its time on getting to this function.
            encoded = encode_basestring_ascii(x) if type(x) is str else json.dumps(x)
            if decision.ask:
                answer = self._class_index.pack_answer(decision)
                uncertainty = decision.uncertainty
                reason = decision.reason or ""
                weight = decision.audit_weight
                questions.append((number, priority, encoded, answer, reason, uncertainty, weight))
                question_bytes += len(encoded)
            else:
                others.append((number, encoded))
                other_bytes += len(encoded)
        return _Batch(questions, others, question_bytes, other_bytes, names)

    def _hold(self, batch: _Batch) -> None:
        """Keep a batch until it is written, within the limits that one table has."""
        self._unwritten.append(batch)
        self._unwritten_names |= batch.names
        self._n_unwritten += len(batch.questions) + len(batch.others)
        self._unwritten_bytes += batch.question_bytes + batch.other_bytes
        while len(self._unwritten) > 1 and (
            self._n_unwritten > self._retention.max_rows or self._unwritten_bytes > _MAX_TABLE_BYTES
        ):
            oldest = self._unwritten.popleft()
            self._n_unwritten -= len(oldest.questions) + len(oldest.others)
            self._unwritten_bytes -= oldest.question_bytes + oldest.other_bytes
            for name in oldest.names:
                del self._unwritten_names[name]

    def flush(self) -> None:
        """Write the decisions that wait in memory, all or none."""
        if not self._unwritten:
            return
        batches = list(self._unwritten)
        self._is_behind = True
        with self._database.transaction():
            self._write(batches)
        self._is_behind = False
        self._unwritten.clear()
        self._unwritten_names.clear()
        self._n_unwritten = self._unwritten_bytes = 0
        self._note_written(batches)

    def _write(self, batches: Iterable[_Batch]) -> None:
        database = self._database
        self._class_index.save()
        for batch in batches:
            if batch.questions:
                database.executemany(_INSERT_QUESTION, batch.questions)
            if batch.others:
                database.executemany("INSERT INTO decisions (id, x) VALUES (?,?)", batch.others)
            if batch.names:
                self._write_names(batch.names)

    def _note_written(self, batches: Iterable[_Batch]) -> None:
        self._class_index.note_saved()
        for questions, others, question_bytes, other_bytes, _ in batches:
            self._questions.note_insert(questions, question_bytes)
            self._others.note_insert(others, other_bytes)

        max_rows = self._retention.max_rows
        if self._questions.exceeds(max_rows) or self._others.exceeds(max_rows):
            with suppress(sqlite3.OperationalError):  # a background task will try this again
                self.expire()

    def _write_names(self, names: dict[str, tuple[int, NamedDecision]]) -> None:
        rows = [
            (name, json.dumps(named.response), number) for name, (number, named) in names.items()
        ]
        for table in _TABLES:
            query = f"UPDATE {table} SET name = ?, response = ? WHERE id = ?"
            self._database.executemany(query, rows)

    def expire(self) -> None:
        """Delete the decisions that are too old, and the oldest of a table that is full.

        The first few random draws that await their labels stay until they are too old. Otherwise
        a client that leaves one unanswered would be rid of it.
        """
        oldest = self.oldest_number
        pinned = [row.number for id in self.pinned_ids if (row := self.get(id))]
        query = (
            "SELECT number FROM draws WHERE position ISNULL AND number > ? "
            "AND id NOT IN (SELECT id FROM labels) ORDER BY turn LIMIT ?"
        )
        pinned += [number for (number,) in self._database.execute(query, (oldest, _N_PINNED_DRAWS))]
        for table in self._questions, self._others:
            table.trim(self._retention.max_rows, oldest, pinned)

    def get(self, id: str) -> DecidedRow | None:
        for condition, key in ("name = ?", id), ("name ISNULL AND id = ?", decision_number(id)):
            if rows := self._select(condition, key):
                return rows[0]
        return None

    def numbered(self, number: int) -> DecidedRow | None:
        return next(iter(self._select("id = ?", number)), None)

    def pages(self) -> Iterator[list[DecidedRow]]:
        """Yield every stored decision, oldest first. The store may change between pages."""
        after = 0
        while page := self._select("id > ?", after):
            yield page
            after = page[-1].number

    def _select(self, condition: str, key: Any) -> list[DecidedRow]:
        query = (
            f"SELECT id, name, x, 1, doubt NOTNULL, reason FROM questions WHERE {condition} "
            f"UNION ALL SELECT id, name, x, 0, 0, NULL FROM decisions WHERE {condition} "
            f"ORDER BY id LIMIT {_PAGE_SIZE}"
        )
        return [
            DecidedRow(number, name or decision_id(number), json.loads(x), *others)
            for number, name, x, *others in self._database.execute(query, (key, key))
        ]

    def named(self, names: Collection[str]) -> dict[str, NamedDecision]:
        """Return the decisions that have any of these ids of a client's own."""
        found = {
            name: self._unwritten_names[name][1] for name in self._unwritten_names.keys() & names
        }
        for table in _TABLES:
            query = (
                f"SELECT name, x, response FROM {table} "
                "WHERE name IN (SELECT value FROM json_each(?))"
            )
            for name, x, response in self._database.execute(query, (json.dumps(list(names)),)):
                found[name] = NamedDecision(json.loads(x), json.loads(response))
        return found

    def remove(self, number: int) -> None:
        for table in _TABLES:
            self._database.execute(f"DELETE FROM {table} WHERE id = ?", (number,))

    @property
    def n_open(self) -> int:
        return self._database.scalar("SELECT count(doubt) FROM questions")

    def priorities(self) -> dict[int, float]:
        """Return the priority of each open question by its number, oldest first."""
        return dict(self._database.execute("SELECT id, doubt FROM questions WHERE doubt NOTNULL"))

    def set_priorities(self, priorities: Mapping[int, float | None]) -> None:
        """Set questions' priorities by number. That opens a closed one, and None closes one."""
        rows = [(priority, number) for number, priority in priorities.items()]
        self._database.executemany("UPDATE questions SET doubt = ? WHERE id = ?", rows)


class _Insert(NamedTuple):
    """The rows that one request added to a table. They expire together."""

    last_number: int
    n_rows: int
    n_bytes: int


class _ExpiringTable:
    """Counts the rows and bytes of a table of decisions, and deletes the oldest."""

    def __init__(self, database: Database, table: str) -> None:
        self._database = database
        self._table = table
        rows = database.execute(f"SELECT id, 1, length(x) FROM {table} ORDER BY id")
        self._inserts = deque(map(_Insert._make, rows))
        self._n_rows = len(self._inserts)
        self._n_bytes = sum(insert.n_bytes for insert in self._inserts)
        self._last_expired = 0

    @property
    def last_number(self) -> int:
        return self._inserts[-1].last_number if self._inserts else 0

    def note_insert(self, rows: Sequence[tuple[Any, ...]], n_bytes: int) -> None:
        if rows:
            self._inserts.append(_Insert(rows[-1][0], len(rows), n_bytes))
            self._n_rows += len(rows)
            self._n_bytes += n_bytes

    def exceeds(self, max_rows: int, share: float = 1) -> bool:
        """Return whether it is over this share of its limits. One request alone never is."""
        is_large = self._n_rows > share * max_rows or self._n_bytes > share * _MAX_TABLE_BYTES
        return is_large and len(self._inserts) > 1

    def trim(self, max_rows: int, oldest_number: int, pinned: list[int]) -> None:
        self._last_expired = max(oldest_number, self._last_expired)
        was_full = self.exceeds(max_rows)
        while self._inserts:
            is_old = self._inserts[0].last_number <= self._last_expired
            needs_room = was_full and self.exceeds(max_rows, _SHARE_KEPT)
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
        self._is_saved = True

    def save(self) -> None:
        """Store any new class, in a transaction that stores what was packed. Then `note_saved`."""
        if not self._is_saved:
            self._database.set_setting("names", self._names)

    def note_saved(self) -> None:
        self._is_saved = True

    def rename(self, new_name: Callable[[Any], Any]) -> None:
        """Rename every class. One that is dropped keeps its number, under the name None."""
        self._set_names([None if name is None else new_name(name) for name in self._names])
        self.save()

    def pack_answer(self, decision: BriefDecision) -> str:
        """Return the `answer` of a `PackedDecision`."""
        if decision.classes is not self._model_classes:
            self._align_with(decision.classes)
        if type(decision.label) is tuple:
            return str([self._numbers_of(decision.label), self._numbers_of(decision.doubtful)])
        return str(self._numbers.get(decision.label, "null"))

    def pack(self, decision: BriefDecision) -> PackedDecision:
        answer = self.pack_answer(decision)
        scores: Sequence[float] = decision.scores
        if self._score_positions:
            padded = (*scores, 0.0)
            scores = [padded[position] for position in self._score_positions]
        packed_scores = self._pack_scores(*scores)
        weight = decision.audit_weight
        return PackedDecision(answer, decision.reason, decision.uncertainty, weight, packed_scores)

    def name_of(self, number: int) -> Any:
        return self._names[number]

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
                self._set_names(self._names + new_names)
            self._score_positions = None
            if list(classes) != self._names:
                positions = {self._numbers[name]: i for i, name in enumerate(classes)}
                self._score_positions = [positions.get(k, -1) for k in range(len(self._names))]
        self._model_classes = classes

    def _set_names(self, names: list[Any]) -> None:
        self._names = names
        self._numbers = {name: number for number, name in enumerate(names)}
        self._pack_scores = struct.Struct(f"<{len(names)}f").pack
        self._model_classes = None
        self._is_saved = False
