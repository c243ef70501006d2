"""The TUDataset format: `NAME_A.txt` lists edges, and files beside it say more about each node, edge and graph."""

import dataclasses

import numpy as np

from gin_jax.datasets.files import File
from gin_jax.datasets.numbers import Numbers, read_numbers
from gin_jax.errors import InputError
from gin_jax.graphs.collection import ConflictingEdgeError, Graphs, from_edges

EDGE_FILE_ENDING = "_a.txt"
_PARTS = (
    "graph_indicator",
    "graph_labels",
    "graph_attributes",
    "node_labels",
    "node_attributes",
    "edge_labels",
    "edge_attributes",
)
_MAX_EMPTY_GRAPHS = 1_000_000


def is_tu_part(name: str) -> bool:
    return name.lower().endswith((EDGE_FILE_ENDING, *(f"_{part}.txt" for part in _PARTS)))


def get_dataset_name(part_name: str) -> str:
    return part_name.rsplit("_", 1 if part_name.endswith(EDGE_FILE_ENDING) else 2)[0]


def read_tu_format(edge_file: File, files: list[File], multigraph: bool = False) -> Graphs:
    name = edge_file.path.name[: -len(EDGE_FILE_ENDING)]
    sibling_files = {file.name: file for file in files if file.path.parent == edge_file.path.parent}
    parts = {
        part: read_numbers(file, delimited=True)
        for part in _PARTS
        if (file := sibling_files.get(f"{name.lower()}_{part}.txt"))
    }
    if "graph_indicator" not in parts:
        raise InputError(f"{edge_file.title}: {name}_graph_indicator.txt is missing beside it")

    indicator = parts["graph_indicator"]
    indicator.width(1)
    owners = indicator.integers("graph") - 1
    indicator.raise_if_any(owners < 0, None, "graph {} does not exist (graphs count from 1)")
    target_part = next((part for part in ("graph_labels", "graph_attributes") if part in parts), None)
    limit = len(parts[target_part]) if target_part else len(owners) + _MAX_EMPTY_GRAPHS
    cause = f"has no line in {name}_{target_part}.txt" if target_part else "is far past the number of nodes"
    indicator.raise_if_any(owners >= limit, None, f"graph {{}} {cause}")
    n_node = np.bincount(owners, minlength=limit if target_part else 0)

    edges = read_numbers(edge_file, delimited=True)
    edges.width(2)
    ends = edges.integers("node") - 1
    edges.raise_if_any((ends < 0) | (ends >= len(owners)), None, f"node {{}} is not among the nodes 1 to {len(owners)}")
    senders, receivers = ends[0::2], ends[1::2]
    if (crossing := owners[senders] != owners[receivers]).any():
        raise edges.error(int(np.argmax(crossing)), "the edge joins nodes of two different graphs")

    if "node_labels" in parts:
        _check_not_temporal(parts["node_labels"])

    def table(part: str, rows: int) -> np.ndarray | None:
        return _table(parts[part], part, rows) if part in parts else None

    # A graph's nodes need not be listed together.
    order = np.argsort(owners, kind="stable")
    renumbered = np.argsort(order).astype(np.int32)
    node_labels, node_attributes = table("node_labels", len(owners)), table("node_attributes", len(owners))
    targets = table(target_part, limit) if target_part else None
    try:
        graphs = from_edges(
            n_node,
            renumbered[senders],
            renumbered[receivers],
            multigraph=multigraph,
            node_labels=None if node_labels is None else node_labels[order],
            node_attributes=None if node_attributes is None else node_attributes[order],
            edge_labels=table("edge_labels", len(edges)),
            edge_attributes=table("edge_attributes", len(edges)),
            targets=targets[:, 0] if targets is not None and targets.shape[1] == 1 else targets,
            name=name,
        )
    except ConflictingEdgeError as error:
        raise edges.error(error.edge, str(error)) from error
    notes = ["some edges stand in one direction only: the graphs are directed"] * graphs.directed
    if target_part == "graph_labels" and "graph_attributes" in parts:
        notes.append(f"ignored: {name}_graph_attributes.txt (the target is in {name}_graph_labels.txt)")
    return dataclasses.replace(graphs, notes=tuple(notes))


def _check_not_temporal(labels: Numbers) -> None:
    widths = np.diff(labels.starts)
    if len(np.unique(widths)) > 1 and not (widths % 2).any():
        cause = "the lines hold lists of (time, label) pairs; this layout of TU's temporal graphs is not supported"
        raise labels.error(int(np.argmax(widths != widths[0])), cause)


def _table(numbers: Numbers, part: str, rows: int) -> np.ndarray:
    """A file with a line for each node, edge or graph."""
    subject, kind = part.split("_")
    shape = numbers.check_shape(rows, f"{subject}s")
    return (numbers.integers("label") if kind == "labels" else numbers.reals("attribute")).reshape(shape)
