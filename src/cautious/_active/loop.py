"""Which text to ask a person about next, and when to stop. It touches no file and no screen.

Questions come in rounds. Some are *picked* by `suggest` among the texts in doubt. Some are *drawn*
at random, and only those check the model's error. And some are *sought*: the likeliest text of a
small class among those that the model gives to another, since a class that is missed altogether
can hide within the target.
"""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice
from random import Random
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._io.documents import Document
from .._protocol import targets_of
from .._text.classifier import TextClassifier
from ..selective._results import Assessment
from .log import Entry, Question, entry_of, has_words, identity_of

MAX_ERROR = 0.05  # the target that ends the asking, for a model that has none of its own
_ROUND = 5
#: Of a round. More are drawn once the stated error is near the target: checks are then what lacks.
_DRAWN, _DRAWN_WHEN_NEAR, _NEAR = 1, 3, 2.0
_SAMPLE = 2000  # texts judged for a round, so that its time does not grow with the pile
_REACH = 50_000  # texts that samples come from: an encoder's cache holds them all
_SMALL_CLASS = 30  # labels. A class with more is known well enough for its doubts to be right
_RARE = 0.25  # of the mean class's labels: such a class is sought all along, and others at the end
_SEARCHES = 5  # that find nothing, since the model last missed a class, to call it checked


class Student(Protocol):
    """A model, and the answers that it has been taught, oldest first."""

    @property
    def model(self) -> TextClassifier: ...

    @property
    def log(self) -> Sequence[Entry]: ...

    def read(self, document: Document, /) -> Any:
        """What the model takes for a document: its text, or a record."""


class Progress(NamedTuple):
    n_open: int  # distinct texts that have been neither labelled nor asked about
    n_doubtful: int  # of those. In a large pile it is estimated from a sample
    #: The later half of the random draws, and those that the model got wrong before it was told.
    n_checked: int
    n_wrong: int


def target_of(model: TextClassifier) -> float:
    return MAX_ERROR if model.max_error is None else model.max_error


def judged(student: Student, documents: Sequence[Document]) -> Assessment | None:
    """These texts taken together, under the loop's target. None until two classes are learned."""
    if not documents or sum(size > 0 for size in student.model._class_sizes().values()) < 2:
        return None
    model = student.model
    targets = targets_of(model)._replace(max_error=target_of(model))
    return model._assess_under([*map(student.read, documents)], [targets])[0]


def entry_for(student: Student, question: Question, label: Any) -> Entry:
    """What to log of an answer. Make it before the model is taught."""
    model, x = student.model, student.read(question.document)
    is_right = any(model._class_sizes().values()) and model.predict([x]).tolist() == [label]
    return entry_of(question, str(label), missed=not is_right)


def teach(model: TextClassifier, x: Any, label: Any, entry: Entry) -> None:
    """Only a row that was drawn at random is a fair check of the model's error."""
    if entry.get("asked") == "drawn":
        model.partial_fit([x], [label])
    else:
        model._learn_picked(x, label)


class Loop:
    """The distinct texts that have no label. Each is asked about once, unless it is put back."""

    def __init__(self, student: Student, documents: Sequence[Document], seed: int) -> None:
        self.student, self._random = student, Random(f"{seed} {len(student.log)}")
        done = {identity_of(entry["text"]) for entry in student.log}
        done |= {identity_of(document.text) for document in documents if document.labels}
        distinct: dict[str, Document] = {}
        for document in documents:
            if (identity := identity_of(document.text)) not in done and has_words(document.text):
                distinct.setdefault(identity, document)
        self._open = {d.text: d for d in Random(seed).sample([*distinct.values()], len(distinct))}
        self._queue: deque[Question] = deque()
        self._doubtful: list[Document] = []  # of the round's sample, until its picks are made
        self._n_doubtful, self._n_picks = len(self._open), 0
        within_reach = map(student.read, islice(self._open.values(), _REACH))
        self._encoder = student.model._encode_ahead(within_reach)

    def ask(self) -> Question | None:
        """The next question, or None if no text is in doubt and every class has been checked.

        Several may be out at once. One that is never answered has been skipped.
        """
        if not self._queue and self._doubtful:
            self._end_round()
        if not self._queue:
            self._begin_round()
        return self._queue.popleft() if self._queue else None

    def put_back(self, question: Question) -> None:
        """Make it the next question again."""
        self._queue.appendleft(question)

    def progress(self) -> Progress:
        drawn = [entry for entry in self.student.log if entry.get("asked") == "drawn"]
        missed = [entry.get("missed") is True for entry in drawn[len(drawn) // 2 :]]
        n_open = len(self._open) + len(self._queue)
        return Progress(n_open, self._n_doubtful, len(missed), sum(missed))

    def _begin_round(self) -> None:
        """Judging and picking each take a while, so they come before different questions."""
        sample = self._sample(_SAMPLE)
        found = judged(self.student, sample)
        doubtful = sample if found is None else [sample[i] for i in np.flatnonzero(found.abstained)]
        self._n_doubtful = round(len(doubtful) * len(self._open) / max(len(sample), 1))
        n_drawn = _DRAWN
        if found is not None:
            self._seek(sample, found, at_end=not doubtful)
            if 1 - found.confidence.mean() <= _NEAR * target_of(self.student.model):
                n_drawn = _DRAWN_WHEN_NEAR
        if doubtful:
            for document in self._sample(n_drawn):
                self._enqueue(Question(document, "drawn"))
        self._doubtful, self._n_picks = doubtful, _ROUND - len(self._queue)

    def _end_round(self) -> None:
        doubtful, self._doubtful = [own for own in self._doubtful if own.text in self._open], []
        for i in self.student.model.suggest([*map(self.student.read, doubtful)], self._n_picks):
            self._enqueue(Question(doubtful[i], "picked"))

    def _sample(self, n: int) -> list[Document]:
        documents = [*islice(self._open.values(), _REACH)]
        return self._random.sample(documents, min(n, len(documents)))

    def _enqueue(self, question: Question) -> None:
        del self._open[question.document.text]
        self._queue.append(question)

    def _seek(self, sample: Sequence[Document], found: Assessment, *, at_end: bool) -> None:
        """Ask after the smallest class that is unchecked, if there is one."""
        sizes, searches = self.student.model._class_sizes(), _searches(self.student.log)
        small = min(_SMALL_CLASS, np.inf if at_end else _RARE * np.mean([*sizes.values()]))
        for k, (label, size) in sorted(enumerate(sizes.items()), key=lambda own: own[1][1]):
            if size < small and searches[str(label)] < _SEARCHES:
                chances = found.probabilities[:, k] * (found.labels != label)
                if chances.any():
                    self._enqueue(Question(sample[chances.argmax()], "sought", str(label)))
                    return


def _searches(log: Sequence[Entry]) -> Counter[str]:
    """For each class, how often it has been sought since the model last missed a text of it."""
    searches: Counter[str] = Counter()
    for entry in log:
        if "sought" in entry:
            searches[entry["sought"]] += 1
        if entry.get("missed"):
            searches[entry["label"]] = 0
    return searches
