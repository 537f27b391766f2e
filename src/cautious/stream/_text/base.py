"""From a text model's parameters to its memory, its learner and its saved form."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..._base.seeds import draw_seed
from ..._features.counts import Batch
from ..._features.documents import as_texts, read_text, read_texts
from ..._features.records import COLUMNS, Columns, checked_kinds
from ..._features.sentences import Sentences
from ..._selective.history import Policy
from ..._selective.monitor import Monitor
from ..._selective.targets import Targets
from ..._storage import schema
from ...kernels import _checks
from ...kernels._structures import TextSettings
from .._locks import lock_of
from .._model import StreamModel
from .capacity import MIN_MEMORY
from .describing import checked_descriptions, read_descriptions
from .examples import Examples
from .lexicon import Lexicon
from .memory import TextMemory
from .trust import policy_of

#: Counts are float32, and would stop growing in an endless stream if nothing ever faded.
_LONGEST_HALF_LIFE = 2**21
_EXTRAS = schema.record(
    dict,
    columns=schema.optional(COLUMNS),
    indicator=schema.optional(schema.checked(_checks.choice, "dense", "sparse")),
)


class TextBase(StreamModel[TextMemory]):
    max_error: float | None
    max_class_error: float | Mapping[Any, float] | None
    max_miss: float | Mapping[Any, float] | None
    assurance: float | None
    budget: float
    half_life: float | None
    max_memory: int
    random_state: Any
    columns: Mapping[Any, str] | None = None
    encoder: Any = None
    descriptions: Mapping[Any, str] | None = None
    _of_tags = False

    @abstractmethod
    def _loop(self) -> Any:
        """The backend's class of learner."""

    def _max_memory(self) -> int:
        return _checks.whole_number(self.max_memory, "max_memory", MIN_MEMORY)

    def _new_memory(self, seed: int) -> TextMemory:
        memory = TextMemory(Lexicon(self._max_memory(), of_tags=self._of_tags), seed)
        memory.kinds = checked_kinds(self.columns)
        return memory

    def _first_memory(self) -> TextMemory:
        """One that has its encoder, and has read the descriptions."""
        described = checked_descriptions(self.descriptions)
        memory = self._new_memory(draw_seed(self.random_state))
        if self.encoder is not None:
            memory.sentences, table = Sentences(self.encoder), memory.table
            room = table.max_memory, len(table.sizes)
            table.examples = Examples.empty(memory.sentences.dimensions, *room, self._of_tags)
        if described:
            self._make_room(memory, [*described])
            read_descriptions(memory, self._learner(memory), described)
        return memory

    def _started(self) -> TextMemory:
        if self._memory is None and self.descriptions:
            with lock_of(self):
                self._memory = self._memory or self._first_memory()
        return super()._started()

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or bool(self._memory is None and self.descriptions)

    def _budget(self) -> tuple[float, float]:
        """The budget, and the part of it that is spent at random: a target needs more checks."""
        budget = _checks.real_number(self.budget, "budget", 0, 1)
        return budget, 0.3 if Targets.of(self).any else 0.1

    def _policy(self) -> Policy:
        return policy_of(Targets.of(self), *self._budget(), self._max_memory())

    def _learner(self, memory: TextMemory) -> Any:
        half_life = math.inf if self.half_life is None else self.half_life
        growth = 2 ** (1 / min(_checks.real_number(half_life, "half_life", 1), _LONGEST_HALF_LIFE))
        if memory.examples:
            memory.examples.follow(half_life)
        settings = TextSettings(*self._budget(), growth, memory.seed, memory.tokenizer)
        return self._loop()(memory.table, memory.monitor, settings)

    def _dump(self, parameters: schema.State) -> schema.State | None:
        if self.columns is not None:
            parameters["columns"] = checked_kinds(self.columns)
        if self.descriptions is not None:
            parameters["descriptions"] = checked_descriptions(self.descriptions)
        return super()._dump(parameters)

    def _memory_state(self, memory: TextMemory) -> schema.State:
        monitor = memory.monitor.to_state(self._policy())
        others = {"monitor": monitor, "encoder": memory.sentences and memory.sentences.to_state()}
        return super()._memory_state(memory) | _EXTRAS.dump(memory) | others

    def _restore(self, learned: schema.State) -> bool:
        reads_texts = super()._restore(learned)
        memory = self._started()
        memory.monitor = Monitor.from_state(learned["monitor"], self._policy(), len(memory.index))
        vars(memory).update(_EXTRAS.load(learned, {}))
        if learned["encoder"] is not None:
            memory.sentences = Sentences.from_state(learned["encoder"], self.encoder)
        schema.expect(bool(memory.sentences) == bool(memory.examples), "an encoder has no examples")
        return reads_texts or memory.has_learned > memory.has_begun

    def _make_room(self, memory: TextMemory, labels: Sequence[Any]) -> None:
        max_memory, policy = self._max_memory(), self._policy()
        memory.table.check_room(len({*memory.index, *labels}), max_memory)
        memory.spare = None  # it would hold on to the table's arrays after they move
        memory.monitor.follow(policy, memory.index)
        if max_memory != memory.table.max_memory:
            memory.table.limit(max_memory)

    def _open(
        self,
        memory: TextMemory | None,
        batch: Batch,
        labels: Sequence[Any],
        declared: Sequence[Any],
    ) -> tuple[TextMemory, Any]:
        columns = memory.columns if memory else None
        if batch.has_columns and batch.n_rows and not (memory and memory.has_begun):
            columns = Columns.of(batch.documents, checked_kinds(self.columns))
        memory, learner = super()._open(memory or self._first_memory(), batch, labels, declared)
        memory.columns = columns
        return memory, learner

    def _wants_records(self) -> bool:
        memory = self._memory
        return bool(memory.columns) if memory and memory.has_begun else self.columns is not None

    def _read(self, X: Any) -> Batch:
        return self._in_own_form(read_texts(X, self._wants_records()))

    def _read_one(self, x: Any) -> Batch:
        return self._in_own_form(read_text(x, self._wants_records()))

    def _in_own_form(self, batch: Batch) -> Batch:
        memory = self._memory
        return as_texts(batch) if memory and memory.takes_texts and not memory.columns else batch
