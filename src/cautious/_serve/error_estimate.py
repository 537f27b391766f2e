"""How often the service is wrong, as far as its labels can tell.

The estimate rests on the random samples alone. Labels that clients chose to send give only a floor:
if the mistakes among them already break the target, the threshold is tightened.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from .._active.store.decisions import QUESTION_ID
from .._active.store.draws import labels_in
from .._active.store.tables import Tables
from ..kernels._structures import Floats
from ..kernels._thresholds import NOTHING

_N_SAMPLES = 1000  # the latest, which know an error of 5% to a point and a half
_MIN_ANSWERS = 15  # among them. From fewer, a figure would mislead even beside its interval
#: A figure is given only while at most this share of the sampled answers lacks its label.
_MAX_UNKNOWN_SHARE = 0.02
_TAIL = 0.025  # on each side of the interval
_N_RECENT_QUESTIONS = 2000  # in which reported mistakes are counted


class ErrorEstimate(NamedTuple):
    error: float | None  # None while it is not known
    interval: tuple[float, float]
    n_samples: int  # the sampled answers that have a label


class SampleCounts(NamedTuple):
    """What one sample adds to the estimate."""

    weight: float = 1.0
    n_answers: float = 0.0
    n_mistakes: float = 0.0


class ErrorEstimator:
    """Estimates the error of a model's answers, and remembers what each sample adds to that.

    `count` takes a sample's id and its true classes, of which there are none if it has no label.
    """

    def __init__(self, tables: Tables, count: Callable[[str, list[Any]], SampleCounts]) -> None:
        self._tables = tables
        self._count = count
        self._counts: dict[tuple[str, str | None], SampleCounts] = {}  # by id and label

    def estimate(self) -> ErrorEstimate:
        """Return the estimate. A sample without a label may be right, and may be wrong."""
        draws = self._tables.draws
        keys = draws.latest_samples(_N_SAMPLES, self._tables.decisions.oldest_number)
        if not keys:
            return ErrorEstimate(None, (0.0, 1.0), 0)
        self._counts = {
            (id, label): self._counts.get((id, label)) or self._count(id, labels_in(label))
            for id, label in keys
        }
        weights, answers, mistakes = np.array(list(self._counts.values())).T
        is_known = np.array([label is not None for _, label in self._counts])

        known = (weights * answers)[is_known].sum()
        unknown = (weights * answers)[~is_known].sum() + draws.count_passed_over() * weights.mean()
        wrong = (weights * mistakes)[is_known].sum()
        if not known:
            return ErrorEstimate(None, (0.0, 1.0), 0)
        total = known + unknown
        n_effective = (weights @ answers) * total / (weights**2 @ answers)  # Kish's
        low = _lower_bound(wrong / total, n_effective)
        high = 1 - _lower_bound((known - wrong) / total, n_effective)
        is_telling = n_effective >= _MIN_ANSWERS and unknown <= _MAX_UNKNOWN_SHARE * total
        error = float(wrong / known) if is_telling else None
        return ErrorEstimate(error, (low, high), int(answers[is_known].sum()))


def max_uncertainty(tables: Tables, target: float) -> float:
    """Return the highest uncertainty that the reported mistakes allow, which is usually 1.

    Every recent answer that nobody has corrected counts as right. Samples are left out, since the
    thresholds already rest on them. It is for a model that gives one label to a row.
    """
    if not _mistakes_break(tables, target):
        return 1.0
    rows = _select_answers(
        tables, "questions.uncertainty, questions.weight", "ORDER BY questions.uncertainty"
    )
    is_wrong, uncertainty, weights = rows.T
    errors = (weights * is_wrong).cumsum() / weights.cumsum()
    return float(uncertainty[errors <= target].max(initial=NOTHING))


def _mistakes_break(tables: Tables, target: float) -> bool:
    """Return whether the reported mistakes alone show that the error is over the target."""
    groups = _select_answers(
        tables,
        "sum(questions.weight), sum(questions.weight * questions.weight)",
        "GROUP BY label, iif(label ISNULL, NULL, questions.answer)",
    )
    if not len(groups):
        return False
    is_wrong, weights, squares = groups.T
    total = weights.sum()
    return _lower_bound(weights[is_wrong > 0].sum() / total, total**2 / squares.sum()) > target


def _select_answers(tables: Tables, columns: str, ending: str) -> Floats:
    """Query the recent answers that are no samples. The first column is 1 for a mistake."""
    query = (
        f"SELECT questions.answer, label, {columns} FROM questions "
        f"LEFT JOIN labels ON questions.doubt ISNULL AND labels.id = {QUESTION_ID} "
        "WHERE questions.id >= (SELECT min(id) FROM "
        "(SELECT id FROM questions ORDER BY id DESC LIMIT ?)) "
        "AND questions.reason ISNULL AND questions.weight > 0 "
        "AND NOT EXISTS (SELECT 1 FROM draws WHERE number = questions.id AND position NOTNULL) "
        f"{ending}"
    )

    @cache
    def is_mistake(answer: str, label: str | None) -> bool:
        return label is not None and tables.class_index.name_of(int(answer)) not in labels_in(label)

    rows = tables.database.execute(query, (_N_RECENT_QUESTIONS,)).fetchall()
    return np.array([(is_mistake(answer, label), *rest) for answer, label, *rest in rows], float)


def _lower_bound(share: float, n: float) -> float:
    """Return the lower end of Clopper and Pearson's interval for a share seen in `n` trials."""
    return float(betaincinv(share * n, (1 - share) * n + 1, _TAIL)) if share > 0 else 0.0
