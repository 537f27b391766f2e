"""Measurements on public data. docs/papers.md and docs/performance.md say how to run them."""
