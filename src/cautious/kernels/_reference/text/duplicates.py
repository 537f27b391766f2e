"""Documents that a text model has learned before, exactly or nearly.

An exact duplicate is known by its fingerprint. A document that is learned under two labels swings
the linear model to the later one, with full confidence. Its fingerprint weighs nothing in any
score, so the linear plane of that row is free to count the labels: first all, then each class's.

A near duplicate is known by its sketches. A text's words are dealt into buckets by their keys, and
each bucket keeps its lowest. A sketch is a hash of the buckets less one group, so two texts that
differ in a word, such as a name, share the sketch that leaves that word out.

References
----------
Li, Owen and Zhang, "One Permutation Hashing", 2012.
"""

import string

import numpy as np

from ..._structures import Flags, Int32s
from .lists import cells_of, store
from .term_table import TermVector
from .terms import stir, word_key
from .tokens import tokenize

#: Old labels fade by this, so that a label which has changed for good wins within twenty more.
DECAY = np.float32(0.95)
#: The range of a disagreement. Less is rounding, and more would unseat the predicted class.
MIN_DISAGREEMENT = 0.01
MAX_DISAGREEMENT = 0.499

#: Finer groups would miss an edit in a long text, and coarser ones would find too many duplicates.
GROUPS = 6
BUCKETS = 24
#: A sketch of fewer words would match by chance.
MIN_BUCKETS = 3
#: The known words that are each tried as the change in a duplicate.
SUSPECTS = 3
#: Numbers are looked for among so many words at each end. Any further in are in a long text, whose
#: sketches they seldom touch.
END_WORDS = 24
#: Numbers are marked by their keys modulo this, which seldom takes a word for one.
NUMBER_MARKS = 4096


def label_disagreement(document: TermVector, predicted: int) -> float:
    """Return about the share of this very document's past labels that differ from a prediction.

    The prediction's uncertainty is at least that.
    """
    if predicted < 0 or not document.has_fingerprint:
        return 0.0
    table = document.table
    total = float(table.cells[document.rows[-1], 0, 0])
    agreeing = float(cells_of(table, document.rows[-1:])[0, 0, predicted])
    share = (total - agreeing) / (total + 0.5 * float(table.state["unit"]))
    return min(share, MAX_DISAGREEMENT) if share > MIN_DISAGREEMENT else 0.0


def record_labels(document: TermVector, labels: list[int]) -> None:
    """Add a document's labels to the counts in its fingerprint's row.

    This follows `add_rows`, which a full table may have left without the fingerprint.
    """
    table = document.table
    rows = document.rows[-1:]
    if not document.has_fingerprint or not len(rows) or table.keys[rows[0]] != document.keys[-1]:
        return
    unit = np.float32(table.state["unit"])
    cells = cells_of(table, rows)
    cells[0, 0] *= DECAY
    cells[0, 0, labels] += unit
    store(table, rows, cells)
    table.cells[rows[0], 0, 0] = table.cells[rows[0], 0, 0] * DECAY + unit


def find_near_duplicate(
    document: TermVector, text: str, tokenizer: int, predicted: int
) -> tuple[bool, list[int]]:
    """Return whether a text nearly repeats a learned one, and the sketches to store for it.

    Numbers are left out. Any other change is most likely a word that is unseen, or else one
    that the predicted class has seldom met, so it also looks without each of those.
    """
    table = document.table
    keys = document.keys[document.text_terms]
    rows = document.rows[document.text_terms]
    is_word = (keys >= 0) & ~_is_number(keys, tokenize(text, tokenizer))
    known_words = keys[is_word & (rows > 0)].tolist()
    all_buckets = _lowest_by_bucket(keys[is_word].tolist())
    known_buckets = _lowest_by_bucket(known_words)
    n_missing = len(all_buckets.items() - known_buckets.items())
    queries = _sketches(known_buckets, n_missing)
    to_store = [*_sketches(all_buckets, 0)[:-1], queries[-1]]

    weights = document.tfidf2[document.text_terms]
    roots = cells_of(table, rows)[:, 1, predicted] if predicted >= 0 else np.zeros_like(weights)
    times_met = dict(zip(keys.tolist(), (roots * roots / weights).tolist(), strict=True))
    candidates = [known_buckets[bucket] for bucket in sorted(known_buckets)]
    for suspect in sorted(candidates, key=times_met.__getitem__)[:SUSPECTS]:
        other_words = [word for word in known_words if word != suspect]
        queries += _sketches(_lowest_by_bucket(other_words), n_missing + 1)

    stored = table.sketches
    is_duplicate = any(stored[sketch % len(stored)] == sketch for sketch in queries if sketch)
    return is_duplicate, [sketch for sketch in to_store if sketch]


def _is_number(keys: Int32s, tokens: list[str]) -> Flags:
    """Return whether each key is that of a token which starts or ends with a digit."""
    marks = [
        word_key(token) % NUMBER_MARKS
        for token in tokens[:END_WORDS] + tokens[-END_WORDS:]
        if token[0] in string.digits or token[-1] in string.digits
    ]
    return np.isin(keys % NUMBER_MARKS, marks)


def _lowest_by_bucket(keys: list[int]) -> dict[int, int]:
    return {key % BUCKETS: key for key in sorted(keys, reverse=True)}


def _sketches(lowest: dict[int, int], n_missing: int) -> list[int]:
    """Return a sketch without each group and, last, one of all the buckets.

    One that rests on under 3/5 of the text, counting the `n_missing` words left out, is 0.
    """
    hashes = {bucket: stir(1, key) for bucket, key in lowest.items()}
    sketches = []
    for group in range(GROUPS + 1):
        kept = [value for bucket, value in hashes.items() if bucket % GROUPS != group]
        is_enough = len(kept) >= MIN_BUCKETS and 5 * len(kept) >= 3 * (len(lowest) + n_missing)
        sketches.append(stir(sum(kept) % 2**64, group) >> 1 if is_enough else 0)
    return sketches
