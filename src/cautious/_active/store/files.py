"""Opening a model with its label store: the lock, and bringing the two into line.

Since the last run, the model's file may have been deleted, or replaced by another model.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
from sklearn.base import clone

from ..._io.table import quoted
from ..._loading import load_as
from ..._protocol import OnlineEventModel, OnlineTextClassifier
from ..labelled_pool import fit_with_unlabelled
from .class_changes import ClassChanges, change_classes, former_names
from .database import Database, database_path
from .decisions import KEEP_ALL, Retention
from .event_model import LabelledEventModel
from .inputs import has_learned, labels_learned
from .labels import label_set
from .pool_file import PoolFile, import_labels, labels_of_file, labels_of_log
from .released import ReleasedFiles, RenameStep, released_paths
from .snapshots import file_checksum
from .tables import Tables
from .text_model import LabelledTextModel

#: A new model is fitted on a file that has this many labels, and otherwise learns them in turn.
#: Folds over fewer are too few calibration samples for a usual target.
_MIN_FITTED_LABELS = 50


def has_store(model_path: str) -> bool:
    """Return whether any labels are kept beside a model, in a present or a released form."""
    return any(path.exists() for path in (database_path(model_path), *released_paths(model_path)))


def locked(model_path: str) -> AbstractContextManager[None]:
    """Take sole charge of a model and its store."""
    return locked_database(
        database_path(model_path), f"{model_path} is already being served or labelled"
    )


@contextmanager
def locked_database(path: Path, refusal: str) -> Iterator[None]:
    """The lock is the operating system's, so a process that is killed leaves none behind."""
    name = path.with_suffix(".lock") if path.suffix == ".sqlite" else f"{path}.lock"
    lock = filelock.FileLock(name, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"{refusal} by another process; stop that first") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_files(
    model_path: str,
    report: Callable[[str], object],
    encoder: Any = None,
    retention: Retention = KEEP_ALL,
    *,
    allows_events: bool = False,
) -> Iterator["ModelFiles"]:
    """Lock a model's files. A model of another kind is refused before any file is made.

    `report` is given any news for the user.
    """
    checksum = file_checksum(model_path)
    model = _load(model_path, encoder, allows_events) if checksum else None
    with ExitStack() as stack:
        stack.enter_context(locked(model_path))
        if file_checksum(model_path) != checksum:
            raise ValueError(f"{model_path} changed while it was being opened; try again")
        try:
            files = ModelFiles(model_path, checksum, stack, retention, report)
            files.open(model, encoder)
            if files.event_model is not None and not allows_events:
                raise ValueError(f"{database_path(model_path)} is the store of a model of events")
            yield files
        except sqlite3.Error as error:
            raise ValueError(f"{database_path(model_path)}: {error}") from error


def _load(path: str, encoder: Any, allows_events: bool) -> Any:
    if allows_events:
        wanted = "a TextClassifier, a TextTagger or an EventClassifier"
        model = load_as(path, ["texts", "events"], wanted, encoder)
    else:
        model = load_as(path, ["texts"], "a TextClassifier or a TextTagger", encoder)
    if model._capabilities.takes == "texts":
        model._check_reads_text(path)
        names = [*model._class_sizes(), *getattr(model, "columns_", ())]
    elif hasattr(model, "classes_"):
        names = [*model.classes_.tolist(), *model._columns()]
    else:
        raise ValueError(f"{path} holds a model of events that is not fitted; fit it first")
    for name in names:
        if not isinstance(name, str | int | float):
            raise ValueError(f"{path} has the class or column {quoted(name)}, not JSON")
    return model


