"""Columns and tables: the common form of CSV files, GraphML keys, NetworkX attributes and `GraphsTuple` entries."""

import array
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.labels import LabelForm, normalize_column_name, normalize_label
from gin_jax.graphs.options import Role, TableKind
from gin_jax.spreadsheet import NUMBER

FeatureType = Literal["labels", "attributes", "weights"]
# Describes where a row is, as in "edges.csv, line 7".
RowLocator = Callable[[int], str]

MAX_LABEL_LENGTH = 200
MISSING_KEY = -1
_MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "nan", "null", "?"})
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_VECTOR = re.compile(r"\[[-+.,\deE\s]+\]")
_TEXT = np.dtypes.StringDType()
# Python strings take ten times the memory of short cells, so a builder converts them in blocks of this many.
_MAX_PENDING_CELLS = 2**16


def is_missing_cell(cell: str) -> bool:
    return not cell or (cell.lower() in _MISSING_WORDS and cell != "Na")  # Na is sodium.


def parse_number(cell: str) -> float:
    """Return NaN unless `cell` is a decimal number, with a point or a comma."""
    numeral = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    numeral = numeral.replace(",", ".")
    return float(numeral) if NUMBER.fullmatch(numeral) else np.nan


def parse_vector(cell: str) -> list[str]:
    return cell.strip("[]").replace(",", " ").split()


