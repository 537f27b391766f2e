"""`EventClassifier`: rows in time order, related by the values of their keys."""
