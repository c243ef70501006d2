"""The text format of the GIN paper.

Line 1 is the number of graphs. A graph is a line `nodes label`, then a line for each node:
`tag degree neighbour ... [attribute ...]`. Nodes count from 0 in each graph.
"""

import dataclasses

import numpy as np
from jaxtyping import Int

from gin_jax.datasets.files import File
from gin_jax.datasets.numbers import Numbers, read_numbers
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, compute_offsets, concatenate_ranges, from_neighbours
from gin_jax.jit import compile_inline, compile_kernel


def read_paper_format(file: File, multigraph: bool = False) -> Graphs:
    numbers = read_numbers(file)
    headers, n_node = _find_graphs(numbers)
    rows = concatenate_ranges(headers + 1, n_node)
    firsts = numbers.starts[rows]
    widths = numbers.starts[rows + 1] - firsts
    numbers.raise_if_any(widths < 2, firsts, "expected `tag degree neighbour ...`, found only {}")

    degrees = numbers.integers("degree", firsts + 1)
    extras = widths - 2 - degrees
    numbers.raise_if_any((degrees < 0) | (extras < 0), firsts + 1, "degree {} does not match the neighbours listed")
    num_attributes = int(np.bincount(extras, minlength=1).argmax())
    cause = (
        f"after degree {{}} and that many neighbours, other nodes have {num_attributes} attributes; this one differs"
    )
    numbers.raise_if_any(extras != num_attributes, firsts + 1, cause)
    attributes = numbers.reals("attribute", concatenate_ranges(firsts + 2 + degrees, extras))

    edge_starts = compute_offsets(degrees)
    senders = np.empty(edge_starts[-1], np.int32)
    if (wrong := _gather_senders(numbers.values, firsts + 2, edge_starts, compute_offsets(n_node), senders)) >= 0:
        numbers.integers("neighbour", position := np.array([wrong]))
        numbers.raise_if_any(position >= 0, position, "neighbour {} is not a node of this graph (nodes count from 0)")

    graphs = from_neighbours(
        n_node,
        edge_starts,
        senders,
        multigraph=multigraph,
        undirected=True,
        node_labels=numbers.integers("tag", firsts)[:, None],
        node_attributes=attributes.reshape(len(rows), -1) if num_attributes else None,
        targets=numbers.integers("class", numbers.starts[headers] + 1),
        name=file.path.stem,
    )
    if added := graphs.num_edges + graphs.repeats_dropped - len(senders):
        return dataclasses.replace(graphs, notes=(f"{added} edges stood at one end only and were added at the other",))
    return graphs


@compile_kernel
def _gather_senders(
    values: np.ndarray, firsts: np.ndarray, edge_starts: np.ndarray, node_starts: np.ndarray, senders: np.ndarray
) -> int:
    """Number the neighbours across all graphs. Return the index of the first that is no node of its graph, or -1."""
    for graph in range(len(node_starts) - 1):
        first, size = node_starts[graph], node_starts[graph + 1] - node_starts[graph]
        for node in range(first, first + size):
            listed, row = values[firsts[node] :], senders[edge_starts[node] : edge_starts[node + 1]]
            wrong = 0
            for at in range(len(row)):  # Without an early exit, this loop is vectorised.
                wrong += _is_no_node(listed[at], size)
                row[at] = first + listed[at]
            for at in range(len(row) if wrong else 0):
                if _is_no_node(listed[at], size):
                    return firsts[node] + at
    return -1


@compile_inline
def _is_no_node(value: float, size: int) -> bool:
    return (value < 0) | (value >= size) | (value != np.floor(value))


def _find_graphs(numbers: Numbers) -> tuple[Int[np.ndarray, " graphs"], Int[np.ndarray, " graphs"]]:
    """Each graph's header row and number of nodes."""
    if not len(numbers):
        raise InputError(f"{numbers.title}: the file is empty")

    def count_at(row: int, width: int, expected: str) -> int:
        count = float(numbers.values[numbers.starts[row]])
        if numbers.starts[row + 1] - numbers.starts[row] != width or count < 0 or not count.is_integer():
            raise numbers.error(row, f"expected {expected}")
        return int(count)

    promised = count_at(0, 1, "the number of graphs")
    headers, sizes = [], []
    row = 1
    for graph in range(promised):
        if row == len(numbers):
            raise numbers.error(0, f"{promised} graphs are promised, but the file ends after {graph}")
        size = count_at(row, 2, f"`nodes label` to begin graph {graph + 1}")
        if row + size >= len(numbers):
            raise numbers.error(row, f"{size} nodes are promised, but the file ends after {len(numbers) - row - 1}")
        headers.append(row)
        sizes.append(size)
        row += size + 1
    if row < len(numbers):
        raise numbers.error(row, f"the file goes on after the {promised} graphs that it promises")
    return np.array(headers, np.int64), np.array(sizes, np.int64)
