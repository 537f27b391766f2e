"""The cells of `--why`."""

from typing import Any

from .._protocol import Explanation
from .._utils.messages import printable

TOP = 4  # of each kind of evidence, so that a cell can be read at a glance
_LEAST = 0.005  # less would be written as zero
_LONGEST_EXAMPLE = 80


def cells(why: Explanation, *, shows_nearest: bool = True) -> tuple[Any, str]:
    """The runner-up, and the evidence for the label over it."""
    terms = [(reason.text, reason.weight) for reason in why.evidence]
    parts = [f"{name} {odds:+.2f}" for name, odds in terms if abs(odds) >= _LEAST]
    if shows_nearest:
        parts += nearest(why)
    return why.runner_up, "; ".join(parts)


def nearest(why: Explanation) -> list[str]:
    """The learned text that is nearest in meaning, if the model keeps any."""
    if not why.examples:
        return []
    text, label, similarity = why.examples[0]
    labels = ", ".join(map(str, label)) or "no tags" if isinstance(label, tuple) else label
    opening = printable(" ".join(text.split()), _LONGEST_EXAMPLE)
    return [f'nearest: "{opening}" ({labels}, {similarity:.2f})']
