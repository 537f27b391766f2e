"""The labels of a file's rows: which of them count, and warnings of those that look wrong."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from .._utils.messages import warn
from .label_cells import BY_POSITION, TAG_SEPARATORS, TiedVoteError, flag_in, flags_in, labels_in
from .table import key_of, listed, quoted

#: The columns that can say that a row's label is not to be believed.
STATUS_KEYS = "given", "answer"
_RESULT_KEYS = "given", "abstain", "confidence"
_NOT_ACCEPTED = "reject", "ignore"  # in the column "answer", as Prodigy writes it
_WHY_BLANK = {
    "given": "are predictions, going by the column 'given', so they count as blank; set it to true "
    "where a person has checked the label",
    "answer": "were not accepted, going by the column 'answer', so they count as blank; "
    "--ignore answer learns them",
}
#: Labels that often stand for no label. The first kind is hardly ever a class.
_PLACEHOLDERS = frozenset(
    {"null", "\\n", "nan", "<na>", "n/a", "#n/a", "?", "tbd", "unlabelled", "unlabeled"}
)
_PERHAPS_PLACEHOLDERS = frozenset({"unknown", "na", "none", "-", "todo"})
_MINUS_ONE = "-1", "-1.0"  # unlabelled to scikit-learn, but often one of two classes
_OTHER_SEPARATORS = "# "  # as doccano and Zendesk join tags
_MAX_COUNTED_WORDS = 20  # of a label; any more would only cost time


def result_keys(keys: Collection[str]) -> list[str]:
    """Return the columns that show a table to be our own results, or none if it is not."""
    if "given" in keys and ("abstain" in keys or "confidence" in keys):
        return [key for key in _RESULT_KEYS if key in keys]
    return []


class LabelReader:
    """Reads the labels of each row of one file. Call `finish` after the last.

    Parameters
    ----------
    blank_labels : collection of str
        Labels that mean that a row is unlabelled.
    other_keys : collection of str
        Columns to which the user has given a meaning, so that they are not a label's status.
    """

    def __init__(
        self,
        *,
        are_tags: bool = False,
        separators: str | None = None,
        blank_labels: Collection[str] = (),
        other_keys: Collection[str] = (),
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._are_tags = are_tags
        self._separators = separators or TAG_SEPARATORS
        self._blank_labels = set(map(key_of, blank_labels))
        self._reads_answer = "answer" not in other_keys
        self._n_rows = self._n_blank = self._n_untagged = self._n_partly_judged = self._n_tied = 0
        self._flagged_names: set[str] = set()  # in the objects so far
        self._has_met_no = False
        self._n_disowned: Counter[str] = Counter()
        #: Of several columns of labels, a column and its cell, by whether that holds names.
        self._examples: dict[bool, tuple[str, str]] = {}

    def read(self, cells: Mapping[str, str], columns: Mapping[str, str]) -> tuple[str, ...] | None:
        """Return a row's labels, or None if it is unlabelled.

        `cells` are by key, and `columns` has the name of each column of labels, by key.
        """
        try:
            if len(columns) == 1:
                labels = self._labels_in(cells.get(next(iter(columns)), ""))
            else:
                labels = self._join({name: cells.get(key, "") for key, name in columns.items()})
        except TiedVoteError:
            self._n_tied += 1
            labels = None
        if labels is not None and (status_key := self.disowning_key(cells, columns)):
            self._n_disowned[status_key] += 1
            labels = None
        self._n_rows += 1
        if labels is None:
            self._n_blank += 1
        elif not labels:
            self._n_untagged += 1
        for label in labels or ():
            self.counts[label] += 1
        return labels

    def count_blanks(self, n_rows: int) -> None:
        """Count rows whose cells of labels are all empty, which need not be read."""
        self._n_rows += n_rows
        self._n_blank += n_rows

    def disowning_key(self, cells: Mapping[str, str], label_keys: Collection[str]) -> str | None:
        """Return the column which says that the row's label is predicted or rejected, if any."""
        given = cells.get("given", "").strip()
        if given and not flag_in(given) and "label" in label_keys and result_keys(cells):
            return "given"
        if self._reads_answer and cells.get("answer", "").strip().lower() in _NOT_ACCEPTED:
            return None if "answer" in label_keys else "answer"
        return None

    def _is_blank(self, text: str) -> bool:
        return not text.strip() or bool(self._blank_labels and key_of(text) in self._blank_labels)

    def _labels_in(self, cell: str) -> tuple[str, ...] | None:
        if self._is_blank(cell):
            return None
        if self._are_tags and (flags := flags_in(cell)):
            self._flagged_names.update(flags)
            lacks_some = len(flags) < len(self._flagged_names)
            if self._is_partly_judged(flags.values(), lacks_some) or None in flags.values():
                self._n_partly_judged += 1
                return None
        labels = labels_in(cell, are_tags=self._are_tags, separators=self._separators)
        if labels and self._blank_labels:
            return tuple(label for label in labels if not self._is_blank(label)) or None
        return labels

    def _is_partly_judged(self, flags: Collection[bool | None], has_gaps: bool) -> bool:
        """Return whether a row's gaps leave tags open. They mean no until the file has said no."""
        self._has_met_no = self._has_met_no or False in flags
        return has_gaps and self._has_met_no

    def _join(self, cells: Mapping[str, str]) -> tuple[str, ...] | None:
        """Read several columns, by name. Either each is a label's yes or no, or all hold names."""
        flags = {name: flag_in(cell) for name, cell in cells.items() if not self._is_blank(cell)}
        if not flags:
            return None
        labels: list[str] = []
        for name, flag in flags.items():
            self._examples.setdefault(flag is None, (name, cells[name]))
            if len(self._examples) > 1:
                column, cell = self._examples[True]
                raise ValueError(
                    f"the column {quoted(column)} has {quoted(cell)}, where other cells say yes or "
                    "no; the columns of labels must all hold names, or all hold 0 and 1"
                )
            if flag is None:
                labels += self._labels_in(cells[name]) or ()
            elif flag:
                labels.append(name)
        if self._are_tags and self._is_partly_judged(flags.values(), len(flags) < len(cells)):
            self._n_partly_judged += 1
            return None
        return tuple(dict.fromkeys(labels)) if labels or self._are_tags else None

    def finish(self, file: str, *, is_delimited: bool, expects_blanks: bool = True) -> None:
        """Warn of labels that were not learned, and of those that are probably not classes.

        `expects_blanks` says that the file is there to be filled in.
        """
        n_labelled = self._n_rows - self._n_blank
        if n_labelled > 1 and self.counts == {"0": n_labelled, "1": n_labelled}:
            raise ValueError(f"{file}: every label is [0, 1] or [1, 0]. That {BY_POSITION}")
        for key, count in self._n_disowned.items():
            warn(f"{file}: {count:,} labels {_WHY_BLANK[key]}")
        if self._n_partly_judged:
            warn(
                f"{file}: {self._n_partly_judged:,} rows say neither yes nor no to some tag, so "
                "they count as blank; write 0 wherever a tag does not apply"
            )
        if self._n_tied:
            warn(
                f"{file}: the annotators of {self._n_tied:,} rows disagree with no majority, so "
                "those count as blank"
            )
        lacks_blanks = expects_blanks and not self._n_blank
        if self._may_be_blanks(self._n_untagged, lacks_blanks=lacks_blanks) and not self._n_blank:
            warn(
                f"{file}: {self._how_many(self._n_untagged)} labelled as having no tags, and none "
                "is blank; if [] means unlabelled, add --blank-label '[]'"
            )
        for label, count in self.counts.items():
            if self._may_be_placeholder(label, lacks_blanks=lacks_blanks):
                warn(
                    f"{file}: {self._how_many(count)} labelled {quoted(label)}, which counts as a "
                    f"class; if it means unlabelled, add --blank-label={quoted(label)}"
                )
        if mark := self._likely_separator():
            example = next(tag for tag in self.counts if mark in tag)
            warn(
                f"{file}: {quoted(example)} counts as one tag; "
                f"--tag-separator '{mark}' would split it"
            )
        if is_delimited and (wordy := self._wordy_labels()):
            warn(
                f"{file}: these classes are seen once, and read like text: {listed(wordy)}. If "
                "they are the ends of texts, put quotes around text that holds the delimiter"
            )

    def _likely_separator(self) -> str | None:
        """Return a mark that seems to join tags, in a file where no row has had more than one."""
        n_tagged = self._n_rows - self._n_blank - self._n_untagged
        if not self._are_tags or self.counts.total() > n_tagged:
            return None
        for mark in _OTHER_SEPARATORS:
            parts = (tag.split(mark) for tag in self.counts if mark in tag)
            if any(part in self.counts for each in parts for part in each):
                return mark
        return None

    def _how_many(self, count: int) -> str:
        if 2 * count > self._n_rows:
            return "most rows are"
        return "1 row is" if count == 1 else f"{count:,} rows are"

    def _may_be_blanks(self, count: int, *, lacks_blanks: bool) -> bool:
        """Return whether so many rows with one doubtful label could be the unlabelled ones."""
        return 2 * count > self._n_rows or (lacks_blanks and count > 1)

    def _may_be_placeholder(self, label: str, *, lacks_blanks: bool) -> bool:
        word = key_of(label)
        if word in _PERHAPS_PLACEHOLDERS:
            return self._may_be_blanks(self.counts[label], lacks_blanks=lacks_blanks)
        if word in _MINUS_ONE:
            return self._may_be_blanks(self.counts[label], lacks_blanks=False)
        return word in _PLACEHOLDERS

    def _wordy_labels(self) -> Sequence[str]:
        counts = self.counts
        n_words = {label: len(label.split(maxsplit=_MAX_COUNTED_WORDS)) for label in counts}
        usual = statistics.median_low([n_words[name] for name in counts if counts[name] > 1] or [1])
        return [label for label, n in n_words.items() if counts[label] == 1 and n > usual + 1]
