"""The saved form of a fitted `NodeClassifier`.

A keyword is a field's name in the file, and never changes; ``.at`` gives its name in the code where
that differs. An axis of length 1 is that of the folds, of which only the last is kept.
"""

from typing import Any

import numpy as np

from .._features.attributes import ENCODER
from .._features.forests import FOREST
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
from .blend import Blend
from .covariates import N_COVARIATES, UNLINKED, ColdRule
from .features import (
    Basis,
    ColumnEmbedding,
    DenseColumns,
    Features,
    FlagWeighting,
    RealWeighting,
    WordWeighting,
)
from .inference import Audit, FittedStacks, Variant
from .messages import MessageModel
from .pu_learning import PUCorrection
from .ridge import Linear
from .sample_dates import SampleDates
from .stack import LinkModel, Round, Stack, ViewModel
from .trees import Trees

_BY_COLUMN = array(np.float64, "columns")
_BY_CLASS = array(np.float32, 1, "classes")
_TO_CLASSES = array(np.float32, 1, None, "classes")
_HELD_OUT_CLASSES = array(np.int32, "held", low=0, high="classes")
_SHARE = checked(_checks.real_number, 1e-12, 1)

_WEIGHTING = one_of(
    words=kind(WordWeighting, idf=_BY_COLUMN),
    flags=kind(FlagWeighting, sources=POSITIONS, scale=NUMBER, holes=POSITIONS.at("ever_missing")),
    reals=kind(
        RealWeighting,
        scale=NUMBER,
        centre=_BY_COLUMN,
        spread=_BY_COLUMN,
        bends=POSITIONS.at("with_magnitude"),
        holes=POSITIONS.at("ever_missing"),
    ),
)
_EMBEDDING = record(
    ColumnEmbedding, column=VALUE, mean=array(np.float32, None, low=-1, high=1), scale=NUMBER
)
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
_MESSAGES = record(
    MessageModel,
    shares=_LINEAR,
    covariance=record(
        Linear, weights=array(np.float32, None, 1, 1), offset=array(np.float32, 1, 1)
    ),
)
_ROUND = record(
    Round,
    centre=_BY_CLASS,
    affinities=listed(_TO_CLASSES),
    beliefs=optional(_MESSAGES).at("messages"),
    blend=_BLEND,
)
_PU_CORRECTION = record(
    PUCorrection,
    label=position("classes").at("negative_class"),
    drawn=_SHARE.at("sampling_rate"),
    labelled=_SHARE.at("label_frequency"),
)
#: How attributes are read. All of a model's stacks share it, so it is saved with the usual one.
_FEATURE_FIELDS = {
    "features": record(
        Features,
        encoder=ENCODER,
        weightings=listed(_WEIGHTING),
        meanings=listed(_EMBEDDING).at("embeddings"),
    ),
    "basis": optional(_BASIS),
    "columns": optional(
        record(DenseColumns, components=optional(array(np.float32, None, None)), plain=POSITIONS)
    ),
}


def _stack(**fields: Any) -> Stack:
    """Build a stack, with None for any of `_FEATURE_FIELDS` that `Stacked.of` will fill in."""
    blanks: dict[str, Any] = dict.fromkeys(_FEATURE_FIELDS)
    return Stack(**blanks | fields)


def _variant(**feature_fields: Part) -> Part:
    stack = record(
        _stack,
        prior=array(np.float32, "classes"),
        **feature_fields,
        links=optional(_LINKS),
        linear=mapped(record(ViewModel, view=VALUE, model=_LINEAR)),
        blend=_BLEND,
        rounds=listed(_ROUND),
        trees=optional(record(Trees, width=size("columns"), forest=FOREST, blend=_BLEND)),
        rest=optional(_PU_CORRECTION).at("pu_correction"),
    )
    return record(
        Variant,
        stack=stack,
        confidence=array(np.float64, "held", low=0, high=1),
        guesses=_HELD_OUT_CLASSES.at("predicted"),
        labels=_HELD_OUT_CLASSES,
        of_label=array(np.float64, "held", low=0, high=1),
        traits=array(np.float32, "held", N_COVARIATES).at("covariates"),
    )


_AUDIT = record(
    Audit,
    confidence=array(np.float64, "audited", low=0, high=1),
    predicted=array(np.int32, "audited", low=0, high="classes"),
    labels=array(np.int32, "audited", low=-1, high="classes"),
    of_label=array(np.float64, "audited", low=0, high=1),
    covariates=array(np.float32, "audited", N_COVARIATES),
)
STACKED = record(
    FittedStacks.of,
    usual=_variant(**_FEATURE_FIELDS),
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
    audit=optional(_AUDIT),
    sample_dates=record(SampleDates, columns=mapped(array(np.float64, None))),
)
