"""The files of a pretrained encoder, in the layouts of sentence-transformers and model2vec."""

import hashlib
import json
import mmap
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import tokenizers

#: Where exporters put the network, in order of preference.
NETWORK_FILES = "onnx/model.onnx", "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
MODULES_FILE = "modules.json"
WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
TRANSFORMER_FILE = "sentence_bert_config.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
MODEL_FILE = "config_sentence_transformers.json"
POOLING_FILE = "1_Pooling/config.json"
SETTINGS_FILES = [
    TOKENIZER_FILE,
    MODULES_FILE,
    CONFIG_FILE,
    TRANSFORMER_FILE,
    TOKENIZER_CONFIG_FILE,
    MODEL_FILE,
    POOLING_FILE,
]
#: The kinds of modules that have settings and weights in a folder of their own.
WEIGHTED_LAYERS = "Dense", "LayerNorm"
#: In ONNX's protocol buffer, the entry that names a file of weights, up to the name's length.
_EXTERNAL_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")


class Module(NamedTuple):
    """One step of a sentence-transformers model."""

    kind: str  # the name of its class, such as "Pooling"
    folder: Path


def read_json(path: Path) -> Any:
    """Return a file of settings, or an empty dict if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"its {path.name} is damaged: {error}") from None


def read_modules(folder: Path) -> list[Module]:
    """Return a model's steps in order, or none if it does not list them."""
    return [
        Module(module["type"].rpartition(".")[2], _inside(folder, module["path"]))
        for module in read_json(folder / MODULES_FILE)
    ]


def static_folder(folder: Path) -> Path | None:
    """Return the folder that has a static model's table of vectors, or None for another model."""
    modules = read_modules(folder)
    if modules and modules[0].kind == "StaticEmbedding":
        return modules[0].folder
    return folder if read_json(folder / CONFIG_FILE).get("model_type") == "model2vec" else None


def default_prompt(folder: Path) -> str:
    """Return what sentence-transformers puts before each text, unless it is told otherwise."""
    settings = read_json(folder / MODEL_FILE)
    name = settings.get("default_prompt_name")
    prompts = settings.get("prompts") or {}
    if name is not None and name not in prompts:
        raise ValueError(f"its default prompt {name!r} is not among the prompts in {MODEL_FILE}")
    return prompts.get(name) or ""


def find_network(folder: Path) -> Path:
    """Return the ONNX file that has a usual name, or else the only one."""
    usual = [folder / name for name in NETWORK_FILES if (folder / name).is_file()]
    candidates = usual[:1] or [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    if len(candidates) != 1:
        problem = "several ONNX files" if candidates else "no ONNX file"
        raise ValueError(f"it has {problem}; the network belongs in {' or '.join(NETWORK_FILES)}")
    return candidates[0]


def external_weights(network: Path) -> list[Path]:
    """Return the files of weights that an ONNX file names."""
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = {
            data[entry.end() : entry.end() + ord(entry[1])]
            for entry in _EXTERNAL_LOCATION.finditer(data)
        }
    return [_inside(network.parent, name.decode()) for name in sorted(names)]


def _inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"it refers to {name}, which is outside its folder")
    return folder / path


def open_tokenizer(folder: Path, max_tokens: int | None) -> Any:
    """Return a tokenizer that truncates and does not pad, under either API of `tokenizers`."""
    if not (folder / TOKENIZER_FILE).is_file():
        raise ValueError(f"it has no {TOKENIZER_FILE}")
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    if hasattr(tokenizer, "compile"):  # from version 1.0
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_tokens) if max_tokens else None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if max_tokens:
        tokenizer.enable_truncation(max_tokens)
    return tokenizer


def tokenizer_limit(tokenizer_settings: dict[str, Any]) -> int | None:
    """Return the number of tokens at which a tokenizer was set to truncate when it was saved."""
    return (tokenizer_settings.get("truncation") or {}).get("max_length")


def checksum_of(files: Iterable[Path], settings: list[Any]) -> str:
    """Hash the weights and the settings that a vector depends on."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def file_stamps(folder: Path) -> tuple[tuple[int, int], ...]:
    """Return the size and time of each file of a model, which tell cheaply if it has changed."""
    stats = [path.stat() for path in [*folder.glob("*"), *folder.glob("*/*")] if path.is_file()]
    return tuple((stat.st_size, stat.st_mtime_ns) for stat in stats)
