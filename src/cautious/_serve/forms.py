"""A text or a record as it was sent, and as a model takes it."""

from typing import Any, NamedTuple, Self

from .._io.table import listed
from .refusals import Refusal


def has_learned(model: Any) -> bool:
    return getattr(model, "n_learned_", 0) > 0


def text_of(x: Any) -> str:
    """All of its strings."""
    return x if type(x) is str else "\n".join(own for own in x.values() if type(own) is str)


def opening_of(x: Any, length: int) -> Any:
    if type(x) is str:
        return x[:length]
    return {name: own[:length] if type(own) is str else own for name, own in x.items()}


class Form(NamedTuple):
    """A new model's form is open: it reads anything as a text, until its first label fixes it."""

    columns: dict[Any, str] | None  # of a model of records
    is_open: bool = False

    @classmethod
    def of(cls, model: Any) -> Self:
        if has_learned(model):
            return cls(getattr(model, "columns_", None))
        columns = {k: kind for k, kind in (model.columns or {}).items() if kind != "ignore"}
        return cls(columns or None, not columns)

    def check(self, x: Any) -> None:
        """Refuse what the model would read nothing of."""
        fields = {"text": x} if type(x) is str else x
        if self.columns and self.columns.keys().isdisjoint(fields):
            raise Refusal(f"the model reads records, with the fields {listed([*self.columns])}")
        may_be_record = self.columns or (self.is_open and fields.keys() - {"text"})
        if not may_be_record and type(fields.get("text")) is not str:
            raise Refusal('the model reads texts, so give the field "text" a string')

    def shaped(self, x: Any) -> Any:
        """It takes anything, since the form may have changed since a text was stored."""
        if not (columns := self.columns):
            if type(x) is str:
                return x
            return x["text"] if type(x.get("text")) is str and not self.is_open else text_of(x)
        if type(x) is str:
            texts = (name for name, kind in columns.items() if kind == "text")
            x = {"text" if "text" in columns else next(texts, next(iter(columns))): x}
        return dict.fromkeys(columns) | x
