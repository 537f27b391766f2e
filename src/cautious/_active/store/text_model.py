"""A model of texts with its label store. It learns each label, and relearns after a correction."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from ..._io.table import quoted
from ..._protocol import OnlineTextClassifier
from ..._utils.labels import MAX_CLASSES
from ..loop import error_target
from .class_changes import restore_class
from .decisions import DecidedRow
from .errors import StoreError, UnknownIdError
from .inputs import has_learned
from .labelled_model import GivenLabel, LabelledModel, LabelResult, Record
from .labels import StoredLabel
from .manager import ModelManager, trials_of
from .tables import Tables

_STILL_LEARNED = (
    "the model was first trained on this record, so it keeps hashes of its words; train the model "
    "again without it to be rid of those"
)

#: Each calibration sample lets one label calibrate the probabilities, and so many can be saved up.
_MAX_CREDIT = 200
_OPENING_PREFIX = "opening-"


class Prediction(NamedTuple):
    """What the model now makes of a row. Unlike a decision, it changes nothing."""

    label: Any  # a class, or None before anything is learned. For a tagger, a list of tags
    confidence: float


class PoolListener(Protocol):
    """A pool whose labels go through the store."""

    def blank_label(self, id: str) -> StoredLabel | None:
        """Return a blank label for a row of the pool, or None for any other id."""

    def note_changed(self, ids: Iterable[str]) -> None:
        """Take up what is now stored under these ids, where they are the pool's."""

    def note_erased(self, id: str) -> None: ...


