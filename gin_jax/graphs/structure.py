"""Node features that take a model past 1-WL. They are computed exactly, so renumbering nodes cannot change them."""

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.jit import compile_kernel

# Each limit is some minutes of one core.
MAX_WALK_WORK = 1e12
MAX_CYCLE_WORK = 1e11

# Probabilities are whole multiples of 2⁻⁵², so their sums are exact in any order.
_ONE = 2.0**52
_BLOCK = 32


def compute_return_probabilities(graphs: Graphs, steps: int) -> Float[np.ndarray, "nodes steps"]:
    """The chance that a random walk from each node stands there again after 1, 2, … `steps` steps."""
    work = steps * float(graphs.n_node @ (graphs.n_node + graphs.n_edge).astype(float))
    if work > MAX_WALK_WORK:
        raise InputError(
            f"{steps} walk steps from every node take {work:.0e} operations; the limit is {MAX_WALK_WORK:.0e}"
        )
    out_degrees = np.maximum(np.bincount(graphs.senders, minlength=graphs.num_nodes), 1).astype(float)
    return _walk(graphs.node_starts, graphs.edge_starts, graphs.senders, out_degrees, steps)


def count_cycles(graphs: Graphs, longest: int) -> Float[np.ndarray, "nodes longest-2"]:
    """How many simple cycles of length 3, 4, … `longest` pass through each node. Directions and repeats are ignored."""
    shape = (graphs.num_nodes, graphs.num_nodes)
    listed = csr_array((np.ones(graphs.num_edges), graphs.senders.copy(), graphs.edge_starts), shape=shape)
    adjacency = (listed + listed.T).tocsr().sign()
    # The walks that never step straight back, nearly: a bound on the paths that the search can visit.
    onward = np.maximum(1 - 1 / np.maximum(np.diff(adjacency.indptr), 1), 0)
    paths = adjacency @ np.ones(graphs.num_nodes)
    for _ in range(longest - 2):
        paths = adjacency @ (paths * onward)
    if (work := paths.sum() / longest) > MAX_CYCLE_WORK:
        raise InputError(
            f"counting cycles of length {longest} would visit about {work:.0e} paths; "
            f"the limit is {MAX_CYCLE_WORK:.0e}: ask for shorter cycles"
        )
    return _count_cycles(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32), longest)


@compile_kernel
def _walk(
    node_starts: np.ndarray, edge_starts: np.ndarray, senders: np.ndarray, out_degrees: np.ndarray, steps: int
) -> np.ndarray:
    returns = np.zeros((node_starts[-1], steps))
    for graph in range(len(node_starts) - 1):
        first, size = node_starts[graph], node_starts[graph + 1] - node_starts[graph]
        mass, shares = np.empty((size, _BLOCK)), np.empty((size, _BLOCK))
        for start in range(0, size, _BLOCK):
            walks = min(_BLOCK, size - start)
            mass[:] = 0
            for walk in range(walks):
                mass[start + walk, walk] = _ONE
            for step in range(steps):
                for node in range(size):
                    for walk in range(_BLOCK):
                        shares[node, walk] = np.floor(mass[node, walk] / out_degrees[first + node])
                        mass[node, walk] = 0
                for node in range(size):
                    for edge in range(edge_starts[first + node], edge_starts[first + node + 1]):
                        sender = senders[edge] - first
                        for walk in range(_BLOCK):
                            mass[node, walk] += shares[sender, walk]
                for walk in range(walks):
                    returns[first + start + walk, step] = mass[start + walk, walk] / _ONE
    return returns


@compile_kernel
def _count_cycles(starts: np.ndarray, neighbours: np.ndarray, longest: int) -> np.ndarray:
    """Search depth first from each cycle's lowest node. That finds the cycle twice, once in each direction."""
    num_nodes = len(starts) - 1
    counts = np.zeros((num_nodes, longest - 2))
    next_to = np.full(num_nodes, -1, np.int64)
    on_path = np.zeros(num_nodes, np.bool_)
    path, cursors = np.empty(longest, np.int64), np.empty(longest, np.int64)
    for root in range(num_nodes):
        for edge in range(starts[root], starts[root + 1]):
            next_to[neighbours[edge]] = root
        depth, path[0], cursors[0] = 0, root, starts[root]
        while depth >= 0:
            if depth == longest - 1 or cursors[depth] == starts[path[depth] + 1]:
                on_path[path[depth]] = False
                depth -= 1
                continue
            node = neighbours[cursors[depth]]
            cursors[depth] += 1
            if node > root and not on_path[node]:
                depth += 1
                path[depth], cursors[depth], on_path[node] = node, starts[node], True
                if depth >= 2 and next_to[node] == root:
                    for index in range(depth + 1):
                        counts[path[index], depth - 2] += 0.5
    return counts
