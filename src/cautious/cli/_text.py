"""`cautious text`: learn from the labelled rows, and fill in the blank ones.

Standard input is answered row by row. A file is first copied to a `Spool`, so that all its labels
can be learned before any blank is filled in. A `Learner` hides which kind of model does the work.
"""

import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from .._io.batches import take
from .._io.documents import Document, DocumentBatch, Documents, RecordReader
from .._io.labels import Classes, check_enough
from .._io.outputs import (
    ResultColumns,
    ResultRow,
    Results,
    check_row_count,
    limits_rows,
    writing_table,
)
from .._loading import load_as
from .._online.linear import AROW, PassiveAggressive, Perceptron
from .._online.maxi import MaxI
from .._protocol import targets_of
from .._text.classifier import TextClassifier
from .._text.folds import MAX_FOLD_LABELS
from .._text.tagger import TextTagger
from . import _teacher
from ._audit import Audit, check_audit, describe_next_steps, write_audit
from ._options import (
    check_files,
    check_fitted,
    check_replaceable,
    check_target_classes,
    flags_given,
    set_encoder,
    set_memory,
    set_targets,
    set_unlabelled,
    settle_tags,
)
from ._report import check_report, write_report
from ._spool import Spool
from ._summary import (
    describe_columns,
    describe_reasons,
    describe_rows,
    describe_targets,
    describe_unlabelled,
    describe_weak_labels,
)
from ._teacher_options import has_teacher
from ._terminal import progress, say, unbroken
from ._text_files import documents_for, records_for, weak_labels_of
from ._text_learners import ClassLearner, DefaultLearner, Learner, PaperLearner, TagLearner

_LINEAR_MODELS = {"perceptron": Perceptron, "passive-aggressive": PassiveAggressive, "arow": AROW}
_STREAM_SAMPLE = 1000  # rows that a new model waits for, to infer the types of --use's columns


def run(options: Namespace) -> None:
    if has_teacher(options):
        _teacher.run(options)
        return
    only_calibrates = options.documents is None and options.calibrate and options.save
    if options.documents is None:
        options.documents = "-"
    check_files(options, options.documents)
    check_report(options.report)
    learner = _open_learner(options)
    check_audit(options, learner.model)
    if options.calibrate:
        learner.audit = Audit(options, learner.model)

    if options.audit:
        summary = _draw_audit(options, learner)
    elif only_calibrates:
        summary = _calibrate_saved(options, learner)
    else:
        summary = _fill_in(options, learner)
    say(*summary)


def _fill_in(options: Namespace, learner: Learner) -> list[str]:
    """Write the results, save the model if that is wanted, and return the summary."""
    if options.documents == "-":
        _check_stream(options, learner)
        process = _process_stream
    else:
        process = _process_file

    with writing_table(options.output) as (writer, file):
        scored_classes = learner.classes() if options.scores else ()
        results = Results(writer, file, scored_classes, why=options.why, are_tags=options.tags)
        needs_labels = not (options.load or options.classes)
        documents = documents_for(
            learner.model, options, needs_labels=needs_labels, on_wait=results.flush
        )
        summary = process(options, learner, documents, results)
        _save(options, learner)
    return summary


def _save(options: Namespace, learner: Learner) -> None:
    if options.save:
        check_replaceable(learner.model, options)
        with unbroken:
            learner.save(options.save)


def _open_learner(options: Namespace) -> Learner:
    """Load or make the model, apply the options to it, and wrap it in the learner for its kind."""
    if options.load:
        model = load_as(options.load, ["texts", "counts"], "a model of text", options.encoder)
        model._check_reads_text(options.load)
    else:
        model = _new_model(options)
    settle_tags(options, model)

    learner_type: type[Learner]
    if options.tags:
        learner_type = TagLearner
    elif model._capabilities.has_targets:
        learner_type = ClassLearner
    else:
        learner_type = PaperLearner
        if flags := flags_given(options, "scores", "why"):
            raise ValueError(
                f"{flags[0]} needs the default model: {type(model).__name__} has no probabilities"
            )
    if options.weak_label and learner_type is not ClassLearner:
        raise ValueError(f"--weak-label needs the default model, not {type(model).__name__}")
    set_memory(model, options)
    set_encoder(model, options)
    set_unlabelled(model, options)
    return learner_type(model, explains=options.why)


def _new_model(options: Namespace) -> Any:
    if options.tags:
        return TextTagger(random_state=options.seed)
    if options.algorithm in _LINEAR_MODELS:
        return _LINEAR_MODELS[options.algorithm](random_state=options.seed)
    if options.algorithm == "maxi":
        return MaxI()
    return TextClassifier(random_state=options.seed)


def _keep_input_columns(options: Namespace, documents: Documents, results: Results) -> None:
    if options.keep:
        results.keep(documents.names, [documents.id, *documents.labels])


def _labels_of(document: Document, classes: Classes) -> list[Any]:
    """Return a row's labels, as the model spells them."""
    return [classes(label, document.line) for label in document.labels]


