from .._reference.tokens import tokenize as tokenize
