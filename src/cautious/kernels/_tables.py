"""The arrays that the stream loops change in place, and what they may ask of their owner.

A subclass decides how the arrays grow and what they drop. It may replace any of them in a call.
"""

import secrets
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ._structures import Array, Flags, Floats, Int32s, Int64s

#: Positions in `StreamArrays.counters`.
ROWS, CLASSES, SEEN, LEARNED = range(4)
#: Positions in `Lists.counters`.
USED, HELD, MOST = range(3)

#: Where a key sits in a hash table changes no result, so it can be kept from whoever writes texts.
SALT = secrets.randbits(64) | 1
#: The largest weight of a new document. Beyond it, squared weights would overflow float32.
LARGEST_UNIT = 2.0**40
#: The most labels, and the most bytes of text, that a stored example keeps.
LABELS_KEPT = 16
SNIPPET = 160

#: The text loop's numbers. The compiled loop finds them by name, so this is their one declaration.
#: The names are also those in saved files. The modules named are in _reference/text.
STATE = np.dtype(
    [
        # blend.py
        ("blend_weights", "f8", 3),
        ("blend_curvature", "f8", (3, 3)),
        ("blend_age", "f8"),  # Newton steps since the last change was detected
        # calibration.py
        ("calibration_shifts", "f8", 9),  # at each knot
        ("calibration_counts", "f8", 9),
        ("cusum_worse", "f8"),  # the evidence that predictions are worse than stated
        ("cusum_better", "f8"),  # and that they are better
        # budget.py
        ("latest", "i4", 256),  # a ring of recent uncertainties
        ("n_ranked", "f8"),  # how many have entered that ring
        ("n_asked", "f8"),
        ("credit", "f8"),  # the questions that the budget still allows
        # Old documents fade because each new one weighs more.
        ("unit", "f8"),  # the weight of a new document
        ("total", "f8"),  # and of all so far
        # classification.py
        ("last_label", "f8"),
        ("streak", "f8"),  # how unlikely the current streak of that label is, in bits
        ("was_streak", "f8"),  # whether the label before it ended a long streak
        # learning.py
        ("backlog", "f8"),  # decisions that no label has followed
        ("allowance", "f8"),  # documents that self-training may still take
        ("answers", "f8"),  # labels that were asked for or fitted
        ("new_answers", "f8"),  # labels that calibrated, of documents not met before
        ("cusum_corrections", "f8"),  # the evidence that fitted rows were chosen for being wrong
        ("corrections", "f8"),  # the recent rows that were taken to be so
        ("complaints", "f8"),  # by how many volunteered labels outnumber answers
        # classification.py again: whether subwords alone, without a known word, are evidence.
        ("accepts_subwords", "f8"),
        # scoring.py: whether the OOD score leaves out the predicted class's lead.
        ("ignores_lead", "f8"),
    ]
)

#: A tagger's numbers for each tag, as _reference/text/tags.py describes them.
TAG = np.dtype(
    [
        ("bias", "f8"),  # of its linear model
        ("bias_squares", "f8"),  # the AdaGrad sum of that bias
        ("shift", "f8"),  # added to its blended log odds
        ("shift_curvature", "f8"),
        ("hits", "f8"),  # true positives
        ("claims", "f8"),  # predicted positives plus actual positives
    ]
)

#: The numbers of a model that has an encoder, whose blend has five views in place of three.
EXAMPLES = np.dtype(
    [
        ("n_kept", "f8"),
        ("n_met", "f8"),
        ("most", "f8"),  # the limit on `n_kept`
        ("spread", "f8"),  # the variance of the vectors
        ("blend_weights", "f8", 5),
        ("blend_curvature", "f8", (5, 5)),
    ]
)


class Lists(NamedTuple):
    """The sparse layout of a table: each term lists some classes, in rising order, with its cells.

    A list has room for the power of two that its length needs, and moves to the end to grow.
    """

    spans: Int32s  # (room for rows, 2): where a list starts among the entries, and its length
    classes: Int32s  # (room for entries,)
    values: Array  # (room for entries, 2): the cell in each plane
    counters: Int64s  # the end of the last list, the room of all lists, and the limit on that


class ExampleArrays(NamedTuple):
    """The sentence vectors of learned documents, and a linear model of them."""

    codes: Array  # (room, length) of int8, where the length is a multiple of 16
    scales: Array  # float32: the factor that brings each code to unit length
    labels: Int32s  # (room, LABELS_KEPT), and then -1
    snippets: Array  # (room, SNIPPET) of UTF-8, and then zeros
    linear: Array  # (room for classes, length) of float32
    centres: Array  # of the same shape: each class's mean vector, which a tagger does not use
    reaches: Array  # one over the length of each centre
    mean: Array  # of all the vectors
    state: Array  # a 0-d record of EXAMPLES


class StreamArrays:
    """Numbers for each word and class. Row 0 of `cells` stays zero: it is every unseen word's."""

    cells: Array  # (room for rows, planes, room for classes)
    sizes: Floats  # the documents learned for each class
    declared: Flags  # the classes to learn before any answer is trusted
    counters: Int64s  # rows and classes in use, and documents seen and learned

    @property
    def n_rows(self) -> int:
        return int(self.counters[ROWS])

    @property
    def n_classes(self) -> int:
        return int(self.counters[CLASSES])


class WordArrays(StreamArrays, ABC):
    """The table of a model of word counts, in float64. What a plane means is up to the learner."""

    row_of: Int32s  # from a document's column to its row, and back
    column_of: Int32s

    @abstractmethod
    def reserve(self, needed: int, at_most: int) -> None:
        """Make room for `needed` more rows, in a batch that can add `at_most`."""


class TermArrays(StreamArrays, ABC):
    """The table of a text model, in float32, with cells of shape (terms, 2, 1 + classes) or more.

    Plane 0 has a term's AdaGrad sum, then its linear weight for each class. Plane 1 has the weight
    of the documents that held it, then the root of its mass in each class. With `lists`, the cells
    have only the first number of each plane.
    """

    lists: Lists | None
    examples: ExampleArrays | None  # of a model with an encoder
    tags: Array  # of TAG
    keys: Int32s  # from a row to its term's key
    slots: Int32s | None  # and back: a hash table of (key, row), which a backend builds
    masses: Floats  # the weight of each class's documents
    norms: Floats  # the squared length of each class's profile
    sketches: Int64s  # of learned texts, each at its remainder by the length, a power of two
    state: Array  # a 0-d record of STATE

    @property
    def blend(self) -> Array:
        """The record that has the blend's weights and curvature."""
        return self.state if self.examples is None else self.examples.state

    def free_slots(self) -> Int32s:
        """Return an empty hash table that stays half free when every row is in use."""
        n_slots = 2 ** (2 * len(self.keys) - 1).bit_length()
        return np.zeros((n_slots, 2), np.int32)

    @abstractmethod
    def reserve(self, needed: int, growth: float = 1) -> None:
        """Make room for `needed` more rows, if it may, in a stream that will grow so many times."""

    @abstractmethod
    def reserve_entries(self, needed: int, growth: float = 1) -> None:
        """Do the same for the lists. It may drop rows, but leaves as much room for new ones."""

    @abstractmethod
    def rescale(self) -> None:
        """Make a new document's weight 1 again."""
