"""The error targets that a user sets."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._utils.values import plain
from ..kernels._checks import real_number
from ..kernels._structures import Floats

NAMES = "max_error", "max_class_error", "max_miss", "assurance"
_MOST_LISTED = 8

#: One limit for every class, or a limit for each class that is named.
ClassLimits = float | dict[Any, float]


class Targets(NamedTuple):
    """A model's parameters of these names, checked. A limit of 1 is no limit."""

    max_error: float | None = None
    max_class_error: ClassLimits = 1.0
    max_miss: ClassLimits = 1.0
    assurance: float | None = None

    @classmethod
    def of(cls, model: Any) -> "Targets":
        max_error = model.max_error
        if max_error is not None:
            max_error = real_number(max_error, "max_error", 0, 1)
        assurance = model.assurance
        if assurance is not None:
            assurance = real_number(assurance, "assurance", 0.5, 1)
        if assurance == 1:
            raise ValueError("assurance must be below 1: no number of labels gives certainty")
        max_class_error = _class_limits(model.max_class_error, "max_class_error")
        return cls(max_error, max_class_error, _class_limits(model.max_miss, "max_miss"), assurance)

    @property
    def any(self) -> bool:
        """Whether there is any target."""
        return self.max_error is not None or self.by_class

    @property
    def by_class(self) -> bool:
        """Whether there is a target for a class."""
        return self.max_class_error != 1 or self.max_miss != 1

    @property
    def named_classes(self) -> dict[Any, str]:
        """The classes that have a limit of their own, each with the parameter that names it."""
        named: dict[Any, str] = {}
        for name in ("max_miss", "max_class_error"):
            if isinstance(limits := getattr(self, name), dict):
                named |= dict.fromkeys(limits, name)
        return named

    def check_classes(self, classes: Collection[Any]) -> None:
        """Raise a ValueError if a target names a class that is not among `classes`."""
        for label, name in self.named_classes.items():
            if label not in classes:
                raise ValueError(f"{name} names {label!r}, but the classes are {listing(classes)}")

    def significance(self, n_targets: int) -> float | None:
        """Return the chance of failure that each of so many targets may have, by Bonferroni."""
        if self.assurance is None:
            return None
        return (1 - self.assurance) / max(n_targets, 1)


def listing(classes: Collection[Any]) -> str:
    """Return the first few classes, for a message."""
    shown = [repr(label) for label in list(classes)[:_MOST_LISTED]]
    if len(classes) > _MOST_LISTED:
        shown.append("...")
    return ", ".join(shown)


def per_class(limits: ClassLimits, classes: Collection[Any]) -> Floats:
    """Return each class's limit, in the order of `classes`."""
    if isinstance(limits, dict):
        return np.array([limits.get(label, 1.0) for label in classes])
    return np.full(len(classes), limits)


def _class_limits(limits: Any, name: str) -> ClassLimits:
    if limits is None:
        return 1.0
    if not isinstance(limits, Mapping):
        return real_number(limits, name, 0, 1)
    checked = {
        plain(label): real_number(limit, f"{name}[{label!r}]", 0, 1)
        for label, limit in limits.items()
    }
    return checked or 1.0
