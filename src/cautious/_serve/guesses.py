"""What the model now makes of some texts, with no change to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..kernels._structures import Floats
from ..selective._results import BriefDecision
from ..selective._rules import ShortlistRule

N_KEYS = 9  # the page offers the likeliest classes on the number keys


class Guess(NamedTuple):
    label: Any  # None before anything is learned, and a list for a tagger
    confidence: float
    ranked: list[tuple[Any, float]]  # the likeliest classes, with their probabilities
    shortlist: list[Any]


def guesses_of(model: Any, X: Sequence[Any], rule: ShortlistRule) -> list[Guess]:
    are_tags = model._capabilities.is_multilabel
    if not X or not (classes := [*model._class_sizes()]):
        return [Guess([] if are_tags else None, 0.0, [], []) for _ in X]
    probabilities: Floats = model.predict_proba(X)
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :N_KEYS]
    shares = np.take_along_axis(probabilities, order, axis=1).tolist()
    ranked = [
        [(classes[k], share) for k, share in zip(*row, strict=True)]
        for row in zip(order.tolist(), shares, strict=True)
    ]
    shortlists = rule.apply(probabilities, classes)
    if not are_tags:
        return [Guess(*own[0], own, listed) for own, listed in zip(ranked, shortlists, strict=True)]
    yeses = probabilities >= model.cuts_
    confidence = np.where(yeses, probabilities, 1 - probabilities).prod(axis=1).tolist()
    tags = [[classes[k] for k in np.flatnonzero(row)] for row in yeses]
    return [*map(Guess, tags, confidence, ranked, shortlists)]


def shortlists_for(decisions: Sequence[BriefDecision], rule: ShortlistRule) -> list[list[Any]]:
    """Return a shortlist for each of one model's decisions, which all have the same classes."""
    shortlists: list[list[Any]] = []
    longer = []
    for position, decision in enumerate(decisions):
        if type(decision.label) is tuple:
            shortlists.append(_given_or_doubted(decision))
        elif decision.label is None:
            shortlists.append([])
        else:
            shortlists.append([decision.label])
            if not rule.lists_one(1 - decision.uncertainty):
                longer.append(position)
    if longer:
        probabilities = np.array([decisions[position].scores for position in longer])
        listed = rule.apply(probabilities, decisions[longer[0]].classes)
        for position, labels in zip(longer, listed, strict=True):
            shortlists[position] = labels
    return shortlists


def _given_or_doubted(decision: BriefDecision) -> list[Any]:
    """Return a tagger's shortlist, the likeliest tag first."""
    probability_of = dict(zip(decision.classes, decision.scores, strict=True))
    tags = dict.fromkeys(decision.label + decision.doubtful)
    return sorted(tags, key=lambda tag: -probability_of.get(tag, 0))


def spelt(label: Any) -> Any:
    """For the page, since JavaScript would round a large integer."""
    if isinstance(label, list | tuple):
        return [*map(str, label)]
    return None if label is None else str(label)
