"""Deciding, predicting, and taking labels. A label is validated, then committed, then learned."""

import secrets
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._active.label_log import Sampling
from .._io.table import clean_label, quoted
from .._protocol import OnlineTextClassifier
from .._utils.labels import MAX_CLASSES, sort_key
from ..kernels._structures import Floats
from ..selective._results import BriefDecision
from ..selective._rules import ShortlistRule
from .database import Database
from .decision_store import ClassIndex, DecisionStore, Retention
from .label_store import LabelStore, StoredLabel
from .model_manager import ModelManager, SnapshotStore
from .schemas import DecisionResponse, HTTPError, LabelBody, LabelResult


class Prediction(NamedTuple):
    """What the model now makes of a row. Unlike a decision, it changes nothing."""

    label: Any  # a class, or None before anything is learned. For a tagger, a list of tags
    confidence: float


class ReviewItem(NamedTuple):
    """A row that awaits a person's label: an open question of the service, or of a pool."""

    id: str
    x: Any
    sampling: Sampling
    reason: str | None = None  # why its decision abstained
    sought_class: str | None = None  # under rare-class sampling


class Service:
    """The model and the stores together. No method awaits, so each is atomic among requests.

    Every `X` is a list of texts or records as they were sent. `position` is as for `ModelManager`.
    """

    def __init__(
        self,
        model: OnlineTextClassifier,
        position: int | None,
        database: Database,
        snapshots: SnapshotStore,
        retention: Retention,
    ) -> None:
        class_index = ClassIndex(database)
        self.database = database
        self.decisions = DecisionStore(database, class_index, retention)
        self.labels = LabelStore(database)
        self.manager = ModelManager(model, position, self.labels, snapshots, class_index)
        self._snapshots = snapshots

    @property
    def model(self) -> OnlineTextClassifier:
        return self.manager.live

    @property
    def is_multilabel(self) -> bool:
        return self.model._capabilities.is_multilabel

    # Decisions and predictions.

    def decide(self, X: Sequence[Any]) -> list[DecisionResponse]:
        """Decide on each row in turn, and store the decisions."""
        rule = None if self.is_multilabel else self.manager.shortlist_rule()
        decisions = self.model._decide_each(self.manager.as_inputs(X))
        self.manager.note_decisions(len(X))
        ids = self.decisions.add(X, decisions)
        if rule is None:
            shortlists = [_decided_tag_shortlist(decision) for decision in decisions]
        else:
            shortlists = _decided_shortlists(decisions, rule)
        return [
            {
                "id": id,
                "label": decision.label,
                "confidence": 1 - decision.uncertainty,
                "abstain": decision.reason is not None,
                "reason": decision.reason,
                "ask": decision.ask,
                "shortlist": shortlist,
            }
            for id, decision, shortlist in zip(ids, decisions, shortlists, strict=True)
        ]

    def predict(self, X: Sequence[Any]) -> list[Prediction]:
        classes = list(self.model._class_sizes())
        if not X or not classes:
            return [Prediction([] if self.is_multilabel else None, 0.0) for _ in X]
        inputs = self.manager.as_inputs(X)
        if self.is_multilabel:
            tagged = self.model._predictions(inputs)
            return list(map(Prediction, tagged.labels, tagged.confidence.tolist()))
        probabilities = self.model.predict_proba(inputs)
        labels = [classes[column] for column in probabilities.argmax(axis=1).tolist()]
        return list(map(Prediction, labels, probabilities.max(axis=1).tolist()))

    def shortlists(self, X: Sequence[Any]) -> list[list[Any]]:
        """Return the kind of shortlist that `decide` gives, without deciding."""
        classes = list(self.model._class_sizes())
        if not X or not classes:
            return [[] for _ in X]
        inputs = self.manager.as_inputs(X)
        if not self.is_multilabel:
            return self.manager.shortlist_rule().apply(self.model.predict_proba(inputs), classes)

        # The thresholds are those of the live traffic, since rows under review are not typical.
        thresholds = self.model._controller().thresholds_
        assessment = self.model._predictions(inputs).assessment(thresholds)
        assert assessment.doubtful is not None
        shortlists = []
        for row, tags in enumerate(assessment.labels):
            uncertain_tags = [classes[k] for k in np.flatnonzero(assessment.doubtful[row])]
            probabilities = assessment.probabilities[row]
            shortlists.append(_by_probability([*tags, *uncertain_tags], classes, probabilities))
        return shortlists

    def open_question(self, id: str, sampling: Sampling = "picked") -> ReviewItem | None:
        """Return the question with this id, unless it has been answered or has expired."""
        decided = self.decisions.get(id) if self.decisions.is_open(id) else None
        if decided is None or decided.decision is None:
            return None
        return ReviewItem(id, decided.x, sampling, decided.decision.reason)

    # Labels.

    def resolve_labels(
        self, bodies: Sequence[LabelBody], find_in_pool: Callable[[str], StoredLabel | None]
    ) -> list[StoredLabel]:
        """Return what to store for each label of a request, or raise. Nothing is changed.

        `find_in_pool` returns a blank label for the id of a pool's row.
        """
        known_classes = self.model._class_sizes()
        spellings = _ClassSpellings(known_classes)
        resolved = []
        latest: dict[str, StoredLabel] = {}
        for body in bodies:
            id = str(body.id or f"v{secrets.token_hex(8)}")
            x = body.x
            stored = (
                latest.get(id)
                or self.labels.get(id)
                or find_in_pool(id)
                or self._blank_label(id, body)
            )
            if x is not None and x != stored.x:
                raise HTTPError(f"the id {quoted(id)} belongs to another text", 409)
            if isinstance(body.label, list):
                label = sorted({spellings.resolve(tag) for tag in body.label}, key=sort_key)
            else:
                label = spellings.resolve(body.label)
            latest[id] = stored._replace(label=label)
            resolved.append(latest[id])

        classes = spellings.classes
        if len(classes) > max(MAX_CLASSES, len(known_classes)):
            raise HTTPError(f"that makes over {MAX_CLASSES:,} classes; are the labels ids?")
        try:
            self.model._check_room(classes)
        except ValueError as error:
            raise HTTPError(str(error)) from None
        return resolved

    def _blank_label(self, id: str, body: LabelBody) -> StoredLabel:
        decided = self.decisions.get(id)
        if decided is None:
            if body.x is None:
                problem = f"the id {quoted(id)} is unknown, or has expired"
                raise HTTPError(f"{problem}; give the text with the label", 404)
            return StoredLabel.blank(id, body.x, "volunteered")
        if decided.decision is None or body.volunteered:
            return StoredLabel.blank(id, decided.x, "reported")
        return StoredLabel.blank(id, decided.x, "asked")._replace(decision=decided.decision)

    def store_labels(self, labels: Sequence[StoredLabel]) -> list[LabelResult]:
        """Commit all of `resolve_labels`'s labels or none, and return what became of each.

        New labels are learned at once. After a correction, the manager must relearn.
        """
        previous = {}
        for stored in labels:
            if stored.position and (old := self.labels.get(stored.id)):
                previous[stored.id] = old.label
        results = _label_results(labels, previous)

        final = {stored.id: stored for stored in labels}.values()
        corrected = [
            stored._replace(in_base=False)
            for stored in final
            if stored.id in previous and stored.label != previous[stored.id]
        ]
        new = self._with_predictions([stored for stored in final if not stored.position])
        if not new and not corrected:
            return results

        first_corrected = min((stored.position for stored in corrected), default=0)
        with self.database.durable_transaction():
            self.labels.put(corrected + new)
            self.decisions.set_priorities({stored.id: None for stored in new})
            if corrected:
                self._snapshots.invalidate_from(first_corrected)
        if corrected:
            self.manager.note_change(first_corrected)
        if new:
            self.manager.n_decided = 0
            self.manager.learn_new_labels()
        return results

    def _with_predictions(self, labels: list[StoredLabel]) -> list[StoredLabel]:
        """Add the model's predictions to new labels, and the count of decisions to the first."""
        predictions = self.predict([stored.x for stored in labels])
        labels = [
            stored._replace(prediction=prediction.label)
            for stored, prediction in zip(labels, predictions, strict=True)
        ]
        if labels:
            labels[0] = labels[0]._replace(n_decided=self.manager.n_decided)
        return labels

    def withdraw_label(self, id: str) -> None:
        """Remove a label, and reopen its question unless that has expired.

        The manager must then relearn.
        """
        stored = self.labels.get(id)
        if stored is None:
            raise HTTPError(f"no label has the id {quoted(id)}", 404)
        with self.database.durable_transaction():
            n_decided = self.labels.remove(stored)
            self.decisions.set_priorities({id: 1.0})
            self._snapshots.invalidate_from(stored.position)
        self.manager.n_decided += n_decided
        self.manager.note_change(stored.position)


