"""From a config with `[[cells]]`, and flags, to a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from gin_jax.datasets.downloads import strip_dataset_name
from gin_jax.errors import InputError
from gin_jax.experiments.config import Config, expand, normalize_keys
from gin_jax.experiments.settings import RUNTIME_SETTINGS, Settings
from gin_jax.experiments.tables.layout import CellKey, Request, Table
from gin_jax.graphs.collection import normalize_dataset_name


class _Frame(BaseModel):
    """The keys that are not settings."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    cells: list[dict[str, Any]]
    title: str = "Results"
    notes: list[str] = []
    timings: str | None = None
    baseline: str | None = None
    published: dict[str, dict[str, str]] = {}


def read_table(config: Config, flags: Mapping[str, Any], rows: Sequence[str], columns: Sequence[str]) -> Table:
    """Flags override every cell's settings, except that `--model` picks rows and `--data` a column."""
    Settings.parse(flags)
    try:
        frame = _Frame.model_validate(config.values)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"{config.source}{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}") from None
    shared = {name: value for name, value in config.values.items() if name not in _Frame.model_fields}
    changes = {name: value for name, value in flags.items() if name not in ("data", "model")}
    cells: dict[CellKey, Request] = {}
    for number, block in enumerate(frame.cells, 1):
        source = f"{config.source}[[cells]] {number}: "
        if misplaced := normalize_keys(block, source).keys() & {*_Frame.model_fields, *RUNTIME_SETTINGS}:
            raise InputError(f"{source}{min(misplaced)} is for the whole table, and must stand above [[cells]]")
        values = normalize_keys(shared, config.source) | normalize_keys(block, source)
        values.setdefault("data", flags.get("data", Settings.model_fields["data"].default))
        name = str(values.pop("row", "{model}"))
        for request in expand(values, changes, source):
            settings = request.settings
            cell_key = CellKey(name.replace("{model}", settings.model or "default"), settings.data.removeprefix("tu:"))
            if any(str(cell_key.directory).lower() == str(other.directory).lower() for other in cells):
                raise InputError(
                    f"{source}{cell_key.row} on {cell_key.column} stands twice; name another row with row = ..."
                )
            cells[cell_key] = request
    published = {CellKey(row, column): text for row, line in frame.published.items() for column, text in line.items()}
    overrides = {name: value for name, value in changes.items() if name not in RUNTIME_SETTINGS}
    timings = config.path.parent / frame.timings if frame.timings else None
    picked = _pick(cells, flags, rows, columns, config.source)
    if frame.baseline not in (None, *(cell_key.row for cell_key in cells)):
        raise InputError(f"{config.source}the baseline {frame.baseline!r} is not a row of the table")
    return Table(frame.title, frame.notes, list(cells), published, picked, overrides, timings, frame.baseline)


def _pick(
    cells: dict[CellKey, Request], flags: Mapping[str, Any], rows: Sequence[str], columns: Sequence[str], source: str
) -> dict[CellKey, Request]:
    data = flags.get("data")
    requested_rows = _match_names([cell_key.row for cell_key in cells], rows, f"{source}there is no row")
    requested_columns = _match_names([cell_key.column for cell_key in cells], columns, f"{source}there is no column")
    if (
        data and data not in requested_columns
    ):  # A path, such as copies/MUTAG.zip, stands in for the column of its name.
        requested_columns = _match_names(
            requested_columns, [strip_dataset_name(Path(data).name)], f"{source}there is no column"
        )
    elif data:
        requested_columns = [data]
    picked = {
        cell_key: request._replace(settings=request.settings.replace(data=data)) if data else request
        for cell_key, request in cells.items()
        if cell_key.row in requested_rows
        and cell_key.column in requested_columns
        and flags.get("model") in (None, request.settings.model)
    }
    if not picked:
        raise InputError(f"{source}the table has no cell with these rows, columns and model")
    return picked


def _match_names(names: Sequence[str], requested: Sequence[str], error_prefix: str) -> list[str]:
    """The names that were asked for, in any case and with commas between them; or all, if none were."""
    found = []
    for text in requested:
        for word in [text] if text in names else filter(None, map(str.strip, text.split(","))):
            matches = (
                [word]
                if word in names
                else [name for name in names if normalize_dataset_name(name) == normalize_dataset_name(word)]
            )
            if not matches:
                raise InputError(f"{error_prefix} {word!r}, only {', '.join(dict.fromkeys(names))}")
            found += matches
    return found if requested else list(names)
