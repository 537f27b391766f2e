"""`SelectiveClassifier` around scikit-learn's classifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from cautious import SelectiveClassifier
from cautious.evaluation import evaluate, suspect_labels
from cautious.selective import RiskController

X, Y = make_classification(12_000, n_informative=8, n_classes=3, class_sep=1.5, random_state=0)
LINEAR = LogisticRegression()
TRAIN, TEST = slice(2000), slice(2000, None)


def fitted(estimator=LINEAR, **options):
    model = SelectiveClassifier(estimator, **{"max_error": 0.05} | options)
    return model.fit(X[TRAIN], Y[TRAIN])


# In scikit-learn 1.7, `parametrize_with_checks` gives pytest a generator, which pytest deprecates.
@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks_generator(SelectiveClassifier(LINEAR, cv=2, max_error=0.1))),
    ids=lambda value: getattr(value, "func", type(value)).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [GaussianNB(), KNeighborsClassifier(9), RandomForestClassifier(20, random_state=0)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_target_holds_on_new_rows(estimator):
    report = evaluate(fitted(estimator), X[TEST], Y[TEST])
    assert 1 - report.accuracy > 0.06 and report.error < 0.06 and report.coverage > 0.3
    coverages = [figures.coverage for figures in report.targets]
    assert coverages == sorted(coverages) and coverages[0] < report.coverage < coverages[-1]


def test_it_is_a_controller_on_out_of_fold_probabilities():
    model, plain = fitted(n_jobs=2), LogisticRegression().fit(X[TRAIN], Y[TRAIN])
    held_out = cross_val_predict(plain, X[TRAIN], Y[TRAIN], method="predict_proba")
    controller = RiskController(max_error=0.05).calibrate(held_out, Y[TRAIN])
    probabilities = plain.predict_proba(X[TEST])
    np.testing.assert_array_equal(model.predict(X[TEST]), plain.predict(X[TEST]))
    np.testing.assert_array_equal(
        model.abstains(X[TEST]), controller.assess(probabilities).abstained
    )
    assert model.shortlist(X[TEST], 0.9) == controller.shortlist(probabilities, 0.9)


def test_a_frozen_estimator_is_only_calibrated_and_an_unknown_label_is_wrong():
    plain = LogisticRegression().fit(X[TRAIN], Y[TRAIN])
    weights, audit, rest = plain.coef_.copy(), slice(2000, 6000), slice(6000, None)
    y = np.where(np.arange(len(Y)) % 20, Y, 7)
    model = SelectiveClassifier(FrozenEstimator(plain), max_error=0.1).fit(X[audit], y[audit])
    np.testing.assert_array_equal(plain.coef_, weights)
    report, audited = evaluate(model, X[rest], y[rest]), fitted(max_error=0.1)
    assert report.coverage > 0.2 and report.error < 0.115
    assert evaluate(audited, X[rest], y[rest]).error > 0.13

    audited.calibrate(X[audit], y[audit])
    np.testing.assert_array_equal(audited.abstains(X[rest]), model.abstains(X[rest]))
    with pytest.raises(ValueError, match="no label in y is a class of the estimator"):
        audited.calibrate(X[:2], ["0", "1"])


def test_each_row_that_a_splitter_tests_counts_once():
    def n_samples(cv):
        return len(fitted(cv=cv).controller_.to_state()["learned"]["labels"])

    assert n_samples(TimeSeriesSplit(3)) == 1500
    assert n_samples(ShuffleSplit(30, test_size=0.5, random_state=0)) == 2000


def test_groups_keep_copies_from_vouching_for_each_other():
    rows = np.random.default_rng(0).permutation(np.arange(600).repeat(4))
    model = SelectiveClassifier(KNeighborsClassifier(1), max_error=0.05)
    assert not model.fit(X[rows], Y[rows]).abstains(X[TEST]).any()
    assert model.fit(X[rows], Y[rows], groups=rows).abstains(X[TEST]).all()


def test_a_table_of_texts_with_blank_labels_and_a_class_of_one():
    frame = pd.DataFrame(
        {"text": ["late parcel", "wrong bill"] * 60 + ["hello"] * 3, "plan": "free"},
        index=range(500, 623),
    )
    y = pd.Series(["delivery", "billing"] * 60 + ["greeting", None, None], frame.index)
    columns = make_column_transformer((TfidfVectorizer(), "text"), (OneHotEncoder(), ["plan"]))
    model = SelectiveClassifier(make_pipeline(columns, LogisticRegression()), max_error=0.05)
    with pytest.warns(UserWarning, match="least populated class"):
        model.fit(frame, y, logisticregression__sample_weight=np.ones(len(y)))
    found = pickle.loads(pickle.dumps(model)).assess(frame[:2])
    assert found.labels.tolist() == ["delivery", "billing"] and not found.abstained.any()
    assert model.classes_.tolist() == ["billing", "delivery", "greeting"]


def test_precomputed_distances():
    distances = np.linalg.norm(X[:300, None] - X[:300], axis=2)
    model = SelectiveClassifier(KNeighborsClassifier(metric="precomputed"), max_error=0.1)
    plain = SelectiveClassifier(KNeighborsClassifier(), max_error=0.1).fit(X[:300], Y[:300])
    abstained = model.fit(distances, Y[:300]).abstains(distances)
    np.testing.assert_array_equal(abstained, plain.abstains(X[:300]))


def test_targets_change_without_a_refit_and_evaluate_changes_none():
    model = fitted()
    evaluate(model, X[TEST], Y[TEST])
    assert model.max_error == model.controller_.max_error == 0.05
    np.testing.assert_array_equal(
        model.set_params(max_error=0.1).abstains(X[TEST]), fitted(max_error=0.1).abstains(X[TEST])
    )


def test_misuse_is_named():
    class Broken(GaussianNB):
        def predict_proba(self, X):
            return super().predict_proba(X) * np.nan

    with pytest.raises(ValueError, match="LinearSVC has no predict_proba"):
        fitted(LinearSVC())
    with pytest.raises(ValueError, match=r"Broken\.predict_proba is at fault: row 0 .* NaN"):
        fitted(Broken())
    with pytest.raises(ValueError, match="max_miss names 'fraud'"):
        fitted(max_miss={"fraud": 0.1})
    with pytest.raises(NotFittedError):
        SelectiveClassifier(GaussianNB()).assess(X)


def test_suspects_from_a_users_own_probabilities():
    y = np.array([*"cab"])[Y[TRAIN]]
    y[:40] = np.array([*"abc"])[Y[:40]]
    forest = RandomForestClassifier(30, random_state=0)
    probabilities = cross_val_predict(forest, X[TRAIN], y, method="predict_proba")
    suspects = suspect_labels(y=y, probabilities=probabilities)
    assert np.mean(suspects[:40] < 40) > 0.4
    reordered = suspect_labels(y=y, probabilities=probabilities[:, ::-1], classes=[*"cba"])
    assert reordered[:20].tolist() == suspects[:20].tolist()
    with pytest.raises(ValueError, match="either a model"):
        suspect_labels(forest, X[TRAIN], y, probabilities=probabilities)
