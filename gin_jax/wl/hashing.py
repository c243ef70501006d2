"""A hash of each graph's stable 1-WL colouring.

`graph_classes` is exact, but refines the whole collection at once. Hashing works on one graph at a time, in the
processor's cache, and is several times as fast on large collections. A collision can only merge two classes.
"""

import numpy as np
from jaxtyping import Int, UInt64

from gin_jax.graphs.collection import Graphs
from gin_jax.jit import compile_kernel
from gin_jax.wl.multisets import mix_bits


def hash_graphs(
    graphs: Graphs, node_types: Int[np.ndarray, " nodes"], edge_types: Int[np.ndarray, " edges"]
) -> UInt64[np.ndarray, " graphs"]:
    """Return a hash that is equal for graphs that 1-WL cannot tell apart. `edge_types` can be empty."""
    return _hash_graphs(graphs.node_starts, graphs.edge_starts, graphs.senders, node_types, edge_types, graphs.directed)


@compile_kernel
def _hash_graphs(
    node_starts: np.ndarray,
    edge_starts: np.ndarray,
    senders: np.ndarray,
    node_types: np.ndarray,
    edge_types: np.ndarray,
    is_directed: bool,
) -> np.ndarray:
    hashes = np.zeros(len(node_starts) - 1, np.uint64)
    for graph in range(len(hashes)):
        first, size = node_starts[graph], node_starts[graph + 1] - node_starts[graph]
        colours, received = np.empty(size, np.uint64), np.empty(size, np.uint64)
        for node in range(size):
            colours[node] = mix_bits(np.uint64(node_types[first + node] + 1))
        previous_count, colour_count = -1, _count_distinct(colours)
        while colour_count > previous_count:
            for node in range(size):
                received[node] = mix_bits(colours[node] + np.uint64(1))
            for node in range(size):
                for edge in range(edge_starts[first + node], edge_starts[first + node + 1]):
                    sender = senders[edge] - first
                    salt = np.uint64(2 * (edge_types[edge] if len(edge_types) else 0) + 2) << np.uint64(31)
                    received[node] += mix_bits(colours[sender] + salt)
                    if is_directed:
                        received[sender] += mix_bits(colours[node] + salt + np.uint64(1 << 31))
            for node in range(size):
                colours[node] = mix_bits(received[node])
            previous_count, colour_count = colour_count, _count_distinct(colours)
        hashes[graph] = colours.sum()
    return hashes


@compile_kernel
def _count_distinct(values: np.ndarray) -> int:
    capacity = 4
    while capacity < 2 * len(values):
        capacity *= 2
    table, count = np.full(capacity, -1, np.int64), 0
    for index, value in enumerate(values):
        slot = np.int64(value & np.uint64(capacity - 1))
        while table[slot] >= 0 and values[table[slot]] != value:
            slot = (slot + 1) & (capacity - 1)
        count += table[slot] < 0
        table[slot] = index
    return count
