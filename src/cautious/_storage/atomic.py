"""Replacing a file in one step."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole and on disk. Until then, nothing changes.

    A device or a pipe cannot be replaced, so it is written to.
    """
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == draft:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if os.path.lexists(draft):
            draft.unlink()
