"""Perceptron, passive-aggressive and diagonal AROW. csrc/linear.h explains the table's planes."""

import math

import numpy as np

from .._structures import Floats, Int32s
from .._table import LEARNED, SEEN, WordTable
from .sampling import uniforms
from .stream import TIE, Learner

PERCEPTRON, PASSIVE_AGGRESSIVE, AROW = range(3)


class LinearLearner(Learner):
    """One binary update a document, as in section 4.2 of Slonim et al. A `b` of 0 always asks."""

    def __init__(
        self, table: WordTable, rule: int, trade_off: float, average: bool, b: float, seed: int
    ) -> None:
        super().__init__(table)
        self.rule, self.trade_off, self.average = rule, trade_off, average
        self.b, self.seed = b, seed

    def _dot(self, plane: int, rows: Int32s, values: Floats) -> Floats:
        return (values[:, None] * self.table.cells[rows, plane, : self.table.n_classes]).sum(axis=0)

    def score(self, rows: Int32s, values: Floats) -> Floats:
        scores = self._dot(0, rows, values)
        if self.average and (learned := self.table.counters[LEARNED]):
            scores -= self._dot(-1, rows, values) / learned
        return scores

    def judge(self, margin: float) -> tuple[bool, bool, float, float]:
        chance = self.b / (self.b + margin) if self.b else 1.0  # section 5.4
        ask = chance == 1 or uniforms(self.seed, int(self.table.counters[SEEN]), 1)[0] < chance
        return False, ask, 1 / margin if margin else math.inf, chance

    def learn(self, rows: Int32s, values: Floats, classes: list[int]) -> None:
        scores = self._dot(0, rows, values)
        is_own = np.zeros(len(scores), bool)
        is_own[classes] = True
        is_rival = ((self.table.sizes > 0) | self.table.declared)[: len(scores)] & ~is_own
        pair = [np.argmax(is_own & (scores <= scores[is_own].min() + TIE))]
        if is_rival.any():
            pair.append(np.argmax(is_rival & (scores >= scores[is_rival].max() - TIE)))
        signs = np.array([1, -1][: len(pair)])
        margin = float(scores[pair] @ signs)
        if margin > (TIE if self.rule == PERCEPTRON else 1 - TIE):
            return

        cells, x = self.table.cells[rows[:, None], :, pair], values[:, None]
        direction = (1 - cells[..., 1]) * x if self.rule == AROW else x.repeat(len(pair), axis=1)
        spread, loss, step = float((direction * x).sum()), 1 - margin, 1.0
        if self.rule == AROW:
            step = loss / (spread + self.trade_off)
            cells[..., 1] = np.minimum(cells[..., 1] + direction**2 / (spread + self.trade_off), 1)
        elif self.rule == PASSIVE_AGGRESSIVE:
            step = loss / spread if loss < self.trade_off * spread else self.trade_off
        cells[..., 0] += step * signs * direction
        if self.average:
            cells[..., -1] += self.table.counters[LEARNED] * (step * signs * direction)
        self.table.cells[rows[:, None], :, pair] = cells
