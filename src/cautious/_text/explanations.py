"""The words for and against a text's label.

A model's score is a weighted sum of a few *views* of the text. The first two are sums over its
terms: a linear model's score, and the overlap with the class's profile. So each term has an exact
share of the score, which is passed on to the words that the term came from.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from .._features.documents import Batch
from .._features.records import Columns, cell_text, in_column
from .._io.frames import Frame, Series
from .._protocol import Evidence, Explanation
from ..kernels import _backend
from ..kernels._reference.text.blend import blend_views
from ..kernels._reference.text.calibration import uncertainty_of
from ..kernels._reference.text.duplicates import label_disagreement
from ..kernels._reference.text.examples import embedding_views_of
from ..kernels._reference.text.scoring import read_document
from ..kernels._reference.text.tags import blend_tags, priors_of
from ..kernels._reference.text.term_table import in_order_sum
from ..kernels._reference.text.terms import terms_of
from ..kernels._structures import Floats
from .fitted_state import TextState

_N_EXAMPLES = 3  # the nearest learned texts that an explanation shows
_TERM_VIEWS = slice(2)  # positions among the views. The third is not from the text's own terms
_EMBEDDING_VIEWS = slice(3, None)
#: The seconds since 1970 that are safely within the years of a Python `datetime`.
_MIN_TIMESTAMP = -6e10
_MAX_TIMESTAMP = 2e11


@dataclass(frozen=True, kw_only=True)
class TextExplanation(Explanation):
    """The evidence for a text's label over the runner-up, in log odds.

    Over all the words, the evidence, `meaning` and `prior` add up to the log odds of the two
    classes, as they are before the last step of calibration.

    Attributes
    ----------
    label, runner_up
        The two likeliest classes. `runner_up` is None where there is only one, and for a tag,
        whose evidence is for yes over no.
    probability : float
    words_for, words_against : dict
        From a word, folded as the model reads it, to its evidence, the strongest first. The
        evidence against is negative. For counts, a word is a column's name or position. For a
        record it is like "subject: refund" or "plan = pro".
    prior : float
        The part that comes from the sizes of the classes.
    meaning : float
        With an encoder, the part that comes from the text's sentence embedding.
    examples : tuple
        With an encoder, up to three learned texts whose embeddings are nearest: the opening of
        each, its label or tuple of labels, and its cosine with the text. A loaded model has the
        openings only if it was saved with `keep_texts`, and otherwise they are empty.

    Examples
    --------
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> why = model.explain("my parcel")
    >>> why.label, why.runner_up, [reason.text for reason in why.evidence]
    ('delivery', 'billing', ['parcel'])
    """

    words_for: dict[Any, float]
    words_against: dict[Any, float]
    prior: float
    meaning: float = 0.0
    examples: tuple[tuple[str, Any, float], ...] = ()

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """The words for, the words against and `meaning`, each with a `text` and a `weight`."""
        weights = [*self.words_for.items(), *self.words_against.items()]
        if self.meaning:
            weights.append(("(meaning)", self.meaning))
        return tuple(Evidence(text=str(word), weight=weight) for word, weight in weights)


class Explainer:
    """Takes apart the prediction for a batch of one row, with the kernels' reference code."""

    def __init__(self, fitted: TextState, batch: Batch) -> None:
        self._fitted = fitted
        self._table = fitted.table
        self._batch = batch
        self._source = fitted.encoded(batch).documents
        self._reading = read_document(fitted.table, self._source, 0, fitted.tokenizer)
        #: What each term adds to the first two views, shaped (terms, 2, classes).
        self._products = self._reading.products()

    def explain_label(self, top: int) -> TextExplanation:
        """Return the evidence for the likeliest class over the runner-up."""
        table = self._table
        embedding_views, has_embedding = self._embedding_views(None)
        sums = in_order_sum(self._products)
        prediction = blend_views(table, sums, embedding_views, has_embedding)
        pair = np.argsort(-prediction.scores, kind="stable")[:2]
        has_runner_up = np.count_nonzero(table.sizes) > 1

        term_evidence = np.zeros(len(self._products))
        embedding_evidence = prior = 0.0
        if has_runner_up:
            weights = table.blend["blend_weights"]
            difference = [1, -1]  # of the pair
            # A view is a multiple of its terms' sum, so each term has its share of the view.
            products = self._products[:, :, pair].astype(np.float64)
            totals = products.sum(axis=0)
            views = prediction.views[pair, _TERM_VIEWS].T * weights[_TERM_VIEWS, None]
            multiples = np.divide(views, totals, out=np.zeros_like(totals), where=totals != 0)
            term_evidence = (products * multiples).sum(axis=1) @ difference
            embedding_scores = prediction.views[pair, _EMBEDDING_VIEWS] @ weights[_EMBEDDING_VIEWS]
            embedding_evidence = float(embedding_scores @ difference)
            log_odds = prediction.scores[pair] @ difference
            prior = float(log_odds - term_evidence.sum() - embedding_evidence)

        uncertainty = max(
            uncertainty_of(table.state, prediction),
            label_disagreement(self._reading, prediction.best),
        )
        words_for, words_against = self._strongest_words(term_evidence, top)
        labels = self._fitted.labels
        return TextExplanation(
            label=labels[pair[0]],
            runner_up=labels[pair[1]] if has_runner_up else None,
            probability=1 - uncertainty,
            words_for=words_for,
            words_against=words_against,
            prior=prior,
            meaning=embedding_evidence,
            examples=self._nearest_examples(),
        )

    def explain_tag(self, tag: Any, top: int) -> TextExplanation:
        """Return the evidence for yes over no: what each word adds to the tag's first two views."""
        table = self._table
        number = self._fitted.index[tag]
        priors = priors_of(table)
        embedding_views, has_embedding = self._embedding_views(priors)
        has_evidence = bool(self._reading.rows.any()) or has_embedding
        prediction = blend_tags(table, in_order_sum(self._products), has_evidence, embedding_views)
        views = prediction.views[number]
        weights = table.blend["blend_weights"]

        # The factors of 4 and 0.5 are those with which the kernels make the views.
        linear, overlap = self._products[:, :, number].T.astype(float)
        term_evidence = weights[0] * 4 / table.state["unit"] * linear
        term_evidence += weights[1] * views[1] * overlap / (overlap.sum() or 1)
        embedding_evidence = 0.0
        if has_embedding:
            without_prior = views[_EMBEDDING_VIEWS] - [0.5 * priors[number], 0]
            embedding_evidence = float(without_prior @ weights[_EMBEDDING_VIEWS])

        words_for, words_against = self._strongest_words(term_evidence, top)
        return TextExplanation(
            label=tag,
            runner_up=None,
            probability=float(prediction.probabilities[number]),
            words_for=words_for,
            words_against=words_against,
            prior=float(prediction.scores[number] - term_evidence.sum() - embedding_evidence),
            meaning=embedding_evidence,
            examples=self._nearest_examples(),
        )

    def _embedding_views(self, tag_priors: Floats | None) -> tuple[Floats | None, bool]:
        """Return the embedding's views, shaped (classes, 2), and whether they say anything."""
        table = self._table
        if table.examples is None:
            return None, False
        code = self._source.codes[0]
        views, nearest = embedding_views_of(table.examples, table.n_classes, code, tag_priors)
        return views, nearest is not None

    def _nearest_examples(self) -> tuple[tuple[str, Any, float], ...]:
        examples = self._table.examples
        if examples is None:
            return ()
        labels = self._fitted.labels
        nearest = []
        for opening, classes, cosine in examples.nearest(self._source.codes[0], _N_EXAMPLES):
            names = tuple(labels[number] for number in classes)
            is_single = len(names) == 1 and not self._table.is_multilabel
            nearest.append((opening, names[0] if is_single else names, cosine))
        return tuple(nearest)

    def _strongest_words(
        self, term_evidence: Floats, top: int
    ) -> tuple[dict[Any, float], dict[Any, float]]:
        """Return up to `top` words for, and as many against, with their evidence.

        A term's evidence is shared equally among the words that it came from.
        """
        words_by_key = self._words_by_key()
        word_evidence: defaultdict[Any, float] = defaultdict(float)
        for key, evidence in zip(self._reading.keys.tolist(), term_evidence.tolist(), strict=True):
            words = words_by_key[key]
            for word in words:
                word_evidence[word] += evidence / len(words)
        ranked = sorted(word_evidence.items(), key=lambda pair: pair[1], reverse=True)
        words_for = {word: evidence for word, evidence in ranked[:top] if evidence > 0}
        words_against = {word: evidence for word, evidence in ranked[::-1][:top] if evidence < 0}
        return words_for, words_against

    def _words_by_key(self) -> defaultdict[int, list[Any]]:
        """Return the words that each term came from, as a user would know them."""
        fitted, batch = self._fitted, self._batch
        if batch.has_columns:
            return _record_words(batch.documents, fitted.columns_for(batch), fitted.tokenizer)
        words: defaultdict[int, list[Any]] = defaultdict(list)
        if batch.is_text:
            tokens = _backend.active.tokenize(batch.documents[0], fitted.tokenizer)
            for key, _, term_tokens in terms_of(tokens, fitted.tokenizer):
                words[key] += term_tokens
        else:  # for counts, a key is a column's position
            keys = self._reading.keys
            for key in keys[keys >= 0].tolist():
                words[key].append(fitted.column_names[key] if fitted.column_names else key)
        return words


