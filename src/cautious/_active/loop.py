"""Pool-based active learning: which text to ask about next, and when to stop.

Questions come in rounds, from three kinds of sampling:

- Active ("picked"): the model's `suggest` chooses among the texts on which it would abstain.
- Random ("drawn"): only these are calibration samples, from which the error is estimated.
- Rare-class ("sought"): the likeliest text of a small class among those that the model gives to
  another, since a class that is missed altogether can hide within the error target.

The loop itself touches no file and no screen.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from .._io.documents import Document
from .._protocol import (
    OnlineEventModel,
    OnlineTextClassifier,
    SingleLabelClassifier,
    count_trained_classes,
    coverages,
    targets_of,
)
from ..selective._results import Assessment
from .questions import Entry, Question, has_words, text_key

#: The error target that ends the loop, for a model that has no `max_error`.
DEFAULT_MAX_ERROR = 0.05

_ROUND_SIZE = 5
#: The random questions of a round. There are more once the error that the model expects is within
#: `_NEAR_TARGET` times the target, because calibration samples are then what it lacks.
_N_RANDOM = 1
_N_RANDOM_NEAR_TARGET = 3
_NEAR_TARGET = 2.0

#: The texts that are assessed for a round, so that its time does not grow with the pool.
_N_ASSESSED = 2000
#: The texts that samples come from. An encoder's cache holds them all.
_MAX_CANDIDATES = 50_000

#: A class with this many labels is known well enough for its uncertainties to be right.
_SMALL_CLASS = 30
#: A small class with less than this share of the mean class's labels is sought in every round.
#: The others are sought at the end.
_RARE_SHARE = 0.25
#: A class is no longer sought after this many searches since the model last missed a text of it.
_MAX_SEARCHES = 5

#: The target is far off while most texts are uncertain, and the error that the model expects is
#: above it by more than this over the root of the number of labels. That is 25 points at 100
#: labels, and narrows because each further label teaches less.
_FAR_FROM_TARGET = 2.5
#: The looser targets that are then compared, as multiples of the present one.
_LOOSER_FACTORS = 2, 4, 6

#: Returns what a model takes for a document: its text, or a record.
DocumentReader: TypeAlias = Callable[[Document], Any]


class ActiveLearner(Protocol):
    """A model, and the log of the labels that it has been given, oldest first."""

    @property
    def model(self) -> OnlineTextClassifier: ...

    @property
    def log(self) -> Sequence[Entry]: ...

    def read(self, document: Document, /) -> Any:
        """Return what the model takes for a document: its text, or a record."""


class Progress(NamedTuple):
    """How far the loop has come."""

    n_open: int  # the distinct texts that have been neither labelled nor asked about
    n_uncertain: int  # of those, the abstentions. In a large pool it is estimated from a sample
    n_calibration: int  # the later half of the random samples
    n_wrong: int  # of those, the ones that the model got wrong before it was told


class LabellingLoop:
    """Asks about each distinct text that has no label at most once."""

    def __init__(self, learner: ActiveLearner, documents: Sequence[Document], seed: int) -> None:
        self.learner = learner
        self._random = Random(f"{seed} {len(learner.log)}")
        unlabelled = _distinct_unlabelled(documents, learner.log)
        shuffled = Random(seed).sample(unlabelled, len(unlabelled))
        self._open = {document.text: document for document in shuffled}
        self._queue: deque[Question] = deque()
        self._n_uncertain = len(self._open)
        self._expected_error = 0.0  # on the open texts, once the model knows two classes
        # What the round's active sampling will choose among, and how many it will choose.
        self._uncertain: list[Document] = []
        self._n_active = 0
        # The encoder's cache lasts while this is kept.
        self._encoder_cache = learner.model._encode_ahead(map(learner.read, self._candidates()))

    def ask(self) -> Question | None:
        """Return the next question, or None if no text is uncertain and no class is to be sought.

        Several may be out at once. One that is never answered has been skipped.
        """
        if not self._queue and self._uncertain:
            self._sample_actively()
        if not self._queue:
            self._begin_round()
        return self._queue.popleft() if self._queue else None

    def progress(self) -> Progress:
        random_entries = [entry for entry in self.learner.log if entry.get("asked") == "drawn"]
        later_half = random_entries[len(random_entries) // 2 :]
        return Progress(
            n_open=len(self._open) + len(self._queue),
            n_uncertain=self._n_uncertain,
            n_calibration=len(later_half),
            n_wrong=sum(entry.get("missed") is True for entry in later_half),
        )

    @property
    def is_target_far(self) -> bool:
        """Whether the latest round found the model nowhere near its error target."""
        is_mostly_uncertain = self._n_uncertain > len(self._open) / 2 > 0
        model = self.learner.model
        gap = self._expected_error - error_target(model)
        return is_mostly_uncertain and gap * math.sqrt(model.status().n_learned) > _FAR_FROM_TARGET

    def looser_coverages(self) -> dict[float, float]:
        """Return the share of the open texts that would be answered at some looser targets.

        It changes nothing, not even the questions to come. Call it only while `is_target_far`.
        """
        model = self.learner.model
        targets = [factor * error_target(model) for factor in _LOOSER_FACTORS]
        sample = islice(self._open.values(), _N_ASSESSED)  # they are in a random order
        X = [self.learner.read(document) for document in sample]
        return coverages(model, X, [target for target in targets if 0 < target < 1])

    def _begin_round(self) -> None:
        """Assess a sample of the pool, and queue the round's rare-class and random questions.

        Assessing and active sampling each take a while, so they come before different questions.
        """
        model = self.learner.model
        sample = self._sample(_N_ASSESSED)
        assessment = assess_pool(model, sample, self.learner.read)
        uncertain = sample
        n_random = _N_RANDOM
        if assessment is not None:
            uncertain = [sample[i] for i in np.flatnonzero(assessment.abstained)]
            self._expected_error = 1 - float(assessment.confidence.mean())
            if self._expected_error <= _NEAR_TARGET * error_target(model):
                n_random = _N_RANDOM_NEAR_TARGET
        self._n_uncertain = round(len(uncertain) * len(self._open) / max(len(sample), 1))

        if assessment is not None:
            self._seek_rare_class(sample, assessment, at_end=not uncertain)
        if uncertain:
            probability = min(n_random / max(min(len(self._open), _MAX_CANDIDATES), 1), 1)
            for document in self._sample(n_random):
                self._enqueue(Question(document, "drawn", probability=probability))
        self._uncertain = uncertain
        self._n_active = _ROUND_SIZE - len(self._queue)

    def _sample_actively(self) -> None:
        """Queue the rest of the round's questions."""
        documents = [document for document in self._uncertain if document.text in self._open]
        self._uncertain = []
        X = [self.learner.read(document) for document in documents]
        for position in cast(SingleLabelClassifier, self.learner.model).suggest(X, self._n_active):
            self._enqueue(Question(documents[position], "picked"))

    def _seek_rare_class(
        self, sample: Sequence[Document], assessment: Assessment, *, at_end: bool
    ) -> None:
        """Queue a question about the smallest class that is still to be sought, if any is."""
        class_sizes = self.learner.model._class_sizes()
        labels = list(class_sizes)
        sizes = list(class_sizes.values())
        size_limit: float = _SMALL_CLASS
        if not at_end:
            size_limit = min(size_limit, _RARE_SHARE * float(np.mean(sizes)))
        n_searches = _count_searches(self.learner.log)
        for column in sorted(range(len(sizes)), key=sizes.__getitem__):
            label = labels[column]
            if sizes[column] >= size_limit or n_searches[str(label)] >= _MAX_SEARCHES:
                continue
            chances = np.where(assessment.labels != label, assessment.probabilities[:, column], 0)
            if chances.any():
                self._enqueue(Question(sample[int(chances.argmax())], "sought", str(label)))
                return

    def _candidates(self) -> Iterator[Document]:
        return islice(self._open.values(), _MAX_CANDIDATES)

    def _sample(self, n: int) -> list[Document]:
        candidates = list(self._candidates())
        return self._random.sample(candidates, min(n, len(candidates)))

    def _enqueue(self, question: Question) -> None:
        del self._open[question.document.text]
        self._queue.append(question)