class LabelledTextModel(LabelledModel):
    """`position` is as for `ModelManager`."""

    manager: ModelManager

    def __init__(self, model: OnlineTextClassifier, position: int | None, tables: Tables) -> None:
        super().__init__(tables)
        self.manager = ModelManager(model, position, tables)
        self.pool: PoolListener | None = None

    @property
    def classes(self) -> list[Any]:
        return list(self.model._class_sizes())

    @property
    def model(self) -> OnlineTextClassifier:
        return self.manager.live

    @property
    def is_multilabel(self) -> bool:
        return self.model._capabilities.is_multilabel

    @property
    def n_unstored(self) -> int:
        n_replayed = self.tables.labels.count("NOT in_base AND label != 'null'")
        n_stored = n_replayed + self.tables.labels.count("row_in_base")
        return max(self.model.status().n_learned - n_stored, 0)

    def predict(self, X: Sequence[Any]) -> list[Prediction]:
        classes = self.classes
        if not X or not classes:
            return [Prediction([] if self.is_multilabel else None, 0.0) for _ in X]
        inputs = self.manager.as_inputs(X)
        if self.is_multilabel:
            tagged = self.model._predictions(inputs)
            return list(map(Prediction, tagged.labels, tagged.confidence.tolist()))
        probabilities = self.model.predict_proba(inputs)
        labels = [classes[column] for column in probabilities.argmax(axis=1).tolist()]
        return list(map(Prediction, labels, probabilities.max(axis=1).tolist()))

    # Giving and withdrawing labels.

    async def give(self, given: Sequence[GivenLabel]) -> list[tuple[str, LabelResult]]:
        if self.model.encoder is not None:
            await self.ready()
            await self.manager.encode_ahead([stored.x for stored, _ in self._resolve(given)])
        return await super().give(given)

    def _check_classes(self, classes: Collection[Any]) -> None:
        if len(classes) > max(MAX_CLASSES, len(self.classes)):
            raise StoreError(f"that makes over {MAX_CLASSES:,} classes; are the labels ids?")
        try:
            self.model._check_room(classes)
        except ValueError as error:
            raise StoreError(str(error)) from None

    def _blank_label(self, id: str, item: GivenLabel) -> StoredLabel:
        if self.pool and (of_pool := self.pool.blank_label(id)):
            return of_pool
        if decided := self.tables.decisions.get(id):
            is_answer = decided.is_question and not item.is_volunteered
            return self._label_of_decision(id, decided.x, is_answer=is_answer)
        if item.x is None:
            problem = f"the id {quoted(id)} is unknown, or has expired"
            raise UnknownIdError(f"{problem}; give the text with the label")
        return StoredLabel.blank(id, item.x, "volunteered", "volunteered")

    def _commit(
        self, new: list[StoredLabel], corrected: list[StoredLabel], confirmed: list[StoredLabel]
    ) -> None:
        tables, manager = self.tables, self.manager
        predictions = self.predict([stored.x for stored in new])
        new = [
            stored._replace(prediction=prediction.label, n_decided=0 if i else manager.n_decided)
            for i, (stored, prediction) in enumerate(zip(new, predictions, strict=True))
        ]
        overruled = tables.labels.answers_for(stored.x for stored in new)
        first_corrected = min((stored.position for stored in corrected + overruled), default=0)
        gaps: list[DecidedRow] = []
        with tables.database.durable_transaction():
            tables.labels.put(confirmed + corrected + new)
            if first_corrected:
                tables.snapshots.invalidate_from(first_corrected)
            if question_ids := self._close_questions(new):
                gaps = self._settle_draws(
                    [stored.id for stored in new if stored.method == "selected"]
                )
        if first_corrected:
            manager.note_change(first_corrected)
        if new:
            manager.n_decided = 0
            with suppress(sqlite3.OperationalError):  # a gap without a trial is only left out
                tables.draws.store_trials(trials_of(self.model, {row.id: row.x for row in gaps}))
            manager.learn_new_labels(question_ids)
        if self.pool:
            self.pool.note_changed(stored.id for stored in [*corrected, *new])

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
        changed = [*removed, *replaced]
        with self.tables.database.durable_transaction():
            self.tables.labels.put([*replaced, *trimmed])
            first_changed, n_decided = self._remove(removed, reopens_draws)
            relearned = [*replaced, *self.tables.labels.answers_for(stored.x for stored in removed)]
            first_changed = min([first_changed, *(stored.position for stored in relearned)])
            self.tables.snapshots.invalidate_from(first_changed)
        if changed:
            self.manager.n_decided += n_decided
            self.manager.note_change(first_changed)
        if self.pool:
            self.pool.note_changed(stored.id for stored in changed)

    def _reopened_priority(self, id: str) -> float:
        return 1.0  # the highest, so that it is scored again

    # Finding and erasing texts.

    def _other_records(self) -> Iterator[Iterable[Record]]:
        for decisions in self.tables.decisions.pages():
            yield (Record(row.id, row.x) for row in decisions)
        if base := self._base_with_openings():
            yield (Record(_opening_id(text), text) for text in sorted(base._saved_openings()))

    async def erase(self, ids: Sequence[str]) -> str | None:
        await self.ready()
        tables = self.tables
        labels = [stored for id in ids if (stored := tables.labels.get(id))]
        decisions = [decided for id in ids if (decided := tables.decisions.get(id))]
        rows = {row.id: row.x for row in labels} | {row.id: row.x for row in decisions}
        answers = tables.labels.answers_for(rows.values())  # which hold the same texts
        labels = list({stored.id: stored for stored in labels + answers}.values())
        base = self._base_with_openings()
        openings = self._openings_to_erase(base, ids, list(rows.values())) if base else {}
        for id in ids:
            if id not in rows and id not in openings:
                raise UnknownIdError(f"no record has the id {quoted(id)}")

        with tables.database.durable_transaction():
            first_changed, n_decided = self._delete(labels, decisions)
            if base and openings:
                base._forget_openings(set(openings.values()))
                tables.snapshots.set_base(base)
                first_changed = 0
            if self.model.get_params()["budget"] is not None:  # it may have trained itself on them
                first_changed = 0
            tables.snapshots.invalidate_from(first_changed)
        self.manager.n_decided += n_decided
        if labels or first_changed <= tables.labels.last_position:
            self.manager.note_change(first_changed)
        if self.pool:
            for id in ids:
                self.pool.note_erased(id)
        is_still_learned = openings or any(stored.row_in_base for stored in labels)
        return _STILL_LEARNED if is_still_learned else None

    def _openings_to_erase(
        self, base: OnlineTextClassifier, ids: Sequence[str], X: Sequence[Any]
    ) -> dict[str, str]:
        """Return, by id, the base's openings that have one of these ids, or begin one of `X`."""
        of_rows = set(base._openings(self.manager.as_inputs(X))) if X else set()
        by_id = {_opening_id(opening): opening for opening in base._saved_openings()}
        return {id: opening for id, opening in by_id.items() if id in ids or opening in of_rows}

    def _base_with_openings(self) -> OnlineTextClassifier | None:
        """Return the base, if it is of a kind whose file may hold the openings of texts."""
        if self.model.encoder is None:
            return None
        base = self.tables.snapshots.base(self.model.encoder)
        return base if has_learned(base) else None


def _opening_id(opening: str) -> str:
    return _OPENING_PREFIX + hashlib.sha256(opening.encode()).hexdigest()[:20]
