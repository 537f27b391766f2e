"""Graphs as data: nodes, ids, links and keys. It knows no model."""
