"""`Cascade`: a model in front of a teacher, which is asked only as often as a bound requires."""

import copy
import hashlib
import json
import math
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .._protocol import SingleLabelClassifier, as_classifier, count_trained_classes
from .._text.classifier import TextClassifier
from .._utils.blas import small_products
from .._utils.labels import label_array, read_labels
from .._utils.messages import warn
from .._utils.parameters import draw_seed, encoder_name
from .._utils.values import object_array
from ..kernels import _checks
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..selective._disagreement import allowed_count
from ..selective._results import BriefDecision, Decision
from .pool_cascade import PoolLoop
from .router import Router
from .store.answers import Answer, Answers, is_by_person
from .store.database import IN_MEMORY, Database
from .store.files import locked_database
from .store.inputs import InputFormat, has_learned
from .store.labels import StoredLabel
from .store.rows import as_json, row_key, rows_of
from .teachers import Teacher, ask, names_of

_N_JOBS_KEPT = 100  # pools whose runs the store can retrace
#: A teacher that names no class for so many rows, and none at all, is not worth paying.
_MAX_UNANSWERED = 30
_KIND = TextClassifier.__name__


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
        True where the teacher was asked, and named no class. Such a row has the model's best
        guess, which the bound does not cover, and is one for a person.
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


@dataclass(frozen=True, kw_only=True)
class CascadeDecision(Decision):
    """A `Decision` from `Cascade.decide`. Its uncertainty and scores are always the model's.

    Attributes
    ----------
    source : str
        "given" for a person's stored label, "teacher" or "model". If it abstains, the label is the
        model's best guess, and it asks for a person's.
    """

    source: str = "model"


