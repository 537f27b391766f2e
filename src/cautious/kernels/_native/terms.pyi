from .._reference.terms import count_terms as count_terms
