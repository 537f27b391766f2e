"""Measuring a model: reports, suspect labels, folds for graphs, and word selection."""

from ._evaluate import evaluate
from ._folds import LinkFolds
from ._label_issues import suspect_labels
from ._report import Report
from ._stream_scores import Scores, Summary, summarize
from ._tags import TagReport
from ._word_selection import information_gain

__all__ = [
    "LinkFolds",
    "Report",
    "Scores",
    "Summary",
    "TagReport",
    "evaluate",
    "information_gain",
    "summarize",
    "suspect_labels",
]
