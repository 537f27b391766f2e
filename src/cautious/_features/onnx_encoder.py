"""Sentence encoders that ONNX Runtime runs. Importing this needs the extra `encoder`."""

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

import huggingface_hub as hub
import joblib
import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from ..kernels._structures import Array

#: Where exporters put the network, in order of preference.
NETWORKS = "onnx/model.onnx", "model.onnx"
TOKENIZER, POOLING = "tokenizer.json", "1_Pooling/config.json"
SETTINGS = [TOKENIZER, POOLING, "sentence_bert_config.json", "tokenizer_config.json", "config.json"]
HUB_SECONDS = 10  # the hub's own patience; its first question has none unless told
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"


def folder_of(name: str) -> Path:
    """The hub is asked only for what the cache lacks, so its updates change no cached model."""
    if os.path.isabs(name):
        if not os.path.isdir(name):
            raise ValueError(f"the encoder {name} is not a folder; if it has moved, give its place")
        return Path(name)
    with suppress(OSError, ValueError):
        folder = Path(hub.snapshot_download(name, allow_patterns=SETTINGS, local_files_only=True))
        if (folder / TOKENIZER).is_file() and any((folder / n).is_file() for n in NETWORKS):
            return folder
    return _download(name)


def _download(name: str) -> Path:
    try:
        listed = {
            file.rfilename
            for file in hub.HfApi().model_info(name, timeout=HUB_SECONDS).siblings or ()
        }
        if network := next((each for each in NETWORKS if each in listed), None):
            logging.getLogger("cautious.encoder").info("downloading %s", name)
            return Path(hub.snapshot_download(name, allow_patterns=[*SETTINGS, f"{network}*"]))
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise ValueError(
            f"the encoder {name} is neither a folder nor a model that you can read on the "
            "Hugging Face Hub; check the name"
        ) from error
    except Exception as error:  # the hub's HTTP client has errors of its own
        raise ConnectionError(
            f"the encoder {name} is not on this machine, and could not be downloaded "
            f"({first_line(error)}); check the network, or give a folder that holds it"
        ) from error
    raise ValueError(
        f"the encoder {name} has no ONNX file; choose one that has, such as {_EXAMPLE}"
    )


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def network_in(folder: Path) -> Path:
    """The file under a usual name, or else the only one."""
    usual = [folder / each for each in NETWORKS if (folder / each).is_file()]
    found = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(found) != 1:
        problem = "several ONNX files" if found else "no ONNX file"
        raise ValueError(f"it has {problem}; the network belongs in {' or '.join(NETWORKS)}")
    if not (folder / TOKENIZER).is_file():
        raise ValueError(f"it has no {TOKENIZER}")
    return found[0]


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"its {path.name} is damaged: {error}") from None


def checksum(network: Path, *choices: Any) -> str:
    """Of the network, any weights kept beside it, and all else that a vector depends on."""
    digest = hashlib.sha256(json.dumps(choices, sort_keys=True).encode())
    for path in (Path(f"{network}{ending}") for ending in ("", "_data", ".data")):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def stamps(folder: Path) -> tuple[tuple[int, int], ...]:
    """Sizes and times, which tell cheaply whether the files have changed."""
    paths = [*folder.glob("*.onnx*"), *folder.glob("onnx/*"), *(folder / n for n in SETTINGS)]
    found = [path.stat() for path in paths if path.is_file()]
    return tuple((each.st_size, each.st_mtime_ns) for each in found)


# Unless told before it is imported, ONNX Runtime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

MAX_TOKENS = 512  # attention takes time in the square of this
BATCH_TOKENS = 512  # larger batches are no faster on a processor, and share out less evenly
_FATAL = 4  # the level of logging at which errors are only raised, and not also printed

#: By sentence-transformers' names, new and old. Each takes an array (texts, tokens, dimensions).
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
}
_OLD_NAMES = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
#: What a network may ask for, from the tokens of texts of one length.
INPUTS: dict[str, Callable[[Array], Array]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}


class Network:
    """The session has no threads of its own, which a fork would lose. Batches are shared out."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        try:
            self._open(folder)
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise ValueError(f"cannot open the encoder {name}: {first_line(error)}") from error

    def _open(self, folder: Path) -> None:
        path = network_in(folder)
        vocabulary = read_settings(folder / TOKENIZER)
        length, self.pooling = _length(folder, vocabulary), _pooling(folder)
        tokenizer = tokenizers.Tokenizer.from_file(folder / TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(length)
        self.tokenizer = tokenizer.compile()

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs = {
            each.name: np.int32 if each.type == "tensor(int32)" else np.int64
            for each in self.session.get_inputs()
        }
        if unknown := sorted(self.inputs.keys() - INPUTS.keys()):
            raise ValueError(f"it is no sentence encoder, since it asks for {unknown[0]}")
        outputs = [each.name for each in self.session.get_outputs()]
        self.output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        if self.output == "logits":
            raise ValueError("it is no sentence encoder, since it gives logits")
        self.checksum = checksum(path, vocabulary, length, self.pooling)

    def encode(self, texts: list[str]) -> Array:
        """Only texts of one length share a batch, so no padding can change a vector."""
        tokens = [self.tokenizer.encode(text).ids for text in texts]
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        empty = by_length.pop(0, [])  # a tokenizer that adds no marks can leave nothing of a text
        batches = [
            rows[start : start + BATCH_TOKENS // length]
            for length, rows in sorted(by_length.items(), reverse=True)
            for start in range(0, len(rows), BATCH_TOKENS // length)
        ]
        inputs = [[tokens[row] for row in rows] for rows in batches] or [[[0]]]
        if len(inputs) == 1:
            results = [self._run(inputs[0])]
        else:
            with ThreadPoolExecutor(_threads()) as pool:
                results = [*pool.map(self._run, inputs)]
        vectors = np.empty((len(texts), results[0].shape[-1]), np.float32)
        vectors[empty] = 0
        for rows, result in zip(batches, results, strict=False):
            vectors[rows] = result
        return vectors

    def _run(self, tokens: list[list[int]]) -> Array:
        ids = np.array(tokens)
        inputs = {name: INPUTS[name](ids).astype(kind) for name, kind in self.inputs.items()}
        try:
            [states] = self.session.run([self.output], inputs)
        except Exception as error:
            raise ValueError(f"the encoder {self.name} failed: {first_line(error)}") from error
        return POOLINGS[self.pooling](states) if states.ndim == 3 else states


def _threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (limit.isdecimal() and int(limit)) or joblib.cpu_count()


def _length(folder: Path, vocabulary: dict[str, Any]) -> int:
    """The most tokens that the model reads, by the first of its files to say."""
    stated = (
        read_settings(folder / "sentence_bert_config.json").get("max_seq_length")
        or (vocabulary.get("truncation") or {}).get("max_length")
        or read_settings(folder / "tokenizer_config.json").get("model_max_length")
    )
    positions = read_settings(folder / "config.json").get("max_position_embeddings")
    return int(min(filter(None, [stated, positions, MAX_TOKENS])))


def _pooling(folder: Path) -> str:
    settings = read_settings(folder / POOLING)
    prefix = "pooling_mode_"
    old = [
        key.removeprefix(prefix) for key, on in settings.items() if key.startswith(prefix) and on
    ]
    mode = settings.get("pooling_mode") or "+".join(_OLD_NAMES.get(m, m) for m in old) or "mean"
    if str(mode) not in POOLINGS:
        raise ValueError(f"its pooling is {mode}, and not one of {', '.join(POOLINGS)}")
    return mode
