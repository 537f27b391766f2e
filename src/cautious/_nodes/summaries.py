"""The columns that the trees read: a node's attributes, and summaries of its neighbours.

Saved trees refer to these columns by position, so their order must not change.

References
----------
Tang et al., "GADBench: Revisiting and Benchmarking Supervised Graph Anomaly Detection", 2023.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels._structures import Array, Int64s
from .arrays import class_sums
from .features import SUMMARISED
from .folds import Folds
from .propagation import Neighborhood, Propagator, Sent

_LEVELS = 4096  # in a unit. Closer values differ by rounding, which no threshold should follow
_MAX_CHANNELS = 8  # that are summarised by themselves, beside all together
_CHANNEL_COLUMNS = 192  # the most that those channels' summaries of attributes may take
_MIN_DEGREE = 1e-20  # as a divisor, so that a mean over no neighbours is zero
_LINK_STATISTICS = "mean", "spread", "highest", "lowest"  # in the order of `Propagator.summaries`


class ColumnGroup(NamedTuple):
    """Some of the columns, and what they say."""

    #: "own" is the node's table, and "attributes" its neighbours' first columns and log degree.
    #: "labels", "predictions" and "odds" go by class, and "degree" is a single column.
    subject: str
    statistic: str | None
    channel: int | None  # None for all together
    values: Array  # (nodes, columns)


class AttributeSummaries:
    """The columns that depend on no label."""

    def __init__(self, table: Array, propagator: Propagator | None) -> None:
        self.table = table
        self.propagator = propagator
        if propagator is not None:
            values = np.concatenate(
                [table[:, :SUMMARISED], np.log1p(propagator.degrees)[:, None]], axis=1
            )
            self._values = propagator.send(values)
            means = propagator.sum(propagator.union, self._values, scale=propagator.inverse_degrees)
            self._means = propagator.send(means)
            self._squares = None if propagator.members is None else propagator.send(values**2)

    def groups(self, nodes: Int64s) -> Iterator[ColumnGroup]:
        yield ColumnGroup("own", None, None, self.table[nodes])
        propagator = self.propagator
        if propagator is None:
            return
        if propagator.links is not None:
            summaries = propagator.summaries(self._values, nodes)
            for i, statistic in enumerate(_LINK_STATISTICS):
                yield ColumnGroup("attributes", statistic, None, summaries[:, i])
        two_hops = propagator.sum(propagator.union, self._means, nodes)
        two_hops /= np.maximum(propagator.degrees[nodes], _MIN_DEGREE)[:, None]
        yield ColumnGroup("attributes", "two hops", None, two_hops)

        neighborhoods = _neighborhoods(propagator)
        degrees = _degrees(neighborhoods, nodes)
        log_degrees = np.log1p(degrees)
        divisors = np.maximum(degrees, _MIN_DEGREE)
        groups_left = _CHANNEL_COLUMNS // self._values.nodes.shape[1]
        for i, (channel, neighborhood) in enumerate(neighborhoods.items()):
            yield ColumnGroup("degree", None, channel, log_degrees[i])
            is_summarised_above = channel is None and propagator.links is not None
            if is_summarised_above or not groups_left:
                continue
            mean = propagator.sum(neighborhood, self._values, nodes) / divisors[i]
            yield ColumnGroup("attributes", "mean", channel, mean)
            groups_left -= 1
            if self._squares and neighborhood.memberships and groups_left:
                mean_square = propagator.sum(neighborhood, self._squares, nodes) / divisors[i]
                yield ColumnGroup("attributes", "variance", channel, mean_square - mean**2)
                groups_left -= 1


class LabelSummaries:
    """The columns of the neighbours' labels and predictions, in every fold."""

    def __init__(
        self, propagator: Propagator, folds: Folds, probabilities: Array, prior: Array
    ) -> None:
        self._propagator = propagator
        self._prior = prior
        self._shape = probabilities.shape[1:]  # (folds, classes)
        self._labels = propagator.send(folds.label_indicators())
        self._predictions = propagator.send(folds.clamp(probabilities.copy()))
        means = propagator.sum(
            propagator.union, self._predictions, scale=propagator.inverse_degrees
        )
        self._means = propagator.send(means)
        self._echo = propagator.echo  # which sends too, so it must not wait for `groups`

    def groups(self, nodes: Int64s, fold: Array | int) -> Iterator[ColumnGroup]:
        """`fold` is one for all of `nodes`, or one for each."""

        each_row = slice(None) if isinstance(fold, int) else np.arange(len(nodes))

        def in_fold(rows: Array) -> Array:
            return rows.reshape(len(rows), *self._shape)[each_row, fold]

        propagator = self._propagator
        two_hops = propagator.sum(propagator.union, self._means, nodes, propagator.inverse_degrees)
        two_hops -= self._echo[nodes][:, None] * self._predictions.nodes.take(nodes, axis=0)
        yield ColumnGroup("predictions", "two hops", None, class_columns(in_fold(two_hops)))

        neighborhoods = _neighborhoods(propagator)

        def sums_of(sent: Sent) -> Array:
            """Return (neighbourhoods, nodes, classes)."""
            return np.array(
                [in_fold(propagator.sum(n, sent, nodes)) for n in neighborhoods.values()]
            )

        counts = np.maximum(sums_of(self._labels), 0)
        log_counts = np.log1p(counts)
        shares = class_columns((counts + self._prior) / (class_sums(counts) + 1))
        divisors = np.maximum(_degrees(neighborhoods, nodes), _MIN_DEGREE)
        predictions = class_columns(sums_of(self._predictions) / divisors)
        for i, channel in enumerate(neighborhoods):
            yield ColumnGroup("labels", "count", channel, log_counts[i])
            yield ColumnGroup("labels", "share", channel, shares[i])
            yield ColumnGroup("predictions", "mean", channel, predictions[i])


