"""Hashes of a table's strings, and the terms of its records."""

from datetime import date

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cautious.kernels import _backend
from cautious.kernels._structures import Coding

from ..backends import agreed

CELLS = (
    st.none() | st.text("@AZ[`az{ \t\0\x7f\xc1\xe1", max_size=20) | st.just("\ud800") | st.text()
)


def hashes(cells):
    """As integers, so that the backends must agree exactly."""
    return agreed(lambda: np.nan_to_num(_backend.active.hash_cells(cells)).astype(np.int64))


@given(st.lists(CELLS, max_size=12))
def test_cells_have_one_hash_if_and_only_if_they_differ_in_padding_and_case(cells):
    cells += [f" {cell.translate({65: 97, 122: 90})}\n" for cell in cells if cell]
    lower = {code: code + 32 for code in range(65, 91)}
    gists = [(cell or "").strip("".join(map(chr, range(33)))).translate(lower) for cell in cells]
    values = hashes(cells).tolist()
    pairs = {*zip(gists, values, strict=True)}
    assert len(pairs) == len({*gists}) == len({*values})
    assert all((gist == "") == (value == 0) for gist, value in pairs)


NUMBERS = st.floats(allow_infinity=False) | st.integers(-(2**33), 2**33) | st.just(np.nan)
HASHES = st.integers(1, 2**52) | st.just(np.nan)


@st.composite
def columns(draw, n_rows):
    def values(strategy):
        return np.array(draw(st.lists(strategy, min_size=n_rows, max_size=n_rows)), float)

    kind, n_parts = draw(
        st.sampled_from([("text", 0), ("category", 1), ("number", 3), ("date", 7)])
    )
    bounds = sorted(draw(st.tuples(*[st.floats(-1e308, 1e308)] * 2)))
    coding = Coding(kind, draw(st.integers(0, 63)), *bounds, tuple(range(1, n_parts + 1)))
    cells = values(NUMBERS if n_parts > 1 else HASHES)
    strays = None
    if n_parts > 1 and draw(st.booleans()):
        strays = np.where(np.isnan(cells), values(HASHES), np.nan)
    return draw(st.integers(0, 2**32 - 1)), coding, cells, strays


def terms(n_rows, drawn_columns, worded=(), tokenizer=2):
    return agreed(
        lambda: [*_backend.active.record_terms(n_rows, drawn_columns, [*worded], tokenizer)]
    )


@given(st.integers(0, 4), st.integers(1, 2), st.data())
def test_a_record_has_the_terms_that_it_has_alone(n_rows, tokenizer, data):
    drawn_columns = data.draw(st.lists(columns(n_rows), max_size=4))
    texts = st.text("ab c1#東京é", max_size=40) | st.just(" ".join(map(str, range(300))))
    cells = data.draw(st.lists(texts, min_size=n_rows, max_size=n_rows))
    indptr, keys, counts = terms(n_rows, drawn_columns, [(7, cells)], tokenizer)
    for i in range(n_rows):
        row = [
            (*c[:2], *(None if v is None else v[i : i + 1] for v in c[2:])) for c in drawn_columns
        ]
        _, alone, times = terms(1, row, [(7, cells[i : i + 1])], tokenizer)
        assert alone.tolist() == keys[indptr[i] : indptr[i + 1]].tolist()
        assert (
            times[-1] == 0
            and times[:-1].all()
            and times.sum() == counts[slice(*indptr[i:][:2])].sum()
        )


@given(st.dates(), st.integers(0, 400))
def test_two_dates_share_the_terms_of_what_they_have_in_common(first, gap):
    days = [first, date.fromordinal(max(first.toordinal() - gap, 1))]
    seconds = np.array([(day - date(1970, 1, 1)).total_seconds() for day in days])
    one, other = terms(2, [(5, Coding("date", 0, 0, 0, (1,) * 7), seconds, None)])[1].reshape(2, 7)
    facts = [
        (
            d.weekday(),
            d.month,
            d.isocalendar()[:2],
            (d.year, d.month),
            (d.year, (d.month - 1) // 3),
            d.year,
            d,
        )
        for d in days
    ]
    assert (one == other).tolist() == [a == b for a, b in zip(*facts, strict=True)]
