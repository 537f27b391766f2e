"""Renaming, merging and dropping the classes of a text model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._base.labels import labels_of
from ...kernels._structures import Int64s
from ...kernels._tables import TAG
from . import examples, lists
from .describing import checked_descriptions
from .lexicon import Lexicon
from .memory import TextMemory


def checked(changes: Mapping[Any, Any], memory: TextMemory, *, drops: bool) -> dict[Any, Any]:
    """Every class's new name, with None for one that goes."""
    names = {label: label for label in memory.index}
    for old, new in changes.items():
        if old not in names:
            listed = ", ".join(map(repr, memory.labels[:8])) + ", ..." * (len(names) > 8)
            raise ValueError(f"there is no class {old!r}; the classes are {listed}")
        if not drops and (isinstance(new, list | tuple | set) or len(labels_of(new)) != 1):
            raise ValueError(f"{old!r} needs one new name, not {new!r}; `drop` removes a class")
        names[old] = None if drops else labels_of(new)[0]
    if names and all(new is None for new in names.values()):
        raise ValueError("that would leave the model no class")
    return names


def renamed(memory: TextMemory, names: dict[Any, Any]) -> TextMemory:
    kept = dict.fromkeys(new for new in names.values() if new is not None)
    changed = object.__new__(TextMemory)
    vars(changed).update(vars(memory), index={name: k for k, name in enumerate(kept)}, spare=None)
    if len(kept) < len(names):
        numbers = np.array([changed.index.get(new, -1) for new in names.values()], np.int64)
        changed.table = _regrouped(memory.table, numbers)
        changed.monitor = memory.monitor.regrouped(numbers)
    return changed


def renamed_limits(limits: Any, names: dict[Any, Any]) -> Any:
    """Targets by class follow their classes, and of two that merge the stricter stays."""
    if not isinstance(limits, Mapping):
        return limits
    loosest_first = sorted(limits.items(), key=lambda pair: -pair[1])
    changed = {names.get(label, label): limit for label, limit in loosest_first}
    return {label: limit for label, limit in changed.items() if label is not None} or None


def renamed_descriptions(descriptions: Mapping[Any, str], names: dict[Any, Any]) -> Any:
    changed: dict[Any, list[str]] = {}
    for label, text in checked_descriptions(descriptions).items():
        changed.setdefault(names.get(label, label), []).append(text)
    return {label: "; ".join(own) for label, own in changed.items() if label is not None} or None


def _regrouped(source: Lexicon, numbers: Int64s) -> Lexicon:
    """A table in which class k is `numbers[k]`, or is gone if that is -1."""
    state, n_classes = source.__getstate__(), int(numbers.max(initial=-1)) + 1
    entries = state["entries"] or lists.of_cells(state["cells"])
    lengths, classes, values = entries = lists.regrouped(entries, numbers)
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
    table = object.__new__(Lexicon)
    table.__setstate__(state | {"cells": cells})
    return table
