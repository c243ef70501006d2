"""A table's report, in Markdown: our figures beside the published ones, and what each cell ran."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gin_jax.evaluation.statistics import compute_paired_interval
from gin_jax.experiments.curves import get_usual_config_index
from gin_jax.experiments.tables.layout import CellKey, Entry, Table, list_rows_and_columns
from gin_jax.training.metrics import ERRORS

_DESCRIBED = ("features", "rounds", "width", "readout", "batch_size", "dropout", "learning_rate", "epochs", "ensemble")


def write_report(
    table: Table, cell_keys: Sequence[CellKey], entries: Mapping[CellKey, Entry], picture: str | None
) -> str:
    done = {cell_key: entries[cell_key] for cell_key in cell_keys if cell_key in entries}
    parts = [
        f"# {_text(table.title)}",
        *map(_text, table.notes),
        _format_markdown_table(_scores(table, cell_keys, done)),
    ]
    parts += dict.fromkeys(map(_method, done.values()))
    if any(entry["overrides"] for entry in done.values()):
        parts += ["† Flags changed this cell from the config's. They are listed below."]
    if table.baseline and (differences := _differences(table.baseline, done)):
        parts += [f"## Differences from {_text(table.baseline)}", _format_markdown_table(_intervals(differences, done))]
        parts += ["Paired by fold, with a 95% interval that allows for overlapping folds (Nadeau and Bengio 2003)."]
    if picture:
        parts += ["## Training curves", f"![Training curves for each column]({picture})"]
        parts += [
            "The mean over folds. A ceiling is the best training accuracy that any weights could give that model."
        ]
    if done:
        parts += ["## What each cell ran", _format_markdown_table(_runs(done)), *_software(done.values())]
    if searches := {cell_key: entry for cell_key, entry in done.items() if entry["grid"]}:
        parts += ["## Every grid point", "The best point of the mean curve that the protocol picks on."]
        parts += [_format_markdown_table(_searches(searches))]
    return "\n\n".join(parts) + "\n"


def _scores(table: Table, cell_keys: Sequence[CellKey], done: Mapping[CellKey, Entry]) -> Iterator[list[str]]:
    rows, columns = list_rows_and_columns([*cell_keys, *table.published])
    yield ["", *columns]
    for row in rows:
        line = [CellKey(row, column) for column in columns]
        if set(line) & set(cell_keys):
            yield [row, *(_score(done[at]) if at in done else "not run" if at in cell_keys else "" for at in line)]
        if set(line) & table.published.keys():
            yield [f"{row} (published)", *(table.published.get(cell_key, "") for cell_key in line)]


def _differences(baseline: str, done: Mapping[CellKey, Entry]) -> dict[CellKey, np.ndarray]:
    def paired_on(entry: Entry) -> tuple[str, ...]:
        return entry["checksum"], entry["identity"]["split"], entry["metric"]

    found = {}
    for cell_key, entry in done.items():
        other = done.get(CellKey(baseline, cell_key.column), entry)
        if other is not entry and len(entry["scores"]) > 1 and paired_on(other) == paired_on(entry):
            found[cell_key] = np.subtract(entry["scores"], other["scores"])
    return found


def _intervals(differences: Mapping[CellKey, np.ndarray], done: Mapping[CellKey, Entry]) -> Iterator[list[str]]:
    def interval(*cell_keys: CellKey) -> str:
        if not set(cell_keys) <= differences.keys():
            return ""
        mean, margin = compute_paired_interval([differences[cell_key] for cell_key in cell_keys])
        return f"{'+' * (mean >= 0)}{_number(done[cell_keys[0]], mean)} ± {_number(done[cell_keys[0]], margin)}"

    rows, columns = list_rows_and_columns([*differences])
    metric, *others = {done[cell_key]["metric"] for cell_key in differences}
    has_mean = len(columns) > 1 and not others and metric not in ERRORS  # Errors are in each data set's own units.
    yield ["", *columns, *["mean"] * has_mean]
    for row in rows:
        line = [CellKey(row, column) for column in columns]
        yield [row, *map(interval, line), *[interval(*line)] * has_mean]


def _runs(done: Mapping[CellKey, Entry]) -> Iterator[list[str]]:
    yield ["data", "row", "folds", "settings", "picked", "last training score", "ceiling", "CPU minutes"]
    for (row, column), entry in done.items():
        settings = entry["settings"]
        described = _DESCRIBED if "epoch" in entry["chosen"][0] else ("features",)
        shown = {name: settings[name] for name in described if name in settings} | entry["grid"] | entry["overrides"]
        (picked, times), folds = Counter(map(_listed, entry["chosen"])).most_common(1)[0], len(entry["scores"])
        training = entry["curves"].get(f"train_{entry['metric']}") if "epoch" in entry["chosen"][0] else None
        yield [
            *(column, row, str(folds), _listed(shown), picked if times == folds else "by each fold"),
            _number(entry, training[-1]) if training else "",
            _number(entry, entry["ceilings"][get_usual_config_index(entry)]) if entry["ceilings"] else "",
            f"{entry['cpu_seconds'] / 60:.1f}",
        ]


def _searches(searches: Mapping[CellKey, Entry]) -> Iterator[list[str]]:
    yield ["data", "row", "settings", "score"]
    for (row, column), entry in searches.items():
        for values, score in zip(itertools.product(*entry["grid"].values()), entry["grid_scores"], strict=True):
            yield [column, row, _listed(dict(zip(entry["grid"], values, strict=True))), _number(entry, score)]


def _software(entries: Iterable[Entry]) -> Iterator[str]:
    seeds = defaultdict[str, set[int]](set)
    for entry in entries:
        versions = _listed({name: entry["versions"][name] for name in ("gin-jax", "jax", "python")})
        seeds[f"on {entry['backend']}, with {versions}"].add(entry["seed"])
    for software, used in seeds.items():
        yield f"Seed {' or '.join(map(str, sorted(used)))}, {_text(software)}."
    yield "`results.json` has every setting and each fold's score."


def _score(entry: Entry) -> str:
    spread = f" ± {_number(entry, entry['std'])}" if len(entry["scores"]) > 1 else ""
    return _number(entry, entry["mean"]) + spread + " †" * bool(entry["overrides"])


def _method(entry: Entry) -> str:
    figure = "Mean ± standard deviation over folds of" if len(entry["scores"]) > 1 else "One split's"
    unit = entry["metric"] + " in %" * (entry["metric"] not in ERRORS)
    return f"{figure} {unit}, {entry['selection']}."


def _number(entry: Entry, value: float) -> str:
    return f"{value:.4g}" if entry["metric"] in ERRORS else f"{100 * value:.1f}"


def _listed(settings: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        return " or ".join(map(str, value)) if isinstance(value, list) else str(value)

    return ", ".join(f"{name.replace('_', '-')} {shown(value)}" for name, value in settings.items())


def _format_markdown_table(lines: Iterable[list[str]]) -> str:
    header, *body = ([_text(cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def _text(words: str) -> str:
    """Names from a config stay text, whatever Markdown or HTML they spell."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(words.split()))
