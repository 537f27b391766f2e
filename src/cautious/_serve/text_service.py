"""Serving a model of texts: its decisions, and its questions as it now sees them."""

import math
import sqlite3
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from .._active.pool import Pool
from .._active.questions import has_words
from .._active.store.answers import Source
from .._active.store.decisions import DecidedRow, NamedDecision, decision_id, decision_number
from .._active.store.errors import ConflictError, StoreError
from .._active.store.inputs import has_learned, text_of, truncated
from .._active.store.manager import ModelManager
from .._active.store.text_model import LabelledTextModel
from .._io.table import quoted
from .._protocol import OnlineTextClassifier, count_trained_classes, targets_of
from ..kernels._structures import Floats
from ..kernels._thresholds import NOTHING
from ..selective._results import BriefDecision
from ..selective._rules import ShortlistRule
from .error_estimate import SampleCounts, max_uncertainty
from .schemas import DecisionResponse, QuestionResponse
from .service import N_CHOICES, SHOWN_LENGTH, ModelFigures, ReviewItem, Service, label_for_page

#: This many characters of a text are enough to rank it.
RANKED_LENGTH = 2000
_N_SHOWN_WORDS = 4  # for the prediction, and as many against it
#: The reported mistakes are counted again after this many changes of labels or, while they limit
#: the answers, this many decisions.
_LABELS_PER_COUNT = 10
_DECISIONS_PER_COUNT = 500


class TextService(Service):
    """Serves a classifier or a tagger, and any pool."""

    takes = "texts"
    decision_type = DecisionResponse
    question_type = QuestionResponse
    labelled: LabelledTextModel
    manager: ModelManager

    def __init__(self, labelled: LabelledTextModel, pool: Pool | None, seed: int) -> None:
        super().__init__(labelled, pool, seed)
        self._is_limited = False  # whether reported mistakes have tightened the threshold
        self._count_reported_mistakes()

    @property
    def model(self) -> OnlineTextClassifier:
        return self.manager.live

    # Deciding.

    async def decide(self, X: Sequence[Any], names: Sequence[str | None]) -> list[DecisionResponse]:
        await self._check_rows(X)
        responses = self._respond(X, names, lambda rows: self._decisions([X[i] for i in rows]))
        await self._finish_storing()
        return responses

    async def _finish_storing(self) -> None:
        await self.tables.decisions.write_added()
        if self._is_limited and self._n_decided >= _DECISIONS_PER_COUNT:
            self._count_reported_mistakes()

    async def _check_rows(self, X: Sequence[Any]) -> None:
        await self.manager.encode_ahead(X)
        try:
            self.model._check_has_texts(X)  # here, since `as_inputs` fills in blanks
        except ValueError as error:
            raise StoreError(str(error)) from None

    def _decisions(self, X: Sequence[Any]) -> list[BriefDecision]:
        decisions = self.model._decide_each(self.manager.as_inputs(X))
        self.manager.note_decisions(len(X))
        return decisions

    def _respond(
        self,
        X: Sequence[Any],
        names: Sequence[str | None],
        decide: Callable[[Sequence[int]], list[BriefDecision]],
        source_of: Callable[[int], Any] | None = None,
    ) -> list[DecisionResponse]:
        """`decide` is given the positions of the rows that have no stored decision.

        `_finish_storing` must follow, before the responses are sent.
        """
        if not any(names):
            everything = range(len(X))
            sources = map(source_of, everything) if source_of else None
            return self._store_new(X, names, decide(everything), sources)
        earlier = self.tables.decisions.named({name for name in names if name})
        rows = {name: decided.x for name, decided in earlier.items()}
        new = []
        for position, (x, name) in enumerate(zip(X, names, strict=True)):
            if name not in rows:
                new.append(position)
            if name and rows.setdefault(name, x) != x:
                raise ConflictError(f"the id {quoted(name)} belongs to another text")
        labelled_names = self._labelled_among({names[i]: X[i] for i in new if names[i]})
        decisions = [
            decision._replace(ask=False) if names[i] in labelled_names else decision  # no review
            for i, decision in zip(new, decide(new), strict=True)
        ]
        sources = map(source_of, new) if source_of else None
        responses = self._store_new(
            [X[i] for i in new], [names[i] for i in new], decisions, sources
        )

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

    def _store_new(
        self,
        X: Sequence[Any],
        names: Sequence[str | None],
        decisions: Sequence[BriefDecision],
        sources: Iterable[Source] | None,
    ) -> list[DecisionResponse]:
        rule = None if self.is_multilabel else self.manager.shortlist_rule()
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
        for response, source in zip(responses, sources or (), strict=False):
            response["source"] = source
        named = {
            name: (numbers[i], NamedDecision(X[i], responses[i]))
            for i, name in enumerate(names)
            if name
        }
        self.tables.decisions.add(numbers, X, decisions, named)
        self._n_decided += len(X)
        return responses

    def note_labels(self, n: int) -> None:
        self._n_labelled += n
        if self._n_labelled >= _LABELS_PER_COUNT:
            self._count_reported_mistakes()

    def _count_reported_mistakes(self) -> None:
        target, limit = self.model.max_error, 1.0
        if target is not None and not self.is_multilabel:
            limit = max_uncertainty(self.tables, target)
        self.manager.limit_uncertainty(limit)
        self._is_limited = limit < 1
        self._n_labelled = self._n_decided = 0

    # The status.

    def figures(self) -> ModelFigures:
        status = self.model.status(recent=True)
        warnings = _target_warnings(self.model)
        if self._is_limited:
            warnings = [
                *warnings,
                "the mistakes that clients have reported break the error target by themselves, so "
                "fewer texts are answered",
            ]
        return ModelFigures(
            n_learned=status.n_learned,
            n_decided=status.n_decided,
            n_answered=status.n_answered,
            n_asked=status.n_asked,
            coverage=None if math.isnan(status.coverage) else status.coverage,
            max_error=self.model.max_error,
            warnings=warnings,
        )

    def _count_sample(self, id: str, labels: list[Any]) -> SampleCounts:
        trial = self.tables.draws.trial(id)
        if trial is None or not self.labelled.classes:
            return SampleCounts()
        samples = self.model._samples_of(trial, labels)
        answered = samples[samples["is_answered"] > 0]
        n_mistakes = float(answered["is_wrong"].sum())
        return SampleCounts(trial.decision.audit_weight, len(answered), n_mistakes)

    # The questions.

    async def rank(self, rows: Sequence[DecidedRow]) -> Sequence[DecidedRow]:
        """Set each priority to the model's present uncertainty, and sort the rows by it."""
        if self.model.encoder is not None:
            await self._encoded_beginnings(rows)
            rows = self.open_questions([row.number for row in rows])  # others ran meanwhile
        predictions = self.labelled.predict([truncated(row.x, RANKED_LENGTH) for row in rows])
        priorities = {
            row.number: 1 - prediction.confidence if has_words(text_of(row.x)) else 0.0
            for row, prediction in zip(rows, predictions, strict=True)
        }
        # A full disk need not stop the ranking.
        with suppress(sqlite3.OperationalError), self.tables.database.transaction():
            self.tables.decisions.set_priorities(priorities)
        return _duplicates_last(sorted(rows, key=lambda row: -priorities[row.number]))

    async def _encoded_beginnings(self, items: Sequence[ReviewItem | DecidedRow]) -> list[Any]:
        """Return the beginning of each item's row, once any encoder has it in its cache."""
        X = [truncated(item.x, RANKED_LENGTH) for item in items]
        await self.manager.encode_ahead(X)
        return X

    async def describe(self, items: Sequence[ReviewItem]) -> list[QuestionResponse]:
        X = await self._encoded_beginnings(items)
        input_format = self.manager.input_format
        return [
            QuestionResponse(
                id=item.id,
                text=text_of(item.x) if input_format.columns else input_format.convert(item.x),
                record=None if type(item.x) is str else item.x,
                label=prediction.label,
                confidence=prediction.confidence,
                reason=item.reason,
                asked=item.sampling,
                shortlist=shortlist,
            )
            for item, prediction, shortlist in zip(
                items, self.labelled.predict(X), self._shortlists(X), strict=True
            )
        ]

    async def card(self, item: ReviewItem) -> dict[str, Any]:
        await self.manager.encode_ahead([item.x])
        x = self.manager.input_format.convert(item.x)
        tags = None
        if self.is_multilabel:
            [prediction] = self.labelled.predict([item.x])
            tags = label_for_page(prediction.label)
        return self._plain_card(item) | {
            "choices": _likeliest_classes(self.model, x),
            "tags": tags,
            "why": _explanation(self.model, truncated(x, SHOWN_LENGTH)),
        }

    def _shortlists(self, X: Sequence[Any]) -> list[list[Any]]:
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


