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
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._io.column_types import with_names
from .._online.maxi import MaxI
from .._protocol import OnlineTextClassifier, as_classifier, targets_of
from .._text.unknown_classes import Rows, UnknownClasses, with_chances
from .._utils.extras import missing_extra
from .._utils.labels import check_classes
from .._utils.messages import warn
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
    raise missing_extra(__name__, "dask") from error

__all__ = ["assess", "fit", "predict"]

_FAN_IN = 8  # parts that one task combines, so that the tree is shallow and a task's inputs fit
_METHODS = "predict", "predict_proba", "decision_function", "abstains"
#: What `str` makes of a list, tuple or set of labels.
_PRINTED_LIST = r"""[\[({](['"\d].*)?[\])}]"""


class _Input(NamedTuple):
    """The rows to be scored."""

    collection: Any  # a table has only the columns that are needed
    model_parts: list[Any]  # what the model reads of each partition
    whole_parts: list[Any]  # each partition, with the columns to keep too


def fit(model: MaxI, X: Any, y: Any, **compute: Any) -> MaxI:
    """Return a new model with the same parameters, which has learned every partition.

    Partitions are learned apart and merged in a fixed order, so the result does not depend on the
    workers.

    Parameters
    ----------
    model : MaxI
        It is not changed.
    X, y : collections
        They must be partitioned alike.
    **compute
        Passed to Dask's ``compute``, as in ``scheduler="threads"``.

    Examples
    --------
    >>> import dask.array as da
    >>> X, y = da.from_array([[3, 0], [0, 2]], chunks=1), da.from_array(["a", "b"], chunks=1)
    >>> fit(MaxI(), X, y).classes_.tolist()
    ['a', 'b']
    """
    if not isinstance(model, MaxI):
        raise ValueError(f"only MaxI's shards add up, not those of {type(model).__name__}")
    X_parts = _partitions(X, "X")
    y_parts = _partitions(y, "y")
    if len(X_parts) != len(y_parts):
        raise ValueError(
            f"X has {len(X_parts)} partitions and y has {len(y_parts)}; partition them alike"
        )
    template = _as_shared_task(clone(model))
    shards = [
        dask.delayed(_fit_shard)(template, X_part, y_part)
        for X_part, y_part in zip(X_parts, y_parts, strict=True)
    ]
    fitted = _tree_reduce(_merge_shards, shards).compute(**compute)
    check_classes([label for label, size in fitted._class_sizes().items() if size])
    return fitted


