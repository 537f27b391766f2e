import pytest
from river import checks, compose, evaluate, feature_extraction, metrics

from cautious import AROW, MaxI, TextClassifier
from cautious.cli import main
from cautious.integrations.river import RiverClassifier

from ..stream.examples import texts

X, Y = texts(1500)
STREAM = [({"body": x, "length": len(x)}, f"class {y}") for x, y in zip(X, Y, strict=True)]


def accuracy(model, stream=STREAM):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy())


@pytest.mark.parametrize(
    "check", [*checks.yield_checks(RiverClassifier())], ids=lambda c: c.__name__
)
def test_rivers_own_checks(check):
    check(RiverClassifier())


def test_its_score_is_that_of_run_with_every_prediction_counted():
    model = TextClassifier(max_error=0.02, budget=0.3, random_state=0)
    metric = accuracy(adapter := RiverClassifier(model, on="body"))
    trace = model.run(X, [label for _, label in STREAM])
    assert trace.abstained.mean() > 0.3 and metric.cm.n_samples == len(STREAM) - 1
    assert metric.get() == pytest.approx((trace.labels == [y for _, y in STREAM])[1:].mean())
    assert repr(adapter.model_.status()) == repr(model.status())


def test_an_abstention_scores_as_a_mistake():
    model = TextClassifier(max_error=0.02)
    plain, wary = (accuracy(RiverClassifier(model, on="body", abstain_as=a)) for a in (None, "?"))
    assert wary.cm.n_samples == len(STREAM) and wary.cm.sum_col["?"] > 300
    assert wary.get() < plain.get() - 0.1


@pytest.mark.parametrize("model", [None, MaxI(), AROW()])
@pytest.mark.parametrize(
    "step",
    [
        feature_extraction.BagOfWords(on="body"),
        feature_extraction.TFIDF(on="body"),
        compose.Select("body"),
    ],
)
def test_in_a_pipeline(step, model):
    assert accuracy(step.clone() | RiverClassifier(model), STREAM[:600]).get() > 0.65


def test_the_sign_of_a_number_counts():
    stream = [({"x": (-1) ** i * 2.5, "gap": None}, i % 2) for i in range(100)]
    assert accuracy(RiverClassifier(), stream).get() > 0.95


def test_a_clone_starts_afresh_and_bad_settings_are_named():
    adapter = RiverClassifier(MaxI(), on="body")
    adapter.learn_one(*STREAM[0])
    assert adapter.predict_one(STREAM[0][0]) and adapter.clone().predict_one(STREAM[0][0]) is None
    for settings in ({"model": "MaxI"}, {"model": MaxI(), "abstain_as": "?"}):
        with pytest.raises(ValueError, match=list(settings)[-1]):
            RiverClassifier(**settings)


@pytest.mark.parametrize("model", [None, MaxI()])
def test_a_text_may_be_a_number_and_the_command_can_read_the_model(model, tmp_path, capsys):
    adapter = RiverClassifier(model, on="body")
    for body, label in (("late parcel", "delivery"), (404, "bug")):
        adapter.learn_one({"body": body}, label)
    adapter.model_.save(tmp_path / "m")
    (tmp_path / "d.csv").write_text("text\nerror 404\n")
    assert main(["text", str(tmp_path / "d.csv"), "--load", str(tmp_path / "m")]) == 0
    assert "1,bug," in capsys.readouterr().out
