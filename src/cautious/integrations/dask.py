"""Stream models over Dask's partitioned collections.

A collection is a Dask array, DataFrame, Series or bag, or a list of delayed parts such as sparse
matrices. Each partition is whatever the model takes as `X` or `y`. Rows to score may also be the
path of a Parquet file or folder.

Examples
--------
>>> import dask.array as da
>>> from cautious import MaxI
>>> X = da.from_array([[3, 0], [0, 2], [2, 1], [1, 4]], chunks=2)
>>> model = fit(MaxI(), X, da.from_array(["a", "b", "a", "b"], chunks=2))
>>> predict(model, X).compute().tolist()
['a', 'b', 'a', 'b']
"""

import copy
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._online.maxi import MaxI
from .._protocol import OnlineClassifier, as_classifier, targets_of
from .._utils.labels import check_classes
from .._utils.values import as_list, object_array
from ..kernels._structures import Array
from ..kernels._thresholds import Thresholds
from ..selective._monitor import distinct
from ..selective._results import Predictions

try:
    import dask
    import dask.array
    import dask.dataframe
    import pandas
except ImportError as error:
    raise ImportError(
        'this module needs Dask; install it, or the extra: pip install ".[dask]" in a clone'
    ) from error

__all__ = ["assess", "fit", "predict"]

_FAN_IN = 8
_PRINTED_LIST = r"""[\[({](['"\d].*)?[\])}]"""


def fit(model: MaxI, X: Any, y: Any, **compute: Any) -> MaxI:
    """A new model with these settings that has learned every partition.

    `X` and `y` are partitioned alike. Partitions are learned apart and merged in a fixed order, so
    the result does not depend on the workers. `compute` goes to Dask, as does ``scheduler=``.
    """
    if not isinstance(model, MaxI):
        raise ValueError(f"only MaxI's shards add up, not those of {type(model).__name__}")
    rows, labels = _partitions(X, "X"), _partitions(y, "y")
    if len(rows) != len(labels):
        counts = f"X has {len(rows)} partitions and y has {len(labels)}"
        raise ValueError(f"{counts}; partition them alike")
    blank = _once(clone(model))
    shards = [dask.delayed(_learn)(blank, *part) for part in zip(rows, labels, strict=True)]
    fitted = _reduced(_merge, shards).compute(**compute)
    check_classes([label for label, size in fitted._class_sizes().items() if size])
    return fitted


