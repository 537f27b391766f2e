"""Starting a service: locking a model's files, and reconciling the database with the model's file.

Since the last run, the file may have been deleted, had its classes renamed, or been replaced by
another model.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import filelock
from sklearn.base import clone

from .._active.label_log import database_path
from .._active.renames import ClassChanges, RenameStep, file_checksum, steps_leading_to
from .._io.table import quoted
from .._loading import load_as
from .._protocol import OnlineTextClassifier, targets_of
from .database import Database
from .decision_store import ClassIndex, Retention
from .label_store import LabelStore, label_set
from .model_manager import SnapshotStore, has_learned, labels_learned, load_base
from .pool import Pool, PoolFile, import_labels
from .service import Service


@contextmanager
def lock_model_files(model_path: str) -> Iterator["ModelFiles"]:
    """Take sole charge of a model's files.

    The lock is the operating system's, so a process that is killed leaves none behind.
    """
    path = database_path(model_path)
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), blocking=False))
        except filelock.Timeout:
            raise ValueError(f"{model_path} is already being served by another process") from None
        try:
            database = stack.enter_context(closing(Database(path)))
            yield ModelFiles(model_path, database)
        except sqlite3.Error as error:
            raise ValueError(f"{path}: {error}") from error


class ModelFiles:
    """A model's file and its database, which no other service has while this one does."""

    def __init__(self, model_path: str, database: Database) -> None:
        self._model_path = model_path
        self._database = database
        self._labels = LabelStore(database)
        self._snapshots = SnapshotStore(database, Path(model_path).resolve())
        self._checksum = file_checksum(model_path)  # empty if the file is missing

    def load_model(self, encoder: Any = None) -> OnlineTextClassifier | None:
        """Return the file's model, or else the base of any stored labels, or else None."""
        path = self._model_path
        model: OnlineTextClassifier
        if self._checksum:
            model = load_as(path, ["texts"], "a TextClassifier or a TextTagger", encoder)
        elif len(self._labels):
            model = self._load_base(encoder)
        else:
            return None
        model._check_reads_text(path)
        for name in [*model._class_sizes(), *getattr(model, "columns_", ())]:
            if not isinstance(name, str | int | float):
                raise ValueError(f"{path} has the class or column {quoted(name)}, not JSON")
        return model if has_learned(model) else clone(model)

    def start_service(
        self,
        model: OnlineTextClassifier,
        pool_file: PoolFile | None,
        retention: Retention,
        seed: int,
        report: Callable[[str], object],
    ) -> tuple[Service, Pool | None]:
        """Return a service whose model has learned every stored label, and any pool.

        `model` is from `load_model`, or is new. `report` is given any news for the user.
        """
        if news := self._reconcile(model):
            report(news)
        if pool_file:
            pool_file = import_labels(
                pool_file, model, self._model_path, self._database, self._snapshots
            )
        position = self._snapshots.position_of(self._checksum)
        service = Service(model, position, self._database, self._snapshots, retention)
        asyncio.run(service.manager.start())
        if pool_file is None:
            return service, None
        # A pool is assessed as a batch, so a target cannot wait for its class to appear.
        targets_of(model).check_classes(service.model._class_sizes())
        return service, Pool(service, pool_file, self._model_path, seed)

    def _load_base(self, encoder: Any) -> OnlineTextClassifier:
        return load_base(list(self._snapshots.base_parts()), encoder)

    def _reconcile(self, model: OnlineTextClassifier) -> str | None:
        """Bring the database into line with the model, and return what to tell the user."""
        path = self._model_path
        if self._snapshots.knows(self._checksum):
            return None
        n_labels = len(self._labels)
        if n_labels and not self._checksum:
            return f"{path} is missing, so it is made again from {self._database.path}"

        if steps := self._renames_since_served():
            with self._database.durable_transaction():
                self._follow_renames(model, steps)
            return f"The classes of {path} were changed, and the stored labels follow them"

        with self._database.durable_transaction():
            n_unlearned = self._adopt_as_base(model)
        if not n_labels:
            return None
        return (
            f"{path} is not the model that was last served: it is taught {n_unlearned:,} of the "
            f"{n_labels:,} stored labels, and has the others"
        )

    def _renames_since_served(self) -> list[RenameStep]:
        """Return the steps from a known snapshot to the file, oldest first, if any lead there."""
        steps: list[RenameStep] = []
        for step in steps_leading_to(self._model_path, self._checksum):
            steps.insert(0, step)
            if self._snapshots.knows(step.before):
                return steps
        return []

    def _follow_renames(self, model: OnlineTextClassifier, steps: list[RenameStep]) -> None:
        """Change the classes of all that is stored, as `cautious model` did those of `model`."""
        position = self._snapshots.position_of(steps[0].before)
        base = self._load_base(model.encoder)
        for step in steps:
            new_name = _renamer(step.changes, model)
            ClassIndex(self._database).rename(new_name)
            self._rename_labels(new_name)
            base = _renamed_base(base, new_name, model)
        self._snapshots.set_base(base)
        self._snapshots.register(self._checksum, position)

    def _rename_labels(self, new_name: Callable[[Any], Any]) -> None:
        for page in self._labels.pages():
            for stored in page:
                label = _renamed_label(stored.label, new_name)
                if label is None:
                    self._labels.remove(stored)
                else:
                    prediction = _renamed_label(stored.prediction, new_name)
                    self._labels.put([stored._replace(label=label, prediction=prediction)])

    def _adopt_as_base(self, model: OnlineTextClassifier) -> int:
        """Make a new or unknown model the base. Returns how many stored labels it lacks."""
        self._set_model_kind(type(model).__name__)
        # Another model's decisions are no calibration samples for this one.
        for table in "questions", "labels":
            self._database.execute(f"UPDATE {table} SET weight = 0 WHERE weight > 0")
        n_unlearned = self._mark_learned_labels(model)
        self._snapshots.set_base(model)
        if self._checksum:
            self._snapshots.register(self._checksum, 0)
        return n_unlearned

    def _set_model_kind(self, kind: str) -> None:
        stored_kind = self._database.get_setting("kind")
        if stored_kind == kind:
            return
        if len(self._labels):
            raise ValueError(
                f"{self._model_path} holds a {kind}, but {self._database.path} has the labels of "
                f"a {stored_kind}; move that file away to start afresh"
            )
        self._database.execute("DELETE FROM questions")
        self._database.set_setting("kind", kind)

    def _mark_learned_labels(self, model: OnlineTextClassifier) -> int:
        """Set each stored label's `in_base`, and return how many the model has not learned."""
        classes = set(model._class_sizes())
        n_unlearned = 0
        for page in self._labels.pages():
            learned_in_page = labels_learned(model, page)
            for stored, learned in zip(page, learned_in_page, strict=True):
                if stored.label == []:
                    # A text with no tags leaves no trace, so it goes with its neighbours.
                    in_base = any(learned_in_page)
                else:
                    # A label that is no class of this model was learned under a new name.
                    in_base = bool(learned) and learned >= label_set(stored.label) & classes
                self._labels.put([stored._replace(in_base=in_base)])
                if not in_base:
                    n_unlearned += 1
        return n_unlearned


