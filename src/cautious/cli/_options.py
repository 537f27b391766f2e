"""The options that commands share: checking them, and setting them as a model's parameters."""

import os
from argparse import Namespace
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from .._active.store.files import has_store, locked
from .._features.sentence_encoder import SentenceEncoder
from .._io.labels import Classes, check_enough, read_descriptions
from .._io.outputs import check_library, check_outputs
from .._io.sources import naming
from .._io.table import clean_label, quoted
from .._loading import load
from .._persistence.schema import State
from .._protocol import as_classifier
from .._text.term_table import MIN_MEMORY
from .._utils.labels import sorted_order
from .._utils.messages import warn
from ..selective._targets import NAMES, Targets
from ._arguments import flag_of
from ._terminal import progress

_MOST_LISTED = 8  # classes or targets, in one line
#: Of those of the model that it replaces. A model that is trained anew may have a few fewer.
_MIN_SHARE_OF_LABELS = 0.9
_NOT_FOR_TAGS = "algorithm", "max_class_error", "max_miss"


# Files: -o, --report, --load and --save


def check_files(options: Namespace, *inputs: str | None) -> None:
    """Before any work, check that the outputs can be written, and would overwrite no input."""
    if options.save == "-":
        raise ValueError("--save needs the name of a file")
    inputs = (*inputs, getattr(options, "classes", None), getattr(options, "calibrate", None))
    check_outputs(inputs, {"--save": options.save})  # which may well be the model that is loaded
    if options.save:
        with _lock_on(options.save):
            _replaced_model(options)
    outputs = {"-o": options.output, "--report": options.report}
    check_outputs([*inputs, options.load, options.save], outputs)
    check_library(options.output)


def check_fitted(model: Any, path: str) -> None:
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{path} holds a model that is not fitted")


def save_model(model: Any, path: str) -> None:
    with _lock_on(path), naming(path):
        model.save(path)


def check_replaceable(model: Any, options: Namespace) -> None:
    """Raise a ValueError if --save would put this model over one that has learned much more."""
    replaced = _replaced_model(options)
    n_old, n_new = _n_labels(replaced), _n_labels(model)
    if n_new < _MIN_SHARE_OF_LABELS * n_old:
        raise ValueError(
            f"{options.save} has learned {n_old:,} labels, and the new model only {n_new:,}; add "
            f"--load {options.save} to go on from it, or --force to replace it"
        )


def _replaced_model(options: Namespace) -> Any:
    """Return the model that --save would replace unasked, if any. Any other file is refused."""
    path = Path(options.save)
    if options.force or not path.is_file() or not path.stat().st_size:
        return None
    if options.load and Path(options.load).exists() and path.samefile(options.load):
        return None
    try:
        return load(path)
    except ValueError as error:
        raise ValueError(f"--save would overwrite a file; --force allows that ({error})") from None


def _n_labels(model: Any) -> int:
    if as_classifier(model)._capabilities.takes == "events" and model.__sklearn_is_fitted__():
        _, n_labelled = model._history_size()
        return n_labelled
    return getattr(model, "n_learned_", None) or len(getattr(model, "known_", ()))


def _lock_on(path: str) -> AbstractContextManager[None]:
    """Only a model with a store can be in use, and the others need no lock file beside them."""
    return locked(path) if has_store(path) else nullcontext()


# Error targets


def flags_given(options: Namespace, *others: str) -> list[str]:
    """Return the flags that the command line has, among `others` and those of the targets."""
    return flags_among(options, *others, *NAMES)


def flags_among(options: Namespace, *names: str) -> list[str]:
    """Return the flags of those options that the command line has. A value of 0 is given."""
    values = {name: getattr(options, name, None) for name in names}
    return [
        flag_of(name) for name, value in values.items() if value is not None and value is not False
    ]


def set_targets(model: Any, options: Namespace, classes: Collection[Any] | None) -> None:
    """Replace each of the model's targets for which there is an option.

    `classes` is None for a stream whose classes are yet to come.
    """
    for name in NAMES:
        value = getattr(options, name)
        if isinstance(value, list):
            value = _class_limits(flag_of(name), value, classes)
        if value is not None:
            model.set_params(**{name: value})
    if options.assurance is not None and not Targets.of(model).any:
        warn("--assurance does nothing without --max-error, --max-class-error or --max-miss")


def check_target_classes(options: Namespace, classes: Collection[Any]) -> None:
    """At the end of a stream, raise a ValueError if a class with a target has not come."""
    for name in NAMES:
        value = getattr(options, name)
        if isinstance(value, list):
            _class_limits(flag_of(name), value, classes)


def _class_limits(
    flag: str, pairs: list[tuple[str | None, float]], classes: Collection[Any] | None
) -> float | dict[Any, float]:
    """Return the parameter for the repeated option [CLASS=]SHARE.

    A share without a class applies to all the classes that are not named.
    """
    named = {class_named(name, flag, classes): share for name, share in pairs if name is not None}
    default = dict(pairs).get(None)
    if default is None:
        return named
    if not named:
        return default
    if classes is None:
        raise ValueError(f"on standard input, {flag} with and without a class needs --load")
    return dict.fromkeys(classes, default) | named


def class_named(text: str, flag: str, classes: Collection[Any] | None) -> Any:
    """Return the class that an option spells, which must be among `classes` if they are known."""
    name = Classes(flag, classes or ()).get(clean_label(text))
    if classes is None:
        return name
    classes = list(classes)
    if name not in classes:
        listed = join_first([quoted(str(classes[i])) for i in sorted_order(classes)], ", ")
        raise ValueError(f"{flag} names {quoted(name)}, but the classes are {listed}")
    return name


