"""How the service is doing, for /status, /metrics and the page's overview.

That is its figures now, over time and by class, and two lists of what deserves a second look:
clusters of unlabelled texts that may be a new class, and labels that may be wrong.
"""

import asyncio
import heapq
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering

from .._active.loop import error_target
from .._active.pool import Pool
from .._active.store.database import Database
from .._active.store.inputs import InputFormat, text_of, truncated
from .._active.store.labels import StoredLabel, label_set
from .._cross_validation import N_FOLDS, cross_validate
from .._features.hashing import words_of
from .._protocol import OnlineTextClassifier
from ..evaluation._folds import duplicate_groups
from ..evaluation._label_issues import predict_for_suspects, rank_suspects
from ..evaluation._predictions import read_rows
from ..evaluation._tags import tag_splits
from ..selective._results import wilson
from .schemas import PoolStatus, StatusResponse
from .service import Service, label_for_page
from .text_service import RANKED_LENGTH, TextService

#: Each Prometheus metric's key in the status, its type and its help.
_METRICS = {
    "decisions_total": ("n_decided", "counter", "Decisions made."),
    "answers_total": ("n_answered", "counter", "Decisions that did not abstain."),
    "questions_total": ("n_asked", "counter", "Decisions that asked for a label."),
    "learned": ("n_learned", "gauge", "Labels that the model has learned."),
    "classes": ("n_classes", "gauge", "Classes that it knows."),
    "queue": ("queue", "gauge", "Questions that await a person."),
    "coverage": ("coverage", "gauge", "The share of recent decisions that did not abstain."),
    "error": ("error", "gauge", "The estimated share of wrong answers, or NaN if not known yet."),
    "error_known": ("is_error_known", "gauge", "0 while there are too few random samples."),
    "error_low": ("error_low", "gauge", "The lower end of a 95% interval for that share."),
    "error_high": ("error_high", "gauge", "Its upper end."),
    "error_samples": ("n_samples", "gauge", "The randomly drawn answers that it rests on."),
    "max_error": ("max_error", "gauge", "The target for the error."),
    "relearning": ("relearning", "gauge", "1 while a correction is being learned."),
    "warnings": ("warnings", "gauge", "Doubts about the targets, which /status spells out."),
}

_TEACHER_METRICS = {
    "teacher_calls_total": ("n_calls", "counter", "Replies of the teacher."),
    "teacher_input_tokens_total": ("n_input_tokens", "counter", "Tokens that it has read."),
    "teacher_output_tokens_total": ("n_output_tokens", "counter", "Tokens that it has written."),
    "model_share": ("model_share", "gauge", "The share of decisions that saved a call."),
    "disagreement": ("disagreement", "gauge", "At most this share differs from the teacher."),
}

#: A history with more points than this is thinned to its recent points and some evenly spaced ones.
_MAX_POINTS = 600
_N_RECENT_POINTS = 100
_N_SPACED_POINTS = 300
#: The figures by class rest on this many of the latest calibration samples.
_N_CLASS_SAMPLES = 2000

#: Clustering compares every pair, so it takes only the most uncertain of the latest questions.
_N_CLUSTERED = 1000
_N_CLUSTER_CANDIDATES = 4000
#: The least mean similarity within a cluster, by words and by sentence embeddings.
_MIN_WORD_SIMILARITY = 0.2
_MIN_EMBEDDING_SIMILARITY = 0.55
#: A cluster that is smaller, or has a lower `novelty`, is too likely to be chance.
_MIN_CLUSTER_SIZE = 4
_MIN_NOVELTY = 0.8

#: Cross-validation takes only this many of the latest labels, to bound its time.
_N_EXAMINED_LABELS = 5000
#: With fewer labels than this, nearly every one looks wrong to a model of the others.
_MIN_EXAMINED_LABELS = 20
#: A tag, or its absence, is suspect if the opposite has at least this probability.
_MIN_TAG_DISAGREEMENT = 0.8

# How much the page shows.
_N_SHOWN_CLUSTERS = 6
_N_SHOWN_MEMBERS = 20
_N_KEYWORDS = 4
_N_SHOWN_SUSPECTS = 30
_SHOWN_LENGTH = 300  # characters of each text


# The figures now.


