"""Renaming and dropping a model's classes, so that its log of answers follows.

The model and the log cannot be replaced in one step. So a note of the change is written first, with
a checksum of each file, and whoever comes next can tell how far the change got, and finish it. The
note then keeps the names that are gone, since a file of texts may still use them, and the steps
from one checksum to the next, which a service follows when it next starts.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from .._io.documents import Document
from .._io.outputs import writing
from .._io.sources import naming
from .._io.table import clean_label, listed
from .._loading import load
from .._utils.messages import warn
from .log import Entry, database_of, log_of, read_log, write_log

Changes: TypeAlias = Mapping[str, str | None]  # from a name to the new one, or None if dropped


class Step(NamedTuple):
    """A change of classes, between two checksums of the model's file."""

    before: str
    after: str
    changes: Changes


def _note_of(model: str) -> Path:
    return Path(f"{model}.renames.json")


def checksum_of(path: str) -> str:
    if not Path(path).exists():
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_note(model: str, note: dict[str, Any]) -> None:
    with writing(str(_note_of(model))) as file:
        file.write(json.dumps(note).encode())


def _read_note(model: str) -> dict[str, Any]:
    if not (path := _note_of(model)).exists():
        return {"gone": {}}
    try:
        note: dict[str, Any] = json.loads(path.read_bytes())
        names = [*note["gone"].values(), *note.get("changes", {}).values()]
        names += [name for step in note.get("steps", ()) for name in Step(*step).changes.values()]
        if all(isinstance(name, str | None) for name in names):
            return note
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise ValueError(f"{path} is not a note that cautious wrote")


def save_changed(path: str, model: Any, changes: Changes) -> None:
    """Save a model whose classes have changed so, and bring its log, if it has one, into line."""
    settle(path)
    if Path(log_of(path)).exists() or database_of(path).exists():
        read_log(path)  # a damaged one is refused before anything changes
        before = {"model": checksum_of(path), "log": checksum_of(log_of(path))}
        _write_note(path, _read_note(path) | {"changes": changes, **before})
    with naming(path):
        model.save(path)
    settle(path)


def settle(path: str) -> Changes:
    """Finish a change that reached the model, or forget one that did not.

    Returns what became of each name that is gone.
    """
    note = _read_note(path)
    gone, changes, steps = note["gone"], note.get("changes"), note.get("steps", [])
    if changes is None:
        return gone
    ended = {old: new for old, new in changes.items() if old not in changes.values()}
    # The checksum also differs if the model has learned since, but it then has the old names.
    if checksum_of(path) != note.get("model") and not _has_any(path, ended):
        if Path(log_of(path)).exists() and checksum_of(log_of(path)) == note.get("log"):
            renamed = (_renamed(entry, changes) for entry in read_log(path))
            write_log(path, [entry for entry in renamed if entry["label"] is not None])
        gone = {old: changes.get(new, new) for old, new in gone.items()} | ended
        if database_of(path).exists():
            steps.append(Step(note.get("model", ""), checksum_of(path), changes))
    _write_note(path, {"gone": gone} | ({"steps": steps} if steps else {}))
    return gone


def steps_to(path: str, checksum: str) -> Sequence[Step]:
    """The unbroken run of changes that ended in a model with this checksum, the latest first."""
    settle(path)
    steps = []
    for step in map(Step._make, reversed(_read_note(path).get("steps", []))):
        if step.after == checksum:
            steps.append(step)
            checksum = step.before
    return steps


def _renamed(entry: Entry, changes: Changes) -> Entry:
    new = entry | {"label": changes.get(clean_label(entry["label"]), entry["label"])}
    if "sought" in entry:
        new["sought"] = changes.get(entry["sought"], entry["sought"]) or ""
    return new


def _has_any(path: str, names: Collection[str]) -> bool:
    model = load(path) if Path(path).exists() else None
    return any(str(own) in names for own in getattr(model, "classes_", ()))


def following(gone: Changes, name: str, documents: Sequence[Document]) -> list[Document]:
    """Or the file would teach the model the very classes that were renamed or dropped."""
    if old := sorted({label for own in documents for label in own.labels} & gone.keys()):
        warn(
            f"{name} has {listed(old)}, renamed or dropped in the model, and so read that way here"
        )

    def renamed(labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (gone.get(own, own) for own in labels))))

    return [own._replace(labels=renamed(own.labels)) for own in documents]
