"""Scoring one document at a time: its prediction, its OOD score, and whether it is a repeat."""

import math
from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from ..._structures import Array, Contributions, Documents, Encoded, Floats, Int32s, Records
from ..._tables import TermArrays
from ..._thresholds import PREDICTION
from .blend import LINEAR, PROFILE, Prediction
from .duplicates import find_near_duplicate
from .examples import embedding_views_of, learn_embedding
from .lists import cells_of
from .term_table import TermVector, block_sum, in_order_sum
from .terms import Float32s, n_documents, read_terms, with_fingerprint

#: A batch of documents: texts, rows of counts or records, and any of those with embeddings.
Source: TypeAlias = list[str] | Documents | Records | Encoded

#: With an encoder, the parts of the OOD score: the words', and the nearest example's of the class.
OOD_WORDS_WEIGHT = 0.5
OOD_NEAREST_WEIGHT = 16.0


class Scorer(ABC):
    """Scores documents with a table, and holds what it knows of the current one.

    A subclass says how the evidence becomes probabilities: of classes, or of tags.
    """

    document: TermVector
    code: Array  # its embedding and its first bytes, if the model has an encoder
    snippet: Array
    nearest: Floats | None  # as in `EmbeddingViews`
    prediction: Prediction
    uncertainty: float
    forced_reason: int  # UNTRAINED or NO_EVIDENCE if it abstains at any threshold, and else 0
    ood_score: float
    is_repeat: bool
    sketches: list[int]  # to store if it is learned

    def __init__(self, table: TermArrays, tokenizer: int) -> None:
        self.table = table
        self.tokenizer = tokenizer

    @abstractmethod
    def _blend(self, sums: Float32s) -> None:
        """Set `prediction`, `uncertainty` and `forced_reason`, from sums of shape (2, classes)."""

    @abstractmethod
    def _probabilities(self) -> Floats:
        """Return the probability of each class for the current document."""

    def score(
        self, source: Source, probabilities: Floats | None = None, predictions: Array | None = None
    ) -> Int32s:
        """Return each document's best class, or -1 if none is learned. The model is not changed.

        It also fills any `probabilities`, of shape (documents, classes), and any `predictions`,
        which are records of `PREDICTION`.
        """
        best = np.empty(n_documents(texts_of(source)), np.int32)
        for i in range(len(best)):
            self._predict(source, i, assesses=predictions is not None)
            best[i] = self.prediction.best
            if probabilities is not None:
                probabilities[i] = self._probabilities()
            if predictions is not None:
                predictions[i] = self._prediction_record(self.uncertainty)[0]
        return best

    def contributions(self, source: Source, chosen: Int32s) -> Contributions:
        """Return what each term adds to two classes' scores. The model must have learned a class.

        `chosen` is (documents, 2): a class and its rival. Either may be -1, for the best there is.
        """
        n = n_documents(texts_of(source))
        classes = np.empty((n, 2), np.int32)
        scores = np.empty((n, 2))
        views = np.empty((n, 2, len(self.table.blend["blend_weights"])))
        probabilities = np.empty(n)
        has_embedding = np.empty(n, np.bool_)
        keys = [np.empty(0, np.int32)]
        products = [np.empty((0, 2, 2), np.float32)]
        for i in range(n):
            self._predict(source, i, assesses=False)
            first = self.prediction.best if chosen[i, 0] < 0 else chosen[i, 0]
            classes[i] = first, self._best_rival(first) if chosen[i, 1] < 0 else chosen[i, 1]
            scores[i] = self.prediction.scores[classes[i]]
            views[i] = self.prediction.views[classes[i]]
            probabilities[i] = self._probabilities()[first]
            has_embedding[i] = self.nearest is not None
            keys.append(self.document.keys)
            products.append(self.document.products()[:, :, classes[i]])
        rows = np.arange(n).repeat([*map(len, keys[1:])])
        terms = rows, np.concatenate(keys), np.concatenate(products)
        return Contributions(classes, scores, views, probabilities, has_embedding, *terms)

    def _best_rival(self, chosen: int) -> int:
        """Return the other class with the highest score, or the chosen one if none is learned."""
        scores = self.prediction.scores.copy()
        scores[chosen] = -np.inf
        return int(scores.argmax()) if scores.max() > -np.inf else chosen

    def _predict(self, source: Source, i: int, assesses: bool = True) -> None:
        """Make document i the current one. Only if it `assesses` are the last three fields set."""
        self.document = read_document(self.table, source, i, self.tokenizer)
        if isinstance(source, Encoded):
            self.code = source.codes[i]
            self.snippet = source.snippets[i]
        self._blend(in_order_sum(self.document.products()))
        if assesses:
            self.ood_score = self._ood_score()
            is_near_duplicate, self.sketches = self._find_near_duplicate(source, i)
            self.is_repeat = self.document.is_repeat or is_near_duplicate

    def _ood_score(self) -> float:
        score = ood_score_of_words(self.document, self.prediction)
        examples = self.table.examples
        if examples is None or self.nearest is None or self.prediction.best < 0:
            return score
        similarity = OOD_NEAREST_WEIGHT * (self.nearest[self.prediction.best] - 1)
        return OOD_WORDS_WEIGHT * score + float(similarity / examples.state["spread"])

    def _find_near_duplicate(self, source: Source, i: int) -> tuple[bool, list[int]]:
        texts = texts_of(source)
        is_record = isinstance(_without_embeddings(source), Records)
        # Counts, and records without words, may have so few terms that they recur by chance.
        if not isinstance(texts, list) or (is_record and not self.document.n_text_terms):
            return False, []
        return find_near_duplicate(self.document, texts[i], self.tokenizer, self.prediction.best)

    def _embedding_views(self, tag_priors: Floats | None) -> Floats | None:
        """Set `nearest`, and return the views of the embedding, or None without an encoder."""
        self.nearest = None
        if self.table.examples is None:
            return None
        examples = self.table.examples
        views, self.nearest = embedding_views_of(
            examples, self.table.n_classes, self.code, tag_priors
        )
        return views

    def _learn_embedding(self, labels: list[int], tag_priors: Floats | None) -> None:
        if examples := self.table.examples:
            sizes = self.table.sizes[: self.table.n_classes]
            learn_embedding(examples, sizes, self.code, self.snippet, labels, tag_priors)

    def _is_informative(self) -> bool:
        """Return whether the model knows a word of the document, or its embedding says anything."""
        has_embedding = self.nearest is not None and len(self.document.keys) > 0
        return self.document.has_known_word or has_embedding

    def _prediction_record(self, uncertainty: float) -> Array:
        """Return the current document as an array of one record of `PREDICTION`."""
        keys = self.document.keys
        fingerprint = int(keys[-1]) if len(keys) else 0
        record = np.zeros(1, PREDICTION)
        record["uncertainty"] = uncertainty
        record["ood_score"] = self.ood_score
        record["is_repeat"] = self.is_repeat
        record["predicted"] = self.prediction.best
        record["forced_reason"] = self.forced_reason
        # A float32 holds 24 bits: 23 of the fingerprint, and one that marks a repeat.
        record["key"] = (fingerprint % 2**23) << 1 | int(self.is_repeat)
        return record