class Cascade:
    """Label texts or records as a costly teacher would, such as an LLM, for a part of the calls.

    A model learns from the teacher's answers, and takes over the rows that it is sure of. Random
    rows that the teacher answers too bound how many of its labels differ.

    Parameters
    ----------
    teacher : callable
        From a list of rows, which are strings or dicts, to a list of labels, with None for no
        answer. `ChatTeacher` is one. No row is sent twice.
    model : TextClassifier, optional
        The model to begin with, such as one with an encoder, or one that is fitted. It is copied.
        Its error targets play no part here.
    max_disagreement : float
        The share of all the labels that may differ from what the teacher would have said. It is not
        the error against the truth, which includes the teacher's own.
    assurance : float
        The chance that this holds.
    max_calls : int, optional
        The most rows that this object sends to the teacher in all.
    store : str or path, optional
        An SQLite file that takes each answer, with its row, as it comes. A run that was stopped
        then resumes. Without it, the answers last as long as this object.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    model_ : TextClassifier
        It has learned the teacher's answers as weak labels, and can be saved or served.
    n_calls_ : int
        The rows that it has sent to the teacher.

    Examples
    --------
    >>> def teacher(texts):
    ...     return ["stop" if "red" in text else "go" for text in texts]
    >>> texts = [f"{colour} light {n}" for n in range(500) for colour in ("red", "green")]
    >>> result = Cascade(teacher, random_state=0).label(texts)
    >>> result.labels[:2].tolist(), result.n_calls < 200, result.disagreement <= 0.05
    (['stop', 'go'], True, True)
    """

    def __init__(
        self,
        teacher: Teacher,
        *,
        model: Any = None,
        max_disagreement: float = 0.05,
        assurance: float = 0.9,
        max_calls: int | None = None,
        store: str | os.PathLike[str] | None = None,
        random_state: Any = None,
    ) -> None:
        self.teacher = teacher
        self.model = model
        self.max_disagreement = max_disagreement
        self.assurance = assurance
        self.max_calls = max_calls
        self.store = store
        self.random_state = random_state
        self.n_calls_ = 0
        self._check_parameters()
        self._seed = draw_seed(random_state)
        self._lock = threading.RLock()
        self._answers: Answers | None = None
        self._router: Router | None = None

    def label(self, X: Any, y: Any = None) -> CascadeResult:
        """Return a label for every row of a pool, and fit `model_` on them.

        If the teacher raises an error, or the run is interrupted, call it again with the same rows:
        it goes on where it stopped.

        Parameters
        ----------
        X : sequence of texts or records, or table
        y : sequence, optional
            People's labels, with None for the other rows. They are kept, and teach the model.
        """
        self._check_parameters()
        rows = rows_of(X)
        model = self._initial_model()
        if not hasattr(X, "columns"):
            X = rows
        given = _single_labels(y, len(rows))
        model._check_pool(X)  # before anything is paid for
        with self._lock, self._sole_charge(), self._using_store() as answers:
            pool = _Pool(self, answers, X, rows, given)
            loop = pool.loop(model)
            n_calls_before = self.n_calls_
            try:
                with small_products():
                    loop.run()
            except BaseException as error:
                error.add_note(self._early_stop(pool, loop))
                raise
            result = pool.result(loop, self.n_calls_ - n_calls_before)
            self.model_ = pool.fitted(model, result)
        if not result.is_complete:
            warn(f"max_calls={self.max_calls:,} ran out. {self._early_stop(pool, loop)}")
        if n_abstained := np.count_nonzero(result.abstained):
            warn(
                f"the teacher named no class for {n_abstained:,} rows. They abstain, and have only "
                "the model's best guess"
            )
        return result

    def decide(self, x: Any) -> CascadeDecision:
        """Answer one row of live traffic: by the model if it can, and else by the teacher.

        The model learns the teacher's answer. With the chance `assurance`, the share of differing
        labels among all the decisions so far stays within `max_disagreement` at every moment, even
        if the traffic drifts. It abstains if the teacher names no class, or `max_calls` is spent.
        """
        [row] = rows_of([x])
        stored = as_json(row)
        with self._lock, self._using_store() as answers:
            router = self._live_router(answers)
            decision = self.model_.decide(row)
            results: list[Answer | None] = []
            brief = BriefDecision.of(decision)
            for _ in router.route([stored], [brief], results, can_ask=self._n_calls_left > 0):
                [label] = self._buy(answers, [row], [stored])
                if label is not None:
                    self.model_._learn_weak([row], [label])
        [answer] = results
        if answer is None or answer.label is None:
            fields = {"abstain": True, "ask": True, "reason": decision.reason or "unsure"}
        else:
            fields = {"abstain": False, "ask": False, "reason": None} | answer._asdict()
        fields |= {"audit_weight": 0.0, "ask_probability": float(bool(fields["ask"]))}
        if fields.get("label", decision.label) not in (None, *decision.classes):
            fields["classes"] = *decision.classes, fields["label"]
            fields["scores"] = *decision.scores, 0.0
        return CascadeDecision(**vars(decision) | fields)

    @property
    def disagreement_(self) -> float:
        """The bound on the share of the labels from `decide` that differ from the teacher's."""
        return self._router.bound.disagreement if self._router else 0.0

    def _check_parameters(self) -> None:
        if not callable(self.teacher):
            raise ValueError(f"teacher must be callable, not {type(self.teacher).__name__}")
        if self.model is not None:
            kind = as_classifier(self.model)._capabilities
            if kind.takes != "texts" or kind.is_multilabel:
                raise ValueError(f"model must be a TextClassifier, not {type(self.model).__name__}")
        _checks.real_number(self.max_disagreement, "max_disagreement", 0, 1)
        if not 0.5 <= _checks.real_number(self.assurance, "assurance", 0, 1) < 1:
            raise ValueError(f"assurance must be from 0.5 to below 1, not {self.assurance!r}")
        if self.max_calls is not None:
            _checks.whole_number(self.max_calls, "max_calls", 0)
        if not isinstance(self.store, str | os.PathLike | None):
            raise ValueError(f"store must be the path of a file, not {self.store!r:.50}")

    def _initial_model(self) -> Any:
        if self.model is None:
            return TextClassifier(random_state=0)
        model = copy.copy(self.model)
        if not has_learned(model):
            model = clone(model)
        return model.set_params(random_state=0) if model.random_state is None else model

    def _early_stop(self, pool: "_Pool", loop: PoolLoop) -> str:
        """Say what a run that has stopped leaves."""
        place = "in this Cascade" if self.store is None else f"in {os.fspath(self.store)}"
        kept = f"{pool.n_answers:,} answers are kept {place}, and another run goes on from them."
        if not loop.has_labels:
            return f"No bound holds yet. {kept}"
        return (
            f"At most {pool.share(loop.most_differing()):.1%} of the labels so far differ from the "
            f"teacher's, where {self.max_disagreement:.1%} may. {kept}"
        )

    # The teacher and the store.

    @property
    def _n_calls_left(self) -> float:
        return math.inf if self.max_calls is None else max(self.max_calls - self.n_calls_, 0)

    def _buy(self, answers: Answers, rows: Sequence[Any], stored: Sequence[Any]) -> list[Any]:
        """Ask the teacher about rows, and store each answer as it comes."""
        labels: list[Any] = [None] * len(rows)

        def keep(positions: Sequence[int], given: Sequence[Any]) -> None:
            self.n_calls_ += len(positions)
            with answers.database.durable_transaction():
                answers.add([stored[position] for position in positions], given)
                if self._router:
                    self._router.save()
            for position, label in zip(positions, given, strict=True):
                labels[position] = label

        ask(self.teacher, rows, keep)
        return labels

    def _sole_charge(self) -> Any:
        """Two runs at once would buy the same rows."""
        if self.store is None:
            return nullcontext()
        _check_folder(Path(self.store))
        return locked_database(Path(self.store), f"{os.fspath(self.store)} is already in use")

    @contextmanager
    def _using_store(self) -> Iterator[Answers]:
        try:
            if self._answers is None:
                self._answers = self._open_store()
            yield self._answers
        except sqlite3.Error as error:
            raise ValueError(f"{self.store}: {error}") from error

    def _open_store(self) -> Answers:
        path = IN_MEMORY if self.store is None else Path(self.store)
        _check_folder(path)
        database = Database(path)
        weakref.finalize(self, database.close)
        if (kind := database.get_setting("kind")) not in (None, _KIND):
            raise ValueError(f"{path} is the store of a model of the kind {kind}, not {_KIND}")
        with database.durable_transaction():  # which also shows that it can be written
            database.set_setting("kind", _KIND)
        answers = Answers(database, *names_of(self.teacher))
        answers.warn_of_other_teachers()
        return answers

    def _live_router(self, answers: Answers) -> Router:
        """Return the router, once `model_` has learned what is stored."""
        if not hasattr(self, "model_"):
            model = self._initial_model()
            latest = _by_key(answers.all())
            for stored in latest.values():
                x = stored.x
                if has_learned(model):
                    x = InputFormat.of(model).convert(x)
                if is_by_person(stored):
                    model._learn_picked(x, stored.label)
                elif stored.label is not None:
                    model._learn_weak([x], [stored.label])
            self.model_ = model
        terms = self.max_disagreement, 1 - self.assurance
        bound = self._router and self._router.bound
        if not (self._router and bound and (bound.max_disagreement, bound.significance) == terms):
            self._check_parameters()
            self._router = Router(answers, *terms, self._seed)
        return self._router


