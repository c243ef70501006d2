"""Predictions as a table with a row for each input graph."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.task import Task

log = logging.getLogger(__name__)

_MAX_REPORTED_GRAPHS = 50


def build_prediction_table(
    task: Task, graphs: Graphs, member_scores: Float[np.ndarray, "members graphs outputs"]
) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """Return the header and the rows. A rejected graph, or one with a non-finite score, has only its id."""
    scores = member_scores.mean(axis=0)
    is_single_target, is_regression = len(task.names) == 1, task.kind == "regression"
    predictions = task.decode_predictions(scores).reshape(len(graphs), -1)
    blocks = [(["prediction"] if is_single_target else list(task.names), predictions)]
    if not is_regression:
        blocks.append(([f"probability_{name}" for name in task.output_names], scores))
    if len(member_scores) > 1:
        names = ["spread"] if is_single_target and is_regression else [f"spread_{name}" for name in task.output_names]
        blocks.append((names, member_scores.std(axis=0)))

    class_column_count = 0 if is_regression else predictions.shape[1]
    format_number = f"{{:.{task.significant_digits}g}}".format
    columns = [column.tolist() for _, block in blocks for column in block.T]
    columns[class_column_count:] = [list(map(format_number, column)) for column in columns[class_column_count:]]
    is_empty = ~np.isfinite(scores).all(axis=1)
    _log_non_finite(graphs, np.flatnonzero(is_empty))
    for row in np.flatnonzero(is_empty if graphs.rejected is None else is_empty | graphs.rejected):
        for column in columns:
            column[row] = ""

    header = [name for names, _ in blocks for name in names]
    if graphs.ids is not None:
        header.append("smiles" if graphs.molecules else "graph")
        columns.append(graphs.ids.tolist())
    return header, zip(*columns, strict=True)


def _log_non_finite(graphs: Graphs, indices: np.ndarray) -> None:
    for index in indices[:_MAX_REPORTED_GRAPHS]:
        line = "" if graphs.lines is None else f", line {graphs.lines[index]}"
        name = index if graphs.ids is None else repr(graphs.ids[index])
        cause = "its output is not finite; a feature may be far outside the training range"
        log.warning("%s%s: no prediction for graph %s: %s", graphs.name, line, name, cause)
    if len(indices) > _MAX_REPORTED_GRAPHS:
        log.warning("and none for %d more graphs", len(indices) - _MAX_REPORTED_GRAPHS)
