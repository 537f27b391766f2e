"""A C program scores texts as the model that Python saved would."""

import copy
import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cautious
from cautious import TextClassifier
from cautious._persistence import archive
from cautious.kernels import _backend
from cautious.kernels._thresholds import REASONS

from ..backends import needs_native
from ..stream.examples import texts

pytestmark = needs_native
TOO_LARGE, BAD_FILE, OLDER_FILE, UNSUPPORTED, OLDER_TOKENIZER = 4, 5, 7, 8, 9
X, Y = texts(1400, signal=0.3)
ODD = ["", "?!", "Grüße aus 東京", "a\0b \ud800", "ﷺ" * 50, X[0] * 100, X[3], X[5] + " 123456"]
SAVED = Path(__file__).parents[1] / "saving"


class Loaded:
    def __init__(self, path, simd="off"):
        self.c, self.model, data = (
            ctypes.CDLL(cautious.get_library()),
            c_void_p(),
            path.read_bytes(),
        )
        self.c.cautious_text_class_name.restype = ctypes.c_char_p
        data, level = path.read_bytes(), ["off", "avx2", "neon", "avx512"].index(simd)
        self.status = self.c.cautious_text_load(data, c_size_t(len(data)), level, byref(self.model))

    def __del__(self):
        self.c.cautious_text_free(self.model)

    def score(self, text):
        """The status, or else the label, reason, uncertainty and probabilities."""
        data, out = text.encode("utf-8", "surrogatepass"), np.zeros((), "i4,i4,i8,f8")
        p = np.empty(self.c.cautious_text_n_classes(self.model))
        size = c_size_t(len(data))
        if status := self.c.cautious_text_score(self.model, data, size, out.ctypes, p.ctypes):
            return status
        label, abstain, reason, uncertainty = out.item()
        assert abstain == (reason != 0)
        name = self.c.cautious_text_class_name(self.model, label)
        return name and name.decode(), REASONS[reason], uncertainty, p.tolist()


def loaded(model, folder, simd="off"):
    model.save(folder / "model")
    return Loaded(folder / "model", simd)


def assert_agree(c, model, text):
    name, reason, uncertainty, probabilities = c.score(text)
    wanted = copy.copy(model).decide(text)
    assert (name, reason) == (str(wanted.label), wanted.reason)
    assert uncertainty == pytest.approx(wanted.uncertainty, abs=1e-12)
    assert probabilities == pytest.approx(model.predict_proba([text])[0], abs=1e-12)
    return reason


def streamed(**targets):
    model = TextClassifier(budget=0.5, half_life=300, random_state=0, **targets)
    model.run(X[:1200], Y[:1200])
    return model


