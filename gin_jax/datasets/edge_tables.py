"""A table of edges, optionally with a table of nodes and a table of graphs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int

from gin_jax.datasets.files import File
from gin_jax.datasets.table import read_table
from gin_jax.errors import InputError
from gin_jax.graphs.adjacency import group_by_receiver
from gin_jax.graphs.collection import ConflictingEdgeError, Graphs, from_edges
from gin_jax.graphs.columns import Table, TextColumn
from gin_jax.graphs.labels import LabelForm, normalize_column_name, normalize_id
from gin_jax.graphs.named_features import add_graph_features
from gin_jax.graphs.options import ColumnRole, ReadOptions, TableKind
from gin_jax.graphs.roles import REQUESTED, assign_roles
from gin_jax.jit import compile_kernel

GRAPH_NAMES = ("graph", "graph id")
_ID_NAMES = {"nodes": ("node", "node id", "id"), "graphs": (*GRAPH_NAMES, "id")}
_ENDPOINT_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))
Rows = Int[np.ndarray, " rows"]


def find_endpoint_names(keys: Sequence[str]) -> tuple[str, str] | None:
    return next((names for names in _ENDPOINT_NAMES if set(names) <= set(keys)), None)


def read_edge_tables(edges: Table, sibling_files: Mapping[str, File], name: str, options: ReadOptions) -> Graphs:
    """Build graphs from `edges`, and from the files "nodes" and "graphs" if `sibling_files` has them."""
    edges.kind = "edges"
    nodes, listing = _read_sibling(sibling_files, "nodes"), _read_sibling(sibling_files, "graphs")
    tables = [table for table in (listing, nodes, edges) if table]
    graph_ids = _index_graphs(tables, options.label_form)
    n_node, node_order, pairs, node_ids = _index_nodes(nodes, edges, len(graph_ids), options.label_form)
    assignment = assign_roles(tables, len(graph_ids), options)
    if not edges.find_column(*GRAPH_NAMES):
        _check_single_graph(edges, assignment.fields["columns"], options)

    # Each row of an undirected table stands for both directions.
    reversed_rows = np.arange(0) if options.directed else np.flatnonzero(pairs[0] != pairs[1])
    edge_rows = np.concatenate([np.arange(pairs.shape[1]), reversed_rows], dtype=np.int32)
    senders, receivers = np.hstack([pairs, pairs[::-1, reversed_rows]])
    fields = assignment.fields | {
        field: values[edge_rows if field.startswith("edge") else node_order]
        for field, values in assignment.features.items()
    }
    fields["notes"] += (*_note_case_variants(graph_ids, "graph"), *_note_case_variants(node_ids, "node"))
    edge_type = edges.find_column("type")
    if not options.directed and isinstance(edge_type, TextColumn) and "Directed" in edge_type.cells:
        fields["notes"] += (f"{edge_type.name!r} says Directed, but edges are undirected without --directed",)
    lines = np.zeros(len(graph_ids), np.int32)
    lines[tables[0].graph_indices[::-1]] = tables[0].lines[::-1]
    ids = np.array(list(graph_ids), object)
    try:
        graphs = from_edges(
            n_node, senders, receivers, multigraph=options.multigraph, ids=ids, lines=lines, name=name, **fields
        )
    except ConflictingEdgeError as error:
        raise edges.make_error(edge_rows[error.edge], f"{error}, or --directed if its direction matters") from error
    return add_graph_features(graphs, assignment.graph_features)


def _read_sibling(files: Mapping[str, File], kind: TableKind) -> Table | None:
    if kind not in files:
        return None
    names = _ID_NAMES[kind]
    table = read_table(files[kind], lambda keys: any(name in keys for name in names), f"a column {names[0]!r}")
    return dataclasses.replace(table, kind=kind)


def _encode_ids(column: TextColumn, indices: dict[str, int], form: LabelForm) -> Rows:
    """Return each row's index in `indices`, to which new ids are added."""
    column.raise_if_any(column.cells == "", "{column!r} is empty")
    cell_indices = (indices.setdefault(normalize_id(cell, form), len(indices)) for cell in column.cells)
    return np.fromiter(cell_indices, np.int32, len(column.cells))[column.codes]


def _index_graphs(tables: Sequence[Table], form: LabelForm) -> dict[str, int]:
    """Set each table's `graph_indices`, and return the index of each graph id, in order of first mention."""
    indices: dict[str, int] = {}
    listing = tables[0] if tables[0].kind == "graphs" else None
    for table in tables:
        names = _ID_NAMES["graphs"] if table is listing else GRAPH_NAMES
        if not listing and not any(other.find_column(*names) for other in tables):
            table.graph_indices = np.zeros(len(table.lines), np.int32)
            indices = indices or ({"": 0} if len(table.lines) else {})
            continue
        column = table.get_text_column(*names)
        table.fixed_roles[column] = "id"
        table.graph_indices = _encode_ids(column, indices, form)
        if table is listing and len(indices) < len(table.lines):
            row = int(np.argmax(table.graph_indices != np.arange(len(table.lines))))
            raise table.make_error(row, f"this graph is already listed on line {table.lines[table.graph_indices[row]]}")
        if listing and len(indices) > len(listing.lines):
            row = int(np.argmax(table.graph_indices >= len(listing.lines)))
            raise table.make_error(row, f"graph {column.cells[column.codes[row]]!r} is not in {listing.title}")
    return indices