@dataclasses.dataclass(frozen=True, eq=False)
class TextColumn:
    """A dictionary-encoded column: row r holds `cells[codes[r]]`."""

    name: str
    cells: Shaped[np.ndarray, " distinct"]
    codes: Int[np.ndarray, " rows"]
    locate_row: RowLocator

    @classmethod
    def from_cells(cls, name: str, cells: Iterable[str], locate_row: RowLocator) -> TextColumn:
        builder = TextColumnBuilder()
        builder.extend(cells)
        return builder.build(name, locate_row)

    def to_list(self) -> list[str]:
        return self.cells[self.codes].tolist()

    def take(self, rows: Int[np.ndarray, " selected"]) -> TextColumn:
        """Select rows. The index -1 gives an empty cell."""
        cells = ("" if row < 0 else self.cells[self.codes[row]] for row in rows)
        return TextColumn.from_cells(self.name, cells, lambda index: self.locate_row(rows[index]))

    def match_cells(self, predicate: Callable[[str], object]) -> Bool[np.ndarray, " distinct"]:
        return np.fromiter((bool(predicate(cell)) for cell in self.cells), bool, len(self.cells))

    def raise_if_any(self, is_invalid: Bool[np.ndarray, " distinct"], cause: str) -> None:
        """Raise at the first row with an invalid cell. `cause` can refer to `{column}` and `{cell}`."""
        if is_invalid.any():
            row = int(is_invalid[self.codes].argmax())
            message = cause.format(column=self.name, cell=self.cells[self.codes[row]][:80])
            raise InputError(f"{self.locate_row(row)}: {message}")

    @functools.cached_property
    def cell_counts(self) -> Int[np.ndarray, " distinct"]:
        return np.bincount(self.codes, minlength=len(self.cells))

    @functools.cached_property
    def cell_numbers(self) -> Float[np.ndarray, " distinct"]:
        return np.fromiter(map(parse_number, self.cells), float, len(self.cells))

    @functools.cached_property
    def is_text_cell(self) -> Bool[np.ndarray, " distinct"]:
        is_text = np.isnan(self.cell_numbers)
        is_text[is_text] = [not is_missing_cell(cell) for cell in self.cells[is_text]]
        return is_text

    @functools.cached_property
    def is_text(self) -> bool:
        """Whether at least half of the non-missing rows are not numbers."""
        number_count = self.cell_counts[~np.isnan(self.cell_numbers)].sum()
        return bool(self.cell_counts[self.is_text_cell].sum() >= max(number_count, 1))

    @property
    def numbers(self) -> Float[np.ndarray, " rows"] | None:
        return None if self.is_text_cell.any() else self.cell_numbers[self.codes]

    @functools.cached_property
    def keys(self) -> Int[np.ndarray, " rows"]:
        """An integer that is equal where the normalized values are, or `MISSING_KEY`."""
        if self.is_text_cell.any():
            values, is_missing = np.fromiter(map(normalize_label, self.cells), _TEXT), self.match_cells(is_missing_cell)
        else:
            values, is_missing = self.cell_numbers, np.isnan(self.cell_numbers)
        keys = np.unique(values, return_inverse=True)[1].astype(np.int32)
        keys[is_missing] = MISSING_KEY
        return keys[self.codes]

    @functools.cached_property
    def _holds_vectors(self) -> bool:
        is_named = normalize_column_name(self.name) == "attributes"
        return self.is_text and (is_named or all(_VECTOR.fullmatch(cell) for cell in self.cells))

    def infer_feature_type(self, form: LabelForm) -> FeatureType:
        is_vector = form != "lower-case" and self._holds_vectors
        return "labels" if self.is_text and not is_vector else "attributes"

    def check_length(self) -> None:
        is_too_long = np.strings.str_len(self.cells) > MAX_LABEL_LENGTH
        self.raise_if_any(is_too_long, f"{{column!r}} has over {MAX_LABEL_LENGTH} characters")

    def to_numbers(self) -> Float[np.ndarray, " rows"]:
        """Return the numbers, with NaN where one is missing. Raise on text and on an ambiguous comma."""
        self.raise_if_any(self.is_text_cell, "{column!r} holds numbers, but here it has {cell!r}")
        has_comma = np.strings.find(self.cells, ",") >= 0
        if (np.strings.find(self.cells, ".") >= 0).any():
            self.raise_if_any(
                has_comma, "{column!r} mixes points with commas, as in {cell!r}; drop any thousands marks"
            )
        if all(_COULD_BE_THOUSANDS.fullmatch(cell) for cell in self.cells[has_comma]):
            self.raise_if_any(has_comma, "in {column!r}, the comma of {cell!r} could mark decimals or thousands")
        is_too_large = np.abs(self.cell_numbers) > np.finfo(np.float32).max
        self.raise_if_any(is_too_large, "{column!r} holds {cell!r}, which is too large")
        return self.cell_numbers[self.codes]

    def to_attributes(self) -> Float[np.ndarray, "rows width"]:
        if self._holds_vectors:
            vectors = [list(map(parse_number, parse_vector(cell))) for cell in self.cells]
            is_invalid = np.array([len(vector) != len(vectors[0]) or np.isnan(vector).any() for vector in vectors])
            self.raise_if_any(is_invalid, "{column!r} must have the same count of numbers in each row, not {cell!r}")
            return np.array(vectors, np.float32)[self.codes]
        self.raise_if_any(np.isnan(self.cell_numbers), "{column!r} must be a number, not {cell!r}")
        return self.to_numbers().astype(np.float32)[:, None]

    def to_labels(self, form: LabelForm) -> Shaped[np.ndarray, "rows 1"]:
        self.check_length()
        labels = np.array([normalize_label(cell, form) for cell in self.cells], str)
        if form == "normalized" and all(_INTEGER.fullmatch(label) for label in labels):
            labels = labels.astype(np.int64)  # Then a table gives the same vocabulary order as an integer array.
        return labels[self.codes, None]


class TextColumnBuilder:
    """Encodes a column block by block, in memory proportional to the file's size."""

    def __init__(self) -> None:
        self._codes = array.array("i")
        self._blocks: list[np.ndarray] = []
        self._pending: dict[str, int] = {}
        self._offset = 0

    def extend(self, cells: Iterable[str]) -> None:
        pending, offset = self._pending, self._offset
        self._codes.extend([pending.setdefault(cell, offset + len(pending)) for cell in cells])
        if len(pending) > _MAX_PENDING_CELLS:
            self._flush()

    def build(self, name: str, locate_row: RowLocator) -> TextColumn:
        """Return the column. A cell can occur in `cells` once for each block."""
        self._flush()
        return TextColumn(name, np.concatenate(self._blocks), np.frombuffer(self._codes, np.int32), locate_row)

    def _flush(self) -> None:
        self._blocks.append(np.array(list(self._pending), _TEXT))
        self._offset += len(self._pending)
        self._pending = {}


