"""Labelling a pile of texts with a person, and the log of the answers."""
