"""Sentence encoders that ONNX Runtime runs. Importing this module needs the extra `encoder`."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

# Unless told before it is imported, ONNX Runtime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import huggingface_hub as hub
import joblib
import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from ..kernels._structures import Array

#: Where exporters put the network, in order of preference.
NETWORK_FILES = "onnx/model.onnx", "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
SETTINGS_FILES = [
    TOKENIZER_FILE,
    POOLING_FILE,
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "config.json",
]
HUB_TIMEOUT = 10  # seconds, as for the client's downloads; its first request has no default
_EXAMPLE_MODEL = "Xenova/all-MiniLM-L6-v2"

MAX_TOKENS = 512  # attention takes time in the square of this
BATCH_TOKENS = 512  # larger batches are no faster on a processor, and share out less evenly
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
    """The tokenizer, network and pooling of a model's folder.

    The session has no threads of its own, which a fork would lose. Batches are shared among the
    threads of a pool instead.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        try:
            self._open(folder)
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise ValueError(f"cannot open the encoder {name}: {_first_line(error)}") from error

    def _open(self, folder: Path) -> None:
        network = _find_network(folder)
        tokenizer_settings = _read_settings(folder / TOKENIZER_FILE)
        max_tokens = _max_tokens(folder, tokenizer_settings)
        self.pooling = _pooling_mode(folder)
        self.tokenizer = _open_tokenizer(folder / TOKENIZER_FILE, max_tokens)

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
        self.output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        if self.output == "logits":
            raise ValueError("it is no sentence encoder, since it gives logits")
        self.checksum = _checksum(network, tokenizer_settings, max_tokens, self.pooling)

    def encode(self, texts: list[str]) -> Array:
        """Return the embeddings, of shape (texts, dimensions). A text with no token gets zeros."""
        token_ids = [self.tokenizer.encode(text).ids for text in texts]
        batches = _batches_of_equal_length(token_ids)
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
        ids = np.array(token_ids)
        inputs = {name: INPUTS[name](ids).astype(dtype) for name, dtype in self.input_types.items()}
        try:
            [states] = self.session.run([self.output], inputs)
        except Exception as error:
            raise ValueError(f"the encoder {self.name} failed: {_first_line(error)}") from error
        return POOLINGS[self.pooling](states) if states.ndim == 3 else states


def _batches_of_equal_length(token_ids: list[list[int]]) -> list[list[int]]:
    """Return the rows of each batch, longest first. With no padding, none can change a vector."""
    rows_by_length = defaultdict(list)
    for row, ids in enumerate(token_ids):
        if ids:  # a tokenizer that adds no special tokens can leave nothing of a text
            rows_by_length[len(ids)].append(row)
    batches = []
    for length, rows in sorted(rows_by_length.items(), reverse=True):
        size = BATCH_TOKENS // length
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches


def _n_threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return joblib.cpu_count()


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


# Reading a model's folder


def _open_tokenizer(path: Path, max_tokens: int) -> Any:
    """Return a tokenizer that truncates and does not pad, under either API of `tokenizers`."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # from version 1.0
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_tokens)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer


def _find_network(folder: Path) -> Path:
    """Return the ONNX file that has a usual name, or else the only one."""
    usual = [folder / name for name in NETWORK_FILES if (folder / name).is_file()]
    candidates = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(candidates) != 1:
        problem = "several ONNX files" if candidates else "no ONNX file"
        raise ValueError(f"it has {problem}; the network belongs in {' or '.join(NETWORK_FILES)}")
    if not (folder / TOKENIZER_FILE).is_file():
        raise ValueError(f"it has no {TOKENIZER_FILE}")
    return candidates[0]


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"its {path.name} is damaged: {error}") from None


def _max_tokens(folder: Path, tokenizer_settings: dict[str, Any]) -> int:
    """Return the most tokens that the model reads, by the first of its files that says."""
    stated = (
        _read_settings(folder / "sentence_bert_config.json").get("max_seq_length")
        or (tokenizer_settings.get("truncation") or {}).get("max_length")
        or _read_settings(folder / "tokenizer_config.json").get("model_max_length")
    )
    n_positions = _read_settings(folder / "config.json").get("max_position_embeddings")
    return int(min(filter(None, [stated, n_positions, MAX_TOKENS])))


def _pooling_mode(folder: Path) -> str:
    """Return a key of `POOLINGS`. Older files have a switch for each mode in place of a name."""
    settings = _read_settings(folder / POOLING_FILE)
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


def _checksum(network: Path, *settings: Any) -> str:
    """Hash the network, any weights kept beside it, and the settings that a vector depends on."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for ending in ("", "_data", ".data"):
        path = Path(f"{network}{ending}")
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def file_stamps(folder: Path) -> tuple[tuple[int, int], ...]:
    """Return the size and time of each file of a model, which tell cheaply if it has changed."""
    settings = [folder / name for name in SETTINGS_FILES]
    paths = [*folder.glob("*.onnx*"), *folder.glob("onnx/*"), *settings]
    stats = [path.stat() for path in paths if path.is_file()]
    return tuple((stat.st_size, stat.st_mtime_ns) for stat in stats)


# Finding a model's folder


def folder_of(name: str) -> Path:
    """Return the folder of a model, given as an absolute path or as a name on the hub.

    The hub is asked only for what the cache lacks, so its updates change no cached model.
    """
    if os.path.isabs(name):
        if not os.path.isdir(name):
            raise ValueError(f"the encoder {name} is not a folder; if it has moved, give its place")
        return Path(name)
    with suppress(OSError, ValueError):
        cached = hub.snapshot_download(name, allow_patterns=SETTINGS_FILES, local_files_only=True)
        folder = Path(cached)
        has_network = any((folder / network).is_file() for network in NETWORK_FILES)
        if has_network and (folder / TOKENIZER_FILE).is_file():
            return folder
    return _download(name)


def _download(name: str) -> Path:
    try:
        files = hub.HfApi().model_info(name, timeout=HUB_TIMEOUT).siblings or ()
        file_names = {file.rfilename for file in files}
        for network in NETWORK_FILES:
            if network in file_names:
                logging.getLogger("cautious.encoder").info("downloading %s", name)
                patterns = [*SETTINGS_FILES, f"{network}*"]
                return Path(hub.snapshot_download(name, allow_patterns=patterns))
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise ValueError(
            f"the encoder {name} is neither a folder nor a model that you can read on the "
            "Hugging Face Hub; check the name"
        ) from error
    except Exception as error:  # the hub's HTTP client has errors of its own
        raise ConnectionError(
            f"the encoder {name} is not on this machine, and could not be downloaded "
            f"({_first_line(error)}); check the network, or give a folder that holds it"
        ) from error
    raise ValueError(
        f"the encoder {name} has no ONNX file; choose one that has, such as {_EXAMPLE_MODEL}"
    )
