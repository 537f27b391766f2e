from ..._reference.text.records import record_terms as record_terms
