"""Static encoders, whose vector of a text is the mean of a table's vectors of its tokens."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels._structures import Array
from .encoder_folder import (
    CONFIG_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    checksum_of,
    default_prompt,
    open_tokenizer,
    read_json,
    tokenizer_limit,
)
from .encoder_layers import Layers, read_weights

_MODEL2VEC_MAX_TOKENS = 512  # its default


class StaticEncoder:
    """A model of model2vec, or a `StaticEmbedding` of sentence-transformers.

    Each is run as the library that saved it would run it. Unlike sentence-transformers, model2vec
    leaves out the unknown token, and has a limit on tokens of its own.
    """

    def __init__(self, folder: Path, table_folder: Path) -> None:
        tokenizer_settings = read_json(table_folder / TOKENIZER_FILE)
        arrays = read_weights(table_folder)
        is_model2vec = "embeddings" in arrays
        if is_model2vec:
            max_tokens = read_json(folder / CONFIG_FILE).get("max_length", _MODEL2VEC_MAX_TOKENS)
        elif "embedding.weight" in arrays:
            max_tokens = tokenizer_limit(tokenizer_settings)
        else:
            raise ValueError(f"its {WEIGHTS_FILE} has no table of token vectors")
        self.tokenizer = open_tokenizer(table_folder, max_tokens)
        self.prompt = default_prompt(folder)
        self.layers = Layers(folder)

        self.table = arrays["embeddings" if is_model2vec else "embedding.weight"].astype(np.float32)
        #: By token id. Tokens share rows if the vocabulary has been quantized.
        self.rows = arrays.get("mapping", np.arange(len(self.table)))
        if self.rows.min() < 0 or self.rows.max() >= len(self.table):
            raise ValueError(f"its {WEIGHTS_FILE} maps a token to a vector that it lacks")
        self.weights = arrays.get("weights", np.ones(len(self.rows))).astype(np.float32)
        self.skipped_id = _unknown_id(tokenizer_settings["model"]) if is_model2vec else None

        settings = [tokenizer_settings, max_tokens, self.prompt, self.layers.settings]
        self.checksum = checksum_of([table_folder / WEIGHTS_FILE, *self.layers.files], settings)

    def encode(self, texts: list[str]) -> Array:
        """Return the embeddings, of shape (texts, dimensions)."""
        encode = self.tokenizer.encode
        token_ids = [encode(self.prompt + text, add_special_tokens=False).ids for text in texts]
        ids = np.fromiter(chain.from_iterable(token_ids), np.intp)
        if ids.max(initial=0) >= len(self.rows):
            raise ValueError("the encoder's tokenizer has more tokens than its table has vectors")
        text_of_token = np.repeat(np.arange(len(texts)), list(map(len, token_ids)))
        is_kept = ids != self.skipped_id if self.skipped_id is not None else slice(None)
        ids, text_of_token = ids[is_kept], text_of_token[is_kept]

        lengths = np.bincount(text_of_token, minlength=len(texts))
        shares = self.weights[ids] / lengths[text_of_token].astype(np.float32)
        parts = shares, self.rows[ids], np.concatenate([[0], np.cumsum(lengths)])
        means = sparse.csr_array(parts, shape=(len(texts), len(self.table))) @ self.table
        return self.layers(means)


def _unknown_id(model: dict[str, Any]) -> int | None:
    """Return the id of the unknown token, given the part "model" of a tokenizer's file."""
    if "unk_id" in model:  # a unigram model, whose vocabulary is a list
        return model["unk_id"]
    return model["vocab"].get(model.get("unk_token"))
