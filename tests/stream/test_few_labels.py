"""A fit on few labels: folds, unlabelled rows, out-of-scope traffic and audits."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import cautious
from benchmarks import blank_rows
from cautious import TextClassifier, TextTagger
from cautious._text.folds import fold_numbers, take_encoded
from cautious._utils.labels import read_labels

from ..backends import agreed

LETTERS = np.array([*"abcdefghijklmnopqrstuvwxyz"])
WORDS = np.array(["".join(row) for row in np.random.default_rng(0).choice(LETTERS, (4000, 7))])


def corpus(n, seed, classes=range(6), signal=0.4):
    """Each class has 150 words of its own, so a few labels see few of them."""
    rng = np.random.default_rng(seed)
    y = rng.choice([*classes], n)
    topical = 1000 + 150 * y[:, None] + (150 * rng.random((n, 14)) ** 2).astype(int)
    common = (1000 * rng.random((n, 14)) ** 3).astype(int)
    words = WORDS[np.where(rng.random((n, 14)) < signal, topical, common)]
    return [" ".join(row) for row in words], y


def with_blanks(y, n_labels):
    return [*y[:n_labels].tolist(), *[None] * (len(y) - n_labels)]


def outcome(assessment, y):
    """Return the accuracy, the coverage and the error of the answers."""
    is_wrong, is_answered = assessment.labels != y, ~assessment.abstained
    error = is_wrong[is_answered].sum() / max(is_answered.sum(), 1)
    return np.array([1 - is_wrong.mean(), is_answered.mean(), error])


def test_folds_answer_more_than_a_streams_samples_within_the_target():
    folded, streamed = [], []
    for seed in range(8):
        (X, y), (new, truth) = corpus(150, seed), corpus(1500, 100 + seed)
        folded.append(outcome(TextClassifier(max_error=0.05).fit(X, y).assess(new), truth))
        streamed.append(
            outcome(TextClassifier(max_error=0.05).partial_fit(X, y).assess(new), truth)
        )
    (accuracy, coverage, error), before = np.mean(folded, axis=0), np.mean(streamed, axis=0)
    assert accuracy == before[0] and coverage > before[1] + 0.1 and error <= 0.055


def test_folds_spread_each_class_and_keep_its_neighbours_together():
    y = [*"ab" * 50, *"cdefghijkl"]
    folds = fold_numbers(read_labels(y, len(y)))
    for rows in slice(0, 100, 2), slice(1, 100, 2):
        assert folds[rows].tolist() == np.arange(5).repeat(10).tolist()
    assert {*folds[100:]} == {*range(5)}


def test_a_tagger_is_calibrated_on_folds():
    def tagged(n, seed):
        (first, a), (second, b) = corpus(n, seed, range(3)), corpus(n, seed + 50, range(3, 6))
        return [*map(" ".join, zip(first, second, strict=True))], np.c_[a, b].tolist()

    (X, y), (new, truth) = tagged(150, 0), tagged(1000, 1)
    folded = TextTagger(max_error=0.1).fit(X, y).assess(new)
    streamed = TextTagger(max_error=0.1).partial_fit(X, y).assess(new)
    assert folded.doubtful.sum() < streamed.doubtful.sum()
    given = [[tag in tags for tag in range(6)] for tags in folded.labels]
    has = [[tag in tags for tag in range(6)] for tags in truth]
    is_counted = (folded.probabilities >= 0.05) & ~folded.doubtful
    assert np.not_equal(given, has)[is_counted].mean() < 0.115


@pytest.mark.parametrize("form", ["texts", "records"])
def test_unlabelled_rows_teach_and_a_saved_model_keeps_the_gain(form, tmp_path):
    (X, y), (new, truth) = corpus(1200, 2), corpus(1000, 1)
    if form == "records":
        X, new = (pd.DataFrame({"text": x, "size": np.arange(len(x)) % 7}) for x in (X, new))
    model = TextClassifier(max_error=0.05)
    report = model._fit_with_report(X, with_blanks(y, 60))
    alone = TextClassifier(max_error=0.05, use_unlabelled=False).fit(X, with_blanks(y, 60))
    assert report.uses_unlabelled and report.accuracies[0] > report.accuracies[1] + 0.1
    model.save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    for rows, labels in (X[60:], y[60:]), (new, truth):
        (accuracy, coverage, error), before = (
            outcome(each.assess(rows), labels) for each in (loaded, alone)
        )
        assert accuracy > before[0] + 0.1 and coverage > before[1] + 0.2 and error < 0.06
    np.testing.assert_array_equal(loaded.assess(new).reasons, model.assess(new).reasons)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(new), model.predict(new)
    )


def test_new_rows_are_not_unfamiliar_to_a_model_that_learned_from_unlabelled_rows(data):
    reviews = blank_rows.read(data, "clothing")
    X, y = blank_rows.with_blanks(*blank_rows.draw(reviews, 300, seed=3))
    model = TextClassifier(max_error=0.05)
    assert model._fit_with_report(X, y).uses_unlabelled
    assert np.mean(model.assess(reviews.texts[4000:6000]).reasons == "unfamiliar") < 0.1


def test_the_backends_agree_on_a_model_that_learned_from_unlabelled_rows():
    X, y = corpus(1200, 2)
    model = TextClassifier(max_error=0.05)
    assert model._fit_with_report(X, with_blanks(y, 60)).uses_unlabelled
    new = [*corpus(150, 1)[0], *corpus(30, 1, range(6, 9))[0]]
    reasons = agreed(lambda: [*map(str, copy.deepcopy(model).assess(new).reasons)])
    assert {"None", "unfamiliar"} <= {*reasons}


def test_plenty_of_labels_for_each_class_need_no_folds():
    X, y = corpus(2000, 0)
    assert TextClassifier()._fit_with_report(X, y) is None
    assert TextClassifier()._fit_with_report(*corpus(2000, 0, range(20))) is not None


def test_a_committed_row_is_neither_learned_nor_a_calibration_sample():
    X, y = corpus(600, 0)
    model = TextClassifier(max_error=0.05)
    assert model._fit_with_report(X, with_blanks(y, 60)).uses_unlabelled
    assert model.n_learned_ == sum(model._class_sizes().values()) == 60
    assert [*map(bool, model._labels_learned(X))] == [True] * 60 + [False] * 540
    assert len(model._fitted.monitor.up_to_date().samples) <= 60


def test_a_model_that_learned_from_unlabelled_rows_goes_on_learning():
    (X, y), (more, labels), (new, truth) = corpus(1000, 0), corpus(600, 1), corpus(1000, 2)
    model = TextClassifier(max_error=0.05).fit(X, with_blanks(y, 60))
    before = outcome(model.assess(new), truth)
    model.run(more, labels)
    accuracy, coverage, error = outcome(model.assess(new), truth)
    assert accuracy >= before[0] and coverage >= 0.9 * before[1] and error < 0.06


def test_unlabelled_rows_of_unknown_classes_are_not_learned_from():
    (X, y), (blanks, _) = corpus(120, 0), corpus(1200, 1, range(9))
    model = TextClassifier()
    report = model._fit_with_report(X + blanks, [*y, *[None] * len(blanks)])
    assert (report.n_unlabelled, report.uses_unlabelled, report.accuracies) == (1200, False, None)
    expected = TextClassifier().fit(X, y).predict_proba(blanks)
    np.testing.assert_array_equal(model.predict_proba(blanks), expected)


@pytest.mark.parametrize(
    "X",
    [
        ["late parcel", "wrong bill"] * 60,
        ["late parcel", "wrong bill"] * 6 + [""] * 108,
        [""] * 119 + ["word"],
        WORDS[:120].tolist(),
        np.random.default_rng(0).poisson(0.5, (120, 3)),
    ],
    ids=["copies", "empty blanks", "one word", "no shared word", "counts"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_degenerate_rows_still_fit(X):
    model = TextClassifier(max_error=0.05).fit(X, [*with_blanks(np.arange(120) % 2, 12)[:-1], 1])
    assert np.allclose(model.assess(X).probabilities.sum(axis=1), 1)


def test_a_small_max_memory_still_holds():
    X, y = corpus(3000, 0)
    model = TextClassifier(max_memory=2**22).fit(X, with_blanks(y, 60))
    assert model._fitted.table.cells.nbytes <= 2**21 and model.score(X, y) > 0.6


def test_taking_rows_of_counts_keeps_keys_that_are_no_columns():
    documents = cautious.kernels._backend.active.count_terms(["a cat", "", "big dogs bark"], 2)
    batch = cautious._features.documents.Batch(documents, 0, False)
    expected = cautious.kernels._backend.active.count_terms(["big dogs bark", "a cat", "a cat"], 2)
    for got, wanted in zip(
        take_encoded(batch, np.array([2, 0, 0])).documents, expected, strict=True
    ):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_ordinary_traffic_raises_no_alarm_however_it_is_batched():
    for seed in range(4):
        model = TextClassifier(max_error=0.05).fit(*corpus(300, seed))
        X, _ = corpus(1500, 100 + seed)
        whole = model.assess(X)
        in_parts = np.concatenate([model.abstains(X[i : i + 300]) for i in range(0, 1500, 300)])
        singly = [model.decide(text).abstain for text in X]
        assert np.mean(whole.reasons == "unfamiliar") < 0.1 and whole.warnings == ()
        assert np.ptp([np.mean(each) for each in (whole.abstained, in_parts, singly)]) < 0.1


def test_a_signature_on_every_text_costs_little():
    model = TextClassifier(max_error=0.05).fit(*corpus(1000, 0))
    X, y = corpus(1000, 1)
    signed = [
        f"{text} Sent from my phone, with love and kisses. Ref {70412 + 7 * i}"
        for i, text in enumerate(X)
    ]
    (_, plain, _), (_, coverage, error) = (outcome(model.assess(x), y) for x in (X, signed))
    assert coverage > 0.9 * plain > 0.7 and error < 0.06
    np.testing.assert_array_equal(model.assess(signed).labels, model.predict(signed))


def test_a_signature_on_the_unlabelled_rows_is_learned_to_mean_nothing(tmp_path):
    X, y = corpus(1400, 0)
    misleading = " ".join(WORDS[1000:1006])  # common words of the first class
    signed = [f"{text} {misleading} ref {70412 + 7 * i}" for i, text in enumerate(X[200:])]
    plain = TextClassifier(max_error=0.05).fit(X, with_blanks(y, 200))
    TextClassifier(max_error=0.05).fit(X[:200] + signed, with_blanks(y, 200)).save(tmp_path / "m")
    accuracy, coverage, error = outcome(cautious.load(tmp_path / "m").assess(signed), y[200:])
    before = outcome(plain.assess(X[200:]), y[200:])
    assert plain.score(signed, y[200:]) < before[0] - 0.2 < accuracy - 0.15
    assert coverage > 0.8 * before[1] and error < 0.06


def test_traffic_that_is_mostly_out_of_scope_needs_an_audit():
    model = TextClassifier(max_error=0.1).fit(*corpus(240, 0, range(4)))
    X, y = corpus(2200, 1, range(12))
    with pytest.warns(UserWarning, match="Audit it"):
        assessment = model.assess(X[200:])
    assert assessment.abstained.all() and "Audit it" in assessment.warnings[0]

    probabilities = model.predict_proba(X)
    audited = model.calibrate(X[:200], y[:200]).assess(X[200:])
    _, coverage, error = outcome(audited, y[200:])
    assert coverage > 0.05 and error <= 0.1 and audited.warnings == ()
    assert model.n_learned_ == 240 and model.classes_.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(model.predict_proba(X), probabilities)


def test_an_audit_is_saved_and_serves_every_target(tmp_path):
    model = TextClassifier(max_error=0.1, max_miss={0: 0.2}, max_class_error={1: 0.2})
    X, y = corpus(900, 1, range(7))
    model.fit(*corpus(300, 0)).calibrate(X[:400], y[:400]).save(tmp_path / "model")
    loaded = cautious.load(tmp_path / "model")
    assert 0.1 < model.abstains(X[400:]).mean() < 0.9
    assert loaded.shortlist(X[400:]) == model.shortlist(X[400:])
    assert [loaded.decide(x).reason for x in X[400:]] == [model.decide(x).reason for x in X[400:]]


def test_a_faulty_audit_changes_nothing():
    model, (X, y) = TextClassifier(max_error=0.05).fit(*corpus(300, 0)), corpus(200, 1)
    before = model.abstains(X)
    with pytest.raises(ValueError, match="no label"):
        model.calibrate(X, [None] * 200)
    with pytest.raises(ValueError, match="lengths differ"):
        model.calibrate(X, y[:10])
    np.testing.assert_array_equal(model.abstains(X), before)


def test_tradeoff_is_the_coverage_at_each_target():
    model, (X, _) = TextClassifier().fit(*corpus(200, 0)), corpus(500, 1)
    shares = model.tradeoff(X)
    assert [*shares] == [0.01, 0.02, 0.05, 0.1, 0.2] and model.max_error is None
    assert shares[0.01] < shares[0.05] < shares[0.2]
    assert shares[0.05] == 1 - model.set_params(max_error=0.05).abstains(X).mean()
    with pytest.raises(ValueError, match="targets"):
        model.tradeoff(X, targets=[5])


@pytest.mark.parametrize("kind", [TextClassifier, TextTagger])
def test_rows_that_do_not_calibrate_only_teach(kind):
    (X, y), (more, labels) = corpus(100, 0), corpus(500, 1)
    shaped = (lambda labels: labels[:, None].tolist()) if kind is TextTagger else list
    model = kind(max_error=0.1).fit(X, shaped(y))
    samples, before = model._fitted.monitor.up_to_date().samples, model.score(more, shaped(labels))
    model.partial_fit(more[:250], shaped(labels[:250]), calibrate=False)
    np.testing.assert_array_equal(model._fitted.monitor.up_to_date().samples, samples)
    assert model.n_learned_ == 350 and model.score(more[250:], shaped(labels[250:])) > before


def test_codes_of_a_known_shape_are_answered_once_the_folds_show_it(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    numbers = rng.permutation(90_000)[:400] + 10_000
    X = [(f"inv{n}", f"{n}xk", f"{n}{n}")[k] for k, n in zip(y, numbers, strict=True)]

    def job():
        TextClassifier(max_error=0.05).fit(X[:100], y[:100]).save(tmp_path / "model")
        assessment = cautious.load(tmp_path / "model").assess([*X[100:], "?"])
        return assessment.labels.tolist(), [*map(str, assessment.reasons)]

    labels, reasons = agreed(job)
    assert labels[:-1] == y[100:].tolist()
    assert reasons.count("None") > 250 and reasons[-1] == "no_evidence"
    assert TextClassifier().fit(*corpus(300, 0)).decide(WORDS[1000][:-1]).reason == "no_evidence"
