"""OOD scores, near copies and a text's earlier labels, against the reference and definitions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cautious import TextClassifier
from cautious.kernels._thresholds import PREDICTION

from ..backends import agreed
from .examples import WORDS


def prediction_records(model, asked):
    predictions = np.empty(len(asked), PREDICTION)
    model._learner(model._fitted).score(model._read(asked).documents, None, predictions)
    return predictions


@settings(max_examples=settings.default.max_examples // 5)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 16, 47, 49, 120]), st.booleans())
def test_every_backend_describes_edited_texts_alike(seed, length, is_small):
    rng, words = np.random.default_rng(seed), [*WORDS[:150], "7", "12b", "b12", "\u00e9t\u00e9"]
    rows = rng.choice(words, (4, length))[rng.integers(4, size=16)]
    rows[np.arange(16), rng.integers(length, size=16)] = rng.choice([*words, *WORDS[-150:]], 16)
    X, y = [*map(" ".join, rows)], np.r_[0, 1, rng.integers(3, size=12)]

    def job():
        model = TextClassifier(max_memory=2**17 if is_small else 2**24).fit(X[:10] + X[:4], y)
        predictions = prediction_records(model, X)
        return [predictions[name] for name in PREDICTION.names], model._fitted.table.sketches

    agreed(job)


def test_the_ood_score_is_its_definition(backend):
    """Three columns that are equally rare weigh the same, and the predicted class has seen two."""
    model = TextClassifier().fit([{0: 1, 1: 1}, {2: 1, 3: 1}], ["a", "b"])
    table = model._fitted.table
    weights, roots = table.cells[np.isin(table.keys, [0, 1, 2]), :, 1:3].sum(axis=0) / math.sqrt(3)
    cosines = roots / np.sqrt(table.norms[:2])
    lead = 3 * weights[0] - 2 * weights[1] - 4 * cosines[1] / cosines[0]
    (prediction,) = prediction_records(model, [{0: 1, 1: 1, 2: 1}])
    assert prediction["predicted"] == 0
    assert prediction["ood_score"] == pytest.approx(4 * math.log(2 / 3 + 0.02) + lead, abs=1e-4)


def test_near_copies_are_the_texts_that_were_made_so(backend):
    rows = np.random.default_rng(0).permutation(WORDS)[:480].reshape(30, 16)
    model = TextClassifier().fit([f"{' '.join(row)} 1001" for row in rows], np.arange(30) % 2)

    def repeat_share(texts):
        return prediction_records(model, [*map(" ".join, texts)])["is_repeat"].mean()

    assert repeat_share(["77", *row, "5"] for row in rows) > 0.9
    assert repeat_share([*row[1:], "unheard"] for row in rows) > 0.8
    assert repeat_share(np.c_[rows[:, :8], np.roll(rows[:, 8:], 1, axis=0)]) == 0


def test_a_texts_uncertainty_is_the_faded_share_of_its_other_labels(backend):
    model = TextClassifier().fit(["red", "blue"] * 30, ["a", "b"] * 30)
    labels = np.array(list("aababaaa"))
    for label in labels.tolist():
        model.learn("one more text", label)
    weights = 0.95 ** np.arange(len(labels))[::-1]
    share = weights[labels == "b"].sum() / (weights.sum() + 0.5)
    assert model.predict_proba(["one more text"])[0] == pytest.approx([1 - share, share], abs=1e-3)
