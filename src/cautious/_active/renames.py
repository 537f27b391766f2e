"""Renaming and dropping a model's classes, so that its stored labels follow.

The model and its label log cannot be replaced in one step. So the change is first written to a
journal, with a checksum of each file, and whoever comes next can tell how far it got, and finish
it. The journal is a JSON object with these keys:

- "changes", "model" and "log": a change that may be unfinished, and the checksums before it.
- "gone": what became of each old name, since a file of texts may still use it.
- "steps": the finished changes, which a service applies to its database when it next starts.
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
from .._protocol import OnlineTextClassifier
from .._utils.messages import warn
from .label_log import LogEntry, database_path, log_path, read_log, write_log

#: From a class's name to its new one, or to None if it is dropped.
ClassChanges: TypeAlias = Mapping[str, str | None]


class RenameStep(NamedTuple):
    """A change of classes, between two checksums of the model's file."""

    before: str
    after: str
    changes: ClassChanges


def save_with_changes(model_path: str, model: OnlineTextClassifier, changes: ClassChanges) -> None:
    """Save a model whose classes have been changed, and apply the changes to any label log."""
    finish_pending_change(model_path)
    if Path(log_path(model_path)).exists() or database_path(model_path).exists():
        read_log(model_path)  # so that a damaged log is refused before anything changes
        pending = {
            "changes": changes,
            "model": file_checksum(model_path),
            "log": file_checksum(log_path(model_path)),
        }
        _write_journal(model_path, _read_journal(model_path) | pending)
    with naming(model_path):
        model.save(model_path)
    finish_pending_change(model_path)


def finish_pending_change(model_path: str) -> ClassChanges:
    """Finish a change that reached the model's file, or forget one that did not.

    Returns what became of each name that is gone.
    """
    journal = _read_journal(model_path)
    gone = journal["gone"]
    changes = journal.get("changes")
    if changes is None:
        return gone

    steps = journal.get("steps", [])
    newly_gone = {old: new for old, new in changes.items() if old not in changes.values()}
    checksum = file_checksum(model_path)
    # The checksum also differs if the model has learned since, but it then has the old names.
    if checksum != journal.get("model") and not _has_any_class(model_path, newly_gone):
        log = log_path(model_path)
        if Path(log).exists() and file_checksum(log) == journal.get("log"):
            entries = (_renamed_entry(entry, changes) for entry in read_log(model_path))
            write_log(model_path, [entry for entry in entries if entry["label"] is not None])
        gone = {old: changes.get(new, new) for old, new in gone.items()} | newly_gone
        if database_path(model_path).exists():
            steps.append(RenameStep(journal.get("model", ""), checksum, changes))

    finished = {"gone": gone}
    if steps:
        finished["steps"] = steps
    _write_journal(model_path, finished)
    return gone


def steps_leading_to(model_path: str, checksum: str) -> list[RenameStep]:
    """Return the unbroken chain of changes that ended in this checksum, the latest first."""
    finish_pending_change(model_path)
    chain = []
    for fields in reversed(_read_journal(model_path).get("steps", [])):
        step = RenameStep(*fields)
        if step.after == checksum:
            chain.append(step)
            checksum = step.before
    return chain


def with_current_names(
    documents: Sequence[Document], gone: ClassChanges, file_name: str
) -> list[Document]:
    """Return a file's documents with their labels as the model now names them.

    Otherwise the file would teach the model the very classes that were renamed or dropped.
    """
    labels_in_file = {label for document in documents for label in document.labels}
    if old_names := sorted(labels_in_file & gone.keys()):
        warn(
            f"{file_name} has {listed(old_names)}, renamed or dropped in the model, "
            "and so read that way here"
        )

    def renamed(labels: Sequence[str]) -> tuple[str, ...]:
        names = (gone.get(label, label) for label in labels)
        return tuple(dict.fromkeys(name for name in names if name))

    return [document._replace(labels=renamed(document.labels)) for document in documents]


def file_checksum(path: str) -> str:
    """Return a file's SHA-256, or an empty string if it is missing."""
    if not Path(path).exists():
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _renamed_entry(entry: LogEntry, changes: ClassChanges) -> LogEntry:
    renamed = entry | {"label": changes.get(clean_label(entry["label"]), entry["label"])}
    if "sought" in entry:
        renamed["sought"] = changes.get(entry["sought"], entry["sought"]) or ""
    return renamed


def _has_any_class(model_path: str, names: Collection[str]) -> bool:
    if not Path(model_path).exists():
        return False
    return any(str(label) in names for label in getattr(load(model_path), "classes_", ()))


def _journal_path(model_path: str) -> Path:
    return Path(f"{model_path}.renames.json")


def _write_journal(model_path: str, journal: dict[str, Any]) -> None:
    with writing(str(_journal_path(model_path))) as file:
        file.write(json.dumps(journal).encode())


def _read_journal(model_path: str) -> dict[str, Any]:
    path = _journal_path(model_path)
    if not path.exists():
        return {"gone": {}}
    try:
        journal: dict[str, Any] = json.loads(path.read_bytes())
        new_names = [*journal["gone"].values(), *journal.get("changes", {}).values()]
        for fields in journal.get("steps", ()):
            new_names.extend(RenameStep(*fields).changes.values())
        if all(isinstance(name, str | None) for name in new_names):
            return journal
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise ValueError(f"{path} is not a record of renames that cautious wrote")
