"""Measuring a model: reports, backtests, suspect labels, folds for graphs, and word selection."""

from ._backtest_report import Backtest
from ._evaluate import evaluate
from ._folds import LinkFolds
from ._label_issues import suspect_labels
from ._period_scores import Period
from ._report import Report
from ._stream_scores import Scores, Summary, summarize
from ._tags import TagReport
from ._word_selection import information_gain

__all__ = [
    "Backtest",
    "LinkFolds",
    "Period",
    "Report",
    "Scores",
    "Summary",
    "TagReport",
    "evaluate",
    "information_gain",
    "summarize",
    "suspect_labels",
]
