"""Graphs that are already in memory: NetworkX, `GraphsTuple`s, adjacency matrices, edge arrays and SMILES."""

import dataclasses
import logging
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gin_jax.errors import InputError
from gin_jax.graphs.collection import EDGE_FIELDS, GRAPH_FIELDS, NODE_FIELDS, Graphs, compute_offsets, from_edges
from gin_jax.graphs.columns import ArrayColumn, FeatureType, Table
from gin_jax.graphs.molecules import from_smiles
from gin_jax.graphs.named_features import add_graph_features, drop_target_copies, format_roles, select_features
from gin_jax.graphs.networkx_graphs import from_networkx
from gin_jax.graphs.options import ColumnRole, MoleculeOptions, ReadOptions, TableKind
from gin_jax.graphs.pyg_data import extract_pyg_targets, is_pyg_data, to_tuple_fields
from gin_jax.graphs.roles import REQUESTED, assign_roles
from gin_jax.graphs.targets import convert_targets

log = logging.getLogger(__name__)

_COLLECTION_FIELDS = (
    "molecules",
    "molecule_options",
    "label_form",
    "default_metric",
    "columns",
    "name",
    "target_names",
)


class _EdgeList(NamedTuple):
    """One or more graphs, with nodes numbered from 0 and edges in any order."""

    n_node: np.ndarray
    pairs: np.ndarray
    fields: Mapping[str, np.ndarray | None]


def as_graphs(items: Any, **options: Any) -> Graphs:
    """Convert one graph, or many of one type, to a collection.

    Args:
        items: A graph or an iterable of graphs. A graph is a NetworkX graph, an unpadded `GraphsTuple` (which may hold
            several), a square adjacency matrix (dense or sparse; entries other than 0 and 1 are weights), a pair
            `(num_nodes, edges)` with a row `(u, v)` for each undirected edge, a PyG `Data` object,
            a SMILES string, or a `Graphs`.
        **options: Fields of `ReadOptions`, such as `feature_column` and `keep_salts`.

    Returns:
        The graphs. Their `columns` have the role of each attribute; those that are not used are also logged.

    Raises:
        InputError: An item is not a valid graph, or a column that `options` names is missing.
    """
    options.setdefault("target", ())
    read_options = ReadOptions(**options)
    if not isinstance(items, Graphs):
        items = [items] if _is_one_graph(items) else items
        if not isinstance(items, Iterable) or hasattr(items, "columns") or not (items := list(items)):
            raise InputError("expected a graph, or a list or column of graphs")
        if not all(isinstance(item, Graphs) for item in items):
            graphs = drop_target_copies(_convert_items(items, read_options))
            _log_unused_input(graphs, read_options)
            return graphs
        items = _concatenate_collections(items)
    if read_options.keep_salts is not None:
        items = _featurize_again(items, read_options.molecule_options)
    return items if read_options.columns is None else select_features(items, read_options.columns)


def as_labelled_graphs(items: Any, targets: Any = None, **options: Any) -> Graphs:
    """Return `as_graphs(items, **options)` with `targets`, or else its own, and without features that repeat them."""
    graphs = as_graphs(items, **options)
    if targets is None:
        if graphs.targets is None:
            raise InputError(f"{graphs.name} has no labels to learn from: pass targets, or load it with target=...")
        return graphs
    names = tuple(map(str, getattr(targets, "columns", ()))) or (
        graphs.target_names if targets is graphs.targets else ()
    )
    targets = convert_targets(targets, len(graphs))
    if graphs.rejected is not None and graphs.rejected.any():
        is_accepted = ~graphs.rejected
        graphs, targets = graphs[is_accepted], targets[is_accepted]
    labelled = drop_target_copies(dataclasses.replace(graphs, targets=targets, target_names=names))
    warn_about_unused_columns([role for role in labelled.columns if role not in graphs.columns])
    return labelled


def warn_about_unused_columns(roles: Sequence[ColumnRole]) -> None:
    for line in format_roles([role for role in roles if role.reason not in ("", REQUESTED)]):
        log.warning("%s", line.replace("--feature-column", "feature_column"))


def concatenate_labelled(*collections: Graphs) -> Graphs:
    """Concatenate collections, keeping only the labels, which WL uses. Where one has no labels, all are missing."""
    edge_lists = [_to_edge_list(graphs, index) for index, graphs in enumerate(collections)]
    label_fields: list[dict[str, np.ndarray]] = [{} for _ in edge_lists]
    for field, row_count in (("node_labels", "num_nodes"), ("edge_labels", "num_edges")):
        if arrays := [labels for graphs in collections if (labels := getattr(graphs, field)) is not None]:
            for fields, graphs in zip(label_fields, collections, strict=True):
                labels = getattr(graphs, field)
                fields[field] = (
                    np.full((getattr(graphs, row_count), arrays[0].shape[1]), "") if labels is None else labels
                )
    pairs = zip(edge_lists, label_fields, strict=True)
    joined = _concatenate([edge_list._replace(fields=fields) for edge_list, fields in pairs])
    if any(graphs.edge_labels is None and graphs.edge_attributes is not None for graphs in collections):
        return dataclasses.replace(joined, edge_labels=None, edge_attributes=np.zeros((joined.num_edges, 0)))
    return joined


