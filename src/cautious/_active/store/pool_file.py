"""A pool's file, and importing the labels that are written in it or in a label log."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from ..._io.documents import Document
from ..._io.labels import Classes
from ..._io.table import key_of, listed
from ..._protocol import OnlineTextClassifier
from ..._utils.messages import warn
from ..loop import DocumentReader
from ..questions import Entry, Sampling, has_words, text_key
from .class_changes import ClassChanges
from .inputs import InputFormat, labels_learned
from .labels import Method, StoredLabel, label_set
from .rows import as_json
from .tables import Tables


class PoolFile(NamedTuple):
    """A file of texts or records, as it was read."""

    name: str
    rows: Sequence[Document]
    documents: Sequence[Document]  # the same rows, with only the cells that the model reads
    to_input: DocumentReader
    columns: Mapping[str, str]  # the names, by key
    role_keys: Collection[str]  # the keys of the columns for the id and the label

    def read(self, document: Document) -> Any:
        """Return what the model takes for a document, in a form that JSON can hold."""
        return as_json(self.to_input(document))


def pool_id(text: str, n_earlier_copies: int = 0) -> str:
    """Return a row's id. It comes from the text, so that the file may be sorted between runs."""
    digest = hashlib.sha256(text_key(text).encode(errors="surrogatepass"))
    id = f"p{digest.hexdigest()[:20]}"
    return f"{id}-{n_earlier_copies}" if n_earlier_copies else id


def method_for(sampling: Sampling) -> Method:
    """Return how a pool's label is learned. Only a random row is a calibration sample."""
    return "sample" if sampling == "drawn" else "picked"


def labels_of_file(
    file: PoolFile, model: OnlineTextClassifier, gone: ClassChanges
) -> Iterator[StoredLabel]:
    """Yield a file's labels, which are taken to be a random sample of its rows.

    `gone` has the names that the model no longer uses, which the file must not bring back.
    """
    written = {label for document in file.documents for label in document.labels}
    if old_names := sorted(written & gone.keys()):
        warn(
            f"{file.name} has {listed(old_names)}, renamed or dropped in the model, "
            "and so read that way here"
        )
    class_of = Classes(file.name, model._class_sizes())
    n_copies: Counter[str] = Counter()
    labelled = [row for row in file.documents if row.labels and has_words(row.text)]
    for document in Random(0).sample(labelled, len(labelled)):  # a file may be sorted by class
        given = [class_of.get(name) for name in document.labels]
        note = {"id": document.id, "given": given if len(given) > 1 else given[0]}
        key = text_key(document.text)
        id = pool_id(key, n_copies[key])
        blank = StoredLabel.blank(id, file.read(document), "imported", "sample", note)
        yield _with_labels(blank, document, class_of, gone)
        n_copies[key] += 1


def labels_of_log(
    entries: Iterable[Entry], file: PoolFile | None, model: OnlineTextClassifier, gone: ClassChanges
) -> Iterator[StoredLabel]:
    """Yield the labels of a released label log. Without its `file`, a record's cells stay text."""
    class_of = Classes("the label log", model._class_sizes())
    columns = InputFormat.of(model).columns or ()
    for entry in entries:
        document = Document(0, "", entry["text"], (entry["label"],), entry.get("cells", {}))
        x: Any = document.text
        if file:
            x = file.read(document)
        elif cells := document.cells:
            x = {name: cells.get(key_of(str(name))) or None for name in columns or cells}
        sampling: Sampling = (
            entry["asked"] if entry.get("asked") in ("drawn", "sought") else "picked"
        )
        is_edited = entry.get("served") != entry["label"]
        note = entry | {"given": class_of.get(entry["label"])} if is_edited else entry
        blank = StoredLabel.blank(pool_id(document.text), x, sampling, method_for(sampling), note)
        yield _with_labels(blank, document, class_of, gone)


def _with_labels(
    blank: StoredLabel, document: Document, class_of: Classes, gone: ClassChanges
) -> StoredLabel:
    names = {name: gone.get(name, name) for name in document.labels}
    labels = list(dict.fromkeys(class_of(name, document.line) for name in names.values() if name))
    dropped = [name for name, new in names.items() if new is None]
    label = labels if len(labels) > 1 else next(iter(labels), None)
    return blank._replace(label=label, dropped=dropped)


def import_labels(
    incoming: Iterable[StoredLabel], model: OnlineTextClassifier, tables: Tables
) -> None:
    """Store, inside a transaction, the written labels that are new or have been edited."""
    store = tables.labels
    withdrawn = store.withdrawn_ids
    new = []
    for written in {label.id: label for label in incoming}.values():
        stored = store.get(written.id)
        if stored is None:
            if written.id not in withdrawn:
                new.append(written)
            continue
        old_note = stored.note or {}
        # A file overrules the database only if someone has changed the label in the file.
        given = written.note.get("given")
        if given is None or str(given) == str(old_note.get("given")):
            continue
        if written.label is not None and stored.label != written.label:
            stored = stored.corrected(written.label, None, written.time)
            tables.snapshots.invalidate_from(stored.position)
        store.put([stored._replace(note=old_note | written.note)])
    store.put(
        written._replace(
            in_base=bool(learned) and learned >= label_set(written.label), row_in_base=bool(learned)
        )
        for written, learned in zip(new, labels_learned(model, new), strict=True)
    )
