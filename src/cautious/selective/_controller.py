"""The one object that decides who abstains."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from .._persistence import schema
from .._persistence.models import SavedModel
from .._utils.labels import label_array, labels_of, read_labels
from .._utils.messages import warn
from .._utils.values import as_list, plain
from ..kernels import _checks
from ..kernels._structures import Array, Floats, Int64s
from ..kernels._thresholds import NO_SCOPE, NOTHING, SAMPLE, UNTRAINED, Thresholds
from ._out_of_scope import estimated_share
from ._results import Assessment, Predictions, with_warnings_issued
from ._rules import ShortlistRule, find_thresholds
from ._samples import Calibration, records
from ._targets import Targets, listing

#: The warning of a model that has stopped answering, since it cannot estimate its error.
AUDIT_WARNING = (
    "much of the traffic is unlike the labelled rows, so the error cannot be estimated and "
    "nothing is answered. Audit it: label about 200 of its rows at random, and pass them "
    "to calibrate, or use --audit and --calibrate with cautious text"
)
#: That of a model which goes on answering, with thresholds that allow for unknown classes.
UNKNOWN_CLASSES_WARNING = (
    "some of the traffic seems to be of classes that have no label, so fewer rows are answered. "
    'Label some of the rows that are "unfamiliar", or audit the traffic'
)
_NOTABLE_SHARE = 0.15  # out of scope. A smaller estimate is too often chance to warn of

#: Enough for probabilities that were computed in float16, or written with a few decimals.
_SUM_TOLERANCE = 2e-3
#: An overconfident model's ratios are too small for the float32 records of the compiled loops.
_WIDE_PREDICTION = np.dtype(
    [
        ("uncertainty", "f8"),
        ("predicted", "i4"),
        ("ood_score", "i1"),
        ("is_repeat", "i1"),
        ("forced_reason", "i2"),
    ]
)
_WIDE_SAMPLE = np.dtype([(name, "f8") for name in SAMPLE.names or ()])
_SAVED_FORM = schema.record(
    dict,
    classes=schema.CLASSES,
    probabilities=schema.array(np.float64, "samples", "classes", low=0, high=1 + _SUM_TOLERANCE),
    labels=schema.array(np.int64, "samples", low=-1, high="classes"),
    weights=schema.array(np.float64, "samples", low=1e-30, high=1),
)


class RiskController(SavedModel):
    """Turn any classifier's probabilities into answers and abstentions, within error targets.

    Calibrate it on labelled rows that the classifier was not fitted on, and that are a random
    sample of the rows that it will be asked about. The probabilities need not be calibrated: rows
    are ranked by the ratio of their two highest probabilities, and the labels show how far down
    that ranking the targets hold. The targets can be changed afterwards, with `set_params`.

    Parameters
    ----------
    max_error : float, optional
        The share of the answers that may be wrong.
    max_class_error : float or dict, optional
        The same for the answers of each class, or of the classes named.
    max_miss : dict or float, optional
        From a class to the share of its rows that may be answered as another class.
    assurance : float, optional
        The chance that the targets hold after a single calibration, such as 0.9, by exact
        binomial tests. Without it they hold on average over calibrations.

    Attributes
    ----------
    classes_ : array
        The label of each column of probabilities.
    thresholds_ : named tuple
        What a row is compared with. ``uncertainty[0]`` is the highest ratio of the second
        probability to the first that `max_error` allows, and ``by_class[k]`` the highest that
        `max_class_error` allows for class k. Either is -1 if no row can be answered. A row whose
        probability of class k reaches ``miss_probability[k]`` is not answered as another class.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test: Calibrating Predictive Algorithms
    to Achieve Risk Control", 2021.

    Examples
    --------
    >>> held_out = [[0.9, 0.1]] * 30 + [[0.6, 0.4]] * 10
    >>> y = ["ok"] * 35 + ["fraud"] * 5
    >>> control = RiskController(max_error=0.05).calibrate(held_out, y, classes=["ok", "fraud"])
    >>> found = control.assess([[0.95, 0.05], [0.3, 0.7]])
    >>> found.labels.tolist(), found.abstained.tolist()
    (['ok', 'fraud'], [False, True])
    """

    _calibration: Calibration | None = None
    _classes: Collection[Any] = ()
    _last_found: tuple[Targets, Calibration, Thresholds] | None = None

    def __init__(
        self,
        *,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
    ) -> None:
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance

    def calibrate(
        self, probabilities: Any, y: Any, *, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Rest the thresholds on these held-out rows, in place of any earlier ones.

        Parameters
        ----------
        probabilities : array of shape (rows, classes)
            From a classifier that was not fitted on these rows. Each row sums to 1.
        y : sequence of length rows
            The true labels. A row whose label is None or NaN is left out.
        classes : sequence, optional
            The label of each column, such as a classifier's ``classes_``. The default is 0, 1, ...
        sample_weight : array of length rows, optional
            How many rows of the traffic each stands for, if they were not all equally likely to
            be drawn. Only their ratios matter. With unequal weights, `assurance` is approximate.
        """
        names = None if classes is None else read_classes(classes)
        matrix = read_probabilities(probabilities, names)
        if names is None:
            names = list(range(matrix.shape[1]))
        Targets.of(self).check_classes(names)
        rows, labels = read_true_classes(y, len(matrix), names)
        weights = None
        if sample_weight is not None:
            weights = _checks.amounts(sample_weight, "sample_weight")
            _checks.same_length(probabilities=matrix, sample_weight=weights)
            weights = weights[rows]
        calibration = calibration_of(matrix[rows], labels, weights)
        self._calibration, self._classes = calibration, names
        return self

    def assess(self, probabilities: Any) -> Assessment:
        """Return each row's label and probabilities, and whether and why it abstains.

        Each row is judged by itself, so the result does not depend on the others.

        Parameters
        ----------
        probabilities : array of shape (rows, classes)
            From the classifier that was calibrated, with the columns in the order of `classes_`.
        """
        return with_warnings_issued(self._assess(probabilities))

    def _assess(self, probabilities: Any) -> Assessment:
        self._calibrated()
        classes = list(self._classes)
        matrix = read_probabilities(probabilities, classes)
        in_given_order = np.arange(len(classes))
        found = Predictions.of(classes, in_given_order, predictions_of(matrix), matrix)
        return found.assessment(*self._checked_thresholds())

    def shortlist(self, probabilities: Any, coverage: float = 0.95) -> list[list[Any]]:
        """Return a few labels for each row, the likeliest first: a conformal prediction set.

        For the share `coverage` of rows, the true label is among them. That holds on average, or
        with the chance `assurance` if it is set.
        """
        coverage = _checks.real_number(coverage, "coverage", 0, 1)
        rule = self._shortlist_rule(coverage)
        classes = list(self._classes)
        matrix = read_probabilities(probabilities, classes)
        for message in self._calibrated().warnings:
            warn(message)
        if rule.min_probability == np.inf:
            warn(
                f"the calibration samples are too few to show a coverage of {coverage:g}, so the "
                "shortlists rest on the model's own probabilities"
            )
        return rule.apply(matrix, classes)

    @property
    def classes_(self) -> Array:
        self._calibrated()
        return label_array(list(self._classes))

    @property
    def thresholds_(self) -> Thresholds:
        calibration, targets = self._calibrated(), Targets.of(self)
        last = self._last_found
        if last is None or last[0] != targets or last[1] is not calibration:
            last = targets, calibration, find_thresholds(calibration, targets, self._classes)
            self._last_found = last
        return last[2]

    # How this library's own models reach the controller.

    @classmethod
    def _from_calibration(
        cls, calibration: Calibration, classes: Collection[Any], targets: Targets
    ) -> Self:
        """Return a controller over samples that may say more than plain probabilities can."""
        controller = cls(**targets._asdict())
        controller._calibration = calibration
        controller._classes = classes
        return controller

    def _under(self, targets: Targets) -> Self:
        """Return a controller with the same samples and other targets."""
        return self._from_calibration(self._calibrated(), self._classes, targets)

    def _checked_thresholds(self) -> tuple[Thresholds, list[str]]:
        """Return the thresholds for a batch, and every doubt about them.

        Unlike a stream, a batch cannot wait for a class that a target names.
        """
        targets = Targets.of(self)
        targets.check_classes(self._classes)
        thresholds = self.thresholds_
        warnings = list(self._calibrated().warnings)
        warnings += _warnings_about(thresholds, list(self._classes))
        scope = self._calibrated().scope
        is_tightened = abs(thresholds.ood_score[0]) < NO_SCOPE
        if is_tightened and scope and estimated_share(scope) >= _NOTABLE_SHARE:
            warnings.append(UNKNOWN_CLASSES_WARNING)
        return thresholds, warnings

    def _shortlist_rule(self, coverage: float) -> ShortlistRule:
        return ShortlistRule.of(self._calibrated(), Targets.of(self), coverage)

    def _calibrated(self) -> Calibration:
        if self._calibration is None:
            raise NotFittedError("this RiskController is not calibrated yet; call calibrate first")
        return self._calibration

    def __sklearn_is_fitted__(self) -> bool:
        return self._calibration is not None

    def _dump(self, parameters: schema.State) -> schema.State | None:
        Targets.of(self)  # so that no file holds a target which makes no sense
        if self._calibration is None:
            return None
        samples = self._calibration.samples
        return _SAVED_FORM.dump(
            {
                "classes": self._classes,
                "probabilities": self._calibration.probabilities,
                "labels": samples["label"],
                "weights": samples["weight"],
            }
        )

    def _restore(self, learned: schema.State) -> bool:
        saved = _SAVED_FORM.load(learned, {})
        self._classes = saved["classes"]
        matrix = read_probabilities(saved["probabilities"], saved["classes"])
        self._calibration = calibration_of(matrix, saved["labels"], saved["weights"])
        return False


