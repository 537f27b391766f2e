"""`cautious labels`: list, export, import, undo and erase what is stored beside a model."""

import asyncio
import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._active.store.database import database_path
from .._active.store.export import OWN_COLUMNS, label_cell, omission_warning, write_labels
from .._active.store.files import has_store, open_files
from .._active.store.inputs import text_of
from .._active.store.labelled_model import STILL_LEARNED, GivenLabel, LabelledModel
from .._active.store.labels import StoredLabel
from .._io.outputs import check_library, check_outputs, writing_table
from .._io.sources import naming
from .._io.table import clean_label
from .._text.classifier import TextClassifier
from .._utils.messages import warn
from .._utils.times import seconds_since_1970
from ._terminal import progress, say, unbroken

_ALL = 2**62


def run(options: Namespace) -> None:
    _check_options(options)
    with open_files(options.model, say, options.encoder) as files:
        model = files.model if files.model is not None else TextClassifier(random_state=0)
        with progress("catching up with the stored labels"):
            labelled = files.start(model)
        if options.contains is not None:
            _list_records(labelled, options)
        elif _changes_labels(options):
            with unbroken:
                say(asyncio.run(_change(labelled, options)))
        else:
            _export(labelled, options)


def _changes_labels(options: Namespace) -> bool:
    changes = options.undo, options.erase, options.restore, options.imported
    return any(change is not None for change in changes)


def _check_options(options: Namespace) -> None:
    if not has_store(options.model) and not options.imported:
        raise ValueError(f"{options.model} has no labels stored beside it, as label and serve do")
    is_filtered = options.annotator is not None or options.since is not None
    undoes_all = options.undo == []
    if undoes_all and not is_filtered:
        raise ValueError("--undo needs ids, or else --annotator or --since")
    if (
        is_filtered
        and not undoes_all
        and (_changes_labels(options) or options.contains is not None)
    ):
        raise ValueError("--annotator and --since are for a list of labels, or --undo with no id")
    if options.output and _changes_labels(options):
        raise ValueError("-o is for a list of labels or records")
    check_outputs([options.model, str(database_path(options.model))], {"-o": options.output})
    check_library(options.output)


def _export(labelled: LabelledModel, options: Namespace) -> None:
    def is_wanted(stored: StoredLabel) -> bool:
        return options.annotator in (None, stored.annotator) and stored.time >= (options.since or 0)

    store = labelled.tables.labels
    with writing_table(options.output, is_private=True) as (writer, _):
        for _ in write_labels(store, writer, is_wanted):
            pass
    say(f"{len(store):,} labels are stored")
    for annotator, count in store.counts_by_annotator().items():
        say(f"  {annotator or '(no name)'}: {count:,}")
    if n_unstored := labelled.n_unstored:
        warn(omission_warning(n_unstored))


def _list_records(labelled: LabelledModel, options: Namespace) -> None:
    records = asyncio.run(labelled.find(options.contains, _ALL))
    with writing_table(options.output, is_private=True) as (writer, _):
        writer.begin(["id", "label", "annotator", "text"])
        for id, x, label, annotator in records:
            writer.write([id, label_cell(label), annotator, text_of(x)])
    say(f"{len(records):,} records hold that")


async def _change(labelled: LabelledModel, options: Namespace) -> str:
    """Make the change, save the model, and return what to say."""
    if options.erase:
        ids = list(dict.fromkeys(options.erase))
        if await labelled.erase(ids):
            warn(STILL_LEARNED)
        await labelled.finish_erasing()
        news = f"Erased {len(ids):,} records"
    elif options.undo:
        await labelled.withdraw(options.undo)
        news = f"Withdrew {len(set(options.undo)):,} labels"
    elif options.restore is not None:
        news = f"Restored {labelled.restore(clean_label(options.restore)):,} labels"
    elif options.imported:
        given = list(_read_export(options.imported, labelled.is_multilabel))
        counts = Counter(result for _, result in await labelled.give(given))
        news = f"Learned {counts['learned']:,} labels, and corrected {counts['corrected']:,}"
    else:
        ids = await labelled.withdraw_all(options.annotator, options.since)
        news = f"Withdrew {len(ids):,} labels"
    await labelled.manager.save()
    return news


def _read_export(path: str, is_multilabel: bool) -> Iterator[GivenLabel]:
    with naming(path), open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                yield _given_label(json.loads(line), is_multilabel)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{path} line {number}: {error}") from None


def _given_label(row: Any, is_multilabel: bool) -> GivenLabel:
    if not isinstance(row, dict) or not all(_is_plain(row[key]) for key in row.keys() - {"label"}):
        raise ValueError("not a line of an export, which is an object with no nested value")
    label, labelled_at, annotator = row.get("label"), row.get("labelled_at"), row.get("annotator")
    record = {
        name.removeprefix("input_") if name.removeprefix("input_") in OWN_COLUMNS else name: value
        for name, value in row.items()
        if name not in OWN_COLUMNS and value is not None
    }
    names = label if type(label) is list else [label]
    is_label = all(isinstance(name, str | int) and str(name).strip() for name in names)
    if not is_label or not (names or is_multilabel) or not record:
        raise ValueError('it needs a "label", and a "text" or the fields of a record')
    return GivenLabel(
        label=[label] if is_multilabel and type(label) is not list else label,
        id=None if row.get("id") is None else str(row["id"]),
        x=str(record["text"]) if list(record) == ["text"] else record,
        annotator=None if annotator is None else str(annotator),
        time=seconds_since_1970(str(labelled_at)) if labelled_at else None,
    )


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | None)