def current_status(service: Service) -> StatusResponse:
    figures = service.figures()
    estimate = service.estimator.estimate()
    problem = storage_problem(service)
    pool_status = _pool_status(service.pool) if service.pool else None
    queue_length = service.tables.decisions.n_open
    if pool_status:
        queue_length += pool_status["n_doubtful"]
    status = StatusResponse(
        n_learned=figures.n_learned,
        n_decided=figures.n_decided,
        n_answered=figures.n_answered,
        n_asked=figures.n_asked,
        n_classes=len(service.labelled.classes),
        coverage=figures.coverage,
        error=estimate.error,
        error_interval=estimate.interval,
        n_samples=estimate.n_samples,
        max_error=figures.max_error,
        queue=queue_length,
        relearning=service.manager.is_relearning,
        warnings=[*figures.warnings, problem] if problem else figures.warnings,
        pool=pool_status,
    )
    if figures.teacher:
        status["teacher"] = figures.teacher
    return status


def _pool_status(pool: Pool) -> PoolStatus:
    progress = pool.loop.progress()
    return PoolStatus(
        n_open=pool.n_open,
        n_doubtful=min(progress.n_uncertain, pool.n_open),
        n_checked=progress.n_calibration,
        n_wrong=progress.n_wrong,
    )


def storage_problem(service: Service) -> str | None:
    """Return why labels cannot be stored just now, if they cannot."""
    database = service.tables.database
    problem = "another program has locked it" if database.is_locked() else database.problem
    return problem and f"labels are refused, since the database cannot be written: {problem}"


def prometheus_metrics(status: Mapping[str, Any]) -> str:
    """Return a status in Prometheus's text format."""
    low, high = status["error_interval"]
    is_known = status["error"] is not None
    status = {**status, "error_low": low, "error_high": high, "is_error_known": is_known}
    metrics = _METRICS
    if teacher := status.get("teacher"):
        status, metrics = status | teacher, metrics | _TEACHER_METRICS
    lines = []
    for name, (key, kind, description) in metrics.items():
        value = status[key]
        if value is None:
            value = "NaN"
        elif isinstance(value, bool):
            value = int(value)
        elif isinstance(value, list):
            value = len(value)
        lines.append(f"# HELP cautious_{name} {description}\n")
        lines.append(f"# TYPE cautious_{name} {kind}\n")
        lines.append(f"cautious_{name} {value}\n")
    return "".join(lines)


# The figures over time and by class.


class _HistoryPoint(NamedTuple):
    coverage: float | None
    error: float | None
    error_low: float
    error_high: float


def _history_point(status: StatusResponse) -> _HistoryPoint:
    """Return the figures of the traffic, or those of the pool if there has been no traffic."""
    pool = status["pool"]
    if status["n_decided"] or not pool:
        return _HistoryPoint(status["coverage"], status["error"], *status["error_interval"])
    coverage = 1 - pool["n_doubtful"] / max(pool["n_open"], 1)
    n_samples = pool["n_checked"]
    if not n_samples:
        return _HistoryPoint(coverage, None, 0.0, 1.0)
    error = pool["n_wrong"] / n_samples
    return _HistoryPoint(coverage, error, *wilson(error, n_samples))


def record_history(database: Database, status: StatusResponse) -> None:
    """Add a point to the history if the figures have moved, and thin it if it is too long."""
    point = _history_point(status)
    query = "SELECT coverage, error, low, high FROM history ORDER BY rowid DESC LIMIT 1"
    if point.coverage is None or database.execute(query).fetchone() == point:
        return
    with database.transaction():
        database.execute("INSERT INTO history VALUES (?,?,?,?,?)", (time.time(), *point))
        if database.scalar("SELECT count(*) FROM history") > _MAX_POINTS:
            span = database.scalar("SELECT max(time) - min(time) FROM history")
            database.execute(
                "DELETE FROM history WHERE rowid <= (SELECT max(rowid) FROM history) - ? AND rowid "
                "NOT IN (SELECT min(rowid) FROM history GROUP BY CAST(time / ? AS INTEGER))",
                (_N_RECENT_POINTS, max(span, 1) / _N_SPACED_POINTS),
            )


