"""`cautious nodes`: learn from the labelled nodes, and fill in the blank ones."""

import itertools
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._collective.inference import ICC, PGCC
from .._collective.knn import KNN
from .._cross_validation import N_FOLDS, Split, aligned, cross_validate
from .._graph.graph import Graph
from .._io.outputs import ResultRow, Results, writing_table
from .._io.sources import name_of
from .._io.table import key_of, quoted
from .._loading import load_as
from .._nodes.classifier import NodeClassifier
from .._nodes.explanations import NodeExplanation
from .._utils.labels import read_labels
from .._utils.messages import warn
from .._utils.values import object_array
from ..evaluation._predictions import predict_splits
from ..kernels._structures import Array, Floats, Int64s
from ..selective import RiskController
from ._advice import Advice
from ._graph_files import LinkedRecords, graph_files, read_graph
from ._options import (
    check_files,
    check_fitted,
    check_replaceable,
    class_named,
    classes_to_learn,
    flags_given,
    rest_of,
    save_model,
    set_encoder,
    set_rest,
    set_targets,
)
from ._report import Panel, accuracy_panels, check_report, write_report
from ._summary import (
    MIN_HELD_OUT,
    TOP_EVIDENCE,
    HeldOutRow,
    describe_accuracy,
    describe_graph,
    describe_link_gain,
    describe_links,
    describe_reasons,
    describe_rest,
    describe_rows,
    describe_targets,
    describe_weights,
    evidence_cell,
    ranking_against,
)
from ._terminal import progress, say

_ENOUGH_HELD_OUT = 2000  # rows, which measure an accuracy to about a point
_CURVE_DIVISORS = 16, 8, 4, 2, 1  # the learning curve doubles the labels at each point
#: A node's evidence is long, so --why leaves out what has less than this share of the top weight.
_MINOR_EVIDENCE = 0.1
_NO_KNOWN_CASE = (
    "No row has a label, so the keys lead to no known case; add the new rows to the file of old "
    "ones, with its labels"
)


@dataclass(frozen=True, eq=False)
class _Dataset:
    """The graph, with its labels in the forms that the steps take."""

    records: LinkedRecords
    labels: Array  # of each node, with None where it is blank
    known: dict[Any, Any]  # the labels that are given, by id
    shuffled_rows: Int64s  # the labelled rows, in a random order


class _Estimate(NamedTuple):
    """How a model does on labels that it did not see."""

    held_out: list[HeldOutRow]
    link_lines: list[str]  # of the summary, on whether the links helped
    controller: RiskController | None = None  # for --max-error, if the model has no targets


#: Fits a new model, or leaves a loaded one as it is. It takes the classes as its last argument.
_Trainer = Callable[[Any, Namespace, _Dataset, list[Any]], _Estimate]


def run(options: Namespace) -> None:
    check_files(options, options.nodes, options.links)
    check_report(options.report)
    if options.top and options.rank is None:
        raise ValueError("--top needs --rank CLASS, which says what comes first")
    model = _open_model(options)
    train = _choose_trainer(model, options)
    data = _read_dataset(model, options)
    classes = _checked_classes(model, options, data)
    ranked = None if options.rank is None else class_named(options.rank, "--rank", classes)
    estimate = train(model, options, data, classes)
    if options.save:
        check_replaceable(model, options)

    with writing_table(options.output) as (writer, file):
        results = Results(writer, file, _scored_classes(model, options, ranked), why=options.why)
        if options.keep:
            roles = [key_of(options.id or "id"), key_of(options.label or "label")]
            results.keep(data.records.column_names, roles)
        with progress("filling in", is_quiet=results.on_screen):
            blanks = _Blanks(model, data, estimate.controller, explains=options.why)
            if ranked is None:
                blanks.write_all(results)
            else:
                blanks.write_ranked(results, ranked, options.top)

        summary = [describe_rows(results), *describe_reasons(results)]
        if ranked is not None:
            summary += blanks.describe_ranking(ranked, options.top)
        summary += blanks.advice.describe_doubts()
        summary += blanks.advice.describe_remedies(results, Counter(data.known.values()))
        is_unlike = blanks.advice.finds_unlike(results)
        summary += _describe_model(model, options, data, estimate, is_unlike=is_unlike)
        if options.report:
            panels = _panels(model, options, data, estimate, blanks, ranked)
            write_report(options.report, summary, panels)
        if options.save:
            save_model(model, options.save)
    say(*summary)


