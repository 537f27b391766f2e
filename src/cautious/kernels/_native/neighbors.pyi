from .._reference.neighbors import neighbor_counts as neighbor_counts
