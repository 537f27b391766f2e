"""Error targets around any scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from ._cross_validation import aligned, cross_validate, take_params, take_rows
from ._protocol import COMPARED_TARGETS, Capabilities, ClassifierDefaults, coverages
from ._utils.labels import label_array
from ._utils.values import as_list, is_missing, object_array, plain
from .kernels._structures import Array, Flags, Floats, Int64s
from .selective import RiskController
from .selective._controller import calibration_of, read_probabilities
from .selective._results import Assessment
from .selective._targets import Targets, listing


class SelectiveClassifier(ClassifierDefaults, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Give any scikit-learn classifier error targets, and let it abstain to meet them.

    `fit` calibrates a `RiskController` on out-of-fold predictions, and then fits the estimator on
    all the rows. The targets hold for rows that are drawn like the labelled ones. It does not
    detect rows of a class that it never saw; `calibrate` on real traffic accounts for those.

    Parameters
    ----------
    estimator : classifier or pipeline
        With `predict_proba`, whose probabilities need not be calibrated. It is cloned. One that is
        already fitted goes in ``sklearn.frozen.FrozenEstimator``: `fit` then only calibrates, and
        must be given rows that the estimator was not fitted on.
    cv : int or splitter
        A number of stratified folds, or any splitter, such as ``TimeSeriesSplit`` for rows in time
        order. Its test rows should differ from its training rows as the traffic will.
    max_error, max_class_error, max_miss, assurance
        As for `RiskController`. They can be changed after `fit`, and change no prediction.
    n_jobs : int, optional
        How many folds to fit at once; -1 is one for each processor.

    Attributes
    ----------
    estimator_ : classifier
        Fitted on all the labelled rows.
    controller_ : RiskController
        Calibrated, and with the present targets.
    classes_ : array

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(3000, random_state=0)
    >>> model = SelectiveClassifier(LogisticRegression(), max_error=0.05).fit(X[:2000], y[:2000])
    >>> found = model.assess(X[2000:])
    >>> is_wrong = found.labels != y[2000:]
    >>> bool(is_wrong[~found.abstained].mean() < is_wrong.mean())
    True
    """

    _capabilities = Capabilities(takes="features", has_targets=True)

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        max_error: float | None = None,
        max_class_error: float | Mapping[Any, float] | None = None,
        max_miss: float | Mapping[Any, float] | None = None,
        assurance: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.max_error = max_error
        self.max_class_error = max_class_error
        self.max_miss = max_miss
        self.assurance = assurance
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, *, groups: Any = None, **fit_params: Any) -> Self:
        """Calibrate on out-of-fold predictions, and fit the estimator on every labelled row.

        Parameters
        ----------
        X
            Whatever the estimator takes, such as texts, a table or stored embeddings.
        y : sequence
            One label for each row. A row whose label is None is left out.
        groups : sequence, optional
            Rows of one group, such as one customer's, stay in one fold.
        **fit_params
            For the estimator's `fit`. Sample weights only teach, and do not weigh the errors.
        """
        targets = Targets.of(self)
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"{type(self.estimator).__name__} has no predict_proba; wrap it in "
                "sklearn.calibration.CalibratedClassifierCV"
            )
        X, y, by_row = _labelled_rows(X, y, fit_params | {"groups": groups})
        groups = by_row.pop("groups")
        if isinstance(self.estimator, FrozenEstimator):
            estimator = self.estimator
            probabilities = _probabilities_of(estimator, X)
        else:
            targets.check_classes(np.unique(y).tolist())
            estimator = clone(self.estimator).fit(X, y, **by_row)
            rows, probabilities = self._out_of_fold(X, y, groups, by_row, _classes_of(estimator))
            y = y[rows]
        self._calibrated = _controller_of(probabilities, y, _classes_of(estimator), targets)
        self.estimator_ = estimator
        return self

    def _out_of_fold(
        self, X: Any, y: Array, groups: Any, fit_params: dict[str, Any], classes: list[Any]
    ) -> tuple[Int64s, Floats]:
        """Return the rows that some fold tested, and their probabilities from the first to."""
        if groups is not None and isinstance(self.cv, int):
            splitter = StratifiedGroupKFold(self.cv)
        else:
            splitter = check_cv(self.cv, y, classifier=True)
        folds = cross_validate(
            self.estimator,
            X,
            y,
            splitter.split(X, y, groups),
            lambda trial, rows: aligned(
                _probabilities_of(trial, rows), _classes_of(trial), classes
            ),
            warn_in="all",
            n_jobs=self.n_jobs,
            fit_params=fit_params,
        )
        if not folds:
            raise ValueError("cv gave no folds; a generator of splits can be used only once")
        tested, probabilities = map(np.concatenate, zip(*folds, strict=True))
        # A row that is tested twice is still only one row's worth of evidence.
        rows, first = np.unique(np.arange(len(y))[tested], return_index=True)
        return rows, probabilities[first]

    def calibrate(self, X: Any, y: Any) -> Self:
        """Rest the thresholds on a labelled random sample of real traffic. Nothing is learned.

        A label that the estimator lacks counts as wrong whenever its row is answered.
        """
        check_is_fitted(self)
        X, y, _ = _labelled_rows(X, y, {})
        probabilities = _probabilities_of(self.estimator_, X)
        classes = _classes_of(self.estimator_)
        self._calibrated = _controller_of(probabilities, y, classes, Targets.of(self))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the estimator's probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest label. It never abstains."""
        check_is_fitted(self)
        return self.classes_[_probabilities_of(self.estimator_, X).argmax(axis=1)]

    def assess(self, X: Any) -> Assessment:
        """Return each row's label and probabilities, and whether and why it abstains."""
        return self.controller_.assess(self.predict_proba(X))

    def abstains(self, X: Any) -> Flags:
        """Return True where `predict` is not to be trusted, as in `assess`."""
        return self.assess(X).abstained

    def shortlist(self, X: Any, coverage: float = 0.95) -> list[list[Any]]:
        """Return a few labels for each row, which hold the truth for the share `coverage`."""
        return self.controller_.shortlist(self.predict_proba(X), coverage)

    def tradeoff(self, X: Any, *, targets: Any = COMPARED_TARGETS) -> dict[float, float]:
        """Return the share of `X` that would be answered at each of several values of `max_error`.

        It needs no labels, and changes nothing. The model's other targets stay as they are.
        """
        return coverages(self, X, targets)

    @property
    def controller_(self) -> RiskController:
        check_is_fitted(self)
        targets = Targets.of(self)
        if Targets.of(self._calibrated) != targets:
            self._calibrated = self._calibrated._under(targets)
        return self._calibrated

    @property
    def classes_(self) -> Array:
        check_is_fitted(self)
        return np.asarray(self.estimator_.classes_)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def _assess_under(
        self, X: Any, targets: Sequence[Targets], known: Any = None
    ) -> list[Assessment]:
        probabilities = self.predict_proba(X)
        return [self._calibrated._under(each)._assess(probabilities) for each in targets]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        if inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags


