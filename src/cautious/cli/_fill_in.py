"""What `cautious nodes` does with a graph and with events alike: train, write, sum up and save."""

import itertools
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._io.outputs import ResultRow, Results, check_row_count, writing_table
from .._io.sources import name_of
from .._io.table import key_of, quoted
from .._protocol import Explanation
from .._utils.values import object_array
from ..kernels._structures import Array, Floats, Int64s
from ..selective._results import Assessment
from ._advice import Advice
from ._options import check_replaceable, class_named, classes_to_learn, rest_of, save_model
from ._report import Panel, write_report
from ._row_files import LabelledRows
from ._summary import (
    HeldOutRow,
    describe_reasons,
    describe_rows,
    describe_targets,
    evidence_cell,
    ranking_against,
)
from ._terminal import progress, say


class Job(Protocol):
    """A model, and the rows that it is to fill in. An argument `rows` holds their positions."""

    model: Any

    @property
    def rows(self) -> LabelledRows: ...

    def train(self, classes: list[Any]) -> None:
        """Set the targets, and fit a new model or prepare a saved one. This is called first."""

    def assess(self, rows: Int64s) -> tuple[Assessment, Advice]: ...

    def explain(self, rows: Int64s, ranked: Any) -> Iterator[Explanation]:
        """Yield each row's evidence for --why. `ranked` is the class of --rank, or None."""

    def describe(self, *, is_unlike: bool) -> list[str]:
        """Say what the model read, what helped it, and how well it does."""

    def panels(self, all_labels: Array, ranked: Any) -> list[Panel]:
        """Return the plots of --report. `all_labels` are given or predicted."""


def fill_in(job: Job, options: Namespace) -> None:
    model = job.model
    class_sizes = Counter(label for label in job.rows.labels if label is not None)
    classes = _checked_classes(job, options, set(class_sizes))
    ranked = None if options.rank is None else class_named(options.rank, "--rank", classes)
    n_rows = len(job.rows.labels) if ranked is None else job.rows.labels.count(None)
    check_row_count(options.output, min(n_rows, options.top or n_rows))
    job.train(classes)
    if options.save:
        check_replaceable(model, options)

    with writing_table(options.output) as (writer, file):
        results = Results(writer, file, _scored_classes(model, options, ranked), why=options.why)
        if options.keep:
            roles = [key_of(options.id or "id"), key_of(options.label or "label")]
            results.keep(job.rows.column_names, roles)
        with progress("filling in", is_quiet=results.on_screen):
            blanks = _Blanks(job, explains=options.why)
            if ranked is None:
                blanks.write_all(results)
            else:
                blanks.write_ranked(results, ranked, options.top)

        summary = [describe_rows(results), *describe_reasons(results)]
        if ranked is not None:
            summary += blanks.describe_ranking(ranked, options.top)
        summary += blanks.advice.describe_doubts()
        summary += blanks.advice.describe_remedies(results, class_sizes)
        if options.load:
            summary += describe_targets(model)
        summary += job.describe(is_unlike=blanks.advice.finds_unlike(results))
        if options.report:
            write_report(options.report, summary, job.panels(blanks.all_labels(), ranked))
        if options.save:
            save_model(model, options.save)
    say(*summary)


def ranking_panels(model: Any, held_out: Sequence[HeldOutRow], ranked: Any) -> list[Panel]:
    """Return the plot of how well rows are ranked, if all but one class are sought."""
    from .. import plots

    if rest_of(model) is None:
        common_classes = [label for label in model.classes_.tolist() if label != ranked]
    else:
        common_classes = [rest_of(model)]
    if len(common_classes) == 1:
        scores, is_rare = ranking_against(held_out, common_classes[0])
        if is_rare.any() and not is_rare.all():
            return [partial(plots.ranking, scores, is_rare)]
    return []


def _checked_classes(job: Job, options: Namespace, labels: set[Any]) -> list[Any]:
    """Return the classes that the model will have. A loaded model must know every label."""
    name = name_of(options.nodes)
    if not options.load:
        return classes_to_learn(name, labels, job.model)
    classes = job.model.classes_.tolist()
    allowed = {None, *classes}
    for line, label in zip(job.rows.lines, job.rows.labels, strict=True):
        if label not in allowed:
            raise ValueError(
                f"{name} line {line}: the model was not fitted on the label {quoted(label)}; "
                "leave out --load to fit a new one"
            )
    return classes


