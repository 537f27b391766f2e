"""The attributes and neighbours behind one prediction, in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from .._features.attributes import other_values
from .._graph.graph import Graph
from .._graph.keys import Key
from .._io.attributes import Attributes
from .._protocol import Evidence, Explanation
from .._utils.blas import small_products
from .._utils.labels import sorted_order
from .._utils.messages import printable
from ..kernels._structures import Array, Floats, Int32s, Int64s
from .covariates import UNLINKED
from .features import SUMMARISED
from .inference import Inferred, Stacked
from .propagation import pair_weights
from .stack import Stack
from .trees import Summaries, as_rows, credits


def percent(probability: float) -> str:
    """No guess is certain."""
    return f"{probability:.0%}".replace("100%", "over 99%")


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
        A neighbour's label, and whether that was given or is a guess.
    link_type
        The type of the link, or the key. It is None for links that have no type, or for all.
    """

    kind: str
    name: Any = None
    value: Any = None
    label: Any = None
    is_known: bool | None = None
    link_type: Any = None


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
        The attributes with their values, the neighbours with their labels and links, and what the
        trees found in the neighbourhood.
    attributes : dict
        From a column's name or position, a word, or ``"name=value"``, to what it adds to the log
        odds through the linear models and the trees. A text's sentence vector counts as one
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
        head = f"{self.label} ({'known' if self.is_known else percent(self.probability)})"
        head += "" if self.runner_up is None else f", not {self.runner_up}"
        lines = (f"{reason.weight:+7.2f}  {reason.text}" for reason in self.evidence)
        return "\n".join(map(printable, [head, *lines]))


_EPOCH = datetime(1970, 1, 1)


def in_words(number: float) -> str:
    """With no exponent for usual sizes, and with about three digits.

    >>> [in_words(x) for x in (3.0, 0.123456, 1999.0, 1234567.8, 59.99)]
    ['3', '0.123', '1999', '1,234,568', '59.99']
    """
    if 1e4 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{round(number, 2):g}" if abs(number) >= 1 else f"{number:.3g}"


class Vocabulary:
    """The attribute behind each of a stack's features, and the values that a graph has for it."""

    def __init__(self, stack: Stack, attributes: Attributes) -> None:
        encoder, self._attributes = stack.features.encoder, attributes
        self.names = stack.features.names()
        self._meanings = {f"meaning of {each.column}" for each in stack.features.meanings}
        self._places = {name: at for at, name in enumerate(attributes.names or ())}
        self._numbers = {name: at for at, name in enumerate(encoder.names or ())}
        self._levels = {
            f"{column}={value}": (column, value)
            for column, values in encoder.layout.categories.items()
            for value in values
        }

    def own_name(self, name: Any, row: int) -> Any:
        """That a node lacks one value of a category is down to the value that it has."""
        if name not in self._levels:
            return name
        column = self._levels[name][0]
        (value,) = other_values(self._attributes, column, np.array([row]))
        self._levels.setdefault(name := f"{column}={value}", (column, value))
        return name

    def evidence(self, name: Any, row: int, weight: float) -> NodeEvidence:
        value: Any = None
        if name in self._levels:
            name, value = self._levels[name]
            text = f"{name} is blank" if value is None else f"{name} = {value}"
        elif (values := self.values(name, np.array([row]))) is None:
            text = f"the {name}" if name in self._meanings else f"the word {name!r}"
        elif len(values):
            value = self._value(name, float(values[0]))
            text = f"{self.title(name)} = {self.said(name, float(values[0]))}"
        else:
            text = f"{self.title(name)} is blank"
        return NodeEvidence(text=text, weight=weight, kind="attribute", name=name, value=value)

    def values(self, name: Any, rows: Int64s) -> Array | None:
        """Some rows' numbers, without blanks; 0 or 1 for a category's value; None for a word."""
        if name in self._levels:
            column, value = self._levels[name]
            return np.array([own == value for own in other_values(self._attributes, column, rows)])
        if name not in self._numbers and (self._numbers or not isinstance(name, int)):
            return None
        at, numbers = (
            self._places.get(name, self._numbers.get(name, name)),
            self._attributes.numbers,
        )
        values = np.zeros(len(rows))
        for i, row in enumerate(rows.tolist()):
            start, stop = numbers.indptr[row : row + 2]
            found = start + numbers.indices[start:stop].searchsorted(at)
            values[i] = numbers.data[found] if found < stop and numbers.indices[found] == at else 0
        return values[~np.isnan(values)]

    def title(self, name: Any) -> str:
        if name in self._levels:
            return "{} = {}".format(*self._levels[name])
        return f"column {name}" if isinstance(name, int) else str(name)

    def said(self, name: Any, number: float, *, is_gap: bool = False) -> str:
        if name not in self._attributes.dates:
            return in_words(number)
        if is_gap:
            return f"{in_words(number / timedelta(1).total_seconds())} days"
        return str(self._value(name, number)).removesuffix(" 00:00:00")

    def _value(self, name: Any, number: float) -> Any:
        is_date = name in self._attributes.dates
        return _EPOCH + timedelta(seconds=round(number)) if is_date else number


