"""Sentence encoders that ONNX Runtime runs. Importing this module needs the extra `encoder`."""

import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Unless told before it is imported, ONNX Runtime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import joblib
import numpy as np
import onnxruntime

from .._utils.messages import first_line
from ..kernels._structures import Array
from .encoder_folder import (
    CONFIG_FILE,
    POOLING_FILE,
    TOKENIZER_CONFIG_FILE,
    TOKENIZER_FILE,
    TRANSFORMER_FILE,
    checksum_of,
    default_prompt,
    external_weights,
    find_network,
    open_tokenizer,
    read_json,
    read_modules,
    tokenizer_limit,
)
from .encoder_layers import Layers

MAX_TOKENS = 512  # attention takes time in the square of this
BATCH_TOKENS = 512  # larger batches are no faster on a processor, and share out less evenly
#: Texts whose first tokens are encoded together and alone, to see if a batch changes a vector.
_TRIAL_TEXTS = "my parcel is very late", "7 1 9 0 4", "who won that game ?", "x y z z y"
_BATCH_TOLERANCE = 1e-4  # as a share of the largest value; rounding is far below it
_POOLED_OUTPUT = "sentence_embedding"
_FATAL = 4  # the level of logging at which errors are only raised, and not also printed

#: By sentence-transformers' names. Each takes an array of shape (texts, tokens, dimensions).
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
_OLD_POOLING_NAMES = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
#: The inputs that a network may ask for, each made from token ids of shape (texts, tokens).
INPUTS: dict[str, Callable[[Array], Array]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}


class OnnxEncoder:
    """The tokenizer, network, pooling and layers of a model's folder.

    Under `version` 1 it reads the folder as the models that were saved with that version expect:
    with no prompt and no layers, and with the limit on tokens that the tokenizer was saved with.

    The session has no threads of its own, which a fork would lose. Batches are shared among the
    threads of a pool instead.
    """

    def __init__(self, name: str, folder: Path, version: int) -> None:
        self.name = name
        network = find_network(folder)
        tokenizer_settings = read_json(folder / TOKENIZER_FILE)
        max_tokens = _max_tokens(folder, tokenizer_settings, version)
        self.tokenizer = open_tokenizer(folder, max_tokens)
        pooling_settings = read_json(
            folder / POOLING_FILE if version == 1 else _pooling_file(folder)
        )
        self.pooling = _pooling_mode(pooling_settings)
        self._open_session(network)

        self.prompt = ""
        self.is_lower_case = False
        self.n_unpooled = 0  # the leading tokens that pooling leaves out
        self.layers: Layers | None = None
        settings = [tokenizer_settings, max_tokens, self.pooling]
        if version == 1:
            usual = [Path(f"{network}{ending}") for ending in ("_data", ".data")]
            files = [network, *filter(Path.is_file, usual)]
        else:
            self._follow_modules(folder, pooling_settings)
            files = [network, *external_weights(network)]
            settings += [self.prompt, self.is_lower_case, self.n_unpooled]
            if self.layers:
                files += self.layers.files
                settings += self.layers.settings
        self.checksum = checksum_of(files, settings)
        self.batch_tokens = 0 if self._depends_on_batch() else BATCH_TOKENS

    def _open_session(self, network: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL
        self.session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self.input_types = {
            node.name: np.int32 if node.type == "tensor(int32)" else np.int64
            for node in self.session.get_inputs()
        }
        if unknown := sorted(self.input_types.keys() - INPUTS.keys()):
            raise ValueError(f"it is no sentence encoder, since it asks for {unknown[0]}")
        outputs = [node.name for node in self.session.get_outputs()]
        self.output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]
        if self.output == "logits":
            raise ValueError("it is no sentence encoder, since it gives logits")

    def _follow_modules(self, folder: Path, pooling_settings: dict[str, Any]) -> None:
        """Take up what sentence-transformers does before and after the network."""
        self.prompt = default_prompt(folder)
        self.is_lower_case = bool(read_json(folder / TRANSFORMER_FILE).get("do_lower_case"))
        if self.prompt and not pooling_settings.get("include_prompt", True):
            ids = self._token_ids("")
            closes_with_special_token = ids[-1:] == self.tokenizer.encode("").ids[-1:]
            self.n_unpooled = len(ids) - 1 if closes_with_special_token else len(ids)
            self.output = self.session.get_outputs()[0].name  # the vectors of the tokens
        if self.output != _POOLED_OUTPUT:  # which has been through the layers already
            self.layers = Layers(folder)

    def _depends_on_batch(self) -> bool:
        """Return whether other texts change a text's vector, as under dynamic quantization."""
        token_ids = [ids for ids in map(self._token_ids, _TRIAL_TEXTS) if ids]
        length = min(map(len, token_ids), default=0)
        if not length:
            return True
        token_ids = [ids[:length] for ids in token_ids]
        alone = np.concatenate([self._states([ids]) for ids in token_ids])
        try:
            together = self._states(token_ids)
        except ValueError:  # it was exported for one text at a time
            return True
        return bool(abs(together - alone).max() > _BATCH_TOLERANCE * abs(alone).max())

    def _token_ids(self, text: str) -> list[int]:
        text = self.prompt + text
        return self.tokenizer.encode(text.lower() if self.is_lower_case else text).ids

    def encode(self, texts: list[str]) -> Array:
        """Return the embeddings, of shape (texts, dimensions). A text with no token gets zeros."""
        token_ids = [self._token_ids(text) for text in texts]
        batches = _batches_of_equal_length(token_ids, self.batch_tokens)
        inputs = [[token_ids[row] for row in rows] for rows in batches]
        if not inputs:
            inputs = [[[0]]]  # any token will show the number of dimensions
        if len(inputs) == 1:
            outputs = [self._run(inputs[0])]
        else:
            with ThreadPoolExecutor(_n_threads()) as pool:
                outputs = list(pool.map(self._run, inputs))
        embeddings = np.zeros((len(texts), outputs[0].shape[-1]), np.float32)
        for rows, output in zip(batches, outputs, strict=False):
            embeddings[rows] = output
        return embeddings

    def _run(self, token_ids: list[list[int]]) -> Array:
        vectors = states = self._states(token_ids)
        if states.ndim == 3:
            first = min(self.n_unpooled, states.shape[1] - 1)
            vectors = POOLINGS[self.pooling](states[:, first:])
        return self.layers(vectors) if self.layers else vectors

    def _states(self, token_ids: list[list[int]]) -> Array:
        """Return the network's output: a vector for each token, or one for each text."""
        ids = np.array(token_ids)
        inputs = {name: INPUTS[name](ids).astype(dtype) for name, dtype in self.input_types.items()}
        try:
            [states] = self.session.run([self.output], inputs)
        except Exception as error:
            raise ValueError(f"the encoder {self.name} failed: {first_line(error)}") from error
        return states


