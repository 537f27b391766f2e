"""Numbers as spreadsheets write them."""

import math
import re
from collections.abc import Collection
from datetime import UTC, datetime

#: What stands for a missing number. In a column of anything else, these are ordinary values.
MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})

_DRESSING = re.compile(r"^([+-]?)[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_CODE = re.compile(r"0\d+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group}' ]\d\d\d)+|(?=[{mark}]\d))"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def number_in(cell: str, mark: str) -> float | None:
    """The cell's value under a decimal mark: NaN if it is missing, and None if it is no number."""
    if cell.casefold() in MISSING:
        return math.nan
    text = re.sub(r"\s", " ", cell.replace("\u2212", "-").replace("\u2019", "'"))
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = f"-{text[1:-1]}"
    text = _DRESSING.sub(r"\1", text)
    if text.lstrip("+-").casefold() in ("inf", "infinity"):
        return math.inf
    if not _FORMS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))


def has_codes(cells: Collection[str]) -> bool:
    """Whether any has a leading zero, as postcodes do and quantities do not."""
    return any(map(_CODE.fullmatch, cells))


def seconds_in(cell: str) -> float | None:
    """The moment of an ISO date. Any other order of day and month would be a guess."""
    if cell.casefold() in MISSING:
        return math.nan
    if not _DATE.match(cell):
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
