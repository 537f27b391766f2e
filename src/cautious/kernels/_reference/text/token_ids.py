"""The token ids of texts, for a tokenizer that reads each word by itself."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ..._structures import Int32s, Int64s

SPACES = " \t\n\r"


def token_ids(
    texts: list[str], marks: str, ids_of: Callable[[str], Sequence[int]], max_tokens: int
) -> tuple[Int64s, Int32s]:
    """Return where each text's ids start, and the first `max_tokens` ids of each text in turn.

    A text is split at `SPACES`, and each of the ASCII characters in `marks` is a word by itself.
    `ids_of` must always give a word the same ids, since it may be asked only once.
    """
    pattern = re.compile(f"[^{SPACES}{re.escape(marks)}]+|[^{SPACES}]")
    rows = [
        [id for word in pattern.findall(text) for id in ids_of(word)][:max_tokens] for text in texts
    ]
    indptr = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return indptr, np.array([id for row in rows for id in row], np.int32)
