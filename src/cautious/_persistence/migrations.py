"""From each older format to the next. A step knows only the two formats, and no class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels._structures import Array
from .archive import from_json
from .schema import State, expect, within

_RECORD_FIELDS = (
    "uncertainty familiarity is_repeat is_answered lacks key is_decision weight is_wrong is_change "
    "probability"
)

#: Of a node in format 3: all are 0 but the last, which says that it has grounds for a prediction.
_NEUTRAL_COVARIATES = np.array([0, 0, 0, 0, 1], np.float32)


def migrated(version: int, description: Any, arrays: dict[str, Array]) -> State:
    """The state, in the current format, of a file's description and arrays."""
    state = from_json({"record": _as_records(description) if version == 1 else description}, arrays)
    for step in _STEPS[version - 1 :]:
        state = step(state, arrays)
    return state


def _as_records(description: Any) -> Any:
    """Format 1 tagged each part of a graph model by its type, and a matrix's parts by place."""

    def convert(saved: Any) -> Any:
        if not isinstance(saved, dict):
            return [*map(convert, saved)] if isinstance(saved, list) else saved
        ((tag, content),) = saved.items()
        if tag == "csr":
            content = dict(zip(("data", "indices", "indptr", "shape"), content, strict=True))
        if not isinstance(content, dict):
            return {tag: convert(content)}
        fields = {name: convert(field) for name, field in content.items()}
        return {"record": {"type": tag.removeprefix("trained "), **fields}}

    parameters = {name: convert(value) for name, value in description["parameters"].items()}
    learned = convert(description["learned"])
    return description | {"parameters": {"record": parameters}, "learned": learned}


def _from_1(state: State, arrays: dict[str, Array]) -> State:
    old = state["learned"]
    if old is not None:
        new = _graph_from_1(old) if "infer" in old else _stream_from_1(old, arrays)
        state["learned"] = old | new
    return state


def _graph_from_1(old: State) -> State:
    infer = old["infer"]
    for variant in filter(None, [infer.get("usual"), infer.get("cold")]):
        variant["stack"]["features"]["encoder"]["tokenizer"] = 1
        variant["stack"]["features"]["meanings"] = []
        variant["stack"] |= dict.fromkeys(("columns", "trees", "rest"))
        for step in variant["stack"]["rounds"]:
            step["beliefs"] = None
        linear = variant["stack"]["linear"]
        linear |= {name: {"view": view, "model": model} for name, (view, model) in linear.items()}
        # The probability of a label that was missed is known only between two classes.
        confidence, is_right = variant["confidence"], variant["guesses"] == variant["labels"]
        missed = (1 - confidence) * (len(old["names"]) == 2)
        variant["of_label"] = np.where(is_right, confidence, missed)
        variant["traits"] = None
    if "usual" in infer:
        infer |= dict.fromkeys(("centroids", "traits", "precisions", "unlinked"))
        infer["served_by"] = np.zeros(len(infer["labels"]), np.uint8)
    else:
        infer["encoder"]["tokenizer"] = 1
    return {"classes": old["names"], "inference": infer, "encoder": None}


def _stream_from_1(old: State, arrays: dict[str, Array]) -> State:
    new = {"classes": old["labels"], "table": arrays | {"max_memory": old["max_memory"]}}
    new["tokenizer"] = 1
    if "pace.unit" not in arrays:
        return new
    names = {"pace.last": "last_label", "budget.peers": "latest", "budget.n_placed": "n_ranked"}
    names |= {"audit.worse": "cusum_worse", "audit.better": "cusum_better"}
    new["table"]["state"] = {
        names.get(name, name.removeprefix("pace.").removeprefix("budget.").replace(".", "_")): array
        for name, array in arrays.items()
    }
    new["table"]["state"] |= {"cusum_corrections": np.zeros(()), "corrections": np.zeros(())}
    new["table"] |= {
        "sketches": np.zeros(0, np.int64),
        "entries": None,
        "tags": None,
        "examples": None,
    }
    return new | {
        "monitor": _monitor_from_1(arrays),
        "columns": None,
        "indicator": None,
        "encoder": None,
    }