def _warnings_about(thresholds: Thresholds, classes: Sequence[Any]) -> Iterator[str]:
    """Explain any threshold that rejects every row, however sure the model is."""
    unproven = np.flatnonzero(thresholds.miss_probability == 0)
    if len(unproven):
        yield (
            f"too few labels of {classes[unproven[0]]!r} have been checked to show that max_miss "
            "holds, or too many had a probability of 0, so no other class is answered; label more "
            "of it, or raise max_miss"
        )
    if len(thresholds.by_class) > 1 and (thresholds.by_class[:-1] == NOTHING).all():
        yield "too few labels have been checked to show max_class_error for any class"
    if thresholds.ood_score[0] == NO_SCOPE:
        yield AUDIT_WARNING


def _ranked(probabilities: Floats) -> tuple[Int64s, Floats]:
    """Return each row's likeliest column, and the ratio of its second probability to its first.

    The order of those ratios is the same at any temperature. One minus the first probability
    would instead round to 0 for most rows of an overconfident model.
    """
    if probabilities.shape[1] == 2:  # NumPy is slow to reduce such short rows
        first, second = probabilities.T
        ratios = np.minimum(first, second) / np.maximum(first, second)
        return (second > first).astype(np.int64), ratios
    rows = np.arange(len(probabilities))
    predicted = probabilities.argmax(axis=1)
    others = probabilities.copy()
    others[rows, predicted] = 0
    return predicted, others[rows, others.argmax(axis=1)] / probabilities[rows, predicted]