class Summaries(NamedTuple):
    """All the columns. A node's own table comes first, and the linear models' log odds last."""

    attributes: AttributeSummaries
    labels: LabelSummaries | None

    def groups(self, nodes: Int64s, fold: Array | int, linear: Array) -> list[ColumnGroup]:
        """`linear` has the linear models' probabilities, for those nodes in that fold."""
        groups = list(self.attributes.groups(nodes))
        if self.labels:
            groups += self.labels.groups(nodes, fold)
        log_odds = np.log(linear) - np.log1p(1e-6 - linear)
        return [*groups, ColumnGroup("odds", None, None, class_columns(log_odds))]

    def __call__(self, nodes: Int64s, fold: Array | int, linear: Array) -> Array:
        """Return the columns of `groups` side by side, rounded, in float32."""
        values = [group.values for group in self.groups(nodes, fold, linear)]
        rows = np.concatenate(values, axis=1, dtype=np.float32)
        rows *= _LEVELS
        np.rint(rows, out=rows)
        rows /= _LEVELS
        return np.ascontiguousarray(rows)


def class_columns(by_class: Array) -> Array:
    """Return (..., classes) values, without the first of two classes, which adds nothing."""
    return by_class[..., 1:] if by_class.shape[-1] == 2 else by_class


def _neighborhoods(propagator: Propagator) -> dict[int | None, Neighborhood]:
    """Return all the channels together, as the channel None, and the strongest by themselves."""
    together: dict[int | None, Neighborhood] = {None: propagator.union}
    strongest: dict[int | None, Neighborhood] = {
        channel: propagator.channels[channel] for channel in propagator.ranking[:_MAX_CHANNELS]
    }
    if len(strongest) > 1:
        return together | strongest
    return strongest if propagator.links is None else together


def _degrees(neighborhoods: dict[int | None, Neighborhood], nodes: Int64s) -> Array:
    """Return (neighbourhoods, nodes, 1)."""
    return np.array([each.degrees[nodes] for each in neighborhoods.values()])[:, :, None]
