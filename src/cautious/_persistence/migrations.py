"""The steps from each older format to the next.

A step knows only the two formats, and no class. Its strings are the saved names of fields, which
may differ from the names of the attributes that hold them today.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels._structures import Array
from .archive import from_json
from .schema import State, expect, within

#: Format 1 summed a text model's predictions in bins of uncertainty, so many to each halving.
_N_BINS = 192
_BINS_PER_OCTAVE = 12
_MAX_UNBINNED = 1e5  # rows made from one histogram; only a damaged file has more
_GOLDEN_RATIO = 0.6180339887  # the fractional parts of its multiples are evenly mixed
#: Of format 2's records of predictions, the fields whose neutral value is 0.
_ZERO_FIELDS = (
    "uncertainty",
    "familiarity",
    "is_repeat",
    "is_answered",
    "lacks",
    "key",
    "is_decision",
    "weight",
    "is_wrong",
    "is_change",
    "probability",
)
_TALLIES = "decided", "answered", "checked", "wrong", "checked_squares", "wrong_squares"
#: The scalars of a text model whose name in format 2 does not follow from that in format 1.
_RENAMED_SCALARS = {
    "pace.last": "last_label",
    "budget.peers": "latest",
    "budget.n_placed": "n_ranked",
    "audit.worse": "cusum_worse",
    "audit.better": "cusum_better",
}
#: Of a node in format 3: all are 0 but the last, which says that it has grounds for a prediction.
_NEUTRAL_COVARIATES = np.array([0, 0, 0, 0, 1], np.float32)


def migrated(version: int, description: Any, arrays: dict[str, Array]) -> State:
    """Return the state, in the current format, of a file's description and arrays."""
    if version == 1:
        description = _retag_format_1(description)
    state = from_json({"record": description}, arrays)
    for step in _STEPS[version - 1 :]:
        state = step(state, arrays)
    return state


# From format 1 to format 2


def _retag_format_1(description: Any) -> Any:
    """Return format 1's JSON with the tags of later formats.

    Format 1 tagged each part of a graph model by its type, and listed a matrix's parts in order.
    """

    def convert(saved: Any) -> Any:
        if isinstance(saved, list):
            return [convert(item) for item in saved]
        if not isinstance(saved, dict):
            return saved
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
    inference = old["infer"]
    is_node_classifier = "usual" in inference
    if is_node_classifier:
        for variant in filter(None, [inference["usual"], inference.get("cold")]):
            _upgrade_variant(variant, n_classes=len(old["names"]))
        inference |= dict.fromkeys(("centroids", "traits", "precisions", "unlinked"))
        inference["served_by"] = np.zeros(len(inference["labels"]), np.uint8)
    else:
        inference["encoder"]["tokenizer"] = 1
    return {"classes": old["names"], "inference": inference, "encoder": None}


def _upgrade_variant(variant: State, n_classes: int) -> None:
    """Add format 2's fields to one of a `NodeClassifier`'s stacks and its held-out predictions."""
    stack = variant["stack"]
    stack["features"]["encoder"]["tokenizer"] = 1
    stack["features"]["meanings"] = []
    stack |= dict.fromkeys(("columns", "trees", "rest"))
    for step in stack["rounds"]:
        step["beliefs"] = None
    linear = stack["linear"]
    linear |= {name: {"view": view, "model": model} for name, (view, model) in linear.items()}

    # The probability of a label that was missed is known only between two classes.
    confidence = variant["confidence"]
    of_missed_label = 1 - confidence if n_classes == 2 else np.zeros_like(confidence)
    is_right = variant["guesses"] == variant["labels"]
    variant["of_label"] = np.where(is_right, confidence, of_missed_label)
    variant["traits"] = None


def _stream_from_1(old: State, arrays: dict[str, Array]) -> State:
    table: State = arrays | {"max_memory": old["max_memory"]}
    new = {"classes": old["labels"], "table": table, "tokenizer": 1}
    is_text_classifier = "pace.unit" in arrays
    if not is_text_classifier:
        return new
    table["state"] = {_scalar_name(name): array for name, array in arrays.items()}
    table["state"] |= {"cusum_corrections": np.zeros(()), "corrections": np.zeros(())}
    table["sketches"] = np.zeros(0, np.int64)
    table |= dict.fromkeys(("entries", "tags", "examples"))
    new["monitor"] = _monitor_from_1(arrays)
    return new | dict.fromkeys(("columns", "indicator", "encoder"))


def _scalar_name(old: str) -> str:
    regular = old.removeprefix("pace.").removeprefix("budget.").replace(".", "_")
    return _RENAMED_SCALARS.get(old, regular)


