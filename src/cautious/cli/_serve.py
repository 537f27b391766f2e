"""`cautious serve`: answer over HTTP, and ask a person in the browser about the rest."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._active.chat_teacher import ChatTeacher
from .._active.pool import Pool
from .._active.store.database import database_path
from .._active.store.decisions import Retention
from .._active.store.files import ModelFiles, open_files
from .._active.store.text_model import LabelledTextModel
from .._io.labels import Classes
from .._io.outputs import check_outputs
from .._io.table import clean_label, listed
from .._protocol import OnlineEventModel, OnlineTextClassifier, targets_of
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from .._utils.extras import missing_extra
from .._utils.messages import warn
from ._labelled import read_pool, set_encoder_and_classes
from ._options import flags_among, set_memory, set_targets
from ._summary import describe_targets
from ._teacher_options import bound_of, has_teacher, open_teacher, timeout_of
from ._terminal import progress, say

try:
    from .._serve.app import create_app
    from .._serve.event_service import EventService
    from .._serve.middleware import Access, is_loopback
    from .._serve.server import listen, serve
    from .._serve.taught_service import TaughtService
    from .._serve.text_service import TextService
except ModuleNotFoundError as error:
    raise missing_extra("serve", "serve") from error

_TOKEN_VARIABLE = "CAUTIOUS_TOKEN"
_TEACHER_RETRIES = 2  # a client is waiting, and a person can take the row
_MIN_CALL_SECONDS = 60  # a call outlasts the request that waits for it, since it is paid for anyway


def run(options: Namespace) -> None:
    _read_access(options)  # before anything listens
    with listen(options.host, options.port) as listener, open_app(options) as app:
        is_ipv6 = ":" in options.host
        host = f"[{options.host}]" if is_ipv6 else options.host
        url = f"http://{host}:{listener.getsockname()[1]}/"
        serve(app, listener, on_start=lambda: say(f"Serving {options.model} at {url}"))


@contextmanager
def open_app(options: Namespace) -> Iterator[Any]:
    """Yield the ASGI application, and hold the lock on the model's files meanwhile."""
    access = _read_access(options)
    if options.model == "-" or options.documents == "-":
        raise ValueError("serve needs the names of files, not standard input")
    outputs = {"MODEL": options.model, "its database": str(database_path(options.model))}
    check_outputs([options.documents, options.classes], outputs)
    teacher = _open_teacher(options) if has_teacher(options) else None
    retention = Retention(options.max_questions, options.max_age)
    with open_files(options.model, say, options.encoder, retention, allows_events=True) as files:
        if files.event_model is None:
            yield create_app(_start_text_service(files, options, teacher), access)
        else:
            yield create_app(_start_event_service(files, files.event_model, options), access)


def _open_teacher(options: Namespace) -> ChatTeacher:
    flags = ["--pool"] if options.documents else flags_among(options, "tags", "budget")
    if flags:
        raise ValueError(f"{flags[0]} does not go with --teacher")
    timeout = max(timeout_of(options), _MIN_CALL_SECONDS)
    return open_teacher(options, timeout=timeout, max_retries=_TEACHER_RETRIES)


def _read_access(options: Namespace) -> Access:
    token = os.environ.get(_TOKEN_VARIABLE, "").strip() or None
    if not token and (options.allow_host or not is_loopback(options.host)):
        flag = "--allow-host" if options.allow_host else f"--host {options.host}"
        raise ValueError(
            f"{flag} lets other machines in, so it needs a token; set {_TOKEN_VARIABLE}"
        )
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError(f"{_TOKEN_VARIABLE} must be printable ASCII, or a browser cannot send it")
    return Access(token, [options.host, *options.allow_host])


