"""The compiled backend: typed Cython over `csrc/`, with the signatures of `_reference`."""

from .graph.bayes import BayesClassifier
from .graph.boosting import grow_tree
from .graph.collective import commit_top_k, gibbs, icc
from .graph.forest import forest_contributions, forest_scores
from .graph.knn import NeighborClassifier
from .graph.neighbors import is_canonical, is_symmetric, neighbor_counts
from .graph.propagation import propagate, summarize
from .sampling import sample_categorical, uniforms
from .simd import simd_choices, simd_name, use_simd
from .stream.decayed_sums import decayed_sums
from .stream.divergence import js_divergence, merge_costs
from .stream.linear import LinearLearner
from .stream.loop import Learner, has_repeats, run_stream, score_documents
from .stream.maxi import MaxILearner, update_counts
from .text.classification import TextLearner
from .text.records import hash_cells, record_terms
from .text.tagging import TagLearner
from .text.terms import count_terms, trace_terms
from .text.token_ids import token_ids
from .text.tokens import tokenize

NAME = "native"
