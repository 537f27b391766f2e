"""`cautious text`: learn from the labelled rows, and fill in the blank ones.

Standard input is answered row by row. A file is first copied to a `Spool`, so that all its labels
can be learned before any blank is filled in. A `_Learner` hides which kind of model does the work.
"""

import copy
import itertools
import math
import shlex
import sys
import warnings
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from sklearn.base import clone

from .._io.documents import Document, Documents, RecordReader
from .._io.labels import Classes, check_enough
from .._io.outputs import ResultRow, Results, check_row_count, limits_rows, writing_table
from .._loading import load_as
from .._online.linear import AROW, PassiveAggressive, Perceptron
from .._online.maxi import MaxI
from .._protocol import FoldReport, targets_of
from .._text.classifier import TextClassifier
from .._text.folds import MAX_FOLD_LABELS
from .._text.tagger import TextTagger
from .._utils.labels import NO_TAGS, Labels
from ..evaluation._report import class_table
from ..evaluation._tags import f1_line, score_tags, tag_lines, tag_table
from ..selective._results import Assessment, Decision
from . import _teacher
from ._advice import Advice
from ._audit import Audit, check_audit, describe_next_steps, write_audit
from ._options import (
    check_files,
    check_fitted,
    check_replaceable,
    check_target_classes,
    flags_given,
    save_model,
    set_encoder,
    set_memory,
    set_targets,
    set_unlabelled,
    settle_tags,
)
from ._report import Panel, accuracy_panels, check_report, tag_panels, write_report
from ._spool import Spool
from ._summary import (
    MIN_HELD_OUT,
    NOT_OF_THE_BLANKS,
    TOP_EVIDENCE,
    HeldOutRow,
    describe_accuracy,
    describe_columns,
    describe_misses,
    describe_reasons,
    describe_rows,
    describe_targets,
    describe_unlabelled,
    describe_weak_labels,
    evidence_cell,
    evidence_terms,
    nearest_example,
    report_of,
)
from ._teacher_options import has_teacher
from ._terminal import progress, say, unbroken
from ._text_files import documents_for, records_for, weak_labels_of

#: A model's input for one row, with the row's labels.
_Example = tuple[Any, list[Any]]

_LINEAR_MODELS = {"perceptron": Perceptron, "passive-aggressive": PassiveAggressive, "arow": AROW}
_STREAM_SAMPLE = 1000  # rows that a new model waits for, to infer the types of --use's columns
_PREQUENTIAL = "each predicted before it was learned"
_OUT_OF_FOLD = "each predicted by a model that did not learn its label"
_AUDITED = "those of the audit, which also set the thresholds"

_MOST_HELD_OUT = 5000  # predictions that are kept for the summary, however long the input is
_ENOUGH_HELD_OUT = 250  # a new model is scored on up to half its rows, to reach this many
#: A training batch adds about this fraction, 1 in so many, to the rows that the model has learned.
#: The batch is predicted beforehand, so the estimate is of a model that knows nearly as much.
_LEARNED_PER_BATCH_ROW = 50
_LARGEST_TRAINING_BATCH = 64
_MOST_EXPLAINED_TAGS = 4  # of a row, so that its cell can be read at a glance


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


def _fill_in(options: Namespace, learner: "_Learner") -> list[str]:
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
            learner.model, options, needs_labels=needs_labels, on_wait=file.flush
        )
        summary = process(options, learner, documents, results)
        _save(options, learner)
    return summary


def _save(options: Namespace, learner: "_Learner") -> None:
    if options.save:
        check_replaceable(learner.model, options)
        with unbroken:
            learner.save(options.save)


