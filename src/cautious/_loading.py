"""Opening a saved model of any kind."""

import os
from typing import Any

from ._storage import archive
from .graph import _saving as graphs
from .stream import _saving as streams


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote to a file, in this release or an earlier one.

    Loading runs no code from the file. One that is cut short, altered or too new is a ValueError.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from cautious import TextClassifier
    >>> model = TextClassifier().fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(path := pathlib.Path(folder, "tickets.cautious"))
    ...     load(path).decide("my parcel").label
    'delivery'
    """
    refusal = f"cannot load {os.fspath(path)}"
    try:
        arrays = archive.read(path)
    except ValueError as error:
        raise ValueError(f"{refusal}: {error}") from None
    kind = arrays["kind"].tobytes().decode("latin-1") if "kind" in arrays else ""
    for layer in (graphs, streams):
        if kind in layer.KINDS:
            try:
                return layer.load(kind, arrays)
            except _MALFORMED as error:
                raise ValueError(f"{refusal}: it is damaged: {error!r:.200}") from error
    raise ValueError(f"{refusal}: this release has no model {kind!r:.50}; upgrade cautious")


#: What a file with a good checksum and senseless content can raise.
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
