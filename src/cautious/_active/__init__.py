"""Active learning with a person: the labelling loop, its session on disk, and the label log."""