def _convert_items(items: Sequence[Any], options: ReadOptions) -> Graphs:
    if all(isinstance(item, str) for item in items):
        if needed := [role.name for role in options.columns or () if role.field and role.name]:
            raise InputError(f"the model needs the column {needed[0]!r}, which SMILES alone do not have; load a table")
        graphs = from_smiles(items, options.molecule_options)
        if len(rejected := np.flatnonzero(np.asarray(graphs.rejected))):
            raise InputError(f"RDKit rejects item {rejected[0]}, {items[rejected[0]]!r} (for a file, use gin_jax.load)")
        return graphs
    if isinstance(items[0], str):
        index = next(index for index, item in enumerate(items) if not isinstance(item, str))
        raise InputError(f"item {index} is not a SMILES string but {items[index]!r}")
    if all(hasattr(item, "adj") for item in items):
        return from_networkx(items, options)
    if all(map(is_pyg_data, items)):
        items = [data for item in items for data in (item.to_data_list() if hasattr(item, "to_data_list") else [item])]
        graphs = _from_graphs_tuples(list(map(to_tuple_fields, items)), options)
        return dataclasses.replace(graphs, targets=extract_pyg_targets(items))
    if all(map(_is_graphs_tuple, items)):
        return _from_graphs_tuples(items, options)
    items = [
        _convert_items([item], options) if hasattr(item, "adj") or _is_graphs_tuple(item) else item for item in items
    ]
    return _concatenate([_to_edge_list(item, index) for index, item in enumerate(items)])


def _log_unused_input(graphs: Graphs, options: ReadOptions) -> None:
    for note in graphs.notes:
        log.info("%s", note)
    if options.columns is None and not options.standard_keys_only:
        warn_about_unused_columns(graphs.columns)


def _featurize_again(graphs: Graphs, options: MoleculeOptions) -> Graphs:
    """Molecules must be featurized with the options that a model was trained with."""
    if graphs.molecule_options in (None, options) or graphs.ids is None:
        return graphs
    if any(role.field for role in graphs.columns):
        raise InputError(f"{graphs.name} was read with {graphs.molecule_options}; read it with {options}")
    fields = ("targets", "target_names", "splits", "columns", "lines", "name", "default_metric")
    return from_smiles(graphs.ids.tolist(), options, **{field: getattr(graphs, field) for field in fields})


def _concatenate_collections(collections: Sequence[Graphs]) -> Graphs:
    first = collections[0]
    if options := first.molecule_options:
        collections = [_featurize_again(graphs, options) for graphs in collections]
    collections = [
        graphs if graphs.columns == first.columns else select_features(graphs, first.columns) for graphs in collections
    ]
    fields: dict[str, Any] = {field: getattr(first, field) for field in _COLLECTION_FIELDS}
    for field in GRAPH_FIELDS:
        arrays = [getattr(graphs, field) for graphs in collections]
        if all(array is not None for array in arrays):
            fields[field] = np.concatenate(arrays)
    edge_lists = [_to_edge_list(graphs, index) for index, graphs in enumerate(collections)]
    return dataclasses.replace(_concatenate(edge_lists), **fields)


def _is_graphs_tuple(item: Any) -> bool:
    return hasattr(item, "n_node") and not isinstance(item, Graphs)


def _is_matrix(item: Any) -> bool:
    return scipy.sparse.issparse(item) or (
        isinstance(item, np.ndarray) and item.ndim == 2 and item.dtype.kind in "biuf"
    )


def _is_edge_array(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], numbers.Integral)


def _is_one_graph(item: Any) -> bool:
    is_graph_object = hasattr(item, "adj") or hasattr(item, "n_node") or is_pyg_data(item)
    return is_graph_object or isinstance(item, str) or _is_matrix(item) or _is_edge_array(item)


def _from_graphs_tuples(tuples: Sequence[Any], options: ReadOptions) -> Graphs:
    edge_lists = [_to_edge_list(item, index) for index, item in enumerate(tuples)]
    n_node = np.concatenate([edge_list.n_node for edge_list in edge_lists])
    pairs = _concatenate_pairs(edge_lists)
    node_graphs = np.repeat(np.arange(len(n_node)), n_node)
    tables = [
        _build_tuple_table("graphs", [(item.globals, len(item.n_node)) for item in tuples], np.arange(len(n_node))),
        _build_tuple_table("nodes", [(item.nodes, np.sum(item.n_node)) for item in tuples], node_graphs),
        _build_tuple_table("edges", [(item.edges, len(item.senders)) for item in tuples], node_graphs[pairs[:, 0]]),
    ]
    assignment = assign_roles(tables, len(n_node), options)
    graphs = from_edges(n_node, *pairs.T, multigraph=True, **assignment.fields | assignment.features)
    return add_graph_features(graphs, assignment.graph_features)


