"""The fitted state of a text model, and how its classes are renamed, merged and dropped."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .._features import records
from .._features.documents import Batch
from .._features.records import Columns
from .._features.sentence_encoder import SentenceEncoder
from .._online.fitted_state import StreamState
from .._utils.labels import labels_of
from .._utils.messages import warn
from ..kernels._structures import Encoded, Int64s, Records
from ..kernels._tables import TAG
from ..selective._monitor import Monitor
from . import examples, sparse_table
from .examples import Examples, encoded
from .term_table import TermTable

# Complaints are the oddest documents, and would skew the scores that the cuts were found on.
_HALVING_COMPLAINTS = 2.0  # once they outnumber answers by this many, each counts half
_MIN_COMPLAINT_WEIGHT = 0.03  # so that enough of them still win
_SETTLED_CLASS = 20  # a class with fewer labels needs all that it can get
_MOST_WARNINGS = 64  # in case every record brings a new column
_MOST_LOST = 0.02  # of the words that recur. Less than that costs no accuracy that shows
LONGEST_KEPT_TEXT = 2**14  # a learner's buffers are as large as its longest text


class TextState(StreamState[TermTable]):
    def __init__(self, table: TermTable, seed: int) -> None:
        super().__init__(table, seed)
        self.monitor = Monitor()
        self.columns: Columns | None = None  # of a model that began with records
        self.kinds: dict[Any, str] = {}  # the model's `columns`, for use before it begins
        self.sentences: SentenceEncoder | None = None
        self.warned: frozenset[Any] = frozenset()  # each is said once, and not saved
        #: For a tagger, whether its first y was a "dense" or a "sparse" indicator.
        self.indicator: str | None = None
        self.spare: Any = None  # a learner that is bound to the table, for the model to reuse
        self.settings: Any = None  # those that it was made for

    def __copy__(self) -> Self:
        snapshot = super().__copy__()
        snapshot.monitor, snapshot.spare = copy.copy(self.monitor), None
        snapshot.settings = None
        return snapshot

    @property
    def order(self) -> Any:
        return np.arange(len(self.index)) if self.indicator else super().order

    def warn_once(self, topic: Any, message: str) -> None:
        if topic not in self.warned and len(self.warned) < _MOST_WARNINGS:
            warn(message)
            self.warned |= {topic}

    def warn_of_lost_terms(self) -> None:
        if self.table.lost > _MOST_LOST:
            self.warn_once(
                "max_memory",
                f"max_memory={self.table.max_memory:,} is full, and the model has dropped words "
                "that it meets again and again, which may cost accuracy; raise max_memory",
            )

    def check_columns(self, batch: Batch, model: str) -> None:
        if (
            not batch.is_text
            and batch.n_rows
            and (self.sentences or self.has_learned > self.has_begun)
        ):
            raise ValueError(f"a {model} with an encoder or descriptions cannot take counts")
        if self.has_begun and batch.n_rows and batch.has_columns != bool(self.columns):
            plain = "texts" if (batch.is_text if self.columns else self.takes_texts) else "counts"
            if not self.columns:
                problem = f"this {model} began with {plain}, so it cannot take records"
                advice = "pass strings" if self.takes_texts else "count words with CountVectorizer"
                raise ValueError(f"{problem}; {advice}, or fit it anew")
            names = ", ".join(map(repr, [*self.columns.fields][:8]))
            problem = f"this {model} began with records, so it cannot take {plain}"
            raise ValueError(f"{problem}; give a table or dicts, with columns such as {names}")
        super().check_columns(batch, model)
        if self.columns and batch.has_columns:
            self._check_frame(batch.documents, self.columns)

    def _check_frame(self, frame: Any, columns: Columns) -> None:
        known = {*columns.fields, *columns.ignored}
        if new := [name for name in frame.columns if name not in known]:
            names = ", ".join(map(repr, new[:8])) + ", ..." * (len(new) > 8)
            if len(new) == len(frame.columns):
                wanted = ", ".join(map(repr, [*columns.fields][:8]))
                raise ValueError(f"the model reads none of {names}; it began with {wanted}")
            self.warn_once(tuple(new), f"ignoring {names}: the model began without such a column")
        for name, series in frame.columns.items():
            kind = columns.fields[name].kind if name in columns.fields else None
            if (
                kind in ("number", "date")
                and series.type != kind
                and (name, kind) not in self.warned
            ):
                is_stray = records.quantities(series, kind, name)[1]
                for cell in () if is_stray is None else series.values[is_stray][:1]:
                    problem = f"column {name!r} is read as {kind}s, but holds {cell!r:.50}"
                    self.warn_once((name, kind), f"{problem}; such a value counts as a category")

    @property
    def examples(self) -> Examples | None:
        return self.table.examples

    def columns_for(self, batch: Batch) -> Columns:
        """A model that has only descriptions reads a table as it comes."""
        frame = batch.documents
        return self.columns or Columns.of(frame, self.kinds).meeting(frame, looks_ahead=True)

    def with_terms(self, batch: Batch) -> Batch:
        """As `encoded`, but without any vectors."""
        if not batch.has_columns:
            return batch
        records = self.columns_for(batch).encode(batch.documents, self.tokenizer)
        return batch._replace(documents=records)

    def encoded(self, batch: Batch) -> Batch:
        batch = self.with_terms(batch)
        if not self.sentences:
            return batch
        documents = batch.documents if batch.n_rows else []
        texts = documents.texts if isinstance(documents, Records) else documents
        return batch._replace(documents=encoded(documents, texts, self.sentences.vectors(texts)))

    def keep(self, learner: Any, source: Any) -> None:
        if type(source) is Encoded:
            source = source.documents
        if type(source) is Records:
            source = source.texts
        if type(source) is list and len(source[0]) <= LONGEST_KEPT_TEXT:
            self.spare = learner

    def volunteer(self, learner: Any, source: Any, classes: list[int]) -> None:
        """Such labels are a fair sample only if they are all there is, and miss no decision."""
        state = self.table.state
        is_chosen, has_answers = state["backlog"].item() >= 2, state["answers"].item() > 0
        if is_chosen and has_answers and (self.table.sizes[classes] >= _SETTLED_CLASS).all():
            weight = _HALVING_COMPLAINTS / (_HALVING_COMPLAINTS + state["complaints"].item())
            learner.volunteer(source, classes, False, max(weight, _MIN_COMPLAINT_WEIGHT))
            self.table.state["complaints"] += 1
        else:
            learner.volunteer(source, classes, not (is_chosen or has_answers), 1.0)


def checked(changes: Mapping[Any, Any], fitted: TextState, *, drops: bool) -> dict[Any, Any]:
    """Every class's new name, with None for one that goes."""
    names = {label: label for label in fitted.index}
    for old, new in changes.items():
        if old not in names:
            listed = ", ".join(map(repr, fitted.labels[:8])) + ", ..." * (len(names) > 8)
            raise ValueError(f"there is no class {old!r}; the classes are {listed}")
        if not drops and (isinstance(new, list | tuple | set) or len(labels_of(new)) != 1):
            raise ValueError(f"{old!r} needs one new name, not {new!r}; `drop` removes a class")
        names[old] = None if drops else labels_of(new)[0]
    if names and all(new is None for new in names.values()):
        raise ValueError("that would leave the model no class")
    return names


