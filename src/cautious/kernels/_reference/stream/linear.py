"""Perceptron, passive-aggressive and diagonal AROW, as in section 4.2 of Slonim et al.

csrc/stream/linear.h explains the planes of the table.
"""

import math

import numpy as np

from ..._structures import Floats, Int32s
from ..._tables import LEARNED, SEEN, WordArrays
from ..sampling import uniforms
from .loop import TIE, Decision, Learner

PERCEPTRON, PASSIVE_AGGRESSIVE, AROW = range(3)
#: The planes: weights, one minus AROW's variances, and the sums from which weights are averaged.
_WEIGHTS, _CERTAINTY, _SUMS = 0, 1, -1


class LinearLearner(Learner):
    """A linear model that makes one binary update for each document.

    Parameters
    ----------
    rule : {PERCEPTRON, PASSIVE_AGGRESSIVE, AROW}
    trade_off : float
        The C of passive-aggressive, or the r of AROW.
    average : bool
        Whether to score with the mean of all the weights so far.
    b : float
        A label is asked for with the chance b / (b + margin), as in section 5.4. 0 always asks.
    """

    def __init__(
        self, table: WordArrays, rule: int, trade_off: float, average: bool, b: float, seed: int
    ) -> None:
        super().__init__(table)
        self.rule = rule
        self.trade_off = trade_off
        self.average = average
        self.b = b
        self.seed = seed

    def score(self, rows: Int32s, values: Floats) -> Floats:
        products = self._products(_WEIGHTS, rows, values)
        n_learned = self.table.counters[LEARNED]
        if self.average and n_learned:
            products = np.r_[products, self._products(_SUMS, rows, -1 / n_learned * values)]
        return products.sum(axis=0)

    def decide(self, margin: float) -> Decision:
        chance = self.b / (self.b + margin) if self.b else 1.0
        ask = chance == 1 or uniforms(self.seed, int(self.table.counters[SEEN]), 1)[0] < chance
        uncertainty = 1 / margin if margin else math.inf
        return Decision(abstain=False, ask=ask, uncertainty=uncertainty, ask_probability=chance)

    def update(self, rows: Int32s, values: Floats, classes: list[int]) -> tuple[list[int], Floats]:
        scores = self._products(_WEIGHTS, rows, values).sum(axis=0)
        tie = TIE * abs(scores).max()
        pair = self._pair_to_update(scores, classes, tie)
        signs = np.array([1, -1][: len(pair)])
        margin = float(scores[pair] @ signs)
        cells = self.table.cells[rows[:, None], :, pair]
        wanted_margin = tie if self.rule == PERCEPTRON else 1 - TIE
        if margin > wanted_margin:
            return pair, cells

        x = values[:, None]
        if self.rule == AROW:
            direction = (1 - cells[..., _CERTAINTY]) * x
        else:
            direction = x.repeat(len(pair), axis=1)
        squared_norm = float((direction * x).sum())  # for AROW, the variance of the margin
        loss = 1 - margin
        if self.rule == AROW:
            step = loss / (squared_norm + self.trade_off)
            gain = direction**2 / (squared_norm + self.trade_off)
            cells[..., _CERTAINTY] = np.minimum(cells[..., _CERTAINTY] + gain, 1)
        elif self.rule == PASSIVE_AGGRESSIVE:
            step = loss / squared_norm if loss < self.trade_off * squared_norm else self.trade_off
        else:
            step = 1.0
        change = step * signs * direction
        cells[..., _WEIGHTS] += change
        if self.average:
            cells[..., _SUMS] += self.table.counters[LEARNED] * change
        return pair, cells

    def _products(self, plane: int, rows: Int32s, values: Floats) -> Floats:
        """Return (words, classes): each word's value times its cells in a plane."""
        return values[:, None] * self.table.cells[rows, plane, : self.table.n_classes]

    def _pair_to_update(self, scores: Floats, classes: list[int], tie: float) -> list[int]:
        """Return the true class with the lowest score and, if there is one, the best rival."""
        is_true = np.zeros(len(scores), bool)
        is_true[classes] = True
        is_rival = ((self.table.sizes > 0) | self.table.declared)[: len(scores)] & ~is_true
        pair = [int(np.argmax(is_true & (scores <= scores[is_true].min() + tie)))]
        if is_rival.any():
            pair.append(int(np.argmax(is_rival & (scores >= scores[is_rival].max() - tie))))
        return pair