def _conclude(
    options: Namespace, learner: Learner, records: RecordReader, results: Results
) -> list[str]:
    """Write the report if one is wanted, and return the summary."""
    model = learner.model
    results.begin()  # a table with no rows still has its header
    summary = [describe_rows(results), *describe_reasons(results)]
    if options.load:
        summary += describe_targets(model)
    if uses := records.uses():
        summary += describe_columns(uses)
    summary += learner.describe_training()
    is_unlike = learner.finds_unlike(results)
    summary += learner.advice.describe_doubts()
    if model._capabilities.has_targets:
        sizes = model._class_sizes()
        summary += learner.advice.describe_remedies(results, sizes, suggests_audit=is_unlike)
    summary += learner.describe(options.load, is_unlike=is_unlike)
    _write_report(options, learner, summary)
    return summary


def _write_report(options: Namespace, learner: Learner, summary: list[str]) -> None:
    if options.report:
        write_report(options.report, summary, learner.panels())


# An audit, without results


def _draw_audit(options: Namespace, learner: Learner) -> list[str]:
    """Write the rows of --audit, and return the summary. A model is trained only to be saved."""
    if options.documents == "-":
        _check_stream(options, learner)
    options.keep = True  # a person may need any column
    needs_labels = not (options.load or options.classes)
    documents = documents_for(learner.model, options, needs_labels=needs_labels)
    with (
        closing(Spool(options.seed)) as spool,
        writing_table(options.output, encoding=options.encoding) as (writer, _),
    ):
        classes = Classes(documents.name, learner.classes())
        file_classes = _fill_spool(spool, documents, classes, learns_weak=not options.load)
        if not spool.n_blank:
            raise ValueError(f"{documents.name}: every row has a label, so none is left to audit")
        if options.save:
            _train(options, learner, documents, spool, classes, file_classes)
        column = write_audit(writer, documents, spool.random_blanks(options.audit))
        _save(options, learner)
    return describe_next_steps(options, min(options.audit, spool.n_blank), spool.n_blank, column)


def _calibrate_saved(options: Namespace, learner: Learner) -> list[str]:
    """Calibrate the model of --load and save it, with no other input. Returns the summary."""
    if options.output:
        raise ValueError("-o needs texts to fill in; name their file, or - for standard input")
    check_fitted(learner.model, options.load)
    set_targets(learner.model, options, learner.classes())
    learner.calibrate()
    summary = [
        *describe_targets(learner.model),
        *learner.describe_training(),
        *learner.advice.describe_doubts(),
        *learner.describe(options.load),
    ]
    _write_report(options, learner, summary)
    _save(options, learner)
    return summary


# Standard input


def _check_stream(options: Namespace, learner: Learner) -> None:
    if sys.stdin and sys.stdin.isatty():
        raise ValueError("name a file of texts, or pipe them to standard input")
    if options.weak_label:
        raise ValueError("--weak-label needs the name of a file, and not standard input")
    if options.scores and not learner.classes():
        raise ValueError("--scores on standard input needs --load, to know its columns in advance")


def _process_stream(
    options: Namespace, learner: Learner, documents: Documents, results: Results
) -> list[str]:
    """Answer each row as it comes, from the labels before it. Returns the summary."""
    with _saving_on_failure(learner, options):
        records = _answer_stream(options, learner, documents, results)
    # A model with too few classes is not worth saving.
    check_enough(documents.name, learner.classes(), are_tags=options.tags)
    with _saving_on_failure(learner, options):
        if not options.load:
            check_target_classes(options, learner.classes())
        return _conclude(options, learner, records, results)


@contextmanager
def _saving_on_failure(learner: Learner, options: Namespace) -> Iterator[None]:
    """Save what was learned however the block ends, since a stream cannot be read again."""
    try:
        yield
    except BaseException:
        if options.save and learner.n_learned:
            with unbroken:
                try:
                    _save(options, learner)
                    say(
                        f"Saved {options.save}, which learned {learner.n_learned:,} rows until then"
                    )
                except ValueError as refusal:  # which must not hide why the stream ended
                    say(f"Not saved: {refusal}")
        raise


def _answer_stream(
    options: Namespace, learner: Learner, documents: Documents, results: Results
) -> RecordReader:
    rows = iter(documents)
    classes = Classes(documents.name, learner.classes())
    set_targets(learner.model, options, learner.classes() or None)
    if learner.audit:
        check_fitted(learner.model, options.load)
        learner.calibrate()
    n_awaited = _STREAM_SAMPLE if options.use and not options.load else 1

    def rows_done() -> str:
        return f"{results.n_given + results.n_filled_in:,} rows"

    def answer(document: Document) -> ResultRow | list[Any]:
        x = records(document)
        if not document.is_labelled:
            with unbroken:
                return learner.predict_row(x, results.classes)
        labels = _labels_of(document, classes)
        if results.classes and not set(labels) <= set(results.classes):
            raise ValueError(
                f"{documents.name} line {document.line}: --scores has no column for a new class"
            )
        with unbroken:
            learner.learn_row(x, labels)
        return labels

    with progress("reading", rows_done, is_quiet=results.on_screen):
        first_rows = list(itertools.islice(rows, n_awaited))
        records = records_for(learner.model, documents, first_rows)
        _keep_input_columns(options, documents, results)
        results.write_rows(
            (document.id, answer(document), document.cells)
            for document in itertools.chain(first_rows, rows)
        )
    return records


