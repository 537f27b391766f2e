"""The options `--encoder` and `--classes`."""

import os
from argparse import Namespace
from typing import Any

from .._features.sentence_encoder import SentenceEncoder
from .._io.labels import read_descriptions
from .._persistence.schema import State
from .._utils.messages import warn
from ._terminal import progress


def set_encoder(model: Any, options: Namespace) -> None:
    """A saved model must have been loaded with `options.encoder`, which checks that it fits."""
    path, parameters = getattr(options, "classes", None), model.get_params()
    for flag, name, value in (
        ("--encoder", "encoder", options.encoder),
        ("--classes", "descriptions", path),
    ):
        if value is not None and name not in parameters:
            raise ValueError(f"{flag} needs the default model, not {type(model).__name__}")
    if options.encoder is not None:
        model.set_params(encoder=options.encoder)
    encoder = getattr(model, "encoder", None)
    if path is not None:
        _describe_classes(model, path, options.encoding)
    if encoder is not None and getattr(model, "uses_encoder_", True):
        # The hub's own bars and advice would break into our line of progress.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        with progress("opening the encoder"):  # so that a wrong one fails before a file is read
            saved = _saved(model)
            (
                SentenceEncoder.from_state(saved, encoder) if saved else SentenceEncoder(encoder)
            ).vectors([])


def _saved(model: Any) -> State | None:
    return (model.to_state()["learned"] or {}).get("encoder")


def _describe_classes(model: Any, path: str, encoding: str) -> None:
    if model.encoder is None:
        raise ValueError("--classes needs --encoder, such as --encoder Xenova/all-MiniLM-L6-v2")
    if path == "-":
        raise ValueError("--classes needs the name of a file")
    descriptions = read_descriptions(path, encoding)
    if _saved(model) is None:
        model.set_params(descriptions=descriptions)
    elif descriptions != {str(k): text for k, text in (model.descriptions or {}).items()}:
        warn(f"{path} is not used: a saved model keeps the descriptions that it began with")


def describe_encoder(model: Any) -> list[str]:
    if "encoder" not in model.get_params():
        return []
    if (state := _saved(model)) is None:
        return [f"Encoder: {model.encoder}"] * (model.encoder is not None)
    facts = [state["name"] or "a Python object, which the file does not hold"]
    if state["dimensions"]:
        facts.append(f"{state['dimensions']:,} dimensions")
    if state["checksum"]:
        facts.append(f"checksum {state['checksum'][:12]}")
    return [f"Encoder: {', '.join(facts)}"]
