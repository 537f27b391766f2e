"""Replacing a file in one step."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str], *, is_private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the path's place once it is complete and on disk.

    Until then, nothing changes. A device or a pipe cannot be replaced, so it is written to. A new
    file that `is_private` is its owner's alone, and one that exists keeps its permissions.
    """
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(
            draft, "xb", opener=partial(os.open, mode=0o600 if is_private else 0o666)
        ) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _put_in_place(draft, target)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == draft:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        delete_draft(draft)


def delete_draft(draft: Path) -> None:
    """Delete a draft if it exists. It may have been given its target's permissions."""
    if os.path.lexists(draft):
        draft.chmod(stat.S_IWRITE)  # Windows deletes no read-only file
        draft.unlink()


def _put_in_place(draft: Path, target: Path) -> None:
    """Rename the draft to the target.

    Windows replaces no file that another program, such as Excel, has open. The draft is then kept
    beside the target, and the error names it.
    """
    try:
        os.replace(draft, target)
    except PermissionError as error:
        if not (target.exists() and target.stat().st_mode & stat.S_IWRITE):
            raise
        kept = target.with_name(f"{target.stem[:50]}-{secrets.token_hex(2)}{target.suffix}")
        draft.rename(kept)
        problem = f"{error.strerror}; is it open in another program? The new one is {kept.name}"
        raise PermissionError(error.errno, problem, os.fspath(draft)) from None
