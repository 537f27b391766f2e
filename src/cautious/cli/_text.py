"""`cautious text`: learn from the labelled rows, and fill in the blank ones.

Standard input is answered row by row. A file is first copied to a `_Spool`, so that all its labels
can be learned before any blank is filled in. A `_Learner` hides which kind of model does the work.
"""

import copy
import itertools
import math
import pickle
import shlex
import sqlite3
import sys
import warnings
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from random import Random
from typing import Any

from .._io.documents import SAMPLE, Document, Documents, RecordReader
from .._io.labels import Classes, check_enough
from .._io.outputs import ResultRow, Results, writing_table
from .._loading import load_as
from .._online.linear import AROW, PassiveAggressive, Perceptron
from .._online.maxi import MaxI
from .._protocol import targets_of
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from ..evaluation._report import class_table
from ..evaluation._tags import f1_line, score_tags, tag_lines
from ..selective._results import Decision
from ._options import (
    check_files,
    check_target_classes,
    flags_given,
    save_model,
    set_encoder,
    set_memory,
    set_targets,
    settle_tags,
)
from ._report import accuracy_panels, check_report, write_report
from ._summary import (
    MIN_HELD_OUT,
    TOP_EVIDENCE,
    HeldOutRow,
    describe_accuracy,
    describe_columns,
    describe_misses,
    describe_reasons,
    describe_rows,
    describe_targets,
    evidence_cell,
    evidence_terms,
    nearest_example,
    report_of,
)
from ._terminal import progress, say, unbroken
from ._text_files import documents_for, records_for

#: A model's input for one row, with the row's labels.
_Example = tuple[Any, list[Any]]

_LINEAR_MODELS = {"perceptron": Perceptron, "passive-aggressive": PassiveAggressive, "arow": AROW}
_STREAM_SAMPLE = 1000  # rows that a new model waits for, to infer the types of --use's columns
_PREQUENTIAL = "each predicted before it was learned"

_MOST_HELD_OUT = 5000  # predictions that are kept for the summary, however long the input is
_ENOUGH_HELD_OUT = 250  # a new model is scored on up to half its rows, to reach this many
#: A training batch adds about this fraction, 1 in so many, to the rows that the model has learned.
#: The batch is predicted beforehand, so the estimate is of a model that knows nearly as much.
_LEARNED_PER_BATCH_ROW = 50
_LARGEST_TRAINING_BATCH = 64
_MOST_EXPLAINED_TAGS = 4  # of a row, so that its cell can be read at a glance

#: About the bytes of a batch of blanks. Tens of thousands of short texts fit, and more would tell
#: nothing new about the traffic.
_BATCH_BYTES = 2**26
_BYTES_PER_ROW = 400  # for its records
_BYTES_PER_CLASS = 24  # for three copies of a probability


def run(options: Namespace) -> None:
    check_files(options, options.documents)
    check_report(options.report)
    learner = _open_learner(options)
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
        if options.save:
            with unbroken:
                learner.save(options.save)
    say(*summary)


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
    set_memory(model, options)
    set_encoder(model, options)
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
    summary += learner.describe(options.load)
    if options.report:
        max_error = getattr(model, "max_error", None)
        panels = accuracy_panels(model, learner.held_out(), max_error, learner.learning_curve)
        write_report(options.report, summary, panels)
    return summary


# Standard input


def _check_stream(options: Namespace, learner: "_Learner") -> None:
    if sys.stdin and sys.stdin.isatty():
        raise ValueError("name a file of texts, or pipe them to standard input")
    if options.scores and not learner.classes():
        raise ValueError("--scores on standard input needs --load, to know its columns in advance")


def _process_stream(
    options: Namespace, learner: "_Learner", documents: Documents, results: Results
) -> list[str]:
    """Answer each row as it comes, from the labels before it. Returns the summary."""
    with _saving_on_failure(learner, options.save):
        records = _answer_stream(options, learner, documents, results)
    # A model with too few classes is not worth saving.
    check_enough(documents.name, learner.classes(), are_tags=options.tags)
    with _saving_on_failure(learner, options.save):
        if not options.load:
            check_target_classes(options, learner.classes())
        return _conclude(options, learner, records, results)


@contextmanager
def _saving_on_failure(learner: "_Learner", path: str | None) -> Iterator[None]:
    """Save what was learned however the block ends, since a stream cannot be read again."""
    try:
        yield
    except BaseException:
        if path and learner.n_learned:
            with unbroken:
                learner.save(path)
                say(f"Saved {path}, which learned {learner.n_learned:,} rows until then")
        raise


