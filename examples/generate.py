"""Write the example files. All of their content is made up here, from phrase lists and a seed."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

TICKETS = {
    "billing": (
        [
            "my card",
            "the invoice",
            "last month's bill",
            "my subscription",
            "the receipt",
            "a refund",
        ],
        ["was charged twice", "shows the wrong amount", "includes a fee", "costs more than agreed"],
    ),
    "delivery": (
        ["my parcel", "the courier", "the package", "my order", "the shipment", "the box"],
        ["went to the wrong address", "is stuck at the depot", "came two weeks late", "got lost"],
    ),
    "login": (
        ["my password", "the reset link", "the sign-in code", "my username", "my profile"],
        ["is rejected", "has expired", "locks me out", "says access denied"],
    ),
    "bug": (
        ["the app", "the search page", "the export button", "the latest update", "the editor"],
        ["crashes on start", "freezes my phone", "shows a blank screen", "throws error 500"],
    ),
}
VAGUE = ["it", "something", "my account", "everything"], ["does not work", "is wrong", "never came"]
OPENINGS = ["", "", "Hello, ", "Hi team, ", "Urgent: ", "Since Monday ", "Once again "]
ENDINGS = [".", "!", ". Please help.", ". What can I do?", ", and I need it today.", ". Thanks."]

PLANS = {"free": (1, 3), "pro": (2, 40), "enterprise": (30, 900)}  # and their seats
SUBJECTS = ["Help", "A question", "Problem", "Please look at this"]
OUTAGE = date(2025, 10, 1)  # an update, after which there are more bugs

FIELDS = {
    "astronomy": ["galaxies", "orbits", "comets", "telescopes", "dark matter", "pulsars"],
    "biology": ["proteins", "enzymes", "bacteria", "genomes", "cell walls", "mutations"],
    "economics": ["markets", "inflation", "auctions", "wages", "tariffs", "interest rates"],
}
COMMON = ["growth", "networks", "noise", "stability", "rare events", "cycles", "large samples"]
TITLES = ["A model of {} and {}", "Measuring {} from {}", "On {} under {}", "Notes on {} with {}"]

N_ACCOUNTS = 5000
N_FRAUDS = 100
N_ARRIVALS = 100
REVIEWED = 0.5  # the share of the accounts that have a label, drawn at random
EMAILS = "webmail", "work", "disposable"
KEYS = "device", "card", "address"
CARD = KEYS.index("card")
ADDRESS = KEYS.index("address")


def write(name: str, header: str, rows: list[tuple[object, ...]]) -> None:
    with Path(__file__).with_name(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def ticket(rng: random.Random, number: int) -> tuple[object, ...]:
    label = rng.choice(list(TICKETS))
    parts = zip(TICKETS[label], VAGUE, strict=True)
    subject, trouble = (
        rng.choice(clear if rng.random() < 0.6 else vague) for clear, vague in parts
    )
    text = f"{rng.choice(OPENINGS)}{subject} {trouble}{rng.choice(ENDINGS)}"
    return f"t{number}", text[0].upper() + text[1:], label if number % 5 else ""


def request(rng: random.Random, number: int) -> tuple[object, ...]:
    """A row of a support desk's export. Its plan and its date say something of its label."""
    plan = rng.choice(list(PLANS))
    opened = date(2025, 1, 1) + timedelta(number * 365 // 601)
    odds = [  # of billing, delivery, login and bug
        0.1 if plan == "free" else 2,
        1,
        2 if plan == "free" else 0.3,
        3.3 if opened > OUTAGE else 0.3,
    ]
    label, other = rng.choices(list(TICKETS), odds, k=2)
    topics = [label, other] if other != label and rng.random() < 0.2 else [label]
    subject = rng.choice(TICKETS[label][0] if rng.random() < 0.5 else SUBJECTS)
    clauses = [" ".join(rng.choice(phrases) for phrases in TICKETS[topic]) for topic in topics]
    if rng.random() < 0.4:
        clauses[0] = " ".join(rng.choice(phrases) for phrases in VAGUE)
    opening = rng.choice(OPENINGS)
    ending = rng.choice(ENDINGS)
    body = f"{opening}{', and '.join(clauses)}{ending}"
    is_urgent = "Urgent" in opening or "today" in ending
    tags = [*topics, "urgent"] if is_urgent else topics
    given = (label, "|".join(tags)) if number % 5 else ("", "")
    texts = (text[0].upper() + text[1:] for text in (subject, body))
    return f"{number:04}", *texts, plan, rng.randint(*PLANS[plan]), opened, *given


def population(rng: random.Random) -> list[tuple[str, list[str]]]:
    """Each account's true class and keys. Sharing alone proves nothing: most who share are ok."""
    numbers = {key: iter(rng.sample(range(10_000, 100_000), 3 * N_ACCOUNTS)) for key in KEYS}

    def group(label: str, size: int, *shares: float, pool: int = 1) -> None:
        """For each key, the chance that a member takes a value from the group's own pool."""
        by_key = [[f"{key[0]}{next(numbers[key])}" for _ in range(pool + size)] for key in KEYS]
        for member in range(pool, pool + size):
            places = [rng.randrange(pool) if rng.random() < share else member for share in shares]
            keys = [values[place] for values, place in zip(by_key, places, strict=True)]
            people.append((label, keys))

    people: list[tuple[str, list[str]]] = []
    while len(people) < 0.85 * N_FRAUDS:  # rings, with a few devices, cards and drop addresses
        size = rng.randint(4, 12)
        group("fraud", size, 0.8, 0.5, 0.5, pool=1 + size // 6)
    while len(people) < N_FRAUDS:
        group("fraud", 1, 0, 0, 0)
    frauds = people[:]
    group("ok", 120, 0.1, 0.2, 1)  # an office
    group("ok", 25, 1, 0, 0)  # a library's computer
    while len(people) < N_ACCOUNTS + N_ARRIVALS:  # households
        group("ok", rng.choices([1, 2, 3, 4, 5], [60, 22, 10, 6, 2])[0], 0.4, 0.3, 0.95)
    for _, keys in rng.sample(frauds, N_FRAUDS // 6):  # a stolen card is its owner's too
        _, victim_keys = rng.choice(people[N_FRAUDS:])
        victim_keys[CARD] = keys[CARD]
    _, office_keys = people[N_FRAUDS]
    for _, keys in rng.sample(frauds, 3):
        keys[ADDRESS] = office_keys[ADDRESS]
    return rng.sample(people, N_ACCOUNTS + N_ARRIVALS)


def account(rng: random.Random, number: int, label: str, keys: list[str]) -> tuple[object, ...]:
    is_fraud = label == "fraud"
    email = rng.choices(EMAILS, [70, 8, 22] if is_fraud else [72, 24, 4])[0]
    first_order = round(rng.lognormvariate(4.3 if is_fraud else 3.7, 0.8), 2)
    declined = sum(rng.random() < (0.2 if is_fraud else 0.06) for _ in range(4))
    keys = [value if rng.random() > 0.05 else "" for value in keys]  # some were not recorded
    return f"u{number:04}", email, first_order, declined, *keys


def write_accounts(rng: random.Random) -> None:
    people = population(rng)
    header = f"email first_order declined {' '.join(KEYS)}"
    rows = [account(rng, number, *person) for number, person in enumerate(people, 1)]
    pairs = [(row, label) for row, (label, _) in zip(rows, people, strict=True)]
    labelled = []
    for (account_id, *columns), label in pairs:
        is_reviewed = rng.random() < REVIEWED
        labelled.append((account_id, label if is_reviewed else "", *columns))
    write("accounts.csv", f"id label {header}", labelled[:N_ACCOUNTS])
    write("arrivals.csv", f"id {header}", rows[N_ACCOUNTS:])
    write("frauds.csv", "id", [row[:1] for row, label in pairs if label == "fraud"])


def main() -> None:
    rng = random.Random(0)
    write("tickets.csv", "id text label", [ticket(rng, number) for number in range(1, 401)])

    fields = [rng.choice(list(FIELDS)) for _ in range(300)]
    papers = []
    citations = []
    for i, field in enumerate(fields):
        topics = (rng.choice(FIELDS[field] if rng.random() < 0.3 else COMMON) for _ in range(2))
        title = rng.choice(TITLES).format(*topics)
        papers.append((f"p{i}", field if i % 2 else "", title, rng.randint(4, 30)))
        peers = [j for j, other in enumerate(fields) if other == field]
        cited = {rng.choice(peers if rng.random() < 0.75 else range(300)) for _ in range(2)} - {i}
        citations += [(f"p{i}", f"p{j}") for j in sorted(cited)]
    write("papers.csv", "id label title pages", papers)
    write("citations.csv", "source target", citations)

    rng = random.Random(1)
    header = "id subject body plan seats opened label tags"
    write("desk.csv", header, [request(rng, number) for number in range(1, 601)])

    write_accounts(random.Random(2))


if __name__ == "__main__":
    main()