class OwnTerms:
    """The linear models' weights on a node's own features, and the features of each component."""

    def __init__(self, stack: Stack, n_features: int) -> None:
        self._stack, self.weights = stack, np.zeros((n_features, len(stack.prior)))
        self.loadings = np.zeros((n_features, 0))
        if (basis := stack.basis) is None:
            return
        for name, (source, model) in stack.linear.items():
            if source != "near":  # that view leaves out the node itself
                weights = model.weights[:, 0]
                weights = weights if source == "all" else basis.to_features(weights)
                self.weights += stack.blend.weights[name][0] * weights
        components = stack.columns.components if stack.columns else None
        if components is not None and basis.directions is not None:
            self.loadings = basis.directions[:, : len(components)] @ components

    def features(self, attributes: Attributes, rows: Int64s) -> Iterator[tuple[Array, Array]]:
        """Each node's columns and values."""
        X = self._stack.features(attributes, rows)
        return ((X.indices[a:b], X.data[a:b]) for a, b in pairwise(X.indptr.tolist()))

    def shared_out(self, columns: Array, values: Array, places: Array, credits: Array) -> Array:
        """Each component's credit, among the features that moved the node to its place there."""
        moves = (values[:, None] * self.loadings[columns] * np.sign(places)).clip(0)
        return moves @ (credits / np.maximum(moves.sum(axis=0), 1e-20))


_MOST_MEMBERS = 64  # of a group that are weighed one by one: those of its rarest classes
_VERBS = {"out": "is linked to", "in": "links to it", "both": "is linked"}


class Near(NamedTuple):
    """A node's neighbours, channel after channel, and each one's log likelihood by class."""

    nodes: Int64s
    channels: Int64s
    terms: Floats


