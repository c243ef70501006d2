"""What a table consists of, before anything has run."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gin_jax.experiments.settings import Settings


class CellKey(NamedTuple):
    row: str
    column: str

    @property
    def directory(self) -> Path:
        return Path("cells", *(re.sub(r"[^\w+-]+", "_", name) for name in (self.column, self.row)))


def list_rows_and_columns(cell_keys: Sequence[CellKey]) -> tuple[list[str], list[str]]:
    """Each in the order of first mention."""
    return list(dict.fromkeys(row for row, _ in cell_keys)), list(dict.fromkeys(column for _, column in cell_keys))


class Request(NamedTuple):
    """A run that a config asks for. `checksum` is that of the data, where earlier results are to be repeated.

    `release` is set if those results have format 1.
    """

    settings: Settings
    grid: dict[str, list[Any]]
    checksum: str | None = None
    release: Literal["0.3", "0.4"] | None = None


# A run of `results.json` without its splits, and with its cell key, its identity and its mean curves.
Entry = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    """`picked` are the cells to run now, and `overrides` the flags that change them from the config's.

    `timings` is an earlier `results.json` of this table. `baseline` is the row that the others are compared with.
    """

    title: str
    notes: list[str]
    cell_keys: list[CellKey]
    published: dict[CellKey, str]
    picked: dict[CellKey, Request]
    overrides: dict[str, Any]
    timings: Path | None
    baseline: str | None
