"""`--pool`: labelling a file in the browser, on the loop of `cautious label`.

The terminal keeps its labels in the label log, and the service in its database. So the log is
imported at the start, and written at the end.
"""

import hashlib
import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from .._active.label_log import (
    LogEntry,
    Question,
    Sampling,
    entry_document,
    has_words,
    make_entry,
    read_log,
    text_key,
    write_log,
)
from .._active.loop import DocumentReader, LabellingLoop
from .._active.renames import finish_pending_change, with_current_names
from .._io.documents import Document
from .._io.labels import Classes
from .._protocol import OnlineTextClassifier
from .database import Database
from .label_store import LabelStore, StoredLabel, label_set
from .model_manager import SnapshotStore, labels_learned
from .schemas import PoolStatus
from .service import ReviewItem, Service

#: The most questions that are offered at once. The next ones depend on their labels.
_MAX_OFFERED = 5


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
        x = self.to_input(document)
        if type(x) is not dict:
            return str(x)
        return {name: _json_value(value) for name, value in x.items()}


def _json_value(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return value
    return str(value).removesuffix(" 00:00:00")  # a date needs no time


def pool_id(text: str, n_earlier_copies: int = 0) -> str:
    """Return a row's id. It comes from the text, so that the file may be sorted between runs."""
    digest = hashlib.sha256(text_key(text).encode(errors="surrogatepass"))
    id = f"p{digest.hexdigest()[:20]}"
    return f"{id}-{n_earlier_copies}" if n_earlier_copies else id


class Pool:
    """The `ActiveLearner` of a labelling loop over a file, whose labels go through the service."""

    def __init__(self, service: Service, file: PoolFile, model_path: str, seed: int) -> None:
        self.file = file
        self.read = file.read
        self._service = service
        self._model_path = model_path
        self._entries: dict[str, LogEntry] = {}  # the label log, by id
        self._pending: dict[str, Question] = {}  # asked, and not yet answered

        stored_ids: set[str] = set()
        for page in service.labels.pages():
            self._add_entries(page)
            stored_ids.update(stored.id for stored in page if stored.note)
        labelled_in_file = stored_ids - self._entries.keys()

        self._documents: dict[str, Document] = {}  # the rows that the file gives no label
        for document in file.documents:
            id = pool_id(document.text)
            if has_words(document.text) and id not in labelled_in_file:
                self._documents.setdefault(id, document._replace(labels=()))
        self._loop = LabellingLoop(self, list(self._documents.values()), seed)

    @property
    def model(self) -> OnlineTextClassifier:
        return self._service.model

    @property
    def log(self) -> list[LogEntry]:
        return list(self._entries.values())

    def status(self) -> PoolStatus:
        progress = self._loop.progress()
        n_open = len(self._documents) - sum(id in self._documents for id in self._entries)
        return PoolStatus(
            n_open=n_open,
            n_doubtful=min(progress.n_uncertain, n_open),
            n_checked=progress.n_calibration,
            n_wrong=progress.n_wrong,
        )

    def next_questions(self, n: int, excluded: Collection[str] = ()) -> list[ReviewItem]:
        """Return up to `n` questions: those that are pending, and then new ones from the loop."""
        ids = [id for id in self._pending if id not in excluded]
        while len(ids) < min(n, _MAX_OFFERED):
            question = self._loop.ask()
            if question is None:
                break
            id = pool_id(question.document.text)
            if id not in self._entries and id not in self._pending:
                self._pending[id] = question
                ids.append(id)
        return [self._review_item(id) for id in ids[:n]]

    def open_question(self, id: str) -> ReviewItem | None:
        return self._review_item(id) if id in self._pending else None

    def _review_item(self, id: str) -> ReviewItem:
        question = self._pending[id]
        x = self.read(question.document)
        return ReviewItem(id, x, question.sampling, sought_class=question.sought_class)

    def sample_unlabelled(self, n: int) -> dict[str, Any]:
        """Return up to `n` rows by id. An id is a hash, so the lowest are a random sample."""
        ids = heapq.nsmallest(n, self._documents.keys() - self._entries.keys())
        return {id: self.read(self._documents[id]) for id in ids}

    def blank_label(self, id: str) -> StoredLabel | None:
        """Return a blank label for a row of the pool, or None for any other id.

        A row that was asked about before a restart is no longer known to be a random sample.
        """
        document = self._documents.get(id)
        if document is None:
            return None
        question = self._pending.get(id) or Question(document, "picked")
        entry = make_entry(question, "", missed=False)
        del entry["missed"]  # which depends on the label, so `_add_entries` works it out
        return StoredLabel.blank(id, self.read(document), question.sampling, entry)

    def note_labelled(self, ids: Iterable[str]) -> None:
        """Take up the labels that were just stored under these ids, where they are the pool's."""
        pool_ids = (id for id in ids if id in self._documents or id in self._entries)
        self._add_entries(filter(None, map(self._service.labels.get, pool_ids)))

    def note_withdrawn(self, id: str) -> None:
        """Make a row whose label was withdrawn the next question."""
        entry = self._entries.pop(id, None)
        if entry and id in self._documents:
            sampling = entry.get("asked", "picked")
            question = Question(self._documents[id], sampling, entry.get("sought"))
            self._pending = {id: question} | self._pending

    def _add_entries(self, labels: Iterable[StoredLabel]) -> None:
        for stored in labels:
            if not stored.note or "label" not in stored.note:
                continue  # it is no entry of the log
            # "served" repeats the label, so that a later edit of the log can be told.
            entry = stored.note | {"label": str(stored.label), "served": str(stored.label)}
            entry.setdefault("missed", stored.prediction != stored.label)
            entry.pop("given", None)
            self._entries[stored.id] = entry
            self._pending.pop(stored.id, None)

    def write_log(self) -> None:
        """Bring the label log up to date, so that `cautious label` can go on from here."""
        withdrawn = self._service.labels.withdrawn_ids
        old_entries = read_log(self._model_path)
        by_id = {pool_id(entry["text"]): entry for entry in old_entries}
        kept = {id: entry for id, entry in by_id.items() if id not in withdrawn}
        entries = list((kept | self._entries).values())
        if entries != old_entries:
            write_log(self._model_path, entries)


def import_labels(
    file: PoolFile,
    model: OnlineTextClassifier,
    model_path: str,
    database: Database,
    snapshots: SnapshotStore,
) -> PoolFile:
    """Store the labels of the file and of the label log that are new, or have been edited.

    Returns the file with its labels as the model now names them.
    """
    store = LabelStore(database)
    classes = model._class_sizes()
    class_names = {str(label) for label in classes}
    gone = finish_pending_change(model_path)
    gone = {old: new for old, new in gone.items() if old not in class_names}
    file = file._replace(documents=with_current_names(file.documents, gone, file.name))

    withdrawn = store.withdrawn_ids
    incoming = {label.id: label for label in _written_labels(file, model_path, classes)}
    new = []
    with database.durable_transaction():
        for written in incoming.values():
            stored = store.get(written.id)
            if stored is None:
                if written.id not in withdrawn:
                    new.append(written)
                continue
            old_note = stored.note or {}
            # A file overrules the database only if someone has changed the label in the file.
            if written.note.get("given") in (None, old_note.get("given")):
                continue
            if stored.label != written.label:
                stored = stored._replace(label=written.label, in_base=False)
                snapshots.invalidate_from(stored.position)
            store.put([stored._replace(note=old_note | written.note)])
        store.put(
            written._replace(in_base=learned >= label_set(written.label))
            for written, learned in zip(new, labels_learned(model, new), strict=True)
        )
    return file


def _written_labels(
    file: PoolFile, model_path: str, classes: Collection[Any]
) -> Iterator[StoredLabel]:
    """Yield the labels of the file, and then those of the log whose rows have none in the file."""
    class_of = Classes(file.name, classes)
    n_copies: Counter[str] = Counter()
    labelled = [row for row in file.documents if row.labels and has_words(row.text)]
    for document in Random(0).sample(labelled, len(labelled)):  # a file may be sorted by class
        labels = [class_of(name, document.line) for name in document.labels]
        label = labels if len(labels) > 1 else labels[0]
        key = text_key(document.text)
        note = {"id": document.id, "given": label}
        blank = StoredLabel.blank(pool_id(key, n_copies[key]), file.read(document), "drawn", note)
        yield blank._replace(label=label)
        n_copies[key] += 1

    for entry in read_log(model_path):
        if text_key(entry["text"]) in n_copies:
            continue
        label = class_of(entry["label"], 0)
        sampling: Sampling = "picked"
        if entry.get("asked") in ("drawn", "sought"):
            sampling = entry["asked"]
        is_edited = entry.get("served") != entry["label"]
        note = entry | {"given": label} if is_edited else entry
        x = file.read(entry_document(entry))
        yield StoredLabel.blank(pool_id(entry["text"]), x, sampling, note)._replace(label=label)
