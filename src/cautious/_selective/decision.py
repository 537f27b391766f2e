"""What a model says of one row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..kernels._cuts import REASONS


def _to_json(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A model's answer for one document or node, from `decide`.

    Attributes
    ----------
    label
        The best guess, or None before anything is learned. For `TextTagger`, a tuple of tags.
    abstain : bool
        True if the guess is not to be trusted.
    reason : str or None
        Why it abstains: "untrained", "no_evidence", "unfamiliar", "unsure" or "class_target".
    ask : bool
        True if the model wants the true label.
    uncertainty : float
        Higher is less sure, on a scale that depends on the model. For `TextClassifier` and a
        `NodeScorer` it is one minus the label's probability. For the others it is infinite for a
        tie, and where the model has nothing to go on.
    ask_probability : float
        The chance that the model would ask.
    classes, scores : tuple
        The classes learned so far, and the score of each. Higher is better. For `TextClassifier`
        and a `NodeScorer` the scores are probabilities.
    audit_weight : float
        How many decisions this one's label stands for in the model's error estimate: one over
        `ask_probability`, or 0 if it has no part in one.
    doubtful : tuple
        For `TextTagger`, the tags whose yes or no is not to be trusted.

    Examples
    --------
    >>> import json
    >>> from cautious import MaxI
    >>> decision = MaxI().decide({3: 1})
    >>> decision
    Decision(label=None, abstain=True, ask=True, uncertainty=inf)
    >>> Decision.from_dict(json.loads(json.dumps(decision.to_dict()))) == decision
    True
    """

    label: Any
    abstain: bool
    ask: bool
    uncertainty: float
    ask_probability: float = field(default=1.0, repr=False)
    classes: tuple[Any, ...] = field(default=(), repr=False)
    scores: tuple[float, ...] = field(default=(), repr=False)
    audit_weight: float = field(default=0.0, repr=False)
    reason: str | None = field(default=None, repr=False, compare=False)
    doubtful: tuple[Any, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The decision as strict JSON data. Infinity becomes the string ``"inf"``."""
        for label in self.classes:
            if not isinstance(label, str | int | float):
                raise ValueError(f"the label {label!r} has no JSON form; use pickle")
        tags = (
            {"label": list(self.label), "doubtful": list(self.doubtful)}
            if type(self.label) is tuple
            else {}
        )
        return {
            "label": self.label,
            "abstain": self.abstain,
            "ask": self.ask,
            "uncertainty": _to_json(self.uncertainty),
            "ask_probability": self.ask_probability,
            "classes": list(self.classes),
            "scores": [_to_json(score) for score in self.scores],
            "audit_weight": self.audit_weight,
            "reason": self.reason,
        } | tags

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Decision":
        """The decision that `to_dict` wrote."""
        try:
            if not isinstance(data["abstain"], bool) or not isinstance(data["ask"], bool):
                raise TypeError("abstain and ask must be booleans")
            if not all(isinstance(data[key], list | tuple) for key in ("classes", "scores")):
                raise TypeError("classes and scores must be lists")
            if len(data["classes"]) != len(data["scores"]):
                raise TypeError("classes and scores differ in length")
            label = tuple(data["label"]) if isinstance(data["label"], list) else data["label"]
            doubtful = tuple(data.get("doubtful", ()))
            named = label + doubtful if type(label) is tuple else () if label is None else (label,)
            if not all(each in data["classes"] for each in named):
                raise TypeError("label is not among the classes")
            if not (float(data["uncertainty"]) >= 0 and 0 <= data["ask_probability"] <= 1):
                raise TypeError("uncertainty or ask_probability is out of range")
            if not 0 <= data["audit_weight"] < math.inf:
                raise TypeError("audit_weight is out of range")
            if data.get("reason") not in REASONS:
                raise TypeError("reason is unknown")
            return cls(
                label=label,
                doubtful=doubtful,
                abstain=data["abstain"],
                ask=data["ask"],
                uncertainty=float(data["uncertainty"]),
                ask_probability=float(data["ask_probability"]),
                classes=tuple(data["classes"]),
                scores=tuple(map(float, data["scores"])),
                audit_weight=float(data["audit_weight"]),
                reason=data.get("reason"),
            )
        except KeyError as error:
            raise ValueError(f"not the result of Decision.to_dict: {error} is missing") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"not the result of Decision.to_dict: {error}") from None


def check_decision(decision: Any) -> None:
    if decision is not None and not isinstance(decision, Decision):
        raise ValueError(
            f"decision must be a Decision, not {type(decision).__name__}; "
            "Decision.from_dict rebuilds one"
        )
