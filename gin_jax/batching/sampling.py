"""Which graphs go into which batch. Graphs are never sorted by size for training: that would bias the batch norm."""

import numpy as np
from jaxtyping import Float, Int

from gin_jax.batching.collator import NO_GRAPH, GraphIndexBatches
from gin_jax.graphs.collection import Indices
from gin_jax.jit import compile_kernel


def sample_epoch_batches(
    rng: np.random.Generator, indices: Indices, batch_size: int, min_steps: int = 1
) -> GraphIndexBatches:
    """Return shuffled passes over the graphs, as many as make `min_steps` batches.

    A pass is split evenly, 33 graphs into 17 and 16: a last batch of one graph would spoil the running statistics.
    """
    steps = -(-len(indices) // batch_size)
    repeats = -(-min_steps // steps)
    shuffled = np.full((repeats, batch_size * steps), NO_GRAPH, np.int32)
    shuffled[:, : len(indices)] = rng.permuted(np.tile(indices, (repeats, 1)), axis=1)
    return np.ascontiguousarray(shuffled.reshape(repeats, batch_size, steps).swapaxes(1, 2).reshape(-1, batch_size))


def split_in_order(indices: Indices, batch_size: int) -> GraphIndexBatches:
    padded = np.pad(indices.astype(np.int32), (0, -len(indices) % batch_size), constant_values=NO_GRAPH)
    return padded.reshape(-1, batch_size)


def sample_random_batches(rng: np.random.Generator, indices: Indices, batch_size: int, steps: int) -> GraphIndexBatches:
    """The paper's sampling: each batch is drawn afresh, with no graph twice in it."""
    graph_indices = np.full((steps, batch_size), NO_GRAPH, np.int32)
    size = min(batch_size, len(indices))
    graph_indices[:, :size] = _partial_shuffles(indices.astype(np.int32), rng.random((steps, size)))
    return graph_indices


def split_into_chunks(indices: Indices, loads: Float[np.ndarray, " graphs"]) -> list[Indices]:
    """The graphs in order, cut into runs of nearly equal load. A run passes a load of 1 by less than one graph."""
    selected_loads = loads[indices]
    runs = (
        (selected_loads.cumsum() - selected_loads) * np.ceil(selected_loads.sum()) / max(selected_loads.sum(), 1e-30)
    ).astype(int)
    return np.split(indices.astype(np.int32), np.flatnonzero(np.diff(runs)) + 1)


@compile_kernel
def _partial_shuffles(pool: Int[np.ndarray, " chosen"], uniform: Float[np.ndarray, "steps size"]) -> GraphIndexBatches:
    drawn = np.empty(uniform.shape, np.int32)
    for step in range(len(uniform)):
        for index in range(uniform.shape[1]):
            other = index + int(uniform[step, index] * (len(pool) - index))
            pool[index], pool[other] = pool[other], pool[index]
            drawn[step, index] = pool[index]
    return drawn
