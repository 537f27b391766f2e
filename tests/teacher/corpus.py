"""Synthetic texts that a model can partly learn, and a teacher that replays answers for them."""

from functools import cache
from random import Random
from string import ascii_lowercase

import numpy as np

CLASSES = ["billing", "bug", "delivery", "login"]


@cache
def word(label, number):
    """Return letters that do not show which class they belong to."""
    return "".join(Random(f"{label} {number}").choices(ascii_lowercase, k=6))


def corpus(n, seed=0, clarity=0.4, n_words=12):
    """Return distinct texts and their true labels.

    `clarity` is the share of the words that tell the class, and each class has `n_words` of them.
    """
    rng = np.random.default_rng(seed)
    truth = rng.choice(CLASSES, n).tolist()
    texts = []
    for number, label in enumerate(truth):
        words = [
            word(label, rng.integers(n_words))
            if rng.random() < clarity
            else word("", rng.integers(60))
            for _ in range(6)
        ]
        texts.append(f"{' '.join(words)} #{seed}-{number}")
    return texts, truth


def noisy(truth, share, seed=0):
    """Return the labels, with about this share of them drawn afresh."""
    rng = np.random.default_rng([seed, 1])
    return [str(rng.choice(CLASSES)) if rng.random() < share else label for label in truth]


class Replay:
    """It raises `error` once it has answered `limit` rows."""

    def __init__(self, texts, answers, limit=np.inf, error=RuntimeError):
        self.answers = dict(zip(texts, answers, strict=True))
        self.sent = []
        self.limit = limit
        self.error = error

    def __call__(self, rows):
        if len(self.sent) >= self.limit:
            raise self.error("no more")
        texts = [row if isinstance(row, str) else row["body"] for row in rows]
        self.sent += texts
        return [self.answers[text] for text in texts]
