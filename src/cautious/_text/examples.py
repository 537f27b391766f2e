"""The embeddings of the texts that a model has learned, and their saved form.

An embedding is stored as a *code*: a byte for each number, scaled so that the largest is 127.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse

from .._online.fitted_state import MAX_COUNT
from .._persistence import schema
from ..kernels._reference.text.examples import MIN_VARIANCE, cosines_with
from ..kernels._structures import Array, Encoded, Floats, Int32s, Int64s, Records
from ..kernels._tables import EXAMPLES, LABELS_KEPT, SNIPPET, ExampleArrays
from .openings import openings_of, text_in

#: The arrays that have a row for each class.
CLASS_ARRAYS = "linear", "centres", "reaches"

_MAX_EXAMPLES = 2**14  # each is compared with every text, in a tenth of an encoder's time
_MIN_EXAMPLES = 16
_MEMORY_DIVISOR = 20  # the examples take one part in so many of `max_memory`
_MAX_DIMENSIONS = 2**16  # so that the product of two codes fits in 32 bits
_LANES = 16  # the kernels read so many numbers at a time, so a code is padded to a multiple
#: The blend's first weights: of the words' two views, of the classes' sizes or a tag's lead, and of
#: the embedding's two views.
_INITIAL_WEIGHTS = 0.1, 0.5, 0.0, 1.5, 0.3
_INITIAL_TAG_WEIGHTS = 0.8, 0.5, 0.3, 1.2, 0.3

_SCHEMA = schema.record(
    dict,
    room=schema.COUNT,
    codes=schema.array(np.uint8, "kept", "length"),
    labels=schema.array(np.int32, "kept", LABELS_KEPT, low=-1, high="classes"),
    snippets=schema.array(np.uint8, "kept", SNIPPET),
    linear=schema.array(np.float32, "classes", "length", low=-1e12, high=1e12),
    centres=schema.array(np.float32, "classes", "length", low=-1, high=1),
    reaches=schema.array(np.float32, "classes", low=0, high=1e4),
    mean=schema.array(np.float32, "length", low=-1, high=1),
    numbers=schema.array(np.float64, EXAMPLES.itemsize // 8, low=-MAX_COUNT, high=MAX_COUNT),
)


class Examples(ExampleArrays):
    """A store of fixed size, in which a new example replaces an old one once it is full."""

    @classmethod
    def empty(
        cls, dimensions: int, max_memory: int, class_room: int, *, is_multilabel: bool
    ) -> Self:
        if dimensions > _MAX_DIMENSIONS:
            raise ValueError(
                f"the encoder's vectors have {dimensions:,} numbers; the limit is "
                f"{_MAX_DIMENSIONS:,}"
            )
        code_length = _code_length(dimensions)
        example_bytes = code_length + 4 * LABELS_KEPT + SNIPPET
        n_affordable = max_memory // _MEMORY_DIVISOR // example_bytes
        room = min(max(n_affordable, _MIN_EXAMPLES), _MAX_EXAMPLES)
        state = np.zeros((), EXAMPLES)
        state["most"] = room
        state["spread"] = 1
        state["blend_weights"] = _INITIAL_TAG_WEIGHTS if is_multilabel else _INITIAL_WEIGHTS
        return cls._zeros(room, code_length, class_room, state)

    @classmethod
    def _zeros(cls, room: int, code_length: int, class_room: int, state: Array) -> Self:
        return cls(
            codes=np.zeros((room, code_length), np.int8),
            scales=np.zeros(room, np.float32),
            labels=np.zeros((room, LABELS_KEPT), np.int32),
            snippets=np.zeros((room, SNIPPET), np.uint8),
            linear=np.zeros((class_room, code_length), np.float32),
            centres=np.zeros((class_room, code_length), np.float32),
            reaches=np.zeros(class_room, np.float32),
            mean=np.zeros(code_length, np.float32),
            state=state,
        )

    @property
    def n_kept(self) -> int:
        return int(self.state["n_kept"])

    @property
    def openings(self) -> Array:
        return self.snippets[: self.n_kept]

    def set_half_life(self, half_life: float) -> None:
        """Keep only so many examples that they fade at about this rate, which may be infinite.

        Where each new one replaces one of n at random, half are gone after ``n * log(2)`` more.
        """
        limit: float = len(self.codes)
        if half_life < np.inf:
            limit = min(max(half_life / np.log(2), _MIN_EXAMPLES) // 1, limit)
        self.state["most"] = limit

    def embeddings(self) -> Array:
        """Return the encoder's unit vectors to within 1%, shaped (examples, code length)."""
        return self.codes[: self.n_kept] * self.scales[: self.n_kept, None]

    def nearest(self, code: Array, n: int) -> list[tuple[str, list[int], float]]:
        """Return the opening, class numbers and cosine of up to `n` examples most like a code."""
        if not code.any():
            return []
        cosines = cosines_with(self, code)
        neighbours = []
        for row in np.argsort(-cosines, kind="stable")[:n]:
            opening = text_in(self.snippets[row])
            classes = [number for number in self.labels[row].tolist() if number >= 0]
            neighbours.append((opening, classes, float(cosines[row].clip(-1, 1))))
        return neighbours

    def to_state(self, n_classes: int) -> schema.State:
        n_kept = self.n_kept
        return {
            "room": len(self.codes),
            "codes": self.codes[:n_kept].view(np.uint8).copy(),
            "labels": self.labels[:n_kept].copy(),
            "snippets": self.snippets[:n_kept].copy(),
            **{name: getattr(self, name)[:n_classes].copy() for name in CLASS_ARRAYS},
            "mean": self.mean.copy(),
            "numbers": self.state.reshape(1).view(np.float64).copy(),
        }

    @classmethod
    def from_state(cls, saved: Any, n_classes: int, class_room: int) -> Self:
        """Validate what `to_state` gave, and return the examples."""
        fields = _SCHEMA.load(saved, {"classes": n_classes})
        state = fields["numbers"].view(EXAMPLES).reshape(())
        schema.expect(_are_consistent(fields, state), "the examples make no sense")

        n_kept, code_length = fields["codes"].shape
        examples = cls._zeros(fields["room"], code_length, class_room, state)
        codes = fields["codes"].view(np.int8)
        squared_norms = np.einsum("ij,ij->i", codes, codes, dtype=np.int64)
        examples.codes[:n_kept] = codes
        examples.scales[:n_kept] = 1 / np.sqrt(np.maximum(squared_norms, 1))
        examples.labels[:n_kept] = fields["labels"]
        examples.snippets[:n_kept] = fields["snippets"]
        examples.mean[:] = fields["mean"]
        for name in CLASS_ARRAYS:
            getattr(examples, name)[:n_classes] = fields[name]
        return examples

    def regrouped_state(
        self, new_numbers: Int64s, class_sizes: Floats, *, is_multilabel: bool
    ) -> schema.State:
        """Return a saved form in which class k is `new_numbers[k]`, or is gone if that is -1.

        Classes that merge take the mean of their weights and centres, by size. An example that is
        left with no label stays only in a tagger, where it is an example of no tags.
        """
        state = self.to_state(len(new_numbers))
        state["labels"] = _renumbered(state["labels"], new_numbers)
        if not is_multilabel:
            has_label = state["labels"][:, 0] >= 0
            for name in ("codes", "labels", "snippets"):
                state[name] = state[name][has_label]
        state["numbers"].view(EXAMPLES)["n_kept"] = len(state["codes"])

        kept = np.flatnonzero(new_numbers >= 0)
        merged_into = new_numbers[kept]
        sizes = class_sizes[kept] + 1e-9  # a class may be only declared
        shares = sizes / np.bincount(merged_into, sizes)[merged_into]
        shape = new_numbers.max() + 1, len(new_numbers)
        averaging = sparse.csr_array((shares, (merged_into, kept)), shape)
        for name in ("linear", "centres"):
            state[name] = (averaging @ state[name]).astype(np.float32)
        state["reaches"] = 1 / np.sqrt(np.square(state["centres"]).sum(axis=1) + 1e-6)
        return state


