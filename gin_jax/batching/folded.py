"""Folded batches: a row for each distinct WL colour, not for each node.

Nodes that share a colour after k rounds share their state in layer k, whatever the weights. So a batch computes each
colour once, and counts it as often as it occurs. Loss, gradients and statistics are those of the plain batch.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse import csr_array

from gin_jax.batching.collator import BatchOffsets, Capacities, GraphIndexBatches, estimate_edge_cost, estimate_row_cost
from gin_jax.graphs.collection import compute_offsets
from gin_jax.jit import compile_kernel
from gin_jax.nn.batch import Batch, Edges, Hop
from gin_jax.wl.inputs import UniqueFeatures
from gin_jax.wl.multisets import Aggregation

# The arrays of one depth. At depth 0 there are no edges, and `self_indices` holds the input colours.
_SELF_INDICES, _WEIGHTS, _SENDERS, _RECEIVERS, _COUNTS, _KINDS, _POOLED, _SEGMENT_IDS, _POOLED_COUNTS = range(
    _ARRAYS := 9
)
# Numba checks a signed index for being negative, which is a third of the time in these loops.
_ZERO, _ONE = np.uint64(0), np.uint64(1)


@dataclasses.dataclass(frozen=True)
class FoldedSpec:
    """A capacity has three dimensions for each depth: rows, edges into them, and (row, graph) pairs for the readout."""

    has_edge_types: bool
    shares_edge_rows = True

    def get_lengths(self, capacities: Capacities, slot_count: int) -> Int[np.ndarray, "batches arrays"]:
        lengths = np.repeat(capacities.reshape(len(capacities), -1, 3), (2, 4, 3), axis=2)
        lengths[:, :, _KINDS] *= self.has_edge_types
        return lengths.reshape(len(capacities), -1)

    def count_output_rows(self, slot_count: int) -> int:
        return slot_count

    def assemble(self, arrays: Sequence[Int[Array, " _"]], graph_mask: Bool[Array, " graphs"]) -> Batch:
        hops, pools = [], []
        for first in range(0, len(arrays), _ARRAYS):
            self_indices, weights, senders, receivers, counts, kinds, pooled, segment_ids, multiplicities = arrays[
                first : first + _ARRAYS
            ]
            edges = Edges(senders, receivers, counts.astype(np.float32), len(self_indices))
            hops.append(Hop(edges, weights.astype(np.float32), self_indices, kinds if self.has_edge_types else None))
            pools.append(Edges(pooled, segment_ids, multiplicities.astype(np.float32), len(graph_mask)))
        return Batch(arrays[_SELF_INDICES], tuple(hops[1:]), tuple(pools), graph_mask)


class _Counts(NamedTuple):
    """A sparse matrix of counts in the form that the compiled loops take."""

    starts: Int[np.ndarray, " rows+1"]
    columns: Int[np.ndarray, " entries"]
    counts: Int[np.ndarray, " entries"]

    @classmethod
    def stack(cls, matrices: Sequence[csr_array], columns: Sequence[np.ndarray]) -> _Counts:
        return cls(
            compute_offsets(np.concatenate([np.diff(matrix.indptr) for matrix in matrices])).view(np.uint64),
            np.concatenate(columns, dtype=np.int32).view(np.uint32),
            np.concatenate([matrix.data for matrix in matrices], dtype=np.int32),
        )


class FoldedCollator:
    """Colours are numbered across all depths. Each refers to its own and its neighbours' colours, one depth back."""

    def __init__(self, inputs: UniqueFeatures, rounds: int, aggregation: Aggregation, include_self: bool) -> None:
        graphs, before, first = inputs.graphs, inputs.colouring, 0
        self.spec, self._depths = FoldedSpec(inputs.edge_type_ids is not None), rounds + 1
        histograms, messages = [before.histograms(graphs)], [csr_array((len(before), 1), dtype=np.int32)]
        nothing = np.zeros(0, np.int32)
        self_indices, neighbours, kinds = [np.arange(len(before))], [nothing], [nothing]
        for colouring, received in itertools.islice(inputs.refine(aggregation, include_self), rounds):
            # One representative node per colour is sufficient.
            self_indices.append(first + before.colours[colouring.representatives])
            messages.append(received.counts[colouring.representatives])
            neighbours.append(first + received.colours[messages[-1].indices])
            kinds.append(received.edge_type_ids[messages[-1].indices] if self.spec.has_edge_types else nothing)
            histograms.append(colouring.histograms(graphs))
            before, first = colouring, first + len(before)
        for histogram, first in zip(
            histograms, compute_offsets(np.array(list(map(len, self_indices)))).tolist(), strict=False
        ):
            histogram.indices += first
        self._histograms = _Counts.stack(histograms, [histogram.indices for histogram in histograms])
        self._neighbours = _Counts.stack(messages, neighbours)
        self._own, self._kinds = (
            np.concatenate(self_indices, dtype=np.int32).view(np.uint32),
            np.concatenate(kinds, dtype=np.int32),
        )

    def measure(self, graph_indices: GraphIndexBatches) -> Capacities:
        return _measure(graph_indices, self._depths, *self._histograms[:2], self._neighbours.starts)

    def estimate_costs(self, width: int) -> Float[np.ndarray, " dimensions"]:
        costs = np.tile(
            [estimate_row_cost(width), estimate_edge_cost(width, self.spec.has_edge_types), estimate_edge_cost(width)],
            self._depths,
        )
        costs[0] = estimate_edge_cost(width)
        return costs

    def fill(self, graph_indices: GraphIndexBatches, offsets: BatchOffsets, buffer: Int[np.ndarray, " buffer"]) -> None:
        _fill(
            graph_indices, offsets, buffer.view(np.uint32), *self._histograms, self._own, *self._neighbours, self._kinds
        )