def join_first(items: Sequence[str], separator: str, most: int = _MOST_LISTED) -> str:
    """Join the first few items, and say how many more there are."""
    text = separator.join(items[:most])
    if len(items) > most:
        text += f" and {len(items) - most:,} more"
    return text


# --tags, --max-memory and --no-unlabelled


def settle_tags(options: Namespace, model: Any) -> None:
    """Set `options.tags` for a saved tagger, and refuse the options that conflict with it."""
    is_tagger = model._capabilities.is_multilabel
    if options.tags and options.load and not is_tagger:
        raise ValueError(f"{options.load} holds {type(model).__name__}, so leave out --tags")
    options.tags = options.tags or is_tagger
    if options.tags:
        for name in _NOT_FOR_TAGS:
            if getattr(options, name, None) not in (None, "default"):
                raise ValueError(f"{flag_of(name)} is not for tags")
    elif options.tag_separator:
        raise ValueError("--tag-separator needs --tags")


def set_memory(model: Any, options: Namespace) -> None:
    """Apply --max-memory."""
    if options.max_memory is None:
        return
    if "max_memory" not in model.get_params():
        raise ValueError(
            f"--max-memory needs the default model of text, not {type(model).__name__}"
        )
    if options.max_memory < MIN_MEMORY:
        raise ValueError(f"--max-memory must be at least {MIN_MEMORY // 1024}K")
    model.set_params(max_memory=options.max_memory)


def set_unlabelled(model: Any, options: Namespace) -> None:
    """Apply --no-unlabelled. Only a new `TextClassifier` would learn from the blank rows."""
    if options.no_unlabelled and not options.load and "use_unlabelled" in model.get_params():
        model.set_params(use_unlabelled=False)


# --encoder and --classes


def set_encoder(model: Any, options: Namespace) -> None:
    """Apply --encoder and --classes, and open the encoder, so that a wrong one fails early.

    A saved model must have been loaded with `options.encoder`, which checks that it fits.
    """
    classes_file = getattr(options, "classes", None)
    parameters = model.get_params()
    if options.encoder is not None and "encoder" not in parameters:
        raise ValueError(f"--encoder needs the default model, not {type(model).__name__}")
    if classes_file is not None and "descriptions" not in parameters:
        raise ValueError(f"--classes needs the default model, not {type(model).__name__}")
    if options.encoder is not None:
        model.set_params(encoder=options.encoder)
    if classes_file is not None:
        _set_descriptions(model, classes_file, options.encoding)
    if getattr(model, "encoder", None) is not None and getattr(model, "uses_encoder_", True):
        _open_encoder(model)


def encoder_state(model: Any) -> State | None:
    """Return what a model has stored about the encoder that it was trained with, if any."""
    learned = model.to_state()["learned"] or {}
    return learned.get("encoder")


def _set_descriptions(model: Any, path: str, encoding: str) -> None:
    if model.encoder is None:
        raise ValueError("--classes needs --encoder, such as --encoder Xenova/all-MiniLM-L6-v2")
    if path == "-":
        raise ValueError("--classes needs the name of a file")
    descriptions = read_descriptions(path, encoding)
    if encoder_state(model) is None:
        model.set_params(descriptions=descriptions)
        return
    saved = {str(label): text for label, text in (model.descriptions or {}).items()}
    if descriptions != saved:
        warn(f"{path} is not used: a saved model keeps the descriptions that it began with")


def _open_encoder(model: Any) -> None:
    # The hub's progress bars and advice would break into our line of progress.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    with progress("opening the encoder"):
        if state := encoder_state(model):
            encoder = SentenceEncoder.from_state(state, model.encoder)
        else:
            encoder = SentenceEncoder(model.encoder)
        encoder.vectors([])


# --rest, for learning from positive and unlabelled rows


def rest_of(model: Any) -> Any:
    """Return the class that the model presumes most unlabelled rows to have, or None."""
    return getattr(model, "rest", None)


def set_rest(model: Any, options: Namespace) -> None:
    """Apply --rest to a new model, or check that a saved one was fitted with it."""
    if options.rest is None:
        return
    rest = clean_label(options.rest)
    if not rest:
        raise ValueError("--rest needs the name of a class, such as ok")
    if "rest" not in model.get_params():
        raise ValueError(f"--rest needs the default model of nodes, not {type(model).__name__}")
    if not options.load:
        model.set_params(rest=rest)
    elif model.rest is None or str(model.rest) != rest:
        raise ValueError(
            f"{options.load} was not fitted with --rest {quoted(rest)}; leave out --rest, or leave "
            "out --load to fit a new model"
        )


def classes_to_learn(file: str, labels: Collection[Any], model: Any) -> list[Any]:
    """Return the distinct `labels` of a file of nodes, with the model's `rest`.

    Raises a ValueError if they are too few to learn from.
    """
    rest = rest_of(model)
    classes = list(labels)
    if classes == [rest]:
        raise ValueError(
            f"{file}: every labelled row is {quoted(rest)}; --rest names the class of most blank "
            "rows, such as ok, and not the class to be found"
        )
    if classes and rest is not None and rest not in classes:
        classes.append(rest)
    advice = " or, if most blank rows are of one other class, name it, as in --rest ok"
    check_enough(file, classes, advice=advice)
    return classes