# The model and the data


def _open_model(options: Namespace) -> Any:
    if options.load:
        model = load_as(options.load, ["nodes"], "a model of a graph", options.encoder)
        check_fitted(model, options.load)
    else:
        model = _new_model(options)
    set_encoder(model, options)
    set_rest(model, options)
    return model


def _new_model(options: Namespace) -> Any:
    algorithm = options.algorithm or "default"
    if algorithm == "default":
        return NodeClassifier(random_state=options.seed)
    local_classifier = KNN() if algorithm.endswith("-knn") else None
    if algorithm.startswith("icc"):
        return ICC(local_classifier)
    return PGCC(local_classifier, random_state=options.seed)


def _read_dataset(model: Any, options: Namespace) -> _Dataset:
    with progress("reading"):
        records = read_graph(graph_files(options), model, keeps_cells=options.keep)
    labels = object_array(records.labels)
    rows = np.flatnonzero([label is not None for label in records.labels])
    known = dict(zip(records.graph.nodes[rows].ids.tolist(), labels[rows], strict=True))
    return _Dataset(records, labels, known, np.random.default_rng(options.seed).permutation(rows))


def _checked_classes(model: Any, options: Namespace, data: _Dataset) -> list[Any]:
    """Return the classes that the model will have. A loaded model must know every label."""
    name = name_of(options.nodes)
    if not options.load:
        return classes_to_learn(name, set(data.known.values()), model)
    classes = model.classes_.tolist()
    allowed = {None, *classes}
    for line, label in zip(data.records.lines, data.records.labels, strict=True):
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


# Training, and estimating the accuracy


def _choose_trainer(model: Any, options: Namespace) -> _Trainer:
    """Return the trainer for this kind of model, and refuse the options that it cannot take."""
    if model._capabilities.has_targets:
        return _train_default_model
    kind = type(model).__name__
    for flag in flags_given(options, "why"):
        if flag != "--max-error":
            raise ValueError(f"{flag} needs the default model, not {kind}")
    if options.max_error is not None:
        if options.load:
            raise ValueError(f"--max-error needs the default model, or {kind} fitted anew")
        if options.save:
            warn(f"the saved {kind} will not abstain: it cannot keep --max-error")
    return _train_paper_model


def _train_default_model(
    model: Any, options: Namespace, data: _Dataset, classes: list[Any]
) -> _Estimate:
    """Train a model that holds its targets itself, and holds out labels as it is fitted."""
    set_targets(model, options, classes)
    if not options.load:
        _fit(model, data)
    with progress("estimating its accuracy"):
        held_out = model._held_out()
        rows = map(
            HeldOutRow,
            [(label,) for label in held_out.labels],
            held_out.predicted,
            held_out.confidence.tolist(),
            held_out.abstained.tolist(),
        )
        return _Estimate(list(rows), describe_links(model, held_out))


def _train_paper_model(
    model: Any, options: Namespace, data: _Dataset, classes: list[Any]
) -> _Estimate:
    """Train ICC or PGCC, whose accuracy and threshold have to come from cross-validation."""
    if options.load:
        return _Estimate([], [])
    _fit(model, data)
    with progress("estimating its accuracy"):
        return _cross_validated_estimate(model, data, options.max_error)


def _fit(model: Any, data: _Dataset) -> None:
    with progress("fitting"):
        model.fit(data.records.graph.nodes, data.labels)


