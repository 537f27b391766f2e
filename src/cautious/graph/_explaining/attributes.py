"""A node's own attributes: what each adds, and how to say it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from ..._features.encoder import other_values
from ..._tables.attributes import Attributes
from ...kernels._structures import Array, Int64s
from .._stack.stack import Stack
from .results import NodeEvidence

_EPOCH = datetime(1970, 1, 1)


def in_words(number: float) -> str:
    """With no exponent for usual sizes, and with about three digits.

    >>> [in_words(x) for x in (3.0, 0.123456, 1999.0, 1234567.8, 59.99)]
    ['3', '0.123', '1999', '1,234,568', '59.99']
    """
    if 1e4 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{round(number, 2):g}" if abs(number) >= 1 else f"{number:.3g}"


class Vocabulary:
    """The attribute behind each of a stack's features, and the values that a graph has for it."""

    def __init__(self, stack: Stack, attributes: Attributes) -> None:
        encoder, self._attributes = stack.features.encoder, attributes
        self.names = stack.features.names()
        self._meanings = {f"meaning of {each.column}" for each in stack.features.meanings}
        self._places = {name: at for at, name in enumerate(attributes.names or ())}
        self._numbers = {name: at for at, name in enumerate(encoder.names or ())}
        self._levels = {
            f"{column}={value}": (column, value)
            for column, values in encoder.layout.categories.items()
            for value in values
        }

    def own_name(self, name: Any, row: int) -> Any:
        """That a node lacks one value of a category is down to the value that it has."""
        if name not in self._levels:
            return name
        column = self._levels[name][0]
        (value,) = other_values(self._attributes, column, np.array([row]))
        self._levels.setdefault(name := f"{column}={value}", (column, value))
        return name

    def evidence(self, name: Any, row: int, weight: float) -> NodeEvidence:
        value: Any = None
        if name in self._levels:
            name, value = self._levels[name]
            text = f"{name} is blank" if value is None else f"{name} = {value}"
        elif (values := self.values(name, np.array([row]))) is None:
            text = f"the {name}" if name in self._meanings else f"the word {name!r}"
        elif len(values):
            value = self._value(name, float(values[0]))
            text = f"{self.title(name)} = {self.said(name, float(values[0]))}"
        else:
            text = f"{self.title(name)} is blank"
        return NodeEvidence(text=text, weight=weight, kind="attribute", name=name, value=value)

    def values(self, name: Any, rows: Int64s) -> Array | None:
        """Some rows' numbers, without blanks; 0 or 1 for a category's value; None for a word."""
        if name in self._levels:
            column, value = self._levels[name]
            return np.array([own == value for own in other_values(self._attributes, column, rows)])
        if name not in self._numbers and (self._numbers or not isinstance(name, int)):
            return None
        at, numbers = (
            self._places.get(name, self._numbers.get(name, name)),
            self._attributes.numbers,
        )
        values = np.zeros(len(rows))
        for i, row in enumerate(rows.tolist()):
            start, stop = numbers.indptr[row : row + 2]
            found = start + numbers.indices[start:stop].searchsorted(at)
            values[i] = numbers.data[found] if found < stop and numbers.indices[found] == at else 0
        return values[~np.isnan(values)]

    def title(self, name: Any) -> str:
        if name in self._levels:
            return "{} = {}".format(*self._levels[name])
        return f"column {name}" if isinstance(name, int) else str(name)

    def said(self, name: Any, number: float, *, is_gap: bool = False) -> str:
        if name not in self._attributes.dates:
            return in_words(number)
        if is_gap:
            return f"{in_words(number / timedelta(1).total_seconds())} days"
        return str(self._value(name, number)).removesuffix(" 00:00:00")

    def _value(self, name: Any, number: float) -> Any:
        is_date = name in self._attributes.dates
        return _EPOCH + timedelta(seconds=round(number)) if is_date else number


class OwnTerms:
    """The linear models' weights on a node's own features, and the features of each component."""

    def __init__(self, stack: Stack, n_features: int) -> None:
        self._stack, self.weights = stack, np.zeros((n_features, len(stack.prior)))
        self.loadings = np.zeros((n_features, 0))
        if (basis := stack.basis) is None:
            return
        for name, (source, model) in stack.linear.items():
            if source != "near":  # that view leaves out the node itself
                weights = model.weights[:, 0]
                weights = weights if source == "all" else basis.to_features(weights)
                self.weights += stack.blend.weights[name][0] * weights
        components = stack.columns.components if stack.columns else None
        if components is not None and basis.directions is not None:
            self.loadings = basis.directions[:, : len(components)] @ components

    def features(self, attributes: Attributes, rows: Int64s) -> Iterator[tuple[Array, Array]]:
        """Each node's columns and values."""
        X = self._stack.features(attributes, rows)
        return ((X.indices[a:b], X.data[a:b]) for a, b in pairwise(X.indptr.tolist()))

    def shared_out(self, columns: Array, values: Array, places: Array, credits: Array) -> Array:
        """Each component's credit, among the features that moved the node to its place there."""
        moves = (values[:, None] * self.loadings[columns] * np.sign(places)).clip(0)
        return moves @ (credits / np.maximum(moves.sum(axis=0), 1e-20))
