"""Renaming and dropping a model's classes, so that all that is stored follows.

No label is deleted. That of a dropped class is set aside, and can be restored.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

from sklearn.base import clone

from ..._io.table import clean_label, key_of, listed, quoted
from ..._protocol import OnlineTextClassifier
from .errors import StoreError
from .inputs import has_learned
from .labels import StoredLabel
from .tables import Tables

#: From a class's name to its new one, or to None if it is dropped.
ClassChanges: TypeAlias = Mapping[str, str | None]


def former_names(tables: Tables) -> ClassChanges:
    """Return what became of each name that is gone."""
    return tables.database.get_setting("former_names") or {}


def composed(earlier: ClassChanges, later: ClassChanges) -> ClassChanges:
    """Return the former names after a further change."""
    followed = {old: new and later.get(new, new) for old, new in earlier.items()}
    return followed | {old: new for old, new in later.items() if old not in later.values()}


def change_classes(tables: Tables, changes: ClassChanges, model: OnlineTextClassifier) -> None:
    """Change all that is stored, inside a transaction. `model` has the new classes."""
    new_name = _renamer(changes, model)
    tables.class_index.rename(new_name)
    for page in tables.labels.pages():
        changed = (_with_new_names(stored, new_name) for stored in page)
        tables.labels.put(new for old, new in zip(page, changed, strict=True) if new != old)
    base = tables.snapshots.base(model.encoder)
    tables.snapshots.set_base(_renamed_base(base, new_name, model))
    tables.snapshots.invalidate_from(0)
    tables.database.set_setting("former_names", composed(former_names(tables), changes))


def restore_class(tables: Tables, name: str) -> list[StoredLabel]:
    """Return the labels of a dropped class as they were, and let its name be used again."""
    restored = []
    for page in tables.labels.pages():
        for stored in page:
            if back := [label for label in stored.dropped if str(label) == name]:
                left = [label for label in stored.dropped if label not in back]
                label = back[0] if stored.label is None else [*stored.label, *back]
                restored.append(stored._replace(label=label, dropped=left, in_base=False))
    if not restored:
        raise StoreError(f"no stored label has the dropped class {quoted(name)}")
    names = {old: new for old, new in former_names(tables).items() if old != name}
    tables.database.set_setting("former_names", names)
    return restored


class ClassSpellings:
    """Finds the class that a label means.

    The label "3" is the class 3, "Refund " is "refund", and an old name is the class's new one.
    If there is a list of `allowed` classes, any other is refused.
    """

    def __init__(
        self, classes: Iterable[Any], former: ClassChanges, allowed: Iterable[str] | None
    ) -> None:
        self.classes = set(classes)
        self._exact = {str(label): label for label in self.classes}
        self._former = {key_of(old): new for old, new in former.items() if new is not None}
        self.allowed: list[Any] | None = None
        if allowed is not None:
            self.allowed = list(dict.fromkeys(map(self._find, allowed)))

    @cached_property
    def _folded(self) -> dict[str, Any]:
        """The classes by key. Most labels are spelt exactly, and never need it."""
        return {key_of(name): label for name, label in sorted(self._exact.items())}

    def resolve(self, label: Any) -> Any:
        """Return a label's class, which is added if it is new."""
        found = self._find(label)
        if self.allowed is not None and found not in self.allowed:
            raise StoreError(f"{quoted(label)} is not among the classes: {listed(self.allowed)}")
        self.classes.add(found)
        return found

    def _find(self, label: Any) -> Any:
        if str(label) in self._exact:
            return self._exact[str(label)]
        label = clean_label(label) if type(label) is str else label
        key = key_of(str(label))
        if key in self._folded:
            return self._exact.get(str(label), self._folded[key])
        label = self._former.get(key, label)
        self._folded.setdefault(key_of(str(label)), label)
        return self._exact.setdefault(str(label), label)


def _renamer(changes: ClassChanges, model: OnlineTextClassifier) -> Callable[[Any], Any]:
    """Return a function from a class to what it becomes, or to None if it is dropped.

    The changes hold strings, so a new name takes its type from the model's class of that name.
    """
    class_named = {str(label): label for label in model._class_sizes()}

    def new_name(label: Any) -> Any:
        if str(label) not in changes:
            return label
        name = changes[str(label)]
        return None if name is None else class_named.get(name, name)

    return new_name


def _with_new_names(stored: StoredLabel, new_name: Callable[[Any], Any]) -> StoredLabel:
    def kept_name(label: Any) -> Any:
        return label if new_name(label) is None else new_name(label)

    classes = stored.label if type(stored.label) is list else [stored.label]
    dropped = [label for label in classes if label is not None and new_name(label) is None]
    label = _renamed(stored.label, new_name)
    note = stored.note
    if note and note.get("sought"):
        note = note | {"sought": str(kept_name(note["sought"]))}
    return stored._replace(
        label=label,
        prediction=_renamed(stored.prediction, new_name),
        note=note,
        in_base=stored.in_base and label is not None,
        row_in_base=stored.row_in_base and label is not None,
        dropped=[*stored.dropped, *dropped],
        earlier=[[_renamed(given, kept_name), *rest] for given, *rest in stored.earlier],
    )


def _renamed(label: Any, new_name: Callable[[Any], Any]) -> Any:
    """Rename a class, a list of tags, or None."""
    if label is None:
        return None
    if type(label) is not list:
        return new_name(label)
    return [tag for tag in dict.fromkeys(map(new_name, label)) if tag is not None]


def _renamed_base(
    base: OnlineTextClassifier, new_name: Callable[[Any], Any], model: OnlineTextClassifier
) -> OnlineTextClassifier:
    """Return the base under the new names, or an untrained `model` if it keeps no class."""
    old_classes = base._class_sizes() if has_learned(base) else {}
    names = {label: new_name(label) for label in old_classes}
    kept = {old: new for old, new in names.items() if new is not None}
    if not kept:
        return clone(model)
    dropped = names.keys() - kept.keys()
    return base.drop(*dropped).rename(kept)
