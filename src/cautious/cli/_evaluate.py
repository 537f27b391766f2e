"""`cautious evaluate`: score a saved model as it is, or cross-validate a new one."""

import json
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._cross_validation import N_FOLDS
from .._io.documents import Document
from .._io.labels import Classes, check_enough
from .._io.outputs import Writer, check_library, check_outputs, show, writing_table
from .._io.sources import name_of
from .._io.table import quoted
from .._loading import load_as
from .._nodes.classifier import NodeClassifier
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from .._utils.labels import Labels
from .._utils.messages import warn
from ..evaluation import Report
from ..evaluation._evaluate import examine, warn_if_learned
from ..evaluation._folds import copy_groups, stratified_folds
from ..evaluation._label_issues import out_of_fold, rank_suspects
from ..evaluation._predictions import RowPredictions, predict_out_of_fold, read_rows
from ..evaluation._report import score
from ..evaluation._tags import cross_validate_tags, evaluate_tags
from ._encoders import set_encoder
from ._graph_files import LINK_OPTIONS, Linked, read_graph
from ._models import check_report, fitted, graph_files, set_memory, settle_tags
from ._reading import documents_for, records_for, sample_of
from ._relations import describe_weights
from ._rest import classes_to_learn, rest_of, set_rest
from ._summary import Check, describe_columns, describe_graph, describe_misses
from ._targets import describe_targets, flags_given, set_targets
from ._terminal import progress, say


class _Rows(NamedTuple):
    X: Any
    labels: list[tuple[Any, ...]]
    ids: Sequence[str]
    lines: Sequence[int]
    texts: Sequence[str] = ()
    known: dict[Any, Any] | None = None
    notes: Sequence[str] = ()
    documents: Sequence[Document] = ()


def run(options: Namespace) -> None:
    _check(options)
    model, name = _model(options), name_of(options.file)
    settle_tags(options, model)
    set_memory(model, options)
    set_encoder(model, options)
    set_rest(model, options)
    with progress("reading"):
        rows = (_nodes if model._capabilities.takes == "nodes" else _texts)(options, model)
    if not (truth := Labels.of_rows(rows.labels)).names:
        raise ValueError(f"{name}: no row has a label to score against")
    classes = model.classes_.tolist() if options.load else truth.names
    if not options.load and model._capabilities.takes == "nodes":
        classes = classes_to_learn(name, classes, model)
    elif not options.load:
        check_enough(name, classes, are_tags=options.tags)
    set_targets(model, options, classes)
    if options.tags:
        _score_tags(options, model, rows, truth)
        return
    rows = rows._replace(X=read_rows(model, rows.X, rows.labels)[0])
    given, rest = truth, rest_of(model)
    if is_presumed := rest is not None and rest not in truth.names:
        pairs, known = zip(rows.X.ids.tolist(), rows.labels, strict=True), rows.known or {}
        rows = rows._replace(labels=[own or (rest,) * (id not in known) for id, own in pairs])
    if options.load:
        with progress("scoring"):
            report, guesses, truth = examine(model, rows.X, rows.labels, rows.known)
        notes = [f"Scored {options.load} as saved, on {name}", *_strangers(model, report)]
    else:
        with progress("cross-validating"):
            folds = stratified_folds(truth, groups := copy_groups(rows.X), options.seed)
            guesses = predict_out_of_fold(model, rows.X, truth, folds, compares_targets=True)
        truth = Labels.of_rows(rows.labels)
        report, notes = score(guesses, truth), [_method(name, groups[truth.counts > 0])]
    if is_presumed:
        notes += [
            f"No row is labelled {quoted(rest)}, so every blank row counts as that. These are not "
            "the true figures:",
            "  a case that is found but was not known counts as wrong, so precision is too low",
        ]
    notes += [*describe_targets(model), *rows.notes, *describe_misses(report, model)]

    if options.report:
        _draw(options.report, model, report, guesses, rows, truth, notes)
    if options.suspects:
        if is_presumed:  # a blank is no label, so it cannot be a wrong one
            truth = given.only(truth.counts > 0)
        if not options.load:
            with progress("looking for suspects"):
                guesses = out_of_fold(model, rows.X, truth, options.seed)
        with writing_table(options.suspects) as (writer, _):
            n = _write_suspects(writer, rows, guesses, truth)
        notes.append(f"Wrote {n:,} suspects to {options.suspects}, the likeliest first")
    show(json.dumps(report.to_dict(), indent=2) if options.json else str(report))
    say(*notes)


