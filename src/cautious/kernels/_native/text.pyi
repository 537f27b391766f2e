from .._reference.text import TextLearner as TextLearner
