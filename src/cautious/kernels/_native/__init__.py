"""The compiled backend: typed Cython over `csrc/`, with the signatures of `_reference`."""

from .bayes import BayesClassifier
from .collective import gibbs, icc
from .commit import commit_top_k
from .counts import update_counts
from .divergence import js_divergence, merge_costs
from .knn import NeighborClassifier
from .linear import LinearLearner
from .maxi import MaxILearner
from .neighbors import neighbor_counts
from .sampling import sample_categorical, uniforms
from .simd import simd_name, use_simd
from .stream import Learner, has_repeats, run_stream, score_documents

NAME = "native"

__all__ = [
    "NAME",
    "BayesClassifier",
    "Learner",
    "LinearLearner",
    "MaxILearner",
    "NeighborClassifier",
    "commit_top_k",
    "gibbs",
    "has_repeats",
    "icc",
    "js_divergence",
    "merge_costs",
    "neighbor_counts",
    "run_stream",
    "sample_categorical",
    "score_documents",
    "simd_name",
    "uniforms",
    "update_counts",
    "use_simd",
]