def overview_figures(service: Service) -> dict[str, Any]:
    """Return the data of the overview's charts and its table of classes."""
    status = current_status(service)
    history = service.tables.database.execute("SELECT * FROM history ORDER BY rowid").fetchall()
    is_of_pool = service.pool is not None and not status["n_decided"]
    target = status["max_error"]
    classes = []
    if isinstance(service, TextService):
        target = error_target(service.model) if is_of_pool else target
        classes = _class_figures(service)
    return {
        "status": status,
        "is_of_pool": is_of_pool,
        "target": target,
        "history": [*history, (time.time(), *_history_point(status))],
        "classes": classes,
        "annotators": list(service.tables.labels.counts_by_annotator().items()),
        "n_unstored": service.labelled.n_unstored,
    }


def _class_figures(service: TextService) -> list[dict[str, Any]]:
    """Return each class's precision and recall on the latest calibration samples.

    A sample's weight is the inverse of the chance that its label was asked for.
    """
    n_samples: Counter[Any] = Counter()
    true_weight: Counter[Any] = Counter()
    predicted_weight: Counter[Any] = Counter()
    correct_weight: Counter[Any] = Counter()
    for sample in service.tables.labels.calibration_samples(_N_CLASS_SAMPLES):
        true = label_set(sample.label)
        predicted = label_set(sample.prediction)
        n_samples.update(true)
        true_weight.update(dict.fromkeys(true, sample.weight))
        predicted_weight.update(dict.fromkeys(predicted, sample.weight))
        correct_weight.update(dict.fromkeys(true & predicted, sample.weight))
    return [
        {
            "label": str(label),
            "n_labels": size,
            "n_samples": n_samples[label],
            "precision": _ratio(correct_weight[label], predicted_weight[label]),
            "recall": _ratio(correct_weight[label], true_weight[label]),
        }
        for label, size in service.model._class_sizes().items()
    ]


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


# Clusters that may be a new class.


async def find_novel_clusters(service: TextService) -> list[dict[str, Any]]:
    """Return clusters of unlabelled texts that are unlike what is learned, the clearest first."""
    priorities = service.tables.decisions.priorities()
    latest = heapq.nlargest(_N_CLUSTER_CANDIDATES, priorities)
    most_uncertain = heapq.nlargest(_N_CLUSTERED, latest, key=priorities.__getitem__)
    rows = {row.id: row.x for row in service.open_questions(most_uncertain)}
    if service.pool:
        rows |= service.pool.sample_unlabelled(_N_CLUSTERED - len(rows))
    rows = {id: truncated(x, RANKED_LENGTH) for id, x in rows.items()}
    id_of_text = {text_of(x): id for id, x in rows.items()}
    distinct_rows = {id: rows[id] for id in id_of_text.values()}
    if len(distinct_rows) < _MIN_CLUSTER_SIZE:
        return []
    model = await service.manager.private_copy()
    return await asyncio.to_thread(_novel_clusters, model, distinct_rows)


def _novel_clusters(model: OnlineTextClassifier, rows: dict[str, Any]) -> list[dict[str, Any]]:
    """Cluster rows by average linkage, and keep the clusters that are far from what is learned.

    A model may be confident of an out-of-scope row, so similarity tells more than probability.
    """
    ids = list(rows)
    input_format = InputFormat.of(model)
    inputs = [input_format.convert(x) for x in rows.values()]
    similarity, similarity_to_learned, _ = model._similarities(inputs)
    min_similarity = _MIN_WORD_SIMILARITY if model.encoder is None else _MIN_EMBEDDING_SIMILARITY
    clustering = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - min_similarity
    )
    assignments = clustering.fit_predict((1 - similarity).clip(0))

    words = [set(words_of(text_of(x))) for x in rows.values()]
    document_frequency = Counter(word for row_words in words for word in row_words)
    scored = []
    for cluster in np.flatnonzero(np.bincount(assignments) >= _MIN_CLUSTER_SIZE):
        members = np.flatnonzero(assignments == cluster)
        within = similarity[np.ix_(members, members)]
        to_learned = similarity_to_learned[members].mean()
        to_other_members = (within.sum(axis=1) - 1) / (len(members) - 1)
        to_nearest_member = np.sort(within)[:, -2].mean()  # the last column is the text itself
        # A text of a known class is about as near to something learned as to any other member.
        novelty = (to_nearest_member - to_learned) * np.sqrt(len(members))
        if to_other_members.mean() > to_learned and novelty > _MIN_NOVELTY:
            most_typical = members[np.argsort(-to_other_members)[:_N_SHOWN_MEMBERS]]
            shown_ids = [ids[i] for i in most_typical]
            summary = {
                "size": len(members),
                "words": _keywords([words[i] for i in members], document_frequency),
                "texts": [{"id": id, "x": truncated(rows[id], _SHOWN_LENGTH)} for id in shown_ids],
            }
            scored.append((novelty, summary))
    scored.sort(key=lambda pair: -pair[0])
    return [summary for _, summary in scored[:_N_SHOWN_CLUSTERS]]


