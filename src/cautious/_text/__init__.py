"""`TextClassifier` and `TextTagger`: their state and policy. Their loops are in the kernels."""
