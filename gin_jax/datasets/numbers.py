"""Lines of numbers, read in one compiled pass, that keep their line numbers for error messages."""

import codecs
import dataclasses
import re

import numpy as np
from jaxtyping import Bool, Float, Int, Real, UInt8

from gin_jax.datasets.files import File
from gin_jax.errors import InputError
from gin_jax.jit import compile_inline, compile_kernel

_TAB, _LF, _CR, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"\t\n\r +-.09eE"
_LARGEST_EXACT = 2.0**53


@dataclasses.dataclass(frozen=True)
class Numbers:
    """The numbers of a text file. A row is a line that is not blank: row r is `values[starts[r]:starts[r + 1]]`."""

    title: str
    values: Real[np.ndarray, " numbers"]
    starts: Int[np.ndarray, " rows+1"]
    lines: Int[np.ndarray, " rows"]

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.title}, line {self.lines[row]}: {cause}")

    def raise_if_any(self, wrong: Bool[np.ndarray, " n"], positions: Int[np.ndarray, " n"] | None, cause: str) -> None:
        """Raise at the first wrong value among `positions` (None: all). `{}` in the cause stands for the value."""
        if wrong.any():
            position = np.argmax(wrong) if positions is None else positions[np.argmax(wrong)]
            row = int(np.searchsorted(self.starts, position, side="right")) - 1
            raise self.error(row, cause.format(f"{self.values[position]:.16g}"))

    def integers(self, what: str, positions: Int[np.ndarray, " n"] | None = None) -> Int[np.ndarray, " n"]:
        values = self.values if positions is None else self.values[positions]
        if values.dtype.kind == "f":
            self.raise_if_any(values != np.floor(values), positions, f"{what} {{}} is not a whole number")
            self.raise_if_any(np.abs(values) >= _LARGEST_EXACT, positions, f"{what} {{}} is too large")
        return values.astype(np.int64)

    def reals(self, what: str, positions: Int[np.ndarray, " n"] | None = None) -> Float[np.ndarray, " n"]:
        values = self.values if positions is None else self.values[positions]
        self.raise_if_any(~(np.abs(values) <= np.finfo(np.float32).max), positions, f"{what} {{}} is too large")
        return values.astype(np.float32)

    def width(self, expected: int | None = None) -> int:
        """How many numbers each row has; they must all have the same."""
        widths = np.diff(self.starts)
        expected = expected or (int(widths[0]) if len(self) else 1)
        if (widths != expected).any():
            row = int(np.argmax(widths != expected))
            raise self.error(row, f"expected {expected} numbers, found {widths[row]}")
        return expected

    def check_shape(self, rows: int, subjects: str, width: int | None = None) -> tuple[int, int]:
        """The shape of a table that must have a line for each of `rows` nodes, edges or graphs."""
        if len(self) != rows:
            cause = f"there are {len(self)} lines for {rows} {subjects}"
            raise self.error(min(rows, len(self) - 1), cause) if len(self) else InputError(f"{self.title}: {cause}")
        return rows, self.width(width)