def with_embeddings(documents: list[str] | Records, texts: list[str], embeddings: Array) -> Encoded:
    """Return documents with the codes of their embeddings, and the openings of their texts."""
    n_rows, dimensions = embeddings.shape
    codes = np.zeros((n_rows, _code_length(dimensions)), np.int8)
    largest = abs(embeddings).max(axis=1, keepdims=True)
    codes[:, :dimensions] = np.rint(embeddings * (127 / np.maximum(largest, 1e-9)))
    return Encoded(documents, codes, openings_of(texts))


def _code_length(dimensions: int) -> int:
    return (dimensions + _LANES - 1) // _LANES * _LANES


def _are_consistent(fields: schema.State, state: Array) -> bool:
    """Return whether saved examples agree with each other, as the compiled loop assumes."""
    n_kept, code_length = fields["codes"].shape
    is_padding = fields["labels"] < 0
    has_label_after_padding = (is_padding[:, :-1] & ~is_padding[:, 1:]).any()
    return bool(
        state["n_kept"] == n_kept
        and max(n_kept, 1) <= fields["room"] <= _MAX_EXAMPLES
        and 1 <= state["most"] <= fields["room"]
        and state["most"] % 1 == 0
        and 0 <= state["n_met"] < 2**53
        and MIN_VARIANCE <= state["spread"] <= 1
        and 0 < code_length <= _MAX_DIMENSIONS
        and code_length % _LANES == 0
        and not has_label_after_padding
    )


def _renumbered(labels: Int32s, new_numbers: Int64s) -> Int32s:
    """Return each example's new class numbers, without repeats and then padded with -1."""
    renumbered = np.r_[new_numbers, -1][labels]  # so that the padding stays -1
    falling = np.sort(renumbered, axis=1)[:, ::-1]
    is_repeat = falling[:, 1:] == falling[:, :-1]
    falling[:, 1:][is_repeat] = -1
    return np.sort(falling, axis=1)[:, ::-1].astype(np.int32)
