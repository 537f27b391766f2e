"""Graph models in a file. The tags and fields here are the format, whatever the classes become."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from .._labels import labels_of
from .._storage import models
from .._storage.tree import Record, Tree, expect, shaped, within
from ..kernels import _checks
from ..kernels._structures import Array, Profiles
from ._bayes import NaiveBayes, _Terms, _TrainedBayes
from ._blocks import Block
from ._channels import Channel
from ._collective import ICC, PGCC, _Chain, _Collective, _Sweeps
from ._encoding import Encoder, _Vocabulary
from ._foreign import TrainedForeign
from ._knn import KNN, _TrainedKNN
from ._model import MAX_CLASSES, Fitted, GraphModel
from ._node_classifier import NodeClassifier, _Stacked, _Variant
from ._numbers import Numbers
from ._stack.blend import Blend
from ._stack.features import Basis, Features, _Flags, _Reals, _Words
from ._stack.ridge import Linear
from ._stack.stack import LinkModel, Round, Stack

KINDS = {kind.__name__: kind for kind in (ICC, PGCC, NodeClassifier)}
RECORDS = {
    "fitted": Record(Fitted, "names fingerprint rows ids labels is_weighted infer"),
    "channel": Record(Channel, "link_type direction"),
    "encoder": Record(Encoder, "width names numbers others"),
    "numbers": Record(Numbers, "kind columns centre scale"),
    "vocabulary": Record(_Vocabulary, "kind index"),
    # ICC and PGCC
    "NaiveBayes": Record(NaiveBayes, "relational"),
    "KNN": Record(KNN, "k"),
    "collective": Record(_Collective, "channels encoder trained absent_as_unknown loop"),
    "sweeps": Record(_Sweeps, "n_iter favor_confident favor_train_links"),
    "chain": Record(_Chain, "n_iter burn_in seed"),
    "trained bayes": Record(_TrainedBayes, "log_prior attributes links"),
    "terms": Record(_Terms, "linear constant square"),
    "trained knn": Record(_TrainedKNN, "blocks profiles labels k"),
    "block": Record(Block, "kind values missing"),
    "profiles": Record(Profiles, "starts shares frequencies of_node expected"),
    # NodeClassifier
    "stacked": Record(
        _Stacked, "usual cold seed fingerprint labels probabilities accuracies class_links outgoing"
    ),
    "variant": Record(_Variant, "stack confidence guesses labels"),
    "stack": Record(Stack, "prior features basis links linear blend rounds"),
    "features": Record(Features, "encoder weightings"),
    "words": Record(_Words, "idf"),
    "flags": Record(_Flags, "sources scale holes"),
    "reals": Record(_Reals, "scale centre spread bends holes"),
    "basis": Record(Basis, "mean directions"),
    "link model": Record(LinkModel, "channels units strengths"),
    "linear": Record(Linear, "weights offset"),
    "blend": Record(Blend, "weights matrices structure bias"),
    "round": Record(Round, "centre affinities blend"),
}


def save(model: GraphModel, path: str | os.PathLike[str]) -> None:
    kind, parameters = models.kind_of(model, KINDS), models.parameters_of(model)
    fitted, classifier = model._fitted, parameters.get("classifier")
    was_foreign = fitted and isinstance(getattr(fitted.infer, "trained", None), TrainedForeign)
    if was_foreign or type(classifier) not in (type(None), NaiveBayes, KNN):
        raise ValueError(
            f"save stores only NaiveBayes and KNN as the base classifier of {kind}, since loading "
            "another would mean running its code; use pickle"
        )
    models.write_model(path, kind, Tree({}, RECORDS), parameters, fitted)


def load(kind: str, arrays: dict[str, Array]) -> GraphModel:
    tree = Tree(arrays, RECORDS)
    model, fitted = models.read_model(KINDS[kind], tree)
    if fitted is None:
        return model
    _is(fitted, Fitted)
    n_classes = len(_is(fitted.names, list))
    expect(0 < len({*fitted.names}) == n_classes <= MAX_CLASSES, "the classes are not distinct")
    expect(all(labels_of(name) == (name,) for name in fitted.names), "a label is no single value")
    n_known = len(within(shaped(fitted.labels, np.int32, None), 0, n_classes - 1))
    within(shaped(fitted.rows, np.int64, n_known), 0, _checks.MAX_INT32)
    expect(_is(fitted.ids, np.ndarray).shape == (n_known,), "the ids are too few")
    if kind == "NodeClassifier":
        _check_stacked(_is(fitted.infer, _Stacked), n_classes)
    else:
        _check_collective(_is(fitted.infer, _Collective), n_classes)
    if any(other.kind == "text" for other in fitted.infer.encoder.others.values()):
        models.check_tokenizer(tree)
    model._fitted = fitted
    return model


# NumPy checks its own indices and shapes, but compiled code trusts them: check all that it gets.


def _is(value: Any, *kinds: type) -> Any:
    expect(type(value) in kinds, f"a {type(value).__name__} is in the place of another part")
    return value


def _check_encoder(encoder: Any) -> None:
    _checks.whole_number(_is(encoder, Encoder).width, "width", 0, _checks.MAX_INT32)
    for numbers in encoder.numbers:
        n = len(within(shaped(_is(numbers, Numbers).columns, np.int64, None), 0, encoder.width - 1))
        shaped(numbers.centre, np.float64, n)
        within(shaped(numbers.scale, np.float64, n), 1e-320, np.inf)
    for other in encoder.others.values():
        positions = list(_is(other, _Vocabulary).index.values())
        expect(positions == list(range(len(positions))), "a vocabulary is out of order")


def _check_stacked(stacked: _Stacked, n_classes: int) -> None:
    n_nodes = len(within(shaped(stacked.labels, np.int32, None), -1, n_classes - 1))
    expect(stacked.probabilities.shape == (n_nodes, n_classes), "the probabilities are too few")
    for variant in (stacked.usual, stacked.cold or stacked.usual):
        stack = _is(_is(variant, _Variant).stack, Stack)
        expect(stack.prior.shape == (n_classes,), "the prior has the wrong shape")
        _check_encoder(_is(stack.features, Features).encoder)
        for labels in (variant.guesses, variant.labels):
            within(shaped(labels, np.int32, len(variant.confidence)), 0, n_classes - 1)


def _check_collective(collective: _Collective, n_classes: int) -> None:
    _check_encoder(collective.encoder)
    n_channels = len([_is(channel, Channel) for channel in collective.channels])
    expect(n_channels, "there is no channel")
    loop = _is(collective.loop, _Sweeps, _Chain)
    _checks.whole_number(loop.n_iter, "n_iter", 1, _checks.MAX_INT32)
    if isinstance(loop, _Chain):
        _checks.whole_number(loop.burn_in, "burn_in", 0, loop.n_iter - 1)
    trained = _is(collective.trained, _TrainedBayes, _TrainedKNN)
    if isinstance(trained, _TrainedKNN):
        _check_knn(trained, n_channels, n_classes)
        return
    shaped(trained.log_prior, np.float64, n_classes)
    shaped(trained.links, np.float64, n_channels * n_classes, None, n_classes)
    expect(trained.links.shape[1] in (1, 3), "the link table has the wrong shape")
    for terms in trained.attributes:
        for part in (_is(terms, _Terms).linear, terms.constant, terms.square):
            if part is not None:
                shaped(part, np.float64, n_classes, None)


def _check_knn(trained: _TrainedKNN, n_channels: int, n_classes: int) -> None:
    n_train = len(within(shaped(trained.labels, np.int32, None), 0, n_classes - 1))
    _checks.whole_number(trained.k, "k", 1, n_train)
    for block in trained.blocks:
        shape = _is(_is(block, Block).values, sparse.csr_array).shape
        expect(shape == _is(block.missing, sparse.csr_array).shape, "a block has the wrong shape")
        expect(shape[0] == n_train, "a block has the wrong shape")
    starts, shares, frequencies, of_node, expected = _is(trained.profiles, Profiles)
    n = len(within(shaped(shares, np.float64, None, n_classes), 0, 1))
    _checks.offsets(shaped(starts, np.int64, n_channels + 1), "starts", n)
    within(shaped(frequencies, np.float64, n), 0, 1)
    within(shaped(of_node, np.int64, n_train, n_channels), 0, n + n_channels - 1)
    within(shaped(expected, np.float64, n_channels), 0, 2)
