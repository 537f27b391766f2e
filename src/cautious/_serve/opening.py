"""Taking sole charge of a model's files, and making a service of them."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import filelock
from sklearn.base import clone

from .._active.log import database_of
from .._active.renames import checksum_of
from .._io.table import quoted
from .._loading import load_as
from ..selective._targets import Targets
from .adopting import adopt
from .database import Database
from .decisions import Limits
from .forms import has_learned
from .lessons import Lessons
from .pile import Pile, take_in
from .pool import Pool
from .service import Service
from .snapshots import Snapshots, model_from


class Files:
    """A model's file and its database, which no other service has while this one does."""

    def __init__(self, name: str, database: Database) -> None:
        self._name, self._database = name, database
        self._snapshots = Snapshots(database, Path(name).resolve())
        self._checksum = checksum_of(name)

    def stored_model(self, encoder: Any = None) -> Any:
        """That of the file, or if it is missing the one that the stored labels were taught to."""
        if self._checksum:
            model = load_as(self._name, ["texts"], "a TextClassifier or a TextTagger", encoder)
        elif len(Lessons(self._database)):
            model = model_from([*self._snapshots.base_parts()], encoder)
        else:
            return None
        model._check_reads_text(self._name)
        for name in [*model._class_sizes(), *getattr(model, "columns_", ())]:
            if not isinstance(name, str | int | float):
                raise ValueError(f"{self._name} has the class or column {quoted(name)}, not JSON")
        return model if has_learned(model) else clone(model)

    def service(
        self, model: Any, pile: Pile | None, limits: Limits, seed: int, say: Callable[..., object]
    ) -> tuple[Service, Pool | None]:
        """Bring the model up to date with the database."""
        name, database, snapshots = self._name, self._database, self._snapshots
        if news := adopt(model, self._checksum, database, snapshots, name):
            say(news)
        if pile:
            pile = take_in(pile, model, name, database, snapshots)
        position = snapshots.position_of(self._checksum)
        service = Service(model, position, database, snapshots, limits)
        asyncio.run(service.keeper.start())
        if pile:  # whose texts are judged by the targets
            Targets.of(model).check_classes(service.model._class_sizes())
        return service, pile and Pool(service, pile, name, seed)


@contextmanager
def owning(name: str) -> Iterator[Files]:
    """The lock is the system's, so a process that is killed leaves none behind."""
    path = database_of(name)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), blocking=False))
        except filelock.Timeout:
            raise ValueError(f"{name} is already being served by another process") from None
        try:
            yield Files(name, stack.enter_context(closing(Database(path))))
        except sqlite3.Error as error:
            raise ValueError(f"{path}: {error}") from error
