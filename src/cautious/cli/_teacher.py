"""`cautious text --teacher`: fill in the blank labels as an LLM would, for a part of the calls."""

from argparse import Namespace
from collections import Counter
from itertools import compress
from typing import Any

from .._active.cascade import Cascade
from .._active.cascade_pool import CascadeResult
from .._active.chat_teacher import ChatTeacher
from .._active.store.database import database_path
from .._active.store.pool_file import PoolFile
from .._active.store.rows import row_key
from .._io.labels import Classes
from .._io.outputs import ResultRow, Results, check_outputs, check_row_count, writing_table
from .._io.table import listed
from .._loading import load_as
from .._text.classifier import TextClassifier
from .._utils.messages import warn
from ._audit import USUAL_AUDIT
from ._labelled import read_pool, set_encoder_and_classes
from ._options import check_files, check_replaceable, flags_among, save_model, set_memory
from ._teacher_options import bound_of, open_teacher, timeout_of
from ._terminal import progress, say, unbroken

_NOT_WITH_TEACHER = (
    "tags",
    "algorithm",
    "audit",
    "calibrate",
    "weak_label",
    "scores",
    "why",
    "report",
    "no_unlabelled",
)


def run(options: Namespace) -> None:
    store = _check_options(options)
    teacher = open_teacher(options, timeout=timeout_of(options))
    model = _open_model(options)
    file = read_pool(model, options)
    check_row_count(options.output, len(file.rows))
    y = _given_labels(file, teacher, model, options)
    max_disagreement, assurance = bound_of(options)
    cascade = Cascade(
        teacher,
        model=model,
        max_disagreement=max_disagreement,
        assurance=assurance,
        max_calls=options.max_calls,
        store=store,
        random_state=options.seed,
    )
    X = [file.read(document) for document in file.documents]
    with progress("labelling", lambda: _usage(teacher, cascade)):
        result = cascade.label(X, y)
    _write(options, file, result)
    say(*_summary(X, result, cascade, teacher))
    if options.save:
        _save(cascade.model_, options)


def _check_options(options: Namespace) -> str:
    """Refuse, before anything is paid for, what would fail afterwards. Returns the store."""
    if options.documents in (None, "-"):
        raise ValueError("--teacher needs the name of a file; for live texts, use cautious serve")
    if flags := flags_among(options, *_NOT_WITH_TEACHER):
        raise ValueError(f"{flags[0]} does not go with --teacher")
    if options.store in ("", "-"):
        raise ValueError("--store needs the name of a file")
    check_files(options, options.documents)
    store = options.store or str(database_path(options.documents))
    others = options.documents, options.classes, options.load, options.save, options.output
    check_outputs(others, {"--store": store})
    return store


def _open_model(options: Namespace) -> Any:
    if options.load:
        model = load_as(options.load, ["texts"], "a TextClassifier", options.encoder)
        model._check_reads_text(options.load)
    else:
        model = TextClassifier(random_state=options.seed)
    set_memory(model, options)
    set_encoder_and_classes(model, options)
    return model


def _given_labels(
    file: PoolFile, teacher: ChatTeacher, model: Any, options: Namespace
) -> list[Any]:
    """Return each row's label from the file, or None."""
    classes = Classes(file.name, teacher.classes)
    y = []
    for row in file.rows:
        if len(row.labels) > 1:
            raise ValueError(f"{file.name} line {row.line}: --teacher takes one label for a row")
        y.append(classes(row.labels[0], row.line) if row.labels else None)
    if others := {*y, *model._class_sizes()} - {*teacher.classes, None}:
        names = listed(sorted(others, key=str))
        warn(f"{options.classes} lacks {names}, so the teacher never gives that label")
    return y


def _usage(teacher: ChatTeacher, cascade: Cascade) -> str:
    return (
        f"{cascade.n_calls_:,} calls, {teacher.n_input_tokens:,} tokens in and "
        f"{teacher.n_output_tokens:,} out"
    )


def _write(options: Namespace, file: PoolFile, result: CascadeResult) -> None:
    predictions = zip(
        result.labels.tolist(),
        result.confidence.tolist(),
        result.abstained.tolist(),
        result.sources.tolist(),
        strict=True,
    )
    outcomes = (
        [label] if source == "given" else ResultRow(label, confidence, abstain, {}, source=source)
        for label, confidence, abstain, source in predictions
    )
    with writing_table(options.output) as (writer, output):
        results = Results(writer, output, has_sources=True)
        if options.keep:
            results.keep(file.columns, file.role_keys)
        results.begin()
        results.write_rows(
            (row.id, outcome, row.cells) for row, outcome in zip(file.rows, outcomes, strict=True)
        )


def _summary(
    X: list[Any], result: CascadeResult, cascade: Cascade, teacher: ChatTeacher
) -> list[str]:
    n_abstained = int(result.abstained.sum())
    counts = Counter(result.sources[~result.abstained].tolist())
    rows = (
        f"Rows: {counts['given']:,} labelled by people, {counts['teacher']:,} by the teacher, "
        f"{counts['model']:,} by the model"
    )
    n_blank = len(result) - counts["given"]
    n_bought = len(
        {row_key(x) for x in compress(X, result.sources == "teacher")}
    )  # copies are free
    n_saved = n_blank - n_abstained - n_bought
    unfinished = (
        "  that counts the guesses that abstained; without them it is at most "
        f"{cascade.max_disagreement:.1%}"
    )
    return [
        f"{rows}; abstained on {n_abstained:,}" if n_abstained else rows,
        f"This run: {_usage(teacher, cascade)}. The answers are kept in {cascade.store}",
        f"Calls saved: {n_saved:,} of {n_blank:,} ({n_saved / max(n_blank, 1):.1%})",
        f"Disagreement: at most {result.disagreement:.1%} of all the labels differ from the "
        f"teacher's, with {cascade.assurance:.0%} assurance",
        *([] if result.is_complete else [unfinished]),
        "  that is not the error, since the teacher makes mistakes too. To measure that, have "
        f"people label {USUAL_AUDIT} random rows",
    ]


def _save(model: Any, options: Namespace) -> None:
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{options.save} is not saved, since there is no label to learn from")
    check_replaceable(model, options)
    with unbroken:
        save_model(model, options.save)
