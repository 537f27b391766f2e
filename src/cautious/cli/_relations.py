"""What a command says of links and keys: whether they helped, and what each is worth."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._graph.keys import Key
from .._io.table import quoted
from .._protocol import HeldOut
from .._utils.messages import printable
from ._rest import rest_of
from ._summary import FEWEST_CHECKS

_CLEAR_GAIN = 0.05  # in a small class's average precision, whose estimate is noisy
_LONGEST_NAME = 30


def verdict(helped: bool, with_links: float, without: float) -> str:
    words = "helped" if with_links > without + 0.005 else "made little difference"
    words = words if helped else "did not help"
    return f"The links {words}: {with_links:.1%} right with them, {without:.1%} without"


def describe_links(model: Any, held: HeldOut) -> list[str]:
    if rest_of(model) is not None:  # its accuracies are against labels that were only presumed
        return [f"The links {'helped' if model.uses_links_ else 'did not help'}"]
    accuracies = model.accuracy_with_links_, model.accuracy_without_links_
    sizes, precisions = Counter(held.labels), held.precisions
    largest = max(sizes.values(), default=0)
    gains = {
        name: with_links - without
        for name, (with_links, without) in precisions.items()
        if FEWEST_CHECKS <= sizes[name] <= largest / 2
    }
    if not model.uses_links_ or max(gains.values(), default=0) < _CLEAR_GAIN:
        return [verdict(model.uses_links_, *accuracies)]
    with_links, without = precisions[name := max(gains, key=gains.__getitem__)]
    return [
        f"The links helped: {accuracies[0]:.1%} right with them, {accuracies[1]:.1%} without",
        f"  the average precision of the small class {quoted(str(name))} is {with_links:.0%} with "
        f"them, {without:.0%} without",
    ]


def describe_weights(weights: dict[Any, float], keys: Mapping[Any, Key | None]) -> list[str]:
    """A line for each key and link type, the weightiest first. A saved model has no `Key`."""
    names = sorted({**weights, **keys}, key=lambda name: -weights.get(name, 0))
    if names in ([], [None]):
        return []
    title = "Link types" if not keys else "Keys and link types" if {*names} - {*keys} else "Keys"
    lines = [f"{title}{', each with its weight from 0 to 1' * bool(weights)}:"]
    for name in names:
        parts = [f"{weights.get(name, 0):.2f}"] * bool(weights)
        parts += [_sharing(key)] if (key := keys.get(name)) else []
        shown = "the links file" if name is None else printable(name, _LONGEST_NAME)
        lines.append(f"  {shown}: {'; '.join(parts)}")
    return lines


def _sharing(key: Key) -> str:
    shared = key.sizes[key.sizes > 1]
    if not len(shared):
        why = "no two rows share a value" if len(key.values) else "it is blank"
        return f"it relates nothing, as {why}"
    if shared[0] == len(key.codes):
        return "it relates nothing, as every row has the same value"
    values = (
        f"{len(shared):,} values, up to {shared.max():,} each" if shared[1:].any() else "a value"
    )
    return f"{shared.sum():,} rows share {values}"
