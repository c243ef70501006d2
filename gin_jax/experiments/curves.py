"""Learning curves as a picture."""

import io
from collections import Counter
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gin_jax.experiments.experiment import Run


def get_usual_config_index(record: dict[str, Any]) -> int:
    """The grid point that most folds chose."""
    return Counter(record["grid_points_chosen"]).most_common(1)[0][0]


def draw_curves(run: Run) -> bytes:
    """A PNG of the mean over folds and their range, at the usual grid point."""
    record = run.record
    point = get_usual_config_index(record)
    rows = [row for row in run.history if row["grid_point"] == point]
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(f"{record['data']}, {record['model']}", parse_math=False)
    measures = [measure for measure in ("loss", record["metric"]) if f"train_{measure}" in rows[0] or measure != "loss"]
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        for column in (column for column in rows[0] if column.endswith(f"_{measure}")):
            curves = np.array([row[column] for row in rows], float).reshape(len(record["scores"]), -1)
            steps = np.arange(1, curves.shape[1] + 1)
            label = column.removesuffix(f"_{measure}").replace("_", "-")
            (line,) = axes.plot(steps, curves.mean(axis=0), label=label, marker="." if len(steps) < 50 else None)
            axes.fill_between(steps, curves.min(axis=0), curves.max(axis=0), color=line.get_color(), alpha=0.15, lw=0)
        if measure == "accuracy" and record["ceilings"]:
            axes.axhline(record["ceilings"][point], color="black", ls="--", lw=1, label="ceiling for training graphs")
        stage = "epoch" if "epoch" in rows[0] else "candidate (kernel, then C)"
        axes.set(xlabel=stage, ylabel=measure, yscale="log" if measure == "loss" else "linear")
        axes.legend()
    figure.savefig(picture := io.BytesIO(), dpi=110, format="png")
    return picture.getvalue()