def _monitor_from_1(arrays: dict[str, Array]) -> State:
    """Turn format 1's histograms of predictions back into records, each at its bin's middle."""
    middles = np.array([_bin_middle(number) for number in range(_N_BINS)])
    samples, predictions = [], []
    for is_repeat, kind in enumerate(("new", "repeat")):
        labelled, wrong, squares, latest = (
            within(arrays[f"audit.{kind}.{name}"], 0, 1e100).reshape(_N_BINS)
            for name in ("checked", "wrong", "squares", "latest")
        )
        weights = np.divide(squares, labelled, out=np.ones(_N_BINS), where=labelled * squares > 0)
        right = np.maximum(labelled - wrong, 0)
        for is_wrong, weight_sums in enumerate((right, wrong)):
            for number in _unbinned(weight_sums / weights):
                samples.append((middles[number], is_repeat, max(weights[number], 1), is_wrong))
        for position, number in enumerate(_unbinned(latest)):
            distinct_key = 2 * position + is_repeat
            predictions.append((middles[number], is_repeat, distinct_key, 0))

    tallies = [[arrays[f"audit.{span}.{name}"] for name in _TALLIES] for span in ("ever", "recent")]
    history = {
        "checks": _record_columns(samples, "uncertainty", "is_repeat", "weight", "is_wrong"),
        "older": _record_columns([]),
        "guesses": _record_columns(predictions, "uncertainty", "is_repeat", "key", "guess"),
        "tallies": np.array(tallies),
        "cusum": float(arrays["audit.over"]),
        "n_checked": len(samples),
        "n_unchecked": 0,
    }
    return {
        "guesses": _record_columns([]),
        "checks": _record_columns([]),
        "is_after_fit": False,
        "alarms": np.zeros((3, 3)),
        "history": history,
        "cuts": dict.fromkeys(("uncertainty", "familiarity", "by_class", "ceilings"), np.zeros(2)),
        "clock": np.array([0, 1, 0.0]),  # the thresholds are due to be computed
    }


def _bin_middle(number: int) -> float:
    octave, step = divmod(number, _BINS_PER_OCTAVE)
    return (1 - (step + 0.5) / (2 * _BINS_PER_OCTAVE)) / 2**octave


def _unbinned(counts: Array) -> Array:
    """Return each bin's number, about as many times as its fractional count."""
    expect(counts.sum() < _MAX_UNBINNED, "there are too many predictions")
    whole_counts = np.diff(counts.cumsum().round(), prepend=0).astype(int)
    return np.repeat(np.arange(len(counts)), whole_counts)


def _record_columns(rows: list[Any], *names: str) -> State:
    """Return records by field, given rows of the fields `names`. The other fields are neutral."""
    # A record's position is its age, which must not follow its uncertainty.
    shuffled = np.argsort(np.arange(len(rows)) * _GOLDEN_RATIO % 1)
    given = np.array(rows, np.float32).reshape(len(rows), len(names))[shuffled].T
    zeros = np.zeros(len(rows), np.float32)
    neutral = dict.fromkeys(_ZERO_FIELDS, zeros) | {"guess": zeros - 1, "label": zeros - 1}
    return neutral | dict(zip(names, given, strict=True))


# From format 2 to format 3


def _from_2(state: State, arrays: dict[str, Array]) -> State:
    """No model has an audit or a text's held-out samples, and nodes may have no covariates."""
    learned = state["learned"] or {}
    if learned.get("encoder"):
        learned["encoder"] |= {"version": 1, "commit": None}
    if "monitor" in learned:
        learned["table"]["state"]["accepts_subwords"] = np.zeros(())
        learned["table"]["state"]["ignores_lead"] = np.zeros(())
        learned["labelled_rows"] = learned["remembered_rows"] = learned["weak_evidence"] = None
        learned["monitor"]["history"] |= {"has_weak_labels": False, "scope_odds": None}
        learned["scope_odds_age"] = 0
        learned["counted_boilerplate"] = np.zeros(0, np.int64)
        if columns := learned["columns"]:
            columns |= {"are_canonical": False, "has_met_no_text": _has_row_without_text(columns)}
            columns["vectors"] = {}
            for field in columns["fields"].values():
                field["notation"] = None
        unchanged = {"intercept": 0.0, "slope": 1.0}
        learned["monitor"]["history"] |= {"n_held_out": 0.0, "recalibration": unchanged}
    inference = learned.get("inference", {})
    if "encoder" in inference:
        inference["encoder"]["types"] = {}
    if "usual" not in inference:
        return state
    inference["usual"]["stack"]["features"]["encoder"]["types"] = {}
    inference["audit"] = None
    inference["sample_dates"] = {"columns": {}}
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


def _has_row_without_text(columns: State) -> bool:
    is_text = [field["kind"] == "text" for field in columns["fields"].values()]
    return any(is_text) and bool(np.isnan(columns["sample"][:, is_text, 0]).all(axis=1).any())


#: The first takes format 1 to 2, and so on. The arrays are those that no field referred to.
_STEPS: list[Callable[[State, dict[str, Array]], State]] = [_from_1, _from_2]
