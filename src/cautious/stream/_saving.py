"""Stream models in a file. The names here are the format: docs/saving.md lists them."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._labels import labels_of
from .._storage import models
from .._storage.tree import Tree, expect, shaped, within
from ..kernels import _checks
from ..kernels._lexicon import LARGEST_UNIT, MIN_MEMORY, STATE, Lexicon, most_rows
from ..kernels._structures import Array
from ..kernels._table import MAX_COLUMNS, SEEN, WordTable, check_n_classes
from ._linear import AROW, PassiveAggressive, Perceptron
from ._locks import lock_of
from ._maxi import MODES, MaxI
from ._memory import Memory
from ._model import StreamModel, declared_classes
from ._text import TextClassifier

KINDS = {k.__name__: k for k in (MaxI, Perceptron, PassiveAggressive, AROW, TextClassifier)}
_FIELDS = "seed", "has_begun", "takes_texts", "hashes_words", "n_columns", "column_names"
_LARGEST = 1e250


def save(model: StreamModel[Any], path: str | os.PathLike[str]) -> None:
    kind, tree = models.kind_of(model, KINDS), Tree({}, {})
    parameters = models.parameters_of(model)
    if parameters.get("classes") is not None:
        parameters["classes"] = list(declared_classes(parameters["classes"]))
    learned = None
    with lock_of(model):
        if (memory := model._memory) is not None:
            model._learner(memory)  # checks the parameters
            state, labels = memory.table.__getstate__(), memory.labels
            learned = {"labels": labels, **{name: getattr(memory, name) for name in _FIELDS}}
    if learned is not None:
        learned["max_memory"] = state.pop("max_memory", None)
        tree.arrays |= _table_arrays(state)
        if isinstance(model, MaxI):
            tree.arrays |= _arrays_for_c(model, labels)
    models.write_model(path, kind, tree, parameters, learned)


def _table_arrays(state: dict[str, Any]) -> dict[str, Array]:
    """Most cells are zero, so a bit for each says which are stored."""
    cells, counters = state.pop("cells"), state.pop("counters")
    is_stored = cells != 0
    return {
        "shape": np.array(cells.shape, np.int64),
        "stored": np.packbits(is_stored, bitorder="little"),
        "cells": cells[is_stored],
        "counters": counters[SEEN:],
        **(dict(_leaves(state.pop("state"))) if "state" in state else {}),
        **state,
    }


def _leaves(record: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name in record.dtype.names or ():
        if record[name].dtype.names:
            yield from _leaves(record[name], f"{prefix}{name}.")
        else:
            yield prefix + name, record[name]


def _arrays_for_c(model: MaxI, labels: list[Any]) -> dict[str, Array]:
    """What a reader would otherwise need a JSON parser for."""
    names = "".join(str(label).replace("\0", "\\0") + "\0" for label in labels)
    return {
        "mode": np.array(MODES.index(model.mode), np.int32),
        "threshold": np.array(model.threshold, np.float64),
        "class_names": models.as_bytes(names),
    }


def load(kind: str, arrays: dict[str, Array]) -> StreamModel[Any]:
    tree = Tree(arrays, {})
    model, learned = models.read_model(KINDS[kind], tree)
    if learned is None:
        return model
    labels, is_text = learned["labels"], isinstance(model, TextClassifier)
    check_n_classes(len(labels))
    expect(all(labels_of(label) == (label,) for label in labels), "a label is no single value")
    table = _lexicon(arrays, len(labels), learned) if is_text else _word_table(arrays, len(labels))
    memory: Memory[Any] = Memory(table, _checks.whole_number(learned["seed"], "seed", 0, 2**64 - 1))
    memory.index = {label: number for number, label in enumerate(labels)}
    expect(len(memory.index) == len(labels), "a label is repeated")
    for name in ("has_begun", "takes_texts", "hashes_words"):
        setattr(memory, name, _checks.switch(learned[name], name))
    if learned["n_columns"] is not None:
        memory.n_columns = _checks.whole_number(learned["n_columns"], "n_columns", 1, MAX_COLUMNS)
    if learned["column_names"] is not None:
        memory.column_names = tuple(learned["column_names"])
        expect(len(memory.column_names) == memory.n_columns, "the columns' names are too few")
    expect(
        table.cells.shape[1] == model._new_table().cells.shape[1], "the table is another model's"
    )
    if isinstance(model, MaxI):
        within(table.cells, 0, 2**62)
    model._learner(memory)
    if memory.takes_texts or memory.hashes_words:
        models.check_tokenizer(tree)
    model._memory = memory
    return model


def _shared_state(arrays: dict[str, Array], n_classes: int, dtype: Any) -> dict[str, Any]:
    n_rows, n_planes, width = within(shaped(arrays["shape"], np.int64, 3), 0, 2**31).tolist()
    expect(n_rows > 0 and 1 <= n_planes <= 3, "the table has the wrong shape")
    size = n_rows * n_planes * width
    bits = shaped(arrays["stored"], np.uint8, -(-size // 8))
    is_stored = np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)
    cells = np.zeros(size, dtype)
    cells[is_stored] = shaped(arrays["cells"], dtype, int(np.count_nonzero(is_stored)))
    expect(not cells[: n_planes * width].any(), "the row of unseen words is not zero")
    counters = within(shaped(arrays["counters"], np.int64, 2), 0, 2**62)
    return {
        "cells": cells.reshape(n_rows, n_planes, width),
        "sizes": within(shaped(arrays["sizes"], np.float64, n_classes), 0, 2**62),
        "declared": shaped(arrays["declared"], np.bool_, n_classes),
        "counters": np.r_[n_rows, n_classes, counters],
    }


def _distinct_keys(keys: Array, state: dict[str, Any]) -> Array:
    ordered = np.sort(shaped(keys, np.int32, len(state["cells"]))[1:])
    expect((ordered[1:] != ordered[:-1]).all(), "a word has two rows")
    return keys


def _word_table(arrays: dict[str, Array], n_classes: int) -> WordTable:
    state = _shared_state(arrays, n_classes, np.float64)
    expect(state["cells"].shape[2] == n_classes, "the table has the wrong shape")
    within(state["cells"], -_LARGEST, _LARGEST)
    state["column_of"] = within(_distinct_keys(arrays["column_of"], state), 0, MAX_COLUMNS - 1)
    table = object.__new__(WordTable)
    table.__setstate__(state)
    return table


def _lexicon(arrays: dict[str, Array], n_classes: int, learned: dict[str, Any]) -> Lexicon:
    state = _shared_state(arrays, n_classes, np.float32)
    cells, max_memory = state["cells"], learned["max_memory"]
    state["max_memory"] = _checks.whole_number(max_memory, "max_memory", MIN_MEMORY)
    expect(cells.shape[1:] == (2, n_classes + 1), "the table has the wrong shape")
    expect(len(cells) <= most_rows(max_memory, n_classes), "the table is over its limit")
    within(cells[:, 0, 1:], -1e25, 1e25)
    for amounts in (cells[:, 0, 0], cells[:, 1, 0]):
        within(amounts, 0, 1e25)
    within(cells[:, 1, 1:], 0, 1e15)
    state["keys"] = _distinct_keys(arrays["keys"], state)
    for name in ("masses", "norms"):
        state[name] = within(shaped(arrays[name], np.float64, n_classes), 0, 1e30)
    state["state"] = np.zeros((), STATE)
    for name, leaf in _leaves(state["state"]):
        is_signed = name.startswith(("blend.", "calibration.shifts", "budget.credit", "pace.last"))
        highest = 1e25 if name.startswith(("blend.", "pace.", "budget.")) else 1e100
        leaf[...] = within(
            shaped(arrays[name], leaf.dtype, *leaf.shape), -highest * is_signed, highest
        )
    within(state["state"]["pace"]["unit"], 1, 2 * LARGEST_UNIT)
    within(state["state"]["budget"]["n_placed"], 0, 2**62)
    within(state["state"]["budget"]["n_asked"], 0, 2**62)
    table = object.__new__(Lexicon)
    table.__setstate__(state)
    return table
