"""Predicates that find the columns which must not be features: identifiers, row counters and copies of a target."""

import re

import numpy as np
from jaxtyping import Int, Shaped

from gin_jax.graphs.columns import MISSING_KEY, ArrayColumn, Column
from gin_jax.graphs.labels import normalize_column_name, normalize_label

GraphIndices = Int[np.ndarray, " rows"]

_ID_NAME = re.compile(
    r"|#|id|name|index|idx|suid|uuid|shared name|unnamed: ?\d+(\.\d+)?|row( ?(id|index|name|number|num|no))?"
    r"|(edge|node|graph|mol|molecule|compound) ?(id|index|idx|name)"
)
_ID_SUFFIX = re.compile(r"(?i:(\b|_|^[a-z])(id|idx|index|no|num|number)|regno)$|ID$|Id$")
# With fewer rows, a measurement can look like a counter or an identifier by chance.
_MIN_ROWS = 8
# Among n integers that span at most this many times n, a measurement would almost surely repeat a value.
_MAX_COUNTER_SPAN = 10
_MIN_UNIQUE_SHARE = 0.9
# The share of a column's variation that typing errors may account for.
_MAX_GRAPH_LEVEL_ERRORS, _MAX_TARGET_COPY_ERRORS, _MAX_NAMED_TARGET_ERRORS = 0.05, 0.1, 0.25


def has_id_name(column: Column) -> bool:
    return bool(_ID_NAME.fullmatch(normalize_column_name(column.name)))


def has_id_suffix(column: Column) -> bool:
    return bool(_ID_SUFFIX.search(column.name))


def is_local_id(column: Column, graph_indices: GraphIndices, *, is_label: bool) -> bool:
    """Whether the column names rows, or nodes, so that nearly each value occurs in a single graph.

    Numbers count only if they are integers, and either fill much of their range or are named like an id.
    """
    is_known = column.keys != MISSING_KEY
    keys, graph_indices = column.keys[is_known], graph_indices[is_known]
    if (key_count := np.count_nonzero(np.bincount(keys))) < _MIN_ROWS:
        return False
    if not is_label:
        if column.numbers is None or ((numbers := column.numbers[is_known]) % 1).any():
            return False
        if not has_id_suffix(column) and np.ptp(numbers) > 2 * key_count:
            return False
    key_graphs = np.zeros(keys.max() + 1, graph_indices.dtype)
    key_graphs[keys] = graph_indices
    shared_count = len(np.unique(keys[key_graphs[keys] != graph_indices]))
    names_graphs_only = key_count <= len(np.unique(graph_indices)) < len(keys)
    return bool(shared_count <= (1 - _MIN_UNIQUE_SHARE) * key_count and not names_graphs_only)


def is_unique_to_rows(column: Column) -> bool:
    """Whether nearly every row has a value of its own."""
    keys = column.keys[column.keys != MISSING_KEY]
    return len(keys) >= _MIN_ROWS and int(np.count_nonzero(np.bincount(keys))) >= _MIN_UNIQUE_SHARE * len(keys)


def is_row_counter(column: Column, graph_indices: GraphIndices) -> bool:
    """Whether the column numbers the rows, across the table or within each graph, even after sorting or filtering."""
    numbers = column.numbers
    if numbers is None or len(numbers := numbers[is_known := ~np.isnan(numbers)]) < _MIN_ROWS or (numbers % 1).any():
        return False
    graph_indices = graph_indices[is_known]
    if np.bincount(column.keys[is_known]).max() == 1:
        steps = np.diff(numbers)
        is_sorted_by_graph = (np.diff(graph_indices) >= 0).all() and 0 < graph_indices[-1] < len(numbers) - 1
        is_monotonic = (steps > 0).all() or (steps < 0).all()
        return bool(np.ptp(numbers) <= _MAX_COUNTER_SPAN * len(numbers) or (is_sorted_by_graph and is_monotonic))
    sizes = np.bincount(graph_indices)
    first = numbers.min()
    if first not in (0, 1) or sizes.max() < 3 or (numbers - first >= sizes[graph_indices]).any():
        return False
    positions = (sizes.cumsum() - sizes)[graph_indices] + (numbers - first).astype(np.int64)
    return bool(np.bincount(positions).max() == 1)


