"""Which documents to spend labels on.

Each document earns its share of a label, up to a credit of 20, and each question spends one. So no
stretch of the stream asks for more than its share plus 20. Most questions go to the least sure of
the latest documents, and the rest to a random audit, which gives every document some chance.

`state` is a record of `STATE`, `share` is the budget, and `audited` is the part of the budget that
is spent at random.
"""

from typing import Any

from .blend import clip

#: Uncertainties are ranked as integers of this scale, so that rounding breaks no tie.
FIXED_POINT_ONE = 2**22
MAX_CREDIT = 20.0
#: The credit that the rate of asking steers for. It leaves room for a burst of uncertain
#: documents, and for a lull.
USUAL_CREDIT = 8.0
#: The credit that a question needs: above 1 by more than rounding could ever add.
MIN_CREDIT = 1.001
#: Any credit above the usual is spent over about so many documents.
SURPLUS_DOCUMENTS = 24


def ask_chance(state: Any, uncertainty: float, share: float, audited: float) -> float:
    """Rank a document among the latest, and return its chance of being asked about.

    The rate of asking follows the credit, so that the credit seldom runs out.
    """
    current = int(uncertainty * FIXED_POINT_ONE)
    ring = state["latest"]
    ring[int(state["n_ranked"]) % len(ring)] = current
    state["n_ranked"] += 1
    latest = ring[: int(state["n_ranked"])]
    n_less_sure = int((latest > current).sum())
    n_equal = int((latest == current).sum())

    credit = float(state["credit"])
    surplus = max(credit - USUAL_CREDIT, 0)
    rate = share * clip(credit / USUAL_CREDIT, 0.25, 1) + surplus / SURPLUS_DOCUMENTS
    if rate >= 1:
        return 1.0
    active_rate = rate * (1 - audited)
    active_chance = clip((active_rate * len(latest) - n_less_sure) / n_equal, 0, 1)
    audit_chance = rate * audited / (1 - active_rate)
    return 1 - (1 - active_chance) * (1 - audit_chance)


def spend(state: Any, share: float, chance: float, uniform: float) -> tuple[bool, float]:
    """Earn a document's share, and return whether to ask and the chance that there really was."""
    credit = clip(state["credit"] + share, 0, MAX_CREDIT)
    if share < 1 and credit < MIN_CREDIT:
        chance = 0.0
    asks = uniform < chance
    if asks:
        credit -= 1
        state["n_asked"] += 1
    state["credit"] = credit
    return asks, chance
