"""Labelling a file, at the terminal or in the browser: the labelling loop over a label store."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .._io.documents import Document
from .._io.outputs import Results
from .._protocol import OnlineTextClassifier
from .labelled_pool import write_labelled_pool
from .loop import LabellingLoop
from .questions import Entry, Question, has_words, make_entry, text_key
from .store.inputs import text_of
from .store.labels import StoredLabel, label_set
from .store.pool_file import PoolFile, method_for, pool_id
from .store.text_model import LabelledTextModel

#: The most questions that are offered at once. The next ones depend on their labels.
_MAX_OFFERED = 5


class Pool:
    """The `ActiveLearner` of a loop over a file. It follows whatever changes the store's labels."""

    def __init__(self, labelled: LabelledTextModel, file: PoolFile, seed: int) -> None:
        self.file = file
        self.read = file.read
        self._labelled = labelled
        self._entries: dict[str, Entry] = {}  # the answered questions, by id
        self._pending: dict[str, Question] = {}  # asked, and not yet answered

        labelled_ids: set[str] = set()
        for page in labelled.tables.labels.pages():
            for stored in page:
                if stored.note and stored.label is not None:
                    self._add_entry(stored)
                    labelled_ids.add(stored.id)
        labelled_in_file = labelled_ids - self._entries.keys()
        unwanted_ids = labelled_in_file | labelled.tables.labels.erased_ids

        self._documents: dict[str, Document] = {}  # the rows that the file gives no label
        for document in file.documents:
            id = pool_id(document.text)
            if has_words(document.text) and id not in unwanted_ids:
                self._documents.setdefault(id, document._replace(labels=()))
        self.loop = LabellingLoop(self, list(self._documents.values()), seed)
        labelled.pool = self

    @property
    def model(self) -> OnlineTextClassifier:
        return self._labelled.model

    @property
    def log(self) -> list[Entry]:
        return list(self._entries.values())

    @property
    def n_open(self) -> int:
        """How many distinct rows have no label."""
        return len(self._documents) - sum(id in self._documents for id in self._entries)

    def next_questions(self, n: int, excluded: Collection[str] = ()) -> dict[str, Question]:
        """Return up to `n` questions by id: those that are pending, and then new ones."""
        ids = [id for id in self._pending if id not in excluded]
        while len(ids) < min(n, _MAX_OFFERED):
            question = self.loop.ask()
            if question is None:
                break
            id = pool_id(question.document.text)
            if id in self._documents and id not in self._entries and id not in self._pending:
                self._pending[id] = question
                ids.append(id)
        return {id: self._pending[id] for id in ids[:n]}

    def put_first(self, id: str, question: Question) -> None:
        """Make a question the next one."""
        self._pending = {id: question} | self._pending

    def open_question(self, id: str) -> Question | None:
        return self._pending.get(id)

    def sample_unlabelled(self, n: int) -> dict[str, Any]:
        """Return up to `n` rows by id. An id is a hash, so the lowest are a random sample."""
        ids = heapq.nsmallest(n, self._documents.keys() - self._entries.keys())
        return {id: self.read(self._documents[id]) for id in ids}

    def labelled_documents(self) -> list[Document]:
        """Return the file's documents, each with the label that the store has for it.

        Where the file gives copies of a text different labels, each keeps its own.
        """
        by_id = {
            stored.id: stored
            for page in self._labelled.tables.labels.pages()
            for stored in page
            if stored.note
        }
        by_written = {
            (id.partition("-")[0], str(row.note.get("given"))): row for id, row in by_id.items()
        }

        def with_label(document: Document) -> Document:
            if not has_words(document.text):
                return document
            id, written = pool_id(document.text), document.labels
            stored = by_written.get((id, written[0])) if len(written) == 1 else None
            if not stored and (written or id in self._entries):
                stored = by_id.get(id)
            labels = sorted(label_set(stored.label), key=str) if stored else []
            return document._replace(labels=tuple(labels))

        return [with_label(document) for document in self.file.documents]

    def write(
        self, results: Results, model: OnlineTextClassifier, documents: Sequence[Document]
    ) -> Sequence[str]:
        """Write `labelled_documents`, with predictions for the others, and return any warnings."""
        return write_labelled_pool(results, model, self.read, self.file.rows, documents)

    # The members of `PoolListener`.

    def blank_label(self, id: str) -> StoredLabel | None:
        """A row that was asked about before a restart is no longer known to be a random sample."""
        document = self._documents.get(id)
        if document is None:
            return None
        question = self._pending.get(id) or Question(document, "picked")
        entry = make_entry(question, "", missed=False)
        del entry["missed"]  # which depends on the label, so `_add_entry` works it out
        sampling = question.sampling
        blank = StoredLabel.blank(id, self.read(document), sampling, method_for(sampling), entry)
        return blank._replace(probability=question.probability)

    def note_changed(self, ids: Iterable[str]) -> None:
        """A row whose label was withdrawn becomes the next question."""
        for id in ids:
            if id not in self._documents and id not in self._entries:
                continue
            stored = self._labelled.tables.labels.get(id)
            if stored and stored.label is not None:
                self._add_entry(stored)
            elif (entry := self._entries.pop(id, None)) and id in self._documents:
                sampling = entry.get("asked", "picked")
                self.put_first(id, Question(self._documents[id], sampling, entry.get("sought")))

    def note_erased(self, id: str) -> None:
        for by_id in self._entries, self._pending, self._documents:
            by_id.pop(id, None)

    def _add_entry(self, stored: StoredLabel) -> None:
        """Count a label as an answer, unless it only came from the file."""
        note = stored.note or {}
        if "label" not in note and stored.id not in self._pending and not stored.earlier:
            return
        if "label" not in note:  # the file's label was replaced by a person's
            note = note | {"text": text_key(text_of(stored.x))}
        missed = note.get("missed", stored.prediction != stored.label)
        self._entries[stored.id] = note | {"label": str(stored.label), "missed": missed}
        self._pending.pop(stored.id, None)