def read_document(table: TermArrays, source: Source, i: int, tokenizer: int) -> TermVector:
    """Return document i, looked up in a table.

    The terms of a record's columns follow those of its text, without any key that has come already.
    """
    source = _without_embeddings(source)
    keys, counts = read_terms(texts_of(source), i, tokenizer)
    if not isinstance(source, Records):
        return TermVector(table, *with_fingerprint(keys, counts))
    n_text_terms = len(keys)
    entries = slice(*source.column_terms.indptr[i : i + 2])
    keys = np.r_[keys, source.column_terms.columns[entries]]
    counts = np.r_[counts, source.column_terms.values[entries]]
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    if not counts.any():  # a fingerprint alone is no document
        firsts = firsts[:0]
    return TermVector(table, keys[firsts], counts[firsts].astype(np.float32), n_text_terms)


def ood_score_of_words(document: TermVector, prediction: Prediction) -> float:
    """Return a score that is low for a document unlike those learned.

    It combines the share of the document that the predicted class has seen with that class's lead.
    Its weights are fixed. The blend's move with every label, which would look like new traffic. So
    would a record's dates, and so only its text counts, if it has any.
    """
    table = document.table
    best = prediction.best
    if best < 0 or not prediction.has_evidence or not len(document.keys):
        return 0.0
    squares = np.square(document.tfidf[document.text_terms]).astype(np.float64)
    is_seen = cells_of(table, document.rows[document.text_terms])[:, 1, best] > 0
    share_seen = block_sum(np.where(is_seen, squares, 0.0)) / block_sum(squares)

    is_rival = table.sizes[: table.n_classes] > 0
    is_rival[best] = False
    rival_views = prediction.views[is_rival].max(axis=0) if is_rival.any() else np.zeros(2)
    lead = 0.75 * prediction.views[best, LINEAR] - 0.5 * rival_views[LINEAR]
    if table.state["ignores_lead"]:
        lead = 0.0
    return float(4 * math.log(share_seen + 0.02) + lead - 4 / 3 * rival_views[PROFILE])


def texts_of(source: Source) -> list[str] | Documents:
    """Return a batch's texts, or its rows of counts."""
    source = _without_embeddings(source)
    return source.texts if isinstance(source, Records) else source


def _without_embeddings(source: Source) -> list[str] | Documents | Records:
    return source.documents if isinstance(source, Encoded) else source
