"""The schema of a saved `EventClassifier`."""

from typing import Any

import numpy as np

from .._features.forests import FOREST
from .._graph.keys import Key
from .._io.cells import DATE_ORDERS
from .._io.column_types import NOTATION, check_notation
from .._io.frames import Items
from .._io.times import FORM_NAMES, LATEST
from .._persistence.models import TOKENIZER
from .._persistence.schema import (
    CLASSES,
    COUNT,
    POSITIONS,
    VALUE,
    Part,
    State,
    array,
    expect,
    listed,
    mapped,
    numbered,
    optional,
    record,
    size,
    within,
)
from .._utils.values import object_array
from .attributes import KINDS, Attribute
from .fitted import Fitted
from .history import Archive, History
from .key_lists import MAX_KEYS
from .summaries import N_SCALES, Plan
from .tables import Events, Layout, Lookup, Reader
from .training import Trees
from .verdicts import Samples


def _one_of(choices: Any) -> Part:
    def load(saved: Any, _: Any) -> Any:
        expect(saved in choices, "a field has an unknown value")
        return saved

    return Part(load)


def _with_blanks(dtype: Any, *shape: int | str | None) -> Part:
    """An array that may hold NaN."""
    numbers = array(dtype, *shape)

    def load(saved: Any, sizes: Any) -> Any:
        return np.where(np.isnan(saved), np.nan, numbers.load(np.nan_to_num(saved), sizes))

    return Part(load, numbers.dump)


def _key(values: list[Any], codes: Any) -> Key:
    expect(all(value for value in values if type(value) is Items), "a key has an empty list")
    return Key(codes, object_array(values))


def _attribute(**fields: Any) -> Attribute:
    check_notation(fields["kind"], fields["notation"])
    return Attribute(**fields)


_KEY_CELL = Part(
    lambda saved, _: Items(saved) if type(saved) is list else saved,
    lambda cell: list(cell) if type(cell) is Items else cell,
)
_TIMES = array(np.float64, "rows", low=-2 * LATEST, high=2 * LATEST)
_SCALES = array(np.float64, N_SCALES, low=1e-300)
_EVENTS = record(
    Events,
    times=_TIMES,
    keys=listed(
        record(
            _key,
            values=listed(_KEY_CELL, "values"),
            codes=array(np.int32, "rows", low=-1, high="values"),
        )
    ),
    values=array(np.float32, "rows", None),
)
_LAYOUT = record(
    Layout,
    keys=listed(VALUE),
    attributes=listed(
        record(
            _attribute,
            name=VALUE,
            kind=_one_of(KINDS),
            levels=numbered(),
            tokenizer=TOKENIZER,
            notation=NOTATION,
        )
    ),
    unused=listed(VALUE),
    followed=array(np.int64, "followed", low=0),
    scaling=array(np.float64, 3, "followed"),
)
_SAMPLES = record(
    Samples,
    probabilities=array(np.float64, "samples", "classes", low=0, high=1.001),
    labels=array(np.int32, "samples", low=0, high="classes"),
    weights=array(np.float64, "samples", low=1),
)
_FORM = record(
    dict,
    classes=CLASSES,
    reader=record(
        Reader,
        time=VALUE,
        form=optional(_one_of(FORM_NAMES)),
        layout=_LAYOUT,
        orders=mapped(_one_of((None, *DATE_ORDERS))),
        streams=mapped(_LAYOUT),
        lookups=mapped(
            record(
                Lookup,
                layout=_LAYOUT,
                row_of=numbered("rows"),
                cells=_with_blanks(np.float64, "rows", None),
            )
        ),
    ),
    domains=listed(COUNT),
    scales=_SCALES,
    related_scales=mapped(_SCALES),
    label_values=_with_blanks(np.float32, "classes", None),
    trees=record(Trees, width=size("columns"), forest=FOREST, priors=array(np.float64, "classes")),
    history=record(
        Archive,
        known_at=_TIMES,
        events=_EVENTS,
        labels=array(np.int32, "rows", low=-1, high="classes"),
        probabilities=array(np.float32, "rows", "classes", low=0, high=1),
        ids=listed(VALUE),
        id_rows=POSITIONS,
        related=Part(lambda saved, _: mapped(_EVENTS).load(saved, {}), mapped(_EVENTS).dump),
    ),
    most_rows=COUNT,
    is_required=array(np.bool_, None),
    held_out=_SAMPLES,
    tested_times=array(np.float64, 2),
    sample_sets=listed(_SAMPLES),
    n_unused_verdicts=COUNT,
)
_PLAIN_FIELDS = "classes", "reader", "trees", "most_rows", "is_required", "held_out", "tested_times"


def dump(fitted: Fitted) -> State:
    plan = fitted.history.plan
    return _FORM.dump(
        {name: getattr(fitted, name) for name in _PLAIN_FIELDS}
        | {
            "domains": plan.domains,
            "scales": plan.scales,
            "related_scales": {name: scales for name, (*_, scales) in plan.related.items()},
            "label_values": plan.label_values,
            "history": fitted.history.archive(),
            "sample_sets": fitted.sample_sets(),
            "n_unused_verdicts": fitted.n_unused_verdicts,
        }
    )


def restore(learned: State) -> Fitted:
    """Build a model from its saved form. The kernels trust every shape that is checked here."""
    saved = _FORM.load(learned, {})
    reader, archive, domains = saved["reader"], saved["history"], saved["domains"]
    plan = Plan.of_reader(
        reader, domains, saved["scales"], saved["related_scales"], saved["label_values"]
    )
    expect(0 < len(domains) == len(reader.layout.keys) <= MAX_KEYS, "its keys are malformed")
    expect(plan.label_values.shape[1] > 0, "its classes are malformed")
    expect(archive.related.keys() == reader.streams.keys(), "a related table is missing")
    tables = [(archive.events, reader.layout)]
    tables += [(archive.related[name], layout) for name, layout in reader.streams.items()]
    for events, layout in tables:
        within(layout.followed, 0, len(layout.meanings) - 1)
        shape = len(events.keys), events.values.shape[1]
        expect(
            layout.keys and shape == (len(layout.keys), len(layout.followed)),
            "a table is malformed",
        )
    for lookup in reader.lookups.values():
        is_joined = len(lookup.layout.keys) == 1 and lookup.layout.keys[0] in reader.layout.keys
        expect(
            is_joined and lookup.cells.shape[1] == len(lookup.layout.meanings),
            "a table is malformed",
        )
    n_cells = len(reader.meanings)
    expect(saved["trees"].width == len(plan.features) + n_cells, "its trees read other columns")
    expect(len(saved["is_required"]) == len(domains) + n_cells, "its columns are malformed")
    expect(
        saved["sample_sets"]
        and all(len(s.labels) for s in [saved["held_out"], *saved["sample_sets"]]),
        "it has no calibration samples",
    )
    within(archive.id_rows, 0, len(archive.labels) - 1)
    return Fitted(
        **{name: saved[name] for name in _PLAIN_FIELDS},
        history=History.of(plan, archive),
        n_unused_verdicts=saved["n_unused_verdicts"],
        _sample_sets=saved["sample_sets"],
    )
