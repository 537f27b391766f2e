from ..._reference.text.records import hash_cells as hash_cells
from ..._reference.text.records import record_terms as record_terms
