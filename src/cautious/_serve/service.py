"""Deciding, and what the service adds to a model with its label store."""

import struct
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from .._active.pool import Pool
from .._active.store.decisions import NamedDecision, decision_id, decision_number
from .._active.store.errors import ConflictError
from .._active.store.labelled_model import LabelledModel
from .._io.table import quoted
from .._protocol import OnlineTextClassifier
from ..kernels._structures import Floats
from ..selective._results import BriefDecision
from ..selective._rules import ShortlistRule
from .error_estimate import ErrorEstimator, max_uncertainty
from .schemas import DecisionResponse

#: The reported mistakes are counted again after this many changes of labels or, while they limit
#: the answers, this many decisions.
_LABELS_PER_COUNT = 10
_DECISIONS_PER_COUNT = 500


class Service:
    """No method awaits, so each is atomic among requests.

    Every `X` is a list of texts or records as they were sent.

    Attributes
    ----------
    is_limited : bool
        Whether reported mistakes have tightened the threshold.
    """

    def __init__(self, labelled: LabelledModel, pool: Pool | None, seed: int) -> None:
        self.labelled = labelled
        self.tables = labelled.tables
        self.manager = labelled.manager
        self.pool = pool
        self.seed = seed
        self.estimator = ErrorEstimator(labelled.tables)
        self.tables.database.never_block()
        self._count_reported_mistakes()

    @property
    def model(self) -> OnlineTextClassifier:
        return self.manager.live

    @property
    def is_multilabel(self) -> bool:
        return self.labelled.is_multilabel

    def decide(self, X: Sequence[Any], names: Sequence[str | None]) -> list[DecisionResponse]:
        """Decide on each row in turn, and store the decisions. `names` are a client's own ids.

        A name that has been decided on gets the same response again.
        """
        if not any(names):
            return self._decide_new(X, names)
        earlier = self.tables.decisions.named({name for name in names if name})
        rows = {name: decided.x for name, decided in earlier.items()}
        new = []
        for position, (x, name) in enumerate(zip(X, names, strict=True)):
            if name not in rows:
                new.append(position)
            if name and rows.setdefault(name, x) != x:
                raise ConflictError(f"the id {quoted(name)} belongs to another text")
        labelled_names = self._labelled_among({names[i]: X[i] for i in new if names[i]})
        responses = self._decide_new([X[i] for i in new], [names[i] for i in new], labelled_names)

        by_position = dict(zip(new, responses, strict=True))
        by_name = {name: decided.response for name, decided in earlier.items()}
        by_name |= {response["id"]: response for response in responses}
        return [by_position.get(i) or by_name[name or ""] for i, name in enumerate(names)]

    def _labelled_among(self, rows: dict[Any, Any]) -> set[str]:
        """Return those of a client's new ids that have a label, or raise if one is taken."""
        labelled = self.tables.labels.rows_with_ids(rows)
        for name, x in rows.items():
            is_ours = decision_number(name) >= 0 and self.tables.decisions.get(name)
            if is_ours or labelled.get(name, x) != x:
                raise ConflictError(f"the id {quoted(name)} belongs to another text")
        return set(labelled)

    def _decide_new(
        self, X: Sequence[Any], names: Sequence[str | None], labelled_names: Iterable[str] = ()
    ) -> list[DecisionResponse]:
        rule = None if self.is_multilabel else self.manager.shortlist_rule()
        decisions = self.model._decide_each(self.manager.as_inputs(X))
        self.manager.note_decisions(len(X))
        for name in labelled_names:  # which need no review
            position = names.index(name)
            decisions[position] = decisions[position]._replace(ask=False)
        if rule is None:
            shortlists = [_decided_tag_shortlist(decision) for decision in decisions]
        else:
            shortlists = _decided_shortlists(decisions, rule)

        numbers = self.tables.decisions.new_numbers(len(X))
        responses: list[DecisionResponse] = [
            {
                "id": name or decision_id(number),
                "label": decision.label,
                "confidence": 1 - decision.uncertainty,
                "abstain": decision.reason is not None,
                "reason": decision.reason,
                "ask": decision.ask,
                "shortlist": shortlist,
            }
            for name, number, decision, shortlist in zip(
                names, numbers, decisions, shortlists, strict=True
            )
        ]
        named = {
            name: (numbers[i], NamedDecision(X[i], responses[i]))
            for i, name in enumerate(names)
            if name
        }
        self.tables.decisions.add(numbers, X, decisions, named)
        self._n_decided += len(X)
        if self.is_limited and self._n_decided >= _DECISIONS_PER_COUNT:
            self._count_reported_mistakes()
        return responses

    def note_labels(self, n: int) -> None:
        """Call it after so many labels have been given or withdrawn."""
        self._n_labelled += n
        if self._n_labelled >= _LABELS_PER_COUNT:
            self._count_reported_mistakes()

    def _count_reported_mistakes(self) -> None:
        target, limit = self.model.max_error, 1.0
        if target is not None and not self.is_multilabel:
            limit = max_uncertainty(self.tables, target)
        self.manager.limit_uncertainty(limit)
        self.is_limited = limit < 1
        self._n_labelled = self._n_decided = 0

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