def _check_folder(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path}: the store needs a file in a folder that exists")


def _single_labels(y: Any, n_rows: int) -> Array:
    """Return people's labels as objects, with None where there is none."""
    if y is None:
        return np.full(n_rows, None)
    labels = read_labels(y, n_rows)
    if (labels.counts > 1).any():
        raise ValueError(f"row {labels.counts.argmax()} of y has several labels; give one a row")
    return object_array([*labels.names, None])[labels.single()]


def _by_key(labels: Iterator[StoredLabel]) -> dict[str, StoredLabel]:
    """Return the label that counts for each row: a person's latest, or else the teacher's."""
    latest: dict[str, StoredLabel] = {}
    for stored in labels:
        key = row_key(stored.x)
        if is_by_person(stored) or key not in latest:
            latest[key] = stored
    return latest


class _Pool:
    """The distinct rows of one call of `label`, and the `Market` of its loop.

    They are in the order of their keys, so that the order of the user's rows changes nothing. What
    the store had before this pool's first run is learned from the start, with any rows that it has
    beyond the pool's. Later answers only spare calls, since the loop may be retracing its steps.
    """

    def __init__(
        self, cascade: Cascade, answers: Answers, X: Any, rows: list[Any], given: Array
    ) -> None:
        self._cascade = cascade
        self._answers = answers
        self._given = given
        self._n_rows = len(rows)
        keys = [row_key(as_json(row)) for row in rows]
        stored = _by_key(answers.all())
        by_people = {key: label.label for key, label in stored.items() if is_by_person(label)}
        by_people |= {
            key: label for key, label in zip(keys, given.tolist(), strict=True) if label is not None
        }
        self._seed, start = self._job(keys, by_people)
        earlier = {
            key: label
            for key, label in stored.items()
            if is_by_person(label) or label.position <= start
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
        self.is_known = np.array([key in known for key in self._keys], np.bool_)
        self._is_given = np.array([key in by_people for key in self._keys], np.bool_)
        self._counts = np.bincount(self._copy_of, minlength=len(distinct))
        self._counts[[key in by_people or key in earlier for key in self._keys]] = 0

    def _job(self, keys: list[str], by_people: dict[str, Any]) -> tuple[int, int]:
        """Return the seed of this pool's first run, and the store's last position before it."""
        cascade, database = self._cascade, self._answers.database
        model = cascade.model
        of_model = None if model is None else [getattr(model, "n_learned_", 0), _encoder_of(model)]
        described = [self._answers.id_prefix, sorted(keys), sorted(by_people.items()), of_model]
        name = hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()[:24]
        jobs = database.get_setting("pools") or {}
        if name not in jobs:
            start = self._answers.labels.last_position
            jobs[name] = cascade._seed + start, start
            with database.durable_transaction():
                database.set_setting("pools", dict(list(jobs.items())[-_N_JOBS_KEPT:]))
        seed, start = jobs[name]
        return seed, start

    def loop(self, model: SingleLabelClassifier) -> PoolLoop:
        def suggest(rows: Int64s, n: int) -> Int64s:
            return rows[model.suggest([self._rows[first] for first in self._firsts[rows]], n)]

        return PoolLoop(
            self,
            self._counts,
            allowed_count(self._cascade.max_disagreement, self._n_rows),
            1 - self._cascade.assurance,
            self._seed,
            None if count_trained_classes(model) else suggest,
            lambda y: model._pool_scorer(self._X, self._firsts, y),
        )

    def share(self, n_rows: int) -> float:
        return n_rows / max(self._n_rows, 1)

    @property
    def n_answers(self) -> int:
        return self._answers.labels.count(f"id GLOB '{self._answers.id_prefix}*'")

    # The members of `Market`.

    @property
    def n_calls_left(self) -> float:
        return self._cascade._n_calls_left

    def buy(self, rows: Int64s) -> int:
        wanted = list(dict.fromkeys(rows[~self.is_known[rows]].tolist()))
        wanted = wanted[: int(min(self.n_calls_left, len(wanted)))]
        # The first few are apart, in case the teacher is of no use.
        n_first = 0 if self._has_class() else _MAX_UNANSWERED
        for part in filter(None, (wanted[:n_first], wanted[n_first:])):
            asked = [self._rows[first] for first in self._firsts[part]]
            labels = self._cascade._buy(self._answers, asked, list(map(as_json, asked)))
            self.labels[part], self.is_known[part] = object_array(labels), True
            if len(part) >= _MAX_UNANSWERED and not self._has_class():
                raise ValueError(f"the teacher named no class for any of {len(part)} rows")
        return int(np.argmin(np.r_[self.is_known[rows], False]))

    def _has_class(self) -> bool:
        return bool(np.not_equal(self.labels[~self._is_given], None).any())

    # The results.

    def result(self, loop: PoolLoop, n_calls: int) -> CascadeResult:
        rows = self._copy_of[: self._n_rows]
        has_label = np.not_equal(self.labels, None)
        labels = np.where(has_label, self.labels, loop.labels)[rows]
        labels = np.where(np.not_equal(self._given, None), self._given, labels)
        sources = np.where(self._is_given, "given", np.where(has_label, "teacher", "model"))
        n_differing = loop.most_differing()
        return CascadeResult(
            labels=label_array(labels.tolist()),
            sources=sources[rows],
            confidence=np.where(has_label, 1.0, loop.confidence)[rows],
            abstained=(self.is_known & ~has_label)[rows] | np.equal(labels, None),
            n_calls=n_calls,
            disagreement=self.share(n_differing),
            is_complete=n_differing <= allowed_count(self._cascade.max_disagreement, self._n_rows),
        )

    def fitted(self, model: SingleLabelClassifier, result: CascadeResult) -> Any:
        """Return the model once it has learned the final labels. Only `y` calibrates it."""
        final = np.where(result.abstained, None, result.labels.astype(object))
        labels = np.r_[final, self.labels[self._copy_of[self._n_rows :]]]
        if has_learned(model):
            learned = [row for row in self._firsts.tolist() if labels[row] is not None]
            learned = np.random.default_rng(0).permutation(learned).tolist()
            model._learn_weak([self._rows[row] for row in learned], labels[learned].tolist())
        elif np.not_equal(labels, None).any():
            y = np.r_[self._given, np.full(len(labels) - self._n_rows, None)]
            model.fit(self._X, y, weak_labels=np.where(np.equal(y, None), labels, None))
        return model


def _is_like(x: Any, rows: Sequence[Any]) -> bool:
    """Return whether a stored row has the form of a pool's rows."""
    if not rows or isinstance(x, str) or isinstance(rows[0], str):
        return bool(rows) and type(x) is type(rows[0])
    return bool(x.keys() == rows[0].keys())


def _encoder_of(model: Any) -> Any:
    return model.encoder and (encoder_name(model.encoder) or type(model.encoder).__name__)