def _keywords(member_words: Sequence[set[str]], document_frequency: Counter[str]) -> list[str]:
    """Return the words that many of a cluster's texts have, and few of the others."""
    counts = Counter(word for words in member_words for word in words if word.isalnum())
    scores = {word: count**2 / document_frequency[word] for word, count in counts.items()}
    return sorted(scores, key=lambda word: (-scores[word], word))[:_N_KEYWORDS]


# Labels that may be wrong.


async def find_suspect_labels(service: TextService) -> list[dict[str, Any]]:
    """Return the labels that out-of-fold predictions contradict, the likeliest mistake first."""
    labels: list[StoredLabel] = []
    start = max(service.tables.labels.last_position - _N_EXAMINED_LABELS, 0)
    for page in service.tables.labels.pages(start):
        labels += [
            stored._replace(x=truncated(stored.x, RANKED_LENGTH), decision=None)
            for stored in page
            if stored.label is not None
        ]
        await asyncio.sleep(0)
    y = [stored.label for stored in labels]
    if len(labels) < _MIN_EXAMINED_LABELS or all(label == [] for label in y):
        return []

    X = service.manager.as_inputs([stored.x for stored in labels])
    columns = service.manager.input_format.columns
    model = clone(service.model).set_params(columns=columns, half_life=None)
    rank = _rank_suspect_tags if service.is_multilabel else _rank_suspect_classes
    ranked = await asyncio.to_thread(rank, model, X, y)
    suspects = [(labels[position], prediction) for position, prediction in ranked]
    if service.model.status().n_learned > 2 * len(service.tables.labels):
        # The served model knows far more than those of the folds, so it has the last word.
        suspects = [
            (stored, stored.prediction)
            for stored, _ in suspects
            if stored.prediction != stored.label
        ]
    return [
        {
            "id": stored.id,
            "x": truncated(stored.x, _SHOWN_LENGTH),
            "label": label_for_page(stored.label),
            "prediction": label_for_page(prediction),
        }
        for stored, prediction in suspects[:_N_SHOWN_SUSPECTS]
    ]


def _rank_suspect_classes(model: Any, X: Any, y: Sequence[Any]) -> list[tuple[int, Any]]:
    """Return the positions that `suspect_labels` would, each with its out-of-fold prediction."""
    rows, truth = read_rows(model, X, y)
    predictions = predict_for_suspects(model, rows, truth, 0)
    positions = rank_suspects(duplicate_groups(rows), predictions, truth).tolist()
    return [(position, predictions.labels[position]) for position in positions]


def _rank_suspect_tags(model: Any, X: Any, y: Sequence[Any]) -> list[tuple[int, Any]]:
    """Return the positions of the rows with a contradicted tag, each with its predicted tags."""

    def predict(fitted: Any, rows: Any) -> Any:
        return fitted.classes_.tolist(), fitted.predict_proba(rows), fitted.predict(rows)

    disagreements: dict[int, float] = {}
    predictions: dict[int, Any] = {}
    splits = tag_splits(y, np.arange(len(y)) % N_FOLDS)
    folds = cross_validate(model, X, y, splits, predict, one_pass=True)
    for test, (tags, probabilities, predicted) in folds:
        positions = test.tolist()
        has_tag = np.array([[tag in y[position] for tag in tags] for position in positions])
        disagreements.update(zip(positions, abs(probabilities - has_tag).max(axis=1), strict=True))
        predictions.update(zip(positions, predicted, strict=True))
    ranked = sorted(disagreements, key=lambda position: (-disagreements[position], position))
    return [
        (position, predictions[position])
        for position in ranked
        if disagreements[position] >= _MIN_TAG_DISAGREEMENT
    ]
