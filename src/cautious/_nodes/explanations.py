"""The result of `NodeClassifier.explain`, and the wording of its evidence.

`explainer` decides which evidence there is, and what it weighs.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from .._features.typed_attributes import other_values
from .._graph.graph import Graph
from .._graph.keys import Key, ListKey, items_of
from .._graph.links import Channel
from .._io.attributes import Attributes
from .._protocol import Evidence, Explanation
from .._utils.messages import printable
from ..kernels._structures import Array, Int64s, Links
from .features import Features
from .inference import Inferred

_EPOCH = datetime(1970, 1, 1)
_MAX_MEMBERS = 64  # of a group, that an explanation reads one by one
_MINOR = 0.1  # of the strongest reason's weight: a weaker one is no main reason
_VERBS = {"out": "is linked to", "in": "links to it", "both": "is linked"}
_MANY_LABELS = "the labels of its many neighbours"
_DIRECTIONS = {"out": " outgoing", "in": " incoming", "both": ""}
_STATISTICS: dict[str, Any] = {"mean": np.mean, "spread": np.std, "highest": max, "lowest": min}
_SUBJECTS = {"components": "attributes", "degrees": "numbers of links", "two hops": "labels"}


@dataclass(frozen=True, kw_only=True)
class NodeEvidence(Evidence):
    """One reason in a `NodeExplanation`.

    Attributes
    ----------
    text : str
        The reason in words, such as ``"a17 is known fraud, and shares device = d7"``.
    weight : float
        Above zero for the label, and below for the runner-up.
    kind : str
        "attribute" for the node's own, "neighbor" for one other node, and "neighborhood" for what
        the trees found in its neighbours together.
    name
        The attribute or the word, or the neighbour's id. It is None for neighbours' labels.
    value
        The attribute's value, the neighbours' summary of it, or the key's value that is shared.
    label, is_known
        A neighbour's label, and whether that was given or is a prediction.
    link_type
        The type of the link, or the key. It is None for links that have no type, or for all.
    """

    kind: str
    name: Any = None
    value: Any = None
    label: Any = None
    is_known: bool | None = None
    link_type: Any = None
    #: False where a person could do nothing with it, as with "the labels of nodes two links away".
    _is_concrete: bool = field(default=True, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class NodeExplanation(Explanation):
    """The evidence for a node's label over the runner-up. Print it to read it.

    Each collection runs from the strongest evidence for the label to the strongest against it.
    The numbers rank evidence of one kind, and do not add up to the probability.

    Attributes
    ----------
    label, runner_up
        The two likeliest classes. `runner_up` is None where there is only one.
    probability : float
    is_known : bool
        True if the label was given. The evidence then shows how well it fits.
    evidence : tuple of NodeEvidence
        The main reasons, or with `top` the longer list: attributes with their values, neighbours
        with their labels and links, and what the trees found in the neighbourhood.
    attributes : dict
        From a column's name or position, a word, or ``"name=value"``, to what it adds to the log
        odds through the linear models and the trees. A text's sentence embedding counts as one
        attribute, ``"meaning of COLUMN"``.
    neighbors : dict
        From a neighbour's id to the log odds that a link to a node of its known or inferred
        class gives. It is empty where the model does not use links.
    """

    is_known: bool
    attributes: dict[Any, float]
    neighbors: dict[Any, float]
    evidence: tuple[NodeEvidence, ...] = field(default=(), repr=False)
    examples = ()  # a model of a graph keeps no texts

    def __str__(self) -> str:
        certainty = "known" if self.is_known else _format_probability(self.probability)
        head = f"{self.label} ({certainty})"
        if self.runner_up is not None:
            head += f", not {self.runner_up}"
        lines = (f"{reason.weight:+7.2f}  {reason.text}" for reason in self.evidence)
        return "\n".join(map(printable, [head, *lines]))


def main_reasons(evidence: Iterable[NodeEvidence], top: int) -> tuple[NodeEvidence, ...]:
    """Return the `top` strongest reasons that a person can check, from the highest weight.

    The one with the highest weight is always among them, so that something speaks for the label.
    """
    reasons = _without_repeats([reason for reason in evidence if reason._is_concrete])
    if not reasons:
        return ()
    first, *others = sorted(reasons, key=lambda reason: -reason.weight)
    least = _MINOR * max(abs(reason.weight) for reason in reasons)
    others = [reason for reason in others if abs(reason.weight) >= least]
    chosen = [first, *sorted(others, key=lambda reason: -abs(reason.weight))][:top]
    return tuple(sorted(chosen, key=lambda reason: -reason.weight))


def _without_repeats(reasons: list[NodeEvidence]) -> list[NodeEvidence]:
    """Name a key's value once, and one neighbour that shares it, on each side of the evidence.

    The count of a value's labels takes over the weight of the bare value, as it says why that
    matters. A known neighbour is preferred to a predicted one.
    """
    by_topic: dict[Any, NodeEvidence] = {}
    counts = [
        r for r in reasons if r.kind == "neighborhood" and r.name is None and r.value is not None
    ]
    for reason in counts:
        by_topic["value", reason.link_type, reason.weight > 0] = reason
    others = [reason for reason in reasons if reason not in counts]
    for reason in sorted(others, key=lambda reason: (not reason.is_known, -abs(reason.weight))):
        is_for = reason.weight > 0
        if reason.kind == "attribute" and (count := by_topic.get(("value", reason.name, is_for))):
            merged = replace(count, weight=count.weight + reason.weight)
            by_topic["value", reason.name, is_for] = merged
        elif reason.kind == "neighbor" and reason.value is not None:
            by_topic.setdefault(("neighbor", reason.link_type, is_for), reason)
        else:
            by_topic[reason.text] = reason
    return list(by_topic.values())


class ClassPair(NamedTuple):
    """The two classes that evidence is for and against, as positions in the model's classes."""

    label: int
    runner_up: int


