"""Encoders as sentence-transformers and model2vec would run them, and as saved models expect."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub.constants
import huggingface_hub.file_download
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from safetensors.numpy import save_file

import cautious
from cautious import Graph, NodeClassifier, TextClassifier, TextTagger
from cautious._features.encoder_folder import open_tokenizer
from cautious._features.sentence_encoder import SentenceEncoder
from cautious._features.word_tokenizer import WordTokenizer
from cautious._persistence.migrations import _from_2

from .encoders import WordEncoder, build_tiny
from .test_sentences import WORDS, error_message, unit, write

OLD, NEW = "a" * 40, "b" * 40


def mean_of(table, text):
    return np.mean([table[token] for token in text.split()], axis=0)


def vector(encoder, text):
    return SentenceEncoder(encoder).vectors([text])[0]


def list_modules(folder, **paths):
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    write(folder / "modules.json", modules)


def add_dense(folder, activation="Tanh", first="Transformer"):
    """Add a layer from 16 dimensions to 4, and return its linear part."""
    rng = np.random.default_rng(1)
    weight, bias = rng.normal(size=(4, 16)).astype(np.float32), np.ones(4, np.float32)
    list_modules(folder, **{first: ""}, Dense="2_Dense", Normalize="3_Normalize")
    write(folder / "2_Dense/config.json", {"activation_function": f"torch.nn.{activation}"})
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense/model.safetensors")
    return lambda pooled: weight @ pooled + bias


def add_prompt(folder, default="query"):
    settings = {"prompts": {"query": "wrong "}, "default_prompt_name": default}
    write(folder / "config_sentence_transformers.json", settings)


def add_stale_limit(folder):
    truncation = {"max_length": 3, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
    settings = json.loads((folder / "tokenizer.json").read_text()) | {"truncation": truncation}
    write(folder / "tokenizer.json", settings)
    write(folder / "tokenizer_config.json", {"model_max_length": 4})
    return settings


def test_the_limit_on_tokens_is_the_models_and_not_the_tokenizers_last(tmp_path):
    table = build_tiny(tmp_path, WORDS)
    add_stale_limit(tmp_path)
    expected = unit(mean_of(table, "[CLS] late bill [SEP]"))
    assert_allclose(vector(tmp_path, "late bill parcel"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("default", "include_prompt", "tokens"),
    [
        ("query", True, "[CLS] wrong late [SEP]"),
        ("query", False, "late [SEP]"),
        (None, False, "[CLS] late [SEP]"),
    ],
)
def test_the_default_prompt_comes_first(tmp_path, default, include_prompt, tokens):
    table = build_tiny(tmp_path, WORDS)
    add_prompt(tmp_path, default)
    write(tmp_path / "1_Pooling/config.json", {"include_prompt": include_prompt})
    assert_allclose(vector(tmp_path, "late"), unit(mean_of(table, tokens)), atol=1e-6)


def test_a_dense_layer_follows_the_pooling(tmp_path):
    table = build_tiny(tmp_path, WORDS)
    linear = add_dense(tmp_path)
    expected = unit(np.tanh(linear(mean_of(table, "[CLS] late [SEP]"))))
    assert_allclose(vector(tmp_path, "late"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda folder: list_modules(folder, Transformer="", LSTM="2"), "a module LSTM"),
        (lambda folder: list_modules(folder, Dense="../other"), "outside its folder"),
        (lambda folder: add_dense(folder, "Mish"), "the activation Mish"),
        (lambda folder: (folder / "2_Dense/model.safetensors").unlink(), "no 2_Dense/model"),
        (lambda folder: (folder / "2_Dense/model.safetensors").write_text("x"), "cannot open"),
        (lambda folder: add_prompt(folder, "passage"), "default prompt 'passage'"),
    ],
)
def test_a_step_that_cannot_be_run_is_not_skipped(tmp_path, spoil, problem):
    build_tiny(tmp_path)
    add_dense(tmp_path)
    spoil(tmp_path)
    assert problem in error_message(tmp_path)


def test_a_model_of_format_2_keeps_its_settings(tmp_path):
    table = build_tiny(tmp_path, WORDS)
    digest = hashlib.sha256(
        json.dumps([add_stale_limit(tmp_path), 3, "mean"], sort_keys=True).encode()
    )
    digest.update(hashlib.sha256((tmp_path / "onnx/model.onnx").read_bytes()).digest())
    add_dense(tmp_path)
    add_prompt(tmp_path)
    saved = {"name": str(tmp_path), "checksum": digest.hexdigest(), "dimensions": 16}
    saved["probe"] = np.zeros(16, np.float32)
    state = _from_2({"learned": {"encoder": saved}}, {})["learned"]["encoder"]
    for _ in range(2):  # also after it is saved again
        encoder = SentenceEncoder.from_state(state, None)
        expected = unit(mean_of(table, "[CLS] late [SEP]"))
        assert_allclose(encoder.vectors(["late bill"])[0], expected, atol=1e-6)
        state = encoder.to_state()


def keep_weights_apart(folder, name):
    path = folder / "onnx/model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=name)
    return path.with_name(name)


@pytest.mark.parametrize("change", ["model.onnx_data_1", "weights.bin", "dense", "prompt"])
def test_the_checksum_covers_all_that_a_vector_depends_on(tmp_path, change):
    build_tiny(tmp_path)
    add_dense(tmp_path)
    weights = keep_weights_apart(tmp_path, change)
    (encoder := SentenceEncoder(tmp_path)).vectors(["late"])
    if change == "dense":
        add_dense(tmp_path, "Identity")
    elif change == "prompt":
        add_prompt(tmp_path)
    else:
        with weights.open("r+b") as file:  # Windows does not truncate a file that is mapped
            file.write(bytes(4))
    with pytest.raises(ValueError, match="other weights"):
        SentenceEncoder.from_state(encoder.to_state(), None).vectors(["late"])


def test_a_quantized_networks_vector_does_not_depend_on_the_batch(tmp_path):
    build_tiny(tmp_path, WORDS)
    network = onnx.load(path := tmp_path / "onnx/model.onnx")
    network.graph.node[0].output[0] = "exact"
    quantized = ["bytes", "scale", "zero"]
    network.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["exact"], quantized))
    network.graph.node.append(
        helper.make_node("DequantizeLinear", quantized, ["last_hidden_state"])
    )
    onnx.save(network, path)
    shutil.copytree(tmp_path, copy := tmp_path / "with" / "its" / "cache")
    texts = [*"abcdefghij", *WORDS]
    alone = [vector(copy, text) for text in texts]
    assert_array_equal(SentenceEncoder(tmp_path).vectors(texts), alone)


# Static models


def build_static(folder, table_name="embeddings", **arrays):
    table = build_tiny(folder, WORDS)
    shutil.rmtree(folder / "onnx")
    arrays[table_name] = np.array([*table.values()])
    save_file(arrays, folder / "model.safetensors")
    list_modules(folder, StaticEmbedding=".")
    return table


@pytest.mark.parametrize(
    ("table_name", "tokens"), [("embeddings", "late bill"), ("embedding.weight", "late [UNK] bill")]
)
def test_a_static_model_is_a_mean_with_no_special_tokens(tmp_path, table_name, tokens):
    table = build_static(tmp_path, table_name)
    assert_allclose(vector(tmp_path, "Late ? bill"), unit(mean_of(table, tokens)), atol=1e-6)


def test_model2vec_has_weights_shared_rows_and_a_limit(tmp_path):
    rows = np.array([*build_tiny(tmp_path, WORDS).values()])
    weights = np.arange(len(rows), dtype=np.float32)
    mapping = np.arange(len(rows)) % 2
    tokens = list(build_static(tmp_path, weights=weights, mapping=mapping))
    (tmp_path / "modules.json").unlink()
    write(tmp_path / "config.json", {"model_type": "model2vec", "max_length": 2})
    ids = [tokens.index("late"), tokens.index("bill")]
    vectors = SentenceEncoder(tmp_path).vectors(["?", "late bill parcel"])
    assert_allclose(vectors, [np.zeros(16), unit(weights[ids] @ rows[mapping[ids]])], atol=1e-6)


def test_a_static_model_has_its_prompt_and_layers(tmp_path):
    table = build_static(tmp_path, "embedding.weight")
    linear = add_dense(tmp_path, "Identity", first="StaticEmbedding")
    add_prompt(tmp_path)
    assert_allclose(vector(tmp_path, "late"), unit(linear(mean_of(table, "wrong late"))), atol=1e-6)


SPECIAL = {"id": 0, "content": "[UNK]", "special": True, "normalized": False}
SPECIAL |= dict.fromkeys(["single_word", "lstrip", "rstrip"], False)
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
BERT["strip_accents"] = None
TOKENIZERS = {
    "lower case": {},
    "BERT": {"normalizer": BERT | {"lowercase": True}, "added_tokens": [SPECIAL]},
    "cased": {"normalizer": BERT | {"lowercase": False}},
    "white space": {"pre_tokenizer": {"type": "Whitespace"}, "normalizer": None},
    "a token of two words": {"added_tokens": [SPECIAL | {"id": 200, "content": "late bill"}]},
    "composing": {"normalizer": {"type": "NFC"}},
    "no splitting": {"pre_tokenizer": None},
}


@pytest.mark.parametrize("max_tokens", [None, 5])
@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokenizing_word_by_word_gives_the_librarys_ids(tmp_path, name, max_tokens):
    build_tiny(tmp_path, [*WORDS, "Late", "=", "?", "[", "東", "e\u0301"])
    settings = json.loads((tmp_path / "tokenizer.json").read_text("utf-8")) | TOKENIZERS[name]
    write(tmp_path / "tokenizer.json", settings)
    tokenizer = open_tokenizer(tmp_path, max_tokens)
    parts = ["late", "Late", "BILL", "bill", "late bill", "[UNK]", "x" * 101, "parcelparcel"]
    parts += [*"   \t\n\r\x0b\x00\x85\xa0?=[_é東Σ\u0301\u0338"]
    rng = np.random.default_rng(0)
    texts = ["".join(parts[i] for i in rng.integers(len(parts), size=n % 12)) for n in range(600)]
    indptr, ids = WordTokenizer(tokenizer, settings, max_tokens)(texts)
    expected = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    assert [row.tolist() for row in np.split(ids, indptr[1:-1])] == expected


# The hub


class Hub(BaseHTTPRequestHandler):
    """It has one model, with a folder for each commit."""

    def do_GET(self):
        parts = self.path.partition("?")[0].strip("/").split("/")
        is_api = parts[0] == "api"
        revision, *name = (parts[5:] if is_api else parts[3:]) or ["main"]
        commit = self.server.main if revision == "main" else revision
        folder = self.server.folder / commit
        if not folder.is_dir():
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if not is_api:
            body = folder.joinpath(*name).read_bytes()
            return self.reply(200, body, {"X-Repo-Commit": commit, "ETag": digest_of(body)})
        files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        listing = {"id": "our/tiny", "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        if "tree" in parts:
            listing = [
                {
                    "type": "file",
                    "path": f,
                    "size": p.stat().st_size,
                    "oid": digest_of(p.read_bytes()),
                }
                for f, p in files.items()
            ]
        return self.reply(200, json.dumps(listing).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def digest_of(body):
    return hashlib.sha1(body).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.main = tmp_path / "hub", OLD
        server.cache = tmp_path / "cache" / "models--our--tiny"
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "HF_HUB_CACHE": str(server.cache.parent),
            "HF_HUB_OFFLINE": False,
            "ENDPOINT": address,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (huggingface_hub.constants, huggingface_hub.file_download):
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def go_offline(monkeypatch):
    def refuse(*_, **__):
        raise OSError("offline")

    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", refuse)


def test_a_model_stays_with_its_commit(hub, tmp_path, monkeypatch):
    build_tiny(hub.folder / OLD)
    build_tiny(hub.folder / NEW, seed=1)
    model = TextClassifier(encoder="our/tiny").fit(WORDS, ["post", "post", "money", "money"])
    model.save(path := tmp_path / "model")
    expected = model.predict_proba(["late bill"])

    hub.main = NEW
    shutil.rmtree(hub.cache)  # as on another machine
    assert_array_equal(cautious.load(path).predict_proba(["late bill"]), expected)
    assert_array_equal(vector("our/tiny", "late"), vector(hub.folder / NEW, "late"))
    assert "has no revision v9" in error_message("our/tiny@v9")

    go_offline(monkeypatch)
    assert (hub.cache / "refs" / "main").read_text() == NEW
    assert_array_equal(cautious.load(path).predict_proba(["late bill"]), expected)
    assert_array_equal(vector(f"our/tiny@{OLD}", "late"), vector(hub.folder / OLD, "late"))


@pytest.mark.parametrize("is_static", [False, True])
def test_only_the_files_that_a_model_needs_are_downloaded(hub, is_static):
    folder = hub.folder / OLD
    if is_static:
        build_static(folder)
        build_tiny(folder, WORDS)
    else:
        build_tiny(folder)
        keep_weights_apart(folder, "weights.bin")
        add_dense(folder)
        (folder / "model.safetensors").write_text("for PyTorch")
    assert_array_equal(vector("our/tiny", "late"), vector(folder, "late"))
    unneeded = "onnx/model.onnx" if is_static else "model.safetensors"
    assert not (hub.cache / "snapshots" / OLD / unneeded).exists()


def test_a_cache_without_the_modules_is_completed_or_warned_of(hub, monkeypatch):
    build_tiny(folder := hub.folder / OLD)
    write(folder / "1_Pooling/config.json", {"pooling_mode": "mean"})
    shutil.copytree(folder, hub.cache / "snapshots" / OLD)
    add_dense(folder)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="no modules.json"):
        go_offline(patch)
        before = (encoder := SentenceEncoder(f"our/tiny@{OLD}")).vectors(["late"])
    assert len(vector(f"our/tiny@{OLD}", "late")) == 4
    restored = SentenceEncoder.from_state(encoder.to_state(), None)
    assert_array_equal(restored.vectors(["late"]), before)


# Objects that look up stored vectors

TEXTS = [f" {word} {n}\n" for n in range(20) for word in ("late parcel", "wrong bill")]


def lookup(dimensions=32):
    stored = dict(zip(TEXTS, WordEncoder(dimensions=dimensions).encode(TEXTS), strict=True))
    return SimpleNamespace(encode=lambda texts: [stored[text] for text in texts])


@pytest.mark.parametrize("model_class", [TextClassifier, TextTagger, NodeClassifier])
def test_stored_vectors_serve_as_the_encoder_that_made_them(model_class, tmp_path):
    y = [["post"], ["money"]] * 20 if model_class is TextTagger else ["post", "money"] * 20
    X = Graph([], TEXTS).nodes if model_class is NodeClassifier else TEXTS
    model = model_class(encoder=lookup(), random_state=0).fit(X[:30], y[:30])
    computed = model_class(encoder=WordEncoder(), random_state=0).fit(X[:30], y[:30])
    assert_allclose(model.predict_proba(X[30:]), computed.predict_proba(X[30:]), atol=1e-6)
    if model_class is not NodeClassifier:
        model.save(path := tmp_path / "model")
        loaded = cautious.load(path, encoder=lookup())
        assert loaded.predict_proba([""]).shape == (1, 2)
        assert_array_equal(loaded.predict_proba(X[30:]), model.predict_proba(X[30:]))
        with pytest.raises(ValueError, match="has no vector for 'a new text'"):
            loaded.predict(["a new text"])
        with pytest.raises(ValueError, match="other weights"):
            cautious.load(path, encoder=lookup(8)).predict(X[30:])
