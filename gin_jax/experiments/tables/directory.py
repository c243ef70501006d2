"""A table's directory: a run's directory for each cell, and one `results.json` that gathers them."""

import csv
import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from gin_jax.errors import InputError
from gin_jax.experiments.curves import get_usual_config_index
from gin_jax.experiments.migration import Release, detect_release
from gin_jax.experiments.reports import CURVES_FILE, HISTORY_FILE, RESULTS_FILE, write_results
from gin_jax.experiments.run_directory import (
    IDENTITY_FILE,
    LOCK_FILE,
    Identity,
    IdentityCompleter,
    check_no_run_files,
    format_config_diff,
    read_identities,
)
from gin_jax.experiments.tables.figure import draw_training_curves
from gin_jax.experiments.tables.layout import CellKey, Entry, Table
from gin_jax.experiments.tables.report import write_report
from gin_jax.spreadsheet import write_csv
from gin_jax.storage import RESULTS_FORMAT, write_atomically
from gin_jax.training.metrics import ERRORS

REPORT_FILE = "report.md"
_LOCK_TIMEOUT_SECONDS = 120


def read_entries(path: Path) -> dict[CellKey, Entry]:
    """The finished cells in a table's `results.json`."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        if stored["format"] > RESULTS_FORMAT:
            raise InputError(f"{path} has format {stored['format']}, from a newer gin-jax; upgrade to read it")
        return {CellKey(entry["row"], entry["column"]): entry for entry in stored["runs"]}
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not the results of a table ({error})") from error


class TableDirectory:
    """Several commands may fill different cells of it at once."""

    def __init__(self, path: Path, table: Table) -> None:
        self.path, self._table = path, table

    def finished(self) -> dict[CellKey, Entry]:
        if (self.path / RESULTS_FILE).exists():
            return read_entries(self.path / RESULTS_FILE)
        check_no_run_files(self.path, REPORT_FILE, IDENTITY_FILE)
        return {}

    def detect_releases(self) -> list[Release | None]:
        """For each picked cell, return the earlier release that began its row, if any did."""
        finished, begun = self.finished(), defaultdict[str, list[Identity]](list)
        for key in self._table.cell_keys:
            begun[key.row] += (
                [finished[key]["identity"]] if key in finished else read_identities(self.path / key.directory)
            )
        return [detect_release(begun[key.row]) for key in self._table.picked]

    def check(self, identities: dict[CellKey, Identity], completers: dict[CellKey, IdentityCompleter]) -> None:
        """Raise if a finished cell ran with other data or settings than those requested."""
        for cell_key, entry in self.finished().items():
            if cell_key in identities and (
                found := format_config_diff([completers[cell_key](entry["identity"])], [identities[cell_key]])
            ):
                cell = f"{cell_key.row} on {cell_key.column}"
                raise InputError(f"{self.path} already holds another run of {cell} ({found}): choose another --out")

    def add(self, cell_key: CellKey) -> None:
        """Gather a cell whose own directory is finished."""
        (identity,) = read_identities(self.path / cell_key.directory)
        entry = cell_key._asdict() | _condense(self.path / cell_key.directory)
        with self._lock():
            entries = self.finished() | {cell_key: entry | {"overrides": self._table.overrides, "identity": identity}}
            write_results(self.path, list(entries.values()))
            self._report(entries)

    def finalize_report(self) -> None:
        """Update the report to match the config, and join the histories of the cells that have a directory."""
        with self._lock():
            self._report(entries := self.finished())
            files = {
                cell_key: file
                for cell_key in entries
                if (file := self.path / cell_key.directory / HISTORY_FILE).exists()
            }
            columns = list(dict.fromkeys(name for file in files.values() for name in _rows(file).fieldnames or ()))
            rows = (
                [cell_key.row, *(row.get(name) for name in columns)]
                for cell_key, file in files.items()
                for row in _rows(file)
            )
            if files:
                write_csv(text := io.StringIO(), ["row", *columns], rows)
                write_atomically(self.path / HISTORY_FILE, text.getvalue().encode())

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.path / LOCK_FILE, timeout=_LOCK_TIMEOUT_SECONDS)

    def _report(self, entries: dict[CellKey, Entry]) -> None:
        # The directory may also hold cells that this config does not list.
        cell_keys = list(dict.fromkeys([*self._table.cell_keys, *entries]))
        if picture := draw_training_curves(cell_keys, entries):
            write_atomically(self.path / CURVES_FILE, picture)
        else:
            (self.path / CURVES_FILE).unlink(missing_ok=True)
        report = write_report(self._table, cell_keys, entries, CURVES_FILE if picture else None)
        write_atomically(self.path / REPORT_FILE, report.encode())


def _rows(history: Path) -> csv.DictReader:
    return csv.DictReader(io.StringIO(history.read_text("utf-8")))


def _round(value: float, digits: int) -> float:
    """Round to `digits` decimals, or for a small value to that many significant digits."""
    return float(f"{value:.{digits}{'f' if abs(value) >= 0.1 else 'g'}}")


def _condense(directory: Path) -> dict[str, Any]:
    """A run's record without its splits. In place of its history: each grid point's score, and mean curves."""
    (record,) = json.loads((directory / RESULTS_FILE).read_bytes())["runs"]
    metric, values = record["metric"], defaultdict(list)
    for row in _rows(directory / HISTORY_FILE):
        for name, value in row.items():
            if value and (name == "train_loss" or name.endswith(f"_{metric}")):
                values[int(row["grid_point"]), name].append(float(value))
    means = {key: np.reshape(curves, (len(record["scores"]), -1)).mean(axis=0) for key, curves in values.items()}
    best = np.min if metric in ERRORS else np.max
    del record["splits"]
    return record | {
        "grid_scores": [_round(best(mean), 6) for (_, name), mean in means.items() if not name.startswith("train_")],
        "curves": {
            name: [_round(value, 4) for value in mean]
            for (point, name), mean in means.items()
            if point == get_usual_config_index(record)
        },
    }
