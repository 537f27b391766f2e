"""Measurements on public data. docs/results.md says how to run them."""
