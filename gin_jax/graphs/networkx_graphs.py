"""NetworkX graphs to a collection and back. Their attributes are columns like those of a table."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, from_edges
from gin_jax.graphs.columns import ArrayColumn, Column, RowLocator, Table, TextColumn, parse_vector
from gin_jax.graphs.named_features import add_graph_features
from gin_jax.graphs.options import ReadOptions, TableKind
from gin_jax.graphs.roles import assign_roles

_DEFAULT_KEYS = ("node_default", "edge_default")
_STANDARD_KEYS = {"graphs": (), "nodes": ("label", "attributes"), "edges": ("label", "attributes", "weight")}


def from_networkx(
    graphs: Sequence[Any], options: ReadOptions, name: str = "data", ids: Sequence[str] | None = None
) -> Graphs:
    """Convert NetworkX graphs, directed graphs and multigraphs too. A missing label is a label of its own."""
    node_rows: list[Mapping[str, Any]] = []
    edge_rows: list[Mapping[str, Any]] = []
    endpoints: list[tuple[int, int]] = []
    edge_counts = []
    for graph in graphs:
        node_indices = {node: index for index, node in enumerate(graph, len(node_rows))}
        edges = list(graph.edges(data=True))
        defaults = graph.graph if options.graphml_defaults else {}
        node_default, edge_default = map(defaults.get, _DEFAULT_KEYS)
        node_rows += [node_default | data if node_default else data for data in graph.nodes.values()]
        edge_rows += [edge_default | data if edge_default else data for _, _, data in edges]
        endpoints += [(node_indices[source], node_indices[target]) for source, target, _ in edges]
        edge_counts.append(len(edges))
    graph_rows = [{key: value for key, value in graph.graph.items() if key not in _DEFAULT_KEYS} for graph in graphs]

    n_node = np.array([len(graph) for graph in graphs], int)
    titles = [f"{name}, graph {title}" for title in ids or range(len(graphs))]
    tables = [
        _build_table("graphs", graph_rows, np.ones(len(graphs), int), name, titles),
        _build_table("nodes", node_rows, n_node, name, titles),
        _build_table("edges", edge_rows, np.array(edge_counts, int), name, titles),
    ]
    assignment = assign_roles(tables, len(graphs), options)

    pairs = np.array(endpoints, int).reshape(-1, 2)
    is_undirected = np.repeat([not graph.is_directed() for graph in graphs], edge_counts).astype(bool)
    reversed_rows = np.flatnonzero(is_undirected & (pairs[:, 0] != pairs[:, 1]))
    features = {
        field: np.concatenate([values, values[reversed_rows]]) if field.startswith("edge") else values
        for field, values in assignment.features.items()
    }
    senders, receivers = np.concatenate([pairs, pairs[reversed_rows, ::-1]]).T
    fields = assignment.fields | features | {"name": name, "ids": None if ids is None else np.array(ids, object)}
    converted = from_edges(n_node, senders, receivers, multigraph=True, **fields)
    return add_graph_features(converted, assignment.graph_features)


def to_networkx(graphs: Graphs) -> Any:
    """Return the nodes and edges, without features, as one NetworkX graph."""
    import networkx as nx

    graph = nx.empty_graph(graphs.num_nodes, nx.DiGraph if graphs.directed else nx.Graph)
    graph.add_edges_from(zip(graphs.senders.tolist(), graphs.receivers.tolist(), strict=True))
    return graph


def _build_table(
    kind: TableKind, rows: Sequence[Mapping[str, Any]], row_counts: np.ndarray, name: str, titles: Sequence[str]
) -> Table:
    graph_indices = np.repeat(np.arange(len(row_counts)), row_counts)
    table = Table(f"the {kind} of {name}", [], kind, graph_indices)
    keys = dict.fromkeys(key for row in rows for key in row)
    standard_keys = [key for key in _STANDARD_KEYS[kind] if key in keys]

    def locate_row(row: int) -> str:
        return titles[graph_indices[row]]

    for key in dict.fromkeys([*standard_keys, *keys]):
        values = [row.get(key) for row in rows]
        if key not in standard_keys:
            table.columns.append(_build_column(str(key), values, kind, locate_row))
        elif any(value is not None for value in values):
            table.columns.append(_build_standard_column(key, values, kind, locate_row))
            table.declared.add(table.columns[-1])
    return table


def _build_standard_column(key: str, values: Sequence[Any], kind: TableKind, locate_row: RowLocator) -> Column:
    if key == "weight":
        return ArrayColumn(key, _to_matrix(key, [1 if value is None else value for value in values], kind), "weights")
    if key == "attributes":
        return ArrayColumn(key, _to_matrix(key, values, kind))
    labels = [tuple(np.ravel(value).tolist()) if isinstance(value, list | np.ndarray) else value for value in values]
    distinct: set[Any] = set(labels)
    integers = {label: int(label) for label in distinct if _is_integer(label)}
    if len(integers) == len(distinct):
        return ArrayColumn(key, np.array([integers[label] for label in labels])[:, None], "labels")
    if kind == "edges" and any(isinstance(label, float | np.floating) for label in distinct - integers.keys()):
        return ArrayColumn(key, _to_matrix(key, values, kind))
    cells = ("" if label is None else str(integers.get(label, label)) for label in labels)
    return TextColumn.from_cells(key, cells, locate_row)


def _build_column(name: str, values: Sequence[Any], kind: TableKind, locate_row: RowLocator) -> Column:
    """Return numbers and vectors as an array. Anything else is text, as it would be in a table."""
    if kind != "graphs" and not any(value is None or isinstance(value, str | bool | np.bool) for value in values):
        try:
            return ArrayColumn(name, np.array(values, float).reshape(len(values), -1))
        except ValueError, TypeError:
            pass
    return TextColumn.from_cells(name, map(_to_cell, values), locate_row)


def _to_cell(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return _to_cell(value[0]) if len(value) == 1 else str(list(value))
    return "" if value is None else str(value).strip()


def _is_integer(label: Any) -> bool:
    return isinstance(label, numbers.Real | np.bool) and abs(float(label)) < 2**62 and float(label).is_integer()


def _to_matrix(key: str, values: Sequence[Any], kind: TableKind) -> np.ndarray:
    try:
        if any(value is None for value in values):
            raise ValueError("some have none")
        # GraphML has no arrays, so there a vector is text.
        rows = [parse_vector(value) if isinstance(value, str) else value for value in values]
        return np.array(rows, np.float32).reshape(len(values), -1)
    except (ValueError, TypeError) as error:
        raise InputError(f"every {kind[:-1]}'s {key!r} must be the same count of numbers: {error}") from error