def _distinct_unlabelled(documents: Sequence[Document], log: Sequence[Entry]) -> list[Document]:
    """Return the first copy of each text that has words, and no label in the file or the log."""
    labelled = {text_key(entry["text"]) for entry in log}
    labelled |= {text_key(document.text) for document in documents if document.labels}
    distinct: dict[str, Document] = {}
    for document in documents:
        key = text_key(document.text)
        if key not in labelled and has_words(document.text):
            distinct.setdefault(key, document)
    return list(distinct.values())


def _count_searches(log: Sequence[Entry]) -> Counter[str]:
    """Return how often each class has been sought since the model last missed a text of it."""
    n_searches: Counter[str] = Counter()
    for entry in log:
        if "sought" in entry:
            n_searches[entry["sought"]] += 1
        if entry.get("missed"):
            n_searches[entry["label"]] = 0
    return n_searches


def error_target(model: OnlineTextClassifier | OnlineEventModel) -> float:
    """Return the error at which the loop stops."""
    return DEFAULT_MAX_ERROR if model.max_error is None else model.max_error


def assess_pool(
    model: OnlineTextClassifier, documents: Sequence[Document], read: DocumentReader
) -> Assessment | None:
    """Assess texts as one batch, under the loop's target. It is None until two classes exist."""
    if not documents or count_trained_classes(model) < 2:
        return None
    targets = targets_of(model)._replace(max_error=error_target(model))
    return model._assess_under([read(document) for document in documents], [targets])[0]
