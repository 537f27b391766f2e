"""How much each link type and each key says of the classes at its ends."""

from typing import Any

import numpy as np

from ...kernels._structures import Array
from .._channels import Channel
from .runs import Runs
from .spreading import Groups, Part, Spreader, link_moments
from .stack import propagate_labels

_CHANCE = 3  # a link type's evidence counts only beyond this many times what chance gives


def link_strengths(
    channels: list[Channel], parts: list[Part], guesses: Array, runs: Runs, threads: int
) -> dict[Any, float]:
    """Relative to the best type. `guesses` are every node's probabilities from its attributes."""
    names = list(dict.fromkeys(name for name, _ in channels))
    if len(names) == 1:
        return dict.fromkeys(names, 1.0)
    guesses, strengths = guesses.copy(), {}
    guesses[runs.rows] = runs.one_hot
    guesses -= guesses.mean(axis=0)
    for name in names:
        at = [c for c, channel in enumerate(channels) if channel.link_type == name]
        spreader = Spreader([channels[c] for c in at], [parts[c] for c in at], {name: 1}, threads)
        # A key is also an attribute, so guesses agree across it whether or not they are right.
        direct = 0 if isinstance(parts[at[0]], Groups) else _agreement(spreader, guesses)
        strengths[name] = max(direct, _reach(spreader, runs), 0)
    best = max(strengths.values())
    return {name: value / best if best else 1.0 for name, value in strengths.items()}


def _agreement(spreader: Spreader, guesses: Array) -> float:
    (moments, most), sizes = link_moments(spreader, guesses), (guesses**2).sum(axis=1)
    chance = 2 * sizes @ spreader.squared(sizes)
    return float(((moments**2).sum() - _CHANCE * chance) / (most + _CHANCE) ** 2)


def _reach(spreader: Spreader, runs: Runs) -> float:
    """Few labels seldom share a link, but they do reach each other in a few hops."""
    prior = runs.prior.astype(np.float32)
    reached = runs.held_out(propagate_labels(spreader, runs, prior))
    truth = (runs.one_hot - prior)[runs.is_held]
    cosine = (reached * truth).sum() / (np.linalg.norm(reached) * np.linalg.norm(truth) + 1e-20)
    return float(max(cosine, 0) ** 2 - _CHANCE / truth.size)
