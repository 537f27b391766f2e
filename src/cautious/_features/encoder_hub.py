"""Finding an encoder's folder, and downloading it from the Hugging Face Hub."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (
    HFValidationError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from .._utils.messages import first_line, warn
from .encoder_folder import (
    CONFIG_FILE,
    MODULES_FILE,
    NETWORK_FILES,
    POOLING_FILE,
    SETTINGS_FILES,
    TOKENIZER_FILE,
    TRANSFORMER_FILE,
    WEIGHTED_LAYERS,
    WEIGHTS_FILE,
    external_weights,
    read_modules,
    static_folder,
)

HUB_TIMEOUT = 10  # seconds, as for the client's downloads; its first request has no default
_EXAMPLE_MODEL = "Xenova/all-MiniLM-L6-v2"


def folder_of(name: str, commit: str | None, *, needs_modules: bool) -> Path:
    """Return the folder of a model. That of a model from the hub is named after its commit.

    `name` is an absolute path, or a name on the hub that may end in ``@revision``. `commit` is the
    one that a model learned with under that name. The hub is asked only for what the cache lacks,
    so its updates change no cached model.
    """
    if os.path.isabs(name):
        if not os.path.isdir(name):
            raise ValueError(f"the encoder {name} is not a folder; if it has moved, give its place")
        return Path(name)
    repository, _, named_revision = name.partition("@")
    revision = commit or named_revision or None
    folder = _cached_folder(repository, revision)
    if folder is None or not _has_weights(folder):
        folder = _download(repository, revision)
    elif needs_modules and lacks_modules(folder):
        try:
            _download(repository, folder.name)
        except ConnectionError:
            warn(
                f"the cache has no {MODULES_FILE} for {name}, so any layers or prompt are left out"
            )
    return folder


def _cached_folder(repository: str, revision: str | None) -> Path | None:
    for file in (TOKENIZER_FILE, MODULES_FILE):
        with suppress(OSError, ValueError):
            path = hub.try_to_load_from_cache(repository, file, revision=revision)
            if isinstance(path, str):
                return Path(path).parent
    return None


def _needed_files(folder: Path, network: str) -> list[Path]:
    """Return the files that a model needs, as far as those that are already there tell."""
    files = []
    for module in read_modules(folder):
        if module.kind == "Pooling":
            files.append(module.folder / CONFIG_FILE)
        elif module.kind in WEIGHTED_LAYERS:
            files += [module.folder / CONFIG_FILE, module.folder / WEIGHTS_FILE]
    if table_folder := static_folder(folder):
        return [*files, table_folder / TOKENIZER_FILE, table_folder / WEIGHTS_FILE]
    files += [folder / TOKENIZER_FILE, folder / network]
    return files + external_weights(folder / network) if (folder / network).is_file() else files


def _has_weights(folder: Path) -> bool:
    return any(all(map(Path.is_file, _needed_files(folder, name))) for name in NETWORK_FILES)


def lacks_modules(folder: Path) -> bool:
    """Return whether a model of sentence-transformers was cached without its list of modules."""
    has_settings = (folder / POOLING_FILE).is_file() or (folder / TRANSFORMER_FILE).is_file()
    return has_settings and not (folder / MODULES_FILE).is_file()


def _download(repository: str, revision: str | None) -> Path:
    """Download the settings, and then the files that they call for, and return the folder."""
    name = f"{repository}@{revision}" if revision else repository
    try:
        info = hub.HfApi().model_info(repository, revision=revision, timeout=HUB_TIMEOUT)
        available = {file.rfilename for file in info.siblings or ()}
        networks = [network for network in NETWORK_FILES if network in available]
        if networks or available & {MODULES_FILE, CONFIG_FILE}:
            logging.getLogger("cautious.encoder").info("downloading %s", name)
            folder = _snapshot(repository, revision, SETTINGS_FILES)
            if networks or static_folder(folder):
                _download_weights(repository, folder, (networks or NETWORK_FILES)[0], available)
                return folder
    except RevisionNotFoundError as error:
        raise ValueError(f"the encoder {repository} has no revision {revision}") from error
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
        f"the encoder {name} has no ONNX file; choose one that has, such as {_EXAMPLE_MODEL}"
    )


def _download_weights(repository: str, folder: Path, network: str, available: set[str]) -> None:
    for _ in range(2):  # the network may name further files
        missing = [path for path in _needed_files(folder, network) if not path.is_file()]
        names = {path.relative_to(folder).as_posix() for path in missing} & available
        if names:
            _snapshot(repository, folder.name, sorted(names))


def _snapshot(repository: str, revision: str | None, files: list[str]) -> Path:
    return Path(hub.snapshot_download(repository, revision=revision, allow_patterns=files))
