"""`cautious label`: a person answers only what the model asks."""

import io
import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from .._active.log import Question, log_of
from .._active.loop import Loop, Progress, target_of
from .._active.pile import write_pile
from .._active.session import Session, model_at
from .._io.documents import Document, Documents
from .._io.outputs import Results, check_library, check_outputs, writing_table
from .._io.table import clean_label
from .._utils.messages import printable
from ._encoders import set_encoder
from ._models import set_memory
from ._reading import documents_for, records_for, sample_of
from ._summary import describe_columns, describe_rows
from ._terminal import progress, read_key, read_line, say, terminal_mode

_MOST_LINES = 20
_NEW_LABEL = "Type the label, then Enter (Enter twice goes back):"
_FINISHED = "No text is left that is worth asking about."


def run(options: Namespace) -> None:
    if options.documents == "-":
        raise ValueError("label reads its answers from standard input, so name a file of texts")
    written = {"--model": options.model, "its log": log_of(options.model), "-o": options.output}
    check_outputs([options.documents], written)
    check_library(options.output)
    if sys.stdin is None:
        raise ValueError("label reads its answers from standard input, which is closed")
    set_memory(model := model_at(options.model, options.seed, options.encoder), options)
    set_encoder(model, options)
    with progress("reading"):
        rows = list(reader := documents_for(model, options, needs_labels=False))
        records = records_for(model, reader, sample_of(rows))
        documents = [*map(records.reduced, rows)]
        session = Session(options.model, model, reader.name, documents, records)
        loop = Loop(session, session.documents, options.seed)
    if uses := records.uses():
        say(*describe_columns(uses))
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    with terminal_mode(by_key=True):
        _converse(session, loop)
    say(f"{len(session.answers):,} answers are in {log_of(options.model)}")
    if options.output:
        _write(options, session, reader, rows)


def _converse(session: Session, loop: Loop) -> None:
    history: list[tuple[Question, bool]] = []  # and whether each was answered, not skipped
    while True:
        with progress("choosing"):
            question = loop.ask()
        choices = {}
        if question:
            choices = _show(session, question.document, loop.progress())
        else:
            say("", _FINISHED, *_outlook(session, loop.progress()))
            if not history:
                return
            say("[u] undo  [q] quit")
        keys = {"q", *"u" * bool(history), *("sn" if question else ""), *choices}
        while (key := read_key()) not in keys:
            if key.isalpha() and key not in "sun":  # the start of a label, not a run of keys
                read_line("To type a label, press n first. Press Enter to go on.", tries=1)
        if key == "u":
            last, was_answered = history.pop()
            if was_answered:
                session.undo()
            for each in filter(None, (question, last)):
                loop.put_back(each)
            say("Undone.")
        elif key == "q" or question is None:
            return
        elif key == "s":
            say("Skipped.")
            history.append((question, False))
        elif label := choices.get(key) or _typed_label():
            session.answer(question, label)
            say(f"Saved as {label}.")
            history.append((question, True))
        else:
            loop.put_back(question)


def _checks(done: Progress) -> str:
    return f"right on {done.n_checked - done.n_wrong:,} of its last {done.n_checked:,} checks"


def _outlook(session: Session, done: Progress) -> list[str]:
    if not done.n_open:
        return []
    most = f"{100 * target_of(session.model):g}%"
    rest = f"Of its guesses for the other {done.n_open:,}, at most about {most} should be wrong."
    return [rest, *[f"It was {_checks(done)}."] * bool(done.n_checked)]


def _typed_label() -> str:
    # The first line may be only the Enter that followed the key.
    label = clean_label(read_line(_NEW_LABEL, tries=2))
    if printable(label) == label and "\ufffd" not in label:
        return label
    say("That holds a key that is not text, so it is not saved.")
    return ""


def _show(session: Session, document: Document, done: Progress) -> dict[str, str]:
    """Print a question. Returns the label of each digit key."""
    width = max(min(shutil.get_terminal_size().columns - 1, 100), 20)
    # A record has a line for each column, and a long one must leave room for the others.
    parts = document.text.split("\n")[:_MOST_LINES] if document.cells else [document.text]
    lines, most = [], max(_MOST_LINES + 1 - len(parts), 3)
    for part in parts:
        text = printable(" ".join(part[: 2 * _MOST_LINES * width].split()))
        lines += textwrap.wrap(text, width, max_lines=most, placeholder=" ...")
    choices, offers = {}, []
    if classes := session.classes:
        probabilities = session.model.predict_proba([session.read(document)])[0]
        for key, best in zip("123456789", np.argsort(-probabilities, kind="stable"), strict=False):
            choices[key] = str(classes[best])
            share = f" ({probabilities[best]:.0%})" if len(classes) > 1 else ""
            offers.append(f"  [{key}] {printable(classes[best], 60)}{share}")
    counts = f"{session.n_learned:,} labelled, {done.n_doubtful:,} in doubt"
    counts += f", {_checks(done)}" * bool(done.n_checked)
    title = f"--- {printable(document.id, 40)} ({counts})"
    say("", title, *lines, "", *offers, "[n] new or other label  [s] skip  [u] undo  [q] quit")
    return choices


def _write(
    options: Namespace, session: Session, reader: Documents, rows: Sequence[Document]
) -> None:
    """`rows` are the session's documents as the file has them."""
    with writing_table(options.output) as (writer, file):
        results = Results(writer, file)
        if options.keep:
            results.keep(reader.names, [reader.id, *reader.labels])
        write_pile(results, session, rows, session.documents, session.answers)
    say(describe_rows(results))
