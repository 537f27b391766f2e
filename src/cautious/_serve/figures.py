"""How the service is doing: now, over time, and by class."""

import math
import time
from collections import Counter
from typing import Any

from .._active.loop import target_of
from ..selective._results import wilson
from .lessons import as_set
from .pool import Pool
from .service import Service

_MOST_POINTS, _RECENT_POINTS, _THINNED_POINTS = 600, 100, 300
_CHECKS = 2000  # the latest labels, for the figures by class
#: Each Prometheus metric's key in the status, its type and its help.
_METRICS = {
    "decisions_total": ("n_decided", "counter", "Decisions made."),
    "answers_total": ("n_answered", "counter", "Decisions that did not abstain."),
    "questions_total": ("n_asked", "counter", "Decisions that asked for a label."),
    "learned": ("n_learned", "gauge", "Labels that the model has learned."),
    "classes": ("n_classes", "gauge", "Classes that it knows."),
    "queue": ("queue", "gauge", "Questions that await a person."),
    "coverage": ("coverage", "gauge", "The share of recent decisions that did not abstain."),
    "error": ("error", "gauge", "The estimated share of recent answers that are wrong."),
    "max_error": ("max_error", "gauge", "The target for that share."),
    "relearning": ("relearning", "gauge", "1 while a correction is being learned."),
}


def _known(share: float) -> float | None:
    return None if math.isnan(share) else share


def status_of(service: Service, pool: Pool | None) -> dict[str, Any]:
    model = service.model
    status, of_pool = model.status(recent=True), pool and pool.figures()
    return {
        "n_learned": status.n_learned,
        "n_decided": status.n_decided,
        "n_answered": status.n_answered,
        "n_asked": status.n_asked,
        "n_classes": len(model._class_sizes()),
        "coverage": _known(status.coverage),
        "error": _known(status.error),
        "error_interval": status.error_interval,
        "max_error": model.max_error,
        "queue": service.decisions.n_open + (of_pool["n_doubtful"] if of_pool else 0),
        "relearning": service.keeper.is_relearning,
        "pool": of_pool,
    }


def metrics_of(status: dict[str, Any]) -> str:
    """In Prometheus's text format."""
    return "".join(
        f"# HELP cautious_{name} {help}\n# TYPE cautious_{name} {kind}\n"
        f"cautious_{name} {'NaN' if status[key] is None else status[key] + 0}\n"
        for name, (key, kind, help) in _METRICS.items()
    )


def _point_of(status: dict[str, Any]) -> tuple[float | None, ...]:
    """Coverage, and error with its interval. Without traffic they are those of the pool."""
    if status["n_decided"] or not (pool := status["pool"]):
        return status["coverage"], status["error"], *status["error_interval"]
    coverage = 1 - pool["n_doubtful"] / max(pool["n_open"], 1)
    if not pool["n_checked"]:
        return coverage, None, 0.0, 1.0
    error = pool["n_wrong"] / pool["n_checked"]
    return coverage, error, *wilson(error, pool["n_checked"])


def note_history(service: Service, status: dict[str, Any]) -> None:
    """Add a point if the figures have moved. Older points are thinned, evenly in time."""
    database, point = service.database, _point_of(status)
    last = database.execute("SELECT * FROM history ORDER BY rowid DESC LIMIT 1").fetchone()
    if point[0] is None or (last and last[1:] == point):
        return
    with database.transaction():
        database.execute("INSERT INTO history VALUES (?,?,?,?,?)", (time.time(), *point))
        if database.value("SELECT count(*) FROM history") > _MOST_POINTS:
            span = database.value("SELECT max(time) - min(time) FROM history")
            database.execute(
                "DELETE FROM history WHERE rowid <= (SELECT max(rowid) FROM history) - ? AND rowid "
                "NOT IN (SELECT min(rowid) FROM history GROUP BY CAST(time / ? AS INTEGER))",
                (_RECENT_POINTS, max(span, 1) / _THINNED_POINTS),
            )


def _by_class(service: Service) -> list[dict[str, Any]]:
    """From the guess before each label that was asked for, weighted by its chance of that."""
    checks, guessed, true, right = Counter[Any](), Counter[Any](), Counter[Any](), Counter[Any]()
    for label, guess, weight in service.lessons.checks(_CHECKS):
        labels, guesses = as_set(label), as_set(guess)
        checks.update(labels)
        for sums, classes in (true, labels), (guessed, guesses), (right, labels & guesses):
            sums.update(dict.fromkeys(classes, weight))
    return [
        {
            "label": str(label),
            "n_labels": size,
            "n_checks": checks[label],
            "precision": right[label] / guessed[label] if guessed[label] else None,
            "recall": right[label] / true[label] if true[label] else None,
        }
        for label, size in service.model._class_sizes().items()
    ]


def overview_of(service: Service, pool: Pool | None) -> dict[str, Any]:
    status = status_of(service, pool)
    history = service.database.execute("SELECT * FROM history ORDER BY rowid").fetchall()
    is_of_pool = bool(pool) and not status["n_decided"]
    return {
        "status": status,
        "is_of_pool": is_of_pool,
        "target": target_of(service.model) if is_of_pool else status["max_error"],
        "history": [*history, (time.time(), *_point_of(status))],
        "classes": _by_class(service),
    }
