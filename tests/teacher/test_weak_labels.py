import pickle

import numpy as np
import pandas as pd
import pytest

import cautious
from cautious import TextClassifier

from .corpus import CLASSES, corpus, noisy

TEXTS, TRUTH = corpus(1500, clarity=0.5, n_words=100)
WEAK = noisy(TRUTH, 0.25)
Y = TRUTH[:250] + [None] * 1250
BLANK = slice(250, None)


def fit(y=Y, weak=WEAK, X=TEXTS, **parameters):
    parameters = {"max_error": 0.05, "use_unlabelled": False, "random_state": 0} | parameters
    return TextClassifier(**parameters).fit(X, y, weak_labels=weak)


def error_and_coverage(assessment, truth):
    answered = ~assessment.abstained
    return np.sum((assessment.labels != truth) & answered) / max(answered.sum(), 1), answered.mean()


@pytest.fixture
def model():
    return fit()


def test_the_result_beats_both_the_weak_labels_and_the_true_ones_alone(model):
    accuracy = np.mean(model.assess(TEXTS, weak_labels=WEAK).labels[BLANK] == TRUTH[BLANK])
    assert accuracy > np.mean(np.array(WEAK) == TRUTH) + 0.05
    assert accuracy > fit(weak=None).score(TEXTS[BLANK], TRUTH[BLANK]) + 0.03
    assert model.n_learned_ == 1500


def test_the_target_is_about_the_truth_for_learned_rows_and_new_ones():
    """The teacher always calls one class by another's name, which a model learns with ease."""
    figures, gains = [], []
    for seed in range(6):
        texts, truth = corpus(2000, seed, clarity=0.5, n_words=100)
        weak = ["bug" if label == "login" else label for label in noisy(truth, 0.1, seed)]
        model = fit(truth[:300] + [None] * 1200, weak[:1500], texts[:1500], max_error=0.1)
        old, new = slice(300, 1500), slice(1500, None)
        figures.append(
            [
                error_and_coverage(model.assess(texts[old]), truth[old]),
                error_and_coverage(model.assess(texts[new]), truth[new]),
                error_and_coverage(model.assess(texts[new], weak_labels=weak[new]), truth[new]),
            ]
        )
        model.set_params(max_error=0.03)  # the looser target answers nearly every row either way
        with_weak = model.assess(texts[new], weak_labels=weak[new])
        gains.append(model.assess(texts[new]).abstained.mean() - with_weak.abstained.mean())
    errors, coverages = np.mean(figures, axis=0).T
    assert (errors < 0.115).all()
    assert coverages[2] >= coverages[1] > 0.3
    assert np.mean(gains) > 0.02


def test_weak_labels_that_are_not_learned_leave_the_ood_scores_of_the_samples():
    fitted = fit(weak=noisy(TRUTH, 1.0))._fitted
    assert fitted.n_learned == 250
    with_weak, plain = fitted.weak_evidence.history, fitted.monitor.history
    np.testing.assert_array_equal(with_weak.samples["ood_score"], plain.samples["ood_score"])


def test_every_method_agrees_on_rows_that_had_weak_labels(model):
    assessment = model.assess(TEXTS)
    assert model.predict(TEXTS).tolist() == assessment.labels.tolist()
    assert np.allclose(model.predict_proba(TEXTS), assessment.probabilities)
    assert model.abstains(TEXTS).tolist() == assessment.abstained.tolist()
    assert model.tradeoff(TEXTS, targets=[0.05]) == {0.05: 1 - assessment.abstained.mean()}
    shortlists = model.shortlist(TEXTS[BLANK], coverage=0.95)
    assert np.mean([t in labels for t, labels in zip(TRUTH[BLANK], shortlists, strict=True)]) > 0.92


@pytest.mark.parametrize(
    "target", [{"max_error": 0.05}, {"max_error": None, "max_class_error": 0.1}]
)
def test_a_learned_weak_label_is_never_repeated_with_trust(target):
    model = fit(**target)
    assert all(model.decide(text).abstain for text in TEXTS[300:400])
    model.learn("a further text", "bug")
    assert model.assess(TEXTS[BLANK], weak_labels=WEAK[BLANK]).abstained.all()


