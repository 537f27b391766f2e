"""Labelling a pool with as few of a teacher's answers as a bound on the disagreement allows.

1. A random sample is bought, and its answers are hidden from the model.
2. In rounds, the rows of smallest margin are *revealed*, whether they are in the sample or not, and
   learned. One that is in it costs nothing more.
3. When the model expects the end to be near, its labels are *frozen*. Later rounds reveal the rows
   whose frozen label the improving model believes least.
4. It stops at the first row after which the sample shows that few enough frozen labels differ.

Nothing but the last step looks at the hidden answers, as `PoolBound` requires. So the order of the
rows follows from the seed and the teacher alone, and a run that starts again retraces its steps on
stored answers, at no cost, until it reaches new ground.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._protocol import Scorer
from .._utils.blas import small_products
from .._utils.values import are_present, object_array
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..selective._disagreement import PoolBound

#: The first round takes this share of the pool, within these limits.
_FIRST_SHARE = 0.05
_FIRST_SIZES = 8, 200
#: A later one adds this share to the rows that are revealed, but at most that share of the pool.
_GROWTH = 0.35
_ROUND_SHARE = 1 / 30
#: Labels are frozen once the model expects to need no more than this many rounds. Any later, and a
#: model that is too modest buys rows for nothing. Much earlier, and labels stay that it could mend.
_ROUNDS_AHEAD = 2
#: Of a budget of calls that may not reach the bound, the sample takes at most this share.
_SAMPLE_SHARE = 1 / 3


class Market(Protocol):
    """The teacher's answers for a pool's distinct rows."""

    labels: Array  # of objects: None where it is not known, or the teacher named no class
    is_known: Flags

    @property
    def n_calls_left(self) -> float: ...

    def buy(self, rows: Int64s) -> int:
        """Make the answers of some rows known, in order. Return for how many that was possible."""


class PoolLoop:
    """One run over a pool's distinct rows.

    Parameters
    ----------
    market : Market
    counts : array of int
        How many of the pool's rows each stands for, or 0 if it is labelled from the start.
    n_allowed : int
        Of the pool's rows, those whose label may differ.
    suggest : callable
        Returns so many of some rows, to begin with. It is None if the model can already predict.
    scorer_of : callable
        Returns a scorer, given the first labels.

    Attributes
    ----------
    labels : array of object
        The model's label for each row, or None before it has any.
    confidence : array of float
    unbought : array of int
        If the calls ran out, the rows that would still have to be bought for the bound to hold.
    """

    def __init__(
        self,
        market: Market,
        counts: Int64s,
        n_allowed: int,
        significance: float,
        seed: int,
        suggest: Callable[[Int64s, int], Int64s] | None,
        scorer_of: Callable[[list[Any]], Scorer],
    ) -> None:
        self._market = market
        self._counts = counts
        self._n_allowed = n_allowed
        self._suggest = suggest
        self._scorer_of = scorer_of
        self._scorer: Scorer | None = None
        of_sample, self._rng = np.random.default_rng(seed).spawn(2)

        self._is_revealed = counts == 0
        self._is_frozen = False
        self._surprise = 1.0  # the latest round's mistakes, over those that the model expected
        self.labels: Array = np.full(len(counts), None)
        self.confidence: Floats = np.zeros(len(counts))
        self.unbought: Int64s = np.zeros(0, np.int64)
        self._margins: Floats = np.zeros(len(counts))

        n_rows = int(counts.sum())
        n_stored = int(counts[market.is_known].sum())
        self._bound = PoolBound.cheapest(n_rows, n_allowed, significance)
        n_affordable = n_stored + _SAMPLE_SHARE * market.n_calls_left
        n_sampled = int(min(self._bound.n_sampled, n_affordable))
        self._bound = self._bound._replace(n_sampled=n_sampled)
        self._sample = of_sample.permutation(np.arange(len(counts)).repeat(counts))[:n_sampled]

    def run(self) -> None:
        """Buy answers until the bound holds, or the market has no more."""
        n_bought = self._market.buy(self._sample)
        if n_bought == len(self._sample):  # a row that got no class shows nothing either way
            self._sample = self._sample[are_present(self._market.labels[self._sample])]
            self._bound = self._bound._replace(n_sampled=len(self._sample))
        most_seen = self._bound.most_seen(self._n_allowed)
        while not self._is_revealed.all():
            order = self._order_of_doubt()
            size = self._round_size()
            self._is_frozen = self._is_frozen or self._is_near_end(order, size, most_seen)
            n_needed = self._count_needed(order, most_seen)
            rows = order[: min(size, n_needed)]
            n_bought = self._market.buy(rows)
            self._reveal(rows[:n_bought])
            if n_bought == n_needed and self._scorer:
                return
            if n_bought < len(rows) or n_bought == n_needed:
                order = self._order_of_doubt()
                self._is_frozen = self.has_labels
                self.unbought = order[: self._count_needed(order, most_seen)]
                return

    @property
    def has_labels(self) -> bool:
        return self._scorer is not None

    def most_differing(self) -> int:
        """Return how many of the pool's rows may have a label that differs from the teacher's."""
        n_unknown = int(self._counts[~self._market.is_known].sum())
        if not self._market.is_known[self._sample].all():
            return n_unknown
        n_seen = int(self._sampled_differences().sum())
        return min(self._bound.most_differing(n_seen), n_unknown)

    def labels_without(self, is_hidden: Flags) -> Array:
        """Return the labels of a model that has learned every answer but these rows', or None."""
        labels = np.full(len(self._counts), None)
        has_label = are_present(self._market.labels)
        learned, rows = np.flatnonzero(has_label & ~is_hidden), np.flatnonzero(~has_label)
        if self._scorer and len(learned):
            with small_products():
                self._scorer.fit(learned, self._market.labels[learned].tolist(), rows, self._rng)
                classes = object_array(self._scorer.classes)
                for block, probabilities in self._scorer.predict(rows):
                    labels[rows[block]] = classes[probabilities.argmax(axis=1)]
        return labels

    def _round_size(self) -> int:
        n_rows, n_revealed = len(self._counts), np.count_nonzero(self._is_revealed)
        first = np.clip(_FIRST_SHARE * n_rows, *_FIRST_SIZES)
        if self._scorer is None:
            return int(first)
        grown = max(_GROWTH * n_revealed, first)
        return int(max(min(grown, _ROUND_SHARE * n_rows), _FIRST_SIZES[0]))

    def _order_of_doubt(self) -> Int64s:
        """Return the rows that are not revealed, the most useful to buy first."""
        rows = self._rng.permutation(np.flatnonzero(~self._is_revealed))
        with small_products():
            has_predicted = self._predict()
        if has_predicted:
            # A margin runs from -1 to 1, and a row with copies mends them all.
            gain = (1 - self._margins[rows]) * self._counts[rows]
            return rows[np.argsort(-gain, kind="stable")]
        if self._suggest and not self._is_revealed[self._counts > 0].any():
            first = self._suggest(rows, self._round_size())
            return np.r_[first, rows[~np.isin(rows, first)]]
        return rows

    def _predict(self) -> bool:
        """Learn all that is revealed, and predict the rest. Return False if there is no class."""
        is_labelled = self._is_revealed & are_present(self._market.labels)
        labelled, rows = np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled)
        if self._suggest and not len(labelled):
            return False
        if self._scorer is None:
            pairs = zip(self._market.labels.tolist(), is_labelled, strict=True)
            self._scorer = self._scorer_of([label if is_seen else None for label, is_seen in pairs])
        scorer = self._scorer
        scorer.fit(labelled, self._market.labels[labelled].tolist(), rows, self._rng)
        number_of = {label: number for number, label in enumerate(scorer.classes)}
        for block, probabilities in scorer.predict(rows):
            if self._is_frozen:
                chosen = np.array([number_of[label] for label in self.labels[rows[block]]])
            else:
                chosen = probabilities.argmax(axis=1)
                self.labels[rows[block]] = object_array(scorer.classes)[chosen]
            entries = np.arange(len(chosen)), chosen
            self.confidence[rows[block]] = confidence = probabilities[entries]
            probabilities[entries] = 0
            self._margins[rows[block]] = confidence - probabilities.max(axis=1)
        return True

    def _is_near_end(self, order: Int64s, size: int, most_seen: int) -> bool:
        """Return whether the model expects to reach the bound soon. It does not see the sample.

        It must first have learned half as many rows as the sample has, since a model of very few
        says little of its own mistakes, and more labels mend them cheaply.
        """
        n_rows, n_sampled, _ = self._bound
        if self._scorer is None or np.count_nonzero(self._is_revealed) < n_sampled / 2:
            return False
        left = order[_ROUNDS_AHEAD * size :]
        expected = self._surprise * (1 - self.confidence[left]) @ self._counts[left]
        return bool(expected * n_sampled <= (most_seen + 1) * n_rows)

    def _count_needed(self, order: Int64s, most_seen: int) -> int:
        """Return how many of the rows, in this order, must be revealed for the bound to hold."""
        n_left = self._counts[order][::-1].cumsum()  # if the last so many rows are left
        n_spared = np.count_nonzero(n_left <= self._n_allowed)
        if self._is_frozen and self._market.is_known[self._sample].all():
            n_seen = self._sampled_differences()[order][::-1].cumsum()
            n_spared = max(n_spared, np.count_nonzero(n_seen <= most_seen))
        return int(len(order) - n_spared)

    def _sampled_differences(self) -> Int64s:
        """Return how often each row is in the sample with a hidden answer that differs."""
        rows = self._sample[~self._is_revealed[self._sample]]
        answers = self._market.labels[rows]
        differs = are_present(answers) & (answers != self.labels[rows])
        return np.bincount(rows[differs], minlength=len(self._counts))

    def _reveal(self, rows: Int64s) -> None:
        self._is_revealed[rows] = True
        rows = rows[are_present(self._market.labels[rows])]
        if self._scorer and len(rows):
            answers = self._market.labels[rows]
            self._scorer.note_outcomes(rows, answers.tolist())
            n_wrong = np.count_nonzero(answers != self.labels[rows])
            self._surprise = (n_wrong + 1) / (np.sum(1 - self.confidence[rows]) + 1)
