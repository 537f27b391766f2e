"""Generate card payments in time order, of which about 3% are fraud. Everything is made up.

`payments` returns any number of them. Run as a script, this file writes `payments.csv`, whose last
week has no labels, and `chargebacks.csv`, which lists every fraud.

No one sign gives fraud away. Thieves use a stolen card in a burst, often from a device that their
ring has used before. But honest people also buy in bursts, share devices and get new ones, and
some fraud comes from the card's own device.
"""

from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-03")
DAYS = 35
BLANK_DAYS = 7  # at the end of payments.csv
DAY = 86_400
FRAUD_SHARE = 0.03
PAYMENTS_PER_CARD = 10
PAYMENTS_PER_MERCHANT = 60
THEFTS_PER_RING = 8

#: Each category's typical amount, its share of honest payments and of fraud, and its memos.
CATEGORIES = {
    "groceries": (35, 0.30, 0.08, ["weekly shop", "fruit and vegetables", "bread and milk"]),
    "dining": (22, 0.22, 0.08, ["lunch for two", "pizza delivery", "coffee and cake"]),
    "clothing": (55, 0.18, 0.18, ["running shoes", "winter coat", "designer bag"]),
    "travel": (120, 0.10, 0.14, ["train ticket", "hotel room", "one way flight"]),
    "electronics": (110, 0.10, 0.27, ["charging cable", "wireless headphones", "new phone"]),
    "digital": (18, 0.10, 0.25, ["monthly subscription", "game credits", "gift card"]),
}
NOTES = ["", ", repeat order", ", paid in app", ", guest checkout"]


