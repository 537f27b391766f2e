"""`cautious nodes`: learn from the labelled nodes, and fill in the blank ones."""

import warnings
from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base.values import object_array
from .._base.warn import warn
from .._loading import load_as
from .._selective.records import records
from .._selective.risk import find_cut
from .._tables.lines import name_of
from .._tables.names import key_of, quoted
from .._tables.outputs import writing_table
from .._tables.results import Results
from ..evaluation._held_out import held_out_abstains
from ..graph import ICC, KNN, PGCC, Graph, NodeClassifier
from ..graph._files import Linked, read_graph
from ..graph._model import GraphModel
from ..graph._stack.classifier import held_out
from ..kernels._cuts import CHECK
from ..kernels._structures import Array, Int64s
from ._blanks import Blanks
from ._encoders import set_encoder
from ._models import check_options, draw_report, fitted, graph_files, save
from ._relations import describe_links, describe_weights, verdict
from ._rest import classes_to_learn, describe_rest, rarity, rest_of, set_rest
from ._summary import (
    FEWEST_CHECKS,
    Check,
    accuracy,
    describe_checks,
    describe_graph,
    describe_reasons,
    describe_rows,
)
from ._targets import class_named, describe_targets, flags_given, set_targets
from ._terminal import progress, say

_FOLDS, _ENOUGH_CHECKS = 5, 2000
_ALONE = (
    "No row has a label, so the keys lead to no known case; add the new rows to the file of old "
    "ones, with its labels"
)


def _new_model(options: Namespace) -> Any:
    name, _, base = (options.algorithm or "default").partition("-")
    if name == "default":
        return NodeClassifier(random_state=options.seed)
    classifier = KNN() if base else None
    return ICC(classifier) if name == "icc" else PGCC(classifier, random_state=options.seed)


def _model(options: Namespace) -> Any:
    if options.load:
        model = load_as(options.load, GraphModel, "a model of a graph", options.encoder)
        model = fitted(model, options.load)
    else:
        model = _new_model(options)
    set_encoder(model, options)
    set_rest(model, options)
    if isinstance(model, NodeClassifier):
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
    is_default = isinstance(model := _model(options), NodeClassifier)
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
    if is_default:
        set_targets(model, options, classes)
    if not options.load:
        with progress("fitting"):
            model.fit(graph.nodes, labels)
    with progress("checking its accuracy"):
        checks, links = _held_out(model) if is_default else ([], [])
        if not is_default and not options.load:
            checks, links = _cross_validated(model, linked, labels, rows)
    classes, cut = model.classes_.tolist(), 1.0 if is_default else _cut(checks, options)
    if not is_default:
        checks = [check._replace(abstained=1 - check.confidence > cut) for check in checks]

    with writing_table(options.output) as (writer, file):
        scored = classes if options.scores else [] if ranked is None else [ranked]
        results = Results(writer, file, scored, why=options.why)
        if options.keep:
            roles = [key_of(options.id or "id"), key_of(options.label or "label")]
            results.keep(linked.names, roles)
        with progress("filling in", is_quiet=results.on_screen):
            blanks = Blanks(model, linked, known, cut)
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


def _held_out(model: NodeClassifier) -> tuple[list[Check], list[str]]:
    pairs = zip(held_out(model), held_out_abstains(model).tolist(), strict=True)
    checks = [Check((label,), guess, p, abstained) for (label, guess, p), abstained in pairs]
    return checks, describe_links(model, checks)


def _encoder_verdict(model: Any) -> list[str]:
    if getattr(model, "encoder", None) is None:
        return []
    return [f"The encoder {'helped' if model.uses_encoder_ else 'did not help, and is not used'}"]


def _test(model: Any, graph: Graph, labels: Array, train: Int64s, test: Int64s) -> list[Check]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # they are about parts of the labels
        trial = clone(model).fit(graph.nodes[train], labels[train])
    probabilities = trial.predict_proba(graph.nodes[test])
    columns = (
        labels[test],
        trial.classes_[probabilities.argmax(axis=1)].tolist(),
        probabilities.max(axis=1),
    )
    return [Check((label,), guess, p) for label, guess, p in zip(*columns, strict=True)]


def _cross_validated(
    model: Any, linked: Linked, labels: Array, rows: Int64s
) -> tuple[list[Check], list[str]]:
    with_links: list[Check] = []
    without: list[Check] = []
    bare = Graph([], linked.attributes)
    for test in np.array_split(rows, min(_FOLDS, len(rows))):
        if len(with_links) < _ENOUGH_CHECKS:
            with_links += _test(model, linked.graph, labels, np.setdiff1d(rows, test), test)
            without += _test(model, bare, labels, np.setdiff1d(rows, test), test)
    scores = accuracy(with_links), accuracy(without)
    return with_links, [verdict(scores[0] > scores[1], *scores)]


def _cut(checks: list[Check], options: Namespace) -> float:
    if options.max_error is None:
        return 1
    confidence, wrong = zip(*((c.confidence, not c.is_right) for c in checks), strict=True)
    return find_cut(
        records(CHECK, len(checks), uncertainty=1 - np.array(confidence), is_wrong=wrong),
        options.max_error,
    )


def _curve(model: Any, graph: Graph, labels: Array, rows: Int64s) -> list[tuple[int, bool]]:
    """Fit anew on more and more of the labels, and test on a fifth that is held out."""
    test, train = np.split(rows, [len(rows) // _FOLDS])
    sizes = {len(train) // part for part in (16, 8, 4, 2, 1)} - {0} if len(test) else set()
    return [
        (size, check.is_right)
        for size in sorted(sizes)
        for check in _test(model, graph, labels, train[:size], test[:_ENOUGH_CHECKS])
    ]