def read_numbers(file: File, *, delimited: bool = False) -> Numbers:
    """Read numbers between spaces and tabs; if `delimited`, also between commas or, failing those, semicolons."""
    text = file.read_text().encode() if file.encoding else file.read().removeprefix(codecs.BOM_UTF8)
    delimiter = ord(" " if not delimited else "," if b"," in text else ";")
    # Most files hold small whole numbers, which take half the memory. A scan stops at a number that does not fit.
    for kind in (np.int32, np.float64):
        # These bounds are loose, but pages that are never written cost no memory.
        room = (np.empty(len(text) // 2 + 2, dtype) for dtype in (kind, np.int64, np.int32))
        values, starts, lines, bad_at, bad_line = _scan(np.frombuffer(text, np.uint8), delimiter, *room)
        if bad_at < 0:
            break
    if bad_at >= 0:
        word = re.split(rb"\s", text[bad_at : bad_at + 30])[0].decode(errors="replace")
        advice = "; pass --encoding, or save the file as UTF-8" if b"\0" in text[:100] else ""
        raise InputError(f"{file.title}, line {bad_line}: expected a number, found {word!r}{advice}")
    return Numbers(file.title, values, starts, lines)


@compile_kernel
def _scan(
    text: UInt8[np.ndarray, " bytes"], delimiter: int, values: np.ndarray, starts: np.ndarray, lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]:
    """Return the values, row starts and rows' lines, then the offset (-1 if none) and line of a bad word."""
    size = len(text)
    count = rows = at = 0
    line = 1
    row_is_open = False
    delimiters = 0
    while at < size:
        byte = text[at]
        if byte in (_LF, _CR):
            at += 2 if byte == _CR and at + 1 < size and text[at + 1] == _LF else 1
            line += 1
            row_is_open = False
            delimiters = 0
        elif byte in (_SPACE, _TAB):
            at += 1
        elif byte == delimiter:
            at += 1
            delimiters += 1
        else:
            if delimiters > row_is_open:  # An empty field would shift the columns after it.
                while text[at] != delimiter:
                    at -= 1
                return values, starts, lines, at, line
            value, end = _number(text, at)
            if end < 0 or (end < size and text[end] != delimiter and text[end] not in (_SPACE, _TAB, _LF, _CR)):
                return values, starts, lines, at, line
            if not row_is_open:
                starts[rows], lines[rows] = count, line
                rows += 1
                row_is_open = True
            if values.itemsize == 4 and not (abs(value) < 2**31 and value == np.floor(value)):
                return values, starts, lines, at, line
            values[count] = value
            count, at = _plain_numbers(text, end, values, count + 1)
            delimiters = 0
    starts[rows] = count
    return values[:count], starts[: rows + 1], lines[:rows], -1, line


@compile_inline
def _plain_numbers(text: UInt8[np.ndarray, " bytes"], at: int, values: np.ndarray, count: int) -> tuple[int, int]:
    """A short cut through a run of small whole numbers between single spaces, as in a list of neighbours."""
    while at + 10 < len(text) and text[at] == _SPACE:
        whole, end = 0, at + 1
        while end < at + 10 and _ZERO <= text[np.uint64(end)] <= _NINE:
            whole = whole * 10 + text[np.uint64(end)] - _ZERO
            end += 1
        if end == at + 1 or text[np.uint64(end)] != _SPACE:
            break
        values[np.uint64(count)] = whole
        count, at = count + 1, end
    return count, at


@compile_inline
def _number(text: UInt8[np.ndarray, " bytes"], at: int) -> tuple[float, int]:
    """The decimal number at `at` and the offset after it, or -1 if there is none."""
    sign, first = _sign(text, at)
    value, at = _digits(text, first, 0.0)
    digits, power = at - first, 0.0
    if at < len(text) and text[at] == _POINT:
        first = at + 1
        value, at = _digits(text, first, value)
        digits += at - first
        power = float(first - at)
    if digits and at < len(text) and text[at] in (_LOWER_E, _UPPER_E):
        exponent_sign, first = _sign(text, at + 1)
        exponent, at = _digits(text, first, 0.0)
        digits = at - first
        power += exponent_sign * exponent
    if power != 0 and value != 0:
        value = value * 10.0**power if power > 0 else value / 10.0**-power
    return sign * value, at if digits else -1


@compile_inline
def _sign(text: UInt8[np.ndarray, " bytes"], at: int) -> tuple[float, int]:
    if at < len(text) and text[at] in (_PLUS, _MINUS):
        return -1.0 if text[at] == _MINUS else 1.0, at + 1
    return 1.0, at


@compile_inline
def _digits(text: UInt8[np.ndarray, " bytes"], at: int, value: float) -> tuple[float, int]:
    while at < len(text) and _ZERO <= text[at] <= _NINE:
        value = value * 10 + (text[at] - _ZERO)
        at += 1
    return value, at