def _answer_stream(
    options: Namespace, learner: "_Learner", documents: Documents, results: Results
) -> RecordReader:
    rows = iter(documents)
    classes = Classes(documents.name, learner.classes())
    set_targets(learner.model, options, learner.classes() or None)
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
    """Read every row, learn the labelled ones in a random order, and fill in the others.

    Returns the summary.
    """
    name = documents.name
    classes = Classes(name, learner.classes())
    with closing(_Spool(options.seed)) as spool:
        file_classes = _fill_spool(spool, documents, classes)
        all_classes = dict.fromkeys([*learner.classes(), *file_classes])
        check_enough(name, all_classes, are_tags=options.tags)
        set_targets(learner.model, options, all_classes)
        records = records_for(learner.model, documents, spool.sample())

        with progress("learning", lambda: f"{learner.n_learned:,} rows"):
            examples = ((records(row), _labels_of(row, classes)) for row in spool.labelled())
            learner.learn_all(examples, spool.n_labelled)
        if not learner.classes():
            raise ValueError(f"{name}: no labelled row has any words; is --text the right column?")

        results.classes = learner.classes() if options.scores else ()
        _keep_input_columns(options, documents, results)
        predictor = learner.detached() if options.save else learner
        predictions = itertools.chain.from_iterable(
            predictor.predict_batch(list(map(records, batch)), results.classes)
            for batch in spool.blank_batches(len(all_classes))
        )
        _write_rows(spool.rows(), classes, predictions, results)
    return _conclude(options, learner, records, results)


def _fill_spool(spool: "_Spool", documents: Documents, classes: Classes) -> list[Any]:
    """Check and store every row. Returns the distinct labels, in the order of first appearance."""
    file = documents.file
    labels: dict[Any, None] = {}
    with progress(f"reading {documents.name}", lambda: f"{len(spool):,} rows"):
        for document in documents:
            for label in document.labels:
                labels[classes(label, document.line)] = None
            needs_cells = file.keep or file.use or len(documents.texts) > 1
            spool.add(document if needs_cells else document._replace(cells={}))
    return list(labels)


def _write_rows(
    rows: Iterable[Document], classes: Classes, predictions: Iterator[ResultRow], results: Results
) -> None:
    """Write every row. `predictions` has an entry for each blank one, in order."""
    with progress(
        "filling in", lambda: f"{results.n_filled_in:,} rows", is_quiet=results.on_screen
    ):
        for document in rows:
            if document.is_labelled:
                results.given(document.id, _labels_of(document, classes), document.cells)
            else:
                results.write_predicted(document.id, next(predictions), document.cells)


class _Spool:
    """The rows of a file of any size, in a temporary database, to be read again in any order."""

    def __init__(self, seed: int) -> None:
        self.n_labelled = 0
        self._n_blank = 0
        self._blank_characters = 0
        self._random = Random(seed)
        self._database = sqlite3.connect("")
        # A labelled row has a random place in the order of training. A blank row has none.
        self._execute("CREATE TABLE rows (place REAL, document BLOB)")

    def __len__(self) -> int:
        return self.n_labelled + self._n_blank

    def add(self, document: Document) -> None:
        if document.is_labelled:
            place = self._random.random()
            self.n_labelled += 1
        else:
            place = None
            self._n_blank += 1
            self._blank_characters += len(document.text)
        self._execute("INSERT INTO rows VALUES (?, ?)", place, pickle.dumps(tuple(document)))

    def rows(self) -> Iterator[Document]:
        """Yield every row, in the order of the file."""
        return self._select("ORDER BY rowid")

    def sample(self) -> Iterator[Document]:
        """Yield at most `SAMPLE` rows, spread evenly over the file."""
        step = 1 + len(self) // SAMPLE
        return self._select(f"WHERE (rowid - 1) % {step} = 0 ORDER BY rowid")

    def labelled(self) -> Iterator[Document]:
        """Yield the labelled rows, in a random order."""
        return self._select("WHERE place NOT NULL ORDER BY place")

    def blank_batches(self, n_classes: int) -> Iterator[Iterator[Document]]:
        """Yield the blank rows in order, in batches of about equal size.

        Thresholds are set for a batch as a whole, so the last one must not be left small.
        """
        overhead = _BYTES_PER_ROW + _BYTES_PER_CLASS * n_classes
        total_bytes = self._blank_characters + overhead * self._n_blank
        n_batches = math.ceil(total_bytes / _BATCH_BYTES)
        bytes_so_far = 0

        def batch_number(document: Document) -> int:
            nonlocal bytes_so_far
            bytes_so_far += len(document.text) + overhead
            return (bytes_so_far - 1) * n_batches // total_bytes

        blanks = self._select("WHERE place IS NULL ORDER BY rowid")
        return (batch for _, batch in itertools.groupby(blanks, batch_number))

    def close(self) -> None:
        self._database.close()

    def _select(self, clause: str) -> Iterator[Document]:
        for (pickled,) in self._execute(f"SELECT document FROM rows {clause}"):
            yield Document(*pickle.loads(pickled))

    def _execute(self, statement: str, *values: Any) -> Iterable[Any]:
        try:
            return self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise OSError(f"cannot keep the rows in the temporary folder: {error}") from None


