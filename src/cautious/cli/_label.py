"""`cautious label`: active learning at the terminal. A person labels only what the model asks."""

import asyncio
import getpass
import io
import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Awaitable, Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._active.loop import Progress, error_target
from .._active.pool import Pool
from .._active.questions import Question
from .._active.store.database import database_path
from .._active.store.errors import StoreError
from .._active.store.files import open_files
from .._active.store.labelled_model import GivenLabel
from .._active.store.text_model import LabelledTextModel
from .._io.documents import Document
from .._io.outputs import Results, check_library, check_outputs, writing_table
from .._io.table import clean_label
from .._text.classifier import TextClassifier
from .._utils.messages import printable, warn
from ._labelled import read_pool
from ._options import set_encoder, set_memory
from ._summary import describe_rows
from ._terminal import progress, read_key, read_line, say, terminal_mode, unbroken

# A text is wrapped to the terminal within these bounds, so that it fits on a screen with the keys.
_MAX_LINES = 20
_MIN_LINES_PER_COLUMN = 3
_MIN_WIDTH = 20
_MAX_WIDTH = 100

_CHOICE_KEYS = "123456789"
_COMMAND_KEYS = "nsuq"

#: With this many labels, and whenever they have doubled since, a far target is pointed out. With
#: fewer, even an easy pool looks hard.
_FIRST_OUTLOOK = 100


class _Action(NamedTuple):
    """Something that can be undone."""

    id: str
    question: Question
    was_labelled: bool  # or else skipped


def run(options: Namespace) -> None:
    _check_files(options)
    with open_files(options.model, say, options.encoder) as files:
        model = (
            files.model if files.model is not None else TextClassifier(random_state=options.seed)
        )
        if model._capabilities.is_multilabel:
            kind = type(model).__name__
            raise ValueError(f"{options.model} holds {kind}, which is not a TextClassifier")
        set_memory(model, options)
        set_encoder(model, options)
        if options.max_error is not None:
            model.set_params(max_error=options.max_error)
        file = read_pool(model, options)
        with progress("catching up with the stored labels"):
            labelled = files.start(model, file)
            pool = Pool(labelled, file, options.seed)
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")
        with terminal_mode(by_key=True):
            _ask_until_done(labelled, pool, options.annotator or _login_name())
        say(f"{len(pool.log):,} answers are in {files.tables.database.path}")
        if options.output:
            _write_output(options, pool)


def _login_name() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have none
        return getpass.getuser()
    return None


def _check_files(options: Namespace) -> None:
    if options.documents == "-":
        raise ValueError("label reads its answers from standard input, so name a file of texts")
    outputs = {
        "--model": options.model,
        "its database": str(database_path(options.model)),
        "-o": options.output,
    }
    check_outputs([options.documents], outputs)
    check_library(options.output)
    if sys.stdin is None:
        raise ValueError("label reads its answers from standard input, which is closed")


def _ask_until_done(labelled: LabelledTextModel, pool: Pool, annotator: str | None) -> None:
    history: list[_Action] = []
    skipped_ids: set[str] = set()
    next_outlook = _FIRST_OUTLOOK
    while True:
        with progress("choosing"):
            id, question = next(iter(pool.next_questions(1, skipped_ids).items()), ("", None))
        n_learned = pool.model.status().n_learned
        if question and n_learned >= next_outlook:
            next_outlook = 2 * n_learned
            if pool.loop.is_target_far:
                _show_outlook(pool)
        choices = {}
        valid_keys = {"q", "u"} if history else {"q"}
        if question:
            choices = _show_question(pool, question.document)
            valid_keys |= {"s", "n", *choices}
        else:
            _show_end(pool)
            if not history:
                return
            say("[u] undo  [q] quit")

        key = _wait_for_key(valid_keys)
        if key == "u":
            last = history.pop()
            skipped_ids.discard(last.id)
            if last.was_labelled:
                _save(labelled, labelled.withdraw([last.id]))
            pool.put_first(last.id, last.question)
            say("Undone.")
        elif key == "q" or question is None:
            return
        elif key == "s":
            say("Skipped.")
            skipped_ids.add(id)
            history.append(_Action(id, question, was_labelled=False))
        elif label := choices.get(key) or _read_label():
            try:
                _save(labelled, labelled.give([GivenLabel(label, id, annotator=annotator)]))
            except StoreError as error:
                say(f"Not saved: {error}")
                continue
            say(f"Saved as {pool.log[-1]['label']}.")
            history.append(_Action(id, question, was_labelled=True))


def _save(labelled: LabelledTextModel, change: Awaitable[object]) -> None:
    """Make a change, and write the model before the next text is shown."""

    async def change_and_save() -> None:
        await change
        await labelled.manager.save()

    with unbroken:
        asyncio.run(change_and_save())