def _labelled_rows(X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Array, dict[str, Any]]:
    """Return `X`, `y` as a checked array, and parameters, without the rows that have no label."""
    if y is None:
        raise ValueError("SelectiveClassifier requires y to be passed, but the target y is None")
    if isinstance(y, list | tuple) and any(map(is_missing, y)):
        y = object_array(y)  # NumPy would make the string "nan" of a NaN among strings
    y = column_or_1d(y, warn=True)
    X, y = indexable(X, y)
    if y.dtype == object:
        rows = np.flatnonzero([not is_missing(label) for label in y])
        if not len(rows):
            raise ValueError("y has no label to learn from: every row is None or NaN")
        if len(rows) < len(y):
            X, params = take_rows(X, rows), take_params(params, rows, len(y))
            y = label_array([plain(label) for label in y[rows]])
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return X, y, params


def _classes_of(estimator: Any) -> list[Any]:
    return as_list(estimator.classes_, "classes_")


def _probabilities_of(estimator: Any, X: Any) -> Floats:
    probabilities = estimator.predict_proba(X)
    try:
        return read_probabilities(probabilities, _classes_of(estimator))
    except ValueError as error:
        raise ValueError(f"{type(estimator).__name__}.predict_proba is at fault: {error}") from None


def _controller_of(
    probabilities: Floats, y: Array, classes: list[Any], targets: Targets
) -> RiskController:
    targets.check_classes(classes)
    column_of = {name: column for column, name in enumerate(classes)}
    labels = np.array([column_of.get(label, -1) for label in y.tolist()], np.int64)
    if len(labels) and labels.max() < 0:
        raise ValueError(
            f"no label in y is a class of the estimator: y has {listing(np.unique(y).tolist())}, "
            f"and the classes are {listing(classes)}"
        )
    calibration = calibration_of(probabilities, labels, None)
    return RiskController._from_calibration(calibration, classes, targets)
