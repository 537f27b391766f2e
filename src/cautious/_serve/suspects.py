"""The stored labels that are most likely to be wrong."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from .._cross_validation import N_FOLDS, cross_validate
from ..evaluation._folds import copy_groups
from ..evaluation._label_issues import out_of_fold, rank_suspects
from ..evaluation._predictions import read_rows
from ..evaluation._tags import tag_splits
from .forms import opening_of
from .guesses import spelt
from .lessons import Lesson
from .queue import READ
from .service import Service

_EXAMINED = 5000  # the latest labels
_FEWEST = 20  # with fewer, nearly every one looks wrong to a model of the others
_MOST_LISTED = 30
_CONTRADICTED = 0.8  # the probability of the opposite, from which a tag's yes or no is suspect
SHOWN = 300  # characters of each text


async def suspects_of(service: Service) -> list[dict[str, Any]]:
    """The most likely to be wrong first. Each is guessed by a model of the other labels."""
    lessons: list[Lesson] = []
    for page in service.lessons.pages(max(service.lessons.end - _EXAMINED, 0)):
        lessons += [own._replace(x=opening_of(own.x, READ), verdict=None) for own in page]
        await asyncio.sleep(0)
    if len(lessons) < _FEWEST or not any(own.label != [] for own in lessons):
        return []
    model = clone(service.model).set_params(columns=service.keeper.form.columns, half_life=None)
    X, y = [service.keeper.form.shaped(own.x) for own in lessons], [own.label for own in lessons]
    found = await asyncio.to_thread(_of_tags if service.are_tags else _of_classes, model, X, y)
    suspects = [(lessons[i], guess) for i, guess in found]
    if service.model.n_learned_ > 2 * len(service.lessons):  # it knows far more than those models
        suspects = [(own, own.guess) for own, _ in suspects if own.guess != own.label]
    return [
        {"id": own.id, "x": opening_of(own.x, SHOWN), "label": spelt(own.label)}
        | {"guess": spelt(guess)}
        for own, guess in suspects[:_MOST_LISTED]
    ]


def _of_classes(model: Any, X: Any, y: Sequence[Any]) -> list[tuple[int, Any]]:
    """As `suspect_labels`, with the guesses."""
    X, truth = read_rows(model, X, y)
    guesses = out_of_fold(model, X, truth, 0)
    return [(i, guesses.labels[i]) for i in rank_suspects(copy_groups(X), guesses, truth).tolist()]


def _of_tags(model: Any, X: Sequence[Any], y: Sequence[Any]) -> list[tuple[int, Any]]:
    found: list[tuple[float, int, Any]] = []

    def predict(trial: Any, rows: Any) -> Any:
        return trial.classes_.tolist(), trial.predict_proba(rows), trial.predict(rows)

    splits = tag_splits(y, np.arange(len(y)) % N_FOLDS)
    for test, (tags, probabilities, predicted) in cross_validate(model, X, y, splits, predict):
        given = np.array([[tag in y[row] for tag in tags] for row in test])
        against = abs(probabilities - given).max(axis=1)
        found += zip(-against, test.tolist(), predicted, strict=True)
    return [(i, guess) for odds, i, guess in sorted(found) if -odds >= _CONTRADICTED]
