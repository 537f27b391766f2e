from .._reference.maxi import MaxILearner as MaxILearner
