"""`cautious model`: describe a saved model, or rename and drop its classes."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._active.log import log_of, read_log
from .._active.renames import save_changed
from .._io.labels import Classes
from .._io.outputs import check_outputs, show
from .._io.table import clean_label, listed, quoted
from .._loading import load_as
from .._utils.messages import printable
from ._encoders import describe_encoder
from ._graph_files import saved_columns
from ._relations import describe_weights
from ._rest import rest_of
from ._signals import unbroken
from ._summary import describe_columns
from ._targets import describe_targets
from ._terminal import say


def run(options: Namespace) -> None:
    model = load_as(options.model, ["texts", "counts", "nodes"], "a classifier")
    if options.rename or options.drop:
        _change(options, model)
    else:
        show(*map(printable, _describe(options.model, model)))


def _classes(model: Any) -> list[Any]:
    return model.classes_.tolist() if hasattr(model, "classes_") else []


def _describe(path: str, model: Any) -> list[str]:
    lines = [f"{path}: {type(model).__name__}, {Path(path).stat().st_size:,} bytes"]
    if not model.__sklearn_is_fitted__():
        lines.append("It has learned nothing yet")
    elif model._capabilities.takes == "nodes":
        lines += [f"Fitted on {len(model.known_):,} labelled nodes"]
        if (rest := rest_of(model)) is not None:
            lines.append(f"Most unlabelled nodes were taken to be {quoted(rest)}")
        lines += describe_columns(columns := saved_columns(model._graph_schema()))
        if weights := getattr(model, "link_weights_", None):
            keys = [name for name in weights if columns.get(str(name)) == "key"]
            lines += describe_weights(weights, dict.fromkeys(keys))
    else:
        lines += [f"Learned from {model.n_learned_:,} labelled rows"]
        lines += describe_columns(model.columns_) if hasattr(model, "columns_") else []
    lines += [*describe_encoder(model), *describe_targets(model)]
    if Path(log_of(path)).exists():
        lines.append(f"Answers: {len(read_log(path)):,}, in {log_of(path)}")
    classes = _classes(model)
    return [*lines, f"Classes: {len(classes):,}", *(f"  {label}" for label in classes)]


def _change(options: Namespace, model: Any) -> None:
    """Every old name is one that the model has as saved, so two names can be swapped."""
    path, classes = options.model, _classes(model)
    if not hasattr(model, "rename"):
        raise ValueError(
            f"{path} holds {type(model).__name__}, whose classes cannot be renamed or dropped; "
            "change the labels in its file, and fit it again"
        )
    check_outputs([], {"the model": path})
    spelling = Classes(path, classes)

    def known(name: str) -> Any:
        if (label := spelling.get(clean_label(name))) not in classes:
            raise ValueError(f"{path} has no class {quoted(name)}; it has {listed(classes, 12)}")
        return label

    dropped, renamed = [*dict.fromkeys(map(known, options.drop))], dict[Any, Any]()
    for pair in options.rename:
        # A name may hold "=" too.
        splits = [(pair[: sign.start()], pair[sign.end() :]) for sign in re.finditer("=", pair)]
        fitting = (own for own in splits if spelling.get(clean_label(own[0])) in classes)
        name, text = next(fitting, splits[0])
        old, new = known(name), _like(spelling.get(clean_label(text)), classes)
        if new == "":
            raise ValueError(f"--rename {quoted(pair)} has no new name; --drop removes a class")
        if old in dropped or renamed.setdefault(old, new) != new:
            raise ValueError(f"the class {quoted(old)} is given two fates; name it once")
    if dropped:
        model.drop(*dropped)
    if renamed:
        model.rename(renamed)
    changes = {str(old): None for old in dropped} | {str(a): str(b) for a, b in renamed.items()}
    with unbroken:
        save_changed(path, model, changes)
    follows = f"; {log_of(path)} follows it" * Path(log_of(path)).exists()
    say(f"{path} now has the classes {listed(_classes(model), 12) or 'none'}{follows}")


def _like(name: Any, classes: Sequence[Any]) -> Any:
    """Among classes that are integers, a new one is an integer too."""
    is_integer = isinstance(name, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name)
    return int(name) if is_integer and all(type(own) is int for own in classes) else name
