"""`cautious text`: learn from the labelled rows, and fill in the blank ones."""

import copy
import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from .._io.documents import Documents, RecordReader
from .._io.labels import Classes, check_enough
from .._io.outputs import Results, writing_table
from .._loading import load_as
from .._online.linear import AROW, PassiveAggressive, Perceptron
from .._online.maxi import MaxI
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from ._encoders import set_encoder
from ._learner import Learner
from ._models import check_options, draw_report, save, set_memory, settle_tags
from ._reading import documents_for, records_for
from ._signals import unbroken
from ._spool import Spool
from ._summary import describe_columns, describe_reasons, describe_rows
from ._tagging import TagLearner
from ._targets import check_named, describe_targets, flags_given, set_targets
from ._terminal import progress, say

_LINEAR = {"perceptron": Perceptron, "passive-aggressive": PassiveAggressive, "arow": AROW}
_STREAM_SAMPLE = 1000  # rows that a new model waits for, to decide what the columns of --use are


def _model(options: Namespace) -> Any:
    if options.load:
        model = load_as(options.load, ["texts", "counts"], "a model of text", options.encoder)
        model._check_reads_text(options.load)
    elif options.tags:
        model = TextTagger(random_state=options.seed)
    elif options.algorithm in _LINEAR:
        model = _LINEAR[options.algorithm](random_state=options.seed)
    else:
        model = MaxI() if options.algorithm == "maxi" else TextClassifier(random_state=options.seed)
    settle_tags(options, model)
    if not model._capabilities.has_targets and (flags := flags_given(options, "scores", "why")):
        raise ValueError(
            f"{flags[0]} needs the default model: {type(model).__name__} has no probabilities"
        )
    set_memory(model, options)
    set_encoder(model, options)
    return model


def run(options: Namespace) -> None:
    check_options(options, options.documents)
    model = _model(options)
    learner = (TagLearner if options.tags else Learner)(model, explains=options.why)
    is_stream = options.documents == "-"
    if is_stream and sys.stdin and sys.stdin.isatty():
        raise ValueError("name a file of texts, or pipe them to standard input")
    if is_stream and options.scores and not learner.classes():
        raise ValueError("--scores on standard input needs --load, to know its columns in advance")
    budget = getattr(model, "budget", None)
    if learner.model._capabilities.has_targets:
        model.set_params(budget=1.0)  # every label in the file is paid for already

    def save_model() -> None:
        if learner.model._capabilities.has_targets:
            model.set_params(budget=budget)
        model._note_reads_text()
        save(model, options.save)

    @contextmanager
    def saving_what_is_learned() -> Iterator[None]:
        """A stream cannot be read again, so its lessons are kept however it ends."""
        try:
            yield
        except BaseException:
            if is_stream and options.save and learner.n_learned:
                with unbroken:
                    save_model()
                    say(
                        f"Saved {options.save}, which learned {learner.n_learned:,} rows until then"
                    )
            raise

    with writing_table(options.output) as (writer, file):
        classes = learner.classes() if options.scores else ()
        results = Results(writer, file, classes, why=options.why, are_tags=options.tags)
        needs_labels = not (options.load or options.classes)
        documents = documents_for(model, options, needs_labels=needs_labels, on_wait=file.flush)
        with saving_what_is_learned():
            records = (_stream if is_stream else _whole_file)(options, learner, documents, results)
        if is_stream:
            check_enough(documents.name, learner.classes(), are_tags=options.tags)
        with saving_what_is_learned():
            if is_stream and not options.load:
                check_named(options, learner.classes())
            results.begin()
            summary = [
                describe_rows(results),
                *describe_reasons(results),
                *describe_targets(model) * bool(options.load),
                *(describe_columns(uses) if (uses := records.uses()) else ()),
                *learner.describe(options.load),
            ]
            max_error = getattr(model, "max_error", None)
            draw_report(
                options, model, summary, lambda: (learner.checks(), learner.curve, max_error)
            )
        if options.save:
            with unbroken:
                save_model()
    say(*summary)


def _keep(options: Namespace, documents: Documents, results: Results) -> None:
    if options.keep:
        results.keep(documents.names, [documents.id, *documents.labels])


def _stream(
    options: Namespace, learner: Learner, documents: Documents, results: Results
) -> RecordReader:
    """Each row is answered as it comes, from the labels before it."""
    name, rows = documents.name, iter(documents)
    classes = Classes(name, learner.classes())
    set_targets(learner.model, options, learner.classes() or None)
    with progress(
        "reading",
        lambda: f"{results.n_given + results.n_guessed:,} rows",
        is_quiet=results.on_screen,
    ):
        first = list(
            itertools.islice(rows, _STREAM_SAMPLE if options.use and not options.load else 1)
        )
        records = records_for(learner.model, documents, first)
        _keep(options, documents, results)
        for document in itertools.chain(first, rows):
            x, labels = records(document), [classes(own, document.line) for own in document.labels]
            if results.classes and not {*labels} <= {*results.classes}:
                raise ValueError(
                    f"{name} line {document.line}: --scores has no column for a new class"
                )
            if document.is_labelled:
                with unbroken:
                    learner.answer(x, labels)
                results.given(document.id, labels, document.cells)
            else:
                with unbroken:
                    guess = learner.guess(x)
                results.guessed(document.id, guess, document.cells)
    return records


def _whole_file(
    options: Namespace, learner: Learner, documents: Documents, results: Results
) -> RecordReader:
    """Check every row, learn the labelled ones in a random order, then fill in the rest."""
    name, file = documents.name, documents.file
    classes, seen = Classes(name, learner.classes()), dict.fromkeys(learner.classes())
    with closing(Spool(options.seed)) as spool:
        with progress(f"reading {name}", lambda: f"{spool.n_labelled + spool.n_blank:,} rows"):
            for document in documents:
                seen |= dict.fromkeys(classes(label, document.line) for label in document.labels)
                needs_cells = file.keep or file.use or len(documents.texts) > 1
                spool.add(document if needs_cells else document._replace(cells={}))
        check_enough(name, seen, are_tags=options.tags)
        set_targets(learner.model, options, seen)
        records = records_for(learner.model, documents, spool.sample())
        with progress("learning", lambda: f"{learner.n_learned:,} rows"):
            rows = ((records(d), [classes(k, d.line) for k in d.labels]) for d in spool.labelled())
            learner.study(rows, spool.n_labelled)
        if not learner.classes():
            raise ValueError(f"{name}: no labelled row has any words; is --text the right column?")
        results.classes = learner.classes() if options.scores else ()
        _keep(options, documents, results)
        if (
            options.save and not learner.model._capabilities.has_targets
        ):  # `decide` would change the saved model
            learner = Learner(copy.deepcopy(learner.model))
        batches = ([*map(records, batch)] for batch in spool.blanks(len(seen)))
        guesses = (each for X in batches for each in learner.guess_all(X, results.classes))
        with progress(
            "filling in", lambda: f"{results.n_guessed:,} rows", is_quiet=results.on_screen
        ):
            for document in spool.rows():
                if document.is_labelled:
                    labels = [classes(label, document.line) for label in document.labels]
                    results.given(document.id, labels, document.cells)
                else:
                    results.guessed(document.id, next(guesses), document.cells)
    return records
