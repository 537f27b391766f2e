"""Measurements on public data. docs/results.md and docs/results.md say how to run them."""
