"""The words for and against a text's label.

A model's score is a weighted sum of a few *views* of the text. The first two are sums over its
terms: a linear model's score, and the overlap with the class's profile. So each term has an exact
share of the score, which is passed on to the words that the term came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._features.documents import Batch
from .._protocol import Choice, Evidence, Explanation
from ..kernels._reference.text.blend import LINEAR, N_WORD_VIEWS, PROFILE
from ..kernels._reference.text.scoring import texts_of
from ..kernels._reference.text.tags import priors_of
from ..kernels._structures import Array, Contributions, Floats, Int32s, Int64s, Origins
from .fitted_state import TextState
from .origins import origins_of

_N_EXAMPLES = 3  # the nearest learned texts that an explanation shows
_EMBEDDING_VIEWS = slice(N_WORD_VIEWS, None)
#: Rows are explained in blocks of about this many characters, so that the arrays stay small.
_BLOCK_CHARACTERS = 2**16
_CHARACTERS_PER_ROW = 64  # which each row counts for besides its text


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


class _Parts(NamedTuple):
    """Some rows' log odds, and the parts of them that are evidence."""

    log_odds: Floats
    of_terms: Floats  # for each term of the rows
    of_embedding: Floats


def explain_rows(
    fitted: TextState, learner: Any, batch: Batch, top: int, choices: Sequence[Choice] | None
) -> list[TextExplanation]:
    """Return the explanation of each row, with up to `top` words for and as many against.

    `choices` has what to explain for each row, and defaults to the model's own prediction.
    """
    encoded = fitted.encoded(batch)
    chosen = np.full((batch.n_rows, 2), -1, np.int32)
    if choices:
        number_of = fitted.index | {None: -1}
        chosen[:] = [(number_of[label], number_of[rival]) for label, rival in choices]
    explanations: list[TextExplanation] = []
    for start, stop in pairwise(_block_edges(encoded)):
        source = encoded.part(start, stop).documents
        found = learner.contributions(source, chosen[start:stop])
        origins = origins_of(fitted, batch.part(start, stop), found)
        explanations += _explanations(fitted, source, found, origins, top)
    return explanations


def _block_edges(encoded: Batch) -> list[int]:
    """Return the first row of each block, and then the number of rows."""
    texts = texts_of(encoded.documents)
    sizes = np.array([*map(len, texts)] if isinstance(texts, list) else np.diff(texts.indptr))
    blocks = (sizes + _CHARACTERS_PER_ROW).cumsum() // _BLOCK_CHARACTERS
    return [*np.flatnonzero(np.diff(blocks, prepend=-1)).tolist(), len(sizes)]


def _explanations(
    fitted: TextState, source: Any, found: Contributions, origins: Origins, top: int
) -> Iterator[TextExplanation]:
    n_rows = len(found.classes)
    is_tagger = fitted.table.is_multilabel
    parts = _tag_parts(fitted, found) if is_tagger else _class_parts(fitted, found)
    priors = parts.log_odds - np.bincount(found.rows, parts.of_terms, n_rows) - parts.of_embedding
    word_evidence = _shared_among_words(found, parts.of_terms, origins)
    ranked = np.lexsort((-word_evidence, origins.rows))
    supporting = ranked[word_evidence[ranked] > 0]
    opposing = ranked[word_evidence[ranked] < 0]
    opposing = opposing[::-1][np.argsort(origins.rows[opposing[::-1]], kind="stable")]

    labels = fitted.labels
    columns = zip(
        found.classes.tolist(),
        found.probabilities.tolist(),
        _first_words(origins, word_evidence, supporting, n_rows, top),
        _first_words(origins, word_evidence, opposing, n_rows, top),
        priors.tolist(),
        parts.of_embedding.tolist(),
        strict=True,
    )
    for row, ((first, rival), probability, words_for, against, prior, meaning) in enumerate(
        columns
    ):
        yield TextExplanation(
            label=labels[first],
            runner_up=None if is_tagger or rival == first else labels[rival],
            probability=probability,
            words_for=words_for,
            words_against=against,
            prior=prior,
            meaning=meaning,
            examples=_nearest_examples(fitted, source, row),
        )


