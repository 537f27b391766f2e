"""oMaxI, oAbMaxI and oAcMaxI: sections 3.1 to 3.3 of Slonim, Yom-Tov and Crammer."""

import math

from ..._structures import Floats, Int32s
from ..._tables import LEARNED, SEEN, WordArrays
from .divergence import merge_costs
from .loop import Decision, Learner


class MaxILearner(Learner):
    """A learner that predicts the class to which adding a document loses the least information.

    The table's one plane is each class's word mass. Where the uncertainty is above `threshold`,
    oAbMaxI (`abstains`) gives no answer. Where it is not, oAcMaxI (`active`) asks for no label.
    """

    scale = 1.0

    def __init__(self, table: WordArrays, threshold: float, abstains: bool, active: bool) -> None:
        super().__init__(table)
        self.threshold = threshold
        self.abstains = abstains
        self.active = active

    def score(self, rows: Int32s, values: Floats) -> Floats:
        n_classes = self.table.n_classes
        mass = self.table.cells[rows, 0, :n_classes]
        return -merge_costs(mass, self.table.sizes[:n_classes], values)

    def decide(self, margin: float) -> Decision:
        n_learned = float(self.table.counters[LEARNED])
        n_seen = float(self.table.counters[SEEN])
        # Equation 12.
        uncertainty = (n_learned + 1) / (margin * n_seen * n_seen) if margin else math.inf
        is_uncertain = uncertainty > self.threshold
        ask = is_uncertain or not self.active
        return Decision(is_uncertain and self.abstains, ask, uncertainty, float(ask))

    def update(self, rows: Int32s, values: Floats, classes: list[int]) -> tuple[list[int], Floats]:
        shares = values / values.sum()
        return classes, self.table.cells[rows[:, None], :, classes] + shares[:, None, None]


def update_counts(mass: Floats, sizes: Floats, values: Floats, label: int) -> None:
    """Apply equations 6 and 7 in place. `mass` has a row for each of the document's `values`."""
    if total := values.sum():
        mass[:, label] += values / total
        sizes[label] += 1
