"""The linear online learners that Slonim, Yom-Tov and Crammer compare MaxI with."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .._utils.labels import Labels
from .._utils.messages import warn
from ..kernels import _backend, _checks
from ..kernels._reference import Learner
from ..kernels._reference.stream import linear
from .count_model import CountModel, WordTable
from .fitted_state import StreamState


def _positive(value: Any, name: str) -> float:
    number = _checks.real_number(value, name, 0)
    if number == 0:
        raise ValueError(f"{name} must be above 0")
    return min(max(number, 1 / _checks.MAX_VALUE), _checks.MAX_VALUE)


class _Linear(CountModel):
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
        """The update rule, and its checked trade-off parameter."""

    def _check_fit(self, labels: Labels) -> None:
        changes = int(np.count_nonzero(np.diff(labels.codes)))
        if 0 < changes < len(labels.names) and len(labels.codes) >= max(200, 20 * changes):
            warn(
                f"y is sorted by class, so {type(self).__name__} has mostly forgotten the early "
                "ones; shuffle the rows, or use MaxI, which does not depend on their order"
            )

    def _n_planes(self) -> int:
        return 1 + (self._rule()[0] == linear.AROW) + _checks.switch(self.average, "average")

    def _new_state(self, seed: int) -> StreamState[WordTable]:
        return StreamState(WordTable(self._n_planes()), seed)

    def _learner(self, fitted: StreamState[WordTable]) -> Learner:
        if fitted.table.cells.shape[1] != self._n_planes():
            raise ValueError("average cannot change once a model has begun; set it back, or fit")
        b = 0.0 if self.b is None else _positive(self.b, "b")
        table, (rule, trade_off) = fitted.table, self._rule()
        return _backend.active.LinearLearner(table, rule, trade_off, self.average, b, fitted.seed)


class Perceptron(_Linear):
    """The multi-class, multi-label perceptron.

    Each document sets its lowest-scoring own class against its highest-scoring other class. If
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
        Seeds the asking.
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


class PassiveAggressive(_Linear):
    """PA-I: the smallest step, up to `C`, that gives a document's own class a lead of 1.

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


class AROW(_Linear):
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
