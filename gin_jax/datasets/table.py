"""CSV files as people save them: any usual delimiter, a title, blank rows, stray spaces, names in any case."""

import array
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gin_jax.datasets.files import File
from gin_jax.errors import InputError
from gin_jax.graphs.columns import Column, Table, TextColumnBuilder
from gin_jax.graphs.labels import normalize_column_name

SUFFIXES = (".csv", ".tsv")
MAX_TABLE_BYTES = 512 * 1024**2
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 20
_BLOCK_CELLS = 2**14
# Python's csv module ends lines with CR CR LF when a file is opened in text mode on Windows.
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r)|([^\r\n]+)")

# Scores the normalized cells of a line as a header; 0 rules it out.
HeaderScorer = Callable[[Sequence[str]], int]


class Header(NamedTuple):
    line_index: int
    delimiter: str


def find_header(text: str, score_header: HeaderScorer) -> Header | None:
    """Return the early line with the highest score; of equals, the one with the most cells."""
    candidates = []
    for line_index, line in enumerate(itertools.islice(_iterate_lines(text), _HEADER_SEARCH_LINES)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
            if score := score_header([normalize_column_name(cell) for cell in cells]):
                candidates.append((-score, -len(cells), Header(line_index, delimiter)))
    return min(candidates)[-1] if candidates else None


def read_table(file: File, score_header: HeaderScorer, expected: str) -> Table:
    """Read a table. `expected` describes the required columns, for the error if no line is a header."""
    text = file.read_text(MAX_TABLE_BYTES)
    if (header := find_header(text, score_header)) is None:
        raise InputError(f"{file.title}: expected a header with {expected}; if it is not UTF-8, pass --encoding")
    rows = _iterate_rows(file.title, text, header)
    _, names = next(rows)
    builders = [TextColumnBuilder() for _ in names]
    lines = array.array("i")
    for block in itertools.batched(rows, _BLOCK_CELLS // len(names) + 1, strict=False):
        block_lines, block_rows = zip(*block, strict=True)
        lines.extend(block_lines)
        for builder, cells in zip(builders, zip(*block_rows, strict=True), strict=True):
            builder.extend(cells)

    def locate_row(row: int) -> str:
        return f"{file.title}, line {lines[row]}"

    built = [builder.build(name, locate_row) for name, builder in zip(names, builders, strict=True)]
    columns: list[Column] = [column for column in built if column.name or (column.cells != "").any()]
    graph_indices = np.arange(len(lines), dtype=np.int32)
    return Table(file.title, columns, graph_indices=graph_indices, lines=np.frombuffer(lines, np.int32), is_file=True)


def _iterate_lines(text: str) -> Iterator[str]:
    return (f"{match[1] or match[2] or ''}\n" for match in _LINE.finditer(text))


def _iterate_rows(title: str, text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of the header, and then of each row."""
    lines = itertools.islice(_iterate_lines(text), header.line_index, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    line_number = header.line_index + 1
    has_unpaired_quote = text.count('"') % 2
    blank_lines: list[int] = []
    try:
        names = [cell.strip() for cell in next(reader)]
        yield line_number, names
        line_number = header.line_index + reader.line_num + 1
        for cells in reader:
            row = list(map(str.strip, cells))
            if len(row) != len(names):
                if any(row[len(names) :]):
                    raise csv.Error(f"{len(row)} cells, but the header has {len(names)}")
                row = (row + [""] * len(names))[: len(names)]
            if has_unpaired_quote and header.line_index + reader.line_num > line_number:
                raise csv.Error("a quotation mark is never closed")
            # In a table of one column, an empty cell is written as a blank line, or as "".
            if len(names) == 1 and not cells:
                blank_lines.append(line_number)
            elif (any(row) or len(names) == 1) and row != names:
                if blank_lines:
                    yield from ((number, [""]) for number in blank_lines)
                    blank_lines.clear()
                yield line_number, row
            line_number = header.line_index + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{title}, line {line_number}: {error}") from error
