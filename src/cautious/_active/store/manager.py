"""How a model of texts follows the label store, and how it is saved.

There are two copies. The *live* model decides, and learns each label as it comes. The *checkpoint*
only learns, a little later. No request waits for it, so it can be saved or copied in a thread
however large it is. The correction of a recent label replays the later labels from the checkpoint.
That of an older one starts from the *base*: the model before it learned any stored label, which the
database holds.
"""

import asyncio
import copy
import math
import sqlite3
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ..._protocol import OnlineTextClassifier
from ...selective._results import Decision, Trial
from ...selective._rules import ShortlistRule
from .inputs import InputFormat, has_learned
from .labels import StoredLabel
from .snapshots import load_base
from .tables import Tables

#: The checkpoint learns a label after this many later ones, or this many seconds. That is time
#: enough for most undos.
_LAG_LABELS = 100
_LAG_SECONDS = 20.0
#: It is saved after this many labels, which bound the next start's work, or this many seconds.
_SAVE_EVERY_LABELS = 1000
_SAVE_EVERY_SECONDS = 20.0
#: Saves lie this many times their duration apart, so that a large model leaves the disk free.
_SAVE_PAUSE_FACTOR = 20

#: The share of shortlists that should hold the true label.
_SHORTLIST_COVERAGE = 0.95
#: The rule for shortlists takes longer to find than a label to learn, so it lasts for this many.
_RULE_LIFETIME = 25

#: New labels are tried in runs of about one in so many of those that the model has learned.
_LEARNED_PER_TRIAL = 50

#: Of a decision that did not ask for its label, a model needs to know only that there was one.
_UNASKED = Decision(label=(), abstain=False, ask=False, uncertainty=0.0)


class SaveSchedule:
    """Says when a model that has changed is next to be saved."""

    def __init__(self) -> None:
        self._saved_at = time.monotonic()
        self._duration = 0.0

    def is_due(self, n_unsaved_labels: int = 0) -> bool:
        elapsed = time.monotonic() - self._saved_at
        if elapsed < _SAVE_PAUSE_FACTOR * self._duration:
            return False
        return elapsed >= _SAVE_EVERY_SECONDS or n_unsaved_labels >= _SAVE_EVERY_LABELS

    @contextmanager
    def saving(self) -> Iterator[None]:
        self._saved_at = time.monotonic()
        try:
            yield
        finally:
            self._duration = time.monotonic() - self._saved_at


