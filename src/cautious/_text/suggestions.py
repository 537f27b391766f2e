"""Which texts of a pool to label next: first cover the pool, then take the smallest margins.

The query strategies are in `selective._queries`. This module gives them the similarities of texts.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .._features.documents import Batch, take
from .._utils.matrices import gram_matrix
from ..kernels import _backend
from ..kernels._reference.text.lists import cells_of
from ..kernels._reference.text.term_table import PIECE, rows_of
from ..kernels._structures import Array, Documents, Int32s, Int64s, Records
from ..selective import _queries
from ..selective._queries import Similarities
from ..selective._results import Predictions
from .examples import Examples
from .term_table import TermTable

_MAX_ROWS = 20_000  # of a larger pool, a sample is read: it has the same classes and uncertainties
_N_CANDIDATES = 2000  # compared in pairs. More take longer, and choose no better
_CELLS_PER_BLOCK = 2**20  # of the table, which may be far larger when dense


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
    rows = np.sort(rng.permutation(batch.n_rows)[: max(n, _MAX_ROWS)])
    batch = take(batch, rows)

    uncertainty = np.ones(len(rows))
    runner_up_odds = np.ones(len(rows))
    is_repeat = np.zeros(len(rows), np.bool_)
    if predict:
        predictions = predict(batch)
        is_repeat = predictions.records["is_repeat"] > 0
        if len(class_sizes) > 1:
            runner_up, best = np.partition(predictions.probabilities, -2, axis=1)[:, -2:].T
            uncertainty = 1 - best
            runner_up_odds = runner_up / best

    candidates = _queries.candidates(uncertainty, rng, _N_CANDIDATES)
    similarity, covered, is_blank = compare(take(batch, candidates))
    uncertainty[candidates[is_blank]] = 0  # a text without words would teach nothing
    covered[is_repeat[candidates] | is_blank] = 1

    n_covering = _queries.n_covering(n, class_sizes, rng)
    picks = _queries.covering(uncertainty[candidates], similarity, covered, n_covering)
    picks = _queries.contested(runner_up_odds[candidates], similarity, covered, picks, n)
    return rows[_queries.completed(candidates[picks], uncertainty, n)]


def similarities_of(
    batch: Batch, embeddings: Array | None, table: TermTable | None, tokenizer: int
) -> Similarities:
    """Compare rows by their embeddings if they have any, and else by their terms.

    Any records in `batch` are already turned into terms, and `table` is None before any label. An
    embedding says nothing of a record's other columns, so a record's terms count too.
    """
    if embeddings is None:
        return _by_terms(batch, table, tokenizer)
    by_embeddings = _by_embeddings(embeddings, table.examples if table else None)
    if not isinstance(batch.documents, Records):
        return by_embeddings
    similarity, covered, is_blank = _by_terms(batch, table, tokenizer)
    return Similarities(
        (similarity + by_embeddings.similarity) / 2, (covered + by_embeddings.covered) / 2, is_blank
    )


def _by_embeddings(embeddings: Array, examples: Examples | None) -> Similarities:
    """Return the cosines of unit embeddings with each other, and with the nearest example."""
    learned = examples.embeddings()[:, : embeddings.shape[1]] if examples else embeddings[:0]
    covered = (embeddings @ learned.T).max(axis=1, initial=0)
    is_blank = np.count_nonzero(embeddings, axis=1) == 0
    return Similarities(embeddings @ embeddings.T, covered, is_blank)


def _by_terms(batch: Batch, table: TermTable | None, tokenizer: int) -> Similarities:
    """Return the cosines of tf-idf vectors with each other, and with the nearest class's profile.

    The table keeps no documents, so a class's profile stands for those that it learned.
    """
    vectors, keys = _tfidf(batch, tokenizer)
    covered = np.zeros(batch.n_rows, np.float32)
    if table is not None:
        table_rows = rows_of(table, keys)
        known = np.flatnonzero(table_rows)
        if len(known):
            cosines = vectors[:, known] @ _unit_profiles(table, table_rows[known])
            covered = cosines.max(axis=1).toarray().ravel()

    is_blank = np.diff(vectors.indptr) == 0
    return Similarities(gram_matrix(vectors), covered, is_blank)


def _tfidf(batch: Batch, tokenizer: int) -> tuple[sparse.csr_array, Int32s]:
    """Return tf-idf vectors of unit length, shaped (rows, terms), and each term's key.

    Terms are weighted as the model weights them, but by their rarity within this batch.
    """
    # A record has terms from its text, and more from its other columns.
    sources = batch.documents if isinstance(batch.documents, Records) else [batch.documents]
    parts = [
        source if isinstance(source, Documents) else _backend.active.count_terms(source, tokenizer)
        for source in sources
    ]
    row_numbers = np.arange(batch.n_rows)
    rows = np.concatenate([np.repeat(row_numbers, np.diff(indptr)) for indptr, _, _ in parts])
    keys = np.concatenate([part_keys for _, part_keys, _ in parts])
    counts = np.concatenate([part_counts for _, _, part_counts in parts])

    is_term = counts > 0  # a record's fingerprint has no count
    keys, columns, frequencies = np.unique(keys[is_term], return_inverse=True, return_counts=True)
    idf = np.log(batch.n_rows / frequencies).clip(0) + 1
    weights = idf * np.where(keys < 0, PIECE, 1)
    values = (np.log1p(counts[is_term]) * weights[columns]).astype(np.float32)
    coordinates = rows[is_term].astype(np.int32), columns.astype(np.int32)
    vectors = sparse.csr_array((values, coordinates), (batch.n_rows, len(keys)))
    if len(keys):
        vectors = normalize(vectors)
    return vectors, keys


def _unit_profiles(table: TermTable, rows: Int32s) -> sparse.csr_array:
    """Return some rows of the profiles, shaped (rows, classes). A whole profile has length 1."""
    lengths = np.sqrt(table.norms[: table.n_classes]).clip(1e-9).astype(np.float32)
    n_blocks = len(rows) * table.n_classes // _CELLS_PER_BLOCK + 1
    blocks = (cells_of(table, block)[:, 1] / lengths for block in np.array_split(rows, n_blocks))
    return sparse.vstack([sparse.csr_array(block) for block in blocks])
