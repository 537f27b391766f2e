"""What a model says of one row, of many rows, and of a stream."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._utils.labels import Labels, label_array
from .._utils.messages import warn
from .._utils.values import object_array
from ..kernels._structures import Array, Flags, Floats, Int64s
from ..kernels._thresholds import REASONS, SAMPLE, TRUSTED, Thresholds
from ._samples import records


def _to_json(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A model's answer for one document or node, from `decide`.

    Attributes
    ----------
    label
        The prediction, or None before anything is learned. For `TextTagger`, a tuple of tags.
    abstain : bool
        True if the prediction is not to be trusted.
    reason : str or None
        Why it abstains: "untrained", "no_evidence", "unfamiliar", "unsure" or "class_target".
    ask : bool
        True if the model wants the true label.
    uncertainty : float
        Higher is less sure, on a scale that depends on the model. For `TextClassifier` and a
        `NodeScorer` it is one minus the label's probability. For the others it is infinite for a
        tie, and where the model has nothing to go on.
    ask_probability : float
        The chance that the model would ask.
    classes, scores : tuple
        The classes learned so far, and the score of each. Higher is better. For `TextClassifier`
        and a `NodeScorer` the scores are probabilities.
    audit_weight : float
        How many decisions this one's label stands for in the model's error estimate: one over
        `ask_probability`, or 0 if it has no part in one.
    doubtful : tuple
        For `TextTagger`, the tags whose yes or no is not to be trusted.

    Examples
    --------
    >>> import json
    >>> from cautious import MaxI
    >>> decision = MaxI().decide({3: 1})
    >>> decision
    Decision(label=None, abstain=True, ask=True, uncertainty=inf)
    >>> Decision.from_dict(json.loads(json.dumps(decision.to_dict()))) == decision
    True
    """

    label: Any
    abstain: bool
    ask: bool
    uncertainty: float
    ask_probability: float = field(default=1.0, repr=False)
    classes: tuple[Any, ...] = field(default=(), repr=False)
    scores: tuple[float, ...] = field(default=(), repr=False)
    audit_weight: float = field(default=0.0, repr=False)
    reason: str | None = field(default=None, repr=False, compare=False)
    doubtful: tuple[Any, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The decision as strict JSON data. Infinity becomes the string ``"inf"``."""
        for label in self.classes:
            if not isinstance(label, str | int | float):
                raise ValueError(f"the label {label!r} has no JSON form; use pickle")
        data = {
            "label": self.label,
            "abstain": self.abstain,
            "ask": self.ask,
            "uncertainty": _to_json(self.uncertainty),
            "ask_probability": self.ask_probability,
            "classes": list(self.classes),
            "scores": [_to_json(score) for score in self.scores],
            "audit_weight": self.audit_weight,
            "reason": self.reason,
        }
        if type(self.label) is tuple:
            data |= {"label": list(self.label), "doubtful": list(self.doubtful)}
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Decision":
        """The decision that `to_dict` wrote."""
        try:
            if not isinstance(data["abstain"], bool) or not isinstance(data["ask"], bool):
                raise TypeError("abstain and ask must be booleans")
            if not all(isinstance(data[key], list | tuple) for key in ("classes", "scores")):
                raise TypeError("classes and scores must be lists")
            if len(data["classes"]) != len(data["scores"]):
                raise TypeError("classes and scores differ in length")
            label = tuple(data["label"]) if isinstance(data["label"], list) else data["label"]
            doubtful = tuple(data.get("doubtful", ()))
            named = () if label is None else (label,)
            if type(label) is tuple:
                named = label + doubtful
            if not all(each in data["classes"] for each in named):
                raise TypeError("label is not among the classes")
            if not (float(data["uncertainty"]) >= 0 and 0 <= data["ask_probability"] <= 1):
                raise TypeError("uncertainty or ask_probability is out of range")
            if not 0 <= data["audit_weight"] < math.inf:
                raise TypeError("audit_weight is out of range")
            if data.get("reason") not in REASONS:
                raise TypeError("reason is unknown")
            return cls(
                label=label,
                doubtful=doubtful,
                abstain=data["abstain"],
                ask=data["ask"],
                uncertainty=float(data["uncertainty"]),
                ask_probability=float(data["ask_probability"]),
                classes=tuple(data["classes"]),
                scores=tuple(map(float, data["scores"])),
                audit_weight=float(data["audit_weight"]),
                reason=data.get("reason"),
            )
        except KeyError as error:
            raise ValueError(f"not the result of Decision.to_dict: {error} is missing") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"not the result of Decision.to_dict: {error}") from None


class BriefDecision(NamedTuple):
    """The parts of a `Decision` that a service uses, which are quicker to make. Scores may be 0."""

    label: Any
    doubtful: tuple[Any, ...]
    reason: str | None
    ask: bool
    uncertainty: float
    audit_weight: float
    classes: tuple[Any, ...]
    scores: tuple[float, ...]

    @property
    def abstain(self) -> bool:
        return self.reason is not None

    @classmethod
    def of(cls, decision: Decision) -> "BriefDecision":
        return cls._make(getattr(decision, name) for name in cls._fields)


class Trial(NamedTuple):
    """A prediction from before its row was learned, which may later become a calibration sample."""

    decision: BriefDecision
    ood_score: float
    is_repeat: bool


def check_decision(decision: Any) -> None:
    if decision is not None and not isinstance(decision, Decision):
        raise ValueError(
            f"decision must be a Decision, not {type(decision).__name__}; "
            "Decision.from_dict rebuilds one"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment:
    """The result of `assess`, as arrays with one entry for each row.

    Attributes
    ----------
    labels : array
        The predictions, trusted or not, as from `predict`.
    confidence : array of float
        The probability of each.
    probabilities : array of (rows, classes)
        In the order of the model's `classes_`.
    abstained : array of bool
        True where the prediction is not to be trusted.
    reasons : array of object
        None, or why it abstained: "untrained", "no_evidence", "unfamiliar", "unsure" or
        "class_target".
    doubtful : array of (rows, classes), or None
        For a `TextTagger`, True where the yes or no to a tag is not to be trusted.
    warnings : tuple of str
        Every doubt about whether the targets hold for these rows, and what to do about it. Each is
        also issued as a `UserWarning`.
    """

    labels: Array
    confidence: Floats
    probabilities: Floats
    abstained: Flags
    reasons: Array
    doubtful: Flags | None = None
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)


def with_warnings_issued(assessment: Assessment) -> Assessment:
    for message in assessment.warnings:
        warn(message)
    return assessment


class Predictions(NamedTuple):
    """All that is found of some rows before any threshold, whatever rows they are judged with."""

    classes: Sequence[Any]  # by class number
    column_order: Int64s  # the class numbers in the order of `classes_`
    labels: Array
    confidence: Floats
    #: By class number. It has no columns if they were not kept, which only `max_miss` needs.
    probabilities: Floats
    records: Array  # of PREDICTION: one for each row, or for each of a tagger's per-tag decisions
    rows: Int64s | None = None  # for a tagger, the row of each record

    @classmethod
    def of(
        cls, classes: Sequence[Any], column_order: Int64s, records: Array, probabilities: Floats
    ) -> "Predictions":
        """Return those of a model that gives one label for each row."""
        predicted = records["predicted"].astype(np.intp)
        if probabilities.shape[1]:
            confidence = probabilities[np.arange(len(predicted)), predicted]
        else:
            confidence = 1 - records["uncertainty"].astype(np.float64)
        labels = label_array(classes)[predicted]
        return cls(classes, column_order, labels, confidence, probabilities, records)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Return the predictions for the rows of all the parts, which have the same classes."""
        first = parts[0]
        rows = None
        if first.rows is not None:
            starts = np.cumsum([0, *(len(part.labels) for part in parts[:-1])])
            rows = np.concatenate([p.rows + start for p, start in zip(parts, starts, strict=True)])
        return first._replace(
            labels=np.concatenate([part.labels for part in parts]),
            confidence=np.concatenate([part.confidence for part in parts]),
            probabilities=np.concatenate([part.probabilities for part in parts]),
            records=np.concatenate([part.records for part in parts]),
            rows=rows,
        )

    def take(self, rows: Int64s) -> "Predictions":
        """Return the predictions for some rows, of a model that gives one label for each."""
        return self._replace(
            labels=self.labels[rows],
            confidence=self.confidence[rows],
            probabilities=self.probabilities[rows],
            records=self.records[rows],
        )

    def samples(self, truth: Labels) -> Array:
        """Return a record of `SAMPLE` for each prediction that has grounds and a true label.

        A label that the model lacks makes the prediction wrong.
        """
        predicted = self.records["predicted"].astype(np.intp)
        codes = truth.code_of(object_array(self.classes))[predicted]
        if self.rows is None:
            is_labelled = truth.counts > 0
            is_wrong = ~(truth.include(codes) & (codes >= 0))
            labels = np.where(is_wrong, truth.class_numbers(self.classes), predicted)
            of_label = self.probabilities[np.arange(len(labels)), labels]
            probability = np.where(labels >= 0, of_label, 0)
        else:
            is_labelled = truth.counts[self.rows] > 0
            has_tag = truth.take(self.rows).include(codes) & (codes >= 0)
            pairs = zip(self.rows.tolist(), predicted.tolist(), strict=True)
            is_given = np.array([self.classes[k] in self.labels[row] for row, k in pairs], np.bool_)
            is_wrong = has_tag != is_given
            labels, probability = predicted, np.zeros(len(predicted))
        samples = records(
            SAMPLE,
            len(predicted),
            **{name: self.records[name] for name in ("uncertainty", "ood_score", "is_repeat")},
            predicted=predicted,
            is_wrong=is_wrong,
            label=labels,
            probability=probability,
        )
        return samples[is_labelled & (self.records["forced_reason"] == 0)]

    def trials(self, thresholds: Thresholds) -> list["Trial | None"]:
        """Return each row's trial, or None where its prediction has no grounds."""
        assessment = self.assessment(thresholds)
        classes = tuple(self.classes)
        in_order = object_array(classes)[self.column_order]
        rows = np.arange(len(self.labels))
        records = self.records if self.rows is None else self.records[self.rows.searchsorted(rows)]
        trials: list[Trial | None] = []
        for row, label, record in zip(rows, self.labels.tolist(), records, strict=True):
            doubtful: tuple[Any, ...] = ()
            uncertainty = float(record["uncertainty"])
            if assessment.doubtful is not None:
                label, doubtful = tuple(label), tuple(in_order[assessment.doubtful[row]])
                uncertainty = 1 - float(self.confidence[row])
            scores = tuple(self.probabilities[row].tolist())
            reason = assessment.reasons[row]
            decision = BriefDecision(label, doubtful, reason, True, uncertainty, 1, classes, scores)
            trial = Trial(decision, float(record["ood_score"]), bool(record["is_repeat"]))
            trials.append(None if record["forced_reason"] else trial)
        return trials

    def judged_as(self, other: "Predictions") -> "Predictions":
        """Return these predictions with the scores of others, for cleaner copies of the same rows.

        A label that the cleaner copy does not get is as uncertain as can be. A tagger's rows take
        only the OOD scores.
        """
        if self.rows is not None and other.rows is not None:
            ood_scores = np.zeros(len(self.labels), np.float32)
            ood_scores[other.rows] = other.records["ood_score"]
            records = self.records.copy()
            records["ood_score"] = ood_scores[self.rows]
        else:
            records = other.records.copy()
            records["uncertainty"][records["predicted"] != self.records["predicted"]] = 1
            records["predicted"] = self.records["predicted"]
        return self._replace(records=records)

    def without_probabilities(self) -> "Predictions":
        return self._replace(probabilities=np.zeros((len(self.labels), 0)))

    def assessment(self, thresholds: Thresholds, warnings: Sequence[str] = ()) -> Assessment:
        return self.with_reasons(thresholds.reasons(self.records, self.probabilities), warnings)

    def with_reasons(self, reasons: Array, warnings: Sequence[str] = ()) -> Assessment:
        """Return the assessment, given a position in `REASONS` for each record."""
        doubtful = None
        if self.rows is not None:
            is_doubtful = reasons != TRUSTED
            doubtful = np.zeros((len(self.labels), len(self.classes)), np.bool_)
            doubtful[self.rows, self.records["predicted"].astype(np.intp)] = is_doubtful
            doubtful = doubtful[:, self.column_order]
            gravest = np.full(len(self.labels), len(REASONS))
            np.minimum.at(gravest, self.rows[is_doubtful], reasons[is_doubtful])
            reasons = np.where(gravest < len(REASONS), gravest, TRUSTED)
        probabilities = self.probabilities
        if probabilities.shape[1]:
            probabilities = probabilities[:, self.column_order]
        return Assessment(
            labels=self.labels,
            confidence=self.confidence,
            probabilities=probabilities,
            abstained=reasons != TRUSTED,
            reasons=object_array(REASONS)[reasons],
            doubtful=doubtful,
            warnings=tuple(dict.fromkeys(warnings)),
        )


_Z = 1.959964  # the normal quantile of a 95% interval


@dataclass(frozen=True, kw_only=True)
class Status:
    """The running figures of a `TextClassifier`, from `status`.

    Attributes
    ----------
    n_decided, n_answered, n_asked : int
        The decisions made, those that did not abstain, and those that asked for a label.
    n_learned : int
        The labels learned, whether asked for, volunteered or fitted.
    coverage : float
        The share of decisions that did not abstain. It is NaN before the first.
    error : float
        The estimated share of wrong answers. It is NaN until an answer has been checked.
    error_interval : tuple of float
        A 95% interval for it.
    """

    n_decided: int
    n_answered: int
    n_asked: int
    n_learned: int
    coverage: float
    error: float
    error_interval: tuple[float, float]


def status_of(tallies: Floats, recent: bool, n_asked: int, n_learned: int) -> Status:
    """Return the status of a stream from its `History.tallies`."""
    decided, answered, checked, wrong, squares, wrong_squares = tallies[int(recent)].tolist()
    error, interval = math.nan, (0.0, 1.0)
    if checked:
        error = min(wrong / checked, 1.0)
        # Samples of unequal weight are worth fewer than their number. Take the lower of two counts.
        variance = (wrong_squares * (1 - 2 * error) + squares * error**2) / checked**2
        n = checked**2 / squares
        if variance > 0 and 0 < error < 1:
            n = min(n, error * (1 - error) / variance)
        interval = wilson(error, n)
    return Status(
        n_decided=int(tallies[0, 0]),
        n_answered=int(tallies[0, 1]),
        n_asked=n_asked,
        n_learned=n_learned,
        coverage=answered / decided if decided else math.nan,
        error=error,
        error_interval=interval,
    )


def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share that was seen in `n` trials."""
    middle = (n * share + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(n * share * (1 - share) + _Z**2 / 4) / (n + _Z**2)
    return min(max(middle - half, 0.0), share), max(min(middle + half, 1.0), share)