def _score_tags(options: Namespace, model: Any, rows: _Rows, truth: Labels) -> None:
    is_labelled, name = [own.is_labelled for own in rows.documents], name_of(options.file)
    y = [[*tags] if given else None for tags, given in zip(rows.labels, is_labelled, strict=True)]
    with progress("scoring"):
        if options.load:
            report, note = (
                evaluate_tags(model, rows.X, y),
                f"Scored {options.load} as saved, on {name}",
            )
            learned = model._labels_learned([*compress(rows.X, is_labelled)])
            warn_if_learned(sum(map(bool, learned)), report.n_rows, "the very texts")
        else:
            groups = copy_groups(
                [own.text if own.text.strip() else f"row{own.line}" for own in rows.documents]
            )
            report = cross_validate_tags(
                model, rows.X, y, stratified_folds(truth, groups, options.seed)
            )
            note = _method(name, groups[is_labelled])
    show(json.dumps(report.to_dict(), indent=2) if options.json else str(report))
    say(note, *describe_targets(model), *rows.notes)


def _check(options: Namespace) -> None:
    if options.suspects == "-":
        raise ValueError("--suspects needs the name of a file")
    written = {"--report": options.report, "--suspects": options.suspects}
    check_outputs([options.file, options.links, options.load, options.classes], written)
    check_report(options)
    check_library(options.suspects)


def _check_kind(options: Namespace, *, is_graph: bool) -> None:
    for name in ("text", "use"):
        if is_graph and getattr(options, name):
            raise ValueError(
                f"--{name} is for a file of texts; with LINKS or --key, every column is read"
            )
    if is_graph and options.classes:
        raise ValueError("--classes is for a file of texts, so it takes no LINKS or --key")
    if is_graph and options.tags:
        raise ValueError("--tags is for a file of texts; a node takes only one label")
    for name in LINK_OPTIONS:
        if not is_graph and getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} is for nodes, so it needs LINKS")
    if not is_graph and options.rest is not None:
        raise ValueError("--rest is for nodes, so it needs LINKS or --key")


def _model(options: Namespace) -> Any:
    is_graph = bool(options.links or options.key)
    if not options.load:
        _check_kind(options, is_graph=is_graph)
        kind = NodeClassifier if is_graph else TextTagger if options.tags else TextClassifier
        return kind(random_state=options.seed)
    model = load_as(options.load, ["texts", "counts", "nodes"], "a classifier", options.encoder)
    model = fitted(model, options.load)
    if is_graph and model._capabilities.takes != "nodes":
        raise ValueError(f"{options.load} holds a model of text, so leave out LINKS and --key")
    _check_kind(options, is_graph=model._capabilities.takes == "nodes")
    if model._capabilities.takes != "nodes":
        model._check_reads_text(options.load)
    if not model._capabilities.has_targets and (flags := flags_given(options)):
        raise ValueError(f"{flags[0]} needs the default model: {type(model).__name__} takes none")
    return model


def _texts(options: Namespace, model: Any) -> _Rows:
    reader = documents_for(
        model, Namespace(documents=options.file, **vars(options)), needs_labels=True
    )
    documents = list(reader)
    records = records_for(model, reader, sample_of(documents))
    classes = Classes(name_of(options.file), model.classes_.tolist() if options.load else ())
    labels = [tuple(dict.fromkeys(classes(k, own.line) for k in own.labels)) for own in documents]
    texts = [*map(records.shown, documents)]
    if texts and not any(map(str.strip, texts)):
        raise ValueError(
            f"{name_of(options.file)}: no row has any words; is --text the right column?"
        )
    X = [*map(records, documents)]
    X = X if model._capabilities.has_targets else [model._document(text) for text in X]
    ids, lines = [own.id for own in documents], [own.line for own in documents]
    notes = describe_columns(uses) if (uses := records.uses()) else []
    return _Rows(X, labels, ids, lines, texts, None, notes, documents)