class _ClassSpellings:
    """Maps labels to classes by how they are written, so that the label "3" is the class 3."""

    def __init__(self, classes: Iterable[Any]) -> None:
        self._class_of = {str(label): label for label in classes}
        booleans = [label for label in self._class_of.values() if type(label) is bool]
        self._class_of |= {str(label).lower(): label for label in booleans}

    @property
    def classes(self) -> set[Any]:
        return set(self._class_of.values())

    def resolve(self, label: Any) -> Any:
        """Return a label's class, which is added if it is new."""
        if type(label) is str and label not in self._class_of:
            label = clean_label(label)
        return self._class_of.setdefault(str(label), label)


def _label_results(labels: Sequence[StoredLabel], previous: dict[str, Any]) -> list[LabelResult]:
    """Return what each label does in turn, given the label that each stored id had before."""
    current = dict(previous)
    results: list[LabelResult] = []
    for stored in labels:
        if stored.id not in current:
            results.append("learned")
        elif current[stored.id] == stored.label:
            results.append("unchanged")
        else:
            results.append("corrected")
        current[stored.id] = stored.label
    return results


def _decided_shortlists(decisions: Sequence[BriefDecision], rule: ShortlistRule) -> list[list[Any]]:
    """Return each decision's conformal prediction set, the likeliest class first."""
    shortlists: list[list[Any]] = []
    uncertain = []  # the positions of the decisions whose classes have to be ranked
    for position, decision in enumerate(decisions):
        if decision.label is None:
            shortlists.append([])
            continue
        shortlists.append([decision.label])
        if not rule.lists_one(1 - decision.uncertainty):
            uncertain.append(position)
    # A decision may leave out a class whose probability is 0, so their classes can differ.
    for classes, group in groupby(uncertain, key=lambda position: decisions[position].classes):
        positions = list(group)
        probabilities = _as_matrix([decisions[position].scores for position in positions])
        for position, shortlist in zip(positions, rule.apply(probabilities, classes), strict=True):
            shortlists[position] = shortlist
    return shortlists


def _as_matrix(rows: Sequence[Sequence[float]]) -> Floats:
    """Return `np.array(rows)` in a third of the time, by telling it the type of each number."""
    pack = struct.Struct(f"{len(rows[0])}d").pack
    return np.frombuffer(b"".join([pack(*row) for row in rows])).reshape(len(rows), -1)


def _decided_tag_shortlist(decision: BriefDecision) -> list[Any]:
    """Return the tags that a tagger gives or is uncertain of, the likeliest first."""
    return _by_probability(decision.label + decision.doubtful, decision.classes, decision.scores)


def _by_probability(
    tags: Iterable[Any], classes: Sequence[Any], probabilities: Iterable[float]
) -> list[Any]:
    """Return the distinct tags, the likeliest first."""
    probability_of = dict(zip(classes, probabilities, strict=True))
    return sorted(dict.fromkeys(tags), key=lambda tag: -probability_of.get(tag, 0))
