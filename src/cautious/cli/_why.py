"""The cells of `--why`."""

from typing import Any

from .._base.printable import printable
from ..graph import NodeExplanation
from ..stream import TextExplanation

TOP = 4  # of each kind of evidence, so that a cell can be read at a glance
_LEAST = 0.005  # less would be written as zero
_SHARE = 0.1  # of a node's strongest reason. Its reasons are long, so lesser ones are left out
_LONGEST_EXAMPLE = 80


def cells(why: TextExplanation | NodeExplanation, *, shows_nearest: bool = True) -> tuple[Any, str]:
    """The runner-up, and the evidence for the label over it."""
    if isinstance(why, TextExplanation):
        terms = [*why.words_for.items(), *why.words_against.items(), ("(meaning)", why.meaning)]
    else:
        terms = [(reason.text, reason.weight) for reason in why.evidence]
        least = _SHARE * max((abs(weight) for _, weight in terms), default=0)
        terms = [(text, weight) for text, weight in terms if abs(weight) >= least]
    parts = [f"{name} {odds:+.2f}" for name, odds in terms if abs(odds) >= _LEAST]
    if shows_nearest and isinstance(why, TextExplanation):
        parts += nearest(why)
    return why.runner_up, "; ".join(parts)


def nearest(why: TextExplanation) -> list[str]:
    """The learned text that is nearest in meaning, if the model keeps any."""
    if not why.examples:
        return []
    text, label, similarity = why.examples[0]
    labels = ", ".join(map(str, label)) or "no tags" if isinstance(label, tuple) else label
    opening = printable(" ".join(text.split()), _LONGEST_EXAMPLE)
    return [f'nearest: "{opening}" ({labels}, {similarity:.2f})']
