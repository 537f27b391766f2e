"""What `cautious label` keeps on disk: a model, and beside it a log of every label that it has.

The log is written first and the model second, each in one step. So after a kill the model lacks at
most the last answer, and the count of labels in the log says whether it does.
"""

import copy
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._storage.atomic import replacing
from ..stream import TextClassifier
from ._classes import Classes
from ._documents import Document
from ._models import load_model


def digest_of(text: str) -> str:
    """A text is known by its words, so that its file can be sorted or saved again."""
    return hashlib.sha256(" ".join(text.split()).encode(errors="surrogatepass")).hexdigest()[:20]


def log_of(model: str) -> str:
    return f"{model}.labels.jsonl"


class Session:
    def __init__(self, path: str, name: str, documents: Sequence[Document], seed: int) -> None:
        self.path, is_new = path, not Path(path).exists()
        self.model = TextClassifier(random_state=seed)
        if not is_new:
            self.model = load_model(path, TextClassifier, "a TextClassifier")
        if (
            self.model._memory
            and self.model._memory.has_begun
            and not self.model._memory.takes_texts
        ):
            raise ValueError(f"{path} was fitted on word counts, so it cannot read text")
        self.class_of = Classes(name, self.classes)
        self.log = [entry for entry in self._read_log() if "text" in entry or not is_new]
        self._catch_up(documents)
        self._start, self._n_settled = copy.deepcopy(self.model), len(self.log)

    @property
    def classes(self) -> list[Any]:
        return self.model.classes_.tolist() if self.n_learned else []

    @property
    def n_learned(self) -> int:
        return self.model.status().n_learned

    @property
    def answers(self) -> dict[str, str]:
        """The labels typed so far, by their text's digest."""
        return {entry["digest"]: entry["label"] for entry in self.log if "text" in entry}

    def _read_log(self) -> list[dict[str, Any]]:
        path, entries = Path(log_of(self.path)), []
        for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
            try:
                entry: Any = json.loads(line) if line.strip() else {}
            except ValueError:
                entry = None
            match entry:
                case {"digest": str(), "text": str(), "label": str(), "n_learned": int()}:
                    entries.append(entry)
                case {"digest": str(), "label": list()} if "text" not in entry:
                    entries.append(entry)
                case _ if entry != {}:
                    raise ValueError(f"{path} line {number}: not an answer that cautious wrote")
        return entries

    def _catch_up(self, documents: Sequence[Document]) -> None:
        """Learn the answers that a kill kept from the model, and the file's labels that are new."""
        missed = [e for e in self.log if "text" in e and e["n_learned"] > self.n_learned]
        for entry in missed:
            self._learn(entry)
        logged = {(entry["digest"], *entry["label"]) for entry in self.log if "text" not in entry}
        logged |= {*self.answers.items()}
        given = [d for d in documents if d.labels and (digest_of(d.text), *d.labels) not in logged]
        labels = [[self.class_of(label, d.line) for label in d.labels] for d in given]
        self.model.partial_fit([document.text for document in given], labels)
        self.log += [{"digest": digest_of(d.text), "label": list(d.labels)} for d in given]
        if missed or given:
            self.model.save(self.path)
            self._write_log()

    def _learn(self, entry: dict[str, Any]) -> None:
        self.model.partial_fit([entry["text"]], [self.class_of(entry["label"], 0)])
        entry["n_learned"] = self.n_learned

    def _write_log(self) -> None:
        with replacing(log_of(self.path)) as file:
            file.writelines(f"{json.dumps(entry)}\n".encode() for entry in self.log)

    def answer(self, document: Document, label: str) -> None:
        text = document.text
        self.log.append(
            {"id": document.id, "label": label, "text": text, "digest": digest_of(text)}
        )
        self._learn(self.log[-1])
        self._write_log()
        self.model.save(self.path)

    def undo(self) -> None:
        """Take back this session's last answer, by learning the others again from its start."""
        self.log.pop()
        self.model = copy.deepcopy(self._start)
        for entry in self.log[self._n_settled :]:
            self._learn(entry)
        self.model.save(self.path)  # a kill between the two leaves the answer standing
        self._write_log()
