"""Encoded attributes, as the models take them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from scipy import sparse

Kind: TypeAlias = Literal["flags", "counts", "reals", "category", "text"]


@dataclass(frozen=True, eq=False)
class Block:
    """Encoded columns of one kind. A missing value is 0 in `values`, and 1 in `missing`.

    Flags are 0 or 1, counts and texts are not negative, reals have unit variance, and a category
    is one-hot, or all zero where it is missing or new.
    """

    kind: Kind
    values: sparse.csr_array
    missing: sparse.csr_array