def _monitor_from_1(arrays: dict[str, Array]) -> State:
    """Format 1 summed guesses in 192 bins of uncertainty. Deal them out again, one to a row."""
    middles = np.array([(1 - (b % 12 + 0.5) / 24) / 2 ** (b // 12) for b in range(192)])
    checks, guesses = [], []
    for is_repeat, kind in enumerate(("new", "repeat")):
        checked, wrong, squares, latest = (
            within(arrays[f"audit.{kind}.{name}"], 0, 1e100).reshape(192)
            for name in ("checked", "wrong", "squares", "latest")
        )
        weights = np.divide(squares, checked, out=np.ones(192), where=checked * squares > 0)
        for is_wrong, sums in enumerate((np.maximum(checked - wrong, 0), wrong)):
            bins = _dealt(sums / weights)
            checks += [(middles[b], is_repeat, max(weights[b], 1), is_wrong) for b in bins]
        guesses += [
            (middles[b], is_repeat, 2 * n + is_repeat, 0) for n, b in enumerate(_dealt(latest))
        ]

    def columns(rows: list[Any], *names: str) -> State:
        mixed = np.argsort(np.arange(len(rows)) * 0.6180339887 % 1)  # since age goes by place
        known = np.array(rows, np.float32).reshape(len(rows), len(names))[mixed].T
        zeros = np.zeros(len(rows), np.float32)
        blank = dict.fromkeys(_RECORD_FIELDS.split(), zeros) | {
            "guess": zeros - 1,
            "label": zeros - 1,
        }
        return blank | dict(zip(names, known, strict=True))

    tally = "decided", "answered", "checked", "wrong", "checked_squares", "wrong_squares"
    tallies = [[arrays[f"audit.{span}.{name}"] for name in tally] for span in ("ever", "recent")]
    history = {
        "checks": columns(checks, "uncertainty", "is_repeat", "weight", "is_wrong"),
        "older": columns([]),
        "guesses": columns(guesses, "uncertainty", "is_repeat", "key", "guess"),
        "tallies": np.array(tallies),
        "cusum": float(arrays["audit.over"]),
        "n_checked": len(checks),
        "n_unchecked": 0,
    }
    cuts = dict.fromkeys(("uncertainty", "familiarity", "by_class", "ceilings"), np.zeros(2))
    entries: State = {"guesses": columns([]), "checks": columns([]), "is_after_fit": False}
    entries["alarms"] = np.zeros((3, 3))
    return entries | {
        "history": history,
        "cuts": cuts,
        "clock": np.array([0, 1, 0.0]),
    }  # a review is due


def _dealt(counts: Array) -> Array:
    """Each bin, about as many times as its count."""
    expect(counts.sum() < 1e5, "there are too many guesses")
    return np.repeat(
        np.arange(len(counts)), np.diff(counts.cumsum().round(), prepend=0).astype(int)
    )


def _from_2(state: State, arrays: dict[str, Array]) -> State:
    """Only `NodeClassifier` has changed. One that began in format 1 has no covariates."""
    inference = (state["learned"] or {}).get("inference", {})
    if "usual" not in inference:
        return state
    has_covariates = inference["traits"] is not None
    inference["has_covariate"] = np.full(len(_NEUTRAL_COVARIATES), has_covariates)
    if has_covariates:
        inference["cold_rule"] = {"region": 1 / 8, "graph": 0.0}
        return state
    # Such a model chose its cold stack for the whole graph, and not node by node.
    inference["cold_rule"] = {"region": 0.0, "graph": 1 / 4}
    inference["precisions"] = np.zeros((len(state["learned"]["classes"]), 2))
    for part in filter(None, [inference, inference["usual"], inference["cold"]]):
        part["traits"] = np.tile(_NEUTRAL_COVARIATES, (len(part["labels"]), 1))
    return state


#: The first takes format 1 to 2, and so on. The arrays are those that no field referred to.
_STEPS: list[Callable[[State, dict[str, Array]], State]] = [_from_1, _from_2]
