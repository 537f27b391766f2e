"""Which of the service's questions are calibration samples.

A label says something about the error only if its coming did not depend on whether the prediction
was right. No client can be taken at its word on that. So the service fixes an order of questions,
and uses their labels only as far as they have come in that order. There are two such series:

- The *census* is every question in the order of time. It serves a team that labels everything.
- The *draws* are random ones among the latest questions. Reviewers are offered them in turn.

A question without a label holds up its series, so a client that only confirms, or only corrects,
adds next to nothing. The gap is passed once so many later labels have come that it hardly matters,
or once a reviewer has skipped it, and then counts as a mistake.

A row of the table of draws has the `weight` of its question, the `probability` of its draw, and the
`position` of the label with which it became a sample. Until then its `state` is "open" or
"skipped", and afterwards "known" or "unknown". Its *trial* is the model's prediction from just
before the label was learned, which describes the model better than an old decision does.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from ...selective._results import BriefDecision, Trial
from .database import Database
from .decisions import QUESTION_ID, ClassIndex, PackedDecision
from .labels import label_set

#: Rows are drawn among this many of the latest questions, so that they show the present traffic.
_N_CANDIDATES = 2000
#: Of the error target. Gaps may be this share of a series, and add that much to its error.
_GAP_SHARE = 0.25
#: A series that is this many gaps behind will not catch up soon, so it is not searched further.
_MAX_GAPS = 10
#: The census begins with this many labels in a row. Fewer come by chance to a busy reviewer.
_FIRST_RUN = 20
#: A gap is being passed over if half of this many questions after it have labels.
_N_AFTER_GAP = 10
#: The census is read this many questions at a time, which is as far as most searches go.
_CENSUS_PAGE_SIZE = 16


class Draw(NamedTuple):
    """A question in one of the two series."""

    number: int
    id: str
    weight: float
    is_labelled: bool
    is_skipped: bool = False


class Sample(NamedTuple):
    """A draw that counts."""

    position: int
    trial: Trial
    labels: list[Any]  # none if they never came, which makes it a mistake


class Draws:
    """The two series, and the trials. Change them only inside a transaction, unless stated.

    Attributes
    ----------
    takes_only_answers : bool
        Whether the series leave out the decisions that abstained. Those say nothing of the error
        unless the thresholds are to rest on the samples.
    """

    def __init__(self, database: Database, class_index: ClassIndex) -> None:
        self._database = database
        self._class_index = class_index
        self.takes_only_answers = False

    def draw(self, n: int, seed: int) -> list[int]:
        """Return the numbers of the first `n` draws that await labels, drawing more if need be.

        A question that has a label can be drawn too. Leaving those out would leave out hard ones.
        """
        self._discard_expired()
        waiting = [draw.number for draw in self._pending() if not draw.is_labelled]
        if len(waiting) >= n:
            return waiting[:n]
        candidates = self._undrawn("ORDER BY questions.id DESC LIMIT ?", _N_CANDIDATES).fetchall()
        n_drawn = self._database.scalar("SELECT max(turn) FROM draws")
        Random(f"{seed} {n_drawn}").shuffle(candidates)
        while candidates and len(waiting) < n:
            chance = 1 / len(candidates)
            draw = Draw(*candidates.pop())
            self._insert(draw, chance)
            if not draw.is_labelled:
                waiting.append(draw.number)
        return waiting

    def set_skipped(self, ids: Iterable[str], is_skipped: bool) -> None:
        query = "UPDATE draws SET state = ? WHERE id = ? AND position ISNULL"
        self._database.executemany(query, [("skipped" if is_skipped else "open", id) for id in ids])

    def settle(self, position: int, target: float) -> list[Draw]:
        """Make samples of the questions that each series has reached, and return them."""
        gap_share = _GAP_SHARE * target
        self._discard_expired()
        reached = _reached(self._pending(), 0, gap_share)

        cursor, owed, last_gap = self._database.get_setting("census") or (0, None, None)
        if owed is None:
            owed = _FIRST_RUN * gap_share
        if last_gap and not self._database.scalar("SELECT 1 FROM questions WHERE id = ?", last_gap):
            owed = 1  # it expired without a label, and is made up for like any other gap
        if counted := _reached(self._census(cursor), owed, gap_share):
            cursor, owed = counted[-1].number, 0
        for draw in counted:
            self._insert(draw, 1)
        gaps = (draw.number for draw in self._census(cursor) if not draw.is_labelled)
        self._database.set_setting("census", (cursor, owed, next(gaps, None)))

        reached += counted
        self._database.executemany(
            "UPDATE draws SET position = ?, state = ? WHERE id = ?",
            [(position, "known" if draw.is_labelled else "unknown", draw.id) for draw in reached],
        )
        self._database.executemany(
            "UPDATE labels SET source = 'drawn', "
            "probability = (SELECT probability FROM draws WHERE id = labels.id) WHERE id = ?",
            [(draw.id,) for draw in [*reached, *self._pending()] if draw.is_labelled],
        )
        return reached

    def count_passed_over(self) -> int:
        """Return how many of the two series end in a question that clients seem to avoid."""
        all_series = [self._pending()]
        cursor, *_ = self._database.get_setting("census") or (0,)
        if cursor:
            all_series.append(self._census(cursor))
        return sum(
            2 * sum(draw.is_labelled for draw in islice(series, 1, 1 + _N_AFTER_GAP))
            >= _N_AFTER_GAP
            for series in all_series
        )

    def withdraw(self, id: str, *, reopens: bool) -> None:
        """Take back the sample of a label that is gone. If it `reopens`, it awaits another."""
        self._database.execute("DELETE FROM trials WHERE id = ?", (id,))
        query = "UPDATE draws SET position = NULL, state = 'open' WHERE id = ?"
        self._database.execute(query if reopens else "DELETE FROM draws WHERE id = ?", (id,))

    def has(self, id: str) -> bool:
        return bool(self._database.scalar("SELECT 1 FROM draws WHERE id = ?", id))

    def position_of(self, id: str) -> int | None:
        """Return the position with which a question became a sample, if it has."""
        return self._database.scalar("SELECT position FROM draws WHERE id = ?", id)

    def weight_of(self, id: str) -> float:
        """Return how many decisions a draw stands for."""
        return self._database.scalar("SELECT weight FROM draws WHERE id = ?", id)

    def forget_samples(self) -> None:
        """Start afresh for another model, of which the trials say nothing."""
        for table in "draws", "trials":
            self._database.execute(f"DELETE FROM {table}")

    def store_trials(self, trials: Mapping[str, Trial | None]) -> None:
        """Store trials by id, in a transaction of its own. A gap keeps its first one."""
        rows = []
        for id, trial in trials.items():
            if trial:
                answer, reason, uncertainty, _, scores = self._class_index.pack(trial.decision)
                row = id, trial.ood_score, trial.is_repeat, answer, reason, uncertainty, scores
                rows.append(row)
        if rows:
            with self._database.transaction():
                self._class_index.save()
                self._database.executemany(
                    "INSERT OR IGNORE INTO trials VALUES (?,?,?,?,?,?,?)", rows
                )
            self._class_index.note_saved()

    def samples_between(self, after: int, until: int) -> Iterator[Sample]:
        """Yield the samples that came with the labels after one position and up to another."""
        query = (
            "SELECT draws.id, draws.position, iif(state = 'known', label, NULL) FROM draws "
            "LEFT JOIN labels USING (id) WHERE draws.position > ? AND draws.position <= ? "
            "ORDER BY draws.position, turn"
        )
        for id, position, label in self._database.execute(query, (after, until)).fetchall():
            if label != "null" and (trial := self.trial(id)):  # unless its class was dropped
                yield Sample(position, trial, labels_in(label))

    def latest_samples(self, n: int, oldest_number: int) -> list[tuple[str, str | None]]:
        """Return the id of each of the latest samples, and its label as JSON if it has one."""
        query = (
            "SELECT draws.id, label FROM draws LEFT JOIN labels USING (id) "
            "WHERE draws.position NOTNULL AND number > ? AND label IS NOT 'null' "
            "ORDER BY draws.position DESC LIMIT ?"
        )
        return self._database.execute(query, (oldest_number, n)).fetchall()

    def trial(self, id: str) -> Trial | None:
        """Return a draw's trial, with its weight. It is None if the model had no grounds."""
        query = (
            "SELECT ood_score, is_repeat, answer, reason, uncertainty, weight, scores "
            "FROM trials JOIN draws USING (id) WHERE id = ?"
        )
        row = self._database.execute(query, (id,)).fetchone()
        if row is None:
            return None
        ood_score, is_repeat, *packed = row
        decision = self._class_index.unpack(PackedDecision(*packed))
        if decision.label is None:  # its class was dropped
            return None
        return Trial(BriefDecision.of(decision), ood_score, bool(is_repeat))

    def _pending(self) -> Iterator[Draw]:
        query = (
            "SELECT number, draws.id, draws.weight, labels.id NOTNULL, state = 'skipped' "
            "FROM draws LEFT JOIN labels USING (id) WHERE draws.position ISNULL ORDER BY turn"
        )
        return map(Draw._make, self._database.execute(query).fetchall())

    def _census(self, after: int) -> Iterator[Draw]:
        ending = f"AND id > ? ORDER BY id LIMIT {_CENSUS_PAGE_SIZE}"
        while page := self._undrawn(ending, after).fetchall():
            yield from (Draw(*row) for row in page)
            after = page[-1][0]

    def _undrawn(self, ending: str, parameter: int) -> Any:
        """Select the fields of a `Draw`. A decision that had no grounds gets a weight of 1."""
        if self.takes_only_answers:
            ending = f"AND reason ISNULL {ending}"
        return self._database.execute(
            f"SELECT id, {QUESTION_ID}, max(weight, 1.0), doubt ISNULL FROM questions "
            f"WHERE NOT EXISTS (SELECT 1 FROM draws WHERE number = questions.id) {ending}",
            (parameter,),
        )

    def _insert(self, draw: Draw, chance: float) -> None:
        self._database.execute(
            "REPLACE INTO draws (id, number, weight, probability, state) VALUES (?,?,?,?,'open')",
            (draw.id, draw.number, draw.weight, chance / draw.weight),
        )

    def _discard_expired(self) -> None:
        """End the draws before the first whose question expired unanswered."""
        self._database.execute(
            "DELETE FROM draws WHERE position ISNULL AND turn >= (SELECT min(turn) FROM draws "
            "WHERE position ISNULL AND number NOT IN (SELECT id FROM questions) "
            "AND id NOT IN (SELECT id FROM labels))"
        )


def labels_in(stored_json: str | None) -> list[Any]:
    """Return the classes of a stored label, or none where there is no label."""
    return sorted(label_set(json.loads(stored_json or "null")), key=str)


def _reached(series: Iterable[Draw], owed: float, gap_share: float) -> list[Draw]:
    """Return the longest start of a series in which later labels make up for every gap.

    Each label makes up for `gap_share` of a gap, and `owed` is what is outstanding at the start.
    """
    passed: list[Draw] = []
    n_reached = 0
    for draw in series:
        passed.append(draw)
        if draw.is_labelled:
            owed = max(owed - gap_share, 0)
        elif not draw.is_skipped:
            owed += 1
        if owed < 1e-9:
            n_reached = len(passed)
        elif owed > _MAX_GAPS:
            break
    return passed[:n_reached]
