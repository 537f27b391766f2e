"""`cautious labels`: list, export, import, undo and erase what is stored beside a model."""

import asyncio
from argparse import Namespace
from collections import Counter

from .._active.store.database import database_path
from .._active.store.export import label_cell, omission_warning, write_labels
from .._active.store.files import ModelFiles, has_store, open_files
from .._active.store.importing import Export, labels_to_give, read_export
from .._active.store.inputs import text_of
from .._active.store.labelled_model import LabelledModel
from .._active.store.labels import StoredLabel
from .._active.store.text_model import LabelledTextModel
from .._io.outputs import check_library, check_outputs, write_rows, writing_table
from .._io.table import clean_label
from .._text.classifier import TextClassifier
from .._text.tagger import TextTagger
from .._utils.messages import warn
from ._terminal import progress, say, unbroken

_ALL = 2**62


def run(options: Namespace) -> None:
    _check_options(options)
    export = read_export(options.imported, options.encoding) if options.imported else None
    with open_files(options.model, say, options.encoder, allows_events=True) as files:
        with progress("catching up with the stored labels"):
            labelled = _start(files, export)
        if options.contains is not None:
            _list_records(labelled, options)
        elif _changes_labels(options):
            with unbroken:
                say(asyncio.run(_change(labelled, options, export)))
        else:
            _export(labelled, options)


def _start(files: ModelFiles, export: Export | None) -> LabelledModel:
    if files.event_model is not None:
        return files.start_events(files.event_model)
    if files.model is not None:
        return files.start(files.model)
    model_class = TextTagger if export and export.has_tags else TextClassifier
    return files.start(model_class(random_state=0))


def _of_texts(labelled: LabelledModel, flag: str) -> LabelledTextModel:
    if not isinstance(labelled, LabelledTextModel):
        raise ValueError(f"{flag} is for texts, and this is a model of events")
    return labelled


def _changes_labels(options: Namespace) -> bool:
    changes = options.undo, options.erase, options.restore, options.imported
    return any(change is not None for change in changes)


def _check_options(options: Namespace) -> None:
    if not has_store(options.model) and not options.imported:
        raise ValueError(
            f"{options.model} has no labels beside it; the commands label and serve store them"
        )
    if "" in (options.imported, options.restore):
        raise ValueError("--import and --restore need a name, and this one is empty")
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
    say(f"Stored labels: {len(store):,}")
    for annotator, count in store.counts_by_annotator().items():
        say(f"  {annotator or '(no name)'}: {count:,}")
    if n_unstored := labelled.n_unstored:
        warn(omission_warning(n_unstored))


def _list_records(labelled: LabelledModel, options: Namespace) -> None:
    records = asyncio.run(labelled.find(options.contains, _ALL))
    with writing_table(options.output, is_private=True) as (writer, _):
        writer.begin(["id", "label", "annotator", "text"])
        write_rows(
            writer,
            ([id, label_cell(label), annotator, text_of(x)] for id, x, label, annotator in records),
        )
    say(f"{len(records):,} records hold that")


async def _change(labelled: LabelledModel, options: Namespace, export: Export | None) -> str:
    """Make the change, save the model, and return what to say."""
    if options.erase:
        ids = list(dict.fromkeys(options.erase))
        if warning := await labelled.erase(ids):
            warn(warning)
        await labelled.finish_erasing()
        news = f"Erased {len(ids):,} records"
    elif options.undo:
        await labelled.withdraw(options.undo)
        news = f"Withdrew {len(set(options.undo)):,} labels"
    elif options.restore is not None:
        n_restored = _of_texts(labelled, "--restore").restore(clean_label(options.restore))
        news = f"Restored {n_restored:,} labels"
    elif export:
        given = labels_to_give(export, _of_texts(labelled, "--import"))
        counts = Counter(result for _, result in await labelled.give(given))
        news = f"Learned {counts['learned']:,} labels, and corrected {counts['corrected']:,}"
    else:
        ids = await labelled.withdraw_all(options.annotator, options.since)
        news = f"Withdrew {len(ids):,} labels"
    await labelled.manager.save()
    return news