def _open_learner(options: Namespace) -> "_Learner":
    """Load or make the model, apply the options to it, and wrap it in the learner for its kind."""
    if options.load:
        model = load_as(options.load, ["texts", "counts"], "a model of text", options.encoder)
        model._check_reads_text(options.load)
    else:
        model = _new_model(options)
    settle_tags(options, model)

    learner_type: type[_Learner]
    if options.tags:
        learner_type = _TagLearner
    elif model._capabilities.has_targets:
        learner_type = _ClassLearner
    else:
        learner_type = _PaperLearner
        if flags := flags_given(options, "scores", "why"):
            raise ValueError(
                f"{flags[0]} needs the default model: {type(model).__name__} has no probabilities"
            )
    if options.weak_label and learner_type is not _ClassLearner:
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
    options: Namespace, learner: "_Learner", records: RecordReader, results: Results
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


def _write_report(options: Namespace, learner: "_Learner", summary: list[str]) -> None:
    if options.report:
        write_report(options.report, summary, learner.panels())


# An audit, without results


def _draw_audit(options: Namespace, learner: "_Learner") -> list[str]:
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


def _calibrate_saved(options: Namespace, learner: "_Learner") -> list[str]:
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


def _check_stream(options: Namespace, learner: "_Learner") -> None:
    if sys.stdin and sys.stdin.isatty():
        raise ValueError("name a file of texts, or pipe them to standard input")
    if options.weak_label:
        raise ValueError("--weak-label needs the name of a file, and not standard input")
    if options.scores and not learner.classes():
        raise ValueError("--scores on standard input needs --load, to know its columns in advance")


