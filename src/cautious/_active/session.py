"""What `cautious label` keeps on disk: the label log, and the model.

The log is written first and the model second, each atomically. A model recognises the texts that it
has learned, so a session begins by teaching it the labels of the file and the log that it lacks.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._io.documents import Document
from .._io.labels import Classes
from .._io.sources import naming
from .._io.table import quoted
from .._loading import load_as
from .._protocol import OnlineTextClassifier
from .._text.classifier import TextClassifier
from .._utils.messages import warn
from .label_log import (
    LogEntry,
    Question,
    entry_document,
    has_words,
    read_log,
    text_key,
    write_log,
)
from .labelled_pool import LabelledRow, fit_with_unlabelled
from .loop import DocumentReader, entry_for_label, learn_sampled
from .renames import finish_pending_change, with_current_names

#: A new model is fitted on a file that has this many labels, and otherwise learns them in turn.
#: Folds over fewer are too few calibration samples for a usual target.
_MIN_FITTED_LABELS = 50


def load_or_create_classifier(path: str, seed: int, encoder: Any = None) -> OnlineTextClassifier:
    """Return the `TextClassifier` that is saved at `path`, or a new one if there is no file."""
    if not Path(path).exists():
        return TextClassifier(random_state=seed)
    model: OnlineTextClassifier = load_as(path, ["texts"], "a TextClassifier", encoder)
    if model._capabilities.is_multilabel:
        raise ValueError(f"{path} holds {type(model).__name__}, which is not a TextClassifier")
    model._check_reads_text(path)
    return model


class LabellingSession:
    """An `ActiveLearner` that saves its log and its model after every label.

    Attributes
    ----------
    documents : list of Document
        Those of the file `file_name`, with their labels as the model now names them.
    """

    def __init__(
        self,
        model_path: str,
        model: OnlineTextClassifier,
        file_name: str,
        documents: Sequence[Document],
        read: DocumentReader = lambda document: document.text,
    ) -> None:
        self.model = model
        self.read = read
        self._model_path = model_path
        self._class_of = Classes(file_name, self.classes)

        gone = finish_pending_change(model_path)
        self.log = read_log(model_path)
        names_in_use = {str(label) for label in self.classes}
        names_in_use |= {entry["label"] for entry in self.log}
        gone = {old: new for old, new in gone.items() if old not in names_in_use}
        self.documents = with_current_names(documents, gone, file_name)
        self._catch_up()

        # An undo starts again from here.
        self._initial_model = copy.deepcopy(self.model)
        self._n_initial_entries = len(self.log)

    @property
    def classes(self) -> list[Any]:
        return list(self.model._class_sizes())

    @property
    def n_learned(self) -> int:
        return self.model.status().n_learned

    @property
    def logged_labels(self) -> dict[str, str]:
        """The labels in the log, by `text_key`."""
        return {text_key(entry["text"]): entry["label"] for entry in self.log}

    def answer(self, question: Question, label: str) -> None:
        """Learn a person's label, and save it."""
        entry = entry_for_label(self, question, self._class_of(label, 0))
        self._learn(entry)
        self.log.append(entry)
        write_log(self._model_path, self.log)
        self._save_model()

    def undo(self) -> None:
        """Withdraw this session's last label, by learning the others again from its start."""
        self.log.pop()
        self.model = copy.deepcopy(self._initial_model)
        for entry in self.log[self._n_initial_entries :]:
            self._learn(entry)
        self._save_model()  # a kill before the log is written leaves the label standing
        write_log(self._model_path, self.log)

    def _catch_up(self) -> None:
        """Teach the model the labels of the file and of the log that it lacks."""
        file_rows = [
            (document, [self._class_of(label, document.line) for label in document.labels])
            for document in self.documents
            if document.labels
        ]
        log_rows = [
            (entry_document(entry), [self._class_of(entry["label"], 0)]) for entry in self.log
        ]
        old_classes = set(self.classes)
        new_rows = [file_rows[position] for position in self._find_unlearned(file_rows)]
        new_entries = [self.log[position] for position in self._find_unlearned(log_rows)]
        if new_rows:
            self._learn_file_rows(new_rows)
        for entry in new_entries:
            self._learn(entry)
        if new_rows or new_entries:
            self._save_model()
        self._warn_if_renamed(old_classes, file_rows + log_rows)

    def _learn_file_rows(self, rows: Sequence[LabelledRow]) -> None:
        """Learn labels of the file, which are taken to be a random sample of its rows.

        A new model is thus calibrated on their folds, and may learn from the file's other rows.
        """
        classes = {label for _, labels in rows for label in labels}
        if not self.n_learned and len(rows) >= _MIN_FITTED_LABELS and len(classes) > 1:
            unlabelled = [document for document in self.documents if not document.labels]
            fit_with_unlabelled(self.model, self.read, rows, unlabelled)
        else:
            X = [self.read(document) for document, _ in rows]
            self.model.partial_fit(X, [labels for _, labels in rows])

    def _find_unlearned(self, rows: Sequence[LabelledRow]) -> list[int]:
        """Return the positions of the rows that the model has not learned under their labels."""
        if not rows:
            return []
        classes = set(self.classes)
        learned_labels = self.model._labels_learned([self.read(document) for document, _ in rows])
        positions = []
        relabelled_texts = []
        for position, (document, labels) in enumerate(rows):
            learned = learned_labels[position]
            if has_words(document.text) and not learned.issuperset(labels):
                positions.append(position)
                if learned and classes.issuperset(labels):
                    relabelled_texts.append(document.text)
        if relabelled_texts:
            warn(
                f"{self._model_path} learned {quoted(relabelled_texts[0])} under another label, "
                "and cannot forget it; if that was a mistake, delete the model, and it is learned "
                "again"
            )
        return positions

    def _warn_if_renamed(self, old_classes: set[Any], rows: Sequence[LabelledRow]) -> None:
        """Warn if one class has appeared and another has gone, as after a rename in the file."""
        in_use = {label for _, labels in rows for label in labels}
        described = set(self.model.get_params()["descriptions"] or ())
        unused = old_classes - in_use - described
        if unused and in_use - old_classes:
            warn(
                f"{self._model_path} still has the class {quoted(min(map(str, unused)))}, which no "
                "label here does; if it was renamed, delete the model, and it is learned again"
            )

    def _learn(self, entry: LogEntry) -> None:
        x = self.read(entry_document(entry))
        learn_sampled(self.model, x, self._class_of(entry["label"], 0), entry.get("asked"))

    def _save_model(self) -> None:
        with naming(self._model_path):
            self.model.save(self._model_path)