@compile_kernel
def _measure(
    graph_indices: GraphIndexBatches, depths: int, starts: np.ndarray, colours: np.ndarray, neighbour_starts: np.ndarray
) -> Capacities:
    sizes = np.zeros((len(graph_indices), 3 * depths), np.int32)
    last_seen = np.zeros(len(neighbour_starts) - 1, np.int32)
    for batch in range(len(graph_indices)):
        for depth in range(depths):
            rows = edges = pairs = np.int64(0)
            for graph in graph_indices[batch]:
                if graph < 0:
                    continue
                histogram = depth * ((len(starts) - 1) // depths) + graph
                pairs += np.int64(starts[histogram + 1] - starts[histogram])
                for colour in colours[starts[histogram] : starts[histogram + 1]]:
                    is_new = last_seen[colour] != batch + 1
                    last_seen[colour] = batch + 1
                    rows += is_new
                    edges += is_new * np.int64(neighbour_starts[colour + 1] - neighbour_starts[colour])
            sizes[batch, 3 * depth], sizes[batch, 3 * depth + 1], sizes[batch, 3 * depth + 2] = rows, edges, pairs
    return sizes


@compile_kernel
def _fill(
    graph_indices: GraphIndexBatches,
    offsets: BatchOffsets,
    buffer: np.ndarray,
    histogram_starts: np.ndarray,
    colours: np.ndarray,
    histogram_counts: np.ndarray,
    self_colours: np.ndarray,
    neighbour_starts: np.ndarray,
    neighbours: np.ndarray,
    neighbour_counts: np.ndarray,
    edge_type_ids: np.ndarray,
) -> None:
    depths = offsets.shape[1] // _ARRAYS
    # Never cleared: an entry counts only if its row holds that colour.
    row_of = np.empty(len(self_colours), np.uint32)
    for batch in range(len(graph_indices)):
        rows_before = 0
        for depth in range(depths):
            ends = offsets[batch, _ARRAYS * depth :]
            buffer[ends[0] : ends[_ARRAYS]] = 0
            self_indices, weights = buffer[ends[_SELF_INDICES] : ends[_SELF_INDICES + 1]], buffer[ends[_WEIGHTS] :]
            pooled, segment_ids = (
                buffer[ends[_POOLED] : ends[_POOLED + 1]],
                buffer[ends[_SEGMENT_IDS] : ends[_SEGMENT_IDS + 1]],
            )
            pooled_counts = buffer[ends[_POOLED_COUNTS] :]
            rows, pairs = 0, _ZERO
            for slot, graph in enumerate(graph_indices[batch]):
                if graph < 0:
                    continue
                histogram = depth * ((len(histogram_starts) - 1) // depths) + graph
                for at in range(histogram_starts[histogram], histogram_starts[histogram + 1]):
                    colour = colours[at]
                    row = row_of[colour]
                    if row >= rows or self_indices[row] != colour:
                        row = np.uint32(rows)
                        row_of[colour], self_indices[row] = row, colour
                        rows += 1
                    weights[row] += histogram_counts[at]
                    pooled[pairs], segment_ids[pairs], pooled_counts[pairs] = row, slot, histogram_counts[at]
                    pairs += _ONE
            _distribute_padding(pooled[pairs:], rows)
            _distribute_padding(segment_ids[pairs:], graph_indices.shape[1])

            senders = buffer[ends[_SENDERS] : ends[_SENDERS + 1]]
            receivers = buffer[ends[_RECEIVERS] : ends[_RECEIVERS + 1]]
            counts, kinds = buffer[ends[_COUNTS] :], buffer[ends[_KINDS] :]
            edges = _ZERO
            for row in range(rows if depth else 0):
                colour = self_indices[row]
                self_indices[row] = row_of[self_colours[colour]]
                for at in range(neighbour_starts[colour], neighbour_starts[colour + 1]):
                    senders[edges], receivers[edges], counts[edges] = row_of[neighbours[at]], row, neighbour_counts[at]
                    if len(edge_type_ids):
                        kinds[edges] = edge_type_ids[at]
                    edges += _ONE
            _distribute_padding(self_indices[rows:], rows_before)
            _distribute_padding(senders[edges:], rows_before)
            _distribute_padding(receivers[edges:], len(self_indices))
            rows_before = rows


@compile_kernel
def _distribute_padding(padding: np.ndarray, rows: int) -> None:
    """Point padding at many rows: on a GPU, a scatter is slow when many values land on one."""
    mask = 1
    while 2 * mask <= rows:
        mask *= 2
    for at in range(len(padding)):
        padding[at] = at & (mask - 1)