def predict(model: Any, X: Any, *, method: str = "predict", on: Any = None) -> Any:
    """Return a lazy Dask array of the model's predictions.

    Parameters
    ----------
    model : stream model
        It is used as it is now, whatever it learns later. Each worker gets one copy of it.
    X : collection, or the path of Parquet data
    method : str
        ``"predict"``, ``"predict_proba"``, ``"decision_function"`` or ``"abstains"``.
    on : optional
        The column of texts in a table, for a model that does not read records.

    Examples
    --------
    >>> import dask.array as da
    >>> model = MaxI().fit([[3, 0], [0, 2]], ["a", "b"])
    >>> predict(model, da.from_array([[2, 1], [1, 4]], chunks=1)).compute().tolist()
    ['a', 'b']
    """
    if as_classifier(model)._capabilities.takes not in ("texts", "counts"):
        raise ValueError(f"model must be a stream model of cautious, not {type(model).__name__}")
    if method not in _METHODS or not hasattr(model, method):
        raise ValueError(f"{type(model).__name__} cannot answer with {method!r}")
    snapshot = copy.copy(model)
    X, parts, _ = _read_input(model, X, on, keep=[])
    empty_result = _call_method(snapshot, method, [])
    if method == "abstains":
        results = [columns["abstain"] for columns in _assess_parts(snapshot, parts)]
    else:
        shared = _as_shared_task(snapshot)
        results = [dask.delayed(_call_method)(shared, method, part) for part in parts]
    lengths = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(parts)
    blocks = [
        dask.array.from_delayed(result, (length, *empty_result.shape[1:]), meta=empty_result)
        for result, length in zip(results, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)


def assess(model: OnlineTextClassifier, X: Any, *, on: Any = None, keep: Sequence[Any] = ()) -> Any:
    """Return a lazy Dask DataFrame of what the model's `assess` says of all the rows together.

    Parameters
    ----------
    model : TextClassifier or TextTagger
    X : collection, or the path of Parquet data
    on : optional
        As for `predict`.
    keep : sequence
        Columns of a table to copy to the result, such as an id. A table's index is always kept.

    Returns
    -------
    dask.dataframe.DataFrame
        With the columns ``label``, ``confidence``, ``abstain`` and ``reason``, and for a
        `TextTagger` the ``doubtful`` tags.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> texts = dd.from_pandas(pd.Series(["my parcel", "this bill"]), 2)
    >>> assess(model, texts).compute()["label"].tolist()
    ['delivery', 'billing']
    """
    if as_classifier(model)._capabilities.takes != "texts":
        name = type(model).__name__
        raise ValueError(f"model must be a TextClassifier or a TextTagger, not {name}")
    snapshot = copy.copy(model)
    keep = as_list(keep, "keep")
    empty_columns = _result_columns(_predict_part(snapshot, [])[0], None)
    for name in keep:
        if name in empty_columns:
            raise ValueError(f"the result has its own column {name!r}; rename the one in X")
    X, model_parts, whole_parts = _read_input(model, X, on, keep)
    is_table = isinstance(X, dask.dataframe.DataFrame)
    frames = [
        dask.delayed(_as_frame)(columns, part[keep] if is_table else None)
        for columns, part in zip(_assess_parts(snapshot, model_parts), whole_parts, strict=True)
    ]
    meta = _as_frame(empty_columns, dask.dataframe.utils.make_meta(X)[keep] if is_table else None)
    with dask.config.set({"dataframe.convert-string": False}):  # or lists would become strings
        return dask.dataframe.from_delayed(frames, meta, X.divisions if is_table else None)


# Building the task graph


def _read_input(model: Any, X: Any, on: Any, keep: list[Any]) -> _Input:
    """Split the rows into partitions.

    A table is reduced to the columns that are needed, so that no others leave a Parquet file.
    """
    if isinstance(X, str | os.PathLike):
        X = dask.dataframe.read_parquet(os.fspath(X))
    if isinstance(X, dask.dataframe.Series):
        on = "text"
        X = X.to_frame(on)
    names = list(X.columns) if isinstance(X, dask.dataframe.DataFrame) else []
    required = keep if on is None else [on, *keep]
    for name in required:
        if name not in names:
            raise ValueError(f"X has no column {name!r}; its columns are {names}")
    if not names:
        parts = _partitions(X, "X")
        return _Input(X, parts, parts)

    model_columns = _model_columns(model, names) if on is None else [on]
    X = X[list(dict.fromkeys([*model_columns, *keep]))].optimize()
    whole_parts = _partitions(X, "X")
    selection = model_columns if on is None else on  # `on` gives the model a series of texts
    return _Input(X, [part[selection] for part in whole_parts], whole_parts)


def _model_columns(model: Any, names: list[Any]) -> list[Any]:
    """Return those of a table's columns that the model was trained on, or else all of them."""
    known = getattr(model, "columns_", ())
    given_names = with_names({name: name for name in names}, known)
    columns = [given for name, given in given_names.items() if name in known] or names
    reads_plain_texts = model._capabilities.takes == "texts" and model._reads_plain_texts
    if reads_plain_texts and len(columns) > 1:
        raise ValueError(f"the model reads plain texts; name one of the columns {names} with on=")
    return columns


def _partitions(collection: Any, name: str) -> list[Any]:
    """Return a delayed object for each partition.

    The graph is not optimised here. If it were, X and y would each compute a source that they
    share, and if its order varies, rows would get other rows' labels.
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


def _assess_parts(model: OnlineTextClassifier, parts: list[Any]) -> list[Any]:
    """Return each partition's lazy columns, under one set of thresholds for all the rows."""
    shared = _as_shared_task(model)
    results = [dask.delayed(_predict_part, nout=2)(shared, part) for part in parts]
    predictions, samples = map(list, zip(*results, strict=True))
    thresholds = None
    if targets_of(model).any:
        found = dask.delayed(_unknown_classes)(shared, _tree_reduce(_sample_of, samples))
        predictions = [dask.delayed(with_chances)(part, found) for part in predictions]
        traffic = _tree_reduce(_traffic_of, predictions)
        thresholds = dask.delayed(_thresholds_for)(shared, traffic)
    return [dask.delayed(_result_columns)(part, thresholds) for part in predictions]


def _tree_reduce(combine: Callable[..., Any], parts: list[Any]) -> Any:
    """Return the root of a tree of tasks, each of which combines a few neighbours in order."""
    starts = range(0, len(parts), _FAN_IN)
    parts = [dask.delayed(combine)(*parts[start : start + _FAN_IN]) for start in starts]
    return _tree_reduce(combine, parts) if len(parts) > 1 else parts[0]


def _as_shared_task(model: Any) -> Any:
    """Return a model as one node of the graph. Unlike scattered data, it outlives its workers."""
    return dask.delayed(model, traverse=False)


# The tasks, which run on the workers


def _fit_shard(template: MaxI, X: Any, y: Any) -> MaxI:
    has_strings = hasattr(y, "str") and str(y.dtype).startswith("str")
    if has_strings and y.str.fullmatch(_PRINTED_LIST).any():
        raise ValueError(
            "y holds lists of labels that Dask has turned into strings; make the frame under "
            'dask.config.set({"dataframe.convert-string": False})'
        )
    return clone(template).partial_fit(X, y)


def _merge_shards(first: MaxI, *others: MaxI) -> MaxI:
    """Merge into a copy: a task may run again after a worker is lost, so its inputs must last."""
    merged = copy.copy(first)
    for other in others:
        merged.merge(other)
    return merged


def _call_method(model: Any, method: str, X: Any) -> Any:
    """Return a method's result as an array. A tagger gives lists, or a sparse indicator."""
    result = getattr(model._snapshot(), method)(X)
    if sparse.issparse(result):
        return result.toarray()
    return object_array(result) if isinstance(result, list) else result


def _predict_part(model: OnlineTextClassifier, X: Any) -> tuple[Predictions, Rows | None]:
    """Every part waits for the thresholds, so it keeps its probabilities only if they need them."""
    targets, snapshot = targets_of(model), model._snapshot()
    if not targets.any:
        return snapshot._predictions(X).without_probabilities(), None
    predictions, sample = snapshot._part_of_traffic(X)
    return (predictions if targets.max_miss != 1 else predictions.without_probabilities()), sample


def _sample_of(*samples: Rows | None) -> Rows | None:
    """Return the sample of neighbouring parts together, if the model takes samples."""
    taken = [sample for sample in samples if sample]
    return Rows.joined(*taken).sampled() if taken else None


def _unknown_classes(model: OnlineTextClassifier, sample: Rows | None) -> UnknownClasses | None:
    return model._unknown_classes(sample)


def _traffic_of(*parts: Predictions | Array) -> Array:
    """Return the distinct predictions of neighbouring parts, in order. There are at most 2**24."""
    return distinct(*(part.records if isinstance(part, Predictions) else part for part in parts))


def _thresholds_for(model: OnlineTextClassifier, traffic: Array) -> Thresholds:
    thresholds, warnings = model._controller(traffic)._checked_thresholds()
    for message in warnings:
        warn(message)
    return thresholds


def _result_columns(predictions: Predictions, thresholds: Thresholds | None) -> dict[str, Array]:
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
    """Add the columns to those that are `kept`, with the same types in every partition."""
    frame = pandas.DataFrame(index=range(len(columns["label"]))) if kept is None else kept.copy()
    for name, values in columns.items():
        is_text = name == "reason" or values.dtype.kind == "U"
        frame[name] = pandas.Series(values, frame.index, "string" if is_text else values.dtype)
    return frame