def payments(n: int = 6000, seed: int = 0) -> pd.DataFrame:
    """Return `n` labelled payments over five weeks, in time order.

    The columns are `id`, `time`, the keys `card`, `device`, `ip` and `merchant`, then `amount`,
    `category`, `memo`, and `label`, which is "fraud" or "ok". A few devices are missing.
    """
    rng = np.random.default_rng(seed)
    cards = _cards(rng, n // PAYMENTS_PER_CARD + 1)
    n_frauds = round(FRAUD_SHARE * n)
    rows = pd.concat([_honest(rng, cards, n - n_frauds), _fraud(rng, cards, n_frauds)])
    rows = rows.sort_values("seconds", kind="stable", ignore_index=True)
    is_fraud = rows["is_fraud"].to_numpy()
    return pd.DataFrame(
        {
            "id": [f"p{number:05}" for number in range(1, n + 1)],
            "time": START + pd.to_timedelta(rows["seconds"].astype(int), unit="s"),
            "card": _names(rng, "c", rows["card"]),
            "device": _names(rng, "d", rows["device"]).mask(rng.random(n) < 0.03),
            "ip": _names(rng, "ip", rows["ip"]),
            **_purchases(rng, rows["is_thief"].to_numpy()),
            "label": np.where(is_fraud, "fraud", "ok"),
        }
    )


def _cards(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Return each card's share of the payments, and its usual device and IP address."""
    activity = rng.lognormal(0, 0.8, n)
    household = rng.integers(n, size=n)
    shares_device = rng.random(n) < 0.3
    device = np.where(shares_device, n + household, np.arange(n))
    return pd.DataFrame({"share": activity / activity.sum(), "device": device, "ip": household})


def _honest(rng: np.random.Generator, cards: pd.DataFrame, n: int) -> pd.DataFrame:
    """Return honest payments. They come in visits, most of which have only one."""
    card = rng.choice(len(cards), n, p=cards["share"])
    hour = rng.normal(15, 4.5, n) % 24
    visits = _from_home(cards, card, DAY * rng.integers(DAYS, size=n) + 3600 * hour)
    _move(visits, "device", rng.random(n) < 0.15, 2 * len(cards) + card)  # a second device
    _move(visits, "device", rng.random(n) < 0.05, _unused(rng, n))
    _move(visits, "ip", rng.random(n) < 0.2, _unused(rng, n))
    public = -1 - rng.integers(len(cards) // 200 + 1, size=n)  # a library's computer
    is_public = rng.random(n) < 0.02
    _move(visits, "device", is_public, public)
    _move(visits, "ip", is_public, public)
    sizes = rng.choice([1, 2, 3, 4, 5], n, p=[0.84, 0.10, 0.03, 0.02, 0.01])
    return _bursts(rng, visits.assign(is_fraud=False, is_thief=False), sizes)


def _fraud(rng: np.random.Generator, cards: pd.DataFrame, n: int) -> pd.DataFrame:
    """Return fraudulent payments. Each ring is active for some days, with two devices."""
    sizes = rng.choice([1, 2, 3, 4, 5, 7], n, p=[0.25, 0.2, 0.2, 0.15, 0.1, 0.1])
    ring = np.arange(n) // THEFTS_PER_RING
    # Steps of the golden ratio spread the rings evenly over the weeks, however few they are.
    first_day = DAYS * (rng.random() + 0.618 * ring)
    seconds = DAY * ((first_day + rng.uniform(0, 14, n)) % DAYS)
    thefts = _from_home(cards, rng.integers(len(cards), size=n), seconds)
    is_thief = rng.random(n) < 0.85  # otherwise the holder disputes a purchase of their own
    for key, ring_share in ("device", 0.7), ("ip", 0.5):
        of_ring = _unused(rng, (n, 2))[ring, rng.integers(2, size=n)]
        values = np.where(rng.random(n) < ring_share, of_ring, _unused(rng, n))
        _move(thefts, key, is_thief, values)
    thefts = thefts.assign(is_fraud=True, is_thief=is_thief)
    return _bursts(rng, thefts, np.where(is_thief, sizes, 1))


def _from_home(cards: pd.DataFrame, card: np.ndarray, seconds: np.ndarray) -> pd.DataFrame:
    """Return a visit by each card, from its usual device and IP address."""
    usual = cards.loc[card, ["device", "ip"]].reset_index(drop=True)
    return usual.assign(card=card, seconds=seconds)


def _move(visits: pd.DataFrame, key: str, is_moved: np.ndarray, values: np.ndarray) -> None:
    visits[key] = np.where(is_moved, values, visits[key])


def _unused(rng: np.random.Generator, shape: int | tuple[int, int]) -> np.ndarray:
    """Return devices or IP addresses that nobody else has."""
    return rng.integers(2**40, 2**62, shape)


def _bursts(rng: np.random.Generator, visits: pd.DataFrame, sizes: np.ndarray) -> pd.DataFrame:
    """Turn the first visits into `sizes` payments each, as many in all as there are visits."""
    visit = np.repeat(np.arange(len(visits)), sizes)[: len(visits)]
    rows = visits.iloc[visit].reset_index(drop=True)
    gaps = pd.Series(rng.lognormal(np.log(300), 1.2, len(rows)))
    return rows.assign(seconds=(rows["seconds"] + gaps.groupby(visit).cumsum()) % (DAYS * DAY))


def _purchases(rng: np.random.Generator, is_thief: np.ndarray) -> dict[str, object]:
    """Return what was bought, and where. Thieves prefer what is dear and easy to sell."""
    n = len(is_thief)

    def draw(honest: list[float], thieves: list[float]) -> np.ndarray:
        by_thief = rng.choice(len(thieves), n, p=thieves)
        return np.where(is_thief, by_thief, rng.choice(len(honest), n, p=honest))

    typical, honest, thieves, memos = map(list, zip(*CATEGORIES.values(), strict=True))
    category = draw(honest, thieves)
    item = np.array(memos, object)[category, draw([0.45, 0.35, 0.2], [0.25, 0.3, 0.45])]
    note = np.array(NOTES, object)[draw([0.4, 0.15, 0.3, 0.15], [0.35, 0.05, 0.2, 0.4])]
    amount = np.array(typical)[category] * rng.lognormal(np.where(is_thief, 0.5, 0), 0.8)
    is_card_test = is_thief & (rng.random(n) < 0.15)
    per_category = n // PAYMENTS_PER_MERCHANT // len(CATEGORIES) + 1
    rank = (per_category * rng.random(n) ** 2).astype(int)  # a few merchants are much the busiest
    return {
        "merchant": _names(rng, "m", pd.Series(category * per_category + rank)),
        "amount": np.where(is_card_test, rng.uniform(1, 5, n), amount).round(2),
        "category": np.array(list(CATEGORIES))[category],
        "memo": item + note,
    }


def _names(rng: np.random.Generator, prefix: str, values: pd.Series) -> pd.Series:
    """Return a name for each value, which says nothing of how the value was made."""
    codes, distinct = pd.factorize(values)
    names = [f"{prefix}{number}" for number in 1000 + rng.permutation(len(distinct))]
    return pd.Series(np.array(names, object)[codes])


def main() -> None:
    table = payments()
    folder = Path(__file__).parent
    chargebacks = table.loc[table["label"] == "fraud", ["id"]]
    chargebacks.to_csv(folder / "chargebacks.csv", index=False, lineterminator="\n")
    is_recent = table["time"] >= START + pd.Timedelta(days=DAYS - BLANK_DAYS)
    table["label"] = table["label"].mask(is_recent)
    table.to_csv(folder / "payments.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
