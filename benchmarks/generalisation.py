"""Set the ceilings of `gin-jax eval generalisation` against its accuracies: print tables, and draw ceilings.png.

python benchmarks/generalisation.py results/generalisation
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gin_jax.evaluation.statistics import compute_paired_interval
from gin_jax.experiments.tables.directory import read_entries
from gin_jax.experiments.tables.layout import Entry

SPLITS = {"stratified": "auto", "twins": "twins"}
# The models of one data set, on one kind of folds.
Models = list[Entry]


def ceilings(models: Models) -> np.ndarray:
    return 100 * np.array([entry["ceilings"][0] for entry in models])


def training(models: Models) -> np.ndarray:
    return 100 * np.array([entry["curves"]["train_accuracy"][-1] for entry in models])


def tests(models: Models) -> np.ndarray:
    """Models × folds."""
    return 100 * np.array([entry["scores"] for entry in models])


def slope(x: np.ndarray, y: np.ndarray) -> str:
    """Of the least-squares line. Within a fold it is a weighted difference of scores, so it is paired like one."""
    if np.ptp(x) < 1:
        return "no spread"
    slopes = np.polyfit(x, y, 1)[0]
    return f"{slopes:+.2f}" if y.ndim == 1 else "{:+.2f} ± {:.2f}".format(*compute_paired_interval([slopes]))


def span(values: np.ndarray) -> str:
    return f"{values.min():.1f} to {values.max():.1f}"


MEASURES: dict[str, Callable[[Models], str]] = {
    "ceiling": lambda models: span(ceilings(models)),
    "training": lambda models: span(training(models)),
    "test": lambda models: span(tests(models).mean(axis=1)),
    "test, mean of all models": lambda models: f"{tests(models).mean():.1f}",
    "training per point of ceiling": lambda models: slope(ceilings(models), training(models)),
    "test per point of ceiling": lambda models: slope(ceilings(models), tests(models)),
    "test per point of training": lambda models: slope(training(models), tests(models)),
}


def by_data_set(entries: Iterable[Entry], split: str) -> dict[str, Models]:
    found: dict[str, Models] = {}
    for entry in entries:
        if entry["settings"]["split"] == SPLITS[split]:
            found.setdefault(entry["column"], []).append(entry)
    return found


def table(entries: list[Entry], split: str) -> Iterator[str]:
    data_sets = by_data_set(entries, split)
    yield f"| {split} folds | {' | '.join(data_sets)} |"
    yield "|---|" + "--:|" * len(data_sets)
    for name, measure in MEASURES.items():
        yield f"| {name} | {' | '.join(map(measure, data_sets.values()))} |"


def draw(entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(10, 6), layout="constrained")
    stratified, twins = (by_data_set(entries, split) for split in SPLITS)
    for axes, (name, models) in zip(figure.subplots(2, 3).flat, stratified.items(), strict=True):
        axes.set(title=name, xlabel="ceiling, %", ylabel="accuracy, %")
        axes.plot(ceilings(models), ceilings(models), "_", color="grey", markersize=12, label="ceiling")
        axes.plot(ceilings(models), training(models), "o", color="C0", fillstyle="none", label="training")
        axes.plot(ceilings(models), tests(models).mean(axis=1), "o", color="C1", label="test")
        axes.plot(ceilings(twins[name]), tests(twins[name]).mean(axis=1), "x", color="C2", label="test, twins together")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    cells = list(read_entries(directory / "results.json").values())
    print("\n\n".join("\n".join(table(cells, split)) for split in SPLITS))
    draw(cells).savefig(directory / "ceilings.png", dpi=90)
