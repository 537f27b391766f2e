"""Stored rows, which are texts or records as they were sent, in the form that a model takes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from ..._io.column_types import ColumnType, with_names
from ..._io.vectors import vector_in
from ..._protocol import OnlineTextClassifier
from .labels import StoredLabel


def has_learned(model: OnlineTextClassifier) -> bool:
    return getattr(model, "n_learned_", 0) > 0


def text_of(x: Any) -> str:
    """Return a text as it is, or all the strings of a record, one on each line."""
    if type(x) is str:
        return x
    return "\n".join(value for value in x.values() if type(value) is str)


def truncated(x: Any, length: int) -> Any:
    """Return a text, or a record, with at most `length` characters in any string but a vector."""
    if type(x) is str:
        return x[:length]
    return {
        name: value[:length] if type(value) is str and vector_in(value) is None else value
        for name, value in x.items()
    }


class InputFormat(NamedTuple):
    """Whether a model takes texts or records."""

    columns: dict[Any, str] | None  # the kind of each column, for a model of records
    #: A new model reads anything as a text, until its first label fixes the format.
    is_undecided: bool = False
    vectors: Mapping[Any, int] = {}  # the length of each column of vectors

    @classmethod
    def of(cls, model: OnlineTextClassifier) -> Self:
        if has_learned(model):
            return cls(getattr(model, "columns_", None), vectors=model._vector_lengths())
        declared = model.columns or {}
        kinds = {name: str(ColumnType.from_text(text).kind) for name, text in declared.items()}
        columns = {name: kind for name, kind in kinds.items() if kind != "ignore"}
        return cls(columns or None, is_undecided=not columns)

    @property
    def time_column(self) -> Any:
        """The column without which a model of events cannot read a record, or else None."""
        return next((name for name, kind in (self.columns or {}).items() if kind == "time"), None)

    @property
    def keys(self) -> list[Any]:
        """The key columns of a model of events."""
        return [name for name, kind in (self.columns or {}).items() if kind == "key"]

    def convert(self, x: Any) -> Any:
        """Return a text or record as the model takes it.

        It accepts any row, since the format may have changed since the row was stored.
        """
        if self.columns:
            record = {_text_column(self.columns): x} if type(x) is str else x
            return dict.fromkeys(self.columns) | with_names(record, self.columns)
        if type(x) is str:
            return x
        if type(x.get("text")) is str and not self.is_undecided:
            return x["text"]
        return text_of(x)


def _text_column(columns: dict[Any, str]) -> Any:
    """Return the column that takes a bare text."""
    if "text" in columns:
        return "text"
    text_columns = [name for name, kind in columns.items() if kind == "text"]
    return text_columns[0] if text_columns else next(iter(columns))


def labels_learned(model: OnlineTextClassifier, labels: Sequence[StoredLabel]) -> list[set[Any]]:
    """Return the classes under which the model has learned each label's very row."""
    if not labels:
        return []
    input_format = InputFormat.of(model)
    return model._labels_learned([input_format.convert(stored.x) for stored in labels])
