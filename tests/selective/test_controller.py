"""`RiskController` on plain arrays, against simulated models whose true error is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import cautious
from cautious.selective import RiskController


def simulate(n, seed, n_classes=3, scale=3.0, bias=0.0):
    """Return logits, the true probabilities, and labels drawn from those."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n, n_classes)) * scale + bias
    return logits, softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def true_error(assessment, truth):
    answered = np.flatnonzero(~assessment.abstained)
    return 1 - truth[answered, assessment.labels[answered]].mean() if len(answered) else 0.0


def calibrated(seed=1, n=1000, **targets):
    _, probabilities, y = simulate(n, seed)
    return RiskController(**targets).calibrate(probabilities, y)


_, TRUTH, _ = simulate(20_000, 0)


@pytest.mark.parametrize(("assurance", "least_coverage"), [(None, 0.9), (0.9, 0.75)])
def test_the_target_holds_with_most_of_the_best_coverage(assurance, least_coverage):
    errors = np.sort(1 - TRUTH.max(axis=1))
    best = np.mean(errors.cumsum() / np.arange(1, len(errors) + 1) <= 0.05)
    controllers = [calibrated(seed, max_error=0.05, assurance=assurance) for seed in range(1, 201)]
    assessments = [controller.assess(TRUTH) for controller in controllers]
    fit_errors = np.array([true_error(assessment, TRUTH) for assessment in assessments])
    assert fit_errors.mean() <= 0.05
    assert assurance is None or np.mean(fit_errors > 0.05) <= 0.1
    assert np.mean([~assessment.abstained for assessment in assessments]) >= least_coverage * best


@pytest.mark.parametrize("assurance", [None, 0.9])
@pytest.mark.parametrize("scale", [0.1, 8, 40])
def test_the_temperature_changes_nothing(scale, assurance):
    (logits, _, y), (new, _, _) = simulate(1000, 1), simulate(2000, 2)

    def abstained(scale):
        controller = RiskController(max_error=0.05, max_class_error=0.08, assurance=assurance)
        controller.calibrate(softmax(scale * logits, axis=1), y)
        return controller.assess(softmax(scale * new, axis=1)).abstained

    assert 0.1 < abstained(1).mean() < 0.9
    np.testing.assert_array_equal(abstained(scale), abstained(1))


def test_the_targets_of_classes_hold():
    rare = {"scale": 2.0, "bias": np.array([0, 0, -2.5])}
    _, truth, _ = simulate(20_000, 0, **rare)
    errors, misses = [], []
    for seed in range(1, 61):
        _, probabilities, y = simulate(2000, seed, **rare)
        controller = RiskController(max_class_error={0: 0.1}, max_miss={2: 0.1})
        found = controller.calibrate(probabilities, y).assess(truth)
        errors.append(1 - truth[~found.abstained & (found.labels == 0), 0].mean())
        misses.append(truth[~found.abstained & (found.labels != 2), 2].sum() / truth[:, 2].sum())
    assert 0.07 < np.mean(errors) <= 0.1
    assert 0.03 < np.mean(misses) <= 0.1
    assert set(found.reasons) == {None, "class_target"}


def test_max_error_holds_among_the_rows_that_max_miss_leaves():
    """`max_miss` rejects most of the easy class, whose answers had hidden the other's mistakes."""
    rare = {"n_classes": 2, "scale": 0.9, "bias": np.array([0, -3])}
    _, truth, _ = simulate(50_000, 0, **rare)
    errors = []
    for seed in range(1, 21):
        _, probabilities, y = simulate(5000, seed, **rare)
        controller = RiskController(max_error=0.08, max_miss={1: 0.004})
        errors.append(true_error(controller.calibrate(probabilities, y).assess(truth), truth))
    assert 0 < np.mean(errors) <= 0.08


@pytest.mark.parametrize("scale", [1, 8])
def test_shortlists_hold_the_truth_among_many_classes(scale):
    (logits, _, y), (new, _, new_y) = simulate(4000, 1, 60, 2), simulate(4000, 2, 60, 2)
    controller = RiskController().calibrate(softmax(scale * logits, axis=1), y)
    shortlists = controller.shortlist(softmax(scale * new, axis=1), coverage=0.95)
    held = np.mean([label in shortlist for label, shortlist in zip(new_y, shortlists, strict=True)])
    assert held == pytest.approx(0.95, abs=0.015)
    assert [shortlist[0] for shortlist in shortlists] == new.argmax(axis=1).tolist()


def test_a_true_class_that_is_often_given_zero_is_still_listed():
    votes, y = np.tile([1.0, 0, 0], (100, 1)), [0] * 80 + [2] * 20
    assert RiskController().calibrate(votes, y).shortlist(votes[:1]) == [[0, 1, 2]]


def test_too_few_samples_for_a_shortlist_give_a_warning():
    with pytest.warns(UserWarning, match="too few to show a coverage of 0.95"):
        assert calibrated(n=10).shortlist([[0.6, 0.38, 0.02]]) == [[0, 1]]