def _nodes(options: Namespace, model: Any) -> _Rows:
    linked = read_graph(graph_files(Namespace(nodes=options.file, **vars(options))), model)
    labels = [() if label is None else (label,) for label in linked.labels]
    known = _training_labels(options, linked, model) if options.load else None
    notes = [*describe_graph(linked), *describe_weights({}, linked.keys)]
    if known == {} and not linked.has_ids:
        notes.insert(
            0, "Known: no label, as the file has no ids and is not the one it was fitted on"
        )
    elif known is not None:
        notes.insert(0, f"Known: the labels that it was fitted on, for {len(known):,} nodes")
    return _Rows(linked.graph.nodes, labels, linked.ids, linked.lines, (), known, notes)


def _training_labels(options: Namespace, linked: Linked, model: Any) -> dict[Any, Any]:
    """A model from Python may have ids that are numbers, which a file can only spell."""
    ids, trained = linked.graph.nodes.ids.tolist(), model.known_
    given = {id: k for id, k in zip(ids, linked.labels, strict=True) if k is not None}
    if linked.has_ids:
        trained = {str(id): label for id, label in trained.items()}
    elif not model._was_fitted_on(linked.graph) and not trained.items() <= given.items():
        return {}  # rows are told apart by their places, which mean nothing in another table
    if given and given.keys() <= trained.keys():
        raise ValueError(
            f"{name_of(options.file)}: the model was fitted on every labelled node, going by their "
            "ids; label others, or leave out --load to cross-validate"
        )
    if n := sum(trained.get(id, label) != label for id, label in given.items()):
        warn(f"{n:,} ids had another label when the model was fitted; are they the same nodes?")
    return {id: trained[id] for id in ids if id in trained}


def _method(name: str, groups: Any) -> str:
    line, n = f"Cross-validated on {name}, in {N_FOLDS} random folds", len(np.unique(groups))
    return line + f"; copies of its {n:,} different texts share a fold" * (n < len(groups))


def _strangers(model: Any, report: Report) -> list[str]:
    classes = {*model.classes_.tolist()}
    n = sum(own.count for name, own in report.classes.items() if name not in classes)
    return [f"  {n:,} rows have a label that the model lacks, so any answer is wrong"] * (n > 0)


def _draw(
    path: str,
    model: Any,
    report: Report,
    guesses: RowPredictions,
    rows: _Rows,
    truth: Labels,
    notes: list[str],
) -> None:
    from .. import plots
    from . import _report

    scored, confidence = np.flatnonzero(truth.counts).tolist(), guesses.confidence
    checks = [Check(rows.labels[row], guesses.labels[row], confidence[row]) for row in scored]
    panels = [partial(plots.target_coverage, report)] * bool(report.targets)
    summary, max_error = [*notes, "", *str(report).split("\n")], getattr(model, "max_error", None)
    has_probabilities = hasattr(model, "predict_proba")
    _report.draw(path, summary, checks, (), max_error, *panels, has_probabilities=has_probabilities)


def _write_suspects(writer: Writer, rows: _Rows, guesses: RowPredictions, truth: Labels) -> int:
    suspects, confidence = rank_suspects(copy_groups(rows.X), guesses, truth), guesses.confidence
    writer.begin(["id", "line", "label", "guess", "confidence", *["text"] * bool(rows.texts)])
    for row in suspects.tolist():
        labels = "|".join(map(str, rows.labels[row])), str(guesses.labels[row])
        cells = rows.ids[row], rows.lines[row], *labels, float(confidence[row])
        writer.write([*cells, *rows.texts[row : row + 1]])
    return len(suspects)
