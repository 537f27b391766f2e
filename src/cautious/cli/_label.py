"""`cautious label`: a person answers only what the model asks."""

import io
import shutil
import sys
import textwrap
from argparse import Namespace
from collections import deque
from collections.abc import Sequence

import numpy as np

from .._printable import printable
from ._documents import Document, read_documents
from ._keys import read_key, read_line, terminal_mode
from ._results import Results, check_outputs, writing
from ._session import Session, has_words, identity_of, log_of
from ._summary import describe_rows
from ._tables import clean_label
from ._terminal import progress, say

_BATCH = 5  # questions from one ranking of the pile
_SURE, _FEWEST_LABELS = 0.9, 20  # the model's confidence means little before it has these labels
_MOST_LINES = 20
_NEW_LABEL = "Type the label, then Enter (Enter twice goes back):"
_FINISHED = "No text is left that is worth asking about."


def _in_doubt(session: Session, texts: list[str]) -> Sequence[bool]:
    if session.n_learned < _FEWEST_LABELS or len(session.classes) < 2 or not texts:
        return [True] * len(texts)
    is_unsure = session.model.predict_proba(texts).max(axis=1) < _SURE
    return (is_unsure | session.model.abstains(texts)).tolist()


class _Pile:
    """The distinct texts that have no label, and which of them to ask about next."""

    def __init__(self, session: Session, documents: Sequence[Document]) -> None:
        self.session = session
        done = {*session.answers, *(identity_of(d.text) for d in documents if d.labels)}
        self.open: dict[str, Document] = {}
        for document in documents:
            if (identity := identity_of(document.text)) not in done and has_words(document.text):
                self.open.setdefault(identity, document)
        self.queue: deque[Document] = deque()
        self.n_doubtful = 0

    def next(self) -> Document | None:
        while self.queue and not self._is_doubtful([self.queue[0]])[0]:
            self.queue.popleft()
        if not self.queue:
            pile = list(self.open.values())
            pile = [d for d, doubt in zip(pile, self._is_doubtful(pile), strict=True) if doubt]
            picks = self.session.model.suggest([document.text for document in pile], _BATCH)
            self.queue.extend(pile[pick] for pick in picks)
            self.n_doubtful = len(pile)
        return self.queue[0] if self.queue else None

    def _is_doubtful(self, documents: list[Document]) -> Sequence[bool]:
        return _in_doubt(self.session, [document.text for document in documents])

    def close(self, document: Document) -> None:
        del self.open[identity_of(document.text)]
        self.queue.popleft()
        self.n_doubtful -= 1

    def reopen(self, document: Document) -> None:
        self.open[identity_of(document.text)] = document
        self.queue.appendleft(document)
        self.n_doubtful += 1


def run(options: Namespace) -> None:
    if options.documents == "-":
        raise ValueError("label reads its answers from standard input, so name a file of texts")
    written = {"--model": options.model, "its log": log_of(options.model), "-o": options.output}
    check_outputs([options.documents], written)
    with progress("reading"):
        documents = list(read_documents(options, needs_labels=False))
        session = Session(options.model, options.documents, documents, options.seed)
        pile = _Pile(session, documents)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    with terminal_mode(by_key=True):
        _converse(session, pile)
    say(f"{len(session.answers):,} answers are in {log_of(options.model)}")
    if options.output:
        _write(options.output, session, documents)


def _converse(session: Session, pile: _Pile) -> None:
    history: list[tuple[Document, bool]] = []  # and whether each was answered, not skipped
    while True:
        with progress("choosing"):
            document = pile.next()
        if document is None and not history:
            say(_FINISHED)
            return
        choices = _show(session, document, pile.n_doubtful)
        keys = {"q", *"u" * bool(history), *("sn" if document else ""), *choices}
        while (key := read_key()) not in keys:
            if key.isalpha() and key not in "sun":  # the start of a label, not a run of keys
                read_line("To type a label, press n first. Press Enter to go on.", tries=1)
        if key == "u":
            last, was_answered = history.pop()
            if was_answered:
                session.undo()
            pile.reopen(last)
            say("Undone.")
        elif key == "q" or document is None:
            return
        elif key == "s":
            say("Skipped.")
            history.append((document, False))
            pile.close(document)
        elif label := choices.get(key) or _typed_label():
            session.answer(document, label)
            say(f"Saved as {label}.")
            history.append((document, True))
            pile.close(document)


def _typed_label() -> str:
    # The first line may be only the Enter that followed the key.
    label = clean_label(read_line(_NEW_LABEL, tries=2))
    if printable(label) == label and "\ufffd" not in label:
        return label
    say("That holds a key that is not text, so it is not saved.")
    return ""


def _show(session: Session, document: Document | None, n_doubtful: int) -> dict[str, str]:
    """Print a question. Returns the label of each digit key."""
    if document is None:
        say("", _FINISHED, "[u] undo  [q] quit")
        return {}
    width = max(min(shutil.get_terminal_size().columns - 1, 100), 20)
    text = printable(" ".join(document.text[: 2 * _MOST_LINES * width].split()))
    lines = textwrap.wrap(text, width, max_lines=_MOST_LINES, placeholder=" ...")
    choices, offers = {}, []
    if classes := session.classes:
        probabilities = session.model.predict_proba([document.text])[0]
        for key, best in zip("123456789", np.argsort(-probabilities, kind="stable"), strict=False):
            choices[key] = str(classes[best])
            share = f" ({probabilities[best]:.0%})" if len(classes) > 1 else ""
            offers.append(f"  [{key}] {printable(classes[best], 60)}{share}")
    counts = f"{session.n_learned:,} labelled, {n_doubtful:,} in doubt"
    title = f"--- {printable(document.id, 40)} ({counts})"
    say("", title, *lines, "", *offers, "[n] new or other label  [s] skip  [u] undo  [q] quit")
    return choices


def _write(path: str, session: Session, documents: Sequence[Document]) -> None:
    answers = session.answers
    with writing(path) as file:
        results = Results(file)
        results.begin()
        for _, id, text, labels in documents:
            if labels or identity_of(text) in answers:
                results.given(id, labels or [answers[identity_of(text)]])
            elif session.classes:
                shares, [doubt] = session.model.predict_proba([text])[0], _in_doubt(session, [text])
                results.guessed(id, session.classes[shares.argmax()], shares.max(), doubt, {})
            else:
                results.guessed(id, None, 0, True, {})
    say(describe_rows(results))
