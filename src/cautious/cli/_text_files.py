"""A file of texts, read as the options and the model ask."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import Any

from .._io.documents import SAMPLE, Document, Documents, RecordReader, TextFile, with_columns_of
from .._io.labels import Classes


def text_file(options: Namespace) -> TextFile:
    """Return the options that say how to read the file. A command may lack some of them."""
    values = {name: value for name, value in vars(options).items() if name in TextFile._fields}
    return TextFile(**values)


def documents_for(
    model: Any, options: Namespace, *, needs_labels: bool, on_wait: Callable[[], object] = str
) -> Documents:
    """Return a reader of the file's rows. A saved model decides which columns it reads.

    `on_wait` is called whenever the reader has to wait for more input.
    """
    file = text_file(options)
    if saved_columns := _saved_columns(model):
        file = with_columns_of(file, saved_columns)
    elif file.use and not model._capabilities.has_targets:
        raise ValueError(f"--use needs the default model: {type(model).__name__} reads only text")
    elif file.use and _takes_only_texts(model):
        raise ValueError("--use needs a new model: the saved one began with texts alone")
    return Documents(file, needs_labels=needs_labels, on_wait=on_wait)


def records_for(model: Any, documents: Documents, sample: Iterable[Document]) -> RecordReader:
    """Return the function that turns a row into the model's input.

    For a new model, the columns' types are inferred from `sample`, and set as its `columns`.
    """
    saved = model._column_types() if _saved_columns(model) else None
    check_names = (lambda record: model._check_has_texts([record])) if saved else None
    records = RecordReader(
        documents,
        sample,
        saved,
        is_plain=_takes_only_texts(model),
        check_names=check_names,
        unmarked=model._unmarked_columns() if saved else (),
    )
    if records.kinds and not saved:
        model.set_params(columns={name: str(each) for name, each in records.types.items()})
    return records


def weak_labels_of(documents: Iterable[Document], classes: Classes) -> list[Any]:
    """Return each row's weak label as the model spells it, or None."""
    return [document.weak_label and classes.get(document.weak_label) for document in documents]


def sample_of(documents: Sequence[Document]) -> list[Document]:
    """Return a fixed random sample for `records_for`, in the order of the file."""
    sample = Random(0).sample(documents, min(len(documents), SAMPLE))
    return sorted(sample, key=lambda document: document.line)


def _saved_columns(model: Any) -> Mapping[Any, str] | None:
    return getattr(model, "columns_", None)


def _takes_only_texts(model: Any) -> bool:
    """Return whether it is one of the papers' models, or a model that began with plain texts."""
    if not model._capabilities.has_targets:
        return True
    if getattr(model, "descriptions", None):  # they are not rows, so they decide nothing
        has_begun = model.n_learned_ > 0
    else:
        has_begun = hasattr(model, "n_learned_")
    return has_begun and _saved_columns(model) is None
