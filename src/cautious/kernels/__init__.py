"""The hot loops of the library, as functions that validate and take plain NumPy arrays.

A label is a class number, and -1 means unknown. This package imports NumPy only.

Every kernel exists twice: in `_reference`, as Python that defines it, and in `_native`, as Cython
over the C in csrc/. `_backend` picks one of the two.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _backend, _checks
from ._checks import MAX_INT32
from ._structures import Array, Floats, Int64s, Links

__all__ = [
    "commit_top_k",
    "js_divergence",
    "merge_costs",
    "neighbor_counts",
    "sample_categorical",
    "update_counts",
]

#: The most counts in one result: 128 GiB, so that a mistaken `n_classes` fails with a clear error.
_MAX_CELLS = 2**34


def neighbor_counts(
    indptr: ArrayLike,
    indices: ArrayLike,
    labels: ArrayLike,
    n_classes: int,
    weights: ArrayLike | None = None,
) -> Floats:
    """Count each node's neighbours by label, leaving out the unknown ones.

    Parameters
    ----------
    indptr, indices : array of int
        The links, as in a square SciPy CSR matrix. Every stored entry counts.
    labels : array of int, shape (nodes,)
    n_classes : int
    weights : array, optional
        What each link counts for, in place of 1.

    Returns
    -------
    array of float64, shape (nodes, n_classes)

    Examples
    --------
    >>> neighbor_counts([0, 2, 3, 3], [1, 2, 0], labels=[0, 1, -1], n_classes=2)
    array([[0., 1.],
           [1., 0.],
           [0., 0.]])
    """
    n_classes = _checks.whole_number(n_classes, "n_classes", 1, MAX_INT32)
    labels = _checks.packed(_checks.integers(labels, "labels", -1, n_classes - 1), np.int32)
    indices = _checks.integers(indices, "indices", 0, len(labels) - 1)
    indptr = _checks.packed(_checks.offsets(indptr, "indptr", len(indices)), np.int64)
    if len(indptr) != len(labels) + 1:
        raise ValueError(f"lengths differ: indptr has {len(indptr) - 1} rows, labels {len(labels)}")
    if len(labels) * n_classes > _MAX_CELLS:
        raise ValueError(f"{len(labels):,} nodes by {n_classes:,} classes is over the limit, 2**34")
    if weights is not None:
        weights = _checks.amounts(weights, "weights")
        _checks.same_length(indices=indices, weights=weights)
    return _backend.active.neighbor_counts(Links(indptr, indices, weights), labels, n_classes)


def commit_top_k(labels: ArrayLike, confidence: ArrayLike, k: int) -> Array:
    """Keep the `k` most confident labels, and set the others to -1.

    Labels that are already -1 use up none of `k`, and the lower index wins a tie.

    Parameters
    ----------
    labels : array of int
    confidence : array
        Any numbers but NaN, one for each label.
    k : int

    Returns
    -------
    array of int
        A copy: int32 for int32 labels, and otherwise int64.

    Examples
    --------
    >>> commit_top_k([2, 0, -1, 1], [0.6, 0.9, 1.0, 0.6], k=2)
    array([ 2,  0, -1, -1])
    """
    labels = _checks.integers(labels, "labels", -1, MAX_INT32)
    confidence = _checks.floats(confidence, "confidence")
    _checks.same_length(labels=labels, confidence=confidence)
    if np.isnan(confidence.min(initial=0)):
        raise ValueError("confidence contains NaN")
    k = min(_checks.whole_number(k, "k", 0), len(labels))
    committed = labels.astype(np.int32)
    _backend.active.commit_top_k(committed, confidence, k)
    return committed.astype(labels.dtype, copy=False)


def sample_categorical(probabilities: ArrayLike, uniforms: ArrayLike) -> Array:
    """Draw one class for each row: the first whose running sum exceeds the row's uniform.

    Where the sum falls short, it is the last class with positive probability. Rows are not
    normalised.

    Parameters
    ----------
    probabilities : array, shape (rows, classes)
    uniforms : array, shape (rows,)
        Numbers from 0 to 1.

    Returns
    -------
    array of int32, shape (rows,)

    Examples
    --------
    >>> sample_categorical([[0.2, 0.8], [0.2, 0.8]], [0.1, 0.2]).tolist()
    [0, 1]
    """
    probabilities = _checks.floats(probabilities, "probabilities", ndim=2)
    uniforms = _checks.amounts(uniforms, "uniforms", high=1)
    _checks.same_length(probabilities=probabilities, uniforms=uniforms)
    if not 1 <= probabilities.shape[1] <= MAX_INT32:
        raise ValueError("probabilities needs one column for each class, and at least one")
    labels = _backend.active.sample_categorical(probabilities, uniforms)
    if labels.min(initial=0) < 0:  # the loop checks each row as it reads it, which saves a pass
        _checks.amounts(probabilities[labels.argmin()], "probabilities")
        raise ValueError(f"row {labels.argmin()} of probabilities is all zero")
    return labels


def update_counts(
    mass: Floats, sizes: Floats, indices: ArrayLike, values: ArrayLike, label: int
) -> None:
    """Learn one document, in place (equations 6 and 7 of Slonim et al.).

    The document's counts, divided by their sum, are added to column `label` of `mass`, and 1 to
    `sizes[label]`. A document with no words changes nothing.

    Parameters
    ----------
    mass : array of float64, shape (features, classes)
    sizes : array of float64, shape (classes,)
    indices, values : array
        The document's words and their raw counts, in any order. Repeats add.
    label : int

    Examples
    --------
    >>> mass, sizes = np.zeros((3, 2)), np.zeros(2)
    >>> update_counts(mass, sizes, indices=[2, 0], values=[1, 3], label=1)
    >>> mass[:, 1], sizes
    (array([0.75, 0.  , 0.25]), array([0., 1.]))
    """
    for name, array in (("mass", mass), ("sizes", sizes)):
        if not (isinstance(array, np.ndarray) and array.dtype == np.float64):
            raise ValueError(f"{name} is updated in place, so it must be a float64 NumPy array")
        if not array.flags.writeable:
            raise ValueError(f"{name} is updated in place, but is read-only")
    document = _read_document(mass, sizes, indices, values)
    label = _checks.whole_number(label, "label", 0, len(sizes) - 1)
    _backend.active.update_counts(document.mass, document.sizes, document.counts, label)
    mass[document.words] = document.mass
    sizes[:] = document.sizes


def merge_costs(mass: ArrayLike, sizes: ArrayLike, indices: ArrayLike, values: ArrayLike) -> Floats:
    """Return the information lost by adding a document to each class.

    This is equation 9 of Slonim et al. For a class of n documents it is
    ``(n + 1) * js_divergence(class, document, n / (n + 1))``. The time that it takes grows with
    the document and not with the vocabulary.

    Parameters
    ----------
    mass, sizes, indices, values
        As for `update_counts`.

    Returns
    -------
    array of float64, shape (classes,)
        In nats. An empty class costs infinity.

    Examples
    --------
    >>> merge_costs([[1, 0, 0], [0, 1, 0]], [1, 1, 0], indices=[0], values=[5]).round(4)
    array([0.    , 1.3863,    inf])
    """
    document = _read_document(mass, sizes, indices, values)
    return _backend.active.merge_costs(document.mass, document.sizes, document.counts)


def js_divergence(p: ArrayLike, q: ArrayLike, weight: float = 0.5) -> float:
    """Return the Jensen-Shannon divergence, in nats (equation 10 of Slonim et al.).

    Parameters
    ----------
    p, q : array
        Distributions or counts. Each is divided by its sum.
    weight : float
        The share of `p` in the mixture.

    Returns
    -------
    float

    Examples
    --------
    >>> round(js_divergence([1, 0], [0, 1]), 4)
    0.6931
    """
    p = _checks.amounts(p, "p")
    q = _checks.amounts(q, "q")
    _checks.same_length(p=p, q=q)
    weight = _checks.real_number(weight, "weight", 0, 1)
    if not (p.any() and q.any()):
        raise ValueError(f"{'q' if p.any() else 'p'} sums to zero, so it is not a distribution")
    return _backend.active.js_divergence(p / p.sum(), q / q.sum(), weight)


class _Document(NamedTuple):
    """A document, with a copy of the part of a model that it touches."""

    words: Int64s  # its distinct words
    counts: Floats  # (words,)
    mass: Floats  # (words, classes)
    sizes: Floats  # (classes,)


def _read_document(mass: Any, sizes: Any, indices: Any, values: Any) -> _Document:
    """Validate a document and a model, and sum the counts of repeated words.

    Only the document's rows of `mass` are read, so that a call does not cost the whole vocabulary.
    """
    mass = np.asarray(mass)
    sizes = _checks.amounts(sizes, "sizes").copy()
    if mass.ndim != 2 or mass.shape[1] != len(sizes) or not len(sizes):
        raise ValueError(
            f"mass must have shape (features, classes) and sizes (classes,), with at least one "
            f"class, not {mass.shape} and {sizes.shape}"
        )
    indices = _checks.integers(indices, "indices", 0, len(mass) - 1)
    values = _checks.amounts(values, "values")
    _checks.same_length(indices=indices, values=values)
    words, word_of_entry = np.unique(indices, return_inverse=True)
    counts = np.bincount(word_of_entry, values).astype(np.float64)
    return _Document(words, counts, _checks.amounts(mass[words], "mass", ndim=2), sizes)
