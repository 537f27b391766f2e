"""ICC and PGCC, from McDowell, Gupta and Aha, and their base classifiers."""
