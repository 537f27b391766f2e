"""`cautious model`: describe a saved model, or rename and drop its classes."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._active.store.database import database_path
from .._active.store.files import has_store, open_files
from .._io.column_types import NOTATION_NAMES
from .._io.labels import Classes
from .._io.outputs import check_outputs, show
from .._io.table import clean_label, listed, quoted
from .._io.vectors import as_whole_vectors
from .._loading import load_as
from .._utils.messages import printable
from ._graph_files import saved_columns
from ._options import rest_of, save_model
from ._summary import (
    describe_columns,
    describe_encoder,
    describe_label_delay,
    describe_related,
    describe_targets,
    describe_weights,
)
from ._terminal import say, unbroken

#: An integer as Python writes it, with few enough digits for 64 bits.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MAX_LISTED_CLASSES = 12  # in a message


def run(options: Namespace) -> None:
    model = load_as(options.model, ["texts", "counts", "nodes", "events"], "a classifier")
    if options.rename or options.drop:
        _change_classes(options, model)
    else:
        show(*map(printable, _describe(options.model, model)))


def _classes(model: Any) -> list[Any]:
    return model.classes_.tolist() if hasattr(model, "classes_") else []


def _describe(path: str, model: Any) -> list[str]:
    lines = [f"{path}: {type(model).__name__}, {Path(path).stat().st_size:,} bytes"]
    if not model.__sklearn_is_fitted__():
        lines.append("It has learned nothing yet")
    elif model._capabilities.takes == "nodes":
        lines += _describe_graph_model(model)
    elif model._capabilities.takes == "events":
        lines += _describe_event_model(model)
    else:
        lines.append(f"Learned from {model.n_learned_:,} labelled rows")
        if model._capabilities.takes == "texts" and model._has_weak_labels:
            lines.append("  those include weak labels, such as a teacher's")
        if hasattr(model, "columns_"):
            notations = {name: each.notation for name, each in model._column_types().items()}
            lines += describe_columns(_with_notations(model.columns_, notations))
    lines += describe_encoder(model)
    lines += describe_targets(model)
    if has_store(path):
        lines.append(f"Labels are stored beside it; `cautious labels {path}` lists them")
    classes = _classes(model)
    lines.append(f"Classes: {len(classes):,}")
    lines += [f"  {label}" for label in classes]
    return lines


def _describe_graph_model(model: Any) -> list[str]:
    lines = [f"Fitted on {len(model.known_):,} labelled nodes", *_describe_rest(model, "nodes")]
    schema = model._graph_schema()
    columns = saved_columns(schema)
    types = {str(name): each for name, each in schema.layout.types.items() if str(name) in columns}
    columns |= {name: each.kind for name, each in types.items() if each.kind}
    notations = {name: each.notation for name, each in types.items()}
    lines += describe_columns(_with_notations(columns, notations))
    if link_weights := getattr(model, "link_weights_", None):
        keys = [name for name in link_weights if columns.get(str(name)) == "key"]
        lines += describe_weights(link_weights, dict.fromkeys(keys))
    return lines


def _describe_event_model(model: Any) -> list[str]:
    n_rows, n_labelled = model._history_size()
    lines = [f"Holds a history of {n_rows:,} rows, of which {n_labelled:,} are labelled"]
    lines += _describe_rest(model, "rows")
    lines += describe_columns(
        _with_notations(as_whole_vectors(model._columns()), model._notations())
    )
    for name in model._related_names():
        lines += describe_related(
            name, _with_notations(model._columns(name), model._notations(name))
        )
    return [*lines, describe_label_delay(model)]


def _with_notations(uses: Mapping[Any, str], notations: Mapping[Any, str | None]) -> dict[Any, str]:
    """Add each column's decimal mark or date order to its use, where the model has one."""
    return {
        name: f"{use}, with {NOTATION_NAMES[notation]}"
        if (notation := notations.get(name))
        else use
        for name, use in uses.items()
    }


def _describe_rest(model: Any, rows: str) -> list[str]:
    rest = rest_of(model)
    return [] if rest is None else [f"Most unlabelled {rows} were taken to be {quoted(rest)}"]


def _change_classes(options: Namespace, model: Any) -> None:
    """Drop and rename classes, in the model and in any labels that are stored beside it."""
    path = options.model
    if not hasattr(model, "rename"):
        raise ValueError(
            f"{path} holds {type(model).__name__}, whose classes cannot be renamed or dropped; "
            "change the labels in its file, and fit it again"
        )
    check_outputs([], {"the model": path})
    if has_store(path):
        with open_files(path, say) as files:
            model = files.model
            files.reconcile(model)
            changes = _apply_changes(options, model)
            with unbroken:
                files.save_with_changes(model, changes)
    else:
        _apply_changes(options, model)
        with unbroken:
            save_model(model, path)

    classes = listed(_classes(model), _MAX_LISTED_CLASSES) or "none"
    say(f"{path} now has the classes {classes}")
    if has_store(path) and options.drop:
        say(
            f"The dropped labels are kept in {database_path(path)}, and `cautious labels "
            "--restore` brings them back"
        )


def _apply_changes(options: Namespace, model: Any) -> dict[str, str | None]:
    """Change the model. Every old name is as it was saved, so two can be swapped."""
    path = options.model
    names = _ClassNames(path, _classes(model))
    dropped = list(dict.fromkeys(names.existing(name) for name in options.drop))
    renamed: dict[Any, Any] = {}
    for argument in options.rename:
        old, new = names.parse_rename(argument)
        if old in dropped or renamed.get(old, new) != new:
            raise ValueError(f"the class {quoted(old)} is changed in two ways; name it once")
        renamed.setdefault(old, new)

    if dropped:
        model.drop(*dropped)
    if renamed:
        model.rename(renamed)
    changes: dict[str, str | None] = {str(old): None for old in dropped}
    return changes | {str(old): str(new) for old, new in renamed.items()}


class _ClassNames:
    """Reads the names on the command line as classes of a model."""

    def __init__(self, path: str, classes: Sequence[Any]) -> None:
        self._path = path
        self._classes = classes
        self._spelling = Classes(path, classes)

    def existing(self, name: str) -> Any:
        label = self._label(name)
        if label not in self._classes:
            classes = listed(self._classes, _MAX_LISTED_CLASSES)
            raise ValueError(f"{self._path} has no class {quoted(name)}; it has {classes}")
        return label

    def parse_rename(self, argument: str) -> tuple[Any, Any]:
        """Return the two classes of OLD=NEW."""
        # A name may hold "=" too, so split at the first one that follows the name of a class.
        signs = [i for i, character in enumerate(argument) if character == "="]
        after_class = [i for i in signs if self._label(argument[:i]) in self._classes]
        split = (after_class or signs)[0]
        old = self.existing(argument[:split])
        new = self._label(argument[split + 1 :])
        if new == "":
            raise ValueError(f"--rename {quoted(argument)} has no new name; --drop removes a class")
        # Among classes that are integers, a new one is an integer too.
        are_integers = all(type(label) is int for label in self._classes)
        if are_integers and isinstance(new, str) and _INTEGER.fullmatch(new):
            new = int(new)
        return old, new

    def _label(self, name: str) -> Any:
        return self._spelling.get(clean_label(name))
