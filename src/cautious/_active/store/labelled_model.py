"""A model with its label store: giving, correcting and withdrawing labels, and erasing texts.

A change is validated, then committed, then learned. Only the methods that say so await, so each of
the others is atomic among a service's requests.
"""

import asyncio
import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ..._io.table import quoted
from ..._protocol import OnlineTextClassifier
from ..._utils.labels import MAX_CLASSES, sort_key
from ..._utils.messages import warn
from ..loop import error_target
from .class_changes import ClassSpellings, former_names, restore_class
from .decisions import DecidedRow
from .errors import ConflictError, StoreError, UnknownIdError
from .inputs import has_learned
from .labels import StoredLabel, label_set
from .manager import ModelManager, trials_of
from .tables import Tables

LabelResult: TypeAlias = Literal["learned", "corrected", "unchanged", "removed"]

STILL_LEARNED = (
    "the model was first trained on this record, so it keeps hashes of its words; train the model "
    "again without it to be rid of those"
)

#: Each calibration sample lets one label calibrate the probabilities, and so many can be saved up.
_MAX_CREDIT = 200
_N_OFFERED = 10_000  # questions that are remembered to have been offered
_OPENING_PREFIX = "opening-"


class GivenLabel(NamedTuple):
    """A label as someone gives it: with an id, with its row, or with both."""

    label: Any
    id: str | None = None
    x: Any = None
    annotator: str | None = None
    is_volunteered: bool = False  # it is sent because of the prediction
    time: float | None = None  # if it was not given just now


class Prediction(NamedTuple):
    """What the model now makes of a row. Unlike a decision, it changes nothing."""

    label: Any  # a class, or None before anything is learned. For a tagger, a list of tags
    confidence: float


class Record(NamedTuple):
    """A text or record that one of the model's files holds."""

    id: str
    x: Any
    label: Any = None
    annotator: str | None = None


class PoolListener(Protocol):
    """A pool whose labels go through the store."""

    def blank_label(self, id: str) -> StoredLabel | None:
        """Return a blank label for a row of the pool, or None for any other id."""

    def note_changed(self, ids: Iterable[str]) -> None:
        """Take up what is now stored under these ids, where they are the pool's."""

    def note_erased(self, id: str) -> None: ...