def test_weights_undo_a_biased_sample():
    _, probabilities, y = simulate(40_000, 1)
    chance = np.where(probabilities.argmax(axis=1) == y, 0.5, 0.1)
    drawn = np.random.default_rng(2).random(len(y)) < chance

    def error(weights):
        controller = RiskController(max_error=0.05)
        controller.calibrate(probabilities[drawn], y[drawn], sample_weight=weights)
        return true_error(controller.assess(TRUTH), TRUTH)

    assert error(None) > 0.1
    assert error(1 / chance[drawn]) == pytest.approx(0.05, abs=0.01)
    assert error(1e-200 / chance[drawn]) == error(1 / chance[drawn])


def test_columns_keep_their_order_and_unlabelled_rows_are_left_out():
    _, probabilities, y = simulate(1000, 1)
    names = ["z", "a", "m"]
    labels = [names[k] for k in y] + [None] * 50
    controller = RiskController(max_error=0.05)
    controller.calibrate(np.r_[probabilities, TRUTH[:50]], labels, classes=names)
    found, expected = controller.assess(TRUTH), calibrated(max_error=0.05).assess(TRUTH)
    assert controller.classes_.tolist() == names
    assert found.labels.tolist() == [names[k] for k in expected.labels]
    np.testing.assert_array_equal(found.abstained, expected.abstained)
    np.testing.assert_array_equal(found.probabilities, TRUTH)
    np.testing.assert_array_equal(found.confidence, TRUTH.max(axis=1))


def test_targets_can_change_after_calibration():
    controller = calibrated()
    assert not controller.assess(TRUTH).abstained.any()
    for target in 0.05, 0.1:
        np.testing.assert_array_equal(
            controller.set_params(max_error=target).assess(TRUTH).abstained,
            calibrated(max_error=target).assess(TRUTH).abstained,
        )


def test_a_saved_controller_answers_as_it_did(tmp_path):
    _, probabilities, y = simulate(1000, 1)
    controller = RiskController(max_error=0.05, max_miss={"b": 0.05}, assurance=0.8)
    controller.calibrate(
        probabilities, np.array([*"cba"])[y], classes=[*"cba"], sample_weight=1 + y
    )
    controller.save(tmp_path / "control")
    for other in cautious.load(tmp_path / "control"), pickle.loads(pickle.dumps(controller)):
        assert other.get_params() == controller.get_params()
        assert other.assess(TRUTH).reasons.tolist() == controller.assess(TRUTH).reasons.tolist()
        assert other.shortlist(TRUTH[:500]) == controller.shortlist(TRUTH[:500])


def test_an_empty_batch_and_a_single_class():
    assert len(calibrated(max_error=0.05).assess([])) == 0
    alone = RiskController().calibrate([[1.0]] * 50, [0] * 50)
    assert alone.assess([[1.0]]).reasons.tolist() == ["untrained"]


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [
        ([[0.5, 0.5, 0], [np.nan, 0.5, 0.5]], "row 1 of the probabilities has NaN"),
        ([[0.5, 0.5, 0], [np.inf, 0, 0]], "row 1 .* infinite"),
        ([[0.5, 0.5, 0], [2, -1, 0]], "row 1 .* logits"),
        ([[0.5, 0.5, 0], [0.5, 0.4, 0]], "sum to 1, but row 1 sums to 0.9"),
        ([[0.5, 0.5], [0.5, 0.5]], "2 columns, but there are 3 classes"),
        ([0.5, 0.5], r"shape \(rows, classes\)"),
        ([["a", "b", "c"]] * 2, "must be numbers"),
        ([[1, 0, 0], [1, 0]], "as many in every row"),
    ],
)
def test_faulty_probabilities_are_named_and_change_nothing(probabilities, message):
    controller = calibrated(max_error=0.05)
    before = controller.thresholds_.uncertainty.tolist()
    with pytest.raises(ValueError, match=message):
        controller.calibrate(probabilities, [0, 1], classes=[0, 1, 2])
    with pytest.raises(ValueError, match=message):
        controller.assess(probabilities)
    with pytest.raises(ValueError, match=message):
        controller.shortlist(probabilities)
    assert controller.thresholds_.uncertainty.tolist() == before


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a", "b"], {}, "y has the label 'a'.* classes 0, 1"),
        ([0, 2], {}, "y has the label 2"),
        ([0], {}, "lengths differ"),
        ([None, None], {}, "no labelled row"),
        ([[0, 1], [0]], {}, "row 0 of y has several labels"),
        ([0, 1], {"classes": [0, 0]}, "0 twice"),
        ([0, 1], {"classes": [0, None]}, "no single label"),
        ([0, 1], {"sample_weight": [1, -1]}, "sample_weight"),
        ([0, 1], {"sample_weight": [1]}, "sample_weight"),
        ([0, 1], {"sample_weight": [0, 0]}, "weight above zero"),
    ],
)
def test_faulty_labels_are_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        RiskController().calibrate([[0.5, 0.5]] * 2, y, **options)


def test_other_misuse_is_named():
    frame = pd.DataFrame({"b": [0.9], "a": [0.1]})
    with pytest.raises(ValueError, match="reorder the columns"):
        RiskController().calibrate(frame, ["a"], classes=["a", "b"])
    with pytest.raises(ValueError, match="max_miss names 'fraud'"):
        calibrated(max_miss={"fraud": 0.1})
    with pytest.raises(ValueError, match="max_error"):
        calibrated(max_error=5)
    with pytest.raises(NotFittedError, match="call calibrate first"):
        clone(calibrated()).assess(TRUTH)
