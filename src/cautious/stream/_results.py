"""What a stream model says about many documents."""

from dataclasses import dataclass

import numpy as np

from ..kernels import _checks
from ..kernels._structures import Array, Flags, Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """The decisions of a `run`, as arrays with one entry for each document.

    Attributes
    ----------
    labels : array of object
        The best guesses, each made before that document's label was learned.
    abstained, asked : array of bool
    uncertainty : array of float

    Examples
    --------
    >>> from cautious import MaxI
    >>> MaxI().run([[2, 0], [0, 1], [3, 1]], ["a", "b", "a"]).labels
    array([None, 'a', 'a'], dtype=object)
    """

    labels: Array
    abstained: Flags
    asked: Flags
    uncertainty: Floats

    def __post_init__(self) -> None:
        types = {"labels": object, "abstained": bool, "asked": bool, "uncertainty": float}
        vars(self).update({name: np.asarray(getattr(self, name), types[name]) for name in types})
        _checks.same_length(**vars(self))

    def __len__(self) -> int:
        return len(self.labels)
