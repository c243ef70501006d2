"""From a config file and flags to the runs that they ask for."""

import itertools
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gin_jax.errors import InputError
from gin_jax.experiments.settings import TUNABLE, Settings
from gin_jax.experiments.tables.layout import Request
from gin_jax.storage import RESULTS_FORMAT

_PACKAGE = Path(__file__).parent.parent
# A wheel has the configs inside the package, a checkout beside it.
_SHIPPED = (_PACKAGE / "configs", _PACKAGE.parent / "configs")


class Config(NamedTuple):
    """What a file says. `source` begins each message about it."""

    values: dict[str, Any]
    path: Path = Path()
    source: str = ""

    @property
    def is_table(self) -> bool:
        return "cells" in self.values


def read_config(name: str | None) -> Config:
    """A TOML file or a `results.json`."""
    if name is None:
        return Config({})
    path = _find(name)
    parse = json.loads if path.suffix.lower() == ".json" else tomllib.loads
    try:
        values = parse(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, json.JSONDecodeError) as error:
        raise InputError(f"{name}: {error}") from error
    return Config(values if isinstance(values, dict) else {}, path, f"{name}: ")


def build_requests(config: Config, flags: Mapping[str, Any]) -> list[Request]:
    """A run for each data set and model of a TOML file, or for each run of a `results.json`. Flags override both."""
    Settings.parse(flags)
    if config.path.suffix.lower() != ".json":
        return expand(config.values, flags, config.source)
    from gin_jax.experiments.migration import detect_release

    try:
        if config.values["format"] > RESULTS_FORMAT:
            raise InputError(f"{config.source}it has format {config.values['format']}, from a newer gin-jax; upgrade")
        return [
            request._replace(checksum=run["checksum"], release=detect_release([run["settings"]]))
            for run in config.values["runs"]
            for request in expand(run["settings"] | {"grid": run["grid"]}, flags, config.source)
        ]
    except (KeyError, TypeError) as error:
        raise InputError(f"{config.source}not the results.json of a training run") from error


def _find(config: str) -> Path:
    shipped = {
        path.relative_to(directory).with_suffix("").as_posix(): path
        for directory in _SHIPPED
        for path in sorted(directory.rglob("*.toml"))
    }
    name = Path(config).as_posix().removeprefix("configs/").removesuffix(".toml")
    if Path(config).is_file():
        return Path(config)
    if name in shipped:
        return shipped[name]
    raise InputError(f"{config}: no such config file (shipped: {', '.join(shipped)}); data goes after --data")


def expand(table: Mapping[str, Any], flags: Mapping[str, Any], source: str) -> list[Request]:
    values = normalize_keys(table, source)
    grid = values.pop("grid", {})
    if not isinstance(grid, dict):
        raise InputError(f"{source}grid must be a table, as in [grid] width = [16, 32]")
    grid = {name: options for name, options in normalize_keys(grid, source).items() if name not in flags}
    for name, options in grid.items():
        if not isinstance(options, list) or not options:
            raise InputError(f"{source}[grid] {name} must be a list of values")
        grid[name] = [getattr(Settings.parse({name: option}, f"{source}[grid] "), name) for option in options]
        if name not in TUNABLE:
            raise InputError(f"{source}[grid] cannot vary {name}, only {', '.join(TUNABLE)}")
        if name in values:
            raise InputError(f"{source}{name} is set both outside and inside [grid]")
    values |= flags
    lists = {name: values[name] for name in ("data", "model") if isinstance(values.get(name), list) and values[name]}
    return [
        Request(Settings.parse(values | dict(zip(lists, choice, strict=True)), source), grid)
        for choice in itertools.product(*lists.values())
    ]


def normalize_keys(table: Mapping[str, Any], source: str) -> dict[str, Any]:
    """`batch-size` and `batch_size` are one name."""
    renamed = {key.replace("-", "_"): value for key, value in table.items()}
    if len(renamed) < len(table):
        raise InputError(f"{source}a setting stands twice, once with - and once with _")
    return renamed
