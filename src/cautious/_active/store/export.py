"""The stored labels as a table that `cautious text` reads.

The writers escape any cell that a spreadsheet would run as a formula.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from ..._io.labels import tags_cell
from ..._io.outputs import Writer
from ..._io.table import as_cell, key_of
from .labels import LabelStore, StoredLabel

#: A record's fields lie between these. One that has such a name gets the prefix "input_".
_FIRST_COLUMNS = "id", "label", "labelled_at", "label_source"
_LAST_COLUMNS = "annotator", "sampling_probability", "dropped"
OWN_COLUMNS = _FIRST_COLUMNS + _LAST_COLUMNS
_MAX_FIELDS = 1000  # in case every record has fields of its own


def write_labels(
    store: LabelStore, writer: Writer, is_wanted: Callable[[StoredLabel], bool] = bool
) -> Iterator[None]:
    """Write each label with its row, oldest first. It yields after each page, for other work."""
    last_position = store.last_position
    names: dict[str, None] = {}  # in the order in which they first appear
    for page in store.pages(0, last_position):
        if len(names) < _MAX_FIELDS:
            names |= dict.fromkeys(name for stored in page for name in as_record(stored.x))
        yield
    fields = list(names) or ["text"]
    columns = [f"input_{name}" if key_of(name) in OWN_COLUMNS else name for name in fields]
    writer.begin([*_FIRST_COLUMNS, *columns, *_LAST_COLUMNS])
    for page in store.pages(0, last_position):
        for stored in filter(is_wanted, page):
            record = as_record(stored.x)
            last_values = stored.annotator, stored.probability, bool(stored.dropped)
            values = [*(record.get(name) for name in fields), *last_values]
            writer.write(_first_cells(stored), [as_cell(value) for value in values])
        yield


def omission_warning(n_unstored: int) -> str:
    return (
        f"the export lacks the {n_unstored:,} labels that the model was first trained on, which "
        "are not in the store; add their file to it before you train a new model"
    )


def as_record(x: Any) -> dict[str, Any]:
    return {"text": x} if type(x) is str else x


def label_cell(label: Any) -> Any:
    return tags_cell(label) if type(label) is list else label


def _first_cells(stored: StoredLabel) -> list[Any]:
    """A row of a pool has the id from its file."""
    id = (stored.note or {}).get("id", stored.id)
    labelled_at = datetime.fromtimestamp(stored.time, UTC).isoformat(timespec="seconds")
    return [id, label_cell(stored.given), labelled_at, stored.source]
