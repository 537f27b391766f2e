"""The labels in a file, and the classes of a model that they stand for."""

import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from .._base.labels import MAX_CLASSES
from .._base.printable import printable
from .._base.warn import warn
from .delimited import unguarded
from .names import clean_label, key_of, listed, quoted

_POINT_ZERO = re.compile(r"(?<=\d)\.0+$")


def _look_of(text: str) -> str:
    return _POINT_ZERO.sub("", key_of(text).rstrip("."))


def warn_if_alike(file: str, cells: Iterable[str | None], lines: Iterable[int]) -> None:
    """Once for a column of categories."""
    spelling: dict[str, str] = {}
    for text, line in dict(zip(cells, lines, strict=True)).items():
        if text and (other := spelling.setdefault(_look_of(text), text)) != text:
            _alike(file, line, text, other)
            break


def _alike(file: str, line: int, text: str, other: str) -> None:
    warn(f"{file} line {line}: {quoted(text)} and {quoted(other)} look alike, but count as two")


class Classes:
    """A model from Python may have the class 3 or True, which a file can only spell."""

    def __init__(self, file: str, known: Iterable[Any] = ()) -> None:
        self.file, known = file, list(known)
        self._spelt: dict[str, Any] = {}
        for label in known:
            if isinstance(label, str):  # as it comes back from a CSV of results
                self._spelt |= {printable(label): label, unguarded(label): label}
            elif isinstance(label, bool):
                self._spelt |= {str(label).lower(): label, str(label).upper(): label}
            elif isinstance(label, int | float) and label % 1 == 0:
                self._spelt |= {str(int(label)): label, f"{int(label)}.0": label}
        self._spelt |= {clean_label(str(label)): label for label in known}
        self._folded = {_look_of(text): text for text in self._spelt}
        self._most = len(self._spelt) + MAX_CLASSES

    def get(self, text: str) -> Any:
        """The class that a text spells, or the text."""
        return self._spelt.get(text, text)

    def __call__(self, text: str, line: int) -> Any:
        if text not in self._spelt:
            if len(self._spelt) >= self._most:
                problem = f"over {MAX_CLASSES:,} different labels; is --label the right column?"
                raise ValueError(f"{self.file} line {line}: {problem}")
            if (other := self._folded.setdefault(_look_of(text), text)) != text:
                _alike(self.file, line, text, other)
            self._spelt[text] = text
        return self._spelt[text]


def check_enough(
    file: str, labels: Collection[Any], *, are_tags: bool = False, advice: str = ""
) -> None:
    if not labels:
        raise ValueError(f"{file}: no row has a label to learn from; label some, or --load a model")
    if len(labels) == 1 and not are_tags:
        only = quoted(next(iter(labels)))
        raise ValueError(
            f"{file}: only one class is labelled, {only}; label some of the rest too{advice}"
        )


def review(file: str, counts: Counter[str], n_rows: int, *, is_delimited: bool) -> None:
    """Warn of labels that are probably not meant as classes. `counts` are those of a whole file."""
    for minus_one in {"-1", "-1.0"} & counts.keys():
        if 2 * counts[minus_one] > n_rows:
            warn(
                f"{file}: most rows have the label {quoted(minus_one)}, which counts as a class; "
                "only a blank label means unlabelled"
            )
    n_words = {label: len(label.split(maxsplit=20)) for label in counts}
    usual = statistics.median_low([n for own, n in n_words.items() if counts[own] > 1] or [1])
    once = [label for label, n in n_words.items() if counts[label] == 1 and n > usual + 1]
    if once and is_delimited:
        warn(
            f"{file}: these classes are seen once, and read like text: {listed(once)}. If they are "
            "the ends of texts, put quotes around text that holds the delimiter"
        )
