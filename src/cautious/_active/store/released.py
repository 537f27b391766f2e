"""The two files in which release 0.1.0 kept labels and renames outside the database.

They are read once, and removed when the database holds all that they did.

`MODEL.labels.jsonl`, the label log, has an `Entry` on each line. Its key "served" repeats the label
that a service last wrote, so a line in which the two differ is newer than the database.

`MODEL.renames.json` is an object with these keys:

- "changes", "model" and "log": a change that may be unfinished, and the checksums before it.
- "gone": what became of each old name.
- "steps": the changes that the database has yet to follow, each with the checksums around it.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..._io.table import clean_label
from ..._protocol import OnlineTextClassifier
from ..questions import Entry
from .class_changes import ClassChanges, composed
from .snapshots import file_checksum


class RenameStep(NamedTuple):
    """A change of classes, between two checksums of the model's file."""

    before: str
    after: str
    changes: ClassChanges


class ReleasedFiles(NamedTuple):
    """What the two files hold, once any change that reached the model is finished."""

    entries: list[Entry]
    former_names: ClassChanges
    steps: list[RenameStep]  # the unbroken chain that ended in the model's file, oldest first

    @classmethod
    def read(cls, model_path: str, checksum: str, model: OnlineTextClassifier | None) -> Self:
        """`model` is that of the file, which has this checksum. Nothing is changed."""
        log, journal_path = released_paths(model_path)
        entries, journal = _read_log(log), _read_journal(journal_path)
        gone = journal["gone"]
        steps = [RenameStep(*fields) for fields in journal.get("steps", ())]

        changes = journal.get("changes", {})
        classes = {str(label) for label in model._class_sizes()} if model else set()
        # The checksum also differs if the model has learned since, but it then has the old names.
        has_old_names = not classes.isdisjoint(composed({}, changes))
        if changes and checksum != journal.get("model") and not has_old_names:
            if file_checksum(str(log)) == journal.get("log"):
                entries = [_renamed(entry, changes) for entry in entries]
            gone = composed(gone, changes)
            steps.append(RenameStep(journal.get("model", ""), checksum, changes))

        chain: list[RenameStep] = []
        for step in reversed(steps):
            if step.after == checksum:
                chain.insert(0, step)
                checksum = step.before
        return cls(entries, gone, chain)


def released_paths(model_path: str) -> tuple[Path, Path]:
    return Path(f"{model_path}.labels.jsonl"), Path(f"{model_path}.renames.json")


def _renamed(entry: Entry, changes: ClassChanges) -> Entry:
    """A dropped label keeps its name, under which it is then set aside."""
    names = {key: entry[key] for key in ("label", "sought", "served") if key in entry}
    return entry | {key: changes.get(clean_label(name)) or name for key, name in names.items()}


def _read_log(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    entries = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            entry: Any = json.loads(line) if line.strip() else {}
        except ValueError:
            entry = None
        if _is_entry(entry):
            entries.append(entry)
        elif entry != {}:
            raise ValueError(f"{path} line {number}: not an answer that cautious wrote")
    return entries


def _is_entry(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    cells = entry.get("cells", {})
    if not isinstance(cells, dict):
        return False
    values = [entry.get("text"), entry.get("label"), *cells.values()]
    values += entry.get("sought", ""), entry.get("served", "")
    return all(isinstance(value, str) for value in values)


def _read_journal(path: Path) -> dict[str, Any]:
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
