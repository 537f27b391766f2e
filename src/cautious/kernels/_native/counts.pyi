from .._reference.counts import update_counts as update_counts