def _renamer(changes: ClassChanges, model: OnlineTextClassifier) -> Callable[[Any], Any]:
    """Return a function from a class to what it becomes, or to None if it is dropped.

    The changes hold strings, so a new name takes its type from the model's class of that name.
    """
    class_named = {str(label): label for label in model._class_sizes()}

    def new_name(label: Any) -> Any:
        if str(label) not in changes:
            return label
        name = changes[str(label)]
        return None if name is None else class_named.get(name, name)

    return new_name


def _renamed_label(label: Any, new_name: Callable[[Any], Any]) -> Any:
    """Rename a class, a list of tags, or None."""
    if label is None:
        return None
    if type(label) is not list:
        return new_name(label)
    return [tag for tag in dict.fromkeys(map(new_name, label)) if tag is not None]


def _renamed_base(
    base: OnlineTextClassifier, new_name: Callable[[Any], Any], model: OnlineTextClassifier
) -> OnlineTextClassifier:
    """Return the base under the new names, or an untrained `model` if it keeps no class."""
    old_classes = base._class_sizes() if has_learned(base) else {}
    names = {label: new_name(label) for label in old_classes}
    kept = {old: new for old, new in names.items() if new is not None}
    if not kept:
        return clone(model)
    dropped = names.keys() - kept.keys()
    return base.drop(*dropped).rename(kept)
