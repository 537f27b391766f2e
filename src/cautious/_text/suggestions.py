"""Which texts of a pool to label next: first cover the pool, then take the smallest margins."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .._features.documents import Batch, take
from .._features.records import Columns
from ..kernels import _backend
from ..kernels._reference.text.lexicon import PIECE, rows_of
from ..kernels._reference.text.lists import cells_of
from ..kernels._structures import Array, Documents, Int32s, Int64s, Records
from ..selective import _queries
from ..selective._queries import Similarities
from ..selective._results import Predictions
from .examples import Examples
from .fitted_state import TextState
from .term_table import TermTable

_COMMON = 0.05  # a term in this share of the documents is faster to multiply in a dense column
_BLOCK_CELLS = 2**20  # of the table, which may be far larger when dense


def by_vectors(vectors: Array, examples: Examples | None) -> Similarities:
    """Cosines of sentence vectors."""
    learned = examples.unit_vectors()[:, : vectors.shape[1]] if examples else vectors[:0]
    covered = (vectors @ learned.T).max(axis=1, initial=0)
    return Similarities(vectors @ vectors.T, covered, np.count_nonzero(vectors, axis=1) == 0)


def by_terms(batch: Batch, tokenizer: int, table: TermTable | None) -> Similarities:
    """Cosines of tf-idf. The table keeps no documents, so a class's profile stands for its own."""
    vectors, keys = _tfidf(batch, tokenizer)
    covered = np.zeros(batch.n_rows, np.float32)
    if table is not None and len(known := np.flatnonzero(rows := rows_of(table, keys))):
        covered = (vectors[:, known] @ _profiles(table, rows[known])).max(axis=1).toarray().ravel()
    holding = np.bincount(vectors.indices, minlength=len(keys))
    is_common = holding > max(_COMMON * batch.n_rows, 1)
    common, rare = vectors[:, is_common].toarray(), vectors[:, ~is_common]
    similarity = (rare @ rare.T).toarray()
    similarity += common @ common.T
    return Similarities(similarity, covered, np.diff(vectors.indptr) == 0)


def _tfidf(batch: Batch, tokenizer: int) -> tuple[sparse.csr_array, Int32s]:
    """Unit rows, weighed as the model does but by rarity among these, and each column's key."""
    source = batch.documents
    parts: list[Any] = [
        own if isinstance(own, Documents) else _backend.active.count_terms(own, tokenizer)
        for own in (source if isinstance(source, Records) else [source])
    ]
    rows = np.concatenate([np.repeat(np.arange(batch.n_rows), np.diff(own[0])) for own in parts])
    keys, counts = (np.concatenate([own[at] for own in parts]) for at in (1, 2))
    is_term = counts > 0
    keys, columns, holding = np.unique(keys[is_term], return_inverse=True, return_counts=True)
    weights = (np.log(batch.n_rows / holding).clip(0) + 1) * np.where(keys < 0, PIECE, 1)
    values = (np.log1p(counts[is_term]) * weights[columns]).astype(np.float32)
    places = rows[is_term].astype(np.int32), columns.astype(np.int32)
    vectors = sparse.csr_array((values, places), (batch.n_rows, len(keys)))
    return normalize(vectors) if len(keys) else vectors, keys


def _profiles(table: TermTable, rows: Int32s) -> sparse.csr_array:
    """These rows of the classes' profiles, each of which has unit length over all rows."""
    lengths = np.sqrt(table.norms[: table.n_classes]).clip(1e-9).astype(np.float32)
    blocks = np.array_split(rows, len(rows) * table.n_classes // _BLOCK_CELLS + 1)
    return sparse.vstack([sparse.csr_array(cells_of(table, own)[:, 1] / lengths) for own in blocks])


_MOST_ROWS = 20_000  # of a larger pile, a sample is read: it has the same classes and doubts
_CANDIDATES = 2000  # compared in pairs. More take longer, and choose no better


def suggest(
    batch: Batch,
    n: int,
    class_sizes: Array,
    seed: int,
    predict: Callable[[Batch], Predictions] | None,
    compare: Callable[[Batch], Similarities],
) -> Int64s:
    """Return the positions of up to `n` rows of a pool, the most useful to label first.

    `class_sizes` counts the labels of each learned class, and `predict` is None before any.
    """
    rng = np.random.default_rng([seed, int(class_sizes.sum())])
    rows = np.sort(rng.permutation(batch.n_rows)[: max(n, _MOST_ROWS)])
    batch = take(batch, rows)
    uncertainty, runner_up_odds = np.ones(len(rows)), np.ones(len(rows))
    is_repeat = np.zeros(len(rows), np.bool_)
    if predict:
        predictions = predict(batch)
        is_repeat = predictions.records["is_repeat"] > 0
        if len(class_sizes) > 1:
            second, best = np.partition(predictions.probabilities, -2, axis=1)[:, -2:].T
            uncertainty, runner_up_odds = 1 - best, second / best

    chosen = _queries.candidates(uncertainty, rng, _CANDIDATES)
    similarity, covered, is_blank = compare(take(batch, chosen))
    uncertainty[chosen[is_blank]] = 0  # a text without words would teach nothing
    covered[is_repeat[chosen] | is_blank] = 1
    n_covering = _queries.n_covering(n, class_sizes, rng)
    picks = _queries.covering(uncertainty[chosen], similarity, covered, n_covering)
    picks = _queries.contested(runner_up_odds[chosen], similarity, covered, picks, n)
    return rows[_queries.completed(chosen[picks], uncertainty, n)]


def similarities_of(
    batch: Batch,
    vectors: Array | None,
    fitted: TextState | None,
    column_kinds: dict[Any, str],
    tokenizer: int,
) -> Similarities:
    """Compare rows by their embeddings if they have any, and else by their terms.

    An embedding says nothing of a record's other columns, so a record's terms count too.
    """
    if vectors is None:
        return _by_terms(batch, fitted, column_kinds, tokenizer)
    embedded = by_vectors(vectors, fitted.examples if fitted else None)
    if not batch.has_columns:
        return embedded
    similarity, covered, is_blank = _by_terms(batch, fitted, column_kinds, tokenizer)
    return Similarities(
        (similarity + embedded.similarity) / 2, (covered + embedded.covered) / 2, is_blank
    )


def _by_terms(
    batch: Batch, fitted: TextState | None, column_kinds: dict[Any, str], tokenizer: int
) -> Similarities:
    if fitted:
        return by_terms(fitted.with_terms(batch), tokenizer, fitted.table)
    if batch.has_columns:
        columns = Columns.of(batch.documents, column_kinds)
        columns = columns.meeting(batch.documents, looks_ahead=True)
        batch = batch._replace(documents=columns.encode(batch.documents, tokenizer))
    return by_terms(batch, tokenizer, None)