def _process_stream(
    options: Namespace, learner: "_Learner", documents: Documents, results: Results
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
def _saving_on_failure(learner: "_Learner", options: Namespace) -> Iterator[None]:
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
    options: Namespace, learner: "_Learner", documents: Documents, results: Results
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

    with progress("reading", rows_done, is_quiet=results.on_screen):
        first_rows = list(itertools.islice(rows, n_awaited))
        records = records_for(learner.model, documents, first_rows)
        _keep_input_columns(options, documents, results)
        for document in itertools.chain(first_rows, rows):
            x = records(document)
            if not document.is_labelled:
                with unbroken:
                    prediction = learner.predict_row(x)
                results.write_predicted(document.id, prediction, document.cells)
                continue
            labels = _labels_of(document, classes)
            if results.classes and not set(labels) <= set(results.classes):
                raise ValueError(
                    f"{documents.name} line {document.line}: --scores has no column for a new class"
                )
            with unbroken:
                learner.learn_row(x, labels)
            results.given(document.id, labels, document.cells)
    return records


# A whole file


def _process_file(
    options: Namespace, learner: "_Learner", documents: Documents, results: Results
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

        def predict(batch: list[Document]) -> Iterator[ResultRow]:
            weak_labels = weak_labels_of(batch, classes) if options.weak_label else None
            return predictor.predict_batch(list(map(records, batch)), results.classes, weak_labels)

        predictions = spool.predict_blanks(
            predict,
            len(learner.classes()),
            may_shuffle=targets_of(learner.model).any,
        )
        _write_rows(spool.rows(), classes, predictions, results, learner.audit, records)
    return _conclude(options, learner, records, results)


def _train(
    options: Namespace,
    learner: "_Learner",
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
    if (can_fit or learns_weak) and isinstance(learner, _DefaultLearner):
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
    file = documents.file
    labels: dict[Any, None] = {}
    with progress(f"reading {documents.name}", lambda: f"{len(spool):,} rows"):
        for document in documents:
            for label in document.labels:
                labels[classes(label, document.line)] = None
            if document.weak_label and learns_weak:
                labels[classes(document.weak_label, document.line)] = None
            needs_cells = file.keep or file.use or len(documents.texts) > 1
            spool.add(document if needs_cells else document._replace(cells={}))
    return list(labels)


def _write_rows(
    rows: Iterable[Document],
    classes: Classes,
    predictions: Iterator[ResultRow],
    results: Results,
    audit: Audit | None,
    records: RecordReader,
) -> None:
    """Write every row. `predictions` has an entry for each blank one, in order.

    A row that was audited gets the label that the person gave it.
    """
    with progress(
        "filling in", lambda: f"{results.n_filled_in:,} rows", is_quiet=results.on_screen
    ):
        for document in rows:
            if document.is_labelled:
                results.given(document.id, _labels_of(document, classes), document.cells)
                continue
            prediction = next(predictions)
            audited_labels = audit.labels_of(document, records) if audit else None
            if audited_labels is None:
                results.write_predicted(document.id, prediction, document.cells)
            else:
                results.given(document.id, audited_labels, document.cells)


# The kinds of model


class _Learner(ABC):
    """An online model, with a bounded record of its prequential predictions.

    Every labelled row is predicted before it is learned, which estimates the accuracy without
    setting any label aside. The predictions of a fit's folds, or of an audit, replace those.
    """

    def __init__(self, model: Any, *, explains: bool = False) -> None:
        self.model = model
        self.n_learned = 0  # in this run
        self.advice = Advice(model)
        self.audit: Audit | None = None
        self.fold_report: FoldReport | None = None
        self.notes: list[str] = []  # for the summary, on the training
        self._method = _PREQUENTIAL
        self._tested: list[HeldOutRow] = []  # on the folds or the audit, as `_method` says
        #: For evenly spaced rows, the number learned before each, and whether it was right.
        self.learning_curve: list[tuple[int, bool]] = []
        self._curve_stride = 1
        self._n_learned_before = getattr(model, "n_learned_", 0)
        self._latest: deque[HeldOutRow] = deque(maxlen=_MOST_HELD_OUT)
        self._explains = explains

    def classes(self) -> list[Any]:
        return self.model.classes_.tolist() if self.model.__sklearn_is_fitted__() else []

    def learn_row(self, x: Any, labels: list[Any]) -> None:
        """Decide on a row of a stream, and then learn it."""
        document = self._document(x)
        decision = self.model.decide(document)
        self.model.learn(document, labels, decision)
        confidence = self._confidence(decision)
        self._record(HeldOutRow(tuple(labels), decision.label, confidence, decision.abstain))

    @abstractmethod
    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Learn the `n_rows` labelled rows of a file."""

    def predict_row(self, x: Any) -> ResultRow:
        """Predict a row of a stream, under the thresholds for the traffic before it."""
        runner_up, evidence = self._explain(x)  # first, since a decision may change the model
        decision = self.model.decide(self._document(x))
        scores = dict(zip(decision.classes, decision.scores, strict=True))
        return ResultRow(
            decision.label,
            self._confidence(decision),
            decision.abstain,
            scores,
            decision.reason,
            runner_up,
            evidence,
        )

    @abstractmethod
    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> Iterator[ResultRow]:
        """Predict rows of a file. `scored_classes` is either all the classes, or none."""

    def calibrate(self) -> None:
        """Rest the thresholds on the audit, if there is one, and estimate from its rows."""
        if not self.audit:
            return
        with progress("calibrating"):
            self.audit.calibrate(self.model)
            targets, weak_labels = [targets_of(self.model)], self.audit.weak_labels
            [assessment] = self.model._assess_under(self.audit.X, targets, weak_labels)
        self.advice.note(assessment.warnings)
        self._tested = _held_out_rows(self.audit.y, assessment)
        self._method = _AUDITED

    def detached(self) -> "_Learner":
        """Return a learner whose `predict_batch` leaves this one's model as it is."""
        return self

    def save(self, path: str) -> None:
        self.model._note_reads_text()
        save_model(self.model, path)

    def held_out(self) -> list[HeldOutRow]:
        """Return the predictions from which the accuracy is estimated."""
        return self._tested or list(self._latest)[-self._n_held_out(self.n_learned) :]

    def panels(self) -> list[Panel]:
        """Return the plots of --report."""
        max_error = getattr(self.model, "max_error", None)
        return accuracy_panels(self.model, self.held_out(), max_error, self.learning_curve)

    def finds_unlike(self, results: Results) -> bool:
        """Return whether the blank rows are unlike those that the estimates come from."""
        if self.audit:
            return False
        report = self.fold_report
        if report and report.n_unlabelled and report.accuracies is None:
            return True
        return self.advice.finds_unlike(results)

    def describe_training(self) -> list[str]:
        return [*self.notes, *(self.audit.describe(self.classes()) if self.audit else ())]

    def describe(self, loaded_from: str | None, *, is_unlike: bool = False) -> list[str]:
        """Say how well it predicted.

        `loaded_from` is the file that the model came from, if any. `is_unlike` says that the blank
        rows are unlike the labelled ones.
        """
        held_out = self.held_out()
        if not loaded_from or self.audit:
            return describe_accuracy(held_out, self._method, self.model, is_unlike=is_unlike)
        if not held_out:
            return []
        # A loaded model's rows may have been chosen, or be ones that it already knows.
        n_rows = len(held_out)
        accuracy = sum(row.is_right for row in held_out) / n_rows
        lines = [
            f"While learning {n_rows:,} labelled rows, it predicted {accuracy:.1%} of them right"
        ]
        if accuracy < 0.5:
            lines.append("  that is as expected if they are corrections of its mistakes")
        elif n_rows >= MIN_HELD_OUT:
            report = report_of(held_out)
            lines += [*class_table(report), *describe_misses(report, self.model)]
        return [*lines, *_advise_evaluate(loaded_from)]

    @abstractmethod
    def _confidence(self, decision: Decision) -> float: ...

    def _document(self, x: Any) -> Any:
        return self.model._document(x) if isinstance(x, str) else x

    def _explain(self, x: Any) -> tuple[Any, str]:
        """Return the runner-up and the evidence for --why, if it is wanted."""
        if not (self._explains and self.model.__sklearn_is_fitted__()):
            return None, ""
        explanation = self.model.explain(x, top=TOP_EVIDENCE)
        return explanation.runner_up, evidence_cell(explanation)

    def _record(self, row: HeldOutRow) -> None:
        self._latest.append(row)
        if self.n_learned % self._curve_stride == 0:
            self.learning_curve.append((self._n_learned_before + self.n_learned, row.is_right))
            if len(self.learning_curve) == 2 * _MOST_HELD_OUT:
                self.learning_curve = self.learning_curve[::2]
                self._curve_stride *= 2
        self.n_learned += 1

    def _n_held_out(self, n_rows: int) -> int:
        """Return how many of the last of `n_rows` rows the accuracy is estimated from.

        A new model's early predictions say little about what it became, so it is scored on the
        last quarter of a long input, and the last half of a short one.
        """
        if self._n_learned_before:
            return min(n_rows, _MOST_HELD_OUT)
        of_short_input = min(math.ceil(n_rows / 2), _ENOUGH_HELD_OUT)
        return min(max(n_rows // 4, of_short_input), _MOST_HELD_OUT)


class _PaperLearner(_Learner):
    """MaxI or a linear learner. It has no probabilities, and takes one row at a time."""

    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        for x, labels in examples:
            self.learn_row(x, labels)

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> Iterator[ResultRow]:
        return map(self.predict_row, X)

    def detached(self) -> _Learner:
        return _PaperLearner(copy.deepcopy(self.model))  # since `decide` changes a model

    def _confidence(self, decision: Decision) -> float:
        return 1 / (1 + decision.uncertainty)  # which only ranks


class _DefaultLearner(_Learner):
    """A default model. It has probabilities and error targets, and takes batches."""

    def __init__(self, model: Any, *, explains: bool = False) -> None:
        super().__init__(model, explains=explains)
        self._budget = model.budget
        model.set_params(budget=1.0)  # every label in the input is paid for already

    def fit(self, X: list[Any], y: list[list[Any] | None], weak_labels: Any) -> None:
        """Fit on rows of which some may be blank, and estimate from the folds if there are any."""
        weak = () if weak_labels is None else (weak_labels,)  # which a tagger does not take
        self.fold_report = report = self.model._fit_with_report(X, y, *weak)
        self.n_learned = sum(labels is not None for labels in y)
        if report:
            self._tested = _held_out_rows(_as_lists(report.truth), report.assessment)
            self._method = _OUT_OF_FOLD

    def estimate_prequentially(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Train a clone, for the learning curve and for an estimate where there are no folds."""
        trial = type(self)(clone(self.model))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the fit has issued them
            trial.learn_all(examples, n_rows)
        self.learning_curve = trial.learning_curve
        self._tested = self._tested or trial.held_out()

    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Learn in batches that grow with what the model has learned."""
        n_unscored = n_rows - self._n_held_out(n_rows)
        while batch := list(itertools.islice(examples, self._batch_size())):
            X = [x for x, _ in batch]
            y = [labels for _, labels in batch]
            is_scored = self.n_learned + len(batch) > n_unscored
            if is_scored and self._can_assess():
                held_out = self._test_under_targets(X, y)
            else:
                held_out = self._test_without_answering(X, y)
            for row in held_out:
                self._record(row)
            self.model.partial_fit(X, y)

    def save(self, path: str) -> None:
        self.model.set_params(budget=self._budget)
        super().save(path)

    def _confidence(self, decision: Decision) -> float:
        return 1 - decision.uncertainty

    def _assess_blanks(self, X: list[Any], weak_labels: Any) -> Assessment:
        is_estimated = self._tested or self._latest
        if is_estimated and not self.audit and not targets_of(self.model).any:
            self.advice.try_a_target(X)
        return self.advice.assess(X, weak_labels)

    def _batch_size(self) -> int:
        return min(1 + self.n_learned // _LEARNED_PER_BATCH_ROW, _LARGEST_TRAINING_BATCH)

    def _can_assess(self) -> bool:
        """Return whether the model has classes, including every one that a target names."""
        classes = self.classes()
        return bool(classes) and set(targets_of(self.model).named_classes) <= set(classes)

    def _test_under_targets(self, X: list[Any], y: list[list[Any]]) -> Iterable[HeldOutRow]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # they are about a part of the labels
            assessment = self.model.assess(X)
        return _held_out_rows(y, assessment)

    @abstractmethod
    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        """Return rows that count as abstentions, at no cost in finding thresholds."""


class _ClassLearner(_DefaultLearner):
    """A `TextClassifier`."""

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> Iterator[ResultRow]:
        assessment = self._assess_blanks(X, weak_labels)
        for row, (x, label) in enumerate(zip(X, assessment.labels.tolist(), strict=True)):
            scores = _scores_of(assessment, row, scored_classes)
            runner_up, evidence = self._explain(x)
            yield ResultRow(
                label,
                float(assessment.confidence[row]),
                bool(assessment.abstained[row]),
                scores,
                assessment.reasons[row],
                runner_up,
                evidence,
            )

    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        classes = self.classes()
        if not classes:
            return [HeldOutRow(tuple(labels), None, 0.0, abstained=True) for labels in y]
        return [
            HeldOutRow(tuple(labels), classes[scores.argmax()], scores.max(), abstained=True)
            for labels, scores in zip(y, self.model.predict_proba(X), strict=True)
        ]


class _TagLearner(_DefaultLearner):
    """A `TextTagger`. Its results list the doubtful tags in place of a runner-up."""

    def panels(self) -> list[Panel]:
        return tag_panels(self.held_out())

    def predict_row(self, x: Any) -> ResultRow:
        decision = self.model.decide(x)
        # Before any label there is no prediction, which is not a prediction of no tags.
        tags = decision.label if decision.classes else None
        return ResultRow(
            tags,
            self._confidence(decision),
            decision.abstain,
            dict(zip(decision.classes, decision.scores, strict=True)),
            decision.reason,
            decision.doubtful or None,
            self._evidence(x, decision.label, decision.doubtful),
        )

    def predict_batch(
        self, X: list[Any], scored_classes: Sequence[Any], weak_labels: Any
    ) -> Iterator[ResultRow]:
        assessment = self._assess_blanks(X, weak_labels)
        all_tags = self.classes()
        for row, (x, tags) in enumerate(zip(X, assessment.labels, strict=True)):
            doubtful = []
            if self._explains and assessment.doubtful is not None:
                doubtful = list(itertools.compress(all_tags, assessment.doubtful[row]))
            yield ResultRow(
                tags,
                float(assessment.confidence[row]),
                bool(assessment.abstained[row]),
                _scores_of(assessment, row, scored_classes),
                assessment.reasons[row],
                doubtful or None,
                self._evidence(x, tags, doubtful),
            )

    def describe(self, loaded_from: str | None, *, is_unlike: bool = False) -> list[str]:
        held_out = self.held_out()
        if self.audit:  # which does describe the model as it is saved
            loaded_from = None
        if len(held_out) < MIN_HELD_OUT:
            if loaded_from:
                return []
            return [f"F1 is not estimated: that takes {MIN_HELD_OUT} labelled rows to test on"]
        report = score_tags(
            [row.labels for row in held_out],
            [row.prediction or () for row in held_out],
            [row.abstained for row in held_out],
        )
        title = "F1 while learning" if loaded_from else "Estimated F1"
        lines = [
            f"{title}: {f1_line(report)}",
            f"  from {len(held_out):,} labelled rows, {self._method}",
        ]
        lines += [NOT_OF_THE_BLANKS, *tag_table(report)] if is_unlike else tag_lines(report)
        if loaded_from:
            lines += _advise_evaluate(loaded_from)
        return lines

    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        return [HeldOutRow(tuple(labels), (), 0.0, abstained=True) for labels in y]

    def _evidence(self, x: Any, tags: Sequence[Any], doubtful: Sequence[Any]) -> str:
        """Return the cell of --why: the evidence for each tag, and the nearest training text."""
        if not (self._explains and self.model.__sklearn_is_fitted__()):
            return ""
        explained = list(dict.fromkeys([*tags, *doubtful]))[:_MOST_EXPLAINED_TAGS]
        explanations = [self.model.explain(x, tag, top=TOP_EVIDENCE) for tag in explained]
        parts = []
        for explanation in explanations:
            if terms := evidence_terms(explanation):
                parts.append(f"{explanation.label} ({'; '.join(terms)})")
        if explanations:
            parts += nearest_example(explanations[0])
        return " | ".join(parts)


def _scores_of(assessment: Assessment, row: int, classes: Sequence[Any]) -> dict[Any, float]:
    """Return a row's probability of each class. `classes` is either all of them, or none."""
    if not classes:
        return {}
    return dict(zip(classes, assessment.probabilities[row].tolist(), strict=True))


def _held_out_rows(y: Iterable[Sequence[Any]], assessment: Assessment) -> list[HeldOutRow]:
    rows = map(
        HeldOutRow,
        map(tuple, y),
        assessment.labels.tolist(),
        assessment.confidence,
        assessment.abstained.tolist(),
    )
    return list(rows)


def _as_lists(truth: Labels) -> list[list[Any]]:
    """Return each row's labels by name. A row that is labelled as having no tags has none."""
    return [
        [truth.names[code] for code in truth.codes[start:end].tolist() if code != NO_TAGS]
        for start, end in itertools.pairwise(truth.indptr.tolist())
    ]


def _advise_evaluate(path: str) -> list[str]:
    return [
        "This is not the accuracy of the model as saved. For that, take labelled rows that it has",
        f"  not learned, and run: cautious evaluate FILE --load {shlex.quote(path)}",
    ]