def renamed(fitted: TextState, names: dict[Any, Any]) -> TextState:
    kept = dict.fromkeys(new for new in names.values() if new is not None)
    changed = object.__new__(TextState)
    vars(changed).update(vars(fitted), index={name: k for k, name in enumerate(kept)}, spare=None)
    if len(kept) < len(names):
        numbers = np.array([changed.index.get(new, -1) for new in names.values()], np.int64)
        changed.table = _regrouped(fitted.table, numbers)
        changed.monitor = fitted.monitor.regrouped(numbers)
    return changed


def renamed_limits(limits: Any, names: dict[Any, Any]) -> Any:
    """Targets by class follow their classes, and of two that merge the stricter stays."""
    if not isinstance(limits, Mapping):
        return limits
    loosest_first = sorted(limits.items(), key=lambda pair: -pair[1])
    changed = {names.get(label, label): limit for label, limit in loosest_first}
    return {label: limit for label, limit in changed.items() if label is not None} or None


def checked_descriptions(given: Any) -> dict[Any, str]:
    """A blank description is the class's name, with its underscores as spaces."""
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"descriptions must be a dict from a label to a text, not {given!r:.50}")
    described = {}
    for label, text in (given or {}).items():
        if isinstance(label, tuple | frozenset) or len(labels_of(label)) != 1:
            raise ValueError(f"descriptions has the key {label!r:.50}, which is no single label")
        if not isinstance(text, str | None):
            raise ValueError(f"descriptions[{label!r}] must be a text, not {text!r:.50}")
        described[labels_of(label)[0]] = (text or "").strip() or str(label).replace("_", " ")
    return described


def renamed_descriptions(descriptions: Mapping[Any, str], names: dict[Any, Any]) -> Any:
    changed: dict[Any, list[str]] = {}
    for label, text in checked_descriptions(descriptions).items():
        changed.setdefault(names.get(label, label), []).append(text)
    return {label: "; ".join(own) for label, own in changed.items() if label is not None} or None


def _regrouped(source: TermTable, numbers: Int64s) -> TermTable:
    """A table in which class k is `numbers[k]`, or is gone if that is -1."""
    state, n_classes = source.__getstate__(), int(numbers.max(initial=-1)) + 1
    entries = state["entries"] or sparse_table.of_cells(state["cells"])
    lengths, classes, values = entries = sparse_table.regrouped(entries, numbers)
    cells = np.zeros((source.n_rows, 2, 1 if source.lists else n_classes + 1), np.float32)
    cells[:, :, 0] = state["cells"][:, :, 0]
    if source.lists:
        state["entries"] = entries
    else:
        cells[np.repeat(np.arange(source.n_rows), lengths), :, 1 + classes] = values
    old = np.flatnonzero(numbers >= 0)
    if state["tags"] is not None:  # tags that merge take the cut of the commonest
        state["tags"], rising = np.zeros(n_classes, TAG), old[source.sizes[old].argsort()]
        state["tags"][numbers[rising]] = source.tags[rising]
    for name in ("sizes", "declared", "masses", "norms"):
        sums = np.bincount(numbers[old], state[name][old], n_classes)
        state[name] = sums.astype(state[name].dtype)
    state["state"]["last_label"] = -1
    if source.examples:
        state["examples"] = examples.regrouped(
            state["examples"], numbers, source.sizes, bool(len(source.tags))
        )
    table = object.__new__(TermTable)
    table.__setstate__(state | {"cells": cells})
    return table
