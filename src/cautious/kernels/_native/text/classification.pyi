from ..._reference.text.classification import TextLearner as TextLearner
