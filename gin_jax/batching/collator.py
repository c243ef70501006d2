"""The interface of the two ways to collate graphs, and the packed form in which batches reach the device.

A batch is one run of 32-bit words. Batches of different padded sizes are concatenated, so a rare huge batch costs the
others nothing, and a whole epoch is one transfer.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from gin_jax.nn.batch import Batch, Edges, Hop

# A row for each batch, with the indices of its graphs. NO_GRAPH fills the rest of the row.
GraphIndexBatches = Int[np.ndarray, "batches slots"]
NO_GRAPH = -1

# A batch's padded length along each of the collator's dimensions.
Capacity = tuple[int, ...]
Capacities = Int[np.ndarray, "batches dimensions"]
# Array a of batch b is `buffer[offsets[b, a]:offsets[b, a + 1]]`.
BatchOffsets = Int[np.ndarray, "batches arrays+1"]
# The encoded inputs of each distinct node feature row, and of each edge type.
InputTable = tuple[dict[str, Array], dict[str, Array]]


class BatchSpec(Protocol):
    """The arrays that make a batch. It holds no data, so it can be a static argument of `jit`."""

    @property
    def shares_edge_rows(self) -> bool:
        """Whether edge features may come as a few rows with indices, which only `to_matrix` reads."""

    def get_lengths(self, capacities: Capacities, slot_count: int) -> Int[np.ndarray, "batches arrays"]: ...

    def count_output_rows(self, slot_count: int) -> int: ...

    def assemble(self, arrays: Sequence[Int[Array, " _"]], graph_mask: Bool[Array, " graphs"]) -> Batch:
        """Return a batch whose node and edge features are still indices into an `InputTable`."""


class Collator(Protocol):
    @property
    def spec(self) -> BatchSpec: ...

    def measure(self, graph_indices: GraphIndexBatches) -> Capacities:
        """Return the capacity that each batch needs."""

    def estimate_costs(self, width: int) -> Float[np.ndarray, " dimensions"]:
        """Return roughly the seconds that each unit of capacity adds to a training step."""

    def fill(self, graph_indices: GraphIndexBatches, offsets: BatchOffsets, buffer: Int[np.ndarray, " buffer"]) -> None:
        """Write each batch's arrays, with padding. The offsets are trusted to leave room."""


@struct.dataclass
class PackedBatch:
    """A `Batch` as a few arrays, which makes calling a jitted function cheap. It is unpacked on access, under `jit`."""

    buffer: Int[Array, " buffer"]
    graph_mask: Bool[Array, " graphs"]
    table: InputTable
    spec: BatchSpec = struct.field(pytree_node=False)
    capacity: Capacity = struct.field(pytree_node=False)
    slot_count: int = struct.field(pytree_node=False)

    def unpack(self) -> Batch:
        """Return the equivalent `Batch`, whose fields can be replaced."""
        offsets = compute_batch_offsets(self.spec, np.array([self.capacity]), self.slot_count)[0].tolist()
        batch = self.spec.assemble(jax.numpy.split(self.buffer, offsets[1:-1]), self.graph_mask)
        node_inputs, edge_inputs = jax.tree.map(jax.numpy.asarray, self.table)

        def look_up_edges(edge_types: Array) -> dict[str, Array]:
            features = {name: values[edge_types] for name, values in edge_inputs.items()}
            if "codes" in features and self.spec.shares_edge_rows and len(edge_inputs["codes"]) < len(edge_types):
                # There are few types, such as of bond: embed each once, and let the edges index the result.
                features |= {"codes": edge_inputs["codes"], "attributes": edge_inputs["attributes"], "rows": edge_types}
            return features

        nodes = {name: values[batch.nodes] for name, values in node_inputs.items()}
        hops = tuple(hop.with_edge_features(look_up_edges(hop.edge_features)) for hop in batch.hops)
        return dataclasses.replace(batch, nodes=nodes, hops=hops)

    @property
    def nodes(self) -> Any:
        return self.unpack().nodes

    @property
    def hops(self) -> tuple[Hop, ...]:
        return self.unpack().hops

    @property
    def pools(self) -> tuple[Edges, ...]:
        return self.unpack().pools

    def to_graphs_tuple(self) -> Any:
        return self.unpack().to_graphs_tuple()


def compute_batch_offsets(spec: BatchSpec, capacities: Capacities, slot_count: int) -> BatchOffsets:
    """Return the offset of each array in the concatenated buffer."""
    lengths = spec.get_lengths(capacities, slot_count)
    ends = lengths.cumsum().reshape(lengths.shape)
    return np.hstack([ends[:, :1] - lengths[:, :1], ends])


def pad_graph_indices(spec: BatchSpec, graph_indices: GraphIndexBatches) -> Int[np.ndarray, "batches graphs"]:
    """Return the graph of each row of a model's output, or `NO_GRAPH`."""
    padded = np.full((len(graph_indices), spec.count_output_rows(graph_indices.shape[1])), NO_GRAPH, np.int32)
    padded[:, : graph_indices.shape[1]] = graph_indices
    return padded


def pack_batch(
    collator: Collator, graph_indices: Int[np.ndarray, " slots"], capacity: Capacity, table: Any
) -> PackedBatch:
    spec, rows = collator.spec, graph_indices[None].astype(np.int32)
    offsets = compute_batch_offsets(spec, np.array([capacity]), len(graph_indices))
    buffer: Any = allocate_buffers(1, offsets[0, -1])[0]
    collator.fill(rows, offsets, buffer)
    graph_mask: Any = pad_graph_indices(spec, rows)[0] != NO_GRAPH
    return PackedBatch(buffer, graph_mask, table, spec, capacity, len(graph_indices))


def allocate_buffers(count: int, size: int) -> Int[np.ndarray, "count size"]:
    """On a CPU, JAX copies an array unless it begins at a multiple of 64 bytes."""
    storage = np.empty(count * size + 16, np.int32)
    start = -storage.ctypes.data % 64 // 4
    return storage[start : start + count * size].reshape(count, size)


def estimate_row_cost(width: int) -> float:
    """Return the seconds that a row of padding costs in a round of training, on one core.

    A real row costs about three times that. Only the sizes of buckets, scans and chunks depend on it.
    """
    return 1.8e-9 * width


def estimate_edge_cost(width: int, has_features: bool = False) -> float:
    """An edge with features has a row of its own."""
    return estimate_row_cost(width) if has_features else 1e-9 + 5e-11 * width
