"""What a loop that chooses its own questions needs of a classifier, beyond its public methods."""

from collections.abc import Iterable
from typing import Any

from ..._features.sentences import Sentences
from ..._selective.assessment import Assessment
from .._locks import lock_of
from .classifier import TextClassifier
from .model import TextModel


def learn_picked(model: TextClassifier, x: Any, label: Any) -> None:
    """Learn a row that was chosen by its looks: in full, but not as a check of the error."""
    model._learn_one(x, (label,), None, is_picked=True)


def assess_at(model: TextClassifier, X: Any, max_error: float) -> Assessment:
    """`assess` under another target."""
    with lock_of(model):
        own, model.max_error = model.max_error, max_error
        try:
            return model.assess(X)
        finally:
            model.max_error = own


def class_sizes(model: TextModel) -> dict[Any, int]:
    """Each class's number of labels and descriptions, in the order of `classes_`."""
    with lock_of(model):
        if not model.__sklearn_is_fitted__():
            return {}
        labels, sizes = (memory := model._learned()).labels, memory.table.sizes
        return {labels[k]: int(sizes[k]) for k in memory.order}


def encode_ahead(model: TextModel, X: Iterable[Any]) -> Sentences | None:
    """Fill the cache of the model's encoder, if it has one. It lasts while the result is kept."""
    if model._memory:
        sentences = model._memory.sentences
    else:
        sentences = None if model.encoder is None else Sentences(model.encoder)
    if sentences and (rows := [*X]):
        sentences.vectors([])  # opens it
        model._vectors(model._read(rows))
    return sentences
