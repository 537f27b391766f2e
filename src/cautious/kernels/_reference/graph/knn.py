"""k nearest neighbours over attributes and neighbours' label shares."""

import numpy as np

from ..._structures import Distances, Flags, Floats, Int32s, Int64s, Profiles

#: The share of a prediction that is the class prior, so that no probability is zero.
PRIOR_SHARE = 0.01

#: Distances and probabilities this close are equal, so that the backends break ties alike.
_DISTANCE_TIE = 1e-9
PROBABILITY_TIE = 1e-12
#: The distances that are computed at once, which bounds the temporary arrays.
_BLOCK_CELLS = 2**19
#: The number of ones in each 16-bit integer.
_BIT_COUNTS = np.array([value.bit_count() for value in range(2**16)], np.uint8)


class NeighborClassifier:
    """A `Classify` that takes a vote of the k nearest training nodes.

    The distance of two nodes is that of their attributes plus, for each channel, the L1 distance of
    their neighbours' label shares.

    Parameters
    ----------
    labels : array of shape (training nodes,)
    zeros : array of shape (queries, channels)
        Where having no counts means shares of zero, and not unknown ones.
    max_bytes : int
        The most memory in which to cache the attributes' distances, which no sweep changes.
    """

    def __init__(
        self,
        distances: Distances,
        profiles: Profiles,
        labels: Int32s,
        zeros: Flags,
        k: int,
        max_bytes: int,
    ) -> None:
        self.distances = distances
        self.profiles = profiles
        self.zeros = zeros
        self.k = k
        self.one_hot = (labels[:, None] == np.arange(profiles.shares.shape[1])).astype(np.float64)
        n_cached = min(len(zeros), max_bytes // (8 * len(labels)))
        self.cache = np.empty((n_cached, len(labels)))
        self.is_cached = np.zeros(len(zeros), bool)

    def bootstrap(self) -> Floats:
        """Return the probabilities of every query from its attributes alone."""
        return self(np.arange(len(self.zeros)), None)

    def __call__(self, rows: Int64s, counts: Floats | None) -> Floats:
        n_train, n_classes = self.one_hot.shape
        probabilities = np.empty((len(rows), n_classes))
        block_size = max(_BLOCK_CELLS // n_train, 1)
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            totals = self._attribute_distances(rows[block])
            if counts is not None:
                by_profile = self._profile_distances(counts[block], self.zeros[rows[block]])
                for profile_of_node in self.profiles.of_node.T:
                    totals += by_profile[:, profile_of_node]
            probabilities[block] = self._vote(totals)
        return probabilities

    def _attribute_distances(self, rows: Int64s) -> Floats:
        """Return (queries, training nodes), by the formula of `Distances`."""
        if self.is_cached[rows].all():
            return self.cache[rows]
        distances = self.distances
        products = (distances.query[rows] @ distances.train).toarray()
        offsets = distances.query_offsets[rows, None] + distances.train_offsets
        totals = np.maximum(offsets - 2 * products, 0)
        query_bits = distances.query_bits[rows].view(np.uint16)
        train_bits = distances.train_bits.view(np.uint16)
        for query, train in zip(query_bits.T, train_bits.T, strict=True):
            totals += _BIT_COUNTS[query[:, None] ^ train]
        fits = rows < len(self.cache)
        self.cache[rows[fits]] = totals[fits]
        self.is_cached[rows] = fits
        return totals

    def _profile_distances(self, counts: Floats, zeros: Flags) -> Floats:
        """Return each query's distance to every profile, and then to each channel's unknown one.

        Where either side's shares are unknown, the distance is its expected value.
        """
        profiles = self.profiles
        to_known = []
        to_unknown = []
        for channel, span in enumerate(map(slice, profiles.starts, profiles.starts[1:])):
            sums = counts[:, channel].sum(axis=1, keepdims=True)
            shares = counts[:, channel] / np.where(sums > 0, sums, 1)
            distances = np.zeros((len(shares), len(profiles.shares[span])))
            for query, train in zip(shares.T, profiles.shares[span].T, strict=True):
                distances += abs(query[:, None] - train)
            is_unknown = (sums[:, 0] == 0) & ~zeros[:, channel]
            distances[is_unknown] = profiles.expected[channel]
            to_known.append(distances)
            to_unknown.append(distances @ profiles.frequencies[span])
        return np.column_stack([*to_known, *to_unknown])

    def _vote(self, distances: Floats) -> Floats:
        """Return probabilities from votes of 1 / (1 + distance). Ties share the last places."""
        kth = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1, None]
        is_inside = distances < kth - _DISTANCE_TIE
        is_near = distances <= kth + _DISTANCE_TIE
        n_inside = is_inside.sum(axis=1, keepdims=True)
        n_tied = is_near.sum(axis=1, keepdims=True) - n_inside
        places = np.where(is_near, (self.k - n_inside) / n_tied, 0.0)
        places[is_inside] = 1
        votes = (places / (1 + distances)) @ self.one_hot
        votes *= (1 - PRIOR_SHARE) / votes.sum(axis=1, keepdims=True)
        votes += PRIOR_SHARE * self.one_hot.mean(axis=0)
        top = votes.max(axis=1, keepdims=True)
        return np.where(votes > top - PROBABILITY_TIE, top, votes)
