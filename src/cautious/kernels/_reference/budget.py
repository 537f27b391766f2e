"""Which documents to spend labels on.

Each document earns its share of a label, up to a credit of 20, and each question spends one. So no
stretch of the stream asks for more than its share plus 20. Most questions go to the least sure of
the latest documents, and the rest to a random audit, which gives every document some chance.
"""

from typing import Any

from .._lexicon import PEERS

WHOLE = 2**22  # an uncertainty of 1
MOST_CREDIT, USUAL_CREDIT = 20.0, 8.0


def _clip(x: float, low: float, high: float) -> float:
    return min(max(float(x), low), high)


def ask_chance(budget: Any, uncertainty: float, share: float, audited: float) -> float:
    """Place a document among the latest, and give its chance of being asked about.

    The rate of asking follows the credit, so that the credit seldom runs out.
    """
    own = int(uncertainty * WHOLE)
    budget["peers"][int(budget["n_placed"]) % PEERS] = own
    budget["n_placed"] += 1
    peers = budget["peers"][: min(int(budget["n_placed"]), PEERS)]
    n_less_sure, n_equal = int((peers > own).sum()), int((peers == own).sum())
    credit = float(budget["credit"])
    spare = _clip(credit - USUAL_CREDIT, 0, MOST_CREDIT) / 24
    rate = share * _clip(credit / USUAL_CREDIT, 0.25, 1) + spare
    if rate >= 1:
        return 1.0
    doubted = rate * (1 - audited)
    audit = rate * audited / (1 - doubted)
    doubt = _clip((doubted * len(peers) - n_less_sure) / n_equal, 0, 1)
    return 1 - (1 - doubt) * (1 - audit)


def spend(budget: Any, share: float, chance: float, uniform: float) -> tuple[bool, float]:
    """Earn a document's share. Returns whether to ask, and the chance that there really was."""
    credit = _clip(budget["credit"] + share, 0, MOST_CREDIT)
    if share < 1 and credit < 1.001:  # more than rounding could ever add
        chance = 0.0
    asks = uniform < chance
    budget["credit"] = credit - asks
    budget["n_asked"] += asks
    return asks, chance
