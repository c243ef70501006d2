"""The files that a run leaves: `results.json`, `history.csv` and the learning curves."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gin_jax.experiments.curves import draw_curves
from gin_jax.experiments.experiment import Run
from gin_jax.spreadsheet import write_csv
from gin_jax.storage import RESULTS_FORMAT, write_atomically

RESULTS_FILE, HISTORY_FILE, CURVES_FILE = "results.json", "history.csv", "curves.png"
_ALWAYS = ("data", "model", "grid_point", "fold", "epoch", "train_loss")


def write_reports(directory: Path, runs: Sequence[Run]) -> None:
    """Add the last run's files. `results.json` comes last: a run is finished once it stands there."""
    if runs[-1].trained:
        runs[-1].trained.save(directory)
    rows = [{"data": run.record["data"], "model": run.record["model"]} | row for run in runs for row in run.history]
    if rows:
        columns = list(dict.fromkeys([*_ALWAYS, *(column for row in rows for column in row)]))
        write_csv(table := io.StringIO(), columns, ([row.get(column) for column in columns] for row in rows))
        write_atomically(directory / HISTORY_FILE, table.getvalue().encode())
        write_atomically(
            directory / (CURVES_FILE if len(runs) == 1 else f"curves-{len(runs)}.png"), draw_curves(runs[-1])
        )
    write_results(directory, [run.record for run in runs])


def write_results(directory: Path, records: list[dict[str, Any]]) -> None:
    text = json.dumps({"format": RESULTS_FORMAT, "runs": records}, indent=1)
    # A list of numbers, such as a fold's graphs, goes on one line.
    text = re.sub(r"\[\n[-+\d.e,\s]+\]", lambda numbers: "".join(numbers[0].split()), text)
    write_atomically(directory / RESULTS_FILE, f"{text}\n".encode())


def _format_score(value: float) -> str:
    return f"{value:.4f}" if abs(value) >= 0.01 or not value else f"{value:.4g}"


def format_summary(record: dict[str, Any]) -> str:
    spread = (
        f" ± {_format_score(record['std'])} over {len(record['scores'])} folds" if len(record["scores"]) > 1 else ""
    )
    line = f"{record['data']} {record['model']}: {record['metric']} {_format_score(record['mean'])}{spread}"
    chosen = record.get("chosen")
    if chosen and all(choice == chosen[0] for choice in chosen):
        line += " at " + ", ".join(f"{name} {value}" for name, value in chosen[0].items())
    return f"{line} ({record['selection']})"
