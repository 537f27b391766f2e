from .._reference.bayes import BayesClassifier as BayesClassifier
