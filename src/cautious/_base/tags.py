"""Users' tags, of which a row may have any number, as `Labels`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .labels import Labels, by_distinct_entries, checked_labels, labels_of, read_indicator
from .values import as_frame, as_list, as_objects, is_missing, plain

NO_TAGS = -1  # the one code of a row that is labelled, and has none


def tags_of(entry: Any) -> tuple[Any, ...] | None:
    """One row's tags, or None if it is unlabelled."""
    return None if is_missing(entry) else labels_of(entry)


def tag_rows(rows: Sequence[Sequence[Any] | None]) -> Labels:
    index: dict[Any, int] = {}
    codes = [
        [] if row is None else [index.setdefault(t, len(index)) for t in row] or [NO_TAGS]
        for row in rows
    ]
    indptr = np.cumsum([0, *map(len, codes)], dtype=np.int64)
    return Labels(indptr, np.array([code for row in codes for code in row], np.int32), [*index])


def indicator_form(y: Any) -> str | None:
    if len(getattr(y, "shape", ())) != 2:
        return None
    return "sparse" if sparse.issparse(y) else "dense"


def read_tags(y: Any, n_rows: int) -> Labels:
    """An indicator's names are all of its columns, in order, whether or not a row has them."""
    return checked_labels(y, n_rows, _from_indicator if indicator_form(y) else _from_rows)


def _from_rows(y: Any) -> Labels:
    return by_distinct_entries(as_list(y, "y"), lambda own: tag_rows([*map(tags_of, own)]))


def _from_indicator(y: Any) -> Labels:
    y = as_frame(y)
    names = [*map(plain, getattr(y, "columns", range(y.shape[1])))]
    if len({*names}) < len(names):
        raise ValueError("two columns of y have the same name")
    used = read_indicator(as_objects(y) if hasattr(y, "columns") else y, None)
    codes, is_empty = np.array(used.names, np.int32)[used.codes], used.counts == 0
    codes = np.insert(codes, used.indptr[:-1][is_empty], NO_TAGS)
    return Labels(np.r_[0, (used.counts + is_empty).cumsum()], codes, names)
