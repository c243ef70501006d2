"""Applying a model in evaluation mode, in chunks of a few padded sizes."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from gin_jax.backend import is_on_accelerator
from gin_jax.batching.buckets import round_coarsely
from gin_jax.batching.collator import NO_GRAPH, InputTable, PackedBatch, pack_batch
from gin_jax.batching.sampling import split_into_chunks
from gin_jax.batching.source import BatchSource
from gin_jax.graphs.collection import Indices
from gin_jax.nn.modules import Model, Variables

# The model's methods that return a row for each node.
NODE_METHODS = ("embed_nodes", "node_shares")
# A chunk's size by the collator's costs. On a CPU its states stay in the cache; an accelerator needs more at once.
_CHUNK_COST, _ACCELERATOR_FACTOR = 0.008, 16
# Past this many words, chunks are packed again for each call and not cached.
_MAX_CACHED_WORDS = 2**27
_HEADROOM = 1.25

# For each size class, the slot count and then the capacity of its chunks. Class 0 has every chunk without a huge graph.
Shapes = dict[int, tuple[int, ...]]


class _Chunk(NamedTuple):
    graph_indices: Indices
    size_class: int
    required_shape: Int[np.ndarray, " 1+dimensions"]


@dataclasses.dataclass(frozen=True)
class _StaticModel:
    """A model as a static argument of `jit`: compared by value if it is hashable, and otherwise by identity."""

    key: Hashable
    model: Model = dataclasses.field(compare=False)

    @classmethod
    def wrap(cls, model: Model) -> _StaticModel:
        try:
            hash(model)
        except TypeError:
            return cls(id(model), model)
        return cls(model, model)


class Predictor:
    """Applies one of a model's methods to a few fixed subsets of graphs, with a compilation for each size class.

    Predictors that get the same `shapes` reuse each other's padded sizes while those are nearly large enough.
    """

    def __init__(
        self,
        model: Model,
        source: BatchSource,
        subsets: Sequence[Indices],
        method: str = "__call__",
        shapes: Shapes | None = None,
    ) -> None:
        graphs, self._collator = source.features.graphs, source.collator
        single_sizes = self._collator.measure(np.arange(len(graphs), dtype=np.int32)[:, None])
        chunk_cost = _CHUNK_COST * (_ACCELERATOR_FACTOR if is_on_accelerator() else 1)
        self._loads = (single_sizes + 1) @ source.costs / chunk_cost
        self._row_counts = graphs.n_node if method in NODE_METHODS else np.ones(len(graphs), int)
        self._shapes = {} if shapes is None else shapes
        self._chunks = [
            [chunk for indices in split_into_chunks(subset, self._loads) for chunk in self._fit_known_shape(indices)]
            for subset in subsets
        ]
        self._update_shapes([chunk for chunks in self._chunks for chunk in chunks])
        self._cached_batches: dict[tuple[int, int], PackedBatch] = {}
        self._apply = functools.partial(_apply, _StaticModel.wrap(model), method)

    def __call__(self, variables: Variables, table: InputTable, subset_index: int = 0) -> Float[np.ndarray, "rows _"]:
        """Return a row for each graph of that subset, or for each of their nodes."""
        outputs = []
        for chunk_index, chunk in enumerate(self._chunks[subset_index]):
            if (batch := self._cached_batches.get((subset_index, chunk_index))) is None:
                slot_count, *capacity = self._shapes[chunk.size_class]
                indices = np.pad(
                    chunk.graph_indices, (0, slot_count - len(chunk.graph_indices)), constant_values=NO_GRAPH
                )
                batch = jax.device_put(pack_batch(self._collator, indices, tuple(capacity), None))
                if (len(self._cached_batches) + 1) * batch.buffer.size <= _MAX_CACHED_WORDS:
                    self._cached_batches[subset_index, chunk_index] = batch
            outputs.append((self._apply(variables, table, batch), self._row_counts[chunk.graph_indices].sum()))
        return np.concatenate([np.asarray(padded)[:row_count] for padded, row_count in jax.block_until_ready(outputs)])

    def _fit_known_shape(self, graph_indices: Indices) -> list[_Chunk]:
        """Two halves that fit a known shape cost less than another compilation."""
        size_class = int(np.log2(max(self._loads[graph_indices].sum(), 1)))
        required = np.append(len(graph_indices), self._collator.measure(graph_indices[None]))
        if (
            len(graph_indices) > 1
            and size_class in self._shapes
            and 1 < (required / self._shapes[size_class]).max() < 2
        ):
            return [chunk for half in np.array_split(graph_indices, 2) for chunk in self._fit_known_shape(half)]
        return [_Chunk(graph_indices, size_class, required)]

    def _update_shapes(self, chunks: Sequence[_Chunk]) -> None:
        for size_class in {chunk.size_class for chunk in chunks}:
            required = np.max([chunk.required_shape for chunk in chunks if chunk.size_class == size_class], axis=0)
            if size_class in self._shapes:
                if (required <= self._shapes[size_class]).all():
                    continue
                required = np.maximum(required * _HEADROOM, self._shapes[size_class])
            self._shapes[size_class] = (
                int(round_coarsely(required[0], 16)),
                *round_coarsely(required[1:], 256).tolist(),
            )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(static: _StaticModel, method: str, variables: Variables, table: InputTable, batch: PackedBatch) -> Any:
    """It closes over no data, so other graphs of the same padded size are not compiled again."""
    mode = {"train": False} if method == "__call__" else {}
    outputs = static.model.apply(variables, dataclasses.replace(batch, table=table).unpack(), method=method, **mode)
    return outputs.astype(jax.numpy.promote_types(outputs.dtype, np.float32))
