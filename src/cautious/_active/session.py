"""What `cautious label` keeps on disk: a log of the answers, and the model.

The log is written first and the model second, each in one step. A model recognises the texts that
it has learned, so a session first teaches it the labels of the file and the log that it lacks.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._io.documents import Document
from .._io.labels import Classes
from .._io.sources import naming
from .._io.table import quoted
from .._loading import load_as
from .._text.classifier import TextClassifier
from .._utils.messages import warn
from .log import Entry, Question, document_of, has_words, identity_of, read_log, write_log
from .loop import entry_for, teach
from .renames import following, settle


def model_at(path: str, seed: int, encoder: Any = None) -> TextClassifier:
    """The saved one, or a new one."""
    if not Path(path).exists():
        return TextClassifier(random_state=seed)
    model = load_as(path, ["texts"], "a TextClassifier", encoder)
    if model._capabilities.is_multilabel:
        raise ValueError(f"{path} holds {type(model).__name__}, which is not a TextClassifier")
    model._check_reads_text(path)
    return model


class Session:
    """`read` gives what the model takes for a document: its text, or a record."""

    def __init__(
        self,
        path: str,
        model: TextClassifier,
        name: str,
        documents: Sequence[Document],
        read: Callable[[Document], Any] = lambda document: document.text,
    ) -> None:
        self.path, self.model, self.read = path, model, read
        self.class_of = Classes(name, self.classes)
        gone = settle(path)
        self.log = read_log(path)
        in_use = {*map(str, self.classes), *(entry["label"] for entry in self.log)}
        gone = {old: new for old, new in gone.items() if old not in in_use}
        #: With their labels as the model now names them.
        self.documents = following(gone, name, documents)
        self._catch_up(self.documents)
        self._start, self._n_settled = copy.deepcopy(self.model), len(self.log)

    @property
    def classes(self) -> list[Any]:
        return [*self.model._class_sizes()]

    @property
    def n_learned(self) -> int:
        return self.model.status().n_learned

    @property
    def answers(self) -> dict[str, str]:
        """The labels typed so far, by their text's identity."""
        return {identity_of(entry["text"]): entry["label"] for entry in self.log}

    def _catch_up(self, documents: Sequence[Document]) -> None:
        labelled = (document for document in documents if document.labels)
        given = [(d, [self.class_of(own, d.line) for own in d.labels]) for d in labelled]
        answered = [(document_of(entry), [self.class_of(entry["label"], 0)]) for entry in self.log]
        classes = {*self.classes}
        from_file, from_log = self._lacking(given), self._lacking(answered)
        if from_file:
            rows = [(self.read(given[i][0]), given[i][1]) for i in from_file]
            self.model.partial_fit(*zip(*rows, strict=True))
        for i in from_log:
            self._learn(self.log[i])
        if from_file or from_log:
            self._save()
        in_use = {label for _, own in given + answered for label in own}
        if in_use - classes and (stale := classes - in_use - {*(self.model.descriptions or ())}):
            warn(
                f"{self.path} still has the class {quoted(min(map(str, stale)))}, which no label "
                "here does; if it was renamed, delete the model, and it is learned again"
            )

    def _lacking(self, rows: list[tuple[Document, list[Any]]]) -> list[int]:
        lacking, changed, classes = [], [], {*self.classes}
        found = (
            self.model._labels_learned([self.read(document) for document, _ in rows])
            if rows
            else []
        )
        for i, ((document, labels), learned) in enumerate(zip(rows, found, strict=True)):
            if has_words(document.text) and not learned >= {*labels}:
                lacking.append(i)
                changed += [document.text] * bool(learned and classes >= {*labels})
        if changed:
            warn(
                f"{self.path} learned {quoted(changed[0])} under another label, and cannot forget "
                "it; if that was a mistake, delete the model, and it is learned again"
            )
        return lacking

    def _learn(self, entry: Entry) -> None:
        teach(self.model, self.read(document_of(entry)), self.class_of(entry["label"], 0), entry)

    def _save(self) -> None:
        with naming(self.path):
            self.model.save(self.path)

    def answer(self, question: Question, label: str) -> None:
        self._learn(entry := entry_for(self, question, self.class_of(label, 0)))
        self.log.append(entry)
        write_log(self.path, self.log)
        self._save()

    def undo(self) -> None:
        """Take back this session's last answer, by learning the others again from its start."""
        self.log.pop()
        self.model = copy.deepcopy(self._start)
        for entry in self.log[self._n_settled :]:
            self._learn(entry)
        self._save()  # a kill between the two leaves the answer standing
        write_log(self.path, self.log)