def predictions_of(probabilities: Floats) -> Array:
    """Return the records that thresholds are applied to, for checked probabilities."""
    predicted, uncertainty = _ranked(probabilities)
    return records(
        _WIDE_PREDICTION,
        len(probabilities),
        predicted=predicted,
        uncertainty=uncertainty,
        forced_reason=UNTRAINED if probabilities.shape[1] == 1 else 0,
    )


def calibration_of(probabilities: Floats, labels: Array, weights: Array | None) -> Calibration:
    """Return the calibration samples of checked probabilities.

    `labels` has each row's true column, or -1 for a class that has none. Such a row is wrong
    whenever it is answered.
    """
    if weights is None:
        weights = np.ones(len(labels))
    if not weights.any():
        raise ValueError("there is no labelled row with a weight above zero to calibrate on")
    weights = weights / weights.max()
    is_kept = weights >= 1e-30
    probabilities, labels = probabilities[is_kept], labels[is_kept]
    predicted, uncertainty = _ranked(probabilities)
    samples = records(
        _WIDE_SAMPLE,
        len(labels),
        uncertainty=uncertainty,
        predicted=predicted,
        weight=weights[is_kept],
        is_wrong=predicted != labels,
        label=labels,
        probability=np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], 0),
    )
    return Calibration(samples, probabilities, stated_error=None)


