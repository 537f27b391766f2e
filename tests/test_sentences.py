"""Sentence vectors: from a folder, the hub or an object, and never from other weights."""

import copy
import json
import logging
import multiprocessing
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub.constants
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

import cautious
from cautious import Graph, NodeClassifier, TextClassifier
from cautious._features import sentence_encoder
from cautious._features.sentence_encoder import SentenceEncoder

from .encoders import WordEncoder, build_tiny

WORDS = ["late", "parcel", "wrong", "bill"]


def unit(vector):
    return vector / np.linalg.norm(vector)


def write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


def error_message(encoder, kind=ValueError):
    with pytest.raises(kind) as caught:
        SentenceEncoder(encoder).vectors(["a text"])
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        (None, lambda rows: rows.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda rows: rows[0]),
        ({"pooling_mode_max_tokens": True}, lambda rows: rows.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda rows: rows[-1]),
    ],
)
def test_pooling_follows_the_models_files(tmp_path, settings, pool):
    table = build_tiny(tmp_path, WORDS)
    if settings:
        write(tmp_path / "1_Pooling" / "config.json", settings)
    texts = ["Late parcel", "bill", "wrong late bill", "wrong bill"]
    tokens = [["[CLS]", *text.lower().split(), "[SEP]"] for text in texts]
    expected = [unit(pool(np.array([table[token] for token in row]))) for row in tokens]
    assert_allclose(SentenceEncoder(tmp_path).vectors(texts), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("sentence_bert_config.json", {"max_seq_length": 4}),
        ("tokenizer_config.json", {"model_max_length": 4}),
        ("config.json", {"max_position_embeddings": 4}),
    ],
)
def test_length_follows_the_models_files(tmp_path, file, settings):
    build_tiny(tmp_path, WORDS)
    write(tmp_path / file, settings)
    one, two, three = SentenceEncoder(tmp_path).vectors(["late", "late bill", "late bill parcel"])
    assert_array_equal(two, three)
    assert not np.allclose(one, two)


def test_the_tokenizers_padding_and_truncation_are_replaced(tmp_path):
    table = build_tiny(tmp_path, WORDS)
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    truncation = {"max_length": 4, "direction": "Left", "strategy": "LongestFirst", "stride": 0}
    settings = json.loads((tmp_path / "tokenizer.json").read_text())
    write(tmp_path / "tokenizer.json", settings | {"padding": padding, "truncation": truncation})
    vectors = SentenceEncoder(tmp_path).vectors(["late", "wrong bill late parcel"])
    tokens = [["[CLS]", "late", "[SEP]"], ["[CLS]", "wrong", "bill", "[SEP]"]]
    expected = [unit(np.mean([table[token] for token in row], axis=0)) for row in tokens]
    assert_allclose(vectors, expected, atol=1e-6)


def test_inputs_follow_the_network(tmp_path):
    inputs = dict.fromkeys(["token_type_ids", "input_ids", "position_ids"], TensorProto.INT32)
    build_tiny(tmp_path / "a", inputs=inputs)
    build_tiny(tmp_path / "b")
    assert_array_equal(*(SentenceEncoder(tmp_path / name).vectors(["so late"]) for name in "ab"))


def test_any_text_has_a_vector(tiny_encoder):
    texts = ["", " \n", "a\ud800b", "\0", "x " * 3_000_000, " " * 20_000 + "late", "late"]
    vectors = SentenceEncoder(tiny_encoder).vectors(texts)
    assert vectors.dtype == np.float32
    assert_allclose(np.linalg.norm(vectors, axis=1), [0, 0, 1, 1, 1, 1, 1], atol=1e-6)
    assert_array_equal(vectors[-1], vectors[-2])
    assert SentenceEncoder(tiny_encoder).vectors([]).shape == (0, 64)


def test_no_text_is_encoded_twice_even_by_copies_and_threads():
    sentences = SentenceEncoder(encoder := WordEncoder())
    texts = [f"text {i}" for i in range(300)] + ["long " * 100 + end for end in "ab"]
    users = [sentences, copy.deepcopy(sentences), SentenceEncoder(encoder), sentences]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda user: user.vectors([*texts, "", *texts]), users)
    assert sorted(encoder.texts) == sorted(texts) and encoder.calls == 2
    assert all(np.array_equal(first, other) for other in others)
    first[:] = 0  # which must not reach the cache
    assert_allclose(sentences.vectors(texts[-1:])[0], unit(encoder.encode(texts[-1:])[0]), 1e-6)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(sentence_encoder, "CACHED_TEXTS", 3)
    sentences = SentenceEncoder(encoder := WordEncoder())
    vectors = sentences.vectors([*"abcde"])
    assert_array_equal(sentences.vectors([*"abcde"]), vectors)
    assert encoder.texts == [*"abcdeab"]


def test_progress_is_logged_for_long_jobs_only(caplog):
    caplog.set_level(logging.INFO, "cautious.encoder")
    sentences = SentenceEncoder(WordEncoder())
    sentences.vectors(["short"])
    sentences.vectors([str(i) for i in range(300)])
    assert caplog.messages == ["encoded 256 of 300 texts", "encoded 300 of 300 texts"]


