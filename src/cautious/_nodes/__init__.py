"""The method behind `NodeClassifier`: linear models on views of a graph, and blends of them.

Class scores are float32 arrays of (nodes, runs, classes). Each run but the last hides one fold of
the labels from every step, so a known node also gets a score as if it were unknown. The blends
learn from those scores, which removes the mismatch between training and inference, and calibrates.
"""
