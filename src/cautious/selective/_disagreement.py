"""Bounds on how many of a model's labels differ from those that a teacher would have given.

Both hold whatever the model is, and however its rows were chosen. They rest only on asking the
teacher about rows that are drawn at random, which the model cannot foresee. Neither says anything
about the error against the truth.

References
----------
Ville, "Étude critique de la notion de collectif", 1939.
Howard, Ramdas, McAuliffe and Sekhon, "Time-uniform Chernoff bounds via nonnegative
supermartingales", 2020.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import hypergeom

from ._bounds import ROUNDING

# These three only set the size of a pool's sample. Any values would be valid.
#: About the share of a random sample that would not have been bought anyway.
_WASTED_SHARE = 0.65
#: Near the end, a call mends a label with a chance of about the allowed share to this power.
_MENDING_POWER = 0.7
_MAX_SAMPLE_SHARE = 0.5

_SPENT_RISK = 0.7


class PoolBound(NamedTuple):
    """An exact bound for a pool, from a simple random sample whose answers the model does not see.

    The model's labels must be fixed before the first look at the sample. Rows may then be handed to
    the teacher one after another, for as long as is wanted, so the set of differing rows only
    shrinks. Order them from the last to leave to the first. Whenever at most `c` of them are in the
    sample, all that are left come before sampled row `c + 1`, and the number of rows before that
    has a negative hypergeometric law. So the test may be repeated after every row, with no
    correction.
    """

    n_rows: int
    n_sampled: int
    significance: float

    @classmethod
    def cheapest(cls, n_rows: int, n_allowed: int, significance: float) -> Self:
        """Return the bound whose sample should save the most calls. It may have no rows.

        A larger sample costs calls, and a smaller one leaves some of the allowance unused.
        """
        calls_per_label = (n_rows / max(n_allowed, 1)) ** _MENDING_POWER
        sizes = range(1, int(_MAX_SAMPLE_SHARE * n_rows) + 1)
        best, least_cost = 0, math.inf
        n_seen = 0
        while n_seen + n_allowed < n_rows:
            # The fewest rows among which so many may differ.
            def suffices(size: int, n_seen: int = n_seen) -> bool:
                return cls(n_rows, size, significance)._rules_out(n_allowed + 1, n_seen)

            size = bisect_left(sizes, True, key=suffices) + 1
            if size not in sizes or _WASTED_SHARE * size >= least_cost:
                break
            n_left = (n_seen + 1) * (n_rows - size) / (size + 1)
            cost = _WASTED_SHARE * size + (n_allowed - n_left) * calls_per_label
            if cost < least_cost:
                best, least_cost = size, cost
            n_seen += 1 + n_seen // 8
        return cls(n_rows, best, significance)

    def most_seen(self, n_allowed: int) -> int:
        """Return how many sampled rows may differ while `n_allowed` others do, or -1 if none."""
        counts = range(self.n_sampled)
        return bisect_left(counts, True, key=lambda n: not self._rules_out(n_allowed + 1, n)) - 1

    def most_differing(self, n_seen: int) -> int:
        """Return how many rows outside the sample may differ, if `n_seen` in it do."""
        counts = range(1, self.n_rows - self.n_sampled + 1)
        return bisect_left(counts, True, key=lambda count: self._rules_out(count, n_seen))

    def _rules_out(self, n_unseen: int, n_seen: int) -> bool:
        """Return whether so many unsampled rows are unlikely before sampled row `n_seen + 1`."""
        if not self.n_sampled:
            return False
        n_first = min(n_unseen + n_seen, self.n_rows)
        chance = hypergeom.cdf(n_seen, self.n_rows, n_first, self.n_sampled)
        return bool(chance <= self.significance + ROUNDING)


def significance_for(assurance: float) -> float:
    """Return the level of a pool's test. It leaves some of the stated risk unspent.

    The test is exact, so at the full level it would fail more often than stated in half of all
    trials of it.
    """
    return _SPENT_RISK * (1 - assurance)


def allowed_count(share: float, n_rows: int) -> int:
    return math.floor(share * n_rows + ROUNDING * n_rows)


#: The bets of `StreamBound`, in nats for each row that differs unseen. A large one suits the start,
#: where few rows may differ, and a small one a long stream.
_BETS = 0.3 / 2.0 ** np.arange(9)
#: The chance of an audit is this over the cube root of the rows so far, which balances the cost of
#: audits with the allowance that they free. It stays high enough to notice drift.
_AUDIT_SCALE = 2.0
_MIN_AUDIT_CHANCE = 0.02
_MAX_AUDIT_CHANCE = 0.3
#: The model answers every row once the allowance in hand would cover this many failed audits.
#: No more is saved up, so that a calm past cannot pay for a long run of differing labels.
_RESERVE = 12
#: The cost of a bet that audits have become too rare for, which ends it.
_LOST = 1e100


@dataclass
class StreamBound:
    """A bound that holds at every moment of a stream, and the threshold that keeps to it.

    Each row that the model would answer is *audited* with a known chance: the teacher is asked, and
    its answer is used. For each bet, exp(bet * rows that differ unseen - cost of failed audits) is
    a martingale, so by Ville's inequality their mean stays below 1 / significance. That bounds the
    rows that differ unseen, even if the traffic drifts or the model changes.

    Every row adds `max_disagreement` to an allowance. The more of it is unspent, the less sure the
    rows that the model answers.
    """

    max_disagreement: float
    significance: float
    n_rows: int = 0
    n_answered: int = 0  # by the model, and not audited
    allowance: float = 0.0
    #: For each bet, the cost of the failed audits.
    costs: list[float] = field(default_factory=lambda: [0.0] * len(_BETS))

    def __post_init__(self) -> None:
        self._solve()

    @property
    def audit_chance(self) -> float:
        chance = _AUDIT_SCALE / (self.n_rows + 1) ** (1 / 3)
        return min(max(chance, _MIN_AUDIT_CHANCE), _MAX_AUDIT_CHANCE)

    @property
    def disagreement(self) -> float:
        """The share of all rows so far that may differ."""
        n_differing = min(self._most_differing, self.n_answered)
        return min(n_differing / max(self.n_rows, 1), self.max_disagreement)  # which `admits` keeps

    def count_rows(self, n_rows: int) -> None:
        """Call it for all the rows of a step, whoever answers them, before the other methods."""
        self.n_rows += n_rows
        chance = self.audit_chance
        if (1 - chance) * math.exp(self._largest_bet) >= 1:
            self._drop_bets(chance)
        most = self._most_differing + _RESERVE / chance
        self.allowance = min(self.allowance + n_rows * self.max_disagreement, most)

    @property
    def max_uncertainty(self) -> float:
        """The highest uncertainty at which the model should answer a row. It may be negative."""
        return self._unspent * self.audit_chance / _RESERVE

    def charge(self, n_audits: int, chance: float) -> None:
        """Count audits, drawn with this chance, as failed. A negative number takes that back."""
        if n_audits:
            is_valid = (1 - chance) * np.exp(_BETS) < 1
            costs = np.array(self.costs)
            costs[is_valid] -= n_audits * np.log(
                (1 - (1 - chance) * np.exp(_BETS[is_valid])) / chance
            )
            self.costs = costs.tolist()
            self._solve()

    def admits(self, n_rows: int) -> bool:
        """Return whether the model may answer rows that were not drawn, and if so count them.

        The audits that were drawn with them must have been charged, and stay so unless they pass.
        """
        if self._unspent < 0:
            return False
        self.n_answered += n_rows
        return True

    @property
    def _unspent(self) -> float:
        return self.allowance - self._most_differing

    def _drop_bets(self, chance: float) -> None:
        is_too_large = (1 - chance) * np.exp(_BETS) >= 1
        self.costs = np.where(is_too_large, _LOST, self.costs).tolist()
        self._solve()

    def _solve(self) -> None:
        """Find the most rows that can differ unseen while the martingale stays low."""
        costs = np.array(self.costs)
        self._largest_bet = float(_BETS[costs < _LOST / 2].max())
        limit = math.log(len(_BETS) / self.significance)
        highest = float(((limit + costs) / _BETS).min())
        self._most_differing = brentq(
            lambda count: logsumexp(_BETS * count - costs) - limit, 0, highest + 1
        )
