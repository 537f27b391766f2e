"""At the start: bringing the database into line with whatever model file is there."""

from collections.abc import Callable, Sequence
from typing import Any

from sklearn.base import clone

from .._active.renames import Changes, steps_to
from .database import Database
from .forms import Form, has_learned
from .lessons import Lesson, Lessons
from .snapshots import Snapshots, model_from
from .verdicts import Names


def adopt(model: Any, checksum: str, database: Database, snapshots: Snapshots, name: str) -> str:
    """`model` is from the file, or else is the base or new. Returns what to tell the user."""
    lessons = Lessons(database)
    if snapshots.knows(checksum):
        return ""
    if len(lessons) and not checksum:
        return f"{name} is missing, so it is made again from {database.path}"
    steps = steps_to(name, checksum)
    first = next((i for i, step in enumerate(steps) if snapshots.knows(step.before)), None)
    with database.durably():
        if first is not None:
            position = snapshots.position_of(steps[first].before)
            base = model_from([*snapshots.base_parts()], model.encoder)
            for step in steps[first::-1]:
                base = _follow(step.changes, model, base, database)
            snapshots.set_base(base)
            snapshots.note(checksum, position)
            return f"The classes of {name} were changed, and the stored labels follow them"
        n_taught = _start_from(model, database, name)
        snapshots.set_base(model)
        if checksum:
            snapshots.note(checksum, 0)
    if not len(lessons):
        return ""
    counts = f"it is taught {n_taught:,} of the {len(lessons):,} stored labels, and has the others"
    return f"{name} is not the model that was last served: {counts}"


def learned_by(model: Any, lessons: Sequence[Lesson]) -> list[set[Any]]:
    """The labels under which the model has learned each one's very text."""
    form = Form.of(model)
    return model._labels_learned([form.shaped(lesson.x) for lesson in lessons]) if lessons else []


def _start_from(model: Any, database: Database, name: str) -> int:
    """Mark the lessons that a model from elsewhere has learned. Returns how many it lacks."""
    lessons, kind = Lessons(database), type(model).__name__
    if (old := database.setting("kind")) != kind:
        if len(lessons):
            raise ValueError(
                f"{name} holds a {kind}, but {database.path} has the labels of a {old}; "
                "move that file away to start afresh"
            )
        database.execute("DELETE FROM questions")
        database.set("kind", kind)
    for table in "questions", "labels":  # another model's decisions are no check of this one
        database.execute(f"UPDATE {table} SET weight = 0 WHERE weight > 0")
    n_lacking, classes = 0, {*model._class_sizes()}
    for page in lessons.pages():
        found = learned_by(model, page)
        for lesson, learned in zip(page, found, strict=True):
            # A text with no tags leaves no trace, so it goes with its neighbours. One whose label
            # is no class of this model was learned under that class's new name.
            in_base = any(found) if lesson.label == [] else bool(learned)
            in_base &= learned >= lesson.labels & classes
            lessons.put([lesson._replace(in_base=in_base)])
            n_lacking += not in_base
    return n_lacking


def _follow(changes: Changes, model: Any, base: Any, database: Database) -> Any:
    """Change the classes of all that is stored, as `cautious model` did. Returns the base."""
    spelt = {str(label): label for label in model._class_sizes()}

    def renamed(label: Any) -> Any:
        new = changes.get(str(label), label)
        return spelt.get(new, new) if str(label) in changes and new is not None else new

    Names(database).rename(renamed)
    lessons = Lessons(database)
    for page in lessons.pages():
        for lesson in page:
            if (label := _each(renamed, lesson.label)) is None:
                lessons.remove(lesson)
            else:
                lessons.put([lesson._replace(label=label, guess=_each(renamed, lesson.guess))])
    names = {label: renamed(label) for label in base._class_sizes()} if has_learned(base) else {}
    if not (kept := {old: new for old, new in names.items() if new is not None}):
        return clone(model)
    return base.drop(*names.keys() - kept.keys()).rename(kept)


def _each(renamed: Callable[[Any], Any], label: Any) -> Any:
    if type(label) is not list:
        return None if label is None else renamed(label)
    return [own for own in dict.fromkeys(map(renamed, label)) if own is not None]