@dataclasses.dataclass(frozen=True, eq=False)
class ArrayColumn:
    """Typed values from memory, with one or more numbers in each row."""

    name: str
    values: Shaped[np.ndarray, "rows width"]
    feature_type: FeatureType = "attributes"
    is_text = False

    def take(self, rows: Int[np.ndarray, " selected"]) -> Self:
        return dataclasses.replace(self, values=self.values[rows])

    @property
    def numbers(self) -> Float[np.ndarray, " rows"] | None:
        return self.values[:, 0].astype(float) if self.values.shape[1] == 1 else None

    @functools.cached_property
    def keys(self) -> Int[np.ndarray, " rows"]:
        """An integer that is equal where the rows are. A random projection is much faster than sorting rows."""
        projections = np.zeros(len(self.values))
        factors = np.random.default_rng(0).random((self.values.shape[1],))
        for column, factor in zip(self.values.T, factors, strict=True):
            projections += factor * column.astype(float)
        return np.unique(projections, return_inverse=True)[1]

    def infer_feature_type(self, form: LabelForm) -> FeatureType:
        return self.feature_type

    def to_attributes(self) -> Float[np.ndarray, "rows width"]:
        with np.errstate(over="ignore"):
            attributes = self.values.astype(np.float32)
        if not np.isfinite(attributes).all():
            raise InputError(f"the values of {self.name or 'the features'!r} hold NaN or infinity")
        return attributes

    def to_labels(self, form: LabelForm) -> Shaped[np.ndarray, "rows width"]:
        if self.values.dtype.kind in "iu":
            return self.values
        columns = [TextColumn.from_cells(self.name, map(str, column.tolist()), str) for column in self.values.T]
        return np.hstack([column.to_labels(form) for column in columns])


Column = TextColumn | ArrayColumn


@dataclasses.dataclass(eq=False)
class Table:
    """Columns that have a row for each graph, node or edge.

    Attributes:
        title: How error messages name the table.
        columns: The columns, in input order.
        kind: What a row describes.
        graph_indices: The graph of each row.
        lines: The line of each row, if the table is a file.
        fixed_roles: The roles that the reader has already assigned, such as that of an edge's source.
        declared: Columns that the input's conventions declare as features, such as NetworkX's `label`.
        is_file: Whether it is a CSV file. Otherwise an undeclared column that is not a valid feature is ignored.
    """

    title: str
    columns: list[Column]
    kind: TableKind = "graphs"
    graph_indices: Int[np.ndarray, " rows"] = dataclasses.field(default_factory=lambda: np.arange(0))
    lines: Int[np.ndarray, " rows"] = dataclasses.field(default_factory=lambda: np.arange(0))
    fixed_roles: dict[Column, Role] = dataclasses.field(default_factory=dict)
    declared: set[Column] = dataclasses.field(default_factory=set)
    is_file: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def make_error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.title}, line {self.lines[row]}: {cause}")

    def find_column(self, *names: str) -> Column | None:
        """Return the column with the first of `names` that the table has. An exact match takes precedence."""
        for name in names:
            key = normalize_column_name(name)
            matches = [column for column in self.columns if column.name == name]
            matches = matches or [column for column in self.columns if normalize_column_name(column.name) == key]
            if len(matches) > 1:
                raise InputError(f"{self.title}: {len(matches)} columns are named {name!r}")
            if matches:
                return matches[0]
        return None

    def get_text_column(self, *names: str) -> TextColumn:
        if not isinstance(column := self.find_column(*names), TextColumn):
            raise make_missing_column_error(self.title, names[0], self.names)
        return column


def make_missing_column_error(title: str, name: str, available: Sequence[str]) -> InputError:
    listed = ", ".join(map(repr, dict.fromkeys(available)))
    return InputError(f"{title}: no column {name!r}" + (f" among {listed}" if listed else ""))
