"""`TextClassifier`: its state and its policy. Its loops are in the kernels."""
