"""ICC and PGCC, from McDowell, Gupta and Aha, and the base class of every model of a graph."""
