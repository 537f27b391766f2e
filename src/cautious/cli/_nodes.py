"""`cautious nodes`: learn from the labelled nodes, and fill in the blank ones."""

from argparse import Namespace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._collective.inference import ICC, PGCC
from .._collective.knn import KNN
from .._cross_validation import N_FOLDS, aligned, cross_validate
from .._graph.graph import Graph
from .._io.outputs import Results, writing_table
from .._io.sources import name_of
from .._io.table import key_of, quoted
from .._loading import load_as
from .._nodes.classifier import NodeClassifier
from .._protocol import GraphClassifier
from .._utils.labels import read_labels
from .._utils.messages import warn
from .._utils.values import object_array
from ..evaluation._predictions import predict_splits
from ..kernels._structures import Array, Int64s
from ..selective import RiskController
from ._blanks import Blanks
from ._encoders import set_encoder
from ._graph_files import Linked, read_graph
from ._models import check_options, draw_report, fitted, graph_files, save
from ._relations import describe_links, describe_weights, verdict
from ._rest import classes_to_learn, describe_rest, rarity, rest_of, set_rest
from ._summary import (
    FEWEST_CHECKS,
    Check,
    describe_checks,
    describe_graph,
    describe_reasons,
    describe_rows,
)
from ._targets import class_named, describe_targets, flags_given, set_targets
from ._terminal import progress, say

_ENOUGH_CHECKS = 2000
_ALONE = (
    "No row has a label, so the keys lead to no known case; add the new rows to the file of old "
    "ones, with its labels"
)


class _Estimate(NamedTuple):
    """How a model does on labels that it did not see."""

    checks: list[Check]
    link_lines: list[str]  # whether the links helped
    controller: RiskController | None = None  # for a model that has no targets of its own


def _new_model(options: Namespace) -> Any:
    name, _, base = (options.algorithm or "default").partition("-")
    if name == "default":
        return NodeClassifier(random_state=options.seed)
    classifier = KNN() if base else None
    return ICC(classifier) if name == "icc" else PGCC(classifier, random_state=options.seed)


def _model(options: Namespace) -> Any:
    if options.load:
        model = load_as(options.load, ["nodes"], "a model of a graph", options.encoder)
        model = fitted(model, options.load)
    else:
        model = _new_model(options)
    set_encoder(model, options)
    set_rest(model, options)
    if model._capabilities.has_targets:
        return model
    kind, flags = type(model).__name__, flags_given(options, "why")
    for flag in flags:
        if flag != "--max-error":
            raise ValueError(f"{flag} needs the default model, not {kind}")
    if flags and options.load:
        raise ValueError(f"--max-error needs the default model, or {kind} fitted anew")
    if flags and options.save:
        warn(f"the saved {kind} will not abstain: it cannot keep --max-error")
    return model


def run(options: Namespace) -> None:
    check_options(options, options.nodes, options.links)
    if options.top and options.rank is None:
        raise ValueError("--top needs --rank CLASS, which says what comes first")
    model = _model(options)
    with progress("reading"):
        linked = read_graph(graph_files(options), model, keeps_cells=options.keep)
    graph, labels = linked.graph, object_array(linked.labels)
    rows = np.flatnonzero([label is not None for label in linked.labels])
    known = dict(zip(graph.nodes[rows].ids.tolist(), labels[rows], strict=True))
    rows = np.random.default_rng(options.seed).permutation(rows)

    if options.load:
        _check_classes(name_of(options.nodes), linked, model)
        classes = model.classes_.tolist()
    else:
        classes = classes_to_learn(name_of(options.nodes), {*known.values()}, model)
    ranked = None if options.rank is None else class_named(options.rank, "--rank", classes)
    if model._capabilities.has_targets:
        set_targets(model, options, classes)
    if not options.load:
        with progress("fitting"):
            model.fit(graph.nodes, labels)
    with progress("checking its accuracy"):
        if model._capabilities.has_targets:
            checks, links, controller = _held_out(model)
        elif options.load:
            checks, links, controller = _Estimate([], [])
        else:
            checks, links, controller = _cross_validated(model, linked, labels, rows, options)
    classes = model.classes_.tolist()

    with writing_table(options.output) as (writer, file):
        scored = classes if options.scores else [] if ranked is None else [ranked]
        results = Results(writer, file, scored, why=options.why)
        if options.keep:
            roles = [key_of(options.id or "id"), key_of(options.label or "label")]
            results.keep(linked.names, roles)
        with progress("filling in", is_quiet=results.on_screen):
            blanks = Blanks(model, linked, known, controller)
            if ranked is None:
                blanks.write_all(results, explains=options.why)
            else:
                blanks.write_ranked(results, ranked, options.top, explains=options.why)
        method = f"held out when the {'saved ' * bool(options.load)}model was fitted"
        has_rest = rest_of(model) is not None
        summary = [
            describe_rows(results),
            *describe_reasons(results),
            *([] if ranked is None else blanks.describe_ranking(ranked, options.top)),
            *describe_targets(model) * bool(options.load),
            *describe_graph(linked),
            *_encoder_verdict(model),
            *links * (len(checks) >= FEWEST_CHECKS),
            *describe_weights(getattr(model, "link_weights_", {}), linked.keys),
            *[_ALONE] * bool(linked.keys and not known),
            *(describe_rest if has_rest else describe_checks)(checks, method, model),
        ]

        def report() -> tuple[Any, ...]:
            from .. import plots

            panels = [partial(plots.class_links, graph, blanks.all_labels())]
            others = [rest_of(model)] if has_rest else [k for k in classes if k != ranked]
            if len(others) == 1 and len({*(rare := rarity(checks, *others))[1]}) == 2:
                panels.append(partial(plots.ranking, *rare))
            if has_rest:  # the other plots are of accuracy
                return [], [], None, *panels
            with progress("drawing the learning curve"):
                curve = _curve(model, graph, labels, rows)
            return checks, curve, getattr(model, "max_error", options.max_error), *panels

        draw_report(options, model, summary, report)
        if options.save:
            save(model, options.save)
    say(*summary)


