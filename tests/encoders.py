"""Sentence encoders for tests: a plain object, a tiny ONNX model and the real MiniLM."""

import json
import os
import re
import string
import zlib

import numpy as np
import pytest

MINILM = "Xenova/all-MiniLM-L6-v2"


class WordEncoder:
    """The sum of a random vector for each word. `synonyms` maps a word to one that means the same.

    `calls` counts the batches, and `texts` lists what was in them. The probe is left out of both.
    """

    def __init__(self, synonyms=None, dimensions=32, seed=0):
        self.synonyms, self.dimensions, self.seed = synonyms or {}, dimensions, seed
        self.calls, self.texts = 0, []

    def encode(self, texts):
        from cautious._features.sentence_encoder import PROBE

        if texts != [PROBE]:
            self.calls += 1
            self.texts += texts
        vectors = np.zeros((len(texts), self.dimensions))
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                code = zlib.crc32(self.synonyms.get(word, word).encode())
                vector += np.random.default_rng([self.seed, code]).normal(size=self.dimensions)
        return vectors


def build_tiny(folder, words=(), *, seed=0, dimensions=16, inputs=None, output="last_hidden_state"):
    """Write a model that looks each token up in a table. Returns the table, as a dict by token.

    It reads other words than `words` letter by letter, between [CLS] and [SEP].
    """
    from onnx import TensorProto, helper, numpy_helper, save

    letters = string.ascii_lowercase + string.digits
    tokens = ["[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters), *words]
    tokens = list(dict.fromkeys(tokens))
    table = np.random.default_rng(seed).normal(size=(len(tokens), dimensions)).astype(np.float32)
    inputs = inputs or dict.fromkeys(["input_ids", "attention_mask"], TensorProto.INT64)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], [output])],
        "tiny",
        [helper.make_tensor_value_info(name, kind, ["n", "t"]) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["n", "t", dimensions])],
        [numpy_helper.from_array(table, "table")],
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
    save(model, folder / "onnx" / "model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(tokens)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), "utf-8")
    return dict(zip(tokens, table, strict=True))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a tiny ONNX model, as a string."""
    build_tiny(folder := tmp_path_factory.mktemp("encoder"), dimensions=64)
    return str(folder)


@pytest.fixture(scope="session")
def minilm():
    """The name of the real model, which may have to be downloaded."""
    if not os.environ.get("CAUTIOUS_DOWNLOAD"):
        pytest.skip("CAUTIOUS_DOWNLOAD is not set")
    return MINILM