def _cross_validated_estimate(model: Any, data: _Dataset, max_error: float | None) -> _Estimate:
    """Cross-validate with the links and without, and calibrate `max_error` on the predictions."""
    splits = _enough_splits(data.shuffled_rows)
    tested = np.concatenate([test for _, test in splits])
    truth = read_labels(data.labels, len(data.labels))
    unlinked_graph = Graph([], data.records.attributes)
    linked = predict_splits(model, data.records.graph.nodes, truth, splits)
    unlinked = predict_splits(model, unlinked_graph.nodes, truth, splits)
    with_links = float(linked.are_right(truth)[tested].mean())
    without_links = float(unlinked.are_right(truth)[tested].mean())

    controller = None
    abstained = np.zeros(len(tested), bool)
    if max_error is not None:
        classes = model.classes_.tolist()
        probabilities = aligned(linked.scores[tested], linked.classes, classes)
        controller = RiskController(max_error=max_error)
        controller.calibrate(probabilities, data.labels[tested], classes=classes)
        abstained = controller.assess(probabilities).abstained
    rows = map(
        HeldOutRow,
        [(label,) for label in data.labels[tested]],
        linked.labels[tested],
        linked.confidence[tested],
        abstained.tolist(),
    )
    link_lines = describe_link_gain(with_links > without_links, with_links, without_links)
    return _Estimate(list(rows), link_lines, controller)


def _enough_splits(shuffled_rows: Int64s) -> list[Split]:
    """Return the first of the cross-validation splits, until they test enough rows."""
    splits = []
    n_tested = 0
    for test in np.array_split(shuffled_rows, min(N_FOLDS, len(shuffled_rows))):
        splits.append((np.setdiff1d(shuffled_rows, test), test))
        n_tested += len(test)
        if n_tested >= _ENOUGH_HELD_OUT:
            break
    return splits


# The results


class _Blanks:
    """The predictions for the blank rows, to be written in the file's order or ranked.

    The targets apply to all the blank rows together, whichever of them are written.
    """

    def __init__(
        self, model: Any, data: _Dataset, controller: RiskController | None, *, explains: bool
    ) -> None:
        self._model = model._without_training_labels()
        self._classes = model.classes_.tolist()
        self._records = data.records
        self._known = data.known
        self._explains = explains
        self._rows = np.flatnonzero([label is None for label in data.records.labels])
        self._nodes = data.records.graph.nodes[self._rows]
        self.advice = Advice(self._model)
        assessment = self.advice.assess(self._nodes, data.known)
        if controller is not None:
            assessment = controller.assess(assessment.probabilities)
        self._assessment = assessment

    def all_labels(self) -> Array:
        """Return every node's label, given or predicted."""
        labels = object_array(self._records.labels)
        labels[self._rows] = object_array(self._assessment.labels.tolist())
        return labels

    def write_all(self, results: Results) -> None:
        predictions = self._result_rows(np.arange(len(self._rows)), results)
        records = self._records
        for row, (id, label) in enumerate(zip(records.ids, records.labels, strict=True)):
            if label is None:
                results.write_predicted(id, next(predictions), self._cells(row))
            else:
                results.given(id, [label], self._cells(row))

    def write_ranked(self, results: Results, ranked: Any, top: int | None) -> None:
        """Write the `top` blank rows that are likeliest to have the class `ranked`, or all."""
        order = np.argsort(-self._probabilities_of(ranked), kind="stable")
        written = order[:top]
        unwritten = order[len(written) :]
        results.begin()
        predictions = self._result_rows(written, results, ranked)
        for row, prediction in zip(self._rows[written].tolist(), predictions, strict=True):
            results.write_predicted(self._records.ids[row], prediction, self._cells(row))
        results.left_out(len(self._known), self._assessment.reasons[unwritten].tolist())

    def describe_ranking(self, ranked: Any, top: int | None) -> list[str]:
        probabilities = np.sort(self._probabilities_of(ranked))[::-1]
        written = probabilities[:top]
        count = f"{len(probabilities):,}"
        expectation = f"  it expects about {written.sum():,.0f} among them"
        if len(written) < len(probabilities):
            count = f"the first {len(written):,} of {count}"
            expectation += f", of {probabilities.sum():,.0f} in all"
        lines = [f"Wrote {count} blank rows, the likeliest to be {quoted(ranked)} first"]
        if rest_of(self._model) is None:  # with it, the probabilities' level is only an estimate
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
        nodes = self._nodes[chosen]
        for explanation in self._model._explain_each(nodes, self._known, TOP_EVIDENCE):
            if not self._records.has_ids:
                explanation = _with_row_numbers(explanation)
            explanation = _without_minor_evidence(explanation)
            # Down a ranked list, + goes on meaning "for that class" once it is only the runner-up.
            if ranked is not None and explanation.runner_up == ranked:
                explanation = _for_runner_up(explanation)
            yield explanation.runner_up, evidence_cell(explanation)


