"""The type of model that the labelling loop and the service work with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, Self

from .._protocol import OnlineClassifier
from ..kernels._structures import Floats
from ..selective._results import Status


class OnlineTextClassifier(OnlineClassifier, Protocol):
    """An `OnlineClassifier` that takes "texts", with the public members that all such have."""

    columns: Any
    encoder: Any
    max_error: float | None

    def partial_fit(self, X: Any, y: Any) -> Self: ...

    def predict(self, X: Any) -> Any: ...

    def predict_proba(self, X: Any) -> Floats: ...

    def explain(self, text: Any, *, top: int = ...) -> Any: ...

    def status(self, *, recent: bool = ...) -> Status: ...

    def rename(self, names: Mapping[Any, Any]) -> Self: ...

    def drop(self, *labels: Any) -> Self: ...

    def get_params(self) -> dict[str, Any]: ...

    def set_params(self, **parameters: Any) -> Self: ...

    def save(self, path: str | Path) -> None: ...


def count_trained_classes(model: OnlineClassifier) -> int:
    """Return how many of the model's classes have a label or a description."""
    return sum(size > 0 for size in model._class_sizes().values())