def _target_warnings(model: OnlineTextClassifier) -> list[str]:
    """Return the model's doubts about its targets on the recent traffic."""
    targets = targets_of(model)
    if not has_learned(model) or not targets.any:
        return []
    try:
        targets.check_classes(model._class_sizes())
    except ValueError as error:  # a service may wait for a class that a target names
        return [str(error)]
    thresholds, warnings = model._controller()._checked_thresholds()
    if thresholds.uncertainty[0] == NOTHING and not warnings and model.status().n_decided:
        warnings.append(
            "no new text is answered, since the recent calibration samples are too few or too "
            "often wrong to show that max_error holds. Label the questions that were drawn at "
            "random, which a larger budget draws more of, or raise max_error"
        )
    return warnings


def _duplicates_last(rows: list[DecidedRow]) -> list[DecidedRow]:
    """Move later copies of a text to the end, since one label teaches the model about them all."""
    first_ids = {text_of(row.x): row.id for row in reversed(rows)}
    return sorted(rows, key=lambda row: first_ids[text_of(row.x)] != row.id)


def _likeliest_classes(model: OnlineTextClassifier, x: Any) -> list[tuple[str, float]]:
    classes = list(model._class_sizes())
    if not classes:
        return []
    [probabilities] = model.predict_proba([x])
    columns = np.argsort(-probabilities, kind="stable")[:N_CHOICES]
    return [(str(classes[column]), float(probabilities[column])) for column in columns]


def _explanation(model: OnlineTextClassifier, x: Any) -> dict[str, Any] | None:
    min_classes = 1 if model._capabilities.is_multilabel else 2
    if count_trained_classes(model) < min_classes:
        return None
    explanation = model.explain(x, top=_N_SHOWN_WORDS)
    return {
        "label": str(explanation.label),
        "runner_up": label_for_page(explanation.runner_up),
        "words": [*explanation.words_for.items(), *explanation.words_against.items()],
        "examples": [
            (text, label_for_page(label)) for text, label, _ in explanation.examples if text
        ],
    }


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