def predict(model: OnlineClassifier, X: Any, *, method: str = "predict", on: Any = None) -> Any:
    """A lazy Dask array of the model's answers, as it is now. Each worker gets one copy of it.

    `method` may also be ``"predict_proba"``, ``"decision_function"`` or ``"abstains"``. `on` names
    the column of texts in a table, for a model that does not read records.
    """
    methods = "predict", "predict_proba", "decision_function", "abstains"
    if as_classifier(model)._capabilities.takes not in ("texts", "counts"):
        raise ValueError(f"model must be a stream model of cautious, not {type(model).__name__}")
    if method not in methods or not hasattr(model, method):
        raise ValueError(f"{type(model).__name__} cannot answer with {method!r}")
    snapshot, (X, parts, _) = copy.copy(model), _rows(model, X, on, [])
    empty, shared = _answer(snapshot, method, []), _once(snapshot)
    if method == "abstains":
        answers = [columns["abstain"] for columns in _judged(snapshot, shared, parts)]
    else:
        answers = [dask.delayed(_answer)(shared, method, part) for part in parts]
    lengths = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(parts)
    blocks = [
        dask.array.from_delayed(own, (n, *empty.shape[1:]), meta=empty)
        for own, n in zip(answers, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)


def assess(model: OnlineClassifier, X: Any, *, on: Any = None, keep: Sequence[Any] = ()) -> Any:
    """A lazy Dask DataFrame of what a text model's own `assess` says of all the rows together.

    Its columns are ``label``, ``confidence``, ``abstain`` and ``reason``, and for a `TextTagger`
    the ``doubtful`` tags. A table's rows keep their index, and the columns in `keep`, such as an
    id. `on` is as for `predict`.
    """
    if as_classifier(model)._capabilities.takes != "texts":
        name = type(model).__name__
        raise ValueError(f"model must be a TextClassifier or a TextTagger, not {name}")
    snapshot, keep = copy.copy(model), as_list(keep, "keep")
    none = _columns(_predict_part(snapshot, []), None)
    if taken := [name for name in keep if name in none]:
        raise ValueError(f"the result has its own column {taken[0]!r}; rename the one in X")
    X, parts, whole = _rows(model, X, on, keep)
    is_table = isinstance(X, dask.dataframe.DataFrame)
    frames = [
        dask.delayed(_as_frame)(columns, part[keep] if is_table else None)
        for columns, part in zip(_judged(snapshot, _once(snapshot), parts), whole, strict=True)
    ]
    meta = _as_frame(none, dask.dataframe.utils.make_meta(X)[keep] if is_table else None)
    with dask.config.set({"dataframe.convert-string": False}):  # or lists would become strings
        return dask.dataframe.from_delayed(frames, meta, X.divisions if is_table else None)


def _rows(
    model: OnlineClassifier, X: Any, on: Any, keep: list[Any]
) -> tuple[Any, list[Any], list[Any]]:
    """The collection, what the model reads of each partition, and the whole partitions.

    A table is cut down to the columns that are needed, so that no others leave a Parquet file.
    """
    if isinstance(X, str | os.PathLike):
        X = dask.dataframe.read_parquet(os.fspath(X))
    if isinstance(X, dask.dataframe.Series):
        X, on = X.to_frame("text"), "text"
    names = [*X.columns] if isinstance(X, dask.dataframe.DataFrame) else []
    for name in keep if on is None else [on, *keep]:
        if name not in names:
            raise ValueError(f"X has no column {name!r}; its columns are {names}")
    if not names:
        return X, (parts := _partitions(X, "X")), parts
    read = [name for name in names if name in getattr(model, "columns_", ())] or names
    reads_plain_texts = model._capabilities.takes == "texts" and model._reads_plain_texts
    if on is None and len(read) > 1 and reads_plain_texts:
        raise ValueError(f"the model reads plain texts; name one of the columns {names} with on=")
    X = X[[*dict.fromkeys([*(read if on is None else [on]), *keep])]].optimize()
    whole = _partitions(X, "X")
    return X, [part[read if on is None else on] for part in whole], whole


def _answer(model: OnlineClassifier, method: str, X: Any) -> Any:
    """As an array. A tagger gives lists, or an indicator that may be sparse."""
    answer = getattr(model._snapshot(), method)(X)
    if sparse.issparse(answer):
        return answer.toarray()
    return object_array(answer) if isinstance(answer, list) else answer


def _judged(model: OnlineClassifier, shared: Any, parts: list[Any]) -> list[Any]:
    """Return each partition's lazy columns, under one set of thresholds for all the rows."""
    predictions = [dask.delayed(_predict_part)(shared, part) for part in parts]
    thresholds = None
    if targets_of(model).any:
        thresholds = dask.delayed(_thresholds_for)(shared, _reduced(_traffic_of, predictions))
    return [dask.delayed(_columns)(part, thresholds) for part in predictions]


def _predict_part(model: OnlineClassifier, X: Any) -> Predictions:
    """Every part waits for the thresholds, so it keeps its probabilities only if they need them."""
    predictions = model._snapshot()._predictions(X)
    return predictions if targets_of(model).max_miss != 1 else predictions.without_probabilities()


def _traffic_of(*parts: Predictions | Array) -> Array:
    """Return the distinct predictions of neighbouring parts, in order. There are at most 2**24."""
    return distinct(*(part.records if isinstance(part, Predictions) else part for part in parts))


def _thresholds_for(model: OnlineClassifier, traffic: Array) -> Thresholds:
    return model._controller(traffic)._checked_thresholds()


def _columns(predictions: Predictions, thresholds: Thresholds | None) -> dict[str, Array]:
    assessment = predictions.assessment(thresholds or Thresholds())
    columns = {
        "label": assessment.labels,
        "confidence": assessment.confidence,
        "abstain": assessment.abstained,
        "reason": assessment.reasons,
    }
    if assessment.doubtful is not None:
        tags = object_array(predictions.classes)[predictions.column_order]
        columns["doubtful"] = object_array([tags[row].tolist() for row in assessment.doubtful])
    return columns


def _as_frame(columns: dict[str, Any], kept: Any) -> Any:
    """With the same types in every partition, whatever it holds."""
    frame = pandas.DataFrame(index=range(len(columns["label"]))) if kept is None else kept.copy()
    for name, values in columns.items():
        is_text = name == "reason" or values.dtype.kind == "U"
        frame[name] = pandas.Series(values, frame.index, "string" if is_text else values.dtype)
    return frame


def _reduced(combine: Callable[..., Any], parts: list[Any]) -> Any:
    """A tree of tasks, each over a few neighbours in order."""
    groups = range(0, len(parts), _FAN_IN)
    parts = [dask.delayed(combine)(*parts[start : start + _FAN_IN]) for start in groups]
    return _reduced(combine, parts) if len(parts) > 1 else parts[0]


def _once(model: Any) -> Any:
    """One node of the task graph. Unlike scattered data, it outlives the workers that hold it."""
    return dask.delayed(model, traverse=False)


def _partitions(collection: Any, name: str) -> list[Any]:
    """Not optimised apart, or X and y would each compute a source that they share, and if its
    order varies, rows would get other rows' labels.
    """
    if isinstance(collection, dask.array.Array):  # a row must be whole
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return collection.to_delayed(optimize_graph=False).ravel().tolist()
    parts = collection
    if hasattr(collection, "to_delayed"):
        parts = collection.to_delayed(optimize_graph=False)
    if not isinstance(parts, list) or not parts or not all(map(dask.is_dask_collection, parts)):
        raise ValueError(f"{name} must be a Dask collection, or a list of delayed parts")
    return parts


def _learn(blank: MaxI, X: Any, y: Any) -> MaxI:
    has_strings = hasattr(y, "str") and str(y.dtype).startswith("str")
    if has_strings and y.str.fullmatch(_PRINTED_LIST).any():
        raise ValueError(
            "y holds lists of labels that Dask has turned into strings; make the frame under "
            'dask.config.set({"dataframe.convert-string": False})'
        )
    return clone(blank).partial_fit(X, y)


def _merge(first: MaxI, *others: MaxI) -> MaxI:
    """A task may be run again after a worker is lost, so it must not change its inputs."""
    merged = copy.copy(first)
    for other in others:
        merged.merge(other)
    return merged
