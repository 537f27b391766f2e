"""A file of texts, read as the options and the model ask."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import Any

from .._io.documents import SAMPLE, Document, Documents, RecordReader, TextFile, with_columns_of


def text_file(options: Namespace) -> TextFile:
    return TextFile(
        **{name: own for name, own in vars(options).items() if name in TextFile._fields}
    )


def _saved_columns(model: Any) -> Mapping[Any, str] | None:
    return getattr(model, "columns_", None)


def _is_plain(model: Any) -> bool:
    """Whether it takes only texts: it is one of the papers' models, or it began with them."""
    has_begun = hasattr(model, "n_learned_")
    if getattr(model, "descriptions", None):  # which are no rows, and so decide nothing
        has_begun = model.n_learned_ > 0
    return not model._capabilities.has_targets or (has_begun and _saved_columns(model) is None)


def documents_for(
    model: Any, options: Namespace, *, needs_labels: bool, on_wait: Callable[[], object] = str
) -> Documents:
    file = text_file(options)
    if saved := _saved_columns(model):
        file = with_columns_of(file, saved)
    elif file.use and not model._capabilities.has_targets:
        raise ValueError(f"--use needs the default model: {type(model).__name__} reads only text")
    elif file.use and _is_plain(model):
        raise ValueError("--use needs a new model: the saved one began with texts alone")
    return Documents(file, needs_labels=needs_labels, on_wait=on_wait)


def records_for(model: Any, documents: Documents, sample: Iterable[Document]) -> RecordReader:
    """A new model is told what its columns are."""
    saved = _saved_columns(model)
    records = RecordReader(documents, sample, saved, is_plain=_is_plain(model))
    if records.kinds and not saved:
        model.set_params(columns=records.kinds)
    return records


def sample_of(documents: Sequence[Document]) -> list[Document]:
    return sorted(Random(0).sample(documents, min(len(documents), SAMPLE)), key=lambda d: d.line)
