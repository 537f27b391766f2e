"""`cautious nodes`: learn from the labelled nodes, and fill in the blank ones."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._collective.inference import ICC, PGCC
from .._collective.knn import KNN
from .._cross_validation import N_FOLDS, Split, aligned, cross_validate
from .._graph.graph import Graph
from .._loading import load_as
from .._nodes.classifier import NodeClassifier
from .._nodes.explanations import NodeExplanation
from .._protocol import Explanation
from .._utils.labels import read_labels
from .._utils.messages import warn
from .._utils.values import object_array
from ..evaluation._predictions import predict_splits
from ..kernels._structures import Array, Int64s
from ..selective import RiskController
from ..selective._results import Assessment
from ._advice import Advice
from ._events import events_if_later, open_events, refuse_time_options
from ._fill_in import Job, fill_in, ranking_panels
from ._graph_files import LinkedRecords, graph_files, graph_from, read_nodes
from ._options import (
    check_files,
    check_fitted,
    flags_given,
    rest_of,
    set_encoder,
    set_rest,
    set_targets,
)
from ._report import Panel, accuracy_panels, check_report
from ._summary import (
    MIN_HELD_OUT,
    TOP_REASONS,
    HeldOutRow,
    describe_graph,
    describe_held_out,
    describe_link_gain,
    describe_links,
    describe_weights,
    held_out_rows,
)
from ._terminal import progress

_ENOUGH_HELD_OUT = 2000  # rows, which measure an accuracy to about a point
_CURVE_DIVISORS = 16, 8, 4, 2, 1  # the learning curve doubles the labels at each point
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
    check_files(options, options.nodes, options.links, *options.related)
    check_report(options.report)
    if options.top and options.rank is None:
        raise ValueError("--top needs --rank CLASS, which says what comes first")
    fill_in(_open_job(options), options)


def _open_job(options: Namespace) -> Job:
    """Read the files, as events if an option, a saved model or the rows' dates call for that."""
    saved = _load_model(options) if options.load else None
    takes_events = saved._capabilities.takes == "events" if saved else options.time is not None
    if takes_events:
        return open_events(options, saved)
    if saved or options.links:
        refuse_time_options(options)

    model = saved or _new_model(options)
    set_encoder(model, options)
    set_rest(model, options)
    train = _choose_trainer(model, options)
    files = graph_files(options)
    schema = model._graph_schema()
    with progress("reading"):
        file = read_nodes(files, schema, keeps_cells=options.keep)
        if saved is None and not options.links and (job := events_if_later(file, options)):
            return job
        refuse_time_options(options)
        records = graph_from(file, files, schema)
    return _GraphJob(model, options, _dataset_of(records, options.seed), train)


class _GraphJob:
    """The `Job` of filling in the nodes of a graph."""

    def __init__(self, model: Any, options: Namespace, data: _Dataset, train: _Trainer) -> None:
        self.model = model
        self.rows = data.records
        self._options = options
        self._data = data
        self._train = train

    def train(self, classes: list[Any]) -> None:
        self._estimate = self._train(self.model, self._options, self._data, classes)
        self._scorer = self.model._without_training_labels()

    def assess(self, rows: Int64s) -> tuple[Assessment, Advice]:
        advice = Advice(self._scorer)
        assessment = advice.assess(self.rows.graph.nodes[rows], self._data.known)
        if (controller := self._estimate.controller) is not None:
            assessment = controller.assess(assessment.probabilities)
        return assessment, advice

    def explain(self, rows: Int64s, ranked: Any) -> Iterator[Explanation]:
        nodes = self.rows.graph.nodes[rows]
        for explanation in self._scorer._explain_each(nodes, self._data.known, TOP_REASONS):
            if not self.rows.has_ids:
                explanation = _with_row_numbers(explanation)
            # Down a ranked list, + goes on meaning "for that class" once it is only the runner-up.
            if ranked is not None and explanation.runner_up == ranked:
                explanation = _for_runner_up(explanation)
            yield explanation

    def describe(self, *, is_unlike: bool) -> list[str]:
        model, records, estimate = self.model, self.rows, self._estimate
        lines = describe_graph(records)
        if getattr(model, "encoder", None) is not None:
            effect = "helped" if model.uses_encoder_ else "did not help, and is not used"
            lines.append(f"The encoder {effect}")
        if len(estimate.held_out) >= MIN_HELD_OUT:
            lines += estimate.link_lines
        lines += describe_weights(getattr(model, "link_weights_", {}), records.keys)
        if records.keys and not self._data.known:
            lines.append(_NO_KNOWN_CASE)

        which_model = "saved model" if self._options.load else "model"
        method = f"held out when the {which_model} was fitted"
        return lines + describe_held_out(estimate.held_out, method, model, is_unlike=is_unlike)

    def panels(self, all_labels: Array, ranked: Any) -> list[Panel]:
        from .. import plots

        model, held_out = self.model, self._estimate.held_out
        panels: list[Panel] = []
        if rest_of(model) is None:  # with it, the accuracy cannot be measured
            with progress("drawing the learning curve"):
                curve = _learning_curve(model, self._data)
            max_error = getattr(model, "max_error", self._options.max_error)
            panels += accuracy_panels(model, held_out, max_error, curve)
        panels.append(partial(plots.class_links, self.rows.graph, all_labels))
        return panels + ranking_panels(model, held_out, ranked)


# The model and the data


def _load_model(options: Namespace) -> Any:
    wanted = "a model of a graph or of events"
    model = load_as(options.load, ["nodes", "events"], wanted, options.encoder)
    check_fitted(model, options.load)
    return model


def _new_model(options: Namespace) -> Any:
    algorithm = options.algorithm or "default"
    if algorithm == "default":
        return NodeClassifier(random_state=options.seed)
    local_classifier = KNN() if algorithm.endswith("-knn") else None
    if algorithm.startswith("icc"):
        return ICC(local_classifier)
    return PGCC(local_classifier, random_state=options.seed)


def _dataset_of(records: LinkedRecords, seed: int) -> _Dataset:
    labels = object_array(records.labels)
    rows = np.flatnonzero([label is not None for label in records.labels])
    known = dict(zip(records.graph.nodes[rows].ids.tolist(), labels[rows], strict=True))
    return _Dataset(records, labels, known, np.random.default_rng(seed).permutation(rows))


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
        return _Estimate(held_out_rows(held_out), describe_links(model, held_out))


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


# Explanations


def _with_row_numbers(explanation: NodeExplanation) -> NodeExplanation:
    """Name each neighbour as the results do, which count rows from 1 and not from 0."""
    renamed = []
    for evidence in explanation.evidence:
        if evidence.kind == "neighbor":
            details = evidence.text.removeprefix(f"node {evidence.name}")
            evidence = replace(evidence, text=f"row {evidence.name + 1}{details}")
        renamed.append(evidence)
    return replace(explanation, evidence=tuple(renamed))


def _for_runner_up(explanation: NodeExplanation) -> NodeExplanation:
    """Reverse the evidence's signs and order, so that it is for the runner-up over the label."""
    negated = [replace(evidence, weight=-evidence.weight) for evidence in explanation.evidence]
    return replace(explanation, evidence=tuple(reversed(negated)))


# The report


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
