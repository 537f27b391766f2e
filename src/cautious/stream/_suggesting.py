"""Which of a pile of texts to label next."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from .._picking import candidates, pick
from ..kernels import _backend
from ..kernels._structures import Floats, Int64s
from ._documents import Batch
from ._texts import take


def suggest(batch: Batch, doubt: Floats, n: int, rng: np.random.Generator) -> Int64s:
    """Positions of texts that are typical of the doubtful ones, and unlike each other."""
    chosen = candidates(doubt, rng)
    some = take(batch, chosen).documents
    indptr, keys, counts = _backend.active.count_terms(some) if batch.is_text else some
    distinct, columns = np.unique(keys, return_inverse=True)
    shape = len(chosen), len(distinct) + 1
    vectors = sparse.csr_array((np.log1p(counts), columns, indptr), shape=shape)
    vectors = TfidfTransformer().fit_transform(vectors).astype(np.float32)
    doubt = doubt.copy()
    doubt[chosen[np.diff(indptr) == 0]] = 0  # a text without words would teach nothing
    similarity = (vectors @ vectors.T).toarray()
    return pick(doubt, chosen, similarity, np.zeros(len(chosen), np.float32), n)
