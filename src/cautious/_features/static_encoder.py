"""Static encoders, whose vector of a text is the mean of a table's vectors of its tokens."""

from pathlib import Path
from typing import Any

import numpy as np

from .._utils.matrices import aligned_zeros
from ..kernels import _backend
from ..kernels._structures import Array, Rows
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
from .word_tokenizer import WordTokenizer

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
        tokenizer = open_tokenizer(table_folder, max_tokens)
        self.tokenizer = WordTokenizer(tokenizer, tokenizer_settings, max_tokens)
        self.prompt = default_prompt(folder)
        self.layers = Layers(folder)

        table = arrays["embeddings" if is_model2vec else "embedding.weight"]
        self.table = aligned_zeros(table.shape, np.float32)
        self.table[...] = table
        #: By token id. Tokens share rows if the vocabulary has been quantized.
        rows = arrays.get("mapping", np.arange(len(self.table)))
        if rows.min() < 0 or rows.max() >= len(self.table):
            raise ValueError(f"its {WEIGHTS_FILE} maps a token to a vector that it lacks")
        self.rows = rows.astype(np.int32)
        self.weights = arrays.get("weights", np.ones(len(rows))).astype(np.float32)
        if self.table.ndim != 2 or rows.ndim != 1 or self.weights.shape != rows.shape:
            raise ValueError(f"the arrays in its {WEIGHTS_FILE} have the wrong shapes")
        self.skipped_id = _unknown_id(tokenizer_settings["model"]) if is_model2vec else None

        settings = [tokenizer_settings, max_tokens, self.prompt, self.layers.settings]
        self.checksum = checksum_of([table_folder / WEIGHTS_FILE, *self.layers.files], settings)

    def encode(self, texts: list[str]) -> Array:
        """Return the embeddings, of shape (texts, dimensions)."""
        indptr, ids = self.tokenizer([self.prompt + t for t in texts] if self.prompt else texts)
        if ids.max(initial=0) >= len(self.rows):
            raise ValueError("the encoder's tokenizer has more tokens than its table has vectors")
        if self.skipped_id is not None and (skipped := np.flatnonzero(ids == self.skipped_id)).size:
            indptr, ids = indptr - skipped.searchsorted(indptr), np.delete(ids, skipped)

        # A text is a node that links to its tokens, so the graphs' kernel can take the means.
        tokens = Rows(indptr, self.rows.take(ids), self.weights.take(ids))
        shares = 1 / np.diff(indptr).clip(1).astype(np.float32)
        means = np.empty((len(texts), self.table.shape[1]), np.float32)
        rows = np.arange(len(texts), dtype=np.int64)
        _backend.active.propagate(tokens, self.table, rows, shares, None, None, means)
        return self.layers(means)


def _unknown_id(model: dict[str, Any]) -> int | None:
    """Return the id of the unknown token, given the part "model" of a tokenizer's file."""
    if "unk_id" in model:  # a unigram model, whose vocabulary is a list
        return model["unk_id"]
    return model["vocab"].get(model.get("unk_token"))
