"""The options that say how wrong the answers may be, as a model's parameters."""

import shlex
from argparse import Namespace
from collections.abc import Collection, Mapping
from typing import Any

from .._io.labels import Classes
from .._io.table import clean_label, quoted
from .._utils.labels import sorted_order
from .._utils.messages import warn
from ..selective._targets import NAMES, Targets

_MOST_LISTED = 8  # classes or targets, in one line


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_option(name: str, share: float, *label: Any) -> str:
    """As it would be typed. A value that starts with a dash must be joined to its option."""
    value = shlex.quote("=".join([*map(str, label), f"{share:g}"]))
    return f"{_flag(name)}{'=' if value.startswith('-') else ' '}{value}"


def describe_targets(model: Any) -> list[str]:
    """A saved model brings targets that the command line does not show."""
    options = []
    for name in NAMES:
        if isinstance(limits := getattr(model, name, None), Mapping):
            options += [as_option(name, share, label) for label, share in limits.items()]
        elif limits is not None:
            options.append(as_option(name, limits))
    return [f"Targets: {_some(options, ' ')}"] if options else []


def _some(items: list[str], joint: str) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" * (len(items) > _MOST_LISTED)
    return joint.join(items[:_MOST_LISTED]) + more


def flags_given(options: Namespace, *others: str) -> list[str]:
    """Those of the targets' options, and of some others, that the command line has."""
    values = {name: getattr(options, name) for name in (*others, *NAMES)}
    return [_flag(name) for name, own in values.items() if own is not None and own is not False]


def set_targets(model: Any, options: Namespace, classes: Collection[Any] | None) -> None:
    """Each option replaces the model's own. `classes` is None where they are yet to come."""
    for name in NAMES:
        if isinstance(value := getattr(options, name), list):
            value = _by_class(_flag(name), value, classes)
        if value is not None:
            model.set_params(**{name: value})
    if options.assurance is not None and not Targets.of(model).any:
        warn("--assurance does nothing without --max-error, --max-class-error or --max-miss")


def check_named(options: Namespace, classes: Collection[Any]) -> None:
    """At the end of a stream, that every class with a target has come."""
    for name in NAMES:
        if isinstance(value := getattr(options, name), list):
            _by_class(_flag(name), value, classes)


def class_named(text: str, flag: str, classes: Collection[Any] | None) -> Any:
    """The class that an option spells. `classes` is None where they are yet to come."""
    name = Classes(flag, classes or ()).get(clean_label(text))
    if classes is not None and name not in (known := list(classes)):
        listed = _some([quoted(str(known[i])) for i in sorted_order(known)], ", ")
        raise ValueError(f"{flag} names {quoted(name)}, but the classes are {listed}")
    return name


def _by_class(
    flag: str, pairs: list[tuple[str | None, float]], classes: Collection[Any] | None
) -> float | dict[Any, float]:
    """A share without a class is for all the classes that are not named."""
    named = {class_named(name, flag, classes): share for name, share in pairs if name is not None}
    if (rest := dict(pairs).get(None)) is None:
        return named
    if named and classes is None:
        raise ValueError(f"on standard input, {flag} with and without a class needs --load")
    return dict.fromkeys(classes or (), rest) | named if named else rest
