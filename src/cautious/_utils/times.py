"""Times as seconds since 1970."""

import re
from datetime import UTC, datetime

#: Fewer digits are more likely a year, and would mean all time.
_SECONDS = re.compile(r"[0-9]{10}(\.[0-9]*)?")


def seconds_since_1970(text: str) -> float:
    """Read an ISO 8601 date or time, or a Unix time. One without a zone is in UTC."""
    if _SECONDS.fullmatch(text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        problem = f"must be a date or time, such as 2026-03-01T09:00, not {text!r:.50}"
        raise ValueError(problem) from None
    return timestamp_of(moment)


def timestamp_of(moment: datetime) -> float:
    """Return a moment's seconds since 1970. One without a zone is in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
