"""`cautious evaluate`: score a saved model as it is, or cross-validate or backtest a new one."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._cross_validation import N_FOLDS
from .._events.classifier import EventClassifier
from .._io.documents import Document
from .._io.label_cells import tags_cell
from .._io.labels import Classes, check_enough
from .._io.outputs import check_library, check_outputs, show, write_rows, writing_table
from .._io.sources import name_of
from .._io.table import quoted
from .._io.times import Times
from .._loading import load_as
from .._nodes.classifier import NodeClassifier
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from .._utils.labels import Labels
from .._utils.messages import warn
from ..evaluation import Report, TagReport
from ..evaluation._backtest import recorded_warnings
from ..evaluation._evaluate import Evaluation, evaluate_classes
from ..evaluation._folds import duplicate_groups, stratified_folds
from ..evaluation._label_issues import predict_for_suspects, rank_suspects
from ..evaluation._predictions import learns_from_unlabelled, predict_out_of_fold, read_rows
from ..evaluation._report import score_against_targets, warn_if_learned
from ..evaluation._tags import cross_validate_tags, evaluate_tags, rank_tag_suspects
from ..kernels._structures import Int64s
from ._arguments import flag_of
from ._backtest import (
    DatedRows,
    check_options,
    run_backtest,
    time_column,
    time_column_of_texts,
    times_of_texts,
    warn_of_random_folds,
)
from ._event_files import read_delay_option, read_events
from ._graph_files import LINK_OPTIONS, LinkedRecords, graph_files, read_graph
from ._options import (
    check_fitted,
    classes_to_learn,
    flags_given,
    rest_of,
    set_encoder,
    set_memory,
    set_rest,
    set_targets,
    set_unlabelled,
    settle_tags,
)
from ._report import accuracy_panels, check_report, tag_panels, write_report
from ._summary import (
    HeldOutRow,
    describe_columns,
    describe_graph,
    describe_misses,
    describe_related,
    describe_targets,
    describe_weights,
)
from ._terminal import progress, say
from ._text_files import documents_for, records_for, sample_of


@dataclass(frozen=True, eq=False, kw_only=True)
class _Dataset:
    """The texts or nodes of a file. Each sequence but `notes` has an entry for each row."""

    X: Any
    labels: list[tuple[Any, ...]]
    ids: Sequence[str]
    lines: Sequence[int]
    notes: Sequence[str]  # for the summary, on how the file was read
    texts: Sequence[str] = ()  # as they are shown; nodes have none
    documents: Sequence[Document] = ()  # nodes have none
    known: dict[Any, Any] | None = None  # the labels that a saved graph model is told, by id
    times: Times | None = None  # of texts, with --time
    time_column: str | None = None  # one that plainly holds times, though --time does not name it


def run(options: Namespace) -> None:
    _check_files(options)
    model = _open_model(options)
    is_backtest = options.time or model._capabilities.takes == "events"
    report, notes = (_score_in_time if is_backtest else _score_without_time)(options, model)
    show(json.dumps(report.to_dict(), indent=2) if options.json else str(report))
    say(*notes)


# The options and the model


def _check_files(options: Namespace) -> None:
    if options.suspects == "-":
        raise ValueError("--suspects needs the name of a file")
    outputs = {"--report": options.report, "--suspects": options.suspects}
    inputs = options.file, options.links, options.load, options.classes
    check_outputs([*inputs, *options.related], outputs)
    check_report(options.report)
    check_library(options.suspects)


def _open_model(options: Namespace) -> Any:
    model = _load_model(options) if options.load else _new_model(options)
    settle_tags(options, model)
    check_options(options, model)
    set_memory(model, options)
    set_encoder(model, options)
    set_rest(model, options)
    set_unlabelled(model, options)
    return model


def _new_model(options: Namespace) -> Any:
    if options.links or options.key:
        _refuse_text_options(options)
        if not options.time:
            return NodeClassifier(random_state=options.seed)
        return EventClassifier(  # the file will give the spelling of the columns
            time=options.time,
            keys=options.key,
            random_state=options.seed,
        )
    _refuse_node_options(options)
    model_type = TextTagger if options.tags else TextClassifier
    return model_type(random_state=options.seed)


def _load_model(options: Namespace) -> Any:
    kinds = "texts", "counts", "nodes", "events"
    model = load_as(options.load, kinds, "a classifier", options.encoder)
    check_fitted(model, options.load)
    if model._capabilities.takes in ("nodes", "events"):
        _refuse_text_options(options)
    elif options.links or options.key:
        raise ValueError(f"{options.load} holds a model of text, so leave out LINKS and --key")
    else:
        _refuse_node_options(options)
        model._check_reads_text(options.load)
    flags = flags_given(options)
    if flags and not model._capabilities.has_targets:
        raise ValueError(f"{flags[0]} needs the default model: {type(model).__name__} takes none")
    return model


def _refuse_text_options(options: Namespace) -> None:
    for name in ("text", "use"):
        if getattr(options, name):
            raise ValueError(
                f"--{name} is for a file of texts; with LINKS or --key, every column is read"
            )
    if options.classes:
        raise ValueError("--classes is for a file of texts, so it takes no LINKS or --key")
    if options.tags:
        raise ValueError("--tags is for a file of texts; a node takes only one label")


def _refuse_node_options(options: Namespace) -> None:
    for name in LINK_OPTIONS:
        if getattr(options, name):
            raise ValueError(f"{flag_of(name)} is for nodes, so it needs LINKS")
    if options.rest is not None:
        raise ValueError("--rest is for nodes, so it needs LINKS or --key")


def _checked_classes(options: Namespace, model: Any, given: Labels) -> list[Any]:
    """Return the classes that the model has, or will have. There must be enough labels."""
    name = name_of(options.file)
    if not given.names:
        raise ValueError(f"{name}: no row has a label to score against")
    if options.load:
        return model.classes_.tolist()
    if model._capabilities.takes in ("nodes", "events"):
        return classes_to_learn(name, given.names, model)
    check_enough(name, given.names, are_tags=options.tags)
    return given.names


# Reading the file


def _read_texts(options: Namespace, model: Any) -> _Dataset:
    name = name_of(options.file)
    seeks_time = not (options.time or options.load or options.tags)
    text_options = Namespace(
        documents=options.file, keep_times=seeks_time, expects_blanks=False, **vars(options)
    )
    reader = documents_for(model, text_options, needs_labels=True)
    documents = list(reader)
    sample = sample_of(documents)
    records = records_for(model, reader, sample)
    classes = Classes(name, model.classes_.tolist() if options.load else ())
    labels = [
        tuple(dict.fromkeys(classes(label, document.line) for label in document.labels))
        for document in documents
    ]
    texts = [records.shown(document) for document in documents]
    if texts and not any(text.strip() for text in texts):
        raise ValueError(f"{name}: no row has any words; is --text the right column?")
    X = [records(document) for document in documents]
    if model._capabilities.takes == "counts":
        X = [model._document(text) for text in X]
    uses = records.uses()
    return _Dataset(
        X=X,
        labels=labels,
        ids=[document.id for document in documents],
        lines=[document.line for document in documents],
        notes=describe_columns(uses) if uses else [],
        texts=texts,
        documents=documents,
        times=times_of_texts(reader, documents) if options.time and documents else None,
        time_column=time_column_of_texts(reader, sample) if seeks_time else None,
    )


def _read_dated_texts(options: Namespace, model: Any) -> DatedRows:
    data = _read_texts(options, model)
    if data.times is None:
        raise ValueError(f"{name_of(options.file)}: no row has a label to score against")
    return DatedRows(
        X=data.X,
        labels=data.labels,
        times=data.times,
        label_delay=read_delay_option(options.label_delay, data.times, options.time),
        notes=data.notes,
    )


def _read_events(options: Namespace, model: Any) -> DatedRows:
    events = read_events(options, model)
    if not options.load:
        model.set_params(time=events.time, keys=events.keys, label_delay=events.label_delay)
    notes = describe_columns(events.column_uses)
    for name, uses in events.related_uses.items():
        notes += describe_related(name, uses)
    return DatedRows(
        X=events.table,
        labels=[() if label is None else (label,) for label in events.labels],
        times=Times(events.seconds, events.time_form),
        label_delay=events.label_delay,
        notes=notes,
        related=events.related or None,
    )


def _read_nodes(options: Namespace, model: Any) -> _Dataset:
    node_options = Namespace(nodes=options.file, **vars(options))
    records = read_graph(graph_files(node_options), model)
    known = None
    notes = []
    if options.load:
        known = _training_labels(options, records, model)
        if known or records.has_ids:
            notes.append(f"Known: the labels that it was fitted on, for {len(known):,} nodes")
        else:
            notes.append(
                "Known: no label, as the file has no ids and is not the one it was fitted on"
            )
    return _Dataset(
        X=records.graph.nodes,
        labels=[() if label is None else (label,) for label in records.labels],
        ids=records.ids,
        lines=records.lines,
        notes=[*notes, *describe_graph(records), *describe_weights({}, records.keys)],
        known=known,
        time_column=time_column(records.column_uses),
    )


def _training_labels(options: Namespace, records: LinkedRecords, model: Any) -> dict[Any, Any]:
    """Return the labels that a saved model was fitted on, for those nodes that the file has."""
    ids = records.graph.nodes.ids.tolist()
    given = {id: label for id, label in zip(ids, records.labels, strict=True) if label is not None}
    trained = model.known_
    if records.has_ids:
        # A model from Python may have ids that are numbers, which a file can only spell.
        trained = {str(id): label for id, label in trained.items()}
    elif not model._was_fitted_on(records.graph) and not trained.items() <= given.items():
        return {}  # rows are told apart by their positions, which mean nothing in another table
    if given and given.keys() <= trained.keys():
        raise ValueError(
            f"{name_of(options.file)}: the model was fitted on every labelled node, going by their "
            "ids; label others, or leave out --load to cross-validate"
        )
    n_changed = sum(trained.get(id, label) != label for id, label in given.items())
    if n_changed:
        warn(
            f"{n_changed:,} ids had another label when the model was fitted; are they the same "
            "nodes?"
        )
    return {id: trained[id] for id in ids if id in trained}


# Scoring


class _Outcome(NamedTuple):
    report: Report | TagReport  # for standard output
    notes: list[str]  # for standard error


def _score_in_time(options: Namespace, model: Any) -> _Outcome:
    read = _read_events if model._capabilities.takes == "events" else _read_dated_texts
    with progress("reading"), recorded_warnings() as messages:
        data = read(options, model)
    for message in messages:
        warn(message)
    set_targets(model, options, _checked_classes(options, model, Labels.of_rows(data.labels)))
    method = _scored_as_saved(options) if options.load else f"Backtested on {name_of(options.file)}"
    return _Outcome(*run_backtest(options, model, data, method, messages))


def _score_without_time(options: Namespace, model: Any) -> _Outcome:
    read = _read_nodes if model._capabilities.takes == "nodes" else _read_texts
    with progress("reading"):
        data = read(options, model)
    given = Labels.of_rows(data.labels)
    set_targets(model, options, _checked_classes(options, model, given))
    score_model = _score_tagger if options.tags else _score_classifier
    return score_model(options, model, data, given)


def _score_tagger(options: Namespace, model: Any, data: _Dataset, given: Labels) -> _Outcome:
    is_labelled = [document.is_labelled for document in data.documents]
    y = [
        list(tags) if has_label else None
        for tags, has_label in zip(data.labels, is_labelled, strict=True)
    ]
    with progress("scoring"):
        if options.load:
            report, predictions = evaluate_tags(model, data.X, y)
            learned = model._labels_learned(list(compress(data.X, is_labelled)))
            n_learned = sum(1 for labels in learned if labels)
            warn_if_learned(n_learned, report.n_rows, "the very texts")
            method = _scored_as_saved(options)
        else:
            # Rows without any text are not duplicates of each other.
            texts = [row.text if row.text.strip() else f"row{row.line}" for row in data.documents]
            groups = duplicate_groups(texts)
            folds = stratified_folds(given, groups, options.seed)
            report, predictions = cross_validate_tags(model, data.X, y, folds)
            method = _cross_validated_on(options, groups[is_labelled])
    notes = [method, *describe_targets(model), *data.notes]

    if options.report:
        held_out = [
            HeldOutRow(tags, prediction.tags, prediction.confidence, prediction.abstained)
            for tags, prediction in compress(
                zip(data.labels, predictions, strict=True), is_labelled
            )
        ]
        write_report(options.report, [*notes, "", *str(report).split("\n")], tag_panels(held_out))
    if options.suspects:
        suspects = [
            _Suspect(
                row,
                tags_cell(data.labels[row]),
                tags_cell(predictions[row].tags),
                predictions[row].confidence,
            )
            for row in rank_tag_suspects(y, predictions).tolist()
        ]
        notes.append(_write_suspects(options.suspects, data, suspects))
    return _Outcome(report, notes)


def _score_classifier(options: Namespace, model: Any, data: _Dataset, given: Labels) -> _Outcome:
    """Score a model of one label a row, and write the files of --report and --suspects."""
    X, _ = read_rows(model, data.X, data.labels)
    data = replace(data, X=X)
    rest = rest_of(model)
    presumes_rest = rest is not None and rest not in given.names
    if presumes_rest:
        data = _with_blanks_as(rest, data)

    if options.load:
        evaluation, notes = _score_saved(options, model, data)
    else:
        evaluation, notes = _cross_validate(options, model, data, given)
    if presumes_rest:
        notes += [
            f"No row is labelled {quoted(rest)}, so every blank row counts as that. These are not "
            "the true figures:",
            "  a case that is found but was not known counts as wrong, so precision is too low",
        ]
    notes += [*describe_targets(model), *data.notes, *describe_misses(evaluation.report, model)]

    if options.report:
        _write_report(options.report, model, data, evaluation, notes)
    if options.suspects:
        truth = evaluation.truth
        if presumes_rest:  # a blank is no label, so it cannot be a wrong one
            truth = given.only(truth.counts > 0)
        suspects = _find_suspects(options, model, data, evaluation._replace(truth=truth))
        notes.append(_write_suspects(options.suspects, data, suspects))
    return _Outcome(evaluation.report, notes)


def _with_blanks_as(rest: Any, data: _Dataset) -> _Dataset:
    """Give the label `rest` to each blank node whose label the model does not know."""
    known = data.known or {}
    labels = [
        labels if labels or id in known else (rest,)
        for id, labels in zip(data.X.ids.tolist(), data.labels, strict=True)
    ]
    return replace(data, labels=labels)


def _score_saved(options: Namespace, model: Any, data: _Dataset) -> tuple[Evaluation, list[str]]:
    with progress("scoring"):
        evaluation = evaluate_classes(model, data.X, data.labels, data.known)
    notes = [_scored_as_saved(options)]
    classes = set(model.classes_.tolist())
    n_out_of_scope = sum(
        figures.count for name, figures in evaluation.report.classes.items() if name not in classes
    )
    if n_out_of_scope:
        notes.append(
            f"  {n_out_of_scope:,} rows have a label that the model lacks, so any answer is wrong"
        )
    return evaluation, notes


def _cross_validate(
    options: Namespace, model: Any, data: _Dataset, given: Labels
) -> tuple[Evaluation, list[str]]:
    """Fit on the `given` labels alone, and score against those of `data`, presumed or not."""
    with progress("cross-validating"):
        groups = duplicate_groups(data.X)
        folds = stratified_folds(given, groups, options.seed)
        predictions = predict_out_of_fold(model, data.X, given, folds, compares_targets=True)
    truth = Labels.of_rows(data.labels)
    report = score_against_targets(model, predictions, truth)
    if data.time_column:
        report = replace(
            report, warnings=(warn_of_random_folds(data.time_column), *report.warnings)
        )
    evaluation = Evaluation(report, predictions, truth)
    notes = [_cross_validated_on(options, groups[truth.counts > 0])]
    if learns_from_unlabelled(model, given):
        notes.append("  each fit could also learn from the blank rows, as in cautious text")
    return evaluation, notes


def _scored_as_saved(options: Namespace) -> str:
    return f"Scored {options.load} as saved, on {name_of(options.file)}"


def _cross_validated_on(options: Namespace, groups: Int64s) -> str:
    """Say how the folds were made. `groups` is from `copy_groups`, for the labelled rows."""
    line = f"Cross-validated on {name_of(options.file)}, in {N_FOLDS} random folds"
    n_distinct = len(np.unique(groups))
    if n_distinct < len(groups):
        line += f"; copies of its {n_distinct:,} different texts share a fold"
    return line


# The files of --report and --suspects


def _write_report(
    path: str, model: Any, data: _Dataset, evaluation: Evaluation, notes: list[str]
) -> None:
    from .. import plots

    report, predictions, truth = evaluation
    confidence = predictions.confidence
    held_out = [
        HeldOutRow(data.labels[row], predictions.labels[row], confidence[row])
        for row in np.flatnonzero(truth.counts).tolist()
    ]
    panels = accuracy_panels(model, held_out, getattr(model, "max_error", None))
    if report.targets:
        panels.append(partial(plots.target_coverage, report))
    write_report(path, [*notes, "", *str(report).split("\n")], panels)


class _Suspect(NamedTuple):
    row: int
    label: str
    prediction: str
    confidence: float


def _find_suspects(
    options: Namespace, model: Any, data: _Dataset, evaluation: Evaluation
) -> list[_Suspect]:
    """Return the rows that may be mislabelled, the likeliest first."""
    predictions = evaluation.predictions
    if not options.load:  # new folds, in which a text's duplicates may testify to its label
        with progress("looking for suspects"):
            predictions = predict_for_suspects(model, data.X, evaluation.truth, options.seed)
    suspects = rank_suspects(duplicate_groups(data.X), predictions, evaluation.truth)
    confidence = predictions.confidence
    return [
        _Suspect(
            row,
            "|".join(map(str, data.labels[row])),
            str(predictions.labels[row]),
            float(confidence[row]),
        )
        for row in suspects.tolist()
    ]


def _write_suspects(path: str, data: _Dataset, suspects: Sequence[_Suspect]) -> str:
    """Write the file of --suspects, and return a line for the summary."""
    header = ["id", "line", "label", "guess", "confidence"]
    if data.texts:
        header.append("text")
    rows = []
    for row, label, prediction, confidence in suspects:
        text = [data.texts[row]] if data.texts else []
        rows.append([data.ids[row], data.lines[row], label, prediction, confidence, *text])
    with writing_table(path) as (writer, _):
        writer.begin(header)
        write_rows(writer, rows)
    return f"Wrote {len(suspects):,} suspects to {path}, the likeliest first"