# A whole file


def _process_file(
    options: Namespace, learner: Learner, documents: Documents, results: Results
) -> list[str]:
    """Read every row, train the model, and fill in the blank labels. Returns the summary."""
    classes = Classes(documents.name, learner.classes())
    if limits_rows(options.output):
        check_row_count(options.output, documents.count_rows() or 0)
    with closing(Spool(options.seed)) as spool:
        file_classes = _fill_spool(spool, documents, classes, learns_weak=not options.load)
        check_row_count(options.output, len(spool))
        records = _train(options, learner, documents, spool, classes, file_classes)
        learner.calibrate()

        results.classes = learner.classes() if options.scores else ()
        _keep_input_columns(options, documents, results)
        predictor = learner.detached() if options.save else learner

        def predict(batch: DocumentBatch) -> ResultColumns:
            weak_labels = weak_labels_of(batch.documents(), classes) if options.weak_label else None
            return predictor.predict_batch(records.of_batch(batch), results.classes, weak_labels)

        batches = spool.with_predictions(
            predict, len(learner.classes()), may_shuffle=targets_of(learner.model).any
        )
        with progress(
            "filling in", lambda: f"{results.n_filled_in:,} rows", is_quiet=results.on_screen
        ):
            for batch, predicted in batches:
                _write_batch(batch, predicted, classes, results, learner.audit, records)
    return _conclude(options, learner, records, results)


def _train(
    options: Namespace,
    learner: Learner,
    documents: Documents,
    spool: Spool,
    classes: Classes,
    file_classes: list[Any],
) -> RecordReader:
    """Fit a new default model on few labels. Otherwise, learn the labels in a random order."""
    all_classes = dict.fromkeys([*learner.classes(), *file_classes])
    check_enough(documents.name, all_classes, are_tags=options.tags)
    set_targets(learner.model, options, all_classes)
    records = records_for(learner.model, documents, spool.sample())
    examples = ((records(row), _labels_of(row, classes)) for row in spool.labelled())

    has_few_labels = file_classes and spool.n_labelled <= MAX_FOLD_LABELS
    can_fit = not options.load and has_few_labels and spool.labelled_rows_fit_in_memory
    learns_weak = options.weak_label and not options.load
    if (can_fit or learns_weak) and isinstance(learner, DefaultLearner):
        rows = list(spool.rows_to_fit())
        X = list(map(records, rows))
        y = [_labels_of(row, classes) if row.is_labelled else None for row in rows]
        with progress("learning"):
            learner.fit(X, y, weak_labels_of(rows, classes) if learns_weak else None)
            is_estimated = learner.fold_report and not options.report
            if learner.classes() and not is_estimated and not learns_weak:
                learner.estimate_prequentially(examples, spool.n_labelled)
    else:
        with progress("learning", lambda: f"{learner.n_learned:,} rows"):
            learner.learn_all(examples, spool.n_labelled)
    if not learner.classes():
        raise ValueError(
            f"{documents.name}: no labelled row has any words; is --text the right column?"
        )
    if learner.fold_report and learner.fold_report.weak:
        learner.notes = describe_weak_labels(learner.fold_report.weak)
    elif not options.load and getattr(learner.model, "use_unlabelled", False):
        learner.notes = describe_unlabelled(learner.fold_report, spool.n_labelled, spool.n_blank)
    return records


def _fill_spool(
    spool: Spool, documents: Documents, classes: Classes, *, learns_weak: bool
) -> list[Any]:
    """Check and store every row. Returns the distinct labels, in the order of first appearance."""
    labels: dict[Any, None] = {}

    def checked(batch: DocumentBatch) -> DocumentBatch:
        names = batch.labels
        if batch.weak_labels and learns_weak:
            pairs = zip(names, batch.weak_labels, strict=True)
            names = [(*(true or ()), *filter(None, [weak])) for true, weak in pairs]
        for line, row_names in itertools.compress(zip(batch.lines, names, strict=True), names):
            for name in row_names or ():
                labels[classes(name, line)] = None
        return batch

    with progress(f"reading {documents.name}", lambda: f"{documents.n_read:,} rows"):
        spool.fill(map(checked, documents.batches(needs_all_cells=False)))
    return list(labels)


def _write_batch(
    batch: DocumentBatch,
    predicted: ResultColumns | None,
    classes: Classes,
    results: Results,
    audit: Audit | None,
    records: RecordReader,
) -> None:
    """Write some rows. One that was audited gets the label that the person gave it."""
    given = [labels and list(map(classes.get, labels)) for labels in batch.labels]
    if audit and predicted:
        blanks = [(n, row) for n, row in enumerate(batch.documents()) if not row.is_labelled]
        for position, document in blanks:
            given[position] = audit.labels_of(document, records)
        unaudited = [given[position] is None for position, _ in blanks]
        predicted = take(predicted, np.flatnonzero(unaudited))
    results.write(batch.ids, given, predicted, batch.cells)
