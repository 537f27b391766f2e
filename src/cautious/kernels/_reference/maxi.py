"""oMaxI, oAbMaxI and oAcMaxI: sections 3.1 to 3.3 of Slonim, Yom-Tov and Crammer."""

import math

import numpy as np

from .._structures import Floats, Int32s
from .._table import LEARNED, SEEN, WordTable
from .divergence import costs_of_shares, levels
from .stream import Learner


class MaxILearner(Learner):
    """The table's two planes are each class's word mass, and the level of that mass."""

    def __init__(self, table: WordTable, threshold: float, abstains: bool, active: bool) -> None:
        super().__init__(table)
        self.threshold, self.abstains, self.active = threshold, abstains, active

    def prepare(self, values: Floats) -> Floats:
        return values / values.sum()  # equation 1

    def score(self, rows: Int32s, values: Floats) -> Floats:
        cells = self.table.cells[rows, :, : self.table.n_classes]
        sizes = self.table.sizes[: self.table.n_classes]
        return -costs_of_shares(cells[:, 0], cells[:, 1], sizes, values)

    def judge(self, margin: float) -> tuple[bool, bool, float, float]:
        learned, j = float(self.table.counters[LEARNED]), float(self.table.counters[SEEN])
        uncertainty = (learned + 1) / (margin * j * j) if margin else math.inf  # equation 12
        uncertain = uncertainty > self.threshold
        ask = uncertain or not self.active
        return uncertain and self.abstains, ask, uncertainty, float(ask)

    def learn(self, rows: Int32s, values: Floats, classes: list[int]) -> None:
        words = rows[:, None]
        mass = self.table.cells[words, 0, classes] + values[:, None]
        self.table.cells[words, :, classes] = np.stack([mass, levels(mass)], axis=2)