def varies_within_graph(column: Column, graph_indices: GraphIndices) -> bool:
    """Whether any graph has rows that differ, if only by a missing value."""
    graph_keys = np.zeros(graph_indices.max(initial=-1) + 1, column.keys.dtype)
    graph_keys[graph_indices] = column.keys
    return bool((graph_keys[graph_indices] != column.keys).any())


def is_graph_level(column: Column, graph_indices: GraphIndices, *, tolerant: bool = False) -> bool:
    """Whether the column is constant within each graph, except for missing values and rare typing errors."""
    is_known = column.keys != MISSING_KEY
    keys = column.keys[is_known]
    if (keys == keys[:1]).all():  # In a flag column, an empty cell is the other value.
        keys, is_known = is_known.astype(np.int32), np.ones_like(is_known)
    key_count = int(keys.max(initial=0)) + 1
    pairs, counts = np.unique(graph_indices[is_known].astype(np.int64) * key_count + keys, return_counts=True)
    mode_counts = np.zeros(graph_indices.max(initial=-1) + 1, np.int64)
    np.maximum.at(mode_counts, pairs // key_count, counts)
    error_share = _MAX_NAMED_TARGET_ERRORS if tolerant else _MAX_GRAPH_LEVEL_ERRORS
    return bool(len(keys) - mode_counts.sum() <= error_share * _count_off_mode(keys))


def find_graph_rows(column: Column, graph_indices: GraphIndices, graph_count: int) -> Int[np.ndarray, " graphs"]:
    """Return each graph's first row that has a value, else its first row, else -1."""
    rows = np.full(graph_count, -1)
    for candidates in (np.arange(len(graph_indices)), np.flatnonzero(column.keys != MISSING_KEY)):
        graphs, first_indices = np.unique(graph_indices[candidates], return_index=True)
        rows[graphs] = candidates[first_indices]
    return rows


def is_target_copy(
    values: Shaped[np.ndarray, "rows width"], graph_indices: GraphIndices, target: Shaped[np.ndarray, " graphs"]
) -> bool:
    """Whether a feature repeats its graph's target: literally, under other names, or in another unit."""
    classes, target_keys = np.unique(target, return_inverse=True)
    is_known = (target != "" if target.dtype.kind == "U" else ~np.isnan(target.astype(float)))[graph_indices]
    values, graph_indices = values[is_known], graph_indices[is_known]
    if values.dtype.kind == "U":
        labels, keys = np.unique(values[:, 0], return_inverse=True)
        column = ArrayColumn("", keys[:, None])
    else:
        column = ArrayColumn("", values)
    if not (variation := _count_off_mode(column.keys)):
        return False

    is_numeric = values.shape[1] == 1 and "U" not in (values.dtype.kind, target.dtype.kind)
    matches = np.zeros(len(values), bool)
    if is_numeric:
        matches = np.isclose(values[:, 0], target[graph_indices], rtol=1e-6, atol=0)
    elif values.dtype.kind == "U":
        class_keys = {normalize_label(str(label)): key for key, label in enumerate(classes.tolist())}
        label_keys = np.array([class_keys.get(normalize_label(label), -1) for label in labels.tolist()])
        matches = label_keys[keys] == target_keys[graph_indices]
    if np.count_nonzero(~matches) <= _MAX_TARGET_COPY_ERRORS * variation:
        return True

    if varies_within_graph(column, graph_indices):
        return False
    graphs, rows = np.unique(graph_indices, return_index=True)
    pairs = np.unique(np.stack([column.keys[rows], target_keys[graphs]]), axis=1)
    if len(np.unique(pairs[0])) == len(np.unique(pairs[1])) == pairs.shape[1] <= len(graphs) / 2:
        return True
    # A rounded or rescaled copy of a regression target.
    has_spread = is_numeric and len(graphs) >= _MIN_ROWS and np.ptp(target[graphs]) > 0
    return bool(has_spread and abs(np.corrcoef(values[rows, 0], target[graphs])[0, 1]) > 0.97)


def _count_off_mode(keys: Int[np.ndarray, " rows"]) -> int:
    return len(keys) - int(np.bincount(keys).max(initial=0))