def test_what_is_remembered_gives_way_to_a_later_label(model):
    before = model.predict_proba(TEXTS[-1:])[0]
    model.partial_fit(TEXTS[-1:] * 5, [CLASSES[before.argmin()]] * 5, calibrate=False)
    assert model.predict_proba(TEXTS[-1:])[0, before.argmin()] > before.min() + 0.1


def test_without_true_labels_nothing_is_promised_until_an_audit():
    model = fit(y=None)
    with pytest.warns(UserWarning, match="say nothing of its error"):
        assert model.assess(TEXTS).abstained.all()
    model.calibrate(TEXTS[:300], TRUTH[:300])
    error, coverage = error_and_coverage(model.assess(TEXTS[300:]), TRUTH[300:])
    assert error < 0.06
    assert coverage > 0.5


def test_weak_labels_that_are_noise_do_no_harm():
    model = fit(weak=noisy(TRUTH, 1))
    assert model.n_learned_ == 250
    assert model.predict(TEXTS).tolist() == fit(weak=None).predict(TEXTS).tolist()


def test_a_weak_label_is_not_trusted_unless_labelled_rows_had_some():
    weak = [None] * 250 + WEAK[BLANK]
    with pytest.warns(UserWarning, match="both a true and a weak label"):
        assessment = fit(weak=weak).assess(TEXTS[BLANK], weak_labels=WEAK[BLANK])
    error, coverage = error_and_coverage(assessment, TRUTH[BLANK])
    assert error < 0.06 < coverage


def test_weak_labels_that_were_corrected_get_a_warning():
    with pytest.warns(UserWarning, match="give them as they were"):
        fit(weak=TRUTH[:250] + WEAK[BLANK])


def test_a_rule_that_covers_some_rows():
    rule = [label if row % 3 == 0 else None for row, label in enumerate(noisy(TRUTH, 0.03))]
    assessment = fit(weak=rule).assess(TEXTS[BLANK], weak_labels=rule[BLANK])
    assert assessment.abstained.mean() < fit(weak=None).abstains(TEXTS[BLANK]).mean()
    assert error_and_coverage(assessment, TRUTH[BLANK])[0] < 0.07


def test_records_and_saving():
    table = pd.DataFrame({"body": TEXTS, "seats": np.arange(1500) % 9})
    model = fit(X=table, weak=pd.Series(WEAK))
    model.save("model")
    expected = model.assess(table[BLANK])
    assert not expected.abstained.all()
    for other in cautious.load("model"), pickle.loads(pickle.dumps(model)):
        assessment = other.assess(table[BLANK].to_dict("records"))
        assert np.array_equal(assessment.probabilities, expected.probabilities)
        assert np.array_equal(assessment.abstained, expected.abstained)


def test_renaming_keeps_the_evidence_and_merging_stays_safe(model):
    before = model.assess(TEXTS).abstained
    assert np.array_equal(model.rename({"bug": "fault"}).assess(TEXTS).abstained, before)
    assert model.rename({"fault": "login"}).assess(TEXTS[BLANK]).abstained.all()


@pytest.mark.parametrize(
    ("X", "weak", "problem"),
    [
        (TEXTS, WEAK[1:], "weak_labels .* lengths differ"),
        (TEXTS, "llm", "not a column's name"),
        (TEXTS, [["bug", "login"]] * 1500, "several weak labels"),
        (np.ones((1500, 3)), WEAK, "X has counts"),
    ],
    ids=range(4),
)
def test_bad_weak_labels_leave_the_model_as_it_was(model, X, weak, problem):
    before = model.predict_proba(TEXTS)
    with pytest.raises(ValueError, match=problem):
        model.fit(X, Y, weak_labels=weak)
    assert np.array_equal(model.predict_proba(TEXTS), before)
