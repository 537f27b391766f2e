"""The method behind `NodeClassifier`: linear models on views of a graph, and blends of them.

It is stacked generalisation. Class scores are float32 arrays of (nodes, folds, classes). Each fold
but the last hides some of the labels from every step, so a labelled node also gets a score as if it
were unlabelled. The blends learn from those held-out scores, which removes the mismatch between
training and inference, and calibrates the probabilities. The last fold hides nothing, and its
models are the ones that are kept.

`classifier` has the estimator and `training` the outline of `fit`. `stack` has one trained model,
and `inference` chooses among up to three of those for each node.
"""
