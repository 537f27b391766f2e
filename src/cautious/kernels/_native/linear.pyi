from .._reference.linear import LinearLearner as LinearLearner