def _scored_classes(model: Any, options: Namespace, ranked: Any) -> list[Any]:
    """Return the classes that get a column of probabilities."""
    if options.scores:
        return model.classes_.tolist()
    return [] if ranked is None else [ranked]


class _Blanks:
    """The predictions for the blank rows, to be written in the file's order or ranked.

    The targets apply to all the blank rows together, whichever of them are written.
    """

    def __init__(self, job: Job, *, explains: bool) -> None:
        self._job = job
        self._classes = job.model.classes_.tolist()
        self._records = job.rows
        self._explains = explains
        self._rows = np.flatnonzero([label is None for label in job.rows.labels])
        self._assessment, self.advice = job.assess(self._rows)

    def all_labels(self) -> Array:
        """Return every node's label, given or predicted."""
        labels = object_array(self._records.labels)
        labels[self._rows] = object_array(self._assessment.labels.tolist())
        return labels

    def write_all(self, results: Results) -> None:
        predictions = self._result_rows(np.arange(len(self._rows)), results)
        records = self._records
        results.write_rows(
            (id, next(predictions) if label is None else [label], self._cells(row))
            for row, (id, label) in enumerate(zip(records.ids, records.labels, strict=True))
        )

    def write_ranked(self, results: Results, ranked: Any, top: int | None) -> None:
        """Write the `top` blank rows that are likeliest to have the class `ranked`, or all."""
        order = np.argsort(-self._probabilities_of(ranked), kind="stable")
        written = order[:top]
        unwritten = order[len(written) :]
        results.begin()
        predictions = self._result_rows(written, results, ranked)
        results.write_rows(
            (self._records.ids[row], prediction, self._cells(row))
            for row, prediction in zip(self._rows[written].tolist(), predictions, strict=True)
        )
        n_given = len(self._records.ids) - len(self._rows)
        results.left_out(n_given, self._assessment.reasons[unwritten].tolist())

    def describe_ranking(self, ranked: Any, top: int | None) -> list[str]:
        probabilities = np.sort(self._probabilities_of(ranked))[::-1]
        written = probabilities[:top]
        count = f"{len(probabilities):,}"
        expectation = f"  it expects about {written.sum():,.0f} among them"
        if len(written) < len(probabilities):
            count = f"the first {len(written):,} of {count}"
            expectation += f", of {probabilities.sum():,.0f} in all"
        lines = [f"Wrote {count} blank rows, the likeliest to be {quoted(ranked)} first"]
        if rest_of(self._job.model) is None:  # with it, their level is only an estimate
            lines.append(expectation)
        return lines

    def _probabilities_of(self, label: Any) -> Floats:
        return self._assessment.probabilities[:, self._classes.index(label)]

    def _cells(self, row: int) -> dict[str, str]:
        """Return a row's cells by header key, or none unless --keep was given."""
        if not self._records.cells:
            return {}
        return dict(zip(self._records.column_names, self._records.cells[row], strict=True))

    def _result_rows(
        self, chosen: Int64s, results: Results, ranked: Any = None
    ) -> Iterator[ResultRow]:
        """Yield what is written of the blank rows at the positions `chosen` among them."""
        column_of = {label: self._classes.index(label) for label in results.classes}
        reasoning = (
            self._explain(chosen, ranked) if self._explains else itertools.repeat((None, ""))
        )
        for label, probabilities, reason, (runner_up, evidence) in zip(
            self._assessment.labels[chosen].tolist(),
            self._assessment.probabilities[chosen],
            self._assessment.reasons[chosen],
            reasoning,
            strict=False,
        ):
            scores = {name: probabilities[column] for name, column in column_of.items()}
            abstains = reason is not None
            yield ResultRow(
                label, probabilities.max(), abstains, scores, reason, runner_up, evidence
            )

    def _explain(self, chosen: Int64s, ranked: Any) -> Iterator[tuple[Any, str]]:
        """Yield each row's runner-up and evidence, for --why."""
        for explanation in self._job.explain(self._rows[chosen], ranked):
            yield explanation.runner_up, evidence_cell(explanation)