MODELS = {
    "fitted": (lambda: TextClassifier(max_error=0.05).fit(X[:1200], Y[:1200]), "unsure"),
    "with unlabelled rows": (
        lambda: TextClassifier(max_error=0.05).fit(X[:1200], [*Y[:150], *[None] * 1050]),
        "unsure",
    ),
    "streamed": (lambda: streamed(max_error=0.05), "unsure"),
    "retargeted": (lambda: streamed().set_params(max_error=0.1, assurance=0.8), "unsure"),
    "by class": (lambda: streamed(max_class_error={1: 0.04}), "class_target"),
    "misses": (lambda: streamed(max_miss={2: 0.03}), "class_target"),
    "lists": (lambda: TextClassifier().fit(X[:600], np.arange(600) % 300), "no_evidence"),
    "declared": (lambda: TextClassifier().partial_fit(X[:99], Y[:99], [9]), "untrained"),
    "described": (
        lambda: TextClassifier(descriptions={"b": X[0], "a": X[1]}).partial_fit([], []),
        "no_evidence",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_c_gives_the_next_decision(name, tmp_path):
    make, expected = MODELS[name]
    model = make()
    c = loaded(model, tmp_path, _backend.active.simd_name())
    reasons = {assert_agree(c, model, text) for text in [*X[1200:1280], *ODD]}
    assert expected in reasons and (None in reasons or name == "declared")


def test_out_of_scope_traffic_raises_the_saved_ood_threshold(tmp_path):
    model = TextClassifier(max_error=0.05).fit(X[:1200], Y[:1200])
    out_of_scope = [f"{text.split()[0]} zq{i} xk{i} vj{i} wy{i}" for i, text in enumerate(X[1200:])]
    model.run([*sum(zip(X[1200:], out_of_scope, strict=True), ())], [None] * 400)
    c = loaded(model, tmp_path)
    assert {assert_agree(c, model, text) for text in out_of_scope[:30]} == {"unfamiliar"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rows = ["Grüße aus Köln", "東京タワー", "ΚΑΛΗΜΈΡΑ c++", "does not work :(", "order 55012"]
    model = TextClassifier(max_error=0.3).fit(rows * 9, [*"ebcda"] * 9)
    return loaded(model, tmp_path_factory.mktemp("pair")), model


@given(st.lists(st.text() | st.sampled_from(["grusse", "東京", "καλημερα", "not work", "64471"])))
def test_any_text(pair, parts):
    assert_agree(*pair, " ".join(parts))


def test_threads_score_with_one_model(tmp_path):
    c = loaded(streamed(max_error=0.05), tmp_path)
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(c.score, X)] == [*map(c.score, X)]


def test_a_text_past_the_limit_is_refused(pair):
    assert pair[0].score("a" * (2**25 + 1)) == pair[0].score("ﷺ" * 2**20) == TOO_LARGE


def test_a_model_that_has_learned_nothing_abstains(tmp_path):
    (model := TextClassifier()).decide("hello")
    assert loaded(model, tmp_path).score("hello") == (None, "untrained", 1, [])


def test_a_model_of_format_1_serves_ascii_once_it_is_saved_again(tmp_path):
    path = SAVED / "format-1" / "TextClassifier.cautious"
    assert Loaded(path).status == OLDER_FILE
    c = loaded(model := cautious.load(path), tmp_path)
    for text in ("red thing3 part9", "green", "thing2 part4", "C# unheard", ""):
        assert_agree(c, model, text)
    assert c.score("red café") == OLDER_TOKENIZER


@pytest.mark.parametrize(
    "make",
    [
        TextClassifier,
        lambda: TextClassifier().fit([{0: 1}, {1: 1}], [0, 1]),
        lambda: TextClassifier().fit([{"a": "x y", "b": 1}, {"a": "z w", "b": 2}], [0, 1]),
        lambda: cautious.TextTagger().fit(["a", "b"], [["x"], []]),
    ],
)
def test_models_that_only_python_can_run(make, tmp_path):
    assert loaded(make(), tmp_path).status == UNSUPPORTED


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("keys", np.zeros_like),
        ("cells", lambda a: a * np.float32("nan")),
        ("cells", lambda a: a[1:]),
        ("class_order", np.zeros_like),
        ("class_names", lambda a: a[:-1]),
        ("list_classes", lambda a: a + 300),
        ("list_classes", np.zeros_like),
        ("list_lengths", lambda a: a + 1),
        ("sketch_room", lambda a: a - 1),
        ("cut_by_class", lambda a: a[:0]),
        ("unit", np.zeros_like),
        ("shape", lambda a: a + np.array([2**29, 0, 0])),
    ],
)
def test_senseless_arrays_under_a_good_checksum_are_refused(name, damage, tmp_path):
    _, arrays = archive.read(SAVED / "format-3" / "TextClassifier-lists.cautious")
    for changes, status in (({}, 0), ({name: np.asarray(damage(arrays[name]))}, BAD_FILE)):
        archive.write(tmp_path / "model", arrays | changes)
        assert Loaded(tmp_path / "model").status == status
