"""How long a table's cells will take, from how long they took on another day."""

import math
from collections.abc import Mapping
from typing import Any

from gin_jax.experiments.settings import DEFAULT_FOLDS
from gin_jax.experiments.tables.layout import CellKey, Entry, Request

_COMPILATION_SECONDS = 10
# Each further core adds this much of the first one's speed.
_FURTHER_CORE = 0.7
_SCALES_WITH = ("folds", "epochs", "steps_per_epoch", "ensemble")


def estimate_seconds(cell_key: CellKey, request: Request, timings: Mapping[CellKey, Entry], cores: int) -> float | None:
    """A cell that was never timed counts as the slowest of its kind in its column, if there is one."""
    settings = request.settings
    alike = [
        entry
        for other, entry in timings.items()
        if other.column == cell_key.column and settings.replace(model=entry["model"]).is_kernel == settings.is_kernel
    ]
    scaled = [_scaled(entry, request) for entry in ([timings[cell_key]] if cell_key in timings else alike)]
    threads = min(settings.jobs or cores, (settings.folds or DEFAULT_FOLDS) * _points(request.grid))
    return max(max(scaled) / (1 + _FURTHER_CORE * (threads - 1)), _COMPILATION_SECONDS) if scaled else None


def format_duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes} minute{'s' * (minutes > 1)}" if minutes < 90 else f"{minutes / 60:.1f} hours"


def _scaled(entry: Entry, request: Request) -> float:
    pairs = [(getattr(request.settings, name), entry["settings"].get(name)) for name in _SCALES_WITH]
    ratio = math.prod(now / then for now, then in pairs if now and then)
    return entry["cpu_seconds"] * ratio * _points(request.grid) / _points(entry["grid"])


def _points(grid: Mapping[str, Any]) -> int:
    return math.prod(map(len, grid.values()))
