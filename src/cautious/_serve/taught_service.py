"""Serving a model of texts in front of a teacher.

A request waits for the teacher's answers to its own rows, which are asked for in threads, and no
other request waits for them. A row that gets no answer in time abstains, and joins the review
queue. An answer that comes later is still stored and learned.
"""

import asyncio
import math
import sqlite3
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .._active.chat_teacher import ChatTeacher, TeacherError
from .._active.router import Router
from .._active.store.answers import Answer, Answers
from .._active.store.errors import StoreError
from .._active.store.rows import row_key
from .._active.store.text_model import LabelledTextModel
from .._active.teachers import ask, names_of
from .._utils.messages import warn
from ..selective._results import BriefDecision
from .error_estimate import SampleCounts
from .schemas import DecisionResponse, TeacherStatus
from .service import ModelFigures
from .text_service import TextService

#: A long list is routed this many rows at a time, so that the model learns as it goes.
_ROWS_PER_STEP = 32
_N_RECENT = 1000  # decisions, for the coverage


class TaughtService(TextService):
    """Answers within a bound on the disagreement with the teacher, and under no error target.

    A request waits for as long as its answers come at most `patience` seconds apart.
    """

    def __init__(
        self,
        labelled: LabelledTextModel,
        seed: int,
        teacher: ChatTeacher,
        *,
        max_disagreement: float,
        assurance: float,
        max_calls: int | None,
        patience: float,
    ) -> None:
        super().__init__(labelled, None, seed)
        # People see only the rows that nobody could answer, which are no sample of the answers.
        self.tables.draws.takes_only_answers = True
        self._teacher = teacher
        self._answers = Answers(self.tables.database, *names_of(teacher))
        self._answers.warn_of_other_teachers()
        self._router = Router(self._answers, max_disagreement, 1 - assurance, seed)
        self._n_calls_left = math.inf if max_calls is None else max_calls
        self._problem: str | None = None  # with the latest call
        self._has_answered: deque[bool] = deque(maxlen=_N_RECENT)
        self._n_rows = self._n_abstained = 0

        self._patience = patience
        self._free_threads = asyncio.Semaphore(teacher.concurrency)
        self._calls: dict[str, asyncio.Task[None]] = {}  # by their rows' keys
        self._n_waiting: dict[str, int] = {}  # the requests that want each

    async def decide(self, X: Sequence[Any], names: Sequence[str | None]) -> list[DecisionResponse]:
        await self._check_rows(X)
        earlier = self.tables.decisions.named({name for name in names if name})
        new = [position for position, name in enumerate(names) if name not in earlier]
        routed: dict[int, tuple[BriefDecision, str]] = {}
        is_in_time = True
        for start in range(0, len(new), _ROWS_PER_STEP):
            step = new[start : start + _ROWS_PER_STEP]
            rows = [X[position] for position in step]
            decisions = self._decisions(rows)
            answers: list[Answer | None] = []
            can_ask = is_in_time and self._can_ask
            for wanted in self._router.route(rows, decisions, answers, can_ask=can_ask):
                is_in_time = is_in_time and await self._ask([rows[i] for i in wanted])
            routed |= zip(step, map(_outcome, decisions, answers), strict=True)
            await asyncio.sleep(0)

        def decide_new(positions: Sequence[int]) -> list[BriefDecision]:
            # A named decision may have expired meanwhile.
            for position in set(positions) - routed.keys():
                routed[position] = _outcome(self._decisions([X[position]])[0], None)
            decisions = [routed[position][0] for position in positions]
            self._has_answered.extend(not decision.abstain for decision in decisions)
            self._n_rows += len(decisions)
            self._n_abstained += sum(decision.abstain for decision in decisions)
            return decisions

        responses = self._respond(X, names, decide_new, lambda position: routed[position][1])
        await self._finish_storing()
        return responses

    async def close(self) -> None:
        """Store the answers that are still to come, and the bound."""
        self._n_calls_left = 0
        if self._calls:
            await asyncio.wait(self._calls.values(), timeout=self._patience)
        for call in list(self._calls.values()):
            call.cancel()
        with suppress(sqlite3.OperationalError), self.tables.database.transaction():
            self._router.save()

    # Asking the teacher.

    @property
    def _can_ask(self) -> bool:
        """An answer that cannot be stored is not bought."""
        return self._n_calls_left > 0 and not self.tables.database.problem

    async def _ask(self, rows: Sequence[Any]) -> bool:
        """Wait for the answers to some rows. Return False once none has come for the time-out."""
        by_key = {row_key(x): x for x in rows}
        own_threads = asyncio.Semaphore(max(self._teacher.concurrency - 1, 1))  # one is for others
        for key, x in by_key.items():
            self._n_waiting[key] = self._n_waiting.get(key, 0) + 1
            if key not in self._calls:
                self._calls[key] = asyncio.create_task(self._call(key, x, own_threads))
        pending = {self._calls[key] for key in by_key}
        try:
            while pending:
                done, pending = await asyncio.wait(
                    pending, timeout=self._patience, return_when=asyncio.FIRST_COMPLETED
                )
                if not done:
                    self._problem = f"the teacher took over {self._patience:g} s"
                    return False
            return self._problem is None
        finally:
            for key in by_key:
                self._n_waiting[key] -= 1
                if not self._n_waiting[key]:
                    del self._n_waiting[key]

    async def _call(self, key: str, x: Any, own_threads: asyncio.Semaphore) -> None:
        """Buy a row's answer once a thread is free, if a request still waits for it by then."""
        try:
            async with own_threads, self._free_threads:
                if key not in self._n_waiting or not self._can_ask or self._answers.get(key):
                    return
                self._n_calls_left -= 1
                labels = await asyncio.wrap_future(_ask_in_thread(self._teacher, x))
            if not labels:
                raise TeacherError("the teacher's server refused a row, or sent no chat completion")
            self._problem = None
            await self.manager.encode_ahead([x])
            await self._store(x, labels[0])
        except (TeacherError, sqlite3.OperationalError, StoreError) as error:
            if not self._problem:
                warn(f"rows go to the review queue, since {error}")
            self._problem = str(error)
        finally:
            del self._calls[key]

    async def _store(self, x: Any, label: Any) -> None:
        await self.labelled.ready()
        if label is not None:
            label = self.labelled.spellings().resolve(label)
        with self.tables.database.durable_transaction():
            self._answers.add([x], [label], self.manager.n_decided)
            self._router.save()
        self.manager.n_decided = 0
        self.manager.learn_new_labels(())

    # The status.

    def figures(self) -> ModelFigures:
        recent, bound, teacher = self._has_answered, self._router.bound, self._teacher
        warnings = [f"rows go to the review queue, since {self._problem}"] if self._problem else []
        if self._n_calls_left <= 0:
            warnings.append("--max-calls is spent, so every new text goes to the review queue")
        return ModelFigures(
            n_learned=self.model.status().n_learned,
            n_decided=self._n_rows,
            n_answered=self._n_rows - self._n_abstained,
            n_asked=self._n_abstained,
            coverage=sum(recent) / len(recent) if recent else None,
            max_error=None,
            warnings=warnings,
            teacher=TeacherStatus(
                name=teacher.model,
                n_calls=teacher.n_calls,
                n_input_tokens=teacher.n_input_tokens,
                n_output_tokens=teacher.n_output_tokens,
                model_share=bound.n_answered / max(bound.n_rows, 1),
                disagreement=bound.disagreement,
                max_disagreement=bound.max_disagreement,
            ),
        )

    def _count_sample(self, id: str, labels: list[Any]) -> SampleCounts:
        """Samples from a time without the teacher say nothing of the answers now."""
        return SampleCounts()


def _ask_in_thread(teacher: ChatTeacher, x: Any) -> Future[list[Any]]:
    """The result has the row's answer, if there is one to store.

    The thread is a daemon, so that a teacher that hangs cannot keep the service from stopping.
    """
    future: Future[list[Any]] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        labels: list[Any] = []
        try:
            ask(teacher, [x], lambda _, given: labels.extend(given))
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(labels)

    threading.Thread(target=run, daemon=True).start()
    return future


def _outcome(decision: BriefDecision, answer: Answer | None) -> tuple[BriefDecision, str]:
    """Return the decision that a client gets, and its source."""
    if answer is None or answer.label is None:
        return decision._replace(reason=decision.reason or "unsure", ask=True), "model"
    uncertainty = decision.uncertainty if answer.source == "model" else 0.0
    answered = decision._replace(
        label=answer.label, reason=None, ask=False, uncertainty=uncertainty
    )
    return answered, answer.source
