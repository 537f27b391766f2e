"""Online classifiers for streams of documents."""

from ._maxi import MaxI
from ._results import Decision, Trace

__all__ = ["Decision", "MaxI", "Trace"]
