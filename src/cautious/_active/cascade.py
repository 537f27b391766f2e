"""`Cascade`: a model in front of a teacher, which is asked only as often as a bound requires."""

import copy
import math
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .._protocol import as_classifier
from .._text.classifier import TextClassifier
from .._utils.labels import read_labels
from .._utils.messages import warn
from .._utils.parameters import draw_seed
from .._utils.values import object_array
from ..kernels import _checks
from ..kernels._structures import Array
from ..selective._results import BriefDecision, Decision
from .cascade_pool import CascadePool, CascadeResult, Terms
from .router import Router
from .store.answers import Answer, Answers
from .store.database import IN_MEMORY, Database
from .store.files import locked_database
from .store.inputs import InputFormat, has_learned
from .store.rows import as_json, rows_of
from .teachers import Teacher, as_class, ask, names_of

DEFAULT_MAX_DISAGREEMENT = 0.05
DEFAULT_ASSURANCE = 0.9
_KIND = TextClassifier.__name__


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
        answer. `ChatTeacher` is one. No row is sent twice, and a blank one never.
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
        then resumes. Without it, the answers last as long as this object. A store cannot tell one
        function from another, so give each function its own.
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
        max_disagreement: float = DEFAULT_MAX_DISAGREEMENT,
        assurance: float = DEFAULT_ASSURANCE,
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
            terms = Terms(
                self.max_disagreement,
                self.assurance,
                self._seed,
                lambda: self._n_calls_left,
                partial(self._buy, answers),
            )
            pool = CascadePool(terms, answers, model, X, rows, given)
            n_calls_before = self.n_calls_
            try:
                pool.loop.run()
            except BaseException as error:
                error.add_note(self._early_stop(pool, answers))
                raise
            result = pool.result(self.n_calls_ - n_calls_before)
            self.model_ = pool.fitted(result)
            if not result.is_complete:
                stop = self._early_stop(pool, answers)
                warn(f"the limit of {self.max_calls:,} calls is reached. {stop}")
        if pool.n_declined:
            warn(
                f"the teacher named no class for {pool.n_declined:,} rows. They abstain, and have "
                "only the model's best guess"
            )
        return result

    def decide(self, x: Any) -> CascadeDecision:
        """Answer one row of live traffic: by the model if it can, and else by the teacher.

        The model learns the teacher's answer. With the chance `assurance`, the share of differing
        labels among all the decisions so far stays within `max_disagreement` at every moment, even
        if the traffic drifts. It abstains if the row is blank, the teacher names no class, or
        `max_calls` is spent. Calls from several threads take turns.
        """
        [row] = rows_of([dict(x) if hasattr(x, "keys") else x])  # such as a row of pandas
        stored = as_json(row)
        with self._lock, self._using_store() as answers:
            router = self._live_router(answers)
            decision = self.model_.decide(row)
            results: list[Answer | None] = []
            brief = BriefDecision.of(decision)
            for _ in router.route([stored], [brief], results, can_ask=self._n_calls_left > 0):
                [label] = self._buy(answers, [row])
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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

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

    def _early_stop(self, pool: CascadePool, answers: Answers) -> str:
        """Say what a run that has stopped leaves."""
        place = "this Cascade" if self.store is None else os.fspath(self.store)
        kept = f"{len(answers):,} answers are kept in {place}, and another run goes on from them"
        return f"{pool.describe_bound()} {kept}"

    # The teacher and the store.

    @property
    def _n_calls_left(self) -> float:
        return math.inf if self.max_calls is None else max(self.max_calls - self.n_calls_, 0)

    def _buy(self, answers: Answers, rows: Sequence[Any]) -> list[Any]:
        """Ask the teacher about rows, and store each answer as it comes.

        A row that a server failed on is None too, but is not stored, so a later run asks again.
        """
        n_calls_before = self.n_calls_
        labels: list[Any] = [None] * len(rows)

        def keep(positions: Sequence[int], given: Sequence[Any]) -> None:
            self.n_calls_ += len(positions)
            with answers.database.durable_transaction():
                answers.add([as_json(rows[position]) for position in positions], given)
                if self._router:
                    self._router.save()
            for position, label in zip(positions, given, strict=True):
                labels[position] = label

        ask(self.teacher, rows, keep)
        self.n_calls_ = n_calls_before + len(rows)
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
        database = Database.self_closing(path)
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
            for stored in answers.by_key().values():
                x = stored.x
                if has_learned(model):
                    x = InputFormat.of(model).convert(x)
                if stored.is_by_person:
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
    return object_array([*map(as_class, labels.names), None])[labels.single()]
