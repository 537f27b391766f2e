"""Tools for honest comparisons: folds that keep links, scores of a stream, and word selection."""

from ._folds import LinkFolds
from ._summary import Scores, Summary, summarize
from ._words import information_gain

__all__ = ["LinkFolds", "Scores", "Summary", "information_gain", "summarize"]