def read_classes(classes: Any) -> list[Any]:
    """Return a user's list of classes, which must be distinct single labels."""
    names = [plain(name) for name in as_list(classes, "classes")]
    seen = set()
    for name in names:
        if labels_of(name, allows_empty=True) != (name,):
            raise ValueError(f"classes has {name!r:.50}, which is no single label")
        if name in seen:
            raise ValueError(f"classes has {name!r:.50} twice")
        seen.add(name)
    return names


def read_true_classes(y: Any, n_rows: int, classes: Sequence[Any]) -> tuple[Int64s, Int64s]:
    """Return the positions of the labelled rows, and the position in `classes` of each's label."""
    truth = read_labels(y, n_rows)
    if (truth.counts > 1).any():
        raise ValueError(f"row {truth.counts.argmax()} of y has several labels; give one a row")
    known = set(classes)
    for name in truth.names:
        if name not in known:
            raise ValueError(
                f"y has the label {name!r:.50}, but the columns of probabilities are for the "
                f"classes {listing(classes)}; name the columns with classes=, and add a column of "
                "zeros for a class that the model lacks"
            )
    return np.flatnonzero(truth.counts), truth.positions_in(classes).astype(np.int64)


def read_probabilities(given: Any, classes: Sequence[Any] | None) -> Floats:
    """Return a user's probabilities as an array of shape (rows, classes), or name their fault."""
    _check_column_names(given, classes)
    try:
        matrix = np.asarray(given.toarray() if sparse.issparse(given) else given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"probabilities must be numbers, with as many in every row: {error}"
        ) from None
    if matrix.shape == (0,) and classes:
        matrix = matrix.reshape(0, len(classes))
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise ValueError(
            f"probabilities must have the shape (rows, classes), not {matrix.shape}. For the "
            "probability p of the second of two classes, pass numpy.column_stack([1 - p, p])"
        )
    if classes is not None and matrix.shape[1] != len(classes):
        raise ValueError(
            f"probabilities has {matrix.shape[1]:,} columns, but there are {len(classes):,} "
            f"classes: {listing(classes)}"
        )
    _check_values(matrix)
    return matrix


def _check_column_names(given: Any, classes: Sequence[Any] | None) -> None:
    """A table whose columns are the classes in another order would swap its labels silently."""
    names = list(getattr(given, "columns", ()))
    is_positional = names == list(range(len(names)))
    if classes is None or is_positional or not all(isinstance(n, str | int) for n in names):
        return
    if set(names) == set(classes) and names != list(classes):
        raise ValueError(
            f"the columns of probabilities are {listing(names)}, but the classes are in the order "
            f"{listing(classes)}; reorder the columns"
        )


def _check_values(matrix: Floats) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        sums = np.einsum("ij->i", matrix)
    if (abs(sums - 1) <= _SUM_TOLERANCE).all() and matrix.min(initial=0) >= 0:
        return
    faults = [
        (np.isnan(matrix).any(axis=1), "has NaN"),
        (np.isinf(matrix).any(axis=1), "has an infinite value"),
        ((matrix < 0).any(axis=1), "has a negative value; if these are logits, apply softmax"),
    ]
    for is_faulty, problem in faults:
        if is_faulty.any():
            raise ValueError(f"row {is_faulty.argmax()} of the probabilities {problem}")
    row = (abs(sums - 1) > _SUM_TOLERANCE).argmax()
    raise ValueError(
        f"each row of probabilities must sum to 1, but row {row} sums to {sums[row]:.4g}; give a "
        "column for every class, and apply softmax to logits"
    )
