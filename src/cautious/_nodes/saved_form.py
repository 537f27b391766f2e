"""The saved form of a fitted NodeClassifier. An axis of length 1 is the one run that is kept."""

from typing import Any

import numpy as np

from .._features.attributes import ENCODER
from .._graph.links import CHANNEL
from .._persistence.schema import (
    FLAG,
    NUMBER,
    POSITIONS,
    SEED,
    VALUE,
    Part,
    array,
    checked,
    kind,
    listed,
    mapped,
    one_of,
    optional,
    position,
    record,
    size,
)
from ..kernels import _checks
from ..kernels._structures import Forest
from .blend import Blend
from .covariates import N_COVARIATES, UNLINKED, ColdRule
from .features import Basis, DenseColumns, Features, Flags, Meaning, Reals, Words
from .inference import Stacked, Variant
from .messages import Beliefs
from .pu_learning import Rest
from .ridge import Linear
from .stack import LinkModel, OnView, Round, Stack
from .trees import MAX_DEPTH, Trees

_BY_COLUMN, _BY_CLASS = array(np.float64, "columns"), array(np.float32, 1, "classes")
_TO_CLASSES = array(np.float32, 1, None, "classes")
_WEIGHTING = one_of(
    words=kind(Words, idf=_BY_COLUMN),
    flags=kind(Flags, sources=POSITIONS, scale=NUMBER, holes=POSITIONS),
    reals=kind(
        Reals, scale=NUMBER, centre=_BY_COLUMN, spread=_BY_COLUMN, bends=POSITIONS, holes=POSITIONS
    ),
)
_MEANING = record(Meaning, column=VALUE, mean=array(np.float32, None, low=-1, high=1), scale=NUMBER)
_BASIS = record(
    Basis, mean=array(np.float32, "n"), directions=optional(array(np.float32, "n", None))
)
_LINKS = record(
    LinkModel, channels=listed(CHANNEL, "n"), units=listed(NUMBER, "n"), strengths=mapped(NUMBER)
)
_LINEAR = record(Linear, weights=array(np.float32, None, 1, "classes"), offset=_BY_CLASS)
_BLEND = record(
    Blend,
    weights=mapped(array(np.float32, 1)),
    matrices=mapped(_TO_CLASSES),
    structure=_TO_CLASSES,
    bias=_BY_CLASS,
)
_BELIEFS = record(
    Beliefs,
    shares=_LINEAR,
    covariance=record(
        Linear, weights=array(np.float32, None, 1, 1), offset=array(np.float32, 1, 1)
    ),
)
_ROUND = record(
    Round,
    centre=_BY_CLASS,
    affinities=listed(_TO_CLASSES),
    beliefs=optional(_BELIEFS),
    blend=_BLEND,
)
_FOREST = record(
    Forest,
    values=array(np.float32, "splits", low=-1e6, high=1e6),
    thresholds=array(np.float32, "splits"),
    columns=array(np.int32, "splits", low=0, high="columns"),
    children=array(np.int32, "splits", 2, low=0, high="splits"),
    roots=array(np.int32, "trees", low=0, high="splits"),
    depths=array(np.int32, "trees", low=0, high=MAX_DEPTH),
    classes=array(np.int32, "trees", low=0, high="classes"),
)
_SHARE = checked(_checks.real_number, 1e-12, 1)
_HELD = array(np.int32, "held", low=0, high="classes")
_READING = {
    "features": record(
        Features, encoder=ENCODER, weightings=listed(_WEIGHTING), meanings=listed(_MEANING)
    ),
    "basis": optional(_BASIS),
    "columns": optional(
        record(DenseColumns, components=optional(array(np.float32, None, None)), plain=POSITIONS)
    ),
}


def _stack(**fields: Any) -> Stack:
    unread: dict[str, Any] = dict.fromkeys(_READING)
    return Stack(**unread | fields)


def _variant(**reading: Part) -> Part:
    """How attributes are read is saved once, with the usual stack."""
    stack = record(
        _stack,
        prior=array(np.float32, "classes"),
        **reading,
        links=optional(_LINKS),
        linear=mapped(record(OnView, view=VALUE, model=_LINEAR)),
        blend=_BLEND,
        rounds=listed(_ROUND),
        trees=optional(record(Trees, width=size("columns"), forest=_FOREST, blend=_BLEND)),
        rest=optional(record(Rest, label=position("classes"), drawn=_SHARE, labelled=_SHARE)),
    )
    return record(
        Variant,
        stack=stack,
        confidence=array(np.float64, "held", low=0, high=1),
        guesses=_HELD.at("predicted"),
        labels=_HELD,
        of_label=array(np.float64, "held", low=0, high=1),
        traits=array(np.float32, "held", N_COVARIATES).at("covariates"),
    )


STACKED = record(
    Stacked.of,
    usual=_variant(**_READING),
    cold=optional(_variant()),
    unlinked=optional(_variant()),
    centroids=optional(array(np.float32, "classes", None)),
    seed=SEED,
    fingerprint=VALUE,
    labels=array(np.int32, "nodes", low=-1, high="classes"),
    probabilities=array(np.float32, "nodes", "classes", low=0),
    served_by=array(np.uint8, "nodes", low=0, high=UNLINKED),
    traits=array(np.float32, "nodes", N_COVARIATES).at("covariates"),
    accuracies=listed(NUMBER, 2, tuple),
    precisions=array(np.float64, "classes", 2, low=0, high=1),
    class_links=array(np.float64, "channels", "classes", "classes", low=0),
    outgoing=listed(FLAG, "channels"),
    cold_rule=record(ColdRule, region=NUMBER, graph=NUMBER),
    has_covariate=array(np.bool_, N_COVARIATES),
)