def _class_parts(fitted: TextState, found: Contributions) -> _Parts:
    """Take apart the log odds of the likeliest class over the runner-up."""
    weights = fitted.table.blend["blend_weights"]
    weighted = found.views * weights

    def of_terms(side: int) -> Floats:
        """A view is a multiple of its terms' sum, so each term has its share of the view."""
        linear = _shares(found, weighted[:, side, LINEAR], LINEAR, side)
        return linear + _shares(found, weighted[:, side, PROFILE], PROFILE, side)

    of_embedding = weighted[:, :, _EMBEDDING_VIEWS].sum(axis=2)
    return _Parts(
        log_odds=found.scores[:, 0] - found.scores[:, 1],
        of_terms=of_terms(0) - of_terms(1),
        of_embedding=of_embedding[:, 0] - of_embedding[:, 1],
    )


def _tag_parts(fitted: TextState, found: Contributions) -> _Parts:
    """Take apart the log odds of yes over no."""
    table = fitted.table
    weights = table.blend["blend_weights"]
    views = found.views[:, 0]
    # The factors of 4 and 0.5 are those with which the kernels make the views.
    linear = found.products[:, LINEAR, 0].astype(np.float64)
    of_terms = weights[LINEAR] * 4 / table.state["unit"] * linear
    of_terms += _shares(found, weights[PROFILE] * views[:, PROFILE], PROFILE, 0)
    of_embedding = np.zeros(len(views))
    if table.examples is not None:
        without_prior = views[:, _EMBEDDING_VIEWS].copy()
        without_prior[:, 0] -= 0.5 * priors_of(table)[found.classes[:, 0]]
        weighted = without_prior * weights[_EMBEDDING_VIEWS]
        of_embedding = np.where(found.has_embedding, weighted.sum(axis=1), 0)
    return _Parts(found.scores[:, 0], of_terms, of_embedding)


def _shares(found: Contributions, amounts: Floats, plane: int, side: int) -> Floats:
    """Share an amount for each row among its terms, by what they add to one class's plane."""
    products = found.products[:, plane, side].astype(np.float64)
    totals = np.bincount(found.rows, products, len(amounts))
    multiples = np.divide(amounts, totals, out=np.zeros(len(amounts)), where=totals != 0)
    return products * multiples[found.rows]


def _shared_among_words(found: Contributions, term_evidence: Floats, origins: Origins) -> Array:
    """Return each word's evidence. A term's is shared equally among the words that it came from."""
    of_terms = _row_and_key(found.rows, found.keys)
    of_pairs = _row_and_key(origins.rows[origins.positions], origins.keys)
    distinct, numbers = np.unique(np.concatenate([of_terms, of_pairs]), return_inverse=True)
    terms, pairs = numbers[: len(of_terms)], numbers[len(of_terms) :]
    evidence = np.bincount(terms, term_evidence, len(distinct))
    shares = evidence[pairs] / np.bincount(pairs)[pairs]
    return np.bincount(origins.positions, shares, len(origins.words))


def _row_and_key(rows: Int64s, keys: Int32s) -> Int64s:
    return (rows << 32) + keys


def _first_words(
    origins: Origins, evidence: Floats, ranked: Int64s, n_rows: int, top: int
) -> list[dict[Any, float]]:
    """Return each row's first `top` words with their evidence, from positions sorted by row."""
    edges = origins.rows[ranked].searchsorted(np.arange(n_rows + 1)).tolist()
    words = map(origins.words.__getitem__, ranked.tolist())
    pairs = list(zip(words, evidence[ranked].tolist(), strict=True))
    return [dict(pairs[start:stop][:top]) for start, stop in pairwise(edges)]


def _nearest_examples(
    fitted: TextState, source: Any, row: int
) -> tuple[tuple[str, Any, float], ...]:
    table = fitted.table
    if table.examples is None:
        return ()
    labels = fitted.labels
    nearest = []
    for opening, classes, cosine in table.examples.nearest(source.codes[row], _N_EXAMPLES):
        names = tuple(labels[number] for number in classes)
        is_single = len(names) == 1 and not table.is_multilabel
        nearest.append((opening, names[0] if is_single else names, cosine))
    return tuple(nearest)
