"""The saved form of a text model's table, to and from what it pickles."""

from typing import Any

import numpy as np

from ..._storage import schema
from ...kernels import _checks
from ...kernels._reference.text.lists import room_for
from ...kernels._tables import LARGEST_UNIT, STATE, TAG
from .._table import MAX_COUNT, packed, unpacked
from . import lists
from .capacity import FEWEST_ROWS, MIN_MEMORY, capacity

#: What each number of a saved state may be.
_RANGES = dict.fromkeys(STATE.names or (), (0.0, 1e25)) | {
    **dict.fromkeys(("blend_weights", "blend_curvature", "calibration_shifts"), (-1e25, 1e25)),
    **dict.fromkeys(("last_label", "credit"), (-1.0, 1e25)),
    **dict.fromkeys(("n_ranked", "n_asked"), (0.0, MAX_COUNT)),
    "unit": (1.0, 2 * LARGEST_UNIT),
}


def dump(state: dict[str, Any]) -> dict[str, Any]:
    tags = None if state["tags"] is None else state["tags"][:, None].view(np.float64)
    numbers = {name: state["state"][name] for name in _RANGES}
    entries = state["entries"] and dict(zip(lists.SAVED, state["entries"], strict=True))
    return packed(state) | {"state": numbers, "tags": tags, "entries": entries}


def load(saved: Any, n_classes: int, *, of_tags: bool) -> dict[str, Any]:
    """csrc/text/text_load.c holds the numbers that it reads to the same ranges."""
    has_lists = saved["entries"] is not None
    state = unpacked(saved, n_classes, (2, 1 if has_lists else n_classes + 1), np.float32, "keys")
    cells = schema.within(state["cells"], -1e25, 1e25)
    schema.within(cells[:, :, 0], 0, 1e25)
    schema.within(cells[:, 1, 1:], 0, 1e15)
    limit = state["max_memory"] = _checks.whole_number(saved["max_memory"], "limit", MIN_MEMORY)
    most = capacity(limit, n_classes, has_lists)
    schema.expect(max(len(cells), FEWEST_ROWS) <= most.rows, "the table is over its limit")
    state["entries"] = state["tags"] = None
    state["examples"] = saved["examples"]
    if has_lists:
        state["entries"] = lists.restored(saved["entries"], len(cells), n_classes)
        schema.expect(room_for(state["entries"][0]).sum() <= most.entries, "it has too many lists")
    if of_tags:
        tags = schema.array(np.float64, n_classes, 6, low=-1e25, high=1e25).load(saved["tags"], {})
        schema.within(tags[:, [1, 3, 4, 5]], 0, 1e25)
        state["tags"] = np.ascontiguousarray(tags).view(TAG)[:, 0]
    for name in ("masses", "norms"):
        part = schema.array(np.float64, n_classes, low=0, high=1e30)
        state[name] = part.load(saved[name], {})
    state["sketches"] = schema.array(np.int64, None).load(saved["sketches"], {})
    state["state"] = np.zeros((), STATE)
    for name, (low, high) in _RANGES.items():
        part = schema.array(STATE[name].base, *STATE[name].shape, low=low, high=high)
        state["state"][name] = part.load(saved["state"][name], {})
    return state
