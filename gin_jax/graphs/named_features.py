"""Operations on the features of a collection by the names of the columns that they came from."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs.collection import EDGE_FIELDS, NODE_FIELDS, Graphs
from gin_jax.graphs.column_checks import is_target_copy
from gin_jax.graphs.labels import normalize_column_name
from gin_jax.graphs.options import ColumnRole
from gin_jax.graphs.roles import REQUESTED, STANDARD_KEYS


def add_graph_features(graphs: Graphs, features: Mapping[str, np.ndarray]) -> Graphs:
    """Append each graph's row of `features` to the node field of that name, on all its nodes."""
    fields: dict[str, Any] = {}
    for field, rows in features.items():
        existing, repeated = getattr(graphs, field), np.repeat(rows, graphs.n_node, axis=0)
        fields[field] = repeated if existing is None else np.hstack([existing, repeated])
    return dataclasses.replace(graphs, **fields)


def drop_target_copies(graphs: Graphs) -> Graphs:
    """Remove each named feature that repeats a target, unless it was requested."""
    if graphs.targets is None or len(graphs) < 2:
        return graphs
    targets = graphs.targets.reshape(len(graphs), -1).T
    copies = []
    for field in NODE_FIELDS + EDGE_FIELDS:
        if not (blocks := _split_field(graphs, field)[1]):
            continue
        graph_indices = np.repeat(np.arange(len(graphs)), graphs.n_node if field in NODE_FIELDS else graphs.n_edge)
        for role, values in blocks.items():
            if role.reason != REQUESTED and any(is_target_copy(values, graph_indices, target) for target in targets):
                copies.append(role)
            elif role.reason != REQUESTED and role.width > 1:
                _check_vector(role, values, graph_indices, targets)
    return drop_features(graphs, copies, "it repeats the target")


def _check_vector(role: ColumnRole, values: np.ndarray, graph_indices: np.ndarray, targets: np.ndarray) -> None:
    """A model reads a vector by its name, as a whole, so one of its columns cannot be dropped."""
    first_rows = np.searchsorted(graph_indices, graph_indices)
    for index, column in enumerate(values.T):
        is_graph_level = np.array_equal(column, column[first_rows])
        if is_graph_level and any(is_target_copy(column[:, None], graph_indices, target) for target in targets):
            raise InputError(
                f"column {index} of the {role.table}' {role.name!r} repeats the target: remove it, or name "
                f"{role.name!r} as a feature column to keep it"
            )


def drop_features(graphs: Graphs, roles: Sequence[ColumnRole], reason: str) -> Graphs:
    """Remove these features, and record `reason` in their roles."""
    for field in {role.field for role in roles if role.field}:
        unnamed, blocks = _split_field(graphs, field)
        graphs = _replace_field(graphs, field, unnamed, {role: blocks[role] for role in blocks if role not in roles})
    ignored = [dataclasses.replace(role, role="ignored", reason=reason, field=None) for role in roles]
    return dataclasses.replace(graphs, columns=(*graphs.columns, *ignored)) if roles else graphs


def select_features(graphs: Graphs, expected: Sequence[ColumnRole]) -> Graphs:
    """Arrange the features as a model expects them. Where either side has no names, their order is kept.

    Raises:
        InputError: A column that the model needs was not read as that type of feature.
    """
    for field in dict.fromkeys(role.field for role in expected if role.field and role.name):
        unnamed, blocks = _split_field(graphs, field)
        by_name = {normalize_column_name(role.name): role for role in blocks}
        names = [role.name for role in expected if role.field == field]
        matches = [by_name.get(normalize_column_name(name)) for name in names]
        is_unnamed = by_name.keys() <= set(STANDARD_KEYS[field.partition("_")[2]]) and not any(matches)
        if is_unnamed and (blocks or not graphs.columns or field == "edge_weights" or not graphs.num_edges):
            continue
        if None in matches:
            raise InputError(
                f"the model needs the column {names[matches.index(None)]!r} among the {field.replace('_', ' ')} of "
                f"{graphs.name}; read the data with gin_jax.load(path, **model.read_options)"
            )
        graphs = _replace_field(graphs, field, unnamed, {role: blocks[role] for role in matches if role})
    return graphs


def format_roles(roles: Sequence[ColumnRole]) -> list[str]:
    """Return log lines that name every column: one for those in use, and one for each reason to exclude a column."""
    groups: dict[tuple[str, str], list[str]] = {}
    is_qualified = len({role.table for role in roles}) > 1
    for role in roles:
        title = role.field.replace("_", " ") if role.field else role.role
        name = f"{role.table}.{role.name}".removesuffix(".") if is_qualified else role.name or "(unnamed)"
        groups.setdefault((title, "" if role.field else role.reason), []).append(name)
    in_use = [f"{title}: {', '.join(names)}" for (title, reason), names in groups.items() if not reason]
    lines = ["columns: " + "; ".join(in_use)] if in_use else []
    for (title, reason), names in groups.items():
        if reason:
            can_keep = reason != REQUESTED and not reason.startswith("the model")
            lines.append(f"{title}: {', '.join(names)} ({reason}{'; --feature-column keeps it' * can_keep})")
    return lines


def _split_field(graphs: Graphs, field: str) -> tuple[np.ndarray | None, dict[ColumnRole, np.ndarray]]:
    """Return the leading unnamed columns, such as atom features, and the columns of each role."""
    values, roles = getattr(graphs, field), [role for role in graphs.columns if role.field == field]
    if values is None or not roles:
        return values, {}
    offsets = values.shape[1] - np.cumsum([role.width for role in reversed(roles)])[::-1]
    unnamed, *blocks = np.split(values, offsets, axis=1)
    return unnamed if unnamed.shape[1] else None, dict(zip(roles, blocks, strict=True))


def _replace_field(
    graphs: Graphs, field: str, unnamed: np.ndarray | None, blocks: Mapping[ColumnRole, np.ndarray]
) -> Graphs:
    arrays = [*([] if unnamed is None else [unnamed]), *blocks.values()]
    columns = (*(role for role in graphs.columns if role.field != field), *blocks)
    fields: dict[str, Any] = {field: np.hstack(arrays) if arrays else None}
    return graphs if columns == graphs.columns else dataclasses.replace(graphs, columns=columns, **fields)