def _build_tuple_table(kind: TableKind, features: Sequence[tuple[Any, int]], graph_indices: np.ndarray) -> Table:
    """As the model reads them, integers are labels and floats are attributes."""
    table = Table(f"the {kind} of the GraphsTuple", [], kind, graph_indices)
    entries = [_flatten_entries(tree, "globals" if kind == "graphs" else "") for tree, _ in features]
    for name in sorted({name for entry in entries for name in entry}):
        is_weight = name == "weights" and kind == "edges"
        arrays: list[np.ndarray] = []
        for index, (entry, (_, row_count)) in enumerate(zip(entries, features, strict=True)):
            values = entry.get(name, np.ones((row_count, 1), np.float32) if is_weight else None)
            if values is None and not row_count:
                continue
            if values is None or len(values) != row_count or (arrays and values.shape[1] != arrays[0].shape[1]):
                raise InputError(f"item {index}: {name or kind!r} of the {kind} is missing or of another shape")
            arrays.append(values)
        values = np.concatenate(arrays)
        feature_type: FeatureType = "weights" if is_weight else "labels" if values.dtype.kind in "iu" else "attributes"
        table.columns.append(ArrayColumn(name, values, feature_type))
    table.declared.update(table.columns if kind != "graphs" else ())
    return table


def _flatten_entries(tree: Any, name: str) -> dict[str, np.ndarray]:
    if isinstance(tree, Mapping):
        children = [_flatten_entries(child, f"{name}.{key}".removeprefix(".")) for key, child in tree.items()]
        return {path: values for child in children for path, values in child.items()}
    if tree is None or 0 in (values := np.atleast_1d(tree)).shape[1:]:
        return {}
    if values.dtype.kind in "OSU":
        raise InputError(f"the GraphsTuple entry {name!r} must be a numeric array, not {values.dtype}")
    return {name: values.reshape(len(values), np.prod(values.shape[1:], dtype=int))}


def _to_edge_list(item: Any, index: int) -> _EdgeList:
    if hasattr(item, "n_node"):
        fields = {field: getattr(item, field, None) for field in NODE_FIELDS + EDGE_FIELDS}
        pairs = np.stack([item.senders, item.receivers], axis=1).astype(int)
        edge_list = _EdgeList(np.asarray(item.n_node), pairs, fields)
    elif _is_edge_array(item):
        pairs = np.asarray(item[1], int)
        if pairs.size and pairs.shape[1:] != (2,):
            raise InputError(f"item {index}: edges must have shape (edges, 2), not {pairs.shape}")
        pairs = pairs.reshape(-1, 2)
        edge_list = _EdgeList(np.array([item[0]]), np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0), {})
    elif _is_matrix(item) and item.shape[0] == item.shape[1]:
        matrix = scipy.sparse.coo_array(item.astype(np.float32), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        weights = None if (matrix.data == 1).all() else matrix.data[:, None]
        edge_list = _EdgeList(np.array(item.shape[:1]), np.stack(matrix.coords, axis=1), {"edge_weights": weights})
    else:
        description = f"{type(item).__name__} {getattr(item, 'shape', '')}".strip()
        raise InputError(f"item {index} is not a graph but a {description}")
    graph_numbers = np.searchsorted(compute_offsets(edge_list.n_node), edge_list.pairs, side="right")
    is_outside = (graph_numbers < 1) | (graph_numbers > len(edge_list.n_node))
    if (is_outside | (graph_numbers != graph_numbers[:, ::-1])).any():
        raise InputError(f"item {index}: an edge names a node that its graph does not have")
    return edge_list


def _concatenate_pairs(edge_lists: Sequence[_EdgeList]) -> np.ndarray:
    offsets = compute_offsets(np.array([edge_list.n_node.sum() for edge_list in edge_lists]))
    return np.concatenate([edge_list.pairs + offset for edge_list, offset in zip(edge_lists, offsets, strict=False)])


def _concatenate(edge_lists: Sequence[_EdgeList]) -> Graphs:
    fields: dict[str, Any] = {}
    for field in NODE_FIELDS + EDGE_FIELDS:
        if all(edge_list.fields.get(field) is None for edge_list in edge_lists):
            continue
        arrays: list[np.ndarray] = []
        for index, edge_list in enumerate(edge_lists):
            row_count = len(edge_list.pairs) if field in EDGE_FIELDS else edge_list.n_node.sum()
            values = edge_list.fields.get(field)
            values = np.ones((row_count, 1), np.float32) if values is None and field == "edge_weights" else values
            if values is None and not row_count:
                continue
            if values is None or len(values) != row_count or (arrays and values.shape[1:] != arrays[0].shape[1:]):
                raise InputError(f"the {field.replace('_', ' ')} of item {index} are missing or of another shape")
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise InputError(f"the {field.replace('_', ' ')} hold NaN or infinity")
            arrays.append(values)
        fields[field] = np.concatenate(arrays)
    n_node = np.concatenate([edge_list.n_node for edge_list in edge_lists])
    return from_edges(n_node, *_concatenate_pairs(edge_lists).T, multigraph=True, **fields)
