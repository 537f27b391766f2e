from .._reference.stream import Learner as Learner
from .._reference.stream import has_repeats as has_repeats
from .._reference.stream import run_stream as run_stream
from .._reference.stream import score_documents as score_documents