class TreeFinding(NamedTuple):
    """What the trees made of one topic in a node's neighbourhood."""

    subject: str  # "feature", "components", "degrees", "labels" or "two hops"
    name: Any  # of the feature, if it is one
    statistic: str | None  # that of the column that did most
    channel: int | None  # likewise; None for all together
    weight: float


class AttributeWording:
    """Names the attribute behind each feature, and puts a graph's values of it into words."""

    def __init__(self, features: Features, attributes: Attributes) -> None:
        self.names = features.names()
        self._attributes = attributes = features.encoder.read(attributes)
        self._embeddings = {embedding.name for embedding in features.embeddings}
        self._graph_columns = {name: i for i, name in enumerate(attributes.names or ())}
        self._fitted_columns = {name: i for i, name in enumerate(features.encoder.names or ())}
        self._levels = {
            f"{column}={value}": (column, value)
            for column, values in features.encoder.layout.categories.items()
            for value in values
        }

    def name_in_row(self, name: Any, row: int) -> Any:
        """Return the feature to credit: for any level of a category, the level that the row has."""
        if name not in self._levels:
            return name
        column, _ = self._levels[name]
        [value] = other_values(self._attributes, column, np.array([row]))
        level = f"{column}={value}"
        self._levels.setdefault(level, (column, value))
        return level

    def evidence(self, name: Any, row: int, weight: float) -> NodeEvidence:
        """Return the evidence of one of a node's own attributes."""
        value: Any = None
        if name in self._levels:
            name, value = self._levels[name]
            text = f"{name} is blank" if value is None else f"{name} = {value}"
        elif (values := self.values(name, np.array([row]))) is None:
            text = f"the {name}" if name in self._embeddings else f"the word {name!r}"
        elif len(values):
            number = float(values[0])
            value = _to_date(number) if name in self._attributes.dates else number
            text = f"{self.title(name)} = {self.format(name, number)}"
        else:
            text = f"{self.title(name)} is blank"
        return NodeEvidence(text=text, weight=weight, kind="attribute", name=name, value=value)

    def values(self, name: Any, rows: Int64s) -> Array | None:
        """Return some rows' numbers without blanks, booleans for a level, or None for a word."""
        if name in self._levels:
            column, level = self._levels[name]
            return np.array(
                [cell == level for cell in other_values(self._attributes, column, rows)]
            )
        is_position = isinstance(name, int) and not self._fitted_columns
        if name not in self._fitted_columns and not is_position:
            return None
        column = self._graph_columns.get(name, self._fitted_columns.get(name, name))
        numbers = self._attributes.numbers
        values = np.zeros(len(rows))
        for i, row in enumerate(rows.tolist()):
            start, stop = numbers.indptr[row : row + 2]
            entry = start + numbers.indices[start:stop].searchsorted(column)
            if entry < stop and numbers.indices[entry] == column:
                values[i] = numbers.data[entry]
        return values[~np.isnan(values)]

    def title(self, name: Any) -> str:
        if name in self._levels:
            column, level = self._levels[name]
            return f"{column} = {level}"
        return f"column {name}" if isinstance(name, int) else str(name)

    def format(self, name: Any, number: float, *, is_difference: bool = False) -> str:
        """Return a value as text. In a column of dates it is a date, or a difference in days."""
        if name not in self._attributes.dates:
            return _format_number(number)
        if is_difference:
            return f"{_format_number(number / timedelta(days=1).total_seconds())} days"
        return str(_to_date(number)).removesuffix(" 00:00:00")


