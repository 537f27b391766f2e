from ..._reference.text.terms import count_terms as count_terms
from ..._reference.text.terms import trace_terms as trace_terms
