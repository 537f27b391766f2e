"""The compiled backend: typed Cython over `csrc/`, with the signatures of `_reference`."""

from .bayes import BayesClassifier
from .collective import gibbs, icc
from .commit import commit_top_k
from .counts import update_counts
from .divergence import js_divergence, merge_costs
from .knn import NeighborClassifier
from .linear import LinearLearner
from .maxi import MaxILearner
from .neighbors import is_canonical, is_symmetric, neighbor_counts
from .sampling import sample_categorical, uniforms
from .simd import simd_choices, simd_name, use_simd
from .stream import Learner, has_repeats, run_stream, score_documents
from .terms import count_terms
from .text import TextLearner
from .tokens import tokenize

NAME = "native"

__all__ = [
    "NAME",
    "BayesClassifier",
    "Learner",
    "LinearLearner",
    "MaxILearner",
    "NeighborClassifier",
    "TextLearner",
    "commit_top_k",
    "count_terms",
    "gibbs",
    "has_repeats",
    "icc",
    "is_canonical",
    "is_symmetric",
    "js_divergence",
    "merge_costs",
    "neighbor_counts",
    "run_stream",
    "sample_categorical",
    "score_documents",
    "simd_choices",
    "simd_name",
    "tokenize",
    "uniforms",
    "update_counts",
    "use_simd",
]