class _KeyIndex:
    """The members of a key's groups, and how many of them are known to be of each class."""

    def __init__(self, key: Key, inferred: Inferred, predicted: Array) -> None:
        probabilities = inferred.probabilities
        commonness = probabilities @ probabilities.mean(axis=0)
        n_blank = np.count_nonzero(key.codes < 0)
        self._by_code = np.lexsort((commonness, key.codes))[n_blank:]
        self._starts = np.append(0, key.sizes.cumsum())
        self._n_classes = probabilities.shape[1]
        cells = key.codes * np.int64(self._n_classes) + predicted
        self._known_cells = np.sort(cells[inferred.is_known])

    def members(self, code: int) -> Int64s:
        """Return a group's rows, those of the rarest classes first."""
        if code < 0:
            return self._by_code[:0]
        return self._by_code[self._starts[code] : self._starts[code + 1]]

    def count_known(self, code: int, classes: Array) -> Array:
        cells = code * self._n_classes + classes
        return self._known_cells.searchsorted(cells, "right") - self._known_cells.searchsorted(
            cells
        )


class NeighborWording:
    """Lists a node's neighbours, and puts them and their labels into words."""

    def __init__(
        self, graph: Graph, channels: list[Channel], inferred: Inferred, classes: list[Any]
    ) -> None:
        self.channels = channels
        self.relations: list[Links | Key] = graph._relations(channels) if channels else []
        self._ids = graph._ids
        self._keys = graph._keys
        self._inferred = inferred
        self._classes = classes
        self._predicted = inferred.probabilities.argmax(axis=1)
        self._key_indexes = {
            channel: _KeyIndex(relation, inferred, self._predicted)
            for channel, relation in enumerate(self.relations)
            if isinstance(relation, Key)
        }
        # One node's samples by channel, since each of its reasons asks for them again.
        self._last_samples: tuple[int, dict[int | None, Int64s]] = -1, {}

    def in_channel(self, row: int, channel: int, *, evenly: bool) -> Int64s:
        """Return a node's neighbours in one channel.

        A large group gives the members of its rarest classes or, with `evenly`, an even sample.
        """
        relation = self.relations[channel]
        if not isinstance(relation, Key):
            start, stop = relation.indptr[row : row + 2]
            return relation.indices[start:stop].astype(np.int64)
        members = self._key_indexes[channel].members(relation.codes[row])
        if evenly and len(members) > _MAX_MEMBERS:
            members = members[:: 1 + (len(members) - 1) // _MAX_MEMBERS]
        members = members[:_MAX_MEMBERS]
        return members[members != row]

    def sample(self, row: int, channel: int | None) -> Int64s:
        """Return the distinct neighbours in one channel or in any, with large groups sampled."""
        last_row, samples = self._last_samples
        if last_row != row:
            samples = {}
            self._last_samples = row, samples
        if channel not in samples:
            channels = range(len(self.channels)) if channel is None else [channel]
            parts = [self.in_channel(row, c, evenly=True) for c in channels]
            samples[channel] = np.unique(np.concatenate(parts))
        return samples[channel]

    def is_sampled(self, row: int) -> bool:
        """Return whether a node is in a group that is too large to be read whole."""
        return any(
            isinstance(key, Key)
            and key.codes[row] >= 0
            and key.sizes[key.codes[row]] > _MAX_MEMBERS
            for key in self.relations
        )

    def key_value(self, row: int, channel: int | None) -> Any:
        """Return a node's value of a channel's key, or None if it has none or that is no key."""
        key = None if channel is None else self.relations[channel]
        return key.values[key.codes[row]] if isinstance(key, Key) and key.codes[row] >= 0 else None

    def evidence(self, row: int, neighbor: int, channels: list[int], weight: float) -> NodeEvidence:
        """Return the evidence of one neighbour. `channels` join the two, the strongest first."""
        [id] = self._ids.at(np.array([neighbor])).tolist()
        label = self._classes[self._predicted[neighbor]]
        is_known = bool(self._inferred.is_known[neighbor])
        if is_known:
            status = f"known {label}"
        else:
            probability = self._inferred.probabilities[neighbor].max()
            status = f"predicted {label} ({_format_probability(probability)})"

        ties = []
        shared_values = []
        for channel in channels:
            name, direction = self.channels[channel]
            if direction == "shared":
                shared_values.append(self._shared_value(row, neighbor, channel))
            elif name is None:
                ties.append(_VERBS[direction])
            else:
                ties.append(f"{_VERBS[direction]} by {name}")
        if shared_values:
            ties.append(f"shares {', '.join(shared_values)}")
        subject = f"node {id}" if isinstance(id, int) else id
        return NodeEvidence(
            text=f"{subject} is {status}, and {' and '.join(ties)}",
            weight=weight,
            kind="neighbor",
            name=id,
            value=self.key_value(row, channels[0]),
            label=label,
            is_known=is_known,
            link_type=self.channels[channels[0]].link_type,
        )

    def label_counts(self, row: int, channel: int | None, pair: ClassPair) -> str:
        """Say how many neighbours a node has, and how many are known to be of the two classes."""
        if channel is None and len(self.channels) == 1:
            channel = 0
        classes = np.array(pair)
        is_known = self._inferred.is_known
        key = None if channel is None else self.relations[channel]
        if channel is not None and isinstance(key, Key):
            code = int(key.codes[row])
            if code < 0:
                return f"{self.channels[channel].link_type} is blank"
            n_neighbors = int(key.sizes[code]) - 1
            counts = self._key_indexes[channel].count_known(code, classes)
            if is_known[row]:  # it is not its own neighbour
                counts[classes == self._predicted[row]] -= 1
        elif channel is None and self.is_sampled(row):
            return _MANY_LABELS
        else:
            nodes = self.sample(row, channel)
            n_neighbors = len(nodes)
            known_labels = self._predicted[nodes[is_known[nodes]]]
            counts = (known_labels[:, None] == classes).sum(axis=0)

        by_channel = self.by_channel(row, channel)
        if not n_neighbors:
            return f"no neighbours{by_channel}"
        noun = "neighbour" if n_neighbors == 1 else "neighbours"
        known = "none known to be either"
        if counts.any():
            known = ", ".join(
                f"{count:,} known {self._classes[k]}" for k, count in zip(pair, counts, strict=True)
            )
        return f"{n_neighbors:,} {noun}{by_channel}: {known}"

    def _shared_value(self, row: int, neighbor: int, channel: int) -> str:
        """Return the value of a key that two rows have, such as "card = 7"."""
        name, _ = self.channels[channel]
        key = self._keys[name]
        if not isinstance(key, ListKey):
            return f"{name} = {self.key_value(row, channel)}"
        shared = (
            item for item in items_of(key.cells[row]) if item in items_of(key.cells[neighbor])
        )
        return f"{name} = {next(shared)}"

    def by_channel(self, row: int, channel: int | None) -> str:
        """Return the words that follow "neighbours" to name a channel, such as " by card = 7"."""
        if channel is None:
            return ""
        name, direction = self.channels[channel]
        if direction == "shared":
            value = self.key_value(row, channel)
            return f" by {name}" if value is None else f" by {name} = {value}"
        if name is None and direction == "both" and len(self.channels) == 1:
            return ""
        link_type = "" if name is None else f" {name}"
        return f" by{_DIRECTIONS[direction]}{link_type} links"


def neighborhood_evidence(
    finding: TreeFinding,
    row: int,
    pair: ClassPair,
    attributes: AttributeWording,
    neighbors: NeighborWording,
) -> NodeEvidence:
    """Put into words what the trees found in a node's neighbours together."""
    subject, name, statistic, channel, weight = finding
    if statistic == "two hops":
        others = "the nodes two links away"
    else:
        others = f"its neighbours{neighbors.by_channel(row, channel)}"

    value = None
    is_concrete = True
    if subject == "labels":
        value = neighbors.key_value(row, channel)
        text = neighbors.label_counts(row, channel, pair)
        is_concrete = text != _MANY_LABELS
    elif not len(nodes := neighbors.sample(row, channel)):
        text = neighbors.label_counts(row, channel, pair)
    elif subject != "feature":
        text = f"the {_SUBJECTS[subject]} of {others}"
        is_concrete = False
    elif statistic == "two hops" or (values := attributes.values(name, nodes)) is None:
        text = f"{attributes.title(name)} among {others}"
        is_concrete = False
    elif not len(values):
        text = f"{attributes.title(name)} is blank in {others}"
    elif values.dtype == bool:
        value = float(values.mean())
        text = f"{attributes.title(name)} in {value:.0%} of {others}"
    else:
        assert statistic is not None
        is_spread = statistic in ("spread", "variance")
        value = float(_STATISTICS["spread" if is_spread else statistic](values))
        is_concrete = not is_spread
        summary = "spread of" if is_spread else statistic
        amount = attributes.format(name, value, is_difference=is_spread)
        if neighbors.is_sampled(row):
            amount = f"about {amount}"
        text = f"the {summary} {attributes.title(name)} among {others} is {amount}"
    link_type = None if channel is None else neighbors.channels[channel].link_type
    return NodeEvidence(
        text=text,
        weight=weight,
        kind="neighborhood",
        name=name,
        value=value,
        link_type=link_type,
        _is_concrete=is_concrete,
    )


def _format_probability(probability: float) -> str:
    """Return a whole percentage, but never 100%, since no prediction is certain."""
    return f"{probability:.0%}".replace("100%", "over 99%")


def _format_number(number: float) -> str:
    """Return about three digits, with no exponent for usual sizes.

    >>> [_format_number(x) for x in (3.0, 0.123456, 1999.0, 1234567.8, 59.99)]
    ['3', '0.123', '1999', '1,234,568', '59.99']
    """
    if 1e4 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{round(number, 2):g}" if abs(number) >= 1 else f"{number:.3g}"


def _to_date(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=round(seconds))
