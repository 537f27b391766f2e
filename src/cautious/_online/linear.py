"""The linear online learners that Slonim, Yom-Tov and Crammer compare MaxI with."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .._utils.labels import Labels
from .._utils.messages import warn
from ..kernels import _backend, _checks
from ..kernels._reference import Learner
from ..kernels._reference.stream import linear
from .count_model import CountModel, CountState, WordTable
from .fitted_state import StreamState

#: A fit warns of rows that are sorted by class only if it has this many, in all and for each change
#: of class. Fewer are too few for the early classes to be forgotten.
_MIN_SORTED_ROWS = 200
_MIN_ROWS_PER_CHANGE = 20


class _LinearModel(CountModel):
    """One weight for each word and class. A subclass chooses the update rule."""

    def __init__(
        self,
        *,
        average: bool = False,
        b: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.average = average
        self.b = b
        self.random_state = random_state
        self.n_jobs = n_jobs

    @abstractmethod
    def _rule(self) -> tuple[int, float]:
        """Return the kernel's code for the update rule, and its validated trade-off parameter."""

    def _warn_of_order(self, labels: Labels) -> None:
        n_changes = int(np.count_nonzero(np.diff(labels.codes)))
        is_sorted = 0 < n_changes < len(labels.names)
        is_long = len(labels.codes) >= max(_MIN_SORTED_ROWS, _MIN_ROWS_PER_CHANGE * n_changes)
        if is_sorted and is_long:
            warn(
                f"y is sorted by class, so {type(self).__name__} has mostly forgotten the early "
                "ones; shuffle the rows, or use MaxI, which does not depend on their order"
            )

    def _n_planes(self) -> int:
        """Return how many numbers a word has for each class. csrc/stream/linear.h lists them."""
        rule, _ = self._rule()
        n_planes = 2 if rule == linear.AROW else 1
        if _checks.switch(self.average, "average"):
            n_planes += 1
        return n_planes

    def _new_state(self, seed: int) -> CountState:
        return StreamState(WordTable(self._n_planes()), seed)

    def _learner(self, fitted: CountState) -> Learner:
        if fitted.table.cells.shape[1] != self._n_planes():
            raise ValueError("average cannot change once a model has begun; set it back, or fit")
        b = 0.0 if self.b is None else _positive(self.b, "b")  # to the kernel, 0 is "always ask"
        rule, trade_off = self._rule()
        return _backend.active.LinearLearner(
            fitted.table, rule, trade_off, self.average, b, fitted.seed
        )


class Perceptron(_LinearModel):
    """The multi-class, multi-label perceptron.

    Each document sets its lowest-scoring true class against its highest-scoring other class. If
    the first does not lead, the document's counts are added to its weights and taken from the
    other's. `Decision.uncertainty` is one over the best score's lead, and the model abstains
    only while it has nothing to go on, as `MaxI` does.

    Parameters
    ----------
    average : bool
        Predict with the mean of the models after each document learned so far.
    b : float, optional
        Ask for a label with chance ``b / (b + lead)``, and not always.
    random_state : int, Generator or RandomState, optional
        Seeds the random choice of which labels to ask for.
    n_jobs : int, optional
        Threads for `predict` and `decision_function`; -1 is all. It changes no result.

    Attributes
    ----------
    classes_ : array
    n_learned_, n_seen_ : int

    Examples
    --------
    >>> Perceptron().fit([[2, 0], [1, 3]], ["a", "b"]).predict([[5, 0], [0, 1]]).tolist()
    ['a', 'b']
    """

    def _rule(self) -> tuple[int, float]:
        return linear.PERCEPTRON, 1.0


class PassiveAggressive(_LinearModel):
    """PA-I: the smallest step, up to `C`, that gives a document's true class a margin of 1.

    In all else it is like `Perceptron`.

    Parameters
    ----------
    C : float
        The largest step. Smaller is more robust to wrong labels.
    average, b, random_state, n_jobs
        As for `Perceptron`.

    Examples
    --------
    >>> PassiveAggressive().fit([[2, 0], [0, 1]], ["a", "b"]).decision_function([[0, 1]])
    array([1.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        average: bool = False,
        b: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(average=average, b=b, random_state=random_state, n_jobs=n_jobs)
        self.C = C

    def _rule(self) -> tuple[int, float]:
        return linear.PASSIVE_AGGRESSIVE, _positive(self.C, "C")


class AROW(_LinearModel):
    """Adaptive regularization of weights, with a diagonal covariance.

    A weight moves less the more often it has moved. In all else it is like `Perceptron`.

    Parameters
    ----------
    r : float
        Larger takes smaller steps.
    average, b, random_state, n_jobs
        As for `Perceptron`.

    Examples
    --------
    >>> AROW().fit([[2, 0], [0, 1]], ["a", "b"]).decision_function([[0, 3]])
    array([2.])
    """

    def __init__(
        self,
        *,
        r: float = 1.0,
        average: bool = False,
        b: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(average=average, b=b, random_state=random_state, n_jobs=n_jobs)
        self.r = r

    def _rule(self) -> tuple[int, float]:
        return linear.AROW, _positive(self.r, "r")


def _positive(value: Any, name: str) -> float:
    """Validate a parameter that must be above 0, and clip it so that no update overflows."""
    number = _checks.real_number(value, name, 0)
    if number == 0:
        raise ValueError(f"{name} must be above 0")
    return min(max(number, 1 / _checks.MAX_VALUE), _checks.MAX_VALUE)
