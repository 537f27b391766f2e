"""The libraries for workbooks and Parquet, which the extra `tables` installs."""

from importlib import import_module
from typing import Any


def import_extra(module: str, file: str) -> Any:
    """Import a module, or raise an error that says which file needs it and how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{file} needs {module.partition('.')[0]}, which the extra 'tables' installs: "
            'pip install ".[tables]" in a clone'
        ) from error
