"""Active learning: the labelling loop over a pool, and the label store."""
