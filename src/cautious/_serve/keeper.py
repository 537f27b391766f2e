"""The model that answers, kept in line with the log of labels and saved now and then.

There are two copies. The *live* one decides, and learns each label as it comes. The *settled* one
only learns, a little later. No request waits for it, so it can be saved or copied in a thread
however large it is. And a correction of a recent label starts from it, not from the base.
"""

import asyncio
import copy
import math
import time
from collections.abc import Sequence
from typing import Any

from .._active.loop import teach
from ..selective._results import Decision
from .forms import Form, has_learned
from .lessons import Lesson, Lessons
from .snapshots import Snapshots, model_from
from .verdicts import Names

#: A lesson is settled after so many later ones, or so many seconds: time enough for most undos.
_UNSETTLED, SETTLING_TIME = 100, 20.0
#: It is saved after so many lessons, which bound the next start's work, or so many seconds.
_UNSAVED, SAVING_PERIOD = 1000, 20.0
_REST = 20  # times as long as a save took, so that a large model does not keep the disk busy
#: Of a decision that did not ask, a model needs to know only that there was one.
_UNASKED = Decision(label=(), abstain=False, ask=False, uncertainty=0.0)


class Keeper:
    """`model` has learned the log up to `position`, which is None if it learned a wrong label."""

    def __init__(
        self, model: Any, position: int | None, lessons: Lessons, snapshots: Snapshots, names: Names
    ) -> None:
        self._lessons, self._snapshots, self._names = lessons, snapshots, names
        self.live, self._settled = model, copy.copy(model)
        self.form = Form.of(model)
        self.n_decided = 0  # since the last lesson
        self._position = self._settled_position = self._saved_position = position or 0
        self._wrong = 0 if position is None else math.inf  # the first position that has changed
        self._wrong_meanwhile = math.inf  # the same, since the relearning began
        self._is_saved = position is not None and snapshots.path.exists()
        self._saved_at, self._save_took = time.monotonic(), 0.0
        self._turn = asyncio.Lock()  # to touch the settled model

    @property
    def is_relearning(self) -> bool:
        return self._wrong < math.inf

    def note_decisions(self, n: int) -> None:
        self.n_decided, self._is_saved = self.n_decided + n, False

    def note_change(self, position: int) -> None:
        """The lesson at this position was corrected or removed. `relearn` must follow."""
        self._wrong = min(position, self._wrong)
        self._wrong_meanwhile, self._is_saved = min(position, self._wrong_meanwhile), False

    def _learn(self, model: Any, lessons: Sequence[Lesson], *, is_replay: bool) -> None:
        form, is_new = Form.of(model), not has_learned(model)
        for lesson in lessons:
            if lesson.in_base:
                continue
            if is_replay and lesson.n_decided and not is_new:
                model._pass_decisions(lesson.n_decided)
            x = lesson.x if form.is_open else form.shaped(lesson.x)
            if lesson.source == "asked" and lesson.verdict:
                model.learn(x, lesson.label, self._names.decision_of(lesson.verdict))
            elif lesson.source in ("reported", "volunteered"):
                model.learn(x, lesson.label, _UNASKED if lesson.source == "reported" else None)
            else:
                teach(model, x, lesson.label, {"asked": lesson.source})
            if is_new:
                form, is_new = Form(getattr(model, "columns_", None)), False

    def catch_up(self) -> None:
        """Teach the live model what has been added to the log."""
        # What a new model has only decided on must not fix its form, since no replay could.
        model = self.live if has_learned(self.live) else copy.copy(self._settled)
        try:
            for page in self._lessons.pages(self._position):
                self._learn(model, page, is_replay=False)
                self._position, self._is_saved = page[-1].position or 0, False
        except BaseException:  # such as a lack of memory. The log is whole, so start from that
            self.note_change(self._position + 1)
            self._position = self._lessons.end
            raise
        if model is not self.live:
            self._put_in_service(model)

    def _put_in_service(self, model: Any) -> None:
        model._adopt_traffic(self.live)
        self.live, self.form = model, Form.of(model)

    async def encode(self, X: Sequence[Any]) -> None:
        """Do an encoder's slow work in a thread, so that the model then finds it done."""
        if self.live.encoder is not None and X:
            await asyncio.to_thread(self.live._encode_ahead, [*map(self.form.shaped, X)])

    async def _replay(self, model: Any, position: int, *until: int) -> int:
        """Requests are served between pages. None is between the last page and the return."""
        for page in self._lessons.pages(position, *until):
            await self.encode([lesson.x for lesson in page if not lesson.in_base])
            self._learn(model, page, is_replay=True)
            position = page[-1].position or 0
            await asyncio.sleep(0)
        return position

    async def _settle(self) -> None:
        until = self._lessons.before_latest(_UNSETTLED, time.time() - SETTLING_TIME)
        try:
            position = await self._replay(self._settled, self._settled_position, until)
        except BaseException:
            self.note_change(0)
            raise
        self._settled_position = position

    async def _twin(self) -> tuple[Any, int]:
        if self._wrong <= self._settled_position:
            parts = []
            for part in self._snapshots.base_parts():
                parts.append(part)
                await asyncio.sleep(0)
            base = await asyncio.to_thread(model_from, parts, self.live.encoder)
            self._settled, self._settled_position = base.set_params(**self.live.get_params()), 0
        await self._settle()
        model = await asyncio.to_thread(copy.copy, self._settled)
        position = await self._replay(model, self._settled_position)
        if has_learned(model):
            model._pass_decisions(self.n_decided)
        return model, position

    async def twin(self) -> Any:
        """A model like the live one, which a slow job may have to itself."""
        await self.relearn()
        async with self._turn:
            model, _ = await self._twin()
            model._adopt_traffic(self.live)
            return model

    async def relearn(self) -> None:
        """Replace the live model by one that never met the labels that have since changed."""
        if not self.is_relearning:
            return
        async with self._turn:
            while self.is_relearning:
                self._wrong_meanwhile = math.inf
                model, self._position = await self._twin()
                self._put_in_service(model)
                self._wrong = self._wrong_meanwhile

    async def start(self) -> None:
        if self._lessons.end > self._position:
            self.note_change(self._position + 1)
        await self.relearn()
        await self.save()

    async def tend(self) -> None:
        """Settle what is due, and save it if that is."""
        await self.relearn()
        async with self._turn:
            await self._settle()
            waited = time.monotonic() - self._saved_at
            n_unsaved = self._settled_position - self._saved_position
            is_due = waited >= SAVING_PERIOD or n_unsaved >= _UNSAVED
            if is_due and waited >= _REST * self._save_took and not self._is_saved:
                self._settled._adopt_traffic(self.live)
                await self._save(self._settled, self._settled_position)

    async def save(self) -> None:
        """Save all that is learned. No request may be served meanwhile."""
        await self.relearn()
        async with self._turn:
            if not self._is_saved:
                model = self.live if has_learned(self.live) else self._settled
                await self._save(model, self._position)

    async def _save(self, model: Any, position: int) -> None:
        self._saved_at, self._is_saved = time.monotonic(), position >= self._position
        try:
            checksum = await asyncio.to_thread(self._snapshots.write_draft, model)
            if self._wrong > position:
                self._snapshots.publish(checksum, position)
                self._saved_position = position
        except BaseException:
            self._is_saved = False
            raise
        finally:
            self._snapshots.discard()
            self._save_took = time.monotonic() - self._saved_at