def _batches_of_equal_length(token_ids: list[list[int]], batch_tokens: int) -> list[list[int]]:
    """Return the rows of each batch, longest first. With no padding, none can change a vector."""
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(token_ids):
        if ids:  # a tokenizer that adds no special tokens can leave nothing of a text
            rows_by_length[len(ids)].append(row)
    batches = []
    for length, rows in sorted(rows_by_length.items(), reverse=True):
        size = max(batch_tokens // length, 1)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches


def _n_threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return joblib.cpu_count()


# Reading the settings


def _max_tokens(folder: Path, tokenizer_settings: dict[str, Any], version: int) -> int:
    """Return the most tokens that the model reads."""
    stated = read_json(folder / TRANSFORMER_FILE).get("max_seq_length")
    model_limit = read_json(folder / TOKENIZER_CONFIG_FILE).get("model_max_length")
    n_positions = read_json(folder / CONFIG_FILE).get("max_position_embeddings")
    # This is whatever the tokenizer was last used with, so it is a last resort.
    last_used = tokenizer_limit(tokenizer_settings)
    if version == 1:
        limit = stated or last_used or model_limit
    else:
        limit = stated or model_limit or n_positions or last_used
    return int(min(value for value in (limit, n_positions, MAX_TOKENS) if value and value > 0))


def _pooling_file(folder: Path) -> Path:
    listed = (module.folder for module in read_modules(folder) if module.kind == "Pooling")
    return next((path / CONFIG_FILE for path in listed), folder / POOLING_FILE)


def _pooling_mode(settings: dict[str, Any]) -> str:
    """Return a key of `POOLINGS`. Older files have a switch for each mode in place of a name."""
    prefix = "pooling_mode_"
    switched_on = [
        key.removeprefix(prefix)
        for key, is_on in settings.items()
        if key.startswith(prefix) and is_on
    ]
    from_switches = "+".join(_OLD_POOLING_NAMES.get(name, name) for name in switched_on)
    mode = settings.get("pooling_mode") or from_switches or "mean"
    if str(mode) not in POOLINGS:
        raise ValueError(f"its pooling is {mode}, and not one of {', '.join(POOLINGS)}")
    return mode
