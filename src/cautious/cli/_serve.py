"""`cautious serve`: answer over HTTP, and ask a person in the browser about the rest."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._active.log import database_of
from .._io.labels import Classes
from .._io.outputs import check_outputs
from .._io.table import clean_label, listed
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from .._utils.messages import warn
from ._encoders import set_encoder
from ._models import set_memory
from ._reading import documents_for, records_for, sample_of
from ._summary import describe_columns
from ._targets import describe_targets, set_targets
from ._terminal import progress, say

try:
    from .._serve.app import app_of
    from .._serve.decisions import Limits
    from .._serve.guard import Access, is_loopback
    from .._serve.opening import Files, owning
    from .._serve.pile import Pile
    from .._serve.pool import Pool
    from .._serve.server import listening, serve
    from .._serve.service import Service
except ModuleNotFoundError as error:
    raise ImportError(
        f"serve needs {error.name}, which the extra 'serve' installs: "
        'pip install ".[serve]" in a clone'
    ) from error

TOKEN = "CAUTIOUS_TOKEN"


def run(options: Namespace) -> None:
    with opened(options) as app, listening(options.host, options.port) as listener:
        host = f"[{options.host}]" if ":" in options.host else options.host
        place = f"http://{host}:{listener.getsockname()[1]}/"
        serve(app, listener, lambda: say(f"Serving {options.model} at {place}"))


@contextmanager
def opened(options: Namespace) -> Iterator[Any]:
    """The ASGI application."""
    access = _access(options)
    if options.model == "-" or options.documents == "-":
        raise ValueError("serve needs the names of files, not standard input")
    written = {"MODEL": options.model, "its database": str(database_of(options.model))}
    check_outputs([options.documents, options.classes], written)
    with owning(options.model) as files:
        yield app_of(*_started(files, options), access)


def _started(files: Files, options: Namespace) -> tuple[Service, Pool | None]:
    model = _configured(files.stored_model(options.encoder), options)
    pile = _pile(model, options) if options.documents else None
    limits = Limits(options.max_questions, options.max_age)
    with progress("catching up with the stored labels"):
        service, pool = files.service(model, pile, limits, options.seed, say)
    n_learned, n_classes = service.model.status().n_learned, len(service.model._class_sizes())
    say(
        f"{type(model).__name__}: {n_learned:,} labels, {n_classes:,} classes",
        *describe_targets(model),
    )
    return service, pool


def _access(options: Namespace) -> Access:
    token = os.environ.get(TOKEN, "").strip() or None
    if not token and (options.allow_host or not is_loopback(options.host)):
        flag = "--allow-host" if options.allow_host else f"--host {options.host}"
        raise ValueError(f"{flag} lets other machines in, so it needs a token; set {TOKEN}")
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError(f"{TOKEN} must be printable ASCII, or a browser cannot send it")
    return Access(token, [options.host, *options.allow_host])


def _configured(model: Any, options: Namespace) -> Any:
    """Each option replaces the model's own."""
    if model is None:
        model = (TextTagger if options.tags else TextClassifier)(random_state=options.seed)
    elif options.tags and not model._capabilities.is_multilabel:
        raise ValueError(f"{options.model} holds {type(model).__name__}, so leave out --tags")
    for flag, value in (
        ("--pool", options.documents),
        ("--max-class-error", options.max_class_error),
        ("--max-miss", options.max_miss),
    ):
        if value is not None and model._capabilities.is_multilabel:
            raise ValueError(f"{flag} is not for tags")
    for flag, value in ("--text", options.text), ("--use", options.use):
        if value and not options.documents:
            raise ValueError(f"{flag} names columns of --pool; a request brings its own fields")
    set_memory(model, options)
    set_encoder(model, options)
    classes = [*model._class_sizes()]
    set_targets(model, options, classes + _awaited(options, classes))
    return model if options.budget is None else model.set_params(budget=options.budget)


def _awaited(options: Namespace, classes: list[Any]) -> list[Any]:
    """The classes that have a target, but have yet to come."""
    pairs = [*(options.max_class_error or ()), *(options.max_miss or ())]
    spelling = Classes(options.model, classes)
    named = {spelling.get(clean_label(name)) for name, _ in pairs if name is not None}
    if awaited := sorted(named - {*classes}):
        warn(f"a target names {listed(awaited)}, which {options.model} has not learned yet")
    return awaited


def _pile(model: Any, options: Namespace) -> Pile:
    with progress("reading"):
        rows = list(reader := documents_for(model, options, needs_labels=False))
        records = records_for(model, reader, sample_of(rows))
        documents = [*map(records.reduced, rows)]
    if uses := records.uses():
        say(*describe_columns(uses))
    return Pile(reader.name, rows, documents, records, reader.names, [reader.id, *reader.labels])
