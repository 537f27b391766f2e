"""The layers that sentence-transformers applies to a text's vector after pooling."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors.numpy import load_file
from scipy import special

from ..kernels._structures import Array
from .encoder_folder import (
    CONFIG_FILE,
    MODEL_FILE,
    WEIGHTED_LAYERS,
    WEIGHTS_FILE,
    Module,
    read_json,
    read_modules,
)

#: It takes and returns an array of shape (texts, dimensions), and may overwrite the one it takes.
Layer: TypeAlias = Callable[[Array], Array]

#: By the names of PyTorch's classes.
ACTIVATIONS: dict[str, Layer] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * special.ndtr(x),
    "Sigmoid": special.expit,
    "SiLU": lambda x: x * special.expit(x),
}
#: Those that come before the layers, and one that does nothing outside training.
_OTHER_MODULES = "Transformer", "Pooling", "StaticEmbedding", "Dropout"
_LAYER_NORM_EPSILON = 1e-5  # PyTorch's defaults
_NORMALIZE_EPSILON = 1e-12


class Layers:
    """The layers that a model lists. Its `files` and `settings` determine what they do."""

    def __init__(self, folder: Path) -> None:
        modules = [module for module in read_modules(folder) if module.kind not in _OTHER_MODULES]
        self._layers = [_open_layer(module) for module in modules]
        self._dimensions = read_json(folder / MODEL_FILE).get("truncate_dim")
        weighted = [module.folder for module in modules if module.kind in WEIGHTED_LAYERS]
        self.files = [path / name for path in weighted for name in (CONFIG_FILE, WEIGHTS_FILE)]
        self.settings = [[module.kind for module in modules], self._dimensions]

    def __call__(self, vectors: Array) -> Array:
        for layer in self._layers:
            vectors = layer(vectors)
        return vectors[:, : self._dimensions]


def read_weights(folder: Path) -> dict[str, Array]:
    """Return a module's arrays by name. PyTorch's older format is a pickle, and is never read."""
    if not (folder / WEIGHTS_FILE).is_file():
        raise ValueError(
            f"it has no {folder.name}/{WEIGHTS_FILE}; save it again with sentence-transformers, "
            "or pass a SentenceTransformer as the encoder"
        )
    return load_file(folder / WEIGHTS_FILE)


def _open_layer(module: Module) -> Layer:
    if module.kind == "Normalize":
        return _normalize
    if module.kind == "Dense":
        return _dense(read_json(module.folder / CONFIG_FILE), read_weights(module.folder))
    if module.kind == "LayerNorm":
        return _layer_norm(read_weights(module.folder))
    raise _unsupported(f"a module {module.kind}")


def _unsupported(what: str) -> ValueError:
    return ValueError(f"it has {what}, which needs a SentenceTransformer as the encoder")


def _normalize(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors *= 1 / lengths.clip(_NORMALIZE_EPSILON)[:, None]
    return vectors


def _dense(settings: dict[str, Any], weights: dict[str, Array]) -> Layer:
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise _unsupported(f"the activation {activation}")
    for key in ("module_input_name", "module_output_name"):
        if settings.get(key) not in (None, "sentence_embedding"):
            raise _unsupported(f"a Dense layer for {settings[key]}")

    def apply(vectors: Array) -> Array:
        linear = vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0)
        output = ACTIVATIONS[activation](linear)
        if "residual.weight" in weights:
            return output + vectors @ weights["residual.weight"].T
        return output + vectors if settings.get("use_residual") else output

    return apply


def _layer_norm(weights: dict[str, Array]) -> Layer:
    def apply(vectors: Array) -> Array:
        centred = vectors - vectors.mean(axis=1, keepdims=True)
        deviations = np.sqrt(vectors.var(axis=1, keepdims=True) + _LAYER_NORM_EPSILON)
        return centred / deviations * weights["norm.weight"] + weights["norm.bias"]

    return apply
