"""The labels as a file, which `cautious text` reads and a spreadsheet will not run."""

import asyncio
import io
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from .._active.log import identity_of
from .._active.pile import write_pile
from .._io.delimited import CsvWriter
from .._io.json_lines import JsonLinesWriter
from .._io.labels import tags_cell
from .._io.outputs import Results, Writer
from .._io.table import as_cell, key_of
from .bodies import MOST_FIELDS
from .lessons import Lesson
from .pile import id_of
from .pool import Pool
from .service import Service

#: Each format's writer and media type.
FORMATS: dict[str, tuple[Any, str]] = {
    "csv": (CsvWriter, "text/csv; charset=utf-8"),
    "jsonl": (JsonLinesWriter, "application/x-ndjson"),
}
_OWN = "id", "label", "labelled_at", "label_source"


def _fields_of(lesson: Lesson) -> dict[str, Any]:
    return {"text": lesson.x} if type(lesson.x) is str else lesson.x


async def labels_as(format: str, service: Service) -> AsyncIterator[bytes]:
    """Oldest first, a page at a time."""
    end, names = service.lessons.end, dict[str, None]()
    for page in service.lessons.pages(0, end):
        if len(names) < MOST_FIELDS:
            names |= dict.fromkeys(name for lesson in page for name in _fields_of(lesson))
        await asyncio.sleep(0)
    writer: Writer = FORMATS[format][0](file := io.BytesIO(), "")
    fields = [*names] or ["text"]
    writer.begin([*_OWN, *(f"input_{own}" if key_of(own) in _OWN else own for own in fields)])
    for page in service.lessons.pages(0, end):
        for lesson in page:
            label = tags_cell(lesson.label) if type(lesson.label) is list else lesson.label
            time = datetime.fromtimestamp(lesson.time, UTC).isoformat(timespec="seconds")
            id, cells = (lesson.note or {}).get("id", lesson.id), _fields_of(lesson)
            writer.write([id, label, time, lesson.source], [as_cell(cells.get(k)) for k in fields])
        yield file.getvalue()
        file.seek(0)
        file.truncate()
        await asyncio.sleep(0)
    yield file.getvalue()


async def pool_as(format: str, service: Service, pool: Pool) -> bytes:
    """What `cautious label --keep -o` writes."""
    pile, answers = pool.pile, {identity_of(own["text"]): own["label"] for own in pool.log}
    corrected: dict[str, tuple[Any]] = {}  # of the file's own labels
    for page in service.lessons.pages():
        changed = (own for own in page if (own.note or {}).get("given", own.label) != own.label)
        corrected |= {own.id.partition("-")[0]: (own.label,) for own in changed}
        await asyncio.sleep(0)
    documents = [
        own._replace(labels=corrected.get(id_of(own.text), own.labels)) if own.labels else own
        for own in pile.documents
    ]
    student: Any = SimpleNamespace(model=await service.keeper.twin(), read=pile.read)
    results = Results(FORMATS[format][0](file := io.BytesIO(), ""), file)
    results.keep(pile.columns, pile.roles)
    await asyncio.to_thread(write_pile, results, student, pile.rows, documents, answers)
    return file.getvalue()
