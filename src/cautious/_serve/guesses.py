"""What the model now makes of some texts, with no change to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels._structures import Floats
from ..stream import TextTagger
from ..stream._text.serving import Brief
from ..stream._text.teaching import class_sizes

N_KEYS = 9  # a shortlist goes on the number keys


class Guess(NamedTuple):
    label: Any  # None before anything is learned, and a list for a tagger
    confidence: float
    ranked: list[tuple[Any, float]]  # the likeliest classes, with their probabilities


def guesses_of(model: Any, X: Sequence[Any]) -> list[Guess]:
    are_tags = isinstance(model, TextTagger)
    if not X or not (classes := [*class_sizes(model)]):
        return [Guess([] if are_tags else None, 0.0, []) for _ in X]
    probabilities: Floats = model.predict_proba(X)
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :N_KEYS]
    shares = np.take_along_axis(probabilities, order, axis=1).tolist()
    ranked = [
        [(classes[k], share) for k, share in zip(*row, strict=True)]
        for row in zip(order.tolist(), shares, strict=True)
    ]
    if not are_tags:
        return [Guess(*own[0], own) for own in ranked]
    yeses = probabilities >= model.cuts_
    confidence = np.where(yeses, probabilities, 1 - probabilities).prod(axis=1).tolist()
    tags = [[classes[k] for k in np.flatnonzero(row)] for row in yeses]
    return [*map(Guess, tags, confidence, ranked)]


def shortlist_of(ranked: Sequence[tuple[Any, float]], rule: tuple[float, float]) -> list[Any]:
    """By a `shortlist_rule`."""
    (least, total), listed, before = rule, list[Any](), 0.0
    for label, share in ranked:
        if listed and (not share or (share < least and before >= total)):
            break
        listed.append(label)
        before += share
    return listed


def shortlist_for(decision: Brief, rule: tuple[float, float]) -> list[Any]:
    """A tagger's has the tags that it gives or doubts."""
    label, classes, scores = decision.label, decision.classes, decision.scores
    if type(label) is tuple:
        share_of = dict(zip(classes, scores, strict=True))
        calls = dict.fromkeys(label + decision.doubtful)
        return sorted(calls, key=lambda tag: -share_of.get(tag, 0))
    if label is None:
        return []
    least, total = rule
    if 1 - decision.uncertainty >= total:  # so only the first rule can list another
        if decision.uncertainty < least:
            return [label]
        order = [k for k, share in enumerate(scores) if share >= least]
    else:
        order = [*range(len(scores))]
    order.sort(key=scores.__getitem__, reverse=True)
    return shortlist_of([(classes[k], scores[k]) for k in order[:N_KEYS]], rule) or [label]


def spelt(label: Any) -> Any:
    """For the page, since JavaScript would round a large integer."""
    if isinstance(label, list | tuple):
        return [*map(str, label)]
    return None if label is None else str(label)
