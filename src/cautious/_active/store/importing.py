"""Reading an export in JSON Lines back as labels."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._io.column_types import with_names
from ..._io.json_lines import read_objects
from ..._io.sources import Source
from ..._io.table import LONGEST_NAME, clean_label, key_of, listed, quoted, value_of
from ..._utils.messages import warn
from ..._utils.times import seconds_since_1970
from ...kernels._checks import MAX_VALUE
from .export import OWN_COLUMNS, exported_id, field_name
from .labelled_model import GivenLabel, LabelledModel
from .rows import as_record


class Export(NamedTuple):
    """The labels of an export, by line number. Blank rows and dropped classes are left out."""

    name: str
    labels: dict[int, GivenLabel]

    @property
    def has_tags(self) -> bool:
        return any(type(given.label) is list for given in self.labels.values())


def read_export(path: str, encoding: str) -> Export:
    labels = {}
    n_dropped = n_blank = n_weak = 0
    with Source(path, encoding, None) as source:
        is_empty = source.format == "text" and not source.first_line
        if source.format != "jsonl" and not is_empty:
            raise ValueError(
                f"{source.name} is not JSON Lines, which `cautious labels MODEL -o FILE.jsonl` "
                "writes"
            )
        for line, cells in read_objects(source.name, source.lines(), source.n_above, bool):
            own_cells = {key_of(name): cell for name, cell in cells.items()}
            if own_cells.get("dropped") == "true":
                n_dropped += 1
                continue
            if own_cells.get("label_source") == "teacher":
                n_weak += 1
                continue
            try:
                given = _given_label(own_cells, _row(cells))
            except ValueError as error:
                raise ValueError(f"{source.name} line {line}: {error}") from None
            if given.x:
                labels[line] = given
            else:
                n_blank += 1
    if n_blank:
        warn(f"{source.name}: left out {n_blank:,} labels that have no text and no other field")
    if n_dropped:
        warn(f"{source.name}: left out {n_dropped:,} labels that are marked as dropped")
    if n_weak:
        warn(f"{source.name}: left out {n_weak:,} answers of a teacher, which are no true labels")
    return Export(source.name, labels)


def _row(cells: Mapping[str, str]) -> Any:
    """Return the text or record among a line's cells, which may be empty."""
    fields = {
        field_name(name): cell
        for name, cell in cells.items()
        if cell and key_of(name) not in OWN_COLUMNS
    }
    record = {name: value_of(cell) for name, cell in fields.items()}
    for name, value in record.items():
        if isinstance(value, list | dict):
            raise ValueError(f"the field {quoted(name)} is nested")
        if isinstance(value, int | float) and abs(value) > MAX_VALUE:
            raise ValueError(f"the field {quoted(name)} is over the limit of {MAX_VALUE:g}")
    return str(fields["text"]) if list(fields) == ["text"] else record


def _given_label(cells: Mapping[str, str], x: Any) -> GivenLabel:
    label = value_of(cells.get("label"))
    if not all(map(_is_class, label if type(label) is list else [label])):
        raise ValueError(
            f'it needs a "label": a string of 1 to {LONGEST_NAME:,} characters, an integer, or a '
            "list of tags"
        )
    id, annotator = str(cells.get("id", "")), clean_label(cells.get("annotator", ""))
    if not (id + annotator).isprintable():
        raise ValueError('its "id" and "annotator" must be printable')
    try:
        given_at = seconds_since_1970(cells["labelled_at"]) if cells.get("labelled_at") else None
    except ValueError as error:
        raise ValueError(f'"labelled_at" {error}') from None
    return GivenLabel(label, id or None, x, annotator or None, time=given_at)


def _is_class(name: Any) -> bool:
    if isinstance(name, str):
        return 0 < len(clean_label(name)) <= LONGEST_NAME
    return isinstance(name, int) and abs(name) < 2**63


def labels_to_give(export: Export, labelled: LabelledModel) -> Sequence[GivenLabel]:
    """Return an export's labels as a store takes them, without those that it has since changed."""
    stored_by_key = {
        _key(exported_id(stored), stored.x): stored
        for page in labelled.tables.labels.pages()
        for stored in page
    }
    labels = []
    n_outdated = 0
    for line, given in export.labels.items():
        try:
            given = _for_model(given, labelled)
        except ValueError as error:
            raise ValueError(f"{export.name} line {line}: {error}") from None
        stored = stored_by_key.get(_key(given.id, given.x))
        if stored is None:
            labels.append(given)
        elif given.time is not None and given.time < int(stored.time):  # an export has seconds
            n_outdated += 1
        else:
            labels.append(given._replace(id=stored.id, x=None))
    if n_outdated:
        warn(f"{export.name}: left out {n_outdated:,} labels that are older than the stored ones")
    return labels


def _for_model(given: GivenLabel, labelled: LabelledModel) -> GivenLabel:
    """Return a label in the form that the model learns, or raise if it is for another kind."""
    columns = labelled.manager.input_format.columns
    if columns and columns.keys().isdisjoint(with_names(as_record(given.x), columns)):
        raise ValueError(f"the model reads records, with the fields {listed(list(columns))}")
    if type(given.label) is not list:
        return given._replace(label=[given.label]) if labelled.is_multilabel else given
    if not labelled.is_multilabel:
        raise ValueError('"label" is a list, but the model gives one class')
    return given


def _key(id: Any, x: Any) -> tuple[str, str]:
    """Return what a row has in common with its export, in which every blank field is null."""
    fields = {name: value for name, value in as_record(x).items() if value not in (None, "")}
    return str(id), json.dumps(fields, sort_keys=True)