def _with_row_numbers(explanation: NodeExplanation) -> NodeExplanation:
    """Name each neighbour as the results do, which count rows from 1 and not from 0."""
    renamed = []
    for evidence in explanation.evidence:
        if evidence.kind == "neighbor":
            details = evidence.text.removeprefix(f"node {evidence.name}")
            evidence = replace(evidence, text=f"row {evidence.name + 1}{details}")
        renamed.append(evidence)
    return replace(explanation, evidence=tuple(renamed))


def _without_minor_evidence(explanation: NodeExplanation) -> NodeExplanation:
    strongest = max((abs(evidence.weight) for evidence in explanation.evidence), default=0)
    least = _MINOR_EVIDENCE * strongest
    major = [evidence for evidence in explanation.evidence if abs(evidence.weight) >= least]
    return replace(explanation, evidence=tuple(major))


def _for_runner_up(explanation: NodeExplanation) -> NodeExplanation:
    """Reverse the evidence's signs and order, so that it is for the runner-up over the label."""
    negated = [replace(evidence, weight=-evidence.weight) for evidence in explanation.evidence]
    return replace(explanation, evidence=tuple(reversed(negated)))


# The summary and the report


def _describe_model(
    model: Any, options: Namespace, data: _Dataset, estimate: _Estimate, *, is_unlike: bool
) -> list[str]:
    """Say what the model read, what helped it, and how well it does."""
    records = data.records
    lines = []
    if options.load:
        lines += describe_targets(model)
    lines += describe_graph(records)
    if getattr(model, "encoder", None) is not None:
        effect = "helped" if model.uses_encoder_ else "did not help, and is not used"
        lines.append(f"The encoder {effect}")
    if len(estimate.held_out) >= MIN_HELD_OUT:
        lines += estimate.link_lines
    lines += describe_weights(getattr(model, "link_weights_", {}), records.keys)
    if records.keys and not data.known:
        lines.append(_NO_KNOWN_CASE)

    which_model = "saved model" if options.load else "model"
    method = f"held out when the {which_model} was fitted"
    if rest_of(model) is None:
        return lines + describe_accuracy(estimate.held_out, method, model, is_unlike=is_unlike)
    return lines + describe_rest(estimate.held_out, method, model)


def _panels(
    model: Any,
    options: Namespace,
    data: _Dataset,
    estimate: _Estimate,
    blanks: _Blanks,
    ranked: Any,
) -> list[Panel]:
    """Return the plots of --report."""
    from .. import plots

    panels: list[Panel] = []
    if rest_of(model) is None:
        with progress("drawing the learning curve"):
            curve = _learning_curve(model, data)
        max_error = getattr(model, "max_error", options.max_error)
        panels += accuracy_panels(model, estimate.held_out, max_error, curve)
        common_classes = [label for label in model.classes_.tolist() if label != ranked]
    else:  # its accuracy cannot be measured
        common_classes = [rest_of(model)]
    panels.append(partial(plots.class_links, data.records.graph, blanks.all_labels()))
    if len(common_classes) == 1:
        scores, is_rare = ranking_against(estimate.held_out, common_classes[0])
        if is_rare.any() and not is_rare.all():
            panels.append(partial(plots.ranking, scores, is_rare))
    return panels


def _learning_curve(model: Any, data: _Dataset) -> list[tuple[int, bool]]:
    """Fit anew on more and more of the labels, and test each fit on one held-out fold.

    Returns, for each prediction, the number of training labels and whether it was right.
    """
    n_test = len(data.shuffled_rows) // N_FOLDS
    if n_test == 0:
        return []
    test = data.shuffled_rows[:n_test][:_ENOUGH_HELD_OUT]
    train = data.shuffled_rows[n_test:]
    sizes = sorted({len(train) // divisor for divisor in _CURVE_DIVISORS} - {0})
    fits = cross_validate(
        model,
        data.records.graph.nodes,
        data.labels,
        [(train[:size], test) for size in sizes],
        lambda trial, nodes: trial.predict(nodes).tolist(),
    )
    return [
        (size, prediction == label)
        for size, (_, predictions) in zip(sizes, fits, strict=True)
        for prediction, label in zip(predictions, data.labels[test], strict=True)
    ]
