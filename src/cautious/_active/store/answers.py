"""A teacher's answers among the stored labels, so that none is bought twice.

An answer is a label whose source is "teacher". Its id comes from the teacher and the row, and its
label is None if the teacher named no class. A person's label for any copy of the row overrules it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from ..._utils.messages import warn
from .database import Database
from .labels import LabelStore, StoredLabel
from .rows import row_key

#: Where a final label came from. It is "given" if a person gave it.
Source: TypeAlias = Literal["given", "teacher", "model"]


class Answer(NamedTuple):
    label: Any
    source: Source


class Answers:
    """`name` is the teacher's as people see it, and `identity` all that its answers depend on."""

    def __init__(self, database: Database, name: str, identity: str) -> None:
        self.database = database
        self.labels = LabelStore(database)
        self.name = name
        self.given: dict[str, Any] = {}  # people's labels that are not in the store, by key
        digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()
        self.id_prefix = f"t{digest[:8]}-"

    def warn_of_other_teachers(self) -> None:
        of_others = f"source = 'teacher' AND id NOT GLOB '{self.id_prefix}*'"
        if n_others := self.labels.count(of_others):
            warn(
                f"{self.database.path} has {n_others:,} answers from another model, or for other "
                "classes or instructions. They are kept, but do not count as this teacher's"
            )

    def get(self, key: str) -> Answer | None:
        """Return what is known of the row with this key, or None if it is still to be asked."""
        if key in self.given:
            return Answer(self.given[key], "given")
        answer = None
        for stored in self.labels.with_key(key):
            if stored.is_by_person:
                answer = Answer(stored.label, "given")
            elif stored.id.startswith(self.id_prefix) and not answer:
                answer = Answer(stored.label, "teacher")
        return answer

    def __len__(self) -> int:
        return self.labels.count(f"id GLOB '{self.id_prefix}*'")

    def by_key(self) -> dict[str, StoredLabel]:
        """Return the label that counts for each row: a person's latest, or else this teacher's."""
        latest: dict[str, StoredLabel] = {}
        for page in self.labels.pages():
            for stored in page:
                if stored.is_by_person:
                    latest[row_key(stored.x)] = stored
                elif stored.id.startswith(self.id_prefix):
                    latest.setdefault(stored.id.removeprefix(self.id_prefix), stored)
        return latest

    def add(self, X: Sequence[Any], labels: Iterable[Any], n_decided: int = 0) -> None:
        """Store answers for rows in their stored form, inside a transaction.

        `n_decided` is as for `StoredLabel`.
        """
        for x, label in zip(X, labels, strict=True):
            blank = StoredLabel.blank(self.id_prefix + row_key(x), x, "teacher", "weak")
            self.labels.put([blank._replace(label=label, annotator=self.name, n_decided=n_decided)])
            n_decided = 0