class Neighbors:
    def __init__(self, stacked: Stacked, graph: Graph, found: Inferred, names: list[Any]) -> None:
        self._graph, self._found, self._names = graph, found, names
        self.channels, self._links = stacked.channels, stacked.usual.stack.links
        self._relations = graph._relations(self.channels) if self._links else []
        self._guesses = found.probabilities.argmax(axis=1)
        self._shares, self._members = [], {}
        for unit, counts in zip(
            self._links.units if self._links else (), stacked.class_links, strict=False
        ):
            shares = counts / unit + 1
            self._shares.append(shares / shares.sum(axis=1, keepdims=True))
        for channel, key in enumerate(self._relations):
            if isinstance(key, Key):
                usual = found.probabilities @ found.probabilities.mean(axis=0)
                order = np.lexsort((usual, key.codes))[np.count_nonzero(key.codes < 0) :]
                cells = (key.codes * np.int64(len(names)) + self._guesses)[found.is_known]
                self._members[channel] = order, np.append(0, key.sizes.cumsum()), np.sort(cells)

    def of(self, row: int, channel: int | None) -> Int64s:
        """Those by one channel or by any. A large group gives an even sample."""
        every = range(len(self.channels)) if channel is None else [channel]
        return np.unique(np.concatenate([self._ends(row, own, evenly=True) for own in every]))

    def is_sampled(self, row: int) -> bool:
        keys = (own for own in self._relations if isinstance(own, Key) and own.codes[row] >= 0)
        return any(key.sizes[key.codes[row]] > _MOST_MEMBERS for key in keys)

    def near(self, row: int) -> Near:
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, len(self._names))))]
        for c, relation in enumerate(self._relations):
            assert self._links
            weights: Any = self._links.strengths[self.channels[c].link_type]
            nodes = self._ends(row, c, evenly=False)
            if isinstance(relation, Key):
                weights *= pair_weights(relation.sizes[relation.codes[row]]) if len(nodes) else 0
            elif relation.weights is not None:
                own = relation.weights[slice(*relation.indptr[row : row + 2]), None]
                weights *= own / self._links.units[c]
            terms = weights * np.log(self._found.probabilities[nodes] @ self._shares[c].T)
            parts.append((nodes, np.full(len(nodes), c), terms))
        return Near(*map(np.concatenate, zip(*parts, strict=True)))

    def evidence(self, row: int, node: int, channels: list[int], weight: float) -> NodeEvidence:
        """`channels` are those that join the two, from the one that says most."""
        (id,), is_known = self._graph._ids.at(np.array([node])).tolist(), self._found.is_known[node]
        label, chance = self._names[self._guesses[node]], self._found.probabilities[node].max()
        status = f"known {label}" if is_known else f"guessed {label} ({percent(chance)})"
        named = [(*self.channels[c], self.value(row, c)) for c in channels]
        ways = [
            _VERBS[way] + f" by {name}" * (name is not None)
            for name, way, _ in named
            if way != "shared"
        ]
        if shared := [f"{name} = {value}" for name, way, value in named if way == "shared"]:
            ways.append(f"shares {', '.join(shared)}")
        return NodeEvidence(
            text=f"{'node ' * isinstance(id, int)}{id} is {status}, and {' and '.join(ways)}",
            weight=weight,
            kind="neighbor",
            name=id,
            value=self.value(row, channels[0]),
            label=label,
            is_known=bool(is_known),
            link_type=self.channels[channels[0]].link_type,
        )

    def census(self, row: int, channel: int | None, classes: tuple[int, int]) -> str:
        """How many neighbours there are, and how many are known to be of two classes."""
        if channel is None and len(self.channels) == 1:
            channel = 0
        if isinstance(key := None if channel is None else self._relations[channel], Key):
            assert channel is not None
            if (code := int(key.codes[row])) < 0:
                return f"{self.channels[channel].link_type} is blank"
            wanted, cells = code * len(self._names) + np.array(classes), self._members[channel][2]
            counts = cells.searchsorted(wanted, "right") - cells.searchsorted(wanted)
            counts -= self._found.is_known[row] & (self._guesses[row] == np.array(classes))
            n = int(key.sizes[code]) - 1
        elif channel is None and self.is_sampled(row):
            return "the labels of its many neighbours"
        else:
            nodes = self.of(row, channel)
            known = self._guesses[nodes[self._found.is_known[nodes]]]
            counts, n = (known[:, None] == classes).sum(axis=0), len(nodes)
        head = f"{n:,} neighbour{'s' * (n != 1)}" if n else "no neighbours"
        known_ones = ", ".join(
            f"{count:,} known {self._names[k]}" for k, count in zip(classes, counts, strict=True)
        )
        tail = f": {known_ones}" if counts.any() else ": none known to be either" * bool(n)
        return f"{head}{self.by(row, channel)}{tail}"

    def by(self, row: int, channel: int | None) -> str:
        if channel is None:
            return ""
        name, direction = self.channels[channel]
        if direction == "shared":
            return f" by {name} = {self.value(row, channel)}"
        if name is None and direction == "both":
            return " by links" * (len(self.channels) > 1)
        kind = "" if name is None else f" {name}"
        return f" by{ {'out': ' outgoing', 'in': ' incoming', 'both': ''}[direction] }{kind} links"

    def value(self, row: int, channel: int | None) -> Any:
        key = None if channel is None else self._relations[channel]
        return key.values[key.codes[row]] if isinstance(key, Key) and key.codes[row] >= 0 else None

    def _ends(self, row: int, channel: int, *, evenly: bool) -> Array:
        if not isinstance(relation := self._relations[channel], Key):
            return relation.indices[slice(*relation.indptr[row : row + 2])].astype(np.int64)
        (order, starts, _), code = self._members[channel], relation.codes[row]
        members = order[starts[code] : starts[code + 1]] if code >= 0 else order[:0]
        members = members[:: 1 + evenly * (len(members) - 1) // _MOST_MEMBERS or 1][:_MOST_MEMBERS]
        return members[members != row]


_STATISTICS: dict[str, Any] = {"mean": np.mean, "spread": np.std, "highest": max, "lowest": min}


class Topic(NamedTuple):
    """What some of the trees' columns are about."""

    of: str  # "feature", "components", "degrees", "labels" or "two hops"
    which: Any = None  # the feature's name, or the labels' channel


class Credit(NamedTuple):
    """One node's credits, for one class over another."""

    linear: float  # how far the linear models count, also through the trees
    own: Array  # by column of the node's own table
    places: Array  # and its values there
    others: Array  # by column of the neighbourhood's summaries


class TreeTerms:
    def __init__(self, stack: Stack, summaries: Summaries, linear: Array, names: list[Any]) -> None:
        assert stack.trees
        self._trees, self._prior = stack.trees, stack.prior
        self._summaries, self._linear = summaries, linear
        table = summaries.around.table
        components = stack.columns.components if stack.columns else None
        self.n_components = 0 if components is None else components.shape[1]
        plain = stack.columns.plain if stack.columns and self.n_components else range(len(names))
        #: The attributes of the columns after the components.
        self.names = [names[feature] for feature in plain]
        columns = [Topic("components")] * self.n_components
        columns += [Topic("feature", name) for name in self.names]
        columns = [*columns[: min(SUMMARISED, table.shape[1])], Topic("degrees")]
        self._ways: list[tuple[str | None, int | None]] = []
        topics: list[Topic] = []
        blocks = summaries.blocks(np.zeros(0, np.int64), -1, linear[:0])
        for of, statistic, channel, values in blocks[1:-1]:
            is_far = statistic == "two hops"
            one = Topic("two hops") if is_far else Topic("labels", channel)
            topics += columns if of == "attributes" else [one] * values.shape[1]
            self._ways += [(statistic, channel)] * values.shape[1]
        index: dict[Topic, int] = {}
        self._topic_of = np.array([index.setdefault(own, len(index)) for own in topics], np.intp)
        self._topics, self._edges = list(index), np.cumsum([table.shape[1], len(topics)])

    def credits(self, rows: Int64s, best: Array, second: Array) -> Iterator[Credit]:
        linear, classes = self._linear[rows], np.arange(len(self._prior))
        signs = (classes == best[:, None]) * 1.0 - (classes == second[:, None])
        columns, weights = as_rows(self._summaries.blocks(rows, -1, linear)), self._trees.weights
        found = weights[1] * credits(self._trees.forest, columns, signs)
        own, others, through_odds = np.hsplit(found, self._edges)
        odds = (np.log(linear / self._prior) * signs).sum(axis=1)
        # Where the odds are near even, they cannot show how far the trees follow them.
        followed = (through_odds.sum(axis=1) * odds / (odds**2 + 1)).clip(0, 1)
        return map(Credit, (weights[0] + followed).tolist(), own, columns, others)

    def strongest(self, credit: Credit, top: int) -> list[tuple[Topic, Any, float]]:
        """Topics, each with the statistic and the channel of the column that did most."""
        totals, found = np.bincount(self._topic_of, credit.others, len(self._topics)), []
        for topic in np.argsort(-abs(totals), kind="stable")[:top].tolist():
            if weight := float(totals[topic]):
                most = np.where(self._topic_of == topic, credit.others * weight, -np.inf).argmax()
                found.append((self._topics[topic], self._ways[most], weight))
        return found


def neighborhood_evidence(
    found: tuple[Topic, Any, float],
    row: int,
    classes: tuple[int, int],
    vocabulary: Vocabulary,
    neighbors: Neighbors,
) -> NodeEvidence:
    (of, name), (statistic, channel), weight = found
    value, whose = None, f"its neighbours{neighbors.by(row, channel)}"
    if statistic == "two hops":
        whose = "the nodes two links away"
    if of == "labels":
        name, value = None, neighbors.value(row, channel)
        text = neighbors.census(row, channel, classes)
    elif not len(nodes := neighbors.of(row, channel)):
        text = neighbors.census(row, channel, classes)
    elif of != "feature":
        what = {"components": "attributes", "degrees": "numbers of links", "two hops": "labels"}[of]
        text = f"the {what} of {whose}"
    elif statistic == "two hops" or (values := vocabulary.values(name, nodes)) is None:
        text = f"{vocabulary.title(name)} among {whose}"
    elif not len(values):
        text = f"{vocabulary.title(name)} is blank in {whose}"
    elif values.dtype == bool:
        value = float(values.mean())
        text = f"{vocabulary.title(name)} in {value:.0%} of {whose}"
    else:
        statistic = "spread" if statistic == "variance" else statistic
        value = float(_STATISTICS[statistic](values))
        said = vocabulary.said(name, value, is_gap=statistic == "spread")
        of_it = "of " * (statistic == "spread") + vocabulary.title(name)
        text = (
            f"the {statistic} {of_it} among {whose} is {'about ' * neighbors.is_sampled(row)}{said}"
        )
    link_type = None if channel is None else neighbors.channels[channel].link_type
    return NodeEvidence(
        text=text, weight=weight, kind="neighborhood", name=name, value=value, link_type=link_type
    )


_CHUNK_ROWS = 512  # at once: the cost of a call is spread, and rows times trees is bounded


class Explainer:
    @small_products()
    def __init__(
        self, stacked: Stacked, names: list[Any], graph: Graph, labels: Int32s, threads: int
    ) -> None:
        self.graph, self.labels = graph, labels
        self._names, self._order = names, sorted_order(names)
        self._found = stacked.inferred(graph, labels, threads)
        variants = enumerate(stacked.variants)
        stacks = {at: own.stack for at, own in variants if own and at in self._found.served_by}
        self._vocabulary = Vocabulary(stacked.usual.stack, graph._attributes)
        self._neighbors = Neighbors(stacked, graph, self._found, names)
        self._own = {at: OwnTerms(own, len(self._vocabulary.names)) for at, own in stacks.items()}
        self._trees = self._tree_terms(stacked, stacks, threads)

    def _tree_terms(
        self, stacked: Stacked, stacks: dict[int, Stack], threads: int
    ) -> dict[int, TreeTerms]:
        terms: dict[int, TreeTerms] = {}
        if any(stack.trees for stack in stacks.values()):
            usual, runs = stacked.usual.stack, stacked.runs(self.labels)
            spreader = usual.links(self.graph, threads) if usual.links else None
            linked = usual.views(usual.describe(self.graph._attributes), spreader, for_trees=True)
            for at, stack in stacks.items():
                views = linked.without_links() if at == UNLINKED else linked
                if stack.trees and views.around:
                    linear = stack.before_trees(views, runs)
                    summaries = stack.summaries(views.around, runs, linear[:, None])
                    terms[at] = TreeTerms(stack, summaries, linear, self._vocabulary.names)
        return terms

    def __call__(self, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        for start in range(0, len(rows), _CHUNK_ROWS):
            served_by = self._found.served_by[chunk := rows[start : start + _CHUNK_ROWS]]
            each = {at: self._by_stack(at, chunk[served_by == at], top) for at in self._own}
            with small_products():
                found = [next(each[at]) for at in served_by.tolist()]
            yield from found

    def _by_stack(self, at: int, rows: Int64s, top: int) -> Iterator[NodeExplanation]:
        own, trees = self._own[at], self._trees.get(at)
        features = list(own.features(self.graph._attributes, rows))
        near = list(map(self._neighbors.near, rows.tolist()))
        pairs = [
            self._pair(row, values @ own.weights[columns] + others.terms.sum(axis=0))
            for row, (columns, values), others in zip(rows.tolist(), features, near, strict=True)
        ]
        credits = trees.credits(rows, *np.transpose(pairs)) if trees else repeat(None)
        each = zip(rows.tolist(), pairs, features, near, credits, strict=False)
        for row, pair, (columns, values), others, credit in each:
            attributes = _ranked(self._attributes(at, row, pair, columns, values, credit), top)
            evidence = [self._vocabulary.evidence(name, row, w) for name, w in attributes.items()]
            evidence += (neighbors := self._nearest(row, pair, others, top))
            if trees and credit:
                evidence += _merged(
                    neighborhood_evidence(found, row, pair, self._vocabulary, self._neighbors)
                    for found in trees.strongest(credit, top)
                )
            yield NodeExplanation(
                label=self._names[pair[0]],
                runner_up=self._names[pair[1]] if len(self._names) > 1 else None,
                probability=float(self._found.probabilities[row, pair[0]]),
                is_known=bool(self._found.is_known[row]),
                attributes=attributes,
                neighbors={reason.name: reason.weight for reason in neighbors},
                evidence=tuple(sorted(evidence, key=lambda reason: -reason.weight)),
            )

    def _pair(self, row: int, support: Array) -> tuple[int, int]:
        """The label and the runner-up. Ties go by the order of `classes_`, as in `predict`."""
        order = self._order
        best, *rest = order[np.argsort(-self._found.probabilities[row, order], kind="stable")]
        if self._found.is_known[row]:  # the other classes all have probability 0
            rest.sort(key=lambda k: -support[k])
        return int(best), int(rest[0] if rest else best)

    def _attributes(
        self,
        at: int,
        row: int,
        pair: tuple[int, int],
        columns: Array,
        values: Array,
        credit: Credit | None,
    ) -> Counter[Any]:
        own, trees, vocabulary = self._own[at], self._trees.get(at), self._vocabulary
        terms = values * (own.weights[columns, pair[0]] - own.weights[columns, pair[1]])
        totals: Counter[Any] = Counter()
        if trees and credit:
            n = trees.n_components
            terms = credit.linear * terms
            terms += own.shared_out(columns, values, credit.places[:n], credit.own[:n])
            for column in np.flatnonzero(credit.own[n:]).tolist():
                totals[vocabulary.own_name(trees.names[column], row)] += credit.own[
                    n + column
                ].item()
        for column, term in zip(columns.tolist(), terms.tolist(), strict=True):
            totals[vocabulary.names[column]] += term
        return totals

    def _nearest(self, row: int, pair: tuple[int, int], near: Near, top: int) -> list[NodeEvidence]:
        terms = near.terms[:, pair[0]] - near.terms[:, pair[1]]
        nodes, which = np.unique(near.nodes, return_inverse=True)
        totals, found = np.bincount(which, terms, len(nodes)), []
        for node in np.argsort(-abs(totals), kind="stable")[:top].tolist():
            links = np.flatnonzero(which == node)
            channels = near.channels[links[np.argsort(-abs(terms[links]), kind="stable")]].tolist()
            if weight := float(totals[node]):
                found.append(self._neighbors.evidence(row, nodes[node], channels, weight))
        return sorted(found, key=lambda reason: -reason.weight)


def _ranked(evidence: Counter[Any], top: int) -> dict[Any, float]:
    strongest = sorted(evidence.items(), key=lambda item: -abs(item[1]))[:top]
    return {name: value for name, value in sorted(strongest, key=lambda item: -item[1]) if value}


def _merged(reasons: Iterator[NodeEvidence]) -> list[NodeEvidence]:
    """Of a node without neighbours, every summary says just that."""
    found: dict[str, NodeEvidence] = {}
    for reason in reasons:
        if first := found.get(reason.text):
            reason = replace(first, weight=first.weight + reason.weight)
        found[reason.text] = reason
    return list(found.values())
