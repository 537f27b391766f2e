"""The bundles of plain arrays that both backends take. Whoever builds one has validated it."""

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


N_BINS = 64
#: A node of a tree that was grown on bins. A row goes to the child after `left` if its bin of
#: `column` is above `bin`. A leaf has the column -1. The last three are sums over the learned rows.
TREE_NODE = np.dtype(
    [
        (name, np.int32)
        for name in ("column", "bin", "left", "depth", "gradient", "hessian", "count")
    ]
)


class BinnedRows(NamedTuple):
    """The rows that a tree sorts into its leaves. There is at least one, and one column."""

    bins: Array  # (columns, rows) of uint8, below `N_BINS`
    order: Int32s  # a permutation of the rows
    n_learned: int  # the tree learns from so many, at the start of `order`


class TreeLimits(NamedTuple):
    """What keeps a tree from overfitting."""

    max_leaves: int  # at most 64
    max_depth: int
    min_rows: int  # in a leaf, at least 1
    penalty: float  # on the square of a leaf's value, in the units of the hessians. It is positive


SLOT_TIMES = 3


class Sums(NamedTuple):
    """Sums that decay with time, in a slot of a fixed size for each value of a key.

    A slot has the times of its first write, its last, and the one before the last. Then come its
    sums as of the last time, and as of the one before, which a read at the last time sees. Each set
    has a count and the sum of each value, for each rate. An empty slot is all zeros.
    """

    state: Floats  # (slots, the size of one)
    rates: Floats  # of decay, for each unit of time
    prior: float  # a weight of zeros in every mean, so that a mean fades along with its count

    @classmethod
    def empty(cls, n_slots: int, rates: Floats, n_values: int, prior: float) -> "Sums":
        return cls(np.zeros((n_slots, SLOT_TIMES + 2 * len(rates) * (1 + n_values))), rates, prior)

    @property
    def width(self) -> int:
        """The length of one slot's summary."""
        return 2 + (self.state.shape[1] - SLOT_TIMES) // 2


class Writes(NamedTuple):
    """Rows in time order, each of which adds its values to its slots."""

    times: Floats
    slots: Int32s  # (rows, keys), with -1 for a blank
    values: Array  # (rows, values) of float32

    def take(self, rows: Any) -> "Writes":
        return Writes(self.times[rows], self.slots[rows], self.values[rows])


class Reads(NamedTuple):
    """Rows whose slots are to be summarised, in the order of their cutoffs."""

    times: Floats
    slots: Int32s
    cutoffs: Floats  # at most the time: a row sees only the writes that are earlier than this


class Documents(NamedTuple):
    """Word counts as compressed sparse rows, with no column twice in a row."""

    indptr: Int64s
    columns: Int32s
    values: Floats


class Coding(NamedTuple):
    """How a column's values become terms."""

    kind: str | None  # "number" or "date"; any other kind is coded as a category
    level: int  # the low bits of a float64 that the widest bin of a number ignores
    low: float  # numbers are clipped to this range
    high: float
    counts: tuple[float, ...]  # the count of each of a value's terms; a text column has none


#: The salt of a column's name, its coding, its numbers or hashes with NaN where one is missing, and
#: the hashes of any cells that should be numbers and are not, such as "unknown".
Column: TypeAlias = tuple[int, Coding, Floats, Floats | None]


class Records(NamedTuple):
    """Each record's text, and the terms of its other columns, with keys in place of columns.

    A record's last term is its fingerprint, whose key is negative. No other term has a count of 0.
    """

    texts: list[str]
    column_terms: Documents


class Encoded(NamedTuple):
    """Texts or records, with their sentence vectors and openings as `ExampleArrays` has them."""

    documents: list[str] | Records
    codes: Array
    snippets: Array


class Origins(NamedTuple):
    """The words that some texts' terms came from, as pairs of a term's key and a word.

    A pair is listed each time that the word gives the term.
    """

    words: list[Any]  # the distinct words of each text in turn
    rows: Int64s  # the text of each of them
    keys: Int32s  # by pair
    positions: Int64s  # by pair, in `words`


class Contributions(NamedTuple):
    """The parts of each document's scores for two classes: a chosen one, and its rival."""

    classes: Int32s  # (documents, 2). A class without a rival is there twice
    scores: Floats  # (documents, 2)
    views: Floats  # (documents, 2, views)
    probabilities: Floats  # of the chosen class
    has_embedding: Flags  # whether the views of the embedding say anything
    rows: Int64s  # the document of each term
    keys: Int32s
    products: Array  # (terms, 2, 2) of float32: what a term adds to each plane, for each class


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
        """Return uninitialised arrays for `n` documents."""
        return cls(
            best=np.empty(n, np.int32),
            abstained=np.empty(n, np.bool_),
            asked=np.empty(n, np.bool_),
            uncertainty=np.empty(n),
            ask_probability=np.empty(n),
        )


class TextSettings(NamedTuple):
    """The settings of the text loop."""

    budget: float  # the share of documents whose labels it may ask for
    audited: float  # the part of the budget that is spent at random
    growth: float  # of a document's weight, with each label learned
    seed: int
    tokenizer: int
    reads_ahead: bool = False  # whether `run` may read texts on a second thread, to the same end


class Outcome(NamedTuple):
    """A decision whose label has come."""

    weight: float  # one over its chance of being asked about, or 0 if it is no calibration sample
    uncertainty: float
    is_wrong: bool
    is_answered: bool
    predicted: int
    probability: float  # that which it gave the first label, if it was wrong


#: The fields of an `Outcome` as a plain tuple, which is quicker to make for each label.
RawOutcome: TypeAlias = tuple[float, float, bool, bool, int, float]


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