# The kinds of model


class _Learner(ABC):
    """An online model, with a bounded record of its prequential predictions.

    Every labelled row is predicted before it is learned, which estimates the accuracy without
    setting any label aside.
    """

    def __init__(self, model: Any, *, explains: bool = False) -> None:
        self.model = model
        self.n_learned = 0  # in this run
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
    def predict_batch(self, X: list[Any], scored_classes: Sequence[Any]) -> Iterator[ResultRow]:
        """Predict rows of a file. `scored_classes` is either all the classes, or none."""

    def detached(self) -> "_Learner":
        """Return a learner whose `predict_batch` leaves this one's model as it is."""
        return self

    def save(self, path: str) -> None:
        self.model._note_reads_text()
        save_model(self.model, path)

    def held_out(self) -> list[HeldOutRow]:
        """Return the latest predictions, from which the accuracy is estimated."""
        return list(self._latest)[-self._n_held_out(self.n_learned) :]

    def describe(self, loaded_from: str | None) -> list[str]:
        """Say how well it predicted. `loaded_from` is the file that the model came from, if any."""
        held_out = self.held_out()
        if not loaded_from:
            return describe_accuracy(held_out, _PREQUENTIAL, self.model)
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

    def predict_batch(self, X: list[Any], scored_classes: Sequence[Any]) -> Iterator[ResultRow]:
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

    def learn_all(self, examples: Iterator[_Example], n_rows: int) -> None:
        """Learn as `fit` would, in batches that grow with what the model has learned."""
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
        return map(
            HeldOutRow,
            map(tuple, y),
            assessment.labels.tolist(),
            assessment.confidence,
            assessment.abstained.tolist(),
        )

    @abstractmethod
    def _test_without_answering(self, X: list[Any], y: list[list[Any]]) -> list[HeldOutRow]:
        """Return rows that count as abstentions, at no cost in finding thresholds."""


class _ClassLearner(_DefaultLearner):
    """A `TextClassifier`."""

    def predict_batch(self, X: list[Any], scored_classes: Sequence[Any]) -> Iterator[ResultRow]:
        assessment = self.model.assess(X)
        for row, (x, label) in enumerate(zip(X, assessment.labels.tolist(), strict=True)):
            scores = dict(zip(scored_classes, assessment.probabilities[row], strict=False))
            runner_up, evidence = self._explain(x)
            yield ResultRow(
                label,
                assessment.confidence[row],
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

    def predict_batch(self, X: list[Any], scored_classes: Sequence[Any]) -> Iterator[ResultRow]:
        assessment = self.model.assess(X)
        all_tags = self.classes()
        for row, (x, tags) in enumerate(zip(X, assessment.labels, strict=True)):
            doubtful = []
            if self._explains:
                doubtful = list(itertools.compress(all_tags, assessment.doubtful[row]))
            yield ResultRow(
                tags,
                assessment.confidence[row],
                bool(assessment.abstained[row]),
                dict(zip(scored_classes, assessment.probabilities[row], strict=False)),
                assessment.reasons[row],
                doubtful or None,
                self._evidence(x, tags, doubtful),
            )

    def describe(self, loaded_from: str | None) -> list[str]:
        held_out = self.held_out()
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
            f"  from {len(held_out):,} labelled rows, {_PREQUENTIAL}",
            *tag_lines(report),
        ]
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


def _advise_evaluate(path: str) -> list[str]:
    return [
        "This is not the accuracy of the model as saved. For that, take labelled rows that it has",
        f"  not learned, and run: cautious evaluate FILE --load {shlex.quote(path)}",
    ]
