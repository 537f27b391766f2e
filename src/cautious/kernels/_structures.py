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


class Rows(NamedTuple):
    """Links from some nodes to the rows of an array of values, which may be more than the nodes."""

    indptr: Int64s
    indices: Int32s
    weights: Array | None  # float32, or None where all are 1


class Forest(NamedTuple):
    """Decision trees. A leaf is both its own children, so a row may take any number of steps."""

    roots: Int32s  # by tree, as are the next two
    depths: Int32s
    classes: Int32s
    columns: Int32s  # by node
    thresholds: Array  # float32. A row whose column is above it goes to the second child
    children: Int32s  # (nodes, 2)
    values: Array  # float32: a leaf's score, and above the leaves their mean


class Documents(NamedTuple):
    """Word counts as compressed sparse rows, with no column twice in a row."""

    indptr: Int64s
    columns: Int32s
    values: Floats


class Coding(NamedTuple):
    """How a column's values become terms. The next three are for numbers, as in a `Field`."""

    kind: str | None
    level: int
    low: float
    high: float
    counts: tuple[float, ...]  # of each of a value's terms, of which a text has none


#: The salt of a column's name, its coding, its numbers or hashes with NaN where one is missing, and
#: the hashes of any strays among its numbers.
Column: TypeAlias = tuple[int, Coding, Floats, Floats | None]


class Records(NamedTuple):
    """Each record's text, and its own terms, with keys in place of columns.

    The last of those is its fingerprint, which is negative and alone has a count of 0.
    """

    texts: list[str]
    own: Documents


class Encoded(NamedTuple):
    """Texts or records, with their sentence vectors and openings as `ExampleArrays` has them."""

    documents: list[str] | Records
    codes: Array
    snippets: Array


class Answers(NamedTuple):
    """Each document's labels, as codes that mean nothing to a model until it asks for one."""

    indptr: Int64s
    codes: Int32s  # for a tagger, a row with just -1 has no tags
    n_codes: int
    admit: Callable[[int], int]  # a code's class in the model, which is added if it is new


class DecisionArrays(NamedTuple):
    """What a stream loop decided for each document."""

    best: Int32s  # -1 where no class has been learned
    abstained: Flags
    asked: Flags
    uncertainty: Floats
    ask_probability: Floats

    @classmethod
    def empty(cls, n: int) -> "DecisionArrays":
        flags = np.empty(n, np.bool_), np.empty(n, np.bool_)
        return cls(np.empty(n, np.int32), *flags, np.empty(n), np.empty(n))


class TextSettings(NamedTuple):
    """What the text loop is told."""

    budget: float
    audited: float  # the part of the budget that is spent at random
    growth: float  # of a document's weight, with each label learned
    seed: int
    tokenizer: int


class Outcome(NamedTuple):
    """A decision whose label has come. A weight of 0 means that it had no grounds."""

    weight: float
    uncertainty: float
    is_wrong: bool
    is_answered: bool
    guess: int
    probability: float  # that it gave the first label, if it was wrong


class Distances(NamedTuple):
    """Attributes of the nodes to infer (queries) and of the training nodes, arranged for k-NN.

    The distance from query i to training node j is the number of bits that differ, plus
    ``query_offsets[i] + train_offsets[j] - 2 * (query @ train)[i, j]``.
    """

    query_bits: NDArray[np.uint64]  # (queries, words)
    train_bits: NDArray[np.uint64]  # (training nodes, words)
    query_offsets: Floats
    train_offsets: Floats
    query: Any  # SciPy CSR, (queries, features)
    train: Any  # SciPy CSR, (features, training nodes)


class Profiles(NamedTuple):
    """The training nodes' relational features. A profile is one channel's class shares.

    Most nodes have few links, so there are far fewer profiles than nodes.
    """

    starts: Int64s  # channel c has the profiles starts[c] to starts[c + 1]
    shares: Floats  # (profiles, classes)
    frequencies: Floats  # among the channel's nodes whose shares are known
    of_node: Int64s  # (nodes, channels); the number of profiles plus the channel where unknown
    expected: Floats  # each channel's mean distance between two nodes
