"""A document in hand, and what a text model's table makes of it."""

import copy
from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from ..._structures import Array, Documents, Encoded, Floats, Int32s, Records
from ..._tables import TermArrays
from ..._thresholds import PREDICTION
from .blend import Prediction
from .examples import OF_NEAREST, OF_WORDS, learn_vector, meaning_of
from .familiarity import familiarity, near_copy
from .lexicon import Reading, in_order_sum
from .terms import Float32s, n_documents, read_terms, with_fingerprint

Source: TypeAlias = list[str] | Documents | Records | Encoded


def texts_of(source: Source) -> list[str] | Documents:
    source = source.documents if isinstance(source, Encoded) else source
    return source.texts if isinstance(source, Records) else source


def read(table: TermArrays, source: Source, i: int, tokenizer: int) -> Reading:
    """A record's own terms follow its text's, without any whose key has come already."""
    source = source.documents if isinstance(source, Encoded) else source
    keys, counts = read_terms(texts_of(source), i, tokenizer)
    if not isinstance(source, Records):
        return Reading(table, *with_fingerprint(keys, counts))
    own, n_of_text = source.own, len(keys)
    entries = slice(*own.indptr[i : i + 2])
    keys, counts = np.r_[keys, own.columns[entries]], np.r_[counts, own.values[entries]]
    firsts = np.sort(np.unique(keys, return_index=True)[1])[: len(keys) * counts.any()]
    return Reading(table, keys[firsts], counts[firsts].astype(np.float32), n_of_text)


class Scorer(ABC):
    prediction: Prediction
    uncertainty: float
    nearest: Floats | None
    vector: tuple[Array, Array]  # a code and a snippet
    lacks: int  # the reason that the prediction has no grounds, or 0

    def __init__(self, table: TermArrays, tokenizer: int) -> None:
        self.table, self.tokenizer = table, tokenizer

    @abstractmethod
    def _blend(self, sums: Float32s) -> None:
        """From the sums, set the prediction, its uncertainty and what it lacks."""

    @abstractmethod
    def _probabilities(self) -> Floats: ...

    def _view_vector(self, odds: Floats | None) -> Floats | None:
        """The views of the sentence vector in hand, if the model has an encoder."""
        self.nearest = None
        if self.table.examples is None:
            return None
        views, self.nearest = meaning_of(
            self.table.examples, self.table.n_classes, self.vector[0], odds
        )
        return views

    def _learn_vector(self, labels: list[int], odds: Floats | None) -> None:
        if examples := self.table.examples:
            learn_vector(
                examples, self.table.sizes[: self.table.n_classes], *self.vector, labels, odds
            )

    @property
    def _has_clue(self) -> bool:
        has_meaning = self.nearest is not None and len(self.reading.keys) > 0
        return self.reading.has_known_word or has_meaning

    def score(
        self, source: Source, probabilities: Floats | None = None, guesses: Array | None = None
    ) -> Int32s:
        """Each document's best class and, if asked, its probabilities and its record of GUESS."""
        best = np.empty(n_documents(texts_of(source)), np.int32)
        for i in range(len(best)):
            self._predict(source, i, is_judged=guesses is not None)
            best[i] = self.prediction.best
            if probabilities is not None:
                probabilities[i] = self._probabilities()
            if guesses is not None:
                guesses[i] = self._guess(self.uncertainty)[0]
        return best

    def _predict(self, source: Source, i: int, is_judged: bool = True) -> None:
        """Take a document in hand."""
        self.reading = read(self.table, source, i, self.tokenizer)
        if isinstance(source, Encoded):
            self.vector = source.codes[i], source.snippets[i]
        self._blend(in_order_sum(self.reading.products()))
        if is_judged:
            self.familiarity = familiarity(self.reading, self.prediction)
            if self.table.examples and self.nearest is not None and self.prediction.best >= 0:
                nearness = OF_NEAREST * (self.nearest[self.prediction.best] - 1)
                nearness /= self.table.examples.state["spread"]
                self.familiarity = OF_WORDS * self.familiarity + float(nearness)
            is_near_copy, self.sketches, texts = False, list[int](), texts_of(source)
            is_record = isinstance(getattr(source, "documents", source), Records)
            # Counts, and records without words, may have so few terms that they recur by chance.
            if isinstance(texts, list) and (not is_record or self.reading.of_text.stop):
                text = copy.copy(self.reading)
                text.keys, text.rows = text.keys[text.of_text], text.rows[text.of_text]
                text.tfidf2 = text.tfidf2[text.of_text]
                is_near_copy, self.sketches = near_copy(
                    text, texts[i], self.tokenizer, self.prediction.best
                )
            self.is_repeat = self.reading.is_repeat or is_near_copy

    def _guess(self, uncertainty: float) -> Array:
        """The document in hand, as an array of one record. A float32 holds 24 bits of its key."""
        key = int(self.reading.keys[-1:].sum()) % 2**23 * 2 + self.is_repeat
        shared = uncertainty, self.familiarity, self.is_repeat, self.prediction.best
        return np.array([(*shared, False, self.lacks, key, False)], PREDICTION)
