"""Exporting the labels or the pool as a file that `cautious text` reads.

The writers escape any cell that a spreadsheet would run as a formula.
"""

import asyncio
import io
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from .._active.label_log import text_key
from .._active.labelled_pool import write_labelled_pool
from .._io.delimited import CsvWriter
from .._io.documents import Document
from .._io.json_lines import JsonLinesWriter
from .._io.labels import tags_cell
from .._io.outputs import Results, Writer
from .._io.table import as_cell, key_of
from .label_store import LabelStore, StoredLabel
from .pool import Pool, pool_id
from .schemas import MAX_FIELDS
from .service import Service

ExportFormat: TypeAlias = Literal["csv", "jsonl"]

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
#: These come first. A record's field that has one of their names gets the prefix "input_".
_LABEL_COLUMNS = "id", "label", "labelled_at", "label_source"


async def export_labels(store: LabelStore, format: ExportFormat) -> AsyncIterator[bytes]:
    """Yield a file of every label with its row, oldest first, a page at a time."""
    last_position = store.last_position
    fields = await _field_names(store, last_position)
    columns = [f"input_{name}" if key_of(name) in _LABEL_COLUMNS else name for name in fields]
    buffer = io.BytesIO()
    writer = _open_writer(buffer, format)
    writer.begin([*_LABEL_COLUMNS, *columns])
    for page in store.pages(0, last_position):
        for stored in page:
            record = _as_record(stored.x)
            writer.write(_label_cells(stored), [as_cell(record.get(name)) for name in fields])
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()
        await asyncio.sleep(0)
    yield buffer.getvalue()


async def export_pool(service: Service, pool: Pool, format: ExportFormat) -> bytes:
    """Return the file that `cautious label --keep -o` would write."""
    file = pool.file
    logged_labels = {text_key(entry["text"]): entry["label"] for entry in pool.log}
    documents = await _corrected_documents(service.labels, pool)
    model = await service.manager.private_copy()
    buffer = io.BytesIO()
    results = Results(_open_writer(buffer, format), buffer)
    results.keep(file.columns, file.role_keys)
    await asyncio.to_thread(
        write_labelled_pool, results, model, file.read, file.rows, documents, logged_labels
    )
    return buffer.getvalue()


def _open_writer(buffer: io.BytesIO, format: ExportFormat) -> Writer:
    return CsvWriter(buffer, "") if format == "csv" else JsonLinesWriter(buffer, "")


def _as_record(x: Any) -> dict[str, Any]:
    return {"text": x} if type(x) is str else x


async def _field_names(store: LabelStore, last_position: int) -> list[str]:
    """Return the fields of the labelled rows, in the order in which they first appear."""
    names: dict[str, None] = {}
    for page in store.pages(0, last_position):
        if len(names) < MAX_FIELDS:
            names |= dict.fromkeys(name for stored in page for name in _as_record(stored.x))
        await asyncio.sleep(0)
    return list(names) or ["text"]


def _label_cells(stored: StoredLabel) -> list[Any]:
    """Return the cells of `_LABEL_COLUMNS`. A row of a pool has the id from its file."""
    id = (stored.note or {}).get("id", stored.id)
    label = tags_cell(stored.label) if type(stored.label) is list else stored.label
    labelled_at = datetime.fromtimestamp(stored.time, UTC).isoformat(timespec="seconds")
    return [id, label, labelled_at, stored.source]


async def _corrected_documents(store: LabelStore, pool: Pool) -> list[Document]:
    """Return the pool's documents, with any corrections to the labels that its file gave."""
    corrections: dict[str, Any] = {}
    for page in store.pages():
        for stored in page:
            if (stored.note or {}).get("given", stored.label) != stored.label:
                id_of_first_copy = stored.id.partition("-")[0]
                corrections[id_of_first_copy] = stored.label
        await asyncio.sleep(0)

    def corrected(document: Document) -> Document:
        if document.labels and (id := pool_id(document.text)) in corrections:
            return document._replace(labels=(corrections[id],))
        return document

    return [corrected(document) for document in pool.file.documents]