def _wait_for_key(valid_keys: Collection[str]) -> str:
    while (key := read_key()) not in valid_keys:
        if key.isalpha() and key not in _COMMAND_KEYS:
            # This is the start of a label, whose other letters must not be taken for commands.
            read_line("To type a label, press n first. Press Enter to go on.", tries=1)
    return key


def _read_label() -> str:
    """Return the label that the person types, or an empty string to go back."""
    # The first line may be only the Enter that followed the key.
    line = read_line("Type the label, then Enter (Enter twice goes back):", tries=2)
    label = clean_label(line)
    if printable(label) == label and "\N{REPLACEMENT CHARACTER}" not in label:
        return label
    say("That holds a key that is not text, so it is not saved.")
    return ""


def _show_question(pool: Pool, document: Document) -> dict[str, str]:
    """Print a question, and return the label of each digit key."""
    choices = {}
    choice_lines = []
    done = pool.loop.progress()
    if classes := list(pool.model._class_sizes()):
        [probabilities] = pool.model.predict_proba([pool.read(document)])
        ranking = np.argsort(-probabilities, kind="stable")
        for key, column in zip(_CHOICE_KEYS, ranking, strict=False):
            choices[key] = str(classes[column])
            share = f" ({probabilities[column]:.0%})" if len(classes) > 1 else ""
            choice_lines.append(f"  [{key}] {printable(classes[column], 60)}{share}")
    counts = f"{pool.model.status().n_learned:,} labelled, {done.n_uncertain:,} uncertain"
    if done.n_calibration:
        counts += f", {_describe_accuracy(done)}"
    say(
        "",
        f"--- {printable(document.id, 40)} ({counts})",
        *_wrap(document),
        "",
        *choice_lines,
        "[n] new or other label  [s] skip  [u] undo  [q] quit",
    )
    return choices


def _wrap(document: Document) -> list[str]:
    """Return the lines that show a text or record."""
    width = max(min(shutil.get_terminal_size().columns - 1, _MAX_WIDTH), _MIN_WIDTH)
    # A record has a line for each column, and a long one must leave room for the others.
    parts = document.text.split("\n")[:_MAX_LINES] if document.cells else [document.text]
    max_lines = max(_MAX_LINES + 1 - len(parts), _MIN_LINES_PER_COLUMN)
    lines = []
    for part in parts:
        beginning = part[: 2 * _MAX_LINES * width]  # ample, even if half of it is white space
        text = printable(" ".join(beginning.split()))
        lines += textwrap.wrap(text, width, max_lines=max_lines, placeholder=" ...")
    return lines


def _show_outlook(pool: Pool) -> None:
    """Say that the target is far off, and what would help."""
    lines = [
        "",
        f"After {pool.model.status().n_learned:,} labels, the error target of "
        f"{_percent(error_target(pool.model))} is still far off, and may be out of reach.",
    ]
    coverages = pool.loop.looser_coverages()
    for target, coverage in coverages.items():
        lines.append(
            f"  With --max-error {_percent(target)}, the model would now answer {coverage:.0%} of "
            "the other texts."
        )
    if coverages and not any(coverages.values()):
        lines.append("Even those targets need more labels first.")
    if pool.model.encoder is None:
        lines.append("A new model with --encoder may need far fewer labels.")
    lines.append("Your labels are saved, so you can go on, or quit and resume with other options.")
    say(*lines)


def _percent(target: float) -> str:
    return f"{100 * target:g}%"


def _show_end(pool: Pool) -> None:
    done = pool.loop.progress()
    lines = ["", "No text is left that is worth asking about."]
    if done.n_open:
        target = _percent(error_target(pool.model))
        lines.append(
            f"Of its predictions for the other {done.n_open:,}, at most about {target} should be "
            "wrong."
        )
        if done.n_calibration:
            lines.append(f"It was {_describe_accuracy(done)}.")
    say(*lines)


def _describe_accuracy(done: Progress) -> str:
    n_right = done.n_calibration - done.n_wrong
    return f"right on {n_right:,} of its last {done.n_calibration:,} random samples"


def _write_output(options: Namespace, pool: Pool) -> None:
    """Write every row with its label or a prediction."""
    with writing_table(options.output) as (writer, file):
        results = Results(writer, file)
        if options.keep:
            results.keep(pool.file.columns, pool.file.role_keys)
        with progress("labelling the other rows", is_quiet=options.output == "-"):
            warnings = pool.write(results, pool.model, pool.labelled_documents())
    say(describe_rows(results))
    for warning in warnings:
        warn(warning)