def _record_words(frame: Frame, columns: Columns, tokenizer: int) -> defaultdict[int, list[Any]]:
    """Return the words that each term of one record came from, each with its column's name."""
    words: defaultdict[int, list[Any]] = defaultdict(list)
    tokenize = _backend.active.tokenize
    texts = {name: cells[0] for name, cells in columns.texts(frame).items()}
    phrases = {name: cells[0] for name, cells in columns.phrases(frame).items()}

    # A word is a term of its own column.
    mentions = defaultdict(list)  # from a token to "column: token", for each text that has it
    for name, text in (texts | phrases).items():
        tokens = tokenize(text, tokenizer)
        for key, _, term_tokens in terms_of(tokens, tokenizer):
            if key >= 0:
                column_key = in_column(name, np.array([key])).item()
                words[column_key] += [f"{name}: {token}" for token in term_tokens]
        if name in texts:
            for token in dict.fromkeys(tokens):
                mentions[token].append(f"{name}: {token}")

    # The texts are also read as one.
    joined_tokens = tokenize("\n".join(texts.values()), tokenizer)
    for key, _, term_tokens in terms_of(joined_tokens, tokenizer):
        for token in term_tokens:
            words[key] += mentions[token] or [token]

    # A category, a number or a date has terms for its value.
    values = columns.unpacked(frame).columns
    for name, keys in columns.value_keys(frame).items():
        for key in keys[keys >= 0].tolist():
            words[key].append(f"{name} = {_first_value_as_text(values[name])}")
    return words


def _first_value_as_text(series: Series) -> str:
    value = series.values[:1].tolist()[0]
    if series.type == "date" and _MIN_TIMESTAMP < value < _MAX_TIMESTAMP:
        return str(datetime(1970, 1, 1) + timedelta(seconds=value)).removesuffix(" 00:00:00")
    return cell_text(value)
