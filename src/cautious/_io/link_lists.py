"""Files of links, which often have no header, and are often split by spaces."""

import itertools
import re
from collections.abc import Container, Iterator, Sequence

from .delimited import DELIMITERS, first_row, split_rows
from .sources import Source
from .table import TITLE_ROWS, Need, NoHeaderError, Row, Table, is_blank, n_met

_COMMENT = "#", "%"
_REMARK = re.compile(r"\s#\s")  # after a link
_TABS = re.compile(r"\t+")
_MOST_FIELDS = 1000  # of a link; splitting stops there, and the row is then too long


def read_link_file(source: Source, needs: Sequence[Need], nodes: Container[str]) -> Table:
    """Without a header, the columns are named column1, column2 and so on."""
    try:
        table = source.table(needs)
    except NoHeaderError as error:
        found = (_bare_table(*reading, needs, nodes) for reading in _readings(source, nodes))
        if (bare := next(filter(None, found), None)) is None:
            advice = ". With no header, the first row must hold a node's id" * bool(
                source.first_line
            )
            raise ValueError(f"{error}{advice}") from None
        table = bare
    table.warn_of_rows_above(allows_titles=False)
    return table


def _bare_table(
    name: str, rows: Iterator[Row], needs: Sequence[Need], nodes: Container[str]
) -> Table | None:
    above: list[Row] = []
    for line, row in itertools.islice(rows, TITLE_ROWS):
        if n_met(needs, row) == len(needs):  # a header, split by spaces
            return Table(name, (line, row), rows, needs, above=above)
        if _is_link(row, nodes):
            header = [f"column{n}" for n in range(1, len(row) + 1)]
            return Table(name, (0, header), itertools.chain([(line, row)], rows), (), above=above)
        if not is_blank(row[1:]):  # it may be a header with other names, so nothing is guessed
            break
        above.append((line, row))
    return None


def _n_known(row: Sequence[str], nodes: Container[str]) -> int:
    return sum(cell.strip() in nodes for cell in row[:2]) if len(row) > 1 else 0


def _is_link(row: Sequence[str], nodes: Container[str]) -> bool:
    return _n_known(row, nodes) > 0 or (len(row) > 1 and (row[0] + row[1]).isdecimal())


def _readings(source: Source, nodes: Container[str]) -> Iterator[tuple[str, Iterator[Row]]]:
    if source.format == "text":
        yield source.name, _split(source, nodes)
    elif source.format == "xlsx":
        for _, name, rows in source.sheets():
            first = next(rows, None)
            if first and _n_known(first[1], nodes) == 2:  # the sheet of nodes has one id a row
                yield name, itertools.chain([first], rows)


def _split(source: Source, nodes: Container[str]) -> Iterator[Row]:
    """At the delimiter that finds the most nodes in the first lines."""
    lines = ("\n" if _is_comment(line, nodes) else line for line in source.lines())
    numbered = ((n, own) for n, own in enumerate(lines, source.n_above + 1) if own.strip())
    head = dict(itertools.islice(numbered, TITLE_ROWS))
    n_known = {" ": sum(_n_known(_at_spaces(line), nodes) for line in head.values())}
    for own in DELIMITERS:
        n_known[own] = sum(_n_known(first_row(iter([line]), own), nodes) for line in head.values())
    if (delimiter := max(n_known, key=n_known.__getitem__)) == " ":
        return ((n, _at_spaces(line)) for n, line in itertools.chain(head.items(), numbered))
    again = (head.get(n, "\n") for n in range(1, max(head) + 1))
    return split_rows(source.name, itertools.chain(again, lines), delimiter)


def _is_comment(line: str, nodes: Container[str]) -> bool:
    """An id, such as a hashtag, may start as a comment does."""
    text = line.lstrip()
    return text.startswith(_COMMENT) and re.split(r"[\s,;|]", text, maxsplit=1)[0] not in nodes


def _at_spaces(line: str) -> list[str]:
    """At tabs if it has any, since an id may then hold a space."""
    text = _REMARK.split(line, 1)[0].strip()
    return _TABS.split(text, _MOST_FIELDS) if "\t" in text else text.split(maxsplit=_MOST_FIELDS)