def _index_nodes(
    nodes: Table | None, edges: Table, graph_count: int, form: LabelForm
) -> tuple[Int[np.ndarray, " graphs"], Rows, Int[np.ndarray, "2 edges"], dict[str, int]]:
    """Return the graph sizes, the rows of `nodes` in graph order, each edge's node indices, and the distinct ids."""
    ids: dict[str, int] = {}
    listed_ids = listed_graphs = np.zeros(0, np.int32)
    if nodes:
        column = nodes.get_text_column(*_ID_NAMES["nodes"])
        nodes.fixed_roles[column] = "id"
        listed_ids, listed_graphs = _encode_ids(column, ids, form), nodes.graph_indices
    endpoint_names = find_endpoint_names(list(map(normalize_column_name, edges.names))) or _ENDPOINT_NAMES[0]
    endpoints = [edges.get_text_column(name) for name in endpoint_names]
    edges.fixed_roles.update(dict.fromkeys(endpoints, "structure"))
    edges.declared.update(column for column in edges.columns if normalize_column_name(column.name) == "weight")
    pairs = np.stack([_encode_ids(column, ids, form) for column in endpoints])

    node_offsets, node_order = group_by_receiver(listed_graphs, graph_count)
    edge_offsets, edge_order = group_by_receiver(edges.graph_indices, graph_count)
    n_node, node_row, other = _renumber_endpoints(
        node_offsets, node_order, listed_ids, edge_offsets, edge_order, pairs, len(ids), nodes is not None
    )
    if nodes and node_row >= 0:
        raise nodes.make_error(node_row, f"this node is already listed on line {nodes.lines[other]}")
    if nodes and other >= 0:
        row, column = other // 2, endpoints[other % 2]
        raise edges.make_error(row, f"node {column.cells[column.codes[row]]!r} of this graph is not in {nodes.title}")
    return n_node, node_order, pairs, ids


@compile_kernel
def _renumber_endpoints(
    node_offsets: np.ndarray,
    node_order: np.ndarray,
    listed_ids: np.ndarray,
    edge_offsets: np.ndarray,
    edge_order: np.ndarray,
    pairs: np.ndarray,
    id_count: int,
    has_node_table: bool,
) -> tuple[np.ndarray, np.int64, np.int64]:
    """Replace the ids in `pairs` by node indices, in place, and return the graph sizes and two error positions.

    These are (row, earlier row) for a duplicate node, (-1, 2 * row + side) for an unlisted one, and else (-1, -1).
    """
    n_node = np.zeros(len(node_offsets) - 1, np.int64)
    node_indices = np.full(id_count, -1, np.int64)
    node_count = 0
    for graph in range(len(n_node)):
        first_node = node_count
        for row in node_order[node_offsets[graph] : node_offsets[graph + 1]]:
            if node_indices[listed_ids[row]] >= first_node:
                return n_node, np.int64(row), np.int64(node_order[node_indices[listed_ids[row]]])
            node_indices[listed_ids[row]] = node_count
            node_count += 1
        for row in edge_order[edge_offsets[graph] : edge_offsets[graph + 1]]:
            for side in range(2):
                if node_indices[pairs[side, row]] < first_node:
                    if has_node_table:
                        return n_node, np.int64(-1), np.int64(2 * row + side)
                    node_indices[pairs[side, row]] = node_count
                    node_count += 1
                pairs[side, row] = node_indices[pairs[side, row]]
        n_node[graph] = node_count - first_node
    return n_node, np.int64(-1), np.int64(-1)


def _check_single_graph(edges: Table, roles: Sequence[ColumnRole], options: ReadOptions) -> None:
    """A table without a graph column is one graph, unless another column could be the graph id under a new name."""
    for role in roles:
        column = edges.find_column(role.name) if role.table == "edges" and role.reason != REQUESTED else None
        if column is None or role.role == "structure" or column in edges.declared or not role.varies_within_graph:
            continue
        is_unused = options.columns is not None and role.field is None
        run_count = np.count_nonzero(np.diff(column.keys)) + 1
        is_grouped = len(np.unique(column.keys)) == run_count < len(column.keys)
        if is_unused or (options.columns is None and column is edges.columns[0] and is_grouped):
            raise InputError(
                f"{edges.title}: no column 'graph'; if {role.name!r} identifies the graphs, rename it, and if the "
                f"table is one graph, name {role.name!r} with --ignore-column"
            )


def _note_case_variants(ids: Mapping[str, int], subject: str) -> list[str]:
    variant = next((text for text in ids if text != text.lower() and text.lower() in ids), None)
    if variant is None:
        return []
    return [f"the {subject} ids {variant!r} and {variant.lower()!r} differ only in case, and are two {subject}s"]