class LabelledModel:
    """Changes the store and the model together. `position` is as for `ModelManager`.

    Attributes
    ----------
    allowed_classes : list of str or None
        If there is such a list, any other label is refused.
    """

    def __init__(self, model: OnlineTextClassifier, position: int | None, tables: Tables) -> None:
        self.tables = tables
        self.manager = ModelManager(model, position, tables)
        self.pool: PoolListener | None = None
        self.allowed_classes: list[str] | None = None
        self._offered_ids: dict[str, None] = {}  # oldest first
        self._erasing_lock = asyncio.Lock()

    async def start(self) -> None:
        """Catch up with the store. A full disk does not keep the model from being used."""
        await self.manager.start()
        try:
            await self.manager.save()
            await self.finish_erasing()  # which a kill may have cut short
        except (OSError, sqlite3.OperationalError) as error:
            warn(f"the model's files cannot be brought up to date, but no label is lost: {error}")

    @property
    def model(self) -> OnlineTextClassifier:
        return self.manager.live

    @property
    def is_multilabel(self) -> bool:
        return self.model._capabilities.is_multilabel

    @property
    def n_unstored(self) -> int:
        """How many labels the model was first trained on that the store does not have."""
        n_replayed = self.tables.labels.count("NOT in_base AND label != 'null'")
        n_stored = n_replayed + self.tables.labels.count("row_in_base")
        return max(self.model.status().n_learned - n_stored, 0)

    def spellings(self) -> ClassSpellings:
        classes = self.model._class_sizes()
        return ClassSpellings(classes, former_names(self.tables), self.allowed_classes)

    def predict(self, X: Sequence[Any]) -> list[Prediction]:
        classes = list(self.model._class_sizes())
        if not X or not classes:
            return [Prediction([] if self.is_multilabel else None, 0.0) for _ in X]
        inputs = self.manager.as_inputs(X)
        if self.is_multilabel:
            tagged = self.model._predictions(inputs)
            return list(map(Prediction, tagged.labels, tagged.confidence.tolist()))
        probabilities = self.model.predict_proba(inputs)
        labels = [classes[column] for column in probabilities.argmax(axis=1).tolist()]
        return list(map(Prediction, labels, probabilities.max(axis=1).tolist()))

    # Giving labels.

    def note_offered(self, ids: Iterable[str]) -> None:
        """Record that reviewers were offered these of a service's questions, as uncertain ones."""
        self._offered_ids |= dict.fromkeys(ids)
        if len(self._offered_ids) > 2 * _N_OFFERED:
            self._offered_ids = dict.fromkeys(list(self._offered_ids)[-_N_OFFERED:])

    async def give(self, given: Sequence[GivenLabel]) -> list[tuple[str, LabelResult]]:
        """Commit all the labels or none, and return each one's id and what became of it.

        New labels are learned at once. After a correction, the manager must relearn.
        """
        if self.model.encoder is not None:
            await self._ready()
            await self.manager.encode_ahead([stored.x for stored, _ in self._resolve(given)])
        await self._ready()
        resolved = self._resolve(given)
        latest = {stored.id: stored for stored, _ in resolved}
        changed = {
            stored.id: latest[stored.id] for stored, result in resolved if result != "unchanged"
        }
        new = [stored for stored in changed.values() if not stored.position]
        corrected = [stored for stored in changed.values() if stored.position]
        confirmed = [
            stored
            for id, stored in latest.items()
            if id not in changed and stored != self.tables.labels.get(id)
        ]
        if changed or confirmed:
            self._commit(new, corrected, confirmed)
        if self.pool:
            self.pool.note_changed(changed)
        return [(stored.id, result) for stored, result in resolved]

    async def _ready(self) -> None:
        """Wait until the database can be written, and has every decision."""
        await self.tables.database.writable()
        self.tables.decisions.flush()

    def _resolve(self, given: Sequence[GivenLabel]) -> list[tuple[StoredLabel, LabelResult]]:
        """Return what each label would leave stored, in turn, or raise. Nothing is changed."""
        spellings = self.spellings()
        n_known = len(spellings.classes)
        resolved: list[tuple[StoredLabel, LabelResult]] = []
        latest: dict[str, StoredLabel] = {}
        for item in given:
            id = item.id or f"v{secrets.token_hex(8)}"
            present = latest.get(id) or self.tables.labels.get(id)
            stored = present or self._blank_label(id, item)
            if item.x is not None and item.x != stored.x:
                raise ConflictError(f"the id {quoted(id)} belongs to another text")
            if isinstance(item.label, list):
                label = sorted({spellings.resolve(tag) for tag in item.label}, key=sort_key)
            else:
                label = spellings.resolve(item.label)

            given_at = time.time() if item.time is None else item.time
            result: LabelResult = "unchanged"
            if present is None:
                stored = stored._replace(label=label, annotator=item.annotator, time=given_at)
                result = "learned"
            elif present.label is None or label_set(label) != label_set(present.label):
                stored = present.corrected(label, item.annotator, given_at)
                result = "corrected"
            elif item.annotator not in (None, present.annotator):
                stored = present.confirmed(item.annotator, given_at)
            latest[id] = stored
            resolved.append((stored, result))

        if len(spellings.classes) > max(MAX_CLASSES, n_known):
            raise StoreError(f"that makes over {MAX_CLASSES:,} classes; are the labels ids?")
        try:
            self.model._check_room(spellings.classes)
        except ValueError as error:
            raise StoreError(str(error)) from None
        return resolved

    def _blank_label(self, id: str, item: GivenLabel) -> StoredLabel:
        if self.pool and (of_pool := self.pool.blank_label(id)):
            return of_pool
        decided = self.tables.decisions.get(id)
        if decided is None:
            if item.x is None:
                problem = f"the id {quoted(id)} is unknown, or has expired"
                raise UnknownIdError(f"{problem}; give the text with the label")
            return StoredLabel.blank(id, item.x, "volunteered", "volunteered")
        if not decided.is_question or item.is_volunteered:
            return StoredLabel.blank(id, decided.x, "reported", "reported")
        source: Literal["picked", "asked"] = "picked" if id in self._offered_ids else "asked"
        return StoredLabel.blank(id, decided.x, source, "selected")

    def _commit(
        self, new: list[StoredLabel], corrected: list[StoredLabel], confirmed: list[StoredLabel]
    ) -> None:
        tables, manager = self.tables, self.manager
        predictions = self.predict([stored.x for stored in new])
        new = [
            stored._replace(prediction=prediction.label, n_decided=0 if i else manager.n_decided)
            for i, (stored, prediction) in enumerate(zip(new, predictions, strict=True))
        ]
        decided = filter(None, (tables.decisions.get(stored.id) for stored in new))
        questions = {row.id: row.number for row in decided if row.is_question}
        first_corrected = min((stored.position for stored in corrected), default=0)
        gaps: list[DecidedRow] = []
        with tables.database.durable_transaction():
            tables.labels.put(confirmed + corrected + new)
            if corrected:
                tables.snapshots.invalidate_from(first_corrected)
            if questions:
                tables.decisions.set_priorities(dict.fromkeys(questions.values()))
                gaps = self._settle_draws(
                    [stored.id for stored in new if stored.method == "selected"]
                )
        if corrected:
            manager.note_change(first_corrected)
        if new:
            manager.n_decided = 0
            with suppress(sqlite3.OperationalError):  # a gap without a trial is only left out
                tables.draws.store_trials(trials_of(self.model, {row.id: row.x for row in gaps}))
            manager.learn_new_labels(questions)

    def _settle_draws(self, selected_ids: Sequence[str]) -> list[DecidedRow]:
        """Make samples of the draws that new labels have reached, and return the gaps among them.

        As many labels as there are samples may also calibrate the probabilities. So those of a
        client that never lets a series advance do not.
        """
        tables = self.tables
        target = error_target(self.model)
        reached = tables.draws.settle(tables.labels.last_position, target)
        credit = (tables.database.get_setting("credit") or 0) + len(reached)
        tables.labels.set_method(selected_ids[:credit], "picked")
        credit_left = min(max(credit - len(selected_ids), 0), _MAX_CREDIT)
        tables.database.set_setting("credit", credit_left)
        gaps = (tables.decisions.numbered(draw.number) for draw in reached if not draw.is_labelled)
        return [row for row in gaps if row]

    # Withdrawing them. The manager must then relearn.

    async def withdraw(self, ids: Iterable[str]) -> None:
        """Remove all these labels or none, and reopen their questions unless those have expired."""
        await self._ready()
        labels = []
        for id in dict.fromkeys(ids):
            stored = self.tables.labels.get(id)
            if stored is None:
                raise UnknownIdError(f"no label has the id {quoted(id)}")
            labels.append(stored)
        self._check_forgettable(labels)
        self._change(labels, [], reopens_draws=True)

    async def withdraw_all(self, annotator: str | None, since: float | None) -> list[str]:
        """Take back the labels of one annotator, those since a time, or those that are both.

        A label that replaced another person's gives way to that one. Returns the ids.
        """

        def is_withdrawn(version: Sequence[Any]) -> bool:
            _, given_by, given_at = version
            return annotator in (None, given_by) and given_at >= (since or 0)

        await self._ready()
        removed, reverted, unconfirmed, trimmed = [], [], [], []
        for stored in self.tables.labels.touched(annotator, since or 0):
            # A file's label has the time at which the file was first opened, and is nobody's.
            n_of_file = 1 if stored.source == "imported" else 0
            if len(stored.earlier) < n_of_file:
                continue
            of_file, of_people = stored.earlier[:n_of_file], stored.earlier[n_of_file:]
            kept = [*of_file, *(version for version in of_people if not is_withdrawn(version))]
            if not is_withdrawn([stored.label, stored.annotator, stored.time]):
                trimmed.append(stored._replace(earlier=kept))
            elif not kept:
                removed.append(stored)
            elif (previous := self._reverted(stored, kept)).label == stored.label:
                unconfirmed.append(previous)
            else:
                reverted.append(previous)
        self._check_forgettable([*removed, *(stored for stored in reverted if stored.in_base)])
        self._change(removed, reverted, trimmed=[*trimmed, *unconfirmed])
        return [stored.id for stored in sorted([*removed, *reverted, *unconfirmed])]

    def _reverted(self, stored: StoredLabel, versions: list[Any]) -> StoredLabel:
        """Return a label as it was in the last of some versions, but for classes since dropped."""
        *earlier, (given, annotator, given_at) = versions
        former, in_use = former_names(self.tables), self.model._class_sizes()
        classes = given if type(given) is list else [given]
        dropped = [
            name for name in classes if former.get(str(name), "") is None and name not in in_use
        ]
        label = [name for name in classes if name not in dropped]
        return stored._replace(
            label=label if type(given) is list else next(iter(label), None),
            annotator=annotator,
            time=given_at,
            dropped=dropped,
            earlier=earlier,
        )

    def _check_forgettable(self, labels: Iterable[StoredLabel]) -> None:
        for stored in labels:
            if stored.row_in_base:
                raise ConflictError(
                    f"the model was trained on the label {quoted(stored.id)} before it came to "
                    "this store, and cannot forget it; correct the label, or train the model again "
                    "without that row"
                )

    def restore(self, name: str) -> int:
        """Bring back the labels of a dropped class, and return how many there are."""
        with self.tables.database.durable_transaction():
            restored = restore_class(self.tables, name)
            self.tables.labels.put(restored)
            self.tables.snapshots.invalidate_from(restored[0].position)
        self.manager.note_change(restored[0].position)
        return len(restored)

    def _change(
        self,
        removed: Sequence[StoredLabel],
        replaced: Sequence[StoredLabel],
        *,
        trimmed: Sequence[StoredLabel] = (),
        reopens_draws: bool = False,
    ) -> None:
        """Remove some labels and replace others. Those `trimmed` change only in their history."""
        changed = [*removed, *replaced]
        with self.tables.database.durable_transaction():
            self.tables.labels.put([*replaced, *trimmed])
            first_changed, n_decided = self._remove(removed, reopens_draws)
            first_changed = min([first_changed, *(stored.position for stored in replaced)])
            self.tables.snapshots.invalidate_from(first_changed)
        if changed:
            self.manager.n_decided += n_decided
            self.manager.note_change(first_changed)
        if self.pool:
            self.pool.note_changed(stored.id for stored in changed)

    def _remove(self, labels: Sequence[StoredLabel], reopens_draws: bool) -> tuple[int, int]:
        """Delete labels inside a transaction.

        Returns the first position that changes, and the decisions that no later label counts.
        """
        tables = self.tables
        positions = [tables.labels.last_position + 1]
        n_decided = 0
        tables.labels.note_withdrawn(labels)
        # The last comes first, so that each passes its count of decisions to one that stays.
        for stored in sorted(labels, reverse=True):
            n_decided += tables.labels.remove(stored)
            decided = tables.decisions.get(stored.id)
            if decided:
                tables.decisions.set_priorities({decided.number: 1.0})
            positions += stored.position, tables.draws.position_of(stored.id) or stored.position
            tables.draws.withdraw(stored.id, reopens=reopens_draws and decided is not None)
        return min(positions), n_decided

    # Finding and erasing texts.

    async def find(self, wanted: str, limit: int) -> list[Record]:
        """Return the first records whose id or content has some text, regardless of case."""
        wanted = wanted.casefold()
        found: dict[str, Record] = {}
        await self._ready()  # or it would miss the decisions that wait in memory

        async def search(records: Iterable[Record]) -> None:
            for record in records:
                values = record.x.values() if type(record.x) is dict else [record.x]
                parts = [record.id, *(str(value) for value in values if value is not None)]
                if any(wanted in part.casefold() for part in parts):
                    found.setdefault(record.id, record)
            await asyncio.sleep(0)

        for labels in self.tables.labels.pages():
            await search(Record(row.id, row.x, row.given, row.annotator) for row in labels)
            if len(found) >= limit:
                break
        for decisions in self.tables.decisions.pages():
            await search(Record(row.id, row.x) for row in decisions)
        if base := self._base_with_openings():
            await search(Record(_opening_id(text), text) for text in sorted(base._saved_openings()))
        return list(found.values())[:limit]

    async def erase(self, ids: Sequence[str]) -> bool:
        """Delete records with any labels. Their texts stay in the files until `finish_erasing`.

        Returns whether the model was first trained on any, and so keeps what it learned from it.
        """
        await self._ready()
        tables = self.tables
        labels = [stored for id in ids if (stored := tables.labels.get(id))]
        decisions = [decided for id in ids if (decided := tables.decisions.get(id))]
        rows = {row.id: row.x for row in labels} | {row.id: row.x for row in decisions}
        base = self._base_with_openings()
        openings = self._openings_to_erase(base, ids, list(rows.values())) if base else {}
        for id in ids:
            if id not in rows and id not in openings:
                raise UnknownIdError(f"no record has the id {quoted(id)}")

        with tables.database.durable_transaction():
            first_changed, n_decided = self._remove(labels, reopens_draws=False)
            for decided in decisions:  # one without a label may be a gap among the samples
                position = tables.draws.position_of(decided.id)
                first_changed = min(position or first_changed, first_changed)
                tables.draws.withdraw(decided.id, reopens=False)
                tables.decisions.remove(decided.number)
            if base and openings:
                base._forget_openings(set(openings.values()))
                tables.snapshots.set_base(base)
                first_changed = 0
            if self.model.get_params()["budget"] is not None:  # it may have trained itself on them
                first_changed = 0
            tables.labels.note_erased(labels)
            tables.snapshots.invalidate_from(first_changed)
            tables.database.set_setting("n_to_scrub", self._n_to_scrub + 1)
        self.manager.n_decided += n_decided
        if labels or first_changed <= tables.labels.last_position:
            self.manager.note_change(first_changed)
        if self.pool:
            for id in ids:
                self.pool.note_erased(id)
        return bool(openings) or any(stored.row_in_base for stored in labels)

    def _openings_to_erase(
        self, base: OnlineTextClassifier, ids: Sequence[str], X: Sequence[Any]
    ) -> dict[str, str]:
        """Return, by id, the base's openings that have one of these ids, or begin one of `X`."""
        of_rows = set(base._openings(self.manager.as_inputs(X))) if X else set()
        by_id = {_opening_id(opening): opening for opening in base._saved_openings()}
        return {id: opening for id, opening in by_id.items() if id in ids or opening in of_rows}

    @property
    def _n_to_scrub(self) -> int:
        return self.tables.database.get_setting("n_to_scrub") or 0

    async def finish_erasing(self) -> None:
        """Rewrite the files, if any record has been erased since they last were."""
        database = self.tables.database
        async with self._erasing_lock:
            if n_erased := self._n_to_scrub:
                await self.manager.replace_file()
                await database.scrub()
                with database.transaction():
                    database.set_setting("n_to_scrub", self._n_to_scrub - n_erased)

    def _base_with_openings(self) -> OnlineTextClassifier | None:
        """Return the base, if it is of a kind whose file may hold the openings of texts."""
        if self.model.encoder is None:
            return None
        base = self.tables.snapshots.base(self.model.encoder)
        return base if has_learned(base) else None


def _opening_id(opening: str) -> str:
    return _OPENING_PREFIX + hashlib.sha256(opening.encode()).hexdigest()[:20]
