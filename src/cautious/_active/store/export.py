"""The stored labels as a table that `cautious text` reads.

A teacher's answer goes in the column of weak labels, so that nothing takes it for a person's.
The writers escape any cell that a spreadsheet would run as a formula.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from ..._io.label_cells import tags_cell
from ..._io.outputs import Writer, write_rows
from ..._io.table import as_cell, key_of
from .labels import LabelStore, StoredLabel
from .rows import as_record

#: A record's fields lie between these. One that has such a name gets the prefix.
_FIRST_COLUMNS = "id", "label", "labelled_at", "label_source"
_LAST_COLUMNS = "annotator", "sampling_probability", "dropped", "weak_label"
OWN_COLUMNS = _FIRST_COLUMNS + _LAST_COLUMNS
_FIELD_PREFIX = "input_"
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
    columns = [_FIELD_PREFIX + name if key_of(name) in OWN_COLUMNS else name for name in fields]
    writer.begin([*_FIRST_COLUMNS, *columns, *_LAST_COLUMNS])
    for page in store.pages(0, last_position):
        rows = (_row(stored, fields) for stored in filter(is_wanted, page))
        write_rows(writer, rows, n_kept=len(fields) + len(_LAST_COLUMNS))
        yield


def _row(stored: StoredLabel, fields: list[str]) -> list[Any]:
    record = as_record(stored.x)
    last_values = stored.annotator, stored.probability, bool(stored.dropped)
    weak_label = stored.given if stored.source == "teacher" else None
    values = [*(record.get(name) for name in fields), *last_values, weak_label]
    return [*_first_cells(stored), *map(as_cell, values)]


def omission_warning(n_unstored: int) -> str:
    return (
        f"the export lacks the {n_unstored:,} labels that the model was first trained on, which "
        "are not in the store; add their file to it before you train a new model"
    )


def field_name(column: str) -> str:
    """Return the name of the field that a column of an export holds."""
    name = column.removeprefix(_FIELD_PREFIX)
    return name if key_of(name) in OWN_COLUMNS else column


def exported_id(stored: StoredLabel) -> Any:
    """Return a label's id in an export. A row of a pool has the id from its file."""
    return (stored.note or {}).get("id", stored.id)


def label_cell(label: Any) -> Any:
    return tags_cell(label) if type(label) is list else label


def _first_cells(stored: StoredLabel) -> list[Any]:
    labelled_at = datetime.fromtimestamp(stored.time, UTC).isoformat(timespec="seconds")
    label = None if stored.source == "teacher" else label_cell(stored.given)
    return [exported_id(stored), label, labelled_at, stored.source]