class ModelFiles:
    """A model's file and its database, which no other process has while this one does.

    Attributes
    ----------
    model : OnlineTextClassifier or None
        That of the file, or else the base of the stored labels, or else None.
    event_model : OnlineEventModel or None
        The same, if it is a model of events. `model` is then None.
    """

    def __init__(
        self,
        model_path: str,
        checksum: str,
        cleanup: ExitStack,
        retention: Retention,
        report: Callable[[str], object],
    ) -> None:
        self._model_path = model_path
        self._checksum = checksum  # empty if the file is missing
        self._cleanup = cleanup
        self._retention = retention
        self._report = report
        self.model: OnlineTextClassifier | None = None
        self.event_model: OnlineEventModel | None = None

    @cached_property
    def tables(self) -> Tables:
        """The database is made on first use, so that a faulty command leaves none behind."""
        database = self._cleanup.enter_context(closing(Database(database_path(self._model_path))))
        return Tables(database, self._model_path, self._retention)

    def open(self, model: Any, encoder: Any) -> None:
        """Take up the file's model, or find the one to make it again from."""
        base = self._stored_base() if model is None else None
        found = base if model is None else model
        if found is not None and found._capabilities.takes == "events":
            self.event_model = found
            return
        self._released = ReleasedFiles.read(self._model_path, self._checksum, model)
        if base is not None:
            model = self._to_rebuild_from(base, encoder)
        self.model = model if model is None or has_learned(model) else clone(model)

    def _stored_base(self) -> Any:
        if database_path(self._model_path).exists() and self.tables.snapshots.has_base:
            return self.tables.snapshots.base()
        return None

    def _to_rebuild_from(
        self, base: OnlineTextClassifier, encoder: Any
    ) -> OnlineTextClassifier | None:
        if not has_learned(base) and not len(self.tables.labels):
            return None
        if encoder is None:
            return base
        if base.encoder is None and self._has_only_stored_labels(base):
            return clone(base).set_params(encoder=encoder)
        return self.tables.snapshots.base(encoder)

    def start(self, model: OnlineTextClassifier, file: PoolFile | None = None) -> LabelledTextModel:
        """Return the model once it has learned every stored label, and those of a pool's file.

        `model` is the attribute of that name with any new parameters, or a new model.
        """
        self.reconcile(model, file)
        if file:
            model = self._take_up_file(model, file)
        self._store_parameters(model, model.encoder)
        position = self.tables.snapshots.position_of(self._checksum)
        labelled = LabelledTextModel(model, position, self.tables)
        asyncio.run(labelled.start())
        return labelled

    def start_events(self, model: OnlineEventModel) -> LabelledEventModel:
        """Return `event_model`, with any new parameters, once it has every logged event."""
        path, tables = self._model_path, self.tables
        if not self._checksum:
            self._report(f"{path} is missing, so it is made again from {tables.database.path}")
        elif not tables.snapshots.knows(self._checksum):
            with tables.database.durable_transaction():
                position = self._position_in_log(model)
                self._set_base(model, position)
                tables.events.set_base_position(position)
            if tables.events.last_position:
                self._report(
                    f"{path} is not the model that was last used with the stored events: it is "
                    "given those that follow its own"
                )
        self._store_parameters(model)
        labelled = LabelledEventModel(model, tables.snapshots.position_of(self._checksum), tables)
        asyncio.run(labelled.start())
        return labelled

    def _position_in_log(self, model: OnlineEventModel) -> int:
        """Return the position up to which a new model is taken to have the logged events.

        They are those before the end of its history. It must be able to read them all.
        """
        position, has_reached_end = 0, False
        for page in self.tables.events.pages():
            for entry in page:
                if entry.x is None:
                    continue
                try:
                    has_reached_end = not model._is_late(entry.x) or has_reached_end
                except ValueError as error:
                    raise ValueError(
                        f"{self._model_path} cannot read the event {quoted(entry.id)} in "
                        f"{self.tables.database.path} ({error}); move that file away to start "
                        "afresh"
                    ) from None
                if not has_reached_end:
                    position = entry.position
        return position

    def save_with_changes(self, model: OnlineTextClassifier, changes: ClassChanges) -> None:
        """Save the reconciled model once its classes are changed, and change the store likewise.

        If this is killed after the store has changed, the next start makes the file from that.
        """
        snapshots = self.tables.snapshots
        position = snapshots.position_of(self._checksum)
        checksum = snapshots.write_draft(model)
        with self.tables.database.durable_transaction():
            change_classes(self.tables, changes, model)
            snapshots.register(checksum, position)
        try:
            snapshots.put_draft_in_place()
        except OSError as error:
            raise ValueError(
                f"the stored labels have the new classes, but {self._model_path} will get them "
                f"only when it is next served or labelled: {error.strerror}"
            ) from None
        finally:
            snapshots.discard_draft()

    # The model's file and the database.

    def reconcile(self, model: OnlineTextClassifier, file: PoolFile | None = None) -> None:
        """Bring the database into line with the model, and move any released files into it."""
        tables, released = self.tables, self._released
        with tables.database.durable_transaction():
            news = self._follow_file(model)
            if released.former_names:
                names = {**former_names(tables), **released.former_names}
                tables.database.set_setting("former_names", names)
            labels = labels_of_log(released.entries, file, model, self._unused_names(model))
            import_labels(labels, model, tables)
        if news:
            self._report(news)
        log, journal = released_paths(self._model_path)
        if log.exists():
            self._report(f"The labels of {log} are now kept in {tables.database.path}")
        log.unlink(missing_ok=True)
        journal.unlink(missing_ok=True)

    def _follow_file(self, model: OnlineTextClassifier) -> str | None:
        """Return what to tell the user, if anything."""
        path, tables = self._model_path, self.tables
        if tables.snapshots.knows(self._checksum):
            return None
        n_labels = len(tables.labels)
        if not self._checksum and self.model is not None:
            if not has_learned(model):
                self._set_untrained_base(model)
            return f"{path} is missing, so it is made again from {tables.database.path}"

        if steps := self._renames_since_known():
            position = tables.snapshots.position_of(steps[0].before)
            for step in steps:
                change_classes(tables, step.changes, model)
            tables.snapshots.register(self._checksum, position)
            return f"The classes of {path} were changed, and the stored labels follow them"

        self._set_base(model, 0)
        n_unlearned = self._mark_learned_labels(model)
        if not n_labels:
            return None
        return (
            f"{path} is not the model that was last used with its labels: it is taught "
            f"{n_unlearned:,} of the {n_labels:,} stored labels, and has the others"
        )

    def _renames_since_known(self) -> list[RenameStep]:
        """Return the released renames that lead from a known file to the model's, if any do."""
        steps = self._released.steps
        known = [i for i, step in enumerate(steps) if self.tables.snapshots.knows(step.before)]
        return steps[known[-1] :] if known else []

    def _set_base(self, model: OnlineTextClassifier | OnlineEventModel, position: int) -> None:
        """Make a new or unknown model the base, from which to replay what follows a position."""
        tables = self.tables
        self._set_model_kind(type(model).__name__)
        # Another model's predictions are no calibration samples for this one.
        tables.draws.forget_samples()
        tables.database.execute("UPDATE labels SET weight = 0 WHERE weight > 0")
        tables.database.execute("UPDATE questions SET reason = 'unsure' WHERE reason ISNULL")
        tables.snapshots.forget_files()
        tables.snapshots.set_base(model)
        tables.database.set_setting("parameters", _parameters_of(model))
        if self._checksum:
            tables.snapshots.register(self._checksum, position)

    def _set_model_kind(self, kind: str) -> None:
        database = self.tables.database
        stored_kind = database.get_setting("kind")
        if stored_kind == kind:
            return
        if len(self.tables.labels) or self.tables.events.last_position:
            raise ValueError(
                f"{self._model_path} holds {_with_article(kind)}, but {database.path} has the "
                f"labels of {_with_article(stored_kind)}; move that file away to start afresh"
            )
        database.execute("DELETE FROM questions")
        database.set_setting("kind", kind)

    def _mark_learned_labels(self, model: OnlineTextClassifier) -> int:
        """Set each stored label's `in_base`, and return how many the model has not learned."""
        classes = set(model._class_sizes())
        n_unlearned = 0
        for page in self.tables.labels.pages():
            learned_in_page = labels_learned(model, page)
            for stored, learned in zip(page, learned_in_page, strict=True):
                if stored.dropped and learned.issuperset(stored.dropped):  # its class is back
                    stored = stored._replace(label=stored.given, dropped=())
                if stored.label == []:
                    # A text with no tags leaves no trace, so it goes with its neighbours.
                    in_base = any(learned_in_page)
                else:
                    # A label that is no class of this model was learned under a new name.
                    in_base = bool(learned) and learned >= label_set(stored.label) & classes
                row_in_base = in_base or bool(learned)
                self.tables.labels.put([stored._replace(in_base=in_base, row_in_base=row_in_base)])
                if not in_base and stored.label is not None:
                    n_unlearned += 1
        return n_unlearned

    def _set_untrained_base(self, model: OnlineTextClassifier) -> None:
        self.tables.database.execute(
            "UPDATE labels SET in_base = 0, row_in_base = 0 WHERE row_in_base"
        )
        self.tables.snapshots.set_base(model)
        self.tables.snapshots.invalidate_from(0)

    def _store_parameters(
        self, model: OnlineTextClassifier | OnlineEventModel, encoder: Any = None
    ) -> None:
        """Give the base the model's parameters, so that a backup of the database has them too."""
        database, snapshots = self.tables.database, self.tables.snapshots
        if database.get_setting("parameters") != _parameters_of(model):
            base = snapshots.base(encoder).set_params(**model.get_params())
            with database.durable_transaction():
                snapshots.set_base(base)
                database.set_setting("parameters", _parameters_of(model))

    # A pool's file.

    def _unused_names(self, model: OnlineTextClassifier) -> ClassChanges:
        in_use = {str(label) for label in model._class_sizes()}
        return {old: new for old, new in former_names(self.tables).items() if old not in in_use}

    def _take_up_file(self, model: OnlineTextClassifier, file: PoolFile) -> OnlineTextClassifier:
        """Store the file's labels, and return the model to go on with.

        A base cannot forget a label. So if it has learned nothing but stored labels, and one of
        those has been corrected, it is made again.
        """
        tables = self.tables
        with tables.database.durable_transaction():
            import_labels(labels_of_file(file, model, self._unused_names(model)), model, tables)
            if tables.labels.count("row_in_base AND NOT in_base"):
                if self._has_only_stored_labels(tables.snapshots.base(model.encoder)):
                    self._report(f"A label has changed, so {self._model_path} is trained again")
                    model = clone(model)
                    self._set_untrained_base(model)
                else:
                    self._report(
                        f"{self._model_path} was first trained on a label that has since been "
                        "corrected. It learns the new one, but cannot forget the old"
                    )
            if not has_learned(model):
                self._fit_base(model, file)
        return model

    def _fit_base(self, model: OnlineTextClassifier, file: PoolFile) -> None:
        """Fit a new model on the file's labels, with folds and its other rows, if they suffice."""
        tables = self.tables
        stored = [label for page in tables.labels.pages() for label in page]
        imported = [
            label for label in stored if label.source == "imported" and label.label is not None
        ]
        classes = {name for label in imported for name in label_set(label.label)}
        if len(imported) < _MIN_FITTED_LABELS or len(classes) < 2:
            return
        unlabelled = [document for document in file.documents if not document.labels]
        fit_with_unlabelled(
            model, [(label.x, label.label) for label in imported], unlabelled, file.read
        )
        tables.labels.put(label._replace(in_base=True, row_in_base=True) for label in imported)
        tables.snapshots.set_base(model)
        tables.snapshots.invalidate_from(0)

    def _has_only_stored_labels(self, base: OnlineTextClassifier) -> bool:
        return base.status().n_learned == self.tables.labels.count("row_in_base")


def _with_article(kind: str) -> str:
    return f"an {kind}" if kind[0] in "AEIOU" else f"a {kind}"


def _parameters_of(model: OnlineTextClassifier | OnlineEventModel) -> str:
    """Return something that changes when a parameter does. An encoder never changes."""
    return ascii({name: value for name, value in model.get_params().items() if name != "encoder"})