def _check_classes(name: str, linked: Linked, model: Any) -> None:
    classes = {None, *model.classes_.tolist()}
    for line, label in zip(linked.lines, linked.labels, strict=True):
        if label not in classes:
            raise ValueError(
                f"{name} line {line}: the model was not fitted on the label {quoted(label)}; "
                "leave out --load to fit a new one"
            )


def _held_out(model: GraphClassifier) -> _Estimate:
    held = model._held_out()
    labels = [(label,) for label in held.labels]
    columns = labels, held.predicted, held.confidence.tolist(), held.abstained.tolist()
    return _Estimate([*map(Check, *columns)], describe_links(model, held))


def _encoder_verdict(model: Any) -> list[str]:
    if getattr(model, "encoder", None) is None:
        return []
    return [f"The encoder {'helped' if model.uses_encoder_ else 'did not help, and is not used'}"]


def _cross_validated(
    model: Any, linked: Linked, labels: Array, rows: Int64s, options: Namespace
) -> _Estimate:
    """Test on folds of the labelled `rows`, which are shuffled, until enough have been tested."""
    splits, n_tested = [], 0
    for test in np.array_split(rows, min(N_FOLDS, len(rows))):
        if n_tested < _ENOUGH_CHECKS:
            splits.append((np.setdiff1d(rows, test), test))
            n_tested += len(test)
    tested, truth = rows[:n_tested], read_labels(labels, len(labels))
    with_links = predict_splits(model, linked.graph.nodes, truth, splits)
    without = predict_splits(model, Graph([], linked.attributes).nodes, truth, splits)
    accuracies = [float(own.are_right(truth)[tested].mean()) for own in (with_links, without)]

    controller, abstained = None, np.zeros(n_tested, bool)
    if options.max_error is not None:
        classes = model.classes_.tolist()
        probabilities = aligned(with_links.scores[tested], with_links.classes, classes)
        controller = RiskController(max_error=options.max_error)
        controller.calibrate(probabilities, labels[tested], classes=classes)
        abstained = controller.assess(probabilities).abstained
    checks = [
        Check((labels[row],), with_links.labels[row], confidence, abstains)
        for row, confidence, abstains in zip(
            tested, with_links.confidence[tested], abstained.tolist(), strict=True
        )
    ]
    return _Estimate(checks, [verdict(accuracies[0] > accuracies[1], *accuracies)], controller)


def _curve(model: Any, graph: Graph, labels: Array, rows: Int64s) -> list[tuple[int, bool]]:
    """Fit anew on more and more of the labels, and test on a fifth that is held out."""
    test, train = np.split(rows, [len(rows) // N_FOLDS])
    sizes = sorted({len(train) // part for part in (16, 8, 4, 2, 1)} - {0}) if len(test) else []
    splits = [(train[:size], test[:_ENOUGH_CHECKS]) for size in sizes]
    results = cross_validate(
        model, graph.nodes, labels, splits, lambda trial, nodes: trial.predict(nodes).tolist()
    )
    return [
        (size, predicted == label)
        for size, (tested, predictions) in zip(sizes, results, strict=True)
        for predicted, label in zip(predictions, labels[tested], strict=True)
    ]