class ModelManager:
    """Keeps the live model in line with the label store, and saves it now and then.

    `model` has learned the stored labels up to `position`, which is None if it has learned a label
    that was since corrected.

    Attributes
    ----------
    live : OnlineTextClassifier
        The model that decides. Relearning replaces it with another object.
    input_format : InputFormat
        That of the live model.
    n_decided : int
        The decisions that were made since the latest label.
    """

    def __init__(self, model: OnlineTextClassifier, position: int | None, tables: Tables) -> None:
        self._database = tables.database
        self._labels = tables.labels
        self._draws = tables.draws
        self._snapshots = tables.snapshots
        self._class_index = tables.class_index

        self.live = model
        self.input_format = InputFormat.of(model)
        self.n_decided = 0
        self._live_position = position or 0
        self._shortlist_rule: ShortlistRule | None = None
        self._n_labels_since_rule = 0
        self._max_uncertainty = 1.0

        self._checkpoint = copy.copy(model)
        self._checkpoint_position = self._live_position
        self._checkpoint_lock = asyncio.Lock()

        # The first position whose label has changed since the live model learned it, and the first
        # that has changed since the present relearning began.
        self._first_stale = 0 if position is None else math.inf
        self._first_stale_meanwhile = math.inf

        self._is_saved = position is not None and self._snapshots.path.exists()
        self._saved_position = self._live_position
        self._schedule = SaveSchedule()

    # The live model.

    @property
    def is_relearning(self) -> bool:
        return self._first_stale < math.inf

    def shortlist_rule(self) -> ShortlistRule:
        """Return the rule for the shortlists of the live model, which must not be a tagger."""
        if self._shortlist_rule is None or self._n_labels_since_rule >= _RULE_LIFETIME:
            self._shortlist_rule = self.live._controller()._shortlist_rule(_SHORTLIST_COVERAGE)
            self._n_labels_since_rule = 0
        return self._shortlist_rule

    def as_inputs(self, X: Sequence[Any]) -> list[Any]:
        """Return texts or records as the live model takes them."""
        return list(map(self.input_format.convert, X))

    async def encode_ahead(self, X: Sequence[Any]) -> None:
        """Do an encoder's slow work in a thread, so that the model then finds it done."""
        if self.live.encoder is not None and X:
            await asyncio.to_thread(self.live._encode_ahead, self.as_inputs(X))

    def limit_uncertainty(self, max_uncertainty: float) -> None:
        """Have the live model, and any that replaces it, abstain above this uncertainty."""
        self._max_uncertainty = max_uncertainty
        self.live._limit_uncertainty(max_uncertainty)

    def note_decisions(self, n: int) -> None:
        self.n_decided += n
        self._is_saved = False

    def note_change(self, position: int) -> None:
        """Record that the label at a position was corrected or removed. `relearn` must follow."""
        self._first_stale = min(position, self._first_stale)
        self._first_stale_meanwhile = min(position, self._first_stale_meanwhile)
        self._is_saved = False

    def learn_new_labels(self, question_ids: Collection[str]) -> None:
        """Teach the live model the labels that have been added to the store.

        Those that answer the service's questions are tried first, in case they are drawn.
        """
        # Rows that a new model has only decided on must not fix its format, since no replay could.
        model = self.live if has_learned(self.live) else copy.copy(self._checkpoint)
        start = self._live_position
        trials: dict[str, Trial | None] = {}
        try:
            for page in self._labels.pages(start):
                while page:
                    n_tried = getattr(model, "n_learned_", 0) // _LEARNED_PER_TRIAL + 1
                    run, page = page[:n_tried], page[n_tried:]
                    questions = {stored.id: stored.x for stored in run if stored.id in question_ids}
                    trials |= trials_of(model, questions)
                    for stored in run:
                        self._learn(model, stored)
                    self._live_position = run[-1].position
                    self._n_labels_since_rule += len(run)
                    self._is_saved = False
            # The labels are safe. Without their trials, they are only no calibration samples.
            with suppress(sqlite3.OperationalError):
                self._draws.store_trials(trials)
            for sample in self._draws.samples_between(start, self._live_position):
                model._add_samples(model._samples_of(sample.trial, sample.labels))
        except BaseException:  # such as a MemoryError. The store is whole, so relearn from that
            self.note_change(self._live_position + 1)
            self._live_position = self._labels.last_position
            raise
        if model is not self.live:
            self._make_live(model)

    def _make_live(self, model: OnlineTextClassifier) -> None:
        model._adopt_traffic(self.live)
        self.live = model
        self.input_format = InputFormat.of(model)
        self._shortlist_rule = None
        self.limit_uncertainty(self._max_uncertainty)

    def _learn(self, model: OnlineTextClassifier, stored: StoredLabel) -> None:
        """Teach a model one label, as far as the way in which its row was chosen allows."""
        if stored.in_base or stored.label is None:
            return
        input_format = InputFormat.of(model)
        x = stored.x if input_format.is_undecided else input_format.convert(stored.x)
        is_of_pool = stored.note is not None
        match stored.method:
            case "sample":  # a random row of a pool, which is a calibration sample at once
                model.partial_fit([x], [stored.label])
            case "picked":  # chosen by its content, so it also calibrates the probabilities
                model._learn_picked(x, stored.label, is_new=is_of_pool)
            case "selected":  # perhaps chosen by whether the prediction was right
                model._learn_picked(x, stored.label, calibrates=False, is_new=False)
            case "reported":
                model.learn(x, stored.label, _UNASKED)
            case "volunteered":
                model.learn(x, stored.label, None)
            case "weak":  # a teacher's
                if not self._labels.is_overruled(stored):
                    model._learn_weak([x], [stored.label])
            case "answer":  # of schema 1, in which every answer was a calibration sample
                assert stored.decision is not None
                model.learn(x, stored.label, self._class_index.unpack(stored.decision))

    def _replay_page(
        self, model: OnlineTextClassifier, position: int, page: Sequence[StoredLabel]
    ) -> None:
        """Teach a model the labels after a position, with the decisions and samples among them."""
        samples = deque(self._draws.samples_between(position, page[-1].position))
        for stored in page:
            if stored.n_decided and not stored.in_base and has_learned(model):
                model._pass_decisions(stored.n_decided)
            self._learn(model, stored)
            while samples and samples[0].position <= stored.position:
                sample = samples.popleft()
                if has_learned(model):
                    model._add_samples(model._samples_of(sample.trial, sample.labels))

    # Rebuilding it.

    async def start(self) -> None:
        """Learn the stored labels that the model's file lacks."""
        if self._labels.last_position > self._live_position:
            self.note_change(self._live_position + 1)
        await self.relearn()
        if self.live.encoder is not None:  # so that explanations can quote the stored texts
            openings = []
            for page in self._labels.pages():
                openings += self.live._openings(self.as_inputs([stored.x for stored in page]))
            for model in self.live, self._checkpoint:
                model._recall_openings(openings)

    async def relearn(self) -> None:
        """Replace the live model by one that never met the labels that have since changed."""
        if not self.is_relearning:
            return
        async with self._checkpoint_lock:
            while self.is_relearning:
                self._first_stale_meanwhile = math.inf
                model, self._live_position = await self._rebuild()
                self._make_live(model)
                self._first_stale = self._first_stale_meanwhile

    async def private_copy(self) -> OnlineTextClassifier:
        """Return a model like the live one, which a slow job may have to itself."""
        await self.relearn()
        async with self._checkpoint_lock:
            model, _ = await self._rebuild()
            model._adopt_traffic(self.live)
            return model

    async def _rebuild(self) -> tuple[OnlineTextClassifier, int]:
        """Return a new model that has learned every stored label, and the last one's position."""
        if self._first_stale <= self._checkpoint_position:
            await self._reset_checkpoint()
        await self._advance_checkpoint()
        model = await asyncio.to_thread(copy.copy, self._checkpoint)
        position = await self._replay(
            model, self._checkpoint_position, self._labels.pages(self._checkpoint_position)
        )
        if has_learned(model):
            model._pass_decisions(self.n_decided)
        return model, position

    async def _reset_checkpoint(self) -> None:
        parts = []
        for part in self._snapshots.base_parts():
            parts.append(part)
            await asyncio.sleep(0)
        base = await asyncio.to_thread(load_base, parts, self.live.encoder)
        self._checkpoint = base.set_params(**self.live.get_params())
        self._checkpoint_position = 0

    async def _advance_checkpoint(self) -> None:
        start = self._checkpoint_position
        until = self._labels.position_before_recent(_LAG_LABELS, time.time() - _LAG_SECONDS)
        try:
            position = await self._replay(self._checkpoint, start, self._labels.pages(start, until))
        except BaseException:  # it has learned an unknown part, so only the base can be trusted
            self.note_change(0)
            raise
        self._checkpoint_position = position

    async def _replay(
        self, model: OnlineTextClassifier, position: int, pages: Iterator[list[StoredLabel]]
    ) -> int:
        """Teach a model the pages that follow `position`, and return its new position.

        Requests are served between pages, but not between finding no more pages and returning.
        """
        for page in pages:
            await self.encode_ahead([stored.x for stored in page if not stored.in_base])
            self._replay_page(model, position, page)
            position = page[-1].position
            await asyncio.sleep(0)
        return position

    # Saving it.

    async def update_checkpoint(self) -> None:
        """Teach the checkpoint the labels that are no longer recent, and save it if that is due."""
        await self.relearn()
        async with self._checkpoint_lock:
            await self._advance_checkpoint()
            if self._is_save_due():
                self._checkpoint._adopt_traffic(self.live)
                await self._save(self._checkpoint, self._checkpoint_position)

    async def replace_file(self) -> None:
        """Replace the model's file by one that never met the labels that have since changed."""
        is_done = False
        while not is_done:
            await self.relearn()
            async with self._checkpoint_lock:
                self._checkpoint._adopt_traffic(self.live)
                is_done = await self._save(self._checkpoint, self._checkpoint_position)

    async def save(self) -> None:
        """Save all that has been learned. No request may be served meanwhile."""
        await self.relearn()
        async with self._checkpoint_lock:
            if not self._is_saved:
                model = self.live if has_learned(self.live) else self._checkpoint
                await self._save(model, self._live_position)

    def _is_save_due(self) -> bool:
        n_unsaved = self._checkpoint_position - self._saved_position
        return not self._is_saved and self._schedule.is_due(n_unsaved)

    async def _save(self, model: OnlineTextClassifier, position: int) -> bool:
        """Return False if one of the model's labels changed meanwhile, so it was not saved."""
        self._is_saved = position >= self._live_position
        try:
            with self._schedule.saving():
                checksum = await asyncio.to_thread(self._snapshots.write_draft, model)
                await self._database.writable()
                if self._first_stale <= position:
                    return False
                self._snapshots.publish_draft(checksum, position)
            self._saved_position = position
            return True
        except BaseException:
            self._is_saved = False
            raise
        finally:
            self._snapshots.discard_draft()


def trials_of(model: OnlineTextClassifier, rows: dict[str, Any]) -> dict[str, Trial | None]:
    """Return, by id, what a model now makes of some rows that it has not learned."""
    if not rows or not has_learned(model):
        return {}
    inputs = list(map(InputFormat.of(model).convert, rows.values()))
    return dict(zip(rows, model._trials(inputs), strict=True))
