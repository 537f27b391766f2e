"""Plain arrays that both backends take. Whoever builds one has checked it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

#: Class probabilities of some of the unlabelled nodes, from their positions among those nodes
#: and their neighbours' label counts, shaped (nodes, channels, classes).
Classify: TypeAlias = Callable[[Int64s, Floats], Floats]


class Links(NamedTuple):
    """One channel, which is one direction of one link type, as compressed sparse rows."""

    indptr: Int64s
    indices: Array  # int32 or int64
    weights: Floats | None  # None where all are 1


class Documents(NamedTuple):
    """Word counts as compressed sparse rows, with no column twice in a row."""

    indptr: Int64s
    columns: Int32s
    values: Floats


class Answers(NamedTuple):
    """Each document's labels, as codes that mean nothing to a model until it asks for one."""

    indptr: Int64s
    codes: Int32s
    n_codes: int
    admit: Callable[[int], int]  # a code's class in the model, which is added if it is new


class Verdicts(NamedTuple):
    """What a stream loop decided for each document."""

    best: Int32s  # -1 where no class has been learned
    abstained: Flags
    asked: Flags
    uncertainty: Floats
    ask_probability: Floats

    @classmethod
    def empty(cls, n: int) -> "Verdicts":
        flags = np.empty(n, np.bool_), np.empty(n, np.bool_)
        return cls(np.empty(n, np.int32), *flags, np.empty(n), np.empty(n))
