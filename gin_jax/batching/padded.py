"""Plain batches: padded `jraph.GraphsTuple`s, a row for each node."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gin_jax.batching.collator import (
    NO_GRAPH,
    BatchOffsets,
    Capacities,
    GraphIndexBatches,
    estimate_edge_cost,
    estimate_row_cost,
)
from gin_jax.graphs.collection import Graphs
from gin_jax.jit import compile_kernel
from gin_jax.nn.batch import Batch
from gin_jax.wl.inputs import UniqueFeatures


def to_graphs_tuple(graphs: Graphs, nodes: Any, edges: Any = None) -> jraph.GraphsTuple:
    """Convert a collection to one batch without padding.

    Args:
        graphs: The collection.
        nodes: Features with a row for each node, such as `encoder(graphs)`.
        edges: Features with a row for each edge, such as `encoder.edges(graphs)`.

    Returns:
        The batch, as NumPy arrays.
    """
    return jraph.GraphsTuple(
        nodes=nodes,
        edges=edges,
        senders=graphs.senders,
        receivers=graphs.receivers,
        globals=None,
        n_node=graphs.n_node.astype(np.int32),
        n_edge=graphs.n_edge.astype(np.int32),
    )


def pad(
    graph: jraph.GraphsTuple, n_node: int, n_edge: int, n_graph: int
) -> tuple[jraph.GraphsTuple, Bool[np.ndarray, " n_graph"]]:
    """`jraph.pad_with_graphs` and the `graph_mask` that goes with it. It needs one spare node and one spare graph.

    jraph puts every padding edge on one node, which can make a scatter very slow on a GPU. Here they are distributed.

    Args:
        graph: A batch without padding.
        n_node: The padded number of nodes.
        n_edge: The padded number of edges.
        n_graph: The padded number of graphs.

    Returns:
        The padded batch, and a mask that is True for its real graphs.

    Raises:
        RuntimeError: The batch does not fit.
    """
    padded = jraph.pad_with_graphs(graph, n_node, n_edge, n_graph)
    real_nodes, real_edges = int(np.sum(graph.n_node)), len(graph.senders)
    loops = (real_nodes + np.arange(n_edge - real_edges) % (n_node - real_nodes)).astype(np.int32)
    padded = padded._replace(
        senders=np.concatenate([graph.senders, loops]), receivers=np.concatenate([graph.receivers, loops])
    )
    return padded, np.arange(n_graph) < len(graph.n_node)


def stack(batches: Sequence[Any]) -> Any:
    """Stack batches that are padded alike along a new first axis, for `vmap`, `pmap` or `scan`.

    Args:
        batches: Pytrees of the same structure.

    Returns:
        One pytree of NumPy arrays.

    Raises:
        ValueError: The shapes differ.
    """

    def stack_arrays(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
        for other in others:
            if np.shape(other) != np.shape(first):
                raise ValueError(f"the batches are not padded alike: shapes {np.shape(first)} and {np.shape(other)}")
        return np.stack([first, *others])

    return jax.tree.map(stack_arrays, *batches)


@dataclasses.dataclass(frozen=True)
class PaddedSpec:
    """A capacity has two dimensions: nodes and edges. As in jraph, the last graph is the padding."""

    has_edge_types: bool
    rounds: int
    shares_edge_rows: bool

    def get_lengths(self, capacities: Capacities, slot_count: int) -> Int[np.ndarray, "batches arrays"]:
        nodes, edges = capacities.T
        graphs = np.full_like(nodes, slot_count + 1)
        return np.stack([nodes, edges * self.has_edge_types, edges, edges, graphs], axis=1)

    def count_output_rows(self, slot_count: int) -> int:
        return slot_count + 1

    def assemble(self, arrays: Sequence[Int[Array, " _"]], graph_mask: Bool[Array, " graphs"]) -> Batch:
        nodes, kinds, senders, receivers, n_node = arrays
        graph = jraph.GraphsTuple(nodes, kinds if self.has_edge_types else None, receivers, senders, None, n_node, None)
        return Batch.of(graph, self.rounds, graph_mask)


class PaddedCollator:
    def __init__(self, inputs: UniqueFeatures, rounds: int, shares_edge_rows: bool) -> None:
        self._inputs = inputs
        self.spec = PaddedSpec(inputs.edge_type_ids is not None, rounds, shares_edge_rows)
        # The last row is for NO_GRAPH.
        self._sizes = np.vstack([np.stack([inputs.graphs.n_node, inputs.graphs.n_edge], axis=1), [0, 0]])

    def measure(self, graph_indices: GraphIndexBatches) -> Capacities:
        return self._sizes[graph_indices].sum(axis=1) + np.array([1, 0])

    def estimate_costs(self, width: int) -> Float[np.ndarray, " 2"]:
        return self.spec.rounds * np.array(
            [estimate_row_cost(width), estimate_edge_cost(width, self.spec.has_edge_types)]
        )

    def fill(self, graph_indices: GraphIndexBatches, offsets: BatchOffsets, buffer: Int[np.ndarray, " buffer"]) -> None:
        graphs, colours, kinds = self._inputs.graphs, self._inputs.colouring.colours, self._inputs.edge_type_ids
        kinds = np.zeros(0, np.int32) if kinds is None else kinds
        _fill(graph_indices, offsets, buffer, graphs.node_starts, graphs.edge_starts, graphs.senders, colours, kinds)


@compile_kernel
def _fill(
    graph_indices: GraphIndexBatches,
    offsets: BatchOffsets,
    buffer: np.ndarray,
    node_starts: np.ndarray,
    edge_starts: np.ndarray,
    all_senders: np.ndarray,
    all_colours: np.ndarray,
    all_kinds: np.ndarray,
) -> None:
    for batch, ends in enumerate(offsets):
        buffer[ends[0] : ends[-1]] = 0
        colours, kinds, senders, receivers, n_node = [buffer[ends[at] : ends[at + 1]] for at in range(5)]
        nodes = edges = slot_count = 0
        for graph in graph_indices[batch]:
            if graph == NO_GRAPH:
                continue
            shift = nodes - node_starts[graph]
            for node in range(node_starts[graph], node_starts[graph + 1]):
                for edge in range(edge_starts[node], edge_starts[node + 1]):
                    senders[edges], receivers[edges] = all_senders[edge] + shift, nodes
                    if len(all_kinds):
                        kinds[edges] = all_kinds[edge]
                    edges += 1
                colours[nodes] = all_colours[node]
                nodes += 1
            n_node[slot_count] = node_starts[graph + 1] - node_starts[graph]
            slot_count += 1
        n_node[-1] = len(colours) - nodes
        # On a GPU, a scatter is slow when many values land on one row.
        for edge in range(edges, len(senders)):
            senders[edge] = receivers[edge] = nodes + edge % n_node[-1]
