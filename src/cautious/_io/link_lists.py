"""Files of links, which often have no header, and are often split by spaces."""

import itertools
import re
from collections.abc import Container, Iterator, Sequence

from .delimited import DELIMITERS, split_line, split_rows
from .sources import Source
from .table import MAX_TITLE_ROWS, Need, NoHeaderError, NumberedRow, Table, is_blank, meets_needs

_COMMENT_MARKS = "#", "%"
_TRAILING_COMMENT = re.compile(r"\s#\s")
_TABS = re.compile(r"\t+")
_MAX_FIELDS = 1000  # of a link; splitting stops there, and the row is then too long


def read_link_file(source: Source, needs: Sequence[Need], nodes: Container[str]) -> Table:
    """Open a table of links between `nodes`. Without a header, it has column1, column2, etc."""
    try:
        table = source.table(needs)
    except NoHeaderError as error:
        for name, rows in _candidate_rows(source, nodes):
            if candidate := _table_of_rows(name, rows, needs, nodes):
                table = candidate
                break
        else:
            problem = str(error)
            if source.first_line:
                problem += ". With no header, the first row must hold a node's id"
            raise ValueError(problem) from None
    table.warn_of_rows_above(allows_titles=False)
    return table


def _table_of_rows(
    name: str, rows: Iterator[NumberedRow], needs: Sequence[Need], nodes: Container[str]
) -> Table | None:
    """Return a table if the rows start with a header or a link, after any titles."""
    above: list[NumberedRow] = []
    for line, row in itertools.islice(rows, MAX_TITLE_ROWS):
        if meets_needs(needs, row):  # a header, split by spaces
            return Table(name, (line, row), rows, needs, above=above)
        if _is_link(row, nodes):
            header = [f"column{n}" for n in range(1, len(row) + 1)]
            return Table(name, (0, header), itertools.chain([(line, row)], rows), (), above=above)
        if not is_blank(row[1:]):  # it may be a header with other names, so nothing is assumed
            break
        above.append((line, row))
    return None


def _count_nodes(row: Sequence[str], nodes: Container[str]) -> int:
    """Return how many of a row's first two cells are ids of nodes, or 0 if it has only one."""
    if len(row) < 2:
        return 0
    return sum(1 for cell in row[:2] if cell.strip() in nodes)


def _is_link(row: Sequence[str], nodes: Container[str]) -> bool:
    return _count_nodes(row, nodes) > 0 or (len(row) > 1 and (row[0] + row[1]).isdecimal())


def _candidate_rows(
    source: Source, nodes: Container[str]
) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    """Yield the name and the rows of a text file, or of each sheet that starts with a link."""
    if source.format == "text":
        yield source.name, _split_lines(source, nodes)
    elif source.format == "xlsx":
        for _, name, rows in source.sheets():
            first = next(rows, None)
            if first and _count_nodes(first[1], nodes) == 2:  # the sheet of nodes has one id a row
                yield name, itertools.chain([first], rows)


def _split_lines(source: Source, nodes: Container[str]) -> Iterator[NumberedRow]:
    """Split the lines at the delimiter that finds the most nodes in the first lines."""
    lines = ("\n" if _is_comment(line, nodes) else line for line in source.lines())
    numbered = ((n, line) for n, line in enumerate(lines, source.n_above + 1) if line.strip())
    head = dict(itertools.islice(numbered, MAX_TITLE_ROWS))
    n_nodes = {" ": sum(_count_nodes(_split_at_spaces(line), nodes) for line in head.values())}
    for mark in DELIMITERS:
        n_nodes[mark] = sum(_count_nodes(split_line(line, mark), nodes) for line in head.values())
    delimiter = max(n_nodes, key=n_nodes.__getitem__)
    if delimiter == " ":
        return ((n, _split_at_spaces(line)) for n, line in itertools.chain(head.items(), numbered))
    # The lines already read come first, with blank ones between to keep their numbers.
    head_lines = (head.get(n, "\n") for n in range(1, max(head) + 1))
    return split_rows(
        source.name, itertools.chain(head_lines, lines), delimiter, is_quoted=source.is_quoted
    )


def _is_comment(line: str, nodes: Container[str]) -> bool:
    """An id, such as a hashtag, may start as a comment does."""
    text = line.lstrip()
    return (
        text.startswith(_COMMENT_MARKS) and re.split(r"[\s,;|]", text, maxsplit=1)[0] not in nodes
    )


def _split_at_spaces(line: str) -> list[str]:
    """Split a line at spaces, or at tabs if it has any, since an id may then hold a space."""
    text = _TRAILING_COMMENT.split(line, maxsplit=1)[0].strip()
    if "\t" in text:
        return _TABS.split(text, maxsplit=_MAX_FIELDS)
    return text.split(maxsplit=_MAX_FIELDS)
