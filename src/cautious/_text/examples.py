"""The store of a text model's sentence vectors."""

from typing import Any

import numpy as np
from scipy import sparse

from .._online.fitted_state import MAX_COUNT
from .._persistence import schema
from ..kernels._reference.text.examples import LEAST_SPREAD, cosines_with
from ..kernels._structures import Array, Encoded, Floats, Int64s, Records
from ..kernels._tables import EXAMPLES, LABELS_KEPT, SNIPPET, ExampleArrays

BY_CLASS = "linear", "centres", "reaches"
_MOST, _FEWEST = 2**14, 16  # each is compared with every text, in a tenth of an encoder's time
_SHARE = 20  # they take one part in so many of `max_memory`
_LONGEST = 2**16  # numbers in a vector, so that the product of two codes fits in 32 bits
#: The words' two views and the classes' sizes, or a tag's lead; then the vector's two.
_FIRST_WEIGHTS, _FIRST_TAG_WEIGHTS = (0.1, 0.5, 0.0, 1.5, 0.3), (0.8, 0.5, 0.3, 1.2, 0.3)


class Examples(ExampleArrays):
    @classmethod
    def empty(cls, dimensions: int, max_memory: int, width: int, of_tags: bool) -> "Examples":
        if dimensions > _LONGEST:
            raise ValueError(
                f"the encoder's vectors have {dimensions:,} numbers; the limit is {_LONGEST:,}"
            )
        length, state = -(-dimensions // 16) * 16, np.zeros((), EXAMPLES)
        room = min(
            max(max_memory // _SHARE // (length + 4 * LABELS_KEPT + SNIPPET), _FEWEST), _MOST
        )
        state["most"], state["spread"] = room, 1
        state["blend_weights"] = _FIRST_TAG_WEIGHTS if of_tags else _FIRST_WEIGHTS
        return cls._with_room(room, length, width, state)

    @classmethod
    def _with_room(cls, room: int, length: int, width: int, state: Array) -> "Examples":
        return cls(
            codes=np.zeros((room, length), np.int8),
            scales=np.zeros(room, np.float32),
            labels=np.zeros((room, LABELS_KEPT), np.int32),
            snippets=np.zeros((room, SNIPPET), np.uint8),
            linear=np.zeros((width, length), np.float32),
            centres=np.zeros((width, length), np.float32),
            reaches=np.zeros(width, np.float32),
            mean=np.zeros(length, np.float32),
            state=state,
        )

    @property
    def n_kept(self) -> int:
        return int(self.state["n_kept"])

    def follow(self, half_life: float) -> None:
        """Where a new one replaces one at random, they fade at about this rate."""
        self.state["most"] = (
            min(max(half_life / np.log(2), _FEWEST) // 1, len(self.codes))
            if half_life < np.inf
            else len(self.codes)
        )

    def unit_vectors(self) -> Array:
        """As `Sentences` gave them, to within 1%, and padded with zeros to a multiple of 16."""
        return self.codes[: self.n_kept] * self.scales[: self.n_kept, None]

    def nearest(self, code: Array, n: int) -> list[tuple[str, list[int], float]]:
        """The openings, classes and cosines of the examples that are most like a vector."""
        cosines = cosines_with(self, code)
        order = np.argsort(-cosines, kind="stable")[: n * bool(code.any())]
        texts = (self.snippets[j].tobytes().rstrip(b"\0").decode(errors="ignore") for j in order)
        labels = (own[own >= 0].tolist() for own in self.labels[order])
        return [*zip(texts, labels, cosines[order].clip(-1, 1).tolist(), strict=True)]

    def to_state(self, n_classes: int) -> dict[str, Any]:
        n = self.n_kept
        return {
            "room": len(self.codes),
            "codes": self.codes[:n].view(np.uint8).copy(),
            "labels": self.labels[:n].copy(),
            "snippets": self.snippets[:n].copy(),
            **{name: getattr(self, name)[:n_classes].copy() for name in BY_CLASS},
            "mean": self.mean.copy(),
            "numbers": self.state.reshape(1).view(np.float64).copy(),
        }

    @classmethod
    def from_state(cls, saved: Any, n_classes: int, width: int) -> "Examples":
        parts = _SCHEMA.load(saved, {"classes": n_classes})
        state, (n, length) = parts["numbers"].view(EXAMPLES).reshape(()), parts["codes"].shape
        holds = state["n_kept"] == n and max(n, 1) <= parts["room"] <= _MOST
        holds &= (
            1 <= state["most"] <= parts["room"]
            and state["most"] % 1 == 0
            and 0 <= state["n_met"] < 2**53
        )
        holds &= LEAST_SPREAD <= state["spread"] <= 1 and 0 < length <= _LONGEST and not length % 16
        holds &= (np.diff(parts["labels"] < 0, axis=1) <= (parts["labels"][:, 1:] < 0)).all()
        schema.expect(holds, "the examples make no sense")
        examples = cls._with_room(parts["room"], length, width, state)
        examples.codes[:n], examples.mean[:] = parts["codes"].view(np.int8), parts["mean"]
        examples.labels[:n], examples.snippets[:n] = parts["labels"], parts["snippets"]
        for name in BY_CLASS:
            getattr(examples, name)[:n_classes] = parts[name]
        squares = np.einsum("ij,ij->i", examples.codes[:n], examples.codes[:n], dtype=np.int64)
        examples.scales[:n] = 1 / np.sqrt(np.maximum(squares, 1))
        return examples


def regrouped(
    state: dict[str, Any], numbers: Int64s, sizes: Floats, keeps_bare: bool
) -> dict[str, Any]:
    """A state in which class k is `numbers[k]`. Only tags keep an example left with none."""
    labels = np.sort(np.r_[numbers, -1][state["labels"]], axis=1)[:, ::-1]
    labels[:, 1:][labels[:, 1:] == labels[:, :-1]] = -1
    labels = np.sort(labels, axis=1)[:, ::-1].astype(np.int32)
    is_kept, old = keeps_bare | (labels[:, 0] >= 0), np.flatnonzero(numbers >= 0)
    shares = (sizes[old] + 1e-9) / np.bincount(numbers[old], sizes[old] + 1e-9)[numbers[old]]
    means = sparse.csr_array((shares, (numbers[old], old)), (numbers.max() + 1, len(numbers)))
    new = {name: (means @ state[name]).astype(np.float32) for name in ("linear", "centres")}
    new["reaches"] = 1 / np.sqrt(np.square(new["centres"]).sum(axis=1) + 1e-6)
    rows = {"codes": state["codes"], "snippets": state["snippets"], "labels": labels}
    new |= {name: array[is_kept] for name, array in rows.items()}
    return state | new | {"numbers": np.r_[is_kept.sum(), state["numbers"][1:]]}


def encoded(documents: list[str] | Records, texts: list[str], vectors: Array) -> Encoded:
    """A vector's largest number becomes 127."""
    codes = np.zeros((len(vectors), -(-vectors.shape[1] // 16) * 16), np.int8)
    largest = abs(vectors).max(axis=1, keepdims=True)
    codes[:, : vectors.shape[1]] = np.rint(vectors * (127 / np.maximum(largest, 1e-9)))
    openings = np.array([text[:SNIPPET].encode(errors="replace") for text in texts], f"S{SNIPPET}")
    return Encoded(documents, codes, openings.view(np.uint8).reshape(len(texts), SNIPPET))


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
