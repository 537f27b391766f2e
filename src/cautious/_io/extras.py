"""The libraries for workbooks and Parquet, which the extra `tables` installs."""

from importlib import import_module
from typing import Any

from .._utils.extras import missing_extra


def import_extra(module: str, file: str) -> Any:
    """Import a module, or raise an error that says which file needs it and how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(file, "tables") from error