def test_a_pickle_holds_no_session_and_no_text(tiny_encoder):
    vectors = (sentences := SentenceEncoder(tiny_encoder)).vectors(["a secret"])
    saved = pickle.dumps(sentences)
    assert len(saved) < 1000 and b"secret" not in saved
    assert_array_equal(pickle.loads(saved).vectors(["a secret"]), vectors)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_encode_though_its_parent_was_encoding(tiny_encoder):
    busy, done = threading.Event(), threading.Event()

    def encode(texts):
        busy.set()
        done.wait()
        return np.ones((len(texts), 2))

    def child():
        assert sentences.vectors(["new", "to the child"]).any(axis=1).all()

    (sentences := SentenceEncoder(tiny_encoder)).vectors(["one", "two words"])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(SentenceEncoder(SimpleNamespace(encode=encode)).vectors, ["a"])
        busy.wait()
        (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
        done.set()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("encoder", [None, "", 3, b"name", ["name"], WordEncoder])
def test_what_is_no_encoder_is_refused_at_once(encoder):
    with pytest.raises(ValueError, match="encoder must be"):
        SentenceEncoder(encoder)


@pytest.mark.parametrize(
    ("output", "problem"),
    [
        (np.ones(3), "a row for each text"),
        (np.ones((2, 3)), "a row for each text"),
        (np.ones((1, 0)), "a row for each text"),
        ([[1, np.nan]], "NaN"),
        ({"dense": [[1]]}, "an array of numbers"),
    ],
)
def test_an_objects_output_is_checked(output, problem):
    assert problem in error_message(SimpleNamespace(encode=lambda texts: output))


def test_an_object_must_keep_its_dimensions_and_may_have_any_scale():
    growing = SimpleNamespace(encode=lambda texts: np.ones((1, len(texts[0]))))
    assert "but gave shape (1, 6)" in error_message(growing)
    huge = SimpleNamespace(encode=lambda texts: [[3e200, 4e200]])
    assert_allclose(SentenceEncoder(huge).vectors(["a"]), [[0.6, 0.8]])


def test_an_object_is_known_by_its_vector_of_the_probe():
    (sentences := SentenceEncoder(encoder := WordEncoder())).vectors(["a"])
    state = sentences.to_state()
    assert (state["name"], state["checksum"], state["dimensions"]) == (None, None, 32)
    rounded = SimpleNamespace(encode=lambda texts: encoder.encode(texts).astype(np.float16))
    assert SentenceEncoder.from_state(state, rounded).vectors(["a"]).any()
    for other in WordEncoder(seed=1), WordEncoder(dimensions=8):
        with pytest.raises(ValueError, match="other weights"):
            SentenceEncoder.from_state(state, other).vectors(["a"])
    missing = SentenceEncoder.from_state(state, None)
    assert missing.dimensions == 32
    with pytest.raises(ValueError, match=r"load\(path, encoder="):
        missing.vectors(["a"])


def test_an_object_that_is_trained_further_gives_no_old_vectors():
    before = (first := SentenceEncoder(encoder := WordEncoder())).vectors(["a"])
    encoder.seed = 1
    assert (
        not np.allclose(SentenceEncoder(encoder).vectors(["a"]), before) and first.dimensions == 32
    )


@pytest.mark.parametrize("change", ["weights", "pooling"])
def test_a_folder_may_move_but_not_change(tmp_path, change):
    build_tiny(old := tmp_path / "old")
    vectors = (sentences := SentenceEncoder(old)).vectors(["late"])
    state, new = sentences.to_state(), old.rename(tmp_path / "new")
    with pytest.raises(ValueError, match="if it has moved"):
        SentenceEncoder.from_state(state, None).vectors(["late"])
    assert_array_equal(SentenceEncoder.from_state(state, new).vectors(["late"]), vectors)
    if change == "weights":
        build_tiny(new, ["word"])  # the probe would not show this
    else:
        write(new / "1_Pooling" / "config.json", {"pooling_mode": "cls"})
    with pytest.raises(ValueError, match="other weights"):
        SentenceEncoder.from_state(state, new).vectors(["late"])


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda folder: shutil.rmtree(folder / "onnx"), "no ONNX file"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "tokenizer.json is damaged"),
        (lambda folder: (folder / "onnx" / "model.onnx").write_text("version 1"), "cannot open"),
        (lambda folder: write(folder / "1_Pooling/config.json", {"pooling_mode": "x"}), "pooling"),
        (lambda folder: build_tiny(folder, output="logits"), "gives logits"),
        (
            lambda folder: build_tiny(folder, inputs={"input_ids": 7, "pixels": 1}),
            "asks for pixels",
        ),
    ],
)
def test_a_folder_that_is_no_encoder_gets_one_line(tmp_path, capfd, spoil, problem):
    build_tiny(tmp_path)
    spoil(tmp_path)
    assert problem in error_message(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_is_named(tiny_encoder):
    script = (
        "import sys; from cautious._features.sentence_encoder import SentenceEncoder\n"
        "sentences = SentenceEncoder(sys.argv[1]); sentences.to_state()\n"
        "assert not {'onnxruntime', 'tokenizers', 'huggingface_hub'} & {*sys.modules}\n"
        "sys.modules['huggingface_hub'] = None; sentences.vectors([])"
    )
    result = subprocess.run([sys.executable, "-c", script, tiny_encoder], capture_output=True)
    assert b"'encoder'; run: pip install onnxruntime" in result.stderr.splitlines()[-1]


def test_telemetry_is_switched_off_before_onnx_runtime_is_imported():
    script = (
        "import os, sys\n"
        "os.environ.pop('ORT_DISABLE_TELEMETRY', None); sys.modules['onnxruntime'] = None\n"
        "try: import cautious._features.onnx_encoder\n"
        "except ImportError: print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "1\n"


class Hub(BaseHTTPRequestHandler):
    """It has one model, with no ONNX file."""

    def do_GET(self):
        is_known = "/our/torch" in self.path
        self.send_response(200 if is_known else 404)
        if not is_known:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        model = {"id": "our/torch", "siblings": [{"rfilename": "model.safetensors"}]}
        self.wfile.write(json.dumps(model).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub_at(monkeypatch, tmp_path):
    """Give the hub's client an empty cache, and a port on this machine."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    return lambda port: monkeypatch.setattr(
        huggingface_hub.constants, "ENDPOINT", f"http://127.0.0.1:{port}"
    )


def test_a_name_that_the_hub_cannot_serve_gets_one_line(hub_at):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        hub_at(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        messages = [*map(error_message, ["our/typo", "not/even/a name", "our/torch"])]
        server.shutdown()
    assert ["check the name" in message for message in messages] == [True, True, False]
    assert "no ONNX file" in messages[2]


def test_without_a_network_only_a_cached_model_opens(hub_at, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        hub_at(not_listening.getsockname()[1])
        assert "check the network" in error_message("our/tiny", ConnectionError)
        build_tiny(tmp_path / "models--our--tiny" / "snapshots" / ("a" * 40))
        (refs := tmp_path / "models--our--tiny" / "refs").mkdir()
        (refs / "main").write_text("a" * 40)
        assert SentenceEncoder("our/tiny").vectors(["late"]).any()


def test_the_real_model_gives_its_published_similarities(minilm):
    """They are in the quickstart of sentence-transformers."""
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = SentenceEncoder(minilm).vectors(texts)
    assert_allclose(
        (vectors @ vectors.T)[[0, 0, 1], [1, 2, 2]], [0.6660, 0.1046, 0.1411], atol=2e-4
    )


def test_the_real_models_vectors_do_not_depend_on_the_batch(minilm):
    network = sentence_encoder.open_named(minilm).encoder
    texts = [f"card {word}{' again' * n}" for word in WORDS for n in (0, 1, 30)]
    alone = [network.encode([text])[0] for text in texts]
    assert_allclose(network.encode(texts), alone, atol=1e-6)


@pytest.fixture(scope="module")
def sentence_transformer(minilm):
    """The model that `minilm` was exported from, as a user's object."""
    package = pytest.importorskip("sentence_transformers")
    return package.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def test_a_sentence_transformer_and_its_onnx_export_agree(sentence_transformer, minilm):
    texts = ["My parcel is late", "", "caf\u00e9 \u6771\u4eac", "wrong bill " * 40]
    from_object = SentenceEncoder(sentence_transformer).vectors(texts)
    assert_allclose(from_object, SentenceEncoder(minilm).vectors(texts), atol=1e-5)


@pytest.mark.parametrize("model_class", [TextClassifier, NodeClassifier])
def test_a_sentence_transformer_is_an_encoder_also_after_loading(
    sentence_transformer, model_class, tmp_path
):
    animals = "dog cat horse cow sheep goat pig rabbit mouse lion tiger bear wolf fox deer monkey"
    vehicles = "car bus truck van taxi tram train bicycle scooter tractor jeep sedan lorry minivan"
    vehicles += " motorbike limousine"
    # Each word comes once, so only the encoder can classify the last eight.
    pairs = zip(animals.split(), vehicles.split(), strict=True)
    texts = [f"we saw a {word}" for pair in pairs for word in pair]
    y = ["animal", "vehicle"] * 16
    rows = texts if model_class is TextClassifier else Graph([], texts).nodes
    model = model_class(encoder=sentence_transformer, random_state=0).fit(rows[:24], y[:24])
    assert model.predict(rows[24:]).tolist() == y[24:]

    model.save(path := tmp_path / "model")
    new, known = ["we saw a zebra", "we saw a motorcycle"], {}
    if model_class is NodeClassifier:
        new, known = Graph([], new), {"known": {}}
    loaded = cautious.load(path, encoder=sentence_transformer)
    assert_array_equal(loaded.predict_proba(new, **known), model.predict_proba(new, **known))
    assert loaded.predict(new, **known).tolist() == ["animal", "vehicle"]
    with pytest.raises(ValueError, match=r"load\(path, encoder="):
        cautious.load(path).predict(new, **known)
