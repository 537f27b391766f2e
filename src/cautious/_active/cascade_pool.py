"""A user's pool as the cascade's loop sees it, and the loop's outcome as the user gets it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._protocol import SingleLabelClassifier, count_trained_classes
from .._utils.labels import label_array
from .._utils.parameters import encoder_name
from .._utils.values import are_present, object_array
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..selective._disagreement import allowed_count, significance_for
from .cascade_loop import PoolLoop
from .store.answers import Answers
from .store.inputs import has_learned
from .store.rows import BLANK_KEY, as_json, row_key

_N_JOBS_KEPT = 100  # pools whose runs the store can retrace
#: A teacher that names no class for so many rows, and none at all, is not worth paying.
_MAX_UNANSWERED = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class CascadeResult:
    """The result of `Cascade.label`. Arrays have one entry for each row.

    Attributes
    ----------
    labels : array
    sources : array of str
        "given" for a person's label, "teacher" or "model".
    confidence : array of float
        For the model's labels, its estimate of the chance that the teacher would agree. It is 1 for
        the others.
    abstained : array of bool
        True for a row that has only the model's best guess, and is one for a person. Either it is
        blank or the teacher named no class for it, and the bound does not count it, or `max_calls`
        ran out. The other rows then keep within `max_disagreement`.
    n_calls : int
        The rows that this run sent to the teacher. Stored answers are not counted.
    disagreement : float
        With the chance `assurance`, at most this share of all the rows have a label from the model
        that differs from the one that the teacher would have given. It is not the error against the
        truth.
    is_complete : bool
        Whether that is within `max_disagreement`. It is False if `max_calls` ran out first.
    """

    labels: Array
    sources: Array
    confidence: Floats
    abstained: Flags
    n_calls: int
    disagreement: float
    is_complete: bool

    def __len__(self) -> int:
        return len(self.labels)


class Terms(NamedTuple):
    """What a pool needs of its `Cascade`."""

    max_disagreement: float
    assurance: float
    seed: int
    n_calls_left: Callable[[], float]
    #: Asks the teacher about rows, stores the answers, and returns them.
    buy: Callable[[Sequence[Any]], list[Any]]


class CascadePool:
    """The distinct rows of one call of `label`, and the `Market` of its loop.

    They are in the order of their keys, so that the order of the user's rows changes nothing. What
    the store had before this pool's first run is learned from the start, with any rows that it has
    beyond the pool's. Later answers only spare calls, since the loop may be retracing its steps.
    """

    def __init__(
        self,
        terms: Terms,
        answers: Answers,
        model: SingleLabelClassifier,
        X: Any,
        rows: list[Any],
        given: Array,
    ) -> None:
        self._terms = terms
        self._model = model
        self._answers = answers
        self._given = given
        self._n_rows = len(rows)
        keys = [row_key(as_json(row)) for row in rows]
        stored = answers.by_key()
        by_people = {key: label.label for key, label in stored.items() if label.is_by_person}
        of_y = {
            key: label for key, label in zip(keys, given.tolist(), strict=True) if label is not None
        }
        by_people |= of_y
        answers.given |= of_y
        seed, start = self._job(keys, by_people)
        earlier = {
            key: label
            for key, label in stored.items()
            if label.is_by_person or label.position <= start
        }

        in_pool = set(keys)
        others = {
            key: label.x
            for key, label in earlier.items()
            if key not in in_pool and label.label is not None and _is_like(label.x, rows)
        }
        self._rows = [*rows, *others.values()]
        self._X = self._rows if others else X
        distinct, self._firsts, self._copy_of = np.unique(
            [*keys, *others], return_index=True, return_inverse=True
        )
        self._keys: list[str] = distinct.tolist()
        known = {key: label.label for key, label in stored.items()} | by_people
        self.labels = object_array([known.get(key) for key in self._keys])
        self._is_blank = distinct == BLANK_KEY
        self.is_known = np.array([key in known for key in self._keys], np.bool_) | self._is_blank
        self._is_given = np.array([key in by_people for key in self._keys], np.bool_)
        self._counts = np.bincount(self._copy_of, minlength=len(distinct))
        self._counts[[key in by_people or key in earlier for key in self._keys]] = 0
        self._counts[self._is_blank] = 0
        self._n_allowed = allowed_count(terms.max_disagreement, self._n_rows)
        self.loop = PoolLoop(
            self,
            self._counts,
            self._n_allowed,
            significance_for(terms.assurance),
            seed,
            None if count_trained_classes(model) else self._suggest,
            lambda y: model._pool_scorer(self._X, self._firsts, y),
        )

    def _job(self, keys: list[str], by_people: dict[str, Any]) -> tuple[int, int]:
        """Return the seed of this pool's first run, and the store's last position before it."""
        database = self._answers.database
        of_model = [list(self._model._class_sizes().items()), _encoder_of(self._model)]
        described = [self._answers.id_prefix, sorted(keys), sorted(by_people.items()), of_model]
        name = hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()[:24]
        jobs = database.get_setting("pools") or {}
        if name not in jobs:
            start = self._answers.labels.last_position
            jobs[name] = self._terms.seed + start, start
            with database.durable_transaction():
                database.set_setting("pools", dict(list(jobs.items())[-_N_JOBS_KEPT:]))
        seed, start = jobs[name]
        return seed, start

    def _suggest(self, rows: Int64s, n: int) -> Int64s:
        return rows[self._model.suggest([self._rows[first] for first in self._firsts[rows]], n)]

    def describe_bound(self) -> str:
        """Say which bound holds, for a run that has stopped early."""
        if not self.loop.has_labels:
            return "No bound holds yet."
        share = self.loop.most_differing() / self._n_rows
        return (
            f"At most {share:.1%} of the labels so far differ from the teacher's, where "
            f"{self._terms.max_disagreement:.1%} may."
        )

    # The members of `Market`.

    @property
    def n_calls_left(self) -> float:
        return self._terms.n_calls_left()

    def buy(self, rows: Int64s) -> int:
        wanted = list(dict.fromkeys(rows[~self.is_known[rows]].tolist()))
        wanted = wanted[: int(min(self.n_calls_left, len(wanted)))]
        # The first few are apart, in case the teacher is of no use.
        n_first = 0 if self._has_class() else _MAX_UNANSWERED
        for part in filter(None, (wanted[:n_first], wanted[n_first:])):
            asked = [self._rows[first] for first in self._firsts[part]]
            labels = self._terms.buy(asked)
            self.labels[part], self.is_known[part] = object_array(labels), True
            if len(part) >= _MAX_UNANSWERED and not self._has_class():
                raise ValueError(f"the teacher named no class for any of {len(part)} rows")
        return int(np.argmin(np.r_[self.is_known[rows], False]))

    def _has_class(self) -> bool:
        return bool(are_present(self.labels[~self._is_given]).any())

    # The results.

    @property
    def n_declined(self) -> int:
        """How many of the pool's rows the teacher named no class for."""
        is_declined = self.is_known & ~are_present(self.labels) & ~self._is_blank
        return int(np.count_nonzero(is_declined[self._copy_of[: self._n_rows]]))

    def result(self, n_calls: int) -> CascadeResult:
        loop = self.loop
        rows = self._copy_of[: self._n_rows]
        has_label = are_present(self.labels)
        labels = np.where(has_label, self.labels, loop.labels)[rows]
        labels = np.where(are_present(self._given), self._given, labels)
        sources = np.where(self._is_given, "given", np.where(has_label, "teacher", "model"))
        n_differing = loop.most_differing()
        is_complete = n_differing <= self._n_allowed
        abstains = self.is_known.copy()
        if not is_complete:
            abstains[loop.unbought] = True
        return CascadeResult(
            labels=label_array(labels.tolist()),
            sources=sources[rows],
            confidence=np.where(has_label, 1.0, loop.confidence)[rows],
            abstained=(abstains & ~has_label)[rows] | ~are_present(labels),
            n_calls=n_calls,
            disagreement=n_differing / max(self._n_rows, 1),
            is_complete=is_complete,
        )

    def fitted(self, result: CascadeResult) -> Any:
        """Return the model once it has learned the final labels. Only `y` calibrates it."""
        model = self._model
        final = result.labels.astype(object)
        final[result.abstained] = None
        labels = np.r_[final, self.labels[self._copy_of[self._n_rows :]]]
        if has_learned(model):
            learned = [row for row in self._firsts.tolist() if labels[row] is not None]
            learned = np.random.default_rng(0).permutation(learned).tolist()
            model._learn_weak([self._rows[row] for row in learned], labels[learned].tolist())
        elif are_present(labels).any():
            y = np.r_[self._given, np.full(len(labels) - self._n_rows, None)]
            if are_present(y).any():  # the model's labels echo `y`, which its folds must not see
                rows = np.flatnonzero((result.sources == "model") & ~result.abstained)
                predicted = self.loop.labels_without(self._is_given)
                labels[rows] = predicted[self._copy_of[rows]]
            labels[are_present(y)] = None
            model.fit(self._X, y, weak_labels=labels)
        return model


def _is_like(x: Any, rows: Sequence[Any]) -> bool:
    """Return whether a stored row has the form of a pool's rows."""
    if not rows or isinstance(x, str) or isinstance(rows[0], str):
        return bool(rows) and type(x) is type(rows[0])
    return bool(x.keys() == rows[0].keys())


def _encoder_of(model: Any) -> Any:
    return model.encoder and (encoder_name(model.encoder) or type(model.encoder).__name__)