def _start_event_service(
    files: ModelFiles, model: OnlineEventModel, options: Namespace
) -> EventService:
    text_options = {
        "--pool": options.documents,
        "--budget": options.budget,
        "--tags": options.tags or None,
        "--teacher": options.teacher,
        "--encoder": options.encoder,
        "--classes": options.classes,
        "--max-memory": options.max_memory,
        "--text": options.text or None,
        "--use": options.use or None,
    }
    for flag, value in text_options.items():
        if value is not None:
            raise ValueError(f"{flag} is for texts, and {options.model} is a model of events")
    set_targets(model, options, model.classes_.tolist())
    with progress("catching up with the stored events"):
        service = EventService(files.start_events(model), options.seed)
    figures = service.figures()
    say(
        f"{type(model).__name__}: {figures.n_decided:,} events and {figures.n_learned:,} verdicts "
        f"are stored; the risk is that of {listed(service.risky_classes)}",
        *describe_targets(model),
    )
    return service


def _start_text_service(
    files: ModelFiles, options: Namespace, teacher: ChatTeacher | None
) -> TextService:
    model = files.model
    if model is None:
        model_class = TextTagger if options.tags else TextClassifier
        model = model_class(random_state=options.seed)
    _check_options(model, options)
    allowed_classes = set_encoder_and_classes(model, options)
    _apply_options(model, options)
    pool_file = read_pool(model, options) if options.documents else None
    with progress("catching up with the stored labels"):
        labelled = files.start(model, pool_file)
    labelled.allowed_classes = allowed_classes
    pool = None
    if pool_file:
        # A pool is assessed as a batch, so a target cannot wait for its class to appear.
        targets_of(model).check_classes(labelled.model._class_sizes())
        pool = Pool(labelled, pool_file, options.seed)
    if teacher:
        service, terms = _taught_service(labelled, teacher, options)
    else:
        service, terms = TextService(labelled, pool, options.seed), describe_targets(model)
    n_learned = service.model.status().n_learned
    n_classes = len(service.model._class_sizes())
    summary = f"{type(model).__name__}: {n_learned:,} labels, {n_classes:,} classes"
    say(summary, *terms)
    return service


def _taught_service(
    labelled: LabelledTextModel, teacher: ChatTeacher, options: Namespace
) -> tuple[TextService, list[str]]:
    """Return the service, and the lines that state its bound."""
    if targets_of(labelled.model).any:
        warn(f"the error targets of {options.model} do not apply while there is a teacher")
    share, assurance = bound_of(options)
    service = TaughtService(
        labelled,
        options.seed,
        teacher,
        max_disagreement=share,
        assurance=assurance,
        max_calls=options.max_calls,
        patience=timeout_of(options),
    )
    bound = f"at most {share:.1%} of the labels differ from its own, with {assurance:.0%} assurance"
    return service, [f"Teacher: {teacher.model}; {bound}"]


def _check_options(model: OnlineTextClassifier, options: Namespace) -> None:
    if model._capabilities.is_multilabel:
        single_label_options = {
            "--pool": options.documents,
            "--teacher": options.teacher,
            "--max-class-error": options.max_class_error,
            "--max-miss": options.max_miss,
        }
        for flag, value in single_label_options.items():
            if value is not None:
                raise ValueError(f"{flag} is not for tags")
    elif options.tags:
        raise ValueError(f"{options.model} holds {type(model).__name__}, so leave out --tags")
    for flag, value in {"--text": options.text, "--use": options.use}.items():
        if value and not options.documents:
            raise ValueError(f"{flag} names columns of --pool; a request brings its own fields")


def _apply_options(model: OnlineTextClassifier, options: Namespace) -> None:
    """Replace the model's parameters by the options that were given."""
    set_memory(model, options)
    classes = list(model._class_sizes())
    if not options.teacher:  # whose bound --assurance then is for
        set_targets(model, options, classes + _awaited_classes(options, classes))
    if options.budget is not None:
        model.set_params(budget=options.budget)


def _awaited_classes(options: Namespace, classes: list[Any]) -> list[Any]:
    """Return the classes that have a target but no label yet, with a warning if there are any."""
    targets = [*(options.max_class_error or ()), *(options.max_miss or ())]
    spelling = Classes(options.model, classes)
    named = {spelling.get(clean_label(name)) for name, _ in targets if name is not None}
    awaited = sorted(named - set(classes))
    if awaited:
        warn(f"a target names {listed(awaited)}, which {options.model} has not learned yet")
    return awaited
