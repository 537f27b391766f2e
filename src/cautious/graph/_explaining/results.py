"""What `explain` gives."""

from dataclasses import dataclass, field
from typing import Any

from ..._base.printable import printable


def percent(probability: float) -> str:
    """No guess is certain."""
    return f"{probability:.0%}".replace("100%", "over 99%")


@dataclass(frozen=True, kw_only=True)
class NodeEvidence:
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

    text: str
    weight: float
    kind: str
    name: Any = None
    value: Any = None
    label: Any = None
    is_known: bool | None = None
    link_type: Any = None


@dataclass(frozen=True, kw_only=True)
class NodeExplanation:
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

    label: Any
    runner_up: Any
    probability: float
    is_known: bool
    attributes: dict[Any, float]
    neighbors: dict[Any, float]
    evidence: tuple[NodeEvidence, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        head = f"{self.label} ({'known' if self.is_known else percent(self.probability)})"
        head += "" if self.runner_up is None else f", not {self.runner_up}"
        lines = (f"{reason.weight:+7.2f}  {reason.text}" for reason in self.evidence)
        return "\n".join(map(printable, [head, *lines]))
